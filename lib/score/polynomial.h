/* Local polynomial regression: weighted least squares over the neighbours, with a ridge penalty on
 * the slopes. Every score with `supports_polynomial` solves one or more such systems. */
#ifndef RT_SCORE_POLYNOMIAL_H
#define RT_SCORE_POLYNOMIAL_H

#include "score/score.h"

/* Feature t * regressor_count + k is term t times regressor k. Term 0 and regressor 0 are the
 * constant 1; the other regressors are the treatments. Terms are centred at `origin`, a neighbour
 * of nearly maximal weight, so the normal equations stay well conditioned for a distant query. */
typedef struct rt_polynomial {
    const rt_neighbours *neighbours;
    int64_t row_count, regressor_count, coefficient_count;
    const double *origin;
    double *features;   /* coefficient_count x row_count, so that loops over rows vectorise */
    double *gram;       /* coefficient_count x coefficient_count */
    double *row_buffer; /* row_count; any function below may overwrite it */
} rt_polynomial;

/* Returns the number of doubles that rt_polynomial_create takes from `scratch`. */
int64_t rt_polynomial_get_scratch_size(const rt_score *score, int64_t row_count,
                                       int64_t term_count);
/* Builds the features. The treatments are the columns of score->values after the outcomes. */
rt_polynomial rt_polynomial_create(const rt_score *score, const rt_neighbours *neighbours,
                                   double **scratch);

/* Factorises the normal equations under `weights`. A term that is collinear with earlier terms gets
 * slope 0. Returns false if the intercept or a treatment is collinear. */
bool rt_polynomial_factorize(const rt_polynomial *fit, const double *weights, double ridge_penalty);
/* Writes the value at each neighbour of the polynomial with `coefficients`. */
void rt_polynomial_evaluate(const rt_polynomial *fit, const double *coefficients, double *values);
/* Writes the dot product of each feature with `values`, which has row_count elements. */
void rt_polynomial_multiply_transposed(const rt_polynomial *fit, const double *values,
                                       double *products);
/* Writes the coefficient of `regressor` at the query point, then its slopes, `stride` apart. */
void rt_polynomial_write_estimates(const rt_polynomial *fit, const double *coefficients,
                                   int64_t regressor, double *theta, int64_t stride);
/* Writes each neighbour's influence on the coefficient of `regressor`, `stride` apart. Requires
 * rt_polynomial_factorize. `work` needs a capacity of coefficient_count. */
void rt_polynomial_write_influences(const rt_polynomial *fit, int64_t regressor, const double *psi,
                                    double *influence, int64_t stride, double *work);

/* Regresses the outcomes by least squares, in the units of score->values. The outputs are the
 * treatment coefficients for each outcome, or the means if treatment_count is 0. */
rtree_reason rt_polynomial_regress(const rt_score *score, const rt_neighbours *neighbours,
                                   double *theta, double *influence, double *scratch);
int64_t rt_polynomial_get_regression_scratch_size(const rt_score *score, int64_t row_count,
                                                  int64_t term_count);

#endif
