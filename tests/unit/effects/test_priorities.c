/* The inputs that summaries refuse or accept: a forest's own predictions, and propensity columns.
 */
#include "unit/effects/trials.h"

static constexpr int ROW_COUNT = 400;

static void release_forest(void *forest)
{
    rtree_forest_free(forest);
}

static rtree_forest *fit_small_forest(const rtree_data *data, const char *score)
{
    rtree_forest *forest = nullptr;
    OK(rtree_forest_fit(data, parse_options("score=%s trees=60 stages=1", score), &forest, &err));
    defer_free(forest, release_forest);
    return forest;
}

static rtree_status rank_priorities(const rtree_forest *forest, const rtree_data *data,
                                    const double *priorities)
{
    rtree_table *table = nullptr;
    rtree_matrix matrix = wrap_matrix(priorities, ROW_COUNT, 1);
    rtree_status status = rtree_forest_rank_effect(
        forest, data, &matrix, parse_options("replicates=4"), &table, nullptr, &err);
    rtree_table_free(table);
    return status;
}

static double transform_estimate(int transformation, double estimate)
{
    const double values[] = {estimate,        exp(estimate),  -estimate,
                             (float)estimate, estimate > 0.8, floor(10 * estimate)};
    return values[transformation];
}

START_TEST(test_rank_effect_refuses_monotone_functions_of_own_predictions)
{
    simulated_trial trial = make_trial(1, ROW_COUNT, 0);
    rtree_data *data = create_trial_data(&trial);
    rtree_forest *forest = fit_small_forest(data, "causal");
    rtree_matrix x = wrap_matrix(trial.x, ROW_COUNT, FEATURE_COUNT);
    double *in_sample = doubles(ROW_COUNT), *out_of_bag = doubles(ROW_COUNT);
    OK(rtree_forest_predict(forest, &x, nullptr, in_sample, nullptr, ROW_COUNT, &err));
    OK(rtree_forest_predict_oob(forest, data, nullptr, out_of_bag, nullptr, ROW_COUNT, &err));
    for (int i = 0; i < ROW_COUNT; i++) {
        in_sample[i] = transform_estimate(_i, in_sample[i]);
        out_of_bag[i] = transform_estimate(_i, out_of_bag[i]);
    }
    FAILS(rank_priorities(forest, data, in_sample), RTREE_INVALID_DATA, "own in-sample");
    FAILS(rank_priorities(forest, data, out_of_bag), RTREE_INVALID_DATA, "own out-of-bag");
}
END_TEST

START_TEST(test_rank_effect_accepts_prespecified_rules_under_strong_effects)
{
    simulated_trial trial = make_trial(2, ROW_COUNT, 0);
    for (int i = 0; i < ROW_COUNT; i++)
        trial.effect[i] = 10 * _i * (trial.x[i * FEATURE_COUNT + 1] > 0.5);
    draw_trial(&trial, 3);
    rtree_data *data = create_trial_data(&trial);
    rtree_forest *forest = fit_small_forest(data, "causal");
    OK(rank_priorities(forest, data, trial.effect));
    OK(rank_priorities(forest, data, trial.propensity));
}
END_TEST

START_TEST(test_summaries_agree_on_both_forms_of_arm_propensities)
{
    simulated_trial trial = make_trial(4, ROW_COUNT, 0);
    double *all_arms = doubles(3 * (int64_t)ROW_COUNT),
           *treated_arms = doubles(2 * (int64_t)ROW_COUNT);
    for (int64_t i = 0; i < ROW_COUNT; i++) {
        trial.treatment[i] = (double)(i % 3);
        all_arms[3 * i] = 0.3;
        all_arms[3 * i + 1] = treated_arms[2 * i] = 0.25 + 0.1 * trial.propensity[i];
        all_arms[3 * i + 2] = treated_arms[2 * i + 1] = 0.45 - 0.1 * trial.propensity[i];
    }
    rtree_status (*const summaries[])(const rtree_forest *, const rtree_data *,
                                      const rtree_options *, rtree_table **, rtree_error *) = {
        rtree_forest_calibration, rtree_forest_overlap, rtree_forest_permutation_importance};
    rtree_data *data = create_trial_data(&trial);
    set_role(data, "treatment_fit", all_arms, ROW_COUNT, 3);
    rtree_forest *forest = fit_small_forest(data, "multi_arm");
    rtree_table *actual = nullptr, *expected = nullptr;
    double averages[2][2] = {};
    OK(rank_priorities(forest, data, trial.propensity));
    OK(rtree_forest_average_effect(forest, data, nullptr, averages[0], nullptr, 2, &err));
    OK(summaries[_i](forest, data, nullptr, &actual, &err));
    set_role(data, "treatment_fit", treated_arms, ROW_COUNT, 2);
    OK(summaries[_i](forest, data, nullptr, &expected, &err));
    OK(rtree_forest_average_effect(forest, data, nullptr, averages[1], nullptr, 2, &err));
    ck_assert_mem_eq(averages[0], averages[1], sizeof averages[0]);
    ck_assert_mem_eq(rtree_table_values(actual), rtree_table_values(expected),
                     (size_t)(rtree_table_rows(expected) * rtree_table_columns(expected)) *
                         sizeof(double));
    rtree_table_free(actual);
    rtree_table_free(expected);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_rank_effect_refuses_monotone_functions_of_own_predictions, 0,
                        6);
    tcase_add_loop_test(tests, test_rank_effect_accepts_prespecified_rules_under_strong_effects, 0,
                        4);
    tcase_add_loop_test(tests, test_summaries_agree_on_both_forms_of_arm_propensities, 0, 3);
}
