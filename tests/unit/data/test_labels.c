/* Column kinds, role labels and role names, in models, output names, exports and messages. */
#include <time.h>

#include "data/value_text.h"
#include "support/support.h"

static constexpr int ROW_COUNT = 240;
static const char *const ARMS[] = {"control", "email", "phone"};
static const char *const SIZES[] = {"small", "medium", "large"};
static const char *const OUTCOMES[] = {"revenue", "visits"};

static void free_tree(void *tree)
{
    rtree_tree_free(tree);
}

static void free_forest(void *forest)
{
    rtree_forest_free(forest);
}

static void free_buffer(void *buffer)
{
    rtree_buffer_free(buffer);
}

static void free_table(void *table)
{
    rtree_table_free(table);
}

/* One feature, "size", that takes `values` in turn. The outcome is 1 at the last value. */
static rtree_data *create_step(const double values[3])
{
    double *x = doubles(ROW_COUNT), *y = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++) {
        x[i] = values[i % 3];
        y[i] = i % 3 == 2;
    }
    rtree_data *data = create_data(x, ROW_COUNT, 1, y);
    OK(rtree_data_set_column_name(data, 0, "size", &err));
    return data;
}

/* An ordered feature, `outcome_count` named outcomes and `arm_count` labelled arms. */
static rtree_data *create_trial(int outcome_count, int arm_count)
{
    rtree_data *data = create_step((double[]){0, 1, 2});
    rt_random random = {1};
    double *arm = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++)
        arm[i] = i / 3 % arm_count;
    set_role(data, "treatment", arm, ROW_COUNT, 1);
    set_role(data, "outcome", uniforms(&random, 2 * (int64_t)ROW_COUNT), ROW_COUNT, outcome_count);
    OK(rtree_data_set_levels(data, 0, SIZES, 3, &err));
    OK(rtree_data_set_column_kind(data, 0, RTREE_COLUMN_ORDERED, &err));
    OK(rtree_data_set_role_names(data, "outcome", OUTCOMES, outcome_count, &err));
    OK(rtree_data_set_role_labels(data, "treatment", ARMS, arm_count, RTREE_LABEL_NUMBER, &err));
    return data;
}

static rtree_forest *fit_forest(const rtree_data *data, const char *score)
{
    rtree_forest *forest = nullptr;
    OK(rtree_forest_fit(data, parse_options("score=%s trees=40 stages=1", score), &forest, &err));
    defer_free(forest, free_forest);
    return forest;
}

/* Exports a tree after a save and a load. */
static const char *export_tree(const rtree_data *data, const char *score, const char *format)
{
    rtree_tree *tree = nullptr, *loaded = nullptr;
    rtree_buffer *bytes = nullptr, *text = nullptr;
    OK(rtree_tree_fit(data, parse_options("score=%s honesty=0", score), &tree, &err));
    defer_free(tree, free_tree);
    OK(rtree_tree_save_buffer(tree, &bytes, &err));
    defer_free(bytes, free_buffer);
    OK(rtree_tree_load_buffer(rtree_buffer_bytes(bytes), rtree_buffer_size(bytes), &loaded, &err));
    defer_free(loaded, free_tree);
    OK(rtree_tree_export(loaded, format, nullptr, &text, &err));
    defer_free(text, free_buffer);
    return rtree_buffer_bytes(text);
}

static void assert_contains(const char *text, const char *expected)
{
    ck_assert_msg(strstr(text, expected), "\"%s\" lacks \"%s\"", text, expected);
}

static void assert_trial_schema(const rtree_schema *schema)
{
    ck_assert_int_eq(rtree_schema_get_column_kind(schema, 0), RTREE_COLUMN_ORDERED);
    ck_assert_int_eq(rtree_schema_levels(schema, 0), 3);
    ck_assert_str_eq(rtree_schema_level_name(schema, 0, 2), "large");
    ck_assert_int_eq(rtree_schema_get_label_count(schema, "treatment"), 3);
    ck_assert_str_eq(rtree_schema_get_label(schema, "treatment", 2), "phone");
    ck_assert_int_eq(rtree_schema_get_label_type(schema, "treatment"), RTREE_LABEL_NUMBER);
    ck_assert_str_eq(rtree_schema_get_role_name(schema, "outcome", 1), "visits");
    ck_assert_ptr_null(rtree_schema_get_label(schema, "treatment", 3));
    ck_assert_ptr_null(rtree_schema_get_label(schema, "weight", 0));
}

START_TEST(test_schema_survives_storage_extension_extraction_and_refit)
{
    rtree_data *data = create_trial(2, 3);
    rtree_forest *loaded = nullptr, *extended = nullptr;
    rtree_tree *tree = nullptr, *refitted = nullptr;
    rtree_buffer *bytes = nullptr;
    OK(rtree_forest_save_buffer(fit_forest(data, "multi_arm"), &bytes, &err));
    defer_free(bytes, free_buffer);
    OK(rtree_forest_load_buffer(rtree_buffer_bytes(bytes), rtree_buffer_size(bytes), &loaded,
                                &err));
    defer_free(loaded, free_forest);
    OK(rtree_forest_extend(loaded, data, 2, nullptr, &extended, &err));
    defer_free(extended, free_forest);
    OK(rtree_forest_tree(extended, data, 0, nullptr, &tree, &err));
    defer_free(tree, free_tree);
    double *arm = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++)
        arm[i] = i / 3 % 3;
    set_role(data, "treatment", arm, ROW_COUNT, 1); /* removes the labels */
    OK(rtree_tree_refit(tree, data, nullptr, &refitted, &err));
    defer_free(refitted, free_tree);
    assert_trial_schema(rtree_forest_schema(extended));
    assert_trial_schema(rtree_tree_schema(refitted));
    OK(rtree_data_set_levels(data, 0, ARMS, 3, &err));
    OK(rtree_data_set_column_kind(data, 0, RTREE_COLUMN_ORDERED, &err));
    FAILS(rtree_tree_refit(tree, data, nullptr, &refitted, &err), RTREE_INVALID_DATA, "\"size\"");
}
END_TEST

static const struct {
    const char *score;
    int outcome_count, arm_count, output;
    const char *expected;
} name_cases[] = {{"causal", 1, 2, 0, "email - control"},
                  {"causal", 1, 3, 0, "effect"},
                  {"multi_arm", 1, 3, 1, "phone - control"},
                  {"multi_arm", 2, 3, 2, "visits: email - control"}};

START_TEST(test_output_name_is_the_contrast)
{
    rtree_data *data = create_trial(name_cases[_i].outcome_count, name_cases[_i].arm_count);
    rtree_buffer *name = nullptr;
    OK(rtree_forest_output_name(fit_forest(data, name_cases[_i].score), nullptr,
                                name_cases[_i].output, &name, &err));
    defer_free(name, free_buffer);
    ck_assert_str_eq(rtree_buffer_bytes(name), name_cases[_i].expected);
}
END_TEST

START_TEST(test_rules_quote_ordered_levels_and_class_labels)
{
    rtree_data *data = create_step((double[]){0, 1, 2});
    OK(rtree_data_set_levels(data, 0, SIZES, 3, &err));
    OK(rtree_data_set_column_kind(data, 0, RTREE_COLUMN_ORDERED, &err));
    OK(rtree_data_set_role_labels(data, "outcome", (const char *[]){"no", "y\nes"}, 2,
                                  RTREE_LABEL_TEXT, &err));
    const char *rules = export_tree(data, "probability", "rules");
    assert_contains(rules, "if \"size\" <= \"medium\"");
    assert_contains(rules, "\"y\\u000aes\" = ");
    assert_contains(export_tree(data, "probability", "json"), "\"large\"], \"kind\": \"ordered\"");
}
END_TEST

static const struct {
    double values[3];
    rtree_column_kind kind;
    const char *expected;
} threshold_cases[] = {
    {{468.6, 468.7, 468.701}, RTREE_COLUMN_NUMERIC, "<= 468.7005 "},
    {{-200, -100.1, 100.2}, RTREE_COLUMN_NUMERIC, "<= 0.05 "},
    {{0, 1000, 2000}, RTREE_COLUMN_NUMERIC, "<= 1500 "},
    /* Adjacent doubles: any shorter threshold would move rows to the other side. */
    {{0, 0.30000000000000004, 0.3000000000000001}, RTREE_COLUMN_NUMERIC, "<= 0.30000000000000004 "},
    {{0, 1614470400, 1614643200}, RTREE_COLUMN_DATETIME, "<= 2021-03-01 "},
    {{-9, -0.5, 0}, RTREE_COLUMN_DATETIME, "<= 1969-12-31T23:59:59.75Z "},
    {{0, 60, 120}, RTREE_COLUMN_DURATION, "<= 90 s "}};

START_TEST(test_rules_print_a_short_threshold_that_separates_the_rows)
{
    rtree_data *data = create_step(threshold_cases[_i].values);
    OK(rtree_data_set_column_kind(data, 0, threshold_cases[_i].kind, &err));
    assert_contains(export_tree(data, "mean", "rules"), threshold_cases[_i].expected);
}
END_TEST

START_TEST(test_datetime_text_matches_gmtime)
{
    rt_random random = {2};
    for (int i = 0; i < 2000; i++) {
        /* Up to the year 2956, since gmtime on Windows ends in 3000. */
        time_t seconds = (time_t)rt_random_below(&random, 1 << 29) * 58 + 1;
        char expected[32];
        ck_assert(strftime(expected, sizeof expected, "%Y-%m-%dT%H:%M:%SZ", gmtime(&seconds)));
        rtree_buffer text = {};
        rt_append_feature_value(&text, RTREE_COLUMN_DATETIME, (double)seconds, 0);
        ck_assert_str_eq(text.bytes, expected);
        rt_buffer_clear(&text);
    }
}
END_TEST

START_TEST(test_tables_name_arms_and_levels)
{
    rtree_data *data = create_trial(1, 3);
    rtree_forest *forest = fit_forest(data, "multi_arm");
    rtree_table *overlap = nullptr, *dependence = nullptr;
    OK(rtree_forest_overlap(forest, data, nullptr, &overlap, &err));
    defer_free(overlap, free_table);
    ck_assert_str_eq(rtree_table_row_name(overlap, 2), "phone");
    OK(rtree_forest_partial_dependence(forest, data, nullptr, parse_options("grid_points=2"),
                                       &dependence, &err));
    defer_free(dependence, free_table);
    ck_assert_int_eq(rtree_table_rows(dependence), 3);
    ck_assert_str_eq(rtree_table_row_name(dependence, 1), "size=medium");
}
END_TEST

START_TEST(test_invalid_metadata_is_refused_by_name)
{
    rtree_data *data = create_step((double[]){0, 1, INFINITY});
    rtree_tree *tree = nullptr;
    FAILS(rtree_tree_fit(data, nullptr, &tree, &err), RTREE_INVALID_DATA, "column \"size\" is inf");
    FAILS(rtree_data_set_column_kind(data, 0, RTREE_COLUMN_ORDERED, &err), RTREE_INVALID_ARGUMENT,
          "\"size\" has no levels");
    FAILS(rtree_data_set_column_kind(data, 0, 6, &err), RTREE_INVALID_ARGUMENT, "kind is 6");
    FAILS(rtree_data_set_role_labels(data, "outcome", ARMS, 1, RTREE_LABEL_TEXT, &err),
          RTREE_INVALID_DATA, "outcome in row 2 is 1");
    FAILS(rtree_data_set_role_labels(data, "treatment", ARMS, 2, RTREE_LABEL_TEXT, &err),
          RTREE_INVALID_DATA, "not set");
    FAILS(rtree_data_set_role_names(data, "outcome", ARMS, 2, &err), RTREE_INVALID_ARGUMENT,
          "count is 2");
    FAILS(rtree_data_set_role_names(data, "weight", ARMS, 1, &err), RTREE_INVALID_ARGUMENT,
          "must be outcome");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_schema_survives_storage_extension_extraction_and_refit);
    tcase_add_loop_test(tests, test_output_name_is_the_contrast, 0,
                        sizeof name_cases / sizeof *name_cases);
    tcase_add_test(tests, test_rules_quote_ordered_levels_and_class_labels);
    tcase_add_loop_test(tests, test_rules_print_a_short_threshold_that_separates_the_rows, 0,
                        sizeof threshold_cases / sizeof *threshold_cases);
    tcase_add_test(tests, test_datetime_text_matches_gmtime);
    tcase_add_test(tests, test_tables_name_arms_and_levels);
    tcase_add_test(tests, test_invalid_metadata_is_refused_by_name);
}
