/* Tables of results. */
#ifndef RT_BASE_TABLE_H
#define RT_BASE_TABLE_H

#include "base/arena.h"
#include "base/error.h"

struct rtree_table {
    rt_arena arena;
    int64_t row_count, column_count;
    double *values; /* row-major; NaN until filled */
    const char **row_names, **column_names;
};

/* Copies the column names. */
[[nodiscard]] rtree_status rt_table_create(int64_t row_count, int64_t column_count,
                                           const char *const *column_names, rtree_table **out,
                                           rtree_error *err);
/* `format` must not convert floating-point values, which depend on the locale. */
[[nodiscard]] rtree_status rt_table_set_row_name(rtree_table *table, int64_t row, rtree_error *err,
                                                 const char *format, ...) RT_PRINTF(4, 5);

#endif
