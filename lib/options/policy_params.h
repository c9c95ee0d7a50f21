/* The typed parameters of a policy tree. */
#ifndef RT_OPTIONS_POLICY_PARAMS_H
#define RT_OPTIONS_POLICY_PARAMS_H

#include "options/options.h"

/* The largest depth that one search solves exactly. */
constexpr int RT_MAX_SEARCH_DEPTH = 3;
constexpr int RT_MAX_POLICY_DEPTH = 32;

typedef struct rt_policy_params {
    rt_execution execution;
    int max_depth;
    int search_depth; /* from 1 to min(max_depth, RT_MAX_SEARCH_DEPTH) */
    int64_t min_leaf, fold_count;
    int64_t split_points; /* candidate splits per feature; 0 is all */
    double max_search_steps;
    int32_t *feature_indices; /* the option `columns` */
    int64_t feature_count;
} rt_policy_params;

/* Parses `options`, which may be nullptr, for data with `feature_count` features. Allocates
 * feature_indices in `arena`. */
[[nodiscard]] rtree_status rt_parse_policy_params(const rtree_options *options,
                                                  int64_t feature_count, rt_arena *arena,
                                                  rt_policy_params *params, rtree_error *err);

/* Returns a view with partition=policy and the keys that a policy tree reads. Those that it shares
 * with a forest, such as the seed, come from shared_options. Either argument may be nullptr. */
rtree_options rt_make_policy_tree_options(const rtree_options *options,
                                          const rtree_options *shared_options);
/* Returns a view of `options` without the keys that apply only to the policy tree. */
rtree_options rt_omit_policy_tree_options(const rtree_options *options);

#endif
