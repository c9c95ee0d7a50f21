#ifndef TESTS_UNIT_RISK_ASSERTIONS_H
#define TESTS_UNIT_RISK_ASSERTIONS_H

#include "support/support.h"

#define ASSERT_RELATIVELY_CLOSE(actual, expected, tolerance) \
    ck_assert_double_eq_tol(actual, expected, fabs((double)(expected)) * (tolerance))

static inline void free_table(void *table)
{
    rtree_table_free(table);
}

static inline rtree_table *defer_free_table(rtree_table *table)
{
    defer_free(table, free_table);
    return table;
}

#endif
