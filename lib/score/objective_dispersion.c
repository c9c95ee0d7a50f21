/* The exponential, gamma and Gaussian objectives.
 *
 * The second link value of the gamma and the Gaussian is the log of a dispersion: the mean of each
 * row's deviance from a pilot's out-of-bag mean. A deviance from the booster's own mean would first
 * include the signal that is not yet fitted, and later lack the noise that is. The mean of a
 * deviance has the exponential's loss, so neither score evaluates a gamma function for each row. */
#include "math/elementary.h"
#include "score/objective_terms.h"
#include "score/scores.h"

static constexpr int MAX_OUTPUT_COUNT = 2;
/* A deviance is about a chi-squared variable with one degree of freedom, whose coefficient of
 * variation this is. */
static constexpr double DEVIANCE_VARIATION = 1.4142135623730951;
/* The loss of a target of 0 has no minimum, so it becomes this fraction of the least other. */
static constexpr double ZERO_FRACTION = 1e-3;
/* Float raw values leave residuals of about this fraction of the outcome's standard deviation. */
static constexpr double MIN_RELATIVE_NOISE = 1e-6;
/* A step of 2 tanh(d / 2) in log units is at most this; see objective_likelihood.c. */
static constexpr double MAX_LOG_STEP = 2;

/* Each output is scaled to a mean Hessian and a dispersion of about 1. */
typedef struct dispersion_terms {
    double *targets[MAX_OUTPUT_COUNT]; /* by output and row; with a log link, their mean is 1 */
    double *precisions; /* by row: nullptr, or the weights of output 0, which then has no link */
    double base_scores[MAX_OUTPUT_COUNT], scales[MAX_OUTPUT_COUNT];
} dispersion_terms;

/* Writes target / mean for one output with a log link. */
static void compute_ratios(const rt_objective *objective, rt_objective_batch block, int64_t output,
                           double *ratios)
{
    const dispersion_terms *terms = objective->state;
    for (int64_t i = 0; i < block.row_count; i++)
        ratios[i] = rt_limit_exponent(-terms->scales[output] *
                                      block.raw[block.rows[i] * objective->output_count + output]);
    rt_exp_array(ratios, block.row_count, ratios);
    for (int64_t i = 0; i < block.row_count; i++)
        ratios[i] *= terms->targets[output][block.rows[i]];
}

/* A constant output has a scale of 0, and targets that equal its mean. */
static double get_inverse_scale(const dispersion_terms *terms, int64_t output)
{
    return terms->scales[output] > 0 ? 1 / terms->scales[output] : 0;
}

static void compute_gradients(const rt_objective *objective, rt_objective_batch batch,
                              float *restrict gradients, float *restrict hessians)
{
    const dispersion_terms *terms = objective->state;
    int64_t stride = rt_min(objective->output_count, MAX_OUTPUT_COUNT);
    for (int64_t i = 0; terms->precisions && i < batch.row_count; i++) {
        int64_t row = batch.rows[i];
        gradients[i * stride] =
            (float)(terms->precisions[row] * (batch.raw[row * stride] - terms->targets[0][row]));
        hessians[i * stride] = (float)terms->precisions[row];
    }
    double ratios[RT_OBJECTIVE_BLOCK_SIZE];
    for (int64_t k = terms->precisions != nullptr; k < stride; k++)
        for (int64_t first = 0; first < batch.row_count; first += RT_OBJECTIVE_BLOCK_SIZE) {
            rt_objective_batch block = rt_slice_batch(batch, first, RT_OBJECTIVE_BLOCK_SIZE);
            double inverse_scale = get_inverse_scale(terms, k);
            compute_ratios(objective, block, k, ratios);
            for (int64_t i = 0; i < block.row_count; i++) {
                gradients[(first + i) * stride + k] = (float)((1 - ratios[i]) * inverse_scale);
                hessians[(first + i) * stride + k] = (float)((1 + ratios[i]) / 2);
            }
        }
}

static void compute_losses(const rt_objective *objective, rt_objective_batch batch, double *losses)
{
    const dispersion_terms *terms = objective->state;
    int64_t stride = rt_min(objective->output_count, MAX_OUTPUT_COUNT);
    for (int64_t i = 0; i < batch.row_count; i++) {
        int64_t row = batch.rows[i];
        losses[i] = terms->precisions
                        ? terms->precisions[row] *
                              rt_square(batch.raw[row * stride] - terms->targets[0][row]) / 2
                        : 0;
    }
    double ratios[RT_OBJECTIVE_BLOCK_SIZE];
    for (int64_t k = terms->precisions != nullptr; k < stride; k++)
        for (int64_t first = 0; first < batch.row_count; first += RT_OBJECTIVE_BLOCK_SIZE) {
            rt_objective_batch block = rt_slice_batch(batch, first, RT_OBJECTIVE_BLOCK_SIZE);
            double inverse_scale = get_inverse_scale(terms, k);
            compute_ratios(objective, block, k, ratios);
            for (int64_t i = 0; i < block.row_count; i++)
                losses[first + i] += inverse_scale * ((ratios[i] - 1) * inverse_scale +
                                                      batch.raw[block.rows[i] * stride + k]);
        }
}

/* Makes `output` the log of the mean of its targets, which are >= 0, and normalizes them. */
static void init_log_output(const rt_sample *sample, dispersion_terms *terms, int64_t output,
                            double scale)
{
    double *targets = terms->targets[output], least = INFINITY;
    double mean = rt_compute_sample_mean(sample, targets, 1);
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        double *target = &targets[sample->unit_rows[i]];
        *target = mean > 0 ? *target / mean : 1;
        least = *target > 0 && *target < least ? *target : least;
    }
    for (int64_t i = 0; i < sample->active_row_count; i++)
        targets[sample->unit_rows[i]] = fmax(targets[sample->unit_rows[i]], ZERO_FRACTION * least);
    terms->base_scores[output] = mean > 0 ? rt_log(mean) : 2 * RT_LOG_ZERO;
    terms->scales[output] = mean > 0 ? scale : 0;
}

/* Returns terms whose targets of output 0 are the outcomes, or nullptr if out of memory. */
static dispersion_terms *create_terms(const rt_objective_data *data, int64_t output_count,
                                      rt_arena *arena, rt_objective *objective)
{
    int64_t row_count = data->sample->row_count;
    dispersion_terms *terms = RT_NEW_ZERO(arena, dispersion_terms, 1);
    double *targets = RT_NEW_ZERO(arena, double, output_count *row_count);
    if (arena->failed)
        return nullptr;
    for (int64_t k = 0; k < output_count; k++)
        terms->targets[k] = targets + k * row_count;
    for (int64_t i = 0; i < data->sample->active_row_count; i++)
        targets[data->sample->unit_rows[i]] = data->outcome.values[data->sample->unit_rows[i]];
    *objective = (rt_objective){.type = data->score->type->objective,
                                .state = terms,
                                .output_count = output_count,
                                .base_scores = terms->base_scores,
                                .scales = terms->scales};
    return terms;
}

static rtree_status create_exponential_objective(const rt_objective_data *data, rt_arena *arena,
                                                 rt_objective *objective, rtree_error *err)
{
    dispersion_terms *terms = create_terms(data, 1, arena, objective);
    if (!terms)
        return rt_set_out_of_memory(err);
    init_log_output(data->sample, terms, 0, 1);
    objective->max_step = MAX_LOG_STEP;
    objective->allows_interactions = true;
    return RTREE_OK;
}

const rt_objective_type rt_exponential_objective = {.create = create_exponential_objective,
                                                    .apply_inverse_link = rt_apply_exponential_link,
                                                    .compute_gradients = compute_gradients,
                                                    .compute_losses = compute_losses};

/* The deviance is r - 1 - log r for r = y / mean. Its expectation is log k - digamma(k). */
static rtree_status create_gamma_objective(const rt_objective_data *data, rt_arena *arena,
                                           rt_objective *objective, rtree_error *err)
{
    const rt_sample *sample = data->sample;
    dispersion_terms *terms = create_terms(data, 2, arena, objective);
    if (!terms)
        return rt_set_out_of_memory(err);
    init_log_output(sample, terms, 0, 1);
    rt_objective mean_objective = *objective;
    mean_objective.output_count = 1;
    mean_objective.max_step = MAX_LOG_STEP;
    rt_pilot_result pilot;
    RT_TRY(data->pilot.fit(data->pilot.context, &mean_objective, &pilot, err));
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        int64_t row = sample->unit_rows[i];
        double log_ratio = rt_log(terms->targets[0][row]) - pilot.raw[row];
        terms->targets[1][row] =
            fmax(rt_expm1(rt_limit_exponent(log_ratio)) - log_ratio, rt_square(MIN_RELATIVE_NOISE));
    }
    init_log_output(sample, terms, 1, DEVIANCE_VARIATION);
    terms->scales[0] = 1 / sqrt(rt_solve_gamma_shape(rt_exp(terms->base_scores[1])));
    objective->max_step = MAX_LOG_STEP / fmin(terms->scales[0], terms->scales[1]);
    return RTREE_OK;
}

static void apply_gamma_link(const rt_score *score, const double *links, int64_t link_count,
                             double *estimates)
{
    rt_apply_exponential_link(score, links, link_count, estimates);
    estimates[1] = rt_solve_gamma_shape(estimates[1]);
}

const rt_objective_type rt_gamma_objective = {.create = create_gamma_objective,
                                              .apply_inverse_link = apply_gamma_link,
                                              .compute_gradients = compute_gradients,
                                              .compute_losses = compute_losses};

/* Sets the targets of output 1 to the pilot's squared residuals, and the precisions to its
 * inverse-variance weights. Returns the noise level, in the pilot's units. */
static double read_gaussian_pilot(const rt_sample *sample, const rt_objective *mean_objective,
                                  rt_pilot_result pilot, dispersion_terms *terms)
{
    double deviation = mean_objective->scales[0], weighted_sum = 0;
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        int64_t row = sample->unit_rows[i];
        double weight = rt_get_weight(sample->weight, row), *target = &terms->targets[0][row];
        *target = deviation > 0 ? (*target - mean_objective->base_scores[0]) / deviation : 0;
        terms->targets[1][row] =
            rt_square(*target - pilot.raw[row]) + rt_square(MIN_RELATIVE_NOISE);
        terms->precisions[row] = pilot.weights ? pilot.weights[row] / weight : 1;
        weighted_sum += weight * terms->precisions[row] * terms->targets[1][row];
    }
    return sqrt(weighted_sum / (double)sample->active_row_count);
}

/* Returns whether most squared residuals are so small that the rounding of raw values affects them.
 */
static bool is_noise_unresolved(const rt_sample *sample, const double *squared_residuals)
{
    int64_t small_count = 0;
    for (int64_t i = 0; i < sample->active_row_count; i++)
        small_count += squared_residuals[sample->unit_rows[i]] < MIN_RELATIVE_NOISE;
    return 2 * small_count > sample->active_row_count;
}

/* The link values are the mean and the log of the variance. */
static rtree_status create_gaussian_objective(const rt_objective_data *data, rt_arena *arena,
                                              rt_objective *objective, rtree_error *err)
{
    const rt_sample *sample = data->sample;
    dispersion_terms *terms = create_terms(data, 2, arena, objective);
    double *precisions = RT_NEW_ZERO(arena, double, sample->row_count);
    if (!terms || !precisions)
        return rt_set_out_of_memory(err);
    terms->precisions = precisions;
    rt_objective mean_objective;
    rt_pilot_result pilot;
    RT_TRY(rt_quadratic_objective.create(data, arena, &mean_objective, err));
    RT_TRY(data->pilot.fit(data->pilot.context, &mean_objective, &pilot, err));
    double deviation = mean_objective.scales[0];
    double noise = read_gaussian_pilot(sample, &mean_objective, pilot, terms);
    /* Only a score without moments has found outcomes that need more digits than floats have. */
    if (data->score->moment_count == 0 && is_noise_unresolved(sample, terms->targets[1]))
        objective->restriction =
            "boosting cannot resolve a standard deviation below 1e-5 of the outcome's spread";
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        terms->targets[0][sample->unit_rows[i]] /= noise;
        terms->targets[1][sample->unit_rows[i]] *= deviation > 0;
    }
    terms->base_scores[0] = mean_objective.base_scores[0];
    terms->scales[0] = deviation * noise;
    init_log_output(sample, terms, 1, DEVIANCE_VARIATION);
    terms->base_scores[1] += deviation > 0 ? 2 * rt_log(deviation) : 0;
    return RTREE_OK;
}

static void apply_gaussian_link(const rt_score *score, const double *links, int64_t link_count,
                                double *estimates)
{
    (void)score, (void)link_count;
    estimates[0] = links[0];
    estimates[1] = rt_exp(links[1] / 2);
}

const rt_objective_type rt_gaussian_objective = {.create = create_gaussian_objective,
                                                 .apply_inverse_link = apply_gaussian_link,
                                                 .compute_gradients = compute_gradients,
                                                 .compute_losses = compute_losses};
