/* The exact split criterion, Delta I = n_L n_R / n |theta_L - theta_R|^2, with the score solved in
 * each child. A cut costs two solves, and for a score without moments a pass over the node too. */
#ifndef RT_TREE_SPLIT_COMMON_EXACT_CRITERION_H
#define RT_TREE_SPLIT_COMMON_EXACT_CRITERION_H

#include "tree/split/splitter.h"

typedef struct rt_exact_criterion rt_exact_criterion;

/* The caller checks arena->failed. */
rt_exact_criterion *rt_exact_criterion_create(const rt_split_context *context, rt_arena *arena);
/* Puts all the rows of `node` in the right child. */
void rt_exact_criterion_reset(rt_exact_criterion *criterion, const rt_open_node *node);
void rt_exact_criterion_move_left(rt_exact_criterion *criterion, int32_t row);
/* Returns Delta I for the current children, or 0 if the score is undefined in either. */
double rt_exact_criterion_compute_gain(rt_exact_criterion *criterion, const rt_open_node *node);

#endif
