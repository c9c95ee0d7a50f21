/* Converts a text or dictionary column to level codes. */
#ifndef RT_FRAME_ARROW_LEVELS_H
#define RT_FRAME_ARROW_LEVELS_H

#include "frame/arrow_array.h"
#include "frame/frame.h"

/* Fills a column of `frame` from validated slices, whose dictionaries may differ. An ordered column
 * keeps every level of its dictionaries, in their order. Any other has the levels that occur, in
 * ascending order, so that the result depends on neither the chunks nor the dictionaries. */
[[nodiscard]] rtree_status rt_arrow_import_levels(const rt_arrow_slice *slices, int64_t slice_count,
                                                  const rt_arrow_column_type *type,
                                                  rtree_frame *frame, int64_t column,
                                                  rtree_error *err);

#endif
