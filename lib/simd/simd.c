#include "simd/simd.h"

#include <stdlib.h>
#include <string.h>

#include "rtree/rtree.h"

static const char *const names[] = {"portable", "avx2", "avx512", "neon"};

static rt_simd detect_instruction_set(void)
{
#if defined(__x86_64__)
    /* These also test that the operating system saves the wide registers. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2"))
        return RT_SIMD_PORTABLE;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl"))
        return RT_SIMD_AVX2;
    return RT_SIMD_AVX512;
#elif defined(__aarch64__)
    return RT_SIMD_NEON;
#else
    return RT_SIMD_PORTABLE;
#endif
}

rt_simd rt_simd_choose(void)
{
    rt_simd best = detect_instruction_set();
    const char *max_name = getenv("RTREE_SIMD");
    if (max_name && strcmp(max_name, names[RT_SIMD_PORTABLE]) == 0)
        return RT_SIMD_PORTABLE;
    if (max_name && strcmp(max_name, names[RT_SIMD_AVX2]) == 0 && best == RT_SIMD_AVX512)
        return RT_SIMD_AVX2;
    return best;
}

const char *rtree_simd_name(void)
{
    return names[rt_simd_choose()];
}
