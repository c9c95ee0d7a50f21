/* Degenerate, extreme and invalid inputs. */
#include <stdio.h>

#include "reference.h"

static const char *const rules[] = {"cv", "plug_in", "adaptive"};

static regression_sample create_linear_sample(void)
{
    regression_sample s = {50, 1, doubles(50), doubles(50), nullptr, nullptr};
    for (int i = 0; i < 50; i++) {
        s.x[i] = i / 49.0;
        s.y[i] = 5 + 2 * s.x[i];
    }
    return s;
}

static double fit_and_predict(const regression_sample *s, const char *options, const double *point)
{
    const rtree_kernel *kernel = fit_kernel(create_sample_data(s), parse_options("%s", options));
    return predict_at(kernel, point, 1, nullptr).estimates[0];
}

START_TEST(test_exponential_weights_do_not_underflow)
{
    regression_sample s = create_linear_sample();
    const double between = 10.5 / 49, nearer = 10.2 / 49, far = 3;
    ck_assert_double_eq_tol(fit_and_predict(&s, "bandwidth=1e-4", &between), 5 + 2 * between, 1e-9);
    ck_assert_double_eq_tol(fit_and_predict(&s, "bandwidth=1e-4", &nearer), s.y[10], 1e-12);
    ck_assert_double_eq_tol(fit_and_predict(&s, "bandwidth=0.05", &far), 11, 1e-6);
    ck_assert_double_eq_tol(fit_and_predict(&s, "bandwidth=0.05 degree=0", &far), 7, 1e-6);
    ck_assert_double_eq_tol(fit_and_predict(&s, "bandwidth=1e-4 kernel=laplace degree=0", &far), 7,
                            1e-9);
}
END_TEST

START_TEST(test_compact_kernel_has_no_support_outside_window)
{
    regression_sample s = create_linear_sample();
    const double points[] = {10.5 / 49, 3, INFINITY, 10.0 / 49};
    const rtree_kernel *kernel = fit_kernel(
        create_sample_data(&s), parse_options("bandwidth=1e-4 kernel=%s", shape_names[_i]));
    predictions actual = predict_at(kernel, points, 4, nullptr);
    ck_assert_ptr_nonnull(strstr(err.message, "no support"));
    for (int q = 0; q < 3; q++) {
        ck_assert_double_nan(actual.estimates[q]);
        ck_assert_int_eq(actual.reasons[q], RTREE_REASON_NO_SUPPORT);
    }
    ck_assert_double_eq_tol(actual.estimates[3], s.y[10], 1e-14);
    ck_assert_double_nan(actual.std_errors[3]);
    ck_assert_int_eq(actual.reasons[3], RTREE_REASON_TOO_FEW_ROWS);
    kernel = fit_kernel(create_sample_data(&s),
                        parse_options("bandwidth=0.1 kernel=%s", shape_names[_i]));
    const double *alpha = get_dense_weights(kernel, points);
    for (int i = 0; i < 50; i++)
        ck_assert((alpha[i] > 0) == (fabs(s.x[i] - points[0]) < 0.1));
    kernel = fit_kernel(create_sample_data(&s), parse_options("kernel=%s", shape_names[_i]));
    ck_assert_int_eq(predict_at(kernel, (double[]){50}, 1, nullptr).reasons[0],
                     RTREE_REASON_NO_SUPPORT);
}
END_TEST

START_TEST(test_tied_neighbours_give_mean_and_nan_slope)
{
    regression_sample s = draw_sample(_i ? 4000 : 40, 1, 1);
    double mean = 0, point = 0.35, slope = 0;
    for (int64_t i = 0; i < s.row_count; i++) {
        s.x[i] = i % 2 ? 0.3 : 9;
        mean += i % 2 ? 2 * s.y[i] / (double)s.row_count : 0;
    }
    ck_assert_double_eq_tol(fit_and_predict(&s, "bandwidth=0.1 degree=2", &point), mean, 1e-12);
    const rtree_kernel *kernel = fit_kernel(create_sample_data(&s), parse_options("bandwidth=0.1"));
    rtree_matrix x = wrap_matrix(&point, 1, 1);
    rtree_reason reason = 0;
    OK(rtree_kernel_derivatives(kernel, &x, 1, nullptr, &slope, &reason, 1, &err));
    ck_assert_double_nan(slope);
    ck_assert_int_eq(reason, RTREE_REASON_NO_SOLUTION);
}
END_TEST

START_TEST(test_duplicate_features_at_scale_1e9_match_single_feature)
{
    regression_sample one_feature = draw_sample(300, 1, 2),
                      two_features = {300, 2, doubles(600), one_feature.y, nullptr, nullptr};
    for (int i = 0; i < 600; i++)
        two_features.x[i] = 1e9 * one_feature.x[i / 2];
    const char *score = _i ? "score=quantile quantiles=0.5" : "degree=2";
    char wide[80], narrow[80];
    (void)snprintf(wide, sizeof wide, "%s bandwidth=1.414213562373095e8", score);
    (void)snprintf(narrow, sizeof narrow, "%s bandwidth=0.1", score);
    ck_assert_double_eq_tol(fit_and_predict(&two_features, wide, (double[]){4e8, 4e8}),
                            fit_and_predict(&one_feature, narrow, (double[]){0.4}), 1e-7);
}
END_TEST

START_TEST(test_predictions_are_scale_equivariant)
{
    const double factors[] = {1e-12, 1e12, 1e-150, 1e150};
    int64_t feature_count = _i % 3 == 2 ? 1 : 2;
    regression_sample s = draw_sample(300, feature_count, 3),
                      transformed = draw_sample(300, feature_count, 3);
    s.weight = draw_sample(300, 1, 4).x;
    transformed.weight = doubles(300);
    double factor = factors[_i / 3];
    for (int64_t i = 0; i < s.row_count; i++) {
        transformed.x[i * feature_count] *= factor;
        transformed.y[i] /= factor;
        transformed.weight[i] = s.weight[i] * factor;
    }
    const rtree_options *options = parse_options("bandwidth_rule=%s", rules[_i % 3]);
    predictions baseline =
        predict_at(fit_kernel(create_sample_data(&s), options), s.x, 20, nullptr);
    predictions scaled = predict_at(fit_kernel(create_sample_data(&transformed), options),
                                    transformed.x, 20, nullptr);
    for (int q = 0; q < 20; q++) {
        ck_assert_double_eq_tol(scaled.estimates[q] * factor, baseline.estimates[q], 1e-7);
        ck_assert_double_eq_tol(scaled.std_errors[q] * factor, baseline.std_errors[q], 1e-7);
    }
}
END_TEST

START_TEST(test_predictions_are_translation_equivariant)
{
    regression_sample s = draw_sample(3000, 1, 5), transformed = draw_sample(3000, 1, 5);
    for (int64_t i = 0; i < s.row_count; i++) {
        s.x[i] = (transformed.x[i] += 1e9) - 1e9;
        s.y[i] = (transformed.y[i] += 1e9) - 1e9;
    }
    const rtree_options *options = parse_options("bandwidth=0.1 degree=%d", _i);
    predictions baseline =
        predict_at(fit_kernel(create_sample_data(&s), options), s.x, 20, nullptr);
    predictions translated = predict_at(fit_kernel(create_sample_data(&transformed), options),
                                        transformed.x, 20, nullptr);
    for (int q = 0; q < 20; q++) {
        ck_assert_double_eq_tol(translated.estimates[q] - 1e9, baseline.estimates[q], 2e-7);
        ck_assert_double_eq_tol(translated.std_errors[q], baseline.std_errors[q], 1e-10);
    }
}
END_TEST

START_TEST(test_fit_separates_adjacent_and_extreme_values)
{
    const double pairs[][2] = {{1, 1.0000000000000002},
                               {1e308, 1.7e308},
                               {0, 1e-7},
                               {1.7e9, 1.7e9 + 30},
                               {-1.7e308, 1.7e308}};
    regression_sample s = {400, 1, doubles(400), doubles(400), nullptr, nullptr};
    for (int i = 0; i < 400; i++) {
        s.x[i] = pairs[_i][i % 2];
        s.y[i] = i % 2;
    }
    ck_assert_double_eq_tol(fit_and_predict(&s, "", &pairs[_i][0]), 0, 1e-6);
    ck_assert_double_eq_tol(fit_and_predict(&s, "", &pairs[_i][1]), 1, 1e-6);
    ck_assert_double_eq_tol(fit_and_predict(&s, "degree=0", &pairs[_i][1]), 1, 1e-4);
}
END_TEST

START_TEST(test_constant_outcome_or_feature_gives_exact_mean)
{
    regression_sample s = draw_sample(_i < 3 ? 600 : 1, 1, 6);
    const double point = 0.123;
    for (int64_t i = 0; i < s.row_count; i++)
        s.y[i] = 0.1;
    const rtree_options *options = parse_options("bandwidth_rule=%s", rules[_i % 3]);
    ck_assert_double_eq(
        predict_at(fit_kernel(create_sample_data(&s), options), &point, 1, nullptr).estimates[0],
        0.1);
    for (int64_t i = 0; i < s.row_count; i++) {
        s.x[i] = i % 2 ? 0.0 : -0.0;
        s.y[i] = s.row_count > 1 ? (double)(i % 2) : 0.5;
    }
    const rtree_kernel *kernel = fit_kernel(create_sample_data(&s), options);
    ck_assert_double_eq_tol(predict_at(kernel, &point, 1, nullptr).estimates[0], 0.5, 1e-13);
    ck_assert(rtree_kernel_bandwidths(kernel)[0] > 0 &&
              isfinite(rtree_kernel_bandwidths(kernel)[0]));
}
END_TEST

START_TEST(test_bandwidth_is_robust_to_one_outlier)
{
    regression_sample s = draw_sample(50, 1, 7);
    const rtree_options *options = parse_options("bandwidth_rule=%s", rules[_i]);
    for (int outlier = 0; outlier < 2; outlier++) {
        s.x[49] = outlier ? 1e9 : s.x[49];
        const rtree_kernel *kernel = fit_kernel(create_sample_data(&s), options);
        ck_assert_double_eq_tol(log(rtree_kernel_bandwidths(kernel)[0]), log(0.06), 1);
        ck_assert_double_eq_tol(predict_at(kernel, (double[]){0.26}, 1, nullptr).estimates[0], 1,
                                0.35);
    }
}
END_TEST

START_TEST(test_fit_ignores_zero_weight_rows)
{
    regression_sample positive_weight = draw_sample(200, 2, 8),
                      with_zero_weight = {400,          2,      doubles(800), doubles(400),
                                          doubles(400), nullptr};
    for (int64_t i = 0; i < 200; i++) {
        memcpy(with_zero_weight.x + 4 * i, positive_weight.x + 2 * i, 2 * sizeof(double));
        with_zero_weight.x[4 * i + 2] = i % 2 ? NAN : 1e6;
        with_zero_weight.y[2 * i] = positive_weight.y[i];
        with_zero_weight.y[2 * i + 1] = 1e9;
        with_zero_weight.weight[2 * i] = 1;
    }
    const rtree_options *options = parse_options("%s", _i ? "score=quantile degree=0" : "");
    predictions expected = predict_at(fit_kernel(create_sample_data(&positive_weight), options),
                                      positive_weight.x, 10, nullptr);
    predictions actual = predict_at(fit_kernel(create_sample_data(&with_zero_weight), options),
                                    positive_weight.x, 10, nullptr);
    for (int q = 0; q < 10; q++) {
        ck_assert_double_eq_tol(actual.estimates[q], expected.estimates[q], 1e-9);
        ck_assert_double_eq_tol(actual.std_errors[q], expected.std_errors[q], 1e-9);
    }
}
END_TEST

START_TEST(test_quantiles_follow_requested_order)
{
    regression_sample s = {100, 1, doubles(100), doubles(100), doubles(100), nullptr};
    for (int i = 0; i < 100; i++) {
        s.x[i] = i * 37 % 100;
        s.y[i] = i + 1;
        s.weight[i] = _i ? 0.7 : 0.01;
    }
    const rtree_kernel *kernel =
        fit_kernel(create_sample_data(&s),
                   parse_options("score=quantile degree=0 kernel=uniform bandwidth=200"));
    predictions actual =
        predict_at(kernel, s.x, 1, parse_options("quantiles=0.9,0.8,0.7,0.6,0.5,0.4,0.3,0.2,0.1"));
    for (int k = 0; k < 9; k++)
        ck_assert_double_eq(actual.estimates[k], 90 - 10 * k);
}
END_TEST

START_TEST(test_missing_feature_fails_fit_and_sets_query_reason)
{
    regression_sample s = draw_sample(60, 2, 9);
    predictions actual =
        predict_at(fit_kernel(create_sample_data(&s), nullptr), (double[]){0.5, NAN}, 1, nullptr);
    ck_assert_double_nan(actual.estimates[0]);
    ck_assert_int_eq(actual.reasons[0], RTREE_REASON_MISSING_COVARIATE);
    rtree_kernel *kernel = nullptr;
    s.x[15] = NAN;
    FAILS(rtree_kernel_fit(create_sample_data(&s), nullptr, &kernel, &err), RTREE_INVALID_DATA,
          "row 7, column 1 is missing");
    s.x[15] = -INFINITY;
    FAILS(rtree_kernel_fit(create_sample_data(&s), nullptr, &kernel, &err), RTREE_INVALID_DATA,
          "row 7, column 1 is infinite");
}
END_TEST

START_TEST(test_unsupported_options_set_error_message)
{
    static const struct {
        int64_t feature_count;
        const char *options;
        rtree_status status;
        const char *text;
    } cases[] = {
        {3, "bandwidth=1,2", RTREE_INVALID_OPTION, "bandwidth has 2 values"},
        {1, "kernel_balance=1 degree=1", RTREE_INVALID_OPTION, "requires degree=0, got 1"},
        {1, "score=gaussian degree=1", RTREE_UNSUPPORTED, "score=gaussian requires degree=0"},
        {2, "bandwidth_rule=adaptive", RTREE_UNSUPPORTED, "1 numeric feature, got 2"},
        {1, "bandwidth_rule=plug_in kernel=inverse", RTREE_UNSUPPORTED, "second moment"},
        {1, "score=density bandwidth_rule=cv", RTREE_UNSUPPORTED, "bandwidth_rule"},
        {2, "kernel_bins=4", RTREE_UNSUPPORTED, "kernel_bins"},
        {256, "", RTREE_LIMIT_EXCEEDED, "at most 255"},
        {30, "degree=2", RTREE_LIMIT_EXCEEDED, "coefficients"},
        {1, "max_memory=1000", RTREE_LIMIT_EXCEEDED, "max_memory"},
    };
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        regression_sample s = draw_sample(30, cases[c].feature_count, 10);
        rtree_kernel *kernel = nullptr;
        rtree_data *data = create_sample_data(&s);
        if (strstr(cases[c].options, "density"))
            OK(rtree_data_set(data, "outcome", nullptr, &err));
        FAILS(rtree_kernel_fit(data, parse_options("%s", cases[c].options), &kernel, &err),
              cases[c].status, cases[c].text);
        ck_assert_ptr_null(kernel);
    }
}
END_TEST

START_TEST(test_predict_handles_more_than_2_pow_31_row_pairs)
{
    regression_sample s = draw_sample(50000, 1, 11);
    const rtree_kernel *kernel =
        fit_kernel(create_sample_data(&s), parse_options("bandwidth=1e6 degree=0"));
    rtree_matrix x = wrap_matrix(s.x, s.row_count, 1);
    double *actual = doubles(s.row_count), mean = 0;
    OK(rtree_kernel_predict(kernel, &x, nullptr, actual, nullptr, s.row_count, &err));
    for (int64_t i = 0; i < s.row_count; i++)
        mean += s.y[i] / (double)s.row_count;
    ck_assert_double_eq_tol(actual[s.row_count - 1], mean, 1e-10);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_exponential_weights_do_not_underflow);
    tcase_add_loop_test(tests, test_compact_kernel_has_no_support_outside_window, 1, 4);
    tcase_add_loop_test(tests, test_tied_neighbours_give_mean_and_nan_slope, 0, 2);
    tcase_add_loop_test(tests, test_duplicate_features_at_scale_1e9_match_single_feature, 0, 2);
    tcase_add_loop_test(tests, test_predictions_are_scale_equivariant, 0, 12);
    tcase_add_loop_test(tests, test_predictions_are_translation_equivariant, 0, 3);
    tcase_add_loop_test(tests, test_fit_separates_adjacent_and_extreme_values, 0, 5);
    tcase_add_loop_test(tests, test_constant_outcome_or_feature_gives_exact_mean, 0, 6);
    tcase_add_loop_test(tests, test_bandwidth_is_robust_to_one_outlier, 0, 3);
    tcase_add_loop_test(tests, test_fit_ignores_zero_weight_rows, 0, 2);
    tcase_add_loop_test(tests, test_quantiles_follow_requested_order, 0, 2);
    tcase_add_test(tests, test_missing_feature_fails_fit_and_sets_query_reason);
    tcase_add_test(tests, test_unsupported_options_set_error_message);
    tcase_add_test(tests, test_predict_handles_more_than_2_pow_31_row_pairs);
}
