/* The typed parameters of kernel estimators. */
#ifndef RT_OPTIONS_KERNEL_PARAMS_H
#define RT_OPTIONS_KERNEL_PARAMS_H

#include "options/options.h"

typedef enum rt_shape_id : int {
    RT_SHAPE_GAUSSIAN,
    RT_SHAPE_EPANECHNIKOV,
    RT_SHAPE_TRIANGLE,
    RT_SHAPE_UNIFORM,
    RT_SHAPE_LAPLACE,
    RT_SHAPE_INVERSE,
    RT_SHAPE_COUNT
} rt_shape_id;

typedef enum rt_bandwidth_rule : int {
    RT_BANDWIDTH_RULE_CV,
    RT_BANDWIDTH_RULE_PLUG_IN,
    RT_BANDWIDTH_RULE_ADAPTIVE,
    RT_BANDWIDTH_RULE_COUNT
} rt_bandwidth_rule;

typedef enum rt_kernel_variance : int {
    RT_KERNEL_VARIANCE_SANDWICH,
    RT_KERNEL_VARIANCE_CLOSED_FORM
} rt_kernel_variance;

/* The values of the options `kernel` and `bandwidth_rule`. */
extern const char *const rt_shape_names[RT_SHAPE_COUNT];
extern const char *const rt_bandwidth_rule_names[RT_BANDWIDTH_RULE_COUNT];

/* `score_name` and `bandwidths` are borrowed from the parsed options. */
typedef struct rt_kernel_params {
    rt_execution execution;
    int64_t max_memory; /* bytes; 0 for no limit */
    const char *score_name;
    bool is_density; /* score=density, which has no rt_score_type */
    rt_shape_id shape;
    int64_t degree, min_neighbours, block_length;
    int64_t bin_count; /* the option `kernel_bins` */
    const double *bandwidths;
    int64_t bandwidth_count;
    rt_bandwidth_rule bandwidth_rule;
    int64_t bandwidth_rows; /* 0 selects a default that depends on the score */
    rt_kernel_variance variance;
    bool balance, bias_correction;
    /* Whether each key is set. Its default depends on other options. */
    bool has_shape, has_degree, has_min_neighbours, has_bandwidth, has_bandwidth_rule;
    bool overrides_bandwidth; /* a query sets `bandwidth`, which replaces the model's */
} rt_kernel_params;

/* `options` may be nullptr. */
[[nodiscard]] rt_kernel_params rt_parse_kernel_params(const rtree_options *options);
/* Overlays `call_options` on `fit_options`, except for `kernel`, `min_neighbours`, `kernel_balance`
 * and `kernel_bins`: the model's bandwidths and rows depend on those. */
[[nodiscard]] rt_kernel_params rt_parse_kernel_query_params(const rtree_options *fit_options,
                                                            const rtree_options *call_options);

/* Returns a view of the options that fit the equivalent kernel of a forest: `forest_options` with
 * the callbacks of `call_options`, degree=0 and a placeholder bandwidth. Without `with_score`, it
 * sets score=density. */
[[nodiscard]] rtree_options rt_create_equivalent_kernel_options(const rtree_options *forest_options,
                                                                const rtree_options *call_options,
                                                                bool with_score);

#endif
