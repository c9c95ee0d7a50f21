/* A parallel loop with progress and cancellation. No thread outlives it. */
#ifndef RT_BASE_PARALLEL_H
#define RT_BASE_PARALLEL_H

#include "base/error.h"

/* The settings of one call that affect how it runs, but not its result. */
typedef struct rt_execution {
    int64_t max_threads;        /* 0 for as many as the process may use */
    rtree_progress_fn progress; /* or nullptr */
    void *progress_context;
} rt_execution;

/* Returns the worker count, at least 1, for `task_count` tasks that take about `nanoseconds` in
 * total. */
int rt_choose_worker_count(rt_execution execution, int64_t task_count, double nanoseconds);

/* `worker` is below the count given to the loop, and no two tasks with one worker overlap. */
typedef rtree_status (*rt_task_fn)(void *context, int worker, int64_t index);

/* Runs the task for each index below `count`, and stops at the first failure, whose status gives
 * the message. The calling thread is worker 0, and reports progress between its tasks. If a thread
 * cannot start, the other workers run its tasks. */
[[nodiscard]] rtree_status rt_parallel_for(rt_execution execution, const char *phase,
                                           int worker_count, int64_t count, rt_task_fn task,
                                           void *context, rtree_error *err);

/* Reports progress from the calling thread, outside a loop. */
[[nodiscard]] rtree_status rt_report_progress(rt_execution execution, const char *phase,
                                              int64_t done, int64_t total, rtree_error *err);

#endif
