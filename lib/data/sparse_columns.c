#include "data/sparse_columns.h"

/* A sparse column has at most one nonzero element in this many rows. */
static constexpr int64_t MIN_ROWS_PER_NONZERO = 10;

/* Stops once too few columns can still be sparse, which takes a tenth of the rows of dense data. */
static void count_dense_nonzeros(const rtree_matrix x, const double *weights, int64_t max_count,
                                 int32_t *counts)
{
    constexpr int BLOCK_ROWS = 16;
    int64_t candidate_count = x.cols;
    for (int64_t first = 0; first < x.rows && candidate_count >= RT_MIN_SPARSE_COLUMN_COUNT;
         first += BLOCK_ROWS) {
        int64_t end = rt_min(first + BLOCK_ROWS, x.rows);
        candidate_count = 0;
        for (int64_t column = 0; column < x.cols; column++) {
            int32_t count = counts[column];
            for (int64_t row = first; row < end && counts[column] <= max_count; row++)
                count += rt_get_weight(weights, row) > 0 && rt_matrix_get(&x, row, column) != 0;
            counts[column] = count;
            candidate_count += count <= max_count;
        }
    }
}

rt_sparse_columns rt_find_sparse_columns(const rtree_data *data, rt_arena *arena)
{
    const rtree_matrix *x = &data->x;
    if (x->cols < RT_MIN_SPARSE_COLUMN_COUNT)
        return (rt_sparse_columns){};
    int32_t *counts = RT_NEW_ZERO(arena, int32_t, x->cols);
    bool *is_sparse = RT_NEW(arena, bool, x->cols);
    if (!counts || !is_sparse)
        return (rt_sparse_columns){};
    const double *weights = data->roles[RT_ROLE_WEIGHT].values;
    int64_t active_row_count = 0, sparse_count = 0;
    for (int64_t row = 0; row < x->rows; row++)
        active_row_count += rt_get_weight(weights, row) > 0;
    int64_t max_count = active_row_count / MIN_ROWS_PER_NONZERO;
    if (rt_matrix_is_sparse(x))
        for (rt_nonzero_iterator element = {.matrix = x}; rt_find_next_nonzero(&element);)
            counts[element.column] += rt_get_weight(weights, element.row) > 0;
    else
        count_dense_nonzeros(*x, weights, max_count, counts);
    for (int64_t column = 0; column < x->cols; column++)
        sparse_count += is_sparse[column] =
            counts[column] <= max_count && data->schema.features[column].level_count == 0;
    if (sparse_count < RT_MIN_SPARSE_COLUMN_COUNT)
        return (rt_sparse_columns){};
    rt_column_entries entries = rt_list_column_entries(x, is_sparse, arena);
    return (rt_sparse_columns){entries.offsets ? is_sparse : nullptr, entries};
}
