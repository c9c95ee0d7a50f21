#include "support/support.h"

#include <stdarg.h>
#include <stdio.h>

rtree_error err;

static struct deferred {
    struct deferred *next;
    void *handle;
    void (*release)(void *);
} *deferred;

void defer_free(void *handle, void (*release)(void *))
{
    struct deferred *entry = malloc(sizeof *entry);
    if (!entry || !handle)
        abort();
    *entry = (struct deferred){deferred, handle, release};
    deferred = entry;
}

static void run_deferred_frees(void)
{
    while (deferred) {
        struct deferred *entry = deferred;
        deferred = entry->next;
        entry->release(entry->handle);
        free(entry);
    }
}

double *doubles(int64_t count)
{
    double *values = calloc((size_t)count + 1, sizeof *values);
    defer_free(values, free);
    return values;
}

double *uniforms(rt_random *random, int64_t count)
{
    double *values = doubles(count);
    for (int64_t i = 0; i < count; i++)
        values[i] = rt_random_uniform(random);
    return values;
}

double normal(rt_random *random)
{
    double radius = sqrt(-2 * log(1 - rt_random_uniform(random)));
    return radius * cos(6.283185307179586 * rt_random_uniform(random));
}

rtree_matrix wrap_matrix(const double *values, int64_t rows, int64_t columns)
{
    return (rtree_matrix){values, rows, columns, columns, 1, RTREE_FLOAT64};
}

void set_role(rtree_data *data, const char *role, const double *values, int64_t rows,
              int64_t columns)
{
    rtree_matrix matrix = wrap_matrix(values, rows, columns);
    OK(rtree_data_set(data, role, &matrix, &err));
}

static void release_data(void *data)
{
    rtree_data_free(data);
}

rtree_data *create_data(const double *x, int64_t rows, int64_t columns, const double *outcome)
{
    rtree_matrix matrix = wrap_matrix(x, rows, columns);
    rtree_data *data = nullptr;
    OK(rtree_data_create(&matrix, &data, &err));
    defer_free(data, release_data);
    if (outcome)
        set_role(data, "outcome", outcome, rows, 1);
    return data;
}

static void set_from_text(rtree_options *options, const char *key, char *value)
{
    char *end = value;
    int64_t integer = strtoll(value, &end, 10), count = 0;
    if (*end == '\0') {
        OK(rtree_options_set_int(options, key, integer, &err));
        return;
    }
    double numbers[128];
    end = value;
    do
        numbers[count++] = strtod(end + (*end == ','), &end);
    while (*end == ',' && count < 128);
    if (*end != '\0')
        OK(rtree_options_set_string(options, key, value, &err));
    else if (count == 1)
        OK(rtree_options_set_double(options, key, numbers[0], &err));
    else
        OK(rtree_options_set_doubles(options, key, numbers, count, &err));
}

static void release_options(void *options)
{
    rtree_options_free(options);
}

rtree_options *parse_options(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    rtree_options *options = nullptr;
    OK(rtree_options_create(&options, &err));
    defer_free(options, release_options);
    for (char *key = strtok(text, " "); key; key = strtok(nullptr, " ")) {
        size_t length = strcspn(key, "=");
        ck_assert_msg(key[length] == '=', "no value in \"%s\"", key);
        key[length] = '\0';
        set_from_text(options, key, key + length + 1);
    }
    return options;
}

step_data create_step_data(uint64_t seed)
{
    rt_random random = rt_random_create_stream(seed, "step data", 0);
    step_data step = {uniforms(&random, (int64_t)STEP_ROWS * STEP_COLUMNS), doubles(STEP_ROWS)};
    for (int64_t i = 0; i < STEP_ROWS; i++)
        step.y[i] = 2 * (step.x[i * STEP_COLUMNS] > 0.5) + 0.3 * normal(&random);
    return step;
}

int main(int argc, char **argv)
{
    Suite *suite = suite_create(argc > 0 ? argv[0] : "rtree");
    TCase *tests = tcase_create("tests");
    tcase_set_timeout(tests, 600);
    tcase_add_checked_fixture(tests, nullptr, run_deferred_frees);
    add_tests(tests);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

void set_simd_limit(const char *path)
{
    /* Windows has no setenv, and putenv keeps the pointer. */
    static char setting[32];
    (void)snprintf(setting, sizeof setting, "RTREE_SIMD=%s", path);
    ck_assert_int_eq(putenv(setting), 0);
}
