/* Training of the composite models of score/composite.h. */
#ifndef RT_TRAIN_COMPOSITE_H
#define RT_TRAIN_COMPOSITE_H

#include "train/boosting_setup.h"
#include "train/driver.h"

/* Prepares setup->problem for setup->objective, and selects setup->plan. */
typedef rtree_status (*rt_create_plan_fn)(const rt_train_context *context, const uint8_t *row_arms,
                                          rt_arena *arena, rt_boosting_setup *setup,
                                          rtree_error *err);

/* Fits the components, and sets the link constants of context->score. setup->objective and
 * setup->plan then describe the joined boosters, but cannot train them. */
[[nodiscard]] rtree_status rt_composite_setup_create(rt_train_context *context,
                                                     const rt_objective_data *data,
                                                     rt_create_plan_fn create_plan,
                                                     rt_boosting_setup *setup, rtree_error *err);

/* One thread's workspace. */
typedef struct rt_composite_trainer rt_composite_trainer;

/* Creates a trainer in `arena` that borrows `setup`. Check the arena for failure. */
rt_composite_trainer *rt_composite_trainer_create(const rt_boosting_setup *setup, rt_arena *arena);

/* Like rt_train_booster. Check task->tree_arena for failure. */
void rt_train_composite_booster(rt_composite_trainer *trainer, const rtree_forest *forest,
                                const rt_estimator_task *task);

#endif
