/* Out-of-bag tuning of random forests. */
#include "support/simulations.h"

static const char *const scores[] = {"score=quantile quantiles=0.5", "score=huber",
                                     "score=gaussian", "score=mean"};

static double compute_weak_linear_mean(const double *x)
{
    return x[0] / 2;
}

START_TEST(test_tuning_enlarges_overfitting_leaves)
{
    double tuned = 0, random_forest = 0;
    for (uint64_t seed = 0; seed < 2; seed++) {
        simulation simulated = create_simulation(seed, 1000, compute_weak_linear_mean, 1);
        rtree_data *data = create_simulation_data(&simulated);
        tuned +=
            evaluate_forest(&simulated,
                            fit_simulated_forest(
                                data, parse_options("%s trees=200 honesty=0 tune=1", scores[_i])))
                .risk;
        random_forest +=
            evaluate_forest(&simulated,
                            fit_simulated_forest(
                                data, parse_options("%s trees=200 honesty=0 stages=1", scores[_i])))
                .risk;
    }
    ck_assert_double_lt(tuned, 0.5 * random_forest);
}
END_TEST

START_TEST(test_tuning_keeps_small_leaves_for_strong_signal)
{
    simulation simulated = create_simulation(1, 800, compute_friedman_mean, 1);
    rtree_data *data = create_simulation_data(&simulated);
    rtree_forest *forest = fit_simulated_forest(data, parse_options("trees=200 tune=1"));
    ck_assert_double_eq(get_report_value(forest, "min_leaf", 0), 1);
    ck_assert_double_le(
        evaluate_forest(&simulated, forest).risk,
        evaluate_forest(&simulated, fit_simulated_forest(data, parse_options("trees=200 stages=1")))
            .risk);
}
END_TEST

static double compute_xor_mean(const double *x)
{
    return (x[0] > 0.5) != (x[1] > 0.5);
}

START_TEST(test_tuning_downweights_irrelevant_features)
{
    simulation simulated = create_simulation(1, 2000, compute_xor_mean, 0.3);
    rtree_data *data = create_simulation_data(&simulated);
    rtree_forest *forest =
        fit_simulated_forest(data, parse_options("score=huber trees=200 tune=1"));
    ck_assert_double_lt(get_report_value(forest, "column_offers", 5),
                        get_report_value(forest, "column_offers", 0) / 2);
    ck_assert_double_lt(
        evaluate_forest(&simulated, forest).risk,
        0.7 * evaluate_forest(
                  &simulated,
                  fit_simulated_forest(data, parse_options("score=huber trees=200 stages=1")))
                  .risk);
}
END_TEST

START_TEST(test_explicit_options_override_tuning)
{
    simulation simulated = create_simulation(2, 400, compute_linear_mean, 1);
    rtree_forest *forest = fit_simulated_forest(
        create_simulation_data(&simulated),
        parse_options(
            "trees=10 tune=1 min_leaf=2 honesty_fraction=0.4 mtry=3 column_weights=1,1,1,1,1,1"));
    ck_assert_double_eq(get_report_value(forest, "min_leaf", 0), 2);
    ck_assert_double_eq(get_report_value(forest, "honesty_fraction", 0), 0.4);
    for (int j = 0; j < SIMULATION_FEATURE_COUNT; j++)
        ck_assert_double_eq(get_report_value(forest, "column_offers", j), 0.5);
}
END_TEST

START_TEST(test_extended_tuned_forest_equals_larger_fit)
{
    simulation simulated = create_simulation(3, 400, compute_linear_mean, 1);
    rtree_data *data = create_simulation_data(&simulated);
    rtree_forest *small =
                     fit_simulated_forest(data, parse_options("%s trees=10 tune=1", scores[0])),
                 *extended = nullptr;
    OK(rtree_forest_extend(small, data, 10, nullptr, &extended, &err));
    simulation_metrics whole = evaluate_forest(
        &simulated, fit_simulated_forest(data, parse_options("%s trees=20 tune=1", scores[0])));
    ck_assert_double_eq(evaluate_forest(&simulated, extended).risk, whole.risk);
    rtree_forest_free(extended);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_tuning_enlarges_overfitting_leaves, 0, 4);
    tcase_add_test(tests, test_tuning_keeps_small_leaves_for_strong_signal);
    tcase_add_test(tests, test_tuning_downweights_irrelevant_features);
    tcase_add_test(tests, test_explicit_options_override_tuning);
    tcase_add_test(tests, test_extended_tuned_forest_equals_larger_fit);
}
