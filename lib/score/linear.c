/* Solves the linear moment condition. The moments are the variables, then each instrument's
 * products with them: 4 values for one treatment, and 5 with one instrument. */
#include "score/linear.h"

#include <math.h>
#include <string.h>

#include "math/linalg.h"
#include "score/polynomial.h"

double rt_linear_get_min_covariance(const rt_score *score)
{
    /* Where no row is treated, the residual of an indicator is not exactly constant, and the slope
     * on it would be noise. With overlap, the variance e (1 - e) is far above 1e-3 of its mean. In
     * the other cases, the threshold only has to exceed the rounding error of standardised values.
     */
    return rt_linear_has_arms(score) && score->instrument_count == 0 ? 1e-3 : 1e-12;
}

void rt_linear_compute_row_moments(const rt_score *score, const int32_t *row_indices,
                                   int64_t row_count, double *moments)
{
    int64_t variable_count = rt_linear_count_variables(score);
    int64_t instrument_count = rt_linear_count_instruments(score);
    if (variable_count == 2) {
        for (int64_t i = 0; i < row_count; i++, moments += 4) {
            const double *value = score->values + row_indices[i] * score->column_count;
            double y = value[0], w = value[1];
            moments[0] = y, moments[1] = w, moments[2] = w * y, moments[3] = w * w;
        }
        return;
    }
    for (int64_t i = 0; i < row_count; i++) {
        const double *value = score->values + row_indices[i] * score->column_count;
        for (int64_t j = 0; j < variable_count; j++)
            *moments++ = value[j];
        for (int64_t l = 0; l < instrument_count; l++)
            for (int64_t j = 0, product_count = rt_linear_count_products(score, l);
                 j < product_count; j++)
                *moments++ = value[variable_count - instrument_count + l] * value[j];
    }
}

void rt_linear_average_moments(const rt_score *score, const int32_t *row_indices,
                               const double *alpha, int64_t row_count, double *means,
                               double *columns)
{
    int64_t variable_count = rt_linear_count_variables(score);
    int64_t instrument_count = rt_linear_count_instruments(score);
    double *sample_weights = columns + variable_count * row_count;
    double *weighted = sample_weights + row_count;
    double weight_sum = 0;
    if (!alpha && !score->weight)
        weight_sum = (double)row_count;
    for (int64_t i = 0; !alpha && i < row_count; i++)
        sample_weights[i] = rt_get_weight(score->weight, row_indices[i]);
    for (int64_t i = 0; !alpha && score->weight && i < row_count; i++)
        weight_sum += sample_weights[i];
    double normalizer = alpha ? 1 : 1 / weight_sum;
    alpha = alpha ? alpha : sample_weights;
    for (int64_t j = 0; j < variable_count; j++) {
        rt_score_gather_column(score, j, row_indices, row_count, columns + j * row_count);
        *means++ = normalizer * rt_dot_long(alpha, columns + j * row_count, row_count);
    }
    for (int64_t l = 0; l < instrument_count; l++) {
        for (int64_t i = 0; i < row_count; i++)
            weighted[i] =
                alpha[i] * columns[(variable_count - instrument_count + l) * row_count + i];
        for (int64_t j = 0; j < rt_linear_count_products(score, l); j++)
            *means++ = normalizer * rt_dot_long(weighted, columns + j * row_count, row_count);
    }
}

static void compute_covariances(const rt_score *score, const double *means,
                                const rt_linear_fit *fit)
{
    int64_t variable_count = rt_linear_count_variables(score);
    int64_t instrument_count = rt_linear_count_instruments(score);
    int64_t first_instrument = variable_count - instrument_count;
    const double *product = means + variable_count;
    for (int64_t l = 0; l < instrument_count; l++)
        for (int64_t j = 0; j < rt_linear_count_products(score, l); j++) {
            double covariance = *product++ - means[first_instrument + l] * means[j];
            fit->covariance[l * variable_count + j] = covariance;
            if (j >= first_instrument)
                fit->cholesky_factor[l * instrument_count + j - first_instrument] = covariance;
        }
}

/* Overwrites `covariance` with its Cholesky factor, and returns whether it has full rank. */
static bool factorize_covariance(const rt_score *score, double *covariance, int64_t dimension)
{
    rt_cholesky(covariance, dimension, RT_RANK_TOLERANCE);
    for (int64_t j = 0; j < dimension; j++)
        if (covariance[j * dimension + j] * covariance[j * dimension + j] <=
            rt_linear_get_min_covariance(score))
            return false;
    return true;
}

/* Drops instruments that are locally collinear. Returns false if the effects are not identified. */
static bool compute_two_stage_projection(const rt_score *score, const rt_linear_fit *fit,
                                         double *column)
{
    int64_t variable_count = rt_linear_count_variables(score);
    int64_t instrument_count = score->instrument_count;
    int64_t treatment_count = score->treatment_count;
    const double *treatment_covariance = fit->covariance + score->outcome_count;
    rt_cholesky(fit->cholesky_factor, instrument_count, RT_RANK_TOLERANCE);
    memset(fit->projected_factor, 0,
           (size_t)(treatment_count * treatment_count) * sizeof *fit->projected_factor);
    for (int64_t k = 0; k < treatment_count; k++) {
        double *first_stage = fit->projection + k * instrument_count;
        for (int64_t l = 0; l < instrument_count; l++)
            first_stage[l] = treatment_covariance[l * variable_count + k];
        rt_cholesky_solve(fit->cholesky_factor, instrument_count, first_stage);
        for (int64_t l = 0; l < instrument_count; l++)
            rt_add_scaled(fit->projected_factor + k * treatment_count, first_stage[l],
                          treatment_covariance + l * variable_count, k + 1);
    }
    if (!factorize_covariance(score, fit->projected_factor, treatment_count))
        return false;
    for (int64_t l = 0; l < instrument_count; l++) {
        for (int64_t k = 0; k < treatment_count; k++)
            column[k] = fit->projection[k * instrument_count + l];
        rt_cholesky_solve(fit->projected_factor, treatment_count, column);
        for (int64_t k = 0; k < treatment_count; k++)
            fit->projection[k * instrument_count + l] = column[k];
    }
    return true;
}

static bool compute_projection(const rt_score *score, const rt_linear_fit *fit, double *scratch)
{
    if (rt_linear_count_instruments(score) == 1) {
        double covariance = fit->covariance[score->outcome_count];
        fit->projection[0] = 1 / covariance;
        return fabs(covariance) > rt_linear_get_min_covariance(score);
    }
    if (score->instrument_count > 0)
        return compute_two_stage_projection(score, fit, scratch);
    if (!factorize_covariance(score, fit->cholesky_factor, score->treatment_count))
        return false;
    rt_cholesky_invert(fit->cholesky_factor, score->treatment_count, fit->projection);
    return true;
}

rtree_reason rt_linear_solve(const rt_score *score, const double *means, rt_linear_fit *fit,
                             double **scratch)
{
    int64_t variable_count = rt_linear_count_variables(score);
    int64_t instrument_count = rt_linear_count_instruments(score);
    int64_t treatment_count = score->treatment_count;
    fit->covariance = rt_take_scratch(scratch, instrument_count * variable_count);
    fit->cholesky_factor = rt_take_scratch(scratch, instrument_count * instrument_count);
    fit->projected_factor = rt_take_scratch(scratch, treatment_count * treatment_count);
    fit->projection = rt_take_scratch(scratch, treatment_count * instrument_count);
    fit->theta = rt_take_scratch(scratch, score->output_count);
    compute_covariances(score, means, fit);
    if (!compute_projection(score, fit, *scratch))
        return score->instrument_count > 0 ? RTREE_REASON_WEAK_INSTRUMENT : RTREE_REASON_NO_OVERLAP;
    for (int64_t m = 0; m < score->outcome_count; m++)
        for (int64_t k = 0; k < treatment_count; k++) {
            double sum = 0;
            for (int64_t l = 0; l < instrument_count; l++)
                sum += fit->projection[k * instrument_count + l] *
                       fit->covariance[l * variable_count + m];
            fit->theta[m * treatment_count + k] = sum;
        }
    return RTREE_REASON_NONE;
}

/* Adds the overidentification terms to the `derivatives` of output (m, k) with respect to the
 * covariances. The moment conditions do not hold exactly, so the estimate also depends on the
 * weighting matrix. */
static void add_overidentification_terms(const rt_score *score, const rt_linear_fit *fit, int64_t m,
                                         int64_t k, double *derivatives, double *scratch)
{
    int64_t variable_count = rt_linear_count_variables(score);
    int64_t instrument_count = score->instrument_count;
    int64_t treatment_count = score->treatment_count;
    int64_t first_instrument = variable_count - instrument_count;
    const double *projection = fit->projection + k * instrument_count;
    double *moment_residuals = scratch, *inverse_column = scratch + instrument_count;
    for (int64_t l = 0; l < instrument_count; l++) {
        const double *covariance_row = fit->covariance + l * variable_count;
        moment_residuals[l] =
            covariance_row[m] - rt_dot(covariance_row + score->outcome_count,
                                       fit->theta + m * treatment_count, treatment_count);
    }
    rt_cholesky_solve(fit->cholesky_factor, instrument_count, moment_residuals);
    for (int64_t j = 0; j < treatment_count; j++)
        inverse_column[j] = j == k;
    rt_cholesky_solve(fit->projected_factor, treatment_count, inverse_column);
    for (int64_t l = 0; l < instrument_count; l++) {
        rt_add_scaled(derivatives + l * variable_count + score->outcome_count, moment_residuals[l],
                      inverse_column, treatment_count);
        rt_add_scaled(derivatives + l * variable_count + first_instrument, -projection[l],
                      moment_residuals, instrument_count);
    }
}

/* Writes the gradient of `output` with respect to the moments, by the chain rule through the
 * covariances. */
static void compute_output_gradient(const rt_score *score, const rt_linear_fit *fit,
                                    const double *means, int64_t output, double *gradient,
                                    double *scratch)
{
    int64_t variable_count = rt_linear_count_variables(score);
    int64_t instrument_count = rt_linear_count_instruments(score);
    int64_t treatment_count = score->treatment_count;
    int64_t first_instrument = variable_count - instrument_count;
    int64_t m = output / treatment_count, k = output % treatment_count;
    double *derivatives = rt_take_scratch(&scratch, instrument_count * variable_count);
    memset(derivatives, 0, (size_t)(instrument_count * variable_count) * sizeof *derivatives);
    for (int64_t l = 0; l < instrument_count; l++) {
        double coefficient = derivatives[l * variable_count + m] =
            fit->projection[k * instrument_count + l];
        rt_add_scaled(derivatives + l * variable_count + score->outcome_count, -coefficient,
                      fit->theta + m * treatment_count, treatment_count);
    }
    if (score->instrument_count > treatment_count)
        add_overidentification_terms(score, fit, m, k, derivatives, scratch);

    double output_scale = rt_linear_get_output_scale(score, output);
    double *product = gradient + variable_count;
    memset(gradient, 0, (size_t)variable_count * sizeof *gradient);
    for (int64_t l = 0; l < instrument_count; l++)
        for (int64_t j = 0; j < rt_linear_count_products(score, l); j++) {
            bool is_off_diagonal = j >= first_instrument && j < first_instrument + l;
            double sum = derivatives[l * variable_count + j];
            sum = output_scale * (is_off_diagonal
                                      ? sum + derivatives[(j - first_instrument) * variable_count +
                                                          first_instrument + l]
                                      : sum);
            *product++ = sum;
            gradient[j] -= sum * means[first_instrument + l];
            gradient[first_instrument + l] -= sum * means[j];
        }
}

rtree_reason rt_linear_solve_moments(const rt_score *score, const double *means, double *theta,
                                     double *jacobian, double *scratch)
{
    rt_linear_fit fit;
    rtree_reason reason = rt_linear_solve(score, means, &fit, &scratch);
    for (int64_t output = 0; output < score->output_count; output++) {
        theta[output] =
            reason ? NAN : fit.theta[output] * rt_linear_get_output_scale(score, output);
        if (jacobian && !reason)
            compute_output_gradient(score, &fit, means, output,
                                    jacobian + output * score->moment_count, scratch);
    }
    return reason;
}

/* Applies the overlap test of the local constant estimate. */
static bool has_local_overlap(const rt_score *score, const rt_neighbours *neighbours,
                              double *scratch)
{
    double *means = rt_take_scratch(&scratch, score->moment_count);
    rt_linear_fit fit;
    rt_linear_average_moments(score, neighbours->row_indices, neighbours->alpha,
                              neighbours->row_count, means, scratch);
    return rt_linear_solve(score, means, &fit, &scratch) == RTREE_REASON_NONE;
}

rtree_reason rt_linear_solve_rows(const rt_score *score, const rt_neighbours *neighbours,
                                  double *theta, double *influence, double *scratch)
{
    if (!has_local_overlap(score, neighbours, scratch) ||
        rt_polynomial_regress(score, neighbours, theta, influence, scratch) != RTREE_REASON_NONE)
        return RTREE_REASON_NO_OVERLAP;
    for (int64_t output = 0; output < score->output_count; output++) {
        double output_scale = rt_linear_get_output_scale(score, output);
        for (int64_t t = 0; t <= neighbours->term_count; t++)
            theta[t * score->output_count + output] *= output_scale;
        for (int64_t i = 0; influence && i < neighbours->row_count; i++)
            influence[i * score->output_count + output] *= output_scale;
    }
    return RTREE_REASON_NONE;
}

int64_t rt_linear_get_scratch_size(const rt_score *score, int64_t row_count, int64_t term_count)
{
    int64_t variable_count = rt_linear_count_variables(score);
    int64_t instrument_count = rt_linear_count_instruments(score);
    int64_t fit_size =
        instrument_count * (variable_count + 3 * instrument_count) + score->output_count;
    int64_t work_size = (instrument_count + 2) * variable_count + score->moment_count +
                        (variable_count + 2) * row_count;
    return fit_size + work_size +
           rt_polynomial_get_regression_scratch_size(score, row_count, term_count);
}
