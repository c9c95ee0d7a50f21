#include "train/block_problem.h"

#include "options/sample_params.h"
#include "score/objective_terms.h"
#include "score/scores.h"

static constexpr int64_t CHUNK_CELL_COUNT = (int64_t)RT_MAX_ARMS * RT_MAX_ARMS;
static_assert(CHUNK_CELL_COUNT >= RT_MAX_OUTCOMES, "a chunk holds at least one row");

/* The raw value k of `local` is offsets[k] + ratios[k] times the common one. Only a quadratic loss
 * has a ratio other than 1, and it is rescaled to the common unit, so all blocks count alike. */
typedef struct joined_objective {
    rt_objective local;
    float *offsets, *ratios;
    float weight; /* the block's mean sample weight over that of all blocks */
    double loss_factor;
} joined_objective;

/* An objective reads raw values by row, so a converted copy would need an array of all rows for
 * each thread. They are converted in place instead, and restored from `saved`. That is safe because
 * a thread that evaluates some rows of an array is the only one that accesses them. */
static void convert_raw_values(const joined_objective *joined, int64_t count,
                               rt_objective_batch chunk, float *restrict saved)
{
    for (int64_t k = 0; k < count; k++) {
        float *raw = (float *)chunk.raw + k, offset = joined->offsets[k], ratio = joined->ratios[k];
        for (int64_t i = 0; i < chunk.row_count; i++) {
            saved[i * count + k] = raw[chunk.rows[i] * count];
            raw[chunk.rows[i] * count] = offset + ratio * saved[i * count + k];
        }
    }
}

static void restore_raw_values(int64_t count, rt_objective_batch chunk, const float *restrict saved)
{
    for (int64_t k = 0; k < count; k++)
        for (int64_t i = 0; i < chunk.row_count; i++)
            ((float *)chunk.raw)[chunk.rows[i] * count + k] = saved[i * count + k];
}

static void compute_gradients(const rt_objective *objective, rt_objective_batch batch,
                              float *gradients, float *hessians)
{
    const joined_objective *joined = objective->state;
    int64_t count = objective->output_count, chunk_size = CHUNK_CELL_COUNT / count;
    float saved[CHUNK_CELL_COUNT];
    for (int64_t first = 0; first < batch.row_count; first += chunk_size) {
        rt_objective_batch chunk = rt_slice_batch(batch, first, chunk_size);
        int64_t begin = first * count, end = begin + chunk.row_count * count;
        convert_raw_values(joined, count, chunk, saved);
        joined->local.type->compute_gradients(&joined->local, chunk, gradients + begin,
                                              hessians + begin);
        restore_raw_values(count, chunk, saved);
        for (int64_t k = 0; k < count; k++) {
            float factor = joined->weight / joined->ratios[k];
            for (int64_t i = begin + k; factor != 1 && i < end; i += count)
                gradients[i] *= factor;
        }
        for (int64_t i = begin; joined->weight != 1 && i < end; i++)
            hessians[i] *= joined->weight;
    }
}

static void compute_losses(const rt_objective *objective, rt_objective_batch batch, double *losses)
{
    const joined_objective *joined = objective->state;
    int64_t count = objective->output_count, chunk_size = CHUNK_CELL_COUNT / count;
    float saved[CHUNK_CELL_COUNT];
    for (int64_t first = 0; first < batch.row_count; first += chunk_size) {
        rt_objective_batch chunk = rt_slice_batch(batch, first, chunk_size);
        convert_raw_values(joined, count, chunk, saved);
        joined->local.type->compute_losses(&joined->local, chunk, losses + first);
        restore_raw_values(count, chunk, saved);
    }
    for (int64_t i = 0; i < batch.row_count; i++)
        losses[i] *= joined->loss_factor;
}

static const rt_objective_type joined_objective_type = {.compute_gradients = compute_gradients,
                                                        .compute_losses = compute_losses};

/* Sets the common base scores, to the mean of the blocks in which an output varies or else of all,
 * and the common scales, to the largest. */
[[nodiscard]] static rtree_status join_units(const rt_collective *collective,
                                             rt_objective *objective, rt_arena *arena,
                                             rtree_error *err)
{
    int64_t count = objective->output_count;
    double *means = RT_NEW(arena, double, 3 * count);
    double *scales = RT_NEW_COPY(arena, double, objective->scales, count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    for (int64_t k = 0; k < count; k++) {
        means[k] = objective->base_scores[k];
        means[count + k] = scales[k] != 0 ? means[k] : 0;
        means[2 * count + k] = scales[k] != 0;
    }
    RT_TRY(rt_collective_average(collective, means, 3 * count, err));
    for (int64_t k = 0; k < count; k++)
        if (means[2 * count + k] > 0)
            means[k] = means[count + k] / means[2 * count + k];
    objective->base_scores = means;
    objective->scales = scales;
    return rt_collective_maximize(collective, scales, count, err);
}

/* Takes the narrowest bounds, because a block that lacks a class has none for it, and the least
 * min_dispersion. */
[[nodiscard]] static rtree_status join_limits(const rt_collective *collective,
                                              rt_objective *objective, rt_arena *arena,
                                              rtree_error *err)
{
    int64_t count = objective->bounds ? 2 * objective->output_count : 0;
    double *limits = RT_NEW(arena, double, count + 1);
    if (!limits)
        return rt_set_out_of_memory(err);
    for (int64_t i = 0; i < count; i++)
        limits[i] = i % 2 ? -objective->bounds[i] : objective->bounds[i];
    limits[count] = -objective->min_dispersion;
    RT_TRY(rt_collective_maximize(collective, limits, count + 1, err));
    for (int64_t i = 1; i < count; i += 2)
        limits[i] = -limits[i];
    objective->bounds = count > 0 ? limits : nullptr;
    objective->min_dispersion = fabs(limits[count]);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status join_objectives(const rt_collective *collective, double weight,
                                                  rt_objective *objective, rt_arena *arena,
                                                  rtree_error *err)
{
    int64_t count = objective->output_count;
    joined_objective joined = {.local = *objective,
                               .offsets = RT_NEW(arena, float, count),
                               .ratios = RT_NEW(arena, float, count),
                               .weight = (float)weight};
    RT_TRY(join_units(collective, objective, arena, err));
    RT_TRY(join_limits(collective, objective, arena, err));
    for (int64_t k = 0; k < count; k++) {
        /* An output that is constant in this block has the same loss at any scale. */
        double scale = joined.local.scales[k] != 0 ? joined.local.scales[k] : objective->scales[k];
        double ratio = scale != 0 ? objective->scales[k] / scale : 1;
        joined.offsets[k] =
            scale != 0 ? (float)((objective->base_scores[k] - joined.local.base_scores[k]) / scale)
                       : 0;
        joined.ratios[k] = (float)ratio;
        joined.loss_factor += weight / (ratio * ratio * (double)count);
    }
    objective->type = &joined_objective_type;
    objective->state = RT_NEW_COPY(arena, joined_objective, &joined, 1);
    return arena->failed ? rt_set_out_of_memory(err) : RTREE_OK;
}

double rt_compute_mean_weight(const rtree_data *data, const rt_sample *sample,
                              const rtree_options *options)
{
    double row_count = (double)sample->active_row_count, mean = 0;
    if (rt_parse_sample_params(options).equalize_clusters)
        return (double)sample->unit_count / row_count;
    const double *weights = data->roles[RT_ROLE_WEIGHT].values;
    for (int64_t row = 0; weights && row < sample->row_count; row++)
        mean += weights[row] / row_count;
    return weights ? mean : 1;
}

rtree_status rt_join_block_problems(const rt_train_context *context, rt_arena *arena,
                                    rt_boosting_setup *setup, rtree_error *err)
{
    const rt_collective *collective = context->collective;
    const rt_sample *sample = setup->problem.sample;
    double counts[2] = {(double)sample->active_row_count, (double)sample->unit_count};
    RT_TRY(rt_collective_sum(collective, counts, 2, err));
    setup->problem.collective = collective;
    setup->problem.total_row_count = (int64_t)counts[0];
    setup->problem.total_unit_count = (int64_t)counts[1];
    if (collective->block_count == 1)
        return RTREE_OK;
    double weight = rt_compute_mean_weight(&context->data, sample, &context->options);
    double mean_weight = weight * ((double)sample->active_row_count / counts[0]);
    RT_TRY(rt_collective_sum(collective, &mean_weight, 1, err));
    return join_objectives(collective, weight / mean_weight, &setup->objective, arena, err);
}

rtree_status rt_join_block_classes(rt_train_context *context, rtree_error *err)
{
    if (!context->collective || context->score_type != &rt_probability_score)
        return RTREE_OK;
    double class_count = (double)context->score.outcome_count;
    RT_TRY(rt_collective_maximize(context->collective, &class_count, 1, err));
    context->score.outcome_count = (int64_t)class_count;
    rt_score_params params = rt_parse_score_params(&context->options);
    return context->score_type->configure(&context->score, &params, &context->scratch, err);
}
