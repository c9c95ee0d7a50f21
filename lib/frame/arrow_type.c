#include "frame/arrow_type.h"

#include <stdlib.h>
#include <string.h>

/* The formats without parameters. The time zone that follows the colon of a timestamp is ignored,
 * since the stored value is in UTC. */
static const struct {
    const char *format;
    rt_arrow_type type;
} formats[] = {
    {"n", {RT_ARROW_NULL, 0, RTREE_COLUMN_NUMERIC, 1, 1}},
    {"b", {RT_ARROW_BOOLEAN, 0, RTREE_COLUMN_NUMERIC, 1, 1}},
    {"c", {RT_ARROW_SIGNED, 1, RTREE_COLUMN_NUMERIC, 1, 1}},
    {"s", {RT_ARROW_SIGNED, 2, RTREE_COLUMN_NUMERIC, 1, 1}},
    {"i", {RT_ARROW_SIGNED, 4, RTREE_COLUMN_NUMERIC, 1, 1}},
    {"l", {RT_ARROW_SIGNED, 8, RTREE_COLUMN_NUMERIC, 1, 1}},
    {"C", {RT_ARROW_UNSIGNED, 1, RTREE_COLUMN_NUMERIC, 1, 1}},
    {"S", {RT_ARROW_UNSIGNED, 2, RTREE_COLUMN_NUMERIC, 1, 1}},
    {"I", {RT_ARROW_UNSIGNED, 4, RTREE_COLUMN_NUMERIC, 1, 1}},
    {"L", {RT_ARROW_UNSIGNED, 8, RTREE_COLUMN_NUMERIC, 1, 1}},
    {"e", {RT_ARROW_FLOAT, 2, RTREE_COLUMN_NUMERIC, 1, 1}},
    {"f", {RT_ARROW_FLOAT, 4, RTREE_COLUMN_NUMERIC, 1, 1}},
    {"g", {RT_ARROW_FLOAT, 8, RTREE_COLUMN_NUMERIC, 1, 1}},
    {"u", {RT_ARROW_STRING, 4, RTREE_COLUMN_CATEGORICAL, 1, 1}},
    {"U", {RT_ARROW_STRING, 8, RTREE_COLUMN_CATEGORICAL, 1, 1}},
    {"vu", {RT_ARROW_STRING_VIEW, 16, RTREE_COLUMN_CATEGORICAL, 1, 1}},
    {"tdD", {RT_ARROW_SIGNED, 4, RTREE_COLUMN_DATETIME, 86400, 1}},
    {"tdm", {RT_ARROW_SIGNED, 8, RTREE_COLUMN_DATETIME, 1, 1e3}},
    {"tss:", {RT_ARROW_SIGNED, 8, RTREE_COLUMN_DATETIME, 1, 1}},
    {"tsm:", {RT_ARROW_SIGNED, 8, RTREE_COLUMN_DATETIME, 1, 1e3}},
    {"tsu:", {RT_ARROW_SIGNED, 8, RTREE_COLUMN_DATETIME, 1, 1e6}},
    {"tsn:", {RT_ARROW_SIGNED, 8, RTREE_COLUMN_DATETIME, 1, 1e9}},
    {"tts", {RT_ARROW_SIGNED, 4, RTREE_COLUMN_DURATION, 1, 1}},
    {"ttm", {RT_ARROW_SIGNED, 4, RTREE_COLUMN_DURATION, 1, 1e3}},
    {"ttu", {RT_ARROW_SIGNED, 8, RTREE_COLUMN_DURATION, 1, 1e6}},
    {"ttn", {RT_ARROW_SIGNED, 8, RTREE_COLUMN_DURATION, 1, 1e9}},
    {"tDs", {RT_ARROW_SIGNED, 8, RTREE_COLUMN_DURATION, 1, 1}},
    {"tDm", {RT_ARROW_SIGNED, 8, RTREE_COLUMN_DURATION, 1, 1e3}},
    {"tDu", {RT_ARROW_SIGNED, 8, RTREE_COLUMN_DURATION, 1, 1e6}},
    {"tDn", {RT_ARROW_SIGNED, 8, RTREE_COLUMN_DURATION, 1, 1e9}},
};

/* Parses "d:PRECISION,SCALE" or "d:PRECISION,SCALE,BITS". */
static bool parse_decimal(const char *format, rt_arrow_type *type)
{
    constexpr int MAX_SCALE = 300;
    const char *comma = strchr(format, ',');
    if (strncmp(format, "d:", 2) != 0 || !comma)
        return false;
    char *end = nullptr;
    long scale = strtol(comma + 1, &end, 10), bits = 128;
    if (end == comma + 1 || scale < -MAX_SCALE || scale > MAX_SCALE)
        return false;
    if (*end == ',')
        bits = strtol(end + 1, &end, 10);
    if (*end != '\0' || (bits != 32 && bits != 64 && bits != 128 && bits != 256))
        return false;
    *type = (rt_arrow_type){RT_ARROW_SIGNED, (int)bits / 8, RTREE_COLUMN_NUMERIC, 1, 1};
    for (long digit = 0; digit < labs(scale); digit++)
        *(scale > 0 ? &type->divisor : &type->multiplier) *= 10;
    return true;
}

static bool parse_format(const char *format, rt_arrow_type *type)
{
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        size_t length = strlen(formats[i].format);
        if (strncmp(format, formats[i].format, length) == 0 &&
            (format[length] == '\0' || format[length - 1] == ':')) {
            *type = formats[i].type;
            return true;
        }
    }
    return parse_decimal(format, type);
}

static int32_t read_length(const char **cursor)
{
    int32_t length = 0;
    memcpy(&length, *cursor, sizeof length);
    *cursor += sizeof length;
    return length;
}

static bool is_equal_text(const char *text, int32_t length, const char *expected)
{
    return (size_t)length == strlen(expected) && memcmp(text, expected, (size_t)length) == 0;
}

/* An extension type gives its stored values another meaning, such as a count of months. */
[[nodiscard]] static rtree_status check_extension(const char *metadata, const char *column,
                                                  rtree_error *err)
{
    for (int32_t remaining = metadata ? read_length(&metadata) : 0; remaining > 0; remaining--) {
        const char *texts[2];
        int32_t lengths[2];
        for (int i = 0; i < 2; i++) {
            lengths[i] = read_length(&metadata);
            if (lengths[i] < 0)
                return rt_set_error(err, RTREE_INVALID_DATA,
                                    "the metadata of column %s has the length %d", column,
                                    lengths[i]);
            texts[i] = metadata;
            metadata += lengths[i];
        }
        if (is_equal_text(texts[0], lengths[0], "ARROW:extension:name"))
            return rt_set_error(err, RTREE_UNSUPPORTED,
                                "column %s has the extension type \"%.*s\"; cast it to a number, "
                                "a timestamp or a dictionary",
                                column, (int)rt_min(lengths[1], 40), texts[1]);
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status parse_type(const struct ArrowSchema *schema, const char *column,
                                             rt_arrow_type *type, rtree_error *err)
{
    if (!schema->format)
        return rt_set_error(err, RTREE_INVALID_DATA, "the format of column %s is NULL", column);
    if (!parse_format(schema->format, type))
        return rt_set_error(
            err, RTREE_UNSUPPORTED,
            "column %s has the Arrow format \"%.30s\"; expected a numeric, boolean, "
            "temporal, text or dictionary type",
            column, schema->format);
    return check_extension(schema->metadata, column, err);
}

rtree_status rt_arrow_parse_column_type(const struct ArrowSchema *schema, const char *column,
                                        rt_arrow_column_type *type, rtree_error *err)
{
    *type = (rt_arrow_column_type){.is_dictionary = schema->dictionary != nullptr};
    if (!type->is_dictionary)
        return parse_type(schema, column, &type->values, err);
    type->is_ordered = schema->flags & RT_ARROW_FLAG_DICTIONARY_ORDERED;
    RT_TRY(parse_type(schema, column, &type->indices, err));
    if (!rt_arrow_is_integer(&type->indices) || schema->dictionary->dictionary)
        return rt_set_error(err, RTREE_UNSUPPORTED,
                            "column %s must have integer indices into one dictionary", column);
    return parse_type(schema->dictionary, column, &type->values, err);
}
