/* The estimates at every node of a tree. */
#ifndef RT_ESTIMATORS_TREE_NODE_ESTIMATES_H
#define RT_ESTIMATORS_TREE_NODE_ESTIMATES_H

#include "estimators/tree/fit_context.h"

typedef struct rt_node_estimates {
    int64_t node_count, output_count;
    int32_t *row_counts;
    double *weight;
    double *bessel_factor; /* 1 - 1 / (the effective row count, or cluster count) */
    /* RTREE_REASON_TOO_FEW_ROWS where only the standard errors are NaN. */
    rtree_reason *reason;
    /* node_count x output_count. `variance` is that of the outcome; nullptr unless score=mean. */
    double *estimate, *std_error, *variance;
    double sise; /* NaN unless score=mean, output_count is 1 and every leaf has two rows */
} rt_node_estimates;

/* The inputs of rt_estimate_nodes. */
typedef struct rt_estimation_inputs {
    const rt_score *score;
    const double *outcome;      /* the uncentred outcome for score=mean; otherwise nullptr */
    const int32_t *unit_of_row; /* by row; nullptr if rows are independent */
    int64_t unit_count;
    bool estimates_only; /* leaves std_error unset */
} rt_estimation_inputs;

/* Returns the inputs for `context`. estimates_only skips standard errors, and so ignores clusters.
 */
rt_estimation_inputs rt_get_estimation_inputs(const rt_tree_fit_context *context,
                                              bool estimates_only);

/* Solves the score in each node, and allocates `nodes` in `arena`. An empty node gets the root's
 * estimate. */
[[nodiscard]] rtree_status rt_estimate_nodes(rt_estimation_inputs inputs,
                                             const rt_leaf_assignment *assignment, rt_arena *arena,
                                             rt_node_estimates *nodes, rtree_error *err);

/* Makes the standard errors NaN in every node but the root, which no split selected. For a tree
 * whose splits were selected on its estimation rows, where they would be too small. */
void rt_withhold_std_errors(rt_node_estimates *nodes);

/* Whether the estimate is defined. Its standard error may still be NaN. */
static inline bool rt_is_estimate_defined(rtree_reason reason)
{
    return reason == RTREE_REASON_NONE || reason == RTREE_REASON_TOO_FEW_ROWS ||
           reason == RTREE_REASON_TOO_FEW_TREES;
}

/* Estimates `nodes`, using the parent's estimate where a node has no solution, and sets *losses to
 * the weighted sum of the score's loss in each node. Both are allocated in `arena`. */
[[nodiscard]] rtree_status rt_compute_node_losses(const rt_tree_fit_context *context,
                                                  const rt_leaf_assignment *assignment,
                                                  rt_arena *arena, rt_node_estimates *nodes,
                                                  double **losses);

#endif
