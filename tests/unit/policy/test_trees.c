/* A policy tree as a tree handle: its options, storage, exports and errors. */
#include "unit/policy/experiments.h"

static rtree_data *create_reward_data(const experiment *source)
{
    rtree_data *data = create_data(source->x, source->row_count, FEATURE_COUNT, source->outcome);
    set_role(data, "outcome", source->rewards, source->row_count, ARM_COUNT);
    return data;
}

static rtree_tree *fit_policy(const rtree_data *data, const rtree_options *options)
{
    rtree_tree *tree = nullptr;
    OK(rtree_tree_fit_policy(data, options, &tree, &err));
    return defer_tree_free(tree);
}

static void free_buffer(void *buffer)
{
    rtree_buffer_free(buffer);
}

static const char *export_tree(const rtree_tree *tree, const char *format)
{
    rtree_buffer *text = nullptr;
    OK(rtree_tree_export(tree, format, nullptr, &text, &err));
    defer_free(text, free_buffer);
    return rtree_buffer_bytes(text);
}

/* The gain is 1 on two opposite quadrants and -1 on the others, so no single split gains. */
static rtree_data *create_checkerboard_data(void)
{
    constexpr int64_t SIDE = 8;
    double *x = doubles(2 * SIDE * SIDE), *rewards = doubles(2 * SIDE * SIDE);
    for (int64_t row = 0; row < SIDE * SIDE; row++) {
        x[2 * row] = (double)(row % SIDE);
        x[2 * row + 1] = floor((double)row / SIDE);
        rewards[2 * row + 1] = (x[2 * row] < 4) == (x[2 * row + 1] < 4) ? 1 : -1;
    }
    rtree_data *data = create_data(x, SIDE * SIDE, 2, x);
    set_role(data, "outcome", rewards, SIDE * SIDE, 2);
    return data;
}

START_TEST(test_tree_has_no_split_that_gains_nothing)
{
    rtree_data *data = create_checkerboard_data();
    ck_assert_int_eq(rtree_tree_leaves(fit_policy(data, parse_options("max_depth=1"))), 1);
    for (int depth = 2; depth <= 5; depth++)
        ck_assert_int_eq(rtree_tree_leaves(fit_policy(data, parse_options("max_depth=%d", depth))),
                         4);
    ck_assert_int_eq(rtree_tree_leaves(fit_policy(data, parse_options("columns=1"))), 1);
}

START_TEST(test_exports_and_nodes_give_each_action)
{
    rtree_tree *tree = fit_policy(create_checkerboard_data(), nullptr);
    ck_assert_ptr_nonnull(strstr(export_tree(tree, "rules"), "leaf 0, n = 16, action = arm 1, "));
    ck_assert_ptr_nonnull(strstr(export_tree(tree, "dot"), "leaf 1, n = 16\\naction = arm 0"));
    ck_assert_ptr_nonnull(strstr(export_tree(tree, "json"), "\"leaf\": 3, \"action\": 1"));
    rtree_table *nodes = nullptr;
    OK(rtree_tree_nodes(tree, &nodes, &err));
    defer_table_free(nodes);
    for (int64_t node = 0; node < rtree_table_rows(nodes); node++)
        ck_assert_double_eq(GET_CELL(nodes, node, "action"), GET_CELL(nodes, node, "estimate") > 0);
}

START_TEST(test_loaded_tree_is_the_same_policy)
{
    experiment source = create_experiment(1, 300);
    rtree_tree *tree = fit_policy(create_reward_data(&source), nullptr), *loaded = nullptr;
    rtree_buffer *bytes = nullptr;
    OK(rtree_tree_save_buffer(tree, &bytes, &err));
    defer_free(bytes, free_buffer);
    OK(rtree_tree_load_buffer(rtree_buffer_bytes(bytes), rtree_buffer_size(bytes), &loaded, &err));
    ck_assert_str_eq(export_tree(defer_tree_free(loaded), "json"), export_tree(tree, "json"));
    ck_assert_ptr_nonnull(strstr(export_tree(loaded, "rules"), "action = arm 2"));
}

START_TEST(test_tree_is_independent_of_thread_count)
{
    experiment source = create_experiment(2, 2000);
    rtree_data *data = create_reward_data(&source);
    const char *settings = _i ? "max_depth=3 split_points=30" : "max_depth=2";
    ck_assert_str_eq(
        export_tree(fit_policy(data, parse_options("%s threads=1", settings)), "json"),
        export_tree(fit_policy(data, parse_options("%s threads=2", settings)), "json"));
}

START_TEST(test_split_points_limits_root_to_quantiles)
{
    constexpr int64_t ROW_COUNT = 100;
    double *x = doubles(ROW_COUNT), *rewards = doubles(2 * ROW_COUNT);
    for (int64_t row = 0; row < ROW_COUNT; row++) {
        x[row] = (double)row;
        rewards[2 * row + 1] = row < 70 ? -1 : 1;
    }
    rtree_data *data = create_data(x, ROW_COUNT, 1, x);
    set_role(data, "outcome", rewards, ROW_COUNT, 2);
    ck_assert_ptr_nonnull(strstr(export_tree(fit_policy(data, nullptr), "rules"), "x0 <= 69.5"));
    rtree_tree *tree = fit_policy(data, parse_options("max_depth=1 split_points=3"));
    ck_assert_ptr_nonnull(strstr(export_tree(tree, "rules"), "x0 <= 74.5"));
}

START_TEST(test_honest_tree_estimates_leaves_on_half_the_rows)
{
    experiment source = create_experiment(3, 400);
    rtree_table *nodes = nullptr;
    OK(rtree_tree_nodes(fit_policy(create_reward_data(&source), parse_options("honesty=1")), &nodes,
                        &err));
    ck_assert_double_eq(GET_CELL(defer_table_free(nodes), 0, "count"), 200);
}

START_TEST(test_invalid_input_sets_error_message)
{
    experiment source = create_experiment(4, 50000);
    rtree_data *data = create_reward_data(&source);
    rtree_tree *tree = nullptr;
    FAILS(rtree_tree_fit_policy(data, parse_options("max_depth=3"), &tree, &err),
          RTREE_LIMIT_EXCEEDED, "split_points");
    FAILS(rtree_tree_fit_policy(data, parse_options("max_memory=100000"), &tree, &err),
          RTREE_LIMIT_EXCEEDED, "max_memory");
    FAILS(rtree_tree_fit_policy(data, parse_options("max_depth=0"), &tree, &err),
          RTREE_INVALID_OPTION, "max_depth");
    FAILS(rtree_tree_fit_policy(source.data, nullptr, &tree, &err), RTREE_INVALID_DATA, "2 to 64");
    FAILS(rtree_tree_fit_policy(nullptr, nullptr, &tree, &err), RTREE_INVALID_ARGUMENT, "data");
    FAILS(rtree_tree_fit(data, parse_options("partition=policy"), &tree, &err),
          RTREE_INVALID_OPTION, "rtree_tree_fit_policy");
    OK(rtree_tree_fit(data, parse_options("max_depth=1"), &tree, &err));
    int32_t action = 0;
    FAILS(rtree_tree_predict_actions(defer_tree_free(tree), MATRIX(source.x, 1, FEATURE_COUNT),
                                     nullptr, &action, 1, &err),
          RTREE_UNSUPPORTED, "policy tree");
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_tree_has_no_split_that_gains_nothing);
    tcase_add_test(tests, test_exports_and_nodes_give_each_action);
    tcase_add_test(tests, test_loaded_tree_is_the_same_policy);
    tcase_add_loop_test(tests, test_tree_is_independent_of_thread_count, 0, 2);
    tcase_add_test(tests, test_split_points_limits_root_to_quantiles);
    tcase_add_test(tests, test_honest_tree_estimates_leaves_on_half_the_rows);
    tcase_add_test(tests, test_invalid_input_sets_error_message);
}
