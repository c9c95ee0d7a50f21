/* Random numbers for the examples, the same on every platform. */
#ifndef EXAMPLES_NOISE_H
#define EXAMPLES_NOISE_H

#include <math.h>
#include <stdint.h>

/* On (0, 1). */
static inline double uniform(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return ((double)(*state >> 11) + 0.5) / 9007199254740992.0;
}

static inline double normal(uint64_t *state)
{
    double radius = sqrt(-2 * log(uniform(state)));
    return radius * cos(6.283185307179586 * uniform(state));
}

#endif
