/* Masks for the instruction sets that hold them in ordinary vectors, as all ones or all zeros. */
#ifndef RT_SIMD_LANE_MASKS_H
#define RT_SIMD_LANE_MASKS_H

#include "simd/vector.h"

typedef vi vm;

RT_INLINE vm m_greater(vi a, vi b)
{
    return (vm)((vs)a > (vs)b);
}

RT_INLINE vm m_equal(vi a, vi b)
{
    return (vm)(a == b);
}

/* Sets the lanes of the mask where `v` has the single bit `flag`. */
RT_INLINE vm m_test_bit(vi v, uint32_t flag)
{
    return (vm)((v & flag) == flag);
}

/* Sets lane i of the mask if bit i of `bits` is set. */
RT_INLINE vm m_from_bits(unsigned bits)
{
    vi lane_bit = v_broadcast(1) << v_iota();
    return (vm)((lane_bit & bits) == lane_bit);
}

RT_INLINE vi v_masked_add(vm mask, vi sum, vi term)
{
    return sum + (mask & term);
}

RT_INLINE vi v_select(vm mask, vi set, vi clear)
{
    return (mask & set) | (~mask & clear);
}

#endif
