/* The Gaussian likelihood, for the mean and the standard deviation.
 *
 * Values: the outcome minus its median. Constants: that median, then the variance of all rows.
 *
 * The variance from two moments cancels where the outcome is far from the median, relative to its
 * local spread. For such data the score has no moments, and makes two passes over the rows. The
 * values are then the outcome itself, the first constant is 0, and a third is the variance offset
 * of the loss. */
#include <float.h>
#include <math.h>

#include "base/sort.h"
#include "math/elementary.h"
#include "score/objective.h"
#include "score/scores.h"

/* At this ratio of spread to distance from the median, two moments still give 5 digits. */
static constexpr double MIN_RELATIVE_SPREAD = 1e-5;
static constexpr int TWO_PASS_CONSTANT_COUNT = 3;

static bool uses_two_passes(const rt_score *score)
{
    return score->constant_count == TWO_PASS_CONSTANT_COUNT;
}

/* Returns the smallest spread of a run of sorted outcomes that is positive, but too small for the
 * moments, or 0 if there is none. Runs lengthen with the data, so that chance does not produce one.
 */
static double find_unresolved_spread(const rt_score *score, const double *outcome, rt_arena *arena)
{
    int64_t row_count = 0;
    const int32_t *rows = rt_score_list_active_rows(score, arena, &row_count);
    double *y = RT_NEW(arena, double, row_count), min_spread = INFINITY;
    for (int64_t i = 0; y && i < row_count; i++)
        y[i] = outcome[rows[i]];
    const int32_t *order = y ? rt_argsort(y, 1, row_count, arena) : nullptr;
    for (int64_t first = 0, last = 4 + row_count / 4096; order && last < row_count;
         first++, last++) {
        double spread = y[order[last]] - y[order[first]];
        if (spread > 0 &&
            spread < MIN_RELATIVE_SPREAD * fabs(y[order[first]] - score->constants[0]))
            min_spread = fmin(min_spread, spread);
    }
    return isfinite(min_spread) ? min_spread : 0;
}

[[nodiscard]] static rtree_status read_gaussian_data(rt_score *score, const rtree_data *data,
                                                     const rt_score_params *params, rt_arena *arena,
                                                     rtree_error *err)
{
    (void)params;
    double *constants = nullptr;
    RT_TRY(rt_score_read_centred_outcome(score, data, arena, &constants, err));
    double stddev = rt_score_compute_stddev(score, score->values);
    double variance = constants[1] = stddev * stddev;
    if (data->fitted_score && !uses_two_passes(data->fitted_score))
        return RTREE_OK;
    const double *outcome = data->roles[RT_ROLE_OUTCOME].values;
    rt_arena temporary_arena = {};
    double spread = find_unresolved_spread(score, outcome, &temporary_arena), *values = nullptr;
    bool has_failed = temporary_arena.failed;
    rt_arena_free(&temporary_arena);
    if (has_failed || spread == 0)
        return has_failed ? rt_set_out_of_memory(err) : RTREE_OK;
    RT_TRY(rt_score_allocate_values(score, 1, TWO_PASS_CONSTANT_COUNT, arena, &values, &constants,
                                    err));
    rt_score_copy_column(score, outcome, values);
    constants[1] = variance;
    constants[2] = fmax(1e-8 * spread * spread, 1e-100 * variance);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status configure_gaussian(rt_score *score, const rt_score_params *params,
                                                     rt_arena *arena, rtree_error *err)
{
    (void)params, (void)arena;
    score->output_count = score->gradient_count = 2;
    score->moment_count = uses_two_passes(score) ? 0 : 2;
    return rt_score_require_valid_shape(
        score->column_count == 1 && (uses_two_passes(score) || score->constant_count == 2), err);
}

/* The components of psi standardised by their Fisher information, z and (z^2 - 1) / sqrt(2), times
 * the standard deviation. */
static bool compute_gaussian_gradients(const rt_score *score, const int32_t *row_indices,
                                       int64_t row_count, rt_gradients *gradients, double *scratch)
{
    (void)scratch;
    double *mean_gradient = gradients->gradient,
           *stddev_gradient = mean_gradient + gradients->stride;
    double weight_sum = 0, mean = 0, square_sum = 0;
    rt_score_gather_gradient(score, 0, 1, row_indices, row_count, mean_gradient);
    for (int64_t i = 0; i < row_count; i++) {
        double weight = rt_get_weight(score->weight, row_indices[i]);
        weight_sum += weight, mean += weight * mean_gradient[i],
            square_sum += weight * mean_gradient[i] * mean_gradient[i];
    }
    mean /= weight_sum;
    double variance = square_sum / weight_sum - mean * mean;
    if (!(variance > 0))
        return false;
    double factor = 1 / sqrt(2 * variance);
    for (int64_t i = 0; i < row_count; i++)
        stddev_gradient[i] = (mean_gradient[i] - mean) * (mean_gradient[i] - mean) * factor;
    return true;
}

static void compute_gaussian_row_moments(const rt_score *score, const int32_t *row_indices,
                                         int64_t row_count, double *moments)
{
    for (int64_t i = 0; i < row_count; i++) {
        double y = score->values[row_indices[i]];
        moments[2 * i] = y, moments[2 * i + 1] = y * y;
    }
}

static rtree_reason solve_gaussian_moments(const rt_score *score, const double *means,
                                           double *theta, double *jacobian, double *scratch)
{
    (void)scratch;
    double variance = means[1] - means[0] * means[0];
    double stddev = variance > 64 * DBL_EPSILON * means[1] ? sqrt(variance) : 0;
    theta[0] = score->constants[0] + means[0];
    theta[1] = stddev;
    if (jacobian) {
        double slope = stddev > 0 ? 0.5 / stddev : 0;
        jacobian[0] = 1, jacobian[1] = 0;
        jacobian[2] = -2 * means[0] * slope, jacobian[3] = slope;
    }
    return RTREE_REASON_NONE;
}

/* Deviations are taken from the first neighbour, so that equal outcomes have a spread of exactly 0.
 */
static rtree_reason solve_gaussian_rows(const rt_score *score, const rt_neighbours *neighbours,
                                        double *theta, double *influence, double *scratch)
{
    (void)scratch;
    const int32_t *rows = neighbours->row_indices;
    double origin = score->values[rows[0]], mean = 0, variance = 0;
    for (int64_t i = 0; i < neighbours->row_count; i++)
        mean += neighbours->alpha[i] * (score->values[rows[i]] - origin);
    for (int64_t i = 0; i < neighbours->row_count; i++)
        variance += neighbours->alpha[i] * rt_square(score->values[rows[i]] - origin - mean);
    theta[0] = origin + mean;
    theta[1] = sqrt(variance);
    double slope = variance > 0 ? 0.5 / theta[1] : 0;
    for (int64_t i = 0; influence && i < neighbours->row_count; i++) {
        double residual = score->values[rows[i]] - origin - mean;
        influence[2 * i] = residual;
        influence[2 * i + 1] = slope * (residual * residual - variance);
    }
    return RTREE_REASON_NONE;
}

static double get_variance_offset(const rt_score *score)
{
    return uses_two_passes(score) ? score->constants[2] : 1e-8 * score->constants[1];
}

/* The negative log likelihood, up to a constant. The variance offset keeps it finite at theta[1] =
 * 0. */
static double compute_gaussian_loss(const rt_score *score, int64_t row, const double *theta,
                                    double *scratch)
{
    (void)scratch;
    double global_variance = score->constants[1];
    double variance = theta[1] * theta[1] + get_variance_offset(score);
    double residual = score->values[row] - (theta[0] - score->constants[0]);
    return global_variance > 0
               ? 0.5 * (residual * residual / variance + rt_log(variance / global_variance))
               : 0;
}

/* The negative log likelihood. The floor keeps it finite at theta[1] = 0. */
static double compute_gaussian_test_loss(const rt_score *score, const rt_test_rows *rows,
                                         int64_t row, const double *theta)
{
    constexpr double LOG_TWO_PI = 1.8378770664093453;
    double variance = theta[1] > 0 ? theta[1] * theta[1] : get_variance_offset(score);
    variance = fmax(variance, DBL_MIN);
    double residual = rt_test_rows_get_outcome(rows, row) - theta[0];
    return 0.5 * (residual * residual / variance + rt_log(variance) + LOG_TWO_PI);
}

static rt_domain get_gaussian_domain(const rt_score *score, int64_t output)
{
    return output == 0 ? RT_REAL_DOMAIN
                       : rt_make_positive_domain(sqrt(fmax(get_variance_offset(score), 0)), false);
}

static void append_gaussian_name(const rt_score *score, int64_t output, rtree_buffer *name)
{
    (void)score;
    rt_buffer_append_string(name, output == 0 ? "mean" : "standard deviation");
}

const rt_score_type rt_gaussian_score = {
    .name = "gaussian",
    .objective = &rt_gaussian_objective,
    .read_data = read_gaussian_data,
    .configure = configure_gaussian,
    .compute_gradients = compute_gaussian_gradients,
    .compute_row_moments = compute_gaussian_row_moments,
    .solve_moments = solve_gaussian_moments,
    .solve_rows = solve_gaussian_rows,
    .compute_loss = compute_gaussian_loss,
    .compute_test_loss = compute_gaussian_test_loss,
    .get_domain = get_gaussian_domain,
    .append_output_name = append_gaussian_name,
};
