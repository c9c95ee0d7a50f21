/* ThreadSanitizer runs this suite too. */
#include <pthread.h>

#include "host/fixture.h"

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

static void set_threads(const fixture *t, int threads)
{
    OK(rtree_options_set_int(t->options, "threads", threads, &err));
    OK(rtree_options_set_int(t->query_options, "threads", threads, &err));
}

/* Enough work that the library starts threads. */
static fixture create_large_fixture(int index)
{
    const struct {
        int handle, rows;
        const char *score, *options;
    } cases[] = {{FOREST, 2000, "mean", "trees=40 stages=2"},
                 {FOREST, 2000, "causal", "trees=40 stages=1"},
                 {FOREST, 2000, "quantile", "trees=40"},
                 {TREE, 20000, "mean", "prune=cv_min folds=3 max_depth=6"},
                 {KERNEL, 2000, "mean", "bandwidth_rows=1000"}};
    fixture t = create_fixture(find_scenario(cases[index].handle, cases[index].score),
                               cases[index].rows, cases[index].options);
    return t;
}
enum { LARGE_FIXTURE_COUNT = 5 };

START_TEST(test_results_are_independent_of_thread_count)
{
    fixture t = create_large_fixture(_i);
    call_context *s = create_call_context(&t, nullptr);
    uint64_t serial = compute_fixture_digest(&t, s);
    ASSERT_SCENARIO(&t, serial != 0);
    set_threads(&t, 4);
    const int64_t first_to_fail[] = {NEVER, 0, 1};
    for (int i = 0; i < 3; i++) {
        start_tracking(NEVER, first_to_fail[i]);
        uint64_t parallel = compute_fixture_digest(&t, s);
        resource_usage used = stop_tracking();
        ASSERT_SCENARIO(&t, used.threads > 0);
        ASSERT_SCENARIO(&t, parallel == serial);
    }
}
END_TEST

static void *call_all(void *s)
{
    run_all_calls(s);
    return nullptr;
}

START_TEST(test_model_supports_concurrent_calls)
{
    enum { THREADS = 8 };
    fixture t = create_fixture(get_scenario(_i), TRAINING_ROW_COUNT, "bandwidth_rows=20");
    const void *model = fit_fixture(&t);
    pthread_t threads[THREADS];
    call_context *sessions[THREADS];
    for (int i = 0; i < THREADS; i++) {
        sessions[i] = create_call_context(&t, model);
        sessions[i]->x.rows = 2;
    }
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], nullptr, call_all, sessions[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], nullptr);
    call_context *serial = create_call_context(&t, model);
    serial->x.rows = 2;
    run_all_calls(serial);
    for (int i = 0; i < THREADS; i++)
        ASSERT_SCENARIO(&t, sessions[i]->digest == serial->digest);
}
END_TEST

typedef struct observer {
    pthread_t caller;
    int64_t reports, cancel_at;
    bool is_valid;
} observer;

static int32_t record_progress(void *context, const char *phase, int64_t done, int64_t total)
{
    observer *observed = context;
    observed->is_valid &=
        pthread_equal(pthread_self(), observed->caller) && *phase && done >= 0 && done <= total;
    return observed->reports++ == observed->cancel_at;
}

/* Fits, cancelling at one report. Returns how many reports there were. */
static int64_t fit_and_cancel_at(const fixture *t, int64_t cancel_at)
{
    observer observed = {pthread_self(), 0, cancel_at, true};
    OK(rtree_options_set_progress(t->options, record_progress, &observed, &err));
    void *model = nullptr;
    start_tracking(NEVER, NEVER);
    rtree_status status = t->handle->fit(t->data, t->options, &model, &err);
    t->handle->free(model);
    resource_usage used = stop_tracking();
    ASSERT_SCENARIO(t, observed.is_valid && used.live == 0);
    if (cancel_at == NEVER || observed.reports <= cancel_at) /* their number depends on the clock */
        ASSERT_SCENARIO(t, status == RTREE_OK);
    else
        ASSERT_SCENARIO(t,
                        status == RTREE_CANCELLED && !model && observed.reports == cancel_at + 1);
    return observed.reports;
}

START_TEST(test_fit_stops_when_progress_callback_cancels)
{
    fixture t = create_fixture(get_scenario(_i), TRAINING_ROW_COUNT, "bandwidth_rows=20");
    int64_t reports = fit_and_cancel_at(&t, NEVER);
    ASSERT_SCENARIO(&t, reports > 0);
    for (int64_t position = 0; position < reports; position += 1 + reports / 12)
        fit_and_cancel_at(&t, position);
}
END_TEST

static int32_t cancel_in_growing_phase(void *context, const char *phase, int64_t done,
                                       int64_t total)
{
    (void)total;
    *(int64_t *)context = done;
    return strcmp(phase, "growing") == 0;
}

START_TEST(test_forest_fit_cancels_after_first_tree)
{
    fixture t =
        create_fixture(find_scenario(FOREST, "mean"), TRAINING_ROW_COUNT, "stages=1 trees=1000");
    int64_t grown = 0;
    OK(rtree_options_set_progress(t.options, cancel_in_growing_phase, &grown, &err));
    void *model = nullptr;
    FAILS(t.handle->fit(t.data, t.options, &model, &err), RTREE_CANCELLED, "growing");
    ck_assert_int_eq(grown, 1);
}
END_TEST

START_TEST(test_threaded_fit_reports_progress_on_calling_thread)
{
    fixture t = create_large_fixture(_i);
    set_threads(&t, 4);
    ASSERT_SCENARIO(&t, fit_and_cancel_at(&t, NEVER) > 0);
    fit_and_cancel_at(&t, 0);
}
END_TEST

#ifndef _WIN32
START_TEST(test_threaded_fit_works_after_fork)
{
    fixture t = create_large_fixture(_i);
    set_threads(&t, 4);
    call_context *s = create_call_context(&t, nullptr);
    uint64_t in_parent = compute_fixture_digest(&t, s);
    pid_t child = fork();
    if (child == 0) {
        alarm(300);
        _exit(compute_fixture_digest(&t, s) != in_parent);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_SCENARIO(&t, in_parent != 0 && status == 0);
}
END_TEST
#endif

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_results_are_independent_of_thread_count, 0,
                        LARGE_FIXTURE_COUNT);
    tcase_add_loop_test(tests, test_model_supports_concurrent_calls, 0, count_scenarios());
    tcase_add_loop_test(tests, test_fit_stops_when_progress_callback_cancels, 0, count_scenarios());
    tcase_add_loop_test(tests, test_threaded_fit_reports_progress_on_calling_thread, 0,
                        LARGE_FIXTURE_COUNT);
    tcase_add_test(tests, test_forest_fit_cancels_after_first_tree);
#ifndef _WIN32
    tcase_add_loop_test(tests, test_threaded_fit_works_after_fork, 1, 2);
#endif
}
