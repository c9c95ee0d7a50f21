#include "data/feature_view.h"

#include <math.h>

#include "data/nonzeros.h"

const double *rt_feature_view_get_packed_values(const rt_feature_view *view)
{
    return rt_matrix_get_packed_values(&view->storage);
}

rt_feature_view rt_feature_view_gather_rows(const rt_feature_view *view, int64_t first_row,
                                            int64_t row_count, double *buffer)
{
    const double *values = rt_feature_view_get_packed_values(view);
    if (values) {
        values += first_row * view->feature_count;
    } else {
        rt_matrix_copy_rows(&view->storage, first_row, row_count, buffer);
        values = buffer;
    }
    bool has_missing = false;
    if (view->may_have_missing)
        for (int64_t i = 0; i < row_count * view->feature_count; i++)
            has_missing |= isnan(values[i]) != 0;
    return rt_feature_view_wrap_packed(values, row_count, view->feature_count, has_missing);
}

rt_feature_view rt_feature_view_index_columns(const rtree_matrix *matrix, rt_arena *arena)
{
    rt_feature_view view = rt_feature_view_wrap_matrix(matrix, true);
    if (matrix->type == RTREE_CSC)
        return view;
    rt_column_entries entries = rt_list_column_entries(matrix, nullptr, arena);
    rtree_sparse columns = {entries.values,  entries.rows,
                            entries.offsets, entries.offsets ? entries.offsets[matrix->cols] : 0,
                            RTREE_FLOAT64,   RTREE_INT64};
    view.storage.values = RT_NEW_COPY(arena, rtree_sparse, &columns, 1);
    view.storage.type = RTREE_CSC;
    return view;
}

rt_entry_range rt_feature_view_find_entries(const rt_feature_view *view, int64_t feature)
{
    if (view->storage.type != RTREE_CSC)
        return (rt_entry_range){};
    const rtree_sparse *sparse = view->storage.values;
    int64_t begin = rt_sparse_find_entry(sparse, feature, view->first_row), end = begin;
    while (end < rt_sparse_get_offset(sparse, feature + 1) &&
           rt_sparse_get_index(sparse, end) < view->first_row + view->row_count)
        end++;
    return (rt_entry_range){sparse, begin, end, view->first_row};
}
