/* The best linear projection of the effect. */
#include "effects/analysis.h"
#include "summary/terms.h"

/* Copies the summary's rows to `rows`, with each weight multiplied by the population weight. */
[[nodiscard]] static rtree_status reweight_rows(rt_analysis *analysis, rt_row_set *rows)
{
    *rows = analysis->summary.rows;
    if (analysis->population == RT_POPULATION_ALL)
        return RTREE_OK;
    if (!analysis->arm_count && !analysis->relative_strength)
        return rt_analysis_reject_debiasing_weight(analysis);
    double *weight = RT_NEW(&analysis->summary.arena, double, analysis->summary.data->x.rows);
    if (!weight)
        return rt_set_out_of_memory(analysis->summary.err);
    for (int64_t i = 0; i < rows->row_count; i++)
        weight[rows->row_indices[i]] = rt_row_set_get_weight(rows, i) *
                                       rt_analysis_compute_population_weight(
                                           analysis, rows->row_indices[i],
                                           analysis->output % analysis->assignment.column_count);
    rows->weights = weight;
    return RTREE_OK;
}

/* The treated and the controls have the density e(x), a propensity. Weighting the scores by it is
 * not doubly robust, so this adds the term (D - e) / e (tau - projection), where D indicates the
 * target arm, and solves again. fit->residuals holds scores - projection on entry. */
static void correct_for_propensity(const rt_analysis *analysis, rt_regression *fit)
{
    int64_t target_arm = analysis->population == RT_POPULATION_TREATED
                             ? 1 + analysis->output % analysis->assignment.column_count
                             : 0;
    for (int64_t i = 0; i < fit->rows.row_count; i++) {
        int32_t row = fit->rows.row_indices[i];
        double score = rt_analysis_compute_score(analysis, row, analysis->output),
               effect = analysis->effect[row * analysis->output_count + analysis->output];
        double ratio = rt_bool_to_double(analysis->arm[row] == target_arm) /
                       rt_analysis_get_propensity(analysis, row, target_arm);
        fit->residuals[i] = score + (ratio - 1) * (effect - (score - fit->residuals[i]));
    }
    rt_regression_solve(fit);
}

[[nodiscard]] static rtree_status tabulate_projection(rt_analysis *analysis,
                                                      const rtree_data *features, rtree_table **out)
{
    rt_summary *summary = &analysis->summary;
    if (analysis->population == RT_POPULATION_COMPLIERS)
        return rt_set_error(summary->err, RTREE_UNSUPPORTED,
                            "a linear projection does not support population \"compliers\"; "
                            "\"all\" and \"overlap\" are available");
    bool is_arm_population = analysis->population == RT_POPULATION_TREATED ||
                             analysis->population == RT_POPULATION_CONTROL;
    if (is_arm_population && summary->data->roles[RT_ROLE_DEBIASING_WEIGHT].values)
        return rt_analysis_reject_debiasing_weight(analysis);
    RT_TRY(rt_analysis_prepare_scores(analysis));
    rt_terms terms;
    rt_row_set rows;
    rt_regression fit;
    RT_TRY(rt_terms_create(summary, features, true, &terms));
    RT_TRY(reweight_rows(analysis, &rows));
    RT_TRY(rt_regression_init(summary, &rows, 1 + terms.term_count, &fit));
    for (int64_t i = 0; i < rows.row_count; i++) {
        fit.design[i] = 1;
        fit.residuals[i] =
            rt_analysis_compute_score(analysis, rows.row_indices[i], analysis->output);
    }
    for (int64_t j = 0; j < terms.term_count; j++)
        rt_terms_get_values(&terms, j, &rows, rt_regression_get_term(&fit, 1 + j));
    /* The term that indicates a missing value absorbs the value that replaces it. */
    for (int64_t i = 0; i < fit.term_count * rows.row_count; i++)
        fit.design[i] = isnan(fit.design[i]) ? 0 : fit.design[i];
    rt_regression_factor(&fit);
    rt_regression_solve(&fit);
    if (is_arm_population)
        correct_for_propensity(analysis, &fit);
    rt_regression_compute_covariance(summary, &fit);
    if (fit.rank < fit.term_count)
        rt_summary_add_warning(
            summary,
            "%" PRId64 " terms are NaN, because they are linearly dependent on earlier terms",
            fit.term_count - fit.rank);
    RT_TRY(rt_estimate_table_create(summary, fit.term_count, nullptr, 0, out));
    for (int64_t j = 0; j < fit.term_count; j++) {
        rt_estimate_table_set_row(summary, *out, j,
                                  rt_regression_compute_estimate(summary, &fit, j));
        RT_TRY(j == 0 ? rt_table_set_row_name(*out, 0, summary->err, "intercept")
                      : rt_terms_set_row_name(&terms, j - 1, *out, j, summary->err));
    }
    return RTREE_OK;
}

rtree_status rtree_forest_linear_projection(const rtree_forest *forest, const rtree_data *data,
                                            const rtree_data *covariates,
                                            const rtree_options *options, rtree_table **out,
                                            rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_analysis analysis;
    rtree_status status =
        rt_analysis_open(&analysis, forest, data, options, "a linear projection", err);
    if (status == RTREE_OK)
        status = tabulate_projection(&analysis, covariates, out);
    return rt_summary_close(&analysis.summary, status, out, nullptr);
}
