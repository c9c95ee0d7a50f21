/* A QR least-squares solver, as a reference that is independent of the library's Cholesky. */
#ifndef TESTS_SUPPORT_LEAST_SQUARES_H
#define TESTS_SUPPORT_LEAST_SQUARES_H

#include <stdint.h>

/* Least squares by Givens rotations, a row at a time, for designs too ill-conditioned for their
 * cross-products. `factor` is n x n and starts as zeros; `row` is destroyed. The factor is that of
 * rt_cholesky for the sum of row row'. With the response as the last column, the last diagonal
 * entry is the root of the residual sum of squares. */
void rt_qr_add_row(double *factor, int64_t n, double *row);
/* Drops the dependent columns among the first n - 1, regresses the last column on the others, and
 * returns their rank. `coefficients` has a capacity of n, and receives n - 1 values. */
int64_t rt_qr_solve(double *factor, int64_t n, double tolerance, double *coefficients);

#endif
