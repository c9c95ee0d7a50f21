/* Rewards, policy values and cross-fitting. */
#include "unit/policy/experiments.h"

static const double COSTS[ARM_COUNT - 1] = {0.25, 0.5};

static rtree_table *estimate_value(const experiment *source, const double *actions,
                                   int64_t policy_count, const char *covariance)
{
    rtree_table *table = nullptr;
    OK(rtree_forest_estimate_policy_value(
        nullptr, source->data, MATRIX(actions, source->row_count, policy_count), nullptr,
        parse_options("score=multi_arm covariance=%s", covariance), &table, &err));
    return defer_table_free(table);
}

static rtree_table *learn_policy(const rtree_data *data, const rtree_matrix *costs,
                                 const char *options, rtree_tree **tree)
{
    rtree_table *table = nullptr;
    OK(rtree_forest_learn_policy(nullptr, data, costs, parse_options("score=multi_arm %s", options),
                                 &table, tree, &err));
    defer_tree_free(*tree);
    return defer_table_free(table);
}

START_TEST(test_rewards_match_textbook_formula)
{
    experiment source = create_experiment(1, 200);
    double *subset = doubles(source.row_count);
    for (int64_t row = 1; row < source.row_count; row++)
        subset[row] = 1;
    set_role(source.data, "subset", subset, source.row_count, 1);
    rtree_table *table = nullptr;
    OK(rtree_forest_compute_rewards(nullptr, source.data, MATRIX(COSTS, 1, 2),
                                    parse_options("score=multi_arm"), &table, &err));
    const double *rewards = rtree_table_values(defer_table_free(table));
    ck_assert_double_nan(rewards[0]);
    for (int64_t i = ARM_COUNT; i < source.row_count * ARM_COUNT; i++)
        ck_assert_double_eq_tol(
            rewards[i], source.rewards[i] - (i % ARM_COUNT ? COSTS[i % ARM_COUNT - 1] : 0), 1e-12);
}

START_TEST(test_rewards_compare_the_two_values_of_a_binary_treatment)
{
    /* The doses are 2 and 5, each with probability 1/2, and the means are 1 and 7. */
    const double x[] = {0, 1, 2, 3}, doses[] = {2, 5, 2, 5}, outcome[] = {1.5, 6, 1, 7};
    const double expected[] = {2, 7, 1, 5, 1, 7, 1, 7};
    rtree_data *data = create_data(x, 4, 1, outcome);
    set_role(data, "treatment", doses, 4, 1);
    set_role(data, "treatment_fit", (double[]){3.5, 3.5, 3.5, 3.5}, 4, 1);
    set_role(data, "outcome_fit", (double[]){4, 4, 4, 4}, 4, 1);
    set_role(data, "effect_fit", (double[]){2, 2, 2, 2}, 4, 1);
    rtree_table *table = nullptr;
    OK(rtree_forest_compute_rewards(nullptr, data, nullptr, nullptr, &table, &err));
    defer_table_free(table);
    for (int i = 0; i < 8; i++)
        ck_assert_double_eq_tol(rtree_table_values(table)[i], expected[i], 1e-12);
}

START_TEST(test_constant_policy_matches_average_effect_with_weights_and_clusters)
{
    experiment source = create_experiment(2, 600);
    rt_random random = {5};
    double *clusters = doubles(source.row_count), *actions = doubles(2 * source.row_count);
    for (int64_t row = 0; row < source.row_count; row++) {
        clusters[row] = rt_random_below(&random, 40);
        actions[2 * row] = 2;
        actions[2 * row + 1] = 1;
    }
    set_role(source.data, "cluster", clusters, source.row_count, 1);
    set_role(source.data, "weight", uniforms(&random, source.row_count), source.row_count, 1);
    double effects[2], std_errors[2];
    /* hc1 uses no leverages, which a policy's value takes from all rows, and an average from an
     * arm. */
    OK(rtree_forest_average_effect(nullptr, source.data,
                                   parse_options("score=multi_arm covariance=hc1"), effects,
                                   std_errors, 2, &err));
    rtree_table *table = estimate_value(&source, actions, 2, "hc1");
    ck_assert_str_eq(rtree_table_row_name(table, 1), "policy - no one");
    ck_assert_double_eq_tol(GET_CELL(table, 1, "estimate"), effects[1], 1e-12);
    ck_assert_double_eq_tol(GET_CELL(table, 1, "std_error"), std_errors[1], 1e-12);
    ck_assert_double_eq_tol(GET_CELL(table, 2, "estimate"), effects[1] - effects[0], 1e-12);
    ck_assert_double_eq(GET_CELL(table, 3, "estimate"), 0);
    ck_assert_double_eq(GET_CELL(table, 3, "disagreement"), 0);
    ck_assert_double_eq(GET_CELL(table, 4, "std_error"), GET_CELL(table, 2, "std_error"));
}

START_TEST(test_value_of_known_policy_is_near_truth)
{
    /* Arm 2 where x1 > 1/2 gains 1/4. The gain's variance is 5/48 plus that of the noise terms. */
    experiment source = create_experiment(3, 20000);
    double *actions = doubles(source.row_count);
    for (int64_t row = 0; row < source.row_count; row++)
        actions[row] = source.x[row * FEATURE_COUNT + 1] > 0.5 ? 2 : 0;
    rtree_table *table = estimate_value(&source, actions, 1, "hc3");
    double std_error = sqrt((5.0 / 48 + (1 / 0.3 + 5 * log(5.0 / 3)) / 2) / 20000);
    ck_assert_double_eq_tol(GET_CELL(table, 0, "estimate"), 0.75, 3 * std_error);
    ck_assert_double_eq_tol(GET_CELL(table, 1, "estimate"), 0.25, 3 * std_error);
    ck_assert_double_eq_tol(GET_CELL(table, 1, "std_error"), std_error, 0.03 * std_error);
    ck_assert_double_eq_tol(GET_CELL(table, 1, "disagreement"), 0.5, 0.01);
}

START_TEST(test_learned_policy_has_near_optimal_value)
{
    /* The best depth-2 tree gains 0.40, and the best of all policies 5/12. */
    experiment source = create_experiment(4, 20000);
    rtree_tree *tree = nullptr;
    rtree_table *table = learn_policy(source.data, nullptr, "split_points=20", &tree);
    ck_assert_double_eq_tol(GET_CELL(table, 1, "estimate"), 0.39, 0.05);
    int32_t actions[3];
    OK(rtree_tree_predict_actions(tree, MATRIX(((double[]){0.1, 0.1, 0.9, 0.1, 0.1, 0.9}), 3, 2),
                                  nullptr, actions, 3, &err));
    for (int arm = 0; arm < ARM_COUNT; arm++)
        ck_assert_int_eq(actions[arm], arm);
}

START_TEST(test_cross_fitting_has_no_optimism_with_duplicated_clusters)
{
    /* The cost cancels the effect, so every policy gains 0. Each row has a copy in its cluster,
     * which would leak its noise if folds ignored clusters. */
    constexpr int REPLICATE_COUNT = 30;
    constexpr int64_t CLUSTER_COUNT = 100;
    double sum = 0, variance = 0;
    for (int seed = 0; seed < REPLICATE_COUNT; seed++) {
        rt_random random = {(uint64_t)seed};
        double *x = doubles(2 * CLUSTER_COUNT), *outcome = doubles(2 * CLUSTER_COUNT);
        double *arm = doubles(2 * CLUSTER_COUNT), *halves = doubles(2 * CLUSTER_COUNT);
        double *clusters = doubles(2 * CLUSTER_COUNT);
        for (int64_t row = 0; row < 2 * CLUSTER_COUNT; row += 2) {
            x[row] = x[row + 1] = clusters[row] = clusters[row + 1] = (double)row;
            arm[row] = arm[row + 1] = rt_random_below(&random, 2);
            outcome[row] = outcome[row + 1] = arm[row] - 0.5 + normal(&random);
            halves[row] = halves[row + 1] = 0.5;
        }
        rtree_data *data = create_data(x, 2 * CLUSTER_COUNT, 1, outcome);
        set_role(data, "treatment", arm, 2 * CLUSTER_COUNT, 1);
        set_role(data, "cluster", clusters, 2 * CLUSTER_COUNT, 1);
        set_role(data, "treatment_fit", halves, 2 * CLUSTER_COUNT, 1);
        set_role(data, "outcome_fit", doubles(2 * CLUSTER_COUNT), 2 * CLUSTER_COUNT, 1);
        set_role(data, "effect_fit", doubles(2 * CLUSTER_COUNT), 2 * CLUSTER_COUNT, 1);
        rtree_tree *tree = nullptr;
        rtree_table *table = learn_policy(data, MATRIX((double[]){1}, 1, 1), "max_depth=5", &tree);
        sum += GET_CELL(table, 1, "estimate");
        variance += pow(GET_CELL(table, 1, "std_error"), 2);
    }
    ck_assert_double_eq_tol(sum, 0, 3 * sqrt(variance));
    /* Treating half of the clusters, whose gains have variance 4, gives a variance of 0.02. Two
     * unrelated trees disagree on half of the clusters, which adds 3/4 of that. */
    ck_assert_double_eq_tol(sqrt(variance / REPLICATE_COUNT), sqrt(0.035), 0.02);
}

START_TEST(test_invalid_input_sets_error_message)
{
    experiment source = create_experiment(5, 100);
    rtree_options *options = parse_options("score=multi_arm");
    rtree_table *table = nullptr;
    rtree_tree *tree = nullptr;
    const double invalid_actions[] = {3, -1, 0.5, NAN};
    for (int i = 0; i < 4; i++)
        FAILS(rtree_forest_estimate_policy_value(
                  nullptr, source.data,
                  &(rtree_matrix){&invalid_actions[i], 100, 1, 0, 1, RTREE_FLOAT64}, nullptr,
                  options, &table, &err),
              RTREE_INVALID_DATA, "actions in row 0");
    FAILS(rtree_forest_compute_rewards(nullptr, source.data, MATRIX(source.rewards, 100, 3),
                                       options, &table, &err),
          RTREE_INVALID_DATA, "costs has shape (100, 3)");
    FAILS(rtree_forest_compute_rewards(nullptr, source.data, MATRIX((double[]){NAN}, 1, 1), options,
                                       &table, &err),
          RTREE_INVALID_DATA, "costs in row 0");
    FAILS(rtree_forest_learn_policy(nullptr, source.data, nullptr,
                                    parse_options("score=multi_arm population=overlap"), &table,
                                    &tree, &err),
          RTREE_UNSUPPORTED, "population");
    FAILS(rtree_forest_learn_policy(nullptr, source.data, nullptr,
                                    parse_options("score=multi_arm max_search_steps=1000"), &table,
                                    &tree, &err),
          RTREE_LIMIT_EXCEEDED, "folds");
    set_role(source.data, "treatment", source.x, 100, 2);
    FAILS(rtree_forest_compute_rewards(nullptr, source.data, nullptr, nullptr, &table, &err),
          RTREE_UNSUPPORTED, "continuous");
    ck_assert_ptr_null(table);
    ck_assert_ptr_null(tree);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_rewards_match_textbook_formula);
    tcase_add_test(tests, test_rewards_compare_the_two_values_of_a_binary_treatment);
    tcase_add_test(tests, test_constant_policy_matches_average_effect_with_weights_and_clusters);
    tcase_add_test(tests, test_value_of_known_policy_is_near_truth);
    tcase_add_test(tests, test_learned_policy_has_near_optimal_value);
    tcase_add_test(tests, test_cross_fitting_has_no_optimism_with_duplicated_clusters);
    tcase_add_test(tests, test_invalid_input_sets_error_message);
}
