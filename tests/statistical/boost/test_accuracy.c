/* The default forest against a known truth, and against the random forest. */
#include "support/simulations.h"

/* Coverage alone would accept inflated standard errors, so each test also bounds their mean. */
#define ASSERT_BETWEEN(actual, min, max)  \
    do {                                  \
        ck_assert_double_ge(actual, min); \
        ck_assert_double_le(actual, max); \
    } while (0)

static simulation_metrics fit_and_evaluate(const simulation *simulated, const rtree_data *data,
                                           const char *options)
{
    return evaluate_forest(simulated, fit_simulated_forest(data, parse_options("%s", options)));
}

START_TEST(test_strong_signal_has_low_risk_and_valid_coverage)
{
    simulation simulated = create_simulation(1, 1000, compute_friedman_mean, 1);
    rtree_data *data = create_simulation_data(&simulated);
    rtree_forest *forest = fit_simulated_forest(data, nullptr);
    simulation_metrics boosted = evaluate_forest(&simulated, forest),
                       random_forest = fit_and_evaluate(&simulated, data, "stages=1");
    ck_assert_double_lt(boosted.risk, 0.1 * random_forest.risk);
    ck_assert_double_gt(boosted.coverage, 0.92);
    ASSERT_BETWEEN(boosted.mean_std_error, 0.35, 0.65);
    ck_assert_double_lt(boosted.mean_std_error, 1.4 * random_forest.mean_std_error);
    ck_assert_double_eq(get_report_value(forest, "column_offers", 3), 1);
    ck_assert_double_le(get_report_value(forest, "column_offers", 5), 0.25);
    ck_assert_double_eq(get_report_value(forest, "additive_columns", 3), 1);
}
END_TEST

START_TEST(test_more_rounds_reduce_bias)
{
    simulation simulated = create_simulation(2, 1000, compute_friedman_mean, 1);
    rtree_data *data = create_simulation_data(&simulated);
    double one = fit_and_evaluate(&simulated, data, "stages=1").risk;
    double two = fit_and_evaluate(&simulated, data, "stages=2 additive_start=no").risk;
    double six = fit_and_evaluate(&simulated, data, "stages=6 additive_start=no").risk;
    ck_assert_double_lt(two, 0.6 * one);
    ck_assert_double_lt(six, 0.6 * two);
}
END_TEST

START_TEST(test_linear_signal_is_fitted_from_20_rows)
{
    double boosted = 0, random_forest = 0, coverage = 0, std_error = 0;
    for (uint64_t seed = 0; seed < 20; seed++) {
        simulation simulated = create_simulation(seed, 20, compute_linear_mean, 0.2);
        simulation_metrics result =
            fit_and_evaluate(&simulated, create_simulation_data(&simulated), "");
        boosted += result.risk;
        coverage += result.coverage / 20;
        std_error += result.mean_std_error / 20;
        random_forest +=
            fit_and_evaluate(&simulated, create_simulation_data(&simulated), "stages=1").risk;
    }
    ck_assert_double_lt(boosted, 0.3 * random_forest);
    ck_assert_double_gt(coverage, 0.8);
    ASSERT_BETWEEN(std_error, 0.12, 0.22);
}
END_TEST

static double compute_step_mean(const double *x)
{
    return x[0] > 0.5 ? 2 : 0;
}

START_TEST(test_step_function_needs_few_rounds)
{
    double boosted = 0, random_forest = 0;
    for (uint64_t seed = 0; seed < 4; seed++) {
        simulation simulated = create_simulation(seed, 1000, compute_step_mean, 1);
        rtree_forest *forest = fit_simulated_forest(create_simulation_data(&simulated), nullptr);
        ck_assert_double_lt(get_report_value(forest, "mean_stages", 0), 6);
        boosted += evaluate_forest(&simulated, forest).risk;
        random_forest +=
            fit_and_evaluate(&simulated, create_simulation_data(&simulated), "stages=1").risk;
    }
    ck_assert_double_lt(boosted, random_forest);
}
END_TEST

static double compute_level_mean(const double *x)
{
    return 1.4 * sin(1000 * x[0]);
}

START_TEST(test_categorical_feature_risk_matches_level_means)
{
    enum { LEVELS = 50, ROWS = 2500 };
    simulation simulated = create_simulation(1, ROWS, compute_zero_mean, 1);
    simulated.truth = compute_level_mean;
    for (int64_t row = 0; row < ROWS; row++) {
        double *x = simulated.x + row * SIMULATION_FEATURE_COUNT;
        x[0] = floor(x[0] * LEVELS);
        simulated.y[row] += compute_level_mean(x);
    }
    for (int64_t i = 0; i < SIMULATION_QUERY_COUNT; i++)
        simulated.queries[i * SIMULATION_FEATURE_COUNT] = (double)(i % LEVELS);
    rtree_data *data = create_simulation_data(&simulated);
    OK(rtree_data_set_levels(data, 0, nullptr, LEVELS, &err));
    simulation_metrics result = fit_and_evaluate(&simulated, data, "");
    ck_assert_double_lt(result.risk, 1.5 * LEVELS / ROWS);
    ck_assert_double_gt(result.coverage, 0.9);
    ASSERT_BETWEEN(result.mean_std_error, 0.1, 0.18);
}
END_TEST

START_TEST(test_pure_noise_is_not_overfitted)
{
    double boosted = 0, random_forest = 0, coverage = 0, std_error = 0;
    for (uint64_t seed = 0; seed < 10; seed++) {
        simulation simulated = create_simulation(seed, 400, compute_zero_mean, 1);
        simulation_metrics result =
            fit_and_evaluate(&simulated, create_simulation_data(&simulated), "");
        boosted += result.risk;
        coverage += result.coverage / 10;
        std_error += result.mean_std_error / 10;
        random_forest +=
            fit_and_evaluate(&simulated, create_simulation_data(&simulated), "stages=1").risk;
    }
    ck_assert_double_lt(boosted, 0.8 * random_forest);
    ck_assert_double_gt(coverage, 0.92);
    ASSERT_BETWEEN(std_error, 0.05, 0.11);
}
END_TEST

START_TEST(test_out_of_bag_error_matches_test_error)
{
    simulation simulated = create_simulation(3, 1000, compute_friedman_mean, 3);
    rtree_data *data = create_simulation_data(&simulated);
    rtree_forest *forest = fit_simulated_forest(data, nullptr);
    double *oob = doubles(simulated.row_count), risk = 0, leak = 0;
    OK(rtree_forest_predict_oob(forest, data, nullptr, oob, nullptr, simulated.row_count, &err));
    for (int64_t row = 0; row < simulated.row_count; row++) {
        double truth = compute_friedman_mean(simulated.x + row * SIMULATION_FEATURE_COUNT),
               error = oob[row] - truth;
        risk += error * error / 1000;
        leak += error * (simulated.y[row] - truth) / 1000;
    }
    ck_assert_double_eq_tol(risk / evaluate_forest(&simulated, forest).risk, 1, 0.3);
    ck_assert_double_lt(fabs(leak) / (3 * sqrt(risk)), 0.12);
}
END_TEST

START_TEST(test_cluster_noise_is_not_overfitted)
{
    double boosted = 0, random_forest = 0, coverage = 0, std_error = 0;
    for (uint64_t seed = 0; seed < 6; seed++) {
        simulation simulated = create_simulation(seed, 800, compute_linear_mean, 0.5);
        double shared = 0;
        for (int64_t row = 0; row < simulated.row_count; row++) {
            shared = row % 16 ? shared : normal(&simulated.random);
            simulated.y[row] += shared;
            for (int j = 3; j < SIMULATION_FEATURE_COUNT; j++)
                simulated.x[row * SIMULATION_FEATURE_COUNT + j] =
                    simulated.x[row / 16 * 16 * SIMULATION_FEATURE_COUNT + j];
        }
        simulation_metrics result =
            fit_and_evaluate(&simulated, create_simulation_data(&simulated), "block_length=16");
        boosted += result.risk;
        coverage += result.coverage / 6;
        std_error += result.mean_std_error / 6;
        random_forest += fit_and_evaluate(&simulated, create_simulation_data(&simulated),
                                          "block_length=16 stages=1")
                             .risk;
    }
    ck_assert_double_lt(boosted, random_forest);
    ck_assert_double_gt(coverage, 0.92);
    ASSERT_BETWEEN(std_error, 0.12, 0.22);
}
END_TEST

START_TEST(test_fit_follows_sample_weights)
{
    simulation simulated = create_simulation(4, 1000, compute_linear_mean, 0.3);
    double *weight = doubles(simulated.row_count);
    for (int64_t row = 0; row < simulated.row_count; row++) {
        weight[row] = row % 2 ? 1 : 1e-4;
        simulated.y[row] += row % 2 ? 0 : 5 * simulated.x[row * SIMULATION_FEATURE_COUNT + 1];
    }
    rtree_data *data = create_simulation_data(&simulated);
    set_role(data, "weight", weight, simulated.row_count, 1);
    ck_assert_double_lt(fit_and_evaluate(&simulated, data, "").risk, 0.003);
}
END_TEST

START_TEST(test_outcomes_are_scaled_independently)
{
    simulation simulated = create_simulation(5, 600, compute_friedman_mean, 1);
    double *both = doubles(2 * simulated.row_count), risk = 0;
    for (int64_t row = 0; row < simulated.row_count; row++) {
        both[2 * row] = simulated.y[row];
        both[2 * row + 1] = 1e-6 * (simulated.x[row * SIMULATION_FEATURE_COUNT + 5] +
                                    0.2 * normal(&simulated.random));
    }
    rtree_data *data = create_simulation_data(&simulated);
    set_role(data, "outcome", both, simulated.row_count, 2);
    simulation_metrics result = fit_and_evaluate(&simulated, data, "");
    for (int64_t i = 0; i < SIMULATION_QUERY_COUNT; i++)
        risk += pow(1e6 * result.estimates[2 * i + 1] -
                        simulated.queries[i * SIMULATION_FEATURE_COUNT + 5],
                    2);
    ck_assert_double_lt(result.risk, 0.7);
    ck_assert_double_lt(risk / SIMULATION_QUERY_COUNT, 0.005);
}
END_TEST

/* An effect of 2 x0, a propensity that rises with x1, and a baseline that does too. */
static rtree_data *create_confounded_data(simulation *simulated)
{
    double *w = doubles(simulated->row_count);
    for (int64_t row = 0; row < simulated->row_count; row++) {
        const double *x = simulated->x + row * SIMULATION_FEATURE_COUNT;
        w[row] = rt_random_uniform(&simulated->random) < 0.2 + 0.6 * x[1];
        simulated->y[row] += (w[row] - 1) * compute_linear_mean(x) + 10 + 5 * x[1];
    }
    rtree_data *data = create_simulation_data(simulated);
    set_role(data, "treatment", w, simulated->row_count, 1);
    return data;
}

START_TEST(test_confounded_effect_is_recovered_from_zero_nuisances)
{
    double boosted = 0, coverage = 0, std_error = 0, random_forest = 0;
    for (uint64_t seed = 0; seed < 3; seed++) {
        simulation simulated = create_simulation(seed, 1500, compute_linear_mean, 1);
        rtree_data *data = create_confounded_data(&simulated);
        random_forest += fit_and_evaluate(&simulated, data, "score=causal stages=1 trees=500").risk;
        if (_i) {
            set_role(data, "outcome_fit", doubles(simulated.row_count), simulated.row_count, 1);
            set_role(data, "treatment_fit", doubles(simulated.row_count), simulated.row_count, 1);
        }
        simulation_metrics result = fit_and_evaluate(&simulated, data, "score=causal");
        boosted += result.risk;
        coverage += result.coverage / 3;
        std_error += result.mean_std_error / 3;
    }
    ck_assert_double_lt(boosted, 0.7 * random_forest);
    ck_assert_double_gt(coverage, 0.9);
    ASSERT_BETWEEN(std_error, 0.07, 0.14);
}
END_TEST

START_TEST(test_constant_effect_is_not_overfitted)
{
    double boosted = 0, random_forest = 0;
    for (uint64_t seed = 0; seed < 12; seed++) {
        simulation simulated = create_simulation(seed, 400, compute_zero_mean, 1);
        double *w = doubles(simulated.row_count);
        for (int64_t row = 0; row < simulated.row_count; row++)
            w[row] = rt_random_uniform(&simulated.random) < 0.5;
        rtree_data *data = create_simulation_data(&simulated);
        set_role(data, "treatment", w, simulated.row_count, 1);
        boosted += fit_and_evaluate(&simulated, data, "score=causal").risk;
        random_forest += fit_and_evaluate(&simulated, data, "score=causal stages=1").risk;
    }
    ck_assert_double_lt(boosted, random_forest);
}
END_TEST

START_TEST(test_instrument_may_change_sign)
{
    simulation simulated = create_simulation(6, 4000, compute_linear_mean, 0.5);
    double *w = doubles(simulated.row_count), *z = doubles(simulated.row_count);
    for (int64_t row = 0; row < simulated.row_count; row++) {
        const double *x = simulated.x + row * SIMULATION_FEATURE_COUNT;
        double confounder = normal(&simulated.random);
        z[row] = rt_random_uniform(&simulated.random) < 0.5;
        w[row] = (_i && x[1] < 0.25 ? 1 - z[row] : z[row]) * 2 + confounder > 1;
        simulated.y[row] += (w[row] - 1) * compute_linear_mean(x) + confounder;
    }
    rtree_data *data = create_simulation_data(&simulated);
    set_role(data, "treatment", w, simulated.row_count, 1);
    set_role(data, "instrument", z, simulated.row_count, 1);
    rtree_forest *forest = fit_simulated_forest(data, parse_options("score=instrumental"));
    simulation_metrics result = evaluate_forest(&simulated, forest);
    ck_assert_int_gt(rtree_forest_stages(forest), 1);
    ck_assert_double_lt(result.risk, 0.02);
    ck_assert_double_gt(result.coverage, 0.9);
    ASSERT_BETWEEN(result.mean_std_error, 0.07, 0.2);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_strong_signal_has_low_risk_and_valid_coverage);
    tcase_add_test(tests, test_more_rounds_reduce_bias);
    tcase_add_test(tests, test_linear_signal_is_fitted_from_20_rows);
    tcase_add_test(tests, test_step_function_needs_few_rounds);
    tcase_add_test(tests, test_categorical_feature_risk_matches_level_means);
    tcase_add_test(tests, test_pure_noise_is_not_overfitted);
    tcase_add_test(tests, test_out_of_bag_error_matches_test_error);
    tcase_add_test(tests, test_cluster_noise_is_not_overfitted);
    tcase_add_test(tests, test_fit_follows_sample_weights);
    tcase_add_test(tests, test_outcomes_are_scaled_independently);
    tcase_add_loop_test(tests, test_confounded_effect_is_recovered_from_zero_nuisances, 0, 2);
    tcase_add_test(tests, test_constant_effect_is_not_overfitted);
    tcase_add_loop_test(tests, test_instrument_may_change_sign, 0, 2);
}
