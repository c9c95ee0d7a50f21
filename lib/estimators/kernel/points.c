#include "estimators/kernel/points.h"

#include <float.h>

#include "base/sort.h"
#include "data/sample.h"
#include "estimators/kernel/loops.h"
#include "math/random.h"

int64_t rt_get_stratified_index(int64_t i, int64_t sample_count, int64_t count)
{
    int64_t begin = i * count / sample_count, end = (i + 1) * count / sample_count;
    return begin + (int64_t)(rt_mix_bits((uint64_t)i + 1) % (uint64_t)(end - begin));
}

static double *allocate_padded_columns(const rt_points *points, int64_t column_count,
                                       rt_arena *arena)
{
    double *values = RT_NEW(arena, double, column_count * points->stride);
    for (int64_t j = 0; values && j < column_count; j++)
        for (int64_t i = points->row_count; i < points->stride; i++)
            values[j * points->stride + i] = 0;
    return values;
}

void rt_points_allocate(rt_points *points, bool weighted, rt_arena *arena)
{
    /* The padding allows a vector load at any position. */
    points->stride = (points->row_count / RT_SUM_LANES + 2) * RT_SUM_LANES;
    points->x = allocate_padded_columns(points, points->feature_count, arena);
    points->y = allocate_padded_columns(points, points->outcome_count, arena);
    points->weight = weighted ? allocate_padded_columns(points, 1, arena) : nullptr;
    points->y_centre = RT_NEW(arena, double, points->outcome_count);
    points->y_scale = RT_NEW(arena, double, points->outcome_count);
}

/* Scales by a power of two, so that no square overflows, and subtracts a subsample median, so that
 * a constant outcome is exactly 0. */
static void standardise_outcome(rt_points *points, int64_t outcome)
{
    constexpr int PROBE_COUNT = 15;
    constexpr int MIN_EXPONENT = -1000;
    double *y = points->y + outcome * points->stride, bounds[2];
    rt_choose_kernel_loops()->find_min_max(y, points->row_count, bounds);
    double max_magnitude = fmax(-bounds[0], bounds[1]);
    int exponent = max_magnitude > 0 ? (int)rt_max(MIN_EXPONENT, ilogb(max_magnitude)) : 0;
    rt_sort_item probes[PROBE_COUNT], sort_buffer[PROBE_COUNT];
    int64_t count = rt_min(PROBE_COUNT, points->row_count);
    for (int64_t i = 0; i < count; i++) {
        int64_t position = rt_get_stratified_index(i, count, points->row_count);
        probes[i] = (rt_sort_item){rt_get_sort_key(y[position]), (int32_t)position};
    }
    rt_sort_items(probes, sort_buffer, count);
    double inverse = ldexp(1, -exponent), centre = y[probes[count / 2].index] * inverse;
    for (int64_t i = 0; i < points->row_count; i++)
        y[i] = y[i] * inverse - centre;
    points->y_centre[outcome] = centre;
    points->y_scale[outcome] = ldexp(1, exponent);
}

rtree_status rt_points_create(const rt_point_source *source, const double *scale,
                              rt_execution execution, rt_arena *arena, rt_points *points,
                              rtree_error *err)
{
    const int32_t *unit = source->unit;
    *points = (rt_points){.row_count = source->row_count,
                          .feature_count = source->x.cols,
                          .outcome_count = source->y.cols,
                          .feature_info = source->feature_info};
    rt_points_allocate(points, source->weight != nullptr, arena);
    points->row = RT_NEW(arena, int32_t, points->row_count);
    points->unit = unit ? RT_NEW(arena, int32_t, points->row_count) : nullptr;
    if (arena->failed)
        return rt_set_out_of_memory(err);
    RT_TRY(rt_order_rows(source, scale, execution, points, err));
    for (int64_t i = 0; unit && i < points->row_count; i++)
        points->unit[i] = unit[points->row[i]];
    for (int64_t k = 0; k < points->outcome_count; k++)
        standardise_outcome(points, k);
    return rt_points_build_index(points, arena, err);
}

static void fill_boxes(rt_points *points)
{
    const rt_kernel_loops *loops = rt_choose_kernel_loops();
    for (int64_t leaf = 0; leaf < rt_count_level_nodes(points, 0); leaf++) {
        int64_t begin = leaf * RT_LEAF_ROWS,
                count = rt_min(RT_LEAF_ROWS, points->row_count - begin);
        for (int64_t j = 0; j < points->feature_count; j++)
            loops->find_min_max(points->x + j * points->stride + begin, count,
                                rt_get_node_box(points, 0, leaf) + 2 * j);
    }
    for (int level = 1; level < points->level_count; level++)
        for (int64_t node = 0; node < rt_count_level_nodes(points, level); node++) {
            int64_t last = rt_min(2 * node + 1, rt_count_level_nodes(points, level - 1) - 1);
            const double *left = rt_get_node_box(points, level - 1, 2 * node);
            const double *right = rt_get_node_box(points, level - 1, last);
            double *box = rt_get_node_box(points, level, node);
            for (int64_t j = 0; j < 2 * points->feature_count; j += 2) {
                box[j] = left[j] < right[j] ? left[j] : right[j];
                box[j + 1] = left[j + 1] > right[j + 1] ? left[j + 1] : right[j + 1];
            }
        }
}

static bool has_summaries(int64_t row_count, int64_t feature_count,
                          const rt_feature_info *feature_info)
{
    return feature_count == 1 && feature_info->level_count == 0 &&
           row_count > RT_LEAF_ROWS << rt_choose_summary_level(row_count);
}

rtree_status rt_points_build_index(rt_points *points, rt_arena *arena, rtree_error *err)
{
    points->level_count = 0;
    for (int64_t node_count = (points->row_count - 1) / RT_LEAF_ROWS + 1;;
         node_count = (node_count + 1) / 2) {
        points->first_node[points->level_count + 1] =
            points->first_node[points->level_count] + node_count;
        points->summary_level = ++points->level_count;
        if (node_count == 1)
            break;
    }
    points->total_weight = points->weight ? 0 : (double)points->row_count;
    for (int64_t i = 0; points->weight && i < points->row_count; i++)
        points->total_weight += points->weight[i];
    points->boxes =
        RT_NEW(arena, double, points->first_node[points->level_count] * 2 * points->feature_count);
    if (!points->boxes)
        return rt_set_out_of_memory(err);
    fill_boxes(points);
    if (has_summaries(points->row_count, points->feature_count, points->feature_info))
        rt_points_summarise(points, arena);
    return arena->failed ? rt_set_out_of_memory(err) : RTREE_OK;
}

int64_t rt_estimate_points_memory(const rt_point_source *source)
{
    int64_t row_count = source->row_count, feature_count = source->x.cols,
            node_count = 2 * row_count / RT_LEAF_ROWS + 1;
    int64_t double_count =
        row_count * (feature_count + source->y.cols + (source->weight != nullptr));
    double_count += node_count * 2 * feature_count;
    if (has_summaries(row_count, feature_count, source->feature_info))
        double_count += (node_count >> rt_choose_summary_level(row_count)) *
                        rt_get_summary_size(source->y.cols);
    return 8 * double_count + 4 * row_count * (source->unit ? 2 : 1);
}

rt_point_source rt_points_as_source(const rt_points *points)
{
    return (rt_point_source){.row_count = points->row_count,
                             .x = {points->x, points->row_count, points->feature_count, 1,
                                   points->stride, RTREE_FLOAT64},
                             .y = {points->y, points->row_count, points->outcome_count, 1,
                                   points->stride, RTREE_FLOAT64},
                             .weight = points->weight,
                             .unit = points->unit,
                             .feature_info = points->feature_info};
}

double rt_points_get_range(const rt_points *points, int64_t feature)
{
    const double *box = rt_points_get_box(points) + 2 * feature;
    double range = box[1] - box[0];
    return range < DBL_MAX ? range : DBL_MAX;
}
