#include "summary/summary.h"

#include <stdarg.h>
#include <string.h>

#include "base/buffer.h"
#include "forest/forest.h"
#include "math/distributions.h"

static constexpr int MAX_EXTRA_COLUMNS = 2;

rtree_status rt_summary_open(rt_summary *summary, const rtree_forest *forest,
                             const rtree_data *data, rt_data_kind kind,
                             const rtree_options *options, rtree_error *err)
{
    *summary = (rt_summary){.forest = forest, .data = data, .err = err};
    summary->options = rt_options_overlay(forest ? rtree_forest_options(forest) : nullptr, options);
    summary->params = rt_parse_summary_params(&summary->options, options);
    RT_REQUIRE(data);
    bool is_training_data = forest && kind == RT_TRAINING_DATA;
    if (is_training_data)
        RT_TRY(rt_forest_get_training_sample(forest, data, &summary->arena, &summary->sample, err));
    rt_sample sample = summary->sample;
    rtree_data *view = RT_NEW_COPY(&summary->arena, rtree_data, data, 1);
    if (!view)
        return rt_set_out_of_memory(err);
    if (!summary->params.has_duplicate_override)
        view->duplicates = sample.duplicates;
    if (!view->duplicates.is_resolved || summary->params.has_sampling_override)
        RT_TRY(rt_sample_create(view, &summary->options, &summary->arena, &sample, err));
    view->duplicates = sample.duplicates;
    summary->data = view;
    summary->rows =
        (rt_row_set){sample.active_row_count, sample.unit_rows, sample.unit_of_row, sample.weight};
    const double *subset = data->roles[RT_ROLE_SUBSET].values;
    if (!subset)
        return RTREE_OK;
    int32_t *row_indices = RT_NEW(&summary->arena, int32_t, sample.active_row_count);
    if (!row_indices)
        return rt_set_out_of_memory(err);
    int64_t row_count = 0;
    for (int64_t i = 0; i < sample.active_row_count; i++)
        if (subset[sample.unit_rows[i]] != 0)
            row_indices[row_count++] = sample.unit_rows[i];
    summary->rows.row_indices = row_indices;
    summary->rows.row_count = row_count;
    return row_count > 0
               ? RTREE_OK
               : rt_set_error(err, RTREE_INVALID_DATA, "subset has no row of positive weight");
}

rtree_status rt_summary_close(rt_summary *summary, rtree_status status, rtree_table **first_table,
                              rtree_table **second_table)
{
    rt_arena_free(&summary->arena);
    if (status == RTREE_OK) {
        rt_set_message(summary->err, "%s", summary->warnings.message);
        return status;
    }
    rtree_table **tables[] = {first_table, second_table};
    for (int i = 0; i < 2; i++)
        if (tables[i]) {
            rtree_table_free(*tables[i]);
            *tables[i] = nullptr;
        }
    return status;
}

void rt_summary_add_warning(rt_summary *summary, const char *format, ...)
{
    rtree_error warning, previous = summary->warnings;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(warning.message, sizeof warning.message, format, arguments);
    va_end(arguments);
    if (!strstr(previous.message, warning.message))
        rt_set_message(&summary->warnings, "%s%s%s", previous.message,
                       previous.message[0] ? ". " : "", warning.message);
}

void rt_summary_warn_undefined_std_errors(rt_summary *summary)
{
    rt_summary_add_warning(summary, "too few rows or clusters for standard errors");
}

rtree_status rt_summary_filter_finite(rt_summary *summary, const double *values,
                                      int64_t column_count, rt_row_set *rows)
{
    int32_t *row_indices = RT_NEW(&summary->arena, int32_t, rows->row_count);
    if (!row_indices)
        return rt_set_out_of_memory(summary->err);
    int64_t finite_count = 0;
    for (int64_t i = 0; i < rows->row_count; i++) {
        bool is_finite = true;
        for (int64_t k = 0; k < column_count; k++)
            is_finite &= isfinite(values[rows->row_indices[i] * column_count + k]) != 0;
        row_indices[finite_count] = rows->row_indices[i];
        finite_count += is_finite;
    }
    if (finite_count == 0)
        return rt_set_error(summary->err, RTREE_INVALID_DATA,
                            "no row has an out-of-bag estimate; use more trees or a smaller "
                            "sample_fraction");
    if (finite_count < rows->row_count)
        rt_summary_add_warning(summary,
                               "%" PRId64 " of %" PRId64
                               " rows have no out-of-bag estimate, and are excluded",
                               rows->row_count - finite_count, rows->row_count);
    rows->row_indices = row_indices;
    rows->row_count = finite_count;
    return RTREE_OK;
}

rtree_status rt_summary_check_matrix(const rt_summary *summary, const rtree_matrix *matrix,
                                     const char *name, int64_t max_column_count)
{
    RT_TRY(rt_matrix_check(matrix, name, summary->err));
    if (matrix->rows != summary->data->x.rows)
        return rt_set_error(summary->err, RTREE_INVALID_DATA,
                            "%s has %" PRId64 " rows, but x has %" PRId64, name, matrix->rows,
                            summary->data->x.rows);
    if (matrix->cols > max_column_count)
        return rt_set_error(summary->err, RTREE_INVALID_DATA,
                            "%s has %" PRId64 " columns, but the maximum is %" PRId64, name,
                            matrix->cols, max_column_count);
    return RTREE_OK;
}

rtree_status rt_summary_get_output(const rt_summary *summary, int64_t output_count, int64_t *output)
{
    *output = summary->params.output;
    if (*output < output_count)
        return RTREE_OK;
    return rt_set_error(summary->err, RTREE_INVALID_OPTION,
                        "output is %" PRId64 ", but must be from 0 to %" PRId64, *output,
                        output_count - 1);
}

rtree_status rt_summary_select_features(rt_summary *summary, int64_t feature_count,
                                        int32_t **feature_indices, int64_t *selected_count)
{
    return rt_parse_summary_features(&summary->options, feature_count, &summary->arena,
                                     feature_indices, selected_count, summary->err);
}

int64_t rt_row_set_count_units(const rt_row_set *rows)
{
    int64_t unit_count = 0;
    for (int64_t begin = 0; begin < rows->row_count; begin = rt_row_set_find_unit_end(rows, begin))
        unit_count++;
    return unit_count;
}

double rt_row_set_sum_weights(const rt_row_set *rows)
{
    if (!rows->weights)
        return (double)rows->row_count;
    double total = 0;
    for (int64_t i = 0; i < rows->row_count; i++)
        total += rt_row_set_get_weight(rows, i);
    return total;
}

double rt_row_set_compute_mean(const rt_row_set *rows, const double *values, int64_t stride)
{
    /* Subtracts the first value, so that the mean of a constant is exact. */
    double offset = values[rows->row_indices[0] * stride], sum = 0;
    for (int64_t i = 0; i < rows->row_count; i++)
        sum += rt_row_set_get_weight(rows, i) * (values[rows->row_indices[i] * stride] - offset);
    return offset + sum / rt_row_set_sum_weights(rows);
}

rtree_status rt_estimate_table_create(const rt_summary *summary, int64_t row_count,
                                      const char *const *extra_names, int extra_count,
                                      rtree_table **out)
{
    const char *names[RT_COLUMN_FIRST_EXTRA + MAX_EXTRA_COLUMNS] = {
        "estimate", "std_error", "statistic", "p_value", "lower", "upper"};
    for (int i = 0; i < extra_count; i++)
        names[RT_COLUMN_FIRST_EXTRA + i] = extra_names[i];
    return rt_table_create(row_count, RT_COLUMN_FIRST_EXTRA + extra_count, names, out,
                           summary->err);
}

double *rt_estimate_table_set_row(const rt_summary *summary, rtree_table *table, int64_t row,
                                  rt_estimate estimate)
{
    double *values = table->values + row * table->column_count;
    values[RT_COLUMN_ESTIMATE] = estimate.value;
    values[RT_COLUMN_STD_ERROR] = estimate.std_error;
    if (!(estimate.degrees_of_freedom > 0) || isnan(estimate.std_error))
        return values;
    double confidence = summary->params.confidence;
    double margin =
        rt_t_quantile((1 + confidence) / 2, estimate.degrees_of_freedom) * estimate.std_error;
    values[RT_COLUMN_STATISTIC] = estimate.value == 0 ? 0 : estimate.value / estimate.std_error;
    values[RT_COLUMN_P_VALUE] =
        2 * rt_t_cdf(-fabs(values[RT_COLUMN_STATISTIC]), estimate.degrees_of_freedom);
    values[RT_COLUMN_LOWER] = estimate.value - margin;
    values[RT_COLUMN_UPPER] = estimate.value + margin;
    return values;
}

rtree_status rt_set_row_name_from_buffer(rtree_table *table, int64_t row, rtree_buffer *name,
                                         rtree_error *err)
{
    rt_buffer_append(name, "", 1);
    rtree_status status = name->failed ? rt_set_out_of_memory(err)
                                       : rt_table_set_row_name(table, row, err, "%s", name->bytes);
    rt_buffer_clear(name);
    return status;
}

void rt_append_feature_name(const rtree_schema *schema, int64_t feature, rtree_buffer *name)
{
    if (schema->features[feature].name)
        rt_buffer_append_string(name, schema->features[feature].name);
    else
        rt_buffer_append_format(name, "x%" PRId64, feature);
}
