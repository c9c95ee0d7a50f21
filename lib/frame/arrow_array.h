/* Validates and reads one Arrow array. An index counts from the array's own offset.
 *
 * The interface does not give the sizes of most buffers, so a buffer is trusted to be as long as
 * the array's length, its offset and its last string offset imply. Buffers need no alignment. */
#ifndef RT_FRAME_ARROW_ARRAY_H
#define RT_FRAME_ARROW_ARRAY_H

#include "frame/arrow_type.h"

/* Bytes without a terminator. */
typedef struct rt_text {
    const char *bytes;
    int64_t length;
} rt_text;

/* The part of a column that one chunk holds: rows [first_index, first_index + row_count). */
typedef struct rt_arrow_slice {
    const struct ArrowArray *array;
    int64_t first_index, row_count;
    const struct ArrowArray *batch; /* whose null rows are null in every column; or nullptr */
} rt_arrow_slice;

/* Validates the fields and the buffer pointers of `array`, which must have min_length elements.
 * Returns the violation, as the end of a sentence about the array, or nullptr. */
const char *rt_arrow_find_violation(const struct ArrowArray *array, const rt_arrow_type *type,
                                    int64_t min_length);

static inline bool rt_arrow_get_bit(const void *bits, int64_t index)
{
    return ((const uint8_t *)bits)[index / 8] >> (index % 8) & 1;
}

/* Ignores the null type, whose values read as NaN. */
static inline bool rt_arrow_has_nulls(const struct ArrowArray *array)
{
    return array->n_buffers > 0 && array->null_count != 0 && array->buffers[0];
}

static inline bool rt_arrow_is_null(const struct ArrowArray *array, int64_t index)
{
    return rt_arrow_has_nulls(array) && !rt_arrow_get_bit(array->buffers[0], array->offset + index);
}

static inline bool rt_arrow_is_null_row(const rt_arrow_slice *slice, int64_t row)
{
    return rt_arrow_is_null(slice->array, slice->first_index + row) ||
           (slice->batch && rt_arrow_is_null(slice->batch, row));
}

/* Converts the rows of a slice that is not text. A null becomes NaN. */
void rt_arrow_read_numbers(const rt_arrow_slice *slice, const rt_arrow_type *type, double *output);
/* Requires rt_arrow_is_integer. An unsigned value of 2^63 or more wraps to a negative one. */
int64_t rt_arrow_read_integer(const struct ArrowArray *array, const rt_arrow_type *type,
                              int64_t index);
/* Returns false if the offsets or the view of the string are out of range. */
[[nodiscard]] bool rt_arrow_read_text(const struct ArrowArray *array, const rt_arrow_type *type,
                                      int64_t index, rt_text *text);

#endif
