/* The features that are mostly 0. They are chosen by their values and not by the layout of x, so a
 * fit that treats them specially gives the same model for dense, CSR and CSC input. */
#ifndef RT_DATA_SPARSE_COLUMNS_H
#define RT_DATA_SPARSE_COLUMNS_H

#include "data/data.h"
#include "data/nonzeros.h"

typedef struct rt_sparse_columns {
    const bool *is_sparse;     /* by column; nullptr if none is */
    rt_column_entries entries; /* of the sparse columns, in all rows */
} rt_sparse_columns;

/* Finds the numeric features that are 0 in at least 90% of the rows of positive weight. Check the
 * arena for failure. */
rt_sparse_columns rt_find_sparse_columns(const rtree_data *data, rt_arena *arena);

static inline bool rt_is_sparse_column(const rt_sparse_columns *columns, int64_t column)
{
    return columns->is_sparse && columns->is_sparse[column];
}

#endif
