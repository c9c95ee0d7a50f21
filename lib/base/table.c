#include "base/table.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

rtree_status rt_table_create(int64_t row_count, int64_t column_count,
                             const char *const *column_names, rtree_table **out, rtree_error *err)
{
    rt_arena arena = {};
    rtree_table *table = RT_NEW(&arena, rtree_table, 1);
    double *values = rt_alloc(&arena, row_count, (size_t)column_count * sizeof(double));
    const char **row_names = RT_NEW_ZERO(&arena, const char *, row_count);
    const char **names = RT_NEW(&arena, const char *, column_count);
    for (int64_t column = 0; names && column < column_count; column++)
        names[column] = rt_alloc_string(&arena, column_names[column]);
    if (arena.failed) {
        rt_arena_free(&arena);
        return rt_set_out_of_memory(err);
    }
    for (int64_t i = 0; i < row_count * column_count; i++)
        values[i] = NAN;
    *table = (rtree_table){arena, row_count, column_count, values, row_names, names};
    *out = table;
    return RTREE_OK;
}

rtree_status rt_table_set_row_name(rtree_table *table, int64_t row, rtree_error *err,
                                   const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(nullptr, 0, format, arguments);
    va_end(arguments);
    char *name = RT_NEW(&table->arena, char, size < 0 ? -1 : (int64_t)size + 1);
    if (!name)
        return rt_set_out_of_memory(err);
    va_start(arguments, format);
    (void)vsnprintf(name, (size_t)size + 1, format, arguments);
    va_end(arguments);
    table->row_names[row] = name;
    return RTREE_OK;
}

int64_t rtree_table_rows(const rtree_table *table)
{
    return table ? table->row_count : 0;
}

int64_t rtree_table_columns(const rtree_table *table)
{
    return table ? table->column_count : 0;
}

const double *rtree_table_values(const rtree_table *table)
{
    return table ? table->values : nullptr;
}

const char *rtree_table_row_name(const rtree_table *table, int64_t row)
{
    return row >= 0 && row < rtree_table_rows(table) ? table->row_names[row] : nullptr;
}

const char *rtree_table_column_name(const rtree_table *table, int64_t column)
{
    return column >= 0 && column < rtree_table_columns(table) ? table->column_names[column]
                                                              : nullptr;
}

double rtree_table_value(const rtree_table *table, int64_t row, const char *column)
{
    if (!column || row < 0 || row >= rtree_table_rows(table))
        return NAN;
    for (int64_t j = 0; j < table->column_count; j++)
        if (strcmp(table->column_names[j], column) == 0)
            return table->values[row * table->column_count + j];
    return NAN;
}

void rtree_table_free(rtree_table *table)
{
    if (table)
        rt_arena_free(&table->arena);
}
