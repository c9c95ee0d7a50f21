/* Summaries of random forests and of default forests, against the true effects. */
#include "trials.h"

static const char *const ensemble_options[] = {"stages=1 trees=200", "trees=200"};

START_TEST(test_causal_forest_removes_confounding_and_detects_heterogeneity)
{
    simulated_trial trial = make_trial(1, 2000, 3);
    rtree_data *data = create_trial_data(&trial);
    rtree_forest *forest = fit_forest(data, parse_options("score=causal %s", ensemble_options[_i]));
    effect_estimate result = estimate_average(forest, data, nullptr);
    ASSERT_ESTIMATE(result, 1, compute_oracle_std_error(&trial, "all"));
    rtree_table *table = nullptr;
    OK(rtree_forest_calibration(forest, data, nullptr, &table, &err));
    ck_assert_double_lt(GET_CELL(defer_table_free(table), 1, "p_value"), 1e-6);
    ck_assert_double_eq_tol(GET_CELL(table, 0, "estimate"), 1, 0.15);
    ck_assert_double_eq_tol(GET_CELL(table, 1, "estimate"), 1, 0.3);
    OK(rtree_forest_linear_projection(forest, data, nullptr, nullptr, &table, &err));
    ASSERT_ESTIMATE(get_table_estimate(defer_table_free(table), 2), 3,
                    sqrt(12 * SCORE_VARIANCE / 2000));
}
END_TEST

START_TEST(test_average_is_equal_for_loaded_forest_and_supplied_estimates)
{
    simulated_trial trial = make_trial(2, 300, 3);
    rtree_data *data = create_trial_data(&trial);
    rtree_forest *forest =
        fit_forest(data, parse_options("score=causal block_length=3 %s", ensemble_options[_i]));
    rtree_forest *loaded = nullptr;
    rtree_buffer *stored = nullptr;
    effect_estimate result = estimate_average(forest, data, nullptr);
    OK(rtree_forest_save_buffer(forest, &stored, &err));
    OK(rtree_forest_load_buffer(rtree_buffer_bytes(stored), rtree_buffer_size(stored), &loaded,
                                &err));
    ck_assert_double_eq(estimate_average(loaded, data, nullptr).std_error, result.std_error);
    rtree_forest_free(loaded);
    rtree_buffer_free(stored);

    OK(rtree_forest_predict_oob(forest, data, nullptr, trial.effect, nullptr, trial.row_count,
                                &err));
    set_role(data, "effect_fit", trial.effect, trial.row_count, 1);
    for (int k = 0; k < 2; k++) {
        const char *role = k ? "treatment_fit" : "outcome_fit";
        rtree_matrix fit;
        OK(rtree_forest_centring(forest, role, &fit, &err));
        OK(rtree_data_set(data, role, &fit, &err));
    }
    ck_assert_double_eq(estimate_average(nullptr, data, parse_options("block_length=3")).std_error,
                        result.std_error);
}
END_TEST

/* The first dose has the largest variance where its effect is largest, so the overlap average
 * exceeds the overall average. */
START_TEST(test_average_recovers_partial_effects_of_continuous_treatments)
{
    int64_t dose_count = 1 + _i;
    simulated_trial trial = make_trial(3, 4000, 4);
    rt_random random = rt_random_create_stream(3, "doses", 0);
    double *dose = doubles(trial.row_count * dose_count);
    for (int64_t i = 0; i < trial.row_count; i++) {
        const double *x = trial.x + i * FEATURE_COUNT;
        dose[i * dose_count] = x[0] + sqrt(0.5 + x[1]) * normal(&random);
        trial.outcome[i] = 2 * x[0] + trial.effect[i] * dose[i * dose_count] + normal(&random);
        if (dose_count > 1) {
            dose[i * dose_count + 1] = 100 * (0.5 * dose[i * dose_count] + normal(&random));
            trial.outcome[i] -= 0.02 * dose[i * dose_count + 1];
        }
    }
    rtree_data *data = create_trial_data(&trial);
    set_role(data, "treatment", dose, trial.row_count, dose_count);
    rtree_forest *forest = fit_forest(data, parse_options("score=causal trees=200"));
    double all[2], overlap[2], std_errors[2];
    OK(rtree_forest_average_effect(forest, data, parse_options("population=overlap"), overlap,
                                   nullptr, 2, &err));
    OK(rtree_forest_average_effect(forest, data, nullptr, all, std_errors, 2, &err));
    /* Var(effect) + E[Var(doses | x)^-1], where the second dose adds 1/4 for the first. */
    double variance = 4.0 / 3 + log(3) + 0.25 * _i;
    ASSERT_ESTIMATE(((effect_estimate){all[0], std_errors[0]}), 1, sqrt(variance / 4000));
    ck_assert_double_eq_tol(overlap[0], 4.0 / 3, 0.1);
    if (dose_count > 1)
        ASSERT_ESTIMATE(((effect_estimate){all[1], std_errors[1]}), -0.02, sqrt(1e-4 / 4000));
}
END_TEST

START_TEST(test_instrumental_forest_recovers_average_and_complier_effects)
{
    simulated_trial trial = make_trial(4, 8000, 6);
    rtree_data *data = create_instrumental_data(&trial, 4, false);
    rtree_forest *forest =
        fit_forest(data, parse_options("score=instrumental %s", ensemble_options[_i]));
    effect_estimate all = estimate_average(forest, data, nullptr);
    effect_estimate compliers =
        estimate_average(forest, data, parse_options("population=compliers"));
    ASSERT_ESTIMATE(all, 1, sqrt(INSTRUMENTAL_VARIANCE / 8000));
    ASSERT_ESTIMATE(compliers, 1.5, sqrt(COMPLIER_VARIANCE / 8000));
    rtree_table *table = nullptr;
    OK(rtree_forest_calibration(forest, data, nullptr, &table, &err));
    ck_assert_double_lt(GET_CELL(defer_table_free(table), 1, "p_value"), 1e-6);
}
END_TEST

START_TEST(test_continuous_instruments_remove_confounding_bias)
{
    simulated_trial trial = make_trial(5, 4000, 2);
    rt_random random = rt_random_create_stream(5, "instruments", 0);
    double *instruments = doubles(2 * trial.row_count);
    for (int64_t i = 0; i < trial.row_count; i++) {
        double noise = normal(&random), first = normal(&random), second = normal(&random);
        instruments[2 * i] = first + trial.x[i * FEATURE_COUNT];
        instruments[2 * i + 1] = 1e6 * second;
        trial.treatment[i] = first - second + noise;
        trial.outcome[i] =
            trial.x[i * FEATURE_COUNT] + trial.effect[i] * trial.treatment[i] + noise;
    }
    rtree_data *data = create_trial_data(&trial);
    set_role(data, "instrument", instruments, trial.row_count, 2);
    rtree_forest *forest = fit_forest(data, parse_options("score=instrumental trees=200"));
    effect_estimate result =
        estimate_average(forest, data, parse_options("population=%s", _i ? "overlap" : "all"));
    /* The noise contributes 1/2, and the effect's variance 7/6 for "overlap" and 1/3 for "all". */
    ASSERT_ESTIMATE(result, 1, sqrt((0.5 + (_i ? 7.0 / 6 : 1.0 / 3)) / 4000));
}
END_TEST

START_TEST(test_multi_arm_average_recovers_every_contrast)
{
    static const char *const populations[] = {"all", "treated", "control", "overlap"};
    static const double expected_effects[] = {1, -2, -10, 20};
    simulated_trial trial = make_trial(6, 3000, 0);
    rt_random random = rt_random_create_stream(6, "arms", 0);
    double *outcomes = doubles(2 * trial.row_count), estimates[4], std_errors[4];
    for (int64_t i = 0; i < trial.row_count; i++) {
        double x = trial.x[i * FEATURE_COUNT], draw = rt_random_uniform(&random);
        int arm = (draw > 0.5 - 0.3 * x) + (draw > 0.8 - 0.3 * x);
        trial.treatment[i] = arm;
        for (int k = 0; k < 2; k++)
            outcomes[2 * i + k] = (k ? 10 : 1) * (2 * x + normal(&random)) +
                                  (arm ? expected_effects[2 * k + arm - 1] : 0);
    }
    rtree_data *data = create_trial_data(&trial);
    set_role(data, "outcome", outcomes, trial.row_count, 2);
    rtree_forest *forest = fit_forest(data, parse_options("score=multi_arm trees=200"));
    for (int p = 0; p < 4; p++) {
        OK(rtree_forest_average_effect(forest, data, parse_options("population=%s", populations[p]),
                                       estimates, std_errors, 4, &err));
        /* E[1 / e_0 + 1 / e_k] is about 6.3 for both arms, and changes little with the population.
         */
        for (int k = 0; k < 4; k++)
            ASSERT_ESTIMATE(((effect_estimate){estimates[k], std_errors[k]}), expected_effects[k],
                            (k < 2 ? 1 : 10) * sqrt(6.3 / 3000));
    }
    rtree_table *table = nullptr;
    OK(rtree_forest_calibration(forest, data, parse_options("output=3"), &table, &err));
    ck_assert_double_eq_tol(GET_CELL(defer_table_free(table), 0, "estimate"), 1, 0.1);
}
END_TEST

START_TEST(test_average_fails_for_untreated_region)
{
    simulated_trial trial = make_trial(7, 2000, 0);
    for (int64_t i = 0; i < trial.row_count; i++)
        trial.propensity[i] = trial.x[i * FEATURE_COUNT] < 0.3 ? 0 : 0.5;
    draw_trial(&trial, 7);
    rtree_data *data = create_trial_data(&trial);
    rtree_forest *forest = fit_forest(data, parse_options("score=causal %s", ensemble_options[_i]));
    double estimate = 0;
    FAILS(rtree_forest_average_effect(forest, data, nullptr, &estimate, nullptr, 1, &err),
          RTREE_INVALID_DATA, "\"treated\" or \"overlap\"");
    effect_estimate treated = estimate_average(forest, data, parse_options("population=treated"));
    effect_estimate overlap = estimate_average(forest, data, parse_options("population=overlap"));
    ASSERT_ESTIMATE(treated, 1, compute_oracle_std_error(&trial, "treated"));
    ASSERT_ESTIMATE(overlap, 1, compute_oracle_std_error(&trial, "overlap"));
}
END_TEST

START_TEST(test_rows_without_oob_estimate_are_excluded_with_warning)
{
    simulated_trial trial = make_trial(8, 400, 0);
    rtree_data *data = create_trial_data(&trial);
    rtree_forest *forest =
        fit_forest(data, parse_options("score=causal stages=1 trees=2 min_leaf=20"));
    double *scores = doubles(trial.row_count), sum = 0, score_count = 0;
    OK(rtree_forest_effect_scores(forest, data, nullptr, scores, trial.row_count, &err));
    for (int64_t i = 0; i < trial.row_count; i++) {
        sum += isnan(scores[i]) ? 0 : scores[i];
        score_count += !isnan(scores[i]);
    }
    ASSERT_RELATIVE_EQ(estimate_average(forest, data, nullptr).estimate, sum / score_count);
    ck_assert_ptr_nonnull(strstr(err.message, "200 of 400 rows have no out-of-bag estimate"));
}
END_TEST

START_TEST(test_summaries_reject_other_data_and_unsupported_scores)
{
    simulated_trial trial = make_trial(9, 200, 0);
    rtree_data *data = create_trial_data(&trial);
    rtree_forest *causal = fit_forest(data, parse_options("score=causal trees=20"));
    rtree_data *outcome_data = create_data(trial.x, trial.row_count, FEATURE_COUNT, trial.outcome);
    rtree_forest *quantile = fit_forest(outcome_data, parse_options("score=quantile trees=20"));
    rtree_table *table = nullptr;
    double estimate = 0;
    FAILS(rtree_forest_average_effect(quantile, outcome_data, nullptr, &estimate, nullptr, 1, &err),
          RTREE_UNSUPPORTED, "the quantile score has no treatment");
    FAILS(rtree_forest_calibration(quantile, outcome_data, nullptr, &table, &err),
          RTREE_UNSUPPORTED, "no calibration test");
    trial.x[17] += 1e-9;
    FAILS(rtree_forest_average_effect(causal, data, nullptr, &estimate, nullptr, 1, &err),
          RTREE_INVALID_DATA, "not the forest's training data");
    FAILS(rtree_forest_permutation_importance(causal, data, nullptr, &table, &err),
          RTREE_INVALID_DATA, "not the forest's training data");
    ck_assert_ptr_null(table);
}
END_TEST

START_TEST(test_mean_and_probability_forests_are_calibrated)
{
    simulated_trial trial = make_trial(10, 3000, 0);
    rtree_data *data =
        create_data(trial.x, trial.row_count, FEATURE_COUNT, _i ? trial.treatment : trial.outcome);
    rtree_forest *forest = fit_forest(
        data, parse_options("trees=200 min_leaf=10 %s", _i ? "score=probability output=1" : ""));
    rtree_table *table = nullptr;
    OK(rtree_forest_calibration(forest, data, nullptr, &table, &err));
    ck_assert_double_eq_tol(GET_CELL(defer_table_free(table), 0, "estimate"), 1, 0.02);
    ck_assert_double_eq_tol(GET_CELL(table, 1, "estimate"), 1, 0.15);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_causal_forest_removes_confounding_and_detects_heterogeneity, 0,
                        2);
    tcase_add_loop_test(tests, test_average_is_equal_for_loaded_forest_and_supplied_estimates, 0,
                        2);
    tcase_add_loop_test(tests, test_average_recovers_partial_effects_of_continuous_treatments, 0,
                        2);
    tcase_add_loop_test(tests, test_instrumental_forest_recovers_average_and_complier_effects, 0,
                        2);
    tcase_add_loop_test(tests, test_continuous_instruments_remove_confounding_bias, 0, 2);
    tcase_add_test(tests, test_multi_arm_average_recovers_every_contrast);
    tcase_add_loop_test(tests, test_average_fails_for_untreated_region, 0, 2);
    tcase_add_test(tests, test_rows_without_oob_estimate_are_excluded_with_warning);
    tcase_add_test(tests, test_summaries_reject_other_data_and_unsupported_scores);
    tcase_add_loop_test(tests, test_mean_and_probability_forests_are_calibrated, 0, 2);
}
