/* Read-only column views of feature values. The tree builder, the splitters and traversal read
 * values only through this interface, so a new storage format changes only this module. */
#ifndef RT_DATA_FEATURE_VIEW_H
#define RT_DATA_FEATURE_VIEW_H

#include "data/matrix.h"

/* Borrows row_count x feature_count values. A missing value reads as NaN. */
typedef struct rt_feature_view {
    int64_t row_count, feature_count;
    /* May be false only if no value is NaN. Traversal is faster when it is false. */
    bool may_have_missing;
    /* Private to this module. Row 0 of the view is first_row of a sparse storage. */
    rtree_matrix storage;
    int64_t first_row;
} rt_feature_view;

/* Returns a view of a validated matrix, of any element type and strides. */
static inline rt_feature_view rt_feature_view_wrap_matrix(const rtree_matrix *matrix,
                                                          bool may_have_missing)
{
    return (rt_feature_view){matrix->rows, matrix->cols, may_have_missing, *matrix, 0};
}

/* Returns a view of packed values, which are contiguous row-major doubles. */
static inline rt_feature_view rt_feature_view_wrap_packed(const double *values, int64_t row_count,
                                                          int64_t feature_count,
                                                          bool may_have_missing)
{
    rtree_matrix matrix = rt_matrix_wrap(values, row_count, feature_count);
    return rt_feature_view_wrap_matrix(&matrix, may_have_missing);
}

static inline double rt_feature_view_get(const rt_feature_view *view, int64_t row, int64_t feature)
{
    return rt_matrix_get(&view->storage, view->first_row + row, feature);
}

/* Returns the values as a matrix, for code that passes them to an inner fit. Requires a view that
 * is not a slice. */
static inline rtree_matrix rt_feature_view_get_matrix(const rt_feature_view *view)
{
    return view->storage;
}

/* Returns the values if they are packed, and otherwise nullptr. Only a fast path may rely on it. */
const double *rt_feature_view_get_packed_values(const rt_feature_view *view);

/* Returns a packed view of rows [first_row, first_row + row_count), with an exact
 * may_have_missing. It borrows `view`'s values if they are packed. Otherwise it gathers them into
 * `buffer`, which has capacity for row_count x feature_count doubles. */
rt_feature_view rt_feature_view_gather_rows(const rt_feature_view *view, int64_t first_row,
                                            int64_t row_count, double *buffer);

/* Returns a view of a sparse matrix by columns, which copies a CSR matrix into `arena`. Check the
 * arena for failure. */
rt_feature_view rt_feature_view_index_columns(const rtree_matrix *matrix, rt_arena *arena);

/* Returns rows [first_row, first_row + row_count) of a view of a sparse matrix, without a copy. */
static inline rt_feature_view rt_feature_view_slice_rows(const rt_feature_view *view,
                                                         int64_t first_row, int64_t row_count)
{
    rt_feature_view slice = *view;
    slice.first_row += first_row;
    slice.row_count = row_count;
    return slice;
}

/* The entries from `begin` up to `end` of one feature. A row is an index less first_row. */
typedef struct rt_entry_range {
    const rtree_sparse *sparse;
    int64_t begin, end, first_row;
} rt_entry_range;

/* Returns the stored entries of a feature. `sparse` is nullptr unless the storage is CSC. */
rt_entry_range rt_feature_view_find_entries(const rt_feature_view *view, int64_t feature);

#endif
