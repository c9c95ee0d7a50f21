/* The coverage of the random forest's expectation by its 95% intervals, for every score. If
 * RTREE_COVERAGE_COLUMNS is 3 or more, the simulation uses that many features and 2,000 trees,
 * takes a few minutes, and prints the coverage of each output. */
#include <stdio.h>

#include "support/score_cases.h"

static constexpr int QUERY_COUNT = 60;
static constexpr int MAX_REPLICATIONS = 60;

typedef struct coverage_simulation {
    int row_count, feature_count, tree_count, replication_count, output_count;
    bool is_verbose;
    double *estimates, *std_errors; /* replications x queries x outputs */
} coverage_simulation;

static coverage_simulation run_simulation(const score_case *test_case, const char *extra_options)
{
    const char *feature_count_text =
        getenv("RTREE_COVERAGE_COLUMNS"); /* NOLINT(concurrency-mt-unsafe) */
    coverage_simulation result = {
        .row_count = 300, .feature_count = 3, .tree_count = 400, .replication_count = 20};
    if (feature_count_text)
        result = (coverage_simulation){500, (int)strtol(feature_count_text, nullptr, 10), 2000,
                                       MAX_REPLICATIONS, .is_verbose = true};
    result.output_count = (int)strlen(test_case->output_kinds);
    rt_random random = rt_random_create_stream(1, "queries", 0);
    rtree_matrix x = wrap_matrix(uniforms(&random, (int64_t)QUERY_COUNT * result.feature_count),
                                 QUERY_COUNT, result.feature_count);
    int64_t stride = (int64_t)QUERY_COUNT * result.output_count;
    result.estimates = doubles(result.replication_count * stride),
    result.std_errors = doubles(result.replication_count * stride);
    for (int r = 0; r < result.replication_count; r++) {
        score_dataset dataset =
            generate_wide_dataset(test_case, result.row_count, result.feature_count, r);
        rtree_options *options = create_case_options(&dataset, extra_options);
        rtree_forest *forest = nullptr;
        OK(rtree_options_set_int(options, "trees", result.tree_count, &err));
        OK(rtree_options_set_int(options, "seed", r, &err));
        OK(rtree_forest_fit(create_case_data(&dataset, false), options, &forest, &err));
        OK(rtree_forest_predict(forest, &x, options, result.estimates + r * stride,
                                result.std_errors + r * stride, stride, &err));
        rtree_forest_free(forest);
    }
    return result;
}

/* Adds to `coverages` each replication's fraction of intervals that contain the mean over
 * replications. Deviations from that mean are smaller than deviations from the expectation by the
 * factor sqrt(1 - 1 / replication_count). */
static void add_coverage(const coverage_simulation *result, int output, double *coverages)
{
    int64_t stride = (int64_t)QUERY_COUNT * result->output_count;
    double critical_value = 1.96 * sqrt(1 - 1.0 / result->replication_count), covered_count = 0;
    for (int64_t index = output; index < stride; index += result->output_count) {
        double mean = 0;
        for (int r = 0; r < result->replication_count; r++)
            mean += result->estimates[r * stride + index] / result->replication_count;
        for (int r = 0; r < result->replication_count; r++) {
            bool covers = fabs(result->estimates[r * stride + index] - mean) <=
                          critical_value * result->std_errors[r * stride + index];
            coverages[r] += covers / (double)stride;
            covered_count += covers;
        }
    }
    if (result->is_verbose)
        printf(" %.1f", 100 * covered_count / (QUERY_COUNT * result->replication_count));
}

/* Fails if the coverage is outside [0.93, 0.98] by more than 2 Monte Carlo standard errors. */
static void check_coverage(const score_case *test_case, const char *extra_options)
{
    coverage_simulation result = run_simulation(test_case, extra_options);
    double coverages[MAX_REPLICATIONS] = {}, mean = 0, square_sum = 0;
    for (int k = 0; k < result.output_count; k++)
        add_coverage(&result, k, coverages);
    if (result.is_verbose)
        printf(": %s %s\n", test_case->options, extra_options);
    (void)fflush(stdout);
    for (int r = 0; r < result.replication_count; r++)
        mean += coverages[r] / result.replication_count;
    for (int r = 0; r < result.replication_count; r++)
        square_sum += (coverages[r] - mean) * (coverages[r] - mean);
    double margin =
        2 * sqrt(square_sum / (result.replication_count * (result.replication_count - 1)));
    ck_assert_msg(mean >= 0.93 - margin && mean <= 0.98 + margin, "%g +- %g", mean, margin);
}

START_TEST(test_interval_coverage_is_between_93_and_98_percent)
{
    check_coverage(score_cases + _i, "stages=1 threads=1");
}
END_TEST

START_TEST(test_local_linear_coverage_is_between_93_and_98_percent)
{
    check_coverage(find_score_case(_i ? "score=causal" : "score=mean"),
                   "stages=1 threads=1 linear_columns=0,1");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_interval_coverage_is_between_93_and_98_percent, 0, CASE_COUNT);
    tcase_add_loop_test(tests, test_local_linear_coverage_is_between_93_and_98_percent, 0, 2);
}
