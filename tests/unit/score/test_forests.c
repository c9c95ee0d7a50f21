/* Every score on a forest, through the public header. */
#include "support/score_cases.h"

static constexpr int ROW_COUNT = 300;
static constexpr int QUERY_COUNT = 8;
static constexpr int RESULT_CAPACITY = QUERY_COUNT * CASE_MAX_OUTPUTS;

static const char RANDOM_FOREST_OPTIONS[] = "trees=40 stages=1 threads=1";

typedef struct predictions {
    double estimates[RESULT_CAPACITY], std_errors[RESULT_CAPACITY];
} predictions;

static void release_forest(void *forest)
{
    rtree_forest_free(forest);
}

static rtree_forest *fit_forest(const rtree_data *data, const rtree_options *options)
{
    rtree_forest *forest = nullptr;
    OK(rtree_forest_fit(data, options, &forest, &err));
    defer_free(forest, release_forest);
    return forest;
}

static predictions predict_queries(const rtree_forest *forest, const score_dataset *dataset,
                                   const rtree_options *options)
{
    predictions result = {{0}, {0}};
    rtree_matrix x = wrap_matrix(dataset->x, QUERY_COUNT, CASE_FEATURE_COUNT);
    OK(rtree_forest_predict(forest, &x, options, result.estimates, result.std_errors,
                            RESULT_CAPACITY, &err));
    return result;
}

static predictions fit_and_predict(const score_dataset *dataset, const rtree_options *options)
{
    return predict_queries(fit_forest(create_case_data(dataset, false), options), dataset, nullptr);
}

static void check_weights(const score_dataset *dataset, const rtree_weights *weights,
                          const double *estimates)
{
    const int64_t *offsets = rtree_weights_offsets(weights);
    for (int64_t q = 0; q < QUERY_COUNT; q++) {
        double *alpha = doubles(ROW_COUNT), expected[CASE_MAX_OUTPUTS];
        for (int64_t index = offsets[q]; index < offsets[q + 1]; index++)
            alpha[rtree_weights_indices(weights)[index]] = rtree_weights_values(weights)[index];
        solve_reference(dataset, alpha, expected);
        for (int k = 0; k < dataset->output_count; k++)
            ck_assert_double_eq_tol(estimates[q * dataset->output_count + k], expected[k], 1e-7);
    }
}

/* Returns data with weights, clusters, missing values and a categorical feature. */
static rtree_data *create_mixed_data(score_dataset *dataset)
{
    rt_random random = rt_random_create_stream(1, "weights", 0);
    double *cluster = doubles(ROW_COUNT);
    dataset->weight = uniforms(&random, ROW_COUNT);
    for (int64_t i = 0; i < ROW_COUNT; i++) {
        cluster[i] = (double)(i % 97);
        dataset->x[i * CASE_FEATURE_COUNT + 1] += i % 7 ? 0 : NAN;
        dataset->x[i * CASE_FEATURE_COUNT + 2] = floor(5 * dataset->x[i * CASE_FEATURE_COUNT + 2]);
    }
    rtree_data *data = create_case_data(dataset, true);
    set_role(data, "cluster", cluster, ROW_COUNT, 1);
    OK(rtree_data_set_levels(data, 2, nullptr, 5, &err));
    return data;
}

START_TEST(test_forest_estimate_solves_equation_with_exported_weights)
{
    score_dataset dataset = generate_dataset(score_cases + _i / 2, ROW_COUNT, 1);
    rtree_data *data = _i % 2 ? create_mixed_data(&dataset) : create_case_data(&dataset, true);
    const rtree_forest *forest =
        fit_forest(data, create_case_options(&dataset, RANDOM_FOREST_OPTIONS));
    rtree_matrix x = wrap_matrix(dataset.x, QUERY_COUNT, CASE_FEATURE_COUNT);
    rtree_weights *weights = nullptr;
    OK(rtree_forest_weights(forest, data, &x, nullptr, &weights, &err));
    check_weights(&dataset, weights, predict_queries(forest, &dataset, nullptr).estimates);
    rtree_weights_free(weights);

    int64_t capacity = (int64_t)ROW_COUNT * dataset.output_count;
    double *estimates = doubles(capacity), *std_errors = doubles(capacity);
    OK(rtree_forest_predict_oob(forest, data, nullptr, estimates, std_errors, capacity, &err));
    OK(rtree_forest_weights(forest, data, nullptr, nullptr, &weights, &err));
    check_weights(&dataset, weights, estimates);
    rtree_weights_free(weights);
    for (int i = 0; i < QUERY_COUNT * dataset.output_count; i++)
        ck_assert(std_errors[i] > 0 && isfinite(std_errors[i]));
}
END_TEST

/* Returns the L1 distance between the first outputs of `a` and `b` over the queries. */
static double compute_distance(const predictions *a, const predictions *b, int output_count)
{
    double distance = 0;
    for (int i = 0; i < QUERY_COUNT * output_count; i += output_count)
        distance += fabs(a->estimates[i] - b->estimates[i]);
    return distance;
}

/* Changing the criterion must move the estimates less than redrawing the training data does. */
START_TEST(test_exact_criterion_is_close_to_gradient_criterion)
{
    constexpr int REPLICATION_COUNT = 3;
    score_dataset dataset = generate_dataset(score_cases + _i, ROW_COUNT, 9);
    const rtree_options *options = create_case_options(&dataset, RANDOM_FOREST_OPTIONS);
    predictions gradient = fit_and_predict(&dataset, options);
    predictions exact = fit_and_predict(
        &dataset, create_case_options(&dataset, "trees=40 stages=1 criterion=exact"));
    double sampling_distance = 0;
    for (int replication = 0; replication < REPLICATION_COUNT; replication++) {
        score_dataset redrawn = generate_dataset(score_cases + _i, ROW_COUNT, 10 + replication);
        predictions replicate = predict_queries(
            fit_forest(create_case_data(&redrawn, false), options), &dataset, nullptr);
        sampling_distance +=
            compute_distance(&replicate, &gradient, dataset.output_count) / REPLICATION_COUNT;
    }
    ck_assert_double_lt(compute_distance(&exact, &gradient, dataset.output_count),
                        sampling_distance);
}
END_TEST

typedef struct affine_transform {
    double y_scale, y_shift, w_scale, w_shift;
} affine_transform;

static void apply_transform(score_dataset *dataset, affine_transform transform)
{
    for (observation *row = dataset->observations; row < dataset->observations + dataset->row_count;
         row++)
        for (int j = 0; j < 2; j++) {
            row->y[j] = row->y[j] * transform.y_scale + transform.y_shift;
            row->w[j] = row->w[j] * transform.w_scale + transform.w_shift;
            row->z[j] = row->z[j] / transform.w_scale + transform.w_shift;
        }
}

/* Outcomes are multiples of 2^-20, so that adding 1e9 is exact. */
static score_dataset generate_quantized_dataset(const score_case *test_case)
{
    score_dataset dataset = generate_dataset(test_case, ROW_COUNT, 2);
    for (int i = 0; i < ROW_COUNT; i++)
        for (int j = 0; j < 2; j++)
            dataset.observations[i].y[j] = ceil(dataset.observations[i].y[j] * 0x1p20) * 0x1p-20;
    return dataset;
}

START_TEST(test_forest_is_affine_equivariant)
{
    const affine_transform transforms[] = {{1e-12, 0, 1, 0}, {1e12, 0, 1, 0}, {1, 1e9, 1, 0},
                                           {1, 0, 1e-12, 0}, {1, 0, 1e12, 0}, {1, 0, 1, 10}};
    const score_case *test_case = score_cases + _i % CASE_COUNT;
    const char *forest_options = _i < CASE_COUNT ? RANDOM_FOREST_OPTIONS : "trees=40";
    score_dataset dataset = generate_quantized_dataset(test_case);
    predictions expected = fit_and_predict(&dataset, create_case_options(&dataset, forest_options));
    for (int j = 0; j < (test_case->treatment_count ? 6
                         : test_case->allows_shift  ? 3
                                                    : 2 * test_case->allows_scaling);
         j++) {
        affine_transform transform = transforms[j];
        if (transform.y_scale != 1 && !test_case->allows_scaling)
            continue;
        dataset = generate_quantized_dataset(test_case);
        apply_transform(&dataset, transform);
        rtree_options *options = create_case_options(&dataset, forest_options);
        const double start[] = {transform.y_shift, transform.y_scale};
        if (test_case->score && dataset.output_count == 2)
            OK(rtree_options_set_doubles(options, "start", start, 2, &err));
        predictions actual = fit_and_predict(&dataset, options);
        for (int i = 0; i < QUERY_COUNT * dataset.output_count; i++) {
            char output_kind = test_case->output_kinds[i % dataset.output_count];
            double scale = output_kind == 'F' ? 1 : transform.y_scale / transform.w_scale;
            double estimate =
                (actual.estimates[i] - (output_kind == 'L' ? transform.y_shift : 0)) / scale;
            ck_assert_double_eq_tol(estimate, expected.estimates[i], 1e-5);
            ck_assert_double_eq_tol(actual.std_errors[i] / scale / expected.std_errors[i], 1, 1e-3);
        }
    }
}
END_TEST

START_TEST(test_forest_ignores_zero_weight_rows)
{
    score_dataset full = generate_dataset(score_cases + _i, 2 * (int64_t)ROW_COUNT, 3),
                  subset = full;
    subset.row_count = ROW_COUNT;
    full.weight = doubles(full.row_count), subset.weight = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++) {
        subset.weight[i] = 1 + i % 3;
        full.weight[i] = subset.weight[i] * 0x1p-40;
        full.observations[ROW_COUNT + i] =
            (observation){{-1e300, 7.5}, {1e300, -3}, {9, 9, 9}, 1e-9};
    }
    predictions actual = fit_and_predict(&full, create_case_options(&full, RANDOM_FOREST_OPTIONS));
    predictions expected =
        fit_and_predict(&subset, create_case_options(&subset, RANDOM_FOREST_OPTIONS));
    for (int i = 0; i < QUERY_COUNT * full.output_count; i++) {
        ck_assert_double_eq_tol(actual.estimates[i], expected.estimates[i], 1e-9);
        ck_assert_double_eq_tol(actual.std_errors[i], expected.std_errors[i], 1e-9);
    }
}
END_TEST

START_TEST(test_forest_is_independent_of_serialization_and_threads)
{
    score_dataset dataset = generate_dataset(score_cases + _i, ROW_COUNT, 4);
    const rtree_forest *forest = fit_forest(create_case_data(&dataset, false),
                                            create_case_options(&dataset, RANDOM_FOREST_OPTIONS));
    rtree_buffer *bytes = nullptr;
    rtree_forest *loaded = nullptr;
    OK(rtree_forest_save_buffer(forest, &bytes, &err));
    OK(rtree_forest_load_buffer(rtree_buffer_bytes(bytes), rtree_buffer_size(bytes), &loaded,
                                &err));
    rtree_buffer_free(bytes);
    defer_free(loaded, release_forest);
    rtree_matrix x = wrap_matrix(dataset.x, 1, CASE_FEATURE_COUNT);
    if (dataset.test_case->score)
        FAILS(rtree_forest_predict(loaded, &x, nullptr, doubles(RESULT_CAPACITY), nullptr,
                                   RESULT_CAPACITY, &err),
              RTREE_INVALID_OPTION, "rtree_options_set_score");
    predictions original = predict_queries(forest, &dataset, nullptr),
                reloaded = predict_queries(loaded, &dataset, create_case_options(&dataset, ""));
    predictions threaded =
        fit_and_predict(&dataset, create_case_options(&dataset, "trees=40 stages=1 threads=3"));
    ck_assert_mem_eq(&original, &reloaded, sizeof original);
    ck_assert_mem_eq(&original, &threaded, sizeof original);
}
END_TEST

START_TEST(test_model_size_is_bounded_with_many_classes)
{
    constexpr int CLASS_COUNT = 50;
    score_dataset dataset = generate_dataset(find_score_case("score=probability"), ROW_COUNT, 10);
    for (int i = 0; i < ROW_COUNT; i++)
        dataset.observations[i].y[0] = i % CLASS_COUNT;
    const rtree_forest *forests[] = {
        fit_forest(create_case_data(&dataset, false),
                   create_case_options(&dataset, RANDOM_FOREST_OPTIONS)),
        fit_forest(create_case_data(&dataset, false),
                   parse_options("score=quantile %s", RANDOM_FOREST_OPTIONS))};
    int64_t sizes[2];
    for (int i = 0; i < 2; i++) {
        rtree_buffer *bytes = nullptr;
        OK(rtree_forest_save_buffer(forests[i], &bytes, &err));
        sizes[i] = rtree_buffer_size(bytes);
        rtree_buffer_free(bytes);
    }
    ck_assert_int_lt(sizes[0], sizes[1] * 5 / 4);
    rtree_matrix x = wrap_matrix(dataset.x, 1, CASE_FEATURE_COUNT);
    double probabilities[CLASS_COUNT], std_errors[CLASS_COUNT], total = 0;
    OK(rtree_forest_predict(forests[0], &x, nullptr, probabilities, std_errors, CLASS_COUNT, &err));
    for (int k = 0; k < CLASS_COUNT; k++) {
        total += probabilities[k];
        ck_assert((std_errors[k] > 0) == (probabilities[k] > 0));
    }
    ck_assert_double_eq_tol(total, 1, 1e-12);
}
END_TEST

static int32_t evaluate_mean_score(void *min_row_count, const double *y, int64_t row_count,
                                   int64_t column_count, const double *theta,
                                   int64_t parameter_count, double *out)
{
    (void)parameter_count;
    for (int64_t i = 0; i < row_count; i++)
        out[i] = y[i * column_count] - theta[0];
    return min_row_count && row_count < *(int64_t *)min_row_count;
}

START_TEST(test_custom_mean_matches_built_in_score)
{
    score_dataset dataset = generate_dataset(find_score_case("score=quantile"), ROW_COUNT, 5);
    rtree_options *options =
        parse_options("%s solver=%s", RANDOM_FOREST_OPTIONS, _i ? "newton" : "bracket");
    predictions built_in = fit_and_predict(&dataset, options);
    OK(rtree_options_set_score(options, evaluate_mean_score, nullptr, nullptr, &err));
    predictions custom = fit_and_predict(&dataset, options);
    for (int i = 0; i < QUERY_COUNT; i++) {
        ck_assert_double_eq_tol(custom.estimates[i], built_in.estimates[i], 1e-9);
        ck_assert_double_eq_tol(custom.std_errors[i], built_in.std_errors[i], 1e-5);
    }
}
END_TEST

START_TEST(test_custom_quantile_matches_built_in_score)
{
    score_dataset dataset = generate_dataset(find_score_case("score=custom"), ROW_COUNT, 6);
    /* The built-in score sorts a node's rows by outcome, and row order breaks ties between splits.
     */
    for (int64_t i = 0; i < ROW_COUNT; i++) {
        dataset.observations[i].y[0] = tan(3 * ((double)i / ROW_COUNT - 0.5));
        dataset.x[i * CASE_FEATURE_COUNT] += (double)i / ROW_COUNT;
    }
    predictions custom =
        fit_and_predict(&dataset, create_case_options(&dataset, RANDOM_FOREST_OPTIONS));
    predictions built_in = fit_and_predict(
        &dataset, parse_options("%s score=quantile quantiles=0.1 quantile_splits=levels",
                                RANDOM_FOREST_OPTIONS));
    for (int i = 0; i < QUERY_COUNT; i++)
        ck_assert_double_eq_tol(custom.estimates[i], built_in.estimates[i], 1e-9);
}
END_TEST

START_TEST(test_callback_failure_aborts_fit_and_sets_row_reason)
{
    score_dataset dataset = generate_dataset(find_score_case("score=quantile"), ROW_COUNT, 7);
    rtree_data *data = create_case_data(&dataset, false);
    rtree_options *options = parse_options("%s", RANDOM_FOREST_OPTIONS);
    int64_t min_row_count = 20;
    rtree_forest *forest = nullptr;
    OK(rtree_options_set_score(options, evaluate_mean_score, nullptr, &min_row_count, &err));
    ck_assert_int_eq(rtree_forest_fit(data, options, &forest, &err), RTREE_CALLBACK_FAILED);
    min_row_count = 0;
    forest = fit_forest(data, options);
    min_row_count = ROW_COUNT + 1;
    rtree_matrix x = wrap_matrix(dataset.x, 1, CASE_FEATURE_COUNT);
    double estimate = 0;
    rtree_reason reason = 0;
    OK(rtree_forest_predict_detailed(forest, &x, nullptr, &estimate, nullptr, nullptr, &reason, 1,
                                     &err));
    ck_assert(isnan(estimate) && reason == RTREE_REASON_CALLBACK_FAILED);
}
END_TEST

/* The log of a mean, which has no root where the mean is negative. */
static int32_t evaluate_log_mean_score(void *context, const double *y, int64_t row_count,
                                       int64_t column_count, const double *theta,
                                       int64_t parameter_count, double *out)
{
    (void)context, (void)parameter_count;
    for (int64_t i = 0; i < row_count; i++)
        out[i] = y[i * column_count] - exp(theta[0]);
    return 0;
}

START_TEST(test_missing_root_sets_row_reason)
{
    step_data step = create_step_data(8);
    for (int i = 0; i < STEP_ROWS; i++)
        step.y[i] -= 0.5;
    rtree_options *options =
        parse_options("%s solver=%s", RANDOM_FOREST_OPTIONS, _i ? "newton" : "bracket");
    OK(rtree_options_set_score(options, evaluate_log_mean_score, nullptr, nullptr, &err));
    const double points[] = {0.1, 0.5, 0.5, 0.9, 0.5, 0.5};
    rtree_matrix x = wrap_matrix(points, 2, STEP_COLUMNS);
    double estimates[2];
    rtree_reason reasons[2];
    rtree_forest *forest =
        fit_forest(create_data(step.x, STEP_ROWS, STEP_COLUMNS, step.y), options);
    OK(rtree_forest_predict_detailed(forest, &x, nullptr, estimates, nullptr, nullptr, reasons, 2,
                                     &err));
    ck_assert_int_eq(reasons[0], _i ? RTREE_REASON_NOT_CONVERGED : RTREE_REASON_NO_SOLUTION);
    ck_assert(isnan(estimates[0]) && reasons[1] == RTREE_REASON_NONE);
    ck_assert_double_eq_tol(estimates[1], log(1.5), 0.15);

    for (int i = 0; i < STEP_ROWS; i++)
        step.y[i] -= 5;
    FAILS(rtree_forest_fit(create_data(step.x, STEP_ROWS, STEP_COLUMNS, step.y), options, &forest,
                           &err),
          RTREE_INVALID_DATA, "did not converge");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_forest_estimate_solves_equation_with_exported_weights, 0,
                        2 * CASE_COUNT);
    tcase_add_loop_test(tests, test_exact_criterion_is_close_to_gradient_criterion, 0, CASE_COUNT);
    tcase_add_loop_test(tests, test_forest_is_affine_equivariant, 0, 2 * CASE_COUNT);
    tcase_add_loop_test(tests, test_forest_ignores_zero_weight_rows, 0, CASE_COUNT);
    tcase_add_loop_test(tests, test_forest_is_independent_of_serialization_and_threads, 0,
                        CASE_COUNT);
    tcase_add_test(tests, test_model_size_is_bounded_with_many_classes);
    tcase_add_loop_test(tests, test_custom_mean_matches_built_in_score, 0, 2);
    tcase_add_test(tests, test_custom_quantile_matches_built_in_score);
    tcase_add_test(tests, test_callback_failure_aborts_fit_and_sets_row_reason);
    tcase_add_loop_test(tests, test_missing_root_sets_row_reason, 0, 2);
}
