#include "data/sparse.h"

#include <string.h>

/* A dense copy may have this many elements, or MAX_EXPANSION for each entry if that is more. */
static constexpr int64_t MAX_DENSE_ELEMENTS = 1 << 27;
static constexpr int64_t MAX_EXPANSION = 4;

[[nodiscard]] static rtree_status check_arrays(const rtree_sparse *sparse, const char *name,
                                               rtree_error *err)
{
    if (!sparse)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "the values of %s are NULL, but must point to an rtree_sparse", name);
    if (sparse->value_type != RTREE_FLOAT64 && sparse->value_type != RTREE_FLOAT32)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "%s has the unknown value_type %" PRId64
                            "; expected RTREE_FLOAT64 or RTREE_FLOAT32",
                            name, sparse->value_type);
    if (sparse->index_type != RTREE_INT32 && sparse->index_type != RTREE_INT64)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "%s has the unknown index_type %" PRId64
                            "; expected RTREE_INT32 or RTREE_INT64",
                            name, sparse->index_type);
    if (sparse->entry_count < 0)
        return rt_set_error(err, RTREE_INVALID_DATA, "%s has the negative entry_count %" PRId64,
                            name, sparse->entry_count);
    if (!sparse->offsets)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT, "the offsets of %s are NULL", name);
    if (sparse->entry_count > 0 && !(sparse->values && sparse->indices))
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "the %s of %s are NULL, but its entry_count is %" PRId64,
                            sparse->values ? "indices" : "values", name, sparse->entry_count);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status check_offsets(const rtree_matrix *matrix, const char *name,
                                                rtree_error *err)
{
    const rtree_sparse *sparse = matrix->values;
    for (int64_t slice = 0, previous = 0; slice <= rt_sparse_count_slices(matrix); slice++) {
        int64_t offset = rt_sparse_get_offset(sparse, slice);
        if (offset < previous || offset > sparse->entry_count)
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "offsets[%" PRId64 "] of %s is %" PRId64
                                ", but must be from %" PRId64 " to the entry count %" PRId64,
                                slice, name, offset, previous, sparse->entry_count);
        previous = offset;
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status check_indices(const rtree_matrix *matrix, const char *name,
                                                rtree_error *err)
{
    const rtree_sparse sparse = *(const rtree_sparse *)matrix->values;
    bool is_csr = matrix->type == RTREE_CSR;
    const char *slice_name = is_csr ? "row" : "column", *index_name = is_csr ? "column" : "row";
    int64_t index_count = is_csr ? matrix->cols : matrix->rows;
    for (int64_t slice = 0; slice < rt_sparse_count_slices(matrix); slice++) {
        int64_t end = rt_sparse_get_offset(&sparse, slice + 1), previous = -1;
        for (int64_t entry = rt_sparse_get_offset(&sparse, slice); entry < end; entry++) {
            int64_t index = rt_sparse_get_index(&sparse, entry);
            if (index < 0 || index >= index_count)
                return rt_set_error(err, RTREE_INVALID_DATA,
                                    "%s %" PRId64 " of %s has the %s index %" PRId64
                                    ", but the %s count is %" PRId64,
                                    slice_name, slice, name, index_name, index, index_name,
                                    index_count);
            if (index <= previous)
                return rt_set_error(err, RTREE_INVALID_DATA,
                                    "%s %" PRId64 " of %s has the %s index %" PRId64
                                    " after %" PRId64 "; sort the indices, and sum repeated ones",
                                    slice_name, slice, name, index_name, index, previous);
            previous = index;
        }
    }
    return RTREE_OK;
}

rtree_status rt_sparse_check(const rtree_matrix *matrix, const char *name, rtree_error *err)
{
    RT_TRY(check_arrays(matrix->values, name, err));
    RT_TRY(check_offsets(matrix, name, err));
    return check_indices(matrix, name, err);
}

rtree_status rt_check_dense_copy(const rtree_matrix *matrix, int64_t row_count,
                                 const char *required_by, rtree_error *err)
{
    int64_t element_count = row_count * matrix->cols;
    if (!rt_matrix_is_sparse(matrix) || element_count <= MAX_DENSE_ELEMENTS ||
        element_count / MAX_EXPANSION <= ((const rtree_sparse *)matrix->values)->entry_count)
        return RTREE_OK;
    return rt_set_error(err, RTREE_LIMIT_EXCEEDED,
                        "%s needs a dense copy of %" PRId64 " x %" PRId64
                        " elements of the sparse x, and the limit is %" PRId64
                        "; pass fewer rows or columns, or a dense x",
                        required_by, row_count, matrix->cols, MAX_DENSE_ELEMENTS);
}

int64_t rt_sparse_find_entry(const rtree_sparse *sparse, int64_t slice, int64_t min_index)
{
    int64_t begin = rt_sparse_get_offset(sparse, slice);
    int64_t end = rt_sparse_get_offset(sparse, slice + 1);
    while (begin < end) {
        int64_t middle = begin + (end - begin) / 2;
        bool is_below = rt_sparse_get_index(sparse, middle) < min_index;
        begin = is_below ? middle + 1 : begin;
        end = is_below ? end : middle;
    }
    return begin;
}

double rt_sparse_find_value(const rtree_sparse *sparse, int64_t type, int64_t row, int64_t column)
{
    int64_t slice = type == RTREE_CSR ? row : column, index = type == RTREE_CSR ? column : row;
    int64_t entry = rt_sparse_find_entry(sparse, slice, index);
    bool is_stored = entry < rt_sparse_get_offset(sparse, slice + 1) &&
                     rt_sparse_get_index(sparse, entry) == index;
    return is_stored ? rt_sparse_get_value(sparse, entry) : 0;
}

void rt_sparse_copy_rows(const rtree_matrix *matrix, int64_t first_row, int64_t row_count,
                         double *output)
{
    const rtree_sparse sparse = *(const rtree_sparse *)matrix->values;
    int64_t column_count = matrix->cols;
    memset(output, 0, (size_t)(row_count * column_count) * sizeof *output);
    for (int64_t row = 0; matrix->type == RTREE_CSR && row < row_count; row++) {
        int64_t end = rt_sparse_get_offset(&sparse, first_row + row + 1);
        for (int64_t entry = rt_sparse_get_offset(&sparse, first_row + row); entry < end; entry++)
            output[row * column_count + rt_sparse_get_index(&sparse, entry)] =
                rt_sparse_get_value(&sparse, entry);
    }
    for (int64_t column = 0; matrix->type == RTREE_CSC && column < column_count; column++) {
        int64_t end = rt_sparse_get_offset(&sparse, column + 1);
        for (int64_t entry = rt_sparse_find_entry(&sparse, column, first_row); entry < end;
             entry++) {
            int64_t row = rt_sparse_get_index(&sparse, entry) - first_row;
            if (row >= row_count)
                break;
            output[row * column_count + column] = rt_sparse_get_value(&sparse, entry);
        }
    }
}

/* The arrays of a selection. While `values` is nullptr, its entries are only counted. */
typedef struct selection {
    double *values;
    int64_t *indices, *offsets, count;
} selection;

/* new_rows has each row's index in the selection, or -1. */
static void append_selected_entries(const rtree_matrix *matrix, const int32_t *new_rows,
                                    selection *out)
{
    const rtree_sparse *sparse = matrix->values;
    bool is_csr = matrix->type == RTREE_CSR;
    for (int64_t slice = 0, new_slice = 0; slice < rt_sparse_count_slices(matrix); slice++) {
        if (is_csr && new_rows[slice] < 0)
            continue;
        int64_t end = rt_sparse_get_offset(sparse, slice + 1);
        for (int64_t entry = rt_sparse_get_offset(sparse, slice); entry < end; entry++) {
            int64_t index = rt_sparse_get_index(sparse, entry);
            index = is_csr ? index : new_rows[index];
            if (index >= 0 && out->values) {
                out->values[out->count] = rt_sparse_get_value(sparse, entry);
                out->indices[out->count] = index;
            }
            out->count += index >= 0;
        }
        out->offsets[++new_slice] = out->count;
    }
}

rtree_matrix rt_sparse_select_rows(const rtree_matrix *matrix, const int32_t *rows,
                                   int64_t row_count, rt_arena *arena)
{
    rtree_matrix result = {.rows = row_count, .cols = matrix->cols, .type = matrix->type};
    int32_t *new_rows = RT_NEW(arena, int32_t, matrix->rows);
    selection out = {.offsets = RT_NEW_ZERO(arena, int64_t, rt_sparse_count_slices(&result) + 1)};
    if (!new_rows || !out.offsets)
        return result;
    memset(new_rows, -1, (size_t)matrix->rows * sizeof *new_rows);
    for (int32_t i = 0; i < row_count; i++)
        new_rows[rows[i]] = i;
    append_selected_entries(matrix, new_rows, &out);
    out = (selection){RT_NEW(arena, double, out.count), RT_NEW(arena, int64_t, out.count),
                      out.offsets, 0};
    if (!out.values || !out.indices)
        return result;
    append_selected_entries(matrix, new_rows, &out);
    rtree_sparse sparse = {out.values, out.indices,   out.offsets,
                           out.count,  RTREE_FLOAT64, RTREE_INT64};
    result.values = RT_NEW_COPY(arena, rtree_sparse, &sparse, 1);
    return result;
}
