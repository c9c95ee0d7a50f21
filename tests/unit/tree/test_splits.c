/* Compares every split of a built tree with a brute-force search. */
#include "support/reference_traversal.h"
#include "support/support.h"
#include "tree/builder.h"
#include "tree/structure_codec.h"

enum {
    MISSING = 1,
    WEIGHTED = 2,
    TWO_OUTCOMES = 4,
    ARMS = 8,
    DOUBLE_PRECISION = 16,
    VARIANT_COUNT = 32
};

static const char *const instruction_sets[] = {"portable", "avx2", "avx512"};

struct fixture {
    int64_t row_count, feature_count, outcome_count;
    double *x, *y, *weight;
    bool arms;
    rt_tree_params params;
    rt_arena arena;
    rt_ranks ranks;
    rt_sample sample;
    rt_score_type type;
    rt_score score;
    int32_t *row_indices;
    int64_t sample_size;
};

/* Computes the mean score's gradients, and assigns three arms by row index. */
static bool compute_gradients_with_arms(const rt_score *score, const int32_t *row_indices,
                                        int64_t count, rt_gradients *gradients, double *scratch)
{
    const rt_score_type *mean = nullptr;
    OK(rt_score_find_type(nullptr, &mean, &err));
    for (int64_t i = 0; i < count; i++)
        gradients->arm[i] = row_indices[i] % 4 < 3 ? (uint8_t)(row_indices[i] % 4) : RT_NO_ARM;
    return mean->compute_gradients(score, row_indices, count, gradients, scratch);
}

/* The features cycle through continuous, binary, 7-valued and 60-valued. */
static void generate_data(struct fixture *fixture, int variant, rt_random *random)
{
    static const double value_counts[] = {0, 2, 7, 60};
    fixture->x = uniforms(random, fixture->row_count * fixture->feature_count);
    fixture->y = doubles(fixture->row_count * fixture->outcome_count);
    fixture->weight = variant & WEIGHTED ? uniforms(random, fixture->row_count) : nullptr;
    for (int64_t i = 0; i < fixture->row_count; i++) {
        double *row = fixture->x + i * fixture->feature_count;
        for (int64_t k = 0; k < fixture->outcome_count; k++)
            fixture->y[i * fixture->outcome_count + k] =
                2 * row[k] + (row[2] > 0.6) + normal(random);
        for (int64_t j = 0; j < fixture->feature_count; j++) {
            row[j] = j % 4 ? floor(row[j] * value_counts[j % 4]) : row[j];
            if (variant & MISSING && j != 1 && rt_random_uniform(random) < 0.15)
                row[j] = NAN;
        }
    }
}

static void init_fixture(struct fixture *fixture, int variant, int64_t row_count,
                         int64_t feature_count)
{
    rt_random random = rt_random_create_stream((uint64_t)variant, "splits", row_count);
    *fixture = (struct fixture){.row_count = row_count,
                                .feature_count = feature_count,
                                .outcome_count = variant & TWO_OUTCOMES ? 2 : 1,
                                .arms = variant & ARMS,
                                .params = {.min_split = 4,
                                           .min_leaf = 1 + variant % 3 / 2,
                                           .min_child_fraction = 0.1,
                                           .double_precision = variant & DOUBLE_PRECISION}};
    generate_data(fixture, variant, &random);
    rtree_data *data = create_data(fixture->x, row_count, feature_count, nullptr);
    set_role(data, "outcome", fixture->y, row_count, fixture->outcome_count);
    if (fixture->weight)
        set_role(data, "weight", fixture->weight, row_count, 1);
    OK(rt_ranks_create(data, nullptr, &fixture->arena, &fixture->ranks, &err));
    OK(rt_sample_create(data, nullptr, &fixture->arena, &fixture->sample, &err));
    OK(rt_score_create(data, &fixture->sample, nullptr, &fixture->arena, &fixture->score, &err));
    if (fixture->arms) {
        fixture->type = *fixture->score.type;
        fixture->type.compute_gradients = compute_gradients_with_arms;
        fixture->score.type = &fixture->type;
        fixture->score.arm_count = 3;
    }
    fixture->row_indices = RT_NEW(&fixture->arena, int32_t, row_count);
    for (int32_t row = 0; row < row_count; row++)
        if (rt_random_uniform(&random) < 0.6)
            fixture->row_indices[fixture->sample_size++] = row;
}

static rt_built_tree build_tree(struct fixture *fixture, const char *instruction_set)
{
    set_simd_limit(instruction_set);
    rt_tree_builder *builder = rt_tree_builder_create(
        &fixture->ranks, &fixture->score, &fixture->params, fixture->sample_size, &fixture->arena);
    set_simd_limit("");
    rt_built_tree tree;
    OK(rt_build_tree(builder, fixture->row_indices, fixture->sample_size, nullptr,
                     rt_random_create_stream(1, "tree", 0), nullptr, &tree));
    return tree;
}

/* Returns the decrease in the weighted sum of squares, or 0 if the split is inadmissible. */
static double compute_split_gain(const struct fixture *fixture, const int32_t *row_indices,
                                 int32_t size, int64_t feature, double threshold,
                                 bool missing_right)
{
    double weight[2] = {}, sums[2][2] = {{0}}, gain = 0;
    int64_t count[2] = {}, arms[2][4] = {{0}};
    for (int32_t i = 0; i < size; i++) {
        double value = fixture->x[row_indices[i] * fixture->feature_count + feature],
               w = rt_get_weight(fixture->weight, row_indices[i]);
        int side = isnan(value) ? missing_right : value > threshold;
        count[side]++;
        arms[side][row_indices[i] % 4]++;
        weight[side] += w;
        for (int64_t k = 0; k < fixture->outcome_count; k++)
            sums[side][k] += w * fixture->y[row_indices[i] * fixture->outcome_count + k] *
                             fixture->score.constants[fixture->outcome_count + k];
    }
    for (int side = 0; side < 2; side++) {
        int64_t min_count = fixture->arms
                                ? rt_min(arms[side][0], rt_min(arms[side][1], arms[side][2]))
                                : count[side];
        if (min_count < fixture->params.min_leaf || count[side] * 10 < size ||
            size < fixture->params.min_split)
            return 0;
    }
    for (int64_t k = 0; k < fixture->outcome_count; k++)
        gain += pow(sums[0][k] / weight[0] - sums[1][k] / weight[1], 2);
    return gain * weight[0] * weight[1] / (weight[0] + weight[1]);
}

static double find_best_gain(const struct fixture *fixture, const int32_t *row_indices,
                             int32_t size)
{
    double best = 0;
    for (int64_t j = 0; j < fixture->feature_count; j++)
        for (int32_t i = 0; i < size; i++)
            for (int right = 0;
                 right < 2 && !isnan(fixture->x[row_indices[i] * fixture->feature_count + j]);
                 right++)
                best =
                    fmax(best, compute_split_gain(
                                   fixture, row_indices, size, j,
                                   fixture->x[row_indices[i] * fixture->feature_count + j], right));
    return best;
}

static void check_sides(const struct fixture *fixture, const rt_built_tree *tree, int32_t index)
{
    const rt_split *split = &tree->structure.splits[index];
    rt_split_record record = tree->records[index];
    double low = -INFINITY, high = INFINITY;
    bool missing = false, sides_match = true;
    for (int32_t i = record.begin; i < record.end; i++) {
        double value = fixture->x[tree->row_indices[i] * fixture->feature_count + split->feature];
        sides_match &= rt_goes_right(&tree->structure, split, value) == (i >= record.middle);
        missing |= isnan(value);
        low = i < record.middle ? fmax(low, value) : low;
        high = i < record.middle ? high : fmin(high, value);
    }
    ck_assert(sides_match);
    ck_assert(split->threshold == (low + high) / 2);
    ck_assert(missing ||
              split->missing_right == (record.end - record.middle > record.middle - record.begin));
}

static void check_tree(const struct fixture *fixture, const rt_built_tree *tree)
{
    ck_assert_int_gt(tree->structure.split_count, 3);
    for (int32_t i = 0; i < tree->structure.split_count; i++) {
        const rt_split *split = &tree->structure.splits[i];
        rt_split_record record = tree->records[i];
        const int32_t *row_indices = tree->row_indices + record.begin;
        int32_t size = record.end - record.begin, left_count = record.middle - record.begin;
        double expected_gain = find_best_gain(fixture, row_indices, size);
        double actual_gain = compute_split_gain(fixture, row_indices, size, split->feature,
                                                split->threshold, split->missing_right);
        /* Fixed-point gains are compared as floats. */
        ck_assert_double_eq_tol(actual_gain, expected_gain,
                                expected_gain * (fixture->params.double_precision ? 1e-10 : 1e-5));
        check_sides(fixture, tree, i);
        ck_assert(split->child[0] >= 0 || find_best_gain(fixture, row_indices, left_count) == 0);
        ck_assert(split->child[1] >= 0 ||
                  find_best_gain(fixture, row_indices + left_count, size - left_count) == 0);
    }
}

START_TEST(test_builder_finds_best_admissible_split)
{
    struct fixture fixture;
    init_fixture(&fixture, _i, 600, 5);
    rt_built_tree tree = build_tree(&fixture, "avx512");
    check_tree(&fixture, &tree);
    rt_arena_free(&fixture.arena);
}
END_TEST

/* The instruction sets also differ in which nodes use the presorted, lane, mask and bin
 * splitters. */
START_TEST(test_tree_is_independent_of_instruction_set)
{
    static const int64_t shapes[][2] = {{3000, 4}, {1500, 40}, {1200, 300}, {30000, 5}};
    for (int shape = 0; shape < 3 + (_i % 5 == 1); shape++) {
        struct fixture fixture;
        init_fixture(&fixture, _i, shapes[shape][0], shapes[shape][1]);
        fixture.params.mtry = (double)rt_min(fixture.feature_count, 25);
        rtree_buffer serialized[3] = {{0}};
        for (int instruction_set = 0; instruction_set < 3; instruction_set++) {
            rt_built_tree tree = build_tree(&fixture, instruction_sets[instruction_set]);
            rt_write_tree_structure(&serialized[instruction_set], &tree.structure);
            ck_assert_int_eq(serialized[instruction_set].size, serialized[0].size);
            ck_assert(memcmp(serialized[instruction_set].bytes, serialized[0].bytes,
                             (size_t)serialized[0].size) == 0);
        }
        for (int instruction_set = 0; instruction_set < 3; instruction_set++)
            rt_buffer_clear(&serialized[instruction_set]);
        rt_arena_free(&fixture.arena);
    }
}
END_TEST

/* Beyond 2^16 rows the root's lists are filtered by a bitmap, and deeper nodes get local IDs. The
 * scalar splitter is the reference for the fixed-point ones. */
START_TEST(test_large_tree_matches_double_precision_tree)
{
    struct fixture fixture;
    init_fixture(&fixture, _i, 70000, 5);
    fixture.params.max_depth = 5;
    rt_built_tree actual = build_tree(&fixture, "");
    fixture.params.double_precision = true;
    rt_built_tree expected = build_tree(&fixture, "");
    ck_assert_int_eq(actual.structure.split_count, expected.structure.split_count);
    for (int32_t i = 0; i < actual.structure.split_count; i++) {
        check_sides(&fixture, &actual, i);
        ck_assert_int_eq(actual.structure.splits[i].feature, expected.structure.splits[i].feature);
        ck_assert_int_eq(actual.records[i].middle, expected.records[i].middle);
    }
    rt_arena_free(&fixture.arena);
}
END_TEST

START_TEST(test_exact_criterion_equals_gradient_criterion_for_mean)
{
    struct fixture fixture;
    init_fixture(&fixture, DOUBLE_PRECISION | _i, 300, 4);
    fixture.params.exact_criterion = true;
    rt_built_tree tree = build_tree(&fixture, "portable");
    check_tree(&fixture, &tree);
    rt_arena_free(&fixture.arena);
}
END_TEST

START_TEST(test_max_leaves_applies_splits_in_order_of_gain)
{
    struct fixture fixture;
    init_fixture(&fixture, _i * DOUBLE_PRECISION, 500, 4);
    fixture.params.max_leaves = 12;
    rt_built_tree tree = build_tree(&fixture, "avx512");
    ck_assert_int_eq(tree.structure.split_count, 11);
    for (int32_t parent = 0; parent < 11; parent++) {
        rt_split_record record = tree.records[parent];
        const int32_t bounds[] = {record.begin, record.middle, record.end};
        for (int side = 0; side < 2; side++) {
            int32_t child = tree.structure.splits[parent].child[side];
            double child_gain = find_best_gain(&fixture, tree.row_indices + bounds[side],
                                               bounds[side + 1] - bounds[side]);
            for (int32_t other = parent + 1; other < (child < 0 ? 11 : child); other++)
                ck_assert_double_ge(tree.records[other].gain, child_gain * (1 - 1e-5));
        }
    }
    rt_arena_free(&fixture.arena);
}
END_TEST

/* Loops over a stump (min_split above the row count) and a full tree. */
START_TEST(test_leaves_from_records_match_traversal)
{
    struct fixture fixture;
    init_fixture(&fixture, MISSING, 600, 5);
    fixture.params.min_split = _i ? 4 : 1000;
    rt_built_tree tree = build_tree(&fixture, "");
    ck_assert_int_eq(tree.structure.split_count > 0, _i);
    int32_t *leaves = RT_NEW(&fixture.arena, int32_t, fixture.sample_size);
    memset(leaves, -1, (size_t)fixture.sample_size * sizeof *leaves);
    rt_built_tree_get_leaves(&tree, fixture.sample_size, leaves);
    for (int64_t i = 0; i < fixture.sample_size; i++)
        ck_assert_int_eq(
            leaves[i], find_reference_leaf(&tree.structure, fixture.x + tree.row_indices[i] *
                                                                            fixture.feature_count));
    rt_arena_free(&fixture.arena);
}
END_TEST

START_TEST(test_tree_is_independent_of_feature_layout)
{
    struct fixture fixture;
    init_fixture(&fixture, MISSING | _i * DOUBLE_PRECISION, 600, 5);
    rtree_buffer expected = {}, actual = {};
    rt_built_tree tree = build_tree(&fixture, "");
    rt_write_tree_structure(&expected, &tree.structure);
    double *column_major = doubles(fixture.row_count * fixture.feature_count);
    for (int64_t i = 0; i < fixture.row_count * fixture.feature_count; i++)
        column_major[i % fixture.feature_count * fixture.row_count + i / fixture.feature_count] =
            fixture.x[i];
    rtree_matrix matrix = {column_major,      fixture.row_count, fixture.feature_count, 1,
                           fixture.row_count, RTREE_FLOAT64};
    fixture.ranks.features = rt_feature_view_wrap_matrix(&matrix, true);
    tree = build_tree(&fixture, "");
    rt_write_tree_structure(&actual, &tree.structure);
    ck_assert_int_eq(actual.size, expected.size);
    ck_assert_mem_eq(actual.bytes, expected.bytes, (size_t)expected.size);
    rt_buffer_clear(&expected);
    rt_buffer_clear(&actual);
    rt_arena_free(&fixture.arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_leaves_from_records_match_traversal, 0, 2);
    tcase_add_loop_test(tests, test_tree_is_independent_of_feature_layout, 0, 2);
    tcase_add_loop_test(tests, test_builder_finds_best_admissible_split, 0, VARIANT_COUNT);
    tcase_add_loop_test(tests, test_tree_is_independent_of_instruction_set, 0,
                        DOUBLE_PRECISION + 2);
    tcase_add_loop_test(tests, test_large_tree_matches_double_precision_tree, 0, 2);
    tcase_add_loop_test(tests, test_exact_criterion_equals_gradient_criterion_for_mean, 0,
                        TWO_OUTCOMES);
    tcase_add_loop_test(tests, test_max_leaves_applies_splits_in_order_of_gain, 0, 2);
}
