/* Properties of a random forest's subsamples and trees. */
#include "fixtures.h"
#include "forest/forest.h"
#include "support/reference_traversal.h"

struct redrawn_subsample {
    rt_arena arena;
    rt_sample sample;
    rt_draw draw;
};

static void redraw_subsample(const rtree_forest *forest, const rtree_data *data, int64_t estimator,
                             struct redrawn_subsample *drawn)
{
    *drawn = (struct redrawn_subsample){};
    OK(rt_forest_get_training_sample(forest, data, &drawn->arena, &drawn->sample, &err));
    drawn->draw = rt_draw_create(&forest->sampling, &drawn->sample, &drawn->arena);
    rt_draw_subsample(&forest->sampling, &drawn->sample, nullptr, estimator, &drawn->draw);
}

static rtree_data *create_step_dataset(step_data step)
{
    return create_data(step.x, STEP_ROWS, STEP_COLUMNS, step.y);
}

START_TEST(test_sample_units_is_uniform_over_subsets)
{
    enum { DRAWS = 20000, SUBSETS = 20 };
    const uint64_t from = 0xed; /* six units of eight */
    int counts[256] = {};
    rt_random random = rt_random_create_stream(1, "subsets", 0);
    for (int i = 0; i < DRAWS; i++) {
        uint64_t set = 0;
        rt_sample_units(&from, 8, 6, 3, &random, &set);
        counts[set]++;
    }
    double chi_square = 0, expected = (double)DRAWS / SUBSETS;
    for (unsigned set = 0; set < 256; set++)
        if (__builtin_popcount(set) == 3 && (set & ~from) == 0)
            chi_square += pow(counts[set] - expected, 2) / expected;
        else
            ck_assert_int_eq(counts[set], 0);
    ck_assert_double_lt(chi_square, 43.8); /* the 0.999 quantile on 19 degrees of freedom */
}
END_TEST

START_TEST(test_consecutive_seeds_draw_independent_bags)
{
    enum { UNITS = 4096, WORDS = UNITS / 64, GROUPS = 8 };
    uint64_t bags[2][GROUPS][WORDS];
    for (int seed = 0; seed < 2; seed++) {
        rt_sampling sampling;
        rt_forest_params params = rt_parse_forest_params(parse_options("seed=%d", seed + 1));
        OK(rt_sampling_create(&params, UNITS, &sampling, &err));
        for (int group = 0; group < GROUPS; group++)
            rt_draw_bag(&sampling, group, bags[seed][group]);
    }
    for (int pair = 0; pair < GROUPS * GROUPS; pair++) {
        int shared = 0;
        for (int word = 0; word < WORDS; word++)
            shared +=
                __builtin_popcountll(bags[0][pair / GROUPS][word] & bags[1][pair % GROUPS][word]);
        ck_assert_int_lt(abs(shared - UNITS / 4), 64); /* the standard deviation is 16 */
    }
}
END_TEST

START_TEST(test_clusters_are_sampled_and_excluded_whole)
{
    rtree_data *data = create_step_dataset(create_step_data(1));
    double *cluster = doubles(STEP_ROWS);
    for (int i = 0; i < STEP_ROWS; i++)
        cluster[i] = i * i % 61 * 0.5;
    set_role(data, "cluster", cluster, STEP_ROWS, 1);
    rtree_forest *forest = fit_random_forest(data, "trees=60");
    struct redrawn_subsample drawn;
    redraw_subsample(forest, data, 3, &drawn);
    int *side = (int *)doubles(STEP_ROWS), violation_count = 0;
    for (int64_t i = 0; i < drawn.draw.splitting_count; i++)
        side[drawn.draw.splitting_rows[i]] += 1;
    for (int64_t i = 0; i < drawn.draw.estimation_count; i++)
        side[drawn.draw.estimation_rows[i]] += 2;
    for (int i = 0; i < STEP_ROWS * STEP_ROWS; i++)
        violation_count +=
            side[i / STEP_ROWS] == 3 || (cluster[i / STEP_ROWS] == cluster[i % STEP_ROWS] &&
                                         side[i / STEP_ROWS] != side[i % STEP_ROWS]);
    rtree_weights *weights = nullptr;
    OK(rtree_forest_weights(forest, data, nullptr, nullptr, &weights, &err));
    const int64_t *offsets = rtree_weights_offsets(weights);
    for (int row = 0; row < STEP_ROWS; row++)
        for (int64_t k = offsets[row]; k < offsets[row + 1]; k++)
            violation_count += cluster[rtree_weights_indices(weights)[k]] == cluster[row];
    ck_assert(violation_count == 0 && offsets[STEP_ROWS] > STEP_ROWS);
    rtree_weights_free(weights);
    rt_arena_free(&drawn.arena);
}
END_TEST

START_TEST(test_equalize_clusters_gives_mean_of_cluster_means)
{
    double x[5] = {}, y[] = {1, 2, 3, 4, 10}, cluster[] = {7, 7, 7, 7, -1};
    rtree_data *data = create_data(x, 5, 1, y);
    set_role(data, "cluster", cluster, 5, 1);
    rtree_forest *forest =
        fit_random_forest(data, "trees=1 honesty=0 sample_fraction=1 equalize_clusters=1");
    ck_assert_double_eq_tol(predict_at(forest, x, 1).estimates[0], 6.25, 1e-14);
}
END_TEST

START_TEST(test_splits_ignore_estimation_outcomes)
{
    const char *settings = _i ? "trees=2 regular_leaf=4" : "trees=2";
    step_data step = create_step_data(2);
    rtree_data *data = create_step_dataset(step);
    rtree_forest *forest = fit_random_forest(data, settings);
    struct redrawn_subsample drawn;
    redraw_subsample(forest, data, 0, &drawn);
    for (int64_t i = 0; i < drawn.draw.estimation_count; i++)
        step.y[drawn.draw.estimation_rows[i]] *= -3;
    const rt_tree_structure
        *a = &forest->trees[0].structure,
        *b = &fit_random_forest(create_step_dataset(step), settings)->trees[0].structure;
    ck_assert(a->split_count == b->split_count && a->split_count > 10);
    for (int32_t i = 0; i < a->split_count; i++)
        ck_assert(a->splits[i].threshold == b->splits[i].threshold);
    rt_arena_free(&drawn.arena);
}
END_TEST

/* The estimation rows under each split and leaf. Leaves come after the splits. */
static int *count_rows(const rt_tree_structure *tree, const double *x, const rt_draw *draw)
{
    int *counts = (int *)doubles(tree->split_count + 1);
    for (int64_t i = 0; i < draw->estimation_count; i++)
        counts[tree->split_count +
               find_reference_leaf(tree, x + (int64_t)draw->estimation_rows[i] * STEP_COLUMNS)]++;
    for (int32_t i = tree->split_count - 1; i >= 0; i--)
        for (int side = 0; side < 2; side++)
            counts[i] += counts[rt_get_child_index(tree, i, side)];
    return counts;
}

START_TEST(test_regular_leaf_gives_k_to_2k_minus_1_rows)
{
    static const char *const cases[] = {"score=mean", "score=quantile", "criterion=exact",
                                        "score=quantile criterion=exact"};
    char settings[200];
    (void)snprintf(settings, sizeof settings,
                   "trees=6 sample_exponent=0.85 regular_leaf=3 min_child_fraction=0.2 mtry=1 %s",
                   cases[_i]);
    step_data step = create_step_data(3);
    for (int64_t i = 0; i < STEP_ROWS; i++)
        step.x[i * STEP_COLUMNS + 2] = step.x[i * STEP_COLUMNS + 2] > 0.5;
    rtree_data *data = create_step_dataset(step);
    rtree_forest *forest = fit_random_forest(data, settings);
    for (int estimator = 0; estimator < 6; estimator++) {
        struct redrawn_subsample drawn;
        redraw_subsample(forest, data, estimator, &drawn);
        ck_assert_int_eq(drawn.draw.splitting_count + drawn.draw.estimation_count,
                         196); /* 500^0.85 */
        const rt_tree_structure *tree = &forest->trees[estimator].structure;
        const int *counts = count_rows(tree, step.x, &drawn.draw);
        for (int32_t leaf = 0; leaf <= tree->split_count; leaf++)
            ck_assert(counts[tree->split_count + leaf] >= 3 &&
                      counts[tree->split_count + leaf] <= 5);
        for (int32_t i = 0; i < 2 * tree->split_count; i++)
            ck_assert(5 * counts[rt_get_child_index(tree, i / 2, i % 2)] >= counts[i / 2]);
        rt_arena_free(&drawn.arena);
    }
}
END_TEST

/* Feature 0 has the signal, so another feature splits the root only if feature 0 is not a
 * candidate. */
START_TEST(test_feature_sampling_matches_probabilities)
{
    static const struct {
        const char *settings;
        double share; /* of the roots that split column 1 */
    } cases[] = {
        {"mtry=1000 min_column_probability=0.2", 0.2},
        {"mtry=1", 0.2759}, /* P(1 column) / 3 + P(2 columns) / 6, for Poisson(1) held to 1 to 3 */
        {"mtry=1 column_weights=3,1,0", 0.1094}, /* 1/4 (1/4 + 3/4 x 1/4) */
    };
    char settings[100];
    (void)snprintf(settings, sizeof settings, "trees=4000 max_depth=1 honesty=0 %s",
                   cases[_i].settings);
    rtree_forest *forest = fit_random_forest(create_step_dataset(create_step_data(4)), settings);
    double share = 0;
    for (int tree = 0; tree < 4000; tree++) {
        int32_t column = forest->trees[tree].structure.splits[0].feature;
        share += (column != 0) / (_i == 2 ? 4000.0 : 8000.0);
        ck_assert(column != 2 || _i != 2);
    }
    ck_assert_double_eq_tol(share, cases[_i].share, 0.015);
}
END_TEST

START_TEST(test_model_is_independent_of_simd_and_thread_count)
{
    static const char *const paths[] = {"portable", "avx2", "avx512"};
    step_data step = create_step_data(5);
    for (int64_t i = 0; i < STEP_ROWS; i += 7)
        step.x[i * STEP_COLUMNS + 1] = NAN;
    rtree_data *data = create_step_dataset(step);
    rtree_forest *first = fit_random_forest(data, "trees=300 threads=1");
    prediction expected = predict_out_of_bag(first, data);
    set_simd_limit(paths[_i]);
    ck_assert(_i > 0 || strcmp(rtree_simd_name(), "portable") == 0);
    rtree_forest *other = fit_random_forest(data, "trees=300 threads=3");
    prediction actual = predict_out_of_bag(other, data);
    set_simd_limit("");
    ck_assert(is_same_forest(first, other));
    ck_assert_mem_eq(actual.estimates, expected.estimates, STEP_ROWS * sizeof(double));
    ck_assert_mem_eq(actual.std_errors, expected.std_errors, STEP_ROWS * sizeof(double));
}
END_TEST

START_TEST(test_prediction_is_independent_of_batch_size)
{
    step_data step = create_step_data(6);
    rtree_forest *forest = fit_random_forest(
        create_step_dataset(step), _i ? "trees=300 score=quantile quantiles=0.5" : "trees=300");
    prediction batch = predict_at(forest, step.x, STEP_ROWS);
    for (int64_t row = 0; row < STEP_ROWS; row += 37) {
        prediction alone = predict_at(forest, step.x + row * STEP_COLUMNS, 1);
        ck_assert(alone.estimates[0] == batch.estimates[row] &&
                  alone.std_errors[0] == batch.std_errors[row]);
    }
}
END_TEST

START_TEST(test_monte_carlo_error_matches_variance_over_seeds)
{
    enum { SEEDS = 60, POINTS = 40 };
    step_data step = create_step_data(7);
    rtree_data *data = create_step_dataset(step);
    double sums[POINTS] = {}, squares = 0, reported_variance = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        char settings[40];
        (void)snprintf(settings, sizeof settings, "trees=40 seed=%d", seed);
        prediction actual = predict_at(fit_random_forest(data, settings), step.x, POINTS);
        for (int i = 0; i < POINTS; i++) {
            sums[i] += actual.estimates[i];
            squares += pow(actual.estimates[i], 2);
            reported_variance += pow(actual.monte_carlo[i], 2) / SEEDS;
        }
    }
    for (int i = 0; i < POINTS; i++)
        squares -= sums[i] * sums[i] / SEEDS;
    ck_assert_double_eq_tol(reported_variance / (squares / (SEEDS - 1)), 1, 0.15);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_sample_units_is_uniform_over_subsets);
    tcase_add_test(tests, test_consecutive_seeds_draw_independent_bags);
    tcase_add_test(tests, test_clusters_are_sampled_and_excluded_whole);
    tcase_add_test(tests, test_equalize_clusters_gives_mean_of_cluster_means);
    tcase_add_loop_test(tests, test_splits_ignore_estimation_outcomes, 0, 2);
    tcase_add_loop_test(tests, test_regular_leaf_gives_k_to_2k_minus_1_rows, 0, 4);
    tcase_add_loop_test(tests, test_feature_sampling_matches_probabilities, 0, 3);
    tcase_add_loop_test(tests, test_model_is_independent_of_simd_and_thread_count, 0, 3);
    tcase_add_loop_test(tests, test_prediction_is_independent_of_batch_size, 0, 2);
    tcase_add_test(tests, test_monte_carlo_error_matches_variance_over_seeds);
}
