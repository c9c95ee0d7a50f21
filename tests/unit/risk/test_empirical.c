#include "assertions.h"

static const double OUTCOMES[] = {1, 2, 3, 4, 6, 8, 10};

static double compute_sise(const rtree_data *data, const double *cells, int64_t row_count)
{
    rtree_matrix matrix = wrap_matrix(cells, row_count, 1);
    double sise = 0;
    OK(rtree_risk_sise(data, &matrix, nullptr, &sise, &err));
    return sise;
}

static rtree_table *compute_test_ise(const rtree_data *data, const double *predictions,
                                     int64_t row_count)
{
    rtree_matrix matrix = wrap_matrix(predictions, row_count, 1);
    rtree_table *table = nullptr;
    OK(rtree_risk_test_ise(data, &matrix, nullptr, &table, &err));
    return defer_free_table(table);
}

START_TEST(test_sise_matches_reference_at_any_offset)
{
    const double two[] = {7.5, 7.5, 7.5, -1, -1, -1, -1}, one[7] = {};
    double *y = doubles(7);
    for (int i = 0; i < 7; i++)
        y[i] = OUTCOMES[i] + _i * 1e12;
    ASSERT_RELATIVELY_CLOSE(compute_sise(create_data(one, 7, 1, y), two, 7), 16.0 / 3, 1e-14);
    ASSERT_RELATIVELY_CLOSE(compute_sise(create_data(one, 7, 1, y), one, 7), 1816.0 / 147, 1e-14);
}
END_TEST

START_TEST(test_sise_has_known_conditional_expectation)
{
    constexpr int DRAW_COUNT = 20000;
    const double cells[] = {0, 0, 1, 1, 1};
    rt_random random = {3};
    double y[5] = {}, mean = 0;
    rtree_data *data = create_data(cells, 5, 1, y);
    for (int draw = 0; draw < DRAW_COUNT; draw++) {
        for (int i = 0; i < 5; i++) {
            double u = rt_random_uniform(&random);
            y[i] = 2 * (i < 2 ? u / 4 : 0.25 + 0.75 * u) + 0.5 * normal(&random);
        }
        set_role(data, "outcome", y, 5, 1);
        mean += compute_sise(data, cells, 5) / DRAW_COUNT;
    }
    ck_assert_double_eq_tol(mean, 41.0 / 80, 0.009); /* three standard errors */
}
END_TEST

START_TEST(test_weighted_sise_is_unbiased)
{
    constexpr int DRAW_COUNT = 20000;
    const double cells[4] = {}, weight[] = {1, 1, 2, 6};
    rt_random random = {4};
    double y[4] = {}, mean = 0;
    rtree_data *data = create_data(cells, 4, 1, y);
    set_role(data, "weight", weight, 4, 1);
    for (int draw = 0; draw < DRAW_COUNT; draw++) {
        for (int i = 0; i < 4; i++)
            y[i] = normal(&random);
        set_role(data, "outcome", y, 4, 1);
        mean += compute_sise(data, cells, 4) / DRAW_COUNT;
    }
    ck_assert_double_eq_tol(mean, 1 + 42.0 / 100, 0.03);
}
END_TEST

START_TEST(test_estimates_ignore_zero_weight_rows)
{
    const double cells[] = {0, 0, 0, NAN, 5, 5, 5}, weight[] = {3, 3, 3, 0, 0, 0, 0};
    rtree_data *data = create_data(OUTCOMES, 7, 1, OUTCOMES),
               *active_data = create_data(OUTCOMES, 3, 1, OUTCOMES);
    set_role(data, "weight", weight, 7, 1);
    ASSERT_RELATIVELY_CLOSE(compute_sise(data, cells, 7), compute_sise(active_data, cells, 3),
                            1e-14);
    for (int j = 0; j < 2; j++)
        ASSERT_RELATIVELY_CLOSE(rtree_table_values(compute_test_ise(data, cells, 7))[j],
                                rtree_table_values(compute_test_ise(active_data, cells, 3))[j],
                                1e-14);
}
END_TEST

START_TEST(test_ise_matches_formula_and_ignores_duplicates_in_cluster)
{
    const double y[] = {1, 2, 3, 1, 2, 3}, zeros[6] = {};
    rtree_data *duplicated_data = create_data(y, 6, 1, y);
    set_role(duplicated_data, "cluster", y, 6, 1);
    const rtree_table *table = _i ? compute_test_ise(duplicated_data, zeros, 6)
                                  : compute_test_ise(create_data(y, 3, 1, y), zeros, 3);
    ASSERT_RELATIVELY_CLOSE(rtree_table_value(table, 0, "ise"), 14.0 / 3, 1e-14);
    ASSERT_RELATIVELY_CLOSE(rtree_table_value(table, 0, "std_error"), 7.0 / 3, 1e-14);
}
END_TEST

START_TEST(test_mse_decomposes_into_bias_and_variance)
{
    const double y[] = {10, 5}, fits[] = {11, 12, 13, 5, 5, 5};
    const double expected[] = {14.0 / 3, 7.0 / 3, 4, 2.0 / 3, 0, 0, 0, 0};
    rtree_matrix predictions = wrap_matrix(fits, 2, 3);
    rtree_table *table = nullptr;
    OK(rtree_risk_test_mse(create_data(y, 2, 1, y), &predictions, nullptr, &table, &err));
    const double *values = rtree_table_values(defer_free_table(table));
    for (int i = 0; i < 8; i++)
        ck_assert_double_eq_tol(values[i], expected[i], 1e-14);
}
END_TEST

START_TEST(test_invalid_cells_and_predictions_set_error_message)
{
    double values[14] = {0, 0, 0, 0, 1}, sise = 0;
    rtree_data *data = create_data(OUTCOMES, 7, 1, OUTCOMES);
    rtree_matrix one = wrap_matrix(values, 7, 1), two = wrap_matrix(values, 7, 2);
    rtree_table *table = nullptr;
    FAILS(rtree_risk_sise(data, &one, nullptr, &sise, &err), RTREE_INVALID_DATA,
          "row 4 is the only row");
    FAILS(rtree_risk_sise(data, &two, nullptr, &sise, &err), RTREE_INVALID_DATA, "one column");
    FAILS(rtree_risk_test_ise(data, &two, nullptr, &table, &err), RTREE_INVALID_DATA, "2 columns");
    FAILS(rtree_risk_test_mse(data, &one, nullptr, &table, &err), RTREE_INVALID_DATA,
          "two or more");
    values[2] = 1e200;
    FAILS(rtree_risk_test_ise(data, &one, nullptr, &table, &err), RTREE_INVALID_DATA, "too large");
    FAILS(rtree_risk_test_mse(data, &two, nullptr, &table, &err), RTREE_INVALID_DATA, "row 1");
    values[2] = NAN;
    FAILS(rtree_risk_test_ise(data, &one, nullptr, &table, &err), RTREE_INVALID_DATA, "row 2");
    one.rows = 6;
    FAILS(rtree_risk_test_ise(data, &one, nullptr, &table, &err), RTREE_INVALID_DATA, "6 rows");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_sise_matches_reference_at_any_offset, 0, 2);
    tcase_add_test(tests, test_sise_has_known_conditional_expectation);
    tcase_add_test(tests, test_weighted_sise_is_unbiased);
    tcase_add_test(tests, test_estimates_ignore_zero_weight_rows);
    tcase_add_loop_test(tests, test_ise_matches_formula_and_ignores_duplicates_in_cluster, 0, 2);
    tcase_add_test(tests, test_mse_decomposes_into_bias_and_variance);
    tcase_add_test(tests, test_invalid_cells_and_predictions_set_error_message);
}
