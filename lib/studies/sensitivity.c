/* Omitted-variable bounds (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis, "Long story short").
 * The bias is at most strength * sigma * nu, where sigma^2 is the outcome's residual variance, and
 * nu^2 is the second moment of the weight that multiplies the residual: the Riesz representer. */
#include <string.h>

#include "effects/average.h"
#include "forest/forest.h"
#include "math/distributions.h"
#include "math/elementary.h"
#include "summary/variance.h"

enum scenario_column : int { OUTCOME_SHARE, TREATMENT_SHARE, CORRELATION, SCENARIO_COLUMN_COUNT };
static constexpr double DEFAULT_SCENARIO[SCENARIO_COLUMN_COUNT] = {0.03, 0.03, 1};
static constexpr int BISECTION_STEPS = 52;

typedef struct bias_model {
    rt_estimate effect;
    double residual_variance, representer_moment;
    double bias_scale;                /* sigma * nu */
    double bias_variance, covariance; /* of bias_scale, and with the effect */
} bias_model;

/* Writes the representer of a contrast of arms at `row` to `value`, and returns the target
 * functional applied to the representer. Neither is divided by the population's share yet. */
static double evaluate_arm_representer(const rt_analysis *analysis, int64_t row, double density,
                                       double *value)
{
    int64_t column = analysis->output % analysis->treatment.column_count;
    double population_weight = rt_analysis_compute_population_weight(analysis, row, column);
    *value = population_weight * rt_analysis_get_debiasing_weight(analysis, row, analysis->output);
    return density * population_weight *
           (1 / rt_analysis_get_propensity(analysis, row, 0) +
            1 / rt_analysis_get_propensity(analysis, row, 1 + column)) /
           rt_square(analysis->dose_range[column]);
}

/* Each population has nu^2 = mean(moments) / mean(densities)^2. Writes both arrays, and returns
 * whether mean(moments) is positive. The debiased moment is orthogonal to errors in the
 * propensity, but may be negative. */
static bool compute_representer_moments(const rt_analysis *analysis, bool is_debiased,
                                        double *moments, double *densities)
{
    const rt_row_set *rows = &analysis->summary.rows;
    int64_t target_arm = analysis->population == RT_POPULATION_TREATED
                             ? 1 + analysis->output % analysis->treatment.column_count
                             : 0;
    double total = 0;
    for (int64_t i = 0; i < rows->row_count; i++) {
        int32_t row = rows->row_indices[i];
        if (analysis->population == RT_POPULATION_OVERLAP) {
            moments[i] = densities[i] = rt_square(analysis->treatment.residual[row]);
        } else if (analysis->arm_count) {
            densities[i] =
                analysis->population == RT_POPULATION_ALL || analysis->arm[row] == target_arm;
            double value = 0,
                   functional = evaluate_arm_representer(analysis, row, densities[i], &value);
            moments[i] = is_debiased ? 2 * functional - value * value : value * value;
        } else {
            densities[i] = 1;
            moments[i] =
                rt_square(rt_analysis_get_debiasing_weight(analysis, row, analysis->output));
        }
        total += rt_row_set_get_weight(rows, i) * moments[i];
    }
    return total > 0;
}

[[nodiscard]] static rtree_status check_design(const rt_analysis *analysis)
{
    const rt_summary *summary = &analysis->summary;
    if (analysis->instrument.column_count > 0)
        return rt_set_error(summary->err, RTREE_UNSUPPORTED,
                            "sensitivity bounds do not support an instrument");
    if (analysis->population == RT_POPULATION_OVERLAP && analysis->treatment.column_count > 1)
        return rt_set_error(summary->err, RTREE_UNSUPPORTED,
                            "sensitivity bounds for population \"overlap\" require 1 treatment "
                            "column, got %" PRId64,
                            analysis->treatment.column_count);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status fit_bias_model(rt_analysis *analysis, bias_model *model)
{
    rt_summary *summary = &analysis->summary;
    rt_row_set *rows = &summary->rows;
    rt_average average;
    RT_TRY(check_design(analysis));
    RT_TRY(rt_analysis_prepare_average(analysis, &average));
    RT_TRY(rt_analysis_check_overlap(analysis, rows));
    RT_TRY(rt_analysis_estimate_average(analysis, rows, analysis->output, &average));
    double *squares = RT_NEW(&summary->arena, double, rows->row_count);
    double *moments = RT_NEW(&summary->arena, double, rows->row_count);
    double *densities = RT_NEW(&summary->arena, double, rows->row_count);
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < rows->row_count; i++) {
        int64_t row = rows->row_indices[i], cell = row * analysis->output_count + analysis->output;
        squares[i] = rt_square(analysis->population == RT_POPULATION_OVERLAP
                                   ? analysis->outcome.residual[cell] -
                                         average.estimate.value * analysis->treatment.residual[row]
                                   : rt_analysis_compute_residual(analysis, row, analysis->output));
    }
    if (summary->data->roles[RT_ROLE_DEBIASING_WEIGHT].values ||
        !compute_representer_moments(analysis, true, moments, densities))
        compute_representer_moments(analysis, false, moments, densities);
    double variance = rt_row_set_compute_ratio(rows, nullptr, squares),
           moment = rt_row_set_compute_ratio(rows, nullptr, moments),
           density = rt_row_set_compute_ratio(rows, nullptr, densities);
    *model = (bias_model){.effect = average.estimate,
                          .residual_variance = variance,
                          .representer_moment = moment / (density * density),
                          .bias_scale = sqrt(variance * moment) / density};
    if (model->bias_scale == 0)
        return RTREE_OK;
    double *influence = squares; /* of bias_scale, by the delta method */
    for (int64_t i = 0; i < rows->row_count; i++)
        influence[i] = model->bias_scale *
                       ((squares[i] / variance + moments[i] / moment) / 2 - densities[i] / density);
    model->bias_variance =
        rt_summary_compute_covariance(summary, rows, nullptr, influence, influence);
    model->covariance =
        rt_summary_compute_covariance(summary, rows, nullptr, influence, average.influence);
    return RTREE_OK;
}

static double compute_strength(double outcome_share, double treatment_share, double correlation)
{
    double product = correlation * correlation * outcome_share * treatment_share;
    return product == 0 ? 0 : sqrt(product / (1 - treatment_share));
}

/* Returns the upper bound for a positive `strength`, and the lower bound for a negative one. */
static rt_estimate compute_bound(const bias_model *model, double strength)
{
    if (isinf(strength))
        return (rt_estimate){strength, INFINITY, model->effect.degrees_of_freedom};
    double variance = rt_square(model->effect.std_error) +
                      strength * (2 * model->covariance + strength * model->bias_variance);
    return (rt_estimate){model->effect.value + strength * model->bias_scale,
                         variance < 0 ? 0 : sqrt(variance), model->effect.degrees_of_freedom};
}

/* Returns the smallest equal outcome and treatment share at which a bound, extended by
 * `critical_value` standard errors, reaches `null_effect`. */
static double find_robustness_value(const bias_model *model, double correlation, double null_effect,
                                    double critical_value)
{
    if (isnan(critical_value))
        return NAN;
    double direction = null_effect > model->effect.value ? 1 : -1, low = 0, high = 1;
    for (int step = 0; step < BISECTION_STEPS; step++) {
        double share = (low + high) / 2;
        rt_estimate bound =
            compute_bound(model, direction * compute_strength(share, share, correlation));
        double margin = critical_value == 0 ? 0 : critical_value * bound.std_error;
        *(direction * (bound.value - null_effect) + margin >= 0 ? &high : &low) = share;
    }
    return low;
}

[[nodiscard]] static rtree_status check_scenarios(const rtree_matrix *scenarios, double null_effect,
                                                  const char *const *names, rtree_error *err)
{
    RT_TRY(rt_matrix_check(scenarios, "scenarios", err));
    if (scenarios->cols != SCENARIO_COLUMN_COUNT || scenarios->rows == 0)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "scenarios has shape (%" PRId64 ", %" PRId64
                            "), but must have at least 1 row and 3 columns",
                            scenarios->rows, scenarios->cols);
    for (int64_t row = 0; row < scenarios->rows; row++)
        for (int column = 0; column < SCENARIO_COLUMN_COUNT; column++) {
            double value = rt_matrix_get(scenarios, row, column);
            int min_value = column == CORRELATION ? -1 : 0;
            if (!(value >= min_value && value <= 1))
                return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                                    "%s is %g in scenario %" PRId64 ", but must be from %d to 1",
                                    names[column], value, row, min_value);
        }
    return isfinite(null_effect) ? RTREE_OK
                                 : rt_set_error(err, RTREE_INVALID_ARGUMENT,
                                                "null_effect must be finite, got %g", null_effect);
}

[[nodiscard]] static rtree_status tabulate_bounds(rt_analysis *analysis,
                                                  const rtree_matrix *scenarios, double null_effect,
                                                  rtree_table **out)
{
    static const char *const names[] = {
        "outcome_share", "treatment_share", "correlation",      "estimate",
        "lower_bound",   "upper_bound",     "lower_std_error",  "upper_std_error",
        "lower",         "upper",           "robustness_value", "interval_robustness_value"};
    constexpr int COLUMN_COUNT = sizeof names / sizeof *names;
    rt_summary *summary = &analysis->summary;
    RT_TRY(check_scenarios(scenarios, null_effect, names, summary->err));
    bias_model model;
    RT_TRY(fit_bias_model(analysis, &model));
    double critical_value =
        isnan(model.effect.std_error)
            ? NAN
            : rt_t_quantile(summary->params.confidence, model.effect.degrees_of_freedom);
    RT_TRY(rt_table_create(scenarios->rows, COLUMN_COUNT, names, out, summary->err));
    for (int64_t row = 0; row < scenarios->rows; row++) {
        double *values = (*out)->values + row * COLUMN_COUNT;
        rt_matrix_copy_rows(scenarios, row, 1, values);
        double correlation = values[CORRELATION],
               strength =
                   compute_strength(values[OUTCOME_SHARE], values[TREATMENT_SHARE], correlation);
        rt_estimate lower = compute_bound(&model, -strength),
                    upper = compute_bound(&model, strength);
        const double results[COLUMN_COUNT - SCENARIO_COLUMN_COUNT] = {
            model.effect.value,
            lower.value,
            upper.value,
            lower.std_error,
            upper.std_error,
            lower.value - critical_value * lower.std_error,
            upper.value + critical_value * upper.std_error,
            find_robustness_value(&model, correlation, null_effect, 0),
            find_robustness_value(&model, correlation, null_effect, critical_value)};
        memcpy(values + SCENARIO_COLUMN_COUNT, results, sizeof results);
    }
    return RTREE_OK;
}

rtree_status rtree_forest_compute_sensitivity(const rtree_forest *forest, const rtree_data *data,
                                              const rtree_matrix *scenarios, double null_effect,
                                              const rtree_options *options, rtree_table **out,
                                              rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rtree_matrix default_scenario = rt_matrix_wrap(DEFAULT_SCENARIO, 1, SCENARIO_COLUMN_COUNT);
    rt_analysis analysis;
    rtree_status status =
        rt_analysis_open(&analysis, forest, data, options, "a sensitivity analysis", err);
    if (status == RTREE_OK)
        status =
            tabulate_bounds(&analysis, scenarios ? scenarios : &default_scenario, null_effect, out);
    return rt_summary_close(&analysis.summary, status, out, nullptr);
}

/* ---- Benchmarks ------------------------------------------------------------------------------ */

/* Makes `view` the training data with the option `columns` set to 0, so that feature indices in the
 * forest's options stay valid. */
[[nodiscard]] static rtree_status omit_features(rt_summary *summary, rtree_data *view)
{
    *view = *summary->data;
    if (!summary->forest)
        return rt_set_error(summary->err, RTREE_INVALID_ARGUMENT,
                            "a confounding benchmark requires a forest");
    for (int role = RT_ROLE_OUTCOME_FIT; role <= RT_ROLE_DEBIASING_WEIGHT; role++)
        if (role != RT_ROLE_PSEUDO_OUTCOME && view->roles[role].values)
            return rt_set_error(summary->err, RTREE_UNSUPPORTED,
                                "a confounding benchmark cannot refit the role %s without columns",
                                rt_role_get_name((rt_role_id)role));
    int32_t *features = nullptr;
    int64_t omitted_count = 0, row_count = view->x.rows, feature_count = view->x.cols;
    RT_TRY(rt_summary_select_features(summary, feature_count, &features, &omitted_count));
    if (omitted_count == feature_count)
        return rt_set_error(
            summary->err, RTREE_INVALID_OPTION,
            "columns must list the benchmark's features, and leave at least 1 of the %" PRId64,
            feature_count);
    RT_TRY(rt_check_dense_copy(&view->x, row_count, "a sensitivity benchmark", summary->err));
    double *x = RT_NEW(&summary->arena, double, row_count *feature_count);
    if (!x)
        return rt_set_out_of_memory(summary->err);
    rt_matrix_copy_rows(&view->x, 0, row_count, x);
    for (int64_t row = 0; row < row_count; row++)
        for (int64_t k = 0; k < omitted_count; k++)
            x[row * feature_count + features[k]] = 0;
    view->x = rt_matrix_wrap(x, row_count, feature_count);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status fit_short_model(rt_summary *summary, const rtree_data *view,
                                                  const rtree_options *options, bias_model *model)
{
    rtree_options fit_options = rt_forest_make_refit_options(summary->forest, options);
    rtree_forest *forest = nullptr;
    RT_TRY(rtree_forest_fit(view, &fit_options, &forest, summary->err));
    rt_analysis analysis;
    rtree_status status =
        rt_analysis_open(&analysis, forest, view, options, "a confounding benchmark", summary->err);
    if (status == RTREE_OK)
        status = fit_bias_model(&analysis, model);
    status = rt_summary_close(&analysis.summary, status, nullptr, nullptr);
    rtree_forest_free(forest);
    return status;
}

[[nodiscard]] static rtree_status
tabulate_benchmark(rt_analysis *analysis, const rtree_options *options, rtree_table **out)
{
    static const char *const names[] = {"outcome_share", "treatment_share", "correlation",
                                        "estimate_change"};
    rt_summary *summary = &analysis->summary;
    rtree_data view;
    bias_model long_model = {}, short_model = {};
    RT_TRY(omit_features(summary, &view));
    RT_TRY(fit_bias_model(analysis, &long_model));
    RT_TRY(fit_short_model(summary, &view, options, &short_model));
    double outcome_gain = fmax(0, short_model.residual_variance - long_model.residual_variance),
           representer_gain =
               fmax(0, long_model.representer_moment - short_model.representer_moment),
           change = short_model.effect.value - long_model.effect.value;
    RT_TRY(rt_table_create(1, SCENARIO_COLUMN_COUNT + 1, names, out, summary->err));
    double *values = (*out)->values;
    values[OUTCOME_SHARE] = fmin(1, outcome_gain / long_model.residual_variance);
    values[TREATMENT_SHARE] = fmin(1, representer_gain / short_model.representer_moment);
    values[CORRELATION] =
        copysign(fmin(1, fabs(change) / sqrt(outcome_gain * representer_gain)), change);
    values[SCENARIO_COLUMN_COUNT] = change;
    return RTREE_OK;
}

rtree_status rtree_forest_benchmark_confounding(const rtree_forest *forest, const rtree_data *data,
                                                const rtree_options *options, rtree_table **out,
                                                rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_analysis analysis;
    rtree_status status =
        rt_analysis_open(&analysis, forest, data, options, "a confounding benchmark", err);
    if (status == RTREE_OK)
        status = tabulate_benchmark(&analysis, options, out);
    return rt_summary_close(&analysis.summary, status, out, nullptr);
}
