/* Compares one tree's SHAP values with the sum over all feature subsets, with empty leaves, a
 * categorical feature and missing values. */
#include "explain/shap_tree.h"
#include "support/support.h"

static constexpr int FEATURE_COUNT = 9;
static constexpr int SPLIT_COUNT = 60;
static constexpr int OUTPUT_COUNT = 2;
static constexpr int ROW_COUNT = 11;
static constexpr int ROW_VALUE_COUNT = OUTPUT_COUNT * (FEATURE_COUNT + 1);

typedef struct tree_fixture {
    rt_tree_structure structure;
    rt_split splits[SPLIT_COUNT];
    double *cover, *values, *row;
} tree_fixture;

/* Splits a random leaf at each step, or, if `single_path`, always the newest leaf. */
static void build_random_tree(tree_fixture *tree, rt_random *random, bool single_path)
{
    static int32_t levels[] = {0};
    int32_t root = ~0, *slots[SPLIT_COUNT + 1] = {&root};
    for (int32_t s = 0; s < SPLIT_COUNT; s++) {
        int32_t leaf = single_path ? s : rt_random_below(random, s + 1);
        rt_split *split = &tree->splits[s];
        *split = (rt_split){.threshold = rt_random_uniform(random), .child = {~leaf, ~(s + 1)}};
        split->feature = rt_random_below(random, FEATURE_COUNT);
        split->missing_right = rt_random_below(random, 2);
        if (split->feature == 0) {
            split->categorical = true;
            split->levels.first = 0;
            split->levels.count = 1;
        }
        *slots[leaf] = s;
        slots[leaf] = &split->child[0];
        slots[s + 1] = &split->child[1];
    }
    tree->structure = (rt_tree_structure){SPLIT_COUNT, 1, tree->splits, levels};
}

/* Returns the expected prediction given the features in the bit mask `feature_mask`. */
static double compute_expectation(const tree_fixture *tree, unsigned feature_mask, int output)
{
    double mean[SPLIT_COUNT], cover[SPLIT_COUNT];
    for (int s = SPLIT_COUNT - 1; s >= 0; s--) {
        const rt_split *split = &tree->splits[s];
        double means[2], child_covers[2];
        for (int side = 0; side < 2; side++) {
            int32_t child = split->child[side];
            means[side] = child < 0 ? tree->values[~child * OUTPUT_COUNT + output] : mean[child];
            child_covers[side] = child < 0 ? tree->cover[~child] : cover[child];
        }
        cover[s] = child_covers[0] + child_covers[1];
        double right = cover[s] > 0 ? child_covers[1] / cover[s] : 0.5;
        if (feature_mask >> split->feature & 1)
            right = rt_goes_right(&tree->structure, split, tree->row[split->feature]);
        mean[s] = (1 - right) * means[0] + right * means[1];
    }
    return mean[0];
}

static double compute_reference_shap_value(const tree_fixture *tree, int feature, int output)
{
    double value = 0;
    for (unsigned feature_mask = 0; feature_mask < 1U << FEATURE_COUNT; feature_mask++) {
        int subset_size = __builtin_popcount(feature_mask);
        if (!(feature_mask >> feature & 1))
            value += tgamma(subset_size + 1) * tgamma(FEATURE_COUNT - subset_size) /
                     tgamma(FEATURE_COUNT + 1) *
                     (compute_expectation(tree, feature_mask | 1U << feature, output) -
                      compute_expectation(tree, feature_mask, output));
    }
    return value;
}

static double *explain_rows(const tree_fixture *tree, const double *x, int64_t row_count)
{
    rt_explainer explainer = {};
    ck_assert(rt_explainer_prepare(&explainer, &tree->structure, tree->cover));
    double *values = doubles(row_count * ROW_VALUE_COUNT);
    rt_explainer_add_shap_values(&explainer, (rt_shap_batch){x, row_count, FEATURE_COUNT,
                                                             OUTPUT_COUNT, tree->values, values});
    rt_arena_free(&explainer.arena);
    return values;
}

START_TEST(test_shap_values_match_brute_force_reference)
{
    rt_random random = rt_random_create_stream(1, "shap", _i);
    tree_fixture tree = {.cover = uniforms(&random, SPLIT_COUNT + 1),
                         .values = uniforms(&random, (SPLIT_COUNT + 1L) * OUTPUT_COUNT)};
    build_random_tree(&tree, &random, _i % 4 == 0);
    for (int leaf = 0; leaf <= SPLIT_COUNT; leaf++)
        tree.cover[leaf] *= tree.cover[leaf] > 0.3;
    double *x = uniforms(&random, (int64_t)ROW_COUNT * FEATURE_COUNT);
    for (int64_t row = 0; row < ROW_COUNT; row++) {
        x[row * FEATURE_COUNT] = rt_random_below(&random, 2);
        x[row * FEATURE_COUNT + rt_random_below(&random, FEATURE_COUNT)] = NAN;
    }
    int64_t row = _i % ROW_COUNT;
    tree.row = x + row * FEATURE_COUNT;
    const double *actual = explain_rows(&tree, tree.row, 1);
    for (int k = 0; k < OUTPUT_COUNT; k++)
        for (int j = 0; j < FEATURE_COUNT; j++)
            ck_assert_double_eq_tol(actual[k * (FEATURE_COUNT + 1) + j],
                                    compute_reference_shap_value(&tree, j, k), 1e-13);
    for (int i = 0; i < 3; i++) {
        set_simd_limit((const char *[]){"portable", "avx2", ""}[i]);
        ck_assert_mem_eq(explain_rows(&tree, x, ROW_COUNT) + row * ROW_VALUE_COUNT, actual,
                         ROW_VALUE_COUNT * sizeof *actual);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_shap_values_match_brute_force_reference, 0, 20);
}
