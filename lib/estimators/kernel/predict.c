/* The public calls on query points. */
#include "base/weights.h"
#include "estimators/kernel/kernel.h"
#include "math/elementary.h"
#include "score/interval.h"

typedef struct query_outputs {
    double *values, *std_errors;
    int64_t order; /* of a derivative */
} query_outputs;

/* Runs a query whose `visitor` writes `values_per_point` values for each point. */
[[nodiscard]] static rtree_status run_query(rt_kernel_query *query, rt_query_visitor_fn visitor,
                                            query_outputs out, int64_t values_per_point,
                                            rtree_reason *reasons, int64_t capacity,
                                            rtree_error *err)
{
    RT_TRY(rt_check_capacity(query->x->rows, values_per_point, capacity, err));
    if (!out.values && query->x->rows > 0)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "the output buffer is NULL, but x has %" PRId64 " rows",
                            query->x->rows);
    RT_TRY(rt_kernel_query_prepare(query, err));
    return rt_kernel_query_run(query, visitor, &out, reasons, err);
}

[[nodiscard]] static rtree_status visit_log_density(const rt_kernel_query *query,
                                                    rt_query_point *visit)
{
    const query_outputs *out = query->context;
    const rt_points *points = query->smoother.points;
    const rt_kernel_shape *shape = query->smoother.shape;
    rt_local_workspace *local = visit->local;
    out->values[visit->row] = visit->has_missing_feature ? NAN : -INFINITY;
    if (visit->has_missing_feature ||
        !rt_window_set_centre(&local->window, visit->point, visit->bandwidth, RT_NO_POSITION))
        return RTREE_OK;
    rt_window_collect_spans(&local->window, RT_TRUNCATION_DEFAULT, true);
    rt_local_accumulate_sums(local, -1);
    double log_density = rt_log(fmax(local->weight_sum, 0) / points->total_weight);
    log_density -= shape->decay * local->window.geometry.nearest_distance;
    for (int64_t j = 0; j < points->feature_count; j++) {
        double other_level_count = points->feature_info[j].level_count - 1,
               bandwidth = visit->bandwidth[j];
        log_density -=
            other_level_count < 0
                ? rt_log(bandwidth) - rt_log(shape->peak)
                : rt_log1p(other_level_count * rt_shape_evaluate_relative(shape, 1 / bandwidth));
    }
    out->values[visit->row] = log_density;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status visit_density(const rt_kernel_query *query, rt_query_point *visit)
{
    const query_outputs *out = query->context;
    RT_TRY(visit_log_density(query, visit));
    out->values[visit->row] = rt_exp(out->values[visit->row]);
    return RTREE_OK;
}

/* Disables adaptive and widened bandwidths, so that the density integrates to 1. */
[[nodiscard]] static rtree_status predict_densities(rt_kernel_query *query,
                                                    rt_query_visitor_fn visitor, double *densities,
                                                    rtree_reason *reasons, int64_t capacity,
                                                    rtree_error *err)
{
    query->smoother =
        (rt_smoother){.points = query->smoother.points, .shape = query->smoother.shape};
    query->knots = nullptr;
    return run_query(query, visitor, (query_outputs){.values = densities}, 1, reasons, capacity,
                     err);
}

rtree_status rtree_kernel_density(const rtree_kernel *kernel, const rtree_matrix *x,
                                  const rtree_options *options, double *densities, int64_t capacity,
                                  rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_kernel_query query;
    rtree_status status = rt_kernel_query_begin(&query, kernel, x, options, false, err);
    if (status == RTREE_OK)
        status = predict_densities(&query, visit_density, densities, nullptr, capacity, err);
    return rt_kernel_query_end(&query, status);
}

rtree_status rtree_kernel_log_density(const rtree_kernel *kernel, const rtree_matrix *x,
                                      const rtree_options *options, double *log_densities,
                                      int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_kernel_query query;
    rtree_status status = rt_kernel_query_begin(&query, kernel, x, options, false, err);
    if (status == RTREE_OK)
        status =
            predict_densities(&query, visit_log_density, log_densities, nullptr, capacity, err);
    return rt_kernel_query_end(&query, status);
}

[[nodiscard]] static rtree_status visit_estimate(const rt_kernel_query *query,
                                                 rt_query_point *visit)
{
    const query_outputs *out = query->context;
    RT_TRY(rt_query_point_estimate(visit, visit->bandwidth, out->values, out->std_errors));
    rt_score_constrain_estimates(&query->score,
                                 out->values + visit->row * query->score.output_count);
    return RTREE_OK;
}

/* Subtracting a bias that is estimated with the same bandwidth is the same as fitting the terms
 * that cause it (Calonico, Cattaneo and Farrell 2018). */
void rt_kernel_query_apply_bias_correction(rt_kernel_query *query)
{
    if (!query->params.bias_correction)
        return;
    query->smoother.degree = query->smoother.degree < 2 ? 2 : 4;
    query->smoother.balance = false;
    query->smoother.uses_t_correction = true;
}

[[nodiscard]] static rtree_status predict_estimates(rt_kernel_query *query, query_outputs out,
                                                    rtree_reason *reasons, int64_t capacity,
                                                    rtree_error *err)
{
    if (!query->kernel->score.type && out.std_errors)
        return rt_set_error(err, RTREE_UNSUPPORTED,
                            "score=density has no standard errors: std_errors must be NULL");
    if (!query->kernel->score.type)
        return predict_densities(query, visit_density, out.values, reasons, capacity, err);
    rt_kernel_query_apply_bias_correction(query);
    if (out.std_errors)
        RT_TRY(rt_kernel_query_enable_std_errors(query, err));
    return run_query(query, visit_estimate, out, query->score.output_count, reasons, capacity, err);
}

rtree_status rtree_kernel_predict_detailed(const rtree_kernel *kernel, const rtree_matrix *x,
                                           const rtree_options *options, double *estimates,
                                           double *std_errors, rtree_reason *reasons,
                                           int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_kernel_query query;
    rtree_status status = rt_kernel_query_begin(&query, kernel, x, options, true, err);
    if (status == RTREE_OK)
        status = predict_estimates(&query, (query_outputs){estimates, std_errors, 0}, reasons,
                                   capacity, err);
    return rt_kernel_query_end(&query, status);
}

rtree_status rtree_kernel_predict(const rtree_kernel *kernel, const rtree_matrix *x,
                                  const rtree_options *options, double *estimates,
                                  double *std_errors, int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    return rtree_kernel_predict_detailed(kernel, x, options, estimates, std_errors, nullptr,
                                         capacity, err);
}

[[nodiscard]] static rtree_status visit_derivatives(const rt_kernel_query *query,
                                                    rt_query_point *visit)
{
    const query_outputs *out = query->context;
    int64_t output_count = query->smoother.output_count, feature_count = query->x->cols;
    double *value = out->values + visit->row * output_count * feature_count;
    if (!visit->has_missing_feature) {
        RT_TRY(rt_local_fit(visit->local, visit->point, visit->bandwidth, RT_NO_POSITION));
        rt_local_flag_extrapolation(visit->local, visit->bandwidth);
        visit->reason = visit->local->reason;
    }
    for (int64_t k = 0; k < output_count; k++)
        for (int64_t j = 0; j < feature_count; j++, value++) {
            *value = visit->has_missing_feature
                         ? NAN
                         : rt_local_compute_derivative(visit->local, k, j, out->order, 1);
            if (isnan(*value) &&
                (visit->reason == RTREE_REASON_NONE || visit->reason == RTREE_REASON_EXTRAPOLATION))
                visit->reason = RTREE_REASON_NO_SOLUTION;
        }
    return RTREE_OK;
}

rtree_status rtree_kernel_derivatives(const rtree_kernel *kernel, const rtree_matrix *x,
                                      int64_t order, const rtree_options *options,
                                      double *derivatives, rtree_reason *reasons, int64_t capacity,
                                      rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_kernel_query query;
    rtree_status status = rt_kernel_query_begin(&query, kernel, x, options, true, err);
    if (status == RTREE_OK && (order < 1 || order > kernel->degree))
        status = rt_set_error(
            err, order < 1 || order > 2 ? RTREE_INVALID_ARGUMENT : RTREE_UNSUPPORTED,
            "order is %" PRId64 ", but must be from 1 to the degree, which is %" PRId64, order,
            kernel->degree);
    if (status == RTREE_OK) {
        rt_kernel_query_apply_bias_correction(&query);
        status = run_query(&query, visit_derivatives, (query_outputs){derivatives, nullptr, order},
                           query.score.output_count * x->cols, reasons, capacity, err);
    }
    return rt_kernel_query_end(&query, status);
}

[[nodiscard]] static rtree_status visit_bandwidths(const rt_kernel_query *query,
                                                   rt_query_point *visit)
{
    const query_outputs *out = query->context;
    rt_kernel_window *window = &visit->local->window;
    if (!visit->has_missing_feature)
        rt_window_set_centre(window, visit->point, visit->bandwidth, RT_NO_POSITION);
    for (int64_t j = 0; j < query->x->cols; j++)
        out->values[visit->row * query->x->cols + j] =
            visit->has_missing_feature ? NAN : window->geometry.bandwidth[j];
    return RTREE_OK;
}

rtree_status rtree_kernel_local_bandwidths(const rtree_kernel *kernel, const rtree_matrix *x,
                                           const rtree_options *options, double *bandwidths,
                                           int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_kernel_query query;
    rtree_status status = rt_kernel_query_begin(&query, kernel, x, options, false, err);
    if (status == RTREE_OK) {
        rt_kernel_query_apply_bias_correction(&query);
        status = run_query(&query, visit_bandwidths, (query_outputs){.values = bandwidths}, x->cols,
                           nullptr, capacity, err);
    }
    return rt_kernel_query_end(&query, status);
}

[[nodiscard]] static rtree_status visit_weights(const rt_kernel_query *query, rt_query_point *visit)
{
    rt_local_workspace *local = visit->local;
    visit->reason = RTREE_REASON_NO_SUPPORT;
    if (visit->has_missing_feature ||
        !rt_window_set_centre(&local->window, visit->point, visit->bandwidth, RT_NO_POSITION))
        return RTREE_OK;
    rt_window_collect_spans(&local->window, RT_TRUNCATION_DEFAULT, false);
    RT_TRY(rt_local_list_rows(local));
    if (local->row_list.row_count == 0)
        return RTREE_OK;
    visit->reason = RTREE_REASON_NONE;
    return rt_weights_record(query->context, visit->worker, visit->row, local->row_list.row,
                             local->row_list.alpha, local->row_list.row_count);
}

[[nodiscard]] static rtree_status export_weights(rt_kernel_query *query, rtree_weights **out,
                                                 rtree_error *err)
{
    rt_weights_builder builder;
    if (query->params.bin_count > 0)
        return rt_set_error(err, RTREE_UNSUPPORTED, "weights require kernel_bins=0, got %" PRId64,
                            query->params.bin_count);
    RT_TRY(rt_kernel_query_prepare(query, err));
    RT_TRY(rt_weights_begin(&builder, query->x->rows, query->kernel->row_count, query->worker_count,
                            &query->arena, err));
    rtree_status status = rt_kernel_query_run(query, visit_weights, &builder, nullptr, err);
    return rt_weights_finish(&builder, status, out, err);
}

rtree_status rtree_kernel_weights(const rtree_kernel *kernel, const rtree_matrix *x,
                                  const rtree_options *options, rtree_weights **out,
                                  rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_kernel_query query;
    rtree_status status = rt_kernel_query_begin(&query, kernel, x, options, false, err);
    if (status == RTREE_OK)
        status = export_weights(&query, out, err);
    return rt_kernel_query_end(&query, status);
}
