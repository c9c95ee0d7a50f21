/* Ranges of trees, merged and extended. */
#include "unit/forest/fixtures.h"

static const char *const option_sets[] = {
    "score=mean",       "score=quantile", "score=causal centring_trees=20",
    "linear_columns=1", "stages=0",       "stages=0 score=causal centring_trees=20"};

static rtree_data *create_treatment_data(uint64_t seed, int kind)
{
    step_data step = create_step_data(seed);
    rtree_data *data = create_data(step.x, STEP_ROWS, STEP_COLUMNS, step.y);
    double *treatment = doubles(STEP_ROWS);
    for (int i = 0; i < STEP_ROWS; i++)
        treatment[i] = i % 2;
    if (strstr(option_sets[kind], "causal"))
        set_role(data, "treatment", treatment, STEP_ROWS, 1);
    return data;
}

static const rtree_forest *fit_range(const rtree_data *data, int kind, const char *range)
{
    char settings[200];
    (void)snprintf(settings, sizeof settings, "trees=20 %s %s", option_sets[kind], range);
    return fit_random_forest(data, settings);
}

START_TEST(test_merge_in_any_order_equals_single_fit)
{
    rtree_data *data = create_treatment_data(1, _i);
    const rtree_forest *ends[] = {fit_range(data, _i, "first_tree=14"),
                                  fit_range(data, _i, "tree_count=4")};
    rtree_forest *gapped = nullptr, *merged = nullptr;
    OK(rtree_forest_merge(ends, 2, &gapped, &err));
    const rtree_forest *parts[] = {gapped, fit_range(data, _i, "first_tree=4 tree_count=10")};
    OK(rtree_forest_merge(parts, 2, &merged, &err));
    ck_assert(is_same_forest(merged, fit_range(data, _i, "")));
    rtree_forest_free(gapped);
    rtree_forest_free(merged);
}
END_TEST

START_TEST(test_extend_equals_larger_forest)
{
    rtree_data *data = create_treatment_data(2, _i);
    rtree_forest *extended = nullptr;
    OK(rtree_forest_extend(fit_range(data, _i, ""), data, 30, nullptr, &extended, &err));
    ck_assert_mem_eq(predict_out_of_bag(extended, data).estimates,
                     predict_out_of_bag(fit_range(data, _i, "trees=50"), data).estimates,
                     STEP_ROWS * sizeof(double));
    rtree_forest *rejected = nullptr;
    FAILS(rtree_forest_extend(extended, data, 0, nullptr, &rejected, &err), RTREE_INVALID_ARGUMENT,
          "trees is 0");
    rtree_forest_free(extended);
}
END_TEST

START_TEST(test_merge_rejects_mismatched_or_overlapping_forests)
{
    rtree_data *data = create_treatment_data(1, 2);
    rtree_forest *merged = nullptr;
    const rtree_forest *parts[] = {fit_range(data, 2, "tree_count=10"),
                                   fit_range(create_treatment_data(2, 2), 2, "first_tree=10")};
    FAILS(rtree_forest_merge(parts, 2, &merged, &err), RTREE_INVALID_DATA, "different data");
    parts[1] = fit_range(data, 2, "first_tree=10 seed=3");
    FAILS(rtree_forest_merge(parts, 2, &merged, &err), RTREE_INVALID_OPTION, "option seed");
    parts[1] = fit_range(data, 2, "first_tree=10 centring_trees=30");
    FAILS(rtree_forest_merge(parts, 2, &merged, &err), RTREE_INVALID_OPTION, "nuisance");
    parts[1] = fit_range(data, 2, "first_tree=10 min_split=6");
    FAILS(rtree_forest_merge(parts, 2, &merged, &err), RTREE_INVALID_OPTION, "option min_split");
    parts[1] = fit_range(data, 2, "first_tree=8");
    FAILS(rtree_forest_merge(parts, 2, &merged, &err), RTREE_INVALID_ARGUMENT,
          "twice, from tree 8");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_merge_in_any_order_equals_single_fit, 0, 6);
    tcase_add_loop_test(tests, test_extend_equals_larger_forest, 0, 6);
    tcase_add_test(tests, test_merge_rejects_mismatched_or_overlapping_forests);
}
