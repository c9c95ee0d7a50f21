/* The growth limits of a forest's trees. */
#ifndef RT_FOREST_TREE_PARAMS_H
#define RT_FOREST_TREE_PARAMS_H

#include "forest/sampling.h"
#include "tree/builder.h"

/* Validates `params` against `feature_count` and resolves the defaults of a random forest. With a
 * nullptr `score`, min_leaf ignores the score's default. */
[[nodiscard]] rtree_status
rt_forest_resolve_tree_params(const rt_forest_params *params, const rt_score *score,
                              int64_t feature_count, rt_tree_params *tree_params, rtree_error *err);

/* Writes, for each feature, the probability that it is a split candidate at a node. */
void rt_compute_feature_probabilities(const rt_tree_params *tree_params, int64_t feature_count,
                                      double *probabilities);

/* The min_leaf that a boosted forest was trained with. Model format 1 had a default of up to 3. */
static inline int64_t rt_get_boosting_min_leaf(const rt_forest_params *params,
                                               const rt_sampling *sampling)
{
    return params->has_min_leaf || sampling->is_paired
               ? params->min_leaf
               : rt_min(3, rt_max(1, sampling->unit_count / 16));
}

#endif
