/* Finds the best single split of each prefix and each suffix of a sorted list of rows. */
#ifndef RT_POLICY_SWEEP_H
#define RT_POLICY_SWEEP_H

#include "policy/problem.h"

/* The least loss of a subtree. `bound` ignores min_leaf, so it never decreases as rows are added.
 */
typedef struct rt_subtree_loss {
    double loss, bound;
} rt_subtree_loss;

/* Rows sorted by an ordering. A group is the rows of one bin that is not empty. */
typedef struct rt_sorted_rows {
    int32_t row_count, group_count;
    int32_t *rows;
    int32_t *group_ends; /* exclusive indices into `rows` */
} rt_sorted_rows;

/* The buffers of one thread. */
typedef struct rt_sweep_workspace {
    const rt_policy_problem *problem;
    rt_sorted_rows sorted;
    /* By group but the last, then by side: the best subtree of depth 1 on the rows up to the end of
     * that group (side 0), and on the later rows (side 1). */
    rt_subtree_loss (*child_losses)[2];
    int32_t *bins;                /* by index into sorted.rows */
    int32_t *bin_row_counts;      /* by bin */
    double *bin_losses;           /* bins x arms */
    struct rt_prefix_node *nodes; /* a segment tree over the bins */
} rt_sweep_workspace;

/* The caller checks arena->failed. */
rt_sweep_workspace rt_sweep_workspace_create(const rt_policy_problem *problem, rt_arena *arena);

/* Writes `rows` to `sorted` in the order of their bins. Uses workspace->bin_row_counts. */
void rt_sort_rows_by_bin(rt_sweep_workspace *workspace, const rt_ordering *ordering,
                         const int32_t *rows, int32_t row_count, rt_sorted_rows *sorted);

/* Returns the least loss of one leaf that holds `rows`. */
double rt_compute_leaf_loss(const rt_policy_problem *problem, const int32_t *rows,
                            int32_t row_count);

/* Returns the least loss of at most one split of `rows` on `ordering`. Sets *left_row_count to the
 * size of the first child, or to 0 if no split is better than a leaf. */
double rt_find_best_single_split(rt_sweep_workspace *workspace, const rt_ordering *ordering,
                                 const int32_t *rows, int32_t row_count, int32_t *left_row_count);

/* Sets workspace->child_losses for workspace->sorted, over the splits of all orderings. */
void rt_sweep_children(rt_sweep_workspace *workspace);

/* Returns the steps that rt_sweep_children takes for one ordering with bin_count bins. A step is
 * the update of one segment tree node, or of one arm in one bin. */
double rt_count_sweep_steps(int32_t arm_count, int32_t row_count, int32_t group_count,
                            int32_t bin_count);

#endif
