/* Compares the batch, tile and multi-tree traversals with the naive reference. */
#include "support/reference_traversal.h"
#include "support/support.h"
#include "tree/batch_traversal.h"

static constexpr int FEATURE_COUNT = 5;
static constexpr int MAX_SPLIT_COUNT = 400;
static constexpr int MAX_ROW_COUNT = 400;

static const char *const instruction_sets[] = {"portable", "avx2", "avx512"};

/* Values and thresholds share a small set, so that many comparisons are ties. */
static double draw_value(rt_random *random, bool has_missing)
{
    static const double special[] = {-0.0, 0.0, -INFINITY, INFINITY, 5e-324, 1.7e308, 300, NAN};
    int32_t index = rt_random_below(random, 40);
    if (index < 7 + has_missing)
        return special[index];
    return index < 20 ? index - 13 : 10 * rt_random_uniform(random) - 5;
}

/* Splits a random leaf split_count times, and returns the tree in preorder. */
static rt_tree_structure generate_tree(rt_random *random, int32_t split_count, rt_arena *arena)
{
    static int32_t levels[] = {0, 2, 3, 5, 299, 300};
    rt_tree_structure unordered = {split_count, 6 * split_count,
                                   RT_NEW(arena, rt_split, split_count), levels};
    int32_t root = 0, **leaves = RT_NEW(arena, int32_t *, split_count + 1);
    leaves[0] = &root;
    for (int32_t i = 0; i < split_count; i++) {
        int32_t leaf = rt_random_below(random, i + 1);
        unordered.splits[i] = (rt_split){.threshold = draw_value(random, false),
                                         .child = {~leaf, ~(i + 1)},
                                         .feature = rt_random_below(random, FEATURE_COUNT),
                                         .missing_right = rt_random_below(random, 2)};
        if (split_count % 5 < 2 && i % 3 == 0) {
            unordered.splits[i].categorical = true;
            unordered.splits[i].levels.first = rt_random_below(random, 6);
            unordered.splits[i].levels.count =
                rt_random_below(random, 7 - unordered.splits[i].levels.first);
        }
        *leaves[leaf] = i;
        leaves[leaf] = &unordered.splits[i].child[0];
        leaves[i + 1] = &unordered.splits[i].child[1];
    }
    rt_tree_structure ordered = {0, 0, RT_NEW(arena, rt_split, split_count),
                                 RT_NEW(arena, int32_t, unordered.level_count)};
    rt_tree_structure_prune(&unordered, RT_NEW_ZERO(arena, uint8_t, split_count), &ordered,
                            RT_NEW(arena, int32_t, split_count + 1), nullptr,
                            RT_NEW(arena, int32_t, 3 * ((int64_t)split_count + 1)));
    return ordered;
}

static double *generate_rows(rt_random *random, int64_t row_count, bool has_missing)
{
    double *x = doubles(row_count * FEATURE_COUNT);
    for (int64_t i = 0; i < row_count * FEATURE_COUNT; i++)
        x[i] = i % FEATURE_COUNT ? draw_value(random, has_missing) : normal(random);
    return x;
}

/* Returns a view of the packed values `x`, or of a column-major copy of them. */
static rt_feature_view create_view(const double *x, int64_t row_count, bool has_missing,
                                   bool is_packed)
{
    if (is_packed)
        return rt_feature_view_wrap_packed(x, row_count, FEATURE_COUNT, has_missing);
    double *copy = doubles(row_count * FEATURE_COUNT);
    for (int64_t i = 0; i < row_count * FEATURE_COUNT; i++)
        copy[i % FEATURE_COUNT * row_count + i / FEATURE_COUNT] = x[i];
    rtree_matrix matrix = {copy, row_count, FEATURE_COUNT, 1, row_count, RTREE_FLOAT64};
    return rt_feature_view_wrap_matrix(&matrix, has_missing);
}

static void check_leaves(const rt_tree_structure *tree, const double *x, int64_t row_count,
                         const int32_t *leaves)
{
    int64_t mismatch_count = 0;
    for (int64_t row = 0; row < row_count; row++)
        mismatch_count += leaves[row] != find_reference_leaf(tree, x + row * FEATURE_COUNT);
    ck_assert_int_eq(mismatch_count, 0);
}

START_TEST(test_batch_and_tile_traversal_match_reference)
{
    set_simd_limit(instruction_sets[_i / 2]);
    const rt_traversal_kernels *kernels = rt_choose_traversal_kernels();
    set_simd_limit("");
    rt_random random = rt_random_create_stream(1, "routing", _i);
    for (int32_t split_count = 0; split_count < MAX_SPLIT_COUNT;
         split_count += 1 + split_count / 64 * 2) {
        rt_arena arena = {};
        rt_tree_structure tree =
            generate_tree(&random, split_count == 254 ? RT_TILE_MAX_SPLITS : split_count, &arena);
        int64_t row_count =
            split_count % 3 ? 1 + rt_random_below(&random, MAX_ROW_COUNT) : RT_TILE_ROWS;
        double *x = generate_rows(&random, row_count, split_count % 2);
        int32_t leaves[MAX_ROW_COUNT];
        rt_feature_view view = create_view(x, row_count, split_count % 2, _i % 2);
        kernels->find_leaves(&tree, &view, nullptr, row_count, leaves);
        check_leaves(&tree, x, row_count, leaves);
        int32_t reversed_rows[MAX_ROW_COUNT], reversed_leaves[MAX_ROW_COUNT];
        for (int64_t i = 0; i < row_count; i++)
            reversed_rows[i] = (int32_t)(row_count - 1 - i);
        kernels->find_leaves(&tree, &view, reversed_rows, row_count, reversed_leaves);
        for (int64_t i = 0; i < row_count; i++)
            leaves[reversed_rows[i]] = reversed_leaves[i];
        check_leaves(&tree, x, row_count, leaves);
        if (row_count <= RT_TILE_ROWS && tree.split_count > 0 &&
            tree.split_count <= RT_TILE_MAX_SPLITS) {
            rt_tile tile = rt_tile_create(FEATURE_COUNT, &arena);
            rt_tile_encode(&tile, &view);
            kernels->evaluate_tile(&tree, &tile, leaves);
            check_leaves(&tree, x, row_count, leaves);
        }
        rt_arena_free(&arena);
    }
}
END_TEST

/* Such a split separates the missing values, and leaves the tree's level_count at 0. */
START_TEST(test_categorical_split_without_levels_sends_all_levels_left)
{
    rt_split split = {.child = {~0, ~1}, .missing_right = true, .categorical = true};
    rt_tree_structure tree = {.split_count = 1, .splits = &split};
    const double x[] = {0, 1, 7, NAN};
    rt_feature_view view = rt_feature_view_wrap_packed(x, 3 + _i, 1, _i);
    int32_t leaves[4];
    rt_tree_find_leaves(&tree, &view, nullptr, view.row_count, leaves);
    for (int64_t row = 0; row < view.row_count; row++)
        ck_assert_int_eq(leaves[row], row == 3);
    rt_trees_find_row_leaves(&tree, sizeof tree, 1, &view, 2, leaves);
    ck_assert_int_eq(leaves[0], 0);
}
END_TEST

START_TEST(test_multi_tree_traversal_matches_reference)
{
    constexpr int TREE_COUNT = 300;
    rt_arena arena = {};
    rt_random random = rt_random_create_stream(2, "routing", 0);
    rt_tree_structure *trees = RT_NEW(&arena, rt_tree_structure, TREE_COUNT);
    for (int32_t tree = 0; tree < TREE_COUNT; tree++)
        trees[tree] = generate_tree(&random, tree % 50, &arena);
    for (int round = 0; round < 10; round++) {
        double *x = generate_rows(&random, 2, round % 2);
        rt_feature_view view = create_view(x, 2, round % 2, round < 5);
        int32_t leaves[TREE_COUNT];
        rt_trees_find_row_leaves(trees, sizeof *trees, TREE_COUNT, &view, 1, leaves);
        for (int32_t tree = 0; tree < TREE_COUNT; tree++)
            check_leaves(&trees[tree], x + FEATURE_COUNT, 1, leaves + tree);
    }
    rt_arena_free(&arena);
}
END_TEST

START_TEST(test_gather_rows_packs_values_and_detects_missing)
{
    double x[3 * FEATURE_COUNT], buffer[2 * FEATURE_COUNT];
    for (int i = 0; i < 3 * FEATURE_COUNT; i++)
        x[i] = i == 1 ? NAN : (double)i;
    rt_feature_view view = create_view(x, 3, true, _i);
    for (int64_t first_row = 0; first_row < 2; first_row++) {
        rt_feature_view block = rt_feature_view_gather_rows(&view, first_row, 2, buffer);
        const double *actual = rt_feature_view_get_packed_values(&block);
        const double *expected = x + first_row * FEATURE_COUNT;
        ck_assert_ptr_eq(actual, _i ? expected : buffer);
        ck_assert_mem_eq(actual, expected, sizeof buffer);
        ck_assert_int_eq(block.may_have_missing, first_row == 0);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_gather_rows_packs_values_and_detects_missing, 0, 2);
    tcase_add_loop_test(tests, test_batch_and_tile_traversal_match_reference, 0, 6);
    tcase_add_loop_test(tests, test_categorical_split_without_levels_sends_all_levels_left, 0, 2);
    tcase_add_test(tests, test_multi_tree_traversal_matches_reference);
}
