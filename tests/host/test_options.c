/* Every option and role against every scenario: defaults, unused options and unused roles. */
#include "host/fixture.h"
#include "options/keys.h"

static constexpr int ROW_COUNT = 80;

/* Sets a key to the text of its "default" field. Returns false for a list that is given in words.
 */
static bool set_described_default(rtree_options *options, rt_key key)
{
    const char *name = rtree_key_describe(key, "name"), *text = rtree_key_describe(key, "default");
    char *end = nullptr;
    double values[3] = {strtod(text, &end)};
    bool is_number = end != text;
    if (rt_keys[key].type == RT_TYPE_DOUBLES) {
        int count = 1;
        for (; is_number && *end == ',' && count < 3; count++)
            values[count] = strtod(end + 1, &end);
        if (!is_number || *end)
            return false;
        OK(rtree_options_set_doubles(options, name, values, count, &err));
    } else if (!is_number) {
        OK(rtree_options_set_string(options, name, text, &err));
    } else if (rt_keys[key].type == RT_TYPE_INT) {
        OK(rtree_options_set_int(options, name, (int64_t)values[0], &err));
    } else {
        OK(rtree_options_set_double(options, name, values[0], &err));
    }
    return true;
}

/* Sets the keys from first_key to end_key - 1 that the scenario leaves unset to their defaults, and
 * returns whether the fit then predicts `expected`. */
static bool do_defaults_give(const fixture *base, rt_key first_key, rt_key end_key,
                             const double *expected)
{
    fixture t = create_fixture(base->scenario, ROW_COUNT, "");
    for (rt_key key = first_key; key < end_key; key++)
        if (!rt_option_is_set(t.options, key))
            set_described_default(t.options, key);
    int64_t count = 0;
    const double *actual = predict_queries(&t, fit_fixture(&t), &count);
    return memcmp(actual, expected, 2 * (size_t)count * sizeof *actual) == 0;
}

/* One fit sets all keys at once; a fit for each key runs only to name the one at fault. */
START_TEST(test_described_defaults_do_not_change_the_model)
{
    fixture t = create_fixture(get_scenario(_i), ROW_COUNT, "");
    int64_t count = 0;
    const double *expected = predict_queries(&t, fit_fixture(&t), &count);
    if (do_defaults_give(&t, 0, RT_KEY_COUNT, expected))
        return;
    for (rt_key key = 0; key < RT_KEY_COUNT; key++)
        ck_assert_msg(do_defaults_give(&t, key, key + 1, expected),
                      "%s: the default of %s changes the model", t.scenario.name,
                      rt_keys[key].name);
    ck_abort_msg("%s: a combination of defaults changes the model", t.scenario.name);
}
END_TEST

START_TEST(test_auto_unsets_a_key_without_a_fixed_default)
{
    rtree_options *options = parse_options("min_leaf=7 prune=none");
    ck_assert(set_described_default(options, RT_KEY_MIN_LEAF) &&
              set_described_default(options, RT_KEY_PRUNE));
    ck_assert(!rtree_options_is_set(options, "min_leaf") &&
              !rtree_options_is_set(options, "prune"));
    ck_assert_str_eq(rtree_key_describe(RT_KEY_TREES, "default"), "auto");
    FAILS(rtree_options_set_string(options, "seed", "auto", &err), RTREE_INVALID_OPTION,
          "type int");
}
END_TEST

/* A warning must be true: the predictions are those of a fit without the option. */
START_TEST(test_option_reported_as_unused_has_no_effect)
{
    static const char *const settings[][2] = {{"min_leaf", "9"},
                                              {"mtry", "1"},
                                              {"stages", "1"},
                                              {"honesty", "0"},
                                              {"folds", "3"},
                                              {"prune", "none"},
                                              {"degree", "0"},
                                              {"huber_threshold", "0.1"},
                                              {"quantiles", "0.3"},
                                              {"expectiles", "0.3"},
                                              {"curve", "nelson_aalen"},
                                              {"outcome_columns", "0"},
                                              {"sample_fraction", "0.3"},
                                              {"solver", "bracket"},
                                              {"survival_target", "probability"}};
    char all[512] = "", unused[512] = "";
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        (void)snprintf(all, sizeof all, "%s=%s", settings[i][0], settings[i][1]);
        rt_clear_message(&err);
        rt_warn_about_unused_options(parse_options("score=%s %s", get_scenario(_i).score, all),
                                     get_scenario(_i).handle->name, &err);
        if (err.message[0])
            (void)snprintf(unused + strlen(unused), sizeof unused - strlen(unused), " %.63s", all);
    }
    fixture base = create_fixture(get_scenario(_i), ROW_COUNT, "");
    fixture t = create_fixture(get_scenario(_i), ROW_COUNT, unused);
    int64_t count = 0;
    const double *expected = predict_queries(&base, fit_fixture(&base), &count);
    const double *actual = predict_queries(&t, fit_fixture(&t), &count);
    ASSERT_SCENARIO(&t,
                    unused[0] && memcmp(actual, expected, 2 * (size_t)count * sizeof *actual) == 0);
}
END_TEST

START_TEST(test_fit_warns_about_unused_options_but_not_summary_options)
{
    static const char *const expected[HANDLE_COUNT] = {
        "options without effect on a forest with score=mean: quantiles, folds, degree",
        "options without effect on a tree with score=mean: quantiles, trees, degree",
        "options without effect on a kernel with score=mean: min_leaf, quantiles, trees, folds"};
    fixture t = create_fixture(find_scenario(_i, "mean"), ROW_COUNT, "");
    t.options = t.query_options =
        parse_options("min_leaf=4 quantiles=0.3 trees=8 folds=3 degree=0 "
                      "population=treated confidence=0.9 stage=1 shrink=0");
    const void *model = fit_fixture(&t);
    ck_assert_str_eq(err.message, expected[_i]);
    int64_t count = 0;
    ck_assert(isfinite(predict_queries(&t, model, &count)[0]));
}
END_TEST

START_TEST(test_unused_role_is_refused)
{
    static const char *const users[][2] = {
        {"exposure", "poisson"},
        {"event", "survival, causal_survival"},
        {"pseudo_outcome", "causal_survival"},
        {"treatment", "causal, multi_arm, instrumental, causal_survival, custom"},
        {"instrument", "instrumental, custom"},
        {"outcome_fit", "causal, multi_arm, instrumental, causal_survival"},
        {"effect_fit", "causal, multi_arm, instrumental, causal_survival"},
        {"instrument_fit", "instrumental"}};
    double *ones = doubles(ROW_COUNT);
    for (int row = 0; row < ROW_COUNT; row++)
        ones[row] = 1;
    fixture t = create_fixture(get_scenario(_i), ROW_COUNT, "");
    for (size_t i = 0; i < sizeof users / sizeof *users; i++) {
        if (rt_list_contains(users[i][1], t.scenario.score))
            continue;
        void *model = nullptr;
        set_role(t.data, users[i][0], ones, ROW_COUNT, 1);
        FAILS(t.handle->fit(t.data, t.options, &model, &err), RTREE_INVALID_DATA, users[i][0]);
        OK(rtree_data_set(t.data, users[i][0], nullptr, &err));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_described_defaults_do_not_change_the_model, 0,
                        count_scenarios());
    tcase_add_test(tests, test_auto_unsets_a_key_without_a_fixed_default);
    tcase_add_loop_test(tests, test_option_reported_as_unused_has_no_effect, 0,
                        count_base_scenarios());
    tcase_add_loop_test(tests, test_fit_warns_about_unused_options_but_not_summary_options, 0,
                        HANDLE_COUNT);
    tcase_add_loop_test(tests, test_unused_role_is_refused, 0, count_scenarios());
}
