/* Finds the rows that are copies of other rows, as after a bootstrap, a join or oversampling. */
#ifndef RT_DATA_DUPLICATES_H
#define RT_DATA_DUPLICATES_H

#include "data/data.h"
#include "options/options.h"

/* Sets `duplicates` to data->duplicates if that is resolved. Otherwise applies the option
 * `duplicates` to the rows of positive weight, and allocates the result in `arena`. */
[[nodiscard]] rtree_status rt_find_duplicates(const rtree_data *data, const rtree_options *options,
                                              rt_arena *arena, rt_duplicates *duplicates,
                                              rtree_error *err);

#endif
