/* Fits on blocks of rows, with one thread for each block. */
#include <pthread.h>

#include "support/support.h"

enum { MAX_BLOCKS = 4, COLUMNS = 4, LEVELS = 5, QUERY_ROWS = 400, MAX_OUTPUTS = 3 };

typedef struct block_group block_group;

typedef struct block {
    block_group *group;
    int64_t index;
    const rtree_data *data;
    const rtree_options *options;
    rtree_forest *forest;
    rtree_status status;
    rtree_error error;
    const double *values; /* of the current sum; nullptr once the block's fit has returned */
    int64_t value_count;
} block;

struct block_group {
    int64_t block_count;
    block blocks[MAX_BLOCKS];
    pthread_barrier_t barrier;
};

/* Fails if another block has returned, or has passed another count. */
static int32_t sum_blocks(void *context, double *values, int64_t count)
{
    block *self = context;
    block_group *group = self->group;
    self->values = values;
    self->value_count = count;
    pthread_barrier_wait(&group->barrier);
    double *totals = calloc((size_t)count + 1, sizeof *totals);
    bool is_valid = totals && values;
    for (block *other = group->blocks; other < group->blocks + group->block_count; other++) {
        is_valid &= other->values && other->value_count == count;
        for (int64_t i = 0; is_valid && i < count; i++)
            totals[i] += other->values[i];
    }
    pthread_barrier_wait(&group->barrier);
    if (is_valid)
        memcpy(values, totals, (size_t)count * sizeof *totals);
    free(totals);
    return !is_valid;
}

static void *run_block(void *context)
{
    block *self = context;
    self->status =
        rtree_forest_fit_block(self->data, self->options, self->index, self->group->block_count,
                               sum_blocks, self, &self->forest, &self->error);
    if (self->status != RTREE_CALLBACK_FAILED)
        sum_blocks(self, nullptr, 0);
    return nullptr;
}

static void free_forest(void *forest)
{
    rtree_forest_free(forest);
}

static void run_group(block_group *group)
{
    pthread_t threads[MAX_BLOCKS];
    ck_assert_int_eq(pthread_barrier_init(&group->barrier, nullptr, (unsigned)group->block_count),
                     0);
    for (int64_t i = 0; i < group->block_count; i++) {
        group->blocks[i].group = group;
        group->blocks[i].index = i;
        ck_assert_int_eq(pthread_create(&threads[i], nullptr, run_block, &group->blocks[i]), 0);
    }
    for (int64_t i = 0; i < group->block_count; i++) {
        pthread_join(threads[i], nullptr);
        if (group->blocks[i].forest)
            defer_free(group->blocks[i].forest, free_forest);
    }
    pthread_barrier_destroy(&group->barrier);
}

typedef struct table {
    int64_t row_count;
    double *x, *y, *treatment, *weight;
} table;

static double compute_mean(const double *x)
{
    return sin(5 * x[0]) + (x[1] > 0.5) * x[2] + (x[3] == 2);
}

/* The last feature is categorical. With a treatment, its effect is 1 + x0. */
static table create_table(uint64_t seed, int64_t row_count, const char *score)
{
    rt_random random = rt_random_create_stream(seed, "table", 0);
    table rows = {.row_count = row_count,
                  .x = uniforms(&random, row_count * COLUMNS),
                  .y = doubles(row_count)};
    int arm_count = strstr(score, "causal") ? 2 : strstr(score, "multi_arm") ? 3 : 0;
    rows.treatment = arm_count ? doubles(row_count) : nullptr;
    for (int64_t i = 0; i < row_count; i++) {
        double *x = rows.x + i * COLUMNS;
        x[3] = floor(LEVELS * x[3]);
        rows.y[i] = compute_mean(x) + normal(&random);
        if (arm_count) {
            rows.treatment[i] = rt_random_below(&random, arm_count);
            rows.y[i] += rows.treatment[i] * (1 + x[0]);
        }
        if (strstr(score, "probability"))
            rows.y[i] = (rows.y[i] > 0) + (rows.y[i] > 1);
    }
    return rows;
}

static rtree_data *create_block_data(table rows, int64_t index, int64_t block_count)
{
    int64_t count = rows.row_count / block_count, first = index * count;
    rtree_data *data = create_data(rows.x + first * COLUMNS, count, COLUMNS, rows.y + first);
    OK(rtree_data_set_levels(data, 3, nullptr, LEVELS, &err));
    if (rows.treatment)
        set_role(data, "treatment", rows.treatment + first, count, 1);
    if (rows.weight)
        set_role(data, "weight", rows.weight + first, count, 1);
    return data;
}

static void prepare_group(block_group *group, table rows, int64_t block_count, const char *settings)
{
    *group = (block_group){.block_count = block_count};
    for (int64_t i = 0; i < block_count; i++)
        group->blocks[i] = (block){.data = create_block_data(rows, i, block_count),
                                   .options = parse_options("threads=1 %s", settings)};
}

static void fit_group(block_group *group, table rows, int64_t block_count, const char *settings)
{
    prepare_group(group, rows, block_count, settings);
    run_group(group);
    for (int64_t i = 0; i < block_count; i++)
        ck_assert_msg(group->blocks[i].status == RTREE_OK, "%s", group->blocks[i].error.message);
}

static rtree_forest *fit_whole(table rows, const char *settings)
{
    rtree_forest *forest = nullptr;
    OK(rtree_forest_fit(create_block_data(rows, 0, 1), parse_options("threads=1 %s", settings),
                        &forest, &err));
    defer_free(forest, free_forest);
    return forest;
}

/* Returns the estimates at fixed queries, followed by their standard errors. */
static double *predict_queries(const rtree_forest *forest)
{
    constexpr int64_t capacity = (int64_t)QUERY_ROWS * MAX_OUTPUTS;
    rtree_matrix x = wrap_matrix(create_table(99, QUERY_ROWS, "").x, QUERY_ROWS, COLUMNS);
    double *results = doubles(2 * capacity);
    OK(rtree_forest_predict(forest, &x, nullptr, results, results + capacity, capacity, &err));
    return results;
}

static const char *const settings[] = {"score=mean",
                                       "score=probability trees=16",
                                       "score=quantile trees=40",
                                       "score=causal trees=16",
                                       "score=multi_arm trees=16",
                                       "score=mean stages=5 trees=6 honesty=0"};

START_TEST(test_all_blocks_get_equal_predictions)
{
    block_group group;
    fit_group(&group, create_table(1, 900, settings[_i]), 3, settings[_i]);
    const double *expected = predict_queries(group.blocks[0].forest);
    for (int i = 1; i < 3; i++)
        ck_assert_mem_eq(predict_queries(group.blocks[i].forest), expected,
                         sizeof(double[2 * QUERY_ROWS * MAX_OUTPUTS]));
}
END_TEST

static double compute_risk(const rtree_forest *forest)
{
    const double *x = create_table(99, QUERY_ROWS, "").x, *estimates = predict_queries(forest);
    double risk = 0;
    for (int64_t i = 0; i < QUERY_ROWS; i++)
        risk += pow(estimates[i] - compute_mean(x + i * COLUMNS), 2) / QUERY_ROWS;
    return risk;
}

START_TEST(test_risk_matches_one_machine)
{
    double block_risk = 0, whole_risk = 0;
    for (uint64_t seed = 1; seed <= 3; seed++) {
        table rows = create_table(seed, 12000, "");
        block_group group;
        fit_group(&group, rows, _i, "trees=32");
        block_risk += compute_risk(group.blocks[0].forest);
        whole_risk += compute_risk(fit_whole(rows, "trees=32"));
    }
    ck_assert_double_eq_tol(block_risk / whole_risk, 1, 0.1);
}
END_TEST

/* With constant features the estimate is the weighted mean, however the blocks differ. Honesty
 * would leave one block out of each tree's values. */
START_TEST(test_blocks_with_unequal_scales_and_weights_give_pooled_mean)
{
    table rows = create_table(2, 2000, "");
    rows.x = doubles(rows.row_count * COLUMNS);
    rows.weight = doubles(rows.row_count);
    double sum = 0, total = 0;
    for (int64_t i = 0; i < rows.row_count; i++) {
        rows.y[i] = i < 1000 ? 10 + 5 * rows.y[i] : i < 1500 ? rows.y[i] : 3;
        total += rows.weight[i] = i < 500 ? 4 : 1;
        sum += rows.weight[i] * rows.y[i];
    }
    block_group group;
    fit_group(&group, rows, 4, "trees=16 honesty=0 duplicates=independent");
    ck_assert_double_eq_tol(predict_queries(group.blocks[3].forest)[0], sum / total, 0.01);
}
END_TEST

START_TEST(test_class_of_one_block_gets_pooled_probability)
{
    table rows = create_table(3, 2000, "");
    for (int64_t i = 0; i < rows.row_count; i++)
        rows.y[i] = i >= 1900 ? 2 : (double)(i % 2);
    block_group group;
    fit_group(&group, rows, 2, "score=probability trees=16 honesty=0");
    const double *estimates = predict_queries(group.blocks[0].forest);
    double mean = 0;
    for (int64_t i = 0; i < QUERY_ROWS; i++)
        mean += estimates[3 * i + 2] / QUERY_ROWS;
    ck_assert_double_eq_tol(mean, 0.05, 0.005);
}
END_TEST

START_TEST(test_pooled_effect_matches_one_machine)
{
    table rows = create_table(4, 4000, "causal");
    block_group group;
    fit_group(&group, rows, 2, "score=causal trees=16");
    double estimates[2][4], expected = 0, expected_error = 0;
    rtree_table *result = nullptr;
    for (int i = 0; i < 2; i++) {
        OK(rtree_forest_estimate_block_effects(group.blocks[i].forest, group.blocks[i].data,
                                               nullptr, &result, &err));
        memcpy(estimates[i], rtree_table_values(result), sizeof estimates[i]);
        rtree_table_free(result);
    }
    OK(rtree_forest_average_effect(fit_whole(rows, "score=causal trees=16"),
                                   create_block_data(rows, 0, 1), nullptr, &expected,
                                   &expected_error, 1, &err));
    rtree_matrix matrix = wrap_matrix(estimates[0], 2, 4);
    OK(rtree_estimates_pool(&matrix, nullptr, &result, &err));
    ck_assert_double_eq_tol(rtree_table_values(result)[0], expected, expected_error / 2);
    ck_assert_double_eq_tol(rtree_table_values(result)[1] / expected_error, 1, 0.05);
    rtree_table_free(result);
}
END_TEST

START_TEST(test_pool_matches_formula)
{
    double blocks[] = {1, 2, 4, 5, 3, 6, 4.0 / 3, 5};
    rtree_matrix matrix = wrap_matrix(blocks, 2, 4);
    rtree_table *result = nullptr;
    OK(rtree_estimates_pool(&matrix, nullptr, &result, &err));
    const double *values = rtree_table_values(result);
    ck_assert_double_eq_tol(values[0], 5, 1e-12);
    ck_assert_double_eq_tol(values[1], sqrt(2), 1e-12);
    /* Two equal terms of 5 degrees of freedom have 10. */
    ck_assert_double_eq_tol(values[5], 5 + 2.228139 * sqrt(2), 1e-5);
    rtree_table_free(result);
    blocks[4] = 0;
    FAILS(rtree_estimates_pool(&matrix, nullptr, &result, &err), RTREE_INVALID_DATA, "row 1");
    matrix.cols = 3;
    FAILS(rtree_estimates_pool(&matrix, nullptr, &result, &err), RTREE_INVALID_ARGUMENT,
          "4 columns");
}
END_TEST

START_TEST(test_blocks_with_unequal_options_are_rejected)
{
    block_group group;
    prepare_group(&group, create_table(5, 200, ""), 2, "seed=1");
    group.blocks[1].options = parse_options("seed=2");
    run_group(&group);
    ck_assert_int_eq(group.blocks[0].status, RTREE_INVALID_DATA);
    ck_assert_ptr_nonnull(strstr(group.blocks[1].error.message, "differ in their options"));
}
END_TEST

static int32_t skip_sum(void *context, double *, int64_t)
{
    return context != nullptr;
}

START_TEST(test_invalid_arguments_set_error_message)
{
    const rtree_data *data = create_block_data(create_table(6, 200, ""), 0, 1);
    rtree_forest *forest = nullptr;
    FAILS(rtree_forest_fit_block(data, nullptr, 2, 2, skip_sum, nullptr, &forest, &err),
          RTREE_INVALID_ARGUMENT, "block_index is 2");
    FAILS(rtree_forest_fit_block(data, nullptr, 0, 2, nullptr, nullptr, &forest, &err),
          RTREE_INVALID_ARGUMENT, "sum is NULL");
    FAILS(rtree_forest_fit_block(data, nullptr, 0, 2, skip_sum, nullptr, &forest, &err),
          RTREE_CALLBACK_FAILED, "values of block 1");
    FAILS(rtree_forest_fit_block(data, nullptr, 0, 2, skip_sum, &err, &forest, &err),
          RTREE_CALLBACK_FAILED, "sum callback failed");
    static const struct {
        const char *settings, *message;
        rtree_status status;
    } cases[] = {{"stages=1", "stages is 1", RTREE_UNSUPPORTED},
                 {"linear_columns=0", "linear_columns", RTREE_UNSUPPORTED},
                 {"score=gamma", "got gamma", RTREE_UNSUPPORTED},
                 {"first_tree=2", "first_tree", RTREE_INVALID_OPTION}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        FAILS(rtree_forest_fit_block(data, parse_options("%s", cases[i].settings), 0, 1, skip_sum,
                                     nullptr, &forest, &err),
              cases[i].status, cases[i].message);
    ck_assert_ptr_null(forest);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_all_blocks_get_equal_predictions, 0,
                        sizeof settings / sizeof *settings);
    tcase_add_loop_test(tests, test_risk_matches_one_machine, 1, 3);
    tcase_add_test(tests, test_blocks_with_unequal_scales_and_weights_give_pooled_mean);
    tcase_add_test(tests, test_class_of_one_block_gets_pooled_probability);
    tcase_add_test(tests, test_pooled_effect_matches_one_machine);
    tcase_add_test(tests, test_pool_matches_formula);
    tcase_add_test(tests, test_blocks_with_unequal_options_are_rejected);
    tcase_add_test(tests, test_invalid_arguments_set_error_message);
}
