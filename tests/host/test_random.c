/* Random data and options, valid or not, through every call. Each must meet the header's contract
 * and leak nothing. RTREE_RANDOM_FIRST and RTREE_RANDOM_CASES choose other cases than the usual. */
#include <float.h>
#include <stdio.h>

#include "host/fixture.h"
#include "options/options.h"

#define PICK(random, values) ((values)[rt_random_below(random, sizeof(values) / sizeof *(values))])

static const double extreme_values[] = {
    0, -0.0, 1, -1, 0.5, 2, 1e9, 1e-12, 1e154, 1e308, -1e308, DBL_MIN, 0x1p-1074, NAN, INFINITY};

/* The mutations applied, for the failure message. */
typedef struct event_log {
    char text[512];
} event_log;

static void log_event(event_log *log, const char *description, double value)
{
    size_t used = strlen(log->text);
    (void)snprintf(log->text + used, sizeof log->text - used, " %s=%g", description, value);
}

static void corrupt_dataset(rt_random *random, dataset *data, event_log *log)
{
    int role = rt_random_below(random, ROLE_COUNT + 2);
    double *values = role < ROLE_COUNT ? data->roles[role] : data->x,
           value = PICK(random, extreme_values);
    int64_t stride = role < ROLE_COUNT ? 1 : data->columns;
    if (!values)
        return;
    int mutation = rt_random_below(random, 5);
    static const char *const mutation_names[] = {"one", "most", "all", "times", "plus"};
    log_event(log, role < ROLE_COUNT ? role_names[role] : "x", 0);
    log_event(log, mutation_names[mutation], value);
    for (int64_t row = 0; row < (mutation == 0 ? 1 : data->rows); row++) {
        double *position = values + row * stride;
        *position = mutation == 3                   ? *position * value
                    : mutation == 4                 ? *position + value
                    : mutation == 1 && row % 8 == 7 ? *position
                                                    : value;
    }
    if (role >= ROLE_COUNT)
        data->queries[rt_random_below(random, (int32_t)stride)] = PICK(random, extreme_values);
}

static void set_choice(rt_random *random, rtree_options *options, const rt_key_info *key,
                       event_log *log)
{
    char choice[64];
    const char *from = key->range_text;
    for (int skip = rt_random_below(random, 8); skip > 0; skip--)
        from = strchr(from, ',') ? strchr(from, ',') + 2 : key->range_text;
    (void)snprintf(choice, sizeof choice, "%.*s", (int)strcspn(from, ","), from);
    if (*choice && rtree_options_set_string(options, key->name, choice, nullptr) == RTREE_OK)
        log_event(log, choice, 1);
}

/* Counts stay small, since a large one is a long job and not a fault. */
static void set_random_key(rt_random *random, rtree_options *options, event_log *log)
{
    const rt_key_info *key = &rt_keys[rt_random_below(random, RT_KEY_COUNT)];
    const double reals[] = {key->double_min, key->double_max, 0, 0.01, 0.3, 0.5, 0.9, 1, 1, 2, 7};
    const double values[] = {PICK(random, reals), PICK(random, reals), PICK(random, reals)};
    const int64_t integers[] = {0, 1, 1, 2, 3, 7, 30}, integer = PICK(random, integers);
    int64_t count = key->type == RT_TYPE_DOUBLES ? 1 + rt_random_below(random, 3) : 1;
    rtree_status status = RTREE_INVALID_OPTION;
    if (key->type == RT_TYPE_STRING)
        set_choice(random, options, key, log);
    else if (key->type == RT_TYPE_INT)
        status = rtree_options_set_int(options, key->name, integer, nullptr);
    else if (key->type == RT_TYPE_DOUBLE)
        status = rtree_options_set_double(options, key->name, values[0], nullptr);
    else
        status = rtree_options_set_doubles(options, key->name, values, count, nullptr);
    for (int64_t i = 0; status == RTREE_OK && i < count; i++)
        log_event(log, key->name, key->type == RT_TYPE_INT ? (double)integer : values[i]);
}

static fixture create_random_fixture(rt_random *random, event_log *log)
{
    static const int64_t sizes[] = {1, 2, 3, 5, 9, 17, 33, 64, 65, 100, 100, 150};
    scenario selected = get_scenario(rt_random_below(random, count_scenarios()));
    for (unsigned trait = 1; trait <= TIES; trait *= 2)
        selected.traits ^= rt_random_below(random, 8) == 0 ? trait : 0;
    fixture t = create_fixture(selected, PICK(random, sizes),
                               "trees=6 centring_trees=12 bandwidth_rows=20");
    log_event(log, "rows", (double)t.dataset->rows);
    log_event(log, "traits", selected.traits);
    for (int i = rt_random_below(random, 3); i > 0; i--)
        corrupt_dataset(random, t.dataset, log);
    for (int i = rt_random_below(random, 12); i > 0; i--)
        set_random_key(random, t.options, log);
    log_event(log, "| query", 0);
    for (int i = rt_random_below(random, 6); i > 0; i--)
        set_random_key(random, t.query_options, log);
    return t;
}

/* Returns the step that violated the contract, or nullptr. */
static const char *run_fit_and_calls(const fixture *t, call_context *s)
{
    rtree_data *data = nullptr;
    void *model = nullptr;
    const char *step = "fit";
    rtree_status status = create_data_handle(t->dataset, nullptr, &data, &s->err);
    if (status == RTREE_OK)
        status = t->handle->fit(data, t->options, &model, &s->err);
    if (status == RTREE_OUT_OF_MEMORY || (status != RTREE_OK && (model || !s->err.message[0])))
        s->violation = "a refusal has its own status, a message and no model";
    s->model = model;
    s->data = data;
    for (const call *entry = calls; model && entry->name && !s->violation; entry++) {
        step = entry->name;
        if (run_call(s, entry) == RTREE_OUT_OF_MEMORY)
            s->violation = "a small job needs little memory";
    }
    t->handle->free(model);
    rtree_data_free(data);
    return s->violation ? step : nullptr;
}

START_TEST(test_random_input_returns_result_or_error)
{
    rt_random random = rt_random_create_stream(1, "random calls", _i);
    event_log log = {""};
    fixture t = create_random_fixture(&random, &log);
    call_context *s = create_call_context(&t, nullptr);
    s->x.rows = 3;
    if (getenv("RTREE_RANDOM_FIRST"))
        (void)fprintf(stderr, "case %d: %s%s\n", _i, t.scenario.name, log.text);
    start_tracking(NEVER, NEVER);
    const char *step = run_fit_and_calls(&t, s);
    resource_usage used = stop_tracking();
    /* A thread library may keep a pool, which a second run finds filled. */
    if (!step && used.live && used.threads > 0) {
        start_tracking(NEVER, NEVER);
        step = run_fit_and_calls(&t, s);
        used = stop_tracking();
    }
    int64_t leaked = used.live;
    ck_assert_msg(!step && !leaked, "%s: %s violated \"%s\" (%s);%s", t.scenario.name,
                  step ? step : "a call", step ? s->violation : "nothing leaks", s->err.message,
                  log.text);
}
END_TEST

START_TEST(test_null_model_is_rejected_by_every_call)
{
    fixture t = create_fixture(find_scenario(_i, "mean"), TRAINING_ROW_COUNT, "");
    call_context *s = create_call_context(&t, nullptr);
    for (const call *entry = calls; entry->name; entry++)
        if (entry->handle == _i || entry->handle == EVERY_HANDLE)
            ck_assert_msg(run_call(s, entry) != RTREE_OK && !s->violation, "%s", entry->name);
}
END_TEST

START_TEST(test_null_data_and_queries_are_rejected)
{
    fixture t = create_fixture(get_scenario(_i), TRAINING_ROW_COUNT, "bandwidth_rows=20");
    call_context *s = create_call_context(&t, fit_fixture(&t));
    void *model = nullptr;
    FAILS(t.handle->fit(nullptr, t.options, &model, &err), RTREE_INVALID_ARGUMENT, "NULL");
    FAILS(t.handle->predict(s->model, nullptr, t.query_options, s->first, nullptr, nullptr,
                            CAPACITY, &err),
          RTREE_INVALID_ARGUMENT, "NULL");
    FAILS(t.handle->predict(s->model, &s->x, t.query_options, nullptr, nullptr, nullptr, CAPACITY,
                            &err),
          RTREE_INVALID_ARGUMENT, "NULL");
    FAILS(t.handle->predict(s->model, &s->x, t.query_options, s->first, nullptr, nullptr,
                            QUERY_ROW_COUNT - 1, &err),
          RTREE_INVALID_ARGUMENT, "capacity");
    s->data = nullptr;
    s->x.values = s->score.values = nullptr;
    run_all_calls(s);
    ASSERT_SCENARIO(&t, !s->violation);
}
END_TEST

static int get_environment_int(const char *name, int fallback)
{
    const char *text = getenv(name);
    return text ? (int)strtol(text, nullptr, 10) : fallback;
}

void add_tests(TCase *tests)
{
    int first = get_environment_int("RTREE_RANDOM_FIRST", 0),
        cases = get_environment_int("RTREE_RANDOM_CASES", 2000);
    tcase_add_loop_test(tests, test_random_input_returns_result_or_error, first, first + cases);
    if (first == 0) {
        tcase_add_loop_test(tests, test_null_model_is_rejected_by_every_call, 0, HANDLE_COUNT);
        tcase_add_loop_test(tests, test_null_data_and_queries_are_rejected, 0, count_scenarios());
    }
}
