/* Lagged designs for time series. */
#include "reference.h"

START_TEST(test_series_lag_aligns_leads_and_lags)
{
    rtree_matrix series = wrap_matrix((double[]){0, 10, 1, 11, 2, 12, 3, 13, 4, 14}, 5, 2);
    rtree_table *table = nullptr;
    OK(rtree_series_lag(&series, 2, 2, &table, &err));
    const double *values = rtree_table_values(free_table_later(table));
    const double expected[] = {3, 13, 1, 11, 0, 10, 4, 14, 2, 12, 1, 11};
    ck_assert_int_eq(rtree_table_rows(table), 4);
    ck_assert_mem_eq(values, expected, sizeof expected);
    ck_assert_double_nan(rtree_table_value(table, 2, "y0_lead2"));
    ck_assert_double_eq(rtree_table_value(table, 3, "y1_lag1"), 13);
    FAILS(rtree_series_lag(&series, 4, 2, &table, &err), RTREE_INVALID_DATA, "too few");
    FAILS(rtree_series_lag(&series, 0, 1, &table, &err), RTREE_INVALID_ARGUMENT, "at least 1");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_series_lag_aligns_leads_and_lags);
}
