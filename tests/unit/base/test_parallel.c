#include <signal.h>
#include <stdatomic.h>

#include "base/parallel.h"
#include "support/support.h"

static rtree_status count_task(void *counts, int worker, int64_t index)
{
    (void)worker;
    ((_Atomic int *)counts)[index]++;
    return index == 900 ? RTREE_OUT_OF_MEMORY : RTREE_OK;
}

START_TEST(test_parallel_for_runs_each_task_once_and_reports_failure)
{
    static _Atomic int counts[1000];
    OK(rt_parallel_for((rt_execution){}, "counting", 4, 900, count_task, counts, &err));
    for (int i = 0; i < 1000; i++)
        ck_assert_int_eq(counts[i], i < 900);
    FAILS(rt_parallel_for((rt_execution){}, "counting", 4, 1000, count_task, counts, &err),
          RTREE_OUT_OF_MEMORY, "while counting");
}
END_TEST

#ifndef _WIN32
typedef struct signal_masks {
    _Atomic int arrived_count;
    sigset_t by_worker[2];
} signal_masks;

/* Waits for the other task, so that each worker runs one. */
static rtree_status record_signal_mask(void *context, int worker, int64_t)
{
    signal_masks *masks = context;
    pthread_sigmask(SIG_BLOCK, nullptr, &masks->by_worker[worker]);
    for (masks->arrived_count++; masks->arrived_count < 2;)
        continue;
    return RTREE_OK;
}

START_TEST(test_workers_block_asynchronous_signals)
{
    signal_masks masks = {};
    OK(rt_parallel_for((rt_execution){}, "recording", 2, 2, record_signal_mask, &masks, &err));
    const int signals[] = {SIGINT, SIGTERM, SIGALRM, SIGCHLD, SIGUSR1, SIGPROF};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        ck_assert_int_eq(sigismember(&masks.by_worker[0], signals[i]), 0);
        ck_assert_int_eq(sigismember(&masks.by_worker[1], signals[i]), 1);
    }
    ck_assert_int_eq(sigismember(&masks.by_worker[1], SIGSEGV), 0);
}
END_TEST
#endif

void add_tests(TCase *tests)
{
#ifndef _WIN32
    tcase_add_test(tests, test_workers_block_asynchronous_signals);
#endif
    tcase_add_test(tests, test_parallel_for_runs_each_task_once_and_reports_failure);
}
