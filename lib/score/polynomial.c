#include "score/polynomial.h"

#include <string.h>

#include "math/linalg.h"
#include "score/scores.h"

/* The number of rows whose features stay in cache while their cross-products are summed. */
static constexpr int BLOCK_ROWS = 512;

int64_t rt_polynomial_get_scratch_size(const rt_score *score, int64_t row_count, int64_t term_count)
{
    int64_t coefficient_count = (1 + score->treatment_count) * (1 + term_count);
    return coefficient_count * (coefficient_count + row_count) + row_count;
}

static int64_t find_high_weight_neighbour(const rt_neighbours *neighbours)
{
    int64_t best_index = 0;
    double threshold = 0; /* 1.5 times the best weight, so that the branch is rarely taken */
    for (int64_t i = 0; i < neighbours->row_count; i++)
        if (__builtin_expect(neighbours->alpha[i] > threshold, 0))
            best_index = i, threshold = 1.5 * neighbours->alpha[i];
    return best_index;
}

rt_polynomial rt_polynomial_create(const rt_score *score, const rt_neighbours *neighbours,
                                   double **scratch)
{
    int64_t row_count = neighbours->row_count;
    int64_t regressor_count = 1 + score->treatment_count;
    int64_t term_count = neighbours->term_count;
    rt_polynomial fit = {neighbours, row_count, regressor_count,
                         .coefficient_count = regressor_count * (1 + term_count)};
    fit.origin = term_count > 0
                     ? neighbours->design + find_high_weight_neighbour(neighbours) * term_count
                     : nullptr;
    fit.features = rt_take_scratch(scratch, fit.coefficient_count * row_count);
    fit.gram = rt_take_scratch(scratch, fit.coefficient_count * fit.coefficient_count);
    fit.row_buffer = rt_take_scratch(scratch, row_count);
    for (int64_t i = 0; i < row_count; i++)
        fit.features[i] = 1;
    for (int64_t k = 1; k < regressor_count; k++)
        rt_score_gather_column(score, score->outcome_count + k - 1, neighbours->row_indices,
                               row_count, fit.features + k * row_count);
    for (int64_t t = 0; t < term_count; t++) {
        double *term = fit.features + (t + 1) * regressor_count * row_count, origin = fit.origin[t];
        for (int64_t i = 0; i < row_count; i++)
            term[i] = neighbours->design[i * term_count + t] - origin;
        for (int64_t k = 1; k < regressor_count; k++)
            rt_multiply(term + k * row_count, term, fit.features + k * row_count, row_count);
    }
    return fit;
}

bool rt_polynomial_factorize(const rt_polynomial *fit, const double *weights, double ridge_penalty)
{
    int64_t coefficient_count = fit->coefficient_count;
    memset(fit->gram, 0, (size_t)(coefficient_count * coefficient_count) * sizeof *fit->gram);
    for (int64_t first = 0; first < fit->row_count; first += BLOCK_ROWS) {
        int64_t row_count = rt_min(BLOCK_ROWS, fit->row_count - first);
        const double *features = fit->features + first;
        for (int64_t j = 0; j < coefficient_count; j++) {
            if (j > 0)
                rt_multiply(fit->row_buffer, weights + first, features + j * fit->row_count,
                            row_count);
            for (int64_t k = 0; k <= j; k++)
                fit->gram[j * coefficient_count + k] +=
                    rt_dot_long(j > 0 ? fit->row_buffer : weights + first,
                                features + k * fit->row_count, row_count);
        }
    }
    for (int64_t j = fit->regressor_count; j < coefficient_count; j++)
        fit->gram[j * coefficient_count + j] += ridge_penalty;
    rt_cholesky(fit->gram, coefficient_count, RT_RANK_TOLERANCE);
    for (int64_t k = 0; k < fit->regressor_count; k++)
        if (fit->gram[k * coefficient_count + k] == 0)
            return false;
    return true;
}

void rt_polynomial_evaluate(const rt_polynomial *fit, const double *coefficients, double *values)
{
    double constant = coefficients[0];
    for (int64_t i = 0; i < fit->row_count; i++)
        values[i] = constant;
    for (int64_t j = 1; j < fit->coefficient_count; j++)
        rt_add_scaled(values, coefficients[j], fit->features + j * fit->row_count, fit->row_count);
}

void rt_polynomial_multiply_transposed(const rt_polynomial *fit, const double *values,
                                       double *products)
{
    for (int64_t j = 0; j < fit->coefficient_count; j++)
        products[j] = rt_dot_long(values, fit->features + j * fit->row_count, fit->row_count);
}

void rt_polynomial_write_estimates(const rt_polynomial *fit, const double *coefficients,
                                   int64_t regressor, double *theta, int64_t stride)
{
    theta[0] = coefficients[regressor];
    for (int64_t t = 1; fit->origin && t <= fit->neighbours->term_count; t++) {
        theta[t * stride] = coefficients[t * fit->regressor_count + regressor];
        theta[0] -= theta[t * stride] * fit->origin[t - 1];
    }
}

void rt_polynomial_write_influences(const rt_polynomial *fit, int64_t regressor, const double *psi,
                                    double *influence, int64_t stride, double *work)
{
    memset(work, 0, (size_t)fit->coefficient_count * sizeof *work);
    work[regressor] = 1;
    for (int64_t t = 1; fit->origin && t <= fit->neighbours->term_count; t++)
        work[t * fit->regressor_count + regressor] = -fit->origin[t - 1];
    rt_cholesky_solve(fit->gram, fit->coefficient_count, work);
    rt_polynomial_evaluate(fit, work, fit->row_buffer);
    for (int64_t i = 0; i < fit->row_count; i++)
        fit->row_buffer[i] *= psi[i];
    double mean = rt_dot_long(fit->neighbours->alpha, fit->row_buffer,
                              fit->row_count); /* 0 without a ridge */
    for (int64_t i = 0; i < fit->row_count; i++)
        influence[i * stride] = fit->row_buffer[i] - mean;
}

int64_t rt_polynomial_get_regression_scratch_size(const rt_score *score, int64_t row_count,
                                                  int64_t term_count)
{
    int64_t regression_size = row_count + (1 + score->treatment_count) * (1 + term_count);
    return term_count > 0
               ? rt_polynomial_get_scratch_size(score, row_count, term_count) + regression_size
               : 0;
}

rtree_reason rt_polynomial_regress(const rt_score *score, const rt_neighbours *neighbours,
                                   double *theta, double *influence, double *scratch)
{
    rt_polynomial fit = rt_polynomial_create(score, neighbours, &scratch);
    int64_t row_count = fit.row_count, outputs_per_outcome = rt_max(1, score->treatment_count);
    double *outcome = rt_take_scratch(&scratch, row_count), *coefficients = scratch;
    if (!rt_polynomial_factorize(&fit, neighbours->alpha, neighbours->ridge_penalty))
        return RTREE_REASON_NO_OVERLAP;
    for (int64_t m = 0; m < score->outcome_count; m++) {
        rt_score_gather_column(score, m, neighbours->row_indices, row_count, outcome);
        rt_multiply(fit.row_buffer, neighbours->alpha, outcome, row_count);
        rt_polynomial_multiply_transposed(&fit, fit.row_buffer, coefficients);
        rt_cholesky_solve(fit.gram, fit.coefficient_count, coefficients);
        for (int64_t k = 0; k < outputs_per_outcome; k++)
            rt_polynomial_write_estimates(&fit, coefficients,
                                          fit.regressor_count - outputs_per_outcome + k,
                                          theta + m * outputs_per_outcome + k, score->output_count);
        if (!influence)
            continue;
        rt_polynomial_evaluate(&fit, coefficients, fit.row_buffer);
        rt_add_scaled(outcome, -1, fit.row_buffer, row_count);
        for (int64_t k = 0; k < outputs_per_outcome; k++)
            rt_polynomial_write_influences(&fit, fit.regressor_count - outputs_per_outcome + k,
                                           outcome, influence + m * outputs_per_outcome + k,
                                           score->output_count, coefficients);
    }
    return RTREE_REASON_NONE;
}
