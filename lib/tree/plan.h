/* Assigns each feature to a splitter by a cost model, and creates the splitters. */
#ifndef RT_TREE_PLAN_H
#define RT_TREE_PLAN_H

#include "tree/feature_sampler.h"
#include "tree/split/splitter.h"

/* Sets context->plan, from the rest of `context`. The caller checks arena->failed. */
void rt_split_plan_init(rt_split_context *context, const rt_feature_sampler *sampler,
                        rt_arena *arena);
/* Replans after `sampler` changes, within the capacity of the splitters that the first plan
 * enabled. The eligible features are a subset of those of the first plan. */
void rt_split_plan_update(rt_split_context *context, const rt_feature_sampler *sampler);
/* Creates the splitter `id`. The caller checks arena->failed. */
rt_splitter *rt_splitter_create(rt_splitter_id id, const rt_split_context *context,
                                rt_arena *arena);

#endif
