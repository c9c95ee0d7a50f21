/* Restricts the growth of an honest tree to the branches that contain query points.
 *
 * A query follows the splits, except that it takes the other child where its own has no estimation
 * row, as it does in a tree whose empty leaves are pruned. */
#ifndef RT_TREE_BRANCH_FILTER_H
#define RT_TREE_BRANCH_FILTER_H

#include "tree/structure.h"

typedef struct rt_branch_filter rt_branch_filter;

/* Creates a filter in `arena`, for trees that are built on up to row_capacity rows of `features`.
 * It borrows both views. Returns nullptr if an allocation fails. */
[[nodiscard]] rt_branch_filter *rt_branch_filter_create(const rt_feature_view *features,
                                                        const rt_feature_view *queries,
                                                        int64_t row_capacity, rt_arena *arena);

/* Starts a tree. The filter overwrites estimation_rows until rt_branch_filter_end_tree. */
void rt_branch_filter_begin_tree(rt_branch_filter *filter, int32_t *estimation_rows,
                                 int64_t estimation_count);

/* Applies `split` to the node whose rows start at position `begin`, and whose right child starts at
 * `middle`. Sets has_queries[side] for both children. */
void rt_branch_filter_apply_split(rt_branch_filter *filter, const rt_tree_structure *structure,
                                  const rt_split *split, int32_t begin, int32_t middle,
                                  bool has_queries[static 2]);

/* Moves the estimation rows that share a leaf with a query to the front, and returns their count.
 */
int64_t rt_branch_filter_end_tree(rt_branch_filter *filter);

#endif
