/* Tests whether a sparse feature predicts a vector, in time proportional to its nonzero values. */
#ifndef RT_NUISANCE_SPARSE_SCORES_H
#define RT_NUISANCE_SPARSE_SCORES_H

#include "data/sparse_columns.h"
#include "nuisance/levels.h"

typedef struct rt_sparse_scores {
    rt_sparse_columns columns;
    const rt_ordered_rows *rows;
    const double *targets; /* target_count x rows->row_count */
    int64_t unit_count;
    double total_weight;
    int32_t *positions;    /* by data row: its index in `rows`, or -1 */
    double *unit_targets;  /* target_count x unit_count weighted sums */
    double *target_totals; /* by target: the sum of its unit sums, and of their squares */
    double *unit_sums;     /* 0 between uses */
} rt_sparse_scores;

/* Borrows `rows` and `targets`. Check the arena for failure. */
rt_sparse_scores rt_sparse_scores_create(const rtree_data *data, const rt_ordered_rows *rows,
                                         int64_t unit_count, const double *targets,
                                         int64_t target_count, rt_arena *arena);

/* Returns the cluster-robust z statistic of the covariance of a target with a sparse feature, or
 * with its absolute deviation from its mean. A missing value counts as 0. */
double rt_compute_sparse_z_statistic(const rt_sparse_scores *scores, int64_t feature,
                                     int64_t target, bool is_absolute);

#endif
