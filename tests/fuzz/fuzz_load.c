/* A libFuzzer target. The input is a stored model whose header and checksum are made valid, so that
 * mutations reach the codecs. A model that loads then goes through every call. */
#include <stdlib.h>
#include <string.h>

#include "data/data.h"
#include "host/calls.h"
#include "io/bytes.h"
#include "io/container.h"

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size);

enum { MAX_SCENARIOS = 256 };

static struct source {
    dataset *dataset;
    rtree_data *data;
    uint64_t fingerprint;
} sources[MAX_SCENARIOS];
static rtree_options *query_options;

/* Valid options may ask a refit for a million trees. That is a long job, and not a fault. */
static int32_t cancel_long_jobs(void *context, const char *phase, int64_t done, int64_t total)
{
    (void)context, (void)phase, (void)done;
    return total > 1000;
}

static void prepare_sources(void)
{
    for (int i = 0; i < count_scenarios(); i++) {
        scenario selected = get_scenario(i);
        sources[i].dataset = generate_scenario_data(&selected, TRAINING_ROW_COUNT, 0);
        if (create_data_handle(sources[i].dataset, nullptr, &sources[i].data, nullptr) != RTREE_OK)
            abort();
        sources[i].fingerprint = rt_data_compute_fingerprint(sources[i].data, false);
    }
    if (rtree_options_create(&query_options, nullptr) ||
        rtree_options_set_int(query_options, "threads", 1, nullptr) ||
        rtree_options_set_int(query_options, "replicates", 2, nullptr) ||
        rtree_options_set_int(query_options, "grid_points", 2, nullptr) ||
        rtree_options_set_int(query_options, "columns", 0, nullptr) ||
        rtree_options_set_progress(query_options, cancel_long_jobs, nullptr, nullptr))
        abort();
}

/* The data of the sample that this input descends from, so that calls which need the training data
 * accept it; failing that, any with the right number of columns. */
static const struct source *find_source(const unsigned char *bytes, int64_t size, int64_t columns)
{
    const struct source *actual = sources;
    for (const struct source *source = sources; source->dataset; source++) {
        if (source->dataset->columns != columns)
            continue;
        actual = source;
        const unsigned char *end = bytes + size - 8, *position = bytes;
        for (; (position = memchr(position, (unsigned char)source->fingerprint, end - position));
             position++)
            if (rt_bytes_load(position, 8) == source->fingerprint)
                return source;
    }
    return actual;
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    static call_context s;
    if (!query_options)
        prepare_sources();
    if (size < RT_HEADER_SIZE + RT_CHECKSUM_SIZE)
        return 0;
    unsigned char *bytes = malloc(size);
    if (!bytes)
        abort();
    memcpy(bytes, input, size);
    int kind = (bytes[RT_KIND_OFFSET] + HANDLE_COUNT - (int)RT_KIND_FOREST) % HANDLE_COUNT;
    rt_container_seal(bytes, (int64_t)size, RT_KIND_FOREST + kind,
                      1 + (bytes[RT_VERSION_OFFSET] + RT_FORMAT_VERSION - 1) % RT_FORMAT_VERSION);

    const handle *loader = &handles[kind];
    void *model = nullptr;
    rtree_status status = loader->load_buffer(bytes, (int64_t)size, &model, nullptr);
    if (status != RTREE_OK && status != RTREE_INVALID_MODEL)
        abort();
    if (model) {
        const struct source *source =
            find_source(bytes, (int64_t)size, rtree_schema_columns(loader->schema(model)));
        init_call_context(&s, loader, model, source->dataset, source->data, query_options);
        s.x.rows = 2;
        run_all_calls(&s);
    }
    loader->free(model);
    free(bytes);
    return 0;
}
