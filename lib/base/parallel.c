#include "base/parallel.h"

#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "base/arena.h"

int rt_choose_worker_count(rt_execution execution, int64_t task_count, double nanoseconds)
{
    /* Several times what it costs to start and join a thread. */
    const double min_nanoseconds_per_worker = 2e5;
    int64_t max_workers = nanoseconds / min_nanoseconds_per_worker < (double)task_count
                              ? (int64_t)(nanoseconds / min_nanoseconds_per_worker)
                              : task_count;
    if (max_workers < 2)
        return 1;
    int64_t threads = execution.max_threads;
    return (int)rt_max(1, rt_min(max_workers, threads > 0 ? threads : rt_get_call_core_count()));
}

rtree_status rt_report_progress(rt_execution execution, const char *phase, int64_t done,
                                int64_t total, rtree_error *err)
{
    if (execution.progress &&
        RT_RUN_CALLBACK(execution.progress(execution.progress_context, phase, done, total)) != 0)
        return rt_set_error(err, RTREE_CANCELLED, "cancelled while %s", phase);
    return RTREE_OK;
}

static double get_monotonic_seconds(void)
{
    struct timespec now = {};
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

struct parallel_loop {
    rt_task_fn task;
    void *context;
    int64_t count;
    rt_inherited_state inherited_state;
    _Atomic int64_t next, done;
    _Atomic int worker_count;
    _Atomic rtree_status status;
};

static void record_first_failure(struct parallel_loop *loop, rtree_status status)
{
    rtree_status expected = RTREE_OK;
    if (status != RTREE_OK)
        atomic_compare_exchange_strong(&loop->status, &expected, status);
}

static bool run_next_task(struct parallel_loop *loop, int worker)
{
    int64_t index = loop->next++;
    if (index >= loop->count || loop->status != RTREE_OK)
        return false;
    record_first_failure(loop, loop->task(loop->context, worker, index));
    loop->done++;
    return true;
}

static void *run_worker(void *argument)
{
    struct parallel_loop *loop = argument;
    int worker = loop->worker_count++;
    rt_call call;
    rt_begin_worker_call(&call, &loop->inherited_state);
    while (run_next_task(loop, worker))
        continue;
    rt_end_call(&call);
    return nullptr;
}

/* Starts up to `thread_count` workers, and returns how many started. A new thread inherits the
 * signal mask, so no signal can reach it before it could block signals itself. */
static int start_workers(struct parallel_loop *loop, pthread_t *threads, int thread_count)
{
    loop->inherited_state = rt_get_inherited_state();
#ifndef _WIN32
    /* These report a fault of the thread itself. Blocking them is undefined, and would bypass the
     * handlers of crash reporters, sanitizers and the runtimes of callbacks. */
    static const int synchronous_signals[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    sigset_t blocked, host_mask;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof synchronous_signals / sizeof *synchronous_signals; i++)
        sigdelset(&blocked, synchronous_signals[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &host_mask);
#endif
    int started_count = 0;
    while (started_count < thread_count &&
           pthread_create(&threads[started_count], nullptr, run_worker, loop) == 0)
        started_count++;
#ifndef _WIN32
    pthread_sigmask(SIG_SETMASK, &host_mask, nullptr);
#endif
    return started_count;
}

rtree_status rt_parallel_for(rt_execution execution, const char *phase, int worker_count,
                             int64_t count, rt_task_fn task, void *context, rtree_error *err)
{
    struct parallel_loop loop = {
        .task = task, .context = context, .count = count, .worker_count = 1};
    pthread_t *threads =
        worker_count > 1 ? malloc((size_t)worker_count * sizeof *threads) : nullptr;
    int started_count = threads ? start_workers(&loop, threads, worker_count - 1) : 0;
    /* A callback may be slow: from Python it waits for the interpreter's lock. */
    const double seconds_between_reports = 0.02;
    bool reports_progress = execution.progress;
    for (double last_report_time = -INFINITY; run_next_task(&loop, 0);) {
        int64_t done = loop.done;
        if (reports_progress && done < count &&
            get_monotonic_seconds() - last_report_time >= seconds_between_reports) {
            record_first_failure(&loop, rt_report_progress(execution, phase, done, count, nullptr));
            last_report_time = get_monotonic_seconds();
        }
    }
    for (int i = 0; i < started_count; i++)
        pthread_join(threads[i], nullptr);
    free(threads);
    if (loop.status != RTREE_OK)
        return rt_set_phase_error(loop.status, phase, err);
    return rt_report_progress(execution, phase, count, count, err);
}
