#include "fixtures.h"
#include "support/score_cases.h"

static void assert_same_bits(const rtree_tree *a, const rtree_tree *b, const double *x,
                             int64_t row_count)
{
    size_t size = (size_t)(row_count * rtree_tree_outputs(a)) * sizeof(double);
    tree_predictions first = predict_rows(a, x, row_count), second = predict_rows(b, x, row_count);
    ck_assert(!memcmp(first.estimate, second.estimate, size));
    ck_assert(!memcmp(first.std_error, second.std_error, size));
}

START_TEST(test_leaf_estimate_solves_score_on_leaf_rows)
{
    constexpr int ROW_COUNT = 400;
    score_dataset s = generate_dataset(&score_cases[_i], ROW_COUNT, 1);
    rt_random random = {2};
    s.weight = uniforms(&random, ROW_COUNT);
    const rtree_tree *tree =
        fit_tree(create_case_data(&s, true),
                 create_case_options(&s, "honesty=0 prune=none max_leaves=3 min_leaf=25"));
    ck_assert_int_ge(rtree_tree_leaves(tree), 2);
    const int32_t *leaves = find_leaves(tree, s.x, ROW_COUNT);
    const double *estimate = predict_rows(tree, s.x, 4).estimate;
    double *alpha = doubles(ROW_COUNT), theta[CASE_MAX_OUTPUTS];
    for (int query = 0; query < 4; query++) {
        double total = 0;
        for (int i = 0; i < ROW_COUNT; i++)
            total += alpha[i] = leaves[i] == leaves[query] ? s.weight[i] : 0;
        for (int i = 0; i < ROW_COUNT; i++)
            alpha[i] /= total;
        solve_reference(&s, alpha, theta);
        for (int k = 0; k < s.output_count; k++)
            ck_assert_double_eq_tol(estimate[query * s.output_count + k], theta[k], 1e-6);
    }
}
END_TEST

START_TEST(test_honest_tree_has_std_errors_and_round_trips)
{
    constexpr int ROW_COUNT = 600;
    score_dataset s = generate_dataset(&score_cases[_i], ROW_COUNT, 3);
    const rtree_tree *tree = fit_tree(create_case_data(&s, false),
                                      create_case_options(&s, "centring_trees=20 honesty=1"));
    const double *std_error = predict_rows(tree, s.x, ROW_COUNT).std_error;
    for (int i = 0; i < ROW_COUNT * s.output_count; i++)
        ck_assert(std_error[i] >= 0);
    const rtree_tree *loaded = save_and_load(tree);
    assert_same_bits(tree, loaded, s.x, ROW_COUNT);
    ck_assert_str_eq(export_tree(loaded, "json"), export_tree(tree, "json"));
}
END_TEST

START_TEST(test_pruning_path_uses_score_loss)
{
    constexpr int ROW_COUNT = 400;
    tree_dataset data = make_sine_dataset(6, ROW_COUNT, 2, 0.5);

    const rtree_table *path =
        compute_pruning_path(data.data, parse_options("score=quantile quantiles=0.5 honesty=0"));
    const rtree_tree *tree =
        fit_tree(data.data, parse_options("score=quantile quantiles=0.5 honesty=0 prune=cv_min"));
    const double *median = predict_rows(tree, data.x, ROW_COUNT).estimate;
    double pinball = 0;
    for (int i = 0; i < ROW_COUNT; i++)
        pinball += fabs(data.y[i] - median[i]) / 2 / ROW_COUNT;
    int64_t step = 0;
    while (get_table_value(path, step, "leaves") < (double)rtree_tree_leaves(tree))
        step++;
    ck_assert_int_ge(rtree_tree_leaves(tree), 3);
    ck_assert_double_eq_tol(get_table_value(path, step, "train_error"), pinball, 1e-12);
}
END_TEST

START_TEST(test_loaded_tree_predicts_quantiles_in_requested_order)
{
    const rtree_data *data = create_data(doubles(100), 100, 1, make_sequence(101) + 1);
    if (_i)
        set_role((rtree_data *)data, "cluster", make_sequence(100), 100, 1);
    const rtree_tree *tree = save_and_load(
        fit_tree(data, parse_options("score=quantile honesty=0 block_length=%d", _i ? 0 : 4)));
    const rtree_options *options = parse_options("quantiles=0.9,0.3,0.2,0.1");
    const double expected[] = {90, 30, 20, 10};
    double estimates[4], std_errors[4];
    int64_t outputs = 0;
    rtree_matrix x = wrap_matrix(expected, 1, 1);
    OK(rtree_tree_outputs_for(tree, options, &outputs, &err));
    ck_assert_int_eq(outputs, 4);
    OK(rtree_tree_predict(tree, &x, options, estimates, std_errors, 4, &err));
    ck_assert_mem_eq(estimates, expected, sizeof expected);
    ck_assert_double_eq(std_errors[0], predict_rows(tree, expected, 1).std_error[2]);
    rtree_buffer *name = nullptr;
    OK(rtree_tree_output_name(tree, options, 1, &name, &err));
    ck_assert_str_eq(rtree_buffer_bytes(name), "quantile 0.3");
    rtree_buffer_free(name);
}
END_TEST

START_TEST(test_single_arm_cell_is_nan_with_reason)
{
    const double x[] = {0, 0, 0, 0, 1, 1, 1}, w[] = {0, 1, 0, 1, 0, 0, 0}, cut[] = {0, 0.5};
    rtree_data *data = create_data(x, 7, 1, make_sequence(7));
    set_role(data, "treatment", w, 7, 1);
    set_role(data, "outcome_fit", doubles(7), 7, 1);
    set_role(data, "treatment_fit", doubles(7), 7, 1);
    rtree_matrix cuts = wrap_matrix(cut, 1, 2), points = wrap_matrix(x + 3, 2, 1);
    rtree_tree *tree = nullptr;
    OK(rtree_tree_fit_grid(data, &cuts, parse_options("score=causal"), &tree, &err));
    double estimates[2];
    rtree_reason reasons[2];
    OK(rtree_tree_predict_detailed(defer_free_tree(tree), &points, nullptr, estimates, nullptr,
                                   reasons, 2, &err));
    ck_assert_double_eq_tol(estimates[0], 1, 1e-12);
    ck_assert(isnan(estimates[1]) && reasons[1] == RTREE_REASON_NO_OVERLAP);
    ck_assert_ptr_nonnull(strstr(export_tree(tree, "rules"), "no overlap"));
}
END_TEST

START_TEST(test_honest_split_keeps_clusters_together)
{
    constexpr int ROW_COUNT = 64;
    double y[ROW_COUNT], cluster[ROW_COUNT];
    for (int i = 0; i < ROW_COUNT; i++) {
        cluster[i] = i % 8;
        y[i] = pow(9, i % 8); /* the digits of a sum in base 9 count each cluster's rows */
    }
    rtree_data *data = create_data(doubles(ROW_COUNT), ROW_COUNT, 1, y);
    set_role(data, "cluster", cluster, ROW_COUNT, 1);
    const rtree_table *nodes =
        get_node_table(fit_tree(data, parse_options("honesty=1 seed=%d", _i)));
    ck_assert_double_eq(get_table_value(nodes, 0, "count"), 32);
    for (int64_t sum = llround(32 * get_table_value(nodes, 0, "estimate")); sum > 0; sum /= 9)
        ck_assert(sum % 9 == 0 || sum % 9 == 8);
}
END_TEST

static void free_forest(void *forest)
{
    rtree_forest_free(forest);
}

START_TEST(test_extracted_trees_average_to_forest_estimate)
{
    constexpr int POINT_COUNT = 20;
    constexpr int TREE_COUNT = 6;
    const char *const settings[] = {"stages=1", "stages=1 honesty=0", "stages=3"};
    tree_dataset data = make_sine_dataset(4, 300, 2, 1);
    rtree_forest *forest = nullptr;
    OK(rtree_forest_fit(data.data, parse_options("trees=6 %s", settings[_i]), &forest, &err));
    defer_free(forest, free_forest);
    double expected[POINT_COUNT];
    rtree_matrix x = wrap_matrix(data.x, POINT_COUNT, 2);
    OK(rtree_forest_predict(forest, &x, nullptr, expected, nullptr, POINT_COUNT, &err));
    rtree_tree *tree = nullptr;
    for (int index = 0; index < TREE_COUNT; index++)
        for (int tree_index = 0; tree_index < rtree_forest_chain_length(forest); tree_index++) {
            OK(rtree_forest_tree(forest, data.data, index, parse_options("stage=%d", tree_index),
                                 &tree, &err));
            const double *estimate =
                predict_rows(save_and_load(defer_free_tree(tree)), data.x, POINT_COUNT).estimate;
            for (int i = 0; i < POINT_COUNT; i++)
                expected[i] -= estimate[i] / TREE_COUNT;
        }
    for (int i = 0; i < POINT_COUNT; i++)
        ck_assert_double_eq_tol(expected[i], 0, 1e-12);
    FAILS(rtree_forest_tree(forest, data.data, TREE_COUNT, nullptr, &tree, &err),
          RTREE_INVALID_ARGUMENT, "no tree 6");
    FAILS(rtree_forest_tree(forest, make_sine_dataset(5, 300, 2, 1).data, 0, nullptr, &tree, &err),
          RTREE_INVALID_DATA, "training data");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_leaf_estimate_solves_score_on_leaf_rows, 0, CASE_COUNT);
    tcase_add_loop_test(tests, test_honest_tree_has_std_errors_and_round_trips, 0, CASE_COUNT);
    tcase_add_test(tests, test_pruning_path_uses_score_loss);
    tcase_add_loop_test(tests, test_loaded_tree_predicts_quantiles_in_requested_order, 0, 2);
    tcase_add_test(tests, test_single_arm_cell_is_nan_with_reason);
    tcase_add_loop_test(tests, test_honest_split_keeps_clusters_together, 0, 2);
    tcase_add_loop_test(tests, test_extracted_trees_average_to_forest_estimate, 0, 3);
}
