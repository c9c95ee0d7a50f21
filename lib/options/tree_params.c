#include "options/tree_params.h"

#include <string.h>

/* These replace the defaults of the option table, which are those of a random forest. */
static constexpr int64_t DEFAULT_MIN_SPLIT = 2;
static constexpr int64_t DEFAULT_MIN_LEAF = 5;
static constexpr double DEFAULT_MIN_CHILD_FRACTION = 0;

static const char *const PRUNING_METHOD_NAMES[] = {
    [RT_PRUNING_ADJUSTED_SISE] = "adjusted_sise",
    [RT_PRUNING_SISE] = "sise",
    [RT_PRUNING_HOLDOUT_SISE] = "holdout_sise",
    [RT_PRUNING_CV_MIN] = "cv_min",
    [RT_PRUNING_CV_1SE] = "cv_1se",
    [RT_PRUNING_COST_COMPLEXITY] = "cost_complexity",
    [RT_PRUNING_NONE] = "none",
};
static_assert(sizeof PRUNING_METHOD_NAMES / sizeof *PRUNING_METHOD_NAMES == RT_PRUNING_NONE + 1);

const char *rt_get_pruning_method_name(rt_pruning_method method)
{
    return PRUNING_METHOD_NAMES[method];
}

static rt_pruning_method parse_pruning_method(const rtree_options *options)
{
    if (rt_option_is_set(options, RT_KEY_LEAF_PENALTY) && !rt_option_is_set(options, RT_KEY_PRUNE))
        return RT_PRUNING_COST_COMPLEXITY;
    rt_pruning_method method = RT_PRUNING_ADJUSTED_SISE;
    while (method < RT_PRUNING_NONE &&
           !rt_option_equals(options, RT_KEY_PRUNE, PRUNING_METHOD_NAMES[method]))
        method++;
    return method;
}

static const char *find_greedy_only_option(const rtree_options *options)
{
    static constexpr rt_key keys[] = {RT_KEY_MAX_DEPTH, RT_KEY_MAX_LEAVES, RT_KEY_SHRINK,
                                      RT_KEY_MIN_CELL_RATIO, RT_KEY_LEAF_PENALTY};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        if (rt_option_get_int_or(options, keys[i], 0) != 0 ||
            rt_option_get_double_or(options, keys[i], 0) != 0)
            return rt_keys[keys[i]].name;
    return nullptr;
}

static rt_partition_method parse_partition_method(const rtree_options *options)
{
    if (rt_option_equals(options, RT_KEY_PARTITION, "policy"))
        return RT_PARTITION_POLICY;
    return rt_option_equals(options, RT_KEY_PARTITION, "optimal") ? RT_PARTITION_OPTIMAL
                                                                  : RT_PARTITION_GREEDY;
}

rt_single_tree_params rt_parse_single_tree_params(const rtree_options *options)
{
    return (rt_single_tree_params){
        .options = options,
        .execution = rt_get_execution(options),
        .seed = (uint64_t)rt_option_get_int(options, RT_KEY_SEED),
        .max_memory = rt_option_get_int(options, RT_KEY_MAX_MEMORY),
        .has_honesty = rt_option_is_set(options, RT_KEY_HONESTY),
        .honesty = rt_option_get_int(options, RT_KEY_HONESTY),
        .honesty_fraction = rt_option_get_double(options, RT_KEY_HONESTY_FRACTION),
        .partition_method = parse_partition_method(options),
        .greedy_only_option = find_greedy_only_option(options),
        .min_split = rt_option_get_int_or(options, RT_KEY_MIN_SPLIT, DEFAULT_MIN_SPLIT),
        .min_leaf = rt_option_get_int_or(options, RT_KEY_MIN_LEAF, DEFAULT_MIN_LEAF),
        .max_leaves = rt_option_get_int(options, RT_KEY_MAX_LEAVES),
        .min_child_fraction =
            rt_option_get_double_or(options, RT_KEY_MIN_CHILD_FRACTION, DEFAULT_MIN_CHILD_FRACTION),
        .has_max_depth = rt_option_is_set(options, RT_KEY_MAX_DEPTH),
        .max_depth = rt_option_get_int(options, RT_KEY_MAX_DEPTH),
        .exact_criterion = rt_option_equals(options, RT_KEY_CRITERION, "exact"),
        .pruning_method = parse_pruning_method(options),
        .leaf_penalty = rt_option_get_double(options, RT_KEY_LEAF_PENALTY),
        .min_cell_ratio = rt_option_get_double(options, RT_KEY_MIN_CELL_RATIO),
        .fold_count = rt_option_get_int(options, RT_KEY_FOLDS),
        .shrink = rt_option_get_int(options, RT_KEY_SHRINK)};
}

rt_risk_params rt_parse_risk_params(const rtree_options *options)
{
    return (rt_risk_params){rt_get_execution(options),
                            rt_option_get_double(options, RT_KEY_QUADRATURE_TOLERANCE)};
}

int64_t rt_parse_booster_tree_index(const rtree_options *options)
{
    return rt_option_get_int(options, RT_KEY_STAGE);
}

bool rt_has_prediction_options(const rtree_options *options)
{
    for (int key = 0; key < RT_KEY_COUNT; key++)
        if (rt_option_is_set(options, (rt_key)key) && strstr(rt_keys[key].scope, "prediction"))
            return true;
    return false;
}

void rt_overlay_score_callbacks(rtree_options *view, const rtree_options *options)
{
    for (rt_callback_id id = RT_CALLBACK_SCORE; id <= RT_CALLBACK_JACOBIAN; id++)
        if (rt_option_get_callback(options, id).function)
            view->callbacks[id] = options->callbacks[id];
}
