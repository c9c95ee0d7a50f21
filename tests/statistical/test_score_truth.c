/* Forests with their default options, against known truth. */
#include "support/score_cases.h"

static constexpr int ROW_COUNT = 4000;
static constexpr int FEATURE_COUNT = 5;

static double *fit_and_predict(const rtree_data *data, rtree_options *options, const double *points,
                               int64_t query_count)
{
    rtree_forest *forest = nullptr;
    rtree_matrix x = wrap_matrix(points, query_count, FEATURE_COUNT);
    double *estimates = doubles(CASE_MAX_OUTPUTS * query_count);
    OK(rtree_options_set_int(options, "trees", 200, &err));
    OK(rtree_forest_fit(data, options, &forest, &err));
    OK(rtree_forest_predict(forest, &x, nullptr, estimates, nullptr, CASE_MAX_OUTPUTS * query_count,
                            &err));
    rtree_forest_free(forest);
    return estimates;
}

/* The mean is 0, and the standard deviation changes from 1 to 3 at x0 = 0.5. */
static rtree_data *generate_heteroscedastic_data(uint64_t seed, double **x, double **y)
{
    rt_random random = rt_random_create_stream(seed, "scale shift", 0);
    *x = uniforms(&random, (int64_t)ROW_COUNT * FEATURE_COUNT), *y = doubles(ROW_COUNT);
    for (int64_t i = 0; i < ROW_COUNT; i++)
        (*y)[i] = normal(&random) * ((*x)[i * FEATURE_COUNT] > 0.5 ? 3 : 1);
    return create_data(*x, ROW_COUNT, FEATURE_COUNT, *y);
}

START_TEST(test_splits_detect_change_in_variance)
{
    const struct {
        const char *options;
        double standard_value; /* the second output, at a standard deviation of 1 */
    } scores[] = {{"quantile quantiles=0.1,0.9", 1.2816},
                  {"quantile quantiles=0.1,0.9 quantile_splits=levels", 1.2816},
                  {"expectile expectiles=0.1,0.9", 0.8616},
                  {"gaussian", 1}};
    double *x = nullptr, *y = nullptr, means[2] = {};
    const rtree_data *data = generate_heteroscedastic_data(1, &x, &y);
    double *queries = memcpy(doubles(1000), x, 1000 * sizeof *x);
    for (int64_t i = 0; i < 200; i++) /* close to the change, on either side */
        queries[i * FEATURE_COUNT] = i % 2 ? 0.56 : 0.44;
    double *theta =
        fit_and_predict(data, parse_options("score=%s", scores[_i].options), queries, 200);
    for (int i = 0; i < 200; i++)
        means[i % 2] += theta[2 * i + 1] / scores[_i].standard_value / 100;
    ck_assert_double_eq_tol(means[0], 1, 0.2);
    ck_assert_double_eq_tol(means[1], 3, 0.4);
}
END_TEST

START_TEST(test_prediction_intervals_have_nominal_coverage)
{
    double *x = nullptr, *y = nullptr, covered_count[2] = {}, row_counts[2] = {};
    const rtree_data *data = generate_heteroscedastic_data(2, &x, &y);
    generate_heteroscedastic_data(3, &x, &y);
    double *bounds = fit_and_predict(data, parse_options("score=quantile prediction_interval=0.9"),
                                     x, ROW_COUNT);
    for (int64_t i = 0; i < ROW_COUNT; i++) {
        covered_count[x[i * FEATURE_COUNT] > 0.5] +=
            y[i] >= bounds[2 * i] && y[i] <= bounds[2 * i + 1];
        row_counts[x[i * FEATURE_COUNT] > 0.5]++;
    }
    ck_assert_double_eq_tol(covered_count[0] / row_counts[0], 0.9, 0.03);
    ck_assert_double_eq_tol(covered_count[1] / row_counts[1], 0.9, 0.03);
}
END_TEST

START_TEST(test_huber_location_is_robust_to_outliers)
{
    double *x = nullptr, *y = nullptr;
    generate_heteroscedastic_data(4, &x, &y);
    for (int i = 0; i < ROW_COUNT; i += 50)
        y[i] = 1e6;
    const double point[] = {0.2, 0.5, 0.5, 0.5, 0.5};
    double *theta = fit_and_predict(create_data(x, ROW_COUNT, FEATURE_COUNT, y),
                                    parse_options("score=huber"), point, 1);
    ck_assert_double_eq_tol(theta[0], 0, 0.4);
}
END_TEST

/* The treatment and the outcome both increase with x0, and the true effect is 0. */
START_TEST(test_centring_removes_confounding)
{
    score_dataset dataset =
        generate_wide_dataset(find_score_case("score=causal"), ROW_COUNT, FEATURE_COUNT, 5);
    rt_random random = rt_random_create_stream(5, "confounding", 0);
    for (int64_t i = 0; i < ROW_COUNT; i++) {
        double x = dataset.x[i * FEATURE_COUNT];
        dataset.observations[i].w[0] =
            _i ? x + 0.5 * normal(&random) : rt_random_uniform(&random) < 0.1 + 0.8 * x;
        dataset.observations[i].y[0] = 4 * x + normal(&random);
    }
    double *effects = fit_and_predict(create_case_data(&dataset, false),
                                      create_case_options(&dataset, ""), dataset.x, ROW_COUNT),
           mean = 0;
    for (int i = 0; i < ROW_COUNT; i++)
        mean += effects[i] / ROW_COUNT;
    ck_assert_double_eq_tol(mean, 0, 0.1);
}
END_TEST

/* The first effect is 4 * x0. In the instrumental cases, the treatments are confounded. */
START_TEST(test_treatment_scores_recover_true_effect)
{
    const score_case *test_case = find_score_case("score=causal") + _i;
    score_dataset dataset = generate_wide_dataset(test_case, ROW_COUNT, FEATURE_COUNT, 6);
    for (int64_t i = 0; i < ROW_COUNT; i++)
        dataset.observations[i].y[0] +=
            3 * dataset.x[i * FEATURE_COUNT] * dataset.observations[i].w[0];
    double *effects = fit_and_predict(create_case_data(&dataset, false),
                                      create_case_options(&dataset, ""), dataset.x, ROW_COUNT);
    double bias = 0, mse = 0;
    for (int64_t i = 0; i < ROW_COUNT; i++) {
        double error = effects[i * dataset.output_count] - 4 * dataset.x[i * FEATURE_COUNT];
        bias += error / ROW_COUNT, mse += error * error / ROW_COUNT;
    }
    ck_assert_double_eq_tol(bias, 0, 0.2);
    ck_assert_double_lt(mse, 0.15 * 16 / 12); /* 15% of the variance of the effect */
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_splits_detect_change_in_variance, 0, 4);
    tcase_add_test(tests, test_prediction_intervals_have_nominal_coverage);
    tcase_add_test(tests, test_huber_location_is_robust_to_outliers);
    tcase_add_loop_test(tests, test_centring_removes_confounding, 0, 2);
    tcase_add_loop_test(tests, test_treatment_scores_recover_true_effect, 0, 5);
}
