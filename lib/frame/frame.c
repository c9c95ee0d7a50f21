#include "frame/frame.h"

#include <math.h>
#include <string.h>

#include "data/value_text.h"

rtree_frame *rt_frame_create(int64_t row_count, int64_t column_count)
{
    rt_arena arena = {};
    rtree_frame *frame = RT_NEW(&arena, rtree_frame, 1);
    double *values = RT_NEW(&arena, double, row_count *column_count);
    rt_feature_info *features = RT_NEW(&arena, rt_feature_info, column_count);
    rt_frame_column *columns = RT_NEW(&arena, rt_frame_column, column_count);
    int32_t *named_columns = RT_NEW(&arena, int32_t, column_count);
    if (arena.failed) {
        rt_arena_free(&arena);
        return nullptr;
    }
    for (int64_t j = 0; j < column_count; j++) {
        features[j] = (rt_feature_info){.kind = RTREE_COLUMN_NUMERIC};
        columns[j] = (rt_frame_column){values + j * row_count, .value_kind = RTREE_COLUMN_NUMERIC};
    }
    *frame = (rtree_frame){.matrix = {values, row_count, column_count, 1, row_count, RTREE_FLOAT64},
                           .schema = {.feature_count = column_count, .features = features},
                           .columns = columns,
                           .named_columns = named_columns,
                           .arena = arena};
    return frame;
}

rtree_status rt_frame_set_name(rtree_frame *frame, int64_t column, const char *name,
                               rtree_error *err)
{
    int32_t name_count = frame->column_names.count;
    int32_t code = rt_name_index_insert(&frame->column_names, name, (int64_t)strlen(name));
    if (code < 0)
        return rt_set_out_of_memory(err);
    if (code < name_count)
        return rt_set_error(err, RTREE_INVALID_DATA, "two columns have the name %s",
                            rt_format_identifier(name, column).text);
    frame->named_columns[code] = (int32_t)column;
    frame->schema.features[column].name = frame->column_names.names[code];
    return RTREE_OK;
}

rtree_status rt_frame_find_column(const rtree_frame *frame, const char *name, int64_t *column,
                                  rtree_error *err)
{
    RT_REQUIRE(name);
    int32_t code = rt_name_index_find(&frame->column_names, name, (int64_t)strlen(name));
    if (code < 0)
        return rt_set_error(err, RTREE_INVALID_DATA, "frame has no column %s",
                            rt_format_identifier(name, 0).text);
    *column = frame->named_columns[code];
    return RTREE_OK;
}

rtree_status rt_frame_finish(rtree_frame *frame, rtree_status status, rtree_frame **out)
{
    if (status == RTREE_OK)
        *out = frame;
    else
        rtree_frame_free(frame);
    return status;
}

rtree_status rt_frame_read_numbers(const rtree_frame *frame, int64_t column, double *output,
                                   int64_t stride, rtree_error *err)
{
    const rt_feature_info *feature = &frame->schema.features[column];
    const rt_frame_column source = frame->columns[column];
    if (rt_feature_count_levels(feature) > 0 && !source.level_values)
        return rt_set_error(
            err, RTREE_INVALID_DATA, "column %s must be numeric, but has %s",
            rt_schema_identify_feature(&frame->schema, column).text,
            rt_format_identifier(rtree_schema_level_name(&frame->schema, column, 0), 0).text);
    for (int64_t row = 0; row < frame->matrix.rows; row++) {
        double value = source.values[row];
        output[row * stride] =
            source.level_values && !isnan(value) ? source.level_values[(int32_t)value] : value;
    }
    return RTREE_OK;
}

rtree_status rt_frame_require_exact(const rtree_frame *frame, int64_t column, rtree_error *err)
{
    if (!frame->columns[column].is_rounded)
        return RTREE_OK;
    return rt_set_error(err, RTREE_INVALID_DATA,
                        "column %s has integers of 2^53 or more; dictionary-encode it to use them "
                        "as identifiers",
                        rt_schema_identify_feature(&frame->schema, column).text);
}

void rt_format_level_name(rtree_buffer *name, rtree_column_kind kind, double value)
{
    name->size = 0;
    if (kind == RTREE_COLUMN_NUMERIC && value == floor(value) && fabs(value) < 0x1p63)
        rt_buffer_append_format(name, "%" PRId64, (int64_t)value);
    else
        rt_append_feature_value(name, kind, value, 0);
}

const rtree_matrix *rtree_frame_get_matrix(const rtree_frame *frame)
{
    return frame ? &frame->matrix : nullptr;
}

const rtree_schema *rtree_frame_get_schema(const rtree_frame *frame)
{
    return frame ? &frame->schema : nullptr;
}

rtree_label_type rtree_frame_get_level_type(const rtree_frame *frame, int64_t column)
{
    bool is_in_range = frame && column >= 0 && column < frame->matrix.cols;
    return is_in_range ? frame->columns[column].level_type : RTREE_LABEL_TEXT;
}

void rtree_frame_free(rtree_frame *frame)
{
    if (!frame)
        return;
    rt_arena_free(&frame->column_names.arena);
    rt_arena_free(&frame->arena);
}
