/* The accessors of a kernel, and the construction of its smoother. */
#include "estimators/kernel/kernel.h"

#include "score/output_names.h"
#include "score/scores.h"
#include "score/survival.h"

bool rt_kernel_uses_score(const rtree_kernel *kernel)
{
    return kernel->score.type && kernel->score.type != &rt_mean_score;
}

rt_smoother rt_kernel_create_smoother(const rtree_kernel *kernel, const rt_kernel_params *params)
{
    bool uses_default_neighbours =
        kernel->score.type && !params->has_bandwidth && !params->has_min_neighbours;
    return (rt_smoother){.points = &kernel->points,
                         .shape = &rt_shapes[params->shape],
                         .score = rt_kernel_uses_score(kernel) ? &kernel->score : nullptr,
                         .degree = kernel->degree,
                         .min_neighbours = uses_default_neighbours ? RT_DEFAULT_NEIGHBOURS
                                                                   : params->min_neighbours,
                         .balance = params->balance};
}

rtree_status rt_expand_bandwidths(const rt_kernel_params *params, int64_t feature_count,
                                  double *bandwidth, rtree_error *err)
{
    int64_t count = params->bandwidth_count;
    if (count != 1 && count != feature_count)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "bandwidth has %" PRId64
                            " values, but must have 1 or one for each of the %" PRId64 " features",
                            count, feature_count);
    for (int64_t j = 0; j < feature_count; j++)
        bandwidth[j] = params->bandwidths[count == 1 ? 0 : j];
    return RTREE_OK;
}

void rtree_kernel_free(rtree_kernel *kernel)
{
    if (kernel)
        rt_arena_free(&kernel->arena);
}

int64_t rtree_kernel_outputs(const rtree_kernel *kernel)
{
    if (!kernel)
        return 0;
    return kernel->score.type ? kernel->score.output_count : 1;
}

rtree_status rtree_kernel_outputs_for(const rtree_kernel *kernel, const rtree_options *options,
                                      int64_t *outputs, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(kernel);
    RT_REQUIRE(outputs);
    if (kernel->score.type)
        return rt_score_count_outputs(&kernel->score, kernel->options, options, outputs, err);
    *outputs = rtree_kernel_outputs(kernel);
    return RTREE_OK;
}

rtree_status rtree_kernel_survival_times(const rtree_kernel *kernel, const double **times,
                                         int64_t *count, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(kernel);
    return rt_survival_get_times(&kernel->score, kernel->options, times, count, err);
}

rtree_status rtree_kernel_output_name(const rtree_kernel *kernel, const rtree_options *options,
                                      int64_t output, rtree_buffer **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(kernel);
    if (kernel->score.type)
        return rt_score_get_output_name(&kernel->score, &kernel->schema, kernel->options, options,
                                        output, out, err);
    if (output != 0)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "output is %" PRId64 ", but must be 0: score=density has 1 output",
                            output);
    rtree_buffer name = {};
    rt_buffer_append_string(&name, "density");
    return rt_buffer_transfer(&name, out, err);
}

int64_t rtree_kernel_rows(const rtree_kernel *kernel)
{
    return kernel ? kernel->row_count : 0;
}

const rtree_options *rtree_kernel_options(const rtree_kernel *kernel)
{
    return kernel ? kernel->options : nullptr;
}

const rtree_schema *rtree_kernel_schema(const rtree_kernel *kernel)
{
    return kernel ? &kernel->schema : nullptr;
}

int64_t rtree_kernel_degree(const rtree_kernel *kernel)
{
    return kernel ? kernel->degree : 0;
}

const double *rtree_kernel_bandwidths(const rtree_kernel *kernel)
{
    return kernel ? kernel->bandwidth : nullptr;
}
