/* Distribution functions and the special functions behind them, accurate to about 12 digits. A NaN
 * argument gives NaN. Degrees of freedom are positive, and need not be integers. */
#ifndef RT_MATH_DISTRIBUTIONS_H
#define RT_MATH_DISTRIBUTIONS_H

double rt_normal_density(double z);
double rt_normal_cdf(double z);
/* Infinite at 0 and 1. */
double rt_normal_quantile(double p);

/* Student's t; `df` may be infinite. */
double rt_t_cdf(double t, double df);
double rt_t_quantile(double p, double df);

/* Upper tail probabilities, P(X > x). */
double rt_chi_square_tail(double x, double df);
double rt_f_tail(double x, double df1, double df2);

/* For x > 0. Unlike lgamma, it writes no global. */
double rt_log_gamma(double x);
/* log(x) - digamma(x) and its derivative, for x > 0, without the cancellation at large x. */
double rt_log_minus_digamma(double x);
double rt_log_minus_digamma_slope(double x);

#endif
