#include "options/kernel_params.h"

const char *const rt_shape_names[RT_SHAPE_COUNT] = {"gaussian", "epanechnikov", "triangle",
                                                    "uniform",  "laplace",      "inverse"};
const char *const rt_bandwidth_rule_names[RT_BANDWIDTH_RULE_COUNT] = {"cv", "plug_in", "adaptive"};

/* Returns the index of the value of `key` in `names`. The option table rejects other values. */
static int find_name_index(const rtree_options *options, rt_key key, const char *const *names,
                           int name_count)
{
    int index = name_count - 1;
    while (index > 0 && !rt_option_equals(options, key, names[index]))
        index--;
    return index;
}

rt_kernel_params rt_parse_kernel_params(const rtree_options *options)
{
    rt_kernel_params params = {
        .execution = rt_get_execution(options),
        .max_memory = rt_option_get_int(options, RT_KEY_MAX_MEMORY),
        .score_name = rt_option_get_string(options, RT_KEY_SCORE),
        .is_density = rt_option_equals(options, RT_KEY_SCORE, "density"),
        .shape = find_name_index(options, RT_KEY_KERNEL, rt_shape_names, RT_SHAPE_COUNT),
        .degree = rt_option_get_int(options, RT_KEY_DEGREE),
        .min_neighbours = rt_option_get_int(options, RT_KEY_MIN_NEIGHBOURS),
        .block_length = rt_option_get_int(options, RT_KEY_BLOCK_LENGTH),
        .bin_count = rt_option_get_int(options, RT_KEY_KERNEL_BINS),
        .bandwidth_rule = find_name_index(options, RT_KEY_BANDWIDTH_RULE, rt_bandwidth_rule_names,
                                          RT_BANDWIDTH_RULE_COUNT),
        .bandwidth_rows = rt_option_get_int(options, RT_KEY_BANDWIDTH_ROWS),
        .variance = rt_option_equals(options, RT_KEY_KERNEL_VARIANCE, "closed_form")
                        ? RT_KERNEL_VARIANCE_CLOSED_FORM
                        : RT_KERNEL_VARIANCE_SANDWICH,
        .balance = rt_option_get_int(options, RT_KEY_KERNEL_BALANCE),
        .bias_correction = rt_option_get_int(options, RT_KEY_BIAS_CORRECTION),
        .has_shape = rt_option_is_set(options, RT_KEY_KERNEL),
        .has_degree = rt_option_is_set(options, RT_KEY_DEGREE),
        .has_min_neighbours = rt_option_is_set(options, RT_KEY_MIN_NEIGHBOURS),
        .has_bandwidth = rt_option_is_set(options, RT_KEY_BANDWIDTH),
        .has_bandwidth_rule = rt_option_is_set(options, RT_KEY_BANDWIDTH_RULE),
    };
    params.bandwidths = rt_option_get_doubles(options, RT_KEY_BANDWIDTH, &params.bandwidth_count);
    return params;
}

rt_kernel_params rt_parse_kernel_query_params(const rtree_options *fit_options,
                                              const rtree_options *call_options)
{
    static constexpr rt_key FIT_ONLY_KEYS[] = {RT_KEY_KERNEL, RT_KEY_MIN_NEIGHBOURS,
                                               RT_KEY_KERNEL_BALANCE, RT_KEY_KERNEL_BINS};
    rtree_options view = rt_options_overlay(fit_options, call_options);
    for (size_t i = 0; i < sizeof FIT_ONLY_KEYS / sizeof *FIT_ONLY_KEYS; i++)
        view.values[FIT_ONLY_KEYS[i]] = fit_options->values[FIT_ONLY_KEYS[i]];
    rt_kernel_params params = rt_parse_kernel_params(&view);
    params.overrides_bandwidth = rt_option_is_set(call_options, RT_KEY_BANDWIDTH);
    return params;
}

rtree_options rt_create_equivalent_kernel_options(const rtree_options *forest_options,
                                                  const rtree_options *call_options,
                                                  bool with_score)
{
    static const double placeholder_bandwidth = 1;
    rtree_options view = rt_options_overlay(forest_options, nullptr);
    for (int id = 0; id < RT_CALLBACK_COUNT; id++) {
        rt_callback callback = rt_option_get_callback(call_options, id);
        if (callback.function)
            view.callbacks[id] = callback;
    }
    rt_option_set_doubles(&view, RT_KEY_BANDWIDTH, &placeholder_bandwidth, 1);
    rt_option_set_int(&view, RT_KEY_DEGREE, 0);
    rt_option_set_int(&view, RT_KEY_MIN_NEIGHBOURS, 0);
    rt_option_set_int(&view, RT_KEY_KERNEL_BALANCE, 0);
    rt_option_set_int(&view, RT_KEY_KERNEL_BINS, 0);
    if (!with_score)
        rt_option_set_string(&view, RT_KEY_SCORE, "density");
    return view;
}
