/* A kernel's confidence intervals, and its loss on test data. */
#include "estimators/kernel/kernel.h"
#include "nuisance/test_set.h"
#include "options/evaluation_params.h"
#include "score/interval.h"

typedef struct interval_job {
    double confidence;
    double *lower, *upper;
} interval_job;

[[nodiscard]] static rtree_status visit_interval(const rt_kernel_query *query,
                                                 rt_query_point *visit)
{
    const interval_job *job = query->context;
    RT_TRY(rt_query_point_estimate(visit, visit->bandwidth, job->lower, job->upper));
    double sample_size = visit->local->effective_sample_size;
    int64_t offset = visit->row * query->score.output_count;
    rt_interval_params params = rt_make_interval_params(
        job->confidence, rt_compute_local_degrees_of_freedom(sample_size), sample_size);
    rt_score_constrain_estimates(&query->score, job->lower + offset);
    rt_score_convert_to_intervals(&query->score, params, job->lower + offset, job->upper + offset);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status predict_intervals(rt_kernel_query *query,
                                                    const rtree_options *options, interval_job job,
                                                    int64_t capacity, rtree_error *err)
{
    if (!query->kernel->score.type)
        return rt_set_error(err, RTREE_UNSUPPORTED, "score=density has no confidence intervals");
    RT_TRY(rt_check_interval_buffers(query->x, job.lower, job.upper, err));
    RT_TRY(rt_check_capacity(query->x->rows, query->score.output_count, capacity, err));
    rt_interval_options interval_options =
        rt_parse_interval_options(query->kernel->options, options);
    job.confidence = interval_options.confidence;
    query->params.bias_correction = interval_options.bias_correction;
    rt_kernel_query_apply_bias_correction(query);
    query->smoother.computes_intervals = true;
    query->smoother.uses_t_correction = false; /* the critical value is Student's t itself */
    RT_TRY(rt_kernel_query_enable_std_errors(query, err));
    RT_TRY(rt_kernel_query_prepare(query, err));
    return rt_kernel_query_run(query, visit_interval, &job, nullptr, err);
}

rtree_status rtree_kernel_predict_interval(const rtree_kernel *kernel, const rtree_matrix *x,
                                           const rtree_options *options, double *lower,
                                           double *upper, int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    rt_kernel_query query;
    rtree_status status = rt_kernel_query_begin(&query, kernel, x, options, true, err);
    if (status == RTREE_OK)
        status = predict_intervals(&query, options, (interval_job){0, lower, upper}, capacity, err);
    return rt_kernel_query_end(&query, status);
}

rtree_status rtree_kernel_compute_loss(const rtree_kernel *kernel, const rtree_data *data,
                                       const rtree_options *options, double *loss, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(kernel);
    RT_REQUIRE(loss);
    const rt_score *score = kernel->score.type ? &kernel->score : nullptr;
    rt_test_set test = {};
    rtree_status status =
        rt_test_set_init(&test, score, &kernel->schema, kernel->options, data, options, err);
    if (status == RTREE_OK)
        status = score ? rtree_kernel_predict(kernel, &data->x, options, test.estimates, nullptr,
                                              test.capacity, err)
                       : rtree_kernel_log_density(kernel, &data->x, options, test.estimates,
                                                  test.capacity, err);
    return rt_test_set_finish(&test, status, loss);
}
