#include "io/container.h"

#include <errno.h>

#include "io/bytes.h"
#include "io/file.h"

/* The first byte and the line ending show a transfer that treated the file as text. */
static const unsigned char signature[RT_VERSION_OFFSET] = {0x89, 'R', 'T',  'R',
                                                           'E',  'E', '\r', '\n'};

static constexpr int MIN_CONTAINER_SIZE = RT_HEADER_SIZE + RT_CHECKSUM_SIZE;

void rt_container_seal(unsigned char *bytes, int64_t size, rt_model_kind kind,
                       uint32_t format_version)
{
    int64_t checksum_offset = size - RT_CHECKSUM_SIZE;
    memcpy(bytes, signature, sizeof signature);
    rt_bytes_store(bytes + RT_VERSION_OFFSET, format_version, 4);
    rt_bytes_store(bytes + RT_KIND_OFFSET, kind, 4);
    rt_bytes_store(bytes + RT_SIZE_OFFSET, (uint64_t)size, 8);
    rt_bytes_store(bytes + checksum_offset, rt_checksum(bytes, checksum_offset), RT_CHECKSUM_SIZE);
}

rtree_status rt_save_buffer(const rt_codec *codec, const void *model, rtree_buffer **out,
                            rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(model);
    rtree_buffer stored = {};
    rt_buffer_extend(&stored, RT_HEADER_SIZE);
    codec->write(model, &stored);
    if (rt_buffer_extend(&stored, RT_CHECKSUM_SIZE))
        rt_container_seal((unsigned char *)stored.bytes, stored.size, codec->kind,
                          RT_FORMAT_VERSION);
    return rt_buffer_transfer(&stored, out, err);
}

rtree_status rt_save_file(const rt_codec *codec, const void *model, const char *path,
                          rtree_error *err)
{
    RT_REQUIRE(path);
    rtree_buffer *stored = nullptr;
    RT_TRY(rt_save_buffer(codec, model, &stored, err));
    int error_number = rt_file_replace(path, stored);
    rtree_buffer_free(stored);
    return error_number ? rt_set_file_error(error_number, "write", path, err) : RTREE_OK;
}

static const char *get_kind_name(uint64_t kind)
{
    static const char *const names[] = {"a kind of model that this rtree does not know", "a forest",
                                        "a tree", "a kernel estimator"};
    return names[kind < sizeof names / sizeof *names ? kind : 0];
}

/* Writes the total size that the header declares to `declared_size`. */
[[nodiscard]] static rtree_status check_header(const unsigned char *bytes, int64_t size,
                                               int64_t *declared_size, rtree_error *err)
{
    if (size == 0)
        return rt_set_error(err, RTREE_INVALID_MODEL, "the model is truncated: it is empty");
    if (memcmp(bytes, signature, (size_t)rt_min(size, sizeof signature)) != 0)
        return rt_set_error(err, RTREE_INVALID_MODEL, "not an rtree model: the signature is wrong");
    if (size < RT_HEADER_SIZE)
        return rt_set_error(err, RTREE_INVALID_MODEL, "the model is truncated within its header");
    uint64_t version = rt_bytes_load(bytes + RT_VERSION_OFFSET, 4);
    if (version > RT_FORMAT_VERSION)
        return rt_set_error(err, RTREE_INVALID_MODEL,
                            "the model is from a newer rtree: its format is %" PRIu64
                            ", and rtree %s reads up to %d",
                            version, rtree_version_string(), RT_FORMAT_VERSION);
    *declared_size = (int64_t)rt_bytes_load(bytes + RT_SIZE_OFFSET, 8);
    if (version == 0 || *declared_size < MIN_CONTAINER_SIZE || *declared_size == INT64_MAX)
        return rt_set_error(err, RTREE_INVALID_MODEL, "the model is corrupt: invalid header");
    return RTREE_OK;
}

[[nodiscard]] static rtree_status check_container(const unsigned char *bytes, int64_t size,
                                                  rt_model_kind kind, rtree_error *err)
{
    int64_t declared_size = 0, checksum_offset = size - RT_CHECKSUM_SIZE;
    RT_TRY(check_header(bytes, size, &declared_size, err));
    if (size < declared_size)
        return rt_set_error(err, RTREE_INVALID_MODEL,
                            "the model is truncated: it has %" PRId64 " of its %" PRId64 " bytes",
                            size, declared_size);
    if (size > declared_size)
        return rt_set_error(err, RTREE_INVALID_MODEL,
                            "the model is corrupt: more follows its %" PRId64 " bytes",
                            declared_size);
    if (rt_checksum(bytes, checksum_offset) !=
        rt_bytes_load(bytes + checksum_offset, RT_CHECKSUM_SIZE))
        return rt_set_error(err, RTREE_INVALID_MODEL,
                            "the model is corrupt: the checksum is wrong");
    uint64_t stored_kind = rt_bytes_load(bytes + RT_KIND_OFFSET, 4);
    if (stored_kind != kind)
        return rt_set_error(err, RTREE_INVALID_MODEL, "the model is %s, not %s",
                            get_kind_name(stored_kind), get_kind_name(kind));
    return RTREE_OK;
}

rtree_status rt_load_buffer(const rt_codec *codec, const void *bytes, int64_t size, void **model,
                            rtree_error *err)
{
    RT_BEGIN_OUT(model);
    if (size < 0)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT, "size is negative (%" PRId64 ")", size);
    if (size > 0)
        RT_REQUIRE(bytes);
    const unsigned char *start = bytes;
    RT_TRY(check_container(start, size, codec->kind, err));
    rt_arena arena = {};
    rt_reader in = {start + RT_HEADER_SIZE,
                    start + size - RT_CHECKSUM_SIZE,
                    &arena,
                    RTREE_OK,
                    err,
                    (int64_t)rt_bytes_load(start + RT_VERSION_OFFSET, 4)};
    void *loaded = codec->read(&in);
    if (arena.failed)
        in.status = rt_set_out_of_memory(err);
    if (!rt_reader_require(&in, loaded && in.next == in.end, "length") || !loaded) {
        rt_arena_free(&arena);
        return in.status;
    }
    *(rt_arena *)loaded = arena;
    *model = loaded;
    return RTREE_OK;
}

/* Reads past the header only if it is a model's, and then one byte more than it declares. */
static int read_model(const char *path, rtree_buffer *stored)
{
    FILE *file = rt_system_open(path);
    if (!file)
        return errno;
    int64_t declared_size = 0;
    int error_number = rt_file_read(file, RT_HEADER_SIZE, stored);
    if (!error_number && check_header((const unsigned char *)stored->bytes, stored->size,
                                      &declared_size, nullptr) == RTREE_OK)
        error_number = rt_file_read(file, declared_size + 1, stored);
    (void)fclose(file);
    return error_number;
}

rtree_status rt_load_file(const rt_codec *codec, const char *path, void **model, rtree_error *err)
{
    RT_BEGIN_OUT(model);
    RT_REQUIRE(path);
    rtree_buffer stored = {};
    int error_number = read_model(path, &stored);
    rtree_status status = error_number
                              ? rt_set_file_error(error_number, "read", path, err)
                              : rt_load_buffer(codec, stored.bytes, stored.size, model, err);
    rt_buffer_clear(&stored);
    return status;
}
