/* Creates a frame from the record batches of the Arrow C data interface or of a stream. */
#include <math.h>
#include <string.h>

#include "frame/arrow_levels.h"

typedef struct arrow_table {
    const struct ArrowSchema *schema;
    const struct ArrowArray *const *chunks;
    int64_t chunk_count;
    bool is_struct; /* otherwise the chunks are those of one column */
} arrow_table;

static int64_t count_fields(const arrow_table *table)
{
    return table->is_struct ? table->schema->n_children : 1;
}

static const struct ArrowSchema *get_field(const arrow_table *table, int64_t field)
{
    return table->is_struct ? table->schema->children[field] : table->schema;
}

/* pyarrow stores an unnamed pandas index under such a name. It is not a column of the data. */
static bool is_pandas_index(const struct ArrowSchema *field)
{
    static const char prefix[] = "__index_level_";
    return field->name && strncmp(field->name, prefix, sizeof prefix - 1) == 0;
}

[[nodiscard]] static rtree_status count_columns(const arrow_table *table, int64_t *column_count,
                                                rtree_error *err)
{
    int64_t field_count = count_fields(table);
    if (field_count > RT_MAX_FEATURES)
        return rt_set_error(err, RTREE_LIMIT_EXCEEDED,
                            "schema has %" PRId64 " columns; the limit is %d", field_count,
                            RT_MAX_FEATURES);
    for (int64_t field = 0; field < field_count; field++) {
        if (table->is_struct && (!table->schema->children || !table->schema->children[field]))
            return rt_set_error(err, RTREE_INVALID_DATA, "child %" PRId64 " of schema is NULL",
                                field);
        *column_count += !is_pandas_index(get_field(table, field));
    }
    return *column_count > 0 ? RTREE_OK
                             : rt_set_error(err, RTREE_INVALID_DATA, "schema has no columns");
}

[[nodiscard]] static rtree_status add_rows(int64_t length, int64_t *row_count, rtree_error *err)
{
    if (length < 0)
        return rt_set_error(err, RTREE_INVALID_DATA, "a chunk has the length %" PRId64, length);
    if (length > RT_MAX_ROWS - *row_count)
        return rt_set_error(err, RTREE_LIMIT_EXCEEDED, "the table has more than %d rows",
                            RT_MAX_ROWS);
    *row_count += length;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status count_rows(const arrow_table *table, int64_t *row_count,
                                             rtree_error *err)
{
    static const rt_arrow_type batch_type = {.layout = RT_ARROW_STRUCT};
    for (int64_t i = 0; i < table->chunk_count; i++) {
        const struct ArrowArray *chunk = table->chunks[i];
        if (!chunk)
            return rt_set_error(err, RTREE_INVALID_ARGUMENT, "chunk %" PRId64 " is NULL", i);
        const char *violation =
            table->is_struct ? rt_arrow_find_violation(chunk, &batch_type, 0) : nullptr;
        if (!violation && table->is_struct &&
            (chunk->n_children != table->schema->n_children || !chunk->children))
            violation = "does not have one child for each column of schema";
        if (violation)
            return rt_set_error(err, RTREE_INVALID_DATA, "chunk %" PRId64 " %s", i, violation);
        RT_TRY(add_rows(chunk->length, row_count, err));
    }
    return RTREE_OK;
}

/* Sets one validated slice for each chunk. */
[[nodiscard]] static rtree_status collect_slices(const arrow_table *table, int64_t field,
                                                 const rt_arrow_column_type *type,
                                                 const char *column, rt_arrow_slice *slices,
                                                 rtree_error *err)
{
    for (int64_t i = 0; i < table->chunk_count; i++) {
        const struct ArrowArray *chunk = table->chunks[i];
        rt_arrow_slice slice = {chunk, 0, chunk->length, nullptr};
        if (table->is_struct)
            slice = (rt_arrow_slice){chunk->children[field], chunk->offset, chunk->length, chunk};
        const char *part = "chunk",
                   *violation = rt_arrow_find_violation(
                       slice.array, type->is_dictionary ? &type->indices : &type->values,
                       slice.first_index + slice.row_count);
        if (!violation && type->is_dictionary) {
            part = "the dictionary in chunk";
            violation = rt_arrow_find_violation(slice.array->dictionary, &type->values, 0);
        }
        if (violation)
            return rt_set_error(err, RTREE_INVALID_DATA, "%s %" PRId64 " of column %s %s", part, i,
                                column, violation);
        slices[i] = slice;
    }
    return RTREE_OK;
}

static void import_numbers(const rt_arrow_slice *slices, int64_t slice_count,
                           const rt_arrow_type *type, rtree_frame *frame, int64_t column)
{
    rt_frame_column *result = &frame->columns[column];
    double *output = result->values;
    for (int64_t i = 0; i < slice_count; output += slices[i++].row_count)
        rt_arrow_read_numbers(&slices[i], type, output);
    frame->schema.features[column].kind = result->value_kind = type->kind;
    if (type->layout != RT_ARROW_FLOAT && type->width >= 8 && type->kind == RTREE_COLUMN_NUMERIC)
        for (int64_t row = 0; row < frame->matrix.rows; row++)
            result->is_rounded |= fabs(result->values[row]) >= 0x1p53;
}

[[nodiscard]] static rtree_status import_column(const arrow_table *table, int64_t field,
                                                rt_arrow_slice *slices, rtree_frame *frame,
                                                int64_t column, rtree_error *err)
{
    const struct ArrowSchema *schema = get_field(table, field);
    if (schema->name && *schema->name)
        RT_TRY(rt_frame_set_name(frame, column, schema->name, err));
    rt_identifier identifier = rt_schema_identify_feature(&frame->schema, column);
    rt_arrow_column_type type = {};
    RT_TRY(rt_arrow_parse_column_type(schema, identifier.text, &type, err));
    RT_TRY(collect_slices(table, field, &type, identifier.text, slices, err));
    if (type.is_dictionary || rt_arrow_is_text(&type.values))
        return rt_arrow_import_levels(slices, table->chunk_count, &type, frame, column, err);
    import_numbers(slices, table->chunk_count, &type.values, frame, column);
    return RTREE_OK;
}

rtree_status rtree_frame_import_arrow(const struct ArrowSchema *schema,
                                      const struct ArrowArray *const *chunks, int64_t chunk_count,
                                      rtree_frame **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(schema);
    if (chunk_count < 0)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT, "chunk_count is %" PRId64, chunk_count);
    if (chunk_count > 0)
        RT_REQUIRE(chunks);
    if (!schema->release || !schema->format)
        return rt_set_error(err, RTREE_INVALID_DATA, "schema has been released, or has no format");
    const arrow_table table = {schema, chunks, chunk_count, strcmp(schema->format, "+s") == 0};
    int64_t row_count = 0, column_count = 0;
    RT_TRY(count_columns(&table, &column_count, err));
    RT_TRY(count_rows(&table, &row_count, err));
    rt_arena arena = {};
    rt_arrow_slice *slices = RT_NEW(&arena, rt_arrow_slice, chunk_count);
    rtree_frame *frame = slices ? rt_frame_create(row_count, column_count) : nullptr;
    rtree_status status = frame ? RTREE_OK : rt_set_out_of_memory(err);
    for (int64_t field = 0, column = 0; status == RTREE_OK && column < column_count; field++)
        if (!is_pandas_index(get_field(&table, field)))
            status = import_column(&table, field, slices, frame, column++, err);
    rt_arena_free(&arena);
    return rt_frame_finish(frame, status, out);
}

[[nodiscard]] static rtree_status report_stream_error(struct ArrowArrayStream *stream, int code,
                                                      rtree_error *err)
{
    const char *message = stream->get_last_error ? stream->get_last_error(stream) : nullptr;
    return rt_set_error(err, RTREE_CALLBACK_FAILED, "stream failed with the error code %d: %s",
                        code, message ? message : "no message");
}

/* Appends a pointer to each chunk to `chunks`. The caller releases them, also after a failure. */
[[nodiscard]] static rtree_status read_chunks(struct ArrowArrayStream *stream, rtree_buffer *chunks,
                                              rt_arena *arena, rtree_error *err)
{
    for (int64_t row_count = 0;;) {
        struct ArrowArray *chunk = RT_NEW_ZERO(arena, struct ArrowArray, 1);
        if (!chunk)
            return rt_set_out_of_memory(err);
        int code = RT_RUN_CALLBACK(stream->get_next(stream, chunk));
        if (code != 0)
            return report_stream_error(stream, code, err);
        if (!chunk->release)
            return RTREE_OK;
        rt_buffer_append(chunks, (const void *)&chunk, sizeof(struct ArrowArray *));
        if (chunks->failed) {
            chunk->release(chunk);
            return rt_set_out_of_memory(err);
        }
        RT_TRY(add_rows(chunk->length, &row_count, err));
    }
}

rtree_status rtree_frame_import_arrow_stream(struct ArrowArrayStream *stream, rtree_frame **out,
                                             rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(stream);
    if (!stream->release || !stream->get_schema || !stream->get_next)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "stream has been released, or has a NULL callback");
    struct ArrowSchema schema = {};
    int code = RT_RUN_CALLBACK(stream->get_schema(stream, &schema));
    if (code != 0)
        return report_stream_error(stream, code, err);
    rt_arena arena = {};
    rtree_buffer pointers = {};
    rtree_status status = read_chunks(stream, &pointers, &arena, err);
    struct ArrowArray **chunks = (struct ArrowArray **)pointers.bytes;
    int64_t chunk_count = pointers.size / (int64_t)sizeof(struct ArrowArray *);
    if (status == RTREE_OK)
        status = rtree_frame_import_arrow(&schema, (const struct ArrowArray *const *)chunks,
                                          chunk_count, out, err);
    for (int64_t i = 0; i < chunk_count; i++)
        chunks[i]->release(chunks[i]);
    if (schema.release)
        schema.release(&schema);
    rt_buffer_clear(&pointers);
    rt_arena_free(&arena);
    return status;
}
