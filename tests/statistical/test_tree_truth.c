/* Single trees against known truth. Each bound has a margin of about three standard errors. */
#include "support/support.h"

static constexpr int FEATURE_COUNT = 3;
static constexpr int POINT_COUNT = 1000;

static const double TWO_PI = 6.283185307179586;

typedef double (*mean_function)(const double *x);

static double evaluate_zero(const double *x)
{
    (void)x;
    return 0;
}

static double evaluate_sine(const double *x)
{
    return sin(TWO_PI * x[0]);
}

static double evaluate_plane(const double *x)
{
    return 4 * x[0] + x[1];
}

typedef struct dataset {
    double *x, *y;
    rtree_data *data;
} dataset;

static dataset draw_dataset(rt_random *random, mean_function mean, int64_t row_count,
                            int64_t feature_count, double noise)
{
    dataset result = {uniforms(random, row_count * feature_count), doubles(row_count), nullptr};
    for (int64_t i = 0; i < row_count; i++)
        result.y[i] = mean(result.x + i * feature_count) + noise * normal(random);
    result.data = create_data(result.x, row_count, feature_count, result.y);
    return result;
}

static void free_tree(void *tree)
{
    rtree_tree_free(tree);
}

static rtree_tree *fit_tree(const rtree_data *data, const char *options)
{
    rtree_tree *tree = nullptr;
    OK(rtree_tree_fit(data, parse_options("%s", options), &tree, &err));
    defer_free(tree, free_tree);
    return tree;
}

/* Returns the mean squared error on the outcomes of `test`. */
static double compute_risk(const rtree_tree *tree, dataset test)
{
    double estimates[POINT_COUNT], sum = 0;
    rtree_matrix x =
        wrap_matrix(test.x, POINT_COUNT, rtree_schema_columns(rtree_tree_schema(tree)));
    OK(rtree_tree_predict(tree, &x, nullptr, estimates, nullptr, POINT_COUNT, &err));
    for (int i = 0; i < POINT_COUNT; i++)
        sum += (estimates[i] - test.y[i]) * (estimates[i] - test.y[i]) / POINT_COUNT;
    return sum;
}

typedef enum design : int {
    IID,
    WEIGHTS,
    PRECISIONS,
    CLUSTERS,
    LEVELS,
    DISCRETE,
    DESIGN_COUNT
} design;

/* Converts `sample`, which has unit noise, to the weighted, clustered, categorical or replicated
 * design `kind`. */
static void apply_design(rt_random *random, design kind, mean_function mean, dataset sample,
                         int64_t row_count)
{
    double *role = doubles(row_count), cluster_noise = 0, cluster_x = 0;
    for (int64_t i = 0; i < row_count; i++) {
        double *x = sample.x + i * FEATURE_COUNT, noise = sample.y[i] - mean(x);
        role[i] = kind == CLUSTERS ? floor((double)i / 10) : exp(normal(random));
        if (i % 10 == 0) {
            cluster_noise = normal(random);
            cluster_x = x[1];
        }
        x[1] = kind == CLUSTERS ? cluster_x : kind == LEVELS ? floor(100 * x[1]) : x[1];
        for (int j = 0; kind == DISCRETE && j < FEATURE_COUNT; j++)
            x[j] = floor(5 * x[j]) / 5;
        sample.y[i] = mean(x) + (kind == PRECISIONS ? noise / sqrt(role[i])
                                 : kind == CLUSTERS ? (noise + cluster_noise) / sqrt(2)
                                                    : noise);
    }
    set_role(sample.data, "outcome", sample.y, row_count, 1);
    if (kind == WEIGHTS || kind == PRECISIONS || kind == CLUSTERS)
        set_role(sample.data, kind == CLUSTERS ? "cluster" : "weight", role, row_count, 1);
    if (kind == LEVELS)
        OK(rtree_data_set_levels(sample.data, 1, nullptr, 100, &err));
}

START_TEST(test_default_pruning_rarely_splits_noise)
{
    constexpr int DRAW_COUNT = 200;
    constexpr int ROW_COUNT = 400;
    rt_random random = {1};
    int split_count = 0;
    for (int i = 0; i < DRAW_COUNT; i++) {
        dataset sample = draw_dataset(&random, evaluate_zero, ROW_COUNT, FEATURE_COUNT, 1);
        apply_design(&random, (design)_i, evaluate_zero, sample, ROW_COUNT);
        split_count += rtree_tree_leaves(fit_tree(sample.data, "seed=1")) > 1;
    }
    ck_assert_int_le(split_count, DRAW_COUNT * 7 / 100);
}
END_TEST

START_TEST(test_default_pruning_risk_is_close_to_cross_validation)
{
    constexpr int DRAW_COUNT = 25;
    constexpr int ROW_COUNT = 1000;
    rt_random random = {2};
    dataset test = draw_dataset(&random, evaluate_sine, POINT_COUNT, FEATURE_COUNT, 0);
    if (_i >= LEVELS)
        apply_design(&random, (design)_i, evaluate_sine, test, POINT_COUNT);
    double default_risk = 0, cv_risk = 0;
    for (int i = 0; i < DRAW_COUNT; i++) {
        dataset sample = draw_dataset(&random, evaluate_sine, ROW_COUNT, FEATURE_COUNT, 1);
        apply_design(&random, (design)_i, evaluate_sine, sample, ROW_COUNT);
        default_risk += compute_risk(fit_tree(sample.data, "seed=1"), test);
        cv_risk += compute_risk(fit_tree(sample.data, "prune=cv_min"), test);
    }
    ck_assert_double_lt(default_risk, 1.15 * cv_risk);
}
END_TEST

START_TEST(test_split_selection_does_not_favour_many_levels)
{
    constexpr int DRAW_COUNT = 200;
    constexpr int ROW_COUNT = 500;
    const int levels[] = {5, 50, 400};
    rt_random random = {3};
    int selected_count = 0;
    for (int i = 0; i < DRAW_COUNT; i++) {
        dataset sample = draw_dataset(&random, evaluate_zero, ROW_COUNT, 2, 1);
        for (int64_t row = 0; row < ROW_COUNT; row++)
            sample.x[2 * row + 1] = floor(levels[_i] * sample.x[2 * row + 1]);
        OK(rtree_data_set_levels(sample.data, 1, nullptr, levels[_i], &err));
        rtree_table *nodes = nullptr;
        OK(rtree_tree_nodes(fit_tree(sample.data, "prune=none max_depth=1"), &nodes, &err));
        selected_count += rtree_table_value(nodes, 0, "column") == 1;
        rtree_table_free(nodes);
    }
    ck_assert_int_lt(selected_count, DRAW_COUNT / 2);
}
END_TEST

/* A weak effect for each of the 512 patterns of three columns. */
static double evaluate_pattern_effect(const double *x)
{
    rt_random random = {rt_mix_bits((uint64_t)(x[0] + 8 * x[1] + 64 * x[2]))};
    return 0.5 * normal(&random);
}

static dataset draw_pattern_dataset(rt_random *random, int64_t row_count, double noise)
{
    dataset sample = draw_dataset(random, evaluate_zero, row_count, FEATURE_COUNT, noise);
    for (int64_t i = 0; i < row_count * FEATURE_COUNT; i++)
        sample.x[i] = floor(8 * sample.x[i]);
    for (int64_t i = 0; i < row_count; i++)
        sample.y[i] += evaluate_pattern_effect(sample.x + i * FEATURE_COUNT);
    set_role(sample.data, "outcome", sample.y, row_count, 1);
    return sample;
}

START_TEST(test_replicate_rule_keeps_weak_effects)
{
    rt_random random = {4};
    dataset sample = draw_pattern_dataset(&random, 5000, 1),
            test = draw_pattern_dataset(&random, POINT_COUNT, 0);
    const rtree_tree *tree = fit_tree(sample.data, "seed=1");
    ck_assert_int_gt(rtree_tree_leaves(tree), 400);
    ck_assert_double_lt(compute_risk(tree, test),
                        1.05 * compute_risk(fit_tree(sample.data, "prune=cv_min"), test));
}
END_TEST

START_TEST(test_replicate_rule_prunes_uninformative_splits)
{
    rt_random random = {8};
    dataset sample = draw_pattern_dataset(&random, 5000, 1);
    for (int64_t i = 0; i < 5000; i++)
        sample.y[i] = floor(sample.x[i * FEATURE_COUNT] / 2) + 0.01 * normal(&random);
    set_role(sample.data, "outcome", sample.y, 5000, 1);
    ck_assert_int_lt(rtree_tree_leaves(fit_tree(sample.data, "seed=1")), 8);
}
END_TEST

/* Counts the leaves whose 95% interval covers the mean of evaluate_plane over the leaf's box. */
static int count_covered(const rtree_tree *tree)
{
    int64_t leaves = rtree_tree_leaves(tree);
    double *from = doubles(leaves * FEATURE_COUNT), *to = doubles(leaves * FEATURE_COUNT);
    double *lower = doubles(leaves), *upper = doubles(leaves);
    OK(rtree_tree_boxes(tree, from, to, leaves * FEATURE_COUNT, &err));
    OK(rtree_tree_leaf_intervals(tree, 0.95, lower, upper, leaves, &err));
    int covered = 0;
    for (int64_t leaf = 0; leaf < leaves; leaf++) {
        double centre[FEATURE_COUNT];
        for (int j = 0; j < FEATURE_COUNT; j++)
            centre[j] =
                (fmax(from[leaf * FEATURE_COUNT + j], 0) + fmin(to[leaf * FEATURE_COUNT + j], 1)) /
                2;
        covered += lower[leaf] <= evaluate_plane(centre) && evaluate_plane(centre) <= upper[leaf];
    }
    return covered;
}

START_TEST(test_honest_intervals_cover_cell_means)
{
    constexpr int DRAW_COUNT = 300;
    constexpr int ROW_COUNT = 1000;
    const design designs[] = {IID, IID, PRECISIONS, CLUSTERS, IID};
    const char *const settings[] = {"honesty=1", "honesty=1 prune=none", "honesty=1", "honesty=1",
                                    "score=causal"};
    rt_random random = {5};
    double covered = 0, leaves = 0;
    for (int i = 0; i < DRAW_COUNT; i++) {
        dataset sample = draw_dataset(&random, evaluate_plane, ROW_COUNT, FEATURE_COUNT, 1);
        apply_design(&random, designs[_i], evaluate_plane, sample, ROW_COUNT);
        double *treatment = doubles(ROW_COUNT), *zeros = doubles(ROW_COUNT);
        for (int64_t row = 0; _i == 4 && row < ROW_COUNT; row++) {
            treatment[row] = rt_random_below(&random, 2) - 0.5;
            sample.y[row] += (treatment[row] - 1) * evaluate_plane(sample.x + row * FEATURE_COUNT);
        }
        set_role(sample.data, "outcome", sample.y, ROW_COUNT, 1);
        if (_i == 4) {
            set_role(sample.data, "treatment", treatment, ROW_COUNT, 1);
            set_role(sample.data, "outcome_fit", zeros, ROW_COUNT, 1);
            set_role(sample.data, "treatment_fit", zeros, ROW_COUNT, 1);
        }
        const rtree_tree *tree = fit_tree(sample.data, settings[_i]);
        covered += count_covered(tree);
        leaves += (double)rtree_tree_leaves(tree);
    }
    ck_assert_double_gt(leaves, 2 * DRAW_COUNT);
    ck_assert_double_eq_tol(covered / leaves, 0.95, 0.02);
}
END_TEST

START_TEST(test_optimal_partition_of_sine_matches_formula)
{
    constexpr int DRAW_COUNT = 20;
    rt_random random = {6};
    dataset test = draw_dataset(&random, evaluate_sine, POINT_COUNT, 1, 0);
    double optimal = 0, greedy = 0, cells = 0;
    for (int i = 0; i < DRAW_COUNT; i++) {
        const rtree_data *data = draw_dataset(&random, evaluate_sine, 2000, 1, 0.5).data;
        const rtree_tree *tree = fit_tree(data, "partition=optimal");
        cells += (double)rtree_tree_leaves(tree) / DRAW_COUNT;
        optimal += compute_risk(tree, test) / DRAW_COUNT;
        greedy += compute_risk(fit_tree(data, "seed=1"), test) / DRAW_COUNT;
    }
    ck_assert_double_eq_tol(cells, 27, 2);
    ck_assert_double_eq_tol(optimal, 0.00501, 0.0008);
    ck_assert_double_lt(optimal, 0.6 * greedy);
}
END_TEST

START_TEST(test_optimal_partition_ignores_irrelevant_features)
{
    constexpr int ROW_COUNT = 20000;
    rt_random random = {7};
    int64_t feature_count = 2 + _i;
    const rtree_tree *tree =
        fit_tree(draw_dataset(&random, evaluate_plane, ROW_COUNT, feature_count, 1).data,
                 "partition=optimal");
    double increment = pow(6.0 * 4 / ROW_COUNT, 0.25), cells = 4 / increment / increment,
           excess = 4 * increment * increment / 12;
    ck_assert_double_eq_tol((double)rtree_tree_leaves(tree), cells, 0.2 * cells);
    ck_assert_double_eq_tol(
        compute_risk(tree, draw_dataset(&random, evaluate_plane, POINT_COUNT, feature_count, 0)),
        excess, 0.3 * excess);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_default_pruning_rarely_splits_noise, 0, DESIGN_COUNT);
    tcase_add_loop_test(tests, test_default_pruning_risk_is_close_to_cross_validation, 0,
                        DESIGN_COUNT);
    tcase_add_loop_test(tests, test_split_selection_does_not_favour_many_levels, 0, 3);
    tcase_add_test(tests, test_replicate_rule_keeps_weak_effects);
    tcase_add_test(tests, test_replicate_rule_prunes_uninformative_splits);
    tcase_add_loop_test(tests, test_honest_intervals_cover_cell_means, 0, 5);
    tcase_add_test(tests, test_optimal_partition_of_sine_matches_formula);
    tcase_add_loop_test(tests, test_optimal_partition_ignores_irrelevant_features, 0, 3);
}
