/* The spatial order of a kernel's rows: a k-d tree, or buckets for a large sample of one feature.
 */
#include <float.h>

#include "base/parallel.h"
#include "base/sort.h"
#include "estimators/kernel/points.h"

static constexpr int BUCKET_COUNT = 1024;
static constexpr int PROBE_COUNT = 1024;
static constexpr int MIN_BUCKETED_ROWS = 1 << 17;
static constexpr int MAX_UNSORTED_ROWS = 4096;
static constexpr int MAX_PASSES = 4;

static bool is_bucketed(int64_t row_count, int64_t feature_count)
{
    return feature_count == 1 && row_count >= MIN_BUCKETED_ROWS;
}

static int64_t count_columns(const rt_point_source *source)
{
    return source->x.cols + source->y.cols + (source->weight != nullptr);
}

/* One column of the source, and its array in rt_points. */
typedef struct column_copy {
    rtree_matrix source;
    int64_t index;
    double *target;
} column_copy;

/* Columns are numbered through the features, the outcomes and the weight. */
static column_copy get_column(const rt_point_source *source, const rt_points *points, int64_t index)
{
    if (index < source->x.cols)
        return (column_copy){source->x, index, points->x + index * points->stride};
    index -= source->x.cols;
    if (source->weight && index == source->y.cols)
        return (column_copy){rt_matrix_wrap(source->weight, source->x.rows, 1), 0, points->weight};
    return (column_copy){source->y, index, points->y + index * points->stride};
}

/* Copies the values of the rows at the positions [begin, end). */
static void gather_rows(const rt_point_source *source, const rt_points *points, int64_t begin,
                        int64_t end)
{
    for (int64_t j = 0; j < count_columns(source); j++) {
        const column_copy column = get_column(source, points, j);
        for (int64_t i = begin; i < end; i++)
            column.target[i] = rt_matrix_get(&column.source, points->row[i], column.index);
    }
}

/* Copies the values of each row to the next position of its bucket, from bucket_begins. Reading
 * the source in order is several times faster than gather_rows. */
static void scatter_rows(const rt_point_source source, const rt_points *points,
                         const uint16_t *bucket, const int32_t *bucket_begins)
{
    for (int64_t j = 0; j < count_columns(&source); j++) {
        const column_copy column = get_column(&source, points, j);
        double *next[BUCKET_COUNT];
        for (int b = 0; b < BUCKET_COUNT; b++)
            next[b] = column.target + bucket_begins[b];
        for (int64_t i = 0; i < source.row_count; i++) {
            double *target = next[bucket[i]]++;
            *target = rt_matrix_get(&column.source, rt_source_get_row(&source, i), column.index);
            __builtin_prefetch(target + RT_SUM_LANES, 1); /* within the padding of the array */
        }
    }
}

/* `items` has a capacity of 2 * row_count. */
static void sort_rows(const rtree_matrix x, int64_t feature, int32_t *row_indices,
                      int64_t row_count, rt_sort_item *items)
{
    for (int64_t i = 0; i < row_count; i++)
        items[i] = (rt_sort_item){rt_get_sort_key(rt_matrix_get(&x, row_indices[i], feature)),
                                  row_indices[i]};
    rt_sort_items(items, items + row_count, row_count);
    for (int64_t i = 0; i < row_count; i++)
        row_indices[i] = items[i].index;
}

/* Returns the feature with the largest range / scale on SAMPLE_ROWS rows, which rarely include an
 * outlier. */
static int64_t find_widest_feature(const rt_point_source *source, const double *scale,
                                   const int32_t *row_indices, int64_t row_count)
{
    constexpr int SAMPLE_ROWS = 32;
    int64_t widest = 0;
    double max_width = 0;
    for (int64_t j = 0; j < source->x.cols; j++) {
        double low = INFINITY, high = -INFINITY;
        for (int64_t i = 0; i < SAMPLE_ROWS; i++) {
            double value = rt_matrix_get(&source->x, row_indices[i * row_count / SAMPLE_ROWS], j);
            low = value < low ? value : low;
            high = value > high ? value : high;
        }
        double width =
            (source->feature_info[j].level_count > 0 ? high > low : high - low) / scale[j];
        if (width > max_width) {
            max_width = width;
            widest = j;
        }
    }
    return widest;
}

[[nodiscard]] static rtree_status order_as_tree(const rt_point_source *source, const double *scale,
                                                rt_execution execution, int32_t *order,
                                                rt_arena *scratch, rtree_error *err)
{
    int64_t row_count = source->row_count, root_size = RT_LEAF_ROWS;
    rt_sort_item *items = RT_NEW(scratch, rt_sort_item, 2 * row_count);
    if (!items)
        return rt_set_out_of_memory(err);
    for (int64_t i = 0; i < row_count; i++)
        order[i] = (int32_t)rt_source_get_row(source, i);
    if (source->x.cols == 1) {
        sort_rows(source->x, 0, order, row_count, items);
        return RTREE_OK;
    }
    while (root_size < row_count)
        root_size *= 2;
    for (int64_t size = root_size; size > RT_LEAF_ROWS; size /= 2) {
        RT_TRY(rt_report_progress(execution, "indexing", root_size - size, root_size, err));
        for (int64_t begin = 0; begin + size / 2 < row_count; begin += size) {
            int64_t length = rt_min(size, row_count - begin);
            sort_rows(source->x, find_widest_feature(source, scale, order + begin, length),
                      order + begin, length, items);
        }
    }
    return RTREE_OK;
}

/* Counts the rows of each bucket into next[bucket + 1]. The two end buckets take the tails. */
static void assign_buckets(const rt_point_source source, double low, double high, uint16_t *bucket,
                           int32_t *next)
{
    double buckets_per_unit = fmin((BUCKET_COUNT - 2) / (high - low), DBL_MAX);
    for (int64_t i = 0; i < source.row_count; i++) {
        double scaled_x =
            (rt_matrix_get(&source.x, rt_source_get_row(&source, i), 0) - low) * buckets_per_unit +
            1;
        scaled_x = scaled_x > 0 ? scaled_x : 0;
        bucket[i] = (uint16_t)(scaled_x < BUCKET_COUNT - 1 ? scaled_x : BUCKET_COUNT - 1);
        next[bucket[i] + 1]++;
    }
}

/* Writes the row indices of `source` to `order`, which may alias them, grouped by bucket. `next`
 * must be all 0 on entry, and holds the end of each bucket on return. Unless `points` is nullptr,
 * also copies the rows' values to it. */
[[nodiscard]] static rtree_status distribute_to_buckets(rt_point_source source, int32_t *order,
                                                        int32_t *next, const rt_points *points,
                                                        rtree_error *err)
{
    rt_arena scratch = {};
    uint16_t *bucket = RT_NEW(&scratch, uint16_t, source.row_count);
    rt_sort_item *items = RT_NEW(&scratch, rt_sort_item, (int64_t)2 * PROBE_COUNT);
    if (source.row_indices == order)
        source.row_indices = RT_NEW_COPY(&scratch, int32_t, order, source.row_count);
    bool failed = scratch.failed;
    if (!failed) {
        for (int64_t i = 0; i < PROBE_COUNT; i++)
            order[i] = (int32_t)rt_source_get_row(
                &source, rt_get_stratified_index(i, PROBE_COUNT, source.row_count));
        sort_rows(source.x, 0, order, PROBE_COUNT, items);
        assign_buckets(source, rt_matrix_get(&source.x, order[2], 0),
                       rt_matrix_get(&source.x, order[PROBE_COUNT - 3], 0), bucket, next);
        for (int b = 1; b <= BUCKET_COUNT; b++)
            next[b] += next[b - 1];
        if (points)
            scatter_rows(source, points, bucket, next);
        for (int64_t i = 0; i < source.row_count; i++) {
            int32_t position = next[bucket[i]]++;
            order[position] = (int32_t)rt_source_get_row(&source, i);
            __builtin_prefetch(order + rt_min(position + 16, source.row_count), 1);
        }
    }
    rt_arena_free(&scratch);
    return failed ? rt_set_out_of_memory(err) : RTREE_OK;
}

static bool are_tied(const rtree_matrix x, const int32_t *row_indices, int64_t row_count)
{
    for (int64_t i = 1; i < row_count; i++)
        if (rt_matrix_get(&x, row_indices[i], 0) != rt_matrix_get(&x, row_indices[0], 0))
            return false;
    return true;
}

[[nodiscard]] static rtree_status sort_bucket(const rtree_matrix x, int32_t *row_indices,
                                              int64_t row_count, rtree_error *err)
{
    rt_arena scratch = {};
    rt_sort_item *items = RT_NEW(&scratch, rt_sort_item, 2 * row_count);
    if (!items)
        return rt_set_out_of_memory(err);
    sort_rows(x, 0, row_indices, row_count, items);
    rt_arena_free(&scratch);
    return RTREE_OK;
}

/* An interior bucket of at most MAX_UNSORTED_ROWS rows stays unsorted, so typical data need two
 * passes. A bucket with over 1/16 of the rows is distributed again, to a depth of `max_passes`,
 * which bounds the memory for sorting. `points` is nullptr in those further passes. */
/* NOLINTNEXTLINE(misc-no-recursion) */
[[nodiscard]] static rtree_status order_by_buckets(rt_point_source source, int32_t *order,
                                                   int max_passes, const rt_points *points,
                                                   rtree_error *err)
{
    int32_t next[BUCKET_COUNT + 1] = {};
    RT_TRY(distribute_to_buckets(source, order, next, points, err));
    for (int32_t b = 0, begin = 0; b < BUCKET_COUNT; begin = next[b++]) {
        int32_t *row_indices = order + begin;
        source.row_indices = row_indices;
        source.row_count = next[b] - begin;
        if ((b > 0 && b < BUCKET_COUNT - 1 && source.row_count <= MAX_UNSORTED_ROWS) ||
            are_tied(source.x, row_indices, source.row_count))
            continue;
        RT_TRY(max_passes > 1 && source.row_count > source.x.rows / 16
                   ? order_by_buckets(source, row_indices, max_passes - 1, nullptr, err)
                   : sort_bucket(source.x, row_indices, source.row_count, err));
        if (points)
            gather_rows(&source, points, begin, next[b]);
    }
    return RTREE_OK;
}

rtree_status rt_order_rows(const rt_point_source *source, const double *scale,
                           rt_execution execution, rt_points *points, rtree_error *err)
{
    RT_TRY(rt_report_progress(execution, "indexing", 0, 1, err));
    if (is_bucketed(source->row_count, source->x.cols))
        return order_by_buckets(*source, points->row, MAX_PASSES, points, err);
    rt_arena scratch = {};
    rtree_status status = order_as_tree(source, scale, execution, points->row, &scratch, err);
    rt_arena_free(&scratch);
    if (status == RTREE_OK)
        gather_rows(source, points, 0, source->row_count);
    return status;
}

int64_t rt_estimate_order_memory(int64_t row_count, int64_t feature_count)
{
    return row_count *
           (is_bucketed(row_count, feature_count) ? 3 : 2 * (int64_t)sizeof(rt_sort_item));
}
