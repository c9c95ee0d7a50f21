/* Builds the splits of a policy tree. */
#ifndef RT_POLICY_BUILDER_H
#define RT_POLICY_BUILDER_H

#include "policy/problem.h"
#include "tree/leaf_assignment.h"

/* Fails if tree_count trees of `rows` would exceed max_search_steps. */
[[nodiscard]] rtree_status rt_check_policy_limits(const rt_policy_data *data,
                                                  const rt_policy_params *params, rt_row_list rows,
                                                  int64_t tree_count, rtree_error *err);

/* Builds `structure` in `arena`. Each node takes the first split of the best subtree of up to
 * params->search_depth levels, so the tree is optimal if search_depth equals max_depth. */
[[nodiscard]] rtree_status rt_build_policy_tree(const rt_policy_data *data,
                                                const rt_policy_params *params, rt_row_list rows,
                                                rt_arena *arena, rt_tree_structure *structure,
                                                rtree_error *err);

#endif
