/* A host's stack, locale and memory budget. */
#include <locale.h>
#include <pthread.h>
#include <stdio.h>

#include "base/call.h"
#include "forest/forest.h"
#include "host/fixture.h"

typedef struct thread_task {
    const fixture *fixture;
    call_context *call_context;
    uint64_t digest;
} thread_task;

static void *run_thread_task(void *argument)
{
    thread_task *e = argument;
    e->digest = compute_fixture_digest(e->fixture, e->call_context);
    return nullptr;
}

static uint64_t compute_digest_on_small_stack(const fixture *t)
{
    enum { STACK = 256 << 10 };
    thread_task e = {t, create_call_context(t, nullptr), 0};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    ck_assert_int_eq(pthread_attr_setstacksize(&attributes, STACK), 0);
    ck_assert_int_eq(pthread_create(&thread, &attributes, run_thread_task, &e), 0);
    pthread_join(thread, nullptr);
    pthread_attr_destroy(&attributes);
    return e.digest;
}

static void set_decimal_comma_locale(void)
{
    char text[8] = "";
    const char *const names[] = {"de_DE.UTF-8", "German"};
    for (int i = 0; i < 2 && strcmp(text, "0,5") != 0; i++)
        if (setlocale(LC_ALL, names[i]))
            (void)snprintf(text, sizeof text, "%.1f", 0.5);
    ck_assert_msg(strcmp(text, "0,5") == 0, "no German locale: run this suite through CTest");
}

START_TEST(test_results_are_independent_of_stack_size_and_locale)
{
    fixture t = create_fixture(get_scenario(_i), TRAINING_ROW_COUNT, "bandwidth_rows=20");
    uint64_t baseline = compute_fixture_digest(&t, create_call_context(&t, nullptr));
    set_decimal_comma_locale();
    uint64_t actual = compute_digest_on_small_stack(&t);
    (void)setlocale(LC_ALL, "C");
    ASSERT_SCENARIO(&t, baseline != 0 && actual == baseline);
}
END_TEST

/* With outcomes that alternate along x, each best split cuts one row off the end. */
START_TEST(test_deep_tree_fits_on_small_stack)
{
    scenario deep = find_scenario(_i, "mean");
    deep.traits = ONE_COLUMN;
    fixture t = create_fixture(deep, 4000,
                               "honesty=0 min_leaf=1 min_split=2 min_child_fraction=0 prune=none "
                               "trees=2 stages=1 sample_fraction=1");
    for (int64_t row = 0; row < t.dataset->rows; row++) {
        t.dataset->x[row] = (double)row;
        t.dataset->roles[OUTCOME][row] = (double)(row % 2);
    }
    rebuild_fixture_data(&t, nullptr);
    ASSERT_SCENARIO(&t, compute_digest_on_small_stack(&t) != 0);
}
END_TEST

static fixture create_medium_fixture(int index)
{
    scenario selected = get_scenario(index);
    return create_fixture(selected, 3000, "trees=40 bandwidth_rows=50 folds=3");
}

/* Boosting and nuisance models select their sizes from the data, which a subsample shows only in
 * part. Their documented range is 0.75 to 2.5 times the peak, and that of other fits is 25%. */
START_TEST(test_memory_estimate_is_within_documented_range)
{
    fixture t = create_medium_fixture(_i);
    int64_t estimate = 0;
    OK(t.handle->fit_memory(t.data, t.options, &estimate, &err));
    void *model = nullptr;
    start_tracking(NEVER, NEVER);
    rtree_status status = t.handle->fit(t.data, t.options, &model, &err);
    bool is_boosted = model && t.handle == &handles[FOREST] &&
                      ((const rtree_forest *)model)->kind == RT_ENSEMBLE_BOOSTED;
    t.handle->free(model);
    int64_t peak = stop_tracking().peak;
    OK(status);
    int64_t max_estimate =
        is_boosted || t.dataset->roles[TREATMENT] ? 5 * peak / 2 : peak + peak / 4;
    ck_assert_msg(estimate >= peak - peak / 4 && estimate <= max_estimate,
                  "%s: estimated %.0f bytes, used %.0f", t.scenario.name, (double)estimate,
                  (double)peak);
}
END_TEST

START_TEST(test_max_memory_below_estimate_rejects_fit)
{
    fixture t = create_medium_fixture(_i);
    int64_t estimate = 0;
    OK(t.handle->fit_memory(t.data, t.options, &estimate, &err));
    OK(rtree_options_set_int(t.options, "max_memory", estimate - 1, &err));
    void *model = nullptr;
    start_tracking(NEVER, NEVER);
    rtree_status status = t.handle->fit(t.data, t.options, &model, &err);
    resource_usage used = stop_tracking();
    FAILS(status, RTREE_LIMIT_EXCEEDED, "max_memory");
    ASSERT_SCENARIO(&t, used.live == 0 && used.peak < estimate / 2);
}
END_TEST

START_TEST(test_max_memory_bounds_allocations)
{
    fixture t =
        create_fixture(get_scenario(_i), TRAINING_ROW_COUNT, "trees=8 bandwidth_rows=20 folds=2");
    void *model = nullptr;
    start_tracking(NEVER, NEVER);
    rtree_status status = t.handle->fit(t.data, t.options, &model, &err);
    t.handle->free(model);
    int64_t peak = stop_tracking().peak;
    OK(status);
    /* An enclosing call sets the limit, so that the estimate does not refuse the fit first. */
    for (int64_t max_memory = peak / 4 + 1; max_memory < 2 * peak; max_memory += peak / 4) {
        rt_call call;
        rt_begin_call(&call, nullptr);
        rt_limit_call_memory(max_memory);
        start_tracking(NEVER, NEVER);
        status = t.handle->fit(t.data, t.options, &model, &err);
        t.handle->free(model);
        resource_usage used = stop_tracking();
        rt_end_call(&call);
        /* malloc rounds each block up. */
        ASSERT_SCENARIO(&t, used.live == 0 && used.peak <= max_memory + max_memory / 8 + 256);
        ASSERT_SCENARIO(&t, status == RTREE_OK ||
                                (status == RTREE_LIMIT_EXCEEDED &&
                                 strstr(err.message, "max_memory") && max_memory < peak));
    }
}
END_TEST

/* The estimates are not exact, so some fits pass the first check and then reach the limit. */
START_TEST(test_max_memory_between_estimate_and_peak_stops_fit)
{
    int underestimate_count = 0;
    for (int index = 0; index < count_scenarios(); index++) {
        if (get_scenario(index).handle != &handles[_i])
            continue;
        fixture t = create_fixture(get_scenario(index), 300, "trees=8 bandwidth_rows=20 folds=2");
        int64_t estimate = 0;
        OK(t.handle->fit_memory(t.data, t.options, &estimate, &err));
        OK(rtree_options_set_int(t.options, "max_memory", estimate, &err));
        void *model = nullptr;
        start_tracking(NEVER, NEVER);
        rtree_status status = t.handle->fit(t.data, t.options, &model, &err);
        t.handle->free(model);
        resource_usage used = stop_tracking();
        ASSERT_SCENARIO(&t, status == RTREE_OK || status == RTREE_LIMIT_EXCEEDED);
        ASSERT_SCENARIO(&t, used.live == 0 && used.peak <= estimate + estimate / 8 + 256);
        underestimate_count += strstr(err.message, "more than max_memory") != nullptr;
    }
    ck_assert_int_gt(underestimate_count, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_max_memory_bounds_allocations, 0, count_base_scenarios());
    tcase_add_loop_test(tests, test_max_memory_between_estimate_and_peak_stops_fit, 0,
                        HANDLE_COUNT);
    tcase_add_loop_test(tests, test_results_are_independent_of_stack_size_and_locale, 0,
                        count_scenarios());
    tcase_add_loop_test(tests, test_deep_tree_fits_on_small_stack, FOREST, KERNEL);
    tcase_add_loop_test(tests, test_memory_estimate_is_within_documented_range, 0,
                        count_scenarios());
    tcase_add_loop_test(tests, test_max_memory_below_estimate_rejects_fit, 0, count_scenarios());
}
