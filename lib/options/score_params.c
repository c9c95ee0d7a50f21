#include "options/score_params.h"

#include <string.h>

static rt_score_list get_list(const rtree_options *options, rt_key key)
{
    rt_score_list list = {};
    list.values = rt_option_get_doubles(options, key, &list.count);
    return list;
}

static rt_curve_kind parse_curve(const rtree_options *options)
{
    if (rt_option_equals(options, RT_KEY_CURVE, "nelson_aalen"))
        return RT_CURVE_NELSON_AALEN;
    if (rt_option_equals(options, RT_KEY_CURVE, "cumulative_hazard"))
        return RT_CURVE_CUMULATIVE_HAZARD;
    if (rt_option_equals(options, RT_KEY_CURVE, "restricted_mean"))
        return RT_CURVE_RESTRICTED_MEAN;
    return RT_CURVE_KAPLAN_MEIER;
}

static rt_solver_kind parse_solver(const rtree_options *options)
{
    if (rt_option_equals(options, RT_KEY_SOLVER, "auto"))
        return RT_SOLVER_AUTO;
    if (rt_option_equals(options, RT_KEY_SOLVER, "bracket"))
        return RT_SOLVER_BRACKET;
    return RT_SOLVER_NEWTON;
}

rt_score_params rt_parse_score_params(const rtree_options *options)
{
    rt_score_list start = get_list(options, RT_KEY_START);
    return (rt_score_params){
        .name = rt_option_get_string(options, RT_KEY_SCORE),
        .has_block_sampling = rt_option_get_int(options, RT_KEY_BLOCK_LENGTH) > 1,
        .has_quantiles = rt_option_is_set(options, RT_KEY_QUANTILES),
        .has_cdf_at = rt_option_is_set(options, RT_KEY_CDF_AT),
        .has_prediction_interval = rt_option_is_set(options, RT_KEY_PREDICTION_INTERVAL),
        .quantiles = get_list(options, RT_KEY_QUANTILES),
        .cdf_at = get_list(options, RT_KEY_CDF_AT),
        .prediction_interval = rt_option_get_double(options, RT_KEY_PREDICTION_INTERVAL),
        .quantile_splits = rt_option_equals(options, RT_KEY_QUANTILE_SPLITS, "levels")
                               ? RT_QUANTILE_SPLITS_LEVELS
                               : RT_QUANTILE_SPLITS_RANKS,
        .expectiles = get_list(options, RT_KEY_EXPECTILES),
        .huber_threshold = rt_option_get_double(options, RT_KEY_HUBER_THRESHOLD),
        .min_first_stage = rt_option_get_double(options, RT_KEY_MIN_FIRST_STAGE),
        .times = get_list(options, RT_KEY_TIMES),
        .curve = parse_curve(options),
        .score_callback = rt_option_get_callback(options, RT_CALLBACK_SCORE),
        .jacobian_callback = rt_option_get_callback(options, RT_CALLBACK_JACOBIAN),
        .solver = parse_solver(options),
        .start = start,
        .parameter_count = rt_option_get_int_or(options, RT_KEY_PARAMETERS, rt_max(start.count, 1)),
    };
}

rtree_status rt_parse_score_query_params(const rtree_options *fit_options,
                                         const rtree_options *call_options, const char *score_name,
                                         rt_score_params *params, rtree_error *err)
{
    /* These keys are mutually exclusive, so one in `call_options` replaces any in `fit_options`. */
    static constexpr rt_key keys[] = {RT_KEY_QUANTILES, RT_KEY_CDF_AT, RT_KEY_PREDICTION_INTERVAL};
    constexpr int KEY_COUNT = sizeof keys / sizeof keys[0];
    rtree_options view = rt_options_overlay(fit_options, call_options);
    for (int i = 0; i < KEY_COUNT; i++) {
        if (!rt_option_is_set(call_options, keys[i]))
            continue;
        if (strcmp(score_name, "quantile") != 0 && !rt_option_is_set(fit_options, keys[i]))
            return rt_set_error(err, RTREE_UNSUPPORTED,
                                "%s needs the quantile score, but this model has the %s score",
                                rt_keys[keys[i]].name, score_name);
        for (int j = 0; j < KEY_COUNT; j++)
            if (!rt_option_is_set(call_options, keys[j]))
                rt_option_unset(&view, keys[j]);
    }
    *params = rt_parse_score_params(&view);
    /* A new score callback must not be paired with the Jacobian of the fit's callback. */
    if (rt_option_get_callback(call_options, RT_CALLBACK_SCORE).function)
        params->jacobian_callback = rt_option_get_callback(call_options, RT_CALLBACK_JACOBIAN);
    return RTREE_OK;
}
