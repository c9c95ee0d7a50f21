/* Each allocation of the path from an Arrow stream to a query fails in turn. */
#include <errno.h>

#include "data/data.h"
#include "host/faults.h"
#include "support/arrow.h"

typedef struct stream_state {
    arrow_column batch;
    int remaining_count, live_count, final_code;
} stream_state;

static void release_schema(struct ArrowSchema *schema)
{
    ((stream_state *)schema->private_data)->live_count--;
}

static void release_chunk(struct ArrowArray *chunk)
{
    ((stream_state *)chunk->private_data)->live_count--;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    stream_state *state = stream->private_data;
    *out = *state->batch.schema;
    out->release = release_schema;
    out->private_data = state;
    state->live_count++;
    return 0;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    stream_state *state = stream->private_data;
    if (state->remaining_count-- == 0)
        return state->final_code;
    *out = *state->batch.array;
    out->release = release_chunk;
    out->private_data = state;
    state->live_count++;
    return 0;
}

static const char *get_last_error(struct ArrowArrayStream *)
{
    return "disk failure";
}

static void release_stream(struct ArrowArrayStream *)
{
    abort(); /* The caller owns the stream. */
}

static rtree_status convert_stream(stream_state *state)
{
    struct ArrowArrayStream stream = {get_schema, get_next, get_last_error, release_stream, state};
    const char *features[] = {"site", "code"}, *outcome[] = {"class"};
    rtree_frame *frame = nullptr, *encoded = nullptr;
    rtree_data *data = nullptr;
    rtree_status status = rtree_frame_import_arrow_stream(&stream, &frame, &err);
    if (status == RTREE_OK)
        status = rtree_data_create_from_frame(frame, features, 2, &data, &err);
    if (status == RTREE_OK)
        status = rtree_data_set_levels(data, 1, nullptr, 2, &err);
    for (int pass = 0; pass < 2 && status == RTREE_OK; pass++)
        status = rtree_data_set_from_frame(data, "outcome", frame, outcome, 1,
                                           pass ? &data->schema : nullptr, &err);
    if (status == RTREE_OK)
        status = rtree_frame_encode(frame, &data->schema, &encoded, &err);
    rtree_frame_free(encoded);
    rtree_data_free(data);
    rtree_frame_free(frame);
    return status;
}

static arrow_column create_example_batch(void)
{
    static const int32_t codes[] = {1, 0};
    static const double sites[] = {2.5, 7};
    const arrow_column columns[] = {
        create_text_column("class", "u", (const char *[]){"yes", "no"}, 2),
        create_column("code", "i", codes, 2),
        create_dictionary_column(create_column("site", "i", codes, 2),
                                 create_column("", "g", sites, 2), false)};
    return create_batch(columns, 3);
}

START_TEST(test_allocation_failure_releases_every_chunk)
{
    const arrow_column batch = create_example_batch();
    for (int64_t failing = 0;; failing++) {
        stream_state state = {batch, .remaining_count = 3};
        start_tracking(failing, NEVER);
        rtree_status status = convert_stream(&state);
        resource_usage usage = stop_tracking();
        ck_assert_int_eq(usage.live, 0);
        ck_assert_int_eq(state.live_count, 0);
        ck_assert_int_eq(status, failing < usage.allocations ? RTREE_OUT_OF_MEMORY : RTREE_OK);
        if (status == RTREE_OK)
            break;
    }
}
END_TEST

START_TEST(test_stream_failure_is_reported)
{
    stream_state state = {create_example_batch(), .remaining_count = 2, .final_code = EIO};
    FAILS(convert_stream(&state), RTREE_CALLBACK_FAILED, "disk failure");
    ck_assert_int_eq(state.live_count, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_allocation_failure_releases_every_chunk);
    tcase_add_test(tests, test_stream_failure_is_reported);
}
