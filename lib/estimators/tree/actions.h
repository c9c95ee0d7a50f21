/* The actions of a policy tree, whose outputs are each arm's mean reward minus the control's. */
#ifndef RT_ESTIMATORS_TREE_ACTIONS_H
#define RT_ESTIMATORS_TREE_ACTIONS_H

#include "estimators/tree/tree.h"

bool rt_is_policy_tree(const rtree_tree *tree);
/* Returns the arm with the largest mean reward in `node`. A tie goes to the lower arm. */
int32_t rt_get_node_action(const rtree_tree *tree, int32_t node);
/* Appends the name of `output` of any tree. That of a policy tree is a contrast of two arms. */
void rt_tree_append_output_name(const rtree_tree *tree, int64_t output, rtree_buffer *name);

#endif
