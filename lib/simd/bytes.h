/* Vectors of bytes. Include one of portable.h, avx2.h, avx512.h and neon.h first. */
#ifndef RT_SIMD_BYTES_H
#define RT_SIMD_BYTES_H

#include "simd/vector.h"

/* 4 * LANES lanes: `vb` holds uint8_t and `vsb` int8_t. */
typedef uint8_t vb __attribute__((vector_size(4 * LANES)));
typedef int8_t vsb __attribute__((vector_size(4 * LANES)));

/* Returns 0, 1, 2, ... */
RT_INLINE vb v_byte_iota(void)
{
    vb indices = {};
    UNROLLED for (int lane = 0; lane < 4 * LANES; lane++) indices[lane] = (uint8_t)lane;
    return indices;
}

/* Returns table[index] in each lane, for a table of 16 bytes and indices below 16. */
RT_INLINE vb v_lookup_bytes(const uint8_t *table, vb index)
{
#if defined(RT_SIMD_AVX512_H)
    return (vb)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table)),
                                   (__m512i)index);
#elif defined(RT_SIMD_AVX2_H)
    return (vb)_mm256_shuffle_epi8(
        _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table)), (__m256i)index);
#elif defined(RT_SIMD_NEON_H)
    return (vb)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)index);
#else
    for (int lane = 0; lane < 4 * LANES; lane++)
        index[lane] = table[index[lane]];
    return index;
#endif
}

/* Loads LANES 64-bit words, and separates their low and high 32 bits. */
RT_INLINE void v_load_halves(const uint64_t *words, vi *low, vi *high)
{
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    vi a;
    vi b;
    memcpy(&a, words, sizeof a);
    memcpy(&b, words + LANES / 2, sizeof b);
#if LANES == 4
    *low = __builtin_shufflevector(a, b, 0, 2, 4, 6);
    *high = __builtin_shufflevector(a, b, 1, 3, 5, 7);
#elif LANES == 8
    *low = (vi)__builtin_shufflevector((vf)a, (vf)b, 0, 2, 4, 6, 8, 10, 12, 14);
    *high = (vi)__builtin_shufflevector((vf)a, (vf)b, 1, 3, 5, 7, 9, 11, 13, 15);
#else
    *low = __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    *high =
        __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
#endif
}

#endif
