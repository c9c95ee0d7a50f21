/* Cluster-robust variances of means and ratios, with leverage corrections and effective degrees of
 * freedom. Every array is indexed like rows->row_indices. */
#ifndef RT_SUMMARY_VARIANCE_H
#define RT_SUMMARY_VARIANCE_H

#include "summary/summary.h"

/* At this leverage a sampling unit determines its own fitted value, so its residual does not
 * estimate its variance. */
static constexpr double RT_FULL_LEVERAGE = 0.999;

/* Returns sum(w a) / sum(w b), where w is the row weights, and b is `denominators`, or 1 if that is
 * nullptr. `influence` holds a on entry, and the influence of each row on return. */
double rt_row_set_compute_ratio(const rt_row_set *rows, const double *denominators,
                                double *influence);

/* Returns the covariance of two means whose errors are the sums of `first` and `second`, with the
 * correction that the option `covariance` names. The rows of positive and of negative
 * `noise_scales` are the two sides of a contrast, and a unit's leverage is its larger share of a
 * side's scaled weight. `noise_scales` may be nullptr. Returns NaN, with a warning, at full
 * leverage. */
double rt_summary_compute_covariance(rt_summary *summary, const rt_row_set *rows,
                                     const double *noise_scales, const double *first,
                                     const double *second);

/* Returns the degrees of freedom of an estimate in which the noise of a row is multiplied by its
 * weight and by its element of `noise_scales`, which may be nullptr. */
double rt_summary_compute_degrees_of_freedom(const rt_summary *summary, const rt_row_set *rows,
                                             const double *noise_scales);

/* Estimates the mean of `values`, weighted by the row weights times `densities`, and replaces
 * `values` by the influence of each row. `densities` and `noise_scales` may be nullptr. */
rt_estimate rt_summary_estimate_mean(rt_summary *summary, const rt_row_set *rows,
                                     const double *densities, const double *noise_scales,
                                     double *values);

#endif
