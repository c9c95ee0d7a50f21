/* The leaf of each of a set of rows, and iteration over the rows of every node. Tree structures
 * here are in preorder, as rt_tree_structure_prune writes them. */
#ifndef RT_TREE_LEAF_ASSIGNMENT_H
#define RT_TREE_LEAF_ASSIGNMENT_H

#include "tree/structure.h"

/* Sets first_leaves[node] to the index of the leftmost leaf below each node. */
void rt_find_first_leaves(const rt_tree_structure *structure, int32_t *first_leaves);

/* Distinct rows of positive weight, in the score's `order` if it has one. */
typedef struct rt_row_list {
    const int32_t *indices;
    int64_t count;
} rt_row_list;

typedef struct rt_leaf_assignment {
    rt_tree_structure structure;
    rt_row_list rows;
    const int32_t *leaf_indices; /* by position in `rows` */
} rt_leaf_assignment;

/* goes_right[i] is the side of the i-th of `rows` at a split. It is nullptr at a leaf. */
typedef rtree_status (*rt_node_visitor_fn)(void *context, int32_t node, rt_row_list rows,
                                           const uint8_t *goes_right);

/* Calls `visitor` for each node in index order, with its rows in the order of assignment->rows. */
[[nodiscard]] rtree_status rt_visit_nodes(const rt_leaf_assignment *assignment,
                                          rt_node_visitor_fn visitor, void *context,
                                          rtree_error *err);

/* Calls rt_tree_structure_prune, allocating `target` and the index arrays in `arena`. If `actions`
 * is nullptr, only reorders. new_leaf_indices and old_split_indices may be nullptr. */
[[nodiscard]] rtree_status rt_tree_structure_rewrite(const rt_tree_structure *source,
                                                     const uint8_t *actions, rt_arena *arena,
                                                     rt_tree_structure *target,
                                                     int32_t **new_leaf_indices,
                                                     int32_t **old_split_indices, rtree_error *err);

#endif
