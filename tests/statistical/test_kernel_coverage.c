/* Kernels' 95% intervals against known truth. tests/bench/kernel_coverage.py is the longer study.
 */
#include "support/support.h"

static constexpr int POINT_COUNT = 3;
static constexpr int QUANTILE_COUNT = 2;
static constexpr int VARIANT_COUNT = 2;

/* The second smallest of six uniforms is Beta(2, 5). */
static double draw_beta_2_5(rt_random *random)
{
    double smallest = 1, second = 1;
    for (int k = 0; k < 6; k++) {
        double u = rt_random_uniform(random);
        second = fmin(second, fmax(smallest, u));
        smallest = fmin(smallest, u);
    }
    return second;
}

/* Adds to `coverage`, for each of `predict_options` and each output, the fraction of `points` whose
 * interval contains `truth`. */
static void accumulate_coverage(const rtree_data *data, const rtree_options *fit_options,
                                const rtree_options *const *predict_options, const double *points,
                                const double *truth, double coverage[VARIANT_COUNT][QUANTILE_COUNT])
{
    rtree_kernel *kernel = nullptr;
    OK(rtree_kernel_fit(data, fit_options, &kernel, &err));
    int64_t output_count = rtree_kernel_outputs(kernel);
    rtree_matrix x = wrap_matrix(points, POINT_COUNT, 1);
    for (int variant = 0; variant < VARIANT_COUNT; variant++) {
        double estimates[POINT_COUNT * QUANTILE_COUNT], std_errors[POINT_COUNT * QUANTILE_COUNT];
        OK(rtree_kernel_predict(kernel, &x, predict_options[variant], estimates, std_errors,
                                POINT_COUNT * output_count, &err));
        for (int64_t k = 0; k < POINT_COUNT * output_count; k++)
            coverage[variant][k % output_count] +=
                (fabs(estimates[k] - truth[k]) <= 1.96 * std_errors[k]) / (double)POINT_COUNT;
    }
    rtree_kernel_free(kernel);
}

START_TEST(test_intervals_cover_means_and_quantiles_under_heteroscedasticity)
{
    constexpr int ROW_COUNT = 6000;
    constexpr int REPLICATION_COUNT = 600;
    const double points[POINT_COUNT] = {0.2, 0.4, 0.58};
    double *x = doubles(ROW_COUNT), *y = doubles(ROW_COUNT),
           quantiles[POINT_COUNT * QUANTILE_COUNT];
    for (int k = 0; k < POINT_COUNT * QUANTILE_COUNT; k++)
        quantiles[k] = points[k / QUANTILE_COUNT] +
                       (k % QUANTILE_COUNT) * 1.2815515655 * (1 + points[k / QUANTILE_COUNT]);
    const rtree_options *predict_options[] = {nullptr,
                                              parse_options("kernel_variance=closed_form")};
    const rtree_options *mean = parse_options("bandwidth=0.02 degree=%d threads=1", _i);
    const rtree_options *quantile =
        parse_options("bandwidth=0.02 degree=%d threads=1 score=quantile quantiles=0.5,0.9", _i);
    double mean_coverage[VARIANT_COUNT][QUANTILE_COUNT] = {},
           quantile_coverage[VARIANT_COUNT][QUANTILE_COUNT] = {};
    rt_random random = {1};
    rtree_data *data = create_data(x, ROW_COUNT, 1, y);
    for (int replication = 0; replication < REPLICATION_COUNT; replication++) {
        for (int i = 0; i < ROW_COUNT; i++) {
            x[i] = replication == 0 ? draw_beta_2_5(&random) : x[i];
            y[i] = x[i] + (1 + x[i]) * normal(&random);
        }
        set_role(data, "outcome", y, ROW_COUNT, 1);
        accumulate_coverage(data, mean, predict_options, points, points, mean_coverage);
        accumulate_coverage(data, quantile, predict_options, points, quantiles, quantile_coverage);
    }
    for (int variant = 0; variant < VARIANT_COUNT; variant++) {
        ck_assert_double_eq_tol(mean_coverage[variant][0] / REPLICATION_COUNT, 0.95, 0.02);
        for (int k = 0; k < QUANTILE_COUNT; k++)
            ck_assert_double_eq_tol(quantile_coverage[variant][k] / REPLICATION_COUNT, 0.95, 0.02);
    }
}
END_TEST

START_TEST(test_bias_correction_restores_coverage_at_extrema)
{
    constexpr int ROW_COUNT = 1200;
    constexpr int REPLICATION_COUNT = 600;
    constexpr int CLUSTER_SIZE = 6;
    const double points[POINT_COUNT] = {1.0 / 6, 0.5, 5.0 / 6}, truth[POINT_COUNT] = {1, -1, 1};
    double *x = doubles(ROW_COUNT), *y = doubles(ROW_COUNT),
           coverage[VARIANT_COUNT][QUANTILE_COUNT] = {}, cluster_effect = 0;
    const rtree_options *predict_options[] = {nullptr, parse_options("bias_correction=1")};
    const rtree_options *fit_options =
        parse_options("bandwidth=0.04 block_length=%d", _i * CLUSTER_SIZE);
    rt_random random = {2};
    for (int i = 0; i < ROW_COUNT; i++)
        x[i] = (i + 0.5) / ROW_COUNT;
    rtree_data *data = create_data(x, ROW_COUNT, 1, y);
    for (int replication = 0; replication < REPLICATION_COUNT; replication++) {
        for (int i = 0; i < ROW_COUNT; i++) {
            cluster_effect = _i && i % CLUSTER_SIZE == 0 ? 0.3 * normal(&random) : cluster_effect;
            y[i] = sin(3 * acos(-1) * x[i]) + cluster_effect + 0.3 * normal(&random);
        }
        set_role(data, "outcome", y, ROW_COUNT, 1);
        accumulate_coverage(data, fit_options, predict_options, points, truth, coverage);
    }
    ck_assert_double_lt(coverage[0][0] / REPLICATION_COUNT, 0.85);
    ck_assert_double_eq_tol(coverage[1][0] / REPLICATION_COUNT, 0.95, 0.02);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_intervals_cover_means_and_quantiles_under_heteroscedasticity, 0,
                        2);
    tcase_add_loop_test(tests, test_bias_correction_restores_coverage_at_extrema, 0, 2);
}
