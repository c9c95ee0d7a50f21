/* The data reductions of bandwidth selection: the spread of each feature, subsampling and pooling.
 */
#include "data/sample.h"
#include "estimators/kernel/bandwidth.h"
#include "math/elementary.h"

static constexpr int PROBE_COUNT = 1024;
static constexpr int QUANTILE_STEPS = 20;

/* The median distance between adjacent quantiles is 1 / (step_count * a typical density), which a
 * wide gap does not inflate. Overwrites `sorted`. Halving the quantiles avoids overflow. */
static double estimate_scale(const double *quantile, int64_t step_count, rt_sort_item *sorted)
{
    int64_t count = 0;
    for (int64_t k = 0; k < step_count; k++)
        if (quantile[k + 1] > quantile[k])
            sorted[count++] =
                (rt_sort_item){rt_get_sort_key(quantile[k + 1] - quantile[k]), (int32_t)k};
    if (count == 0)
        return 1;
    rt_sort_items(sorted, sorted + count, count);
    int64_t k = sorted[(count - 1) / 2].index;
    double step = quantile[k + 1] / 2 - quantile[k] / 2;
    return rt_clamp_bandwidth(step * ((double)count / sqrt(3)));
}

rtree_status rt_spread_estimate(const rt_point_source *source, rt_arena *arena,
                                rt_feature_spread *spread, rtree_error *err)
{
    int64_t feature_count = source->x.cols, count = rt_min(PROBE_COUNT, source->row_count);
    int64_t step_count = rt_max(1, rt_min(QUANTILE_STEPS, count - 1));
    double *values = RT_NEW(arena, double, 3 * feature_count), quantile[QUANTILE_STEPS + 1];
    rt_sort_item *sorted = RT_NEW(arena, rt_sort_item, 2 * count);
    if (!values || !sorted)
        return rt_set_out_of_memory(err);
    *spread = (rt_feature_spread){values, values + feature_count, values + 2 * feature_count};
    for (int64_t j = 0; j < feature_count; j++) {
        for (int64_t i = 0; i < count; i++) {
            int64_t row =
                rt_source_get_row(source, rt_get_stratified_index(i, count, source->row_count));
            sorted[i] =
                (rt_sort_item){rt_get_sort_key(rt_matrix_get(&source->x, row, j)), (int32_t)row};
        }
        rt_sort_items(sorted, sorted + count, count);
        for (int64_t k = 0; k <= step_count; k++) {
            int64_t rank = (k * (count - 1) + step_count / 2) / step_count;
            quantile[k] = rt_matrix_get(&source->x, sorted[rank].index, j);
        }
        spread->low[j] = quantile[step_count > 3];
        spread->high[j] = quantile[step_count - (step_count > 3)];
        spread->scale[j] = source->feature_info[j].level_count > 0
                               ? 1
                               : estimate_scale(quantile, step_count, sorted);
    }
    return RTREE_OK;
}

int64_t rt_get_bandwidth_row_limit(const rt_kernel_params *params, bool is_mean)
{
    constexpr int MIN_ROWS = 20;
    int64_t row_count = params->bandwidth_rows;
    return row_count > 0 ? rt_max(row_count, MIN_ROWS) : is_mean ? 5000 : 1000;
}

bool rt_can_pool_rows(const rt_smoother *smoother)
{
    return !smoother->score && !smoother->points->unit && smoother->points->feature_count == 1 &&
           smoother->points->feature_info->level_count == 0;
}

[[nodiscard]] static rtree_status
init_reduced_smoother(const rt_smoother *full, const rt_point_source *source,
                      const rt_feature_spread *spread, rt_arena *arena,
                      rt_reduced_smoother *reduced, rtree_error *err)
{
    reduced->smoother = *full;
    reduced->smoother.points = &reduced->points;
    reduced->bandwidth_factor = 1;
    reduced->noise = nullptr;
    if (source)
        return rt_points_create(source, spread->scale, (rt_execution){}, arena, &reduced->points,
                                err);
    reduced->points = *full->points;
    return RTREE_OK;
}

rtree_status rt_reduce_by_sampling(const rt_smoother *full, const rt_feature_spread *spread,
                                   int64_t row_count, rt_arena *arena, rt_reduced_smoother *reduced,
                                   rtree_error *err)
{
    const rt_points *full_points = full->points;
    if (full_points->row_count <= row_count)
        return init_reduced_smoother(full, nullptr, spread, arena, reduced, err);
    int32_t *positions = RT_NEW(arena, int32_t, row_count);
    if (!positions)
        return rt_set_out_of_memory(err);
    for (int64_t i = 0; i < row_count; i++)
        positions[i] = (int32_t)rt_get_stratified_index(i, row_count, full_points->row_count);
    rt_point_source source = rt_points_as_source(full_points);
    source.row_indices = positions;
    source.row_count = row_count;
    RT_TRY(init_reduced_smoother(full, &source, spread, arena, reduced, err));
    for (int64_t i = 0; i < row_count; i++)
        reduced->points.row[i] = full_points->row[reduced->points.row[i]];
    /* The optimal bandwidth scales as n^(-1 / (d + 4)), or n^(-1 / (d + 8)) at degree 2. */
    int64_t order = full_points->feature_count + (full->degree == 2 ? 8 : 4);
    reduced->bandwidth_factor =
        rt_pow((double)row_count / (double)full_points->row_count, 1 / (double)order);
    return RTREE_OK;
}

/* Returns the weighted mean of values[begin..end). Subtracting the first value keeps ties exact,
 * and halving avoids overflow. */
static double compute_group_mean(const double *values, const double *weight, int64_t begin,
                                 int64_t end, double weight_sum)
{
    double first = values[begin], sum = 0, inverse_weight_sum = 1 / weight_sum;
    for (int64_t i = begin; i < end; i++)
        sum += rt_get_weight(weight, i) * inverse_weight_sum * (values[i] / 2 - first / 2);
    return first + sum + sum;
}

/* Returns `weight_sum` times the variance of `mean`, estimated from the residuals in the group. */
static double estimate_group_noise(const double *values, const double *weight, int64_t begin,
                                   int64_t end, double weight_sum, double mean)
{
    double sum = 0, count = (double)(end - begin);
    for (int64_t i = begin; i < end; i++) {
        double error = rt_get_weight(weight, i) * (values[i] - mean);
        sum += error * error;
    }
    return sum / weight_sum * count / (count - 1);
}

rtree_status rt_reduce_by_pooling(const rt_smoother *full, const rt_feature_spread *spread,
                                  int64_t group_count, rt_arena *arena,
                                  rt_reduced_smoother *reduced, rtree_error *err)
{
    const rt_points *full_points = full->points;
    if (full_points->row_count < 2 * group_count)
        return init_reduced_smoother(full, nullptr, spread, arena, reduced, err);
    double *x = RT_NEW(arena, double, group_count),
           *weight_sum = RT_NEW_ZERO(arena, double, group_count);
    double *y = RT_NEW(arena, double, group_count * full_points->outcome_count);
    double *noise = RT_NEW_ZERO(arena, double, full_points->outcome_count);
    if (!x || !weight_sum || !y || !noise)
        return rt_set_out_of_memory(err);
    for (int64_t g = 0; g < group_count; g++) {
        int64_t begin = g * full_points->row_count / group_count,
                end = (g + 1) * full_points->row_count / group_count;
        weight_sum[g] = full_points->weight ? 0 : (double)(end - begin);
        for (int64_t i = begin; full_points->weight && i < end; i++)
            weight_sum[g] += full_points->weight[i];
        x[g] = compute_group_mean(full_points->x, full_points->weight, begin, end, weight_sum[g]);
        for (int64_t k = 0; k < full_points->outcome_count; k++) {
            const double *values = full_points->y + k * full_points->stride;
            double mean = y[g * full_points->outcome_count + k] =
                compute_group_mean(values, full_points->weight, begin, end, weight_sum[g]);
            noise[k] +=
                estimate_group_noise(values, full_points->weight, begin, end, weight_sum[g], mean) /
                (double)group_count;
        }
    }
    rt_point_source source = {.row_count = group_count,
                              .x = rt_matrix_wrap(x, group_count, 1),
                              .y = rt_matrix_wrap(y, group_count, full_points->outcome_count),
                              .weight = weight_sum,
                              .feature_info = full_points->feature_info};
    RT_TRY(init_reduced_smoother(full, &source, spread, arena, reduced, err));
    for (int64_t k = 0; k < full_points->outcome_count; k++)
        noise[k] /= reduced->points.y_scale[k] * reduced->points.y_scale[k];
    reduced->noise = noise;
    return RTREE_OK;
}
