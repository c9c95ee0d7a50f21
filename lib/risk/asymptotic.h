/* Asymptotically optimal widths at one point (Mohlin 2018). Arguments are not checked. */
#ifndef RT_RISK_ASYMPTOTIC_H
#define RT_RISK_ASYMPTOTIC_H

#include <stdint.h>

/* Returns the bandwidth of equation 14, for a local linear fit whose kernel has roughness =
 * integral K^2 and second_moment = integral u^2 K. It is infinite if `curvature`, m'', is 0. */
double rt_compute_optimal_bandwidth(double roughness, double second_moment, double row_count,
                                    double noise, double density, double curvature);

/* Sets `sides` to the lengths that minimise the MSE averaged over a cell. scaled_noise is noise /
 * (row_count * density). `ranges` bounds the sides; if it is nullptr, no entry of `gradient` may be
 * 0. */
void rt_compute_optimal_sides(double scaled_noise, const double *gradient, const double *ranges,
                              int64_t dimensions, double *sides);

#endif
