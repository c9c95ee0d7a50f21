/* Binning and the histogram splitter, against naive references. */
#include "support/reference_traversal.h"
#include "support/support.h"
#include "tree/histogram_builder.h"

enum { FEATURE_COUNT = 4, CATEGORICAL_FEATURE = 3, LEVEL_COUNT = 200, MAX_LEAVES = 24 };

typedef struct histogram_fixture {
    rt_arena arena;
    rt_random random;
    int64_t row_count;
    double *x;
    float *gradients, *hessians;
    int32_t *rows;
    rt_sample sample;
    rt_bins bins;
} histogram_fixture;

static void free_fixture(void *pointer)
{
    rt_arena_free(&((histogram_fixture *)pointer)->arena);
    free(pointer);
}

/* Feature 0 is continuous, 1 has ties and missing values, 2 is lognormal and 3 is categorical. */
static histogram_fixture *create_fixture(uint64_t seed, int64_t row_count)
{
    histogram_fixture *fixture = calloc(1, sizeof *fixture);
    ck_assert_ptr_nonnull(fixture);
    defer_free(fixture, free_fixture);
    fixture->random = rt_random_create_stream(seed, "histogram test", 0);
    fixture->row_count = row_count;
    fixture->x = uniforms(&fixture->random, row_count * FEATURE_COUNT);
    fixture->gradients = RT_NEW(&fixture->arena, float, row_count);
    fixture->hessians = RT_NEW(&fixture->arena, float, row_count);
    fixture->rows = RT_NEW(&fixture->arena, int32_t, row_count);
    for (int32_t row = 0; row < row_count; row++) {
        double *x = fixture->x + (int64_t)row * FEATURE_COUNT;
        x[1] = x[1] < 0.2 ? NAN : floor(12 * x[1]);
        x[2] = exp(3 * normal(&fixture->random));
        x[3] = x[3] < 0.05 ? NAN : floor(LEVEL_COUNT * x[3] * x[3]);
        fixture->rows[row] = row;
        fixture->hessians[row] = (float)(0.5 + rt_random_uniform(&fixture->random));
        fixture->gradients[row] = (float)normal(&fixture->random);
    }
    return fixture;
}

static void create_bins(histogram_fixture *fixture)
{
    rtree_data *data = create_data(fixture->x, fixture->row_count, FEATURE_COUNT, nullptr);
    data->schema.features[CATEGORICAL_FEATURE].level_count = LEVEL_COUNT;
    OK(rt_sample_create(data, nullptr, &fixture->arena, &fixture->sample, &err));
    OK(rt_bins_create(data, &fixture->sample, fixture->gradients, nullptr,
                      (rt_execution){.max_threads = 1}, &fixture->arena, &fixture->bins, &err));
}

/* Builds a tree on the features [begin, end). */
static rt_bin_tree build_tree(histogram_fixture *fixture, int32_t begin, int32_t end,
                              rt_histogram_tree_params params)
{
    rt_random random = rt_random_create_stream(1, "histogram tree", 0);
    rt_histogram_builder *builder = rt_histogram_builder_create(
        &fixture->bins, fixture->row_count, 1, MAX_LEAVES, FEATURE_COUNT, &fixture->arena);
    for (int32_t feature = begin; feature < end; feature++)
        rt_histogram_builder_add_feature(builder, feature, 0, 1, &random);
    rt_tree_gradients gradients = {fixture->rows, fixture->row_count, fixture->gradients,
                                   fixture->hessians};
    return rt_build_histogram_tree(builder, &params, gradients, &random);
}

/* Returns the gain of `split` among the rows with is_in_node set. */
static double compute_reference_gain(const histogram_fixture *fixture, const bool *is_in_node,
                                     const rt_bin_split *split)
{
    double gradients[2] = {}, hessians[2] = {};
    for (int64_t row = 0; row < fixture->row_count; row++) {
        int side = rt_bin_goes_right(split, fixture->bins.features[split->feature].row_bins[row]);
        gradients[side] += is_in_node[row] ? fixture->gradients[row] : 0;
        hessians[side] += is_in_node[row] ? fixture->hessians[row] : 0;
    }
    if (hessians[0] == 0 || hessians[1] == 0)
        return 0;
    double gap = gradients[0] / hessians[0] - gradients[1] / hessians[1];
    return gap * gap * hessians[0] * hessians[1] / (hessians[0] + hessians[1]);
}

static double find_reference_gain(const histogram_fixture *fixture, const bool *is_in_node)
{
    double best = 0;
    for (int32_t feature = 0; feature < CATEGORICAL_FEATURE; feature++)
        for (int32_t i = 2; i < 2 * fixture->bins.features[feature].bin_count; i++) {
            rt_bin_split split = {
                .feature = feature, .threshold = (uint8_t)(i / 2), .missing_right = i % 2};
            best = fmax(best, compute_reference_gain(fixture, is_in_node, &split));
        }
    return best;
}

/* This covers the subtracted histograms too, since every node below the root has one or is the
 * sibling of one. */
START_TEST(test_every_numeric_split_has_the_largest_gain)
{
    enum { ROWS = 400 };
    histogram_fixture *fixture = create_fixture((uint64_t)_i, ROWS);
    create_bins(fixture);
    for (int32_t j = 0; j < CATEGORICAL_FEATURE; j++) {
        rt_binned_feature *feature = &fixture->bins.features[j];
        feature->variant_count = 1;
        feature->variants[0] = (rt_coarse_bins){feature->bin_count, 1, 0, feature->row_bins};
    }
    rt_bin_tree tree = build_tree(
        fixture, 0, CATEGORICAL_FEATURE,
        (rt_histogram_tree_params){.max_leaves = MAX_LEAVES, .max_depth = 8, .min_leaf = 1});
    ck_assert_int_ge(tree.split_count, MAX_LEAVES / 2);
    uint8_t leaves[ROWS] = {};
    for (int32_t s = 0; s < tree.split_count; s++) {
        const rt_bin_split *split = &tree.splits[s];
        bool is_in_node[ROWS];
        for (int64_t row = 0; row < ROWS; row++) {
            is_in_node[row] = leaves[row] == split->leaf;
            if (is_in_node[row] &&
                rt_bin_goes_right(split, fixture->bins.features[split->feature].row_bins[row]))
                leaves[row] = (uint8_t)(s + 1);
        }
        double expected = find_reference_gain(fixture, is_in_node);
        ck_assert_double_eq_tol(compute_reference_gain(fixture, is_in_node, split), expected,
                                2e-3 * expected);
    }
    ck_assert_mem_eq(tree.row_leaves, leaves, ROWS);
}
END_TEST

START_TEST(test_converted_tree_keeps_leaves_and_min_leaf)
{
    constexpr int64_t min_leaf = 7;
    histogram_fixture *fixture = create_fixture((uint64_t)_i, 300 + 777 * (int64_t)_i);
    create_bins(fixture);
    rt_bin_tree tree = build_tree(
        fixture, 0, FEATURE_COUNT,
        (rt_histogram_tree_params){.max_leaves = MAX_LEAVES, .max_depth = 8, .min_leaf = min_leaf});
    int32_t new_leaves[MAX_LEAVES], leaf_sizes[MAX_LEAVES] = {};
    rt_tree_structure structure =
        rt_convert_bin_tree(&fixture->bins, tree, &fixture->arena, new_leaves);
    ck_assert_int_gt(structure.level_count, 0);
    for (int64_t row = 0; row < fixture->row_count; row++) {
        ck_assert_int_eq(find_reference_leaf(&structure, fixture->x + row * FEATURE_COUNT),
                         new_leaves[tree.row_leaves[row]]);
        leaf_sizes[tree.row_leaves[row]]++;
    }
    for (int32_t leaf = 0; leaf <= tree.split_count; leaf++)
        ck_assert_int_ge(leaf_sizes[leaf], min_leaf);
}
END_TEST

START_TEST(test_tree_is_independent_of_instruction_set)
{
    histogram_fixture *fixture = create_fixture((uint64_t)_i, 1001);
    create_bins(fixture);
    rt_histogram_tree_params params = {.max_leaves = MAX_LEAVES,
                                       .max_depth = 8,
                                       .min_leaf = 2,
                                       .l2_penalty = 1,
                                       .random_strength = 2};
    rt_bin_tree expected = build_tree(fixture, 0, FEATURE_COUNT, params);
    for (int i = 0; i < 2; i++) {
        set_simd_limit(i ? "avx2" : "portable");
        rt_bin_tree actual = build_tree(fixture, 0, FEATURE_COUNT, params);
        ck_assert_int_eq(actual.split_count, expected.split_count);
        ck_assert_mem_eq(actual.splits, expected.splits,
                         (size_t)expected.split_count * sizeof(rt_bin_split));
        ck_assert_mem_eq(actual.row_leaves, expected.row_leaves, (size_t)fixture->row_count);
    }
    set_simd_limit(nullptr);
}
END_TEST

/* Each case has a noiseless jump that one split must separate exactly: a sharp threshold, a rare
 * tail, the missing values, and a set of levels. */
START_TEST(test_one_split_separates_a_jump_exactly)
{
    static const int32_t features[] = {0, 2, 1, CATEGORICAL_FEATURE};
    histogram_fixture *fixture = create_fixture(9, 6000);
    int32_t feature = features[_i];
    for (int64_t row = 0; row < fixture->row_count; row++) {
        double value = fixture->x[row * FEATURE_COUNT + feature];
        const bool is_high[] = {value > 0.3137, value > 8000, isnan(value), fmod(value, 3) == 1};
        fixture->gradients[row] = is_high[_i];
        fixture->hessians[row] = 1;
    }
    create_bins(fixture);
    rt_bin_tree tree =
        build_tree(fixture, feature, feature + 1,
                   (rt_histogram_tree_params){.max_leaves = 2, .max_depth = 1, .min_leaf = 1});
    ck_assert_int_eq(tree.split_count, 1);
    for (int64_t row = 0; row < fixture->row_count; row++)
        ck_assert_int_eq(tree.row_leaves[row] == tree.row_leaves[0],
                         fixture->gradients[row] == fixture->gradients[0]);
}
END_TEST

START_TEST(test_frequent_value_does_not_use_up_the_bins)
{
    histogram_fixture *fixture = create_fixture(10, 20000);
    for (int64_t row = 0; row < fixture->row_count; row++)
        if (row % 20 > 0)
            fixture->x[row * FEATURE_COUNT] = 0.5;
    create_bins(fixture);
    const rt_binned_feature *feature = &fixture->bins.features[0];
    ck_assert_int_ge(feature->bin_count, 200);
    ck_assert_int_eq(feature->bin_sizes[feature->row_bins[1]], 19000);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_every_numeric_split_has_the_largest_gain, 0, 4);
    tcase_add_loop_test(tests, test_converted_tree_keeps_leaves_and_min_leaf, 1, 5);
    tcase_add_loop_test(tests, test_tree_is_independent_of_instruction_set, 0, 4);
    tcase_add_loop_test(tests, test_one_split_separates_a_jump_exactly, 0, 4);
    tcase_add_test(tests, test_frequent_value_does_not_use_up_the_bins);
}
