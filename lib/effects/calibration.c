/* The calibration test (Chernozhukov, Demirer, Duflo and Fernandez-Val 2018): a regression on the
 * mean out-of-bag estimate and on each row's deviation from that mean. */

#include "effects/analysis.h"
#include "forest/forest.h"
#include "math/distributions.h"
#include "score/scores.h"

/* Fills terms `first_term` and `first_term` + 1 with the mean of estimates[row * stride] and the
 * deviation from it. Multiplies both by multiplier[row * multiplier_stride], unless `multiplier` is
 * nullptr. */
static void fill_calibration_terms(const rt_regression *fit, int64_t first_term,
                                   const double *estimates, int64_t stride,
                                   const double *multiplier, int64_t multiplier_stride)
{
    double mean = rt_row_set_compute_mean(&fit->rows, estimates, stride);
    for (int64_t i = 0; i < fit->rows.row_count; i++) {
        int64_t row = fit->rows.row_indices[i];
        double factor = multiplier ? multiplier[row * multiplier_stride] : 1;
        rt_regression_get_term(fit, first_term)[i] = factor * mean;
        rt_regression_get_term(fit, first_term + 1)[i] = factor * (estimates[row * stride] - mean);
    }
}

/* Returns the variance of the differential's t statistic where the effect does not vary. The
 * estimates are then noise from the other rows, so each pair of rows enters the statistic twice,
 * which doubles its variance. With few features, the negative correlation of a row's residual with
 * its out-of-bag intercept offsets that. */
static double get_null_variance(const rt_summary *summary)
{
    constexpr double half_inflation_feature_count = 20;
    const rtree_forest *forest = summary->forest;
    if (!forest || !forest->sampling.is_paired || !forest->score.type->centred_role_count ||
        summary->data->roles[RT_ROLE_EFFECT_FIT].values)
        return 1;
    double feature_count = (double)forest->schema.feature_count;
    return 1 + feature_count / (feature_count + half_inflation_feature_count);
}

[[nodiscard]] static rtree_status tabulate_calibration(rt_summary *summary, rt_regression *fit,
                                                       int64_t first_term, rtree_table **out)
{
    static const char *const names[] = {"mean", "differential"};
    static const char *const causes[] = {"the mean estimate is 0", "the estimates do not vary"};
    rt_regression_fit(summary, fit);
    RT_TRY(rt_estimate_table_create(summary, 2, nullptr, 0, out));
    for (int row = 0; row < 2; row++) {
        rt_estimate estimate = rt_regression_compute_estimate(summary, fit, first_term + row);
        double *values = rt_estimate_table_set_row(summary, *out, row, estimate);
        values[RT_COLUMN_STATISTIC] /= row == 1 ? sqrt(get_null_variance(summary)) : 1;
        if (!isnan(values[RT_COLUMN_STATISTIC]))
            values[RT_COLUMN_P_VALUE] =
                rt_t_cdf(-values[RT_COLUMN_STATISTIC], estimate.degrees_of_freedom);
        if (!rt_regression_is_independent(fit, first_term + row))
            rt_summary_add_warning(summary, "\"%s\" is NaN, because %s", names[row], causes[row]);
        RT_TRY(rt_table_set_row_name(*out, row, summary->err, "%s", names[row]));
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status
test_mean_calibration(rt_summary *summary, const rt_score_type *type, rtree_table **out)
{
    const double *estimates = nullptr;
    int64_t output_count = summary->forest ? rtree_forest_outputs(summary->forest)
                                           : summary->data->roles[RT_ROLE_OUTCOME_FIT].column_count;
    int64_t output = 0;
    RT_TRY(rt_data_require(summary->data, RT_ROLE_OUTCOME, "calibration", summary->err));
    if (!summary->forest && type == &rt_mean_score)
        output_count = summary->data->roles[RT_ROLE_OUTCOME].column_count;
    RT_TRY(rt_summary_get_oob_estimates(summary, RT_ROLE_OUTCOME_FIT, output_count, &estimates));
    RT_TRY(rt_summary_get_output(summary, output_count, &output));
    RT_TRY(rt_summary_filter_finite(summary, estimates, output_count, &summary->rows));
    rt_regression fit;
    RT_TRY(rt_regression_init(summary, &summary->rows, 2, &fit));
    fill_calibration_terms(&fit, 0, estimates + output, output_count, nullptr, 0);
    rt_role outcome = summary->data->roles[RT_ROLE_OUTCOME];
    for (int64_t i = 0; i < summary->rows.row_count; i++) {
        const double *observed =
            outcome.values + summary->rows.row_indices[i] * outcome.column_count;
        fit.residuals[i] =
            type == &rt_mean_score ? observed[output] : observed[0] == (double)output;
    }
    return tabulate_calibration(summary, &fit, 0, out);
}

/* Regresses the doubly robust scores, because the treatment residual is confounded in an
 * instrumental design. */
[[nodiscard]] static rtree_status test_instrumental_calibration(rt_analysis *analysis,
                                                                rtree_table **out)
{
    rt_summary *summary = &analysis->summary;
    analysis->population = RT_POPULATION_ALL;
    RT_TRY(rt_analysis_prepare_scores(analysis));
    const double *effects = nullptr; /* those in the scores are shrunk */
    RT_TRY(rt_summary_get_oob_estimates(summary, RT_ROLE_EFFECT_FIT, analysis->output_count,
                                        &effects));
    rt_regression fit;
    RT_TRY(rt_regression_init(summary, &summary->rows, 2, &fit));
    fill_calibration_terms(&fit, 0, effects + analysis->output, analysis->output_count, nullptr, 0);
    for (int64_t i = 0; i < summary->rows.row_count; i++)
        fit.residuals[i] =
            rt_analysis_compute_score(analysis, summary->rows.row_indices[i], analysis->output);
    return tabulate_calibration(summary, &fit, 0, out);
}

/* Includes two terms for every treatment, because all treatments affect the outcome. */
[[nodiscard]] static rtree_status test_effect_calibration(rt_analysis *analysis, rtree_table **out)
{
    rt_summary *summary = &analysis->summary;
    int64_t treatment_count = analysis->treatment.column_count,
            outcome = analysis->output / treatment_count;
    analysis->population = RT_POPULATION_OVERLAP;
    RT_TRY(rt_analysis_load_effects(analysis));
    RT_TRY(rt_summary_filter_finite(summary, analysis->effect, analysis->output_count,
                                    &summary->rows));
    RT_TRY(rt_analysis_check_overlap(analysis, &summary->rows));
    rt_regression fit;
    RT_TRY(rt_regression_init(summary, &summary->rows, 2 * treatment_count, &fit));
    for (int64_t t = 0; t < treatment_count; t++)
        fill_calibration_terms(&fit, 2 * t, analysis->effect + outcome * treatment_count + t,
                               analysis->output_count, analysis->treatment.residual + t,
                               treatment_count);
    for (int64_t i = 0; i < summary->rows.row_count; i++)
        fit.residuals[i] =
            analysis->outcome
                .residual[summary->rows.row_indices[i] * analysis->outcome.column_count + outcome];
    return tabulate_calibration(summary, &fit, 2 * (analysis->output % treatment_count), out);
}

[[nodiscard]] static rtree_status test_calibration(rt_analysis *analysis, rtree_table **out)
{
    rt_summary *summary = &analysis->summary;
    const rt_score_type *type = nullptr;
    RT_TRY(rt_summary_get_score_type(summary, &type));
    if (type == &rt_mean_score || type == &rt_probability_score)
        return test_mean_calibration(summary, type, out);
    if (!type->centred_role_count)
        return rt_set_error(summary->err, RTREE_UNSUPPORTED,
                            "the %s score has no calibration test, which requires the mean or "
                            "probability score, or a score with a treatment",
                            type->name);
    RT_TRY(rt_analysis_load_roles(analysis, type));
    return analysis->instrument.column_count > 0 ? test_instrumental_calibration(analysis, out)
                                                 : test_effect_calibration(analysis, out);
}

rtree_status rtree_forest_calibration(const rtree_forest *forest, const rtree_data *data,
                                      const rtree_options *options, rtree_table **out,
                                      rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_analysis analysis = {};
    rtree_status status =
        rt_summary_open(&analysis.summary, forest, data, RT_TRAINING_DATA, options, err);
    if (status == RTREE_OK)
        status = test_calibration(&analysis, out);
    return rt_summary_close(&analysis.summary, status, out, nullptr);
}
