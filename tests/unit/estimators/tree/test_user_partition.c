#include "fixtures.h"

static rtree_tree *fit_partition(const rtree_data *data, const double *values, int64_t row_count,
                                 int64_t column_count)
{
    rtree_matrix nodes = wrap_matrix(values, row_count, column_count);
    rtree_tree *tree = nullptr;
    OK(rtree_tree_fit_partition(data, &nodes, nullptr, &tree, &err));
    return defer_free_tree(tree);
}

START_TEST(test_empty_cell_predicts_overall_mean)
{
    const double x[] = {1, 2, 3, 4, 6, 8, 10}, query_x[] = {0, 5, 50, NAN};
    const double nodes[] = {0, 20, 4, 1, -1, 0, 0, 0, NAN, 0, 0, 0, -1, 0, 0, 0, 0, 3.5, 3, 2};
    const rtree_tree *tree = fit_partition(create_data(x, 7, 1, x), nodes, 5, 4);
    tree_predictions actual = predict_rows(tree, query_x, 4);
    const double expected[] = {2, 7, 34.0 / 7, 7};
    for (int i = 0; i < 4; i++)
        ck_assert_double_eq_tol(actual.estimate[i], expected[i], 1e-14);
    ck_assert_double_eq_tol(actual.std_error[0], sqrt(1.0 / 3), 1e-14);
    ck_assert_double_nan(actual.std_error[2]);
}
END_TEST

START_TEST(test_grid_sise_and_intervals_match_formulas)
{
    const double x[] = {1, 2, 3, 4, 6, 8, 10}, cut[] = {0, 3.5};
    rtree_matrix cuts = wrap_matrix(cut, 1, 2);
    rtree_tree *tree = nullptr;
    double sise = 0, lower[2], upper[2];
    OK(rtree_tree_fit_grid(create_data(x, 7, 1, x), &cuts, nullptr, &tree, &err));
    OK(rtree_tree_sise(defer_free_tree(tree), &sise, &err));
    ck_assert_double_eq_tol(sise, 16.0 / 3, 1e-14);
    OK(rtree_tree_leaf_intervals(tree, 0.95, lower, upper, 2, &err));
    ck_assert_double_eq_tol(upper[0], 2 + 4.302652730 / sqrt(3), 1e-8);
    ck_assert_double_eq_tol(lower[1], 7 - 3.182446305 * sqrt(5.0 / 3), 1e-8);
    ck_assert_str_eq(err.message, "");
}
END_TEST

START_TEST(test_grid_leaves_are_row_major_for_any_cut_order)
{
    const double values[] = {2, 0.5, 0, 0.75, 0, 0.25, 2, 0.5, 0, 0.5};
    rtree_matrix cuts = wrap_matrix(values, 5, 2);
    tree_dataset step = make_step_dataset(1);
    rtree_tree *tree = nullptr;
    OK(rtree_tree_fit_grid(step.data, &cuts, nullptr, &tree, &err));
    ck_assert_int_eq(rtree_tree_leaves(defer_free_tree(tree)), 8);
    const int32_t *leaves = find_leaves(tree, step.x, STEP_ROWS);
    for (int64_t i = 0; i < STEP_ROWS; i++)
        ck_assert_int_eq(leaves[i], 2 * (int)(4 * step.x[3 * i]) + (step.x[3 * i + 2] > 0.5));
    cuts.rows = 0;
    OK(rtree_tree_fit_grid(step.data, &cuts, nullptr, &tree, &err));
    ck_assert_int_eq(rtree_tree_leaves(defer_free_tree(tree)), 1);
}
END_TEST

START_TEST(test_node_table_and_refit_reproduce_tree)
{
    tree_dataset data = make_sine_dataset(2, 400, 2, 0.3);
    for (int i = 0; i < 800; i += 7)
        data.x[i] = NAN;
    const rtree_tree *tree = fit_tree(data.data, parse_options("prune=none"));
    const rtree_table *table = get_node_table(tree);
    rtree_matrix nodes =
        wrap_matrix(rtree_table_values(table), rtree_table_rows(table), rtree_table_columns(table));
    rtree_tree *refitted = nullptr;
    OK(_i ? rtree_tree_refit(tree, data.data, nullptr, &refitted, &err)
          : rtree_tree_fit_partition(data.data, &nodes, nullptr, &refitted, &err));
    tree_predictions actual = predict_rows(defer_free_tree(refitted), data.x, 400);
    ck_assert_mem_eq(actual.estimate, predict_rows(tree, data.x, 400).estimate,
                     400 * sizeof(double));
    ck_assert_mem_eq(find_leaves(refitted, data.x, 400), find_leaves(tree, data.x, 400),
                     400 * sizeof(int32_t));
    /* Only a refit can know that these rows selected the partition. */
    ck_assert_int_eq(isnan(actual.std_error[0]) != 0, _i);
    OK(rtree_tree_refit(tree, make_sine_dataset(3, 4000, 2, 0.3).data, nullptr, &refitted, &err));
    ck_assert_double_gt(
        predict_rows(defer_free_tree(refitted), (double[]){0.5, 0.5}, 1).std_error[0], 0);
}
END_TEST

START_TEST(test_partition_accepts_categorical_splits)
{
    const double x[] = {0, 1, 2, 3, NAN};
    const double nodes[3][9] = {{0, NAN, 1, 2, 1, 3, NAN, 0, 3}, {-1}, {-1}};
    rtree_data *data = create_data(x, 5, 1, make_sequence(5));
    OK(rtree_data_set_levels(data, 0, nullptr, 4, &err));
    const rtree_tree *tree = save_and_load(fit_partition(data, (const double *)nodes, 3, 9));
    const int32_t expected[] = {1, 0, 0, 1, 1};
    ck_assert_mem_eq(find_leaves(tree, x, 5), expected, sizeof expected);
    rtree_tree *refitted = nullptr;
    FAILS(rtree_tree_refit(tree, create_data(x, 5, 1, make_sequence(5)), nullptr, &refitted, &err),
          RTREE_INVALID_DATA, "same name and levels");
}
END_TEST

START_TEST(test_partition_supports_depth_of_one_million)
{
    const int64_t depth = 1000000;
    double *values = doubles(4 * (2 * depth + 1));
    for (int64_t i = 0; i < 2 * depth + 1; i++) {
        const double split[] = {0, (double)i, (double)(depth + 1 + i), (double)(i + 1)};
        memcpy(values + 4 * i, split, sizeof split);
        values[4 * i] = i < depth ? 0 : -1;
    }
    const double x[] = {0, 0, 999999, 2e6}, y[] = {1, 3, 5, 7}, expected[] = {2, 2, 5, 7};
    const rtree_tree *tree =
        save_and_load(fit_partition(create_data(x, 4, 1, y), values, 2 * depth + 1, 4));
    ck_assert_mem_eq(predict_rows(tree, x, 4).estimate, expected, sizeof expected);
    OK(rtree_tree_boxes(tree, values, values + depth + 1, depth + 1, &err));
    ck_assert_double_eq(values[depth], 999999);
    int32_t reaches = 0;
    OK(rtree_tree_node_levels(tree, 2 * depth, 0, &reaches, 1, &err));
    ck_assert_int_eq(reaches, 0);
}
END_TEST

START_TEST(test_degenerate_tree_prunes_and_exports_in_linear_space)
{
    constexpr int ROW_COUNT = 2000;
    double *y = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++)
        y[i] = i % 2;
    const rtree_data *data = create_data(make_sequence(ROW_COUNT), ROW_COUNT, 1, y);
    const rtree_tree *degenerate_tree = fit_tree(data, parse_options("min_leaf=1 prune=none"));
    ck_assert_int_eq(rtree_tree_leaves(degenerate_tree), ROW_COUNT);
    const char *rules = export_tree(degenerate_tree, "rules");
    ck_assert_ptr_nonnull(strstr(rules, "[1999] leaf"));
    ck_assert_uint_lt(strlen(rules), (size_t)ROW_COUNT * 300);
    ck_assert_int_eq(rtree_tree_leaves(fit_tree(data, parse_options("min_leaf=1"))), 1);
    ck_assert_int_eq(rtree_tree_leaves(fit_tree(data, parse_options("min_leaf=1 leaf_penalty=0"))),
                     1003);
}
END_TEST

START_TEST(test_partition_rejects_malformed_nodes)
{
    static const struct {
        int index;
        double value;
        const char *expected_message;
    } cases[] = {{0, 3, "index of a feature"},
                 {1, NAN, "threshold"},
                 {2, 0, "twice"},
                 {3, 3, "not a row index"},
                 {3, 1.5, "not a row index"},
                 {4, 2, "missing_right"},
                 {0, -1, "row 1 cannot be reached"},
                 {0, 1, "a level that its feature does not have"}};
    double values[18] = {0, 0.5, 1, 2, 0, 9, -1, 0, 0, 0, 0, 0, -1};
    rtree_data *data = create_data(doubles(4), 2, 2, make_sequence(2));
    OK(rtree_data_set_levels(data, 1, nullptr, 2, &err));
    values[cases[_i].index] = cases[_i].value;
    rtree_matrix nodes = wrap_matrix(values, 3, 6);
    rtree_tree *tree = nullptr;
    FAILS(rtree_tree_fit_partition(data, &nodes, nullptr, &tree, &err), RTREE_INVALID_DATA,
          cases[_i].expected_message);
}
END_TEST

START_TEST(test_grid_rejects_invalid_or_oversized_cuts)
{
    double *values = make_sequence(1800);
    for (int64_t i = 0; i < 900; i++)
        values[2 * i] = (double)(i % 3);
    rtree_matrix cuts = wrap_matrix(values, 900, 2);
    const rtree_data *data = make_step_dataset(1).data;
    rtree_tree *tree = nullptr;
    FAILS(rtree_tree_fit_grid(data, &cuts, nullptr, &tree, &err), RTREE_LIMIT_EXCEEDED, "cells");
    cuts.rows = 600;
    FAILS(rtree_tree_fit_grid(data, &cuts, parse_options("max_memory=100000000"), &tree, &err),
          RTREE_LIMIT_EXCEEDED, "max_memory");
    values[3] = NAN;
    FAILS(rtree_tree_fit_grid(data, &cuts, nullptr, &tree, &err), RTREE_INVALID_DATA, "row 1");
    values[0] = 3;
    FAILS(rtree_tree_fit_grid(data, &cuts, nullptr, &tree, &err), RTREE_INVALID_DATA, "numeric");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_empty_cell_predicts_overall_mean);
    tcase_add_test(tests, test_grid_sise_and_intervals_match_formulas);
    tcase_add_test(tests, test_grid_leaves_are_row_major_for_any_cut_order);
    tcase_add_loop_test(tests, test_node_table_and_refit_reproduce_tree, 0, 2);
    tcase_add_test(tests, test_partition_accepts_categorical_splits);
    tcase_add_test(tests, test_partition_supports_depth_of_one_million);
    tcase_add_test(tests, test_degenerate_tree_prunes_and_exports_in_linear_space);
    tcase_add_loop_test(tests, test_partition_rejects_malformed_nodes, 0, 8);
    tcase_add_test(tests, test_grid_rejects_invalid_or_oversized_cuts);
}
