#include "options/forest_params.h"

#include "options/keys.h"

static rt_init_model_mode parse_init_model_mode(const rtree_options *options)
{
    if (rt_option_equals(options, RT_KEY_ADDITIVE_START, "auto"))
        return RT_INIT_MODEL_AUTO;
    return rt_option_equals(options, RT_KEY_ADDITIVE_START, "yes") ? RT_INIT_MODEL_ALWAYS
                                                                   : RT_INIT_MODEL_NEVER;
}

rt_forest_params rt_parse_forest_params(const rtree_options *options)
{
    rt_forest_params params = {
        .execution = rt_get_execution(options),
        .seed = (uint64_t)rt_option_get_int(options, RT_KEY_SEED),
        .max_memory = rt_option_get_int(options, RT_KEY_MAX_MEMORY),
        .block_length = rt_option_get_int(options, RT_KEY_BLOCK_LENGTH),
        .group_size = rt_option_get_int(options, RT_KEY_GROUP_SIZE),
        .honesty = rt_option_get_int(options, RT_KEY_HONESTY),
        .min_split = rt_option_get_int(options, RT_KEY_MIN_SPLIT),
        .min_leaf = rt_option_get_int(options, RT_KEY_MIN_LEAF),
        .max_depth = rt_option_get_int(options, RT_KEY_MAX_DEPTH),
        .max_leaves = rt_option_get_int(options, RT_KEY_MAX_LEAVES),
        .regular_leaf = rt_option_get_int(options, RT_KEY_REGULAR_LEAF),
        .estimator_count = rt_option_get_int(options, RT_KEY_TREES),
        .range_start = rt_option_get_int(options, RT_KEY_FIRST_TREE),
        .range_length = rt_option_get_int(options, RT_KEY_TREE_COUNT),
        .shard_index = rt_option_get_int(options, RT_KEY_SHARD),
        .shard_count = rt_option_get_int(options, RT_KEY_SHARDS),
        .round_count = rt_option_get_int(options, RT_KEY_STAGES),
        .tune = rt_option_get_int(options, RT_KEY_TUNE),
        .nuisance_estimator_count = rt_option_get_int(options, RT_KEY_CENTRING_TREES),
        .sample_fraction = rt_option_get_double(options, RT_KEY_SAMPLE_FRACTION),
        .sample_exponent = rt_option_get_double(options, RT_KEY_SAMPLE_EXPONENT),
        .honesty_fraction = rt_option_get_double(options, RT_KEY_HONESTY_FRACTION),
        .min_child_fraction = rt_option_get_double(options, RT_KEY_MIN_CHILD_FRACTION),
        .mtry = rt_option_get_double(options, RT_KEY_MTRY),
        .min_feature_probability = rt_option_get_double(options, RT_KEY_MIN_COLUMN_PROBABILITY),
        .probability_margin = rt_option_get_double(options, RT_KEY_PROBABILITY_MARGIN),
        .horizon = rt_option_get_double(options, RT_KEY_HORIZON),
        .has_group_size = rt_option_is_set(options, RT_KEY_GROUP_SIZE),
        .has_sample_fraction = rt_option_is_set(options, RT_KEY_SAMPLE_FRACTION),
        .has_honesty = rt_option_is_set(options, RT_KEY_HONESTY),
        .has_honesty_fraction = rt_option_is_set(options, RT_KEY_HONESTY_FRACTION),
        .has_min_split = rt_option_is_set(options, RT_KEY_MIN_SPLIT),
        .has_min_leaf = rt_option_is_set(options, RT_KEY_MIN_LEAF),
        .has_max_depth = rt_option_is_set(options, RT_KEY_MAX_DEPTH),
        .has_min_child_fraction = rt_option_is_set(options, RT_KEY_MIN_CHILD_FRACTION),
        .has_mtry = rt_option_is_set(options, RT_KEY_MTRY),
        .has_estimator_count = rt_option_is_set(options, RT_KEY_TREES),
        .has_linear_features = rt_option_is_set(options, RT_KEY_LINEAR_COLUMNS),
        .has_outcome_features = rt_option_is_set(options, RT_KEY_OUTCOME_COLUMNS),
        .has_treatment_features = rt_option_is_set(options, RT_KEY_TREATMENT_COLUMNS),
        .is_sharded =
            rt_option_is_set(options, RT_KEY_SHARDS) || rt_option_is_set(options, RT_KEY_SHARD),
        .exact_criterion = rt_option_equals(options, RT_KEY_CRITERION, "exact"),
        .init_model = parse_init_model_mode(options),
        .survival_estimand = rt_option_equals(options, RT_KEY_SURVIVAL_TARGET, "probability")
                                 ? RT_ESTIMAND_SURVIVAL_PROBABILITY
                                 : RT_ESTIMAND_RESTRICTED_MEAN,
        .nuisance_callback = rt_option_get_callback(options, RT_CALLBACK_NUISANCE),
    };
    params.feature_weights =
        rt_option_get_doubles(options, RT_KEY_COLUMN_WEIGHTS, &params.feature_weight_count);
    return params;
}

rtree_status rt_parse_feature_list(const rtree_options *options, rt_feature_list list,
                                   int64_t feature_count, rt_arena *arena, int32_t **indices,
                                   int64_t *index_count, rtree_error *err)
{
    static const rt_key keys[] = {[RT_FEATURES_LINEAR] = RT_KEY_LINEAR_COLUMNS,
                                  [RT_FEATURES_OUTCOME] = RT_KEY_OUTCOME_COLUMNS,
                                  [RT_FEATURES_TREATMENT] = RT_KEY_TREATMENT_COLUMNS};
    return rt_option_get_feature_indices(options, keys[list], feature_count, arena, indices,
                                         index_count, err);
}

double rt_parse_linear_penalty(const rtree_options *fit_options, const rtree_options *call_options)
{
    return rt_option_get_double_or(call_options, RT_KEY_LINEAR_PENALTY,
                                   rt_option_get_double(fit_options, RT_KEY_LINEAR_PENALTY));
}

void rt_unset_estimator_range(rtree_options *view)
{
    static const rt_key keys[] = {RT_KEY_FIRST_TREE, RT_KEY_TREE_COUNT, RT_KEY_SHARD,
                                  RT_KEY_SHARDS};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        rt_option_unset(view, keys[i]);
}

static bool is_option_equal(const rtree_options *a, const rtree_options *b, rt_key key)
{
    /* Without a fixed default, an unset key is not equivalent to any value. */
    if (rt_key_get_unset_value(key) && rt_option_is_set(a, key) != rt_option_is_set(b, key))
        return false;
    if (rt_keys[key].type == RT_TYPE_INT)
        return rt_option_get_int(a, key) == rt_option_get_int(b, key);
    if (rt_keys[key].type == RT_TYPE_DOUBLE)
        return rt_option_get_double(a, key) == rt_option_get_double(b, key);
    if (rt_keys[key].type == RT_TYPE_STRING)
        return rt_option_equals(a, key, rt_option_get_string(b, key));
    int64_t count = 0, other_count = 0;
    const double *left = rt_option_get_doubles(a, key, &count),
                 *right = rt_option_get_doubles(b, key, &other_count);
    bool is_equal = count == other_count;
    for (int64_t i = 0; is_equal && i < count; i++)
        is_equal = left[i] == right[i];
    return is_equal;
}

const char *rt_find_forest_option_mismatch(const rtree_options *left, const rtree_options *right)
{
    for (rt_key key = 0; key < RT_KEY_COUNT; key++) {
        bool is_size_key = key == RT_KEY_TREES || key == RT_KEY_FIRST_TREE ||
                           key == RT_KEY_TREE_COUNT || key == RT_KEY_CENTRING_TREES;
        if (!is_size_key && !is_option_equal(left, right, key))
            return rt_keys[key].name;
    }
    return nullptr;
}
