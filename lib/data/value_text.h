/* Feature values as text for people, independent of the locale. */
#ifndef RT_DATA_VALUE_TEXT_H
#define RT_DATA_VALUE_TEXT_H

#include "base/buffer.h"
#include "data/schema.h"

/* Appends the shortest decimal that parses to a double within `tolerance` of `value`. */
void rt_append_shortest_decimal(rtree_buffer *out, double value, double tolerance);
/* Appends a value of a feature without levels, to within `tolerance`: an ISO 8601 date or UTC time
 * for RTREE_COLUMN_DATETIME, seconds for RTREE_COLUMN_DURATION, and otherwise a number. */
void rt_append_feature_value(rtree_buffer *out, rtree_column_kind kind, double value,
                             double tolerance);

#endif
