/* Random streams (SplitMix64: Steele, Lea and Flood 2014) and hashing. */
#ifndef RT_MATH_RANDOM_H
#define RT_MATH_RANDOM_H

#include <stdint.h>

typedef struct rt_random {
    uint64_t state;
} rt_random;

/* A bijection that spreads every bit of its argument over the result. */
static inline uint64_t rt_mix_bits(uint64_t z)
{
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

static inline uint64_t rt_random_bits(rt_random *random)
{
    return rt_mix_bits(random->state += 0x9e3779b97f4a7c15U);
}

/* Folds one more word into a hash. */
static inline uint64_t rt_hash(uint64_t hash, uint64_t word)
{
    return rt_mix_bits(hash + 0x9e3779b97f4a7c15U) + word;
}

/* The stream for one purpose (any fixed text) and index. Stored forests redraw their samples from
 * these streams, so this function is part of the model format. */
static inline rt_random rt_random_create_stream(uint64_t seed, const char *purpose, int64_t index)
{
    for (; *purpose; purpose++)
        seed = rt_hash(seed, (unsigned char)*purpose);
    return (rt_random){rt_mix_bits(rt_hash(seed, (uint64_t)index))};
}

/* Uniform on [0, 1). */
static inline double rt_random_uniform(rt_random *random)
{
    return (double)(int64_t)(rt_random_bits(random) >> 11) * 0x1p-53;
}

/* floor(bits * bound / 2^64): uniform on 0 to bound - 1, to within bound / 2^64. */
static inline int32_t rt_random_below(rt_random *random, int32_t bound)
{
    uint64_t bits = rt_random_bits(random), size = (uint32_t)bound;
    return (int32_t)(((bits >> 32) * size + ((bits & UINT32_MAX) * size >> 32)) >> 32);
}

#endif
