#include "base/weights.h"

#include "base/sort.h"

struct rtree_weights {
    rt_arena arena;
    int64_t query_count, training_row_count;
    int64_t *offsets;
    int32_t *indices;
    double *values;
};

/* A query's record in its worker's buffer has `count` doubles and then as many row indices. */
struct rt_weights_span {
    int64_t byte_offset, count;
    int worker;
};

rtree_status rt_weights_begin(rt_weights_builder *builder, int64_t query_count,
                              int64_t training_row_count, int worker_count, rt_arena *arena,
                              rtree_error *err)
{
    *builder = (rt_weights_builder){query_count, training_row_count, worker_count,
                                    RT_NEW_ZERO(arena, struct rt_weights_span, query_count),
                                    RT_NEW_ZERO(arena, rtree_buffer, worker_count)};
    return arena->failed ? rt_set_out_of_memory(err) : RTREE_OK;
}

rtree_status rt_weights_record(rt_weights_builder *builder, int worker, int64_t query,
                               const int32_t *rows, const double *values, int64_t count)
{
    rtree_buffer *buffer = &builder->entries[worker];
    /* An even number of indices keeps the next record aligned. The sort items follow the record. */
    int64_t byte_offset = buffer->size, record_size = 8 * count + 4 * (count + count % 2);
    char *record =
        rt_buffer_extend(buffer, record_size + 2 * count * (int64_t)sizeof(rt_sort_item));
    if (!record)
        return RTREE_OUT_OF_MEMORY;
    buffer->size = byte_offset + record_size;
    rt_sort_item *items = (rt_sort_item *)(record + record_size);
    bool ascending = true;
    for (int32_t i = 0; i < count; i++) {
        items[i] = (rt_sort_item){(uint64_t)rows[i], i};
        ascending &= i == 0 || rows[i - 1] < rows[i];
    }
    if (!ascending)
        rt_sort_items(items, items + count, count);
    double *sorted_values = (double *)record;
    int32_t *sorted_rows = (int32_t *)(sorted_values + count);
    for (int64_t i = 0; i < count; i++) {
        sorted_values[i] = values[items[i].index];
        sorted_rows[i] = (int32_t)items[i].key;
    }
    builder->spans[query] = (struct rt_weights_span){byte_offset, count, worker};
    return RTREE_OK;
}

[[nodiscard]] static rtree_status concatenate_entries(const rt_weights_builder *builder,
                                                      rtree_weights **out, rtree_error *err)
{
    int64_t total = 0;
    for (int64_t query = 0; query < builder->query_count; query++)
        total += builder->spans[query].count;
    rt_arena arena = {};
    rtree_weights *weights = RT_NEW(&arena, rtree_weights, 1);
    int64_t *offsets = RT_NEW(&arena, int64_t, builder->query_count + 1);
    int32_t *indices = RT_NEW(&arena, int32_t, total);
    double *values = RT_NEW(&arena, double, total);
    if (arena.failed) {
        rt_arena_free(&arena);
        return rt_set_out_of_memory(err);
    }
    offsets[0] = 0;
    for (int64_t query = 0; query < builder->query_count; query++) {
        struct rt_weights_span span = builder->spans[query];
        offsets[query + 1] = offsets[query] + span.count;
        if (span.count == 0)
            continue;
        const char *record = builder->entries[span.worker].bytes + span.byte_offset;
        memcpy(values + offsets[query], record, (size_t)span.count * sizeof *values);
        memcpy(indices + offsets[query], record + 8 * span.count,
               (size_t)span.count * sizeof *indices);
    }
    *weights = (rtree_weights){
        arena, builder->query_count, builder->training_row_count, offsets, indices, values};
    *out = weights;
    return RTREE_OK;
}

rtree_status rt_weights_finish(rt_weights_builder *builder, rtree_status status,
                               rtree_weights **out, rtree_error *err)
{
    if (status == RTREE_OK)
        status = concatenate_entries(builder, out, err);
    for (int worker = 0; worker < builder->worker_count; worker++)
        rt_buffer_clear(&builder->entries[worker]);
    return status;
}

int64_t rtree_weights_rows(const rtree_weights *weights)
{
    return weights ? weights->query_count : 0;
}

int64_t rtree_weights_columns(const rtree_weights *weights)
{
    return weights ? weights->training_row_count : 0;
}

const int64_t *rtree_weights_offsets(const rtree_weights *weights)
{
    return weights ? weights->offsets : nullptr;
}

const int32_t *rtree_weights_indices(const rtree_weights *weights)
{
    return weights ? weights->indices : nullptr;
}

const double *rtree_weights_values(const rtree_weights *weights)
{
    return weights ? weights->values : nullptr;
}

void rtree_weights_free(rtree_weights *weights)
{
    if (weights)
        rt_arena_free(&weights->arena);
}
