/* The exact search for the first split of a policy tree. */
#ifndef RT_POLICY_SEARCH_H
#define RT_POLICY_SEARCH_H

#include "policy/problem.h"

/* The first split of a tree, and the loss of the whole tree. */
typedef struct rt_policy_split {
    double loss;
    int32_t ordering_index; /* -1 if the tree is one leaf */
    int32_t left_row_count; /* the rows of the lowest bins, which form one child */
} rt_policy_split;

/* Finds the tree of least loss with at most `depth` levels of splits, from 1 to
 * RT_MAX_SEARCH_DEPTH. Ties go to the lower depth, then to the lower ordering_index and
 * left_row_count, so the result does not depend on the thread count. Unless the tree is a leaf,
 * writes the problem's rows to sorted_rows in the order of the split's bins. */
[[nodiscard]] rtree_status rt_search_policy_split(const rt_policy_problem *problem, int depth,
                                                  rt_execution execution, rt_policy_split *split,
                                                  int32_t *sorted_rows, rtree_error *err);

/* Returns the steps of that search if no bound excludes a split. */
double rt_count_search_steps(const rt_policy_problem *problem, int depth);

#endif
