#include "summary/regression.h"

#include <float.h>
#include <string.h>

#include "math/linalg.h"
#include "summary/variance.h"

/* A term is linearly dependent if orthogonalisation leaves less than this fraction of its norm. */
static constexpr double DEPENDENCE_TOLERANCE = 1e-11;

rtree_status rt_regression_init(rt_summary *summary, const rt_row_set *rows, int64_t term_count,
                                rt_regression *fit)
{
    if (term_count > RT_MAX_TERMS)
        return rt_set_error(summary->err, RTREE_LIMIT_EXCEEDED,
                            "the regression has %" PRId64 " terms, but the maximum is %d",
                            term_count, RT_MAX_TERMS);
    rt_arena *arena = &summary->arena;
    *fit = (rt_regression){.rows = *rows, .term_count = term_count};
    fit->design = RT_NEW_ZERO(arena, double, rows->row_count *term_count);
    fit->r_inverse = RT_NEW_ZERO(arena, double, term_count *term_count);
    fit->coefficients = RT_NEW(arena, double, term_count);
    fit->residuals = RT_NEW(arena, double, rows->row_count);
    fit->loadings = RT_NEW(arena, double, rows->row_count);
    fit->covariance = RT_NEW(arena, double, term_count *term_count);
    fit->work = RT_NEW(arena, double, 2 * term_count * term_count + 5 * term_count);
    return arena->failed ? rt_set_out_of_memory(summary->err) : RTREE_OK;
}

static double compute_weighted_dot(const rt_row_set *rows, const double *a, const double *b)
{
    double sums[4] = {}; /* independent accumulators, so that the additions pipeline */
    int64_t i = 0;
    for (; !rows->weights && i + 4 <= rows->row_count; i += 4)
        for (int lane = 0; lane < 4; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    for (; i < rows->row_count; i++)
        sums[0] += rt_row_set_get_weight(rows, i) * a[i] * b[i];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

/* Subtracts from `values` its projection on the first `basis_count` columns of Q, and writes the
 * projection's `coefficients` on the original terms. The second pass restores the precision that a
 * large offset cancels in the first. */
static void orthogonalize_vector(const rt_regression *fit, int64_t basis_count, double *values,
                                 double *coefficients)
{
    memset(coefficients, 0, (size_t)fit->term_count * sizeof *coefficients);
    for (int pass = 0; pass < 2; pass++)
        for (int64_t j = 0; j < basis_count; j++) {
            double projection =
                compute_weighted_dot(&fit->rows, rt_regression_get_term(fit, j), values);
            rt_add_scaled(values, -projection, rt_regression_get_term(fit, j), fit->rows.row_count);
            for (int64_t i = 0; i <= j; i++)
                coefficients[i] += projection * fit->r_inverse[i * fit->term_count + j];
        }
}

/* Uses Gram-Schmidt, because the sandwich estimator needs Q explicitly. */
void rt_regression_factor(rt_regression *fit)
{
    fit->rank = 0;
    for (int64_t j = 0; j < fit->term_count; j++) {
        double *term = rt_regression_get_term(fit, j), *projections = fit->work;
        double initial_norm = sqrt(compute_weighted_dot(&fit->rows, term, term));
        orthogonalize_vector(fit, j, term, projections);
        double residual_norm = sqrt(compute_weighted_dot(&fit->rows, term, term));
        double scale = residual_norm > DEPENDENCE_TOLERANCE * initial_norm ? 1 / residual_norm : 0;
        for (int64_t i = 0; i < fit->rows.row_count; i++)
            term[i] *= scale;
        for (int64_t i = 0; i <= j; i++)
            fit->r_inverse[i * fit->term_count + j] = (i == j ? 1 : -projections[i]) * scale;
        fit->rank += scale > 0;
    }
}

void rt_regression_solve(rt_regression *fit)
{
    orthogonalize_vector(fit, fit->term_count, fit->residuals, fit->coefficients);
}

static void gather_row(const rt_regression *fit, int64_t index, double *q)
{
    for (int64_t j = 0; j < fit->term_count; j++)
        q[j] = rt_regression_get_term(fit, j)[index];
}

/* Returns whether every eigenvalue of a cluster's `gram` matrix M = Q'WQ is below RT_FULL_LEVERAGE.
 */
static bool is_below_full_leverage(const double *gram, int64_t term_count, double *work)
{
    for (int64_t i = 0; i < term_count * term_count; i++)
        work[i] = (i % (term_count + 1) == 0 ? RT_FULL_LEVERAGE : 0) - gram[i];
    return rt_cholesky(work, term_count, RT_RANK_TOLERANCE) == term_count;
}

/* Computes sum = (c_1 + c_2 M + c_3 M^2 + ...) power, where M is `gram` and c is the binomial
 * series of (1 - x)^-exponent. The leverages of all units add up to `term_count`, so the series
 * converges in a few iterations for most units. Overwrites `power` and `next`. */
static void sum_binomial_series(const double *gram, int64_t term_count, double exponent,
                                double *power, double *next, double *sum)
{
    double min_squared_norm = DBL_EPSILON * DBL_EPSILON * rt_dot(power, power, term_count),
           factor = exponent;
    memset(sum, 0, (size_t)term_count * sizeof *sum);
    for (int64_t j = 1; rt_dot(power, power, term_count) > min_squared_norm; j++) {
        rt_add_scaled(sum, factor, power, term_count);
        factor *= ((double)j + exponent) / (double)(j + 1);
        for (int64_t i = 0; i < term_count; i++)
            next[i] = rt_dot(gram + i * term_count, power, term_count);
        memcpy(power, next, (size_t)term_count * sizeof *power);
    }
}

/* Converts `total` from Q'We to Q'(I - H)^-exponent We for the cluster in [begin, end), without
 * forming its block H = QQ'W of the hat matrix. Returns false at full leverage. */
static bool correct_cluster_leverage(const rt_regression *fit, int64_t begin, int64_t end,
                                     double exponent, double *total, double *work)
{
    int64_t term_count = fit->term_count;
    double *q = work, *power = q + term_count, *sum = power + term_count, *gram = sum + term_count,
           trace = 0;
    memset(power, 0, (size_t)(2 * term_count + term_count * term_count) * sizeof *power);
    for (int64_t i = begin; i < end; i++) {
        double weight = rt_row_set_get_weight(&fit->rows, i);
        gather_row(fit, i, q);
        rt_add_scaled(power, weight * weight * fit->residuals[i], q, term_count);
        for (int64_t j = 0; j < term_count; j++)
            rt_add_scaled(gram + j * term_count, weight * q[j], q, term_count);
        trace += weight * rt_dot(q, q, term_count);
    }
    if (trace >= RT_FULL_LEVERAGE &&
        !is_below_full_leverage(gram, term_count, gram + term_count * term_count))
        return false;
    sum_binomial_series(gram, term_count, exponent, power, q, sum);
    for (int64_t i = begin; i < end; i++) {
        gather_row(fit, i, q);
        rt_add_scaled(total, rt_dot(q, sum, term_count), q, term_count);
    }
    return true;
}

/* Writes the influence of the sampling unit in [begin, end), in the basis Q, to `total`, whose
 * elements from term_count on are workspace. Returns false at full leverage. */
static bool compute_unit_influence(const rt_regression *fit, int64_t begin, int64_t end,
                                   rt_covariance_type covariance_type, double *total)
{
    int64_t term_count = fit->term_count;
    double *q = total + term_count;
    memset(total, 0, (size_t)term_count * sizeof *total);
    for (int64_t i = begin; i < end; i++) {
        double weight = rt_row_set_get_weight(&fit->rows, i), residual = fit->residuals[i];
        gather_row(fit, i, q);
        if (covariance_type >= RT_COVARIANCE_HC2 && end - begin == 1) {
            double leverage = weight * rt_dot(q, q, term_count);
            if (leverage >= RT_FULL_LEVERAGE)
                return false;
            residual /= covariance_type == RT_COVARIANCE_HC3 ? 1 - leverage : sqrt(1 - leverage);
        }
        rt_add_scaled(total, weight * residual, q, term_count);
    }
    return covariance_type < RT_COVARIANCE_HC2 || end - begin == 1 ||
           correct_cluster_leverage(fit, begin, end, covariance_type == RT_COVARIANCE_HC3 ? 1 : 0.5,
                                    total, q);
}

/* covariance = factor R^-1 covariance R^-T */
static void transform_covariance(rt_regression *fit, double factor)
{
    int64_t term_count = fit->term_count;
    double *left_product = fit->work;
    for (int64_t i = 0; i < term_count; i++)
        for (int64_t j = 0; j < term_count; j++)
            left_product[i * term_count + j] = rt_dot(fit->r_inverse + i * term_count,
                                                      fit->covariance + j * term_count, term_count);
    for (int64_t i = 0; i < term_count; i++)
        for (int64_t j = 0; j < term_count; j++)
            fit->covariance[i * term_count + j] =
                factor *
                rt_dot(left_product + i * term_count, fit->r_inverse + j * term_count, term_count);
}

void rt_regression_compute_covariance(rt_summary *summary, rt_regression *fit)
{
    rt_covariance_type covariance_type = summary->params.covariance_type;
    int64_t term_count = fit->term_count;
    double row_count = (double)fit->rows.row_count,
           unit_count = (double)rt_row_set_count_units(&fit->rows);
    double *total = fit->work,
           factor = covariance_type <= RT_COVARIANCE_HC1 ? unit_count / (unit_count - 1) : 1;
    if (covariance_type == RT_COVARIANCE_HC1)
        factor *= (row_count - 1) / (row_count - (double)fit->rank);
    fit->degrees_of_freedom =
        unit_count < row_count ? unit_count - 1 : row_count - (double)fit->rank;
    if (unit_count < 2 || fit->rows.row_count <= fit->rank) {
        rt_summary_warn_undefined_std_errors(summary);
        factor = NAN;
    }
    memset(fit->covariance, 0, (size_t)(term_count * term_count) * sizeof *fit->covariance);
    for (int64_t begin = 0, end = 0; begin < fit->rows.row_count && !isnan(factor); begin = end) {
        end = rt_row_set_find_unit_end(&fit->rows, begin);
        if (!compute_unit_influence(fit, begin, end, covariance_type, total)) {
            rt_summary_add_warning(
                summary,
                "row %d, or its cluster, has leverage >= %g, so the standard errors are NaN; drop "
                "the term that it determines, or set covariance=hc1",
                fit->rows.row_indices[begin], RT_FULL_LEVERAGE);
            factor = NAN;
        }
        for (int64_t j = 0; j < term_count; j++)
            rt_add_scaled(fit->covariance + j * term_count, total[j], total, term_count);
    }
    transform_covariance(fit, factor);
}

void rt_regression_fit(rt_summary *summary, rt_regression *fit)
{
    rt_regression_factor(fit);
    rt_regression_solve(fit);
    rt_regression_compute_covariance(summary, fit);
}

rt_estimate rt_regression_compute_estimate(const rt_summary *summary, rt_regression *fit,
                                           int64_t term)
{
    memset(fit->loadings, 0, (size_t)fit->rows.row_count * sizeof *fit->loadings);
    if (!rt_regression_is_independent(fit, term))
        return (rt_estimate){NAN, NAN, NAN};
    for (int64_t j = term; j < fit->term_count; j++)
        rt_add_scaled(fit->loadings, fit->r_inverse[term * fit->term_count + j],
                      rt_regression_get_term(fit, j), fit->rows.row_count);
    return (rt_estimate){
        fit->coefficients[term], sqrt(fit->covariance[term * fit->term_count + term]),
        fmin(fit->degrees_of_freedom,
             rt_summary_compute_degrees_of_freedom(summary, &fit->rows, fit->loadings))};
}

double rt_compute_wald_statistic(const double *values, double *covariance, int64_t value_count,
                                 double *work, int64_t *rank)
{
    *rank = rt_cholesky(covariance, value_count, RT_RANK_TOLERANCE);
    memcpy(work, values, (size_t)value_count * sizeof *work);
    rt_cholesky_solve(covariance, value_count, work);
    return *rank > 0 ? rt_dot(values, work, value_count) : NAN;
}
