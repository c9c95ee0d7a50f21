/* Fits the location, the spread and the residual table of a boosted quantile model. */
#include "score/quantile_boosted.h"

#include <float.h>

#include "base/sort.h"
#include "math/elementary.h"

/* The location is refitted with Huber's weights if they would cut its variance by this factor. */
static constexpr double MIN_ROBUST_GAIN = 1.4;
/* The scale is that of Student's t with these degrees of freedom, which bounds an outlier's
 * influence and keeps 83% of the efficiency for normal residuals. */
static constexpr double SCALE_DEGREES_OF_FREEDOM = 4;
/* In typical residuals. It keeps the scale positive where the location is exact. */
static constexpr double MIN_RESIDUAL = 0.01;
/* The outcome is discrete if this share of the rows between its extremes repeat a value. */
static constexpr double MIN_REPEATED_SHARE = 0.1;
/* In mean absolute residuals: how far an atom at an extreme is spread outwards. */
static constexpr double ATOM_WIDTH = 3;
static constexpr int64_t BATCH_SIZE = 256;

typedef struct quantile_fit {
    const rt_sample *sample;
    const rt_component_fitter *fitter;
    rt_arena *scratch;
    const double *outcome;
    int32_t *sorted_rows; /* the rows of positive weight, by outcome */
    double *support;      /* the distinct outcomes */
    int64_t distinct_count;
    bool is_discrete, has_atom[2]; /* at the minimum and the maximum */
    /* By row, and 0 for weight 0. The residuals are from the location plus `center`. */
    double *residuals, *magnitudes, center;
} quantile_fit;

/* Returns the weighted quantile of `values`, whose rows of positive weight ascend in `order`. */
static double find_weighted_quantile(const rt_sample *sample, const double *values,
                                     const int32_t *order, int64_t count, double level)
{
    double remaining = level * (double)sample->active_row_count * (1 - 1e-9), value = 0;
    for (int64_t i = 0; order && i < count && remaining > 0; i++) {
        double weight = rt_get_weight(sample->weight, order[i]);
        value = weight > 0 ? values[order[i]] : value;
        remaining -= weight;
    }
    return value;
}

/* Sets fit->scratch->failed if out of memory. */
static double compute_weighted_quantile(const quantile_fit *fit, const double *values, double level)
{
    rt_arena arena = {};
    int64_t count = fit->sample->row_count;
    double value = find_weighted_quantile(fit->sample, values, rt_argsort(values, 1, count, &arena),
                                          count, level);
    fit->scratch->failed |= arena.failed;
    rt_arena_free(&arena);
    return value;
}

static void find_support(quantile_fit *fit, const rt_score *score)
{
    int64_t count = 0, extreme_counts[2] = {};
    for (int64_t i = 0; i < score->row_count; i++) {
        int32_t row = score->sorted_rows[i];
        if (!(rt_get_weight(fit->sample->weight, row) > 0))
            continue;
        if (count == 0 || fit->outcome[row] > fit->support[fit->distinct_count - 1]) {
            fit->support[fit->distinct_count++] = fit->outcome[row];
            extreme_counts[1] = 0;
        }
        fit->sorted_rows[count++] = row;
        extreme_counts[fit->distinct_count > 1]++;
    }
    int64_t inner_count = count - extreme_counts[0] - extreme_counts[1];
    fit->is_discrete = fit->distinct_count > 1 && (double)(inner_count - fit->distinct_count + 2) >=
                                                      MIN_REPEATED_SHARE * (double)inner_count;
    for (int side = 0; side < 2; side++)
        fit->has_atom[side] = fit->distinct_count > 1 && extreme_counts[side] > 1;
}

/* ---- Location -------------------------------------------------------------------------------- */

/* Sets the residuals of `outcome` from `locations`, and returns their mean absolute value. */
static double compute_residuals(quantile_fit *fit, const double *outcome, const double *locations)
{
    const rt_sample *sample = fit->sample;
    for (int64_t i = 0; i < sample->active_row_count; i++)
        fit->residuals[sample->unit_rows[i]] =
            outcome[sample->unit_rows[i]] - locations[sample->unit_rows[i]];
    fit->center = compute_weighted_quantile(fit, fit->residuals, 0.5);
    double sum = 0;
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        int32_t row = sample->unit_rows[i];
        fit->magnitudes[row] = fabs(fit->residuals[row] -= fit->center);
        sum += rt_get_weight(sample->weight, row) * fit->magnitudes[row];
    }
    return sum / (double)sample->active_row_count;
}

[[nodiscard]] static rtree_status fit_mean(const quantile_fit *fit, const rt_sample *sample,
                                           const double *outcome, rt_component *out,
                                           rtree_error *err)
{
    rt_objective objective;
    rt_objective_data data = {.sample = sample, .outcome = {outcome, 1}};
    RT_TRY(rt_quadratic_objective.create(&data, fit->fitter->arena, &objective, err));
    return fit->fitter->fit(fit->fitter, 0, &objective, sample, out, err);
}

/* Clips outcomes that are so far out that they would dominate the squared error. */
static void clip_outliers(const quantile_fit *fit, double *clipped)
{
    const rt_sample *sample = fit->sample;
    int64_t count = sample->active_row_count;
    double tail = fmax(0.01, 1.5 / (double)count);
    double low = find_weighted_quantile(sample, fit->outcome, fit->sorted_rows, count, tail);
    double high = find_weighted_quantile(sample, fit->outcome, fit->sorted_rows, count, 1 - tail);
    double margin = high > low ? 3 * (high - low) : INFINITY;
    for (int64_t i = 0; i < count; i++)
        clipped[sample->unit_rows[i]] =
            fmin(fmax(fit->outcome[sample->unit_rows[i]], low - margin), high + margin);
}

/* Writes the sample weights times Huber's weights, with mean 1. Returns the variance of the
 * residuals' mean over that of Huber's estimate. */
static double compute_robust_weights(const quantile_fit *fit, double *weights)
{
    constexpr double inlier_share = 0.85;
    const rt_sample *sample = fit->sample;
    double threshold = compute_weighted_quantile(fit, fit->magnitudes, inlier_share);
    if (!(threshold > 0))
        return 0;
    double squares = 0, clipped_squares = 0, total = 0;
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        int32_t row = sample->unit_rows[i];
        double ratio = fit->magnitudes[row] / threshold,
               weight = rt_get_weight(sample->weight, row);
        squares += weight * ratio * ratio;
        clipped_squares += weight * rt_square(fmin(ratio, 1));
        total += weights[row] = weight / fmax(ratio, 1);
    }
    for (int64_t row = 0; row < sample->row_count; row++)
        weights[row] *= (double)sample->active_row_count / total;
    return squares * inlier_share * inlier_share / clipped_squares;
}

[[nodiscard]] static rtree_status fit_location(quantile_fit *fit, rt_component *location,
                                               rtree_error *err)
{
    rt_sample *reweighted = RT_NEW_COPY(fit->fitter->arena, rt_sample, fit->sample, 1);
    double *weights = RT_NEW_ZERO(fit->fitter->arena, double, fit->sample->row_count);
    double *clipped = RT_NEW_ZERO(fit->scratch, double, fit->sample->row_count);
    if (!reweighted || !weights || !clipped)
        return rt_set_out_of_memory(err);
    clip_outliers(fit, clipped);
    RT_TRY(fit_mean(fit, fit->sample, clipped, location, err));
    double loss = compute_residuals(fit, fit->outcome, location->oob_links);
    double gain = compute_robust_weights(fit, weights);
    reweighted->weight = gain > 0 ? weights : fit->sample->weight;
    RT_TRY(rt_collective_average(fit->fitter->collective, &gain, 1, err));
    if (!(gain > MIN_ROBUST_GAIN))
        return RTREE_OK;
    rt_component robust;
    RT_TRY(fit_mean(fit, reweighted, fit->outcome, &robust, err));
    double loss_change = compute_residuals(fit, fit->outcome, robust.oob_links) - loss;
    RT_TRY(rt_collective_sum(fit->fitter->collective, &loss_change, 1, err));
    if (loss_change < 0)
        *location = robust;
    return RTREE_OK;
}

/* ---- Spread ---------------------------------------------------------------------------------- */

/* Raw value 0 is the log of the scale, in typical residuals. Raw value 1 is the mean of the
 * residual's sign, under squared error. */
typedef struct spread_target {
    float square, sign;
} spread_target;

/* Writes the squared standardized residuals of the rows [first, first + count) of `batch`. */
static void standardize_squares(const spread_target *targets, rt_objective_batch batch,
                                int64_t first, int64_t count, double *squares)
{
    constexpr double max_log_scale = 50;
    for (int64_t i = 0; i < count; i++)
        squares[i] = -2 * fmin(fmax(batch.raw[2 * (int64_t)batch.rows[first + i]], -max_log_scale),
                               max_log_scale);
    rt_exp_array(squares, count, squares);
    for (int64_t i = 0; i < count; i++)
        squares[i] *= targets[batch.rows[first + i]].square;
}

static void compute_spread_gradients(const rt_objective *objective, rt_objective_batch batch,
                                     float *gradients, float *hessians)
{
    constexpr double freedom = SCALE_DEGREES_OF_FREEDOM;
    const spread_target *targets = objective->state;
    double squares[BATCH_SIZE];
    for (int64_t first = 0; first < batch.row_count; first += BATCH_SIZE) {
        int64_t count = rt_min(BATCH_SIZE, batch.row_count - first);
        standardize_squares(targets, batch, first, count, squares);
        for (int64_t i = first; i < first + count; i++) {
            int64_t row = batch.rows[i];
            double square = squares[i - first];
            gradients[2 * i] = (float)(1 - (freedom + 1) * square / (freedom + square));
            gradients[2 * i + 1] = batch.raw[2 * row + 1] - targets[row].sign;
            hessians[2 * i] = (float)(2 * freedom / (freedom + 3));
            hessians[2 * i + 1] = 1;
        }
    }
}

static void compute_spread_losses(const rt_objective *objective, rt_objective_batch batch,
                                  double *losses)
{
    const spread_target *targets = objective->state;
    standardize_squares(targets, batch, 0, batch.row_count, losses);
    for (int64_t i = 0; i < batch.row_count; i++)
        losses[i] += SCALE_DEGREES_OF_FREEDOM;
    rt_log_array(losses, batch.row_count, losses);
    for (int64_t i = 0; i < batch.row_count; i++) {
        const float *raw = batch.raw + 2 * (int64_t)batch.rows[i];
        losses[i] = raw[0] + (SCALE_DEGREES_OF_FREEDOM + 1) / 2 * losses[i] +
                    rt_square(raw[1] - targets[batch.rows[i]].sign) / 2;
    }
}

static const rt_objective_type spread_objective = {.compute_gradients = compute_spread_gradients,
                                                   .compute_losses = compute_spread_losses};

[[nodiscard]] static rtree_status fit_spread(const quantile_fit *fit, double unit,
                                             rt_component *spread, rtree_error *err)
{
    static const double scales[] = {1, 1};
    constexpr double max_residual = 1e15; /* its square is a float */
    const rt_sample *sample = fit->sample;
    spread_target *targets = RT_NEW(fit->fitter->arena, spread_target, sample->row_count);
    double *base_scores = RT_NEW_ZERO(fit->fitter->arena, double, 2);
    if (!targets || !base_scores)
        return rt_set_out_of_memory(err);
    base_scores[0] = rt_log(unit);
    for (int64_t row = 0; row < sample->row_count; row++) {
        double residual = fmin(fmax(fit->residuals[row] / unit, -max_residual), max_residual);
        double square = residual * residual + MIN_RESIDUAL * MIN_RESIDUAL;
        targets[row] = (spread_target){(float)square, (float)(residual / sqrt(square))};
    }
    rt_objective objective = {.type = &spread_objective,
                              .state = targets,
                              .output_count = 2,
                              .base_scores = base_scores,
                              .scales = scales,
                              .max_step = 1};
    return fit->fitter->fit(fit->fitter, 1, &objective, sample, spread, err);
}

/* ---- Table ----------------------------------------------------------------------------------- */

/* Returns the fractional part of `index` times the golden ratio, which is evenly spread over any
 * run of indices. */
static double get_jitter(int64_t index)
{
    return (double)((uint64_t)(index + 1) * 0x9e3779b97f4a7c15U >> 11) * 0x1p-53;
}

/* Spreads each value of a discrete outcome over the interval that rounds to it. Rounding is
 * monotone, so the rounded quantiles of the result are those of the outcome. */
static void jitter_outcome(const quantile_fit *fit, double *jittered)
{
    const double *support = fit->support;
    for (int64_t i = 0, index = 0; i < fit->sample->active_row_count; i++) {
        int32_t row = fit->sorted_rows[i];
        index += fit->outcome[row] > support[index];
        jittered[row] = fit->outcome[row];
        if (!fit->is_discrete)
            continue;
        int64_t last = fit->distinct_count - 1;
        double below = index > 0 ? support[index] - support[index - 1] : support[1] - support[0];
        double above = index < last ? support[index + 1] - support[index] : below;
        jittered[row] += (get_jitter(i) * (below + above) - below) / 2;
    }
}

/* Spreads each atom at an extreme outwards by up to `width`. The quantiles inside it are then
 * clamped to it despite the model's errors, and the scale does not collapse where it dominates. */
static void spread_atoms(const quantile_fit *fit, double width, double *jittered)
{
    for (int64_t i = 0; i < fit->sample->active_row_count; i++) {
        int32_t row = fit->sorted_rows[i];
        if (fit->has_atom[0] && fit->outcome[row] == fit->support[0])
            jittered[row] -= width * get_jitter(i * i);
        if (fit->has_atom[1] && fit->outcome[row] == fit->support[fit->distinct_count - 1])
            jittered[row] += width * get_jitter(i * i);
    }
}

/* Returns false if out of memory. */
[[nodiscard]] static bool fit_table(const quantile_fit *fit, const rt_composite_model *model,
                                    double unit, int64_t knot_count, double *values)
{
    constexpr double max_residual = 1e100;
    const rt_sample *sample = fit->sample;
    int64_t count = sample->active_row_count;
    double *weights = RT_NEW(fit->scratch, double, count);
    double *residuals = RT_NEW(fit->scratch, double, count);
    double *links = RT_NEW(fit->scratch, double, RT_COMPOSITE_LINK_COUNT *count);
    if (fit->scratch->failed)
        return false;
    for (int64_t i = 0; i < count; i++) {
        int32_t row = fit->sorted_rows[i];
        double row_links[RT_COMPOSITE_LINK_COUNT];
        rt_get_oob_links(model, row, row_links);
        for (int m = 0; m < RT_COMPOSITE_LINK_COUNT; m++)
            links[m * count + i] = row_links[m];
        weights[i] = rt_get_weight(sample->weight, row);
        residuals[i] =
            fmin(fmax(fit->residuals[row] / rt_exp(row_links[1]), -max_residual), max_residual);
    }
    rt_residual_sample rows = {.row_count = count,
                               .weights = weights,
                               .links = links,
                               .link_units = {unit, 1, 1},
                               .rows_per_unit = (double)count / (double)sample->unit_count,
                               .residuals = residuals};
    return rt_quantile_table_fit(&rows, knot_count, values);
}

[[nodiscard]] static rtree_status create_link_constants(const quantile_fit *fit, double unit,
                                                        rt_composite_model *model, rtree_error *err)
{
    const rt_sample *sample = fit->sample;
    double unit_count = (double)sample->unit_count;
    RT_TRY(rt_collective_average(fit->fitter->collective, &unit_count, 1, err));
    int64_t knot_count = rt_choose_table_knot_count((int64_t)unit_count);
    int64_t support_offset = RT_QUANTILE_HEADER_SIZE + rt_count_table_values(knot_count);
    int64_t support_count = fit->is_discrete ? fit->distinct_count : 0;
    double *constants = RT_NEW(fit->fitter->arena, double, support_offset + support_count);
    if (!constants || !fit_table(fit, model, unit, knot_count, constants + RT_QUANTILE_HEADER_SIZE))
        return rt_set_out_of_memory(err);
    rt_domain domain =
        rt_infer_mean_domain((rt_role){fit->outcome, 1}, 0, sample->weight, sample->row_count);
    constants[RT_QUANTILE_MIN_OUTCOME] = fit->support[0];
    constants[RT_QUANTILE_MAX_OUTCOME] = fit->support[fit->distinct_count - 1];
    constants[RT_QUANTILE_LOWER_LIMIT] = fmax(domain.min, -DBL_MAX);
    constants[RT_QUANTILE_UPPER_LIMIT] = fmin(domain.max, DBL_MAX);
    constants[RT_QUANTILE_CENTER] = fit->center;
    constants[RT_QUANTILE_KNOT_COUNT] = (double)knot_count;
    memcpy(constants + support_offset, fit->support, (size_t)support_count * sizeof(double));
    model->link_constants = constants;
    model->link_constant_count = support_offset + support_count;
    return fit->fitter->collective ? rt_join_quantile_constants(fit->fitter, model, err) : RTREE_OK;
}

rtree_status rt_fit_boosted_quantiles(const rt_objective_data *data,
                                      const rt_component_fitter *fitter, rt_arena *scratch,
                                      rt_composite_model *model, rtree_error *err)
{
    int64_t row_count = data->sample->row_count;
    quantile_fit fit = {.sample = data->sample,
                        .fitter = fitter,
                        .scratch = scratch,
                        .outcome = data->score->values,
                        .sorted_rows = RT_NEW(scratch, int32_t, row_count),
                        .support = RT_NEW(scratch, double, row_count),
                        .residuals = RT_NEW_ZERO(scratch, double, row_count),
                        .magnitudes = RT_NEW_ZERO(scratch, double, row_count)};
    double *jittered = RT_NEW_ZERO(scratch, double, row_count);
    if (scratch->failed)
        return rt_set_out_of_memory(err);
    find_support(&fit, data->score);
    RT_TRY(fit_location(&fit, &model->components[0], err));
    jitter_outcome(&fit, jittered);
    double mean_magnitude = compute_residuals(&fit, jittered, model->components[0].oob_links);
    if (fit.has_atom[0] || fit.has_atom[1]) {
        spread_atoms(&fit, ATOM_WIDTH * mean_magnitude, jittered);
        compute_residuals(&fit, jittered, model->components[0].oob_links);
    }
    /* Two thirds of the residuals of Student's t are within its scale. */
    double unit = compute_weighted_quantile(&fit, fit.magnitudes, 2.0 / 3);
    unit = unit > 0 ? unit : mean_magnitude > 0 ? mean_magnitude : 1;
    if (scratch->failed)
        return rt_set_out_of_memory(err);
    RT_TRY(rt_collective_average(fitter->collective, &unit, 1, err));
    RT_TRY(fit_spread(&fit, unit, &model->components[1], err));
    return create_link_constants(&fit, unit, model, err);
}
