/* Target effects, projections on the treated, sensitivity bounds and dose-response curves. */
#include "unit/effects/trials.h"

START_TEST(test_target_effect_corrects_for_shifted_modifier)
{
    simulated_trial trial = make_trial(1, 3000, 4), shifted = make_trial(2, 3000, 4);
    for (int64_t row = 0; row < shifted.row_count; row++)
        shifted.x[row * FEATURE_COUNT + 1] = sqrt(shifted.x[row * FEATURE_COUNT + 1]);
    rtree_data *data = create_oracle_data(&trial);
    rtree_table *effect = nullptr, *overlap = nullptr;
    OK(rtree_forest_estimate_target_effect(nullptr, data, create_trial_data(&shifted), nullptr,
                                           &effect, &overlap, &err));
    /* The density ratio is 2 x1, with second moment 4 / 3. The target's effect has variance 8 / 9.
     */
    ASSERT_ESTIMATE(get_table_estimate(defer_table_free(effect), 0), 1 + 4.0 / 6,
                    sqrt((SCORE_VARIANCE * 4 / 3 + 8.0 / 9) / 3000));
    ck_assert_double_eq_tol(GET_CELL(defer_table_free(overlap), 0, "effective_rows"), 2250, 250);
    FAILS(rtree_forest_estimate_target_effect(nullptr, data,
                                              create_data(trial.x, 10, 2, trial.outcome), nullptr,
                                              &effect, nullptr, &err),
          RTREE_INVALID_DATA, "target has shape (10, 2)");
}
END_TEST

/* Without terms, the projection on the treated is their average effect. */
START_TEST(test_projection_on_treated_matches_average_and_ignores_missing_values)
{
    simulated_trial trial = make_trial(3, 20000, 0);
    double *covariate = doubles(trial.row_count);
    for (int64_t row = 0; row < trial.row_count; row++)
        trial.effect[row] = 6 * trial.x[row * FEATURE_COUNT];
    draw_trial(&trial, 4);
    rtree_data *data = create_oracle_data(&trial);
    rtree_options *options = parse_options("population=%s", _i ? "control" : "treated");
    rtree_table *table = nullptr;
    OK(rtree_forest_linear_projection(nullptr, data,
                                      create_data(covariate, trial.row_count, 1, trial.outcome),
                                      options, &table, &err));
    effect_estimate expected = estimate_average(nullptr, data, options);
    ck_assert_double_eq_tol(GET_CELL(defer_table_free(table), 0, "estimate"), expected.estimate,
                            0.1 * expected.std_error);
    ck_assert_double_eq_tol(GET_CELL(table, 0, "std_error"), expected.std_error,
                            0.03 * expected.std_error);
    for (int64_t row = 0; row < trial.row_count; row++)
        covariate[row] = row % 4 ? trial.x[row * FEATURE_COUNT] : NAN;
    OK(rtree_forest_linear_projection(nullptr, data,
                                      create_data(covariate, trial.row_count, 1, trial.outcome),
                                      options, &table, &err));
    ck_assert_double_eq_tol(GET_CELL(defer_table_free(table), 1, "estimate"), 6, 0.22);
    ck_assert_double_eq_tol(GET_CELL(table, 2, "estimate"), _i ? 2.5 : 3.5, 0.17);
}
END_TEST

static rtree_table *compute_bounds(const rtree_data *data, double share, const char *population)
{
    rtree_matrix scenario = wrap_matrix((const double[]){share, share, 1}, 1, 3);
    rtree_table *table = nullptr;
    OK(rtree_forest_compute_sensitivity(nullptr, data, &scenario, 0,
                                        parse_options("population=%s", population), &table, &err));
    return defer_table_free(table);
}

START_TEST(test_sensitivity_bounds_match_population_values)
{
    /* nu^2 for a propensity that is uniform from 1/4 to 3/4: E[1 / (e (1 - e))], 4 E[e / (1 - e)]
     * and 1 / E[e (1 - e)]. */
    const double moments[] = {SCORE_VARIANCE, 4 * (2 * log(3) - 1), 48.0 / 11};
    const char *population = (const char *[]){"all", "treated", "overlap"}[_i];
    simulated_trial trial = make_trial(5, 20000, 0);
    rtree_data *data = create_oracle_data(&trial);
    rtree_table *table = compute_bounds(data, 0.2, population);
    double bias = sqrt(moments[_i] * 0.2 * 0.2 / 0.8);
    ck_assert_double_eq_tol(GET_CELL(table, 0, "upper_bound") - GET_CELL(table, 0, "estimate"),
                            bias, 0.03 * bias);
    ck_assert_double_eq_tol(
        GET_CELL(compute_bounds(data, GET_CELL(table, 0, "robustness_value"), population), 0,
                 "lower_bound"),
        0, 1e-9);
    ck_assert_double_eq_tol(
        GET_CELL(compute_bounds(data, GET_CELL(table, 0, "interval_robustness_value"), population),
                 0, "lower"),
        0, 1e-9);
    ck_assert(GET_CELL(compute_bounds(data, 1, population), 0, "upper") == INFINITY);
}
END_TEST

/* x confounds the dose. The weights 2 x move its mean from 1/2 to 2/3. */
START_TEST(test_dose_response_recovers_weighted_nonlinear_curve)
{
    constexpr int64_t ROW_COUNT = 2000;
    rt_random random = {6};
    double *x = uniforms(&random, ROW_COUNT), *dose = doubles(ROW_COUNT), *y = doubles(ROW_COUNT);
    for (int64_t row = 0; row < ROW_COUNT; row++) {
        dose[row] = 2 * x[row] - 1 + normal(&random);
        y[row] = cos(2 * dose[row]) + 3 * x[row] + 0.3 * normal(&random);
    }
    rtree_data *data = create_data(x, ROW_COUNT, 1, y);
    set_role(data, "treatment", dose, ROW_COUNT, 1);
    if (_i)
        set_role(data, "weight", x, ROW_COUNT, 1);
    rtree_forest *forest = fit_forest(data, parse_options("score=causal trees=16"));
    const double doses[] = {-1, 0, 1.5, 99};
    rtree_table *table = nullptr;
    OK(rtree_forest_estimate_dose_response(forest, data, doses, 3, nullptr, &table, &err));
    defer_table_free(table);
    for (int k = 0; k < 3; k++) {
        ck_assert_double_eq_tol(GET_CELL(table, k, "estimate"), cos(2 * doses[k]) + (_i ? 2 : 1.5),
                                0.14);
        ck_assert_double_eq_tol(GET_CELL(table, k, "std_error"), 0.045, 0.03);
    }
    FAILS(rtree_forest_estimate_dose_response(forest, data, doses, 4, nullptr, &table, &err),
          RTREE_INVALID_ARGUMENT, "doses[3] is 99");
    simulated_trial trial = make_trial(7, 100, 0);
    FAILS(rtree_forest_estimate_dose_response(nullptr, create_oracle_data(&trial), nullptr, 0,
                                              nullptr, &table, &err),
          RTREE_UNSUPPORTED, "one continuous treatment");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_target_effect_corrects_for_shifted_modifier);
    tcase_add_loop_test(
        tests, test_projection_on_treated_matches_average_and_ignores_missing_values, 0, 2);
    tcase_add_loop_test(tests, test_sensitivity_bounds_match_population_values, 0, 3);
    tcase_add_loop_test(tests, test_dose_response_recovers_weighted_nonlinear_curve, 0, 2);
}
