/* Boosters whose rows are in several blocks. Every block holds the same trees, and the raw values
 * of its own rows. A batch of boosters advances together, so that they share each reduction. */
#ifndef RT_BOOST_BLOCK_RUNS_H
#define RT_BOOST_BLOCK_RUNS_H

#include "boost/booster.h"

static constexpr int32_t RT_MAX_BATCH_RUNS = 2 * RT_MIN_BOOSTER_COUNT;

typedef struct rt_run_batch {
    const rt_boost_problem *problem;
    rt_execution execution;
    int32_t run_count;
    rt_booster_run *runs;
    rt_arena *arenas; /* by run, for its trees */
} rt_run_batch;

/* Does what rt_booster_initialize does, for each run. */
[[nodiscard]] rtree_status rt_initialize_block_runs(const rt_run_batch *batch, bool has_init_model,
                                                    rtree_error *err);

/* Adds one tree to each run, with its element of `params`. The rows of one block select a tree's
 * splits, and those of all blocks estimate its values. */
[[nodiscard]] rtree_status rt_add_block_round(const rt_run_batch *batch,
                                              const rt_round_params *params,
                                              rt_boost_workspace *const *workspaces,
                                              int worker_count, rtree_error *err);

#endif
