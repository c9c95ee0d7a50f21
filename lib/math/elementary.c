#include "math/elementary.h"

#include "simd/portable.h"

#include "math/double_double.h"
#include "math/elementary_arrays.h"
#include "math/vector_elementary.h"

static constexpr rt_double_double ONE_THIRD = {0x1.5555555555555p-2, 0x1.5555555555555p-56};
static constexpr rt_double_double INVERSE_LOG_2 = {0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56};
static constexpr rt_double_double INVERSE_LOG_10 = {0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57};
static constexpr rt_double_double PI = {0x1.921fb54442d18p+1, 0x1.1a62633145c07p-53};

double rt_exp(double x)
{
    return fabs(x) < 700 ? vd_exp_bounded(vd_broadcast(x))[0] : vd_exp(vd_broadcast(x))[0];
}

double rt_expm1(double x)
{
    if (x == 0)
        return x;
    if (!(fabs(x) < 700))
        return rt_exp(x) - 1;
    vd_exp_parts parts = vd_reduce_exp(vd_broadcast(x));
    double scale = vd_make_power_of_2(parts.exponent)[0];
    rt_double_double leading =
        rt_dd_add(rt_add_exactly(scale, -1), (rt_double_double){scale * parts.high[0], 0});
    return leading.high + (leading.low + scale * parts.low[0]);
}

double rt_log(double x)
{
    return vd_log(vd_broadcast(x))[0];
}

double rt_log1p(double x)
{
    return vd_log1p(vd_broadcast(x))[0];
}

void rt_exp_array(const double *input, int64_t count, double *output)
{
    RT_SIMD_DISPATCH(rt_array_kernels)->apply_exp(input, count, output);
}

void rt_log_array(const double *input, int64_t count, double *output)
{
    RT_SIMD_DISPATCH(rt_array_kernels)->apply_log(input, count, output);
}

void rt_log1p_array(const double *input, int64_t count, double *output)
{
    RT_SIMD_DISPATCH(rt_array_kernels)->apply_log1p(input, count, output);
}

static bool is_positive_and_finite(double x)
{
    return x > 0 && x <= DBL_MAX;
}

/* Returns log(x) with a relative error of about 2^-65, from the Taylor series of 2 atanh(s).
 * Requires a finite x > 0. */
static rt_double_double compute_extended_log(double x)
{
    vd_log_parts parts = vd_reduce_log(vd_broadcast(x));
    double exponent = parts.exponent[0], fraction = parts.fraction[0];
    rt_double_double s = rt_dd_divide((rt_double_double){fraction, 0}, rt_add_exactly(2, fraction));
    rt_double_double square = rt_dd_multiply(s, s);
    double tail = 0;
    for (int power = 25; power >= 5; power -= 2)
        tail = (tail + 1.0 / power) * square.high;
    rt_double_double series = rt_dd_add(ONE_THIRD, (rt_double_double){tail, 0});
    series = rt_dd_add(s, rt_dd_multiply(rt_dd_multiply(s, square), series));
    return rt_dd_add(rt_add_exactly(exponent * LOG_2_HIGH, exponent * LOG_2_LOW),
                     (rt_double_double){2 * series.high, 2 * series.low});
}

/* Returns base^exponent. One Newton step on log(result) removes the error of rt_exp. Requires a
 * finite base > 0 and |exponent| < 2^996. */
static double compute_power(double base, rt_double_double exponent)
{
    rt_double_double target = rt_dd_multiply(compute_extended_log(base), exponent);
    /* The step starts below the overflow threshold, in case only target.high exceeds that. */
    double estimate = rt_exp(target.high < 710 ? fmin(target.high, 709.782712893384) : target.high);
    if (!is_positive_and_finite(estimate))
        return estimate;
    rt_double_double actual = compute_extended_log(estimate);
    return estimate + estimate * ((target.high - actual.high) + (target.low - actual.low));
}

double rt_pow(double base, double exponent)
{
    if (exponent == 0 || base == 1)
        return 1;
    if (!is_positive_and_finite(base) || !(fabs(exponent) < 0x1p996))
        return rt_exp(exponent * rt_log(base));
    return compute_power(base, (rt_double_double){exponent, 0});
}

double rt_cbrt(double x)
{
    return is_positive_and_finite(fabs(x)) ? copysign(compute_power(fabs(x), ONE_THIRD), x) : x;
}

static double compute_scaled_log(double x, rt_double_double scale)
{
    return is_positive_and_finite(x) ? rt_dd_multiply(compute_extended_log(x), scale).high
                                     : rt_log(x);
}

double rt_log2(double x)
{
    return compute_scaled_log(x, INVERSE_LOG_2);
}

double rt_log10(double x)
{
    return compute_scaled_log(x, INVERSE_LOG_10);
}

/* Returns (1 + 2 x) exp(x^2) erfc(x) - 1, which lies in [0, 0.29], for 0 <= x <= 28. It is u times
 * a polynomial in 2 u - 1, where u = x / (x + 4), which interpolates at the Chebyshev nodes. */
static double compute_erfc_excess(double x)
{
    static constexpr int TERM_COUNT = 24;
    static const double coefficients[TERM_COUNT] = {
        0.465990237251105,      -0.74523247093223,       0.7759917751374706,
        -0.639797666628088,     0.4377195345554054,      -0.25025386455861987,
        0.11759313293615666,    -0.043258101862187856,   0.010862633719484172,
        -0.0007986937611710314, -0.0007168525986574659,  0.0003183392567932194,
        -1.709698433160605e-05, -3.170193913047877e-05,  9.261266844108728e-06,
        2.160452607951487e-06,  -1.5794667835112953e-06, -7.716946197875483e-08,
        2.3403054383717187e-07, -5.258293676842252e-09,  -3.463549040215791e-08,
        -6.595748096520368e-10, 4.166126912371223e-09,   8.192805981434746e-10};
    double u = x / (x + 4), t = 2 * u - 1, sum = 0;
    for (int i = TERM_COUNT - 1; i >= 0; i--)
        sum = sum * t + coefficients[i];
    return u * sum;
}

double rt_erfc(double x)
{
    double magnitude = fabs(x);
    if (magnitude > 28) /* erfc(28) underflows */
        return x < 0 ? 2 : 0;
    rt_double_double square = rt_multiply_exactly(x, x);
    rt_double_double ratio = rt_dd_divide(rt_add_exactly(1, compute_erfc_excess(magnitude)),
                                          rt_add_exactly(1, 2 * magnitude));
    double tail = rt_exp(-square.high) * (ratio.high + (ratio.low - ratio.high * square.low));
    return x < 0 ? 2 - tail : tail;
}

/* Returns cos(pi x) for first_power = 0, and sin(pi x) for first_power = 1, from the Taylor series.
 * Requires |x| <= 1/4. */
static double sum_trigonometric_series(double x, int first_power)
{
    rt_double_double angle = rt_dd_multiply(PI, (rt_double_double){x, 0});
    double square = rt_dd_multiply(angle, angle).high, tail = 0;
    for (int power = 18 + first_power; power > first_power; power -= 2)
        tail = -(1 + tail) * square / (power * (power - 1));
    return first_power == 0 ? 1 + tail : angle.high + (angle.low + angle.high * tail);
}

double rt_cospi(double x)
{
    /* These reductions are exact. */
    double phase = fabs(x) - 2 * floor(fabs(x) / 2);
    phase = phase > 1 ? 2 - phase : phase;
    if (phase < 0.25)
        return sum_trigonometric_series(phase, 0);
    return phase <= 0.75 ? sum_trigonometric_series(0.5 - phase, 1)
                         : -sum_trigonometric_series(1 - phase, 0);
}
