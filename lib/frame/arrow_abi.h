/* The structures that the Arrow C data interface and C stream interface specify. Their layout is
 * frozen, and each producer and consumer declares them for itself. */
#ifndef RT_FRAME_ARROW_ABI_H
#define RT_FRAME_ARROW_ABI_H

#include <stdint.h>

static constexpr int64_t RT_ARROW_FLAG_DICTIONARY_ORDERED = 1;

struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *out);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *out);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};

#endif
