#include "options/options.h"
#include "support/support.h"

START_TEST(test_invalid_option_error_names_accepted_values)
{
    rtree_options *options = parse_options("trees=5");
    FAILS(rtree_options_set_int(options, "tres", 5, &err), RTREE_INVALID_OPTION,
          "nearest is \"trees\"");
    FAILS(rtree_options_set_int(options, "trees", 0, &err), RTREE_INVALID_OPTION,
          "trees is 0, but must be from 1");
    FAILS(rtree_options_set_double(options, "trees", 2.5, &err), RTREE_INVALID_OPTION, "type int");
    FAILS(rtree_options_set_double(options, "sample_fraction", NAN, &err), RTREE_INVALID_OPTION,
          "sample_fraction");
    FAILS(rtree_options_set_string(options, "criterion", "grad", &err), RTREE_INVALID_OPTION,
          "gradient, exact");
    FAILS(rtree_options_set_string(options, "trees", "5", &err), RTREE_INVALID_OPTION, "type int");
    FAILS(rtree_options_set_doubles(options, "column_weights", nullptr, 0, &err),
          RTREE_INVALID_OPTION, "got 0");
    ck_assert_int_eq(rt_option_get_int(options, RT_KEY_TREES), 5);
}
END_TEST

START_TEST(test_options_copy_returns_set_values_and_defaults)
{
    rtree_options *copy = nullptr;
    OK(rtree_options_copy(parse_options("mtry=3 criterion=exact column_weights=1,0.5"), &copy,
                          &err));
    double real = 0;
    int64_t integer = 0;
    const char *text = nullptr;
    const double *list = nullptr;
    OK(rtree_options_get_double(copy, "mtry", &real, &err));
    OK(rtree_options_get_string(copy, "criterion", &text, &err));
    OK(rtree_options_get_doubles(copy, "column_weights", &list, &integer, &err));
    ck_assert(real == 3 && strcmp(text, "exact") == 0 && integer == 2 && list[1] == 0.5);
    OK(rtree_options_get_int(copy, "group_size", &integer, &err));
    ck_assert(integer == 2 && !rtree_options_is_set(copy, "group_size") &&
              rtree_options_is_set(copy, "mtry"));
    rtree_options_free(copy);
}
END_TEST

START_TEST(test_option_defaults_are_in_range)
{
    rtree_options *options = parse_options("seed=1");
    for (int key = 0; key < RT_KEY_COUNT; key++) {
        const rt_key_info *info = &rt_keys[key];
        ck_assert_uint_le(strlen(info->name), 63);
        if (info->type == RT_TYPE_INT)
            OK(rtree_options_set_int(options, info->name, info->int_default, &err));
        if (info->type == RT_TYPE_DOUBLE)
            OK(rtree_options_set_double(options, info->name, info->double_default, &err));
        if (info->type == RT_TYPE_STRING)
            OK(rtree_options_set_string(options, info->name, info->default_text, &err));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_invalid_option_error_names_accepted_values);
    tcase_add_test(tests, test_options_copy_returns_set_values_and_defaults);
    tcase_add_test(tests, test_option_defaults_are_in_range);
}
