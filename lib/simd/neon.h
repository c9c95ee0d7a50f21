/* The primitives of portable.h, in AArch64's NEON. */
#ifndef RT_SIMD_NEON_H
#define RT_SIMD_NEON_H

#include <arm_neon.h>

#define LANES 4
#include "simd/lane_masks.h"

static constexpr int MAX_LOOKUP_SIZE = 16;

RT_INLINE unsigned m_to_bits(vm mask)
{
    return vaddvq_u32((uint32x4_t)(mask & (vi){1, 2, 4, 8}));
}

/* The constant is a popcount table of 16 nibbles. The popcount instruction would need two moves
 * between register files. */
RT_INLINE unsigned count_lanes(unsigned bits)
{
    return 0x4332322132212110U >> 4 * bits & 7;
}

/* NEON has no gather. Taking the indices two at a time halves the moves out of the vector. */
RT_INLINE vi v_gather(const int32_t *table, vi index)
{
    uint64_t low = vgetq_lane_u64((uint64x2_t)index, 0),
             high = vgetq_lane_u64((uint64x2_t)index, 1);
    int32x4_t v = vld1q_dup_s32(table + (uint32_t)low);
    v = vld1q_lane_s32(table + (low >> 32), v, 1);
    v = vld1q_lane_s32(table + (uint32_t)high, v, 2);
    return (vi)vld1q_lane_s32(table + (high >> 32), v, 3);
}

/* TBL indexes bytes. This gives the 4 byte indices of `lane`. */
#define LANE_BYTES(lane) ((lane) * 0x04040404U + 0x03020100U)

RT_INLINE vi v_lookup(const int32_t *table, int64_t size, vi index)
{
    if (size > MAX_LOOKUP_SIZE)
        return v_gather(table, index);
    return (vi)vqtbl4q_u8(vld1q_u8_x4((const uint8_t *)table), (uint8x16_t)LANE_BYTES(index));
}

#define ORDER(a, b, c, d) {LANE_BYTES(a), LANE_BYTES(b), LANE_BYTES(c), LANE_BYTES(d)}

RT_INLINE void v_compress_store(int32_t *destination, vi v, unsigned bits)
{
    /* orders[bits] lists the indices of the set bits in ascending order. */
    static const vi orders[16] = {
        ORDER(0, 0, 0, 0), ORDER(0, 0, 0, 0), ORDER(1, 0, 0, 0), ORDER(0, 1, 0, 0),
        ORDER(2, 0, 0, 0), ORDER(0, 2, 0, 0), ORDER(1, 2, 0, 0), ORDER(0, 1, 2, 0),
        ORDER(3, 0, 0, 0), ORDER(0, 3, 0, 0), ORDER(1, 3, 0, 0), ORDER(0, 1, 3, 0),
        ORDER(2, 3, 0, 0), ORDER(0, 2, 3, 0), ORDER(1, 2, 3, 0), ORDER(0, 1, 2, 3)};
    v_store(destination, (vi)vqtbl1q_u8((uint8x16_t)v, (uint8x16_t)orders[bits]));
}

#undef ORDER
#undef LANE_BYTES

RT_INLINE vi v_prefix_sum(vi v)
{
    const uint32x4_t zero = vdupq_n_u32(0);
    v += (vi)vextq_u32(zero, (uint32x4_t)v, 3);
    return v + (vi)vextq_u32(zero, (uint32x4_t)v, 2);
}

RT_INLINE vi v_broadcast_last(vi v)
{
    return (vi)vdupq_laneq_u32((uint32x4_t)v, LANES - 1);
}

RT_INLINE vi v_min(vi a, vi b)
{
    return (vi)vminq_s32((int32x4_t)a, (int32x4_t)b);
}

RT_INLINE vi v_max(vi a, vi b)
{
    return (vi)vmaxq_s32((int32x4_t)a, (int32x4_t)b);
}

RT_INLINE int32_t v_reduce_max(vi v)
{
    return vmaxvq_s32((int32x4_t)v);
}

#endif
