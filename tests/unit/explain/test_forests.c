/* Importance, partial dependence and TreeSHAP on fitted forests. */
#include "forest/forest.h"
#include "unit/effects/trials.h"

static const char *const ensemble_options[] = {"stages=1", "stages=0", "stages=3"};

START_TEST(test_split_frequencies_match_tree_structures)
{
    step_data step = create_step_data(1);
    rtree_forest *forest = fit_forest(create_data(step.x, STEP_ROWS, STEP_COLUMNS, step.y),
                                      parse_options("stages=1 trees=50 mtry=1"));
    double counts[STEP_COLUMNS][2] = {}, totals[2] = {};
    for (int tree = 0; tree < 50; tree++) {
        const rt_split *splits = forest->trees[tree].structure.splits;
        const int32_t top_splits[] = {0, splits[0].child[0], splits[0].child[1]};
        for (int k = 0; k < 3; k++)
            if (top_splits[k] >= 0) {
                counts[splits[top_splits[k]].feature][k > 0]++;
                totals[k > 0]++;
            }
    }
    rtree_table *table = nullptr;
    OK(rtree_forest_split_frequencies(forest, parse_options("importance_depth=2"), &table, &err));
    ck_assert_int_eq(rtree_table_columns(defer_table_free(table)), 3);
    for (int j = 0; j < STEP_COLUMNS; j++) {
        ck_assert_double_eq(GET_CELL(table, j, "depth_0"), counts[j][0]);
        ck_assert_double_eq(GET_CELL(table, j, "depth_1"), counts[j][1]);
        ASSERT_RELATIVE_EQ(GET_CELL(table, j, "importance"),
                           (counts[j][0] / totals[0] + counts[j][1] / totals[1] / 4) / 1.25);
    }
}
END_TEST

/* Permuting x0 changes half of the predictions by 2, which adds 2 to the mean squared error. */
START_TEST(test_importance_identifies_step_feature)
{
    step_data step = create_step_data(2);
    rtree_data *data = create_data(step.x, STEP_ROWS, STEP_COLUMNS, step.y);
    rtree_forest *forest = fit_forest(data, parse_options("trees=100 %s", ensemble_options[_i]));
    rtree_table *splits = nullptr, *permuted = nullptr, *single_feature = nullptr;
    OK(rtree_forest_split_frequencies(forest, nullptr, &splits, &err));
    OK(rtree_forest_permutation_importance(forest, data, parse_options("permutations=5"), &permuted,
                                           &err));
    ck_assert_double_gt(GET_CELL(defer_table_free(splits), 0, "importance"), 0.6);
    ck_assert_double_eq_tol(GET_CELL(defer_table_free(permuted), 0, "importance"), 2, 0.25);
    ck_assert_double_eq_tol(GET_CELL(permuted, 2, "importance"), 0, 0.02);
    OK(rtree_forest_permutation_importance(
        forest, data, parse_options("permutations=5 columns=2 threads=3"), &single_feature, &err));
    ck_assert_double_eq(GET_CELL(defer_table_free(single_feature), 0, "importance"),
                        GET_CELL(permuted, 2, "importance"));
    ck_assert_str_eq(rtree_table_row_name(single_feature, 0), "x2");
}
END_TEST

START_TEST(test_causal_importance_selects_modifier_and_not_confounder)
{
    simulated_trial trial = make_trial(3, 2000, 4);
    rtree_data *data = create_trial_data(&trial);
    rtree_forest *forest =
        fit_forest(data, parse_options("score=causal trees=100 %s", ensemble_options[_i]));
    rtree_table *table = nullptr;
    OK(rtree_forest_permutation_importance(forest, data, nullptr, &table, &err));
    ck_assert_double_gt(GET_CELL(defer_table_free(table), 1, "importance"),
                        5 * GET_CELL(table, 1, "std_error"));
    ck_assert_double_lt(fabs(GET_CELL(table, 0, "importance")),
                        GET_CELL(table, 1, "importance") / 20);
    OK(rtree_forest_split_frequencies(forest, nullptr, &table, &err));
    ck_assert_double_gt(GET_CELL(defer_table_free(table), 1, "importance"), 0.6);
}
END_TEST

START_TEST(test_partial_dependence_equals_weighted_mean_prediction)
{
    simulated_trial trial = make_trial(4, 200, 3);
    rtree_data *data = create_data(trial.x, trial.row_count, FEATURE_COUNT, trial.outcome);
    rtree_forest *forest = fit_forest(data, parse_options("score=quantile trees=20"));
    set_role(data, "weight", trial.propensity, trial.row_count, 1);
    set_role(data, "subset", trial.treatment, trial.row_count, 1);
    const double points[] = {0.2, 0.9, NAN, 0.1};
    rtree_matrix grid = wrap_matrix(points, 2, 2),
                 x = wrap_matrix(trial.x, trial.row_count, FEATURE_COUNT);
    rtree_options *options = parse_options("columns=2,0 quantiles=0.3,0.7");
    rtree_table *table = nullptr;
    OK(rtree_forest_partial_dependence(forest, data, &grid, options, &table, &err));
    ck_assert_double_eq(GET_CELL(defer_table_free(table), 1, "x0"), 0.1);
    double *estimates = doubles(2 * trial.row_count);
    for (int64_t point = 0; point < 2; point++) {
        double sum = 0, total = 0;
        for (int64_t i = 0; i < trial.row_count; i++) {
            trial.x[i * FEATURE_COUNT + 2] = points[2 * point];
            trial.x[i * FEATURE_COUNT] = points[2 * point + 1];
        }
        OK(rtree_forest_predict(forest, &x, options, estimates, nullptr, 2 * trial.row_count,
                                &err));
        for (int64_t i = 0; i < trial.row_count; i++) {
            sum += trial.propensity[i] * trial.treatment[i] * estimates[2 * i + 1];
            total += trial.propensity[i] * trial.treatment[i];
        }
        ASSERT_RELATIVE_EQ(GET_CELL(table, point, "estimate_1"), sum / total);
    }
    FAILS(rtree_forest_partial_dependence(forest, data, &grid, nullptr, &table, &err),
          RTREE_INVALID_DATA, "grid has 2 columns");
}
END_TEST

START_TEST(test_default_grid_crosses_quantiles_and_distinct_values)
{
    step_data step = create_step_data(5);
    for (int64_t i = 0; i < STEP_ROWS; i++)
        step.x[i * STEP_COLUMNS + 1] = (double)(i % 2);
    rtree_data *data = create_data(step.x, STEP_ROWS, STEP_COLUMNS, step.y);
    rtree_forest *forest = fit_forest(data, parse_options("trees=50 %s", ensemble_options[_i]));
    rtree_table *table = nullptr;
    OK(rtree_forest_partial_dependence(forest, data, nullptr,
                                       parse_options("columns=0,1 grid_points=4"), &table, &err));
    ck_assert_int_eq(rtree_table_rows(defer_table_free(table)), 8);
    for (int row = 0; row < 8; row++) {
        ck_assert_double_eq_tol(GET_CELL(table, row, "x0"), (floor(row / 2.0) + 0.5) / 4, 0.06);
        ck_assert_double_eq(GET_CELL(table, row, "x1"), row % 2);
        ck_assert_double_eq_tol(GET_CELL(table, row, "estimate"), row < 4 ? 0 : 2, 0.2);
    }
    FAILS(rtree_forest_partial_dependence(forest, data, nullptr, parse_options("grid_points=400"),
                                          &table, &err),
          RTREE_LIMIT_EXCEEDED, "default grid");
}
END_TEST

static constexpr int EXPLAINED_ROW_COUNT = 40;
/* One SHAP value for each feature, and the baseline. */
static constexpr int SHAP_STRIDE = FEATURE_COUNT + 1;

START_TEST(test_shap_values_sum_to_prediction_and_select_active_features)
{
    static const char *const fit_options[] = {"stages=1", "stages=0", "score=probability",
                                              "stages=4", "score=causal stages=2"};
    simulated_trial trial = make_trial(6, 1000, 4);
    for (int64_t i = 0; i < trial.row_count; i += 7)
        trial.x[i * FEATURE_COUNT + 2] = NAN;
    rtree_data *data = create_trial_data(&trial);
    if (!strstr(fit_options[_i / 2], "causal"))
        OK(rtree_data_set(data, "treatment", nullptr, &err));
    /* A noise-free binary outcome, so that boosted estimates are clamped to its range. */
    for (int64_t i = 0; i < trial.row_count; i++)
        trial.mean[i] = trial.mean[i] > 1.5;
    if (_i / 2 == 2 || _i / 2 == 3)
        set_role(data, "outcome", trial.mean, trial.row_count, 1);
    if (_i % 2)
        set_role(data, "weight", trial.propensity, trial.row_count, 1);
    rtree_forest *forest =
        fit_forest(data, parse_options("trees=50 min_leaf=5 %s", fit_options[_i / 2]));
    int64_t estimate_count = EXPLAINED_ROW_COUNT * rtree_forest_outputs(forest);
    double *values = doubles(estimate_count * SHAP_STRIDE),
           *parallel_values = doubles(estimate_count * SHAP_STRIDE),
           *estimates = doubles(estimate_count);
    rtree_matrix x = wrap_matrix(trial.x, EXPLAINED_ROW_COUNT, FEATURE_COUNT);
    OK(rtree_forest_predict(forest, &x, nullptr, estimates, nullptr, estimate_count, &err));
    OK(rtree_forest_shap(forest, data, &x, parse_options("threads=1"), values,
                         estimate_count * SHAP_STRIDE, &err));
    OK(rtree_forest_shap(forest, data, &x, parse_options("threads=3"), parallel_values,
                         estimate_count * SHAP_STRIDE, &err));
    ck_assert_mem_eq(values, parallel_values,
                     (size_t)estimate_count * SHAP_STRIDE * sizeof *values);
    double active_sum = 0, inactive_sum = 0;
    for (int64_t i = 0; i < estimate_count; i++) {
        const double *row_values = values + i * SHAP_STRIDE;
        ck_assert_double_eq_tol(row_values[0] + row_values[1] + row_values[2] + row_values[3],
                                estimates[i], 1e-12);
        active_sum += fabs(row_values[0]) + fabs(row_values[1]);
        inactive_sum += fabs(row_values[2]);
    }
    ck_assert_double_lt(inactive_sum, active_sum / 4);
}
END_TEST

START_TEST(test_shap_baseline_equals_mean_background_prediction)
{
    step_data step = create_step_data(7);
    rtree_forest *forest = fit_forest(create_data(step.x, STEP_ROWS, STEP_COLUMNS, step.y),
                                      parse_options("trees=20 %s", ensemble_options[_i]));
    rtree_matrix x = wrap_matrix(step.x, 5, STEP_COLUMNS);
    double values[5 * SHAP_STRIDE], estimates[5], mean = 0;
    OK(rtree_forest_shap(forest, create_data(step.x, 5, STEP_COLUMNS, step.y), &x, nullptr, values,
                         5L * SHAP_STRIDE, &err));
    OK(rtree_forest_predict(forest, &x, nullptr, estimates, nullptr, 5, &err));
    for (int i = 0; i < 5; i++)
        mean += estimates[i] / 5;
    ck_assert_double_eq_tol(values[STEP_COLUMNS], mean, 1e-12);
    ck_assert_double_eq_tol(values[0] + values[1] + values[2], estimates[0] - mean, 1e-12);
}
END_TEST

START_TEST(test_shap_rejects_quantile_forest_and_small_capacity)
{
    simulated_trial trial = make_trial(8, 100, 0);
    rtree_data *data = create_data(trial.x, trial.row_count, FEATURE_COUNT, trial.outcome);
    rtree_matrix x = wrap_matrix(trial.x, 1, FEATURE_COUNT);
    double values[SHAP_STRIDE];
    FAILS(rtree_forest_shap(fit_forest(data, parse_options("score=quantile trees=4 stages=1")),
                            data, &x, nullptr, values, SHAP_STRIDE, &err),
          RTREE_UNSUPPORTED, "averages leaf values");
    FAILS(rtree_forest_shap(fit_forest(data, parse_options("trees=4")), data, &x, nullptr, values,
                            FEATURE_COUNT, &err),
          RTREE_INVALID_ARGUMENT, "capacity");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_split_frequencies_match_tree_structures);
    tcase_add_loop_test(tests, test_importance_identifies_step_feature, 0, 3);
    tcase_add_loop_test(tests, test_causal_importance_selects_modifier_and_not_confounder, 0, 3);
    tcase_add_test(tests, test_partial_dependence_equals_weighted_mean_prediction);
    tcase_add_loop_test(tests, test_default_grid_crosses_quantiles_and_distinct_values, 0, 2);
    tcase_add_loop_test(tests, test_shap_values_sum_to_prediction_and_select_active_features, 0,
                        10);
    tcase_add_loop_test(tests, test_shap_baseline_equals_mean_background_prediction, 0, 3);
    tcase_add_test(tests, test_shap_rejects_quantile_forest_and_small_capacity);
}
