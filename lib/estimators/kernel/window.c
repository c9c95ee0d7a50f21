#include "estimators/kernel/window.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "data/sample.h"

/* A depth-first traversal holds at most one pending node for each level, and the current one. */
static constexpr int STACK_CAPACITY = 34;

typedef struct box_node {
    int level;
    int64_t index;
    double min_distance; /* a lower bound for the distances of the node's rows */
} box_node;

void rt_window_init(rt_kernel_window *window, const rt_points *points, const rt_kernel_shape *shape,
                    int64_t min_neighbours, int64_t term_count, rt_arena *arena)
{
    int64_t feature_count = points->feature_count;
    double *feature_buffers = RT_NEW_ZERO(arena, double, 5 * feature_count);
    double *row_buffers = RT_NEW(arena, double, (term_count + 1) * RT_CHUNK_ROWS);
    *window =
        (rt_kernel_window){.points = points,
                           .loops = rt_choose_kernel_loops(),
                           .min_neighbours = min_neighbours,
                           .distances = RT_NEW(arena, double, min_neighbours + 1),
                           .spans = RT_NEW(arena, rt_window_span, rt_count_level_nodes(points, 0))};
    if (!feature_buffers || !row_buffers)
        return;
    window->geometry =
        (rt_window_geometry){.shape = shape,
                             .feature_count = feature_count,
                             .feature_info = points->feature_info,
                             .point = feature_buffers,
                             .bandwidth = feature_buffers + feature_count,
                             .inverse_bandwidth = feature_buffers + 2 * feature_count,
                             .anchor = feature_buffers + 3 * feature_count,
                             .inverse_scale = feature_buffers + 4 * feature_count};
    /* The constant term is not stored, so `kernel_weight` uses its storage. */
    window->chunk = (rt_kernel_chunk){.kernel = row_buffers,
                                      .kernel_weight = row_buffers + RT_CHUNK_ROWS,
                                      .terms = row_buffers + RT_CHUNK_ROWS};
}

static double max_double(double a, double b)
{
    return a > b ? a : b;
}

/* Returns the distance to the nearest or `farthest` point of `box`. It rounds as the vector loops
 * do, so it bounds their results. */
static inline double compute_box_distance(const rt_window_geometry *geometry, const double *box,
                                          bool farthest)
{
    rt_distance_metric metric = geometry->shape->metric;
    double distance = 0;
    for (int64_t j = 0; j < geometry->feature_count; j++) {
        double below = box[2 * j] - geometry->point[j], above = geometry->point[j] - box[2 * j + 1];
        double difference =
            farthest ? max_double(-below, -above) : max_double(max_double(below, above), 0);
        if (geometry->feature_info[j].level_count > 0)
            difference = difference > 0;
        double u = difference * geometry->inverse_bandwidth[j];
        if (metric == RT_METRIC_MAX)
            distance = max_double(distance, difference / geometry->bandwidth[j]);
        else
            distance += metric == RT_METRIC_SQUARES ? u * u : u;
    }
    return distance;
}

static inline box_node get_box_node(const rt_kernel_window *window, int level, int64_t index)
{
    const rt_points *points = window->points;
    if (index >= rt_count_level_nodes(points, level))
        return (box_node){level, index, NAN};
    return (box_node){
        level, index,
        compute_box_distance(&window->geometry, rt_get_node_box(points, level, index), false)};
}

static void set_chunk_rows(rt_kernel_window *window, int64_t begin, int64_t row_count)
{
    const rt_points *points = window->points;
    rt_kernel_chunk *chunk = &window->chunk;
    chunk->row_count = row_count;
    chunk->stride = points->stride;
    chunk->x = points->x + begin;
    chunk->origin = 0;
    chunk->weight = points->weight ? points->weight + begin : nullptr;
    chunk->summary = nullptr;
}

/* Sets `results` to `value` for the chunk's rows in the sampling unit of `excluded_position`. */
static void overwrite_excluded_rows(const rt_kernel_window *window, int64_t begin, double *results,
                                    double value)
{
    const int32_t *unit = window->points->unit;
    int64_t excluded = window->excluded_position, row_count = window->chunk.row_count;
    if (excluded != RT_NO_POSITION && unit) {
        int32_t excluded_unit = unit[excluded];
        for (int64_t i = 0; i < row_count; i++)
            results[i] = unit[begin + i] == excluded_unit ? value : results[i];
    } else if (excluded >= begin && excluded < begin + row_count) {
        results[excluded - begin] = value;
    }
}

/* Writes the distances of the rows of `leaf` to chunk.kernel, and returns their count. */
static int64_t compute_leaf_distances(rt_kernel_window *window, int64_t leaf)
{
    int64_t begin = leaf * RT_LEAF_ROWS;
    set_chunk_rows(window, begin, rt_min(RT_LEAF_ROWS, window->points->row_count - begin));
    window->loops->compute_distances(&window->geometry, &window->chunk);
    overwrite_excluded_rows(window, begin, window->chunk.kernel, INFINITY);
    return window->chunk.row_count;
}

static void search_leaf(rt_kernel_window *window, int64_t leaf, int64_t neighbour_count)
{
    int64_t row_count = compute_leaf_distances(window, leaf);
    double *best = window->distances, *distance = window->chunk.kernel, bounds[2];
    window->loops->find_min_max(distance, row_count, bounds);
    double max_candidate = neighbour_count == 1 ? bounds[0] : INFINITY;
    for (int64_t i = 0; i < row_count && bounds[0] < best[neighbour_count - 1]; i++) {
        if (distance[i] > max_candidate || !(distance[i] < best[neighbour_count - 1]))
            continue;
        int64_t rank = neighbour_count - 1;
        for (; rank > 0 && best[rank - 1] > distance[i]; rank--)
            best[rank] = best[rank - 1];
        best[rank] = distance[i];
        if (rank == 0)
            window->anchor = leaf * RT_LEAF_ROWS + i;
    }
}

/* Sets window->anchor, and returns the distance of the `neighbour_count`-th nearest row, or of the
 * farthest if there are fewer. */
static double find_nearest_rows(rt_kernel_window *window, int64_t neighbour_count)
{
    double *best = window->distances;
    for (int64_t i = 0; i < neighbour_count; i++)
        best[i] = INFINITY;
    window->anchor = RT_NO_POSITION;
    box_node stack[STACK_CAPACITY];
    stack[0] = get_box_node(window, window->points->level_count - 1, 0);
    for (int depth = 1; depth > 0;) {
        box_node current = stack[--depth];
        if (!(current.min_distance < best[neighbour_count - 1]))
            continue;
        if (current.level == 0) {
            search_leaf(window, current.index, neighbour_count);
            continue;
        }
        box_node left = get_box_node(window, current.level - 1, 2 * current.index);
        box_node right = get_box_node(window, current.level - 1, 2 * current.index + 1);
        stack[depth++] = right.min_distance < left.min_distance ? left : right;
        stack[depth++] = right.min_distance < left.min_distance ? right : left;
    }
    while (neighbour_count > 1 && isinf(best[neighbour_count - 1]))
        neighbour_count--;
    return best[neighbour_count - 1];
}

static void set_bandwidths(rt_window_geometry *geometry, const double *bandwidth, double factor)
{
    for (int64_t j = 0; j < geometry->feature_count; j++) {
        geometry->bandwidth[j] = bandwidth[j] * factor < DBL_MAX ? bandwidth[j] * factor : DBL_MAX;
        geometry->inverse_bandwidth[j] = 1 / geometry->bandwidth[j];
    }
}

double rt_get_neighbour_distance(const rt_window_geometry *geometry)
{
    if (geometry->shape->metric == RT_METRIC_MAX)
        return 0.8;
    return (geometry->shape->metric == RT_METRIC_SUM ? 1.25 : 2) *
           (double)(geometry->feature_count + 1);
}

/* Clamps geometry.point to the bounding box of the data, and returns whether it was outside. */
static bool clamp_point(rt_kernel_window *window)
{
    const double *box = rt_points_get_box(window->points);
    double *point = window->geometry.point;
    bool moved = false;
    for (int64_t j = 0; j < window->geometry.feature_count; j++)
        if (window->geometry.feature_info[j].level_count == 0 &&
            (point[j] < box[2 * j] || point[j] > box[2 * j + 1])) {
            point[j] = point[j] < box[2 * j] ? box[2 * j] : box[2 * j + 1];
            moved = true;
        }
    return moved;
}

/* Sets window->anchor, and widens the bandwidths until they include `min_neighbours` rows. */
static void fit_bandwidths_to_neighbours(rt_kernel_window *window, const double *bandwidth)
{
    set_bandwidths(&window->geometry, bandwidth, 1);
    window->widened = false;
    find_nearest_rows(window, 1);
    if (window->min_neighbours == 0 || window->anchor == RT_NO_POSITION)
        return;
    /* The leaf of the anchor usually has enough rows, which avoids a k-nearest-neighbour search. */
    double neighbour_distance = rt_get_neighbour_distance(&window->geometry);
    int64_t neighbour_count = 0,
            row_count = compute_leaf_distances(window, window->anchor / RT_LEAF_ROWS);
    for (int64_t i = 0; i < row_count; i++)
        neighbour_count += window->chunk.kernel[i] <= neighbour_distance;
    if (neighbour_count >= window->min_neighbours)
        return;
    double factor = find_nearest_rows(window, window->min_neighbours) / neighbour_distance;
    if (window->geometry.shape->metric == RT_METRIC_SQUARES)
        factor = sqrt(factor);
    window->widened = factor > 1;
    if (window->widened)
        set_bandwidths(&window->geometry, bandwidth, factor);
}

bool rt_window_set_centre(rt_kernel_window *window, const double *point, const double *bandwidth,
                          int64_t excluded_position)
{
    const rt_points *points = window->points;
    rt_window_geometry *geometry = &window->geometry;
    bool compact = geometry->shape->metric == RT_METRIC_MAX;
    size_t size = (size_t)points->feature_count * sizeof *point;
    window->excluded_position = excluded_position;
    memcpy(geometry->point, point, size);
    /* Limits the widening of a compact window outside the data: the bandwidths of the nearest
     * boundary point must include a row. */
    if (compact && window->min_neighbours > 0 && clamp_point(window)) {
        fit_bandwidths_to_neighbours(window, bandwidth);
        memcpy(geometry->point, point, size);
        if (find_nearest_rows(window, 1) > 1)
            return false;
    }
    fit_bandwidths_to_neighbours(window, bandwidth);
    if (window->anchor == RT_NO_POSITION)
        return false;
    set_chunk_rows(window, window->anchor, 1);
    window->loops->compute_distances(geometry, &window->chunk);
    geometry->nearest_distance = window->chunk.kernel[0];
    for (int64_t j = 0; j < geometry->feature_count; j++) {
        double range = max_double(rt_points_get_range(points, j), DBL_MIN);
        geometry->anchor[j] = points->x[j * points->stride + window->anchor];
        geometry->inverse_scale[j] = max_double(geometry->inverse_bandwidth[j], 1 / range);
    }
    return !compact || geometry->nearest_distance <= 1;
}

/* Whether the kernel, times a low-degree polynomial, is within about 1e-10 of its interpolant over
 * a box in one feature. The error of interpolating exp(-a t) on [-1, 1] is about 2 (a / 2)^16 /
 * 16!. */
static bool is_smooth_on_box(const rt_window_geometry *geometry, const double *box,
                             double min_distance)
{
    double radius = (box[1] - box[0]) / 2 * geometry->inverse_bandwidth[0];
    double farthest_distance = compute_box_distance(geometry, box, true);
    switch (geometry->shape->id) {
    case RT_SHAPE_GAUSSIAN:
        return radius * (sqrt(farthest_distance) + 4) <= 3;
    case RT_SHAPE_LAPLACE:
        return min_distance > 0 && radius <= 1.5;
    case RT_SHAPE_INVERSE:
        return radius <= 0.25 * max_double(1, sqrt(min_distance));
    default:
        return radius <= 1 && farthest_distance < 1 &&
               (min_distance > 0 || geometry->shape->id != RT_SHAPE_TRIANGLE);
    }
}

static double compute_max_distance(const rt_kernel_window *window, rt_truncation truncation)
{
    const rt_window_geometry *geometry = &window->geometry;
    if (geometry->shape->decay == 0)
        return geometry->shape->metric == RT_METRIC_MAX ? 1 : INFINITY;
    double anchor_fraction =
        rt_get_weight(window->points->weight, window->anchor) / window->points->total_weight;
    /* 0.7 * ilogb approximates log, whose last bit would depend on the platform. */
    double log_weight_ratio = 23 - 0.7 * ilogb(max_double(anchor_fraction, DBL_MIN));
    if (truncation != RT_TRUNCATION_DEFAULT)
        log_weight_ratio = truncation == RT_TRUNCATION_COARSE ? 9.25 : 600;
    return geometry->nearest_distance + log_weight_ratio / geometry->shape->decay;
}

static void add_rows(rt_kernel_window *window, box_node current)
{
    int64_t size = (int64_t)RT_LEAF_ROWS << current.level, begin = current.index * size;
    int64_t row_count = rt_min(size, window->points->row_count - begin);
    rt_window_span *last =
        window->span_count > 0 ? &window->spans[window->span_count - 1] : nullptr;
    if (last && !last->summary && last->begin + last->row_count == begin)
        last->row_count += row_count;
    else
        window->spans[window->span_count++] = (rt_window_span){begin, row_count, nullptr, 0};
    window->span_row_count += row_count;
}

void rt_window_collect_spans(rt_kernel_window *window, rt_truncation truncation, bool use_summaries)
{
    const rt_points *points = window->points;
    const rt_window_geometry *geometry = &window->geometry;
    double max_distance = window->geometry.max_distance = compute_max_distance(window, truncation);
    int first_summary_level = use_summaries && window->excluded_position == RT_NO_POSITION
                                  ? points->summary_level
                                  : points->level_count;
    window->span_count = window->span_row_count = 0;
    box_node stack[STACK_CAPACITY];
    stack[0] = get_box_node(window, points->level_count - 1, 0);
    for (int depth = 1; depth > 0;) {
        box_node current = stack[--depth];
        if (!(current.min_distance <= max_distance))
            continue;
        const double *box = rt_get_node_box(points, current.level, current.index);
        bool may_summarise_below =
            first_summary_level < points->level_count && current.level > first_summary_level;
        if (current.level >= first_summary_level &&
            (box[0] == box[1] || (truncation != RT_TRUNCATION_MINIMAL &&
                                  is_smooth_on_box(geometry, box, current.min_distance)))) {
            window->spans[window->span_count++] =
                (rt_window_span){0, RT_CHEBYSHEV_NODES,
                                 rt_get_node_summary(points, current.level, current.index), box[0]};
        } else if (current.level == 0 ||
                   (!may_summarise_below && current.min_distance <= max_distance / 16 &&
                    compute_box_distance(geometry, box, true) <= max_distance)) {
            add_rows(window, current);
        } else {
            stack[depth++] = get_box_node(window, current.level - 1, 2 * current.index + 1);
            stack[depth++] = get_box_node(window, current.level - 1, 2 * current.index);
        }
    }
}

bool rt_window_next_chunk(rt_kernel_window *window, rt_window_cursor *cursor, int64_t outcome)
{
    if (cursor->span == window->span_count)
        return false;
    const rt_window_span *span = &window->spans[cursor->span];
    rt_kernel_chunk *chunk = &window->chunk;
    cursor->position = span->begin + cursor->offset;
    set_chunk_rows(window, cursor->position,
                   rt_min(RT_CHUNK_ROWS, span->row_count - cursor->offset));
    chunk->y = nullptr;
    if (span->summary) {
        chunk->x = chunk->summary = span->summary;
        chunk->origin = span->origin;
        chunk->weight = span->summary + (int64_t)RT_SUMMARY_W * RT_CHEBYSHEV_NODES;
        if (outcome >= 0)
            chunk->y = span->summary + rt_get_summary_size(outcome);
    } else if (outcome >= 0) {
        chunk->y = window->points->y + outcome * window->points->stride + cursor->position;
    }
    window->loops->compute_weights(&window->geometry, chunk);
    overwrite_excluded_rows(window, cursor->position, chunk->kernel, 0);
    overwrite_excluded_rows(window, cursor->position, chunk->kernel_weight, 0);
    cursor->offset += chunk->row_count;
    if (cursor->offset == span->row_count) {
        cursor->span++;
        cursor->offset = 0;
    }
    return true;
}

double rt_shape_evaluate_relative(const rt_kernel_shape *shape, double u)
{
    double zero = 0, one = 1, x[RT_SUM_LANES] = {u}, kernel[RT_SUM_LANES],
           kernel_weight[RT_SUM_LANES];
    rt_feature_info numeric = {};
    rt_window_geometry geometry = {shape, 1, &numeric, &zero, &one, &one, .max_distance = 600};
    rt_kernel_loops_portable.compute_weights(
        &geometry, &(rt_kernel_chunk){
                       .row_count = 1, .x = x, .kernel = kernel, .kernel_weight = kernel_weight});
    return kernel[0];
}
