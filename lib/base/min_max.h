/* The minimum and maximum of two integers. */
#ifndef RT_BASE_MIN_MAX_H
#define RT_BASE_MIN_MAX_H

#include <stdint.h>

static inline int64_t rt_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t rt_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

#endif
