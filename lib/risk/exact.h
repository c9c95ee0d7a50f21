/* Exact error of cell means under a known distribution (Mohlin 2018, lemmas 1 to 3 and 5). */
#ifndef RT_RISK_EXACT_H
#define RT_RISK_EXACT_H

#include "base/error.h"

/* The columns of a matrix of cell moments. */
enum : int {
    RT_CELL_PROBABILITY,
    RT_CELL_MEAN,
    RT_CELL_VARIANCE,
    RT_CELL_NOISE,
    RT_MOMENT_COLUMN_COUNT
};

/* Returns the sum over r >= 1 of P(N = r) / r, for N binomial(n, p). */
double rt_compute_inverse_binomial_moment(int64_t n, double p);

/* Fails unless `total`, the sum of the cell probabilities, is within max(tolerance, 1e-6) of 1. */
[[nodiscard]] rtree_status rt_check_total_probability(double total, double tolerance,
                                                      rtree_error *err);

#endif
