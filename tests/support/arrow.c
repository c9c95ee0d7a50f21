#include "support/arrow.h"

#include "data/matrix.h"

static void *allocate_zeroed(int64_t bytes)
{
    return doubles(bytes / 8 + 1);
}

static void release_schema(struct ArrowSchema *schema)
{
    schema->release = nullptr;
}

static void release_array(struct ArrowArray *array)
{
    array->release = nullptr;
}

arrow_column create_column(const char *name, const char *format, const void *values, int64_t length)
{
    arrow_column column = {allocate_zeroed(sizeof *column.schema),
                           allocate_zeroed(sizeof *column.array)};
    const void **buffers = (const void **)allocate_zeroed(4 * sizeof *buffers);
    buffers[1] = values;
    *column.schema = (struct ArrowSchema){format, name, .release = release_schema};
    *column.array =
        (struct ArrowArray){length, .n_buffers = 2, .buffers = buffers, .release = release_array};
    return column;
}

static void write_view(int32_t view[4], const char *text, int32_t length, int32_t offset)
{
    view[0] = length;
    memcpy(&view[1], text, length <= 12 ? (size_t)length : 4);
    if (length > 12)
        view[3] = offset;
}

arrow_column create_text_column(const char *name, const char *format, const char *const *texts,
                                int64_t length)
{
    int64_t *size = allocate_zeroed(sizeof *size);
    for (int64_t i = 0; i < length; i++)
        *size += texts[i] ? (int64_t)strlen(texts[i]) : 0;
    char *bytes = allocate_zeroed(*size);
    void *elements = allocate_zeroed(16 * (length + 1));
    arrow_column column = create_column(name, format, elements, length);
    column.array->buffers[2] = bytes;
    column.array->buffers[3] = size;
    column.array->n_buffers = *format == 'v' ? 4 : 3;
    for (int32_t i = 0, offset = 0; i < length; i++) {
        const char *text = texts[i] ? texts[i] : "";
        int32_t text_length = (int32_t)strlen(text);
        memcpy(bytes + offset, text, (size_t)text_length + 1);
        if (*format == 'v')
            write_view((int32_t *)elements + 4 * (int64_t)i, text, text_length, offset);
        offset += text_length;
        if (*format == 'u')
            ((int32_t *)elements)[i + 1] = offset;
        if (*format == 'U')
            ((int64_t *)elements)[i + 1] = offset;
        if (!texts[i])
            set_null(column, i);
    }
    return column;
}

arrow_column create_dictionary_column(arrow_column indices, arrow_column values, bool is_ordered)
{
    indices.schema->dictionary = values.schema;
    indices.schema->flags = is_ordered;
    indices.array->dictionary = values.array;
    return indices;
}

arrow_column create_batch(const arrow_column *columns, int64_t column_count)
{
    arrow_column batch = create_column("", "+s", nullptr, columns[0].array->length);
    int64_t bytes = column_count * (int64_t)sizeof(void *);
    batch.array->n_buffers = 1;
    batch.schema->n_children = batch.array->n_children = column_count;
    batch.schema->children = (struct ArrowSchema **)allocate_zeroed(bytes);
    batch.array->children = (struct ArrowArray **)allocate_zeroed(bytes);
    for (int64_t j = 0; j < column_count; j++) {
        batch.schema->children[j] = columns[j].schema;
        batch.array->children[j] = columns[j].array;
    }
    return batch;
}

void set_null(arrow_column column, int64_t index)
{
    struct ArrowArray *array = column.array;
    size_t size = (size_t)array->length / 8 + 1;
    if (!array->buffers[0])
        array->buffers[0] = memset(allocate_zeroed((int64_t)size), 0xff, size);
    ((uint8_t *)array->buffers[0])[index / 8] &= ~(1 << index % 8);
    array->null_count = -1;
}

arrow_column slice_column(arrow_column column, int64_t first_index, int64_t length)
{
    struct ArrowArray *array = allocate_zeroed(sizeof *array);
    *array = *column.array;
    array->offset += first_index;
    array->length = length;
    return (arrow_column){column.schema, array};
}

static void free_frame(void *frame)
{
    rtree_frame_free(frame);
}

rtree_status import_chunks(const arrow_column *chunks, int64_t chunk_count, rtree_frame **frame)
{
    const struct ArrowArray **arrays =
        (const struct ArrowArray **)allocate_zeroed(chunk_count * (int64_t)sizeof(void *));
    for (int64_t i = 0; i < chunk_count; i++)
        arrays[i] = chunks[i].array;
    rtree_status status =
        rtree_frame_import_arrow(chunks->schema, arrays, chunk_count, frame, &err);
    if (*frame)
        defer_free(*frame, free_frame);
    return status;
}

rtree_frame *import_frame(arrow_column chunk)
{
    rtree_frame *frame = nullptr;
    OK(import_chunks(&chunk, 1, &frame));
    return frame;
}

double get_frame_value(const rtree_frame *frame, int64_t row, int64_t column)
{
    return rt_matrix_get(rtree_frame_get_matrix(frame), row, column);
}
