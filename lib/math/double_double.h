/* Arithmetic on unevaluated sums of two doubles, with about 104 bits of precision (Dekker 1971). */
#ifndef RT_MATH_DOUBLE_DOUBLE_H
#define RT_MATH_DOUBLE_DOUBLE_H

/* `high` is the sum, rounded to a double. */
typedef struct rt_double_double {
    double high, low;
} rt_double_double;

static inline rt_double_double rt_add_exactly(double a, double b)
{
    double sum = a + b, b_part = sum - a;
    return (rt_double_double){sum, (a - (sum - b_part)) + (b - b_part)};
}

/* Returns two halves of at most 26 bits each. Requires |x| < 2^996. */
static inline rt_double_double rt_split_significand(double x)
{
    double scaled = x * (0x1p27 + 1), high = scaled - (scaled - x);
    return (rt_double_double){high, x - high};
}

static inline rt_double_double rt_multiply_exactly(double a, double b)
{
    rt_double_double x = rt_split_significand(a), y = rt_split_significand(b);
    double product = a * b;
    return (rt_double_double){
        product, (((x.high * y.high - product) + x.high * y.low) + x.low * y.high) + x.low * y.low};
}

static inline rt_double_double rt_dd_add(rt_double_double a, rt_double_double b)
{
    rt_double_double sum = rt_add_exactly(a.high, b.high);
    return rt_add_exactly(sum.high, sum.low + (a.low + b.low));
}

static inline rt_double_double rt_dd_multiply(rt_double_double a, rt_double_double b)
{
    rt_double_double product = rt_multiply_exactly(a.high, b.high);
    return rt_add_exactly(product.high, product.low + (a.high * b.low + a.low * b.high));
}

static inline rt_double_double rt_dd_divide(rt_double_double a, rt_double_double b)
{
    double quotient = a.high / b.high;
    rt_double_double product = rt_multiply_exactly(quotient, b.high);
    double remainder = ((a.high - product.high) - product.low) + (a.low - quotient * b.low);
    return rt_add_exactly(quotient, remainder / b.high);
}

#endif
