/* The random forest on edge-case inputs. */
#include <float.h>

#include "fixtures.h"
#include "forest/forest.h"

#define ALL_ROWS "trees=4 honesty=0 sample_fraction=1 min_split=2 "

START_TEST(test_threshold_separates_distinct_values)
{
    const double pairs[][2] = {{1, 1 + DBL_EPSILON},
                               {1 + DBL_EPSILON, 1 + 2 * DBL_EPSILON},
                               {1e308, 1.7e308},
                               {-DBL_MAX, DBL_MAX},
                               {0, 1e-7},
                               {1.7e9, 1.7e9 + 30},
                               {0, DBL_TRUE_MIN},
                               {-DBL_TRUE_MIN, -0.0}};
    double low = pairs[_i][0], high = pairs[_i][1], x[] = {low, high, low, high},
           y[] = {0, 1, 0, 1};
    rtree_forest *forest = fit_random_forest(create_data(x, 4, 1, y), ALL_ROWS);
    double threshold = forest->trees[0].structure.splits[0].threshold;
    ck_assert(isfinite(threshold) && low <= threshold && threshold < high);
    ck_assert_mem_eq(predict_at(forest, x, 4).estimates, y, sizeof y);
}
END_TEST

START_TEST(test_split_treats_signed_zeros_as_equal)
{
    double x[] = {-0.0, 0.0, -0.0, 0.0}, y[] = {0, 1, 0, 1};
    ck_assert_int_eq(
        fit_random_forest(create_data(x, 4, 1, y), ALL_ROWS)->trees[0].structure.split_count, 0);
}
END_TEST

START_TEST(test_constant_outcome_gives_single_exact_leaf)
{
    step_data step = create_step_data(1);
    for (int i = 0; i < STEP_ROWS; i++)
        step.y[i] = 0.1;
    rtree_forest *forest = fit_random_forest(
        create_data(step.x, _i ? 1 : STEP_ROWS, STEP_COLUMNS, step.y), "trees=20");
    prediction actual = predict_at(forest, step.x, 1);
    ck_assert(forest->trees[0].structure.split_count == 0 && actual.estimates[0] == 0.1);
    ck_assert(_i ? actual.reasons[0] == RTREE_REASON_TOO_FEW_ROWS && isnan(actual.std_errors[0])
                 : actual.std_errors[0] == 0);
}
END_TEST

START_TEST(test_split_separates_missing_values)
{
    double x[] = {0, 0, 0, NAN, NAN}, y[] = {0, 0, 0, 1, 1}, at[] = {0, NAN, -9, INFINITY},
           expected[] = {0, 1, 0, 0};
    ck_assert_mem_eq(
        predict_at(fit_random_forest(create_data(x, 5, 1, y), ALL_ROWS), at, 4).estimates, expected,
        sizeof expected);
}
END_TEST

START_TEST(test_unseen_missing_value_follows_larger_child)
{
    double x[] = {1, 2, 3, 4, 5}, y[2][5] = {{7, 7, 7, 1, 1}, {1, 1, 7, 7, 7}}, at[] = {NAN};
    ck_assert(
        predict_at(fit_random_forest(create_data(x, 5, 1, y[_i]), ALL_ROWS), at, 1).estimates[0] ==
        7);
}
END_TEST

START_TEST(test_categorical_split_groups_levels_and_handles_unseen)
{
    enum { ROWS = 3000, LEVELS = 300 };
    double *x = doubles(ROWS), *y = doubles(ROWS);
    for (int i = 0; i < ROWS; i++) {
        x[i] = i % LEVELS == 5 ? NAN : (double)(i % LEVELS);
        y[i] = i % LEVELS % 3 == 2;
    }
    rtree_data *data = create_data(x, ROWS, 1, y);
    OK(rtree_data_set_levels(data, 0, nullptr, LEVELS + 1, &err));
    rtree_forest *forest = fit_random_forest(data, ALL_ROWS);
    ck_assert_int_eq(forest->trees[0].structure.split_count, 1);
    ck_assert_mem_eq(predict_at(forest, x, ROWS).estimates, y, ROWS * sizeof *y);
    double unseen[] = {LEVELS, 2.5, -1}, zeros[3] = {};
    ck_assert_mem_eq(predict_at(forest, unseen, 3).estimates, zeros, sizeof zeros);
    x[7] = 2.5;
    FAILS(rtree_forest_fit(data, nullptr, &forest, &err), RTREE_INVALID_DATA,
          "row 7, column 0 is 2.5");
}
END_TEST

START_TEST(test_invalid_data_error_names_role_and_row)
{
    double x[] = {1, 2, 3}, bad[] = {1, NAN, 2}, negative[] = {1, 1, -2}, zeros[3] = {};
    rtree_data *data = create_data(x, 3, 1, x), *none = nullptr;
    rtree_matrix values = wrap_matrix(bad, 3, 1);
    FAILS(rtree_data_set(data, "outcome", &values, &err), RTREE_INVALID_DATA,
          "outcome in row 1 is NaN");
    FAILS(rtree_data_set(data, "label", &values, &err), RTREE_INVALID_ARGUMENT,
          "unknown role \"label\"");
    values.values = negative;
    FAILS(rtree_data_set(data, "weight", &values, &err), RTREE_INVALID_DATA,
          "weight in row 2 is negative");
    values.values = zeros;
    FAILS(rtree_data_set(data, "weight", &values, &err), RTREE_INVALID_DATA,
          "weight is 0 in every row");
    values.rows = 2;
    FAILS(rtree_data_set(data, "outcome", &values, &err), RTREE_INVALID_DATA,
          "2 rows, but x has 3");
    values.rows = 0;
    FAILS(rtree_data_create(&values, &none, &err), RTREE_INVALID_DATA, "0 rows");
    values.rows = INT64_C(1) << 33;
    FAILS(rtree_data_create(&values, &none, &err), RTREE_LIMIT_EXCEEDED, "limits");
    rtree_forest *forest = fit_random_forest(data, "trees=2");
    values = wrap_matrix(x, 3, 1);
    FAILS(rtree_forest_predict(forest, &values, nullptr, zeros, nullptr, 2, &err),
          RTREE_INVALID_ARGUMENT, "capacity is 2");
    values = wrap_matrix(x, 1, 3);
    FAILS(rtree_forest_predict(forest, &values, nullptr, zeros, nullptr, 3, &err),
          RTREE_INVALID_DATA, "3 columns");
    x[2] = INFINITY;
    FAILS(rtree_forest_predict_oob(forest, data, nullptr, zeros, nullptr, 3, &err),
          RTREE_INVALID_DATA, "training data");
    FAILS(rtree_forest_fit(data, nullptr, &forest, &err), RTREE_INVALID_DATA,
          "row 2, column 0 is infinite");
}
END_TEST

START_TEST(test_fit_rejects_conflicting_options)
{
    static const char *const cases[][2] = {
        {"sample_fraction=0.8 group_size=2", "needs group_size 1"},
        {"sample_fraction=0.2 sample_exponent=0.5", "not both"},
        {"column_weights=1,1", "2 values"},
        {"column_weights=0,0,0", "all 0"},
        {"min_column_probability=0.5", "1 / 3"},
        {"first_tree=3", "multiple of group_size"},
        {"trees=4 first_tree=4", "has 4 trees"},
        {"linear_columns=0,0", "distinct feature indices"}};
    step_data step = create_step_data(1);
    rtree_forest *forest = nullptr;
    FAILS(rtree_forest_fit(create_data(step.x, STEP_ROWS, STEP_COLUMNS, step.y),
                           parse_options("stages=1 %s", cases[_i][0]), &forest, &err),
          RTREE_INVALID_OPTION, cases[_i][1]);
}
END_TEST

START_TEST(test_never_out_of_bag_rows_are_nan_with_reason)
{
    step_data step = create_step_data(1);
    rtree_data *data = create_data(step.x, STEP_ROWS, STEP_COLUMNS, step.y);
    ck_assert_int_eq(rtree_forest_trees(fit_random_forest(data, "trees=7 threads=64")), 8);
    prediction actual = predict_out_of_bag(
        fit_random_forest(data, _i ? "trees=2" : "trees=2 linear_columns=1"), data);
    ck_assert_ptr_nonnull(strstr(err.message, "rows have a NaN"));
    int never_out_of_bag_count = 0;
    for (int i = 0; i < STEP_ROWS; i++) {
        never_out_of_bag_count += isnan(actual.estimates[i]) != 0;
        ck_assert(isnan(actual.std_errors[i]) && actual.reasons[i] != RTREE_REASON_NONE);
        ck_assert(!isnan(actual.estimates[i]) ==
                  (actual.reasons[i] != RTREE_REASON_NEVER_OUT_OF_BAG));
    }
    ck_assert_int_eq(never_out_of_bag_count, STEP_ROWS / 2);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_threshold_separates_distinct_values, 0, 8);
    tcase_add_test(tests, test_split_treats_signed_zeros_as_equal);
    tcase_add_loop_test(tests, test_constant_outcome_gives_single_exact_leaf, 0, 2);
    tcase_add_test(tests, test_split_separates_missing_values);
    tcase_add_loop_test(tests, test_unseen_missing_value_follows_larger_child, 0, 2);
    tcase_add_test(tests, test_categorical_split_groups_levels_and_handles_unseen);
    tcase_add_test(tests, test_invalid_data_error_names_role_and_row);
    tcase_add_loop_test(tests, test_fit_rejects_conflicting_options, 0, 8);
    tcase_add_loop_test(tests, test_never_out_of_bag_rows_are_nan_with_reason, 0, 2);
}
