/* The detection of copied rows, on designs whose copies are known. */
#include "data/sample.h"
#include "support/support.h"

static constexpr int ROW_COUNT = 2000;
static constexpr int FEATURE_COUNT = 4;
static constexpr int SEED_COUNT = 8;

typedef enum feature_kind : uint8_t {
    CONTINUOUS,
    WITH_MISSING,
    FEW_PATTERNS,  /* 3^4 */
    MANY_PATTERNS, /* 8^4 */
    REDUNDANT,     /* 500 patterns, which each feature alone determines */
    REPLICATED,    /* continuous design points, 5 rows each */
    PARTLY_ZERO,   /* all 0 in a third of the rows, and otherwise continuous */
    ONE_ROUNDED,   /* one feature of 1,000 values; the others are constant */
    ROW_INDEX      /* one feature that counts the rows */
} feature_kind;

typedef enum outcome_kind : uint8_t {
    REAL,
    BINARY,
    RARE_BINARY,
    STEEP_BINARY,
    ROUNDED,
    SEPARATED, /* rounded, with means so far apart that no two patterns share a value */
    ZERO_INFLATED,
    NOISELESS
} outcome_kind;

static double draw_feature(feature_kind kind, int64_t row, int feature, rt_random *random,
                           const double *x)
{
    double u = rt_random_uniform(random);
    const double *values = x + row * FEATURE_COUNT;
    switch (kind) {
    case WITH_MISSING:
        return feature == 3 && u < 0.5 ? NAN : u;
    case FEW_PATTERNS:
        return floor(3 * u) / 3;
    case MANY_PATTERNS:
        return floor(8 * u) / 8;
    case REDUNDANT:
        return feature == 0 ? floor(500 * u) / 500 : values[0] / (feature + 1);
    case REPLICATED:
        return row % 5 == 0 ? u : values[feature - FEATURE_COUNT];
    case PARTLY_ZERO:
        return row % 3 == 0 ? 0 : u;
    case ONE_ROUNDED:
        return feature == 0 ? floor(1000 * u) / 1000 : 0;
    case ROW_INDEX:
        return feature == 0 ? (double)row : 0;
    default:
        return u;
    }
}

static double draw_outcome(outcome_kind kind, const double *x, rt_random *random)
{
    double mean = x[0] + x[1] / 3 + x[2] / 9 - 0.6, noise = normal(random);
    switch (kind) {
    case BINARY:
        return mean + noise > 0;
    case RARE_BINARY:
        return noise > 2;
    case STEEP_BINARY:
        return 8 * mean + noise > 0;
    case ROUNDED:
        return round(10 * (10 * mean + noise)) / 10;
    case SEPARATED:
        return round(10 * (1e5 * (mean + x[3] / 27) + noise)) / 10;
    case ZERO_INFLATED:
        return fmax(0, mean + noise);
    case NOISELESS:
        return mean + x[3] / 27;
    default:
        return mean + noise;
    }
}

typedef struct design {
    feature_kind features;
    outcome_kind outcome;
    double min_recall; /* the least fraction of the copies that must be found */
} design;

static const design designs[] = {
    {CONTINUOUS, REAL, 1},          {CONTINUOUS, BINARY, 1},
    {CONTINUOUS, RARE_BINARY, 1},   {CONTINUOUS, ROUNDED, 1},
    {CONTINUOUS, NOISELESS, 1},     {WITH_MISSING, BINARY, 1},
    {ROW_INDEX, REAL, 1},           {FEW_PATTERNS, REAL, 1},
    {MANY_PATTERNS, REAL, 1},       {REDUNDANT, REAL, 1},
    {REPLICATED, REAL, 1},          {ONE_ROUNDED, REAL, 1},
    {PARTLY_ZERO, BINARY, 0.6},     {FEW_PATTERNS, ZERO_INFLATED, 0.35},
    {FEW_PATTERNS, BINARY, 0},      {FEW_PATTERNS, ROUNDED, 0},
    {FEW_PATTERNS, SEPARATED, 0},   {FEW_PATTERNS, NOISELESS, 0},
    {MANY_PATTERNS, BINARY, 0},     {MANY_PATTERNS, RARE_BINARY, 0},
    {MANY_PATTERNS, ROUNDED, 0},    {REDUNDANT, BINARY, 0},
    {REDUNDANT, ROUNDED, 0},        {REPLICATED, BINARY, 0},
    {REPLICATED, RARE_BINARY, 0},   {REPLICATED, STEEP_BINARY, 0},
    {REPLICATED, ZERO_INFLATED, 0}, {REPLICATED, SEPARATED, 0},
    {ONE_ROUNDED, BINARY, 0},       {ONE_ROUNDED, ROUNDED, 0},
};

/* Returns row_count independent rows, followed by copy_count rows that cycle through the first
 * source_count. */
static rtree_data *create_copied_data(design selected, uint64_t seed, int64_t row_count,
                                      int64_t copy_count, int64_t source_count)
{
    rt_random random = rt_random_create_stream(seed, "duplicates", 0);
    double *x = doubles((row_count + copy_count) * FEATURE_COUNT);
    double *y = doubles(row_count + copy_count);
    for (int64_t row = 0; row < row_count; row++) {
        for (int j = 0; j < FEATURE_COUNT; j++)
            x[row * FEATURE_COUNT + j] = draw_feature(selected.features, row, j, &random, x);
        y[row] = draw_outcome(selected.outcome, x + row * FEATURE_COUNT, &random);
    }
    for (int64_t i = 0; i < copy_count; i++) {
        memcpy(x + (row_count + i) * FEATURE_COUNT, x + i % source_count * FEATURE_COUNT,
               FEATURE_COUNT * sizeof *x);
        y[row_count + i] = y[i % source_count];
    }
    return create_data(x, row_count + copy_count, FEATURE_COUNT, y);
}

static int64_t count_duplicates(const rtree_data *data, const char *options)
{
    int64_t count = -1;
    OK(rtree_data_count_duplicates(data, parse_options("%s", options), &count, &err));
    return count;
}

static void release_arena(void *arena)
{
    rt_arena_free(arena);
    free(arena);
}

static rt_sample create_sample(const rtree_data *data, const char *options)
{
    rt_arena *arena = calloc(1, sizeof *arena);
    defer_free(arena, release_arena);
    rt_sample sample;
    OK(rt_sample_create(data, parse_options("%s", options), arena, &sample, &err));
    return sample;
}

START_TEST(test_independent_rows_are_not_merged)
{
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++)
        for (int64_t row_count = 40; row_count <= 5000; row_count *= 5) {
            /* Few replicated points cannot show that a binary outcome has noise. */
            if (designs[_i].features == REPLICATED && row_count < 1000)
                continue;
            int64_t count =
                count_duplicates(create_copied_data(designs[_i], seed, row_count, 0, 1), "");
            ck_assert_msg(count == 0, "%d of %d rows were merged", (int)count, (int)row_count);
        }
}
END_TEST

START_TEST(test_copies_are_found)
{
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++) {
        int64_t count =
            count_duplicates(create_copied_data(designs[_i], seed, ROW_COUNT, 200, 200), "");
        ck_assert_double_ge((double)count, 200 * designs[_i].min_recall);
        ck_assert_int_le(count, 200);
    }
}
END_TEST

START_TEST(test_each_set_of_copies_is_one_unit)
{
    /* Oversampling of a few rows, and a join that repeats every row. */
    const int64_t source_counts[] = {3, 300};
    int64_t source_count = source_counts[_i % 2];
    rt_sample sample =
        create_sample(create_copied_data(designs[_i / 2], 0, 300, 1200, source_count), "");
    ck_assert_int_eq(sample.unit_count, 300);
    ck_assert_int_eq(sample.active_row_count, 1500);
    ck_assert(sample.is_clustered && !sample.weight);
    for (int64_t row = 0; row < 1500; row++)
        ck_assert_int_eq(sample.unit_of_row[row], row < 300 ? row : (row - 300) % source_count);
}
END_TEST

START_TEST(test_screening_finds_copies_in_large_table)
{
    constexpr int LARGE_ROW_COUNT = 120000;
    const int64_t copy_counts[] = {0, 700, 100}, source_counts[] = {1, 700, 1};
    rtree_data *data =
        create_copied_data(designs[0], 0, LARGE_ROW_COUNT, copy_counts[_i], source_counts[_i]);
    ck_assert_int_eq(count_duplicates(data, ""), copy_counts[_i]);
}
END_TEST

START_TEST(test_option_overrides_detection)
{
    rtree_data *few_copies = create_copied_data(designs[0], 0, ROW_COUNT, 5, 5);
    ck_assert_int_eq(count_duplicates(few_copies, ""), 0);
    ck_assert_int_eq(count_duplicates(few_copies, "duplicates=merge"), 5);
    rtree_data *many_copies = create_copied_data(designs[0], 0, ROW_COUNT, 200, 200);
    ck_assert_int_eq(count_duplicates(many_copies, "duplicates=independent"), 0);
    rtree_data *discrete = create_copied_data((design){FEW_PATTERNS, BINARY, 0}, 0, 5000, 0, 1);
    ck_assert_int_eq(count_duplicates(discrete, "duplicates=merge"), 5000 - 2 * 81);
    int64_t count = 0;
    FAILS(rtree_data_count_duplicates(nullptr, nullptr, &count, &err), RTREE_INVALID_ARGUMENT,
          "data");
    FAILS(rtree_data_count_duplicates(discrete, nullptr, nullptr, &err), RTREE_INVALID_ARGUMENT,
          "count");
}
END_TEST

START_TEST(test_rows_that_differ_in_one_role_are_not_copies)
{
    const char *const roles[] = {"treatment", "instrument", "exposure", "event"};
    rtree_data *data = create_copied_data(designs[0], 0, 100, 100, 100);
    double *values = doubles(200);
    for (int row = 0; row < 200; row++)
        values[row] = (row < 100) + (_i < 3);
    set_role(data, roles[_i], values, 200, 1);
    ck_assert_int_eq(count_duplicates(data, "duplicates=merge"), 0);
}
END_TEST

START_TEST(test_copies_may_differ_in_weight_unless_it_is_zero)
{
    rtree_data *data = create_copied_data(designs[0], 0, 100, 100, 100);
    double *weights = doubles(200);
    for (int row = 30; row < 200; row++)
        weights[row] = row;
    set_role(data, "weight", weights, 200, 1);
    rt_sample sample = create_sample(data, "");
    ck_assert_int_eq(count_duplicates(data, ""), 70);
    ck_assert_int_eq(sample.unit_count, 100);
    ck_assert_int_eq(sample.unit_of_row[0], -1);
    ck_assert_double_eq_tol(sample.weight[150] / sample.weight[50], 3, 1e-12);
}
END_TEST

START_TEST(test_copied_clusters_are_one_unit_and_keep_their_weight)
{
    /* Clusters 20 to 23 copy clusters 0 to 3, and cluster 24 copies only part of cluster 4. */
    rtree_data *data = create_copied_data(designs[0], 0, 100, 22, 22);
    ck_assert_int_eq(create_sample(data, "block_length=5").unit_count, 21);
    double *clusters = doubles(122);
    for (int row = 0; row < 122; row++)
        clusters[row] = floor(row / 5.0);
    set_role(data, "cluster", clusters, 122, 1);
    rt_sample sample = create_sample(data, "equalize_clusters=1");
    ck_assert_int_eq(sample.unit_count, 21);
    ck_assert_int_eq(sample.unit_of_row[119], sample.unit_of_row[15]);
    ck_assert_int_ne(sample.unit_of_row[120], sample.unit_of_row[20]);
    ck_assert_double_eq(sample.weight[0], sample.weight[50]);
    ck_assert_double_eq_tol(sample.weight[120] / sample.weight[0], 2.5, 1e-12);
}
END_TEST

void add_tests(TCase *tests)
{
    constexpr int DESIGN_COUNT = sizeof designs / sizeof *designs;
    tcase_add_loop_test(tests, test_independent_rows_are_not_merged, 0, DESIGN_COUNT);
    tcase_add_loop_test(tests, test_copies_are_found, 0, DESIGN_COUNT);
    tcase_add_loop_test(tests, test_each_set_of_copies_is_one_unit, 0, 4);
    tcase_add_loop_test(tests, test_screening_finds_copies_in_large_table, 0, 3);
    tcase_add_test(tests, test_option_overrides_detection);
    tcase_add_loop_test(tests, test_rows_that_differ_in_one_role_are_not_copies, 0, 4);
    tcase_add_test(tests, test_copies_may_differ_in_weight_unless_it_is_zero);
    tcase_add_test(tests, test_copied_clusters_are_one_unit_and_keep_their_weight);
}
