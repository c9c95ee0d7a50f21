/* The pilot fit: a binned Gaussian local linear regression on ranks. Its slopes and residuals give
 * the optimal side lengths. */
#include <string.h>

#include "base/parallel.h"
#include "estimators/tree/optimal.h"
#include "math/elementary.h"
#include "math/linalg.h"
#include "risk/asymptotic.h"
#include "risk/cell.h"

static constexpr int MAX_TERMS = RT_MAX_PILOT_FEATURES + 1;
static constexpr int NO_FEATURE = -1;

/* The Gaussian kernel is truncated at this many bandwidths. */
static constexpr double TRUNCATION = 5;

typedef struct pilot_fit {
    const rt_ranked_rows *rows;
    int64_t bins_per_feature, bin_count, term_count;
    int32_t *bin;                         /* by row */
    double effective_count, total_weight; /* Kish's effective row count, and the sum of weights */
    double within_squares;                /* the sum of squares inside the bins */
    double *weight, *sum;                 /* by bin: w and w y */
    double *moments;                      /* bin_count per entry of the normal equations */
    double *coefficients;                 /* term_count per bin: the fitted value and its slopes */
    double *buffer, *taps;                /* bin_count; 2 * bins_per_feature */
    double bandwidth[RT_MAX_PILOT_FEATURES], trace;
} pilot_fit;

int64_t rt_count_pilot_bins(int64_t row_count, int64_t feature_count)
{
    static const int64_t max_bins[RT_MAX_PILOT_FEATURES] = {2048, 64, 20, 10};
    int64_t bins_per_feature =
        feature_count == 1
            ? row_count
            : 2 * (int64_t)ceil(rt_pow((double)row_count, 1 / (double)feature_count));
    return rt_max(1, rt_min(bins_per_feature, max_bins[feature_count - 1]));
}

/* Convolves `in` along `feature` with the weights K(t / bandwidth) t^power at distance t. */
static void smooth_along_feature(const pilot_fit *fit, int64_t feature, int power, const double *in,
                                 double *out)
{
    int64_t bins_per_feature = fit->bins_per_feature, stride = 1;
    double width = fit->bandwidth[feature] * (double)bins_per_feature;
    int64_t radius = rt_min(bins_per_feature - 1, (int64_t)ceil(TRUNCATION * width));
    for (int64_t j = 0; j < feature; j++)
        stride *= bins_per_feature;
    double *taps = fit->taps + radius;
    for (int64_t t = -radius; t <= radius; t++) {
        double z = (double)t / width, distance = (double)t / (double)bins_per_feature;
        taps[t] = rt_exp(-z * z / 2) * (power > 0 ? distance : 1) * (power > 1 ? distance : 1);
    }
    memset(out, 0, (size_t)fit->bin_count * sizeof *out);
    for (int64_t start = 0; start < fit->bin_count; start += bins_per_feature * stride)
        for (int64_t t = -radius; t <= radius; t++) {
            int64_t first = start + rt_max(0, -t) * stride;
            rt_add_scaled(out + first, taps[t], in + first + t * stride,
                          (bins_per_feature - rt_max(t, -t)) * stride);
        }
}

/* Convolves `in` along every feature, with one factor of the distance for each of the features `a`
 * and `b` that is not NO_FEATURE. */
static void smooth_grid(const pilot_fit *fit, int64_t a, int64_t b, const double *in, double *out)
{
    for (int64_t j = 0; j < fit->rows->feature_count; j++) {
        memcpy(fit->buffer, j == 0 ? in : out, (size_t)fit->bin_count * sizeof *out);
        smooth_along_feature(fit, j, (a == j) + (b == j), fit->buffer, out);
    }
}

/* Solves the normal equations of `bin`, and returns its contribution to the smoother's trace. */
static double solve_bin(const pilot_fit *fit, int64_t bin)
{
    double normal[MAX_TERMS * MAX_TERMS], leverage[MAX_TERMS] = {1};
    double *coefficients = fit->coefficients + bin * fit->term_count;
    const double *moment = fit->moments + bin;
    for (int64_t a = 0; a < fit->term_count; a++) {
        for (int64_t b = 0; b <= a; b++, moment += fit->bin_count)
            normal[a * fit->term_count + b] = *moment;
        coefficients[a] = *moment;
        moment += fit->bin_count;
    }
    rt_cholesky(normal, fit->term_count, 1e-6);
    rt_cholesky_solve(normal, fit->term_count, coefficients);
    rt_cholesky_solve(normal, fit->term_count, leverage);
    return fit->weight[bin] * leverage[0];
}

/* Fits at the current bandwidths, and returns AICc (Hurvich, Simonoff and Tsai 1998). */
static double fit_pilot(pilot_fit *fit)
{
    double *moment = fit->moments, squares = fit->within_squares;
    for (int64_t a = NO_FEATURE; a < fit->rows->feature_count; a++) {
        for (int64_t b = NO_FEATURE; b <= a; b++, moment += fit->bin_count)
            smooth_grid(fit, a, b, fit->weight, moment);
        smooth_grid(fit, a, NO_FEATURE, fit->sum, moment);
        moment += fit->bin_count;
    }
    fit->trace = 0;
    for (int64_t bin = 0; bin < fit->bin_count; bin++) {
        if (fit->weight[bin] == 0)
            continue;
        fit->trace += solve_bin(fit, bin);
        double residual =
            fit->sum[bin] / fit->weight[bin] - fit->coefficients[bin * fit->term_count];
        squares += fit->weight[bin] * residual * residual;
    }
    double residual_df = fit->effective_count - fit->trace - 2;
    return residual_df > 0
               ? rt_log(squares / fit->total_weight) + 2 * (fit->trace + 1) / residual_df
               : INFINITY;
}

static void set_bandwidths(pilot_fit *fit, double bandwidth)
{
    for (int64_t j = 0; j < fit->rows->feature_count; j++)
        fit->bandwidth[j] = bandwidth;
}

/* Multiplies the bandwidth of `feature` by `factor` for as long as that lowers *best_aicc. */
static void refine_bandwidth(pilot_fit *fit, int64_t feature, double factor, double *best_aicc)
{
    for (;;) {
        double before = fit->bandwidth[feature], after = before * factor;
        if (after > 4 || after * (double)fit->bins_per_feature < 0.5)
            return;
        fit->bandwidth[feature] = after;
        double aicc = fit_pilot(fit);
        if (!(aicc < *best_aicc)) {
            fit->bandwidth[feature] = before;
            return;
        }
        *best_aicc = aicc;
    }
}

/* Selects a common bandwidth from a geometric grid, then refines it for each feature. */
[[nodiscard]] static rtree_status select_bandwidths(pilot_fit *fit, rt_execution execution,
                                                    rtree_error *err)
{
    int64_t feature_count = fit->rows->feature_count, step_count = feature_count == 1 ? 22 : 8;
    double min_bandwidth =
        fmin(0.5, (feature_count == 1 ? 2 : 0.7) / (double)fit->bins_per_feature);
    double best_aicc = INFINITY, best_bandwidth = 0.5;
    for (int64_t step = 0; step < step_count; step++) {
        RT_TRY(rt_report_progress(execution, "smoothing", step, step_count, err));
        set_bandwidths(fit, min_bandwidth * rt_pow(0.5 / min_bandwidth,
                                                   (double)step / (double)(step_count - 1)));
        double aicc = fit_pilot(fit);
        if (aicc < best_aicc) {
            best_aicc = aicc;
            best_bandwidth = fit->bandwidth[0];
        }
    }
    set_bandwidths(fit, best_bandwidth);
    for (int64_t j = 0; feature_count > 1 && j < 2 * feature_count; j++)
        refine_bandwidth(fit, j % feature_count, j < feature_count ? 2 : 0.7, &best_aicc);
    fit_pilot(fit);
    return RTREE_OK;
}

static void bin_rows(pilot_fit *fit, rt_cell *cells)
{
    const rt_ranked_rows *rows = fit->rows;
    rt_cell all = {};
    for (int64_t i = 0; i < rows->row_count; i++) {
        int64_t bin = 0;
        for (int64_t j = rows->feature_count - 1; j >= 0; j--)
            bin = bin * fit->bins_per_feature +
                  (int64_t)(rows->scaled_ranks[i * rows->feature_count + j] *
                            (double)fit->bins_per_feature);
        fit->bin[i] = (int32_t)bin;
        rt_cell_add(&cells[bin], rows->outcome[i], rows->weight[i]);
    }
    for (int64_t bin = 0; bin < fit->bin_count; bin++) {
        fit->weight[bin] = cells[bin].weight;
        fit->sum[bin] = cells[bin].weight * cells[bin].mean;
        fit->within_squares += cells[bin].squares;
        all = rt_cell_merge(all, cells[bin]);
    }
    fit->total_weight = all.weight;
    fit->effective_count = 1 / (1 - rt_cell_get_bessel_factor(all));
}

static double compute_residual(const pilot_fit *fit, int64_t row)
{
    const rt_ranked_rows *rows = fit->rows;
    const double *coefficients = fit->coefficients + fit->bin[row] * fit->term_count;
    double residual = rows->outcome[row] - coefficients[0],
           bins_per_feature = (double)fit->bins_per_feature;
    for (int64_t j = 0; j < rows->feature_count; j++) {
        double bin_coordinate =
            rows->scaled_ranks[row * rows->feature_count + j] * bins_per_feature;
        residual -=
            coefficients[1 + j] * (bin_coordinate - floor(bin_coordinate) - 0.5) / bins_per_feature;
    }
    return residual;
}

/* Replaces `slopes` by cut rates. scaled_noise is sigma^2 / (n f), and `density` is in rows per
 * unit of volume. */
static void convert_slopes_to_rates(double *slopes, int64_t feature_count, double scaled_noise,
                                    double density, int64_t min_leaf)
{
    static const double unit_ranges[RT_MAX_PILOT_FEATURES] = {1, 1, 1, 1};
    if (feature_count == 1 && slopes[0] == 0)
        return;
    double sides[RT_MAX_PILOT_FEATURES], expected_rows = density, cut_feature_count = 0;
    /* For noiseless data, the lower bound is the rounding error of the scaled outcome. */
    rt_compute_optimal_sides(fmax(scaled_noise, 1e-30 / density), slopes,
                             feature_count > 1 ? unit_ranges : nullptr, feature_count, sides);
    for (int64_t j = 0; j < feature_count; j++) {
        expected_rows *= sides[j];
        cut_feature_count += sides[j] < 1;
    }
    double widening = cut_feature_count > 0
                          ? rt_pow(fmax(1, (double)min_leaf / expected_rows), 1 / cut_feature_count)
                          : 1;
    for (int64_t j = 0; j < feature_count; j++)
        slopes[j] = 1 / (sides[j] < 1 ? sides[j] * widening : sides[j]);
}

/* Replaces the slopes of every nonempty bin by cut rates. sigma^2 / (n f) is estimated as the
 * smoothed (w r)^2 divided by the square of the smoothed w, per unit of volume. */
static void compute_bin_rates(pilot_fit *fit, int64_t min_leaf)
{
    const rt_ranked_rows *rows = fit->rows;
    double *noise = fit->moments, *count = noise + fit->bin_count, *volume = count + fit->bin_count;
    double *weight = volume + fit->bin_count;
    for (int64_t bin = 0; bin < fit->bin_count; bin++) {
        noise[bin] = count[bin] = 0;
        volume[bin] = 1 / (double)fit->bin_count;
        weight[bin] = fit->weight[bin];
    }
    for (int64_t i = 0; i < rows->row_count; i++) {
        double weighted = rows->weight[i] * compute_residual(fit, i);
        noise[fit->bin[i]] += weighted * weighted;
        count[fit->bin[i]]++;
    }
    for (int64_t j = 0; j < rows->feature_count; j++)
        fit->bandwidth[j] = fmax(2 * fit->bandwidth[j], 10 / (double)rows->row_count);
    for (double *field = noise; field <= weight; field += fit->bin_count)
        smooth_grid(fit, NO_FEATURE, NO_FEATURE, field, field);
    double inflation = fit->effective_count / fmax(fit->effective_count - fit->trace, 1);
    for (int64_t bin = 0; bin < fit->bin_count; bin++)
        if (fit->weight[bin] > 0)
            convert_slopes_to_rates(
                fit->coefficients + bin * fit->term_count + 1, rows->feature_count,
                inflation * noise[bin] / weight[bin] / weight[bin] * volume[bin],
                count[bin] / volume[bin], min_leaf);
}

rtree_status rt_estimate_cut_rates(const rt_ranked_rows *rows, int64_t min_leaf,
                                   rt_execution execution, rt_arena *arena, double *rates,
                                   rtree_error *err)
{
    int64_t bins_per_feature = rt_count_pilot_bins(rows->row_count, rows->feature_count),
            bin_count = 1, term_count = rows->feature_count + 1;
    for (int64_t j = 0; j < rows->feature_count; j++)
        bin_count *= bins_per_feature;
    pilot_fit fit = {.rows = rows,
                     .bins_per_feature = bins_per_feature,
                     .bin_count = bin_count,
                     .term_count = term_count,
                     .bin = RT_NEW(arena, int32_t, rows->row_count),
                     .weight = RT_NEW(arena, double, bin_count),
                     .sum = RT_NEW(arena, double, bin_count),
                     .moments =
                         RT_NEW(arena, double, (term_count + 3) * term_count / 2 * bin_count),
                     .coefficients = RT_NEW(arena, double, term_count *bin_count),
                     .buffer = RT_NEW(arena, double, bin_count),
                     .taps = RT_NEW(arena, double, 2 * bins_per_feature)};
    rt_cell *cells = RT_NEW_ZERO(arena, rt_cell, bin_count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    bin_rows(&fit, cells);
    RT_TRY(select_bandwidths(&fit, execution, err));
    compute_bin_rates(&fit, min_leaf);
    for (int64_t i = 0; i < rows->row_count; i++)
        memcpy(rates + i * rows->feature_count, fit.coefficients + fit.bin[i] * term_count + 1,
               (size_t)rows->feature_count * sizeof *rates);
    return RTREE_OK;
}
