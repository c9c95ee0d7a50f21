#include "data/matrix.h"

#include <math.h>
#include <string.h>

rtree_status rt_matrix_check(const rtree_matrix *matrix, const char *name, rtree_error *err)
{
    if (!matrix)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT, "%s is NULL", name);
    if (matrix->type != RTREE_FLOAT64 && matrix->type != RTREE_FLOAT32 &&
        !rt_matrix_is_sparse(matrix))
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "%s has the unknown type %" PRId64
                            "; expected RTREE_FLOAT64, RTREE_FLOAT32, RTREE_CSR or RTREE_CSC",
                            name, matrix->type);
    if (matrix->rows < 0 || matrix->cols < 1)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "%s has %" PRId64 " rows and %" PRId64
                            " columns; expected rows >= 0 and columns >= 1",
                            name, matrix->rows, matrix->cols);
    if (matrix->rows > RT_MAX_ROWS || matrix->cols > RT_MAX_FEATURES)
        return rt_set_error(err, RTREE_LIMIT_EXCEEDED,
                            "%s has %" PRId64 " rows and %" PRId64
                            " columns; the limits are %d and %d",
                            name, matrix->rows, matrix->cols, RT_MAX_ROWS, RT_MAX_FEATURES);
    if (rt_matrix_is_sparse(matrix))
        return rt_sparse_check(matrix, name, err);
    if (matrix->rows > 0 && !matrix->values)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "the values of %s are NULL, but it has %" PRId64 " rows", name,
                            matrix->rows);
    double max_offset = fabs((double)matrix->row_stride) * (double)(matrix->rows - 1) +
                        fabs((double)matrix->col_stride) * (double)(matrix->cols - 1);
    if (max_offset > (double)(PTRDIFF_MAX / 16))
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "the strides of %s overflow an address: row_stride=%" PRId64
                            ", col_stride=%" PRId64,
                            name, matrix->row_stride, matrix->col_stride);
    return RTREE_OK;
}

rtree_status rt_matrix_check_query(const rtree_matrix *x, int64_t feature_count, rtree_error *err)
{
    RT_TRY(rt_matrix_check(x, "x", err));
    if (x->cols != feature_count)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "x has %" PRId64 " columns, but the model was fitted on %" PRId64,
                            x->cols, feature_count);
    return RTREE_OK;
}

static bool is_packed(const rtree_matrix *matrix)
{
    return matrix->type == RTREE_FLOAT64 && (matrix->cols == 1 || matrix->col_stride == 1) &&
           (matrix->rows == 1 || matrix->row_stride == matrix->cols);
}

void rt_matrix_copy_rows(const rtree_matrix *matrix, int64_t first_row, int64_t row_count,
                         double *output)
{
    /* Blocking keeps the source and `output` in cache, for row-major and column-major sources. */
    constexpr int BLOCK_ROWS = 16;
    const rtree_matrix source = *matrix;
    if (is_packed(matrix)) {
        memcpy(output, (const double *)source.values + first_row * source.cols,
               (size_t)(row_count * source.cols) * sizeof *output);
        return;
    }
    if (rt_matrix_is_sparse(matrix)) {
        rt_sparse_copy_rows(matrix, first_row, row_count, output);
        return;
    }
    for (int64_t block_begin = 0; block_begin < row_count; block_begin += BLOCK_ROWS) {
        int64_t block_end = rt_min(row_count, block_begin + BLOCK_ROWS);
        for (int64_t column = 0; column < source.cols; column++)
            for (int64_t row = block_begin; row < block_end; row++)
                output[row * source.cols + column] =
                    rt_matrix_get(&source, first_row + row, column);
    }
}

const double *rt_matrix_get_packed_values(const rtree_matrix *matrix)
{
    return is_packed(matrix) ? matrix->values : nullptr;
}

const double *rt_matrix_pack(const rtree_matrix *matrix, rt_arena *arena)
{
    if (is_packed(matrix))
        return matrix->values;
    double *copy = RT_NEW(arena, double, matrix->rows * matrix->cols);
    if (copy)
        rt_matrix_copy_rows(matrix, 0, matrix->rows, copy);
    return copy;
}
