#include "unit/forest/fixtures.h"

enum { ROWS = STEP_ROWS };

static rtree_data *create_treatment_data(step_data step)
{
    double *treatment = doubles(ROWS);
    for (int64_t row = 0; row < ROWS; row++)
        treatment[row] = (double)(row % 2);
    rtree_data *data = create_data(step.x, ROWS, STEP_COLUMNS, step.y);
    set_role(data, "treatment", treatment, ROWS, 1);
    return data;
}

START_TEST(test_merged_shards_equal_single_fit)
{
    enum { GROUPS = 5 };
    rtree_data *data = create_treatment_data(create_step_data(1));
    rtree_forest *whole = nullptr, *merged = nullptr, *shards[GROUPS + 1] = {};
    const char *common = "score=causal stages=1 trees=9 centring_trees=10";
    int count = _i < GROUPS ? _i : GROUPS;
    OK(rtree_forest_fit(data, parse_options("%s", common), &whole, &err));
    for (int k = 0; k < count; k++)
        OK(rtree_forest_fit(data, parse_options("%s shards=%d shard=%d", common, _i, k), &shards[k],
                            &err));
    FAILS(rtree_forest_fit(data, parse_options("%s shards=%d shard=%d", common, _i, count),
                           &shards[count], &err),
          RTREE_INVALID_OPTION, "shards have trees");
    OK(rtree_forest_merge((const rtree_forest *const *)shards, count, &merged, &err));
    ck_assert(is_same_forest(merged, whole));
    for (int k = 0; k < count; k++)
        rtree_forest_free(shards[k]);
    rtree_forest_free(merged);
    rtree_forest_free(whole);
}
END_TEST

START_TEST(test_fit_rejects_shards_with_tree_range)
{
    rtree_forest *forest = nullptr;
    FAILS(rtree_forest_fit(create_treatment_data(create_step_data(1)),
                           parse_options("score=causal stages=1 shards=2 tree_count=2"), &forest,
                           &err),
          RTREE_INVALID_OPTION, "either");
}
END_TEST

/* Estimates a nuisance function with the public calls that the header documents. */
static int32_t estimate_nuisance_with_public_api(void *x, const rtree_matrix *target,
                                                 const rtree_options *options, double *fits)
{
    rtree_data *data = create_data(x, ROWS, STEP_COLUMNS, target->values);
    rtree_forest *forest = nullptr;
    OK(rtree_forest_fit(data, options, &forest, &err));
    OK(rtree_forest_predict_oob(forest, data, nullptr, fits, nullptr, ROWS, &err));
    rtree_forest_free(forest);
    return 0;
}

START_TEST(test_nuisance_callback_reproduces_default_estimates)
{
    step_data step = create_step_data(2);
    rtree_data *data = create_treatment_data(step);
    rtree_options *options = parse_options("score=causal trees=8 centring_trees=64 stages=%d", _i);
    rtree_forest *own = nullptr, *delegated = nullptr;
    OK(rtree_forest_fit(data, options, &own, &err));
    OK(rtree_options_set_centring(options, estimate_nuisance_with_public_api, step.x, &err));
    OK(rtree_forest_fit(data, options, &delegated, &err));
    ck_assert(is_same_forest(own, delegated));

    rtree_table *table = nullptr;
    rtree_matrix propensity;
    OK(rtree_forest_fit_centring(data, options, &table, &err));
    OK(rtree_forest_centring(own, "treatment_fit", &propensity, &err));
    ck_assert_int_eq(rtree_table_columns(table), 2);
    for (int64_t row = 0; row < ROWS; row++)
        ck_assert_double_eq(rtree_table_value(table, row, "treatment_fit"),
                            ((const double *)propensity.values)[row]);
    rtree_table_free(table);
    rtree_forest_free(own);
    rtree_forest_free(delegated);
}
END_TEST

static int32_t estimate_first_row_only(void *status, const rtree_matrix *target,
                                       const rtree_options *options, double *fits)
{
    (void)target, (void)options;
    fits[0] = 0;
    return *(int32_t *)status;
}

START_TEST(test_failed_or_incomplete_nuisance_callback_is_error)
{
    rtree_data *data = create_treatment_data(create_step_data(3));
    rtree_options *options = parse_options("score=causal");
    rtree_table *table = nullptr;
    int32_t status = 1;
    OK(rtree_options_set_centring(options, estimate_first_row_only, &status, &err));
    FAILS(rtree_forest_fit_centring(data, options, &table, &err), RTREE_CALLBACK_FAILED, "failed");
    status = 0;
    FAILS(rtree_forest_fit_centring(data, options, &table, &err), RTREE_CALLBACK_FAILED, "row 1");
    ck_assert_ptr_null(table);
}
END_TEST

START_TEST(test_nuisance_table_is_empty_for_mean_score)
{
    rtree_table *table = nullptr;
    step_data step = create_step_data(4);
    OK(rtree_forest_fit_centring(create_data(step.x, STEP_ROWS, STEP_COLUMNS, step.y), nullptr,
                                 &table, &err));
    ck_assert_int_eq(rtree_table_columns(table), 0);
    rtree_table_free(table);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_merged_shards_equal_single_fit, 1, 7);
    tcase_add_test(tests, test_fit_rejects_shards_with_tree_range);
    tcase_add_loop_test(tests, test_nuisance_callback_reproduces_default_estimates, 0, 2);
    tcase_add_test(tests, test_failed_or_incomplete_nuisance_callback_is_error);
    tcase_add_test(tests, test_nuisance_table_is_empty_for_mean_score);
}
