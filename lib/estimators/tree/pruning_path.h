/* The cost-complexity path of a tree (Breiman, Friedman, Olshen and Stone 1984, chapter 3).
 * Penalties and errors are per unit of weight, so that they compare between sample sizes. */
#ifndef RT_ESTIMATORS_TREE_PRUNING_PATH_H
#define RT_ESTIMATORS_TREE_PRUNING_PATH_H

#include "estimators/tree/greedy.h"

typedef struct rt_pruning_path {
    rt_node_estimates nodes;
    double *loss;             /* by node */
    double *critical_penalty; /* by split: the least penalty that prunes it; at most its parent's */
    /* Step i is the subtree for penalties from penalty[i] up to penalty[i - 1]. The last is 0. */
    int64_t step_count;
    double *penalty, *leaf_counts, *train_error;
} rt_pruning_path;

[[nodiscard]] rtree_status rt_pruning_path_compute(const rt_tree_fit_context *context,
                                                   const rt_leaf_assignment *assignment,
                                                   rt_arena *arena, rt_pruning_path *path);

#endif
