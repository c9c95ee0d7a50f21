/* Doubly robust scores and average effects. */
#include "effects/average.h"

#include "effects/instruments.h"
#include "effects/targeted.h"
#include "math/elementary.h"
#include "math/linalg.h"
#include "summary/variance.h"

[[nodiscard]] static rtree_status filter_scored_rows(rt_analysis *analysis, rt_row_set *rows)
{
    RT_TRY(rt_summary_filter_finite(&analysis->summary, analysis->effect, analysis->output_count,
                                    rows));
    if (!analysis->relative_strength)
        return RTREE_OK;
    return analysis->population == RT_POPULATION_COMPLIERS
               ? rt_summary_filter_finite(&analysis->summary, analysis->compliance, 1, rows)
               : rt_summary_filter_finite(&analysis->summary, analysis->debiasing_weights,
                                          analysis->treatment.column_count, rows);
}

rtree_status rt_analysis_prepare_scores(rt_analysis *analysis)
{
    RT_TRY(rt_analysis_load_effects(analysis));
    RT_TRY(rt_analysis_compute_debiasing_weights(analysis));
    RT_TRY(rt_analysis_check_overlap(analysis, &analysis->summary.rows));
    return filter_scored_rows(analysis, &analysis->summary.rows);
}

/* Returns whether the average is a coefficient of the residual-on-residual regression. With more
 * than two arms, that coefficient would be contaminated by the effects of the other arms. */
static bool uses_residual_regression(const rt_analysis *analysis)
{
    return analysis->population == RT_POPULATION_OVERLAP && analysis->arm_count <= 2 &&
           analysis->summary.params.estimator == RT_ESTIMATOR_AIPW;
}

rtree_status rt_analysis_prepare_average(rt_analysis *analysis, rt_average *average)
{
    rt_arena *arena = &analysis->summary.arena;
    int64_t row_count = analysis->summary.rows.row_count;
    *average = (rt_average){.influence = RT_NEW(arena, double, row_count)};
    average->densities = RT_NEW(arena, double, row_count);
    average->noise_scales = RT_NEW(arena, double, row_count);
    average->has_moments = analysis->instrument.column_count > 0;
    average->moments = RT_NEW(arena, double, average->has_moments ? row_count : 0);
    average->moment_slopes = RT_NEW(arena, double, average->has_moments ? row_count : 0);
    if (arena->failed)
        return rt_set_out_of_memory(analysis->summary.err);
    if (uses_residual_regression(analysis))
        return RTREE_OK;
    bool has_debiasing_weight = analysis->summary.data->roles[RT_ROLE_DEBIASING_WEIGHT].values;
    if (has_debiasing_weight && analysis->population != RT_POPULATION_ALL)
        return rt_analysis_reject_debiasing_weight(analysis);
    if (has_debiasing_weight && analysis->summary.params.estimator == RT_ESTIMATOR_TMLE)
        return rt_set_error(analysis->summary.err, RTREE_UNSUPPORTED,
                            "debiasing_weight requires average_estimator \"aipw\", got \"tmle\"");
    RT_TRY(rt_analysis_load_effects(analysis));
    return rt_analysis_compute_debiasing_weights(analysis);
}

/* Sets average->estimate from its `value`, average->influence and average->noise_scales. */
static void set_estimate(rt_summary *summary, const rt_row_set *rows, double value,
                         rt_average *average)
{
    double variance = rt_summary_compute_covariance(summary, rows, average->noise_scales,
                                                    average->influence, average->influence);
    average->estimate =
        (rt_estimate){value, sqrt(variance),
                      rt_summary_compute_degrees_of_freedom(summary, rows, average->noise_scales)};
}

/* The moment of an instrumental score shifts every effect estimate by one constant. */
static void set_score_moments(const rt_analysis *analysis, const rt_row_set *rows, int64_t output,
                              rt_average *average)
{
    int64_t treatment_count = analysis->treatment.column_count;
    double mean_effect =
        rt_row_set_compute_mean(rows, analysis->effect + output, analysis->output_count);
    for (int64_t i = 0; i < rows->row_count; i++) {
        int64_t row = rows->row_indices[i];
        average->moment_slopes[i] =
            rt_analysis_get_debiasing_weight(analysis, row, output) *
            analysis->treatment.residual[row * treatment_count + output % treatment_count];
        average->moments[i] = rt_analysis_compute_score(analysis, row, output) +
                              (average->moment_slopes[i] - 1) * mean_effect;
    }
}

static void estimate_mean_score(rt_analysis *analysis, const rt_row_set *rows, int64_t output,
                                rt_average *average)
{
    int64_t column = output % analysis->treatment.column_count;
    for (int64_t i = 0; i < rows->row_count; i++) {
        int64_t row = rows->row_indices[i];
        average->densities[i] = rt_analysis_compute_population_weight(analysis, row, column);
        average->noise_scales[i] =
            average->densities[i] * rt_analysis_get_debiasing_weight(analysis, row, output);
        average->influence[i] = rt_analysis_compute_score(analysis, row, output);
    }
    average->estimate = rt_summary_estimate_mean(&analysis->summary, rows, average->densities,
                                                 average->noise_scales, average->influence);
    if (average->has_moments)
        set_score_moments(analysis, rows, output, average);
}

/* Estimates the local average treatment effect: the instrument's average effect on the outcome
 * divided by its average effect on the treatment. */
static void estimate_complier_effect(rt_analysis *analysis, const rt_row_set *rows, int64_t output,
                                     rt_average *average)
{
    for (int64_t i = 0; i < rows->row_count; i++) {
        int64_t row = rows->row_indices[i], arm = analysis->arm[row];
        double signed_inverse_propensity = average->noise_scales[i] =
            (arm ? 1 : -1) /
            (rt_analysis_get_propensity(analysis, row, arm) * analysis->dose_range[0]);
        double compliance = analysis->compliance[row];
        double compliance_score = average->moment_slopes[i] =
            compliance +
            signed_inverse_propensity * (analysis->treatment.residual[row] -
                                         analysis->instrument.residual[row] * compliance);
        average->influence[i] = average->moments[i] =
            compliance_score * analysis->effect[row * analysis->output_count + output] +
            signed_inverse_propensity * rt_analysis_compute_residual(analysis, row, output);
    }
    double value = rt_row_set_compute_ratio(rows, average->moment_slopes, average->influence);
    set_estimate(&analysis->summary, rows, value, average);
}

/* Estimates the average effect on the treated or on the controls: the mean effect estimate in the
 * target arm, plus the difference of the two arms' mean residuals, each reweighted to the target
 * arm. */
static void estimate_arm_effect(rt_analysis *analysis, const rt_row_set *rows, int64_t output,
                                rt_average *average)
{
    int64_t column = output % analysis->treatment.column_count;
    int64_t target_arm = analysis->population == RT_POPULATION_TREATED ? 1 + column : 0;
    rt_analysis_compute_contrast_weights(analysis, rows, column, average->noise_scales);
    double arm_weight = 0;
    for (int64_t i = 0; i < rows->row_count; i++) {
        average->densities[i] =
            rt_bool_to_double(analysis->arm[rows->row_indices[i]] == target_arm);
        arm_weight += rt_row_set_get_weight(rows, i) * average->densities[i];
    }
    for (int64_t i = 0; i < rows->row_count; i++) {
        int64_t row = rows->row_indices[i];
        average->influence[i] =
            average->densities[i] * analysis->effect[row * analysis->output_count + output] +
            arm_weight * average->noise_scales[i] *
                rt_analysis_compute_residual(analysis, row, output);
    }
    double value = rt_row_set_compute_ratio(rows, average->densities, average->influence);
    set_estimate(&analysis->summary, rows, value, average);
}

/* The scores of a region without a row of one arm do not show the error of the extrapolation into
 * it. This adds the variance that the region would have with one such row. */
static void add_extrapolation_variance(const rt_analysis *analysis, const rt_row_set *rows,
                                       int64_t output, rt_estimate *estimate)
{
    int64_t column = output % analysis->treatment.column_count;
    double squared_shares =
        rt_square(rt_analysis_compute_unsupported_share(analysis, rows, 0, column)) +
        rt_square(rt_analysis_compute_unsupported_share(analysis, rows, 1 + column, column));
    if (squared_shares == 0)
        return;
    double sum_of_squares = 0;
    for (int64_t i = 0; i < rows->row_count; i++)
        sum_of_squares +=
            rt_row_set_get_weight(rows, i) *
            rt_square(rt_analysis_compute_residual(analysis, rows->row_indices[i], output) /
                      analysis->dose_range[column]);
    estimate->std_error = sqrt(rt_square(estimate->std_error) +
                               squared_shares * sum_of_squares / rt_row_set_sum_weights(rows));
}

/* Fills the design with an intercept and each treatment residual, or its first-stage fitted value
 * if there are instruments. */
[[nodiscard]] static rtree_status fill_treatment_design(rt_analysis *analysis, rt_regression *fit)
{
    const rt_row_set *rows = &fit->rows;
    int64_t treatment_count = analysis->treatment.column_count;
    for (int64_t t = 0; t < treatment_count; t++) {
        rt_regression first_stage = {};
        double f_statistic = 0, *term = rt_regression_get_term(fit, 1 + t);
        if (analysis->instrument.column_count > 0)
            RT_TRY(rt_analysis_fit_first_stage(analysis, rows, t, &first_stage, &f_statistic));
        for (int64_t i = 0; i < rows->row_count; i++) {
            fit->design[i] = 1;
            term[i] = analysis->treatment.residual[rows->row_indices[i] * treatment_count + t] -
                      (first_stage.residuals ? first_stage.residuals[i] : 0);
        }
    }
    return RTREE_OK;
}

/* Fits Robinson's (1988) regression, by two-stage least squares if there are instruments. */
[[nodiscard]] static rtree_status estimate_overlap_effect(rt_analysis *analysis,
                                                          const rt_row_set *rows, int64_t output,
                                                          rt_average *average)
{
    int64_t treatment_count = analysis->treatment.column_count, term = 1 + output % treatment_count;
    const double *outcome = analysis->outcome.residual + output / treatment_count;
    rt_regression fit;
    RT_TRY(rt_regression_init(&analysis->summary, rows, 1 + treatment_count, &fit));
    RT_TRY(fill_treatment_design(analysis, &fit));
    for (int64_t i = 0; i < rows->row_count; i++)
        fit.residuals[i] = outcome[rows->row_indices[i] * analysis->outcome.column_count];
    rt_regression_factor(&fit);
    if (fit.rank < fit.term_count)
        return rt_set_error(analysis->summary.err, RTREE_INVALID_DATA,
                            "no overlap: a treatment is a linear function of its nuisance estimate "
                            "and the other treatments, so its effect is not identified");
    rt_regression_solve(&fit);
    for (int64_t i = 0; analysis->instrument.column_count > 0 && i < rows->row_count; i++)
        fit.residuals[i] =
            outcome[rows->row_indices[i] * analysis->outcome.column_count] - fit.coefficients[0] -
            rt_dot(fit.coefficients + 1,
                   analysis->treatment.residual + rows->row_indices[i] * treatment_count,
                   treatment_count);
    rt_regression_compute_covariance(&analysis->summary, &fit);
    average->estimate = rt_regression_compute_estimate(&analysis->summary, &fit, term);
    for (int64_t i = 0; i < rows->row_count; i++)
        average->influence[i] = rt_row_set_get_weight(rows, i) * fit.loadings[i] * fit.residuals[i];
    for (int64_t i = 0; average->has_moments && i < rows->row_count; i++) {
        average->moment_slopes[i] =
            fit.loadings[i] *
            analysis->treatment.residual[rows->row_indices[i] * treatment_count + term - 1];
        average->moments[i] = fit.loadings[i] * fit.residuals[i] +
                              average->estimate.value * average->moment_slopes[i];
    }
    return RTREE_OK;
}

rtree_status rt_analysis_estimate_average(rt_analysis *analysis, rt_row_set *rows, int64_t output,
                                          rt_average *average)
{
    if (uses_residual_regression(analysis))
        return estimate_overlap_effect(analysis, rows, output, average);
    int64_t initial_row_count = rows->row_count;
    RT_TRY(filter_scored_rows(analysis, rows));
    if (rows->row_count < initial_row_count)
        RT_TRY(rt_analysis_check_overlap(analysis, rows));
    rt_summary *summary = &analysis->summary;
    if (summary->params.estimator == RT_ESTIMATOR_TMLE) {
        double value = rt_analysis_compute_targeted_effect(
            analysis, rows, output, average->densities, average->noise_scales, average->influence);
        set_estimate(summary, rows, value, average);
    } else if (analysis->population == RT_POPULATION_TREATED ||
               analysis->population == RT_POPULATION_CONTROL)
        estimate_arm_effect(analysis, rows, output, average);
    else if (analysis->population == RT_POPULATION_COMPLIERS)
        estimate_complier_effect(analysis, rows, output, average);
    else
        estimate_mean_score(analysis, rows, output, average);
    if (analysis->arm_count && analysis->instrument.column_count == 0 &&
        !summary->data->roles[RT_ROLE_DEBIASING_WEIGHT].values)
        add_extrapolation_variance(analysis, rows, output, &average->estimate);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status compute_average_effects(rt_analysis *analysis, double *estimates,
                                                          double *std_errors, int64_t capacity)
{
    rt_summary *summary = &analysis->summary;
    RT_TRY(rt_check_capacity(1, analysis->output_count, capacity, summary->err));
    rt_average average;
    RT_TRY(rt_analysis_prepare_average(analysis, &average));
    RT_TRY(rt_analysis_check_overlap(analysis, &summary->rows));
    for (int64_t output = 0; output < analysis->output_count; output++) {
        RT_TRY(rt_analysis_estimate_average(analysis, &summary->rows, output, &average));
        estimates[output] = average.estimate.value;
        if (std_errors)
            std_errors[output] = average.estimate.std_error;
    }
    return RTREE_OK;
}

rtree_status rtree_forest_average_effect(const rtree_forest *forest, const rtree_data *data,
                                         const rtree_options *options, double *estimates,
                                         double *std_errors, int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(estimates);
    rt_analysis analysis;
    rtree_status status =
        rt_analysis_open(&analysis, forest, data, options, "an average effect", err);
    if (status == RTREE_OK)
        status = compute_average_effects(&analysis, estimates, std_errors, capacity);
    return rt_summary_close(&analysis.summary, status, nullptr, nullptr);
}

[[nodiscard]] static rtree_status write_scores(rt_analysis *analysis, double *scores,
                                               int64_t capacity)
{
    const rt_row_set *rows = &analysis->summary.rows;
    int64_t output_count = analysis->output_count;
    RT_TRY(rt_check_capacity(analysis->summary.data->x.rows, output_count, capacity,
                             analysis->summary.err));
    analysis->population = RT_POPULATION_ALL;
    RT_TRY(rt_analysis_prepare_scores(analysis));
    for (int64_t i = 0; i < analysis->summary.data->x.rows * output_count; i++)
        scores[i] = NAN;
    for (int64_t i = 0; i < rows->row_count; i++)
        for (int64_t output = 0; output < output_count; output++)
            scores[rows->row_indices[i] * output_count + output] =
                rt_analysis_compute_score(analysis, rows->row_indices[i], output);
    return RTREE_OK;
}

rtree_status rtree_forest_effect_scores(const rtree_forest *forest, const rtree_data *data,
                                        const rtree_options *options, double *scores,
                                        int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(scores);
    rt_analysis analysis;
    rtree_status status =
        rt_analysis_open(&analysis, forest, data, options, "a doubly robust score", err);
    if (status == RTREE_OK)
        status = write_scores(&analysis, scores, capacity);
    return rt_summary_close(&analysis.summary, status, nullptr, nullptr);
}
