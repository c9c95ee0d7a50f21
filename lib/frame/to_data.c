/* Copies columns of a frame to the features or the roles of a data handle. */
#include <math.h>
#include <string.h>

#include "data/data.h"
#include "frame/frame.h"

typedef struct column_selection {
    const rtree_frame *frame;
    int64_t count, *columns;
} column_selection;

[[nodiscard]] static rtree_status select_columns(const rtree_frame *frame, const char *const *names,
                                                 int64_t count, column_selection *selection,
                                                 rt_arena *arena, rtree_error *err)
{
    RT_REQUIRE(frame);
    if (names && (count < 1 || count > frame->matrix.cols))
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "count is %" PRId64 ", but must be 1 to %" PRId64, count,
                            frame->matrix.cols);
    count = names ? count : frame->matrix.cols;
    *selection = (column_selection){frame, count, RT_NEW(arena, int64_t, count)};
    bool *is_selected = RT_NEW_ZERO(arena, bool, frame->matrix.cols);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    for (int64_t j = 0; j < count; j++) {
        int64_t column = j;
        if (names)
            RT_TRY(rt_frame_find_column(frame, names[j], &column, err));
        if (is_selected[column])
            return rt_set_error(err, RTREE_INVALID_ARGUMENT, "names has %s twice",
                                rt_schema_identify_feature(&frame->schema, column).text);
        is_selected[column] = true;
        selection->columns[j] = column;
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status check_level_count(const rtree_frame *frame, int64_t column,
                                                    rtree_error *err)
{
    int32_t level_count = rt_feature_count_levels(&frame->schema.features[column]);
    if (level_count <= RT_MAX_LEVELS)
        return RTREE_OK;
    return rt_set_error(err, RTREE_LIMIT_EXCEEDED, "column %s has %d levels; the limit is %d",
                        rt_schema_identify_feature(&frame->schema, column).text, level_count,
                        RT_MAX_LEVELS);
}

[[nodiscard]] static rtree_status copy_features(const column_selection *selection, rt_arena *arena,
                                                rtree_data **out, rtree_error *err)
{
    const rtree_frame *frame = selection->frame;
    const int64_t row_count = frame->matrix.rows, count = selection->count;
    double *values = RT_NEW(arena, double, row_count *count);
    rt_feature_info *features = RT_NEW(arena, rt_feature_info, count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    for (int64_t j = 0; j < count; j++) {
        int64_t column = selection->columns[j];
        if (frame->columns[column].is_plain_text)
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "column %s is text; parse it, or dictionary-encode it to use its "
                                "values as levels",
                                rt_schema_identify_feature(&frame->schema, column).text);
        RT_TRY(check_level_count(frame, column, err));
        features[j] = frame->schema.features[column];
        features[j].threshold_tolerance = 0;
        /* The code -1 of an unseen level is valid only in a query. */
        bool has_levels = rt_feature_count_levels(&features[j]) > 0;
        const double *source = frame->columns[column].values;
        for (int64_t row = 0; row < row_count; row++)
            values[j * row_count + row] = has_levels && source[row] < 0 ? NAN : source[row];
    }
    rtree_schema schema =
        rt_schema_copy(&(rtree_schema){.feature_count = count, .features = features}, arena);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    const rtree_matrix x = {values, row_count, count, 1, row_count, RTREE_FLOAT64};
    RT_TRY(rtree_data_create(&x, out, err));
    (*out)->schema = schema;
    rt_arena_adopt(&(*out)->arena, arena);
    return RTREE_OK;
}

rtree_status rtree_data_create_from_frame(const rtree_frame *frame, const char *const *names,
                                          int64_t count, rtree_data **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_arena arena = {};
    column_selection selection = {};
    rtree_status status = select_columns(frame, names, count, &selection, &arena, err);
    if (status == RTREE_OK)
        status = copy_features(&selection, &arena, out, err);
    rt_arena_free(&arena);
    return status;
}

/* Sets `codes` to the codes of a column among the labels of a model's role. */
[[nodiscard]] static rtree_status match_labels(const rtree_frame *frame, int64_t column,
                                               const rt_role_info *role, double *codes,
                                               rtree_error *err)
{
    RT_TRY(rt_frame_match_levels(frame, column, role->labels, role->label_count, codes, err));
    for (int64_t row = 0; row < frame->matrix.rows; row++)
        if (codes[row] < 0)
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "column %s in row %" PRId64 " is not one of the model's labels",
                                rt_schema_identify_feature(&frame->schema, column).text, row);
    return RTREE_OK;
}

/* Sets the row-major `values` of a role, and the labels of `info` if they are codes. `schema` is
 * the model's, or nullptr for training data. */
[[nodiscard]] static rtree_status read_role(const column_selection *selection, rt_role_id role,
                                            const rtree_schema *schema, double *values,
                                            rt_role_info *info, rtree_error *err)
{
    const rtree_frame *frame = selection->frame;
    const int64_t column = selection->columns[0];
    const rt_feature_info *feature = &frame->schema.features[column];
    const bool accepts_labels = selection->count == 1 && role < RT_NAMED_ROLE_COUNT;
    const rt_role_info *trained = accepts_labels && schema ? &schema->roles[role] : nullptr;
    if (trained && trained->label_count > 0 && trained->label_type != RTREE_LABEL_BOOLEAN) {
        *info = *trained;
        return match_labels(frame, column, trained, values, err);
    }
    bool has_labels =
        accepts_labels && !schema && feature->level_names && !frame->columns[column].level_values;
    if (has_labels) {
        RT_TRY(check_level_count(frame, column, err));
        *info = (rt_role_info){.label_count = rt_feature_count_levels(feature),
                               .labels = feature->level_names};
    }
    if (has_labels || (selection->count == 1 && role == RT_ROLE_CLUSTER)) {
        memcpy(values, frame->columns[column].values, (size_t)frame->matrix.rows * sizeof *values);
        return rt_frame_require_exact(frame, column, err);
    }
    for (int64_t j = 0; j < selection->count; j++)
        RT_TRY(
            rt_frame_read_numbers(frame, selection->columns[j], values + j, selection->count, err));
    return RTREE_OK;
}

/* Leaves `data` unchanged on failure. */
[[nodiscard]] static rtree_status set_role(rtree_data *data, rt_role_id role,
                                           const column_selection *selection,
                                           const rtree_schema *schema, rt_arena *scratch,
                                           rt_arena *text, rtree_error *err)
{
    const int64_t row_count = selection->frame->matrix.rows, count = selection->count;
    double *values = RT_NEW(scratch, double, row_count *count);
    const char **names = RT_NEW(text, const char *, count);
    if (!values || !names)
        return rt_set_out_of_memory(err);
    rt_role_info info = {};
    RT_TRY(read_role(selection, role, schema, values, &info, err));
    bool has_names = true;
    for (int64_t j = 0; j < count; j++) {
        const char *name = selection->frame->schema.features[selection->columns[j]].name;
        names[j] = rt_alloc_string(text, name);
        has_names = has_names && name;
    }
    info.names = has_names ? names : nullptr;
    info.name_count = has_names ? count : 0;
    info.labels = rt_names_copy(info.labels, info.label_count, text);
    if (text->failed)
        return rt_set_out_of_memory(err);
    const rtree_matrix matrix = rt_matrix_wrap(values, row_count, count);
    RT_TRY(rtree_data_set(data, rt_role_get_name(role), &matrix, err));
    if (role < RT_NAMED_ROLE_COUNT) {
        data->schema.roles[role] = info;
        rt_arena_adopt(&data->role_arenas[role], text);
    }
    return RTREE_OK;
}

rtree_status rtree_data_set_from_frame(rtree_data *data, const char *role, const rtree_frame *frame,
                                       const char *const *names, int64_t count,
                                       const rtree_schema *schema, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(data);
    rt_role_id id = 0;
    RT_TRY(rt_role_find(role, &id, err));
    rt_arena scratch = {}, text = {};
    column_selection selection = {};
    rtree_status status = select_columns(frame, names, count, &selection, &scratch, err);
    if (status == RTREE_OK)
        status = set_role(data, id, &selection, schema, &scratch, &text, err);
    rt_arena_free(&scratch);
    rt_arena_free(&text);
    return status;
}
