/* The typed parameters of effect summaries and explanations. */
#ifndef RT_OPTIONS_SUMMARY_PARAMS_H
#define RT_OPTIONS_SUMMARY_PARAMS_H

#include "options/options.h"

/* The target population of an average effect. */
typedef enum rt_population : uint8_t {
    RT_POPULATION_ALL,
    RT_POPULATION_TREATED,
    RT_POPULATION_CONTROL,
    RT_POPULATION_OVERLAP,
    RT_POPULATION_COMPLIERS
} rt_population;

/* The small-sample correction of a sandwich covariance. HC2 and HC3 use leverages. */
typedef enum rt_covariance_type : uint8_t {
    RT_COVARIANCE_HC0,
    RT_COVARIANCE_HC1,
    RT_COVARIANCE_HC2,
    RT_COVARIANCE_HC3
} rt_covariance_type;

/* The estimator of an average effect: augmented inverse-propensity weighting, or targeted maximum
 * likelihood. */
typedef enum rt_average_estimator : uint8_t {
    RT_ESTIMATOR_AIPW,
    RT_ESTIMATOR_TMLE
} rt_average_estimator;

typedef struct rt_summary_params {
    rt_population population;
    rt_average_estimator estimator;
    rt_covariance_type covariance_type;
    bool has_score;              /* the option `score` is set */
    bool has_duplicate_override; /* the call sets `duplicates` */
    bool has_sampling_override;  /* the call sets `equalize_clusters` or `block_length` */
    int64_t output;              /* not yet checked against the output count */
    double confidence;
    uint64_t seed;

    /* Rank-weighted effects. `fractions` is borrowed from the options, or static. */
    const double *fractions;
    int64_t fraction_count, replicate_count;

    /* Feature importance and partial dependence. */
    int64_t importance_depth, permutation_count, grid_point_count;
    double importance_decay;
} rt_summary_params;

/* `options` is the model's options overlaid with `call_options`. Either may be nullptr. */
rt_summary_params rt_parse_summary_params(const rtree_options *options,
                                          const rtree_options *call_options);

/* Parses the option `columns` into `arena`. If it is not set, selects all `feature_count` features.
 */
[[nodiscard]] rtree_status rt_parse_summary_features(const rtree_options *options,
                                                     int64_t feature_count, rt_arena *arena,
                                                     int32_t **feature_indices,
                                                     int64_t *selected_count, rtree_error *err);

/* Returns the value of the option `population` that selects `population`. */
const char *rt_population_get_name(rt_population population);

#endif
