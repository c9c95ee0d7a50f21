/* The types and primitives that all instruction sets share, in the vector extensions of GCC and
 * Clang. Define LANES first. The prefix v_ marks an operation on 32-bit lanes, vd_ one on doubles,
 * and m_ one on masks. */
#ifndef RT_SIMD_VECTOR_H
#define RT_SIMD_VECTOR_H

#include <stdint.h>
#include <string.h>

#include "simd/simd.h"

/* LANES lanes: `vi` holds uint32_t, `vs` int32_t and `vf` float. Arithmetic on `vi` wraps;
 * comparisons and conversions read its lanes as signed. */
typedef uint32_t vi __attribute__((vector_size(4 * LANES)));
typedef int32_t vs __attribute__((vector_size(4 * LANES)));
typedef float vf __attribute__((vector_size(4 * LANES)));

/* LANES / 2 lanes: `vd` holds doubles, `vl` 64-bit integers and `vh` their low 32 bits. */
typedef double vd __attribute__((vector_size(4 * LANES)));
typedef uint64_t vl __attribute__((vector_size(4 * LANES)));
typedef uint32_t vh __attribute__((vector_size(2 * LANES)));

/* A `vd` in an array of doubles, which need not have the alignment of a vector. */
typedef double vd_unaligned __attribute__((vector_size(4 * LANES), aligned(alignof(double))));

static constexpr int ALL_LANES = (1U << LANES) - 1;
static constexpr int DOUBLE_LANES = LANES / 2;

static_assert(LANES <= 16, "v_iota has 16 entries");

RT_INLINE vi v_load(const int32_t *source)
{
    vi v;
    memcpy(&v, source, sizeof v);
    return v;
}

RT_INLINE void v_store(int32_t *destination, vi v)
{
    memcpy(destination, &v, sizeof v);
}

RT_INLINE vi v_broadcast(int64_t value)
{
    return (vi){} + (uint32_t)value;
}

/* Returns the lane indices 0, 1, 2, ... */
RT_INLINE vi v_iota(void)
{
    static const int32_t lane_indices[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return v_load(lane_indices);
}

RT_INLINE vi v_halve(vi v)
{
    return (vi)((vs)v >> 1);
}

RT_INLINE vf v_to_float(vi v)
{
    return __builtin_convertvector((vs)v, vf);
}

/* Makes `value` opaque to the optimiser, which then cannot compile the loop that loads it to a
 * gather. */
RT_INLINE int32_t prevent_vectorization(int32_t value)
{
    __asm__("" : "+r"(value));
    return value;
}

/* Returns a bit mask of the first min(count, LANES) lanes. */
RT_INLINE unsigned get_prefix_lane_bits(int64_t count)
{
    return count < LANES ? (1U << count) - 1 : ALL_LANES;
}

RT_INLINE vd vd_load(const double *source)
{
    return *(const vd_unaligned *)source;
}

RT_INLINE void vd_store(double *destination, vd v)
{
    *(vd_unaligned *)destination = v;
}

/* Subtracting +0 preserves the sign of a zero `value`; adding it would not. */
RT_INLINE vd vd_broadcast(double value)
{
    return value - (vd){};
}

/* Returns `v` in the lanes where `mask` is all ones, and +0 in the lanes where it is 0. */
RT_INLINE vd vd_mask(vl mask, vd v)
{
    return (vd)((vl)v & mask);
}

RT_INLINE vd vd_select(vl mask, vd set, vd clear)
{
    return (vd)(((vl)set & mask) | ((vl)clear & ~mask));
}

RT_INLINE vd vd_abs(vd v)
{
    return vd_mask(~(vl)vd_broadcast(-0.0), v);
}

/* vd_min and vd_max return `b` in a lane where a == b or either is NaN. */
RT_INLINE vd vd_min(vd a, vd b)
{
    return vd_select((vl)(a < b), a, b);
}

RT_INLINE vd vd_max(vd a, vd b)
{
    return vd_select((vl)(a > b), a, b);
}

#endif
