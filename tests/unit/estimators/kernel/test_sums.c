/* Compares the vectorised, truncated sums with the reference implementation. */
#include "reference.h"

static void assert_matches_reference(const regression_sample *s, int shape, int degree,
                                     double width, int64_t query_count)
{
    const double bandwidth[] = {width, 1.3 * width, 0.8 * width, 2 * width, width};
    rtree_options *options = parse_options("kernel=%s degree=%d", shape_names[shape], degree);
    OK(rtree_options_set_doubles(options, "bandwidth", bandwidth, s->feature_count, &err));
    const rtree_kernel *kernel = fit_kernel(create_sample_data(s), options);
    double *points = draw_sample(query_count, s->feature_count, 99).x;
    points[0] = 0;
    predictions actual = predict_at(kernel, points, query_count, nullptr);
    for (int64_t q = 0; q < query_count; q++) {
        const double *point = points + q * s->feature_count;
        reference_fit expected =
            fit_reference(s, compute_reference_weights(s, shape, bandwidth, point), degree, point);
        ck_assert_double_eq_tol(actual.estimates[q], expected.estimate, 1e-8);
        ck_assert_double_eq_tol(actual.std_errors[q], expected.std_error,
                                1e-6 * expected.std_error);
    }
}

START_TEST(test_estimates_match_reference_for_each_shape_and_degree)
{
    const double widths[] = {0.03, 0.15, 0.4, 0.6, 0.8};
    for (int feature_count = 1; feature_count <= 5; feature_count++) {
        regression_sample s = draw_sample(1500 + feature_count, feature_count, 1);
        assert_matches_reference(&s, _i % SHAPE_COUNT, _i / SHAPE_COUNT, widths[feature_count - 1],
                                 4);
    }
}
END_TEST

START_TEST(test_weighted_and_clustered_estimates_match_reference)
{
    for (int feature_count = 1; feature_count <= 2; feature_count++) {
        regression_sample s = draw_sample(2000, feature_count, 2);
        s.weight = draw_sample(s.row_count, 1, 3).x;
        assert_matches_reference(&s, _i % SHAPE_COUNT, _i / SHAPE_COUNT, 0.15, 3);
        s.cluster = doubles(s.row_count);
        for (int64_t i = 0; i < s.row_count; i++)
            s.cluster[i] = (double)(i % 150);
        assert_matches_reference(&s, _i % SHAPE_COUNT, _i / SHAPE_COUNT, 0.15, 3);
    }
}
END_TEST

START_TEST(test_large_sample_matches_reference_at_narrow_and_wide_bandwidths)
{
    regression_sample s = draw_sample(140000, 1, 4);
    for (int64_t i = 0; i < s.row_count; i++)
        s.x[i] = i % 3 == 0 ? floor(s.x[i] * 4) / 4 : s.x[i] * s.x[i];
    assert_matches_reference(&s, _i, 1, 0.002, 2);
    assert_matches_reference(&s, _i, 2, 0.1, 2);
    assert_matches_reference(&s, _i, 1, 30, 1);
}
END_TEST

START_TEST(test_bucket_order_handles_concentrated_values)
{
    regression_sample s = draw_sample(140000, 1, 15);
    for (int64_t i = 0; i < s.row_count; i++)
        s.x[i] = _i == 0 ? pow(s.x[i], 60) : i % 1000 == 0 ? s.x[i] : _i == 1 ? 0.5 : 1e-9 * s.x[i];
    assert_matches_reference(&s, 0, 0, 0.05, 2);
}
END_TEST

START_TEST(test_truncation_retains_distant_rows_with_large_weights)
{
    regression_sample s = draw_sample(5000, 1, 5);
    s.weight = doubles(s.row_count);
    for (int64_t i = 0; i < s.row_count; i++) {
        s.x[i] = i < 20 ? s.x[i] * 0.02 : 0.08 + 0.001 * s.x[i];
        s.weight[i] = i < 20 ? 1 : 1e9;
        s.y[i] += i < 20 ? 0 : 5;
    }
    const double point = 0.005, bandwidth = 0.01;
    const rtree_kernel *kernel =
        fit_kernel(create_sample_data(&s), parse_options("bandwidth=0.01"));
    reference_fit expected =
        fit_reference(&s, compute_reference_weights(&s, 0, &bandwidth, &point), 1, &point);
    ck_assert_double_eq_tol(predict_at(kernel, &point, 1, nullptr).estimates[0], expected.estimate,
                            1e-8);
}
END_TEST

START_TEST(test_weights_and_density_match_reference)
{
    regression_sample s = draw_sample(900, 1 + _i / SHAPE_COUNT, 6);
    s.weight = draw_sample(s.row_count, 1, 7).x;
    const double point[] = {0.4, 0.7}, bandwidth[] = {0.1, 0.1};
    const rtree_kernel *kernel =
        fit_kernel(create_sample_data(&s),
                   parse_options("kernel=%s bandwidth=0.1", shape_names[_i % SHAPE_COUNT]));
    const double *actual = get_dense_weights(kernel, point);
    const double *expected = compute_reference_weights(&s, _i % SHAPE_COUNT, bandwidth, point);
    double sum = 0, total = 0, density = 0;
    for (int64_t i = 0; i < s.row_count; i++) {
        ck_assert_double_eq_tol(actual[i], expected[i], 1e-12);
        double term = s.weight[i];
        for (int64_t j = 0; j < s.feature_count; j++)
            term *=
                evaluate_shape(_i % SHAPE_COUNT, (s.x[i * s.feature_count + j] - point[j]) / 0.1) /
                0.1;
        sum += term;
        total += s.weight[i];
    }
    rtree_matrix x = wrap_matrix(point, 1, s.feature_count);
    OK(rtree_kernel_density(kernel, &x, nullptr, &density, 1, &err));
    ck_assert_double_eq_tol(density, sum / total, 1e-9);
}
END_TEST

START_TEST(test_derivatives_match_reference)
{
    regression_sample s = draw_sample(1200, 2, 8);
    const double point[] = {0.3, 0.9}, bandwidth[] = {0.1, 0.2};
    const rtree_kernel *kernel =
        fit_kernel(create_sample_data(&s), parse_options("degree=2 bandwidth=0.1,0.2"));
    reference_fit expected =
        fit_reference(&s, compute_reference_weights(&s, 0, bandwidth, point), 2, point);
    rtree_matrix x = wrap_matrix(point, 1, 2);
    double actual[2];
    OK(rtree_kernel_derivatives(kernel, &x, 1, nullptr, actual, nullptr, 2, &err));
    ck_assert_double_eq_tol(actual[0], expected.slopes[0], 1e-7);
    ck_assert_double_eq_tol(actual[1], expected.slopes[1], 1e-7);
    OK(rtree_kernel_derivatives(kernel, &x, 2, nullptr, actual, nullptr, 2, &err));
    ck_assert_double_eq_tol(actual[0], expected.second_derivative, 1e-6);
    FAILS(rtree_kernel_derivatives(kernel, &x, 3, nullptr, actual, nullptr, 2, &err),
          RTREE_INVALID_ARGUMENT, "order");
}
END_TEST

START_TEST(test_bias_corrected_linear_fit_equals_quadratic_fit)
{
    regression_sample s = draw_sample(800, 1, 9);
    const double point = 0.25, bandwidth = 0.08;
    const rtree_kernel *kernel =
        fit_kernel(create_sample_data(&s), parse_options("bandwidth=0.08"));
    predictions actual = predict_at(kernel, &point, 1, parse_options("bias_correction=1"));
    reference_fit expected =
        fit_reference(&s, compute_reference_weights(&s, 0, &bandwidth, &point), 2, &point);
    ck_assert_double_eq_tol(actual.estimates[0], expected.estimate, 1e-9);
    /* About 130 effective rows make t's 97.5% point 1.3% more than the normal's. */
    ck_assert_double_eq_tol(actual.std_errors[0] / expected.std_error, 1.013, 0.003);
}
END_TEST

START_TEST(test_multiple_outcomes_match_separate_fits)
{
    regression_sample s = draw_sample(3000, 1, 10);
    double *outcomes = doubles(2 * s.row_count), point = 0.6;
    for (int64_t i = 0; i < s.row_count; i++) {
        outcomes[2 * i] = s.x[i];
        outcomes[2 * i + 1] = 1e6 * s.y[i];
    }
    rtree_data *data = create_sample_data(&s);
    predictions single_outcome =
        predict_at(fit_kernel(data, parse_options("bandwidth=0.1")), &point, 1, nullptr);
    set_role(data, "outcome", outcomes, s.row_count, 2);
    predictions actual =
        predict_at(fit_kernel(data, parse_options("bandwidth=0.1")), &point, 1, nullptr);
    ck_assert_double_eq_tol(actual.estimates[0], point, 1e-9);
    ck_assert_double_eq_tol(actual.estimates[1], 1e6 * single_outcome.estimates[0], 1e-4);
    ck_assert_double_eq_tol(actual.std_errors[1], 1e6 * single_outcome.std_errors[0], 1e-4);
}
END_TEST

START_TEST(test_binning_error_is_quadratic_in_bin_width)
{
    regression_sample s = draw_sample(20000, 1, 11);
    s.weight = _i ? draw_sample(s.row_count, 1, 12).x : nullptr;
    const rtree_data *data = create_sample_data(&s);
    const double *points = draw_sample(50, 1, 13).x;
    predictions exact =
        predict_at(fit_kernel(data, parse_options("bandwidth=0.02")), points, 50, nullptr);
    for (int bin_count = 100; bin_count <= 1600; bin_count *= 4) {
        const rtree_kernel *kernel =
            fit_kernel(data, parse_options("bandwidth=0.02 kernel_bins=%d", bin_count));
        predictions actual = predict_at(kernel, points, 50, nullptr);
        for (int q = 0; q < 50; q++) {
            ck_assert_double_eq_tol(actual.estimates[q], exact.estimates[q],
                                    0.05 * pow(50.0 / bin_count, 2));
            if (bin_count == 1600)
                ck_assert_double_eq_tol(actual.std_errors[q] / exact.std_errors[q], 1, 0.3);
        }
    }
    rtree_kernel *kernel = nullptr;
    FAILS(rtree_kernel_fit(data, parse_options("bandwidth=0.02 kernel_bins=10"), &kernel, &err),
          RTREE_INVALID_OPTION, "wider than the bandwidth");
}
END_TEST

START_TEST(test_results_are_independent_of_instruction_set_and_thread_count)
{
    const char *const instruction_sets[] = {"portable", "avx2", "avx512"};
    regression_sample s = draw_sample(700, _i % 2 ? 3 : 1, 14);
    predictions expected = {};
    for (int set_index = 0; set_index < 3; set_index++) {
        set_simd_limit(instruction_sets[set_index]);
        const rtree_options *options =
            parse_options("kernel=%s degree=%d threads=%d bandwidth_rows=150", shape_names[_i],
                          1 + _i / 3, 1 + set_index);
        predictions actual =
            predict_at(fit_kernel(create_sample_data(&s), options), s.x, s.row_count, options);
        expected = set_index == 0 ? actual : expected;
        ck_assert_mem_eq(actual.estimates, expected.estimates,
                         (size_t)s.row_count * sizeof(double));
        ck_assert_mem_eq(actual.std_errors, expected.std_errors,
                         (size_t)s.row_count * sizeof(double));
    }
    set_simd_limit("");
}
END_TEST

START_TEST(test_kernel_constants_match_numerical_integrals)
{
    rtree_table *table = nullptr;
    OK(rtree_kernel_constants(&table, &err));
    free_table_later(table);
    double roughness = 0, moment = 0, step = 1e-3;
    for (int k = -100000; k < 100000; k++) {
        double u = (k + 0.5) * step, value = evaluate_shape(_i, u);
        roughness += step * value * value;
        moment += step * value * u * u;
    }
    ck_assert_str_eq(rtree_table_row_name(table, _i), shape_names[_i]);
    ck_assert_double_eq_tol(rtree_table_value(table, _i, "peak"), evaluate_shape(_i, 0), 1e-15);
    ck_assert_double_eq_tol(rtree_table_value(table, _i, "roughness"), roughness, 1e-6);
    if (_i < SHAPE_COUNT - 1)
        ck_assert_double_eq_tol(rtree_table_value(table, _i, "second_moment"), moment, 1e-6);
    const double expected_constants[] = {0.7763883564, 1.7187719276, 1.8881750226, 1.3509600385};
    if (_i < 4)
        ck_assert_double_eq_tol(rtree_table_value(table, _i, "bandwidth_constant"),
                                expected_constants[_i], 1e-9);
}
END_TEST

START_TEST(test_query_ignores_fit_only_options)
{
    regression_sample s = draw_sample(300, 1, 16);
    const double point = 0.4;
    const rtree_kernel *kernel =
        fit_kernel(create_sample_data(&s), parse_options("bandwidth=0.05"));
    const rtree_options *fit_only =
        parse_options("kernel=uniform degree=0 min_neighbours=200 kernel_balance=1 kernel_bins=50");
    double expected = predict_at(kernel, &point, 1, nullptr).estimates[0];
    ck_assert_double_eq(predict_at(kernel, &point, 1, fit_only).estimates[0], expected);
    rtree_matrix x = wrap_matrix(&point, 1, 1);
    rtree_weights *weights = nullptr;
    OK(rtree_kernel_weights(kernel, &x, fit_only, &weights, &err));
    rtree_weights_free(weights);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_query_ignores_fit_only_options);
    tcase_add_loop_test(tests, test_estimates_match_reference_for_each_shape_and_degree, 0,
                        3 * SHAPE_COUNT);
    tcase_add_loop_test(tests, test_weighted_and_clustered_estimates_match_reference, 0,
                        3 * SHAPE_COUNT);
    tcase_add_loop_test(tests, test_large_sample_matches_reference_at_narrow_and_wide_bandwidths, 0,
                        SHAPE_COUNT);
    tcase_add_loop_test(tests, test_bucket_order_handles_concentrated_values, 0, 3);
    tcase_add_test(tests, test_truncation_retains_distant_rows_with_large_weights);
    tcase_add_loop_test(tests, test_weights_and_density_match_reference, 0, 2 * SHAPE_COUNT);
    tcase_add_test(tests, test_derivatives_match_reference);
    tcase_add_test(tests, test_bias_corrected_linear_fit_equals_quadratic_fit);
    tcase_add_test(tests, test_multiple_outcomes_match_separate_fits);
    tcase_add_loop_test(tests, test_binning_error_is_quadratic_in_bin_width, 0, 2);
    tcase_add_loop_test(tests, test_results_are_independent_of_instruction_set_and_thread_count, 0,
                        SHAPE_COUNT);
    tcase_add_loop_test(tests, test_kernel_constants_match_numerical_integrals, 0, SHAPE_COUNT);
}
