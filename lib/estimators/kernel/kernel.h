/* The kernel handle, and the loop that every call on query points shares. */
#ifndef RT_ESTIMATORS_KERNEL_KERNEL_H
#define RT_ESTIMATORS_KERNEL_KERNEL_H

#include "estimators/kernel/bandwidth.h"

struct rtree_kernel {
    rt_arena arena;
    const rtree_options *options;
    rtree_schema schema;
    int64_t row_count, degree;
    /* score.type is nullptr for score=density. For score=mean the outcomes are in `points`, for the
     * vector loops, and `score` has one row, which only describes the outputs. */
    rt_score score;
    rt_points points;
    double *bandwidth;
    rt_bandwidth_knots knots; /* empty unless bandwidth_rule=adaptive */
};

/* Whether the estimates come from the score's own solver. */
bool rt_kernel_uses_score(const rtree_kernel *kernel);
/* Returns the smoother that `params` describe. Call rt_smoother_finalise before using it. */
rt_smoother rt_kernel_create_smoother(const rtree_kernel *kernel, const rt_kernel_params *params);
/* As rtree_kernel_fit, but accepts unused roles and options, for data and options of another model.
 */
[[nodiscard]] rtree_status rt_kernel_fit(const rtree_data *data, const rtree_options *options,
                                         rtree_kernel **out, rtree_error *err);

/* Expands the option `bandwidth` to `feature_count` values. Requires params->has_bandwidth. */
[[nodiscard]] rtree_status rt_expand_bandwidths(const rt_kernel_params *params,
                                                int64_t feature_count, double *bandwidth,
                                                rtree_error *err);

typedef struct rt_kernel_query rt_kernel_query;

/* The argument of a visitor for one query point. */
typedef struct rt_query_point {
    int worker;
    int64_t row;
    const double *point, *bandwidth;
    bool has_missing_feature; /* a feature of `point` is NaN */
    rt_local_workspace *local;
    rtree_reason reason; /* set by the visitor */
} rt_query_point;

typedef rtree_status (*rt_query_visitor_fn)(const rt_kernel_query *query, rt_query_point *visit);

/* Self-referential: do not copy or move it. */
struct rt_kernel_query {
    rt_arena arena;
    const rtree_kernel *kernel;
    const rtree_matrix *x;
    rt_kernel_params params;
    rt_score score;
    rt_smoother smoother;
    const double *bandwidth;
    const rt_bandwidth_knots *knots; /* if not nullptr, replaces `bandwidth` */
    int worker_count;
    int64_t block_size;
    rt_local_workspace *workspaces;
    rt_query_visitor_fn visitor;
    void *context;
    rtree_reason *reasons;
};

/* Validates the arguments and initialises query->smoother, which the caller may then modify.
 * Without `with_score` the query yields only weights. Call rt_kernel_query_end afterwards, even on
 * failure. */
[[nodiscard]] rtree_status rt_kernel_query_begin(rt_kernel_query *query, const rtree_kernel *kernel,
                                                 const rtree_matrix *x,
                                                 const rtree_options *options, bool with_score,
                                                 rtree_error *err);
/* Raises the degree of query->smoother if query->params.bias_correction is set. */
void rt_kernel_query_apply_bias_correction(rt_kernel_query *query);
/* Enables standard errors. Fails if the model does not support the selected `kernel_variance`. */
[[nodiscard]] rtree_status rt_kernel_query_enable_std_errors(rt_kernel_query *query,
                                                             rtree_error *err);
/* Finalises the smoother and allocates a workspace for each worker. */
[[nodiscard]] rtree_status rt_kernel_query_prepare(rt_kernel_query *query, rtree_error *err);
/* Calls `visitor` for every point of a prepared query, and sets a warning if any result is
 * undefined. `reasons` may be nullptr. */
[[nodiscard]] rtree_status rt_kernel_query_run(rt_kernel_query *query, rt_query_visitor_fn visitor,
                                               void *context, rtree_reason *reasons,
                                               rtree_error *err);
/* Frees the query, and returns `status`. */
[[nodiscard]] rtree_status rt_kernel_query_end(rt_kernel_query *query, rtree_status status);

/* Fits at visit->point, and writes row visit->row of `estimates` and `std_errors`. Writes NaN if
 * `bandwidth` is nullptr. `std_errors` may be nullptr. */
[[nodiscard]] rtree_status rt_query_point_estimate(rt_query_point *visit, const double *bandwidth,
                                                   double *estimates, double *std_errors);

#endif
