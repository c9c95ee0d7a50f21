/* The nonzero elements of a matrix of any layout. A missing value counts as nonzero. */
#ifndef RT_DATA_NONZEROS_H
#define RT_DATA_NONZEROS_H

#include "data/matrix.h"

/* Visits the nonzero elements in storage order, which is ascending within each row and column.
 * Initialize only `matrix`. */
typedef struct rt_nonzero_iterator {
    const rtree_matrix *matrix;
    int64_t row, column;
    double value;
    int64_t next_slice, entry, end;
} rt_nonzero_iterator;

/* Advances to the next element, and returns false after the last. */
static inline bool rt_find_next_nonzero(rt_nonzero_iterator *iterator)
{
    const rtree_matrix *matrix = iterator->matrix;
    const rtree_sparse *sparse = rt_matrix_is_sparse(matrix) ? matrix->values : nullptr;
    bool is_by_row = sparse ? matrix->type == RTREE_CSR : matrix->row_stride != 1;
    do {
        while (iterator->entry == iterator->end) {
            int64_t slice = iterator->next_slice++;
            if (slice == (is_by_row ? matrix->rows : matrix->cols))
                return false;
            iterator->entry = sparse ? rt_sparse_get_offset(sparse, slice) : 0;
            iterator->end = sparse      ? rt_sparse_get_offset(sparse, slice + 1)
                            : is_by_row ? matrix->cols
                                        : matrix->rows;
        }
        int64_t entry = iterator->entry++, slice = iterator->next_slice - 1;
        int64_t index = sparse ? rt_sparse_get_index(sparse, entry) : entry;
        iterator->row = is_by_row ? slice : index;
        iterator->column = is_by_row ? index : slice;
        iterator->value = sparse ? rt_sparse_get_value(sparse, entry)
                                 : rt_matrix_get(matrix, iterator->row, iterator->column);
    } while (iterator->value == 0);
    return true;
}

/* Column j has the entries from offsets[j] up to offsets[j + 1], in ascending order of rows. */
typedef struct rt_column_entries {
    const int64_t *offsets, *rows;
    const double *values;
} rt_column_entries;

/* Lists the nonzero elements of the columns with is_selected, or of all columns if that is nullptr.
 * Check the arena for failure. */
rt_column_entries rt_list_column_entries(const rtree_matrix *matrix, const bool *is_selected,
                                         rt_arena *arena);

/* With fewer sparse columns than this, dense storage costs little, and none counts as sparse. */
static constexpr int64_t RT_MIN_SPARSE_COLUMN_COUNT = 64;

#endif
