/* Converts a score's gradients to the centred, weighted and fixed-point ones that splitters sum. */
#ifndef RT_TREE_GRADIENTS_H
#define RT_TREE_GRADIENTS_H

#include "tree/split/splitter.h"

typedef struct rt_gradient_workspace {
    double *score_scratch;
    double *node_weights; /* the current node's; nullptr if the context has no weights */
} rt_gradient_workspace;

/* The caller checks arena->failed, for both functions. */
rt_gradient_workspace rt_gradient_workspace_create(const rt_split_context *context,
                                                   rt_arena *arena);
rt_gradient_table rt_gradient_table_create(const rt_split_context *context, bool has_doubles,
                                           rt_arena *arena);

/* Writes the gradients of search->node to context->by_position, and sets the sums and child size
 * limits of `search`. Returns whether the node, which satisfies min_split and min_leaf, can be
 * split. It overwrites a few elements past node.end, so compute a left child before its sibling. */
bool rt_compute_node_gradients(const rt_split_context *context,
                               const rt_gradient_workspace *workspace, rt_node_search *search);

#endif
