#include "options/evaluation_params.h"

rt_interval_options rt_parse_interval_options(const rtree_options *fit_options,
                                              const rtree_options *call_options)
{
    rtree_options view = rt_options_overlay(fit_options, call_options);
    return (rt_interval_options){rt_option_get_double(&view, RT_KEY_CONFIDENCE),
                                 rt_option_get_int_or(&view, RT_KEY_BIAS_CORRECTION, 1) != 0};
}

rtree_options rt_make_test_set_options(const rtree_options *fit_options,
                                       const rtree_options *call_options)
{
    static constexpr rt_key ESTIMAND_KEYS[] = {RT_KEY_SCORE, RT_KEY_EQUALIZE_CLUSTERS,
                                               RT_KEY_BLOCK_LENGTH, RT_KEY_HORIZON,
                                               RT_KEY_SURVIVAL_TARGET};
    rtree_options view = {};
    for (size_t i = 0; i < sizeof ESTIMAND_KEYS / sizeof *ESTIMAND_KEYS; i++)
        view.values[ESTIMAND_KEYS[i]] = fit_options->values[ESTIMAND_KEYS[i]];
    rt_option_set_int(&view, RT_KEY_THREADS, rt_option_get_int(call_options, RT_KEY_THREADS));
    view.callbacks[RT_CALLBACK_PROGRESS] =
        rt_option_get_callback(call_options, RT_CALLBACK_PROGRESS);
    return view;
}
