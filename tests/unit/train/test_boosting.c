/* Exact invariants of a boosted forest. */
#include "forest/forest.h"
#include "support/simulations.h"

enum { ROWS = 200 };

static const char *const scores[] = {"mean", "causal", "instrumental"};

static double compute_interaction_mean(const double *x)
{
    return 3 * x[0] + 2 * (x[1] > 0.5) * x[2];
}

/* The study's data with the treatment and the instrument, if `score` uses them. */
static rtree_data *create_full_data(const simulation *study, const char *score)
{
    rtree_data *data = create_simulation_data(study);
    double *w = doubles(study->row_count), *z = doubles(study->row_count);
    for (int64_t row = 0; row < study->row_count; row++) {
        z[row] = (double)(row % 2);
        w[row] = row % 10 == 3 ? 0 : z[row];
    }
    if (strcmp(score, "mean") != 0)
        set_role(data, "treatment", w, study->row_count, 1);
    if (strcmp(score, "instrumental") == 0)
        set_role(data, "instrument", z, study->row_count, 1);
    return data;
}

static void assert_results_equal(simulation_metrics a, simulation_metrics b, double scale,
                                 double shift, double tolerance)
{
    for (int i = 0; i < SIMULATION_QUERY_COUNT; i++) {
        ck_assert_double_le(fabs((b.estimates[i] - shift) / scale - a.estimates[i]), tolerance);
        ck_assert_double_le(fabs(b.std_errors[i] / scale - a.std_errors[i]), tolerance);
    }
}

static void assert_same_serialization(const rtree_forest *a, const rtree_forest *b)
{
    rtree_buffer *files[2] = {};
    OK(rtree_forest_save_buffer(a, &files[0], &err));
    OK(rtree_forest_save_buffer(b, &files[1], &err));
    ck_assert_int_eq(rtree_buffer_size(files[0]), rtree_buffer_size(files[1]));
    ck_assert(!memcmp(rtree_buffer_bytes(files[0]), rtree_buffer_bytes(files[1]),
                      (size_t)rtree_buffer_size(files[0])));
    rtree_buffer_free(files[0]);
    rtree_buffer_free(files[1]);
}

START_TEST(test_merge_and_extend_equal_single_fit)
{
    simulation study = create_simulation(1, ROWS, compute_interaction_mean, 0.5);
    rtree_data *data = create_full_data(&study, scores[_i]);
    rtree_forest *whole = fit_simulated_forest(data, parse_options("score=%s", scores[_i])),
                 *merged = nullptr;
    ck_assert_int_gt(rtree_forest_stages(whole), 1);
    const rtree_forest *parts[] = {
        fit_simulated_forest(data, parse_options("score=%s first_tree=10", scores[_i])),
        fit_simulated_forest(data, parse_options("score=%s tree_count=10", scores[_i]))};
    OK(rtree_forest_merge(parts, 2, &merged, &err));
    assert_same_serialization(whole, merged);
    rtree_forest_free(merged);
    OK(rtree_forest_extend(parts[1], data, rtree_forest_trees(whole) - 10, nullptr, &merged, &err));
    assert_same_serialization(whole, merged);
    rtree_forest_free(merged);
}
END_TEST

START_TEST(test_explicit_default_option_changes_nothing)
{
    static const char *const defaults[] = {
        "honesty=1", "honesty_fraction=0.5",    "min_leaf=1",   "min_split=6",
        "mtry=0",    "min_child_fraction=0.05", "max_depth=0",  "max_leaves=0",
        "stages=0",  "sample_fraction=0.5",     "group_size=2", "additive_start=auto"};
    simulation study = create_simulation(1, ROWS, compute_interaction_mean, 0.5);
    rtree_data *data = create_full_data(&study, scores[_i]);
    simulation_metrics expected = evaluate_forest(
        &study, fit_simulated_forest(data, parse_options("score=%s trees=8", scores[_i])));
    for (size_t i = 0; i < sizeof defaults / sizeof *defaults; i++) {
        const rtree_options *options =
            parse_options("score=%s trees=8 %s", scores[_i], defaults[i]);
        assert_results_equal(expected, evaluate_forest(&study, fit_simulated_forest(data, options)),
                             1, 0, 0);
    }
}
END_TEST

START_TEST(test_model_is_independent_of_thread_count)
{
    simulation study = create_simulation(2, 1500, compute_interaction_mean, 0.5);
    rtree_data *data = create_simulation_data(&study);
    assert_same_serialization(fit_simulated_forest(data, parse_options("threads=1 trees=16")),
                              fit_simulated_forest(data, parse_options("threads=3 trees=16")));
}
END_TEST

START_TEST(test_load_preserves_predictions_and_report)
{
    simulation study = create_simulation(3, ROWS, compute_interaction_mean, 0.5);
    rtree_forest *forest = fit_simulated_forest(create_full_data(&study, scores[_i]),
                                                parse_options("score=%s trees=20", scores[_i]));
    rtree_buffer *file = nullptr;
    rtree_forest *loaded = nullptr;
    OK(rtree_forest_save_buffer(forest, &file, &err));
    OK(rtree_forest_load_buffer(rtree_buffer_bytes(file), rtree_buffer_size(file), &loaded, &err));
    assert_results_equal(evaluate_forest(&study, forest), evaluate_forest(&study, loaded), 1, 0, 0);
    ck_assert_double_eq(get_report_value(forest, "mean_stages", 0),
                        get_report_value(loaded, "mean_stages", 0));
    ck_assert_double_eq(get_report_value(forest, "column_offers", 5),
                        get_report_value(loaded, "column_offers", 5));
    rtree_buffer_free(file);
    rtree_forest_free(loaded);
}
END_TEST

START_TEST(test_estimates_are_equivariant_to_scale_and_shift)
{
    simulation study = create_simulation(4, ROWS, compute_interaction_mean, 0.5);
    const rtree_options *options = parse_options("score=%s trees=20", scores[_i / 2]);
    simulation_metrics base = evaluate_forest(
        &study, fit_simulated_forest(create_full_data(&study, scores[_i / 2]), options));
    double scale = _i % 2 ? 1e12 : 1e-12;
    for (int row = 0; row < ROWS; row++)
        study.y[row] = (study.y[row] + 7) * scale;
    for (int i = 0; i < ROWS * SIMULATION_FEATURE_COUNT; i++)
        study.x[i] /= scale;
    for (int i = 0; i < SIMULATION_QUERY_COUNT * SIMULATION_FEATURE_COUNT; i++)
        study.queries[i] /= scale;
    assert_results_equal(
        base,
        evaluate_forest(&study,
                        fit_simulated_forest(create_full_data(&study, scores[_i / 2]), options)),
        scale, _i < 2 ? 7 * scale : 0, 1e-5);
}
END_TEST

START_TEST(test_fit_ignores_zero_weight_rows)
{
    simulation study = create_simulation(5, 2 * (int64_t)ROWS, compute_interaction_mean, 0.5),
               kept = study;
    kept.row_count = ROWS;
    const rtree_options *options = parse_options("score=%s trees=20", scores[_i]);
    simulation_metrics base =
        evaluate_forest(&kept, fit_simulated_forest(create_full_data(&kept, scores[_i]), options));
    double *weight = doubles(study.row_count);
    for (int row = 0; row < ROWS; row++) {
        weight[row] = 1;
        study.y[ROWS + row] = 1e100;
    }
    rtree_data *data = create_full_data(&study, scores[_i]);
    set_role(data, "weight", weight, study.row_count, 1);
    assert_results_equal(base, evaluate_forest(&study, fit_simulated_forest(data, options)), 1, 0,
                         1e-9);
}
END_TEST

START_TEST(test_constant_outcome_is_estimated_exactly)
{
    simulation study = create_simulation(6, ROWS, compute_zero_mean, 0);
    for (int row = 0; row < ROWS; row++)
        study.y[row] = 0.1;
    simulation_metrics result =
        evaluate_forest(&study, fit_simulated_forest(create_simulation_data(&study), nullptr));
    for (int i = 0; i < SIMULATION_QUERY_COUNT; i++) {
        ck_assert_double_eq(result.estimates[i], 0.1);
        ck_assert_double_eq(result.std_errors[i], 0);
    }
}
END_TEST

START_TEST(test_probability_is_clamped_to_margin)
{
    simulation study = create_simulation(7, ROWS, compute_zero_mean, 0);
    double mean = 0;
    for (int64_t row = 0; row < ROWS; row++)
        mean += (study.y[row] = study.x[row * SIMULATION_FEATURE_COUNT] +
                                    study.x[row * SIMULATION_FEATURE_COUNT + 1] >
                                1) /
                ROWS;
    double margin = fmax(0.1 * _i * fmin(mean, 1 - mean), 0.5 / ROWS), min_estimate = 1,
           max_estimate = 0;
    simulation_metrics result =
        evaluate_forest(&study, fit_simulated_forest(create_simulation_data(&study),
                                                     parse_options("probability_margin=0.%d", _i)));
    for (int i = 0; i < SIMULATION_QUERY_COUNT; i++) {
        min_estimate = fmin(min_estimate, result.estimates[i]);
        max_estimate = fmax(max_estimate, result.estimates[i]);
    }
    ck_assert_double_eq_tol(min_estimate, margin, 1e-12);
    ck_assert_double_eq_tol(max_estimate, 1 - margin, 1e-12);
}
END_TEST

START_TEST(test_explicit_options_override_tuning)
{
    simulation study = create_simulation(8, ROWS, compute_interaction_mean, 0.1);
    rtree_data *data = create_simulation_data(&study);
    rtree_forest *forest = fit_simulated_forest(
        data, parse_options("stages=5 trees=14 max_depth=1 column_weights=0,1,1,1,1,1"));
    ck_assert_int_eq(rtree_forest_stages(forest), 5);
    ck_assert_int_eq(rtree_forest_trees(forest), 14);
    ck_assert_double_eq(get_report_value(forest, "mean_stages", 0), 5);
    ck_assert_double_eq(get_report_value(forest, "column_offers", 5), 1);
    ck_assert_int_eq(forest->trees_per_estimator, 5);
    for (int i = 0; i < 5 * 14; i++) {
        ck_assert_int_eq(forest->trees[i].structure.split_count, 1);
        ck_assert_int_ne(forest->trees[i].structure.splits[0].feature, 0);
    }
    forest =
        fit_simulated_forest(data, parse_options("additive_start=yes column_weights=0,1,1,1,1,1"));
    ck_assert_double_eq(get_report_value(forest, "additive_start", 0), 1);
    ck_assert_double_eq(get_report_value(forest, "additive_columns", 0), 0);
    forest = fit_simulated_forest(data, parse_options("additive_start=no min_leaf=20 stages=40"));
    ck_assert_double_eq(get_report_value(forest, "additive_start", 0), 0);
    ck_assert_double_le(get_report_value(forest, "mean_leaves", 0), 3);
}
END_TEST

START_TEST(test_explicit_min_leaf_applies_to_each_arm)
{
    simulation study = create_simulation(8, ROWS, compute_interaction_mean, 0.1);
    /* A tree splits on 50 rows, of which about 20 are treated: too few for two children of 18. */
    rtree_forest *forest = fit_simulated_forest(
        create_full_data(&study, "causal"),
        parse_options("score=causal stages=2 trees=20 min_leaf=18 honesty_fraction=0.51"));
    ck_assert_double_eq(get_report_value(forest, "mean_leaves", 0), 1);
}
END_TEST

START_TEST(test_unsupported_boosting_falls_back_unless_requested)
{
    static const char *const cases[][2] = {
        {"score=quantile quantile_splits=levels", "quantile_splits"},
        {"linear_columns=0", "linear_columns"},
        {"regular_leaf=5", "regular_leaf"},
        {"block_length=200", "2 clusters"},
        {"sample_fraction=0.01", "4 rows in a sample"}};
    simulation study = create_simulation(9, ROWS, compute_interaction_mean, 0.5);
    rtree_data *data = create_simulation_data(&study);
    ck_assert_int_eq(
        rtree_forest_stages(fit_simulated_forest(data, parse_options("%s trees=4", cases[_i][0]))),
        1);
    rtree_forest *forest = nullptr;
    FAILS(rtree_forest_fit(data, parse_options("%s stages=3", cases[_i][0]), &forest, &err),
          RTREE_INVALID_OPTION, cases[_i][1]);
}
END_TEST

START_TEST(test_surrogate_weights_use_selected_features_and_warn)
{
    simulation study = create_simulation(10, ROWS, compute_linear_mean, 0.1);
    rtree_data *data = create_simulation_data(&study);
    rtree_forest *forest = fit_simulated_forest(data, nullptr);
    rtree_matrix point = wrap_matrix(study.queries, 1, SIMULATION_FEATURE_COUNT);
    rtree_weights *weights = nullptr;
    OK(rtree_forest_weights(forest, data, &point, parse_options("trees=200"), &weights, &err));
    ck_assert_ptr_nonnull(strstr(err.message, "stages = 1"));
    double total = 0, distance = 0;
    for (int64_t i = 0; i < rtree_weights_offsets(weights)[1]; i++) {
        double weight = rtree_weights_values(weights)[i];
        int64_t row = rtree_weights_indices(weights)[i];
        total += weight;
        distance += weight * fabs(study.x[row * SIMULATION_FEATURE_COUNT] - study.queries[0]);
    }
    ck_assert_double_eq_tol(total, 1, 1e-12);
    ck_assert_double_lt(distance, 0.08);
    rtree_weights_free(weights);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_merge_and_extend_equal_single_fit, 0, 3);
    tcase_add_loop_test(tests, test_explicit_default_option_changes_nothing, 0, 2);
    tcase_add_test(tests, test_model_is_independent_of_thread_count);
    tcase_add_loop_test(tests, test_load_preserves_predictions_and_report, 0, 3);
    tcase_add_loop_test(tests, test_estimates_are_equivariant_to_scale_and_shift, 0, 6);
    tcase_add_loop_test(tests, test_fit_ignores_zero_weight_rows, 0, 3);
    tcase_add_test(tests, test_constant_outcome_is_estimated_exactly);
    tcase_add_loop_test(tests, test_probability_is_clamped_to_margin, 0, 2);
    tcase_add_test(tests, test_explicit_options_override_tuning);
    tcase_add_test(tests, test_explicit_min_leaf_applies_to_each_arm);
    tcase_add_loop_test(tests, test_unsupported_boosting_falls_back_unless_requested, 0, 5);
    tcase_add_test(tests, test_surrogate_weights_use_selected_features_and_warn);
}
