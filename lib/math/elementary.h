/* Elementary functions that return the same bits on every CPU and with every C library.
 *
 * The results of libm's transcendental functions depend on its version and on the code that it
 * selects for the CPU. These use only IEEE 754 addition, multiplication and division, without
 * contraction. The library calls libm only for exactly specified functions, such as sqrt and floor.
 *
 * Infinities, NaN, overflow and underflow give the results of C's functions, but do not set errno.
 */
#ifndef RT_MATH_ELEMENTARY_H
#define RT_MATH_ELEMENTARY_H

#include <stdint.h>

static inline double rt_square(double x)
{
    return x * x;
}

/* The error is below 1 ulp, and below 1.5 ulp for rt_expm1. */
[[gnu::const]] double rt_exp(double x);
[[gnu::const]] double rt_expm1(double x);
[[gnu::const]] double rt_log(double x);
[[gnu::const]] double rt_log1p(double x);

/* Each sets output[i] to the bits that the scalar function returns for input[i], in vector lanes.
 * The arrays need no padding, and `output` may equal `input`. Each call chooses the instruction
 * set, so pass hundreds of values at a time. Vector code can call math/vector_elementary.h instead.
 */
void rt_exp_array(const double *input, int64_t count, double *output);
void rt_log_array(const double *input, int64_t count, double *output);
void rt_log1p_array(const double *input, int64_t count, double *output);

/* These are 10 to 20 times as slow as rt_exp. The error is below 1 ulp, and a result that a double
 * can represent, such as rt_pow(100, 0.5) or rt_log2(8), is exact. rt_pow returns NaN for base < 0,
 * unless `exponent` is 0. */
[[gnu::const]] double rt_pow(double base, double exponent);
[[gnu::const]] double rt_cbrt(double x);
[[gnu::const]] double rt_log2(double x);
[[gnu::const]] double rt_log10(double x);

/* The error is below 3 ulp. */
[[gnu::const]] double rt_erfc(double x);
/* Returns cos(pi x), with an error below 1.5 ulp. */
[[gnu::const]] double rt_cospi(double x);

#endif
