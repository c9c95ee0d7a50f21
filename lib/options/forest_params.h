/* The typed parameters of forests and of their nuisance models. */
#ifndef RT_OPTIONS_FOREST_PARAMS_H
#define RT_OPTIONS_FOREST_PARAMS_H

#include "options/options.h"

/* The option additive_start. */
typedef enum rt_init_model_mode : uint8_t {
    RT_INIT_MODEL_AUTO,
    RT_INIT_MODEL_ALWAYS,
    RT_INIT_MODEL_NEVER
} rt_init_model_mode;

/* The option survival_target. */
typedef enum rt_survival_estimand : uint8_t {
    RT_ESTIMAND_RESTRICTED_MEAN,
    RT_ESTIMAND_SURVIVAL_PROBABILITY
} rt_survival_estimand;

/* Each field holds the option's value, or its default if the key is unset; has_x is whether the key
 * is set. A comment names the key where it differs from the field. Lists are borrowed from the
 * options. */
typedef struct rt_forest_params {
    rt_execution execution;
    uint64_t seed;
    int64_t max_memory, block_length;

    /* Sampling. */
    int64_t group_size;
    double sample_fraction, sample_exponent, honesty_fraction;
    bool honesty;
    bool has_group_size, has_sample_fraction, has_honesty, has_honesty_fraction;

    /* Trees. */
    int64_t min_split, min_leaf, max_depth, max_leaves, regular_leaf;
    double min_child_fraction, mtry;
    double min_feature_probability; /* min_column_probability */
    const double *feature_weights;  /* column_weights, or nullptr */
    int64_t feature_weight_count;
    bool exact_criterion; /* criterion=exact */
    bool has_min_split, has_min_leaf, has_max_depth, has_min_child_fraction, has_mtry;

    /* The base estimators to train. */
    int64_t estimator_count;          /* trees */
    int64_t range_start;              /* first_tree */
    int64_t range_length;             /* tree_count; 0 extends the range to estimator_count */
    int64_t shard_index, shard_count; /* shard, shards */
    bool has_estimator_count, is_sharded;

    /* Boosting. */
    int64_t round_count; /* stages: 0 selects it, and 1 requests a random forest */
    double probability_margin;
    rt_init_model_mode init_model;

    /* Random forests. */
    bool tune;
    bool has_linear_features; /* linear_columns */

    /* Nuisance models. */
    int64_t nuisance_estimator_count; /* centring_trees */
    rt_callback nuisance_callback;
    double horizon;
    rt_survival_estimand survival_estimand;
    bool has_outcome_features, has_treatment_features; /* outcome_columns, treatment_columns */
} rt_forest_params;

/* `options` may be nullptr, which gives the defaults. */
rt_forest_params rt_parse_forest_params(const rtree_options *options);

/* The options that list feature indices. */
typedef enum rt_feature_list : uint8_t {
    RT_FEATURES_LINEAR,
    RT_FEATURES_OUTCOME,
    RT_FEATURES_TREATMENT
} rt_feature_list;

/* Validates one list against `feature_count` and copies it into `arena`. An unset list gives
 * nullptr and 0. */
[[nodiscard]] rtree_status rt_parse_feature_list(const rtree_options *options, rt_feature_list list,
                                                 int64_t feature_count, rt_arena *arena,
                                                 int32_t **indices, int64_t *index_count,
                                                 rtree_error *err);

/* The linear_penalty of a prediction: that of `call_options` if set, else that of `fit_options`. */
double rt_parse_linear_penalty(const rtree_options *fit_options, const rtree_options *call_options);

/* Unsets the keys that restrict a fit to a range of base estimators. */
void rt_unset_estimator_range(rtree_options *view);

/* Returns the name of the first option whose value differs between `left` and `right`, or nullptr.
 * Skips the keys that only set the number or the range of base estimators. */
const char *rt_find_forest_option_mismatch(const rtree_options *left, const rtree_options *right);

#endif
