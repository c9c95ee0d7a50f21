/* Weighted quantiles of the rows of a summary. */
#ifndef RT_SUMMARY_QUANTILES_H
#define RT_SUMMARY_QUANTILES_H

#include "summary/summary.h"

/* Writes the lower quantiles of `values`, which is indexed like rows->row_indices, at ascending
 * `probabilities`. */
[[nodiscard]] rtree_status rt_summary_compute_quantiles(rt_summary *summary, const rt_row_set *rows,
                                                        const double *values,
                                                        const double *probabilities,
                                                        int64_t probability_count,
                                                        double *quantiles);

/* Returns the index of the first of `count` ascending `values` above `bound`, or `count`. */
int64_t rt_find_upper_bound(const double *values, int64_t count, double bound);

#endif
