/* The mean of one or more outcomes: psi = y - theta.
 *
 * Values: each outcome minus its origin. Constants: the origins, then each outcome's scale factor
 * in the gradients and the loss, which weights the outcomes equally whatever their units. */
#include "score/objective.h"
#include "score/polynomial.h"
#include "score/scores.h"

rtree_status rt_score_infer_mean_domains(rt_score *score, rt_role outcome, const double *weight,
                                         int64_t row_count, rt_arena *arena, rtree_error *err)
{
    rt_domain *domains = RT_NEW(arena, rt_domain, outcome.column_count);
    if (!domains)
        return rt_set_out_of_memory(err);
    for (int64_t k = 0; k < outcome.column_count; k++)
        domains[k] = rt_infer_mean_domain(outcome, k, weight, row_count);
    score->domains = domains;
    score->domain_count = outcome.column_count;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status read_mean_data(rt_score *score, const rtree_data *data,
                                                 const rt_score_params *params, rt_arena *arena,
                                                 rtree_error *err)
{
    (void)params;
    RT_TRY(rt_score_require_role(score, data, RT_ROLE_OUTCOME, RT_MAX_OUTCOMES, err));
    rt_role outcome = data->roles[RT_ROLE_OUTCOME];
    int64_t outcome_count = score->outcome_count = outcome.column_count;
    double *values = nullptr, *constants = nullptr;
    RT_TRY(rt_score_allocate_values(score, outcome_count, 2 * outcome_count, arena, &values,
                                    &constants, err));
    for (int64_t k = 0; k < outcome_count; k++) {
        constants[k] = rt_score_copy_shifted_column(score, outcome, k, values + k);
        double stddev = outcome_count > 1 ? rt_score_compute_stddev(score, values + k) : 0;
        constants[outcome_count + k] = stddev > 0 ? 1 / stddev : 1;
    }
    return rt_score_infer_mean_domains(score, outcome, score->weight, score->row_count, arena, err);
}

[[nodiscard]] static rtree_status configure_mean(rt_score *score, const rt_score_params *params,
                                                 rt_arena *arena, rtree_error *err)
{
    (void)params, (void)arena;
    score->output_count = score->gradient_count = score->moment_count = score->outcome_count;
    return rt_score_require_valid_shape(score->column_count == score->outcome_count &&
                                            score->column_count <= RT_MAX_OUTCOMES &&
                                            score->constant_count == 2 * score->outcome_count,
                                        err);
}

static bool compute_mean_gradients(const rt_score *score, const int32_t *row_indices,
                                   int64_t row_count, rt_gradients *gradients, double *scratch)
{
    (void)scratch;
    bool varies = false;
    for (int64_t k = 0; k < score->outcome_count; k++)
        varies |= rt_score_gather_gradient(score, k, score->constants[score->outcome_count + k],
                                           row_indices, row_count,
                                           gradients->gradient + k * gradients->stride);
    return varies;
}

/* Adds the origin of output `k`. Rounding, or a local polynomial, may leave the domain. */
static double restore_origin(const rt_score *score, int64_t k, double shifted_mean)
{
    double mean = score->constants[k] + shifted_mean;
    return k < score->domain_count ? rt_domain_clamp(&score->domains[k], mean) : mean;
}

static rtree_reason solve_mean_moments(const rt_score *score, const double *means, double *theta,
                                       double *jacobian, double *scratch)
{
    (void)scratch;
    int64_t outcome_count = score->outcome_count;
    for (int64_t k = 0; k < outcome_count; k++) {
        theta[k] = restore_origin(score, k, means[k]);
        for (int64_t m = 0; jacobian && m < outcome_count; m++)
            jacobian[k * outcome_count + m] = k == m;
    }
    return RTREE_REASON_NONE;
}

static rtree_reason solve_mean_rows(const rt_score *score, const rt_neighbours *neighbours,
                                    double *theta, double *influence, double *scratch)
{
    rtree_reason reason = rt_polynomial_regress(score, neighbours, theta, influence, scratch);
    for (int64_t k = 0; k < score->outcome_count; k++)
        theta[k] = restore_origin(score, k, theta[k]);
    return reason;
}

static double compute_mean_loss(const rt_score *score, int64_t row, const double *theta,
                                double *scratch)
{
    (void)scratch;
    double loss = 0;
    for (int64_t k = 0; k < score->outcome_count; k++) {
        double residual =
            score->values[row * score->column_count + k] - (theta[k] - score->constants[k]);
        residual *= score->constants[score->outcome_count + k];
        loss += residual * residual;
    }
    return loss;
}

static double compute_mean_squared_error(const rt_score *score, const rt_test_rows *rows,
                                         int64_t row, const double *theta)
{
    const double *y = rows->data.roles[RT_ROLE_OUTCOME].values + row * score->outcome_count;
    double loss = 0;
    for (int64_t k = 0; k < score->outcome_count; k++)
        loss += (y[k] - theta[k]) * (y[k] - theta[k]);
    return loss / (double)score->outcome_count;
}

const rt_score_type rt_mean_score = {
    .name = "mean",
    .supports_polynomial = true,
    .objective = &rt_quadratic_objective,
    .read_data = read_mean_data,
    .configure = configure_mean,
    .compute_gradients = compute_mean_gradients,
    .compute_row_moments = rt_score_gather_moments,
    .solve_moments = solve_mean_moments,
    .solve_rows = solve_mean_rows,
    .get_scratch_size = rt_polynomial_get_regression_scratch_size,
    .compute_loss = compute_mean_loss,
    .compute_test_loss = compute_mean_squared_error,
};
