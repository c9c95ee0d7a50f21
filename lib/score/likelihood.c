/* Likelihoods with one parameter: the Poisson rate, the Bernoulli probability and the exponential
 * mean. The local constant is sum y / sum exposure; a local polynomial is on the link's scale.
 *
 * Values: the outcome, then the exposure if there is one. Constants: the estimate on all rows. */
#include <float.h>
#include <math.h>

#include "math/elementary.h"
#include "score/objective.h"
#include "score/scores.h"
#include "score/single_index.h"

typedef struct likelihood_family {
    rt_single_index_loss loss;
    bool has_logit_link; /* else the link is the log */
    bool (*is_valid)(double);
    const char *domain, *output_name;
} likelihood_family;

static bool is_nonnegative(double y)
{
    return y >= 0;
}

static bool is_in_unit_interval(double y)
{
    return y >= 0 && y <= 1;
}

static void evaluate_poisson_loss(const rt_single_index_loss *loss, rt_single_index_rows rows)
{
    (void)loss;
    rt_exp_array(rows.index, rows.row_count, rows.hessian);
    for (int64_t i = 0; i < rows.row_count; i++) {
        rows.hessian[i] *= rows.exposure ? rows.exposure[i] : 1;
        rows.psi[i] = rows.y[i] - rows.hessian[i];
    }
}

static void evaluate_bernoulli_loss(const rt_single_index_loss *loss, rt_single_index_rows rows)
{
    (void)loss;
    for (int64_t i = 0; i < rows.row_count; i++)
        rows.psi[i] = -fabs(rows.index[i]);
    rt_exp_array(rows.psi, rows.row_count, rows.psi);
    for (int64_t i = 0; i < rows.row_count; i++) {
        double minority_probability = rows.psi[i] / (1 + rows.psi[i]), y = rows.y[i];
        rows.psi[i] = rows.index[i] > 0 ? y - 1 + minority_probability : y - minority_probability;
        rows.hessian[i] = minority_probability * (1 - minority_probability);
    }
}

static void evaluate_exponential_loss(const rt_single_index_loss *loss, rt_single_index_rows rows)
{
    (void)loss;
    for (int64_t i = 0; i < rows.row_count; i++)
        rows.hessian[i] = -rows.index[i];
    rt_exp_array(rows.hessian, rows.row_count, rows.hessian);
    for (int64_t i = 0; i < rows.row_count; i++) {
        rows.hessian[i] *= rows.y[i];
        rows.psi[i] = rows.hessian[i] - 1;
    }
}

static const likelihood_family *get_family(const rt_score *score)
{
    static const likelihood_family families[] = {
        {{.evaluate = evaluate_poisson_loss}, false, is_nonnegative, "at least 0", "rate"},
        {{.evaluate = evaluate_bernoulli_loss},
         true,
         is_in_unit_interval,
         "from 0 to 1",
         "probability"},
        {{.evaluate = evaluate_exponential_loss}, false, is_nonnegative, "at least 0", "mean"},
    };
    return families + (score->type == &rt_poisson_score     ? 0
                       : score->type == &rt_bernoulli_score ? 1
                                                            : 2);
}

/* The domain without the facts of the training rows, which a model of format 1 does not store. */
static rt_domain get_likelihood_domain(const rt_score *score, int64_t output)
{
    (void)output;
    rt_domain domain = RT_PROBABILITY_DOMAIN;
    domain.is_discrete = false;
    if (get_family(score)->has_logit_link)
        return domain;
    bool has_scale = score->type == &rt_exponential_score && score->constants[0] > 0;
    return rt_make_positive_domain(has_scale ? score->constants[0] : 1, false);
}

/* One event is one unit of an integer outcome, spread over the mean exposure. */
[[nodiscard]] static rtree_status infer_domain(rt_score *score, double mean_exposure,
                                               rt_arena *arena, rtree_error *err)
{
    rt_domain *domain = RT_NEW(arena, rt_domain, 1);
    if (!domain)
        return rt_set_out_of_memory(err);
    *domain = get_likelihood_domain(score, 0);
    domain->event_size = fmin(domain->event_size / mean_exposure, DBL_MAX);
    domain->is_discrete = score->type != &rt_exponential_score;
    for (int64_t row = 0; domain->is_discrete && row < score->row_count; row++) {
        double y = score->values[row * score->column_count];
        domain->is_discrete = y == floor(y);
    }
    score->domains = domain;
    score->domain_count = 1;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status read_likelihood_data(rt_score *score, const rtree_data *data,
                                                       const rt_score_params *params,
                                                       rt_arena *arena, rtree_error *err)
{
    (void)params;
    const likelihood_family *family = get_family(score);
    bool has_exposure = score->type == &rt_poisson_score && data->roles[RT_ROLE_EXPOSURE].values;
    double *values = nullptr, *constants = nullptr;
    score->outcome_count = 1;
    RT_TRY(rt_score_require_outcome(score, data, family->is_valid, family->domain, err));
    if (has_exposure)
        RT_TRY(rt_score_require_role(score, data, RT_ROLE_EXPOSURE, 1, err));
    RT_TRY(rt_score_allocate_values(score, 1 + has_exposure, 1, arena, &values, &constants, err));
    rt_score_copy_column(score, data->roles[RT_ROLE_OUTCOME].values, values);
    if (has_exposure)
        rt_score_copy_column(score, data->roles[RT_ROLE_EXPOSURE].values, values + 1);
    double mean_exposure = has_exposure ? rt_score_compute_mean(score, values + 1) : 1;
    constants[0] = rt_score_compute_mean(score, values) / mean_exposure;
    return infer_domain(score, mean_exposure, arena, err);
}

[[nodiscard]] static rtree_status configure_likelihood(rt_score *score,
                                                       const rt_score_params *params,
                                                       rt_arena *arena, rtree_error *err)
{
    (void)params, (void)arena;
    score->output_count = score->gradient_count = 1;
    score->moment_count = score->column_count;
    score->has_hessian = score->column_count == 2;
    return rt_score_require_valid_shape(
        score->column_count <= 1 + (score->type == &rt_poisson_score) && score->constant_count == 1,
        err);
}

/* The Hessian of a row is proportional to its exposure. */
static bool compute_exposure_gradients(const rt_score *score, const int32_t *row_indices,
                                       int64_t row_count, rt_gradients *gradients)
{
    double event_sum = 0, exposure = 0;
    for (int64_t i = 0; i < row_count; i++) {
        const double *value = score->values + 2 * (int64_t)row_indices[i];
        double weight = rt_get_weight(score->weight, row_indices[i]);
        event_sum += weight * (gradients->gradient[i] = value[0]);
        exposure += weight * (gradients->hessian[i] = value[1]);
    }
    double rate = event_sum / exposure;
    bool varies = false;
    for (int64_t i = 0; i < row_count; i++) {
        double expected = rate * gradients->hessian[i];
        gradients->gradient[i] -= expected;
        varies |= fabs(gradients->gradient[i]) > (double)row_count * DBL_EPSILON * expected;
    }
    return varies;
}

static bool compute_likelihood_gradients(const rt_score *score, const int32_t *row_indices,
                                         int64_t row_count, rt_gradients *gradients,
                                         double *scratch)
{
    (void)scratch;
    return score->has_hessian
               ? compute_exposure_gradients(score, row_indices, row_count, gradients)
               : rt_score_gather_gradient(score, 0, 1, row_indices, row_count, gradients->gradient);
}

static rtree_reason solve_likelihood_moments(const rt_score *score, const double *means,
                                             double *theta, double *jacobian, double *scratch)
{
    (void)scratch;
    double exposure = score->has_hessian ? means[1] : 1;
    theta[0] = get_family(score)->has_logit_link && means[0] > 1 ? 1 : means[0] / exposure;
    if (jacobian)
        jacobian[0] = 1 / exposure;
    if (jacobian && score->has_hessian)
        jacobian[1] = -theta[0] / exposure;
    return RTREE_REASON_NONE;
}

static double apply_link(const likelihood_family *family, double mean)
{
    return family->has_logit_link ? rt_log(mean / (1 - mean)) : rt_log(mean);
}

/* Slopes and influences are converted from the link scale by the derivative of the inverse link. */
static rtree_reason solve_likelihood_rows(const rt_score *score, const rt_neighbours *neighbours,
                                          double *theta, double *influence, double *scratch)
{
    const likelihood_family *family = get_family(score);
    rt_neighbours without_terms = {.row_count = neighbours->row_count,
                                   .row_indices = neighbours->row_indices,
                                   .alpha = neighbours->alpha};
    rt_score_solve(score, &without_terms, theta, influence, scratch);
    for (int64_t t = 1; t <= neighbours->term_count; t++)
        theta[t] = 0;
    bool varies = score->has_hessian;
    for (int64_t i = 1; i < neighbours->row_count && !varies; i++)
        varies =
            score->values[neighbours->row_indices[i]] != score->values[neighbours->row_indices[0]];
    if (!varies || !isfinite(apply_link(family, theta[0])))
        return RTREE_REASON_NONE;
    theta[0] = apply_link(family, theta[0]);
    rt_single_index_solve(score, neighbours, &family->loss, theta, influence, scratch);
    theta[0] = family->has_logit_link ? 1 / (1 + rt_exp(-theta[0])) : rt_exp(theta[0]);
    double derivative = theta[0] * (family->has_logit_link ? 1 - theta[0] : 1);
    for (int64_t t = 1; t <= neighbours->term_count; t++)
        theta[t] *= derivative;
    for (int64_t i = 0; influence && i < neighbours->row_count; i++)
        influence[i] *= derivative;
    if (isfinite(theta[0]))
        return RTREE_REASON_NONE;
    theta[0] = NAN;
    return RTREE_REASON_NO_SOLUTION;
}

/* The negative log likelihood, up to a constant. `theta` is shrunk by 1e-4 towards the estimate on
 * all rows, so that a local estimate of 0 has a large but finite loss. */
static double compute_likelihood_loss(const rt_score *score, int64_t row, const double *theta,
                                      double *scratch)
{
    (void)scratch;
    const likelihood_family *family = get_family(score);
    const double *value = score->values + row * score->column_count;
    double global_estimate = score->constants[0], y = value[0];
    double mean = theta[0] + (global_estimate - theta[0]) * 1e-4;
    if (!isfinite(apply_link(family, global_estimate)))
        return 0;
    if (score->type == &rt_exponential_score)
        return y / mean + rt_log(mean / global_estimate);
    mean *= score->has_hessian ? value[1] : 1;
    double second_term = !family->has_logit_link ? mean - y
                         : y < 1                 ? (1 - y) * rt_log((1 - y) / (1 - mean))
                                                 : 0;
    return second_term + (y > 0 ? y * rt_log(y / mean) : 0);
}

[[nodiscard]] static rtree_status read_likelihood_test_rows(const rt_score *score,
                                                            rt_test_rows *rows, rt_arena *arena,
                                                            rtree_error *err)
{
    if (score->has_hessian)
        RT_TRY(rt_data_require(&rows->data, RT_ROLE_EXPOSURE, "a model fitted with exposure", err));
    return read_likelihood_data(&rows->score, &rows->data, nullptr, arena, err);
}

/* The Bernoulli log loss, the Poisson deviance, or the exponential's negative log likelihood. The
 * floors keep the loss of an estimate of 0 finite. */
static double compute_likelihood_test_loss(const rt_score *score, const rt_test_rows *rows,
                                           int64_t row, const double *theta)
{
    const double *value = rows->score.values + row * rows->score.column_count;
    double y = value[0];
    if (get_family(score)->has_logit_link)
        return -y * rt_log(fmax(theta[0], DBL_EPSILON)) -
               (1 - y) * rt_log(fmax(1 - theta[0], DBL_EPSILON));
    double mean = fmax(theta[0], DBL_EPSILON * (score->constants[0] > 0 ? score->constants[0] : 1));
    if (score->type == &rt_exponential_score)
        return y / mean + rt_log(mean);
    mean *= rows->score.column_count == 2 ? value[1] : 1;
    return 2 * (mean - y + (y > 0 ? y * rt_log(y / mean) : 0));
}

static void append_likelihood_name(const rt_score *score, int64_t output, rtree_buffer *name)
{
    (void)output;
    rt_buffer_append_string(name, get_family(score)->output_name);
}

#define LIKELIHOOD_SCORE(score_name, objective_type)       \
    {.name = (score_name),                                 \
     .supports_polynomial = true,                          \
     .objective = (objective_type),                        \
     .read_data = read_likelihood_data,                    \
     .configure = configure_likelihood,                    \
     .compute_gradients = compute_likelihood_gradients,    \
     .compute_row_moments = rt_score_gather_moments,       \
     .solve_moments = solve_likelihood_moments,            \
     .solve_rows = solve_likelihood_rows,                  \
     .compute_loss = compute_likelihood_loss,              \
     .read_test_rows = read_likelihood_test_rows,          \
     .compute_test_loss = compute_likelihood_test_loss,    \
     .get_domain = get_likelihood_domain,                  \
     .get_scratch_size = rt_single_index_get_scratch_size, \
     .append_output_name = append_likelihood_name}

const rt_score_type rt_poisson_score = LIKELIHOOD_SCORE("poisson", &rt_poisson_objective);
const rt_score_type rt_bernoulli_score = LIKELIHOOD_SCORE("bernoulli", &rt_bernoulli_objective);
const rt_score_type rt_exponential_score =
    LIKELIHOOD_SCORE("exponential", &rt_exponential_objective);
