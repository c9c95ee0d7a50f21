/* The vector primitives in portable C. This file, lane_masks.h and vector.h specify their
 * behaviour. */
#ifndef RT_SIMD_PORTABLE_H
#define RT_SIMD_PORTABLE_H

#define LANES 4
#include "simd/lane_masks.h"

/* The largest table for which v_lookup is much faster than v_gather. */
static constexpr int MAX_LOOKUP_SIZE = 0;

RT_INLINE unsigned m_to_bits(vm mask)
{
    vi bits = mask & (vi){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
}

RT_INLINE unsigned count_lanes(unsigned bits)
{
    return 0x4332322132212110U >> 4 * bits & 7;
}

RT_INLINE vi v_gather(const int32_t *table, vi index)
{
    return (vi)(vs){table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
}

/* Equals v_gather. `table` has `size` entries, followed by RT_PADDING readable ones. */
RT_INLINE vi v_lookup(const int32_t *table, int64_t size, vi index)
{
    (void)size;
    return v_gather(table, index);
}

/* Stores the lanes selected by `bits` contiguously. Writes up to LANES entries; those after the
 * selected lanes are zeros or copies of other lanes. */
RT_INLINE void v_compress_store(int32_t *destination, vi v, unsigned bits)
{
    for (int lane = 0; lane < LANES; lane++) {
        *destination = (int32_t)v[lane];
        destination += bits >> lane & 1;
    }
}

/* Returns the inclusive prefix sums of the lanes. */
RT_INLINE vi v_prefix_sum(vi v)
{
    v += (vi){0, v[0], v[1], v[2]};
    return v + (vi){0, 0, v[0], v[1]};
}

/* Copies lane LANES - 1 to every lane. */
RT_INLINE vi v_broadcast_last(vi v)
{
    return v_broadcast(v[LANES - 1]);
}

RT_INLINE vi v_min(vi a, vi b)
{
    return a ^ ((a ^ b) & m_greater(a, b));
}

RT_INLINE vi v_max(vi a, vi b)
{
    return b ^ ((a ^ b) & m_greater(a, b));
}

RT_INLINE int32_t v_reduce_max(vi v)
{
    v = v_max(v, (vi){v[2], v[3], v[0], v[1]});
    return (int32_t)v_max(v, (vi){v[1], v[0], v[3], v[2]})[0];
}

#endif
