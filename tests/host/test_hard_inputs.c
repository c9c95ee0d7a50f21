/* Invariances and input validation, for every handle and score. */
#include <stdio.h>

#include "host/fixture.h"

typedef struct results {
    int64_t count;
    const double *values; /* `count` estimates, then their standard errors */
} results;

static fixture create_fixture_with_traits(int index, unsigned traits)
{
    scenario selected = get_scenario(index);
    selected.traits |= traits;
    return create_fixture(selected, TRAINING_ROW_COUNT, "");
}

static results fit_and_predict(fixture *t, const rtree_matrix *x)
{
    results created;
    rebuild_fixture_data(t, x);
    created.values = predict_queries(t, fit_fixture(t), &created.count);
    return created;
}

/* `after` is `before` times the factor, to within `tolerance` times the largest result. */
static void assert_scaled(const fixture *t, results before, results after, double factor,
                          double tolerance)
{
    ASSERT_SCENARIO(t, before.count == after.count);
    double largest = 0;
    for (int64_t i = 0; i < 2 * before.count; i++)
        largest = fmax(largest, isfinite(before.values[i]) ? fabs(before.values[i]) : 0);
    ASSERT_SCENARIO(t, largest > 0);
    for (int64_t i = 0; i < 2 * before.count; i++) {
        double expected = before.values[i], actual = after.values[i] / factor;
        ck_assert_msg(isnan(expected)
                          ? isnan(actual)
                          : actual == expected || fabs(actual - expected) <= tolerance * largest,
                      "%s: result %d of 2 x %d went from %.17g to %.17g", t->scenario.name, (int)i,
                      (int)before.count, expected, actual);
    }
}

static void scale_values(double *values, int64_t count, double factor)
{
    for (int64_t i = 0; i < count; i++)
        values[i] *= factor;
}

/* Powers of two, near 1e12 and 1e-12: scaling by them is exact, so ties between splits stay tied.
 */
static const double units[] = {0x1p40, 0x1p-40};
static const double solver_precision = 1e-6;

START_TEST(test_results_are_invariant_to_feature_scale)
{
    fixture t = create_fixture_with_traits(_i / 2, 0);
    results before = fit_and_predict(&t, nullptr);
    scale_values(t.dataset->x, t.dataset->rows * t.dataset->columns, units[_i % 2]);
    scale_values(t.dataset->queries, QUERY_ROW_COUNT * t.dataset->columns, units[_i % 2]);
    assert_scaled(&t, before, fit_and_predict(&t, nullptr), 1, solver_precision);
}
END_TEST

START_TEST(test_results_are_invariant_to_weight_scale)
{
    fixture t = create_fixture_with_traits(_i / 2, WEIGHTS);
    results before = fit_and_predict(&t, nullptr);
    scale_values(t.dataset->roles[WEIGHT], t.dataset->rows, units[_i % 2]);
    assert_scaled(&t, before, fit_and_predict(&t, nullptr), 1, 0);
}
END_TEST

/* The scores whose estimates are all in the outcome's unit. */
static const char *const equivariant[] = {"mean",   "quantile",  "expectile",   "huber",
                                          "causal", "multi_arm", "instrumental"};
enum { EQUIVARIANT = sizeof equivariant / sizeof *equivariant };

START_TEST(test_results_are_equivariant_to_outcome_scale)
{
    fixture t =
        create_fixture(find_scenario(_i / 2 % HANDLE_COUNT, equivariant[_i / 2 / HANDLE_COUNT]),
                       TRAINING_ROW_COUNT, "");
    results before = fit_and_predict(&t, nullptr);
    scale_values(t.dataset->roles[OUTCOME], t.dataset->rows, units[_i % 2]);
    assert_scaled(&t, before, fit_and_predict(&t, nullptr), units[_i % 2], solver_precision);
}
END_TEST

static void assert_reversed_float32_is_bit_identical(fixture *t)
{
    results before = fit_and_predict(t, nullptr);
    int64_t rows = t->dataset->rows, columns = t->dataset->columns;
    float *last = (float *)doubles(rows * columns) + rows * columns - 1;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++)
            last[-i - j * rows] = (float)t->dataset->x[i * columns + j];
    rtree_matrix x = {last, rows, columns, -1, -rows, RTREE_FLOAT32};
    assert_scaled(t, before, fit_and_predict(t, &x), 1, 0);
}

START_TEST(test_float32_with_negative_strides_is_bit_identical)
{
    fixture t = create_fixture_with_traits(_i, 0);
    assert_reversed_float32_is_bit_identical(&t);
}
END_TEST

/* One nuisance tree leaves half of the rows never out of bag, which are then predicted singly. */
START_TEST(test_nuisance_fallback_reads_strided_float32)
{
    fixture t = create_fixture(find_scenario(_i, "causal"), TRAINING_ROW_COUNT, "centring_trees=1");
    assert_reversed_float32_is_bit_identical(&t);
}
END_TEST

START_TEST(test_fit_ignores_zero_weight_rows)
{
    scenario selected = get_scenario(_i);
    selected.traits |= WEIGHTS;
    fixture t = create_fixture(selected, 2 * (int64_t)TRAINING_ROW_COUNT, "");
    dataset *data = t.dataset, *other = generate_scenario_data(&selected, data->rows, 1);
    defer_free(other, free_dataset);
    for (int64_t row = 0; row < data->rows; row += 2)
        data->roles[WEIGHT][row] = 0;
    results before = fit_and_predict(&t, nullptr);
    for (int64_t row = 0; row < data->rows; row += 2) {
        memcpy(data->x + row * data->columns, other->x + row * data->columns,
               data->columns * sizeof(double));
        for (int role = OUTCOME; role < WEIGHT; role++) {
            int64_t position = row * (role == OUTCOME ? data->outcome_count : 1);
            if (data->roles[role])
                data->roles[role][position] = other->roles[role][position];
        }
    }
    assert_scaled(&t, before, fit_and_predict(&t, nullptr), 1, solver_precision);
}
END_TEST

static rtree_status try_fit(const fixture *t)
{
    rtree_data *data = nullptr;
    void *model = nullptr;
    rtree_status status = create_data_handle(t->dataset, nullptr, &data, &err);
    if (status == RTREE_OK)
        status = t->handle->fit(data, t->options, &model, &err);
    t->handle->free(model);
    rtree_data_free(data);
    return status;
}

START_TEST(test_invalid_values_and_missing_roles_set_error_message)
{
    fixture t = create_fixture_with_traits(_i, WEIGHTS);
    dataset *data = t.dataset;
    for (int role = 0; role < ROLE_COUNT; role++) {
        double *values = data->roles[role];
        if (!values)
            continue;
        double original = values[17];
        values[17] = role == WEIGHT ? -1 : _i % 2 ? NAN : INFINITY;
        FAILS(try_fit(&t), RTREE_INVALID_DATA, role_names[role]);
        ASSERT_SCENARIO(&t, strstr(err.message, "row 17"));
        values[17] = original;
        data->roles[role] = nullptr;
        if (role != WEIGHT)
            FAILS(try_fit(&t), RTREE_INVALID_DATA, role_names[role]);
        data->roles[role] = values;
    }
    data->x[17 * data->columns] = -INFINITY;
    FAILS(try_fit(&t), RTREE_INVALID_DATA, "row 17");
    data->x[17 * data->columns] = 0;
    scale_values(data->roles[WEIGHT], data->rows, 0);
    FAILS(try_fit(&t), RTREE_INVALID_DATA, "weight");
    data->rows = 0;
    FAILS(try_fit(&t), RTREE_INVALID_DATA, "row");
}
END_TEST

START_TEST(test_constant_treatment_is_rejected)
{
    fixture t = create_fixture_with_traits(_i, 0);
    if (!t.dataset->roles[TREATMENT])
        return;
    scale_values(t.dataset->roles[TREATMENT], t.dataset->rows, 0);
    FAILS(try_fit(&t), RTREE_INVALID_DATA, "treatment");
}
END_TEST

START_TEST(test_constant_outcome_is_predicted_exactly)
{
    fixture t = create_fixture(find_scenario(_i % HANDLE_COUNT, equivariant[_i / HANDLE_COUNT]),
                               TRAINING_ROW_COUNT, "");
    for (int64_t row = 0; row < t.dataset->rows; row++)
        t.dataset->roles[OUTCOME][row] = 0.1;
    results actual = fit_and_predict(&t, nullptr);
    double exact = t.dataset->roles[TREATMENT] ? 0 : 0.1;
    for (int64_t i = 0; i < actual.count; i++)
        ck_assert_msg(actual.values[i] == exact, "%s: %.17g", t.scenario.name, actual.values[i]);
}
END_TEST

void add_tests(TCase *tests)
{
    const int plain = count_base_scenarios(), all = count_scenarios();
    tcase_add_loop_test(tests, test_results_are_invariant_to_feature_scale, 0, 2 * plain);
    tcase_add_loop_test(tests, test_results_are_invariant_to_weight_scale, 0, 2 * plain);
    tcase_add_loop_test(tests, test_results_are_equivariant_to_outcome_scale, 0,
                        2 * HANDLE_COUNT * EQUIVARIANT);
    tcase_add_loop_test(tests, test_float32_with_negative_strides_is_bit_identical, 0, all);
    tcase_add_loop_test(tests, test_nuisance_fallback_reads_strided_float32, 0, HANDLE_COUNT);
    tcase_add_loop_test(tests, test_fit_ignores_zero_weight_rows, 0, all);
    tcase_add_loop_test(tests, test_invalid_values_and_missing_roles_set_error_message, 0, plain);
    tcase_add_loop_test(tests, test_constant_treatment_is_rejected, 0, plain);
    tcase_add_loop_test(tests, test_constant_outcome_is_predicted_exactly, 0,
                        HANDLE_COUNT * EQUIVARIANT);
}
