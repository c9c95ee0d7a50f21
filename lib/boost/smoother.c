#include "boost/smoother.h"

#include <math.h>
#include <string.h>

#include "math/elementary.h"

/* A constant, a line, a parabola, and then cosines. */
static constexpr int MAX_TERMS = 10;
static constexpr int MAX_JUMPS = 8;
/* In dispersions: what the best of a feature's thresholds must explain to count as a jump. */
static constexpr double JUMP_PENALTY = 14;
/* In dispersions: the charge for each effective term of a curve that competes with jumps. */
static constexpr double TERM_PENALTY = 3;

struct rt_smoother_basis {
    int term_count;
    double bin_values[MAX_TERMS][RT_MAX_BIN_COUNT];  /* 0 in RT_MISSING_BIN */
    double term_values[RT_MAX_BIN_COUNT][MAX_TERMS]; /* the transpose */
};

/* ---- The basis ------------------------------------------------------------------------------- */

static double compute_inner_product(const rt_binned_feature *feature, const double *a,
                                    const double *b)
{
    double sum = 0;
    for (int32_t bin = 1; bin < feature->bin_count; bin++)
        sum += feature->bin_sizes[bin] * a[bin] * b[bin];
    return sum;
}

/* Makes `term` orthonormal to the terms before it. Returns false if they already span it. */
static bool orthonormalize_term(const rt_binned_feature *feature, double row_count,
                                rt_smoother_basis *basis, int term)
{
    double *values = basis->bin_values[term];
    double initial_norm = compute_inner_product(feature, values, values);
    for (int other = 0; other < term; other++) {
        double share = compute_inner_product(feature, values, basis->bin_values[other]) / row_count;
        for (int32_t bin = 1; bin < feature->bin_count; bin++)
            values[bin] -= share * basis->bin_values[other][bin];
    }
    double norm = compute_inner_product(feature, values, values);
    if (!(norm > 1e-10 * initial_norm))
        return false;
    double scale = sqrt(row_count / norm);
    for (int32_t bin = 1; bin < feature->bin_count; bin++)
        values[bin] *= scale;
    return true;
}

/* The line is in the feature's own units. The curved terms use the average of value and rank, which
 * spends them where the rows are without ignoring a long tail. */
static void fill_terms(const rt_binned_feature *feature, double row_count, rt_smoother_basis *basis)
{
    const double *medians = feature->bin_medians;
    double half_range = medians[feature->bin_count - 1] / 2 - medians[1] / 2, rows_below = 0;
    for (int32_t bin = 1; bin < feature->bin_count; bin++) {
        double line = half_range > 0 ? (medians[bin] / 2 - medians[1] / 2) / half_range : 0;
        double u = 1 - line - (rows_below + feature->bin_sizes[bin] / 2.0) / row_count;
        rows_below += feature->bin_sizes[bin];
        basis->bin_values[0][bin] = 1;
        basis->bin_values[1][bin] = line;
        /* The Chebyshev recurrence, from a polynomial approximation of sin(pi u / 2). */
        double wave = u * (1.5703 + u * u * (-0.6422 + u * u * 0.0719)), previous = 1,
               current = wave;
        for (int term = 2; term < MAX_TERMS; term++) {
            basis->bin_values[term][bin] = 2 * wave * current - previous;
            previous = current;
            current = basis->bin_values[term][bin];
        }
        basis->bin_values[2][bin] = u * u;
    }
}

const rt_smoother_basis *rt_smoother_basis_create(const rt_binned_feature *feature, rt_arena *arena)
{
    rt_smoother_basis *basis = RT_NEW_ZERO(arena, rt_smoother_basis, 1);
    if (!basis)
        return nullptr;
    double row_count = 0;
    for (int32_t bin = 1; bin < feature->bin_count; bin++)
        row_count += feature->bin_sizes[bin];
    fill_terms(feature, fmax(row_count, 1), basis);
    while (basis->term_count < MAX_TERMS &&
           orthonormalize_term(feature, row_count, basis, basis->term_count))
        basis->term_count++;
    for (int32_t bin = 1; bin < feature->bin_count; bin++)
        for (int term = 0; term < basis->term_count; term++)
            basis->term_values[bin][term] = basis->bin_values[term][bin];
    return basis;
}

const double *rt_smoother_get_terms(const rt_smoother_basis *basis, int32_t bin)
{
    return basis->term_values[bin];
}

/* ---- Empirical Bayes shrinkage --------------------------------------------------------------- */

/* Averages the shrinkage factors of terms [first, end) over a grid of prior variances, under which
 * that of term t is proportional to (t - 1)^-4. Returns the log of the mean Bayes factor against
 * coefficients of 0. */
static double compute_shrinkage(const double *estimates, const double *variances, int first,
                                int end, double *factors)
{
    constexpr int grid_size = 8;
    static constexpr double ratios[grid_size] = {4, 16, 64, 256, 1024, 8192, 65536, 1e6};
    double fits[grid_size] = {}, volumes[grid_size], grid_factors[MAX_TERMS][grid_size];
    for (int g = 0; g < grid_size; g++)
        volumes[g] = 1;
    for (int t = first; t < end; t++) {
        double order = t > 1 ? (t - 1) * (t - 1) : 1;
        double unit = variances[1] / (order * order * variances[t]);
        double statistic = estimates[t] * estimates[t] / variances[t];
        for (int g = 0; g < grid_size; g++) {
            grid_factors[t][g] = unit * ratios[g] / (1 + unit * ratios[g]);
            volumes[g] *= 1 + unit * ratios[g];
            fits[g] += statistic * grid_factors[t][g] / 2;
        }
    }
    double weights[grid_size], total = 0;
    for (int g = 0; g < grid_size; g++)
        total += weights[g] = rt_exp(fits[g] - fits[grid_size - 1]) / sqrt(volumes[g]);
    for (int t = first; t < end; t++) {
        factors[t] = 0;
        for (int g = 0; g < grid_size; g++)
            factors[t] += weights[g] * grid_factors[t][g];
        factors[t] /= total;
    }
    return fits[grid_size - 1] + rt_log(total / grid_size);
}

/* Sets factors[t] to the posterior mean of coefficient t over its estimate, for t >= 1, and returns
 * the posterior probability of an effect. A feature with an effect is a line with probability 1/2,
 * and otherwise a curve, with or without a linear part. */
static double compute_posterior(const double *estimates, const double *variances, int term_count,
                                double prior, double *factors)
{
    double line = compute_shrinkage(estimates, variances, 1, 2, factors);
    double curve =
        term_count > 2 ? compute_shrinkage(estimates, variances, 2, term_count, factors) : 0;
    double shift = fmax(line, 0) + fmax(curve, 0);
    double neither = (1 - prior) * rt_exp(-shift), line_only = prior / 2 * rt_exp(line - shift);
    double curve_only = prior / 8 * rt_exp(curve - shift);
    double both = prior * 3 / 8 * rt_exp(line + curve - shift);
    double total = neither + line_only + curve_only + both;
    for (int t = 1; t < term_count; t++)
        factors[t] *= (both + (t == 1 ? line_only : curve_only)) / total;
    return 1 - neither / total;
}

/* ---- Numeric features ------------------------------------------------------------------------ */

/* The cumulative sums over the bins of present values. Element b covers the bins 1 to b. */
typedef struct cumulative_sums {
    rt_cell_sums below[RT_MAX_BIN_COUNT];
    int32_t last_bin;
    double dispersion;
} cumulative_sums;

static rt_cell_sums sum_bin_range(const cumulative_sums *sums, int32_t begin, int32_t last)
{
    rt_cell_sums low = sums->below[begin], high = sums->below[last];
    return (rt_cell_sums){high.residual - low.residual, high.hessian - low.hessian,
                          high.square - low.square};
}

/* The weighted least squares problem of the basis, and its Cholesky factorization. */
typedef struct normal_equations {
    double factor[MAX_TERMS][MAX_TERMS]; /* the lower triangle */
    double estimates[MAX_TERMS];         /* of the terms, made orthonormal under the Hessians */
    double variances[MAX_TERMS];         /* sandwich estimates */
} normal_equations;

static void solve_normal_equations(const rt_smoother_input *input, const rt_smoother_basis *basis,
                                   const cumulative_sums *sums,
                                   normal_equations *restrict equations)
{
    *equations = (normal_equations){};
    for (int32_t bin = 1; bin <= sums->last_bin; bin++) {
        rt_cell_sums cell = input->cells[bin];
        const double *values = basis->term_values[bin];
        if (cell.hessian == 0)
            continue;
        for (int t = 0; t < MAX_TERMS; t++) {
            equations->estimates[t] += values[t] * cell.residual;
            equations->variances[t] += values[t] * values[t] * cell.square;
        }
#pragma GCC unroll 12
        for (int t = 0; t < MAX_TERMS; t++)
#pragma GCC unroll 12
            for (int s = 0; s <= (t | 1); s++)
                equations->factor[t][s] += values[t] * cell.hessian * values[s];
    }
    /* The terms are orthonormal on the whole sample. A subsample that lacks the few rows on which
     * one of them rests must not take a long step along it. */
    double min_pivot = sums->below[sums->last_bin].hessian *
                       (0.02 + MAX_TERMS / (MAX_TERMS + (double)input->row_count));
    for (int t = 0; t < basis->term_count; t++) {
        double *row = equations->factor[t];
        double dispersion = (equations->variances[t] + sums->dispersion * min_pivot / 10) /
                            (row[t] + min_pivot / 10);
        equations->variances[t] = fmax(dispersion, input->min_dispersion) * input->design_effect;
        for (int s = 0; s <= t; s++) {
            for (int r = 0; r < s; r++)
                row[s] -= row[r] * equations->factor[s][r];
            row[s] = s < t ? row[s] / equations->factor[s][s] : sqrt(fmax(row[s], min_pivot));
        }
        for (int s = 0; s < t; s++)
            equations->estimates[t] -= row[s] * equations->estimates[s];
        equations->estimates[t] /= row[t];
    }
}

typedef struct candidate_fit {
    double probability;
    double score; /* the explained sum of squares, less a penalty for the degrees of freedom */
} candidate_fit;

static candidate_fit fit_curve(const rt_smoother_input *input, const rt_smoother_basis *basis,
                               const cumulative_sums *sums, double *effects)
{
    normal_equations equations;
    solve_normal_equations(input, basis, sums, &equations);
    double factors[MAX_TERMS], coefficients[MAX_TERMS];
    candidate_fit fit = {compute_posterior(equations.estimates, equations.variances,
                                           basis->term_count, input->prior, factors),
                         0};
    /* So unlikely an effect would add a tree to the model and next to nothing to its estimates. */
    if (!(fit.probability > 0.1))
        return (candidate_fit){isnan(fit.probability) ? 0 : fit.probability, 0};
    for (int t = basis->term_count - 1; t >= 0; t--) {
        coefficients[t] = t > 0 ? factors[t] * equations.estimates[t] : 0;
        for (int s = t + 1; s < basis->term_count; s++)
            coefficients[t] -= equations.factor[s][t] * coefficients[s];
        coefficients[t] /= equations.factor[t][t];
        fit.score -= t > 0 ? TERM_PENALTY * factors[t] * sums->dispersion : 0;
        for (int32_t bin = 1; bin <= sums->last_bin; bin++)
            effects[bin] += coefficients[t] * basis->bin_values[t][bin];
    }
    for (int32_t bin = 1; bin <= sums->last_bin; bin++)
        fit.score += effects[bin] *
                     (2 * input->cells[bin].residual - effects[bin] * input->cells[bin].hessian);
    return fit;
}

/* Returns the bin after which the mean of the bins in (begin, last] jumps, or 0 if there is no
 * significant jump. Adds its penalized gain to `score`. */
static int32_t find_jump(const rt_smoother_input *input, const cumulative_sums *sums, int32_t begin,
                         int32_t last, double *score)
{
    rt_cell_sums total = sum_bin_range(sums, begin, last);
    double row_hessian = sums->below[sums->last_bin].hessian / (double)input->row_count;
    double mean = total.residual / total.hessian, best_gain = JUMP_PENALTY * sums->dispersion;
    int32_t best = 0, best_end = 0;
    for (int32_t bin = begin + 1; bin < last; bin++) {
        rt_cell_sums left = sum_bin_range(sums, begin, bin);
        double excess = left.residual - mean * left.hessian,
               right_hessian = total.hessian - left.hessian;
        double numerator = excess * excess * total.hessian,
               denominator = left.hessian * right_hessian;
        if (numerator > best_gain * denominator &&
            fmin(left.hessian, right_hessian) > 4.5 * row_hessian) {
            best_gain = numerator / denominator * (1 + 1e-9);
            best = best_end = bin;
        } else if (best_end == bin - 1 && input->cells[bin].hessian == 0) {
            best_end = bin;
        }
    }
    if (best == 0)
        return 0;
    /* One outlier inflates the squares of its side, and so does not count as a jump. */
    rt_cell_sums left = sum_bin_range(sums, begin, best), right = sum_bin_range(sums, best, last);
    double dispersion =
        (left.square / left.hessian * right.hessian + right.square / right.hessian * left.hessian) /
        total.hessian;
    if (!(best_gain > JUMP_PENALTY * dispersion * input->design_effect))
        return 0;
    *score += best_gain - JUMP_PENALTY * sums->dispersion;
    return (best + best_end) / 2;
}

/* Binary segmentation. Overwrites `effects` only if its score is above min_score. */
static bool fit_jumps(const rt_smoother_input *input, const cumulative_sums *sums, double min_score,
                      double *effects)
{
    int32_t bounds[MAX_JUMPS + 2] = {0, sums->last_bin}, jump_count = 0;
    double score = 0;
    for (int32_t segment = 0; segment <= jump_count;) {
        int32_t bin = find_jump(input, sums, bounds[segment], bounds[segment + 1], &score);
        if (bin == 0) {
            segment++;
            continue;
        }
        if (jump_count == MAX_JUMPS)
            return false;
        memmove(bounds + segment + 2, bounds + segment + 1,
                (size_t)(++jump_count - segment) * sizeof *bounds);
        bounds[segment + 1] = bin;
    }
    if (!(score > fmax(min_score, 0)))
        return false;
    double mean = sums->below[sums->last_bin].residual / sums->below[sums->last_bin].hessian;
    for (int32_t segment = 0; segment <= jump_count; segment++) {
        rt_cell_sums total = sum_bin_range(sums, bounds[segment], bounds[segment + 1]);
        for (int32_t bin = bounds[segment] + 1; bin <= bounds[segment + 1]; bin++)
            effects[bin] = total.residual / total.hessian - mean;
    }
    return true;
}

/* Adds the shrunk contrast between the missing and the present values, if it is significant. */
static bool fit_missing_values(const rt_smoother_input *input, const cumulative_sums *sums,
                               double *effects)
{
    rt_cell_sums missing = input->cells[RT_MISSING_BIN], present = sums->below[sums->last_bin];
    if (!(missing.hessian > 0))
        return false;
    double contrast = missing.residual / missing.hessian - present.residual / present.hessian;
    double dispersion =
        fmax(sums->dispersion, missing.square / missing.hessian * input->design_effect);
    double statistic =
        contrast * contrast / (dispersion * (1 / missing.hessian + 1 / present.hessian));
    if (!(statistic > 8))
        return false;
    contrast *= 1 - 8 / statistic;
    double missing_share = missing.hessian / (missing.hessian + present.hessian);
    for (int32_t bin = 0; bin <= sums->last_bin; bin++)
        effects[bin] += contrast * ((bin == RT_MISSING_BIN) - missing_share);
    return true;
}

double rt_smooth_numeric_feature(const rt_smoother_input *input, const rt_smoother_basis *basis,
                                 double *effects)
{
    cumulative_sums sums;
    sums.last_bin = input->cell_count - 1;
    rt_cell_sums total = sums.below[0] = (rt_cell_sums){};
    for (int32_t bin = 1; bin <= sums.last_bin; bin++) {
        total.residual += input->cells[bin].residual;
        total.hessian += input->cells[bin].hessian;
        total.square += input->cells[bin].square;
        sums.below[bin] = total;
    }
    memset(effects, 0, (size_t)input->cell_count * sizeof *effects);
    if (!(total.hessian > 0))
        return 0;
    sums.dispersion =
        fmax(total.square / total.hessian, input->min_dispersion) * input->design_effect;
    candidate_fit fit =
        basis->term_count > 1 ? fit_curve(input, basis, &sums, effects) : (candidate_fit){};
    bool has_jumps = fit_jumps(input, &sums, fit.score, effects);
    bool has_missing_effect = fit_missing_values(input, &sums, effects);
    return has_jumps || has_missing_effect ? fmax(fit.probability, 0.9) : fit.probability;
}

/* ---- Categorical features -------------------------------------------------------------------- */

/* The variance of the levels is found by the method of moments. It is 0 unless their chi-squared
 * statistic is two standard deviations above that of noise. */
double rt_smooth_categorical_feature(const rt_smoother_input *input, double *effects)
{
    const rt_cell_sums *cells = input->cells;
    double level_count = 0, between = 0, unexplained = 0, square = 0, hessian = 0,
           hessian_square = 0;
    for (int32_t cell = 0; cell < input->cell_count; cell++) {
        if (!(cells[cell].hessian > 0))
            continue;
        double residual = cells[cell].residual - cells[cell].hessian * effects[cell];
        level_count++;
        between += cells[cell].residual * cells[cell].residual / cells[cell].hessian;
        unexplained += residual * residual / cells[cell].hessian;
        square += cells[cell].square;
        hessian += cells[cell].hessian;
        hessian_square += cells[cell].hessian * cells[cell].hessian;
    }
    memset(effects, 0, (size_t)input->cell_count * sizeof *effects);
    double degrees_of_freedom = level_count - 1,
           within_count = (double)input->row_count - level_count;
    if (degrees_of_freedom < 1 || within_count < 1)
        return 0;
    double within = fmax(square - unexplained, square / 100) / hessian * (double)input->row_count /
                    within_count;
    double dispersion = fmax(within, input->min_dispersion) * input->design_effect;
    double z = (between / dispersion - degrees_of_freedom) /
               sqrt(2 * degrees_of_freedom * (1 + degrees_of_freedom / within_count));
    if (!(z > 2))
        return 0;
    double variance =
        (between - degrees_of_freedom * dispersion) / (hessian - hessian_square / hessian);
    double penalty = (0.2 + 0.8 * input->sample_share) * dispersion / variance;
    for (int32_t cell = 0; cell < input->cell_count; cell++)
        effects[cell] = cells[cell].residual / (cells[cell].hessian + penalty);
    return z * z / (z * z + 9);
}
