/* Trains the boosters of a plan whose rows are in several blocks. */
#ifndef RT_BOOST_BLOCK_TRAINER_H
#define RT_BOOST_BLOCK_TRAINER_H

#include "boost/plan_types.h"

/* Sets plan->block_runs to the first booster_count boosters, in `arena`. rt_train_booster then only
 * copies them. */
[[nodiscard]] rtree_status rt_train_block_boosters(rt_boost_plan *plan, const rt_sampling *sampling,
                                                   int64_t booster_count, rt_execution execution,
                                                   rt_arena *arena, rtree_error *err);

#endif
