#include "options/policy_params.h"

#include "options/summary_params.h"

static constexpr int DEFAULT_MAX_DEPTH = 2;
/* The search depth at each node of a tree that is deeper than RT_MAX_SEARCH_DEPTH. */
static constexpr int DEFAULT_LOOKAHEAD_DEPTH = 2;

/* The keys that apply only to the policy tree, and those that it shares with a forest. */
static constexpr rt_key TREE_KEYS[] = {
    RT_KEY_MAX_DEPTH,        RT_KEY_MIN_LEAF,     RT_KEY_HONESTY,
    RT_KEY_HONESTY_FRACTION, RT_KEY_FOLDS,        RT_KEY_COLUMNS,
    RT_KEY_SEARCH_DEPTH,     RT_KEY_SPLIT_POINTS, RT_KEY_MAX_SEARCH_STEPS};
static constexpr rt_key SHARED_KEYS[] = {
    RT_KEY_SEED,       RT_KEY_BLOCK_LENGTH, RT_KEY_EQUALIZE_CLUSTERS,
    RT_KEY_DUPLICATES, RT_KEY_THREADS,      RT_KEY_MAX_MEMORY};

rtree_status rt_parse_policy_params(const rtree_options *options, int64_t feature_count,
                                    rt_arena *arena, rt_policy_params *params, rtree_error *err)
{
    int64_t max_depth = rt_option_get_int_or(options, RT_KEY_MAX_DEPTH, DEFAULT_MAX_DEPTH);
    if (max_depth < 1 || max_depth > RT_MAX_POLICY_DEPTH)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "max_depth of a policy tree must be from 1 to %d, got %" PRId64,
                            RT_MAX_POLICY_DEPTH, max_depth);
    int64_t search_depth = rt_option_get_int(options, RT_KEY_SEARCH_DEPTH);
    if (search_depth == 0)
        search_depth = max_depth <= RT_MAX_SEARCH_DEPTH ? max_depth : DEFAULT_LOOKAHEAD_DEPTH;
    *params = (rt_policy_params){.execution = rt_get_execution(options),
                                 .max_depth = (int)max_depth,
                                 .search_depth = (int)rt_min(search_depth, max_depth),
                                 .min_leaf = rt_option_get_int(options, RT_KEY_MIN_LEAF),
                                 .fold_count = rt_option_get_int(options, RT_KEY_FOLDS),
                                 .split_points = rt_option_get_int(options, RT_KEY_SPLIT_POINTS),
                                 .max_search_steps =
                                     rt_option_get_double(options, RT_KEY_MAX_SEARCH_STEPS)};
    return rt_parse_summary_features(options, feature_count, arena, &params->feature_indices,
                                     &params->feature_count, err);
}

static void copy_set_keys(const rtree_options *options, const rt_key *keys, size_t key_count,
                          rtree_options *view)
{
    for (size_t i = 0; i < key_count; i++)
        if (rt_option_is_set(options, keys[i]))
            view->values[keys[i]] = options->values[keys[i]];
}

rtree_options rt_make_policy_tree_options(const rtree_options *options,
                                          const rtree_options *shared_options)
{
    rtree_options view = {};
    copy_set_keys(options, TREE_KEYS, sizeof TREE_KEYS / sizeof *TREE_KEYS, &view);
    copy_set_keys(shared_options, SHARED_KEYS, sizeof SHARED_KEYS / sizeof *SHARED_KEYS, &view);
    view.callbacks[RT_CALLBACK_PROGRESS] = rt_option_get_callback(options, RT_CALLBACK_PROGRESS);
    rt_option_set_string(&view, RT_KEY_PARTITION, "policy");
    return view;
}

rtree_options rt_omit_policy_tree_options(const rtree_options *options)
{
    rtree_options view = rt_options_overlay(options, nullptr);
    for (size_t i = 0; i < sizeof TREE_KEYS / sizeof *TREE_KEYS; i++)
        rt_option_unset(&view, TREE_KEYS[i]);
    return view;
}
