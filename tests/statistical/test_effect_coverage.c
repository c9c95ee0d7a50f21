/* The default causal forest's average effect on study designs that bias a forest's nuisance
 * estimates. tests/bench/effects_coverage.py runs more designs and replications. */
#include "support/support.h"

static constexpr int ROW_COUNT = 400;
static constexpr int FEATURE_COUNT = 3;
static constexpr int SITE_COUNT = 40;
static constexpr int REPLICATION_COUNT = 30;
static constexpr double EFFECT = 0.5;

/* In each design of sites, the last feature is the site. */
enum design : int {
    SITES,
    SITES_WITH_DOSE,
    SITES_AS_CLUSTERS,
    TREATED_CLUSTERS,
    NONLINEAR,
    TREND,
    DESIGN_COUNT
};

static rtree_data *simulate_study(enum design design, int replication)
{
    rt_random random = rt_random_create_stream(1, "study", design * 1000 + replication);
    double *x = uniforms(&random, (int64_t)ROW_COUNT * FEATURE_COUNT), *site = doubles(ROW_COUNT),
           *treatment = doubles(ROW_COUNT), *outcome = doubles(ROW_COUNT), site_effect = 0;
    for (int64_t i = 0; i < ROW_COUNT; i++) {
        double *features = x + i * FEATURE_COUNT;
        site[i] = floor((double)i * SITE_COUNT / ROW_COUNT);
        site_effect = i > 0 && site[i] == site[i - 1] ? site_effect : normal(&random);
        features[2] = design < NONLINEAR ? site[i] : features[2];
        double baseline = design < NONLINEAR ? site_effect
                          : design == TREND  ? 5 * features[0] - 2.5
                                             : 8 * (features[0] - 0.5) * features[1];
        treatment[i] = design == SITES_WITH_DOSE ? baseline + normal(&random)
                       : design == TREATED_CLUSTERS
                           ? fmod(site[i], 2)
                           : rt_random_uniform(&random) < 1 / (1 + exp(-baseline));
        outcome[i] = baseline + EFFECT * treatment[i] + normal(&random);
    }
    rtree_data *data = create_data(x, ROW_COUNT, FEATURE_COUNT, outcome);
    set_role(data, "treatment", treatment, ROW_COUNT, 1);
    if (design < NONLINEAR)
        OK(rtree_data_set_levels(data, 2, nullptr, SITE_COUNT, &err));
    if (design == SITES_AS_CLUSTERS || design == TREATED_CLUSTERS)
        set_role(data, "cluster", site, ROW_COUNT, 1);
    return data;
}

/* The bounds are 3 standard errors of the mean and of the root mean square of 30 standard normal
 * values. */
START_TEST(test_standardized_error_of_average_is_standard_normal)
{
    double sum = 0, sum_of_squares = 0;
    for (int replication = 0; replication < REPLICATION_COUNT; replication++) {
        rtree_data *data = simulate_study((enum design)_i, replication);
        rtree_forest *forest = nullptr;
        double estimate = 0, std_error = 0;
        OK(rtree_forest_fit(data, parse_options("score=causal threads=1"), &forest, &err));
        OK(rtree_forest_average_effect(forest, data, nullptr, &estimate, &std_error, 1, &err));
        rtree_forest_free(forest);
        sum += (estimate - EFFECT) / std_error;
        sum_of_squares += pow((estimate - EFFECT) / std_error, 2);
    }
    ck_assert_double_eq_tol(sum / REPLICATION_COUNT, 0, 0.55);
    ck_assert_double_eq_tol(sqrt(sum_of_squares / REPLICATION_COUNT), 1, 0.39);
}
END_TEST

START_TEST(test_randomized_arms_get_their_frequencies_as_propensities)
{
    constexpr int ARM_COUNT = 20;
    rt_random random = rt_random_create_stream(2, "arms", 0);
    double *arm = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++)
        arm[i] = i % ARM_COUNT;
    rtree_data *data = create_data(uniforms(&random, (int64_t)ROW_COUNT * FEATURE_COUNT), ROW_COUNT,
                                   FEATURE_COUNT, uniforms(&random, ROW_COUNT));
    set_role(data, "treatment", arm, ROW_COUNT, 1);
    rtree_forest *forest = nullptr;
    rtree_table *table = nullptr;
    OK(rtree_forest_fit(data, parse_options("score=multi_arm trees=16"), &forest, &err));
    OK(rtree_forest_overlap(forest, data, nullptr, &table, &err));
    for (int k = 0; k < ARM_COUNT; k++) {
        ck_assert_double_eq_tol(rtree_table_value(table, k, "min"), 1.0 / ARM_COUNT, 1e-12);
        ck_assert_double_eq_tol(rtree_table_value(table, k, "max"), 1.0 / ARM_COUNT, 1e-12);
    }
    rtree_table_free(table);
    rtree_forest_free(forest);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_standardized_error_of_average_is_standard_normal, 0,
                        DESIGN_COUNT);
    tcase_add_test(tests, test_randomized_arms_get_their_frequencies_as_propensities);
}
