/* Validates and reads the caller's matrices. */
#ifndef RT_DATA_MATRIX_H
#define RT_DATA_MATRIX_H

#include "base/arena.h"
#include "base/error.h"
#include "data/sparse.h"

/* A row index and two flags share 31 bits in an entry of a sorted list. */
constexpr int RT_MAX_ROWS = 1 << 29;
constexpr int RT_MAX_FEATURES = 1 << 20;
constexpr int RT_MAX_LEVELS = 1 << 20;

/* Validates the type, shape and strides or sparse structure of `matrix`, but not its values. It may
 * have 0 rows. `name` is the argument's name in the error message. */
[[nodiscard]] rtree_status rt_matrix_check(const rtree_matrix *matrix, const char *name,
                                           rtree_error *err);
/* Validates the query points of a model that has feature_count features. */
[[nodiscard]] rtree_status rt_matrix_check_query(const rtree_matrix *x, int64_t feature_count,
                                                 rtree_error *err);

static inline double rt_matrix_get(const rtree_matrix *matrix, int64_t row, int64_t column)
{
    /* Unsigned, because the strides of a sparse matrix are arbitrary. */
    int64_t index = (int64_t)((uint64_t)row * (uint64_t)matrix->row_stride +
                              (uint64_t)column * (uint64_t)matrix->col_stride);
    if (matrix->type == RTREE_FLOAT64)
        return ((const double *)matrix->values)[index];
    if (matrix->type == RTREE_FLOAT32)
        return ((const float *)matrix->values)[index];
    return rt_sparse_find_value(matrix->values, matrix->type, row, column);
}

/* Copies rows [first_row, first_row + row_count) to `output`, as row-major doubles. */
void rt_matrix_copy_rows(const rtree_matrix *matrix, int64_t first_row, int64_t row_count,
                         double *output);
/* Returns the values if they are packed (contiguous row-major doubles), and otherwise nullptr. */
const double *rt_matrix_get_packed_values(const rtree_matrix *matrix);
/* Returns the values if they are packed, or else a packed copy in `arena`, or nullptr on failure.
 */
const double *rt_matrix_pack(const rtree_matrix *matrix, rt_arena *arena);

static inline rtree_matrix rt_matrix_wrap(const double *values, int64_t row_count,
                                          int64_t column_count)
{
    return (rtree_matrix){values, row_count, column_count, column_count, 1, RTREE_FLOAT64};
}

#endif
