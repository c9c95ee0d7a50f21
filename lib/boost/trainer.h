/* Trains the boosters of a forest as a plan prescribes. */
#ifndef RT_BOOST_TRAINER_H
#define RT_BOOST_TRAINER_H

#include "boost/plan.h"

/* One thread's workspace. */
typedef struct rt_booster_trainer rt_booster_trainer;

/* Creates a trainer in `arena` that borrows `plan`. Returns nullptr on failure. */
rt_booster_trainer *rt_booster_trainer_create(const rt_boost_plan *plan, rt_arena *arena);

/* Writes the trees of booster `number` to `trees`, which holds forest->trees_per_estimator zeroed
 * elements, and allocates them in `arena`. An unused tree stays zeroed. A booster that early
 * stopping already grew is truncated or continued. Check the arena for failure. */
void rt_train_booster(rt_booster_trainer *trainer, const rtree_forest *forest, int64_t number,
                      rt_arena *arena, rt_forest_tree *trees);

/* Returns the parameters of one round of booster `number`. */
rt_round_params rt_get_planned_round_params(const rt_boost_plan *plan, int64_t number,
                                            int32_t round);

#endif
