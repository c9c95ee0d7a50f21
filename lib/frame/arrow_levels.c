#include "frame/arrow_levels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum : int32_t { NULL_CODE = -1, UNREAD_CODE = -2 };

/* Codes are in order of first appearance until finish_column. */
typedef struct level_reader {
    const rt_arrow_column_type *type;
    rt_identifier column;
    rt_name_index names;
    rtree_buffer values; /* a double for each level; 0 for text */
    rtree_buffer name;   /* the formatted name of the current number */
    /* The int32_t code of each entry of `dictionary`. */
    const struct ArrowArray *dictionary;
    rtree_buffer entry_codes;
    rtree_error *err;
} level_reader;

/* Returns the number at `index`, and formats it in reader->name. */
static double read_number(level_reader *reader, const struct ArrowArray *array, int64_t index)
{
    const rt_arrow_type *type = &reader->type->values;
    double value = 0;
    rt_arrow_read_numbers(&(rt_arrow_slice){array, index, 1, nullptr}, type, &value);
    if (!rt_arrow_is_integer(type)) {
        rt_format_level_name(&reader->name, type->kind, value);
        return value;
    }
    int64_t integer = rt_arrow_read_integer(array, type, index);
    reader->name.size = 0;
    if (type->layout == RT_ARROW_SIGNED)
        rt_buffer_append_format(&reader->name, "%" PRId64, integer);
    else
        rt_buffer_append_format(&reader->name, "%" PRIu64, (uint64_t)integer);
    return value;
}

/* Sets `*code` to the code of the value at `index`, and adds its level if it is new. */
[[nodiscard]] static rtree_status read_level(level_reader *reader, const struct ArrowArray *array,
                                             int64_t index, int32_t *code)
{
    *code = NULL_CODE;
    if (rt_arrow_is_null(array, index))
        return RTREE_OK;
    rt_text name = {};
    double value = 0;
    if (!rt_arrow_is_text(&reader->type->values)) {
        value = read_number(reader, array, index);
        if (reader->name.failed)
            return rt_set_out_of_memory(reader->err);
        if (isnan(value))
            return RTREE_OK;
        name = (rt_text){reader->name.bytes, reader->name.size};
    } else if (!rt_arrow_read_text(array, &reader->type->values, index, &name)) {
        return rt_set_error(reader->err, RTREE_INVALID_DATA,
                            "string %" PRId64 " in a chunk of column %s has offsets out of range",
                            index, reader->column.text);
    }
    int32_t level_count = reader->names.count;
    *code = rt_name_index_insert(&reader->names, name.bytes, name.length);
    if (*code == level_count) {
        rt_buffer_append(&reader->values, &value, sizeof value);
        if (memchr(name.bytes, '\0', (size_t)name.length))
            return rt_set_error(reader->err, RTREE_INVALID_DATA,
                                "column %s has a string with a NUL character", reader->column.text);
        if (level_count == RT_MAX_ROWS)
            return rt_set_error(reader->err, RTREE_LIMIT_EXCEEDED,
                                "column %s has more than %d distinct values", reader->column.text,
                                RT_MAX_ROWS);
    }
    return *code < 0 || reader->values.failed ? rt_set_out_of_memory(reader->err) : RTREE_OK;
}

/* Reads every entry, since an unused level has a rank too. */
[[nodiscard]] static rtree_status read_ordered_entries(level_reader *reader, int32_t *codes)
{
    int32_t previous = NULL_CODE;
    for (int64_t entry = 0; entry < reader->dictionary->length; entry++) {
        RT_TRY(read_level(reader, reader->dictionary, entry, &codes[entry]));
        if (codes[entry] != NULL_CODE && codes[entry] < previous)
            return rt_set_error(reader->err, RTREE_INVALID_DATA,
                                "the dictionaries of the ordered column %s differ in the rank of "
                                "%s; give all chunks one dictionary",
                                reader->column.text,
                                rt_format_identifier(reader->names.names[codes[entry]], 0).text);
        previous = (int32_t)rt_max(previous, codes[entry]);
    }
    return RTREE_OK;
}

/* Chunks usually share one dictionary, although each has its own ArrowArray for it. */
static bool is_same_array(const struct ArrowArray *a, const struct ArrowArray *b)
{
    if (a->length != b->length || a->offset != b->offset || a->n_buffers != b->n_buffers)
        return false;
    for (int64_t i = 0; i < a->n_buffers; i++)
        if (a->buffers[i] != b->buffers[i])
            return false;
    return true;
}

[[nodiscard]] static rtree_status select_dictionary(level_reader *reader,
                                                    const struct ArrowArray *dictionary)
{
    if (reader->dictionary && is_same_array(reader->dictionary, dictionary))
        return RTREE_OK;
    if (dictionary->length > RT_MAX_ROWS)
        return rt_set_error(reader->err, RTREE_LIMIT_EXCEEDED,
                            "a dictionary of column %s has %" PRId64 " entries; the limit is %d",
                            reader->column.text, dictionary->length, RT_MAX_ROWS);
    reader->dictionary = dictionary;
    reader->entry_codes.size = 0;
    int32_t *codes =
        rt_buffer_extend(&reader->entry_codes, (dictionary->length + 1) * (int64_t)sizeof *codes);
    if (!codes)
        return rt_set_out_of_memory(reader->err);
    for (int64_t entry = 0; entry < dictionary->length; entry++)
        codes[entry] = UNREAD_CODE;
    return reader->type->is_ordered ? read_ordered_entries(reader, codes) : RTREE_OK;
}

[[nodiscard]] static rtree_status read_encoded_level(level_reader *reader,
                                                     const struct ArrowArray *array, int64_t index,
                                                     int32_t *code)
{
    int64_t entry = rt_arrow_read_integer(array, &reader->type->indices, index);
    if (entry < 0 || entry >= reader->dictionary->length)
        return rt_set_error(reader->err, RTREE_INVALID_DATA,
                            "column %s has the index %" PRId64 ", but its dictionary has %" PRId64
                            " entries",
                            reader->column.text, entry, reader->dictionary->length);
    int32_t *codes = (void *)reader->entry_codes.bytes;
    if (codes[entry] == UNREAD_CODE)
        RT_TRY(read_level(reader, reader->dictionary, entry, &codes[entry]));
    *code = codes[entry];
    return RTREE_OK;
}

[[nodiscard]] static rtree_status read_slice(level_reader *reader, const rt_arrow_slice *slice,
                                             double *output)
{
    const bool is_dictionary = reader->type->is_dictionary;
    if (is_dictionary)
        RT_TRY(select_dictionary(reader, slice->array->dictionary));
    for (int64_t row = 0; row < slice->row_count; row++) {
        int32_t code = NULL_CODE;
        if (!rt_arrow_is_null_row(slice, row))
            RT_TRY((is_dictionary ? read_encoded_level : read_level)(
                reader, slice->array, slice->first_index + row, &code));
        output[row] = code == NULL_CODE ? NAN : (double)code;
    }
    return RTREE_OK;
}

typedef struct sorted_level {
    double value;
    const char *name;
    int32_t code;
} sorted_level;

static int compare_levels(const void *first, const void *second)
{
    const sorted_level *a = first, *b = second;
    if (a->value != b->value)
        return a->value < b->value ? -1 : 1;
    return strcmp(a->name, b->name);
}

static rtree_label_type get_level_type(const rt_arrow_type *type)
{
    if (type->layout == RT_ARROW_BOOLEAN)
        return RTREE_LABEL_BOOLEAN;
    return type->kind == RTREE_COLUMN_NUMERIC ? RTREE_LABEL_NUMBER : RTREE_LABEL_TEXT;
}

/* Sorts the levels of an unordered column, and stores them in `frame`. */
[[nodiscard]] static rtree_status finish_column(level_reader *reader, rtree_frame *frame,
                                                int64_t column)
{
    const rt_arrow_column_type *type = reader->type;
    const int32_t level_count = reader->names.count;
    sorted_level *levels = RT_NEW(&reader->names.arena, sorted_level, level_count);
    double *new_codes = RT_NEW(&reader->names.arena, double, level_count);
    const char **names = RT_NEW(&frame->arena, const char *, level_count);
    double *values = RT_NEW(&frame->arena, double, level_count);
    if (!levels || !new_codes || !names || !values)
        return rt_set_out_of_memory(reader->err);
    const double *unsorted_values = (void *)reader->values.bytes;
    for (int32_t code = 0; code < level_count; code++)
        levels[code] = (sorted_level){unsorted_values[code], reader->names.names[code], code};
    if (!type->is_ordered)
        qsort(levels, (size_t)level_count, sizeof *levels, compare_levels);
    for (int32_t code = 0; code < level_count; code++) {
        names[code] = rt_alloc_string(&frame->arena, levels[code].name);
        values[code] = levels[code].value;
        new_codes[levels[code].code] = code;
    }
    rt_frame_column *result = &frame->columns[column];
    for (int64_t row = 0; row < frame->matrix.rows; row++)
        if (!isnan(result->values[row]))
            result->values[row] = new_codes[(int32_t)result->values[row]];
    result->level_values = rt_arrow_is_text(&type->values) ? nullptr : values;
    result->value_kind = type->values.kind;
    result->level_type = get_level_type(&type->values);
    result->is_plain_text = !type->is_dictionary;
    rt_feature_info *feature = &frame->schema.features[column];
    feature->level_names = names;
    rt_feature_set_kind(feature, type->is_ordered ? RTREE_COLUMN_ORDERED : RTREE_COLUMN_CATEGORICAL,
                        level_count);
    return frame->arena.failed ? rt_set_out_of_memory(reader->err) : RTREE_OK;
}

rtree_status rt_arrow_import_levels(const rt_arrow_slice *slices, int64_t slice_count,
                                    const rt_arrow_column_type *type, rtree_frame *frame,
                                    int64_t column, rtree_error *err)
{
    level_reader reader = {
        .type = type, .column = rt_schema_identify_feature(&frame->schema, column), .err = err};
    rtree_status status = RTREE_OK;
    double *output = frame->columns[column].values;
    for (int64_t i = 0; i < slice_count && status == RTREE_OK; output += slices[i++].row_count)
        status = read_slice(&reader, &slices[i], output);
    /* A column of nulls has no levels, and stays numeric. */
    if (status == RTREE_OK && reader.names.count > 0)
        status = finish_column(&reader, frame, column);
    rt_arena_free(&reader.names.arena);
    rt_buffer_clear(&reader.values);
    rt_buffer_clear(&reader.name);
    rt_buffer_clear(&reader.entry_codes);
    return status;
}
