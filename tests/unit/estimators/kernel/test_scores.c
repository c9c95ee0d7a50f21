/* Kernels under scores other than the mean, and under balanced weights. */
#include "reference.h"
#include "support/score_cases.h"

static const double centre[CASE_FEATURE_COUNT] = {0.4, 0.5, 0.6};

START_TEST(test_scores_solve_kernel_weighted_equation)
{
    score_dataset s = generate_dataset(&score_cases[_i], 600, 1);
    const rtree_kernel *kernel =
        fit_kernel(create_case_data(&s, true), create_case_options(&s, "degree=0 bandwidth=0.3"));
    regression_sample training_rows = {s.row_count, s.feature_count, s.x,
                                       nullptr,     nullptr,         nullptr};
    double expected[CASE_MAX_OUTPUTS];
    solve_reference(&s,
                    compute_reference_weights(&training_rows, 0, (double[]){0.3, 0.3, 0.3}, centre),
                    expected);
    predictions actual = predict_at(kernel, centre, 1, nullptr);
    for (int k = 0; k < s.output_count; k++) {
        ck_assert_double_eq_tol(actual.estimates[k], expected[k], 1e-6);
        ck_assert_double_gt(actual.std_errors[k], 0);
    }
}
END_TEST

START_TEST(test_scores_support_bandwidth_selection_bias_correction_and_serialisation)
{
    score_dataset s = generate_dataset(&score_cases[_i], 400, 2);
    const rtree_options *options = create_case_options(&s, "bandwidth_rows=80 centring_trees=10");
    const rtree_kernel *kernel = fit_kernel(create_case_data(&s, _i % 2), options);
    predictions baseline = predict_at(kernel, centre, 1, nullptr);
    const rtree_options *correction_options = create_case_options(&s, "bias_correction=1");
    predictions corrected = predict_at(kernel, centre, 1, correction_options);
    for (int k = 0; k < s.output_count; k++)
        ck_assert_double_eq_tol(baseline.estimates[k], corrected.estimates[k],
                                6 * corrected.std_errors[k]);
    rtree_buffer *stored = nullptr;
    rtree_kernel *loaded = nullptr;
    OK(rtree_kernel_save_buffer(kernel, &stored, &err));
    OK(rtree_kernel_load_buffer(rtree_buffer_bytes(stored), rtree_buffer_size(stored), &loaded,
                                &err));
    predictions reloaded = predict_at(loaded, centre, 1, correction_options);
    ck_assert_mem_eq(reloaded.estimates, corrected.estimates,
                     (size_t)s.output_count * sizeof(double));
    ck_assert_mem_eq(reloaded.std_errors, corrected.std_errors,
                     (size_t)s.output_count * sizeof(double));
    rtree_kernel_free(loaded);
    rtree_buffer_free(stored);
}
END_TEST

START_TEST(test_expectile_at_one_half_matches_mean)
{
    regression_sample s = draw_sample(500, 2, 3);
    const char *const scores[] = {"mean", "expectile expectiles=0.5"};
    rtree_matrix x = wrap_matrix(centre, 1, 2);
    predictions actual[2];
    double slopes[2][2];
    for (int k = 0; k < 2; k++) {
        const rtree_kernel *kernel =
            fit_kernel(create_sample_data(&s),
                       parse_options("score=%s bandwidth=0.15 degree=%d", scores[k], _i));
        actual[k] = predict_at(kernel, centre, 1, nullptr);
        OK(rtree_kernel_derivatives(kernel, &x, _i, nullptr, slopes[k], nullptr, 2, &err));
    }
    ck_assert_double_eq_tol(actual[1].estimates[0], actual[0].estimates[0], 1e-8);
    ck_assert_double_eq_tol(actual[1].std_errors[0], actual[0].std_errors[0], 1e-8);
    ck_assert_double_eq_tol(slopes[1][1], slopes[0][1], 1e-6);
}
END_TEST

START_TEST(test_newton_step_corrects_bias_of_non_polynomial_score)
{
    regression_sample s = draw_sample(500, 1, 4);
    const rtree_options *correction_options = parse_options("bias_correction=1");
    predictions mean =
        predict_at(fit_kernel(create_sample_data(&s), parse_options("bandwidth=0.1")), centre, 1,
                   correction_options);
    predictions normal_fit = predict_at(
        fit_kernel(create_sample_data(&s), parse_options("score=gaussian bandwidth=0.1")), centre,
        1, correction_options);
    ck_assert_double_eq_tol(normal_fit.estimates[0], mean.estimates[0], 1e-9);
    ck_assert_double_eq_tol(normal_fit.std_errors[0], mean.std_errors[0], 1e-9);
}
END_TEST

START_TEST(test_local_polynomial_quantiles_recover_boundary_value_and_slope)
{
    regression_sample s = draw_sample(3000, 1, 5);
    for (int64_t i = 0; i < s.row_count; i++)
        s.y[i] += (_i == 2 ? 6 * s.x[i] * s.x[i] : 0) + 8 * s.x[i] - compute_true_mean(s.x + i, 1);
    const rtree_kernel *kernel =
        fit_kernel(create_sample_data(&s),
                   parse_options("score=quantile quantiles=0.9,0.5 bandwidth=0.3 degree=%d", _i));
    predictions actual = predict_at(kernel, (double[]){0}, 1, nullptr);
    ck_assert_double_eq_tol(actual.estimates[0], 0.3 * 1.28155, 3 * actual.std_errors[0]);
    ck_assert_double_eq_tol(actual.estimates[1], 0, 3 * actual.std_errors[1]);
    ck_assert_double_lt(actual.std_errors[0], 0.05);
    rtree_matrix x = wrap_matrix((double[]){0.5}, 1, 1);
    double slopes[2];
    OK(rtree_kernel_derivatives(kernel, &x, 1, nullptr, slopes, nullptr, 2, &err));
    ck_assert_double_eq_tol(slopes[0], _i == 2 ? 14 : 8, 0.15);
}
END_TEST

START_TEST(test_closed_form_variance_matches_formula)
{
    regression_sample s = draw_sample(2000, 1, 6);
    const rtree_kernel *kernel =
        fit_kernel(create_sample_data(&s), parse_options("degree=0 bandwidth=0.02"));
    predictions actual =
        predict_at(kernel, centre, 1, parse_options("kernel_variance=closed_form"));
    const double *alpha = get_dense_weights(kernel, centre);
    double density = 0, variance = 0, squares = 0;
    rtree_matrix x = wrap_matrix(centre, 1, 1);
    OK(rtree_kernel_density(kernel, &x, nullptr, &density, 1, &err));
    for (int64_t i = 0; i < s.row_count; i++) {
        variance += alpha[i] * pow(s.y[i] - actual.estimates[0], 2);
        squares += alpha[i] * alpha[i];
    }
    double expected = 0.2820947918 * variance / (1 - squares) / (2000 * 0.02 * density);
    ck_assert_double_eq_tol(actual.std_errors[0], sqrt(expected), 1e-9);
    FAILS(rtree_kernel_predict(kernel, &x,
                               parse_options("kernel_variance=closed_form bias_correction=1"),
                               &density, &variance, 1, &err),
          RTREE_UNSUPPORTED, "kernel_variance=closed_form requires");
}
END_TEST

START_TEST(test_balanced_weights_satisfy_empirical_likelihood_conditions)
{
    regression_sample s = draw_sample(400, 2, 7);
    const double boundary_point[] = {0.06, 0.9}, outside[] = {-0.1, 0.5}, bandwidth[] = {0.2, 0.2};
    const rtree_kernel *kernel =
        fit_kernel(create_sample_data(&s), parse_options("kernel_balance=1 bandwidth=0.2"));
    const double *alpha = get_dense_weights(kernel, boundary_point),
                 *baseline = compute_reference_weights(&s, 0, bandwidth, boundary_point);
    /* 1 / p_i is linear in (X_i - x) K_i. */
    regression_sample constraint = {s.row_count,          2,       doubles(2 * s.row_count),
                                    doubles(s.row_count), nullptr, nullptr};
    double mean[2] = {}, estimate = 0;
    for (int64_t i = 0; i < s.row_count; i++) {
        for (int j = 0; j < 2; j++) {
            mean[j] += alpha[i] * s.x[2 * i + j];
            constraint.x[2 * i + j] = (s.x[2 * i + j] - boundary_point[j]) * baseline[i];
        }
        constraint.y[i] = alpha[i] > 0 ? baseline[i] / alpha[i] : 0;
        estimate += alpha[i] * s.y[i];
    }
    ck_assert_double_eq_tol(mean[0], boundary_point[0], 1e-9);
    ck_assert_double_eq_tol(mean[1], boundary_point[1], 1e-9);
    ck_assert_double_lt(fit_reference(&constraint, alpha, 1, (double[]){0, 0}).std_error, 1e-9);
    ck_assert_double_eq_tol(predict_at(kernel, boundary_point, 1, nullptr).estimates[0], estimate,
                            1e-12);
    alpha = get_dense_weights(kernel, outside);
    baseline = compute_reference_weights(&s, 0, bandwidth, outside);
    for (int64_t i = 0; i < s.row_count; i++)
        ck_assert_double_eq_tol(alpha[i], baseline[i], 1e-12);
}
END_TEST

START_TEST(test_output_name_identifies_score_or_density)
{
    static const char *const cases[][2] = {{"score=quantile quantiles=0.25", "quantile 0.25"},
                                           {"score=density", "density"}};
    const double x[] = {0, 1, 2, 3, 4, 5};
    rtree_data *data = create_data(x, 6, 1, x);
    if (_i == 1)
        OK(rtree_data_set(data, "outcome", nullptr, &err));
    rtree_kernel *kernel = fit_kernel(data, parse_options("%s bandwidth=1", cases[_i][0]));
    rtree_buffer *name = nullptr;
    FAILS(rtree_kernel_output_name(kernel, nullptr, 1, &name, &err), RTREE_INVALID_ARGUMENT,
          "output");
    OK(rtree_kernel_output_name(kernel, nullptr, 0, &name, &err));
    ck_assert_str_eq(rtree_buffer_bytes(name), cases[_i][1]);
    rtree_buffer_free(name);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_output_name_identifies_score_or_density, 0, 2);
    tcase_add_loop_test(tests, test_scores_solve_kernel_weighted_equation, 0, CASE_COUNT);
    tcase_add_loop_test(tests,
                        test_scores_support_bandwidth_selection_bias_correction_and_serialisation,
                        0, CASE_COUNT);
    tcase_add_loop_test(tests, test_expectile_at_one_half_matches_mean, 1, 3);
    tcase_add_test(tests, test_newton_step_corrects_bias_of_non_polynomial_score);
    tcase_add_loop_test(tests, test_local_polynomial_quantiles_recover_boundary_value_and_slope, 1,
                        3);
    tcase_add_test(tests, test_closed_form_variance_matches_formula);
    tcase_add_test(tests, test_balanced_weights_satisfy_empirical_likelihood_conditions);
}
