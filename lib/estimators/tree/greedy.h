/* Grows a greedy tree and selects a subtree. Every pruning method assigns each split a net gain,
 * its gain minus a penalty, and keeps the subtree with the largest total net gain. */
#ifndef RT_ESTIMATORS_TREE_GREEDY_H
#define RT_ESTIMATORS_TREE_GREEDY_H

#include "estimators/tree/node_estimates.h"
#include "tree/builder.h"

/* A tree before pruning, with the leaf of each training row. */
typedef struct rt_unpruned_tree {
    rt_leaf_assignment assignment;
    rt_tree_params tree_params;
    /* By split. Only differences of begin, middle and end are valid: the rows are not kept. */
    const rt_split_record *records;
} rt_unpruned_tree;

rt_tree_params rt_get_single_tree_limits(const rt_single_tree_params *params,
                                         int64_t feature_count);
[[nodiscard]] rtree_status rt_grow_unpruned_tree(const rt_tree_fit_context *context,
                                                 rt_tree_params tree_params, rt_row_list rows,
                                                 rt_arena *arena, rt_unpruned_tree *unpruned);

/* Restricts a subtree's leaves to the nodes with min_weight <= weight[node] <= max_weight. */
typedef struct rt_leaf_weight_bounds {
    const double *weight;
    double min_weight, max_weight;
} rt_leaf_weight_bounds;

/* Sets `actions`, by split, to select the subtree of the largest total net_gain, and returns its
 * leaf count. A tie prunes. best_gain has one element per node; on return best_gain[0] is that
 * total, or -infinity if no subtree satisfies weight_bounds, which may be nullptr. */
int64_t rt_find_best_subtree(const rt_tree_structure *structure, const double *net_gain,
                             const rt_leaf_weight_bounds *weight_bounds, double *best_gain,
                             uint8_t *actions);

/* Sets net_gain, by split, for prune=adjusted_sise. Unless shrink_factor is nullptr, also sets it,
 * by split, to the fraction of the difference between child and parent that shrink=1 keeps. */
[[nodiscard]] rtree_status rt_compute_adjusted_net_gains(const rt_tree_fit_context *context,
                                                         const rt_unpruned_tree *unpruned,
                                                         double *net_gain, double *shrink_factor);
/* Raises net_gain and shrink_factor in each branch that is better left unpruned, given the noise
 * variance among rows with identical features. */
[[nodiscard]] rtree_status rt_cap_replicate_penalties(const rt_tree_fit_context *context,
                                                      const rt_unpruned_tree *unpruned,
                                                      double *net_gain, double *shrink_factor);
/* Sets net_gain for cost-complexity pruning, with leaf_penalty or a cross-validated penalty. */
[[nodiscard]] rtree_status rt_compute_cost_complexity_net_gains(const rt_tree_fit_context *context,
                                                                const rt_unpruned_tree *unpruned,
                                                                double *net_gain);

typedef struct rt_selected_tree {
    rt_tree_structure structure;
    const double *shrink_factor; /* by split; nullptr with shrink=0 */
} rt_selected_tree;

/* Grows a greedy tree on `rows` and prunes it. The result is allocated in `arena`. */
[[nodiscard]] rtree_status rt_select_greedy_tree(const rt_tree_fit_context *context,
                                                 rt_row_list rows, rt_arena *arena,
                                                 rt_selected_tree *selected);
/* Applies one rt_prune_action per split to `selected`. The new arrays are allocated in `arena`. */
[[nodiscard]] rtree_status rt_prune_selected_tree(rt_selected_tree *selected,
                                                  const uint8_t *actions, rt_arena *arena,
                                                  rtree_error *err);

#endif
