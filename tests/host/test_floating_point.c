/* A host's floating-point traps, rounding mode, flush-to-zero mode and exception flags. */
#define _GNU_SOURCE /* NOLINT: the feature macro for feenableexcept */
#include <fenv.h>
#include <float.h>
#include <stdatomic.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "base/parallel.h"
#include "host/fixture.h"

/* Rounds upward, flushes to zero and enables `traps`, as far as the platform can. */
static void set_host_environment([[maybe_unused]] int traps)
{
    fesetenv(FE_DFL_ENV);
    fesetround(FE_UPWARD);
#ifdef __x86_64__
    constexpr unsigned FLUSH_TO_ZERO = 0x8040;
    _mm_setcsr(_mm_getcsr() | FLUSH_TO_ZERO);
#endif
#ifdef __GLIBC__
    feenableexcept(traps);
#endif
}

/* Returns the modes and flags as one number. */
static uint64_t read_environment(void)
{
    uint64_t state = rt_hash((uint64_t)fegetround(), (uint64_t)fetestexcept(FE_ALL_EXCEPT));
#ifdef __x86_64__
    state = rt_hash(state, _mm_getcsr());
#endif
#ifdef __GLIBC__
    state = rt_hash(state, (uint64_t)fegetexcept());
#endif
    return state;
}

/* The custom score is left out, because it is the host's code and follows the host's modes. */
static bool has_custom_score(const fixture *t)
{
    return strcmp(t->scenario.score, "custom") == 0;
}

START_TEST(test_results_are_independent_of_floating_point_modes)
{
    fixture t = create_fixture(get_scenario(_i), TRAINING_ROW_COUNT, "bandwidth_rows=20");
    if (has_custom_score(&t))
        return;
    uint64_t expected = compute_fixture_digest(&t, create_call_context(&t, nullptr));
    call_context *context = create_call_context(&t, nullptr);
    set_host_environment(FE_DIVBYZERO | FE_OVERFLOW);
    uint64_t actual = compute_fixture_digest(&t, context);
    fesetenv(FE_DFL_ENV);
    ASSERT_SCENARIO(&t, expected != 0 && actual == expected);
}
END_TEST

typedef struct callback_record {
    uint64_t expected_environment;
    _Atomic int call_count, mismatch_count;
} callback_record;

static int32_t record_environment(void *context, const char *, int64_t, int64_t)
{
    callback_record *record = context;
    record->call_count++;
    record->mismatch_count += read_environment() != record->expected_environment;
    return 0;
}

START_TEST(test_calls_and_callbacks_keep_host_environment)
{
    fixture t = create_fixture(get_scenario(_i), TRAINING_ROW_COUNT, "bandwidth_rows=20");
    if (has_custom_score(&t))
        return;
    callback_record record = {};
    OK(rtree_options_set_progress(t.options, record_environment, &record, &err));
    OK(rtree_options_set_progress(t.query_options, record_environment, &record, &err));
    rtree_matrix x = wrap_matrix(t.dataset->queries, QUERY_ROW_COUNT, t.dataset->columns);
    double *estimates = doubles(CAPACITY);
    void *model = nullptr;
    set_host_environment(FE_ALL_EXCEPT & ~FE_DIVBYZERO);
    feraiseexcept(FE_DIVBYZERO);
    record.expected_environment = read_environment();
    rtree_status status = t.handle->fit(t.data, t.options, &model, &err);
    if (status == RTREE_OK)
        status = t.handle->predict(model, &x, t.query_options, estimates, nullptr, nullptr,
                                   CAPACITY, &err);
    rtree_status refusal = rtree_options_set_double(t.options, "sample_fraction", NAN, nullptr);
    uint64_t actual = read_environment();
    fesetenv(FE_DFL_ENV);
    t.handle->free(model);
    ASSERT_SCENARIO(&t, status == RTREE_OK && refusal == RTREE_INVALID_OPTION);
    ASSERT_SCENARIO(&t, actual == record.expected_environment);
    ASSERT_SCENARIO(&t, record.call_count > 0 && record.mismatch_count == 0);
}
END_TEST

/* Waits for the other task, so that each worker runs one. */
static rtree_status check_worker_environment(void *context, int, int64_t)
{
    callback_record *record = context;
    (void)RT_RUN_CALLBACK(record_environment(record, "", 0, 0));
    while (record->call_count < 2)
        continue;
    volatile double one = 1, tiny = DBL_MIN, zero = 0;
    bool is_default = one + tiny == 1 && tiny / 2 > 0 && isinf(one / zero);
    return is_default ? RTREE_OK : RTREE_INVALID_DATA;
}

static rtree_status run_two_workers(callback_record *record, rtree_error *err)
{
    RT_BEGIN_CALL();
    return rt_parallel_for((rt_execution){}, "checking", 2, 2, check_worker_environment, record,
                           err);
}

START_TEST(test_workers_compute_in_default_environment_and_call_back_in_hosts)
{
    set_host_environment(FE_ALL_EXCEPT);
    callback_record record = {.expected_environment = read_environment()};
    rtree_status status = run_two_workers(&record, &err);
    fesetenv(FE_DFL_ENV);
    OK(status);
    ck_assert_int_eq(record.mismatch_count, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_results_are_independent_of_floating_point_modes, 0,
                        count_scenarios());
    tcase_add_loop_test(tests, test_calls_and_callbacks_keep_host_environment, 0,
                        count_base_scenarios());
    tcase_add_test(tests, test_workers_compute_in_default_environment_and_call_back_in_hosts);
}
