/* Estimators on data with copied rows, against the same data without the copies. Each test also
 * shows that duplicates=independent fails on its design. */
#include <stdio.h>

#include "forest/forest.h"
#include "support/support.h"

static constexpr int QUERY_COUNT = 400;

typedef struct dataset {
    int64_t row_count, feature_count;
    double *x, *y, *treatment;
} dataset;

static double compute_mean(const double *x, int64_t feature_count)
{
    return 2 * x[0] + sin(4 * x[feature_count > 1]);
}

/* The treatment is randomised and has no effect. */
static dataset draw_dataset(uint64_t seed, int64_t row_count, int64_t feature_count)
{
    rt_random random = rt_random_create_stream(seed, "copied rows", 0);
    dataset result = {row_count, feature_count, uniforms(&random, row_count * feature_count),
                      doubles(row_count), doubles(row_count)};
    for (int64_t row = 0; row < row_count; row++) {
        result.y[row] =
            compute_mean(result.x + row * feature_count, feature_count) + normal(&random);
        result.treatment[row] = rt_random_uniform(&random) < 0.5;
    }
    return result;
}

/* Appends copies of the first copy_count rows. */
static dataset append_copies(dataset source, int64_t copy_count)
{
    int64_t row_count = source.row_count + copy_count, width = source.feature_count;
    dataset result = {row_count, width, doubles(row_count * width), doubles(row_count),
                      doubles(row_count)};
    for (int64_t row = 0; row < row_count; row++) {
        int64_t original = row % source.row_count;
        memcpy(result.x + row * width, source.x + original * width, (size_t)width * sizeof(double));
        result.y[row] = source.y[original];
        result.treatment[row] = source.treatment[original];
    }
    return result;
}

static rtree_data *create_handle(dataset source, bool has_treatment)
{
    rtree_data *data = create_data(source.x, source.row_count, source.feature_count, source.y);
    if (has_treatment)
        set_role(data, "treatment", source.treatment, source.row_count, 1);
    return data;
}

static void free_forest(void *forest)
{
    rtree_forest_free(forest);
}

static rtree_forest *fit_forest(const rtree_data *data, const char *options)
{
    rtree_forest *forest = nullptr;
    OK(rtree_forest_fit(data, parse_options("threads=1 %s", options), &forest, &err));
    defer_free(forest, free_forest);
    return forest;
}

static double compute_squared_error(dataset queries, const double *estimates)
{
    double sum = 0;
    for (int64_t row = 0; row < queries.row_count; row++)
        sum += pow(estimates[row] -
                       compute_mean(queries.x + row * queries.feature_count, queries.feature_count),
                   2);
    return sum / (double)queries.row_count;
}

static double measure_forest_error(dataset training, const char *options)
{
    dataset queries = draw_dataset(1000, QUERY_COUNT, training.feature_count);
    rtree_matrix x = wrap_matrix(queries.x, QUERY_COUNT, queries.feature_count);
    double *estimates = doubles(QUERY_COUNT);
    OK(rtree_forest_predict(fit_forest(create_handle(training, false), options), &x, nullptr,
                            estimates, nullptr, QUERY_COUNT, &err));
    return compute_squared_error(queries, estimates);
}

static double count_tree_leaves(dataset training, const char *options)
{
    rtree_tree *tree = nullptr;
    OK(rtree_tree_fit(create_handle(training, false), parse_options("threads=1 %s", options), &tree,
                      &err));
    int64_t leaf_count = rtree_tree_leaves(tree);
    rtree_tree_free(tree);
    return (double)leaf_count;
}

static double measure_tree_error(dataset training, const char *options)
{
    dataset queries = draw_dataset(1000, QUERY_COUNT, training.feature_count);
    rtree_matrix x = wrap_matrix(queries.x, QUERY_COUNT, queries.feature_count);
    double *estimates = doubles(QUERY_COUNT);
    rtree_tree *tree = nullptr;
    OK(rtree_tree_fit(create_handle(training, false), parse_options("threads=1 %s", options), &tree,
                      &err));
    rtree_status status =
        rtree_tree_predict(tree, &x, nullptr, estimates, nullptr, QUERY_COUNT, &err);
    rtree_tree_free(tree);
    OK(status);
    return compute_squared_error(queries, estimates);
}

static double select_bandwidth(dataset training, const char *options)
{
    rtree_kernel *kernel = nullptr;
    OK(rtree_kernel_fit(create_handle(training, false), parse_options("threads=1 %s", options),
                        &kernel, &err));
    double bandwidth = rtree_kernel_bandwidths(kernel)[training.feature_count - 1];
    rtree_kernel_free(kernel);
    return bandwidth;
}

static double compute_kernel_std_error(dataset training, const char *options)
{
    rtree_kernel *kernel = nullptr;
    OK(rtree_kernel_fit(create_handle(training, false), parse_options("threads=1 %s", options),
                        &kernel, &err));
    double point = 0.5, estimate = 0, std_error = 0;
    rtree_matrix x = wrap_matrix(&point, 1, 1);
    rtree_status status = rtree_kernel_predict(kernel, &x, nullptr, &estimate, &std_error, 1, &err);
    rtree_kernel_free(kernel);
    OK(status);
    return std_error;
}

static double compute_effect_std_error(dataset training, const char *options)
{
    rtree_data *data = create_handle(training, true);
    double estimate = 0, std_error = 0;
    OK(rtree_forest_average_effect(fit_forest(data, options), data, nullptr, &estimate, &std_error,
                                   1, &err));
    return std_error;
}

/* `tolerance` bounds the factor by which copies change the geometric mean of the statistic. */
static const struct {
    double (*measure)(dataset, const char *);
    const char *options;
    int feature_count, row_count, copy_count, seed_count;
    double tolerance;
} comparisons[] = {
    {measure_forest_error, "", 5, 1000, 100, 3, 1.25},
    {count_tree_leaves, "", 3, 1000, 1000, 20, 1.2},
    {measure_tree_error, "", 3, 1000, 300, 20, 1.15},
    {measure_tree_error, "prune=cv_min", 3, 1000, 1000, 6, 1.2},
    {count_tree_leaves, "honesty=1", 3, 1000, 1000, 10, 1.2},
    {select_bandwidth, "", 1, 500, 500, 2, 1.1},
    {select_bandwidth, "", 2, 300, 300, 2, 1.2},
    {select_bandwidth, "bandwidth_rule=plug_in", 1, 1000, 3000, 6, 1.1},
    {compute_kernel_std_error, "bandwidth=0.1", 1, 1000, 1000, 1, 1.001},
    {compute_effect_std_error, "score=causal", 3, 1000, 1000, 1, 1.05},
};

START_TEST(test_copies_leave_statistic_unchanged)
{
    typeof(&comparisons[0]) comparison = &comparisons[_i];
    char independent_options[64];
    (void)snprintf(independent_options, sizeof independent_options, "%s duplicates=independent",
                   comparison->options);
    double merged_log_ratio = 0, independent_log_ratio = 0;
    for (int seed = 0; seed < comparison->seed_count; seed++) {
        dataset original =
            draw_dataset((uint64_t)seed, comparison->row_count, comparison->feature_count);
        dataset copied = append_copies(original, comparison->copy_count);
        double expected = comparison->measure(original, comparison->options);
        merged_log_ratio += log(comparison->measure(copied, comparison->options) / expected);
        independent_log_ratio += log(comparison->measure(copied, independent_options) / expected);
    }
    double limit = comparison->seed_count * log(comparison->tolerance);
    ck_assert_double_eq_tol(merged_log_ratio, 0, limit);
    ck_assert_double_gt(fabs(independent_log_ratio), limit);
}
END_TEST

static double compute_heterogeneity_statistic(const rtree_data *data, const char *options)
{
    rtree_table *table = nullptr;
    OK(rtree_forest_calibration(fit_forest(data, options), data, nullptr, &table, &err));
    double statistic =
        rtree_table_value(table, 1, "estimate") / rtree_table_value(table, 1, "std_error");
    rtree_table_free(table);
    return statistic;
}

/* The one-sided test is conservative under the null hypothesis, so the mean of its statistic is
 * compared with that on the data without copies. */
START_TEST(test_calibration_holds_its_level_with_copies)
{
    constexpr int STUDY_COUNT = 40;
    const char *options = "score=causal stages=1 trees=100";
    int rejection_count = 0, independent_rejection_count = 0;
    double mean_change = 0;
    for (uint64_t seed = 0; seed < STUDY_COUNT; seed++) {
        dataset original = draw_dataset(seed, 500, 3);
        rtree_data *copied = create_handle(append_copies(original, 150), true);
        double statistic = compute_heterogeneity_statistic(copied, options);
        rejection_count += statistic > 1.645;
        mean_change +=
            (statistic - compute_heterogeneity_statistic(create_handle(original, true), options)) /
            STUDY_COUNT;
        independent_rejection_count +=
            compute_heterogeneity_statistic(
                copied, "score=causal stages=1 trees=100 duplicates=independent") > 1.645;
    }
    ck_assert_int_le(rejection_count, 6);
    ck_assert_double_eq_tol(mean_change, 0, 0.5);
    ck_assert_int_gt(independent_rejection_count, 12);
}
END_TEST

static double *predict_out_of_bag(const rtree_forest *forest, const rtree_data *data,
                                  int64_t row_count)
{
    double *estimates = doubles(row_count);
    OK(rtree_forest_predict_oob(forest, data, nullptr, estimates, nullptr, row_count, &err));
    return estimates;
}

START_TEST(test_loaded_and_extended_forests_keep_their_units)
{
    rtree_data *data = create_handle(append_copies(draw_dataset(0, 200, 3), 50), false);
    rtree_forest *whole = fit_forest(data, "stages=1 trees=80"), *loaded = nullptr,
                 *extended = nullptr;
    rtree_buffer *stored = nullptr;
    OK(rtree_forest_save_buffer(fit_forest(data, "stages=1 trees=40"), &stored, &err));
    OK(rtree_forest_load_buffer(rtree_buffer_bytes(stored), rtree_buffer_size(stored), &loaded,
                                &err));
    rtree_buffer_free(stored);
    defer_free(loaded, free_forest);
    OK(rtree_forest_extend(loaded, data, 40, nullptr, &extended, &err));
    defer_free(extended, free_forest);
    const double *expected = predict_out_of_bag(whole, data, 250);
    ck_assert_mem_eq(predict_out_of_bag(extended, data, 250), expected, 250 * sizeof *expected);
    ck_assert_mem_eq(expected + 200, expected, 50 * sizeof *expected);
}
END_TEST

/* A forest of format 1 has no option `duplicates`, and one unit for each row. */
START_TEST(test_forest_that_merged_no_copies_keeps_its_units)
{
    rtree_data *data = create_handle(append_copies(draw_dataset(0, 200, 3), 50), false);
    rtree_forest *whole = fit_forest(data, "stages=1 trees=80 duplicates=independent");
    rtree_forest *unmerged = fit_forest(data, "stages=1 trees=40 duplicates=independent"),
                 *extended = nullptr;
    rt_option_unset((rtree_options *)rtree_forest_options(unmerged), RT_KEY_DUPLICATES);
    OK(rtree_forest_extend(unmerged, data, 40, nullptr, &extended, &err));
    defer_free(extended, free_forest);
    ck_assert_mem_eq(predict_out_of_bag(extended, data, 250), predict_out_of_bag(whole, data, 250),
                     250 * sizeof(double));
    const rtree_forest *parts[] = {unmerged, fit_forest(data, "stages=1 trees=80 first_tree=40")};
    FAILS(rtree_forest_merge(parts, 2, &extended, &err), RTREE_INVALID_OPTION, "duplicate rows");
}
END_TEST

/* The features and the treatment alone coincide by chance, so only the outer fit can find the
 * copies. A copy has its original's out-of-bag estimates only if they share every bag. */
START_TEST(test_nuisance_models_use_units_of_outer_fit)
{
    dataset original = draw_dataset(0, 400, 3);
    for (int64_t i = 0; i < 3 * original.row_count; i++)
        original.x[i] = floor(3 * original.x[i]);
    rtree_forest *forest = fit_forest(create_handle(append_copies(original, 100), true),
                                      "score=causal stages=1 trees=40");
    ck_assert_int_eq(forest->sampling.unit_count, 400);
    const double *propensities = rt_forest_get_nuisance(forest, RT_ROLE_TREATMENT_FIT).values;
    ck_assert_mem_eq(propensities + 400, propensities, 100 * sizeof *propensities);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_copies_leave_statistic_unchanged, 0,
                        sizeof comparisons / sizeof *comparisons);
    tcase_add_test(tests, test_calibration_holds_its_level_with_copies);
    tcase_add_test(tests, test_loaded_and_extended_forests_keep_their_units);
    tcase_add_test(tests, test_forest_that_merged_no_copies_keeps_its_units);
    tcase_add_test(tests, test_nuisance_models_use_units_of_outer_fit);
}
