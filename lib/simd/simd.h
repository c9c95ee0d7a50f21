/* The run-time choice of instruction set.
 *
 * Vector code is written once, over the primitives that portable.h documents, and compiled once for
 * each of portable.h, avx2.h, avx512.h and neon.h. All give bit-identical results. */
#ifndef RT_SIMD_SIMD_H
#define RT_SIMD_SIMD_H

typedef enum rt_simd : int { RT_SIMD_PORTABLE, RT_SIMD_AVX2, RT_SIMD_AVX512, RT_SIMD_NEON } rt_simd;

/* Returns the widest instruction set that the CPU supports and the environment variable RTREE_SIMD
 * allows. */
rt_simd rt_simd_choose(void);

/* The address of name_portable, name_avx2, name_avx512 or name_neon, whichever is chosen. */
#if defined(__x86_64__)
#define RT_SIMD_DISPATCH(name)                                      \
    (((typeof (&name##_portable)[]){&name##_portable, &name##_avx2, \
                                    &name##_avx512})[rt_simd_choose()])
#elif defined(__aarch64__)
#define RT_SIMD_DISPATCH(name) (rt_simd_choose() == RT_SIMD_NEON ? &name##_neon : &name##_portable)
#else
#define RT_SIMD_DISPATCH(name) (&name##_portable)
#endif

#define RT_INLINE static inline __attribute__((always_inline))

#define UNROLLED _Pragma("GCC unroll 32")

#endif
