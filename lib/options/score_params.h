/* The typed options of the scores. */
#ifndef RT_OPTIONS_SCORE_PARAMS_H
#define RT_OPTIONS_SCORE_PARAMS_H

#include "options/options.h"

typedef enum rt_quantile_splits : uint8_t {
    RT_QUANTILE_SPLITS_RANKS,
    RT_QUANTILE_SPLITS_LEVELS
} rt_quantile_splits;

typedef enum rt_curve_kind : uint8_t {
    RT_CURVE_KAPLAN_MEIER,
    RT_CURVE_NELSON_AALEN,
    RT_CURVE_CUMULATIVE_HAZARD,
    RT_CURVE_RESTRICTED_MEAN
} rt_curve_kind;

typedef enum rt_solver_kind : uint8_t {
    RT_SOLVER_AUTO,
    RT_SOLVER_BRACKET,
    RT_SOLVER_NEWTON
} rt_solver_kind;

/* The value of a list option. `values` is nullptr if the option is unset or empty. */
typedef struct rt_score_list {
    const double *values;
    int64_t count;
} rt_score_list;

/* `name` and the lists point into the options, which must outlive this struct. */
typedef struct rt_score_params {
    const char *name;
    bool has_block_sampling; /* block_length > 1 */

    /* quantile: at most one of the has_ flags may be true. */
    bool has_quantiles, has_cdf_at, has_prediction_interval;
    rt_score_list quantiles, cdf_at;
    double prediction_interval;
    rt_quantile_splits quantile_splits;

    /* expectile and huber */
    rt_score_list expectiles;
    double huber_threshold; /* 0 selects the threshold estimated from the data */

    /* instrumental */
    double min_first_stage;

    /* survival */
    rt_score_list times;
    rt_curve_kind curve;

    /* custom */
    rt_callback score_callback, jacobian_callback;
    rt_solver_kind solver;
    rt_score_list start;
    int64_t parameter_count; /* defaults to the length of `start`, or to 1 */
} rt_score_params;

/* Parses `options`, which may be nullptr. Each score validates the fields that it uses. */
rt_score_params rt_parse_score_params(const rtree_options *options);

/* Parses `call_options` overlaid on `fit_options`, for a prediction. Fails if `call_options` adds a
 * quantile output option and `score_name`, the model's score, is not "quantile". */
[[nodiscard]] rtree_status rt_parse_score_query_params(const rtree_options *fit_options,
                                                       const rtree_options *call_options,
                                                       const char *score_name,
                                                       rt_score_params *params, rtree_error *err);

#endif
