/* The asymptotically optimal partition (Mohlin 2018, theorem 1), built from a pilot fit. */
#ifndef RT_ESTIMATORS_TREE_OPTIMAL_H
#define RT_ESTIMATORS_TREE_OPTIMAL_H

#include "estimators/tree/fit_context.h"

static constexpr int RT_MAX_PILOT_FEATURES = 4;

/* Rows mapped into the unit cube by replacing each feature with its scaled rank. */
typedef struct rt_ranked_rows {
    int64_t row_count, feature_count;
    double *scaled_ranks;     /* row_count x feature_count */
    double *outcome, *weight; /* the outcome is scaled to lie from -1 to 1 */
} rt_ranked_rows;

/* Returns the number of bins per feature in the pilot fit. */
int64_t rt_count_pilot_bins(int64_t row_count, int64_t feature_count);
/* Sets `rates`, row_count x feature_count, to 1 / (the optimal side length), limited so that the
 * expected row count of a cell is at least min_leaf. The workspace is allocated in `arena`. */
[[nodiscard]] rtree_status rt_estimate_cut_rates(const rt_ranked_rows *rows, int64_t min_leaf,
                                                 rt_execution execution, rt_arena *arena,
                                                 double *rates, rtree_error *err);

/* Builds the tree for partition=optimal from `rows`, and allocates `structure` in `arena`. */
[[nodiscard]] rtree_status rt_build_optimal_partition(const rt_tree_fit_context *context,
                                                      rt_row_list rows, rt_arena *arena,
                                                      rt_tree_structure *structure);

#endif
