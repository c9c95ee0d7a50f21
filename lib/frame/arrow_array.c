#include "frame/arrow_array.h"

#include <math.h>
#include <string.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "decimals are read as little-endian");

/* With this limit no byte offset of a value can overflow. */
static constexpr int64_t MAX_ELEMENT_COUNT = INT64_C(1) << 56;

static bool has_expected_buffer_count(int64_t buffer_count, rt_arrow_layout layout)
{
    switch (layout) {
    case RT_ARROW_NULL:
        return buffer_count == 0 || buffer_count == 1; /* Polars exports an unused bitmap. */
    case RT_ARROW_STRUCT:
        return buffer_count == 1;
    case RT_ARROW_STRING:
        return buffer_count == 3;
    case RT_ARROW_STRING_VIEW:
        return buffer_count >= 3;
    default:
        return buffer_count == 2;
    }
}

const char *rt_arrow_find_violation(const struct ArrowArray *array, const rt_arrow_type *type,
                                    int64_t min_length)
{
    if (!array || !array->release)
        return "is NULL or has been released";
    if (array->length < 0 || array->offset < 0 || array->length > MAX_ELEMENT_COUNT ||
        array->offset > MAX_ELEMENT_COUNT)
        return "has a length or an offset out of range";
    if (array->length < min_length)
        return "is shorter than its record batch";
    if (!has_expected_buffer_count(array->n_buffers, type->layout))
        return "has the wrong number of buffers for its format";
    if (array->n_buffers > 0 && !array->buffers)
        return "has a NULL list of buffers";
    if (type->layout != RT_ARROW_NULL && array->null_count > 0 && !array->buffers[0])
        return "has nulls but no validity bitmap";
    if (array->n_buffers > 1 && array->length > 0 && !array->buffers[1])
        return "has a NULL buffer of values";
    return nullptr;
}

#define LOAD(type, address) (*(type *)memcpy(&(type){0}, address, sizeof(type)))

static const char *get_element(const struct ArrowArray *array, int width, int64_t index)
{
    return (const char *)array->buffers[1] + (array->offset + index) * width;
}

static inline int64_t load_integer(const char *element, int width, bool is_signed)
{
    switch (width) {
    case 1:
        return is_signed ? (int64_t)LOAD(int8_t, element) : LOAD(uint8_t, element);
    case 2:
        return is_signed ? (int64_t)LOAD(int16_t, element) : LOAD(uint16_t, element);
    case 4:
        return is_signed ? (int64_t)LOAD(int32_t, element) : LOAD(uint32_t, element);
    default:
        return LOAD(int64_t, element);
    }
}

int64_t rt_arrow_read_integer(const struct ArrowArray *array, const rt_arrow_type *type,
                              int64_t index)
{
    return load_integer(get_element(array, type->width, index), type->width,
                        type->layout == RT_ARROW_SIGNED);
}

/* Converts a two's complement integer of 128 or 256 bits. */
static double load_wide_integer(const char *element, int width)
{
    bool is_negative = LOAD(int8_t, element + width - 1) < 0, carry = is_negative;
    double magnitude = 0, limb_value = 1;
    for (int byte = 0; byte < width; byte += 8, limb_value *= 0x1p64) {
        uint64_t limb = LOAD(uint64_t, element + byte);
        limb = (is_negative ? ~limb : limb) + carry;
        carry = carry && limb == 0;
        magnitude += (double)limb * limb_value;
    }
    return is_negative ? -magnitude : magnitude;
}

static double load_half_float(const char *element)
{
    int bits = LOAD(uint16_t, element), exponent = bits >> 10 & 31, fraction = bits & 1023;
    if (exponent == 31 && fraction != 0)
        return NAN;
    double magnitude =
        exponent == 0 ? fraction * 0x1p-24 : (fraction + 1024) * 0x1p-25 * (1U << exponent);
    return (bits >> 15 ? -1 : 1) * (exponent == 31 ? INFINITY : magnitude);
}

static double load_number(const char *element, rt_arrow_type type)
{
    if (type.layout == RT_ARROW_FLOAT && type.width == 2)
        return load_half_float(element);
    if (type.layout == RT_ARROW_FLOAT)
        return type.width == 4 ? LOAD(float, element) : LOAD(double, element);
    if (type.layout == RT_ARROW_UNSIGNED)
        return (double)(uint64_t)load_integer(element, type.width, false);
    if (type.width > 8)
        return load_wide_integer(element, type.width) * type.multiplier / type.divisor;
    int64_t integer = load_integer(element, type.width, true);
    if (type.divisor == 1)
        return (double)integer * type.multiplier;
    return (double)integer / type.divisor;
}

void rt_arrow_read_numbers(const rt_arrow_slice *slice, const rt_arrow_type *type, double *output)
{
    const struct ArrowArray *array = slice->array;
    const int64_t first_index = slice->first_index, row_count = slice->row_count;
    if (type->layout == RT_ARROW_NULL) {
        for (int64_t row = 0; row < row_count; row++)
            output[row] = NAN;
    } else if (type->layout == RT_ARROW_BOOLEAN) {
        for (int64_t row = 0; row < row_count; row++)
            output[row] = rt_arrow_get_bit(array->buffers[1], array->offset + first_index + row);
    } else if (row_count > 0) {
        const rt_arrow_type local = *type;
        const char *elements = get_element(array, local.width, first_index);
        for (int64_t row = 0; row < row_count; row++)
            output[row] = load_number(elements + row * local.width, local);
    }
    if (rt_arrow_has_nulls(array) || (slice->batch && rt_arrow_has_nulls(slice->batch)))
        for (int64_t row = 0; row < row_count; row++)
            if (rt_arrow_is_null_row(slice, row))
                output[row] = NAN;
}

/* A view is a length and either up to 12 bytes, or a prefix, a buffer index and an offset. The
 * array's last buffer lists the sizes of its data buffers. */
static bool read_view(const struct ArrowArray *array, const char *view, rt_text *text)
{
    constexpr int MAX_INLINE_LENGTH = 12;
    *text = (rt_text){view + 4, LOAD(int32_t, view)};
    if (text->length <= MAX_INLINE_LENGTH)
        return text->length >= 0;
    int64_t buffer = LOAD(int32_t, view + 8), offset = LOAD(int32_t, view + 12);
    const char *sizes = array->buffers[array->n_buffers - 1];
    if (buffer < 0 || buffer >= array->n_buffers - 3 || !sizes || !array->buffers[2 + buffer] ||
        offset < 0 || offset + text->length > LOAD(int64_t, sizes + 8 * buffer))
        return false;
    text->bytes = (const char *)array->buffers[2 + buffer] + offset;
    return true;
}

bool rt_arrow_read_text(const struct ArrowArray *array, const rt_arrow_type *type, int64_t index,
                        rt_text *text)
{
    const int width = type->width;
    const char *element = get_element(array, width, index);
    if (type->layout == RT_ARROW_STRING_VIEW)
        return read_view(array, element, text);
    int64_t begin = load_integer(element, width, true);
    int64_t end = load_integer(element + width, width, true);
    int64_t size = load_integer(get_element(array, width, array->length), width, true);
    if (begin < 0 || begin > end || end > size || (begin < end && !array->buffers[2]))
        return false;
    *text = (rt_text){begin < end ? (const char *)array->buffers[2] + begin : "", end - begin};
    return true;
}
