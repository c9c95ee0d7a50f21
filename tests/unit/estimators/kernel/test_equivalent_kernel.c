/* The equivalent kernel of a forest, and the asymptotic conditions. */
#include "reference.h"

static void release_forest(void *forest)
{
    rtree_forest_free(forest);
}

static rtree_forest *fit_random_forest(const rtree_data *data, const char *options)
{
    rtree_forest *forest = nullptr;
    OK(rtree_forest_fit(data, parse_options("stages=1 %s", options), &forest, &err));
    defer_free(forest, release_forest);
    return forest;
}

static rtree_table *match_kernels(const rtree_forest *forest, const rtree_data *data,
                                  rtree_matrix x, const rtree_options *options)
{
    rtree_table *table = nullptr;
    OK(rtree_forest_match_kernels(forest, data, &x, options, &table, &err));
    return free_table_later(table);
}

static double compute_relative_squared_error(const double *alpha, const double *kernel,
                                             int64_t row_count, double *max_difference)
{
    double squared_differences = 0, squares = 0;
    *max_difference = 0;
    for (int64_t i = 0; i < row_count; i++) {
        squared_differences += pow(alpha[i] - kernel[i], 2);
        squares += alpha[i] * alpha[i];
        *max_difference = fmax(*max_difference, fabs(alpha[i] - kernel[i]));
    }
    return squared_differences / squares;
}

START_TEST(test_matched_bandwidth_minimises_reported_error)
{
    regression_sample s = draw_sample(1000, 1, 1);
    const rtree_data *data = create_sample_data(&s);
    const rtree_forest *forest = fit_random_forest(data, "trees=1000 sample_fraction=0.1");
    const double point = 0.45;
    rtree_matrix x = wrap_matrix(&point, 1, 1);
    rtree_weights *weights = nullptr;
    OK(rtree_forest_weights(forest, data, &x, nullptr, &weights, &err));
    double *alpha = doubles(s.row_count), max_difference = 0;
    for (int64_t k = 0; k < rtree_weights_offsets(weights)[1]; k++)
        alpha[rtree_weights_indices(weights)[k]] = rtree_weights_values(weights)[k];
    rtree_weights_free(weights);
    const rtree_table *table = match_kernels(forest, data, x, nullptr);
    for (int shape = 0; shape < SHAPE_COUNT; shape++) {
        double best = rtree_table_value(table, shape, "bandwidth_0");
        double min_error = compute_relative_squared_error(
            alpha, compute_reference_weights(&s, shape, &best, &point), s.row_count,
            &max_difference);
        ck_assert_str_eq(rtree_table_row_name(table, shape), shape_names[shape]);
        ck_assert_double_eq_tol(rtree_table_value(table, shape, "misfit"), min_error, 1e-9);
        ck_assert_double_eq_tol(rtree_table_value(table, shape, "largest_difference"),
                                max_difference, 1e-9);
        for (int side = 0; side < 2; side++) {
            double other = best * (side ? 1.2 : 0.8);
            ck_assert_double_gt(compute_relative_squared_error(
                                    alpha, compute_reference_weights(&s, shape, &other, &point),
                                    s.row_count, &max_difference),
                                min_error);
        }
    }
}
END_TEST

START_TEST(test_matched_bandwidth_is_inversely_proportional_to_subsample_size)
{
    regression_sample s = draw_sample(4000, 1, 2);
    const rtree_data *data = create_sample_data(&s);
    rtree_matrix x = wrap_matrix((double[]){0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, NAN}, 8, 1);
    const rtree_table *table =
        match_kernels(fit_random_forest(data, _i ? "trees=500 sample_fraction=0.2"
                                                 : "trees=500 sample_fraction=0.05"),
                      data, x, parse_options("kernel=gaussian"));
    double mean = 0;
    for (int q = 0; q < 7; q++)
        mean += rtree_table_value(table, q, "bandwidth_0") / 7;
    ck_assert_double_eq_tol(mean * (_i ? 800 : 200), 3.4, 0.7);
    ck_assert_double_nan(rtree_table_value(table, 7, "misfit"));
}
END_TEST

START_TEST(test_equivalent_kernel_approximates_forest_estimates)
{
    const char *const options[] = {"trees=2000 sample_fraction=0.05",
                                   "trees=2000 sample_fraction=0.05 score=quantile quantiles=0.5"};
    regression_sample s = draw_sample(3000, 1, 3);
    const rtree_data *data = create_sample_data(&s);
    const rtree_forest *forest = fit_random_forest(data, options[_i]);
    rtree_matrix x = wrap_matrix((double[]){0.25, 0.5, 0.75}, 3, 1);
    double forest_estimates[3], equivalent[3], std_errors[3];
    OK(rtree_forest_predict(forest, &x, nullptr, forest_estimates, nullptr, 3, &err));
    OK(rtree_forest_predict_as_kernel(forest, data, &x, nullptr, equivalent, std_errors, 3, &err));
    for (int q = 0; q < 3; q++) {
        ck_assert_double_eq_tol(equivalent[q], forest_estimates[q], std_errors[q]);
        ck_assert_double_eq_tol(std_errors[q], 0.028, 0.016);
    }
}
END_TEST

START_TEST(test_multivariate_match_widens_irrelevant_feature_and_rejects_std_errors)
{
    step_data step = create_step_data(4);
    const rtree_data *data = create_data(step.x, STEP_ROWS, STEP_COLUMNS, step.y);
    const rtree_forest *forest = fit_random_forest(data, "trees=500");
    rtree_matrix x = wrap_matrix((double[]){0.55, 0.5, 0.5}, 1, 3);
    const rtree_table *table = match_kernels(forest, data, x, parse_options("kernel=laplace"));
    ck_assert_double_lt(rtree_table_value(table, 0, "bandwidth_0"),
                        rtree_table_value(table, 0, "bandwidth_2"));
    double estimate = 0, std_error = 0;
    OK(rtree_forest_predict_as_kernel(forest, data, &x, nullptr, &estimate, nullptr, 1, &err));
    ck_assert_double_gt(estimate, 1.2);
    FAILS(rtree_forest_predict_as_kernel(forest, data, &x, nullptr, &estimate, &std_error, 1, &err),
          RTREE_UNSUPPORTED, "1 feature");
}
END_TEST

START_TEST(test_forest_asymptotics_match_published_values)
{
    rtree_table *table = nullptr;
    OK(rtree_risk_forest_asymptotics(10000, 0.7, 0.2, 0.1, &table, &err));
    free_table_later(table);
    ck_assert_double_eq_tol(rtree_table_value(table, 0, "beta_min"), 0.9863249124, 1e-10);
    ck_assert_double_eq_tol(rtree_table_value(table, 0, "bandwidth"), 0.7249681344, 1e-10);
    const double cases[][6] = {{0.7, 0.2, 0.1, 0, 0, 0},
                               {0.99, 0.2, 0.1, 1, 0, 0},
                               {0.5, 0.2, 0.1, 0, 1, 0},
                               {0.55, 0.5, 1, 1, 1, 1}};
    for (int c = 0; c < 4; c++) {
        OK(rtree_risk_forest_asymptotics(100, cases[c][0], cases[c][1], cases[c][2], &table, &err));
        ck_assert_mem_eq(rtree_table_values(free_table_later(table)) + 3, cases[c] + 3,
                         3 * sizeof(double));
    }
    FAILS(rtree_risk_forest_asymptotics(100, 0.5, NAN, 1, &table, &err), RTREE_INVALID_ARGUMENT,
          "omega");
    FAILS(rtree_risk_forest_asymptotics(0, 0.5, 0.1, 1, &table, &err), RTREE_INVALID_ARGUMENT,
          "rows");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_matched_bandwidth_minimises_reported_error);
    tcase_add_loop_test(tests, test_matched_bandwidth_is_inversely_proportional_to_subsample_size,
                        0, 2);
    tcase_add_loop_test(tests, test_equivalent_kernel_approximates_forest_estimates, 0, 2);
    tcase_add_test(tests, test_multivariate_match_widens_irrelevant_feature_and_rejects_std_errors);
    tcase_add_test(tests, test_forest_asymptotics_match_published_values);
}
