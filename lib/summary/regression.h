/* Weighted least squares with heteroskedasticity-robust and cluster-robust standard errors. */
#ifndef RT_SUMMARY_REGRESSION_H
#define RT_SUMMARY_REGRESSION_H

#include "summary/summary.h"

static constexpr int RT_MAX_TERMS = 1024;

/* `design` is column-major. It and `residuals` are indexed like rows.row_indices. */
typedef struct rt_regression {
    /* Set by rt_regression_init. */
    rt_row_set rows;
    int64_t term_count;
    double *design; /* filled by the caller; rt_regression_factor replaces it by Q, with Q'WQ = I */
    /* Set by rt_regression_factor, where design = Q R. The column of a linearly dependent term is 0
     * in Q and in r_inverse. */
    double *r_inverse; /* row-major */
    int64_t rank;
    /* Set by rt_regression_solve. */
    double *coefficients; /* 0 for a linearly dependent term */
    double *residuals;
    /* Set by rt_regression_compute_covariance. */
    double *covariance;
    double degrees_of_freedom; /* an upper bound on those of each coefficient */
    /* Set by rt_regression_compute_estimate: coefficient = sum(weight * loading * response). */
    double *loadings;
    double *work;
} rt_regression;

/* Allocates the arrays of `fit` in summary->arena, and zeroes the design. */
[[nodiscard]] rtree_status rt_regression_init(rt_summary *summary, const rt_row_set *rows,
                                              int64_t term_count, rt_regression *fit);
void rt_regression_factor(rt_regression *fit);
/* fit->residuals holds the response on entry, and the residuals on return. */
void rt_regression_solve(rt_regression *fit);
/* Computes the sandwich covariance from fit->residuals. It is NaN, with a warning, if undefined. */
void rt_regression_compute_covariance(rt_summary *summary, rt_regression *fit);
/* Factors, solves, and computes the covariance. */
void rt_regression_fit(rt_summary *summary, rt_regression *fit);

static inline double *rt_regression_get_term(const rt_regression *fit, int64_t term)
{
    return fit->design + term * fit->rows.row_count;
}

/* Returns whether `term` is linearly independent of the earlier terms. */
static inline bool rt_regression_is_independent(const rt_regression *fit, int64_t term)
{
    return fit->r_inverse[term * fit->term_count + term] != 0;
}

/* Returns the coefficient of `term`, or NaN if the term is linearly dependent. */
rt_estimate rt_regression_compute_estimate(const rt_summary *summary, rt_regression *fit,
                                           int64_t term);

/* Returns values' covariance^-1 values over a maximal linearly independent subset of `values`,
 * whose size it writes to `rank`. Overwrites `covariance`. `work` has capacity `value_count`. */
double rt_compute_wald_statistic(const double *values, double *covariance, int64_t value_count,
                                 double *work, int64_t *rank);

#endif
