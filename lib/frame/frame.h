/* The frame handle. */
#ifndef RT_FRAME_FRAME_H
#define RT_FRAME_FRAME_H

#include "base/buffer.h"
#include "data/matrix.h"
#include "data/schema.h"
#include "frame/name_index.h"

/* What a frame knows about a column, beyond its rt_feature_info. */
typedef struct rt_frame_column {
    double *values;
    /* By level, for a dictionary that is not text; otherwise nullptr. */
    const double *level_values;
    rtree_column_kind value_kind; /* of `level_values`, or of `values` if there are no levels */
    rtree_label_type level_type;
    bool is_plain_text;
    bool is_rounded; /* it has an integer of 2^53 or more, which a double may not identify */
} rt_frame_column;

struct rtree_frame {
    rtree_matrix matrix; /* column-major */
    rtree_schema schema;
    rt_frame_column *columns;
    rt_name_index column_names;
    int32_t *named_columns; /* by code in column_names */
    rt_arena arena;
};

/* Returns a frame of unnamed numeric columns with uninitialized values, or nullptr. */
rtree_frame *rt_frame_create(int64_t row_count, int64_t column_count);
/* Names a column. Fails if another column has that name. */
[[nodiscard]] rtree_status rt_frame_set_name(rtree_frame *frame, int64_t column, const char *name,
                                             rtree_error *err);
[[nodiscard]] rtree_status rt_frame_find_column(const rtree_frame *frame, const char *name,
                                                int64_t *column, rtree_error *err);
/* Stores `frame` in `*out` if `status` is RTREE_OK, and otherwise frees it. Returns `status`. */
[[nodiscard]] rtree_status rt_frame_finish(rtree_frame *frame, rtree_status status,
                                           rtree_frame **out);

/* Sets output[row * stride] to the number in each row of a column. A dictionary of numbers or dates
 * gives their values. Fails for text. */
[[nodiscard]] rtree_status rt_frame_read_numbers(const rtree_frame *frame, int64_t column,
                                                 double *output, int64_t stride, rtree_error *err);
/* Fails if the column has integers that its doubles may not distinguish. */
[[nodiscard]] rtree_status rt_frame_require_exact(const rtree_frame *frame, int64_t column,
                                                  rtree_error *err);
/* Sets `output` to the code of each row's value among `names`, to NaN for a null, and to -1 for a
 * value that is absent. If `names` is nullptr, each name is its code. */
[[nodiscard]] rtree_status rt_frame_match_levels(const rtree_frame *frame, int64_t column,
                                                 const char *const *names, int64_t name_count,
                                                 double *output, rtree_error *err);

/* Replaces the contents of `name` by the level name of a number, a date or a duration. */
void rt_format_level_name(rtree_buffer *name, rtree_column_kind kind, double value);

#endif
