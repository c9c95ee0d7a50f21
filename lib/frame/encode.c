/* Converts a frame to the columns and the level codes of a model. */
#include <math.h>
#include <string.h>

#include "frame/frame.h"

typedef struct level_matcher {
    rt_name_index index;
    double *codes; /* by code in `index`; they differ from it only if two names are equal */
    rtree_buffer name;
} level_matcher;

static bool index_names(level_matcher *matcher, const char *const *names, int64_t name_count)
{
    matcher->codes = RT_NEW(&matcher->index.arena, double, name_count);
    for (int64_t code = name_count - 1; code >= 0 && !matcher->index.arena.failed; code--) {
        char digits[24];
        (void)snprintf(digits, sizeof digits, "%" PRId64, code);
        const char *name = names ? names[code] : digits;
        int32_t entry = rt_name_index_insert(&matcher->index, name, (int64_t)strlen(name));
        if (entry >= 0)
            matcher->codes[entry] = (double)code;
    }
    return !matcher->index.arena.failed;
}

static double find_code(const level_matcher *matcher, const char *name, int64_t length)
{
    int32_t entry = rt_name_index_find(&matcher->index, name, length);
    return entry < 0 ? -1 : matcher->codes[entry];
}

static bool match_numbers(level_matcher *matcher, const rt_frame_column *source, int64_t row_count,
                          double *output)
{
    for (int64_t row = 0; row < row_count; row++) {
        output[row] = source->values[row];
        if (isnan(output[row]))
            continue;
        rt_format_level_name(&matcher->name, source->value_kind, output[row]);
        if (matcher->name.failed)
            return false;
        output[row] = find_code(matcher, matcher->name.bytes, matcher->name.size);
    }
    return true;
}

static bool match_names(level_matcher *matcher, const rtree_frame *frame, int64_t column,
                        double *output)
{
    const rt_feature_info *feature = &frame->schema.features[column];
    int32_t level_count = rt_feature_count_levels(feature);
    double *codes = RT_NEW(&matcher->index.arena, double, level_count);
    if (!codes)
        return false;
    for (int32_t level = 0; level < level_count; level++)
        codes[level] = find_code(matcher, feature->level_names[level],
                                 (int64_t)strlen(feature->level_names[level]));
    const double *values = frame->columns[column].values;
    for (int64_t row = 0; row < frame->matrix.rows; row++)
        output[row] = values[row] >= 0 ? codes[(int32_t)values[row]] : values[row];
    return true;
}

rtree_status rt_frame_match_levels(const rtree_frame *frame, int64_t column,
                                   const char *const *names, int64_t name_count, double *output,
                                   rtree_error *err)
{
    RT_TRY(rt_frame_require_exact(frame, column, err));
    level_matcher matcher = {};
    bool is_done =
        index_names(&matcher, names, name_count) &&
        (frame->schema.features[column].level_names
             ? match_names(&matcher, frame, column, output)
             : match_numbers(&matcher, &frame->columns[column], frame->matrix.rows, output));
    rt_arena_free(&matcher.index.arena);
    rt_buffer_clear(&matcher.name);
    return is_done ? RTREE_OK : rt_set_out_of_memory(err);
}

/* An unseen level keeps the code -1, which follows the larger child of a split. In an ordered
 * column it has no rank, and so is missing. */
[[nodiscard]] static rtree_status encode_levels(const rtree_frame *frame, int64_t column,
                                                const rt_feature_info *feature, double *output,
                                                rtree_error *err)
{
    RT_TRY(rt_frame_match_levels(frame, column, feature->level_names,
                                 rt_feature_count_levels(feature), output, err));
    int64_t unseen_count = 0, first_row = 0;
    for (int64_t row = frame->matrix.rows - 1; row >= 0; row--)
        if (output[row] < 0) {
            output[row] = feature->kind == RTREE_COLUMN_ORDERED ? NAN : -1;
            first_row = row;
            unseen_count++;
        }
    if (unseen_count > 0)
        rt_set_message(err,
                       "column %s has levels not seen in training in %" PRId64
                       " rows; the first is row %" PRId64,
                       rt_schema_identify_feature(&frame->schema, column).text, unseen_count,
                       first_row);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status encode_numbers(const rtree_frame *frame, int64_t column,
                                                 const rt_feature_info *feature, double *output,
                                                 rtree_error *err)
{
    static const char *const descriptions[] = {[RTREE_COLUMN_NUMERIC] = "a number",
                                               [RTREE_COLUMN_DATETIME] = "a date",
                                               [RTREE_COLUMN_DURATION] = "a duration"};
    RT_TRY(rt_frame_read_numbers(frame, column, output, 1, err));
    rtree_column_kind kind = frame->columns[column].value_kind;
    if (kind == RTREE_COLUMN_NUMERIC || kind == feature->kind ||
        feature->kind == RTREE_COLUMN_UNKNOWN)
        return RTREE_OK;
    return rt_set_error(err, RTREE_INVALID_DATA, "column %s was %s in training, but is %s",
                        rt_schema_identify_feature(&frame->schema, column).text,
                        descriptions[feature->kind], descriptions[kind]);
}

[[nodiscard]] static rtree_status encode_columns(const rtree_frame *frame,
                                                 const rtree_schema *schema, rtree_frame *result,
                                                 rtree_error *err)
{
    bool has_names = frame->column_names.count > 0;
    for (int64_t j = 0; j < schema->feature_count; j++)
        has_names = has_names && schema->features[j].name;
    if (!has_names && frame->matrix.cols != schema->feature_count)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "frame has %" PRId64 " columns, but the model was fitted on %" PRId64
                            ", and they cannot be matched by name",
                            frame->matrix.cols, schema->feature_count);
    result->schema = rt_schema_copy(schema, &result->arena);
    if (result->arena.failed)
        return rt_set_out_of_memory(err);
    for (int64_t j = 0; j < schema->feature_count; j++) {
        const rt_feature_info *feature = &schema->features[j];
        rt_frame_column *encoded = &result->columns[j];
        int64_t column = j;
        if (has_names) {
            RT_TRY(rt_frame_find_column(frame, feature->name, &column, err));
            RT_TRY(rt_frame_set_name(result, j, feature->name, err));
        }
        if (rt_feature_count_levels(feature) > 0) {
            RT_TRY(encode_levels(frame, column, feature, encoded->values, err));
        } else {
            RT_TRY(encode_numbers(frame, column, feature, encoded->values, err));
            encoded->value_kind = frame->columns[column].value_kind;
        }
    }
    return RTREE_OK;
}

rtree_status rtree_frame_encode(const rtree_frame *frame, const rtree_schema *schema,
                                rtree_frame **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(frame);
    RT_REQUIRE(schema);
    rtree_frame *result = rt_frame_create(frame->matrix.rows, schema->feature_count);
    if (!result)
        return rt_set_out_of_memory(err);
    return rt_frame_finish(result, encode_columns(frame, schema, result, err), out);
}
