#include "boost/init_model.h"

#include <string.h>

#include "boost/sparse_effects.h"

/* Position i is the i-th row that is being fitted. */
typedef struct rt_backfit_buffers {
    const int32_t *rows;
    int64_t row_count;
    float *gradients, *hessians;             /* output_count x position */
    float *batch_gradients, *batch_hessians; /* position x output_count */
    int32_t *cells;                          /* by position, for the current feature */
    rt_cell_sums *sums;
    double *new_effects;
    float *changes;
} rt_backfit_buffers;

static const rt_binned_feature *get_feature(const rt_init_model *model, int64_t index)
{
    return &model->problem->bins.features[model->problem->init_features[index].feature];
}

rt_init_model rt_init_model_create(const rt_boost_problem *problem, int64_t row_capacity,
                                   rt_arena *arena)
{
    int64_t output_count = problem->objective->output_count, max_cell_count = RT_MAX_BIN_COUNT;
    rt_init_model model = {
        .problem = problem,
        .intercepts = RT_NEW(arena, double, output_count),
        .effects = RT_NEW(arena, double *, problem->init_feature_count),
        .probabilities = RT_NEW(arena, double, problem->init_feature_count),
        .is_used = RT_NEW(arena, bool, problem->init_feature_count),
        .standard_errors = RT_NEW(arena, double, output_count),
        .buffers = RT_NEW(arena, rt_backfit_buffers, 1),
    };
    if (arena->failed)
        return model;
    for (int32_t index = 0; index < problem->init_feature_count; index++) {
        int64_t cell_count = rt_count_feature_cells(get_feature(&model, index));
        model.effects[index] = RT_NEW(arena, double, output_count *cell_count);
        max_cell_count = rt_max(max_cell_count, cell_count);
    }
    if (problem->sparse_init_count > 0)
        model.sparse_backfit = rt_sparse_backfit_create(problem, arena);
    rt_backfit_buffers *buffers = model.buffers;
    *buffers = (rt_backfit_buffers){
        .gradients = RT_NEW(arena, float, output_count *row_capacity),
        .hessians = RT_NEW(arena, float, output_count *row_capacity),
        .cells = RT_NEW(arena, int32_t, row_capacity),
        .sums = RT_NEW(arena, rt_cell_sums, max_cell_count),
        .new_effects = RT_NEW(arena, double, max_cell_count),
        .changes = RT_NEW(arena, float, max_cell_count),
    };
    buffers->batch_gradients =
        output_count > 1 ? RT_NEW(arena, float, output_count *row_capacity) : buffers->gradients;
    buffers->batch_hessians =
        output_count > 1 ? RT_NEW(arena, float, output_count *row_capacity) : buffers->hessians;
    return model;
}

void rt_init_model_predict(const rt_init_model *model, float *raw)
{
    int64_t output_count = model->problem->objective->output_count;
    int64_t row_count = model->problem->bins.row_count;
    for (int64_t k = 0; k < output_count; k++) {
        for (int64_t row = 0; row < row_count; row++)
            raw[row * output_count + k] = (float)model->intercepts[k];
        for (int32_t index = 0; index < model->problem->init_feature_count; index++) {
            const rt_binned_feature *feature = get_feature(model, index);
            const double *effects = model->effects[index] + k * rt_count_feature_cells(feature);
            if (model->is_used[index] && feature->row_codes)
                for (int64_t row = 0; row < row_count; row++)
                    raw[row * output_count + k] += (float)effects[feature->row_codes[row]];
            else if (model->is_used[index] && rt_is_sparse_feature(feature))
                for (int64_t i = 0; i < feature->sparse.count; i++)
                    raw[feature->sparse.rows[i] * output_count + k] +=
                        (float)effects[feature->sparse.bins[i]];
            else if (model->is_used[index])
                for (int64_t row = 0; row < row_count; row++)
                    raw[row * output_count + k] += (float)effects[feature->row_bins[row]];
        }
    }
}

static double limit_step(const rt_objective *objective, double step)
{
    double limit = objective->max_step;
    return limit > 0 && fabs(step) > limit ? copysign(limit, step) : step;
}

void rt_init_model_linearize(rt_init_model *model, rt_objective_batch batch)
{
    rt_backfit_buffers *buffers = model->buffers;
    int64_t output_count = model->problem->objective->output_count, row_count = batch.row_count;
    buffers->rows = batch.rows;
    buffers->row_count = row_count;
    rt_compute_weighted_gradients(model->problem, batch, buffers->batch_gradients,
                                  buffers->batch_hessians);
    for (int64_t k = 0; output_count > 1 && k < output_count; k++)
        for (int64_t i = 0; i < row_count; i++) {
            buffers->gradients[k * row_count + i] = buffers->batch_gradients[i * output_count + k];
            buffers->hessians[k * row_count + i] = buffers->batch_hessians[i * output_count + k];
        }
}

rt_cell_sums rt_init_model_sum_rows(const rt_init_model *model, int64_t output)
{
    int64_t row_count = model->buffers->row_count;
    const float *gradients = model->buffers->gradients + output * row_count;
    const float *hessians = model->buffers->hessians + output * row_count;
    rt_cell_sums sums = {};
    for (int64_t i = 0; i < row_count; i++) {
        sums.residual -= gradients[i];
        sums.hessian += hessians[i];
        sums.square += (double)gradients[i] * gradients[i];
    }
    return sums;
}

rt_backfit_step rt_init_model_update_intercept(rt_init_model *model, int64_t output,
                                               rt_cell_sums sums)
{
    model->standard_errors[output] = sums.hessian > 0 ? sqrt(sums.square) / sums.hessian : 0;
    if (!(sums.hessian > 0 && sums.square > 0))
        return (rt_backfit_step){};
    double step = limit_step(model->problem->objective, sums.residual / sums.hessian);
    model->intercepts[output] += step;
    return (rt_backfit_step){step * step * sums.hessian * sums.hessian / sums.square, (float)step,
                             nullptr};
}

static double refit_intercept(rt_init_model *model, int64_t output)
{
    int64_t row_count = model->buffers->row_count;
    float *gradients = model->buffers->gradients + output * row_count;
    const float *hessians = model->buffers->hessians + output * row_count;
    rt_backfit_step step =
        rt_init_model_update_intercept(model, output, rt_init_model_sum_rows(model, output));
    for (int64_t i = 0; i < row_count; i++)
        gradients[i] += hessians[i] * step.shift;
    return step.squared_size;
}

/* Estimates how much clustering inflates the variance of a contrast between the feature's cells:
 * a trend over the bins, or pseudo-random signs over the levels. */
static double estimate_design_effect(const rt_init_model *model, const rt_binned_feature *feature,
                                     const float *gradients)
{
    const rt_backfit_buffers *buffers = model->buffers;
    const int32_t *units = model->problem->sample->unit_of_row;
    double center = 0, clustered = 0, independent = 0, unit_sum = 0;
    for (int64_t i = 0; i < buffers->row_count; i++)
        center += buffers->cells[i];
    center /= (double)buffers->row_count;
    for (int64_t i = 0; i < buffers->row_count; i++) {
        double contrast = feature->level_count > 0
                              ? (double)(rt_mix_bits((uint64_t)buffers->cells[i] + 1) & 1) - 0.5
                              : buffers->cells[i] - center;
        double term = gradients[i] * contrast;
        independent += term * term;
        unit_sum += term;
        if (i + 1 == buffers->row_count || units[buffers->rows[i + 1]] != units[buffers->rows[i]]) {
            clustered += unit_sum * unit_sum;
            unit_sum = 0;
        }
    }
    return clustered > independent ? clustered / independent : 1;
}

void rt_init_model_select_feature(rt_init_model *model, int32_t index)
{
    rt_backfit_buffers *buffers = model->buffers;
    const rt_binned_feature *feature = get_feature(model, index);
    if (feature->row_codes)
        for (int64_t i = 0; i < buffers->row_count; i++)
            buffers->cells[i] = feature->row_codes[buffers->rows[i]];
    else
        for (int64_t i = 0; i < buffers->row_count; i++)
            buffers->cells[i] = feature->row_bins[buffers->rows[i]];
}

rt_feature_sums rt_init_model_sum_cells(const rt_init_model *model, int32_t index, int64_t output)
{
    const rt_backfit_buffers *buffers = model->buffers;
    const rt_binned_feature *feature = get_feature(model, index);
    const float *gradients = buffers->gradients + output * buffers->row_count;
    const float *hessians = buffers->hessians + output * buffers->row_count;
    rt_cell_sums *sums = buffers->sums;
    memset(sums, 0, (size_t)rt_count_feature_cells(feature) * sizeof *sums);
    for (int64_t i = 0; i < buffers->row_count; i++) {
        rt_cell_sums *cell = &sums[buffers->cells[i]];
        double gradient = gradients[i];
        cell->residual -= gradient;
        cell->hessian += hessians[i];
        cell->square += gradient * gradient;
    }
    bool is_clustered = model->problem->sample->is_clustered;
    return (rt_feature_sums){sums, buffers->row_count,
                             is_clustered ? estimate_design_effect(model, feature, gradients) : 1};
}

/* Converts `sums` to centered partial residuals, and returns their totals before centering. */
static rt_cell_sums center_cells(rt_cell_sums *sums, const double *effects, int32_t cell_count)
{
    rt_cell_sums total = {};
    for (int32_t cell = 0; cell < cell_count; cell++) {
        total.residual += sums[cell].residual += sums[cell].hessian * effects[cell];
        total.hessian += sums[cell].hessian;
        total.square += sums[cell].square;
    }
    double mean = total.hessian > 0 ? total.residual / total.hessian : 0;
    for (int32_t cell = 0; cell < cell_count; cell++)
        sums[cell].residual -= mean * sums[cell].hessian;
    return total;
}

rt_backfit_step rt_init_model_update_effects(rt_init_model *model, int32_t index, int64_t output,
                                             rt_feature_sums sums)
{
    const rt_boost_problem *problem = model->problem;
    const rt_init_feature *init_feature = &problem->init_features[index];
    rt_backfit_buffers *buffers = model->buffers;
    int32_t cell_count = rt_count_feature_cells(get_feature(model, index));
    double *effects = model->effects[index] + output * cell_count,
           *new_effects = buffers->new_effects;
    rt_cell_sums total = center_cells(sums.cells, effects, cell_count);
    model->is_used[index] &= output > 0;
    if (!(total.hessian > 0))
        return (rt_backfit_step){};
    rt_smoother_input input = {
        .cells = sums.cells,
        .cell_count = cell_count,
        .row_count = sums.row_count,
        .prior = init_feature->prior,
        /* Smaller residuals are the rounding errors of floats. */
        .min_dispersion = fmax(problem->objective->min_dispersion, 1e-12),
        .design_effect = sums.design_effect,
        .sample_share = (double)sums.row_count / (double)rt_count_problem_rows(problem),
    };
    memcpy(new_effects, effects, (size_t)cell_count * sizeof *effects);
    double probability = init_feature->basis
                             ? rt_smooth_numeric_feature(&input, init_feature->basis, new_effects)
                             : rt_smooth_categorical_feature(&input, new_effects);
    model->probabilities[index] = fmax(output ? model->probabilities[index] : 0, probability);

    double mean_change = 0, squared_change = 0;
    for (int32_t cell = 0; cell < cell_count; cell++) {
        double change = limit_step(problem->objective, new_effects[cell] - effects[cell]);
        effects[cell] = change == new_effects[cell] - effects[cell] ? new_effects[cell]
                                                                    : effects[cell] + change;
        buffers->changes[cell] = (float)change;
        model->is_used[index] |= effects[cell] != 0;
        mean_change += change * sums.cells[cell].hessian;
        squared_change += change * change * sums.cells[cell].hessian;
    }
    if (!(squared_change > 0))
        return (rt_backfit_step){};
    float shift = -(float)(mean_change / total.hessian);
    model->intercepts[output] += shift;
    return (rt_backfit_step){squared_change /
                                 fmax(total.square / total.hessian, input.min_dispersion),
                             shift, buffers->changes};
}

/* Refits one feature's effects, given the other features, and updates the gradients to first order.
 * Returns the squared change in standard errors. */
static double refit_feature(rt_init_model *model, int32_t index)
{
    const rt_backfit_buffers *buffers = model->buffers;
    double change = 0;
    rt_init_model_select_feature(model, index);
    for (int64_t k = 0; k < model->problem->objective->output_count; k++) {
        float *gradients = buffers->gradients + k * buffers->row_count;
        const float *hessians = buffers->hessians + k * buffers->row_count;
        rt_backfit_step step =
            rt_init_model_update_effects(model, index, k, rt_init_model_sum_cells(model, index, k));
        for (int64_t i = 0; step.changes && i < buffers->row_count; i++)
            gradients[i] += hessians[i] * (step.changes[buffers->cells[i]] + step.shift);
        change += step.squared_size;
    }
    return change;
}

static double refit_sparse_features(rt_init_model *model, int64_t output)
{
    const rt_backfit_buffers *buffers = model->buffers;
    return rt_refit_sparse_effects(
        model->sparse_backfit,
        &(rt_sparse_sweep){.output = output,
                           .rows = buffers->rows,
                           .row_count = buffers->row_count,
                           .gradients = buffers->gradients + output * buffers->row_count,
                           .hessians = buffers->hessians + output * buffers->row_count,
                           .intercept = &model->intercepts[output],
                           .effects = model->effects,
                           .probabilities = model->probabilities,
                           .is_used = model->is_used});
}

void rt_init_model_reset(rt_init_model *model)
{
    const rt_boost_problem *problem = model->problem;
    int64_t output_count = problem->objective->output_count;
    memset(model->intercepts, 0, (size_t)output_count * sizeof *model->intercepts);
    for (int32_t index = 0; index < problem->init_feature_count; index++) {
        int64_t size = output_count * rt_count_feature_cells(get_feature(model, index));
        memset(model->effects[index], 0, (size_t)size * sizeof(double));
        model->is_used[index] = false;
        model->probabilities[index] = 0;
    }
}

void rt_init_model_fit(rt_init_model *model, const int32_t *rows, int64_t row_count,
                       bool uses_features, float *raw)
{
    const rt_boost_problem *problem = model->problem;
    int64_t output_count = problem->objective->output_count;
    rt_init_model_reset(model);
    double change = INFINITY, tolerance = (double)output_count;
    for (int sweep = 0; sweep < RT_MAX_BACKFIT_SWEEPS && change > tolerance; sweep++) {
        if (sweep == 0 || !problem->objective->is_quadratic) {
            rt_init_model_predict(model, raw);
            rt_init_model_linearize(model, (rt_objective_batch){rows, row_count, raw});
        }
        change = 0;
        for (int64_t k = 0; k < output_count; k++)
            change += refit_intercept(model, k);
        for (int32_t index = 0;
             uses_features && index < problem->init_feature_count - problem->sparse_init_count;
             index++)
            change += refit_feature(model, index);
        for (int64_t k = 0; uses_features && problem->sparse_init_count > 0 &&
                            problem->sparse_prior && k < output_count;
             k++)
            change += refit_sparse_features(model, k);
    }
}
