/* The log loss of class probabilities. Three or more classes have one link value each, and the
 * softmax as their inverse link. Two classes share the one logit of the Bernoulli objective. */
#include "math/elementary.h"
#include "score/objective_terms.h"
#include "score/scores.h"

/* Link values that differ by at most twice this give no probability of exactly 1. */
static constexpr double MAX_LINK = 17;
static constexpr double MAX_STEP = 2;
/* A block holds the probabilities of at least one row. */
static constexpr int BLOCK_CELL_COUNT = RT_MAX_OUTCOMES;

static int64_t count_links(const rt_score *score)
{
    return score->outcome_count > 2 ? score->outcome_count : 1;
}

/* Subtracts the largest of `links` from each, so that their exponentials cannot overflow. */
static void subtract_maximum(double *links, int64_t class_count)
{
    double maximum = -INFINITY;
    for (int64_t k = 0; k < class_count; k++)
        maximum = links[k] > maximum ? links[k] : maximum;
    for (int64_t k = 0; k < class_count; k++)
        links[k] -= maximum;
}

static double sum_values(const double *values, int64_t count)
{
    double sum = 0;
    for (int64_t k = 0; k < count; k++)
        sum += values[k];
    return sum;
}

/* Writes the shifted link values of `block` and their exponentials, as rows x classes. */
static void compute_class_weights(const rt_objective *objective, rt_objective_batch block,
                                  double *links, double *weights)
{
    int64_t class_count = objective->output_count;
    for (int64_t i = 0; i < block.row_count; i++) {
        const float *raw = block.raw + block.rows[i] * class_count;
        for (int64_t k = 0; k < class_count; k++)
            links[i * class_count + k] = objective->base_scores[k] + raw[k];
        subtract_maximum(links + i * class_count, class_count);
    }
    rt_exp_array(links, block.row_count * class_count, weights);
}

/* All the classes step at once, so the diagonal p (1 - p) would overshoot by up to a factor of 2.
 * The Hessian is that of independent Poisson counts, (y + p) / 2, which bounds the true one. For a
 * class that is predicted with p > 1/2 it falls to 0 with the gradient. */
static void compute_gradients(const rt_objective *objective, rt_objective_batch batch,
                              float *restrict gradients, float *restrict hessians)
{
    const double *codes = objective->state;
    int64_t class_count = objective->output_count, block_size = BLOCK_CELL_COUNT / class_count;
    double weights[BLOCK_CELL_COUNT];
    for (int64_t first = 0; first < batch.row_count; first += block_size) {
        rt_objective_batch block = rt_slice_batch(batch, first, block_size);
        compute_class_weights(objective, block, weights, weights);
        for (int64_t i = 0; i < block.row_count; i++) {
            const double *row_weights = weights + i * class_count;
            int64_t offset = (first + i) * class_count, code = (int64_t)codes[block.rows[i]];
            double inverse_sum = 1 / sum_values(row_weights, class_count);
            for (int64_t k = 0; k < class_count; k++) {
                gradients[offset + k] = (float)(row_weights[k] * inverse_sum);
                hessians[offset + k] = gradients[offset + k] / 2;
            }
            double probability = row_weights[code] * inverse_sum;
            gradients[offset + code] = (float)(probability - 1);
            hessians[offset + code] =
                (float)(probability < 0.5 ? (1 + probability) / 2 : 1.5 * fabs(1 - probability));
        }
    }
}

static void compute_losses(const rt_objective *objective, rt_objective_batch batch, double *losses)
{
    const double *codes = objective->state;
    int64_t class_count = objective->output_count, block_size = BLOCK_CELL_COUNT / class_count;
    double links[BLOCK_CELL_COUNT], weights[BLOCK_CELL_COUNT];
    for (int64_t first = 0; first < batch.row_count; first += block_size) {
        rt_objective_batch block = rt_slice_batch(batch, first, block_size);
        compute_class_weights(objective, block, links, weights);
        for (int64_t i = 0; i < block.row_count; i++)
            losses[first + i] = sum_values(weights + i * class_count, class_count);
        rt_log_array(losses + first, block.row_count, losses + first);
        for (int64_t i = 0; i < block.row_count; i++)
            losses[first + i] -= links[i * class_count + (int64_t)codes[block.rows[i]]];
    }
}

/* A class without rows keeps the probability 0. */
static rtree_status create_objective(const rt_objective_data *data, rt_arena *arena,
                                     rt_objective *objective, rtree_error *err)
{
    const rt_sample *sample = data->sample;
    int64_t class_count = data->score->outcome_count;
    if (class_count <= 2)
        return rt_bernoulli_objective.create(data, arena, objective, err);
    double *base_scores = RT_NEW_ZERO(arena, double, class_count);
    double *scales = RT_NEW(arena, double, class_count);
    double *bounds = RT_NEW(arena, double, 2 * class_count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    for (int64_t i = 0; i < sample->active_row_count; i++)
        base_scores[(int64_t)data->score->values[sample->unit_rows[i]]] +=
            rt_get_weight(sample->weight, sample->unit_rows[i]) / (double)sample->active_row_count;
    for (int64_t k = 0; k < class_count; k++) {
        scales[k] = base_scores[k] > 0;
        base_scores[k] = base_scores[k] > 0 ? rt_log(base_scores[k]) : RT_LOG_ZERO;
        bounds[2 * k] = fmin(base_scores[k], -MAX_LINK);
        bounds[2 * k + 1] = MAX_LINK;
    }
    *objective = (rt_objective){.type = &rt_softmax_objective,
                                .state = data->score->values,
                                .output_count = class_count,
                                .base_scores = base_scores,
                                .scales = scales,
                                .bounds = bounds,
                                .max_step = MAX_STEP,
                                .min_dispersion = 1,
                                .is_classification = true};
    return RTREE_OK;
}

static void apply_softmax(const rt_score *score, const double *links, int64_t link_count,
                          double *estimates)
{
    int64_t class_count = score->outcome_count;
    for (int64_t k = 0; k < class_count; k++)
        estimates[k] = link_count > 1 ? links[k] : (double)k * links[0];
    subtract_maximum(estimates, class_count);
    rt_exp_array(estimates, class_count, estimates);
    double sum = sum_values(estimates, class_count);
    for (int64_t k = 0; k < class_count; k++)
        estimates[k] /= sum;
}

const rt_objective_type rt_softmax_objective = {.create = create_objective,
                                                .apply_inverse_link = apply_softmax,
                                                .count_links = count_links,
                                                .compute_gradients = compute_gradients,
                                                .compute_losses = compute_losses};
