/* The gamma likelihood, for the mean and the shape k: log k - digamma(k) = log E y - E log y.
 *
 * Values: y / m and its log, for m the mean of all rows. Constants: m. */
#include <float.h>
#include <math.h>

#include "math/distributions.h"
#include "math/elementary.h"
#include "score/objective.h"
#include "score/scores.h"

static bool is_positive(double y)
{
    return y > 0;
}

[[nodiscard]] static rtree_status read_gamma_data(rt_score *score, const rtree_data *data,
                                                  const rt_score_params *params, rt_arena *arena,
                                                  rtree_error *err)
{
    (void)params;
    double *values = nullptr, *constants = nullptr;
    score->outcome_count = 1;
    RT_TRY(rt_score_require_outcome(score, data, is_positive, "above 0", err));
    RT_TRY(rt_score_allocate_values(score, 2, 1, arena, &values, &constants, err));
    rt_score_copy_column(score, data->roles[RT_ROLE_OUTCOME].values, values);
    constants[0] = rt_score_compute_mean(score, values);
    for (double *value = values; value < values + 2 * score->row_count; value += 2) {
        value[0] = fmax(value[0] / constants[0], DBL_MIN);
        value[1] = rt_log(value[0]);
    }
    if (!(rt_log(rt_score_compute_mean(score, values)) - rt_score_compute_mean(score, values + 1) >
          1e-13))
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "outcome is constant, or nearly, so its gamma shape is infinite; the "
                            "exponential score still estimates its mean");
    return RTREE_OK;
}

[[nodiscard]] static rtree_status configure_gamma(rt_score *score, const rt_score_params *params,
                                                  rt_arena *arena, rtree_error *err)
{
    (void)params, (void)arena;
    score->output_count = score->gradient_count = score->moment_count = 2;
    return rt_score_require_valid_shape(score->column_count == 2 && score->constant_count == 1,
                                        err);
}

/* Accurate to 1.5% (Minka 2002). `log_mean_ratio` is log E y - E log y. */
static double approximate_shape(double log_mean_ratio)
{
    return (3 - log_mean_ratio +
            sqrt((log_mean_ratio - 3) * (log_mean_ratio - 3) + 24 * log_mean_ratio)) /
           (12 * log_mean_ratio);
}

/* Sets `slope` to the derivative of log k - digamma(k) in the last of four Newton steps. */
static double solve_shape(double log_mean_ratio, double *slope)
{
    double shape = approximate_shape(log_mean_ratio);
    for (int iteration = 0; iteration < 4; iteration++) {
        *slope = rt_log_minus_digamma_slope(shape);
        shape -= (rt_log_minus_digamma(shape) - log_mean_ratio) / *slope;
    }
    return shape;
}

double rt_solve_gamma_shape(double log_mean_ratio)
{
    double slope = 0;
    return solve_shape(log_mean_ratio, &slope);
}

/* The two components of psi, which are orthogonal, standardised by their Fisher information. */
static bool compute_gamma_gradients(const rt_score *score, const int32_t *row_indices,
                                    int64_t row_count, rt_gradients *gradients, double *scratch)
{
    (void)scratch;
    double *mean_gradient = gradients->gradient,
           *shape_gradient = mean_gradient + gradients->stride;
    double weight_sum = 0, mean = 0, mean_log = 0;
    for (int64_t i = 0; i < row_count; i++) {
        const double *value = score->values + 2 * (int64_t)row_indices[i];
        double weight = rt_get_weight(score->weight, row_indices[i]);
        weight_sum += weight;
        mean += weight * (mean_gradient[i] = value[0]);
        mean_log += weight * (shape_gradient[i] = value[1]);
    }
    double log_mean_ratio = rt_log(mean / weight_sum) - mean_log / weight_sum;
    double inverse = weight_sum / mean;
    if (!(log_mean_ratio > 1e-13))
        return false;
    double shape = approximate_shape(log_mean_ratio);
    double factor = 1 / sqrt(-shape * rt_log_minus_digamma_slope(shape));
    for (int64_t i = 0; i < row_count; i++) {
        mean_gradient[i] *= inverse;
        shape_gradient[i] = (shape_gradient[i] - mean_gradient[i]) * factor;
    }
    return true;
}

static rtree_reason solve_gamma_moments(const rt_score *score, const double *means, double *theta,
                                        double *jacobian, double *scratch)
{
    (void)scratch;
    double log_mean_ratio = rt_log(means[0]) - means[1];
    if (!(log_mean_ratio > 1e-13)) {
        theta[0] = theta[1] = NAN;
        return RTREE_REASON_NO_SOLUTION;
    }
    double slope = 0, shape = solve_shape(log_mean_ratio, &slope);
    theta[0] = means[0] * score->constants[0];
    theta[1] = shape;
    if (jacobian) {
        jacobian[0] = score->constants[0], jacobian[1] = 0;
        jacobian[2] = 1 / (means[0] * slope), jacobian[3] = -1 / slope;
    }
    return RTREE_REASON_NONE;
}

/* The negative log likelihood, up to a constant. */
static double compute_gamma_loss(const rt_score *score, int64_t row, const double *theta,
                                 double *scratch)
{
    (void)scratch;
    double shape = theta[1];
    double scaled = shape * score->values[2 * row] * score->constants[0] / theta[0];
    return scaled - shape * rt_log(scaled) + rt_log_gamma(shape);
}

[[nodiscard]] static rtree_status read_gamma_test_rows(const rt_score *score, rt_test_rows *rows,
                                                       rt_arena *arena, rtree_error *err)
{
    (void)score, (void)arena;
    return rt_score_require_outcome(&rows->score, &rows->data, is_positive, "above 0", err);
}

/* The negative log likelihood. */
static double compute_gamma_test_loss(const rt_score *score, const rt_test_rows *rows, int64_t row,
                                      const double *theta)
{
    (void)score;
    double y = rt_test_rows_get_outcome(rows, row), shape = theta[1], scaled = shape * y / theta[0];
    return scaled - shape * rt_log(scaled) + rt_log_gamma(shape) + rt_log(y);
}

/* Neither output can be 0, so there is no event size. */
static rt_domain get_gamma_domain(const rt_score *score, int64_t output)
{
    (void)score, (void)output;
    return rt_make_positive_domain(0, false);
}

static void append_gamma_name(const rt_score *score, int64_t output, rtree_buffer *name)
{
    (void)score;
    rt_buffer_append_string(name, output == 0 ? "mean" : "shape");
}

const rt_score_type rt_gamma_score = {
    .name = "gamma",
    .objective = &rt_gamma_objective,
    .read_data = read_gamma_data,
    .configure = configure_gamma,
    .compute_gradients = compute_gamma_gradients,
    .compute_row_moments = rt_score_gather_moments,
    .solve_moments = solve_gamma_moments,
    .compute_loss = compute_gamma_loss,
    .read_test_rows = read_gamma_test_rows,
    .compute_test_loss = compute_gamma_test_loss,
    .get_domain = get_gamma_domain,
    .append_output_name = append_gamma_name,
};
