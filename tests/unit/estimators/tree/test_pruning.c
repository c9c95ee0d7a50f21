#include "estimators/tree/greedy.h"
#include "fixtures.h"

static const double EXAMPLE[] = {2, 1, 2, 1, 3, 2, 3, 2, 9, 8, 9, 7, 8, 10, 9, 8, 9, 10};

static rtree_data *create_example_data(void)
{
    return create_data(make_sequence(19) + 1, 18, 1, EXAMPLE);
}

START_TEST(test_adjusted_net_gains_match_worked_example)
{
    /* Threshold, gain, candidate count K and penalty. The second pass has lambda = 0.8. */
    const double expected[5][4] = {{8.5, 199.5111111, 5.158883083, 6.145775499},
                                   {4.5, 2, 3.197224577, 2.301902595},
                                   {13.5, 2.5, 3.772588722, 5.123582502},
                                   {11.5, 1.633333333, 1.810930216, 2.412039761},
                                   {15.5, 0.3, 1.810930216, 4.638538001}};
    rt_single_tree_params params = rt_parse_single_tree_params(parse_options("min_leaf=2"));
    rt_tree_fit_context context;
    rt_unpruned_tree unpruned;
    double net_gain[5];
    OK(rt_tree_fit_context_init(&context, create_example_data(), &params, true, &err));
    OK(rt_grow_unpruned_tree(&context, rt_get_single_tree_limits(&params, 1), context.active_rows,
                             &context.arena, &unpruned));
    ck_assert_int_eq(unpruned.assignment.structure.split_count, 5);
    OK(rt_compute_adjusted_net_gains(&context, &unpruned, net_gain, nullptr));
    for (int split = 0; split < 5; split++) {
        ck_assert_double_eq(unpruned.assignment.structure.splits[split].threshold,
                            expected[split][0]);
        ck_assert_double_eq_tol(unpruned.records[split].candidate_count, expected[split][2], 1e-8);
        ck_assert_double_eq_tol(net_gain[split], expected[split][1] - 0.8 * expected[split][3],
                                1e-7);
    }
    rt_arena_free(&context.arena);
}
END_TEST

START_TEST(test_pruning_and_shrinkage_match_worked_example)
{
    const rtree_table *unshrunk =
        get_node_table(fit_tree(create_example_data(), parse_options("min_leaf=2")));
    const rtree_table *shrunk =
        get_node_table(fit_tree(create_example_data(), parse_options("min_leaf=2 shrink=1")));
    double root = 103.0 / 18, root_factor = 1 - 0.3 * 0.8 * 6.145775499 / 199.5111111;
    double left = root + root_factor * (2 - root), left_factor = 1 - 0.3 * 0.8 * 2.301902595 / 2;
    const double means[] = {1.5, 2.5, 8.7};
    const double values[] = {left - left_factor / 2, left + left_factor / 2,
                             root + root_factor * (8.7 - root)};
    ck_assert_int_eq(rtree_table_rows(unshrunk), 5);
    for (int leaf = 0; leaf < 3; leaf++) {
        ck_assert_double_eq_tol(get_leaf_value(unshrunk, leaf, "estimate"), means[leaf], 1e-14);
        ck_assert_double_eq_tol(get_leaf_value(shrunk, leaf, "estimate"), values[leaf], 1e-8);
    }
}
END_TEST

static double get_node_rss(const rtree_table *nodes, int64_t node)
{
    return get_table_value(nodes, node, "variance") * (get_table_value(nodes, node, "count") - 1);
}

/* Returns the cost of the subtree that keeps the splits in `mask`: SISE if `penalty` is negative,
 * and otherwise the training error plus `penalty` per leaf. */
static double compute_subtree_cost(const rtree_table *nodes, uint32_t mask, double penalty)
{
    int64_t count = rtree_table_rows(nodes);
    double cost = 0, row_count = get_table_value(nodes, 0, "count");
    uint64_t reached = 1;
    for (int64_t node = 0; node < count; node++) {
        double size = get_table_value(nodes, node, "count"),
               error = get_node_rss(nodes, node) / row_count;
        if (!(reached >> node & 1))
            continue;
        if (node < count / 2 && mask >> node & 1)
            reached |= UINT64_C(1) << (int)get_table_value(nodes, node, "left") |
                       UINT64_C(1) << (int)get_table_value(nodes, node, "right");
        else
            cost += penalty < 0 ? error * (size + 1) / (size - 1) : error + penalty;
    }
    return cost;
}

static double find_min_cost(const rtree_table *unpruned, double penalty)
{
    double min_cost = INFINITY;
    for (uint32_t mask = 0; mask < 1U << rtree_table_rows(unpruned) / 2; mask++)
        min_cost = fmin(min_cost, compute_subtree_cost(unpruned, mask, penalty));
    return min_cost;
}

START_TEST(test_sise_pruning_matches_exhaustive_search)
{
    tree_dataset data = make_sine_dataset((uint64_t)_i, 60, 1, 1);
    const rtree_table *unpruned = get_node_table(fit_tree(data.data, parse_options("prune=none")));
    double sise = 0;
    OK(rtree_tree_sise(fit_tree(data.data, parse_options("prune=sise")), &sise, &err));
    ck_assert_double_eq_tol(sise, find_min_cost(unpruned, -1), 1e-12);
}
END_TEST

START_TEST(test_pruning_path_matches_exhaustive_search)
{
    tree_dataset data = make_sine_dataset((uint64_t)_i, 56, 2, 1);
    for (int i = 0; _i >= 3 && i < 56; i++)
        data.y[i] = round(data.y[i]);
    set_role(data.data, "outcome", data.y, 56, 1);
    const rtree_table *unpruned = get_node_table(fit_tree(data.data, parse_options("prune=none")));
    const rtree_table *path = compute_pruning_path(data.data, nullptr);
    double upper_penalty = 10;
    for (int64_t step = 0; step < rtree_table_rows(path); step++) {
        double lower_penalty = get_table_value(path, step, "leaf_penalty"),
               leaves = get_table_value(path, step, "leaves");
        ck_assert_double_lt(lower_penalty, upper_penalty);
        const double penalties[] = {lower_penalty, (lower_penalty + upper_penalty) / 2};
        for (int i = 0; i < 2; i++) {
            rtree_options *options = parse_options("seed=1");
            OK(rtree_options_set_double(options, "leaf_penalty", penalties[i], &err));
            const rtree_tree *tree = fit_tree(data.data, options);
            double cost = compute_subtree_cost(get_node_table(tree), UINT32_MAX, penalties[i]);
            ck_assert_int_eq(rtree_tree_leaves(tree), (int64_t)leaves);
            ck_assert_double_eq_tol(cost, find_min_cost(unpruned, penalties[i]), 1e-12);
            ck_assert_double_eq_tol(
                cost, get_table_value(path, step, "train_error") + leaves * penalties[i], 1e-12);
        }
        upper_penalty = lower_penalty;
    }
    ck_assert_double_eq(upper_penalty, 0);
}
END_TEST

START_TEST(test_pruning_path_merges_tied_gains)
{
    const double y[] = {0.1, 0.2, 7.1, 7.2};
    const rtree_table *path =
        compute_pruning_path(create_data(make_sequence(4), 4, 1, y), parse_options("min_leaf=1"));
    ck_assert_int_eq(rtree_table_rows(path), 3);
    ck_assert_double_eq(get_table_value(path, 1, "leaves"), 2);
    ck_assert_double_eq(get_table_value(path, 2, "leaves"), 4);
}
END_TEST

START_TEST(test_leave_one_out_errors_match_refits)
{
    constexpr int ROW_COUNT = 40;
    tree_dataset data = make_sine_dataset(5, ROW_COUNT, 1, 0.4);
    const rtree_table *path = compute_pruning_path(data.data, parse_options("folds=1000"));
    double *weight = doubles(ROW_COUNT);
    for (int64_t step = 0; step < rtree_table_rows(path); step++) {
        double penalty = step == 0 ? 1e300
                                   : sqrt(get_table_value(path, step, "leaf_penalty") *
                                          get_table_value(path, step - 1, "leaf_penalty"));
        double sum = 0, squares = 0;
        for (int held_out_row = 0; held_out_row < ROW_COUNT; held_out_row++) {
            for (int i = 0; i < ROW_COUNT; i++)
                weight[i] = i != held_out_row;
            set_role(data.data, "weight", weight, ROW_COUNT, 1);
            const rtree_tree *tree =
                fit_tree(data.data, parse_options("leaf_penalty=%.17g", penalty));
            double loss = pow(
                predict_rows(tree, data.x + held_out_row, 1).estimate[0] - data.y[held_out_row], 2);
            sum += loss / ROW_COUNT;
            squares += loss * loss / ROW_COUNT;
        }
        ck_assert_double_eq_tol(get_table_value(path, step, "cv_error"), sum, 1e-12);
        ck_assert_double_eq_tol(get_table_value(path, step, "cv_std_error"),
                                sqrt((squares - sum * sum) / (ROW_COUNT - 1)), 1e-12);
    }
}
END_TEST

START_TEST(test_cross_validation_ignores_duplicates_in_cluster)
{
    constexpr int ROW_COUNT = 30;
    tree_dataset data = make_sine_dataset(10, ROW_COUNT, 1, 0.4);
    double x[2 * ROW_COUNT], y[2 * ROW_COUNT];
    for (int i = 0; i < 2 * ROW_COUNT; i++) {
        x[i] = data.x[i / 2];
        y[i] = data.y[i / 2];
    }
    const rtree_table *single = compute_pruning_path(data.data, parse_options("folds=30"));
    const rtree_table *paired = compute_pruning_path(
        create_data(x, 60, 1, y), parse_options("folds=30 block_length=2 min_leaf=10"));
    ck_assert_int_eq(rtree_table_rows(paired), rtree_table_rows(single));
    for (int64_t i = 0; i < 5 * rtree_table_rows(single); i++)
        ck_assert_double_eq_tol(rtree_table_values(paired)[i], rtree_table_values(single)[i],
                                1e-12);
}
END_TEST

START_TEST(test_cv_min_and_cv_1se_select_expected_steps)
{
    tree_dataset data = make_sine_dataset(6, 600, 2, 0.5);
    const rtree_table *path = compute_pruning_path(data.data, nullptr);
    int64_t best_step = 0, one_se_step = 0;
    for (int64_t step = 0; step < rtree_table_rows(path); step++)
        best_step =
            get_table_value(path, step, "cv_error") < get_table_value(path, best_step, "cv_error")
                ? step
                : best_step;
    while (get_table_value(path, one_se_step, "cv_error") >
           get_table_value(path, best_step, "cv_error") +
               get_table_value(path, best_step, "cv_std_error"))
        one_se_step++;
    ck_assert_int_lt(one_se_step, best_step);
    ck_assert_int_eq(rtree_tree_leaves(fit_tree(data.data, parse_options("prune=cv_min"))),
                     (int64_t)get_table_value(path, best_step, "leaves"));
    ck_assert_int_eq(rtree_tree_leaves(fit_tree(data.data, parse_options("prune=cv_1se"))),
                     (int64_t)get_table_value(path, one_se_step, "leaves"));
}
END_TEST

START_TEST(test_holdout_sise_risk_is_between_sise_and_default)
{
    tree_dataset data = make_sine_dataset(7, 4000, 1, 0.5);
    const rtree_tree *held_out = fit_tree(data.data, parse_options("prune=holdout_sise"));
    ck_assert_double_eq(get_table_value(get_node_table(held_out), 0, "count"), 4000);
    ck_assert_double_lt(compute_sine_risk(held_out),
                        compute_sine_risk(fit_tree(data.data, parse_options("prune=sise"))) / 3);
    ck_assert_double_gt(compute_sine_risk(held_out),
                        compute_sine_risk(fit_tree(data.data, nullptr)));
}
END_TEST

START_TEST(test_fit_respects_depth_and_leaf_limits)
{
    tree_dataset data = make_sine_dataset(8, 500, 3, 1);
    ck_assert_int_eq(
        rtree_tree_leaves(fit_tree(data.data, parse_options("prune=none max_leaves=7"))), 7);
    const rtree_tree *tree =
        fit_tree(data.data, parse_options("prune=none max_depth=3 min_leaf=30"));
    const rtree_table *nodes = get_node_table(tree);
    ck_assert_int_ge(rtree_tree_leaves(tree), 5);
    for (int64_t leaf = 0; leaf < rtree_tree_leaves(tree); leaf++) {
        ck_assert_double_le(get_leaf_value(nodes, leaf, "depth"), 3);
        ck_assert_double_ge(get_leaf_value(nodes, leaf, "count"), 30);
    }
}
END_TEST

START_TEST(test_fit_respects_min_cell_ratio)
{
    const char *const methods[] = {"adjusted_sise", "none", "cv_min"};
    tree_dataset data = make_sine_dataset(9, 600, 1, 0.3);
    data.y[0] = 8; /* an outlier, which favours an unbalanced split */
    set_role(data.data, "outcome", data.y, 600, 1);
    const rtree_tree *tree =
        fit_tree(data.data, parse_options("min_cell_ratio=0.4 prune=%s", methods[_i]));
    const rtree_table *nodes = get_node_table(tree);
    double min_count = INFINITY, max_count = 0;
    for (int64_t leaf = 0; leaf < rtree_tree_leaves(tree); leaf++) {
        min_count = fmin(min_count, get_leaf_value(nodes, leaf, "count"));
        max_count = fmax(max_count, get_leaf_value(nodes, leaf, "count"));
    }
    ck_assert_double_ge(min_count, 0.4 * max_count);
    ck_assert_double_lt(compute_sine_risk(tree), 0.06);
}
END_TEST

START_TEST(test_fit_rejects_conflicting_options)
{
    rtree_data *data = make_step_dataset(1).data;
    rtree_tree *tree = nullptr;
    FAILS(rtree_tree_fit(data, parse_options("prune=cv_min leaf_penalty=0.1"), &tree, &err),
          RTREE_INVALID_OPTION, "leaf_penalty");
    FAILS(rtree_tree_fit(data, parse_options("score=quantile prune=sise"), &tree, &err),
          RTREE_UNSUPPORTED, "mean and probability");
    FAILS(rtree_tree_fit(data, parse_options("score=quantile shrink=1"), &tree, &err),
          RTREE_UNSUPPORTED, "shrink");
    FAILS(rtree_tree_fit(data, parse_options("partition=optimal max_depth=2"), &tree, &err),
          RTREE_INVALID_OPTION, "max_depth");
    FAILS(rtree_tree_fit(data, parse_options("partition=optimal score=quantile"), &tree, &err),
          RTREE_UNSUPPORTED, "one outcome");
    rtree_table *path = nullptr;
    FAILS(rtree_tree_pruning_path(create_data(EXAMPLE, 1, 1, EXAMPLE), nullptr, &path, &err),
          RTREE_INVALID_DATA, "two rows");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_adjusted_net_gains_match_worked_example);
    tcase_add_test(tests, test_pruning_and_shrinkage_match_worked_example);
    tcase_add_loop_test(tests, test_sise_pruning_matches_exhaustive_search, 0, 8);
    tcase_add_loop_test(tests, test_pruning_path_matches_exhaustive_search, 0, 6);
    tcase_add_test(tests, test_pruning_path_merges_tied_gains);
    tcase_add_test(tests, test_leave_one_out_errors_match_refits);
    tcase_add_test(tests, test_cross_validation_ignores_duplicates_in_cluster);
    tcase_add_test(tests, test_cv_min_and_cv_1se_select_expected_steps);
    tcase_add_test(tests, test_holdout_sise_risk_is_between_sise_and_default);
    tcase_add_test(tests, test_fit_respects_depth_and_leaf_limits);
    tcase_add_loop_test(tests, test_fit_respects_min_cell_ratio, 0, 3);
    tcase_add_test(tests, test_fit_rejects_conflicting_options);
}
