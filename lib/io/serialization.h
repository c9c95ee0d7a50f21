/* The container of a stored model, and the fields inside it. docs/format.md is the specification.
 */
#ifndef RT_IO_SERIALIZATION_H
#define RT_IO_SERIALIZATION_H

#include "base/buffer.h"
#include "data/schema.h"
#include "options/options.h"

typedef enum rt_model_kind : uint32_t {
    RT_KIND_FOREST = 1,
    RT_KIND_TREE = 2,
    RT_KIND_KERNEL = 3
} rt_model_kind;

/* Writing. Fields are little-endian; a failure is kept in the buffer. Arrays have no count of their
 * own. Counts and other integers take as few bytes as they need. */
void rt_write_count(rtree_buffer *out, int64_t count); /* >= 0 */
void rt_write_uint64(rtree_buffer *out, uint64_t word);
void rt_write_double(rtree_buffer *out, double value);
void rt_write_doubles(rtree_buffer *out, const double *values, int64_t count);
void rt_write_ints(rtree_buffer *out, const int32_t *values, int64_t count);
void rt_write_string(rtree_buffer *out, const char *text); /* may be nullptr */
void rt_write_options(rtree_buffer *out, const rtree_options *options);
void rt_write_schema(rtree_buffer *out, const rtree_schema *schema);

/* Reading. After the first error `status` is set, and every getter gives 0 (or `min_value`) or
 * nullptr. An array is allocated, in `arena`, only if the remaining bytes can hold it. */
typedef struct rt_reader {
    const unsigned char *next, *end;
    rt_arena *arena;
    rtree_status status;
    rtree_error *err;
    int64_t format_version; /* of the input; writers always use the latest */
} rt_reader;

/* Unless `condition`, records that the model is corrupt, naming `field_name`. Returns whether
 * `status` is RTREE_OK. */
bool rt_reader_require(rt_reader *in, bool condition, const char *field_name);
/* Allocates zeroed memory for `count` elements that each take at least `stored_size` bytes of the
 * rest of the input.
 */
void *rt_reader_allocate(rt_reader *in, int64_t count, size_t size, int64_t stored_size,
                         const char *field_name);
int64_t rt_read_count(rt_reader *in, int64_t min_value, int64_t max_value, const char *field_name);
/* Consumes `count` elements of `stored_size` bytes each, and returns their address in the input. */
const unsigned char *rt_read_bytes(rt_reader *in, int64_t count, int64_t stored_size,
                                   const char *field_name);
uint64_t rt_read_uint64(rt_reader *in);
double rt_read_double(rt_reader *in);
double *rt_read_doubles(rt_reader *in, int64_t count, const char *field_name);
int32_t *rt_read_ints(rt_reader *in, int64_t count, int32_t min_value, int32_t max_value,
                      const char *field_name);
const char *rt_read_string(rt_reader *in);
/* Values pass the same checks as a caller's. */
rtree_options *rt_read_options(rt_reader *in);
rtree_schema rt_read_schema(rt_reader *in);

/* How one kind of handle is stored. `read` builds the model in `in->arena`. */
typedef struct rt_codec {
    rt_model_kind kind;
    void (*write)(const void *model, rtree_buffer *out);
    void *(*read)(rt_reader *in);
} rt_codec;

/* Complete implementations of the public calls, with argument checks. A load checks the container,
 * and that `read` used every byte. The model's first member must be its rt_arena, which the load
 * fills in. */
[[nodiscard]] rtree_status rt_save_buffer(const rt_codec *codec, const void *model,
                                          rtree_buffer **out, rtree_error *err);
[[nodiscard]] rtree_status rt_save_file(const rt_codec *codec, const void *model, const char *path,
                                        rtree_error *err);
[[nodiscard]] rtree_status rt_load_buffer(const rt_codec *codec, const void *bytes, int64_t size,
                                          void **model, rtree_error *err);
[[nodiscard]] rtree_status rt_load_file(const rt_codec *codec, const char *path, void **model,
                                        rtree_error *err);

#endif
