/* The squared error of a mean. Its state is the outcomes, standardized to variance 1. */
#include <math.h>

#include "score/objective.h"

static void compute_gradients(const rt_objective *objective, rt_objective_batch batch,
                              float *restrict gradients, float *restrict hessians)
{
    const double *outcomes = objective->state;
    int64_t output_count = objective->output_count;
    if (output_count == 1) {
        for (int64_t i = 0; i < batch.row_count; i++) {
            gradients[i] = batch.raw[batch.rows[i]] - (float)outcomes[batch.rows[i]];
            hessians[i] = 1;
        }
        return;
    }
    for (int64_t k = 0; k < output_count; k++)
        for (int64_t i = 0; i < batch.row_count; i++) {
            int64_t cell = batch.rows[i] * output_count + k;
            gradients[i * output_count + k] = (float)(batch.raw[cell] - outcomes[cell]);
            hessians[i * output_count + k] = 1;
        }
}

static void compute_losses(const rt_objective *objective, rt_objective_batch batch, double *losses)
{
    const double *outcomes = objective->state;
    for (int64_t i = 0; i < batch.row_count; i++) {
        int64_t first = batch.rows[i] * objective->output_count;
        losses[i] = 0;
        for (int64_t cell = first; cell < first + objective->output_count; cell++)
            losses[i] += batch.raw[cell] * ((double)batch.raw[cell] / 2 - outcomes[cell]);
    }
}

double rt_compute_sample_mean(const rt_sample *sample, const double *values, int64_t stride)
{
    double sum = 0;
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        int64_t row = sample->unit_rows[i];
        sum += rt_get_weight(sample->weight, row) * values[row * stride];
    }
    return sum / (double)sample->active_row_count;
}

double rt_standardize_values(const rt_sample *sample, const double *input, int64_t stride,
                             double *output, double *center)
{
    const int32_t *rows = sample->unit_rows;
    double first = input[rows[0] * stride], max_distance = 0, squares = 0;
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        output[rows[i] * stride] = input[rows[i] * stride] - first;
        max_distance = fmax(max_distance, fabs(output[rows[i] * stride]));
    }
    double mean = rt_compute_sample_mean(sample, output, stride);
    *center = first + mean;
    if (max_distance == 0)
        return 0;
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        double *value = output + rows[i] * stride;
        *value = (*value - mean) / max_distance;
        squares += rt_get_weight(sample->weight, rows[i]) * *value * *value;
    }
    double deviation = sqrt(squares / (double)sample->active_row_count);
    for (int64_t i = 0; deviation > 0 && i < sample->active_row_count; i++)
        output[rows[i] * stride] /= deviation;
    return max_distance * deviation;
}

static rtree_status create_objective(const rt_objective_data *data, rt_arena *arena,
                                     rt_objective *objective, rtree_error *err)
{
    int64_t output_count = data->outcome.column_count;
    double *outcomes = RT_NEW_ZERO(arena, double, data->sample->row_count *output_count);
    double *base_scores = RT_NEW(arena, double, output_count);
    double *scales = RT_NEW(arena, double, output_count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    for (int64_t k = 0; k < output_count; k++)
        scales[k] = rt_standardize_values(data->sample, data->outcome.values + k, output_count,
                                          outcomes + k, &base_scores[k]);
    *objective = (rt_objective){.type = &rt_quadratic_objective,
                                .state = outcomes,
                                .output_count = output_count,
                                .base_scores = base_scores,
                                .scales = scales,
                                .is_quadratic = true,
                                .allows_variance_weights = true};
    return RTREE_OK;
}

const rt_objective_type rt_quadratic_objective = {.create = create_objective,
                                                  .compute_gradients = compute_gradients,
                                                  .compute_losses = compute_losses};
