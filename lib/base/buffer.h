/* A growable byte buffer. */
#ifndef RT_BASE_BUFFER_H
#define RT_BASE_BUFFER_H

#include "base/error.h"

/* Initialize with {}. After a failed allocation `failed` stays set and appending does nothing. */
struct rtree_buffer {
    char *bytes;
    int64_t size, capacity;
    bool failed;
};

/* Appends `size` bytes for the caller to fill. nullptr on failure. */
void *rt_buffer_extend(rtree_buffer *buffer, int64_t size);
void rt_buffer_append(rtree_buffer *buffer, const void *bytes, int64_t size);
void rt_buffer_append_string(rtree_buffer *buffer, const char *text);
/* `format` must not convert floating-point values, which depend on the locale. */
void rt_buffer_append_format(rtree_buffer *buffer, const char *format, ...) RT_PRINTF(2, 3);
/* As %.*g, with a decimal point under any locale. */
void rt_buffer_append_double(rtree_buffer *buffer, double value, int digits);
/* Frees the bytes and leaves an empty buffer. */
void rt_buffer_clear(rtree_buffer *buffer);
/* Transfers ownership of the bytes to a new handle, or reports an earlier allocation failure.
 * Leaves `buffer` empty. */
[[nodiscard]] rtree_status rt_buffer_transfer(rtree_buffer *buffer, rtree_buffer **out,
                                              rtree_error *err);

#endif
