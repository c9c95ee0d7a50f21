/* Query points far from the training rows. */
#include "reference.h"

static constexpr int ROW_COUNT = 200;

/* Half of the rows are in [0, 1], and the others in [gap + 1, gap + 2]. */
static rtree_data *create_gap_data(uint64_t seed, double gap)
{
    rt_random random = {seed};
    double *x = uniforms(&random, ROW_COUNT), *y = doubles(ROW_COUNT);
    for (int row = 0; row < ROW_COUNT; row++) {
        x[row] += row % 2 * (gap + 1);
        y[row] = sin(3 * x[row]) + 0.2 * normal(&random);
    }
    return create_data(x, ROW_COUNT, 1, y);
}

static const char *const settings[] = {"seed=1",     "bandwidth_rule=plug_in", "degree=0",
                                       "degree=2",   "kernel=epanechnikov",    "score=huber",
                                       "bandwidth=4"};

START_TEST(test_query_in_gap_has_reason_and_query_among_rows_has_none)
{
    enum { GAP_POINT_COUNT = 3, POINT_COUNT = 7 };
    const double points[POINT_COUNT] = {10, 40, 90, 0, 0.5, 1, 50.5};
    rtree_matrix x = wrap_matrix(points, POINT_COUNT, 1);
    for (uint64_t seed = 1; seed <= 5; seed++) {
        const rtree_kernel *kernel =
            fit_kernel(create_gap_data(seed, 49), parse_options("%s", settings[_i]));
        double estimates[POINT_COUNT], std_errors[POINT_COUNT];
        rtree_reason reasons[POINT_COUNT];
        OK(rtree_kernel_predict_detailed(kernel, &x, nullptr, estimates, std_errors, reasons,
                                         POINT_COUNT, &err));
        for (int i = 0; i < POINT_COUNT; i++) {
            ck_assert_msg((reasons[i] != RTREE_REASON_NONE) == (i < GAP_POINT_COUNT),
                          "%s, seed %d: reason %d at %g", settings[_i], (int)seed, reasons[i],
                          points[i]);
            ck_assert_int_eq(isnan(std_errors[i]) != 0, i < GAP_POINT_COUNT);
        }
    }
}
END_TEST

/* In sparse regions, selected bandwidths are often much smaller than the distances between rows. */
START_TEST(test_queries_from_training_distribution_are_rarely_extrapolated)
{
    constexpr int FEATURE_COUNT = 3;
    rt_random random = {(uint64_t)_i};
    double *x = doubles((int64_t)2 * ROW_COUNT * FEATURE_COUNT), *y = doubles(ROW_COUNT);
    for (int i = 0; i < 2 * ROW_COUNT * FEATURE_COUNT; i++)
        x[i] = normal(&random);
    for (int64_t row = 0; row < ROW_COUNT; row++)
        y[row] = sin(3 * x[row * FEATURE_COUNT]) + 0.3 * normal(&random);
    const rtree_kernel *kernel = fit_kernel(create_data(x, ROW_COUNT, FEATURE_COUNT, y), nullptr);
    rtree_matrix queries =
        wrap_matrix(x + (int64_t)ROW_COUNT * FEATURE_COUNT, ROW_COUNT, FEATURE_COUNT);
    rtree_reason reasons[ROW_COUNT];
    OK(rtree_kernel_predict_detailed(kernel, &queries, nullptr, doubles(ROW_COUNT), nullptr,
                                     reasons, ROW_COUNT, &err));
    int extrapolated_count = 0;
    for (int row = 0; row < ROW_COUNT; row++)
        extrapolated_count += reasons[row] == RTREE_REASON_EXTRAPOLATION;
    ck_assert_int_le(extrapolated_count, ROW_COUNT / 50);
}
END_TEST

/* With little noise, the selected bandwidths give most of the weight to a few rows. */
START_TEST(test_intervals_cover_in_narrow_windows_of_several_features)
{
    enum { FEATURE_COUNT = 5, TOTAL_COUNT = 2 * ROW_COUNT, SEED_COUNT = 4 };
    int defined_count = 0, covered_count = 0;
    for (uint64_t seed = 1; seed <= SEED_COUNT; seed++) {
        rt_random random = {seed};
        double *x = doubles((int64_t)TOTAL_COUNT * FEATURE_COUNT), *y = doubles(TOTAL_COUNT);
        double truth[TOTAL_COUNT] = {}, lower[ROW_COUNT], upper[ROW_COUNT];
        for (int i = 0; i < TOTAL_COUNT * FEATURE_COUNT; i++) {
            x[i] = normal(&random);
            truth[i / FEATURE_COUNT] += cos(x[i]);
        }
        for (int row = 0; row < ROW_COUNT; row++)
            y[row] = truth[row] + 0.1 * normal(&random);
        rtree_matrix queries =
            wrap_matrix(x + (int64_t)ROW_COUNT * FEATURE_COUNT, ROW_COUNT, FEATURE_COUNT);
        OK(rtree_kernel_predict_interval(
            fit_kernel(create_data(x, ROW_COUNT, FEATURE_COUNT, y), nullptr), &queries, nullptr,
            lower, upper, ROW_COUNT, &err));
        for (int row = 0; row < ROW_COUNT; row++) {
            double expected = truth[ROW_COUNT + row];
            defined_count += isfinite(upper[row] - lower[row]) != 0;
            covered_count += lower[row] < expected && expected < upper[row];
        }
    }
    ck_assert_int_ge(defined_count, SEED_COUNT * ROW_COUNT * 99 / 100);
    ck_assert_double_eq_tol((double)covered_count / defined_count, 0.95, 0.04);
}
END_TEST

START_TEST(test_extrapolation_warns_without_std_errors)
{
    const rtree_kernel *kernel = fit_kernel(create_gap_data(1, 49), nullptr);
    rtree_matrix x = wrap_matrix(&(double){40}, 1, 1);
    double value = NAN;
    rtree_reason reason = RTREE_REASON_NONE;
    OK(rtree_kernel_predict(kernel, &x, nullptr, &value, nullptr, 1, &err));
    ck_assert(isfinite(value) && strstr(err.message, "extrapolation"));
    OK(rtree_kernel_derivatives(kernel, &x, 1, nullptr, &value, &reason, 1, &err));
    ck_assert_int_eq(reason, RTREE_REASON_EXTRAPOLATION);
}
END_TEST

START_TEST(test_log_density_matches_log_sum_exp)
{
    const double rows[] = {0, 1, 3}, points[] = {0.5, 30, -1000}, bandwidth = 0.5;
    const rtree_kernel *kernel =
        fit_kernel(create_data(rows, 3, 1, rows), parse_options("bandwidth=%g", bandwidth));
    rtree_matrix x = wrap_matrix(points, 3, 1);
    double actual[3];
    OK(rtree_kernel_log_density(kernel, &x, nullptr, actual, 3, &err));
    for (int i = 0; i < 3; i++) {
        double exponents[3], max_exponent = -INFINITY, sum = 0;
        for (int row = 0; row < 3; row++) {
            exponents[row] = -pow((points[i] - rows[row]) / bandwidth, 2) / 2;
            max_exponent = fmax(max_exponent, exponents[row]);
        }
        for (int row = 0; row < 3; row++)
            sum += exp(exponents[row] - max_exponent);
        ck_assert_double_eq_tol(
            actual[i], max_exponent + log(sum / (3 * bandwidth * sqrt(2 * acos(-1)))), 1e-8);
    }
    kernel =
        fit_kernel(create_data(rows, 3, 1, rows), parse_options("bandwidth=1 kernel=epanechnikov"));
    OK(rtree_kernel_log_density(kernel, &x, nullptr, actual, 3, &err));
    ck_assert(isfinite(actual[0]) && actual[1] == -INFINITY);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_query_in_gap_has_reason_and_query_among_rows_has_none, 0,
                        sizeof settings / sizeof *settings);
    tcase_add_loop_test(tests, test_queries_from_training_distribution_are_rarely_extrapolated, 0,
                        4);
    tcase_add_test(tests, test_intervals_cover_in_narrow_windows_of_several_features);
    tcase_add_test(tests, test_extrapolation_warns_without_std_errors);
    tcase_add_test(tests, test_log_density_matches_log_sum_exp);
}
