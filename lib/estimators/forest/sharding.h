/* Division of a forest into shards, which separate processes train. */
#ifndef RT_ESTIMATORS_FOREST_SHARDING_H
#define RT_ESTIMATORS_FOREST_SHARDING_H

#include "train/context.h"

/* The groups of the shard that `params` selects, in a forest of params->estimator_count base
 * estimators. */
[[nodiscard]] rtree_status rt_get_shard_range(const rt_forest_params *params, int64_t group_size,
                                              int64_t *first_group, int64_t *group_count,
                                              rtree_error *err);

/* Replaces shard and shards in the context's options by the equivalent first_tree and tree_count.
 */
[[nodiscard]] rtree_status rt_resolve_shard(rt_train_context *context, rtree_error *err);

#endif
