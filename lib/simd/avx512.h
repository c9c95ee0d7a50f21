/* The primitives of portable.h, in AVX-512. */
#ifndef RT_SIMD_AVX512_H
#define RT_SIMD_AVX512_H

#include <immintrin.h>

#define LANES 16
#include "simd/vector.h"

static constexpr int MAX_LOOKUP_SIZE = 256;

typedef __mmask16 vm;

RT_INLINE vm m_greater(vi a, vi b)
{
    return _mm512_cmpgt_epi32_mask((__m512i)a, (__m512i)b);
}

RT_INLINE vm m_equal(vi a, vi b)
{
    return _mm512_cmpeq_epi32_mask((__m512i)a, (__m512i)b);
}

RT_INLINE vm m_test_bit(vi v, uint32_t flag)
{
    return _mm512_test_epi32_mask((__m512i)v, (__m512i)v_broadcast(flag));
}

RT_INLINE vm m_from_bits(unsigned bits)
{
    return (vm)bits;
}

RT_INLINE vi v_masked_add(vm mask, vi sum, vi term)
{
    return (vi)_mm512_mask_add_epi32((__m512i)sum, mask, (__m512i)sum, (__m512i)term);
}

RT_INLINE unsigned m_to_bits(vm mask)
{
    return mask;
}

RT_INLINE unsigned count_lanes(unsigned bits)
{
    return (unsigned)__builtin_popcount(bits);
}

RT_INLINE vi v_select(vm mask, vi set, vi clear)
{
    return (vi)_mm512_mask_blend_epi32(mask, (__m512i)clear, (__m512i)set);
}

RT_INLINE vi v_gather(const int32_t *table, vi index)
{
    return (vi)_mm512_i32gather_epi32((__m512i)index, table, 4);
}

RT_INLINE vi lookup_32(const int32_t *table, vi index)
{
    return (vi)_mm512_permutex2var_epi32((__m512i)v_load(table), (__m512i)index,
                                         (__m512i)v_load(table + 16));
}

RT_INLINE vi lookup_64(const int32_t *table, vi index)
{
    return v_select(m_test_bit(index, 32), lookup_32(table + 32, index), lookup_32(table, index));
}

RT_INLINE vi lookup_128(const int32_t *table, vi index)
{
    return v_select(m_test_bit(index, 64), lookup_64(table + 64, index), lookup_64(table, index));
}

RT_INLINE vi v_lookup(const int32_t *table, int64_t size, vi index)
{
    if (size <= 32)
        return lookup_32(table, index);
    if (size <= 64)
        return lookup_64(table, index);
    if (size <= 128)
        return lookup_128(table, index);
    if (size <= 256)
        return v_select(m_test_bit(index, 128), lookup_128(table + 128, index),
                        lookup_128(table, index));
    return v_gather(table, index);
}

/* A compress with a memory operand is microcoded on some CPUs, so this compresses into a register.
 */
RT_INLINE void v_compress_store(int32_t *destination, vi v, unsigned bits)
{
    v_store(destination, (vi)_mm512_mask_compress_epi32((__m512i)v, (vm)bits, (__m512i)v));
}

RT_INLINE vi v_prefix_sum(vi v)
{
    const __m512i zero = _mm512_setzero_si512();
    v += (vi)_mm512_alignr_epi32((__m512i)v, zero, 15);
    v += (vi)_mm512_alignr_epi32((__m512i)v, zero, 14);
    v += (vi)_mm512_alignr_epi32((__m512i)v, zero, 12);
    return v + (vi)_mm512_alignr_epi32((__m512i)v, zero, 8);
}

RT_INLINE vi v_broadcast_last(vi v)
{
    return (vi)_mm512_permutexvar_epi32((__m512i)v_broadcast(LANES - 1), (__m512i)v);
}

RT_INLINE vi v_min(vi a, vi b)
{
    return (vi)_mm512_min_epi32((__m512i)a, (__m512i)b);
}

RT_INLINE vi v_max(vi a, vi b)
{
    return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

RT_INLINE int32_t v_reduce_max(vi v)
{
    return _mm512_reduce_max_epi32((__m512i)v);
}

#endif
