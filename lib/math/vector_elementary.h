/* The one implementation of exp and log, in vector lanes. Include the header of one instruction set
 * from simd/ first. Each polynomial interpolates its function at the Chebyshev nodes. */
#ifndef RT_MATH_VECTOR_ELEMENTARY_H
#define RT_MATH_VECTOR_ELEMENTARY_H

#include <float.h>
#include <math.h>

static_assert(FLT_EVAL_METHOD == 0, "excess precision would change the results");

/* log 2 = LOG_2_HIGH + LOG_2_LOW. LOG_2_HIGH has 40 bits, so its product with an exponent is exact.
 */
static constexpr double LOG_2_HIGH = 0x1.62e42fefa2p-1;
static constexpr double LOG_2_LOW = 0x1.9ef35793c7673p-41;
/* Adding this rounds to an integer, and leaves that integer in the low bits of the significand. */
static constexpr double ROUNDING_OFFSET = 0x1.8p52;

/* exp(x) = 2^exponent (1 + high + low), where |high| < 0.35. */
typedef struct vd_exp_parts {
    vd exponent; /* plus ROUNDING_OFFSET */
    vd high, low;
} vd_exp_parts;

RT_INLINE vd_exp_parts vd_reduce_exp(vd x)
{
    vd rounded = x * 1.4426950408889634 + ROUNDING_OFFSET, exponent = rounded - ROUNDING_OFFSET;
    vd high = x - exponent * LOG_2_HIGH, correction = exponent * LOG_2_LOW;
    vd r = high - correction, r2 = r * r, r4 = r2 * r2;
    /* (exp(r) - 1 - r) / r^2, to 1.1e-16. */
    vd terms_0 = (0.5000000000000001 + r * 0.16666666666666669) +
                 r2 * (0.041666666666624136 + r * 0.008333333333330063);
    vd terms_4 = (0.001388888891720967 + r * 0.00019841269863050506) +
                 r2 * (2.4801521302241082e-05 + r * 2.7557268464831627e-06);
    vd terms_8 = 2.7620085455018414e-07 + r * 2.510038319586702e-08;
    return (vd_exp_parts){rounded, high,
                          r2 * (terms_0 + r4 * (terms_4 + r4 * terms_8)) - correction};
}

/* Returns 2^k for offset_exponent = k + ROUNDING_OFFSET. Requires -1022 <= k <= 1023. */
RT_INLINE vd vd_make_power_of_2(vd offset_exponent)
{
    return (vd)(((vl)offset_exponent + 1023) << 52);
}

/* Returns the bits of vd_exp(x), faster. Requires -700 < x < 700. */
RT_INLINE vd vd_exp_bounded(vd x)
{
    vd_exp_parts parts = vd_reduce_exp(x);
    return (vd)((vl)(1 + (parts.high + parts.low)) + ((vl)parts.exponent << 52));
}

RT_INLINE vd vd_exp(vd x)
{
    /* exp is 0 and infinite at these bounds. A NaN passes through. */
    vd_exp_parts parts = vd_reduce_exp(vd_min(vd_broadcast(710), vd_max(vd_broadcast(-746), x)));
    /* Two factors reach the subnormal numbers and infinity with one rounding. */
    vd first_half = (parts.exponent - ROUNDING_OFFSET) * 0.5 + ROUNDING_OFFSET;
    vd second_half = (parts.exponent - first_half) + ROUNDING_OFFSET;
    return (1 + (parts.high + parts.low)) * vd_make_power_of_2(first_half) *
           vd_make_power_of_2(second_half);
}

/* x = 2^exponent (1 + fraction), where sqrt(1/2) <= 1 + fraction < sqrt(2). */
typedef struct vd_log_parts {
    vd exponent, fraction;
} vd_log_parts;

/* Requires a finite x > 0. */
RT_INLINE vd_log_parts vd_reduce_log(vd x)
{
    constexpr uint64_t SQRT_HALF_BITS = 0x3fe6a09e667f3bcd;
    constexpr uint64_t ONE_BITS = 0x3ff0000000000000;
    vl is_subnormal = (vl)(x < DBL_MIN);
    vl bits = (vl)vd_select(is_subnormal, x * 0x1p54, x) + (ONE_BITS - SQRT_HALF_BITS);
    vl biased_exponent = (bits >> 52) - (is_subnormal & 54);
    return (vd_log_parts){(vd)((vl)vd_broadcast(ROUNDING_OFFSET) + biased_exponent) -
                              (ROUNDING_OFFSET + 1023),
                          (vd)((bits & (UINT64_MAX >> 12)) + SQRT_HALF_BITS) - 1};
}

/* Returns log(x) + correction, for a correction of the order of a rounding error. */
RT_INLINE vd vd_log_corrected(vd x, vd correction)
{
    vd_log_parts parts = vd_reduce_log(x);
    /* log(1 + f) = 2 atanh(s) = f - f^2 / 2 + s (f^2 / 2 + series), so that the rounding error of s
     * reaches only the smallest term. */
    vd f = parts.fraction, s = f / (2 + f), z = s * s, z2 = z * z, half_square = 0.5 * f * f;
    /* 2 atanh(s) / s - 2, to 1e-17. */
    vd terms_0 = (0.666666666666667 + z * 0.3999999999989945) +
                 z2 * (0.28571428626001427 + z * 0.22222211130560726);
    vd terms_4 = (0.18182889433757515 + z * 0.15331711346672997) + z2 * 0.14616576421644387;
    vd series = z * (terms_0 + z2 * z2 * terms_4);
    vd low = s * (half_square + series) + (parts.exponent * LOG_2_LOW + correction);
    vd result = parts.exponent * LOG_2_HIGH + (f - (half_square - low));
    vd nonpositive_result = vd_select((vl)(x == 0), vd_broadcast(-INFINITY), vd_broadcast(NAN));
    return vd_select((vl)(x > 0), vd_select((vl)(x <= DBL_MAX), result, x), nonpositive_result);
}

RT_INLINE vd vd_log(vd x)
{
    return vd_log_corrected(x, vd_broadcast(-0.0));
}

RT_INLINE vd vd_log1p(vd x)
{
    vd sum = 1 + x;
    return vd_select((vl)(sum == 1), x, vd_log_corrected(sum, (x - (sum - 1)) / sum));
}

#endif
