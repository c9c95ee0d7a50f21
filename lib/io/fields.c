/* Numbers, arrays and text inside a stored model. Each reader follows its writer. */
#include "io/bytes.h"
#include "io/serialization.h"

bool rt_reader_require(rt_reader *in, bool condition, const char *field_name)
{
    if (!condition && in->status == RTREE_OK)
        in->status = rt_set_error(in->err, RTREE_INVALID_MODEL, "the model is corrupt: invalid %s",
                                  field_name);
    return in->status == RTREE_OK;
}

static bool has_remaining_bytes(rt_reader *in, int64_t count, int64_t stored_size,
                                const char *field_name)
{
    return rt_reader_require(
        in, count >= 0 && count <= (in->end - in->next) / rt_max(stored_size, 1), field_name);
}

const unsigned char *rt_read_bytes(rt_reader *in, int64_t count, int64_t stored_size,
                                   const char *field_name)
{
    if (!has_remaining_bytes(in, count, stored_size, field_name))
        return nullptr;
    in->next += count * stored_size;
    return in->next - count * stored_size;
}

static void *allocate_or_fail(rt_reader *in, int64_t count, size_t size)
{
    void *memory = rt_alloc(in->arena, count, size);
    if (!memory)
        in->status = rt_set_out_of_memory(in->err);
    return memory;
}

void *rt_reader_allocate(rt_reader *in, int64_t count, size_t size, int64_t stored_size,
                         const char *field_name)
{
    void *memory = has_remaining_bytes(in, count, stored_size, field_name)
                       ? allocate_or_fail(in, count, size)
                       : nullptr;
    return memory ? memset(memory, 0, (size_t)count * size) : nullptr;
}

/* A count is an unsigned LEB128 varint. */
static constexpr int CONTINUATION_BIT = 0x80;
static constexpr int MAX_VARINT_SIZE = 10;

void rt_write_count(rtree_buffer *out, int64_t count)
{
    unsigned char bytes[MAX_VARINT_SIZE];
    int64_t size = 0;
    uint64_t remaining = (uint64_t)count;
    for (; remaining >= CONTINUATION_BIT; remaining >>= 7)
        bytes[size++] = (unsigned char)(remaining | CONTINUATION_BIT);
    bytes[size++] = (unsigned char)remaining;
    rt_buffer_append(out, bytes, size);
}

int64_t rt_read_count(rt_reader *in, int64_t min_value, int64_t max_value, const char *field_name)
{
    int64_t count = 0;
    for (int shift = 0; rt_reader_require(in, shift < 63 && in->next < in->end, field_name);
         shift += 7) {
        unsigned char byte = *in->next++;
        count |= (int64_t)(byte % CONTINUATION_BIT) << shift;
        if (byte < CONTINUATION_BIT)
            break;
    }
    return rt_reader_require(in, count >= min_value && count <= max_value, field_name) ? count
                                                                                       : min_value;
}

void rt_write_uint64(rtree_buffer *out, uint64_t word)
{
    unsigned char *memory = rt_buffer_extend(out, 8);
    if (memory)
        rt_bytes_store(memory, word, 8);
}

uint64_t rt_read_uint64(rt_reader *in)
{
    const unsigned char *bytes = rt_read_bytes(in, 1, 8, "length");
    return bytes ? rt_bytes_load(bytes, 8) : 0;
}

/* Between the machine's byte order and the file's, in either direction. */
static void copy_words(void *to, const void *from, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        uint64_t word = rt_bytes_load((const unsigned char *)from + 8 * i, 8);
        memcpy((char *)to + 8 * i, &word, 8);
    }
}

void rt_write_doubles(rtree_buffer *out, const double *values, int64_t count)
{
    void *memory = rt_buffer_extend(out, 8 * count);
    if (memory)
        copy_words(memory, values, count);
}

double *rt_read_doubles(rt_reader *in, int64_t count, const char *field_name)
{
    const unsigned char *bytes = rt_read_bytes(in, count, 8, field_name);
    double *values = bytes ? allocate_or_fail(in, count, sizeof *values) : nullptr;
    if (values)
        copy_words(values, bytes, count);
    return values;
}

void rt_write_double(rtree_buffer *out, double value)
{
    rt_write_doubles(out, &value, 1);
}

double rt_read_double(rt_reader *in)
{
    uint64_t word = rt_read_uint64(in);
    double value = 0;
    memcpy(&value, &word, sizeof value);
    return value;
}

/* An array of integers starts with one count, 4 x base + width - 1, where the base is its minimum,
 * zigzag-encoded. Offsets from it follow, `width` bytes each. */
static constexpr int MAX_INT_WIDTH = 4;

void rt_write_ints(rtree_buffer *out, const int32_t *values, int64_t count)
{
    if (count == 0)
        return;
    int32_t min_value = values[0], max_value = values[0];
    for (int64_t i = 1; i < count; i++) {
        min_value = values[i] < min_value ? values[i] : min_value;
        max_value = values[i] > max_value ? values[i] : max_value;
    }
    int64_t base = min_value, width = 1;
    while ((max_value - base) >> 8 * width)
        width++;
    rt_write_count(out, MAX_INT_WIDTH * (base < 0 ? -2 * base - 1 : 2 * base) + width - 1);
    unsigned char *memory = rt_buffer_extend(out, count * width);
    for (int64_t i = 0; memory && i < count; i++) {
        uint64_t offset = (uint64_t)(values[i] - base);
        if ((count - i) * width >= MAX_INT_WIDTH) /* a store of fixed size is one instruction */
            rt_bytes_store(memory + i * width, offset, MAX_INT_WIDTH);
        else
            rt_bytes_store(memory + i * width, offset, (size_t)width);
    }
}

int32_t *rt_read_ints(rt_reader *in, int64_t count, int32_t min_value, int32_t max_value,
                      const char *field_name)
{
    int64_t header =
        count > 0 ? rt_read_count(in, 0, (MAX_INT_WIDTH * (1LL << 32)) - 1, field_name) : 0;
    int64_t width = header % MAX_INT_WIDTH + 1, zigzag = header / MAX_INT_WIDTH;
    int64_t base = zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2;
    const unsigned char *bytes = rt_read_bytes(in, count, width, field_name);
    int32_t *values = bytes ? allocate_or_fail(in, count, sizeof *values) : nullptr;
    uint64_t mask = (UINT64_C(1) << 8 * width) - 1;
    bool is_out_of_range = false;
    for (int64_t i = 0; values && i < count; i++) {
        uint64_t offset = (count - i) * width >= MAX_INT_WIDTH
                              ? rt_bytes_load(bytes + i * width, MAX_INT_WIDTH) & mask
                              : rt_bytes_load(bytes + i * width, (size_t)width);
        int64_t value = base + (int64_t)offset;
        is_out_of_range |= value < min_value || value > max_value;
        values[i] = (int32_t)value;
    }
    return rt_reader_require(in, !is_out_of_range, field_name) ? values : nullptr;
}

void rt_write_string(rtree_buffer *out, const char *text)
{
    rt_write_count(out, text ? (int64_t)strlen(text) + 1 : 0);
    if (text)
        rt_buffer_append_string(out, text);
}

const char *rt_read_string(rt_reader *in)
{
    int64_t length = rt_read_count(in, 0, INT64_MAX, "text") - 1;
    const unsigned char *bytes = length >= 0 ? rt_read_bytes(in, length, 1, "text") : nullptr;
    if (!bytes || !rt_reader_require(in, !memchr(bytes, 0, (size_t)length), "text"))
        return nullptr;
    char *text = allocate_or_fail(in, length + 1, 1);
    if (text) {
        memcpy(text, bytes, (size_t)length);
        text[length] = '\0';
    }
    return text;
}
