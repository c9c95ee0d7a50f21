/* Reductions over the row blocks of a distributed fit.
 *
 * Every block runs the same fit on its own rows, and must make the same sequence of these calls
 * with the same counts. A branch that changes that sequence may therefore depend only on their
 * results. Call them from the calling thread. With a nullptr `collective`, there is one block and
 * the values stay as they are. */
#ifndef RT_BASE_COLLECTIVE_H
#define RT_BASE_COLLECTIVE_H

#include "base/error.h"

typedef struct rt_collective {
    int64_t block_index, block_count;
    rtree_sum_fn sum;
    void *context;
} rt_collective;

/* Each replaces values[i] by its sum, mean or maximum over the blocks. */
[[nodiscard]] rtree_status rt_collective_sum(const rt_collective *collective, double *values,
                                             int64_t count, rtree_error *err);
[[nodiscard]] rtree_status rt_collective_average(const rt_collective *collective, double *values,
                                                 int64_t count, rtree_error *err);
[[nodiscard]] rtree_status rt_collective_maximize(const rt_collective *collective, double *values,
                                                  int64_t count, rtree_error *err);

/* Sets `flag` if any block has set it. */
[[nodiscard]] rtree_status rt_collective_any(const rt_collective *collective, bool *flag,
                                             rtree_error *err);

/* Returns whether this block does task `task_index` of some tasks that the blocks divide. */
static inline bool rt_collective_owns_task(const rt_collective *collective, int64_t task_index)
{
    return !collective || task_index % collective->block_count == collective->block_index;
}

#endif
