#include "data/nonzeros.h"

rt_column_entries rt_list_column_entries(const rtree_matrix *matrix, const bool *is_selected,
                                         rt_arena *arena)
{
    /* A counting sort, during which offsets[j + 1] is the next free entry of column j. */
    int64_t *offsets = RT_NEW_ZERO(arena, int64_t, matrix->cols + 2);
    if (!offsets)
        return (rt_column_entries){};
    for (rt_nonzero_iterator element = {.matrix = matrix}; rt_find_next_nonzero(&element);)
        offsets[element.column + 2] += !is_selected || is_selected[element.column];
    for (int64_t column = 0; column < matrix->cols; column++)
        offsets[column + 2] += offsets[column + 1];
    int64_t *rows = RT_NEW(arena, int64_t, offsets[matrix->cols + 1]);
    double *values = RT_NEW(arena, double, offsets[matrix->cols + 1]);
    if (!rows || !values)
        return (rt_column_entries){};
    for (rt_nonzero_iterator element = {.matrix = matrix}; rt_find_next_nonzero(&element);) {
        if (is_selected && !is_selected[element.column])
            continue;
        int64_t entry = offsets[element.column + 1]++;
        rows[entry] = element.row;
        values[entry] = element.value;
    }
    return (rt_column_entries){offsets, rows, values};
}
