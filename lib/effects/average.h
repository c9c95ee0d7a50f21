/* The average effect over a target population. */
#ifndef RT_EFFECTS_AVERAGE_H
#define RT_EFFECTS_AVERAGE_H

#include "effects/analysis.h"

/* An average effect, and the workspace that estimates it. The arrays are indexed like
 * rows->row_indices. */
typedef struct rt_average {
    rt_estimate estimate;
    double *influence;
    double *densities;    /* each row's weight in the target population */
    double *noise_scales; /* the multiplier of each row's outcome residual */
    /* With an instrument, the effect solves mean(moments - effect * moment_slopes) = 0. */
    bool has_moments;
    double *moments, *moment_slopes;
} rt_average;

/* Loads the inputs of rt_analysis_estimate_average, and allocates the arrays of `average`. */
[[nodiscard]] rtree_status rt_analysis_prepare_average(rt_analysis *analysis, rt_average *average);
/* Estimates the average of `output` over the target population within `rows`, which must have
 * passed rt_analysis_check_overlap. Removes the rows without an estimate from `rows`. */
[[nodiscard]] rtree_status rt_analysis_estimate_average(rt_analysis *analysis, rt_row_set *rows,
                                                        int64_t output, rt_average *average);

#endif
