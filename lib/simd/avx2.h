/* The primitives of portable.h, in AVX2. */
#ifndef RT_SIMD_AVX2_H
#define RT_SIMD_AVX2_H

#include <immintrin.h>

#define LANES 8
#include "simd/lane_masks.h"

static constexpr int MAX_LOOKUP_SIZE = 32;

RT_INLINE unsigned m_to_bits(vm mask)
{
    return (unsigned)_mm256_movemask_ps((__m256)mask);
}

RT_INLINE unsigned count_lanes(unsigned bits)
{
    return (unsigned)__builtin_popcount(bits);
}

RT_INLINE vi v_gather(const int32_t *table, vi index)
{
    return (vi)_mm256_i32gather_epi32(table, (__m256i)index, 4);
}

RT_INLINE vi permute(vi v, vi index)
{
    return (vi)_mm256_permutevar8x32_epi32((__m256i)v, (__m256i)index);
}

RT_INLINE vi select_by_sign(vi clear, vi set, vi sign)
{
    return (vi)_mm256_blendv_ps((__m256)clear, (__m256)set, (__m256)sign);
}

RT_INLINE vi lookup_16(const int32_t *table, vi index)
{
    return select_by_sign(permute(v_load(table), index), permute(v_load(table + 8), index),
                          index << 28);
}

RT_INLINE vi v_lookup(const int32_t *table, int64_t size, vi index)
{
    if (size <= 8)
        return permute(v_load(table), index);
    if (size <= 16)
        return lookup_16(table, index);
    if (size <= 32)
        return select_by_sign(lookup_16(table, index), lookup_16(table + 16, index), index << 27);
    return v_gather(table, index);
}

/* ORDER(bits) packs the indices of the set bits in ascending order, 4 bits each. The output
 * position of a lane is the number of set bits below it. */
#define PACKED_INDEX(bits, lane) \
    (((bits) >> (lane) & 1U) * (lane) << 4 * __builtin_popcount((bits) & ((1U << (lane)) - 1)))
#define ORDER(bits)                                                          \
    (PACKED_INDEX(bits, 1) | PACKED_INDEX(bits, 2) | PACKED_INDEX(bits, 3) | \
     PACKED_INDEX(bits, 4) | PACKED_INDEX(bits, 5) | PACKED_INDEX(bits, 6) | \
     PACKED_INDEX(bits, 7))
#define ORDER_4(bits) ORDER(bits), ORDER((bits) + 1), ORDER((bits) + 2), ORDER((bits) + 3)
#define ORDER_16(bits) ORDER_4(bits), ORDER_4((bits) + 4), ORDER_4((bits) + 8), ORDER_4((bits) + 12)
#define ORDER_64(bits) \
    ORDER_16(bits), ORDER_16((bits) + 16), ORDER_16((bits) + 32), ORDER_16((bits) + 48)

RT_INLINE void v_compress_store(int32_t *destination, vi v, unsigned bits)
{
    static const uint32_t orders[256] = {ORDER_64(0), ORDER_64(64), ORDER_64(128), ORDER_64(192)};
    v_store(destination, permute(v, v_broadcast(orders[bits]) >> 4 * v_iota()));
}

RT_INLINE vi v_prefix_sum(vi v)
{
    v += (vi)_mm256_slli_si256((__m256i)v, 4);
    v += (vi)_mm256_slli_si256((__m256i)v, 8);
    __m256i ends = _mm256_shuffle_epi32((__m256i)v, 0xff);
    return v + (vi)_mm256_permute2x128_si256(ends, ends, 0x08);
}

RT_INLINE vi v_broadcast_last(vi v)
{
    return permute(v, v_broadcast(LANES - 1));
}

RT_INLINE vi v_min(vi a, vi b)
{
    return (vi)_mm256_min_epi32((__m256i)a, (__m256i)b);
}

RT_INLINE vi v_max(vi a, vi b)
{
    return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

RT_INLINE int32_t v_reduce_max(vi v)
{
    v = v_max(v, (vi)_mm256_permute2x128_si256((__m256i)v, (__m256i)v, 1));
    v = v_max(v, (vi)_mm256_shuffle_epi32((__m256i)v, 0x4e));
    return (int32_t)v_max(v, (vi)_mm256_shuffle_epi32((__m256i)v, 0xb1))[0];
}

#endif
