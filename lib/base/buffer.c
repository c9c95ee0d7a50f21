#include "base/buffer.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"

void *rt_buffer_extend(rtree_buffer *buffer, int64_t size)
{
    if (size < 0 || size > PTRDIFF_MAX / 2 - buffer->size)
        buffer->failed = true;
    if (buffer->failed)
        return nullptr;
    int64_t required_capacity = buffer->size + size + 1;
    if (required_capacity > buffer->capacity) {
        int64_t capacity = required_capacity + required_capacity / 2 + 64;
        char *bytes = rt_reallocate(buffer->bytes, buffer->capacity, capacity);
        if (!bytes) {
            buffer->failed = true;
            return nullptr;
        }
        buffer->bytes = bytes;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    buffer->bytes[buffer->size] = '\0';
    return buffer->bytes + buffer->size - size;
}

void rt_buffer_append(rtree_buffer *buffer, const void *bytes, int64_t size)
{
    void *destination = rt_buffer_extend(buffer, size);
    if (destination && size > 0)
        memcpy(destination, bytes, (size_t)size);
}

void rt_buffer_append_string(rtree_buffer *buffer, const char *text)
{
    rt_buffer_append(buffer, text, (int64_t)strlen(text));
}

void rt_buffer_append_format(rtree_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(nullptr, 0, format, arguments);
    va_end(arguments);
    char *destination = rt_buffer_extend(buffer, size);
    if (!destination)
        return;
    va_start(arguments, format);
    (void)vsnprintf(destination, (size_t)size + 1, format, arguments);
    va_end(arguments);
}

void rt_buffer_append_double(rtree_buffer *buffer, double value, int digits)
{
    char text[64];
    (void)snprintf(text, sizeof text, "%.*g", digits, value);
    /* The locale's radix, which may take several bytes, is all that lies between the digits. */
    size_t integer_length = strspn(text, "-0123456789");
    size_t radix_length = isfinite(value) ? strcspn(text + integer_length, "0123456789e") : 0;
    rt_buffer_append(buffer, text, (int64_t)integer_length);
    if (radix_length > 0)
        rt_buffer_append_string(buffer, ".");
    rt_buffer_append_string(buffer, text + integer_length + radix_length);
}

void rt_buffer_clear(rtree_buffer *buffer)
{
    rt_release_call_memory(buffer->capacity);
    free(buffer->bytes);
    *buffer = (rtree_buffer){};
}

rtree_status rt_buffer_transfer(rtree_buffer *buffer, rtree_buffer **out, rtree_error *err)
{
    *out = rt_buffer_extend(buffer, 0) ? malloc(sizeof **out) : nullptr;
    if (!*out) {
        rt_buffer_clear(buffer);
        return rt_set_out_of_memory(err);
    }
    **out = *buffer;
    *buffer = (rtree_buffer){};
    return RTREE_OK;
}

const char *rtree_buffer_bytes(const rtree_buffer *buffer)
{
    return buffer ? buffer->bytes : nullptr;
}

int64_t rtree_buffer_size(const rtree_buffer *buffer)
{
    return buffer ? buffer->size : 0;
}

void rtree_buffer_free(rtree_buffer *buffer)
{
    if (buffer)
        rt_buffer_clear(buffer);
    free(buffer);
}
