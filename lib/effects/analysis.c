/* Builds an rt_analysis from the data and the forest. */
#include "effects/analysis.h"

#include <float.h>

#include "forest/forest.h"
#include "math/linalg.h"

/* Gets the values of `role` from `data` if it is set there, and otherwise from the forest. Fails
 * unless they have `column_count` columns. */
[[nodiscard]] static rtree_status get_nuisance_values(const rt_summary *summary,
                                                      const rtree_data *data, rt_role_id role,
                                                      int64_t column_count, const double **values)
{
    rt_role role_data = data->roles[role];
    if (!summary->forest)
        RT_TRY(rt_data_require(data, role, "a summary without a forest", summary->err));
    else if (!role_data.values)
        role_data = rt_forest_get_nuisance(summary->forest, role);
    *values = role_data.values;
    if (role_data.column_count == column_count)
        return RTREE_OK;
    return rt_set_error(summary->err, RTREE_INVALID_DATA,
                        "%s has %" PRId64 " columns, but must have %" PRId64,
                        rt_role_get_name(role), role_data.column_count, column_count);
}

rtree_status rt_summary_get_oob_estimates(rt_summary *summary, rt_role_id role,
                                          int64_t output_count, const double **estimates)
{
    if (!summary->forest || summary->data->roles[role].values)
        return get_nuisance_values(summary, summary->data, role, output_count, estimates);
    *estimates = summary->forest->oob_estimates;
    if (*estimates)
        return RTREE_OK;
    int64_t value_count = summary->data->x.rows * output_count;
    rt_prediction_buffers results = {.estimates = RT_NEW(&summary->arena, double, value_count),
                                     .capacity = value_count};
    *estimates = results.estimates;
    if (!*estimates)
        return rt_set_out_of_memory(summary->err);
    return rt_forest_predict(summary->forest, &summary->data->x, &summary->sample,
                             &summary->options, results, summary->err);
}

[[nodiscard]] static rtree_status compute_residuals(rt_summary *summary, const rtree_data *view,
                                                    rt_role_id role, rt_role_id nuisance_role,
                                                    rt_residualized_role *residualized)
{
    RT_TRY(rt_data_require(view, role, "an effect summary", summary->err));
    *residualized = (rt_residualized_role){.column_count = view->roles[role].column_count,
                                           .values = view->roles[role].values};
    RT_TRY(get_nuisance_values(summary, view, nuisance_role, residualized->column_count,
                               &residualized->fitted));
    int64_t value_count = view->x.rows * residualized->column_count;
    double *residual = RT_NEW(&summary->arena, double, value_count);
    if (!residual)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < value_count; i++)
        residual[i] = residualized->values[i] - residualized->fitted[i];
    residualized->residual = residual;
    return RTREE_OK;
}

/* Sets arm[row] to 1 + `column` where that column has its maximum. Returns false if the column is
 * not binary, or if a row is already in another arm. Reads all rows of positive weight, so that the
 * role "subset" cannot change the design. */
static bool assign_arm(const rt_analysis *analysis, int64_t column, int32_t *arm,
                       double *control_value, double *dose_range)
{
    const double *values = analysis->assignment.values + column,
                 *weight = analysis->summary.rows.weights;
    int64_t row_count = analysis->summary.data->x.rows, stride = analysis->assignment.column_count;
    double min_value = INFINITY, max_value = -INFINITY;
    for (int64_t row = 0; row < row_count; row++)
        if (rt_get_weight(weight, row) > 0) {
            min_value = values[row * stride] < min_value ? values[row * stride] : min_value;
            max_value = values[row * stride] > max_value ? values[row * stride] : max_value;
        }
    bool is_valid = min_value < max_value;
    for (int64_t row = 0; row < row_count; row++) {
        bool is_max = values[row * stride] == max_value;
        is_valid &= (is_max & (arm[row] == 0)) | (values[row * stride] == min_value) |
                    (rt_get_weight(weight, row) == 0);
        arm[row] |= -(int32_t)is_max & ((int32_t)column + 1);
    }
    *control_value = min_value;
    *dose_range = max_value - min_value;
    return is_valid;
}

/* Keeps 1 / value finite. rt_analysis_check_overlap rejects a summary that depends on a clamped
 * value. */
static double clamp_propensity(double value)
{
    return value < DBL_EPSILON ? DBL_EPSILON : value > 1 ? 1 : value;
}

[[nodiscard]] static rtree_status find_arms(rt_analysis *analysis)
{
    int64_t row_count = analysis->summary.data->x.rows,
            column_count = analysis->assignment.column_count, arm_count = column_count + 1;
    if (analysis->instrument.column_count > 0 &&
        (column_count > 1 || analysis->treatment.column_count > 1))
        return RTREE_OK;
    int32_t *arm = RT_NEW_ZERO(&analysis->summary.arena, int32_t, row_count);
    double *control_value = RT_NEW(&analysis->summary.arena, double, 2 * column_count),
           *dose_range = control_value ? control_value + column_count : nullptr;
    double *propensity = RT_NEW(&analysis->summary.arena, double, row_count *arm_count);
    if (!arm || !control_value || !propensity)
        return rt_set_out_of_memory(analysis->summary.err);
    for (int64_t column = 0; column < column_count; column++)
        if (!assign_arm(analysis, column, arm, &control_value[column], &dose_range[column]))
            return RTREE_OK;
    for (int64_t row = 0; row < row_count; row++) {
        double control_propensity = 1;
        for (int64_t column = 0; column < column_count; column++) {
            double value =
                (analysis->assignment.fitted[row * column_count + column] - control_value[column]) /
                dose_range[column];
            propensity[row * arm_count + 1 + column] = clamp_propensity(value);
            control_propensity -= value;
        }
        propensity[row * arm_count] = clamp_propensity(control_propensity);
    }
    analysis->arm_count = arm_count;
    analysis->arm = arm;
    analysis->propensity = propensity;
    analysis->dose_range = dose_range;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status select_population(rt_analysis *analysis)
{
    analysis->population = analysis->summary.params.population;
    bool has_instrument = analysis->instrument.column_count > 0;
    if (analysis->summary.params.estimator == RT_ESTIMATOR_TMLE &&
        (has_instrument || !analysis->arm_count))
        return rt_set_error(analysis->summary.err, RTREE_UNSUPPORTED,
                            "average_estimator \"tmle\" requires a binary or multi-arm treatment "
                            "and no instrument; \"aipw\" is available");
    const char *requirement = nullptr;
    if (analysis->population == RT_POPULATION_COMPLIERS && !(has_instrument && analysis->arm_count))
        requirement = "one binary instrument and one treatment";
    if ((analysis->population == RT_POPULATION_TREATED ||
         analysis->population == RT_POPULATION_CONTROL) &&
        (has_instrument || !analysis->arm_count))
        requirement = "a binary or multi-arm treatment and no instrument";
    if (!requirement)
        return RTREE_OK;
    return rt_set_error(analysis->summary.err, RTREE_UNSUPPORTED,
                        "population \"%s\" requires %s; \"all\" and \"overlap\" are available",
                        rt_population_get_name(analysis->population), requirement);
}

rtree_status rt_summary_get_score_type(const rt_summary *summary, const rt_score_type **type)
{
    if (summary->forest) {
        *type = summary->forest->score.type;
        return RTREE_OK;
    }
    const rt_role *roles = summary->data->roles;
    rtree_options view = summary->options;
    if (!summary->params.has_score && roles[RT_ROLE_TREATMENT].values)
        rt_option_set_string(&view, RT_KEY_SCORE,
                             roles[RT_ROLE_INSTRUMENT].values ? "instrumental"
                             : roles[RT_ROLE_EVENT].values    ? "causal_survival"
                                                              : "causal");
    return rt_score_find_type(&view, type, summary->err);
}

rtree_status rt_analysis_load_roles(rt_analysis *analysis, const rt_score_type *type)
{
    rt_summary *summary = &analysis->summary;
    rtree_data view;
    RT_TRY(rt_score_expand_roles(summary->data, type, &summary->arena, &view, summary->err));
    if (type->is_censored) {
        view.roles[RT_ROLE_OUTCOME].column_count = 1;
        RT_TRY(get_nuisance_values(summary, &view, RT_ROLE_PSEUDO_OUTCOME, 1,
                                   &view.roles[RT_ROLE_OUTCOME].values));
    }
    RT_TRY(compute_residuals(summary, &view, RT_ROLE_OUTCOME, RT_ROLE_OUTCOME_FIT,
                             &analysis->outcome));
    RT_TRY(compute_residuals(summary, &view, RT_ROLE_TREATMENT, RT_ROLE_TREATMENT_FIT,
                             &analysis->treatment));
    if (type->centred_role_count == 3)
        RT_TRY(compute_residuals(summary, &view, RT_ROLE_INSTRUMENT, RT_ROLE_INSTRUMENT_FIT,
                                 &analysis->instrument));
    analysis->assignment =
        type->centred_role_count == 3 ? analysis->instrument : analysis->treatment;
    analysis->output_count = analysis->outcome.column_count * analysis->treatment.column_count;
    RT_TRY(rt_summary_get_output(summary, analysis->output_count, &analysis->output));
    RT_TRY(find_arms(analysis));
    return select_population(analysis);
}

rtree_status rt_analysis_open(rt_analysis *analysis, const rtree_forest *forest,
                              const rtree_data *data, const rtree_options *options,
                              const char *summary_name, rtree_error *err)
{
    *analysis = (rt_analysis){};
    RT_TRY(rt_summary_open(&analysis->summary, forest, data, RT_TRAINING_DATA, options, err));
    const rt_score_type *type = nullptr;
    RT_TRY(rt_summary_get_score_type(&analysis->summary, &type));
    if (type->centred_role_count)
        return rt_analysis_load_roles(analysis, type);
    return rt_set_error(
        err, RTREE_UNSUPPORTED,
        "the %s score has no treatment, which %s requires: fit a causal, multi_arm, "
        "instrumental or causal_survival forest",
        type->name, summary_name);
}

rtree_status rt_analysis_load_effects(rt_analysis *analysis)
{
    return rt_summary_get_oob_estimates(&analysis->summary, RT_ROLE_EFFECT_FIT,
                                        analysis->output_count, &analysis->effect);
}

double rt_analysis_compute_residual(const rt_analysis *analysis, int64_t row, int64_t output)
{
    int64_t treatment_count = analysis->treatment.column_count;
    int64_t outcome = row * analysis->outcome.column_count +
                      (treatment_count > 1 ? output / treatment_count : output);
    return analysis->outcome.residual[outcome] -
           rt_dot(analysis->treatment.residual + row * treatment_count,
                  analysis->effect + outcome * treatment_count, treatment_count);
}

double rt_analysis_compute_score(const rt_analysis *analysis, int64_t row, int64_t output)
{
    return analysis->effect[row * analysis->output_count + output] +
           rt_analysis_get_debiasing_weight(analysis, row, output) *
               rt_analysis_compute_residual(analysis, row, output);
}

double rt_analysis_compute_population_weight(const rt_analysis *analysis, int64_t row,
                                             int64_t column)
{
    if (analysis->population == RT_POPULATION_TREATED ||
        analysis->population == RT_POPULATION_CONTROL)
        return rt_analysis_get_propensity(
            analysis, row, analysis->population == RT_POPULATION_TREATED ? 1 + column : 0);
    if (analysis->population != RT_POPULATION_OVERLAP)
        return 1;
    /* This is e (1 - e) for two arms, and the generalised overlap weight (Li and Li 2019) for
     * more. */
    double inverse_sum = 0;
    for (int64_t arm = 0; arm < analysis->arm_count; arm++)
        inverse_sum += 1 / rt_analysis_get_propensity(analysis, row, arm);
    return (analysis->relative_strength ? analysis->relative_strength[row] : 1) /
           (analysis->arm_count ? inverse_sum : 1);
}

void rt_analysis_compute_contrast_weights(const rt_analysis *analysis, const rt_row_set *rows,
                                          int64_t column, double *weights)
{
    double weight_sums[2] = {0, 0};
    for (int64_t i = 0; i < rows->row_count; i++) {
        int64_t row = rows->row_indices[i], arm = analysis->arm[row];
        weights[i] = rt_bool_to_double((arm == 0) | (arm == 1 + column)) *
                     rt_analysis_compute_population_weight(analysis, row, column) /
                     rt_analysis_get_propensity(analysis, row, arm);
        weight_sums[arm > 0] += rt_row_set_get_weight(rows, i) * weights[i];
    }
    const double scales[2] = {-1 / (weight_sums[0] * analysis->dose_range[column]),
                              1 / (weight_sums[1] * analysis->dose_range[column])};
    for (int64_t i = 0; i < rows->row_count; i++)
        weights[i] *= scales[analysis->arm[rows->row_indices[i]] > 0];
}

const rt_role_info *rt_analysis_get_role_info(const rt_analysis *analysis, rt_role_id role)
{
    const rt_summary *summary = &analysis->summary;
    const rt_role_info *info = &summary->data->schema.roles[role];
    return summary->forest && !info->labels && !info->names ? &summary->forest->schema.roles[role]
                                                            : info;
}

const char *rt_analysis_get_arm_label(const rt_analysis *analysis, int64_t arm)
{
    const rt_role_info *info = rt_analysis_get_role_info(
        analysis, analysis->instrument.column_count > 0 ? RT_ROLE_INSTRUMENT : RT_ROLE_TREATMENT);
    /* With two arms and more labels, the arms need not be the codes 0 and 1. */
    return info->label_count == 2 || analysis->arm_count > 2 ? rt_role_info_get_label(info, arm)
                                                             : nullptr;
}
