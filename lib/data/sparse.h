/* Validates and reads the caller's compressed sparse matrices. A slice is a row of a CSR matrix, or
 * a column of a CSC matrix. */
#ifndef RT_DATA_SPARSE_H
#define RT_DATA_SPARSE_H

#include "base/arena.h"
#include "base/error.h"

static inline bool rt_matrix_is_sparse(const rtree_matrix *matrix)
{
    return matrix->type == RTREE_CSR || matrix->type == RTREE_CSC;
}

/* Validates the types, offsets and indices of a sparse matrix whose shape is valid. */
[[nodiscard]] rtree_status rt_sparse_check(const rtree_matrix *matrix, const char *name,
                                           rtree_error *err);

/* Refuses to expand row_count rows of `matrix`, if it is sparse and the copy would be both large
 * and far larger than the matrix. required_by names the caller for the message, such as "a kernel".
 */
[[nodiscard]] rtree_status rt_check_dense_copy(const rtree_matrix *matrix, int64_t row_count,
                                               const char *required_by, rtree_error *err);

static inline int64_t rt_sparse_count_slices(const rtree_matrix *matrix)
{
    return matrix->type == RTREE_CSR ? matrix->rows : matrix->cols;
}

static inline int64_t rt_sparse_get_offset(const rtree_sparse *sparse, int64_t slice)
{
    return sparse->index_type == RTREE_INT32 ? ((const int32_t *)sparse->offsets)[slice]
                                             : ((const int64_t *)sparse->offsets)[slice];
}

static inline int64_t rt_sparse_get_index(const rtree_sparse *sparse, int64_t entry)
{
    return sparse->index_type == RTREE_INT32 ? ((const int32_t *)sparse->indices)[entry]
                                             : ((const int64_t *)sparse->indices)[entry];
}

static inline double rt_sparse_get_value(const rtree_sparse *sparse, int64_t entry)
{
    return sparse->value_type == RTREE_FLOAT32 ? ((const float *)sparse->values)[entry]
                                               : ((const double *)sparse->values)[entry];
}

/* Returns the first entry of `slice` whose index is at least min_index, or the end of the slice. */
[[gnu::pure]] int64_t rt_sparse_find_entry(const rtree_sparse *sparse, int64_t slice,
                                           int64_t min_index);

/* Returns one element, by binary search. `type` is RTREE_CSR or RTREE_CSC. The attribute lets a
 * loop over a dense matrix keep its variables in registers across the call that it never makes. */
[[gnu::pure]] double rt_sparse_find_value(const rtree_sparse *sparse, int64_t type, int64_t row,
                                          int64_t column);

/* rt_matrix_copy_rows for a sparse matrix. */
void rt_sparse_copy_rows(const rtree_matrix *matrix, int64_t first_row, int64_t row_count,
                         double *output);

/* Returns a copy of the strictly ascending `rows`, in the same format. Check the arena for failure.
 */
rtree_matrix rt_sparse_select_rows(const rtree_matrix *matrix, const int32_t *rows,
                                   int64_t row_count, rt_arena *arena);

#endif
