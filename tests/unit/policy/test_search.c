/* The policy search against an enumeration of all trees. */
#include "unit/policy/experiments.h"

/* A set of rows is a bit mask. */
static constexpr int MAX_ROWS = 64;
static constexpr int MAX_SPLITS = 512;
static constexpr int SEARCH_FEATURE_COUNT = 3;

typedef struct instance {
    int row_count, arm_count, min_leaf, split_count;
    double *x, *rewards, *weights;
    rtree_data *data;
    uint64_t splits[MAX_SPLITS]; /* the rows on one side of each candidate split */
} instance;

static void add_split(instance *problem, uint64_t rows)
{
    for (int i = 0; i < problem->split_count; i++)
        if (problem->splits[i] == rows)
            return;
    ck_assert_int_lt(problem->split_count, MAX_SPLITS);
    problem->splits[problem->split_count++] = rows;
}

/* level_count is 0 for a numeric feature. Each split is added with and without the missing rows. */
static void list_splits(instance *problem, int feature, int level_count)
{
    const double *x = problem->x + feature;
    for (int64_t index = 0; index < (level_count ? 1 << level_count : problem->row_count);
         index++) {
        uint64_t rows = 0, missing_rows = 0;
        for (int64_t row = 0; row < problem->row_count; row++) {
            double value = x[row * SEARCH_FEATURE_COUNT];
            if (isnan(value))
                missing_rows |= UINT64_C(1) << row;
            else if (level_count ? index >> (int)value & 1
                                 : value <= x[index * SEARCH_FEATURE_COUNT])
                rows |= UINT64_C(1) << row;
        }
        add_split(problem, rows);
        add_split(problem, rows | missing_rows);
    }
}

/* Feature 0 is continuous, feature 1 has ties, and feature 2 is categorical. */
static instance create_instance(int seed, int row_count, int level_count)
{
    rt_random random = rt_random_create_stream(1, "policy instance", seed);
    instance problem = {.row_count = row_count, .arm_count = 2 + seed % 3};
    problem.min_leaf = seed % 2 ? 1 : 2 + rt_random_below(&random, row_count / 4);
    problem.x = uniforms(&random, (int64_t)row_count * SEARCH_FEATURE_COUNT);
    problem.rewards = uniforms(&random, (int64_t)row_count * problem.arm_count);
    problem.weights = uniforms(&random, row_count);
    double missing_fraction = seed % 4 < 2 ? 0 : 0.15;
    for (int64_t row = 0; row < row_count; row++) {
        double *x = problem.x + row * SEARCH_FEATURE_COUNT;
        x[1] = floor(5 * x[1]);
        x[2] = floor(level_count * x[2]);
        for (int feature = 0; feature < SEARCH_FEATURE_COUNT; feature++)
            x[feature] = rt_random_uniform(&random) < missing_fraction ? NAN : x[feature];
    }
    problem.data = create_data(problem.x, row_count, SEARCH_FEATURE_COUNT, problem.weights);
    OK(rtree_data_set_levels(problem.data, 2, nullptr, level_count, &err));
    set_role(problem.data, "outcome", problem.rewards, row_count, problem.arm_count);
    set_role(problem.data, "weight", problem.weights, row_count, 1);
    for (int feature = 0; feature < SEARCH_FEATURE_COUNT; feature++)
        list_splits(&problem, feature, feature == 2 ? level_count : 0);
    return problem;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is at most 3 */
static double enumerate_trees(const instance *problem, uint64_t rows, int depth)
{
    double best = -INFINITY;
    for (int arm = 0; arm < problem->arm_count; arm++) {
        double sum = 0;
        for (uint64_t rest = rows; rest; rest &= rest - 1) {
            int row = __builtin_ctzll(rest);
            sum += problem->weights[row] * problem->rewards[row * problem->arm_count + arm];
        }
        best = fmax(best, sum);
    }
    for (int i = 0; depth > 0 && i < problem->split_count; i++) {
        uint64_t left = rows & problem->splits[i], right = rows & ~left;
        if (__builtin_popcountll(left) >= problem->min_leaf &&
            __builtin_popcountll(right) >= problem->min_leaf)
            best = fmax(best, enumerate_trees(problem, left, depth - 1) +
                                  enumerate_trees(problem, right, depth - 1));
    }
    return best;
}

static double find_optimum(const instance *problem, int depth)
{
    return enumerate_trees(problem, UINT64_MAX >> (MAX_ROWS - problem->row_count), depth);
}

/* Returns the total reward of the fitted tree's actions, and checks its depth and leaf sizes. */
static double fit_and_evaluate(const instance *problem, int depth, const char *options)
{
    rtree_tree *tree = nullptr;
    rtree_table *nodes = nullptr;
    int32_t actions[MAX_ROWS];
    OK(rtree_tree_fit_policy(
        problem->data,
        parse_options("max_depth=%d min_leaf=%d %s", depth, problem->min_leaf, options), &tree,
        &err));
    OK(rtree_tree_nodes(defer_tree_free(tree), &nodes, &err));
    for (int64_t node = 0; node < rtree_table_rows(nodes); node++) {
        ck_assert_double_ge(GET_CELL(nodes, node, "count"), problem->min_leaf);
        ck_assert_double_le(GET_CELL(nodes, node, "depth"), depth);
    }
    rtree_table_free(nodes);
    OK(rtree_tree_predict_actions(tree,
                                  MATRIX(problem->x, problem->row_count, SEARCH_FEATURE_COUNT),
                                  nullptr, actions, MAX_ROWS, &err));
    double total = 0;
    for (int row = 0; row < problem->row_count; row++)
        total += problem->weights[row] * problem->rewards[row * problem->arm_count + actions[row]];
    return total;
}

START_TEST(test_depths_1_and_2_match_enumeration)
{
    instance problem = create_instance(_i, MAX_ROWS - _i % 7, 2 + _i % 5);
    for (int depth = 1; depth <= 2; depth++)
        ck_assert_double_eq_tol(fit_and_evaluate(&problem, depth, ""),
                                find_optimum(&problem, depth), 1e-10);
}

START_TEST(test_depth_3_matches_enumeration)
{
    instance problem = create_instance(_i, 30, 3);
    ck_assert_double_eq_tol(fit_and_evaluate(&problem, 3, ""), find_optimum(&problem, 3), 1e-10);
}

START_TEST(test_lookahead_lies_between_search_depth_and_optimum)
{
    instance problem = create_instance(2 * _i + 1, 30, 3);
    double total = fit_and_evaluate(&problem, 3, "search_depth=2");
    ck_assert_double_ge(total, find_optimum(&problem, 2) - 1e-10);
    ck_assert_double_le(total, find_optimum(&problem, 3) + 1e-10);
    ck_assert_double_ge(fit_and_evaluate(&problem, 5, ""), total - 1e-10);
}

START_TEST(test_one_split_on_many_levels_is_optimal)
{
    constexpr int LEVEL_COUNT = 40;
    constexpr int ROW_COUNT = 400;
    rt_random random = {7};
    double *x = doubles(ROW_COUNT), *rewards = uniforms(&random, INT64_C(2) * ROW_COUNT);
    double gains[LEVEL_COUNT] = {};
    for (int64_t row = 0; row < ROW_COUNT; row++) {
        x[row] = (double)(row % LEVEL_COUNT);
        gains[row % LEVEL_COUNT] += rewards[2 * row + 1] - rewards[2 * row];
    }
    rtree_data *data = create_data(x, ROW_COUNT, 1, x);
    OK(rtree_data_set_levels(data, 0, nullptr, LEVEL_COUNT, &err));
    set_role(data, "outcome", rewards, ROW_COUNT, 2);
    rtree_tree *tree = nullptr;
    FAILS(rtree_tree_fit_policy(data, nullptr, &tree, &err), RTREE_LIMIT_EXCEEDED, "split_points");
    OK(rtree_tree_fit_policy(data, parse_options(_i ? "max_depth=1" : "split_points=32"), &tree,
                             &err));
    int32_t actions[LEVEL_COUNT];
    OK(rtree_tree_predict_actions(defer_tree_free(tree), MATRIX(x, LEVEL_COUNT, 1), nullptr,
                                  actions, LEVEL_COUNT, &err));
    for (int level = 0; level < LEVEL_COUNT; level++)
        ck_assert_int_eq(actions[level], gains[level] > 0);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_depths_1_and_2_match_enumeration, 0, 60);
    tcase_add_loop_test(tests, test_depth_3_matches_enumeration, 0, 24);
    tcase_add_loop_test(tests, test_lookahead_lies_between_search_depth_and_optimum, 0, 6);
    tcase_add_loop_test(tests, test_one_split_on_many_levels_is_optimal, 0, 2);
}
