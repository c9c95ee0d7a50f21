#include "policy/rewards.h"

#include <float.h>
#include <string.h>

#include "base/buffer.h"

rtree_status rt_policy_open_analysis(rt_analysis *analysis, const rtree_forest *forest,
                                     const rtree_data *data, const rtree_options *options,
                                     const char *summary_name, rtree_error *err)
{
    RT_TRY(rt_analysis_open(analysis, forest, data, options, summary_name, err));
    if (analysis->instrument.column_count > 0)
        return rt_set_error(err, RTREE_UNSUPPORTED,
                            "%s requires an unconfounded treatment: an instrument does not "
                            "identify the mean outcome under each arm",
                            summary_name);
    if (analysis->arm_count == 0)
        return rt_set_error(err, RTREE_UNSUPPORTED,
                            "%s requires a binary or multi-arm treatment, but the treatment is "
                            "continuous or its columns overlap",
                            summary_name);
    if (analysis->population != RT_POPULATION_ALL)
        return rt_set_error(err, RTREE_UNSUPPORTED, "%s requires population \"all\", got \"%s\"",
                            summary_name, rt_population_get_name(analysis->population));
    if (data->roles[RT_ROLE_DEBIASING_WEIGHT].values)
        return rt_set_error(err, RTREE_UNSUPPORTED,
                            "%s does not support the role debiasing_weight; set treatment_fit",
                            summary_name);
    return RTREE_OK;
}

rtree_status rt_view_costs(const rt_summary *summary, const rtree_matrix *costs, int64_t arm_count,
                           rtree_matrix *view)
{
    static constexpr double ZERO = 0;
    int64_t row_count = summary->data->x.rows;
    *view = costs ? *costs : rt_matrix_wrap(&ZERO, 1, 1);
    RT_TRY(rt_matrix_check(view, "costs", summary->err));
    if (rt_matrix_is_sparse(view))
        return rt_set_error(summary->err, RTREE_INVALID_ARGUMENT,
                            "costs is sparse, but must be a dense matrix");
    if ((view->rows != 1 && view->rows != row_count) ||
        (view->cols != 1 && view->cols != arm_count - 1))
        return rt_set_error(
            summary->err, RTREE_INVALID_DATA,
            "costs has shape (%" PRId64 ", %" PRId64 "), but must have 1 or %" PRId64
            " rows, and 1 column or one for each of the %" PRId64 " arms besides the control",
            view->rows, view->cols, row_count, arm_count - 1);
    view->row_stride *= view->rows > 1;
    view->col_stride *= view->cols > 1;
    view->rows = row_count;
    view->cols = arm_count - 1;
    for (int64_t i = 0; i < summary->rows.row_count; i++)
        for (int64_t column = 0; column < view->cols; column++)
            if (!isfinite(rt_matrix_get(view, summary->rows.row_indices[i], column)))
                return rt_set_error(summary->err, RTREE_INVALID_DATA,
                                    "costs in row %d is not finite", summary->rows.row_indices[i]);
    return RTREE_OK;
}

/* Returns the value of a one-column treatment in `arm`, and otherwise `arm`. */
static double get_arm_value(const rt_analysis *analysis, int32_t arm)
{
    const rt_row_set *rows = &analysis->summary.rows;
    for (int64_t i = 0; analysis->arm_count == 2 && i < rows->row_count; i++)
        if (analysis->arm[rows->row_indices[i]] == arm)
            return analysis->treatment.values[rows->row_indices[i]];
    return arm;
}

rtree_status rt_label_arms(rt_analysis *analysis, rt_role_info *arms)
{
    rt_summary *summary = &analysis->summary;
    int64_t arm_count = analysis->arm_count;
    rt_role_info treatment = *rt_analysis_get_role_info(analysis, RT_ROLE_TREATMENT);
    *arms = (rt_role_info){
        .label_count = arm_count, .labels = treatment.labels, .label_type = treatment.label_type};
    if (rt_analysis_get_arm_label(analysis, arm_count - 1))
        return RTREE_OK;
    bool has_names = arm_count > 2 && treatment.name_count == arm_count - 1;
    arms->label_type = has_names ? RTREE_LABEL_TEXT : RTREE_LABEL_NUMBER;
    arms->labels = RT_NEW(&summary->arena, const char *, arm_count);
    for (int32_t arm = 0; arms->labels && arm < arm_count; arm++) {
        rtree_buffer text = {};
        if (has_names)
            rt_buffer_append_string(&text, arm > 0 ? treatment.names[arm - 1] : "control");
        else
            rt_buffer_append_double(&text, get_arm_value(analysis, arm), DBL_DECIMAL_DIG);
        rt_buffer_append(&text, "", 1);
        summary->arena.failed |= text.failed;
        arms->labels[arm] = text.failed ? nullptr : rt_alloc_string(&summary->arena, text.bytes);
        rt_buffer_clear(&text);
    }
    return summary->arena.failed ? rt_set_out_of_memory(summary->err) : RTREE_OK;
}

/* Returns the doubly robust score of the outcome under the control. The effects on that outcome
 * are the outputs from first_output on. */
static double compute_control_reward(const rt_analysis *analysis, int64_t row, int64_t first_output)
{
    int64_t arm = analysis->arm[row];
    double outcome = analysis->outcome.values[row * analysis->outcome.column_count +
                                              first_output / analysis->treatment.column_count];
    double residual = rt_analysis_compute_residual(analysis, row, first_output);
    /* outcome - residual is the fitted outcome under the row's own arm. */
    if (arm == 0)
        return outcome - residual + residual / rt_analysis_get_propensity(analysis, row, 0);
    return outcome - residual -
           analysis->dose_range[arm - 1] *
               analysis->effect[row * analysis->output_count + first_output + arm - 1];
}

rtree_status rt_compute_rewards(rt_analysis *analysis, const rtree_matrix *costs, double **rewards)
{
    rt_summary *summary = &analysis->summary;
    int64_t arm_count = analysis->arm_count, value_count = summary->data->x.rows * arm_count;
    int64_t first_output = analysis->output - analysis->output % (arm_count - 1);
    rtree_matrix cost_view;
    RT_TRY(rt_view_costs(summary, costs, arm_count, &cost_view));
    RT_TRY(rt_analysis_prepare_scores(analysis));
    *rewards = RT_NEW(&summary->arena, double, value_count);
    if (!*rewards)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < value_count; i++)
        (*rewards)[i] = NAN;
    for (int64_t i = 0; i < summary->rows.row_count; i++) {
        int64_t row = summary->rows.row_indices[i];
        double *values = *rewards + row * arm_count;
        values[0] = compute_control_reward(analysis, row, first_output);
        for (int64_t k = 0; k < arm_count - 1; k++)
            values[1 + k] = values[0] - rt_matrix_get(&cost_view, row, k) +
                            analysis->dose_range[k] *
                                rt_analysis_compute_score(analysis, row, first_output + k);
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status tabulate_rewards(rt_analysis *analysis, const rtree_matrix *costs,
                                                   rtree_table **out)
{
    rt_summary *summary = &analysis->summary;
    double *rewards = nullptr;
    RT_TRY(rt_compute_rewards(analysis, costs, &rewards));
    rt_role_info arms;
    RT_TRY(rt_label_arms(analysis, &arms));
    int64_t row_count = summary->data->x.rows;
    RT_TRY(rt_table_create(row_count, analysis->arm_count, arms.labels, out, summary->err));
    memcpy((*out)->values, rewards, (size_t)(row_count * analysis->arm_count) * sizeof *rewards);
    return RTREE_OK;
}

rtree_status rtree_forest_compute_rewards(const rtree_forest *forest, const rtree_data *data,
                                          const rtree_matrix *costs, const rtree_options *options,
                                          rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_analysis analysis;
    rtree_status status =
        rt_policy_open_analysis(&analysis, forest, data, options, "a reward", err);
    if (status == RTREE_OK)
        status = tabulate_rewards(&analysis, costs, out);
    return rt_summary_close(&analysis.summary, status, out, nullptr);
}
