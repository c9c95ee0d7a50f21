/* The objective of expectiles and of the Huber location.
 *
 * A prediction may ask for any level or threshold, but a booster has fixed link values: the
 * expectiles at 0.1, 0.5, 0.9 and at the fit's extreme levels, or the location at the fit's
 * threshold. The model stores a summary of its out-of-bag residuals. Another expectile lies between
 * or beyond two link values as it does for those residuals, and another threshold shifts the
 * location as it shifts theirs. */
#include "base/sort.h"
#include "score/expectile.h"
#include "score/objective.h"

static constexpr int MAX_LINK_COUNT = 5;
static constexpr int RESIDUAL_BIN_COUNT = 256;
/* Residuals are divided by their row's spread, but by at least this fraction of the mean spread. */
static constexpr double MIN_RELATIVE_SPREAD = 0.1;
/* Limits an outlier, in raw units, so that its loss does not round away those of the other rows. */
static constexpr double MAX_TARGET = 1e9;

/* The indices in the constants of a boosted model. The residuals are the means of bins of equal
 * weight. */
static constexpr int THRESHOLD_INDEX = RT_EXPECTILE_CONSTANT_COUNT;
static constexpr int RESIDUALS_INDEX = THRESHOLD_INDEX + 1;
static constexpr int LEVELS_INDEX = RESIDUALS_INDEX + RESIDUAL_BIN_COUNT;

/* An output is links[index] + fraction * (links[index + 1] - links[index]) + offset. */
typedef struct rt_link_combination {
    int64_t index;
    double fraction, offset;
} rt_link_combination;

typedef struct expectile_objective {
    const rt_sample *sample;
    double *targets;  /* by row: the outcome less its median, in raw units */
    double threshold; /* in raw units */
    double levels[MAX_LINK_COUNT];
    double origins[MAX_LINK_COUNT]; /* the targets' own expectiles */
    double factors[MAX_LINK_COUNT]; /* of each loss, for gradients of similar size */
    double base_scores[MAX_LINK_COUNT], scales[MAX_LINK_COUNT];
} expectile_objective;

static double get_residual(const rt_objective *objective, const float *raw, int64_t row, int64_t k)
{
    const expectile_objective *state = objective->state;
    return state->targets[row] - state->origins[k] - raw[row * objective->output_count + k];
}

/* Beyond the threshold the Hessian is psi / residual, as in iteratively reweighted least squares.
 */
static void compute_gradients(const rt_objective *objective, rt_objective_batch batch,
                              float *restrict gradients, float *restrict hessians)
{
    const expectile_objective *state = objective->state;
    for (int64_t k = 0, stride = objective->output_count; k < stride; k++) {
        const double side_weights[2] = {state->factors[k] * (1 - state->levels[k]),
                                        state->factors[k] * state->levels[k]};
        for (int64_t i = 0; i < batch.row_count; i++) {
            double residual = get_residual(objective, batch.raw, batch.rows[i], k);
            double hessian = side_weights[residual > 0];
            if (fabs(residual) > state->threshold)
                hessian *= state->threshold / fabs(residual);
            gradients[i * stride + k] = (float)(-hessian * residual);
            hessians[i * stride + k] = (float)hessian;
        }
    }
}

static void compute_losses(const rt_objective *objective, rt_objective_batch batch, double *losses)
{
    const expectile_objective *state = objective->state;
    for (int64_t i = 0; i < batch.row_count; i++) {
        losses[i] = 0;
        for (int64_t k = 0; k < objective->output_count; k++)
            losses[i] +=
                state->factors[k] *
                rt_compute_expectile_terms(get_residual(objective, batch.raw, batch.rows[i], k),
                                           state->levels[k], state->threshold)
                    .loss;
    }
}

/* Writes the levels of the link values in ascending order, and returns their number. */
static int64_t select_link_levels(const rt_score *score, double levels[static MAX_LINK_COUNT])
{
    const rt_expectile_config *config = score->state;
    double lowest = config->levels[config->order[0]];
    double highest = config->levels[config->order[score->output_count - 1]];
    const double candidates[MAX_LINK_COUNT] = {lowest, 0.1, 0.5, 0.9, highest};
    bool is_expectile = score->type == &rt_expectile_score;
    const bool is_used[MAX_LINK_COUNT] = {lowest < 0.1, is_expectile, true, is_expectile,
                                          highest > 0.9};
    int64_t count = 0;
    for (int i = 0; i < MAX_LINK_COUNT; i++)
        if (is_used[i])
            levels[count++] = candidates[i];
    return count;
}

static rtree_status create_objective(const rt_objective_data *data, rt_arena *arena,
                                     rt_objective *objective, rtree_error *err)
{
    const rt_score *score = data->score;
    const rt_expectile_config *config = score->state;
    int64_t row_count = score->row_count;
    expectile_objective *state = RT_NEW_ZERO(arena, expectile_objective, 1);
    double *targets = RT_NEW(arena, double, row_count), *weights = RT_NEW(arena, double, row_count);
    double scale = score->type == &rt_huber_score
                       ? rt_compute_robust_scale(score->values, score->weight, row_count, arena)
                       : rt_score_compute_stddev(score, score->values);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    for (int64_t row = 0; row < row_count; row++) {
        weights[row] = rt_get_weight(score->weight, row);
        targets[row] = scale > 0 && weights[row] > 0
                           ? fmax(fmin(score->values[row] / scale, MAX_TARGET), -MAX_TARGET)
                           : 0;
    }
    state->sample = data->sample;
    state->targets = targets;
    state->threshold = scale > 0 ? fmax(config->threshold / scale, 1 / MAX_TARGET) : 1;
    int64_t link_count = select_link_levels(score, state->levels);
    for (int64_t k = 0; k < link_count; k++) {
        double level = state->levels[k];
        state->origins[k] =
            rt_solve_expectile(targets, weights, row_count, level, state->threshold);
        state->factors[k] = 1 / (sqrt(level * (1 - level)) * fmin(state->threshold, 1));
        state->base_scores[k] = score->constants[0] + scale * state->origins[k];
        state->scales[k] = scale;
    }
    *objective = (rt_objective){.type = &rt_expectile_objective,
                                .state = state,
                                .output_count = link_count,
                                .base_scores = state->base_scores,
                                .scales = state->scales,
                                .allows_variance_weights = true};
    return RTREE_OK;
}

/* Writes the residuals of the active rows from the central link value: in the outcome's units for
 * the Huber location, and in units of the spread between the outer link values for expectiles. */
static void compute_residuals(const rt_objective *objective, const float *oob_raw,
                              double *residuals)
{
    const expectile_objective *state = objective->state;
    const rt_sample *sample = state->sample;
    int64_t last = objective->output_count - 1, center = 0;
    while (state->levels[center] < 0.5)
        center++;
    double mean_spread = 0;
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        int64_t row = sample->unit_rows[i];
        residuals[i] = fabs(get_residual(objective, oob_raw, row, 0) -
                            get_residual(objective, oob_raw, row, last));
        mean_spread += residuals[i] / (double)sample->active_row_count;
    }
    for (int64_t i = 0; i < sample->active_row_count; i++)
        residuals[i] = get_residual(objective, oob_raw, sample->unit_rows[i], center) *
                       (mean_spread > 0 ? 1 / fmax(residuals[i], MIN_RELATIVE_SPREAD * mean_spread)
                                        : state->scales[0]);
}

/* Adds the sorted residuals to bin_means, dividing a row's weight between the bins that it spans.
 */
static void average_bins(const rt_sample *sample, const double *residuals, const int32_t *order,
                         double *bin_means)
{
    double position = 0, bins_per_weight = RESIDUAL_BIN_COUNT / (double)sample->active_row_count;
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        double end =
            position + bins_per_weight * rt_get_weight(sample->weight, sample->unit_rows[order[i]]);
        for (int bin = (int)position; bin < end && bin < RESIDUAL_BIN_COUNT; bin++)
            bin_means[bin] += (fmin(end, bin + 1) - fmax(position, bin)) * residuals[order[i]];
        position = end;
    }
}

static rtree_status record_fit(const rt_objective *objective, const float *oob_raw, rt_score *score,
                               rt_arena *arena, rtree_error *err)
{
    const expectile_objective *state = objective->state;
    const rt_expectile_config *config = score->state;
    int64_t row_count = state->sample->active_row_count, link_count = objective->output_count;
    double *constants = RT_NEW_ZERO(arena, double, LEVELS_INDEX + link_count);
    double *residuals = RT_NEW(arena, double, row_count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    compute_residuals(objective, oob_raw, residuals);
    const int32_t *order = rt_argsort(residuals, 1, row_count, arena);
    if (!order)
        return rt_set_out_of_memory(err);
    memcpy(constants, score->constants, RT_EXPECTILE_CONSTANT_COUNT * sizeof *constants);
    constants[THRESHOLD_INDEX] = isfinite(config->threshold) ? config->threshold : 0;
    average_bins(state->sample, residuals, order, constants + RESIDUALS_INDEX);
    memcpy(constants + LEVELS_INDEX, state->levels, (size_t)link_count * sizeof *constants);
    score->constants = constants;
    score->constant_count = LEVELS_INDEX + link_count;
    return RTREE_OK;
}

static int64_t count_links(const rt_score *score)
{
    return score->constant_count - LEVELS_INDEX;
}

static double solve_residuals(const rt_score *score, double level, double threshold)
{
    double weights[RESIDUAL_BIN_COUNT];
    for (int bin = 0; bin < RESIDUAL_BIN_COUNT; bin++)
        weights[bin] = 1;
    return rt_solve_expectile(score->constants + RESIDUALS_INDEX, weights, RESIDUAL_BIN_COUNT,
                              level, threshold);
}

static rt_link_combination combine_links(const rt_score *score, double level, double threshold)
{
    const double *levels = score->constants + LEVELS_INDEX;
    int64_t link_count = count_links(score), index = 0;
    if (link_count == 1) {
        double fitted_threshold = score->constants[THRESHOLD_INDEX];
        return (rt_link_combination){.offset =
                                         threshold == fitted_threshold
                                             ? 0
                                             : solve_residuals(score, level, threshold) -
                                                   solve_residuals(score, level, fitted_threshold)};
    }
    while (index + 1 < link_count && levels[index + 1] <= level)
        index++;
    if (level == levels[index])
        return (rt_link_combination){.index = index};
    index = rt_min(index, link_count - 2);
    double low = solve_residuals(score, levels[index], threshold);
    double high = solve_residuals(score, levels[index + 1], threshold);
    double distance = solve_residuals(score, level, threshold) - low;
    return (rt_link_combination){index, high > low ? distance / (high - low) : 0, 0};
}

rtree_status rt_configure_expectile_links(const rt_score *score, rt_expectile_config *config,
                                          rt_arena *arena, rtree_error *err)
{
    int64_t link_count = count_links(score);
    RT_TRY(rt_score_require_valid_shape(link_count >= 1 && link_count <= MAX_LINK_COUNT, err));
    rt_link_combination *combinations = RT_NEW(arena, rt_link_combination, score->output_count);
    if (!combinations)
        return rt_set_out_of_memory(err);
    for (int64_t k = 0; k < score->output_count; k++)
        combinations[k] = combine_links(score, config->levels[k], config->threshold);
    config->combinations = combinations;
    return RTREE_OK;
}

/* The link values are sorted first, so the estimates ascend with the level. */
static void apply_inverse_link(const rt_score *score, const double *links, int64_t link_count,
                               double *estimates)
{
    static constexpr int32_t IDENTITY_ORDER[MAX_LINK_COUNT] = {0, 1, 2, 3, 4};
    const rt_expectile_config *config = score->state;
    double sorted[MAX_LINK_COUNT + 1] = {};
    memcpy(sorted, links, (size_t)link_count * sizeof *links);
    rt_score_sort_estimates(IDENTITY_ORDER, link_count, sorted);
    for (int64_t k = 0; k < score->output_count; k++) {
        rt_link_combination combination = config->combinations[k];
        const double *pair = sorted + combination.index;
        estimates[k] = pair[0] + combination.fraction * (pair[1] - pair[0]) + combination.offset;
    }
}

const rt_objective_type rt_expectile_objective = {.create = create_objective,
                                                  .record_fit = record_fit,
                                                  .apply_inverse_link = apply_inverse_link,
                                                  .count_links = count_links,
                                                  .compute_gradients = compute_gradients,
                                                  .compute_losses = compute_losses};
