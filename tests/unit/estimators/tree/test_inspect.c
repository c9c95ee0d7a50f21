#include "fixtures.h"

START_TEST(test_leaf_boxes_and_moments_match_rows)
{
    constexpr int ROW_COUNT = 300;
    constexpr int FEATURE_COUNT = 3;
    tree_dataset data = make_sine_dataset(1, ROW_COUNT, FEATURE_COUNT, 0.5);
    /* The splits come from other rows, so that the leaves have standard errors. */
    const rtree_tree *source = fit_tree(make_sine_dataset(2, ROW_COUNT, FEATURE_COUNT, 0.5).data,
                                        parse_options("prune=none min_leaf=15"));
    rtree_tree *tree = nullptr;
    OK(rtree_tree_refit(source, data.data, nullptr, &tree, &err));
    defer_free_tree(tree);
    int64_t leaves = rtree_tree_leaves(tree);
    double *lower = doubles(leaves * FEATURE_COUNT), *upper = doubles(leaves * FEATURE_COUNT);
    OK(rtree_tree_boxes(tree, lower, upper, leaves * FEATURE_COUNT, &err));
    const int32_t *leaf_of_row = find_leaves(tree, data.x, ROW_COUNT);
    const rtree_table *nodes = get_node_table(tree);
    for (int64_t leaf = 0; leaf < leaves; leaf++) {
        double count = 0, sum = 0, squares = 0;
        for (int64_t i = 0; i < ROW_COUNT; i++) {
            int inside = 1;
            for (int64_t j = 0; j < FEATURE_COUNT; j++)
                inside &= data.x[i * FEATURE_COUNT + j] > lower[leaf * FEATURE_COUNT + j] &&
                          data.x[i * FEATURE_COUNT + j] <= upper[leaf * FEATURE_COUNT + j];
            ck_assert(inside == (leaf_of_row[i] == leaf));
            count += inside;
            sum += inside * data.y[i];
            squares += inside * data.y[i] * data.y[i];
        }
        double variance = (squares - sum * sum / count) / (count - 1);
        ck_assert_double_eq(get_leaf_value(nodes, leaf, "count"), count);
        ck_assert_double_eq_tol(get_leaf_value(nodes, leaf, "estimate"), sum / count, 1e-12);
        ck_assert_double_eq_tol(get_leaf_value(nodes, leaf, "variance"), variance, 1e-12);
        ck_assert_double_eq_tol(get_leaf_value(nodes, leaf, "std_error"), sqrt(variance / count),
                                1e-12);
    }
}
END_TEST

START_TEST(test_node_levels_match_traversal)
{
    constexpr int ROW_COUNT = 3000;
    constexpr int LEVEL_COUNT = 300;
    rt_random random = {2};
    double *x = doubles(ROW_COUNT), *y = doubles(ROW_COUNT),
           *level_values = make_sequence(LEVEL_COUNT + 1);
    level_values[LEVEL_COUNT] = NAN;
    for (int i = 0; i < ROW_COUNT; i++) {
        int level = rt_random_below(&random, LEVEL_COUNT + 1);
        x[i] = level_values[level];
        y[i] = level % 5 + 0.1 * normal(&random);
    }
    rtree_data *data = create_data(x, ROW_COUNT, 1, y);
    OK(rtree_data_set_levels(data, 0, nullptr, LEVEL_COUNT, &err));
    const rtree_tree *tree = fit_tree(data, nullptr);
    ck_assert_int_eq(rtree_tree_leaves(tree), 5);
    const int32_t *leaf_of_row = find_leaves(tree, level_values, LEVEL_COUNT + 1);
    int32_t reaches[LEVEL_COUNT + 1];
    for (int leaf = 0; leaf < 5; leaf++) {
        OK(rtree_tree_node_levels(tree, 4 + leaf, 0, reaches, LEVEL_COUNT + 1, &err));
        for (int level = 0; level <= LEVEL_COUNT; level++)
            ck_assert(reaches[level] == (leaf_of_row[level] == leaf));
    }
    FAILS(rtree_tree_node_levels(tree, 9, 0, reaches, LEVEL_COUNT + 1, &err),
          RTREE_INVALID_ARGUMENT, "node=9");
}
END_TEST

/* A numeric split above a categorical split, with names that require escaping. */
static rtree_tree *fit_tree_with_special_names(void)
{
    static const double x[] = {0, 0, 0, 0, 1, 0, 1, 0, 1, 1}, y[] = {1, 3, 4, 6, 9};
    static const double values[5][6] = {{0, 0.1, 1, 2, 0}, {-1}, {1, 0, 3, 4, 0, 1}, {-1}, {-1}};
    const char *const levels[] = {"\xff\xc0\x80\xed\xa0\x80", "\\N &lt; \xc3\xa9"};
    rtree_data *data = create_data(x, 5, 2, y);
    OK(rtree_data_set_column_name(data, 0, "a\"];\n%s", &err));
    OK(rtree_data_set_levels(data, 1, levels, 2, &err));
    rtree_matrix nodes = wrap_matrix((const double *)values, 5, 6);
    rtree_tree *tree = nullptr;
    OK(rtree_tree_fit_partition(data, &nodes, nullptr, &tree, &err));
    return defer_free_tree(tree);
}

START_TEST(test_rules_export_nests_and_quotes_names)
{
    ck_assert_str_eq(export_tree(fit_tree_with_special_names(), "rules"),
                     "if \"a\\\"];\\u000a%s\" <= 0.1 or missing:\n"
                     "  leaf 0, n = 2, mean = 2 (se 1)\n"
                     "else:\n"
                     "  if x1 in {\"\\\\N &lt; \xc3\xa9\"}:\n"
                     "    leaf 2, n = 1, mean = 9\n"
                     "  else:\n"
                     "    leaf 1, n = 2, mean = 5 (se 1)\n");
}
END_TEST

START_TEST(test_dot_export_escapes_labels)
{
    ck_assert_str_eq(export_tree(fit_tree_with_special_names(), "dot"),
                     "digraph tree {\n  node [shape=box];\n"
                     "  0 [label=\"\\\"a\\\\\\\"];\\\\u000a%s\\\" <= 0.1 or missing\"];\n"
                     "  0 -> 2 [label=yes];\n  0 -> 1 [label=no];\n"
                     "  1 [label=\"x1 in {\\\"\\\\\\\\N &amp;lt; \xc3\xa9\\\"}\"];\n"
                     "  1 -> 4 [label=yes];\n  1 -> 3 [label=no];\n"
                     "  2 [label=\"leaf 0, n = 2\\nmean = 2 (se 1)\", style=rounded];\n"
                     "  3 [label=\"leaf 1, n = 2\\nmean = 5 (se 1)\", style=rounded];\n"
                     "  4 [label=\"leaf 2, n = 1\\nmean = 9\", style=rounded];\n}\n");
}
END_TEST

START_TEST(test_json_export_escapes_text_and_writes_null)
{
    const char *json = export_tree(fit_tree_with_special_names(), "json");
    const char *const expected_fragments[] = {
        "{\"score\": \"mean\", \"honest\": true,\n \"outputs\": [\"mean\"],",
        "{\"name\": \"a\\\"];\\u000a%s\", \"levels\": 0},",
        "{\"name\": null, \"levels\": 2, \"level_names\": "
        "[\"\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\", \"\\\\N &lt; \xc3\xa9\"]}],",
        "{\"column\": 0, \"threshold\": 0.1, \"left\": 2, \"right\": 1, \"missing_right\": false,",
        "{\"column\": 1, \"right_levels\": [1], \"left\": 3, \"right\": 4,",
        "{\"leaf\": 2, \"count\": 1, \"weight\": 1, \"estimate\": [9], \"std_error\": [null], "
        "\"variance\": [null]}]}\n"};
    for (int i = 0; i < 6; i++)
        ck_assert_msg(strstr(json, expected_fragments[i]), "%s lacks %s", json,
                      expected_fragments[i]);
    rtree_buffer *text = nullptr;
    FAILS(rtree_tree_export(fit_tree_with_special_names(), "xml", nullptr, &text, &err),
          RTREE_INVALID_ARGUMENT, "xml");
}
END_TEST

START_TEST(test_std_errors_require_honesty)
{
    bool is_honest = _i % 2;
    step_data step = create_step_data(1);
    const rtree_tree *tree =
        fit_tree(create_data(step.x, STEP_ROWS, STEP_COLUMNS, step.y),
                 parse_options("honesty=%d score=%s", is_honest, _i < 2 ? "mean" : "quantile"));
    rtree_matrix x = wrap_matrix(step.x, 1, STEP_COLUMNS);
    const rtree_options *options = parse_options("quantiles=0.4");
    double estimate = NAN, std_error = 0, *lower = doubles(STEP_ROWS), *upper = doubles(STEP_ROWS);
    rtree_reason reason = RTREE_REASON_NONE;
    OK(rtree_tree_predict_detailed(tree, &x, options, &estimate, &std_error, &reason, 1, &err));
    ck_assert(isfinite(estimate) && !isnan(std_error) == is_honest);
    ck_assert_int_eq(reason, is_honest ? RTREE_REASON_NONE : RTREE_REASON_NOT_HONEST);
    OK(rtree_tree_leaf_intervals(tree, 0.95, lower, upper, STEP_ROWS, &err));
    ck_assert(!isnan(lower[0]) == is_honest && !isnan(upper[0]) == is_honest);
    ck_assert_int_eq(strstr(err.message, "honesty=1") == nullptr, is_honest);
    OK(rtree_tree_predict_detailed(tree, &x, options, &estimate, nullptr, &reason, 1, &err));
    ck_assert(reason == RTREE_REASON_NONE && err.message[0] == '\0');
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_leaf_boxes_and_moments_match_rows);
    tcase_add_test(tests, test_node_levels_match_traversal);
    tcase_add_test(tests, test_rules_export_nests_and_quotes_names);
    tcase_add_test(tests, test_dot_export_escapes_labels);
    tcase_add_test(tests, test_json_export_escapes_text_and_writes_null);
    tcase_add_loop_test(tests, test_std_errors_require_honesty, 0, 4);
}
