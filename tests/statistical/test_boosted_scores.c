/* The default, boosted model of the scores for classes, likelihoods and locations. */
#include "support/score_cases.h"

static constexpr int ROW_COUNT = 800;
static constexpr int QUERY_COUNT = 60;
static constexpr int64_t FEATURE_COUNT = CASE_FEATURE_COUNT;
static constexpr int CAPACITY = QUERY_COUNT * CASE_MAX_OUTPUTS;
/* Of the standard normal distribution, at the levels 0.9, 0.75 and 0.99. */
static const double NORMAL_EXPECTILES[] = {0.8615921, 0.4363266, 1.7174369};

static bool is_covered_case(const score_case *test_case)
{
    return test_case->psi && !strstr(test_case->options, "quantile");
}

/* Returns the true output `k` at `x` for the generators of score_cases.c. */
static double compute_truth(const score_case *test_case, const double *x, int k)
{
    const char *options = test_case->options;
    double class_share = 1 / (1.2 * (2 + 0.5 * x[0]));
    if (strstr(options, "probability"))
        return k < 2 ? class_share : 1 - 2 * class_share;
    if (strstr(options, "bernoulli"))
        return 0.3 + 0.4 * x[0];
    if (strstr(options, "poisson"))
        return 1 + 2 * x[0];
    if (strstr(options, "exponential") || strstr(options, "gamma"))
        return k == 0 ? 2 * (1 + x[0]) : 2;
    if (strstr(options, "expectile"))
        return x[0] + (k - 1) * NORMAL_EXPECTILES[0] * (1 + x[1]);
    if (test_case->is_discontinuous)
        return x[0] - 1.2815516 * (1 + x[1]);
    return k == 0 ? x[0] : strstr(options, "mean") ? 100 * x[1] : 1 + x[1];
}

static void free_forest(void *forest)
{
    rtree_forest_free(forest);
}

static rtree_forest *fit_forest(const rtree_data *data, const rtree_options *options)
{
    rtree_forest *forest = nullptr;
    OK(rtree_forest_fit(data, options, &forest, &err));
    defer_free(forest, free_forest);
    return forest;
}

static double *predict(const rtree_forest *forest, rtree_matrix x, const char *options)
{
    int64_t capacity = x.rows * (rtree_forest_outputs(forest) + CASE_MAX_OUTPUTS);
    double *estimates = doubles(capacity);
    OK(rtree_forest_predict(forest, &x, parse_options("%s", options), estimates, nullptr, capacity,
                            &err));
    return estimates;
}

START_TEST(test_intervals_cover_the_true_value)
{
    constexpr int repeat_count = 8;
    const score_case *test_case = &score_cases[_i];
    if (!is_covered_case(test_case))
        return;
    double coverage = 0, standardized_error = 0, lower[CAPACITY], upper[CAPACITY];
    for (int seed = 0; seed < repeat_count; seed++) {
        score_dataset dataset = generate_dataset(test_case, ROW_COUNT, 100 + seed);
        rtree_forest *forest = fit_forest(create_case_data(&dataset, false),
                                          create_case_options(&dataset, "threads=1"));
        ck_assert_int_gt(rtree_forest_stages(forest), 1);
        const double *x = generate_dataset(test_case, QUERY_COUNT, 200 + seed).x;
        rtree_matrix query = wrap_matrix(x, QUERY_COUNT, FEATURE_COUNT);
        const double *estimates = predict(forest, query, "");
        OK(rtree_forest_predict_interval(forest, &query, nullptr, lower, upper, CAPACITY, &err));
        int output_count = dataset.output_count, count = QUERY_COUNT * output_count;
        for (int i = 0; i < count; i++) {
            double truth =
                compute_truth(test_case, x + i / output_count * FEATURE_COUNT, i % output_count);
            coverage += (lower[i] <= truth && truth <= upper[i]) / (double)(count * repeat_count);
            standardized_error +=
                fabs(estimates[i] - truth) / (upper[i] - lower[i]) / (count * repeat_count);
        }
    }
    /* An exact normal interval has a mean error of 0.2 of its width. */
    ck_assert_msg(coverage > 0.85 && standardized_error > 0.1 && standardized_error < 0.3,
                  "%s: coverage %g, error %g widths", test_case->options, coverage,
                  standardized_error);
}
END_TEST

static void check_shap_values(const rtree_forest *forest, const rtree_data *data,
                              rtree_matrix query)
{
    int64_t count = query.rows * rtree_forest_outputs(forest), stride = query.cols + 1;
    double *values = doubles(count * stride), *estimates = predict(forest, query, "");
    OK(rtree_forest_shap(forest, data, &query, nullptr, values, count * stride, &err));
    for (int64_t i = 0; i < count; i++) {
        double sum = 0;
        for (int64_t j = 0; j < stride; j++)
            sum += values[i * stride + j];
        ck_assert_double_eq_tol(sum, estimates[i], 1e-6 * (1 + fabs(estimates[i])));
    }
}

static void check_tables(const rtree_forest *forest, const rtree_data *data, bool has_loss)
{
    const rtree_options *options =
        parse_options("output=%d", (int)rtree_forest_outputs(forest) - 1);
    rtree_table *table = nullptr;
    OK(rtree_forest_split_frequencies(forest, options, &table, &err));
    double sum = 0;
    for (int j = 0; j < FEATURE_COUNT; j++)
        sum += rtree_table_value(table, j, "importance");
    ck_assert_double_eq_tol(sum, 1, 1e-9);
    rtree_table_free(table);
    if (!has_loss)
        return;
    OK(rtree_forest_permutation_importance(forest, data, nullptr, &table, &err));
    ck_assert_double_gt(rtree_table_value(table, 0, "importance"),
                        rtree_table_value(table, 2, "importance"));
    rtree_table_free(table);
}

/* The partial dependence on feature 0 is a mean of estimates, and not of link values. */
static void check_partial_dependence(const rtree_forest *forest, const score_dataset *dataset)
{
    static const double points[] = {0.2, 0.8};
    score_dataset rows = generate_dataset(dataset->test_case, QUERY_COUNT, 2);
    rtree_matrix grid = wrap_matrix(points, 2, 1);
    rtree_table *table = nullptr;
    OK(rtree_forest_partial_dependence(forest, create_case_data(&rows, false), &grid,
                                       parse_options("columns=0"), &table, &err));
    const char *column = rows.output_count > 1 ? "estimate_0" : "estimate";
    for (int point = 0; point < 2; point++) {
        for (int64_t i = 0; i < QUERY_COUNT; i++)
            rows.x[i * FEATURE_COUNT] = points[point];
        const double *estimates =
            predict(forest, wrap_matrix(rows.x, QUERY_COUNT, FEATURE_COUNT), "");
        double mean = 0, truth = 0;
        for (int64_t i = 0; i < QUERY_COUNT; i++) {
            mean += estimates[i * rows.output_count] / QUERY_COUNT;
            truth += compute_truth(rows.test_case, rows.x + i * FEATURE_COUNT, 0) / QUERY_COUNT;
        }
        ck_assert_double_eq_tol(rtree_table_value(table, point, column), mean, 1e-9);
        ck_assert_double_eq_tol(mean, truth, 0.1 * (1 + fabs(truth)));
    }
    rtree_table_free(table);
}

START_TEST(test_boosted_forest_can_be_explained_and_merged)
{
    const score_case *test_case = &score_cases[_i];
    if (!is_covered_case(test_case))
        return;
    score_dataset dataset = generate_dataset(test_case, 2400, 1);
    const rtree_data *data = create_case_data(&dataset, false);
    rtree_matrix query = wrap_matrix(dataset.x, QUERY_COUNT, FEATURE_COUNT);
    const rtree_forest *forest = fit_forest(data, create_case_options(&dataset, "trees=16"));
    check_shap_values(forest, data, query);
    check_tables(forest, data, !test_case->score);
    check_partial_dependence(forest, &dataset);

    rtree_tree *tree = nullptr;
    double actual[CAPACITY];
    OK(rtree_forest_tree(forest, data, 1, parse_options("stage=1"), &tree, &err));
    OK(rtree_tree_predict(tree, &query, nullptr, actual, nullptr, CAPACITY, &err));
    rtree_tree_free(tree);
    for (int i = 0; i < QUERY_COUNT * dataset.output_count; i++)
        ck_assert(isfinite(actual[i]));

    const rtree_forest *shards[] = {
        fit_forest(data, create_case_options(&dataset, "trees=16 shards=2 shard=0")),
        fit_forest(data, create_case_options(&dataset, "trees=16 shards=2 shard=1"))};
    rtree_forest *merged = nullptr;
    OK(rtree_forest_merge(shards, 2, &merged, &err));
    defer_free(merged, free_forest);
    ck_assert_mem_eq(predict(merged, query, ""), predict(forest, query, ""),
                     (size_t)(QUERY_COUNT * dataset.output_count) * sizeof(double));
}
END_TEST

/* Returns the mean standard error of output 0 at the first rows of `dataset`. */
static double compute_mean_std_error(const score_dataset *dataset, const rtree_data *data)
{
    const rtree_forest *forest = fit_forest(data, create_case_options(dataset, "threads=1"));
    rtree_matrix query = wrap_matrix(dataset->x, QUERY_COUNT, FEATURE_COUNT);
    double estimates[CAPACITY], std_errors[CAPACITY], sum = 0;
    OK(rtree_forest_predict(forest, &query, nullptr, estimates, std_errors, CAPACITY, &err));
    for (int64_t i = 0; i < QUERY_COUNT; i++)
        sum += std_errors[i * dataset->output_count];
    return sum / QUERY_COUNT;
}

/* The rows of a cluster have one outcome and almost the same features, so a cluster has the
 * information of one row. Independent rows would give half the standard error. */
START_TEST(test_std_errors_count_clusters_and_not_rows)
{
    constexpr int64_t cluster_count = 250;
    constexpr int64_t row_count = 4 * cluster_count;
    const score_case *test_case = &score_cases[_i];
    if (!is_covered_case(test_case))
        return;
    score_dataset distinct = generate_dataset(test_case, cluster_count, 3);
    score_dataset copies = generate_dataset(test_case, row_count, 4);
    double *clusters = doubles(row_count);
    for (int64_t row = 0; row < row_count; row++) {
        int64_t cluster = row % cluster_count;
        clusters[row] = (double)cluster;
        copies.observations[row] = distinct.observations[cluster];
        for (int64_t j = 0; j < FEATURE_COUNT; j++)
            copies.x[row * FEATURE_COUNT + j] =
                distinct.x[cluster * FEATURE_COUNT + j] + 1e-4 * copies.x[row * FEATURE_COUNT + j];
    }
    rtree_data *data = create_case_data(&copies, false);
    set_role(data, "cluster", clusters, row_count, 1);
    double ratio = compute_mean_std_error(&copies, data) /
                   compute_mean_std_error(&distinct, create_case_data(&distinct, false));
    ck_assert_msg(ratio > 0.7 && ratio < 1.4, "%s: ratio %g", test_case->options, ratio);
}
END_TEST

/* The noise hides much of this interaction from the trees. */
START_TEST(test_log_link_scores_fit_a_smooth_interaction)
{
    constexpr int64_t row_count = 2000;
    rt_random random = rt_random_create_stream(1, "interaction", 0);
    double *x = uniforms(&random, FEATURE_COUNT * row_count), *y = uniforms(&random, row_count);
    double *log_means = doubles(row_count), risk = 0;
    for (int64_t row = 0; row < row_count; row++) {
        log_means[row] = 4 * (x[row * FEATURE_COUNT] - 0.5) * (x[row * FEATURE_COUNT + 1] - 0.5);
        y[row] = -log(1 - y[row]) * exp(log_means[row]);
    }
    const rtree_forest *forest =
        fit_forest(create_data(x, row_count, FEATURE_COUNT, y),
                   parse_options("score=%s", _i ? "poisson" : "exponential"));
    const double *estimates = predict(forest, wrap_matrix(x, row_count, FEATURE_COUNT), "");
    for (int64_t row = 0; row < row_count; row++)
        risk += pow(log(estimates[row]) - log_means[row], 2) / (double)row_count;
    ck_assert_double_lt(risk, 0.006);
}
END_TEST

START_TEST(test_prediction_may_set_other_expectiles)
{
    score_dataset dataset = generate_dataset(find_score_case("score=expectile"), 5000, 1);
    const rtree_forest *forest =
        fit_forest(create_case_data(&dataset, false), create_case_options(&dataset, ""));
    const double *estimates =
        predict(forest, wrap_matrix(dataset.x, QUERY_COUNT, FEATURE_COUNT), "expectiles=0.75,0.99");
    for (int k = 0; k < 2; k++) {
        double error = 0;
        for (int i = 0; i < QUERY_COUNT; i++) {
            const double *x = dataset.x + i * FEATURE_COUNT;
            error += fabs(estimates[2 * i + k] - x[0] - NORMAL_EXPECTILES[1 + k] * (1 + x[1]));
        }
        ck_assert_double_lt(error / QUERY_COUNT, 0.12);
    }
}
END_TEST

/* The noise is exponential, so a large threshold gives its mean and a small one its median. */
START_TEST(test_prediction_may_set_another_huber_threshold)
{
    constexpr int row_count = 4000;
    rt_random random = rt_random_create_stream(1, "huber", 0);
    double *x = uniforms(&random, row_count), *y = uniforms(&random, row_count), center = 0.5;
    for (int row = 0; row < row_count; row++)
        y[row] = 3 * x[row] - log(1 - y[row]);
    const rtree_forest *forest =
        fit_forest(create_data(x, row_count, 1, y), parse_options("score=huber"));
    rtree_matrix query = wrap_matrix(&center, 1, 1);
    ck_assert_double_eq_tol(predict(forest, query, "huber_threshold=100")[0], 2.5, 0.08);
    ck_assert_double_eq_tol(predict(forest, query, "huber_threshold=0.05")[0], 1.5 + log(2), 0.08);
}
END_TEST

/* Each class is an interval of the feature. Class 1 is absent, and the last has one row. */
START_TEST(test_probability_handles_absent_rare_and_separated_classes)
{
    const int class_count = _i ? 60 : 5;
    double *x = doubles(ROW_COUNT), *y = doubles(ROW_COUNT), log_loss = 0;
    for (int row = 0; row < ROW_COUNT; row++) {
        int code = row * (class_count - 2) / ROW_COUNT;
        x[row] = row;
        y[row] = row == ROW_COUNT - 1 ? class_count - 1 : code + (code > 0);
    }
    const rtree_data *data = create_data(x, ROW_COUNT, 1, y);
    const rtree_forest *forest = fit_forest(data, parse_options("score=probability"));
    const double *estimates = predict(forest, wrap_matrix(x, ROW_COUNT, 1), "");
    for (int row = 0; row < ROW_COUNT; row++, estimates += class_count) {
        double sum = 0;
        for (int k = 0; k < class_count; k++) {
            ck_assert(k == 1 ? estimates[k] == 0 : estimates[k] > 0 && estimates[k] < 1);
            sum += estimates[k];
        }
        ck_assert_double_eq_tol(sum, 1, 1e-12);
        log_loss -= log(estimates[(int)y[row]]) / ROW_COUNT;
    }
    ck_assert_double_lt(log_loss, _i ? 0.5 : 0.05);
    check_shap_values(forest, data, wrap_matrix(x, 5, 1));
}
END_TEST

/* The score of a log mean. It fails once *context calls are used up. */
static int32_t evaluate_log_mean_score(void *context, const double *y, int64_t row_count,
                                       int64_t column_count, const double *theta,
                                       int64_t parameter_count, double *psi)
{
    (void)parameter_count;
    for (int64_t i = 0; i < row_count; i++)
        psi[i] = y[i * column_count] - exp(theta[0]);
    return --*(int64_t *)context < 0;
}

START_TEST(test_nonlinear_custom_score_converges_or_reports_its_callback)
{
    rt_random random = rt_random_create_stream(1, "log mean", 0);
    double *x = uniforms(&random, ROW_COUNT), *y = uniforms(&random, ROW_COUNT), error = 0;
    for (int row = 0; row < ROW_COUNT; row++)
        y[row] = exp(5 * x[row]) * (0.5 + y[row]);
    const rtree_data *data = create_data(x, ROW_COUNT, 1, y);
    rtree_options *options = parse_options("threads=1 solver=%s", _i ? "newton" : "bracket");
    int64_t remaining_count = INT32_MAX;
    OK(rtree_options_set_score(options, evaluate_log_mean_score, nullptr, &remaining_count, &err));
    const double *estimates = predict(fit_forest(data, options), wrap_matrix(x, ROW_COUNT, 1), "");
    for (int row = 0; row < ROW_COUNT; row++)
        error += fabs(estimates[row] - 5 * x[row]) / ROW_COUNT;
    ck_assert_double_lt(error, 0.06);

    rtree_forest *forest = nullptr;
    remaining_count = INT32_MAX - remaining_count - 1;
    FAILS(rtree_forest_fit(data, options, &forest, &err), RTREE_CALLBACK_FAILED, "score");
}
END_TEST

/* The score of the median. It counts its calls in *context. */
static int32_t evaluate_median_score(void *context, const double *y, int64_t row_count,
                                     int64_t column_count, const double *theta,
                                     int64_t parameter_count, double *psi)
{
    (void)parameter_count;
    for (int64_t i = 0; i < row_count; i++)
        psi[i] = 0.5 - (y[i * column_count] <= theta[0]);
    ++*(int64_t *)context;
    return 0;
}

/* A call into an interpreter costs far more than a row does. */
START_TEST(test_bracketed_custom_score_is_called_on_batches)
{
    constexpr int row_count = 4000;
    rt_random random = rt_random_create_stream(1, "median", 0);
    double *x = uniforms(&random, row_count), *y = doubles(row_count), center = 0.5;
    for (int row = 0; row < row_count; row++)
        y[row] = 3 * x[row] + normal(&random);
    rtree_options *options = parse_options("threads=1");
    int64_t call_count = 0;
    OK(rtree_options_set_score(options, evaluate_median_score, nullptr, &call_count, &err));
    const rtree_forest *forest = fit_forest(create_data(x, row_count, 1, y), options);
    ck_assert_double_eq_tol(predict(forest, wrap_matrix(&center, 1, 1), "")[0], 1.5, 0.1);
    ck_assert_int_lt(call_count, row_count);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_intervals_cover_the_true_value, 0, CASE_COUNT);
    tcase_add_loop_test(tests, test_boosted_forest_can_be_explained_and_merged, 0, CASE_COUNT);
    tcase_add_loop_test(tests, test_std_errors_count_clusters_and_not_rows, 0, CASE_COUNT);
    tcase_add_test(tests, test_bracketed_custom_score_is_called_on_batches);
    tcase_add_loop_test(tests, test_log_link_scores_fit_a_smooth_interaction, 0, 2);
    tcase_add_test(tests, test_prediction_may_set_other_expectiles);
    tcase_add_test(tests, test_prediction_may_set_another_huber_threshold);
    tcase_add_loop_test(tests, test_probability_handles_absent_rare_and_separated_classes, 0, 2);
    tcase_add_loop_test(tests, test_nonlinear_custom_score_converges_or_reports_its_callback, 0, 2);
}
