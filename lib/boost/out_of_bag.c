#include "boost/out_of_bag.h"

#include <string.h>

/* The loss is summed in blocks of this many sampling units, whatever the thread count. */
static constexpr int64_t BLOCK_UNIT_COUNT = 1024;

/* Sums over the rows of one block, at the mean of the boosters for which each is out of bag. */
typedef struct loss_sums {
    double loss;
    double spread;      /* of hessian x (variance between the boosters) / 2 */
    double mean_spread; /* the same for the variance of their mean */
    /* The sandwich variance of a step along the fit is score_square / curvature^2. */
    double score_square, curvature;
} loss_sums;

/* One thread's buffers, for the rows of a block. */
typedef struct block_buffers {
    float *counts, *masks, *sums, *squares, *gradients, *hessians;
    double *losses;
} block_buffers;

struct rt_oob_evaluator {
    const rt_boost_problem *problem;
    int worker_count;
    int64_t block_count;
    loss_sums *block_sums;
    double *output_losses;  /* block_count x output_count; then their totals in row 0 */
    block_buffers *buffers; /* by worker */
    /* The arguments of the current evaluation. */
    const rt_booster *const *boosters;
    int32_t booster_count;
    float *oob_raw;
};

rt_oob_evaluator *rt_oob_evaluator_create(const rt_boost_problem *problem, int worker_count,
                                          rt_arena *arena)
{
    const rt_sample *sample = problem->sample;
    int64_t block_count = (sample->unit_count + BLOCK_UNIT_COUNT - 1) / BLOCK_UNIT_COUNT;
    int64_t row_capacity =
        rt_get_max_row_count(sample, rt_min(BLOCK_UNIT_COUNT, sample->unit_count));
    int64_t cell_capacity = row_capacity * problem->objective->output_count;
    rt_oob_evaluator *evaluator = RT_NEW(arena, rt_oob_evaluator, 1);
    if (!evaluator)
        return nullptr;
    *evaluator = (rt_oob_evaluator){
        .problem = problem,
        .worker_count = worker_count,
        .block_count = block_count,
        .block_sums = RT_NEW(arena, loss_sums, block_count),
        .output_losses = RT_NEW(arena, double, block_count * problem->objective->output_count),
        .buffers = RT_NEW(arena, block_buffers, worker_count)};
    for (int i = 0; i < worker_count && !arena->failed; i++)
        evaluator->buffers[i] = (block_buffers){
            .counts = RT_NEW(arena, float, row_capacity),
            .masks = RT_NEW(arena, float, row_capacity),
            .sums = RT_NEW(arena, float, cell_capacity),
            .squares = RT_NEW(arena, float, cell_capacity),
            .gradients = RT_NEW(arena, float, cell_capacity),
            .hessians = RT_NEW(arena, float, cell_capacity),
            .losses = RT_NEW(arena, double, row_capacity),
        };
    return arena->failed ? nullptr : evaluator;
}

/* Writes the out-of-bag means of `rows` to evaluator->oob_raw, and leaves the variances between the
 * boosters in buffers->squares. The lockstep subsamples come in disjoint pairs, so every row is out
 * of bag for at least half of them. */
static void average_boosters(const rt_oob_evaluator *evaluator, const int32_t *rows,
                             int64_t row_count, const block_buffers *buffers)
{
    const rt_boost_problem *problem = evaluator->problem;
    int64_t output_count = problem->objective->output_count, cell_count = row_count * output_count;
    memset(buffers->counts, 0, (size_t)row_count * sizeof(float));
    memset(buffers->sums, 0, (size_t)cell_count * sizeof(float));
    memset(buffers->squares, 0, (size_t)cell_count * sizeof(float));
    /* Distances from the first booster keep the variance accurate in floats. */
    const float *centers = evaluator->boosters[0]->raw;
    for (int32_t index = 0; index < evaluator->booster_count; index++) {
        const rt_booster *booster = evaluator->boosters[index];
        for (int64_t i = 0; i < row_count; i++)
            buffers->counts[i] += buffers->masks[i] =
                (float)(1 - (int)rt_bitset_contains(booster->subsample,
                                                    problem->sample->unit_of_row[rows[i]]));
        for (int64_t k = 0; k < output_count; k++)
            for (int64_t i = 0; i < row_count; i++) {
                int64_t cell = rows[i] * output_count + k;
                float distance = buffers->masks[i] * (booster->raw[cell] - centers[cell]);
                buffers->sums[i * output_count + k] += distance;
                buffers->squares[i * output_count + k] += distance * distance;
            }
    }
    for (int64_t i = 0; i < row_count; i++)
        for (int64_t k = 0; k < output_count; k++) {
            int64_t cell = rows[i] * output_count + k, index = i * output_count + k;
            float mean = buffers->sums[index] / buffers->counts[i];
            evaluator->oob_raw[cell] = centers[cell] + mean;
            buffers->squares[index] =
                (buffers->squares[index] - mean * buffers->sums[index]) / (buffers->counts[i] - 1);
        }
}

/* Writes the loss of each output relative to raw = 0, without its Monte Carlo part. */
static void sum_output_losses(const rt_oob_evaluator *evaluator, rt_objective_batch batch,
                              const block_buffers *buffers, double *losses)
{
    int64_t output_count = evaluator->problem->objective->output_count;
    memset(losses, 0, (size_t)output_count * sizeof *losses);
    for (int64_t i = 0, index = 0; i < batch.row_count; i++)
        for (int64_t k = 0; k < output_count; k++, index++) {
            double raw = batch.raw[batch.rows[i] * output_count + k];
            double square = raw * raw + buffers->squares[index] / buffers->counts[i];
            losses[k] += raw * buffers->gradients[index] - square * buffers->hessians[index] / 2;
        }
}

static rtree_status sum_block_losses(void *context, int worker, int64_t block)
{
    const rt_oob_evaluator *evaluator = context;
    const rt_boost_problem *problem = evaluator->problem;
    const rt_sample *sample = problem->sample;
    const block_buffers *buffers = &evaluator->buffers[worker];
    int64_t first = sample->unit_offsets[block * BLOCK_UNIT_COUNT];
    int64_t end = sample->unit_offsets[rt_min((block + 1) * BLOCK_UNIT_COUNT, sample->unit_count)];
    int64_t output_count = problem->objective->output_count;
    rt_objective_batch batch = {sample->unit_rows + first, end - first, evaluator->oob_raw};
    if (evaluator->booster_count > 0)
        average_boosters(evaluator, batch.rows, batch.row_count, buffers);
    problem->objective->type->compute_losses(problem->objective, batch, buffers->losses);
    rt_compute_weighted_gradients(problem, batch, buffers->gradients, buffers->hessians);
    if (evaluator->booster_count > 0 && rt_has_output_losses(problem))
        sum_output_losses(evaluator, batch, buffers,
                          evaluator->output_losses + block * output_count);

    loss_sums sums = {};
    for (int64_t i = 0; i < batch.row_count; i++)
        sums.loss += buffers->losses[i] * (problem->weights ? problem->weights[batch.rows[i]] : 1);
    /* A constant is added to the direction, so that it is defined when nothing was fitted. */
    double offset = 1 / sqrt((double)rt_count_problem_rows(problem)), score = 0;
    for (int64_t k = 0; k < output_count; k++)
        for (int64_t i = 0; i < batch.row_count; i++) {
            int64_t row = batch.rows[i], index = i * output_count + k;
            double direction = evaluator->oob_raw[row * output_count + k] + offset;
            if (evaluator->booster_count > 0) {
                double spread = buffers->hessians[index] * buffers->squares[index] / 2;
                sums.spread += spread;
                sums.mean_spread += spread / buffers->counts[i];
            }
            sums.curvature += direction * direction * buffers->hessians[index];
            score += direction * buffers->gradients[index];
            if (i + 1 == batch.row_count ||
                sample->unit_of_row[batch.rows[i + 1]] != sample->unit_of_row[row]) {
                sums.score_square += score * score;
                score = 0;
            }
        }
    evaluator->block_sums[block] = sums;
    return RTREE_OK;
}

rtree_status rt_evaluate_out_of_bag(rt_oob_evaluator *evaluator, const rt_booster *const *boosters,
                                    int32_t booster_count, float *oob_raw, rt_oob_loss *loss,
                                    rtree_error *err)
{
    evaluator->boosters = boosters;
    evaluator->booster_count = booster_count;
    evaluator->oob_raw = oob_raw;
    rt_execution execution = {.max_threads = evaluator->worker_count};
    int worker_count = rt_choose_worker_count(
        execution, evaluator->block_count,
        2.0 * (booster_count + 4) * (double)evaluator->problem->sample->active_row_count);
    RT_TRY(rt_parallel_for(execution, "choosing", worker_count, evaluator->block_count,
                           sum_block_losses, evaluator, err));
    double totals[5] = {};
    for (int64_t block = 0; block < evaluator->block_count; block++) {
        loss_sums sums = evaluator->block_sums[block];
        totals[0] += sums.loss;
        totals[1] += sums.spread;
        totals[2] += sums.mean_spread;
        totals[3] += sums.score_square;
        totals[4] += sums.curvature;
    }
    const rt_boost_problem *problem = evaluator->problem;
    RT_TRY(rt_collective_sum(problem->collective, totals, 5, err));
    /* Raw values are floats, so losses closer than their rounding cannot be told apart. */
    *loss = (rt_oob_loss){totals[0], totals[1], totals[2], fmax(totals[3] / totals[4], 1e-12)};
    if (booster_count == 0 || !rt_has_output_losses(problem))
        return RTREE_OK;
    int64_t output_count = problem->objective->output_count;
    for (int64_t i = output_count; i < evaluator->block_count * output_count; i++)
        evaluator->output_losses[i % output_count] += evaluator->output_losses[i];
    return rt_collective_sum(problem->collective, evaluator->output_losses, output_count, err);
}

double rt_get_output_loss(const rt_oob_evaluator *evaluator, int64_t output)
{
    return evaluator->output_losses[output];
}

void rt_estimate_parameter_variances(const rt_oob_evaluator *evaluator, const float *oob_raw,
                                     double parameter_count, double *variances, double *scratch)
{
    const rt_boost_problem *problem = evaluator->problem;
    const rt_sample *sample = problem->sample;
    const block_buffers *buffers = evaluator->buffers;
    int64_t output_count = problem->objective->output_count;
    double *unit_squares = variances, *row_squares = scratch, *hessians = scratch + output_count;
    for (int64_t k = 0; k < output_count; k++)
        unit_squares[k] = row_squares[k] = hessians[k] = 0;
    for (int64_t unit = 0; unit < sample->unit_count; unit++) {
        int32_t first = sample->unit_offsets[unit];
        rt_objective_batch batch = {sample->unit_rows + first,
                                    sample->unit_offsets[unit + 1] - first, oob_raw};
        rt_compute_weighted_gradients(problem, batch, buffers->gradients, buffers->hessians);
        for (int64_t k = 0; k < output_count; k++) {
            double unit_gradient = 0;
            for (int64_t i = 0; i < batch.row_count; i++) {
                double gradient = buffers->gradients[i * output_count + k];
                unit_gradient += gradient;
                row_squares[k] += gradient * gradient;
                hessians[k] += buffers->hessians[i * output_count + k];
            }
            unit_squares[k] += unit_gradient * unit_gradient;
        }
    }
    for (int64_t k = 0; k < output_count; k++) {
        double squares = unit_squares[k] + fmax(parameter_count - 1, 0) * row_squares[k];
        variances[k] = hessians[k] > 0 ? squares / (hessians[k] * hessians[k]) : 0;
    }
}
