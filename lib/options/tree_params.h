/* Typed parameters of the single-tree estimator and of the rtree_risk_* functions. */
#ifndef RT_OPTIONS_TREE_PARAMS_H
#define RT_OPTIONS_TREE_PARAMS_H

#include "options/options.h"

/* The values of the option `partition`. */
typedef enum rt_partition_method : uint8_t {
    RT_PARTITION_GREEDY,
    RT_PARTITION_OPTIMAL,
    RT_PARTITION_POLICY
} rt_partition_method;

/* The values of the option `prune`. */
typedef enum rt_pruning_method : uint8_t {
    RT_PRUNING_ADJUSTED_SISE,
    RT_PRUNING_SISE,
    RT_PRUNING_HOLDOUT_SISE,
    RT_PRUNING_CV_MIN,
    RT_PRUNING_CV_1SE,
    RT_PRUNING_COST_COMPLEXITY,
    RT_PRUNING_NONE
} rt_pruning_method;

/* The options of one single-tree fit, with the single-tree defaults applied. */
typedef struct rt_single_tree_params {
    /* The parsed options, borrowed. The score and the nuisance models parse their own keys. */
    const rtree_options *options;
    rt_execution execution;
    uint64_t seed;
    int64_t max_memory; /* bytes; 0 is no limit */

    int64_t min_split, min_leaf, max_leaves, max_depth, fold_count;
    double honesty_fraction, min_child_fraction, leaf_penalty, min_cell_ratio;
    /* The first option that is nonzero and that partition=optimal rejects, or nullptr. */
    const char *greedy_only_option;

    rt_partition_method partition_method;
    rt_pruning_method pruning_method; /* cost_complexity if leaf_penalty is set and prune is not */
    bool honesty, exact_criterion, shrink;
    bool has_honesty;   /* if false, the default depends on the score */
    bool has_max_depth; /* if false, the default depends on the feature count */
} rt_single_tree_params;

typedef struct rt_risk_params {
    rt_execution execution;
    double quadrature_tolerance;
} rt_risk_params;

/* Every function below accepts nullptr for `options`. */
rt_single_tree_params rt_parse_single_tree_params(const rtree_options *options);
rt_risk_params rt_parse_risk_params(const rtree_options *options);

/* Returns the value of the option `prune` that selects `method`. */
const char *rt_get_pruning_method_name(rt_pruning_method method);

/* Returns the option `stage`: the index of a tree within its booster. */
int64_t rt_parse_booster_tree_index(const rtree_options *options);

/* Whether any key with the scope "prediction" is set. */
bool rt_has_prediction_options(const rtree_options *options);

/* Copies into `view` each of the score and Jacobian callbacks that is set in `options`. */
void rt_overlay_score_callbacks(rtree_options *view, const rtree_options *options);

#endif
