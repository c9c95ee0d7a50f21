/* Compares compiled trees, step tables and the indexed encoding with naive traversal, on random
 * trees with missing values, infinities and unknown levels. */
#include "forest/compiled_trees.h"
#include "forest/init_tables.h"
#include "support/reference_traversal.h"
#include "support/support.h"
#include "tree/structure_codec.h"

static constexpr int FEATURE_COUNT = 5;
static constexpr int TREE_COUNT = 75;
static constexpr int GRID_SIZE = 400;

static rt_feature_info features[FEATURE_COUNT] = {[1] = {.level_count = 3},
                                                  [3] = {.level_count = 300}};
static const rtree_schema schema = {.feature_count = FEATURE_COUNT, .features = features};
static const char *const instruction_sets[] = {"portable", "avx2", ""};

typedef struct tree_generator {
    rt_random random;
    rt_arena arena;
    int32_t sole_feature; /* or -1 */
    bool is_chain;
    rt_tree_structure *structure;
    int32_t leaf_count;
} tree_generator;

static double draw_grid_value(rt_random *random)
{
    int32_t index = rt_random_below(random, GRID_SIZE);
    return index == 0 ? -INFINITY : index == 1 ? INFINITY : (index - 100) / 2.0;
}

static rt_split draw_split(tree_generator *generator)
{
    rt_random *random = &generator->random;
    rt_tree_structure *structure = generator->structure;
    int32_t feature = generator->sole_feature >= 0 ? generator->sole_feature
                                                   : rt_random_below(random, FEATURE_COUNT);
    rt_split split = {.threshold = draw_grid_value(random),
                      .feature = feature,
                      .missing_right = rt_random_below(random, 2),
                      .categorical = features[feature].level_count > 0};
    if (!split.categorical)
        return split;
    double probability = rt_random_uniform(random) * rt_random_uniform(random);
    split.levels.first = structure->level_count;
    for (int32_t level = 0; level < features[feature].level_count; level++)
        if (level % 7 != 5 && rt_random_uniform(random) < probability)
            structure->levels[structure->level_count++] = level;
    split.levels.count = structure->level_count - split.levels.first;
    return split;
}

/* Appends a subtree in preorder, and returns its value for rt_split.child. */
// NOLINTNEXTLINE(misc-no-recursion)
static int32_t append_subtree(tree_generator *generator, int32_t split_count)
{
    if (split_count == 0)
        return ~generator->leaf_count++;
    int32_t index = generator->structure->split_count++;
    int32_t left_count = generator->is_chain
                             ? rt_random_below(&generator->random, 2) * (split_count - 1)
                             : rt_random_below(&generator->random, split_count);
    rt_split split = draw_split(generator);
    split.child[0] = append_subtree(generator, left_count);
    split.child[1] = append_subtree(generator, split_count - 1 - left_count);
    generator->structure->splits[index] = split;
    return index;
}

static const rt_forest_tree *draw_tree(tree_generator *generator, int32_t split_count,
                                       int64_t width)
{
    rt_forest_tree *tree = RT_NEW_ZERO(&generator->arena, rt_forest_tree, 1);
    tree->structure.splits = RT_NEW(&generator->arena, rt_split, split_count);
    tree->structure.levels = RT_NEW(&generator->arena, int32_t, 300L * split_count);
    tree->values = uniforms(&generator->random, (split_count + 1) * width);
    generator->structure = &tree->structure;
    generator->leaf_count = 0;
    append_subtree(generator, split_count);
    return tree;
}

/* Draws trees of every size from a single leaf to the limit.  */
static void draw_trees(tree_generator *generator, int64_t width, bool are_step_functions,
                       const rt_forest_tree *trees[static TREE_COUNT])
{
    for (int32_t t = 0; t < TREE_COUNT; t++) {
        generator->sole_feature = are_step_functions ? t % (FEATURE_COUNT - 1) : -1;
        generator->is_chain = t % 10 == 1;
        int32_t split_count = t == 0  ? 0
                              : t < 3 ? RT_MAX_COMPILED_LEAVES - 1
                                      : 1 + rt_random_below(&generator->random, 70);
        trees[t] = draw_tree(generator, split_count, width);
    }
}

static rt_feature_view draw_rows(rt_random *random, int64_t row_count)
{
    double *x = doubles(row_count * FEATURE_COUNT);
    for (int64_t i = 0; i < row_count * FEATURE_COUNT; i++) {
        int32_t level_count = features[i % FEATURE_COUNT].level_count;
        int32_t kind = rt_random_below(random, 8);
        x[i] = kind == 0                       ? NAN
               : level_count == 0 || kind == 1 ? draw_grid_value(random)
                                               : rt_random_below(random, level_count);
    }
    return rt_feature_view_wrap_packed(x, row_count, FEATURE_COUNT, true);
}

static double *sum_reference_values(const rt_forest_tree *const *trees, const rt_feature_view *rows,
                                    int64_t width)
{
    const double *x = rt_feature_view_get_packed_values(rows);
    double *sums = doubles(rows->row_count * width);
    for (int64_t i = 0; i < rows->row_count * width; i++)
        for (int t = 0; t < TREE_COUNT; t++) {
            int32_t leaf = find_reference_leaf(&trees[t]->structure, x + i / width * FEATURE_COUNT);
            sums[i] += trees[t]->values[leaf * width + i % width];
        }
    return sums;
}

START_TEST(test_evaluator_matches_reference_bit_for_bit)
{
    const int64_t row_counts[] = {1, 12, 13, 65, RT_MASK_ROWS}, widths[] = {1, 3, 11};
    int64_t width = widths[_i % 3];
    set_simd_limit(instruction_sets[_i / 3]);
    tree_generator generator = {.random = rt_random_create_stream(1, "compiled trees", _i)};
    const rt_forest_tree *trees[TREE_COUNT];
    draw_trees(&generator, width, false, trees);
    rt_compiled_trees compiled;
    ck_assert(rt_compile_trees(&schema, trees, TREE_COUNT, width, &generator.arena, &compiled));
    for (int size = 0; size < 5; size++) {
        int64_t row_count = row_counts[size], mismatch_count = 0;
        rt_feature_view rows = draw_rows(&generator.random, row_count);
        const double *x = rt_feature_view_get_packed_values(&rows);
        rt_tree_evaluator evaluator =
            rt_tree_evaluator_create(&compiled, row_count, &generator.arena);
        rt_tree_evaluator_begin_block(&evaluator, &rows);
        for (int t = 0; t < TREE_COUNT; t++) {
            uint8_t leaves[RT_MASK_ROWS];
            rt_tree_evaluator_find_leaves(&evaluator, t, leaves);
            for (int64_t row = 0; row < row_count; row++)
                mismatch_count += leaves[row] != find_reference_leaf(&trees[t]->structure,
                                                                     x + row * FEATURE_COUNT);
        }
        ck_assert_int_eq(mismatch_count, 0);
        double *actual = doubles(row_count * width);
        rt_tree_evaluator_add_values(&evaluator, 0, 11, actual);
        rt_tree_evaluator_add_values(&evaluator, 11, TREE_COUNT, actual);
        ck_assert_mem_eq(actual, sum_reference_values(trees, &rows, width),
                         (size_t)(row_count * width) * sizeof *actual);
    }
    rt_arena_free(&generator.arena);
}
END_TEST

START_TEST(test_compile_trees_rejects_too_many_leaves)
{
    tree_generator generator = {.sole_feature = -1};
    const rt_forest_tree *tree = draw_tree(&generator, RT_MAX_COMPILED_LEAVES, 1);
    rt_compiled_trees compiled;
    ck_assert(!rt_compile_trees(&schema, &tree, 1, 1, &generator.arena, &compiled));
    ck_assert(!generator.arena.failed);
    rt_arena_free(&generator.arena);
}
END_TEST

START_TEST(test_init_tables_match_reference)
{
    constexpr int64_t ROW_COUNT = 1003;
    int64_t width = 1 + _i;
    tree_generator generator = {.random = rt_random_create_stream(1, "init tables", _i)};
    const rt_forest_tree *trees[TREE_COUNT];
    draw_trees(&generator, width, true, trees);
    rt_init_tables tables;
    ck_assert(rt_compile_init_tables(&schema, trees, TREE_COUNT, width, &generator.arena, &tables));
    rt_feature_view rows = draw_rows(&generator.random, ROW_COUNT);
    int32_t *bins = RT_NEW(&generator.arena, int32_t, ROW_COUNT *tables.feature_count);
    double *by_tree = doubles(ROW_COUNT * width), *totals = doubles(ROW_COUNT * width);
    rt_init_tables_find_bins(&tables, &rows, bins);
    rt_init_tables_add_trees(&tables, 0, TREE_COUNT, bins, ROW_COUNT, by_tree);
    rt_init_tables_add_totals(&tables, bins, ROW_COUNT, totals);
    const double *expected = sum_reference_values(trees, &rows, width);
    ck_assert_mem_eq(by_tree, expected, (size_t)(ROW_COUNT * width) * sizeof *expected);
    for (int64_t i = 0; i < ROW_COUNT * width; i++)
        ck_assert_double_eq_tol(totals[i], expected[i], 1e-12);
    rt_arena_free(&generator.arena);
}
END_TEST

/* Decodes a dictionary and tree_count trees, and writes them to `plain` without the dictionary. */
static rtree_status decode_trees(const rtree_buffer *indexed, int tree_count, rtree_buffer *plain)
{
    rt_arena arena = {};
    const unsigned char *bytes = (const unsigned char *)indexed->bytes;
    rt_reader reader = {.next = bytes, .end = bytes + indexed->size, .arena = &arena, .err = &err};
    rt_split_dictionary dictionary = rt_read_split_dictionary(&reader, &schema);
    for (int t = 0; t < tree_count && reader.status == RTREE_OK; t++) {
        rt_tree_structure structure;
        rt_read_indexed_tree_structure(&reader, &schema, &dictionary, &structure);
        if (reader.status == RTREE_OK)
            rt_write_tree_structure(plain, &structure);
    }
    rt_arena_free(&arena);
    return reader.status;
}

static void encode_trees(const rt_forest_tree *const *trees, int tree_count, rt_arena *arena,
                         rtree_buffer *indexed, rtree_buffer *plain)
{
    const rt_tree_structure *structures[TREE_COUNT];
    for (int t = 0; t < tree_count; t++)
        structures[t] = &trees[t]->structure;
    rt_split_dictionary dictionary =
        rt_split_dictionary_create(&schema, structures, tree_count, arena);
    rt_write_split_dictionary(indexed, &dictionary);
    for (int t = 0; t < tree_count; t++) {
        rt_write_indexed_tree_structure(indexed, &dictionary, structures[t]);
        rt_write_tree_structure(plain, structures[t]);
    }
}

START_TEST(test_indexed_structures_round_trip)
{
    /* The thresholds of 4 trees take one byte each, and those of all the trees do not. */
    int tree_count = _i % 2 ? TREE_COUNT : 4;
    tree_generator generator = {.random = rt_random_create_stream(1, "indexed trees", _i)};
    const rt_forest_tree *trees[TREE_COUNT];
    draw_trees(&generator, 1, false, trees);
    rtree_buffer indexed = {}, expected = {}, actual = {};
    encode_trees(trees, tree_count, &generator.arena, &indexed, &expected);
    OK(decode_trees(&indexed, tree_count, &actual));
    ck_assert_int_eq(actual.size, expected.size);
    ck_assert_mem_eq(actual.bytes, expected.bytes, (size_t)expected.size);
    ck_assert_int_lt(indexed.size, expected.size);
    rt_buffer_clear(&indexed);
    rt_buffer_clear(&expected);
    rt_buffer_clear(&actual);
    rt_arena_free(&generator.arena);
}
END_TEST

/* The reader of the plain encoding checks the result independently. */
START_TEST(test_corrupt_indexed_structure_is_rejected_or_valid)
{
    tree_generator generator = {.random = rt_random_create_stream(1, "corrupt trees", _i),
                                .sole_feature = -1};
    const rt_forest_tree *tree = draw_tree(&generator, 20, 1);
    rtree_buffer indexed = {}, plain = {};
    encode_trees(&tree, 1, &generator.arena, &indexed, &plain);
    int64_t rejected_count = 0;
    for (int64_t bit = 0; bit < 8 * indexed.size; bit++) {
        ((uint8_t *)indexed.bytes)[bit / 8] ^= (uint8_t)(1U << bit % 8);
        plain.size = 0;
        rtree_status status = decode_trees(&indexed, 1, &plain);
        ((uint8_t *)indexed.bytes)[bit / 8] ^= (uint8_t)(1U << bit % 8);
        rejected_count += status == RTREE_INVALID_MODEL;
        if (status == RTREE_INVALID_MODEL)
            continue;
        const unsigned char *bytes = (const unsigned char *)plain.bytes;
        rt_reader reader = {
            .next = bytes, .end = bytes + plain.size, .arena = &generator.arena, .err = &err};
        rt_read_tree_structure(&reader, &schema, &(rt_tree_structure){});
        OK(reader.status);
    }
    ck_assert_int_gt(rejected_count, indexed.size);
    rt_buffer_clear(&indexed);
    rt_buffer_clear(&plain);
    rt_arena_free(&generator.arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_evaluator_matches_reference_bit_for_bit, 0, 9);
    tcase_add_test(tests, test_compile_trees_rejects_too_many_leaves);
    tcase_add_loop_test(tests, test_init_tables_match_reference, 0, 3);
    tcase_add_loop_test(tests, test_indexed_structures_round_trip, 0, 4);
    tcase_add_loop_test(tests, test_corrupt_indexed_structure_is_rejected_or_valid, 0, 3);
}
