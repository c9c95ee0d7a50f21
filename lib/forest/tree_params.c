#include "forest/tree_params.h"

[[nodiscard]] static rtree_status check_feature_weights(const double *weights, int64_t weight_count,
                                                        int64_t feature_count,
                                                        int64_t *eligible_count, rtree_error *err)
{
    if (weights && weight_count != feature_count)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "column_weights has %" PRId64 " values, but x has %" PRId64 " columns",
                            weight_count, feature_count);
    *eligible_count = 0;
    for (int64_t j = 0; j < feature_count; j++)
        *eligible_count += rt_get_weight(weights, j) > 0;
    return *eligible_count > 0
               ? RTREE_OK
               : rt_set_error(err, RTREE_INVALID_OPTION, "column_weights are all 0");
}

rtree_status rt_forest_resolve_tree_params(const rt_forest_params *params, const rt_score *score,
                                           int64_t feature_count, rt_tree_params *tree_params,
                                           rtree_error *err)
{
    int64_t eligible_count = 0;
    *tree_params = (rt_tree_params){
        .min_split = params->min_split,
        .min_leaf = score && score->default_min_leaf > 0 && !params->has_min_leaf
                        ? score->default_min_leaf
                        : params->min_leaf,
        .min_child_fraction = params->min_child_fraction,
        .max_depth = params->max_depth,
        .max_leaves = params->max_leaves,
        .mtry = params->mtry,
        .feature_weights = params->feature_weights,
        .min_feature_probability = params->min_feature_probability,
        .regular_leaf = params->regular_leaf,
        .exact_criterion = params->exact_criterion,
    };
    RT_TRY(check_feature_weights(tree_params->feature_weights, params->feature_weight_count,
                                 feature_count, &eligible_count, err));
    if (tree_params->mtry == 0)
        tree_params->mtry = fmin((double)eligible_count, ceil(sqrt((double)eligible_count) + 20));
    if (tree_params->min_feature_probability * (double)eligible_count > 1 + 1e-12)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "min_column_probability is %g, but can be at most 1 / %" PRId64
                            " columns",
                            tree_params->min_feature_probability, eligible_count);
    return RTREE_OK;
}

void rt_compute_feature_probabilities(const rt_tree_params *tree_params, int64_t feature_count,
                                      double *probabilities)
{
    double max_weight = 0, total = 0;
    for (int64_t j = 0; j < feature_count; j++)
        max_weight = fmax(max_weight, rt_get_weight(tree_params->feature_weights, j));
    for (int64_t j = 0; j < feature_count; j++)
        total += probabilities[j] = rt_get_weight(tree_params->feature_weights, j) / max_weight;
    for (int64_t j = 0; j < feature_count; j++)
        probabilities[j] = fmin(
            1, probabilities[j] *
                   (tree_params->mtry > 0 ? tree_params->mtry : (double)feature_count) / total);
}
