/* Parses the type of an Arrow column. */
#ifndef RT_FRAME_ARROW_TYPE_H
#define RT_FRAME_ARROW_TYPE_H

#include "data/schema.h"
#include "frame/arrow_abi.h"

typedef enum rt_arrow_layout : uint8_t {
    RT_ARROW_NULL,
    RT_ARROW_BOOLEAN,
    RT_ARROW_SIGNED, /* also decimals, dates, times and durations */
    RT_ARROW_UNSIGNED,
    RT_ARROW_FLOAT,
    RT_ARROW_STRING,
    RT_ARROW_STRING_VIEW,
    RT_ARROW_STRUCT
} rt_arrow_layout;

typedef struct rt_arrow_type {
    rt_arrow_layout layout;
    int width; /* the bytes of a value, of a string's offset or of a string view */
    rtree_column_kind kind;
    /* A stored integer n is the value n * multiplier / divisor. */
    double multiplier, divisor;
} rt_arrow_type;

typedef struct rt_arrow_column_type {
    rt_arrow_type values, indices; /* `indices` only if is_dictionary */
    bool is_dictionary, is_ordered;
} rt_arrow_column_type;

/* `column` identifies the column in the error message. */
[[nodiscard]] rtree_status rt_arrow_parse_column_type(const struct ArrowSchema *schema,
                                                      const char *column,
                                                      rt_arrow_column_type *type, rtree_error *err);

static inline bool rt_arrow_is_text(const rt_arrow_type *type)
{
    return type->layout == RT_ARROW_STRING || type->layout == RT_ARROW_STRING_VIEW;
}

/* Returns whether the values are integers of at most 64 bits that need no scaling. */
static inline bool rt_arrow_is_integer(const rt_arrow_type *type)
{
    return (type->layout == RT_ARROW_SIGNED || type->layout == RT_ARROW_UNSIGNED) &&
           type->width <= 8 && type->kind == RTREE_COLUMN_NUMERIC &&
           type->multiplier == type->divisor;
}

#endif
