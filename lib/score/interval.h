/* Confidence intervals and estimates that respect the domains of a score's outputs. */
#ifndef RT_SCORE_INTERVAL_H
#define RT_SCORE_INTERVAL_H

#include "score/score.h"

/* What an interval needs besides the estimate and its standard error. */
typedef struct rt_interval_params {
    double critical_value; /* of Student's t */
    /* The largest event rate per row under which observing no event is still plausible. */
    double max_unobserved_rate;
} rt_interval_params;

/* `sample_size` is the effective number of independent rows behind the estimate. The intervals are
 * NaN unless degrees_of_freedom > 0. */
rt_interval_params rt_make_interval_params(double confidence, double degrees_of_freedom,
                                           double sample_size);

/* Fails if `x` has rows and `lower` or `upper` is nullptr, or both are the same array. */
[[nodiscard]] rtree_status rt_check_interval_buffers(const rtree_matrix *x, const double *lower,
                                                     const double *upper, rtree_error *err);

/* Converts one row in place: on entry `lower` holds its output_count estimates, and `upper` their
 * standard errors. */
void rt_score_convert_to_intervals(const rt_score *score, rt_interval_params params, double *lower,
                                   double *upper);

/* Moves the output_count estimates of one row into their domains, and restores the constraint
 * between them. Weighted means need no call, but local polynomials do. */
void rt_score_constrain_estimates(const rt_score *score, double *estimates);

#endif
