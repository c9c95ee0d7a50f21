/* The linear moment condition of every treatment score: psi = (1, z) (y - c - w' theta), for
 * outcomes y, treatments w and instruments z. Without instruments, z = w. With more instruments
 * than treatments, the solution is two-stage least squares. Output m * treatment_count + k is the
 * effect of treatment k on outcome m.
 *
 * Values: y, w and z, each minus its nuisance estimate and standardised to mean 0 and variance 1;
 * then, if z is a set of indicators, the arm. Constants: the scales of y, w and z; the
 * treatment_count x instrument_count first-stage coefficients on all rows; the fraction of rows
 * without overlap. */
#ifndef RT_SCORE_LINEAR_H
#define RT_SCORE_LINEAR_H

#include "score/scores.h"

/* Returns the total column count of y, w and z. */
static inline int64_t rt_linear_count_variables(const rt_score *score)
{
    return score->outcome_count + score->treatment_count + score->instrument_count;
}

/* Returns the column count of z, which is the last of the variables. */
static inline int64_t rt_linear_count_instruments(const rt_score *score)
{
    return score->instrument_count > 0 ? score->instrument_count : score->treatment_count;
}

/* Returns n such that the products of instrument `l` with the first n variables are moments. */
static inline int64_t rt_linear_count_products(const rt_score *score, int64_t l)
{
    int64_t first_instrument =
        rt_linear_count_variables(score) - rt_linear_count_instruments(score);
    return score->instrument_count == 1 ? first_instrument : first_instrument + l + 1;
}

/* Returns whether z is a set of indicators. */
static inline bool rt_linear_has_arms(const rt_score *score)
{
    return score->column_count > rt_linear_count_variables(score);
}

/* Returns 0 for a row of the baseline arm, and otherwise 1 + its column of z. Requires arms. */
static inline int64_t rt_linear_get_arm(const rt_score *score, int64_t row)
{
    return (int64_t)score->values[(row + 1) * score->column_count - 1];
}

/* Returns the factor that converts `output` from standardised to original units. */
static inline double rt_linear_get_output_scale(const rt_score *score, int64_t output)
{
    return score->constants[output / score->treatment_count] /
           score->constants[score->outcome_count + output % score->treatment_count];
}

/* A solution in standardised units. C denotes a covariance matrix. */
typedef struct rt_linear_fit {
    double *covariance;       /* instrument_count x variable_count */
    double *cholesky_factor;  /* of C_zz */
    double *projected_factor; /* Cholesky factor of C_wz C_zz^-1 C_zw, if instrument_count > 1 */
    double *projection;       /* treatment_count x instrument_count: theta = projection C_zy */
    double *theta;
} rt_linear_fit;

/* Solves from the moment `means`. Allocates the arrays of `fit` from `scratch`. */
rtree_reason rt_linear_solve(const rt_score *score, const double *means, rt_linear_fit *fit,
                             double **scratch);
/* Writes the `means` of the moments over `row_indices`, weighted by `alpha`, or by the sample
 * weights if it is nullptr. `columns` needs a capacity of (variable_count + 2) * row_count, and
 * receives the variables in column-major order. */
void rt_linear_average_moments(const rt_score *score, const int32_t *row_indices,
                               const double *alpha, int64_t row_count, double *means,
                               double *columns);

/* Returns the threshold at or below which a treatment's variance, or its covariance with the
 * instrument, is treated as 0. */
double rt_linear_get_min_covariance(const rt_score *score);

/* The functions of an rt_score_type. */
bool rt_linear_compute_gradients(const rt_score *score, const int32_t *row_indices,
                                 int64_t row_count, rt_gradients *gradients, double *scratch);
void rt_linear_compute_row_moments(const rt_score *score, const int32_t *row_indices,
                                   int64_t row_count, double *moments);
rtree_reason rt_linear_solve_moments(const rt_score *score, const double *means, double *theta,
                                     double *jacobian, double *scratch);
rtree_reason rt_linear_solve_rows(const rt_score *score, const rt_neighbours *neighbours,
                                  double *theta, double *influence, double *scratch);
int64_t rt_linear_get_scratch_size(const rt_score *score, int64_t row_count, int64_t term_count);

#endif
