/* Radix sort of floating-point values. */
#ifndef RT_BASE_SORT_H
#define RT_BASE_SORT_H

#include <math.h>
#include <string.h>

#include "base/arena.h"

typedef struct rt_sort_item {
    uint64_t key;
    int32_t index;
} rt_sort_item;

/* A key with the order of the value. NaN has the key 0, below all others; -0.0 has that of 0.0. */
static inline uint64_t rt_get_sort_key(double value)
{
    uint64_t bits = 0;
    value += 0.0;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0 : bits ^ ((0 - (bits >> 63)) | UINT64_C(1) << 63);
}

/* Stable sort by key. `scratch_items` has a capacity of `count` items. */
void rt_sort_items(rt_sort_item *items, rt_sort_item *scratch_items, int64_t count);

/* The indices 0 to count - 1 in ascending order of values[index * stride], in `arena`. nullptr on
 * failure. */
int32_t *rt_argsort(const double *values, int64_t stride, int64_t count, rt_arena *arena);

#endif
