/* The series and continued fractions are those of Abramowitz and Stegun (1964), by number. */
#include "math/distributions.h"

#include <float.h>
#include <math.h>

#include "math/elementary.h"

static constexpr double LOG_SQRT_TWO_PI = 0.91893853320467274178;
static constexpr double SQRT_HALF = 0.70710678118654752440;
/* Asymptotic series reach full precision for arguments of at least this value. */
static constexpr double ASYMPTOTIC_MIN = 12;
/* B_2, B_4, ... */
static const double BERNOULLI[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6};
static constexpr int BERNOULLI_COUNT = sizeof BERNOULLI / sizeof BERNOULLI[0];
static constexpr int MAX_TERMS = 1000000;

double rt_normal_density(double z)
{
    return rt_exp(-0.5 * z * z - LOG_SQRT_TWO_PI);
}

double rt_normal_cdf(double z)
{
    return 0.5 * rt_erfc(-z * SQRT_HALF);
}

double rt_normal_quantile(double p)
{
    double tail = p < 0.5 ? p : 1 - p;
    if (!(tail > 0))
        return tail == 0 ? copysign(INFINITY, p - 0.5) : NAN;
    if (p == 0.5)
        return 0;
    /* 26.2.23 is within 4.5e-4, and each of Halley's steps triples the digits. */
    double t = sqrt(-2 * rt_log(tail));
    double z = (2.515517 + t * (0.802853 + t * 0.010328)) /
                   (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) -
               t;
    for (int step = 0; step < 2; step++) {
        double ratio = (rt_normal_cdf(z) - tail) / rt_normal_density(z);
        z -= ratio / (1 + 0.5 * z * ratio);
    }
    return p < 0.5 ? z : -z;
}

/* log Gamma(x) minus Stirling's formula, for large x (6.1.40). */
static double compute_stirling_error(double x)
{
    double sum = 0;
    for (int k = BERNOULLI_COUNT; k > 0; k--)
        sum = sum / (x * x) + BERNOULLI[k - 1] / (2 * k * (2 * k - 1));
    return sum / x;
}

double rt_log_gamma(double x)
{
    double product = 1;
    for (int step = 0; step < ASYMPTOTIC_MIN && x < ASYMPTOTIC_MIN; step++)
        product *= x++;
    return (x - 0.5) * rt_log(x) - x + LOG_SQRT_TWO_PI + compute_stirling_error(x) -
           rt_log(product);
}

/* 6.3.5 and 6.3.18 */
double rt_log_minus_digamma(double x)
{
    double recurrence_sum = 0, sum = 0;
    for (int step = 0; step < ASYMPTOTIC_MIN && x < ASYMPTOTIC_MIN; step++) {
        recurrence_sum += 1 / x - rt_log1p(1 / x);
        x++;
    }
    for (int k = BERNOULLI_COUNT; k > 0; k--)
        sum = (sum + BERNOULLI[k - 1] / (2 * k)) / (x * x);
    return recurrence_sum + 0.5 / x + sum;
}

/* 6.4.6 and 6.4.12 */
double rt_log_minus_digamma_slope(double x)
{
    double recurrence_sum = 0, sum = 0;
    for (int step = 0; step < ASYMPTOTIC_MIN && x < ASYMPTOTIC_MIN; step++) {
        recurrence_sum += 1 / (x * x * (x + 1));
        x++;
    }
    for (int k = BERNOULLI_COUNT; k > 0; k--)
        sum = (sum + BERNOULLI[k - 1]) / (x * x);
    return -(recurrence_sum + 0.5 / (x * x) + sum / x);
}

static double compute_log_beta(double a, double b)
{
    double small = fmin(a, b), large = fmax(a, b), sum = a + b;
    if (large < ASYMPTOTIC_MIN)
        return rt_log_gamma(a) + rt_log_gamma(b) - rt_log_gamma(sum);
    return rt_log_gamma(small) - (large - 0.5) * rt_log1p(small / large) -
           small * (rt_log(sum) - 1) + compute_stirling_error(large) - compute_stirling_error(sum);
}

/* b_0 + a_1 / (b_1 + a_2 / (b_2 + ...)) by Lentz's method. Start from {b_0, b_0, 0}. */
typedef struct continued_fraction {
    double value, upper, lower;
} continued_fraction;

/* Appends the term a / b, and returns the relative change of the value. */
static double append_fraction_term(continued_fraction *f, double a, double b)
{
    double lower = b + a * f->lower, upper = b + a / f->upper;
    f->lower = 1 / (lower == 0 ? DBL_MIN : lower);
    f->upper = upper == 0 ? DBL_MIN : upper;
    f->value *= f->upper * f->lower;
    return fabs(f->upper * f->lower - 1);
}

/* I_x(a, b) for x = 1 / (1 + odds) below the mean, where 26.5.8 converges quickly. */
static double compute_beta_lower_tail(double odds, double a, double b)
{
    double x = 1 / (1 + odds), change = 1;
    continued_fraction f = {1, 1, 0};
    for (int m = 0; m < MAX_TERMS && change > 2 * DBL_EPSILON; m++) {
        double c = a + 2 * m;
        change = append_fraction_term(&f, -(a + m) * (a + b + m) * x / (c * (c + 1)), 1);
        change = fmax(change,
                      append_fraction_term(&f, (m + 1) * (b - m - 1) * x / ((c + 1) * (c + 2)), 1));
    }
    return rt_exp(-a * rt_log1p(odds) - b * rt_log1p(1 / odds) - compute_log_beta(a, b)) /
           (a * f.value);
}

double rt_f_tail(double x, double df1, double df2)
{
    if (isinf(df2))
        return rt_chi_square_tail(x * df1, df1);
    if (x <= 0)
        return 1;
    double odds = x * df1 / df2, a = df2 / 2, b = df1 / 2;
    return odds > (b + 1) / (a + 1) ? compute_beta_lower_tail(odds, a, b)
                                    : 1 - compute_beta_lower_tail(1 / odds, b, a);
}

double rt_chi_square_tail(double x, double df)
{
    if (x <= 0 || isinf(x))
        return x <= 0;
    double a = df / 2, z = x / 2, prefactor = rt_exp(a * rt_log(z) - z - rt_log_gamma(a));
    if (z < a + 1) { /* 6.5.29 */
        double term = 1 / a, sum = term;
        for (int m = 1; m < MAX_TERMS && term > sum * DBL_EPSILON; m++) {
            term *= z / (a + m);
            sum += term;
        }
        return 1 - prefactor * sum;
    }
    continued_fraction f = {z + 1 - a, z + 1 - a, 0}; /* the even part of 6.5.31 */
    double change = 1;
    for (int m = 1; m < MAX_TERMS && change > 2 * DBL_EPSILON; m++)
        change = append_fraction_term(&f, m * (a - m), z + 1 - a + 2 * m);
    return prefactor / f.value;
}

double rt_t_cdf(double t, double df)
{
    if (isinf(df))
        return rt_normal_cdf(t);
    double tail = 0.5 * rt_f_tail(t * t, 1, df);
    return t < 0 ? tail : 1 - tail;
}

double rt_t_quantile(double p, double df)
{
    double z = rt_normal_quantile(p);
    if (isinf(df) || !isfinite(z) || z == 0)
        return z;
    /* Newton's method on the log of the tail against log t, which is concave and nearly straight.
     */
    double log_tail = rt_log(p < 0.5 ? p : 1 - p), t = fabs(z), step = 1;
    double log_peak = -0.5 * rt_log(df) - compute_log_beta(0.5, df / 2);
    for (int iteration = 0; iteration < 100 && fabs(step) > 1e-10; iteration++) {
        double log_cdf = rt_log(rt_t_cdf(-t, df));
        double log_density = log_peak - 0.5 * (df + 1) * rt_log1p(t * t / df);
        step = (log_cdf - log_tail) * rt_exp(log_cdf - log_density) / t;
        t *= rt_exp(step);
    }
    return copysign(t, z);
}
