/* Serialisation of a kernel. The row order is stored, so sums are bit-identical after loading. */
#include "estimators/kernel/kernel.h"

static void write_columns(rtree_buffer *out, const rt_points *points, const double *values,
                          int64_t column_count)
{
    for (int64_t j = 0; j < column_count; j++)
        rt_write_doubles(out, values + j * points->stride, points->row_count);
}

static void write_kernel(const void *model, rtree_buffer *out)
{
    const rtree_kernel *kernel = model;
    const rt_points *points = &kernel->points;
    rt_write_options(out, kernel->options);
    rt_write_schema(out, &kernel->schema);
    rt_write_count(out, kernel->row_count);
    rt_write_count(out, kernel->degree);
    rt_write_count(out, kernel->score.type != nullptr);
    if (kernel->score.type)
        rt_write_score(out, &kernel->score);
    rt_write_doubles(out, kernel->bandwidth, points->feature_count);
    rt_write_count(out, kernel->knots.count);
    rt_write_doubles(out, kernel->knots.x, kernel->knots.count);
    rt_write_doubles(out, kernel->knots.bandwidth, kernel->knots.count);
    rt_write_count(out, points->row_count);
    rt_write_count(out, points->weight != nullptr);
    rt_write_count(out, points->unit != nullptr);
    write_columns(out, points, points->x, points->feature_count);
    write_columns(out, points, points->y, points->outcome_count);
    write_columns(out, points, points->weight, points->weight != nullptr);
    rt_write_doubles(out, points->y_centre, points->outcome_count);
    rt_write_doubles(out, points->y_scale, points->outcome_count);
    rt_write_ints(out, points->row, points->row_count);
    if (points->unit)
        rt_write_ints(out, points->unit, points->row_count);
}

/* Reads `count` doubles, which must be finite and at least `min_value`. */
static void read_finite_doubles(rt_reader *in, double *values, int64_t count, double min_value,
                                const char *description)
{
    bool valid = true;
    for (int64_t i = 0; i < count; i++) {
        values[i] = rt_read_double(in);
        valid &= isfinite(values[i]) && values[i] >= min_value;
    }
    rt_reader_require(in, valid, description);
}

static double *read_finite_array(rt_reader *in, int64_t count, double min_value,
                                 const char *description)
{
    double *values = rt_reader_allocate(in, count, sizeof *values, sizeof *values, description);
    if (values)
        read_finite_doubles(in, values, count, min_value, description);
    return values;
}

static void read_knots(rt_reader *in, rtree_kernel *kernel)
{
    rt_bandwidth_knots *knots = &kernel->knots;
    knots->count =
        rt_read_count(in, 0, kernel->schema.feature_count == 1 ? RT_MAX_ROWS : 0, "the knots");
    knots->x = read_finite_array(in, knots->count, -INFINITY, "the knots");
    knots->bandwidth = read_finite_array(in, knots->count, RT_MIN_BANDWIDTH, "the knot bandwidths");
    for (int64_t k = 1; knots->x && k < knots->count; k++)
        rt_reader_require(in, knots->x[k - 1] < knots->x[k], "the order of the knots");
}

static void require_distinct_rows(rt_reader *in, const rt_points *points)
{
    rt_arena scratch = {};
    rt_sort_item *items = RT_NEW(&scratch, rt_sort_item, 2 * points->row_count);
    if (!items) {
        in->status = rt_set_out_of_memory(in->err);
        return;
    }
    for (int64_t i = 0; i < points->row_count; i++)
        items[i] = (rt_sort_item){(uint64_t)points->row[i], 0};
    rt_sort_items(items, items + points->row_count, points->row_count);
    for (int64_t i = 1; i < points->row_count; i++)
        rt_reader_require(in, items[i - 1].key < items[i].key, "the row indices");
    rt_arena_free(&scratch);
}

static void read_points(rt_reader *in, rtree_kernel *kernel)
{
    rt_points *points = &kernel->points;
    points->feature_count = kernel->schema.feature_count;
    points->feature_info = kernel->schema.features;
    points->outcome_count =
        kernel->score.type && !rt_kernel_uses_score(kernel) ? kernel->score.output_count : 0;
    int64_t count = points->row_count = rt_read_count(in, 1, kernel->row_count, "the row count");
    bool weighted = rt_read_count(in, 0, 1, "the weights"),
         clustered = rt_read_count(in, 0, 1, "the clusters");
    if (!rt_reader_require(
            in, count * (points->feature_count + points->outcome_count) <= (in->end - in->next) / 8,
            "the row count"))
        return;
    rt_points_allocate(points, weighted, in->arena);
    if (in->arena->failed) {
        in->status = rt_set_out_of_memory(in->err);
        return;
    }
    for (int64_t j = 0; j < points->feature_count; j++)
        read_finite_doubles(in, points->x + j * points->stride, count, -INFINITY, "the features");
    for (int64_t k = 0; k < points->outcome_count; k++)
        read_finite_doubles(in, points->y + k * points->stride, count, -INFINITY, "the outcomes");
    read_finite_doubles(in, points->weight, weighted ? count : 0, 0, "the weights");
    read_finite_doubles(in, points->y_centre, points->outcome_count, -INFINITY,
                        "the outcome centres");
    read_finite_doubles(in, points->y_scale, points->outcome_count, DBL_MIN, "the outcome scales");
    int32_t max_row_index = (int32_t)kernel->row_count - 1;
    points->row = rt_read_ints(in, count, 0, max_row_index, "the row indices");
    points->unit = clustered ? rt_read_ints(in, count, 0, max_row_index, "the clusters") : nullptr;
    if (in->status == RTREE_OK)
        require_distinct_rows(in, points);
    if (in->status == RTREE_OK)
        in->status = rt_points_build_index(points, in->arena, in->err);
}

static void *read_kernel(rt_reader *in)
{
    rtree_kernel *kernel = rt_reader_allocate(in, 1, sizeof *kernel, 1, "the kernel");
    if (!kernel)
        return nullptr;
    kernel->options = rt_read_options(in);
    kernel->schema = rt_read_schema(in);
    int64_t feature_count = kernel->schema.feature_count;
    rt_reader_require(in, feature_count >= 1 && feature_count <= RT_KERNEL_MAX_FEATURES,
                      "the feature count");
    kernel->row_count = rt_read_count(in, 1, RT_MAX_ROWS, "the row count");
    kernel->degree = rt_read_count(in, 0, 2, "the degree");
    if (rt_read_count(in, 0, 1, "the score"))
        rt_read_score(in, kernel->options, &kernel->score);
    const rt_score *score = &kernel->score;
    rt_reader_require(in,
                      !rt_kernel_uses_score(kernel) ||
                          (score->values && score->row_count == kernel->row_count),
                      "the row count of the score");
    rt_reader_require(in,
                      kernel->degree == 0 || (score->type && score->type->supports_polynomial &&
                                              !rt_parse_kernel_params(kernel->options).balance),
                      "the degree");
    kernel->bandwidth = read_finite_array(in, feature_count, RT_MIN_BANDWIDTH, "the bandwidths");
    read_knots(in, kernel);
    if (in->status == RTREE_OK)
        read_points(in, kernel);
    return kernel;
}

static const rt_codec codec = {RT_KIND_KERNEL, write_kernel, read_kernel};

rtree_status rtree_kernel_save(const rtree_kernel *kernel, const char *path, rtree_error *err)
{
    RT_BEGIN_CALL();
    return rt_save_file(&codec, kernel, path, err);
}

rtree_status rtree_kernel_save_buffer(const rtree_kernel *kernel, rtree_buffer **out,
                                      rtree_error *err)
{
    RT_BEGIN_CALL();
    return rt_save_buffer(&codec, kernel, out, err);
}

rtree_status rtree_kernel_load(const char *path, rtree_kernel **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    void *model = nullptr;
    RT_TRY(rt_load_file(&codec, path, &model, err));
    *out = model;
    return RTREE_OK;
}

rtree_status rtree_kernel_load_buffer(const void *bytes, int64_t size, rtree_kernel **out,
                                      rtree_error *err)
{
    RT_BEGIN_OUT(out);
    void *model = nullptr;
    RT_TRY(rt_load_buffer(&codec, bytes, size, &model, err));
    *out = model;
    return RTREE_OK;
}
