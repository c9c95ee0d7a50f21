/* The monomials of a local polynomial, lowest degree first. */
#ifndef RT_ESTIMATORS_KERNEL_BASIS_H
#define RT_ESTIMATORS_KERNEL_BASIS_H

#include "estimators/kernel/points.h"

[[nodiscard]] rtree_status rt_basis_create(const rt_points *points, int64_t degree,
                                           rt_polynomial_basis *basis, rtree_error *err);
/* Writes the value of each term at `offsets` to `values`. */
void rt_basis_evaluate(const rt_polynomial_basis *basis, const double *offsets, double *values);
/* Given the derivatives of order `order - 1` along `feature` in `lower`, writes those of order
 * `order` to `higher`. */
void rt_basis_differentiate(const rt_polynomial_basis *basis, const double *offsets,
                            int64_t feature, int64_t order, const double *lower, double *higher);
/* Returns the index of the term that is `feature` raised to `power`, or 0 if there is none. */
int64_t rt_basis_find_power(const rt_polynomial_basis *basis, int64_t feature, int64_t power);

#endif
