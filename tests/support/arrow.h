/* Builds Arrow C data structures. All memory is freed when the test ends. */
#ifndef TESTS_SUPPORT_ARROW_H
#define TESTS_SUPPORT_ARROW_H

#include "frame/arrow_abi.h"
#include "support/support.h"

typedef struct arrow_column {
    struct ArrowSchema *schema;
    struct ArrowArray *array;
} arrow_column;

/* Borrows `values`, the data buffer of a format with a fixed width. */
arrow_column create_column(const char *name, const char *format, const void *values,
                           int64_t length);
/* `format` is "u", "U" or "vu". A nullptr in `texts` is a null. */
arrow_column create_text_column(const char *name, const char *format, const char *const *texts,
                                int64_t length);
arrow_column create_dictionary_column(arrow_column indices, arrow_column values, bool is_ordered);
arrow_column create_batch(const arrow_column *columns, int64_t column_count);
void set_null(arrow_column column, int64_t index);
/* Returns a view of `length` elements from `first_index` on. */
arrow_column slice_column(arrow_column column, int64_t first_index, int64_t length);

/* Imports chunks, which have the schema of the first one. */
rtree_status import_chunks(const arrow_column *chunks, int64_t chunk_count, rtree_frame **frame);
/* Imports one chunk, and asserts success. */
rtree_frame *import_frame(arrow_column chunk);
double get_frame_value(const rtree_frame *frame, int64_t row, int64_t column);

#endif
