#include "nuisance/nuisance.h"

#include <math.h>
#include <string.h>

#include "data/duplicates.h"
#include "nuisance/adjustment.h"
#include "nuisance/censoring.h"
#include "nuisance/residual_scale.h"
#include "options/forest_params.h"
#include "score/scores.h"

/* Sets nuisance->uses_feature from a feature list, which selects every feature if it is not set. */
[[nodiscard]] static rtree_status read_feature_list(const rtree_options *options,
                                                    rt_feature_list list, int64_t feature_count,
                                                    rt_arena *arena, rt_nuisance *nuisance,
                                                    rtree_error *err)
{
    int32_t *indices = nullptr;
    int64_t count = 0;
    RT_TRY(rt_parse_feature_list(options, list, feature_count, arena, &indices, &count, err));
    bool *uses_feature = RT_NEW(arena, bool, feature_count);
    if (!uses_feature)
        return rt_set_out_of_memory(err);
    for (int64_t feature = 0; feature < feature_count; feature++)
        uses_feature[feature] = count == 0;
    for (int64_t i = 0; i < count; i++)
        uses_feature[indices[i]] = true;
    nuisance->uses_feature = uses_feature;
    return RTREE_OK;
}

/* Runs the caller's nuisance callback in place of an auxiliary forest. */
[[nodiscard]] static rtree_status run_nuisance_callback(rt_callback callback,
                                                        const rtree_options *auxiliary_options,
                                                        rt_role target, int64_t row_count,
                                                        double *estimates, rtree_error *err)
{
    rtree_matrix values = rt_matrix_wrap(target.values, row_count, target.column_count);
    for (int64_t i = 0; i < row_count * target.column_count; i++)
        estimates[i] = NAN;
    if (RT_RUN_CALLBACK(((rtree_centring_fn)callback.function)(callback.context, &values,
                                                               auxiliary_options, estimates)) != 0)
        return rt_set_error(err, RTREE_CALLBACK_FAILED, "the centring callback failed");
    for (int64_t i = 0; i < row_count * target.column_count; i++)
        if (!isfinite(estimates[i]))
            return rt_set_error(err, RTREE_CALLBACK_FAILED,
                                "the centring callback gave no finite estimate for row %" PRId64,
                                i / target.column_count);
    return RTREE_OK;
}

static const struct nuisance_spec {
    rt_role_id role, estimate_role;
    rt_feature_list feature_list;
} nuisance_specs[] = {{RT_ROLE_OUTCOME, RT_ROLE_OUTCOME_FIT, RT_FEATURES_OUTCOME},
                      {RT_ROLE_TREATMENT, RT_ROLE_TREATMENT_FIT, RT_FEATURES_TREATMENT},
                      {RT_ROLE_INSTRUMENT, RT_ROLE_INSTRUMENT_FIT, RT_FEATURES_TREATMENT}};

/* Writes the out-of-bag estimates of a forest on the features without fixed effects, or 0 if there
 * is no such feature. */
[[nodiscard]] static rtree_status fit_nuisance_forest(const rt_adjustment *adjustment, int index,
                                                      const rt_ranks **ranks,
                                                      const rtree_options *options,
                                                      rtree_error *err)
{
    const rtree_data *data = adjustment->data;
    const rt_nuisance *nuisance = &adjustment->nuisances[index];
    rtree_options auxiliary_options =
        rt_make_nuisance_options(options, rt_role_get_name(nuisance_specs[index].estimate_role));
    double *feature_weights = RT_NEW(adjustment->arena, double, data->x.cols);
    rt_ranks *own_ranks = RT_NEW(adjustment->arena, rt_ranks, 1);
    if (adjustment->arena->failed)
        return rt_set_out_of_memory(err);
    int64_t used_count = 0;
    for (int64_t feature = 0; feature < data->x.cols; feature++) {
        bool is_used = nuisance->uses_feature[feature] && !adjustment->is_fixed_effect[feature];
        feature_weights[feature] = is_used;
        used_count += is_used;
    }
    if (used_count == 0)
        return RTREE_OK;
    if (used_count < data->x.cols)
        rt_option_set_doubles(&auxiliary_options, RT_KEY_COLUMN_WEIGHTS, feature_weights,
                              data->x.cols);
    /* A callback fits from the public data, where the target alone may coincide more often. */
    if (data->duplicates.copy_count == 0)
        rt_option_set_string(&auxiliary_options, RT_KEY_DUPLICATES, "independent");
    rt_callback callback = rt_parse_forest_params(options).nuisance_callback;
    if (callback.function)
        return run_nuisance_callback(callback, &auxiliary_options, nuisance->target, data->x.rows,
                                     nuisance->estimates, err);
    if (!*ranks && rt_parse_forest_params(&auxiliary_options).round_count == 1) {
        RT_TRY(rt_ranks_create(data, options, adjustment->arena, own_ranks, err));
        *ranks = own_ranks;
    }
    rtree_data view = rt_make_nuisance_data(data, nuisance->target);
    return rt_estimate_out_of_bag(&view, *ranks, &auxiliary_options, nuisance->estimates, err);
}

/* Copies the outcome forest's estimates to unadjusted_outcome_fit, unless that is nullptr. */
[[nodiscard]] static rtree_status fit_and_adjust(rt_adjustment *adjustment, const rt_ranks *ranks,
                                                 const rtree_options *options,
                                                 double *unadjusted_outcome_fit, rtree_error *err)
{
    for (int i = 0; i < adjustment->nuisance_count; i++)
        RT_TRY(read_feature_list(options, nuisance_specs[i].feature_list, adjustment->data->x.cols,
                                 adjustment->arena, &adjustment->nuisances[i], err));
    rt_sample sample;
    RT_TRY(rt_sample_create(adjustment->data, options, adjustment->arena, &sample, err));
    if (!rt_adjustment_select_fixed_effects(adjustment, &sample))
        return rt_set_out_of_memory(err);
    for (int i = 0; i < adjustment->nuisance_count; i++)
        if (adjustment->nuisances[i].estimates)
            RT_TRY(fit_nuisance_forest(adjustment, i, &ranks, options, err));
    const rt_nuisance *outcome = &adjustment->nuisances[0];
    if (unadjusted_outcome_fit)
        memcpy(unadjusted_outcome_fit, outcome->fitted,
               (size_t)(adjustment->data->x.rows * outcome->target.column_count) * sizeof(double));
    return rt_adjustment_apply(adjustment) ? RTREE_OK : rt_set_out_of_memory(err);
}

/* Estimates each of the first `nuisance_count` nuisance roles that `data` lacks, in `arena`. */
[[nodiscard]] static rtree_status estimate_missing_roles(rtree_data *data, int nuisance_count,
                                                         bool is_censored, const rt_ranks *ranks,
                                                         const rtree_options *options,
                                                         rt_arena *arena, rtree_error *err)
{
    rt_arena scratch = {};
    rt_adjustment adjustment = {.arena = &scratch, .data = data, .nuisance_count = nuisance_count};
    bool is_complete = true;
    double *unadjusted = nullptr;
    for (int i = 0; i < nuisance_count; i++) {
        rt_nuisance *nuisance = &adjustment.nuisances[i];
        rt_role *fitted = &data->roles[nuisance_specs[i].estimate_role];
        nuisance->target =
            data->roles[i == 0 && is_censored ? RT_ROLE_PSEUDO_OUTCOME : nuisance_specs[i].role];
        int64_t column_count = nuisance->target.column_count;
        if (!fitted->values) {
            nuisance->estimates = RT_NEW_ZERO(arena, double, data->x.rows *column_count);
            if (i == 0)
                unadjusted = RT_NEW(arena, double, data->x.rows *column_count);
            if (arena->failed)
                return rt_set_out_of_memory(err);
            *fitted = (rt_role){nuisance->estimates, column_count};
            is_complete = false;
        } else if (fitted->column_count != column_count)
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "%s has %" PRId64 " columns, but must have %" PRId64,
                                rt_role_get_name(nuisance_specs[i].estimate_role),
                                fitted->column_count, column_count);
        nuisance->fitted = fitted->values;
    }
    data->unadjusted_outcome_fit = unadjusted;
    rtree_status status =
        is_complete ? RTREE_OK : fit_and_adjust(&adjustment, ranks, options, unadjusted, err);
    rt_arena_free(&scratch);
    return status;
}

rtree_status rt_estimate_nuisances(const rtree_data *data, const rt_score_type *type,
                                   const rt_ranks *ranks, const rtree_options *options,
                                   rt_arena *arena, rtree_data *completed, rtree_error *err)
{
    char requirer[64];
    (void)snprintf(requirer, sizeof requirer, "the %s score", type->name);
    int nuisance_count =
        (int)rt_min(type->centred_role_count, sizeof nuisance_specs / sizeof *nuisance_specs);
    for (int i = 0; i < nuisance_count; i++)
        RT_TRY(rt_data_require(data, nuisance_specs[i].role, requirer, err));
    RT_TRY(rt_score_expand_roles(data, type, arena, completed, err));
    if (nuisance_count > 0)
        RT_TRY(rt_find_duplicates(data, options, arena, &completed->duplicates, err));
    if (type == &rt_huber_score && rt_parse_score_params(options).huber_threshold == 0 &&
        !data->fitted_score)
        RT_TRY(rt_estimate_residual_scale(data, options, &completed->residual_scale, err));
    rt_role *roles = completed->roles;
    if (type->is_censored && !roles[RT_ROLE_PSEUDO_OUTCOME].values)
        RT_TRY(rt_compute_pseudo_outcomes(completed, options, arena, &roles[RT_ROLE_PSEUDO_OUTCOME],
                                          err));
    return estimate_missing_roles(completed, nuisance_count, type->is_censored, ranks, options,
                                  arena, err);
}
