#include "train/effect_data.h"

#include <math.h>

#include "math/linalg.h"
#include "score/linear.h"

/* The outcome model is refitted if the effects lower its squared error by this factor. */
static constexpr double MIN_REFIT_VARIANCE_RATIO = 1.25;
/* A lower bound on the propensity of an arm, times the number of arms. */
static constexpr double MIN_RELATIVE_PROPENSITY = 1e-3;

/* Estimates in the caller's units, with the outputs of the objective. */
typedef struct pilot_estimates {
    double *out_of_bag; /* row_count x output_count */
    double *constants;  /* of the best constant model */
} pilot_estimates;

static double *convert_raw_values(const rt_objective *objective, const float *raw,
                                  int64_t row_count, rt_arena *arena)
{
    int64_t count = objective->output_count;
    double *estimates = RT_NEW(arena, double, row_count *count);
    for (int64_t i = 0; estimates && i < row_count * count; i++)
        estimates[i] =
            objective->base_scores[i % count] + (raw ? objective->scales[i % count] * raw[i] : 0);
    return estimates;
}

/* Estimates the effects of `treatment` on `outcome`, or the outcome's mean if `treatment` has no
 * values. Effects that are not identified are 0. */
[[nodiscard]] static rtree_status fit_pilot(const rt_objective_data *data, rt_role outcome,
                                            rt_role treatment, rt_arena *arena,
                                            pilot_estimates *out, rtree_error *err)
{
    const rt_objective_type *type =
        treatment.values ? &rt_effect_objective : &rt_quadratic_objective;
    rt_objective_data pilot_data = {
        .sample = data->sample, .outcome = outcome, .treatment = treatment};
    rt_arena scratch = {};
    rt_objective objective;
    rt_pilot_result result = {};
    rtree_status status = type->create(&pilot_data, &scratch, &objective, err);
    if (status == RTREE_OK && !objective.restriction)
        status = data->pilot.fit(data->pilot.context, &objective, &result, err);
    *out = (pilot_estimates){};
    if (status == RTREE_OK)
        *out = (pilot_estimates){
            convert_raw_values(&objective, result.raw, data->sample->row_count, arena),
            convert_raw_values(&objective, nullptr, 1, arena)};
    rt_arena_free(&scratch);
    RT_TRY(status);
    return out->out_of_bag && out->constants ? RTREE_OK : rt_set_out_of_memory(err);
}

/* Whether the caller supplied the nuisance estimate, or limited it to some features. */
static bool is_user_specified(const rt_train_context *context, rt_role_id nuisance_role)
{
    return context->input->roles[nuisance_role].values ||
           (nuisance_role == RT_ROLE_OUTCOME_FIT ? context->params.has_outcome_features
                                                 : context->params.has_treatment_features);
}

static rt_role_id get_outcome_role(const rt_train_context *context)
{
    return context->score.type->is_censored ? RT_ROLE_PSEUDO_OUTCOME : RT_ROLE_OUTCOME;
}

/* Subtracts the nuisance estimate from `role`. A random forest solves for a local intercept, which
 * absorbs an inaccurate estimate such as a constant. Boosting has none, so this also removes the
 * conditional mean that such an estimate may have left. */
[[nodiscard]] static rtree_status compute_residuals(const rt_train_context *context,
                                                    const rt_objective_data *data, rt_role_id role,
                                                    rt_role_id nuisance_role, rt_arena *arena,
                                                    rt_role *out, rtree_error *err)
{
    const rt_role *roles = context->data.roles;
    int64_t cell_count = context->sample.row_count * roles[role].column_count;
    double *values = RT_NEW(arena, double, cell_count);
    if (!values)
        return rt_set_out_of_memory(err);
    for (int64_t i = 0; i < cell_count; i++)
        values[i] = roles[role].values[i] - roles[nuisance_role].values[i];
    *out = (rt_role){values, roles[role].column_count};
    if (!is_user_specified(context, nuisance_role))
        return RTREE_OK;
    pilot_estimates remainder;
    RT_TRY(fit_pilot(data, *out, (rt_role){}, arena, &remainder, err));
    rt_add_scaled(values, -1, remainder.out_of_bag, cell_count);
    return RTREE_OK;
}

/* Returns the weighted sum of a b / unit^2 for one column of two matrices. */
static double sum_products(const rt_sample *sample, const double *a, const double *b,
                           int64_t stride, double unit)
{
    double sum = 0;
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        int64_t row = sample->unit_rows[i];
        sum += rt_get_weight(sample->weight, row) * (a[row * stride] / unit) *
               (b[row * stride] / unit);
    }
    return sum;
}

/* Returns the length of the projection of one column of `b` on that of `a`, or 0 if `a` is 0. */
static double compute_projection_length(const rt_sample *sample, const double *a, const double *b,
                                        int64_t stride, double unit)
{
    double square = sum_products(sample, a, a, stride, unit);
    return square > 0 ? sum_products(sample, a, b, stride, unit) / sqrt(square) : 0;
}

/* Sets data->instrument to the projection of each treatment on the instruments. Coefficients that
 * depend on x keep the slope positive where an instrument's effect is negative, and give little
 * weight where it is near 0. Constant ones are used if they predict the treatment as well. */
[[nodiscard]] static rtree_status project_treatments(const rt_train_context *context,
                                                     rt_arena *arena, rt_objective_data *data,
                                                     rtree_error *err)
{
    rt_role z;
    pilot_estimates first_stage;
    RT_TRY(compute_residuals(context, data, RT_ROLE_INSTRUMENT, RT_ROLE_INSTRUMENT_FIT, arena, &z,
                             err));
    RT_TRY(fit_pilot(data, data->treatment, z, arena, &first_stage, err));
    int64_t count = data->treatment.column_count, cell_count = data->sample->row_count * count;
    double *local = RT_NEW(arena, double, cell_count), *global = RT_NEW(arena, double, cell_count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    for (int64_t i = 0; i < cell_count; i++) {
        const double *row_z = z.values + i / count * z.column_count;
        local[i] = rt_dot(row_z, first_stage.out_of_bag + i * z.column_count, z.column_count);
        global[i] =
            rt_dot(row_z, first_stage.constants + i % count * z.column_count, z.column_count);
    }
    for (int64_t k = 0; k < count; k++) {
        const double *w = data->treatment.values + k;
        double unit = context->score.constants[context->score.outcome_count + k];
        if (compute_projection_length(data->sample, local + k, w, count, unit) >
            compute_projection_length(data->sample, global + k, w, count, unit))
            for (int64_t i = k; i < cell_count; i += count)
                global[i] = local[i];
    }
    data->instrument = (rt_role){global, count};
    return RTREE_OK;
}

/* Sets the contrast of arm k to the treatment residual within the rows of that arm and the
 * baseline, and to 0 in the other rows. Given x, it is uncorrelated with every other indicator. */
[[nodiscard]] static rtree_status compute_arm_contrasts(const rt_train_context *context,
                                                        rt_arena *arena, rt_objective_data *data,
                                                        rtree_error *err)
{
    const rt_sample *sample = data->sample;
    const double *indicators = context->data.roles[RT_ROLE_TREATMENT].values;
    int64_t count = data->treatment.column_count;
    double *contrasts = RT_NEW_ZERO(arena, double, sample->row_count *count);
    if (!contrasts)
        return rt_set_out_of_memory(err);
    double ranges[RT_MAX_ARMS] = {}, min_propensity = MIN_RELATIVE_PROPENSITY / (double)(count + 1);
    const double *first_row = indicators + sample->unit_rows[0] * count;
    for (int64_t i = 0; i < sample->active_row_count; i++)
        for (int64_t k = 0; k < count; k++)
            ranges[k] =
                fmax(ranges[k], fabs(indicators[sample->unit_rows[i] * count + k] - first_row[k]));
    for (int64_t i = 0; i < sample->active_row_count; i++) {
        int64_t row = sample->unit_rows[i], arm = rt_linear_get_arm(&context->score, row);
        double *values = contrasts + row * count, baseline = 1;
        for (int64_t k = 0; k < count; k++) {
            values[k] = (arm == k + 1) - data->treatment.values[row * count + k] / ranges[k];
            baseline -= values[k];
        }
        for (int64_t k = 0; k < count; k++) {
            double propensity = fmax(values[k], min_propensity);
            double share = propensity / (propensity + fmax(baseline, min_propensity));
            values[k] = arm == 0 || arm == k + 1 ? (arm > 0) - share : 0;
        }
    }
    data->contrast = (rt_role){contrasts, count};
    return RTREE_OK;
}

/* Moves each outcome's nuisance estimate by the share of `changes`, from 0 to 1, that minimizes the
 * squares of `residuals`. The new data->outcome replaces `changes`. Returns whether it moved. */
static bool mix_outcome_estimates(const rt_train_context *context, const double *residuals,
                                  double *changes, rt_objective_data *data)
{
    const rt_sample *sample = data->sample;
    int64_t count = data->outcome.column_count;
    bool is_changed = false;
    for (int64_t m = 0; m < count; m++) {
        double unit = context->score.constants[m];
        double share = sum_products(sample, changes + m, residuals + m, count, unit) /
                       sum_products(sample, changes + m, changes + m, count, unit);
        share = share > 0 ? fmin(share, 1) : 0;
        is_changed |= share > 0;
        for (int64_t i = m; i < sample->row_count * count; i += count)
            changes[i] = data->outcome.values[i] - (share > 0 ? share * changes[i] : 0);
    }
    data->outcome.values = changes;
    return is_changed;
}

/* Subtracts the treatment residuals times their constant effects from `values`, which has the shape
 * of data->outcome. Effects that are not identified are 0. */
[[nodiscard]] static rtree_status subtract_constant_effects(const rt_objective_data *data,
                                                            double *values, rtree_error *err)
{
    [[gnu::cleanup(rt_arena_free)]] rt_arena scratch = {};
    rt_objective_data constant_data = *data;
    constant_data.outcome.values = values;
    rt_objective objective;
    RT_TRY(rt_effect_objective.create(&constant_data, &scratch, &objective, err));
    int64_t outcome_count = data->outcome.column_count, count = data->treatment.column_count;
    for (int64_t cell = 0; cell < data->sample->row_count * outcome_count; cell++)
        values[cell] -= rt_dot(data->treatment.values + cell / outcome_count * count,
                               objective.base_scores + cell % outcome_count * count, count);
    return RTREE_OK;
}

/* The regression that adjusts the outcome's nuisance estimate removes bias from an average, but its
 * many coefficients add noise to conditional effects. This moves the estimate back towards the
 * forest's, in a direction that leaves the constant effects unchanged. */
[[nodiscard]] static rtree_status shrink_adjustment(const rt_train_context *context,
                                                    rt_arena *arena, rt_objective_data *data,
                                                    rtree_error *err)
{
    const double *unadjusted = context->data.unadjusted_outcome_fit;
    if (!unadjusted || is_user_specified(context, RT_ROLE_OUTCOME_FIT))
        return RTREE_OK;
    [[gnu::cleanup(rt_arena_free)]] rt_arena scratch = {};
    int64_t cell_count = data->sample->row_count * data->outcome.column_count;
    double *residuals = RT_NEW_COPY(&scratch, double, data->outcome.values, cell_count);
    double *changes = RT_NEW_COPY(arena, double, unadjusted, cell_count);
    if (!residuals || !changes)
        return rt_set_out_of_memory(err);
    rt_add_scaled(changes, -1, context->data.roles[RT_ROLE_OUTCOME_FIT].values, cell_count);
    RT_TRY(subtract_constant_effects(data, residuals, err));
    RT_TRY(subtract_constant_effects(data, changes, err));
    (void)mix_outcome_estimates(context, residuals, changes, data);
    return RTREE_OK;
}

rtree_status rt_prepare_effect_data(const rt_train_context *context, rt_arena *arena,
                                    rt_objective_data *data, rtree_error *err)
{
    const rt_score *score = &context->score;
    RT_TRY(compute_residuals(context, data, get_outcome_role(context), RT_ROLE_OUTCOME_FIT, arena,
                             &data->outcome, err));
    RT_TRY(compute_residuals(context, data, RT_ROLE_TREATMENT, RT_ROLE_TREATMENT_FIT, arena,
                             &data->treatment, err));
    if (score->instrument_count > 0)
        RT_TRY(project_treatments(context, arena, data, err));
    else if (score->treatment_count > 1 && rt_linear_has_arms(score))
        RT_TRY(compute_arm_contrasts(context, arena, data, err));
    return shrink_adjustment(context, arena, data, err);
}

/* Writes what each outcome would have been at the mean treatment, to `adjusted`, and the residuals
 * of the effect model. Returns the largest factor by which the effects lower a sum of squares. */
static double remove_effects(const rt_train_context *context, const rt_objective_data *data,
                             const double *effects, double *adjusted, double *residuals)
{
    const rt_sample *sample = data->sample;
    const double *y = context->data.roles[get_outcome_role(context)].values;
    const double *w = context->data.roles[RT_ROLE_TREATMENT].values;
    int64_t outcome_count = data->outcome.column_count, count = data->treatment.column_count;
    double means[RT_MAX_ARMS], max_ratio = 0;
    for (int64_t k = 0; k < count; k++)
        means[k] = rt_compute_sample_mean(sample, w + k, count);
    for (int64_t m = 0; m < outcome_count; m++) {
        for (int64_t i = 0; i < sample->active_row_count; i++) {
            int64_t row = sample->unit_rows[i], cell = row * outcome_count + m;
            const double *theta = effects + cell * count;
            adjusted[cell] = y[cell];
            for (int64_t k = 0; k < count; k++)
                adjusted[cell] -= (w[row * count + k] - means[k]) * theta[k];
            residuals[cell] = data->outcome.values[cell] -
                              rt_dot(data->treatment.values + row * count, theta, count);
        }
        const double *before = data->outcome.values + m, *after = residuals + m;
        double unit = context->score.constants[m];
        max_ratio = fmax(max_ratio, sum_products(sample, before, before, outcome_count, unit) /
                                        sum_products(sample, after, after, outcome_count, unit));
    }
    return max_ratio;
}

rtree_status rt_refit_outcome_model(const rt_train_context *context, const rt_objective *objective,
                                    const float *oob_raw, rt_arena *arena, rt_objective_data *data,
                                    bool *is_changed, rtree_error *err)
{
    *is_changed = false;
    if (data->instrument.values || is_user_specified(context, RT_ROLE_OUTCOME_FIT))
        return RTREE_OK;
    const rt_sample *sample = data->sample;
    int64_t count = data->outcome.column_count, cell_count = sample->row_count * count;
    const double *effects = convert_raw_values(objective, oob_raw, sample->row_count, arena);
    double *values = RT_NEW_ZERO(arena, double, cell_count);
    double *residuals = RT_NEW_ZERO(arena, double, cell_count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    if (remove_effects(context, data, effects, values, residuals) < MIN_REFIT_VARIANCE_RATIO)
        return RTREE_OK;
    pilot_estimates baseline;
    RT_TRY(fit_pilot(data, (rt_role){values, count}, (rt_role){}, arena, &baseline, err));
    /* The new estimate less the old one. */
    for (int64_t i = 0; i < cell_count; i++)
        values[i] = residuals[i] - (values[i] - baseline.out_of_bag[i]);
    *is_changed = mix_outcome_estimates(context, residuals, values, data);
    return RTREE_OK;
}
