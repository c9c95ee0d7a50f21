/* The default forest on designs that defeat naive boosting, against a known truth. */
#include "data/data.h"
#include "support/simulations.h"

#define ASSERT_BETWEEN(actual, min, max)  \
    do {                                  \
        ck_assert_double_ge(actual, min); \
        ck_assert_double_le(actual, max); \
    } while (0)

enum { FEATURES = SIMULATION_FEATURE_COUNT, QUERIES = SIMULATION_QUERY_COUNT };

static double compute_smooth_mean(const double *x)
{
    return 2 * x[0] + sin(4 * x[1]);
}

/* Adds a replication's share of the risk, coverage and mean standard error to `mean`. */
static void add_replication(simulation_metrics *mean, simulation_metrics replication, int count)
{
    mean->risk += replication.risk / count;
    mean->coverage += replication.coverage / count;
    mean->mean_std_error += replication.mean_std_error / count;
}

START_TEST(test_noisy_region_does_not_affect_other_regions)
{
    constexpr int replication_count = 4;
    simulation_metrics mean = {};
    for (int seed = 0; seed < replication_count; seed++) {
        simulation study = create_simulation((uint64_t)seed, 2000, compute_smooth_mean, 0.2);
        for (int64_t row = 0; row < study.row_count; row++)
            study.y[row] += study.x[row * FEATURES + 2] > 0.9 ? 20 * normal(&study.random) : 0;
        for (int64_t i = 0; i < QUERIES; i++)
            study.queries[i * FEATURES + 2] *= 0.85;
        rtree_forest *forest =
            fit_simulated_forest(create_simulation_data(&study), parse_options("trees=32"));
        add_replication(&mean, evaluate_forest(&study, forest), replication_count);
    }
    /* Equal weights give a risk of about 0.1. */
    ck_assert_double_lt(mean.risk, 0.003);
    ck_assert_double_gt(mean.coverage, 0.92);
    ASSERT_BETWEEN(mean.mean_std_error, 0.02, 0.1);
}
END_TEST

/* Trees that shrink the long tail more than the rest put this mean 3% too low. */
START_TEST(test_skewed_noise_does_not_bias_the_mean)
{
    constexpr int replication_count = 6;
    double relative_bias = 0;
    for (int seed = 0; seed < replication_count; seed++) {
        simulation study = create_simulation((uint64_t)seed, QUERIES, compute_zero_mean, 1.5);
        double outcome_sum = 0;
        for (int64_t row = 0; row < QUERIES; row++)
            outcome_sum += study.y[row] = exp(2 * study.x[row * FEATURES] + study.y[row]);
        study.queries = study.x;
        rtree_forest *forest = fit_simulated_forest(create_simulation_data(&study), nullptr);
        const double *estimates = evaluate_forest(&study, forest).estimates;
        for (int64_t row = 0; row < QUERIES; row++)
            relative_bias += (estimates[row] / outcome_sum - 1.0 / QUERIES) / replication_count;
    }
    ASSERT_BETWEEN(relative_bias, -0.007, 0.007);
}
END_TEST

/* A standard normal-sized effect for each level of feature 0, plus a slope. */
static double compute_level_mean(const double *x)
{
    rt_random random = rt_random_create_stream(7, "level", (int64_t)x[0]);
    return normal(&random) + 2 * x[1];
}

START_TEST(test_risk_matches_level_means_at_any_level_count)
{
    static const int32_t level_counts[] = {120, 140, 300, 2000};
    constexpr int64_t rows_per_level = 10;
    int32_t level_count = level_counts[_i];
    simulation study = create_simulation(1, rows_per_level * level_count, compute_zero_mean, 1);
    study.truth = compute_level_mean;
    for (int64_t row = 0; row < study.row_count; row++) {
        study.x[row * FEATURES] = (double)(row % level_count);
        study.y[row] += compute_level_mean(study.x + row * FEATURES);
    }
    for (int64_t i = 0; i < QUERIES; i++)
        study.queries[i * FEATURES] = floor(study.queries[i * FEATURES] * level_count);
    rtree_data *data = create_simulation_data(&study);
    data->schema.features[0].level_count = level_count;
    simulation_metrics actual =
        evaluate_forest(&study, fit_simulated_forest(data, parse_options("trees=32")));
    /* The posterior mean, with the slope and the variances known, has a risk of 1 / 11. */
    ASSERT_BETWEEN(actual.risk, 0.06, 0.14);
    ASSERT_BETWEEN(actual.coverage, 0.88, 0.99);
}
END_TEST

/* Feature 1 has no marginal effect. */
static double compute_interaction_effect(const double *x)
{
    return 1 + 2 * (2 * x[0] - 1) * (x[1] > 0.5);
}

START_TEST(test_pure_interaction_in_an_effect_is_found)
{
    constexpr int replication_count = 3;
    simulation_metrics mean = {};
    for (int seed = 0; seed < replication_count; seed++) {
        simulation study = create_simulation((uint64_t)seed, 2000, compute_zero_mean, 1);
        study.truth = compute_interaction_effect;
        double *treatment = doubles(study.row_count);
        for (int64_t row = 0; row < study.row_count; row++) {
            double *x = study.x + row * FEATURES;
            x[1] = x[1] > 0.5;
            treatment[row] = (double)(row % 2);
            study.y[row] += treatment[row] * compute_interaction_effect(x);
        }
        for (int64_t i = 0; i < QUERIES; i++)
            study.queries[i * FEATURES + 1] = study.queries[i * FEATURES + 1] > 0.5;
        rtree_data *data = create_simulation_data(&study);
        set_role(data, "treatment", treatment, study.row_count, 1);
        rtree_forest *forest = fit_simulated_forest(data, parse_options("score=causal trees=32"));
        add_replication(&mean, evaluate_forest(&study, forest), replication_count);
    }
    /* Ignoring feature 1 gives a risk of at least 1 / 3. */
    ck_assert_double_lt(mean.risk, 0.1);
    ASSERT_BETWEEN(mean.coverage, 0.88, 0.995);
}
END_TEST

static double compute_step_mean(const double *x)
{
    return 2 * (x[0] > 0.5);
}

START_TEST(test_three_clusters_give_a_fit)
{
    simulation study = create_simulation(1, 900, compute_step_mean, 0.3);
    double *clusters = doubles(study.row_count);
    for (int64_t row = 0; row < study.row_count; row++)
        clusters[row] = (double)(row % 3);
    rtree_data *data = create_simulation_data(&study);
    set_role(data, "cluster", clusters, study.row_count, 1);
    ck_assert_double_lt(evaluate_forest(&study, fit_simulated_forest(data, nullptr)).risk, 0.03);
}
END_TEST

START_TEST(test_mean_coverage_is_nominal)
{
    static const struct {
        int64_t row_count;
        int replication_count;
    } cases[] = {{20, 40}, {100, 20}, {600, 10}};
    simulation_metrics mean = {};
    for (int seed = 0; seed < cases[_i].replication_count; seed++) {
        simulation study =
            create_simulation((uint64_t)seed, cases[_i].row_count, compute_smooth_mean, 0.5);
        rtree_forest *forest =
            fit_simulated_forest(create_simulation_data(&study), parse_options("trees=32"));
        add_replication(&mean, evaluate_forest(&study, forest), cases[_i].replication_count);
    }
    ASSERT_BETWEEN(mean.coverage, 0.9, 0.99);
    ASSERT_BETWEEN(mean.mean_std_error / sqrt(mean.risk), 0.8, 1.5);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_noisy_region_does_not_affect_other_regions);
    tcase_add_loop_test(tests, test_risk_matches_level_means_at_any_level_count, 0, 4);
    tcase_add_test(tests, test_pure_interaction_in_an_effect_is_found);
    tcase_add_test(tests, test_three_clusters_give_a_fit);
    tcase_add_test(tests, test_skewed_noise_does_not_bias_the_mean);
    tcase_add_loop_test(tests, test_mean_coverage_is_nominal, 0, 3);
}
