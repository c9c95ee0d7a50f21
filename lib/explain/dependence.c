/* Partial dependence (Friedman 2001). */
#include "base/buffer.h"
#include "base/sort.h"
#include "data/value_text.h"
#include "summary/summary.h"

/* The features and estimates of one prediction batch take about 2 MiB. */
static constexpr int BATCH_VALUE_COUNT = 1 << 18;
static constexpr int MIN_BATCH_ROWS = 256;
static constexpr int MAX_GRID_ROWS = 1 << 16;

/* Writes the default grid `values` of `feature`, and returns their count. They are its distinct
 * values if it is categorical or has at most `max_point_count` of them. Otherwise they are the
 * weighted quantiles at the midpoints of `max_point_count` equal intervals. */
static int64_t select_grid_values(const rt_summary *summary, int64_t feature,
                                  int64_t max_point_count, rt_sort_item *items, double *values)
{
    const rtree_matrix *x = &summary->data->x;
    int64_t value_count = 0, distinct_count = 0, point_count = 0;
    double total_weight = 0, cumulative_weight = 0;
    for (int64_t i = 0; i < summary->rows.row_count; i++) {
        double value = rt_matrix_get(x, summary->rows.row_indices[i], feature);
        if (!isnan(value)) {
            items[value_count++] =
                (rt_sort_item){rt_get_sort_key(value), summary->rows.row_indices[i]};
            total_weight += rt_row_set_get_weight(&summary->rows, i);
        }
    }
    rt_sort_items(items, items + value_count, value_count);
    for (int64_t i = 0; i < value_count; i++)
        distinct_count += i == 0 || items[i].key != items[i - 1].key;
    bool use_all_values = distinct_count <= max_point_count ||
                          rtree_schema_levels(rtree_forest_schema(summary->forest), feature) > 0;
    for (int64_t i = 0, previous_quantile = 0; i < value_count; i++) {
        double value = rt_matrix_get(x, items[i].index, feature);
        cumulative_weight += rt_get_weight(summary->rows.weights, items[i].index);
        int64_t quantile =
            (int64_t)(cumulative_weight / total_weight * (double)max_point_count + 0.5);
        if ((use_all_values || quantile > previous_quantile) &&
            (point_count == 0 || value != values[point_count - 1]))
            values[point_count++] = value;
        previous_quantile = quantile;
    }
    if (value_count == 0)
        values[point_count++] = NAN;
    return point_count;
}

/* Creates the Cartesian product of the features' grid values; the last feature varies fastest. */
[[nodiscard]] static rtree_status create_default_grid(rt_summary *summary,
                                                      const int32_t *feature_indices,
                                                      int64_t feature_count, rtree_matrix *grid)
{
    rt_sort_item *items = RT_NEW(&summary->arena, rt_sort_item, 2 * summary->rows.row_count);
    double *values = RT_NEW(&summary->arena, double, summary->rows.row_count);
    const double *points = nullptr;
    if (!items || !values)
        return rt_set_out_of_memory(summary->err);
    int64_t row_count = 1, max_point_count = summary->params.grid_point_count;
    for (int64_t j = 0; j < feature_count; j++) {
        int64_t point_count =
            select_grid_values(summary, feature_indices[j], max_point_count, items, values);
        if (row_count * point_count > MAX_GRID_ROWS)
            return rt_set_error(summary->err, RTREE_LIMIT_EXCEEDED,
                                "the default grid would have more than %d rows; reduce the options "
                                "columns or grid_points, or pass a grid",
                                MAX_GRID_ROWS);
        double *extended_points =
            RT_NEW(&summary->arena, double, row_count * point_count * (j + 1));
        if (!extended_points)
            return rt_set_out_of_memory(summary->err);
        for (int64_t row = 0; row < row_count * point_count; row++)
            for (int64_t k = 0; k <= j; k++)
                extended_points[row * (j + 1) + k] =
                    k < j ? points[row / point_count * j + k] : values[row % point_count];
        points = extended_points;
        row_count *= point_count;
    }
    *grid = rt_matrix_wrap(points, row_count, feature_count);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status create_table(rt_summary *summary, const int32_t *feature_indices,
                                               const rtree_matrix *grid, int64_t output_count,
                                               rtree_table **out)
{
    const char **names = RT_NEW(&summary->arena, const char *, grid->cols + output_count);
    bool failed = !names;
    for (int64_t j = 0; !failed && j < grid->cols + output_count; j++) {
        rtree_buffer name = {};
        if (j < grid->cols)
            rt_append_feature_name(rtree_forest_schema(summary->forest), feature_indices[j], &name);
        else if (output_count == 1)
            rt_buffer_append_string(&name, "estimate");
        else
            rt_buffer_append_format(&name, "estimate_%" PRId64, j - grid->cols);
        rt_buffer_append(&name, "", 1);
        names[j] = name.failed ? nullptr : rt_alloc_string(&summary->arena, name.bytes);
        failed = !names[j];
        rt_buffer_clear(&name);
    }
    if (failed)
        return rt_set_out_of_memory(summary->err);
    RT_TRY(rt_table_create(grid->rows, grid->cols + output_count, names, out, summary->err));
    for (int64_t row = 0; row < grid->rows; row++)
        for (int64_t j = 0; j < grid->cols + output_count; j++)
            (*out)->values[row * (*out)->column_count + j] =
                j < grid->cols ? rt_matrix_get(grid, row, j) : 0;
    return RTREE_OK;
}

/* Appends "name=value", with the name of a level or the text of a date. */
static void append_grid_value(const rtree_schema *schema, int64_t feature, double value,
                              rtree_buffer *name)
{
    rt_append_feature_name(schema, feature, name);
    rt_buffer_append_string(name, "=");
    bool is_code = value >= 0 && value < RT_MAX_LEVELS && value == floor(value);
    const char *level =
        is_code ? rtree_schema_level_name(schema, feature, (int64_t)value) : nullptr;
    if (level || isnan(value))
        rt_buffer_append_string(name, level ? level : "missing");
    else
        rt_append_feature_value(name, schema->features[feature].kind, value, 0);
}

/* Names each row by its grid point, if a selected feature has level names or is temporal. */
[[nodiscard]] static rtree_status set_row_names(rt_summary *summary, const int32_t *feature_indices,
                                                const rtree_matrix *grid, rtree_table *table)
{
    const rtree_schema *schema = rtree_forest_schema(summary->forest);
    bool has_text = false;
    for (int64_t j = 0; j < grid->cols; j++) {
        const rt_feature_info *feature = &schema->features[feature_indices[j]];
        has_text |= feature->level_names || feature->kind >= RTREE_COLUMN_DATETIME;
    }
    for (int64_t row = 0; has_text && row < grid->rows; row++) {
        rtree_buffer name = {};
        for (int64_t j = 0; j < grid->cols; j++) {
            rt_buffer_append_string(&name, j > 0 ? ", " : "");
            append_grid_value(schema, feature_indices[j], rt_matrix_get(grid, row, j), &name);
        }
        RT_TRY(rt_set_row_name_from_buffer(table, row, &name, summary->err));
    }
    return RTREE_OK;
}

/* Pair k combines grid row k / row_count with data row k % row_count. Pairs are predicted in
 * batches. */
typedef struct dependence_context {
    const int32_t *feature_indices;
    int64_t feature_count, output_count;
    double *x, *estimates; /* for one batch */
    double *weight_sums;   /* grid rows x outputs: total weight of the estimates that are not NaN */
    int64_t nan_count;
} dependence_context;

[[nodiscard]] static rtree_status accumulate_batch(rt_summary *summary, dependence_context *context,
                                                   int64_t first_pair, int64_t pair_count,
                                                   rtree_table *table)
{
    int64_t row_count = summary->rows.row_count, total_feature_count = summary->data->x.cols,
            output_count = context->output_count;
    for (int64_t k = 0; k < pair_count; k++) {
        const double *point = table->values + (first_pair + k) / row_count * table->column_count;
        rt_matrix_copy_rows(&summary->data->x,
                            summary->rows.row_indices[(first_pair + k) % row_count], 1,
                            context->x + k * total_feature_count);
        for (int64_t j = 0; j < context->feature_count; j++)
            context->x[k * total_feature_count + context->feature_indices[j]] = point[j];
    }
    rtree_matrix x = rt_matrix_wrap(context->x, pair_count, total_feature_count);
    RT_TRY(rtree_forest_predict(summary->forest, &x, &summary->options, context->estimates, nullptr,
                                pair_count * output_count, summary->err));
    for (int64_t k = 0; k < pair_count; k++) {
        int64_t point = (first_pair + k) / row_count;
        double weight = rt_row_set_get_weight(&summary->rows, (first_pair + k) % row_count);
        double *means = table->values + point * table->column_count + context->feature_count;
        for (int64_t j = 0; j < output_count; j++) {
            double estimate = context->estimates[k * output_count + j];
            context->nan_count += isnan(estimate) != 0;
            if (!isnan(estimate))
                means[j] += (estimate - means[j]) *
                            (weight / (context->weight_sums[point * output_count + j] += weight));
        }
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status
average_predictions(rt_summary *summary, dependence_context *context, rtree_table *table)
{
    int64_t pair_count = table->row_count * summary->rows.row_count,
            output_count = context->output_count;
    int64_t batch_size =
        rt_min(pair_count,
               rt_max(MIN_BATCH_ROWS, BATCH_VALUE_COUNT / (summary->data->x.cols + output_count)));
    context->x = RT_NEW(&summary->arena, double, batch_size * summary->data->x.cols);
    context->estimates = RT_NEW(&summary->arena, double, batch_size *output_count);
    context->weight_sums = RT_NEW_ZERO(&summary->arena, double, table->row_count *output_count);
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    for (int64_t first_pair = 0; first_pair < pair_count; first_pair += batch_size)
        RT_TRY(accumulate_batch(summary, context, first_pair,
                                rt_min(batch_size, pair_count - first_pair), table));
    for (int64_t i = 0; i < table->row_count * output_count; i++)
        if (context->weight_sums[i] == 0)
            table->values[i / output_count * table->column_count + context->feature_count +
                          i % output_count] = NAN;
    if (context->nan_count > 0)
        rt_summary_add_warning(summary,
                               "%" PRId64 " of %" PRId64 " predictions are NaN, and are excluded",
                               context->nan_count, pair_count * output_count);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status
compute_partial_dependence(rt_summary *summary, const rtree_matrix *grid, rtree_table **out)
{
    rtree_error *err = summary->err;
    int64_t total_feature_count = rtree_schema_columns(rtree_forest_schema(summary->forest));
    RT_TRY(rt_matrix_check_query(&summary->data->x, total_feature_count, err));
    dependence_context context = {};
    int32_t *feature_indices = nullptr;
    RT_TRY(rt_summary_select_features(summary, total_feature_count, &feature_indices,
                                      &context.feature_count));
    context.feature_indices = feature_indices;
    rtree_matrix default_grid;
    if (!grid)
        RT_TRY(create_default_grid(summary, feature_indices, context.feature_count, &default_grid));
    grid = grid ? grid : &default_grid;
    RT_TRY(rt_matrix_check(grid, "grid", err));
    if (grid->cols != context.feature_count)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "grid has %" PRId64 " columns, but the option columns selects %" PRId64,
                            grid->cols, context.feature_count);
    RT_TRY(
        rtree_forest_outputs_for(summary->forest, &summary->options, &context.output_count, err));
    RT_TRY(create_table(summary, feature_indices, grid, context.output_count, out));
    RT_TRY(set_row_names(summary, feature_indices, grid, *out));
    return average_predictions(summary, &context, *out);
}

rtree_status rtree_forest_partial_dependence(const rtree_forest *forest, const rtree_data *data,
                                             const rtree_matrix *grid, const rtree_options *options,
                                             rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(forest);
    rt_summary summary;
    rtree_status status = rt_summary_open(&summary, forest, data, RT_ANY_DATA, options, err);
    if (status == RTREE_OK)
        status = compute_partial_dependence(&summary, grid, out);
    return rt_summary_close(&summary, status, out, nullptr);
}
