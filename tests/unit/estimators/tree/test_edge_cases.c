#include "fixtures.h"

static const char *const METHODS[] = {"prune=adjusted_sise", "prune=cv_min",  "prune=holdout_sise",
                                      "prune=sise",          "shrink=1",      "honesty=1",
                                      "partition=optimal",   "score=quantile"};
static constexpr int METHOD_COUNT = sizeof METHODS / sizeof *METHODS;

static double *apply_affine(const double *values, int64_t count, double scale, double shift)
{
    double *result = doubles(count);
    for (int64_t i = 0; i < count; i++)
        result[i] = values[i] * scale + shift;
    return result;
}

static void assert_transformed(tree_predictions actual, tree_predictions expected, int64_t count,
                               double scale, double shift, double tolerance)
{
    for (int64_t i = 0; i < count; i++) {
        ck_assert_double_eq_tol((actual.estimate[i] - shift) / scale, expected.estimate[i],
                                tolerance);
        ck_assert_int_eq(!isnan(actual.std_error[i]), !isnan(expected.std_error[i]));
        if (!isnan(expected.std_error[i]))
            ck_assert_double_eq_tol(actual.std_error[i] / scale, expected.std_error[i], tolerance);
    }
}

START_TEST(test_fit_is_affine_equivariant)
{
    const double cases[][4] = {/* y's scale and shift, x's scale, the weights' scale */
                               {1e-12, 0, 1e12, 1e-12},
                               {1e12, 0, 1e-12, 1e12},
                               {1, 1e9, 1, 1}};
    tree_dataset step = make_step_dataset(1);
    rt_random random = {2};
    const double *weight = apply_affine(uniforms(&random, STEP_ROWS), STEP_ROWS, 1, 0.5);
    const rtree_options *options = parse_options("%s", METHODS[_i]);
    set_role(step.data, "weight", weight, STEP_ROWS, 1);
    const rtree_tree *tree = fit_tree(step.data, options);
    ck_assert_int_ge(rtree_tree_leaves(tree), 2);
    for (int c = 0; c < 3; c++) {
        const double *x = apply_affine(step.x, (int64_t)STEP_ROWS * STEP_COLUMNS, cases[c][2], 0);
        rtree_data *data = create_data(x, STEP_ROWS, STEP_COLUMNS,
                                       apply_affine(step.y, STEP_ROWS, cases[c][0], cases[c][1]));
        set_role(data, "weight", apply_affine(weight, STEP_ROWS, cases[c][3], 0), STEP_ROWS, 1);
        assert_transformed(predict_rows(fit_tree(data, options), x, STEP_ROWS),
                           predict_rows(tree, step.x, STEP_ROWS),
                           STEP_ROWS * rtree_tree_outputs(tree), cases[c][0], cases[c][1],
                           cases[c][1] > 0 ? 1e-5 : 1e-10);
    }
}
END_TEST

START_TEST(test_fit_ignores_zero_weight_rows)
{
    constexpr int ACTIVE_COUNT = STEP_ROWS / 2;
    tree_dataset step = make_step_dataset(3);
    double *x = doubles((int64_t)ACTIVE_COUNT * STEP_COLUMNS), *y = doubles(ACTIVE_COUNT);
    double *weight = doubles(STEP_ROWS);
    for (int64_t i = 0; i < ACTIVE_COUNT; i++) {
        memcpy(x + i * STEP_COLUMNS, step.x + (2 * i + 1) * STEP_COLUMNS, STEP_COLUMNS * sizeof *x);
        y[i] = step.y[2 * i + 1];
        weight[2 * i + 1] = 3;
        step.y[2 * i] = 1e200;
    }
    set_role(step.data, "outcome", step.y, STEP_ROWS, 1);
    set_role(step.data, "weight", weight, STEP_ROWS, 1);
    const rtree_options *options = parse_options("%s", METHODS[_i]);
    const rtree_table *padded = get_node_table(fit_tree(step.data, options));
    const rtree_table *reference =
        get_node_table(fit_tree(create_data(x, ACTIVE_COUNT, STEP_COLUMNS, y), options));
    ck_assert_int_eq(rtree_table_rows(padded), rtree_table_rows(reference));
    for (int64_t i = 0; i < rtree_table_rows(reference) * rtree_table_columns(reference); i++)
        if (!isnan(rtree_table_values(reference)[i]))
            ck_assert_double_eq_tol(rtree_table_values(padded)[i], rtree_table_values(reference)[i],
                                    1e-10);
}
END_TEST

START_TEST(test_threshold_is_finite_midpoint)
{
    const double pairs[][2] = {
        {1, 1 + 0x1p-52}, {1e308, 1.7e308}, {0, 1e-7}, {1.7e9, 1.7e9 + 30}, {-0.0, 0.0}};
    const double *pair = pairs[_i / 2];
    double x[40], y[40];
    for (int i = 0; i < 40; i++) {
        x[i] = pair[i % 2];
        y[i] = i % 2;
    }
    const rtree_tree *tree = fit_tree(create_data(x, 40, 1, y),
                                      parse_options("partition=%s", _i % 2 ? "optimal" : "greedy"));
    ck_assert_int_eq(rtree_tree_leaves(tree), pair[0] < pair[1] ? 2 : 1);
    if (pair[0] == pair[1])
        return;
    double threshold = get_table_value(get_node_table(tree), 0, "threshold");
    ck_assert(pair[0] <= threshold && threshold < pair[1]);
    ck_assert(_i < 2 || threshold == pair[0] / 2 + pair[1] / 2);
    ck_assert_mem_eq(predict_rows(tree, x, 40).estimate, y, sizeof y);
}
END_TEST

START_TEST(test_constant_data_gives_one_exact_leaf)
{
    const rtree_options *options = parse_options("%s", METHODS[_i]);
    const double *tenths = apply_affine(doubles(100), 100, 1, 0.1), *x = make_sequence(100);
    const rtree_data *datasets[] = {create_data(x, 100, 1, tenths), create_data(x, 1, 1, tenths),
                                    create_data(tenths, 100, 1, x)};
    for (int i = 0; i < 3; i++) {
        const rtree_tree *tree = fit_tree(datasets[i], options);
        ck_assert_int_eq(rtree_tree_leaves(tree), 1);
        ck_assert(i == 2 || predict_rows(tree, x, 1).estimate[0] == 0.1);
    }
}
END_TEST

START_TEST(test_single_row_leaf_has_nan_std_error_with_reason)
{
    const double x[] = {0, 1, 2}, y[] = {5, 1, 2};
    const rtree_tree *tree =
        fit_tree(create_data(x, 3, 1, y), parse_options("min_leaf=1 prune=none"));
    rtree_matrix points = wrap_matrix(x, 1, 1);
    double estimate = 0, std_error = 0, sise = 0;
    rtree_reason reason = -1;
    OK(rtree_tree_predict_detailed(tree, &points, nullptr, &estimate, &std_error, &reason, 1,
                                   &err));
    ck_assert(estimate == 5 && isnan(std_error) && reason == RTREE_REASON_TOO_FEW_ROWS);
    ck_assert_ptr_nonnull(strstr(err.message, "too few rows"));
    OK(rtree_tree_predict_detailed(tree, &points, nullptr, &estimate, nullptr, &reason, 1, &err));
    ck_assert(reason == RTREE_REASON_NONE && err.message[0] == '\0');
    FAILS(rtree_tree_sise(tree, &sise, &err), RTREE_INVALID_DATA, "two rows");
}
END_TEST

START_TEST(test_split_separates_missing_values)
{
    const double x[] = {0, 0, 0, NAN, NAN}, y[] = {0, 0, 0, 1, 1}, large_value = 1e300;
    const rtree_tree *tree = fit_tree(create_data(x, 5, 1, y), parse_options("min_leaf=1"));
    ck_assert_mem_eq(predict_rows(tree, x, 5).estimate, y, sizeof y);
    ck_assert_double_eq(predict_rows(tree, &large_value, 1).estimate[0], 0);
    ck_assert_ptr_nonnull(strstr(export_tree(tree, "rules"), "if x0 is present:"));
}
END_TEST

START_TEST(test_unseen_value_goes_to_larger_child)
{
    double x[30], y[30];
    const double unseen[] = {NAN, 2, 77, 0.5};
    for (int i = 0; i < 30; i++)
        x[i] = y[i] = (i < 20) == _i % 2;
    rtree_data *data = create_data(x, 30, 1, y);
    if (_i >= 2)
        OK(rtree_data_set_levels(data, 0, nullptr, 3, &err));
    const double *estimate = predict_rows(fit_tree(data, nullptr), unseen, 4).estimate;
    for (int i = 0; i < (_i >= 2 ? 4 : 1); i++)
        ck_assert_double_eq(estimate[i], _i % 2);
}
END_TEST

START_TEST(test_tree_is_independent_of_layout_and_thread_count)
{
    constexpr int ROW_COUNT = 30000;
    constexpr int FEATURE_COUNT = 3;
    tree_dataset data = make_sine_dataset(4, ROW_COUNT, FEATURE_COUNT, 0.5);
    float *by_column = malloc(sizeof(float) * ROW_COUNT * FEATURE_COUNT);
    defer_free(by_column, free);
    for (int i = 0; i < ROW_COUNT * FEATURE_COUNT; i++)
        data.x[i] = by_column[i % FEATURE_COUNT * ROW_COUNT + i / FEATURE_COUNT] = (float)data.x[i];
    rtree_matrix x = {by_column, ROW_COUNT, FEATURE_COUNT, 1, ROW_COUNT, RTREE_FLOAT32};
    rtree_data *other = nullptr;
    OK(rtree_data_create(&x, &other, &err));
    set_role(other, "outcome", data.y, ROW_COUNT, 1);
    const rtree_tree *tree = fit_tree(other, parse_options("threads=4"));
    rtree_data_free(other);
    double *estimate = doubles(ROW_COUNT);
    OK(rtree_tree_predict(tree, &x, parse_options("threads=4"), estimate, nullptr, ROW_COUNT,
                          &err));
    const rtree_tree *reference = fit_tree(data.data, parse_options("threads=1"));
    const double *expected = predict_rows(reference, data.x, ROW_COUNT).estimate;
    int differences = 0;
    for (int i = 0; i < ROW_COUNT; i++)
        differences += estimate[i] != expected[i];
    ck_assert_int_eq(differences, 0);
}
END_TEST

START_TEST(test_invalid_arguments_set_error_message)
{
    tree_dataset step = make_step_dataset(5);
    const rtree_tree *tree = fit_tree(step.data, nullptr);
    rtree_tree *failed_tree = nullptr;
    rtree_matrix two_columns = wrap_matrix(step.x, 2, 2), two_rows = wrap_matrix(step.x, 2, 3);
    double values[2];
    FAILS(rtree_tree_predict(tree, &two_columns, nullptr, values, nullptr, 2, &err),
          RTREE_INVALID_DATA, "2 columns");
    FAILS(rtree_tree_predict(tree, &two_rows, nullptr, values, nullptr, 1, &err),
          RTREE_INVALID_ARGUMENT, "");
    FAILS(rtree_tree_leaf_intervals(tree, 95, values, values, 2, &err), RTREE_INVALID_ARGUMENT,
          "confidence");
    FAILS(rtree_tree_fit(nullptr, nullptr, &failed_tree, &err), RTREE_INVALID_ARGUMENT, "data");
    step.x[4] = INFINITY;
    FAILS(rtree_tree_fit(step.data, nullptr, &failed_tree, &err), RTREE_INVALID_DATA, "row 1");
    step.x[4] = NAN;
    FAILS(rtree_tree_fit(step.data, parse_options("partition=optimal"), &failed_tree, &err),
          RTREE_INVALID_DATA, "missing in row 1");
    FAILS(rtree_tree_fit(make_sine_dataset(1, 9, 5, 1).data, parse_options("partition=optimal"),
                         &failed_tree, &err),
          RTREE_LIMIT_EXCEEDED, "at most 4");
    OK(rtree_data_set(step.data, "outcome", nullptr, &err));
    FAILS(rtree_tree_fit(step.data, nullptr, &failed_tree, &err), RTREE_INVALID_DATA, "outcome");
    ck_assert_ptr_null(failed_tree);
}
END_TEST

static int32_t cancel_in_phase(void *context, const char *phase, int64_t done, int64_t total)
{
    (void)done, (void)total;
    return strcmp(context, phase) == 0;
}

START_TEST(test_fit_is_cancellable_in_each_phase)
{
    static char phases[][20] = {"growing", "pruning", "cross-validating", "smoothing"};
    const char *const settings[] = {"seed=1", "max_depth=1", "prune=cv_min max_depth=1",
                                    "partition=optimal"};
    rtree_options *options = parse_options("%s", settings[_i]);
    OK(rtree_options_set_progress(options, cancel_in_phase, phases[_i], &err));
    rtree_tree *tree = nullptr;
    FAILS(rtree_tree_fit(make_sine_dataset(6, 70000, 1, 1).data, options, &tree, &err),
          RTREE_CANCELLED, "cancel");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_fit_is_affine_equivariant, 0, METHOD_COUNT);
    tcase_add_loop_test(tests, test_fit_ignores_zero_weight_rows, 0, METHOD_COUNT);
    tcase_add_loop_test(tests, test_threshold_is_finite_midpoint, 0, 10);
    tcase_add_loop_test(tests, test_constant_data_gives_one_exact_leaf, 0, METHOD_COUNT);
    tcase_add_test(tests, test_single_row_leaf_has_nan_std_error_with_reason);
    tcase_add_test(tests, test_split_separates_missing_values);
    tcase_add_loop_test(tests, test_unseen_value_goes_to_larger_child, 0, 4);
    tcase_add_test(tests, test_tree_is_independent_of_layout_and_thread_count);
    tcase_add_test(tests, test_invalid_arguments_set_error_message);
    tcase_add_loop_test(tests, test_fit_is_cancellable_in_each_phase, 0, 4);
}
