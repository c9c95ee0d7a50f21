/* The loop over query points. */
#include "base/parallel.h"
#include "estimators/kernel/kernel.h"

rtree_status rt_kernel_query_begin(rt_kernel_query *query, const rtree_kernel *kernel,
                                   const rtree_matrix *x, const rtree_options *options,
                                   bool with_score, rtree_error *err)
{
    *query = (rt_kernel_query){.kernel = kernel, .x = x};
    RT_REQUIRE(kernel);
    int64_t feature_count = kernel->schema.feature_count;
    RT_TRY(rt_matrix_check_query(x, feature_count, err));
    query->params = rt_parse_kernel_query_params(kernel->options, options);
    query->smoother = rt_kernel_create_smoother(kernel, &query->params);
    query->bandwidth = kernel->bandwidth;
    query->knots = kernel->knots.count > 0 ? &kernel->knots : nullptr;
    if (query->params.overrides_bandwidth) {
        double *call_bandwidths = RT_NEW(&query->arena, double, feature_count);
        if (!call_bandwidths)
            return rt_set_out_of_memory(err);
        RT_TRY(rt_expand_bandwidths(&query->params, feature_count, call_bandwidths, err));
        query->bandwidth = call_bandwidths;
        query->knots = nullptr;
    }
    if (!with_score || !kernel->score.type)
        return RTREE_OK;
    if (query->smoother.score)
        query->smoother.score = &query->score;
    return rt_score_create_query_view(&kernel->score, kernel->options, options, &query->arena,
                                      &query->score, err);
}

rtree_status rt_kernel_query_enable_std_errors(rt_kernel_query *query, rtree_error *err)
{
    rt_smoother *smoother = &query->smoother;
    smoother->computes_std_errors = true;
    smoother->closed_form = query->params.variance == RT_KERNEL_VARIANCE_CLOSED_FORM;
    bool supports_closed_form = !smoother->points->unit && smoother->degree < 2;
    for (int64_t j = 0; j < smoother->points->feature_count; j++)
        supports_closed_form &= smoother->points->feature_info[j].level_count == 0;
    if (smoother->closed_form && !supports_closed_form)
        return rt_set_error(
            err, RTREE_UNSUPPORTED,
            "kernel_variance=closed_form requires no clusters or duplicate rows, no categorical "
            "features, degree <= 1 and bias_correction=0; use kernel_variance=sandwich");
    return RTREE_OK;
}

rtree_status rt_kernel_query_prepare(rt_kernel_query *query, rtree_error *err)
{
    constexpr double BLOCK_NANOSECONDS = 2e5;
    RT_TRY(rt_smoother_finalise(&query->smoother, err));
    double point_nanoseconds = rt_estimate_local_fit_nanoseconds(&query->smoother);
    int64_t row_count = query->x->rows;
    query->block_size = 1 + (int64_t)(BLOCK_NANOSECONDS / point_nanoseconds);
    query->worker_count =
        rt_choose_worker_count(query->params.execution, row_count / query->block_size,
                               point_nanoseconds * (double)row_count);
    query->workspaces =
        rt_local_workspaces_create(&query->smoother, query->worker_count, &query->arena);
    query->reasons = RT_NEW(&query->arena, rtree_reason, row_count);
    return query->arena.failed ? rt_set_out_of_memory(err) : RTREE_OK;
}

[[nodiscard]] static rtree_status visit_block(void *context, int worker, int64_t block)
{
    const rt_kernel_query *query = context;
    double point[RT_KERNEL_MAX_FEATURES], local_bandwidth = 0;
    int64_t end = rt_min(query->x->rows, (block + 1) * query->block_size);
    for (int64_t row = block * query->block_size; row < end; row++) {
        rt_query_point visit = {worker, row, point, query->bandwidth,
                                .local = &query->workspaces[worker]};
        for (int64_t j = 0; j < query->x->cols; j++) {
            point[j] = rt_matrix_get(query->x, row, j);
            visit.has_missing_feature |= isnan(point[j]);
        }
        if (query->knots && !visit.has_missing_feature) {
            local_bandwidth =
                rt_interpolate_bandwidth(query->knots, rt_matrix_get(query->x, row, 0));
            visit.bandwidth = &local_bandwidth;
        }
        RT_TRY(query->visitor(query, &visit));
        query->reasons[row] =
            visit.has_missing_feature ? RTREE_REASON_MISSING_COVARIATE : visit.reason;
    }
    return RTREE_OK;
}

rtree_status rt_kernel_query_run(rt_kernel_query *query, rt_query_visitor_fn visitor, void *context,
                                 rtree_reason *reasons, rtree_error *err)
{
    int64_t row_count = query->x->rows;
    query->visitor = visitor;
    query->context = context;
    RT_TRY(rt_parallel_for(query->params.execution, "predicting", query->worker_count,
                           (row_count + query->block_size - 1) / query->block_size, visit_block,
                           query, err));
    if (reasons && row_count > 0)
        memcpy(reasons, query->reasons, (size_t)row_count * sizeof *reasons);
    rt_warn_about_reasons(query->reasons, row_count, err);
    return RTREE_OK;
}

rtree_status rt_kernel_query_end(rt_kernel_query *query, rtree_status status)
{
    rt_local_workspaces_release(query->workspaces, query->worker_count);
    rt_arena_free(&query->arena);
    return status;
}

rtree_status rt_query_point_estimate(rt_query_point *visit, const double *bandwidth,
                                     double *estimates, double *std_errors)
{
    rt_local_workspace *local = visit->local;
    int64_t output_count = local->smoother->output_count;
    bool is_defined = !visit->has_missing_feature && bandwidth;
    double *row_estimates = estimates + visit->row * output_count;
    if (is_defined)
        RT_TRY(rt_local_fit(local, visit->point, bandwidth, RT_NO_POSITION));
    for (int64_t k = 0; k < output_count; k++)
        row_estimates[k] = is_defined ? local->theta[k] : NAN;
    if (is_defined) {
        RT_TRY(rt_local_widen_for_std_errors(local, visit->point, row_estimates));
        rt_local_flag_extrapolation(local, bandwidth);
    }
    visit->reason = is_defined ? local->reason : RTREE_REASON_NO_SUPPORT;
    for (int64_t k = 0; std_errors && k < output_count; k++)
        std_errors[visit->row * output_count + k] = is_defined ? local->std_errors[k] : NAN;
    return RTREE_OK;
}
