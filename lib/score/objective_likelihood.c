/* The Bernoulli objective, with the logit link, and the Poisson objective, with the log link.
 *
 * Each Hessian averages the Fisher information with its counterpart for the observed outcome. Its
 * expectation is still the information. In a region whose link value is off by d, the step is
 * 2 tanh(d / 2), which never overshoots, whereas Newton's step grows like exp(d) on one side. */
#include "math/elementary.h"
#include "score/objective_terms.h"

/* A logit of at most this size gives a probability strictly between 0 and 1. */
static constexpr double MAX_LOGIT = 34;
/* The bound of 2 tanh(d / 2), which also holds the smoothers of the initial model. */
static constexpr double MAX_STEP = 2;

typedef struct likelihood_terms {
    const double *outcomes;  /* by row; for the Poisson, divided by their mean */
    const double *exposures; /* by row, with mean 1; nullptr if all are 1 */
    double base_score, scale, bounds[2];
} likelihood_terms;

/* Writes the logits of `block`, and exp(-|logit|). */
static void compute_logits(const likelihood_terms *terms, rt_objective_batch block, double *logits,
                           double *odds)
{
    for (int64_t i = 0; i < block.row_count; i++) {
        logits[i] = terms->base_score + block.raw[block.rows[i]];
        odds[i] = -fabs(logits[i]);
    }
    rt_exp_array(odds, block.row_count, odds);
}

static void compute_bernoulli_gradients(const rt_objective *objective, rt_objective_batch batch,
                                        float *restrict gradients, float *restrict hessians)
{
    const likelihood_terms *terms = objective->state;
    double logits[RT_OBJECTIVE_BLOCK_SIZE], odds[RT_OBJECTIVE_BLOCK_SIZE];
    for (int64_t first = 0; first < batch.row_count; first += RT_OBJECTIVE_BLOCK_SIZE) {
        rt_objective_batch block = rt_slice_batch(batch, first, RT_OBJECTIVE_BLOCK_SIZE);
        compute_logits(terms, block, logits, odds);
        for (int64_t i = 0; i < block.row_count; i++) {
            double y = terms->outcomes[block.rows[i]], inverse_sum = 1 / (1 + odds[i]);
            /* The sign selects the odds of each class without a branch. */
            double is_positive = 0.5 + copysign(0.5, logits[i]);
            double excess = (1 - y) * (is_positive + (1 - is_positive) * odds[i]) * inverse_sum;
            double deficit = y * (1 - is_positive + is_positive * odds[i]) * inverse_sum;
            gradients[first + i] = (float)(excess - deficit);
            hessians[first + i] = (float)((excess + deficit) / 2);
        }
    }
}

static void compute_bernoulli_losses(const rt_objective *objective, rt_objective_batch batch,
                                     double *losses)
{
    const likelihood_terms *terms = objective->state;
    double logits[RT_OBJECTIVE_BLOCK_SIZE], odds[RT_OBJECTIVE_BLOCK_SIZE];
    for (int64_t first = 0; first < batch.row_count; first += RT_OBJECTIVE_BLOCK_SIZE) {
        rt_objective_batch block = rt_slice_batch(batch, first, RT_OBJECTIVE_BLOCK_SIZE);
        compute_logits(terms, block, logits, odds);
        rt_log1p_array(odds, block.row_count, losses + first);
        for (int64_t i = 0; i < block.row_count; i++)
            losses[first + i] += logits[i] * ((logits[i] > 0) - terms->outcomes[block.rows[i]]);
    }
}

static rtree_status create_bernoulli_objective(const rt_objective_data *data, rt_arena *arena,
                                               rt_objective *objective, rtree_error *err)
{
    likelihood_terms *terms = RT_NEW(arena, likelihood_terms, 1);
    if (!terms)
        return rt_set_out_of_memory(err);
    const double *outcomes = data->score->values;
    double success_sum = 0, failure_sum = 0;
    bool is_binary = true;
    for (int64_t i = 0; i < data->sample->active_row_count; i++) {
        int64_t row = data->sample->unit_rows[i];
        success_sum += rt_get_weight(data->sample->weight, row) * outcomes[row];
        failure_sum += rt_get_weight(data->sample->weight, row) * (1 - outcomes[row]);
        is_binary &= outcomes[row] == 0 || outcomes[row] == 1;
    }
    bool varies = success_sum > 0 && failure_sum > 0;
    double logit = varies             ? rt_log(success_sum) - rt_log(failure_sum)
                   : success_sum == 0 ? RT_LOG_ZERO
                                      : -RT_LOG_ZERO;
    *terms = (likelihood_terms){
        .outcomes = outcomes,
        .base_score = logit,
        .scale = varies,
        .bounds = {fmin(logit, 0) - MAX_LOGIT, varies ? MAX_LOGIT : -RT_LOG_ZERO}};
    *objective = (rt_objective){.type = &rt_bernoulli_objective,
                                .state = terms,
                                .output_count = 1,
                                .base_scores = &terms->base_score,
                                .scales = &terms->scale,
                                .bounds = terms->bounds,
                                .max_step = MAX_STEP,
                                .min_dispersion = is_binary,
                                .is_classification = is_binary};
    return RTREE_OK;
}

static void apply_expit(const rt_score *score, const double *links, int64_t link_count,
                        double *estimates)
{
    (void)score, (void)link_count;
    estimates[0] = 1 / (1 + rt_exp(-links[0]));
}

const rt_objective_type rt_bernoulli_objective = {.create = create_bernoulli_objective,
                                                  .apply_inverse_link = apply_expit,
                                                  .compute_gradients = compute_bernoulli_gradients,
                                                  .compute_losses = compute_bernoulli_losses};

static void compute_expected_counts(const likelihood_terms *terms, rt_objective_batch block,
                                    double *counts)
{
    for (int64_t i = 0; i < block.row_count; i++)
        counts[i] = rt_limit_exponent(block.raw[block.rows[i]]);
    rt_exp_array(counts, block.row_count, counts);
    for (int64_t i = 0; terms->exposures && i < block.row_count; i++)
        counts[i] *= terms->exposures[block.rows[i]];
}

static void compute_poisson_gradients(const rt_objective *objective, rt_objective_batch batch,
                                      float *restrict gradients, float *restrict hessians)
{
    const likelihood_terms *terms = objective->state;
    double counts[RT_OBJECTIVE_BLOCK_SIZE];
    for (int64_t first = 0; first < batch.row_count; first += RT_OBJECTIVE_BLOCK_SIZE) {
        rt_objective_batch block = rt_slice_batch(batch, first, RT_OBJECTIVE_BLOCK_SIZE);
        compute_expected_counts(terms, block, counts);
        for (int64_t i = 0; i < block.row_count; i++) {
            gradients[first + i] = (float)(counts[i] - terms->outcomes[block.rows[i]]);
            hessians[first + i] = (float)((counts[i] + terms->outcomes[block.rows[i]]) / 2);
        }
    }
}

static void compute_poisson_losses(const rt_objective *objective, rt_objective_batch batch,
                                   double *losses)
{
    const likelihood_terms *terms = objective->state;
    compute_expected_counts(terms, batch, losses);
    for (int64_t i = 0; i < batch.row_count; i++)
        losses[i] -= terms->outcomes[batch.rows[i]] * batch.raw[batch.rows[i]];
}

static rtree_status create_poisson_objective(const rt_objective_data *data, rt_arena *arena,
                                             rt_objective *objective, rtree_error *err)
{
    const rt_score *score = data->score;
    const rt_sample *sample = data->sample;
    int64_t stride = score->column_count;
    likelihood_terms *terms = RT_NEW(arena, likelihood_terms, 1);
    double *outcomes = RT_NEW_ZERO(arena, double, sample->row_count);
    double *exposures = stride > 1 ? RT_NEW_ZERO(arena, double, sample->row_count) : nullptr;
    if (arena->failed)
        return rt_set_out_of_memory(err);
    double mean_count = rt_compute_sample_mean(sample, score->values, stride);
    double mean_exposure =
        exposures ? rt_compute_sample_mean(sample, score->values + 1, stride) : 1;
    double event_size = INFINITY;
    bool has_zero = false, varies = mean_count > 0;
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        int64_t row = sample->unit_rows[i];
        if (exposures)
            exposures[row] = score->values[row * stride + 1] / mean_exposure;
        outcomes[row] = varies      ? score->values[row * stride] / mean_count
                        : exposures ? exposures[row]
                                    : 1;
        has_zero |= outcomes[row] == 0;
        event_size = outcomes[row] > 0 ? fmin(event_size, outcomes[row]) : event_size;
    }
    *terms = (likelihood_terms){.outcomes = outcomes,
                                .exposures = exposures,
                                .base_score = varies ? rt_log(mean_count) - rt_log(mean_exposure)
                                                     : RT_LOG_ZERO,
                                .scale = varies};
    /* A run of zeros has residuals near 0, but it is no more precise than counts of events are. */
    *objective = (rt_objective){.type = &rt_poisson_objective,
                                .state = terms,
                                .output_count = 1,
                                .base_scores = &terms->base_score,
                                .scales = &terms->scale,
                                .max_step = MAX_STEP,
                                .min_dispersion = has_zero && isfinite(event_size) ? event_size : 0,
                                .allows_interactions = true};
    return RTREE_OK;
}

void rt_apply_exponential_link(const rt_score *score, const double *links, int64_t link_count,
                               double *estimates)
{
    (void)score;
    for (int64_t k = 0; k < link_count; k++)
        estimates[k] = rt_exp(links[k]);
}

const rt_objective_type rt_poisson_objective = {.create = create_poisson_objective,
                                                .apply_inverse_link = rt_apply_exponential_link,
                                                .compute_gradients = compute_poisson_gradients,
                                                .compute_losses = compute_poisson_losses};
