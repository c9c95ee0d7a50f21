/* The tree handle. */
#ifndef RT_ESTIMATORS_TREE_TREE_H
#define RT_ESTIMATORS_TREE_TREE_H

#include "estimators/tree/greedy.h"
#include "score/interval.h"

struct rtree_tree {
    rt_arena arena;
    const rtree_options *options;
    rtree_schema schema;
    rt_score score;
    /* The tree structure. The rows and their leaves are set only if rt_tree_stores_rows(&score). */
    rt_leaf_assignment assignment;
    const int32_t *unit_of_row; /* set with the stored rows; nullptr without clusters */
    rt_node_estimates nodes;
    bool honest; /* the rows that estimate the leaves did not select the splits */
};

/* Whether a tree stores its training rows. A score without moments needs them to solve again with
 * prediction options, such as other quantiles. */
static inline bool rt_tree_stores_rows(const rt_score *score)
{
    return score->moment_count == 0;
}

/* Whether `options` may change what the score estimates, so that the nodes must be solved again. */
bool rt_tree_needs_reestimation(const rtree_tree *tree, const rtree_options *options);
/* Fails if `tree` was fitted with shrink=1, which rules out confidence intervals. */
[[nodiscard]] rtree_status rt_tree_require_unshrunk(const rtree_tree *tree, rtree_error *err);
rt_interval_params rt_make_leaf_interval_params(const rtree_tree *tree, int64_t leaf,
                                                double confidence);

/* Fails if `params` conflict with each other, with the score or with `data`. */
[[nodiscard]] rtree_status rt_check_tree_options(const rtree_data *data,
                                                 const rt_single_tree_params *params,
                                                 rtree_error *err);
/* Fails if the estimated peak memory exceeds max_memory. leaf_count is that of a caller-supplied
 * partition, or else 0. */
[[nodiscard]] rtree_status rt_check_tree_memory(const rtree_data *data,
                                                const rt_single_tree_params *params,
                                                int64_t leaf_count, rtree_error *err);
/* Selects the rows that determine the splits and the rows that estimate the leaves. Without
 * honesty, both are all rows. */
[[nodiscard]] rtree_status rt_select_honest_rows(rt_tree_fit_context *context,
                                                 rt_row_list *splitting_rows,
                                                 rt_row_list *estimation_rows);
/* Creates the handle for `selected`, with its nodes estimated from `rows`. */
[[nodiscard]] rtree_status rt_single_tree_create(const rt_tree_fit_context *context,
                                                 const rt_selected_tree *selected, rt_row_list rows,
                                                 bool honest, rtree_tree **out);
/* Returns each node's parent (-1 for the root), allocated in `arena`, or nullptr if out of memory.
 */
int32_t *rt_find_node_parents(const rt_tree_structure *structure, rt_arena *arena);

#endif
