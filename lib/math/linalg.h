/* Small dense linear algebra. Matrices are row-major. No rank test depends on the columns' units.
 */
#ifndef RT_MATH_LINALG_H
#define RT_MATH_LINALG_H

#include <stdint.h>

/* A column is dependent if the columns before it leave less than this fraction of its sum of
 * squares. */
static constexpr double RT_RANK_TOLERANCE = 1e-10;

static inline double rt_dot(const double *a, const double *b, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* The same for long vectors: eight partial sums, in an order that no instruction set changes. */
double rt_dot_long(const double *a, const double *b, int64_t count);

static inline void rt_multiply(double *restrict product, const double *a, const double *b,
                               int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        product[i] = a[i] * b[i];
}

/* y += factor * x */
static inline void rt_add_scaled(double *y, double factor, const double *x, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        y[i] += factor * x[i];
}

/* Replaces the lower triangle of a positive semi-definite matrix by L, with A = L L', and returns
 * the rank. A dependent column is dropped, which leaves 0 on L's diagonal: earlier columns take
 * precedence. */
int64_t rt_cholesky(double *a, int64_t n, double tolerance);
/* Replaces b by the solution of A x = b, in which a dropped column's coefficient is 0. */
void rt_cholesky_solve(const double *factor, int64_t n, double *b);
/* The full inverse of A, with 0 in the rows and columns that were dropped. */
void rt_cholesky_invert(const double *factor, int64_t n, double *inverse);

/* Inverts any square matrix, which it destroys, by Gauss-Jordan elimination with partial pivoting.
 * False if it is singular: a pivot has cancelled to `tolerance` of the terms that made it. `work`
 * has a capacity of n x n. */
bool rt_invert(double *a, int64_t n, double tolerance, double *inverse, double *work);

#endif
