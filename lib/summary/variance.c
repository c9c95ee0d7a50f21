#include "summary/variance.h"

#include <float.h>

#include "math/elementary.h"

static double get_scaled_weight(const rt_row_set *rows, const double *scales, int64_t index)
{
    return rt_row_set_get_weight(rows, index) * (scales ? scales[index] : 1);
}

static double sum_scaled_weights(const rt_row_set *rows, const double *scales)
{
    double total = 0;
    for (int64_t i = 0; i < rows->row_count; i++)
        total += get_scaled_weight(rows, scales, i);
    return total;
}

double rt_row_set_compute_ratio(const rt_row_set *rows, const double *denominators,
                                double *influence)
{
    double denominator = sum_scaled_weights(rows, denominators), inverse = 1 / denominator;
    double value = sum_scaled_weights(rows, influence) / denominator;
    for (int64_t i = 0; i < rows->row_count; i++)
        influence[i] = (get_scaled_weight(rows, influence, i) -
                        value * get_scaled_weight(rows, denominators, i)) *
                       inverse;
    return value;
}

/* Adds the weight of row `index` to sums[0] if its noise scale is positive, and else to sums[1]. */
static void add_signed_weight(const rt_row_set *rows, const double *noise_scales, int64_t index,
                              double *sums)
{
    double weight = get_scaled_weight(rows, noise_scales, index);
    sums[weight < 0] += fabs(weight);
}

double rt_summary_compute_covariance(rt_summary *summary, const rt_row_set *rows,
                                     const double *noise_scales, const double *first,
                                     const double *second)
{
    rt_covariance_type type = summary->params.covariance_type;
    double totals[2] = {DBL_MIN, DBL_MIN}, covariance = 0, unit_count = 0;
    for (int64_t i = 0; i < rows->row_count; i++)
        add_signed_weight(rows, noise_scales, i, totals);
    for (int64_t i = 0; i < rows->row_count; unit_count++) {
        double first_sum = 0, second_sum = 0, weights[2] = {};
        int64_t begin = i;
        for (int64_t end = rt_row_set_find_unit_end(rows, i); i < end; i++) {
            first_sum += first[i];
            second_sum += second[i];
            add_signed_weight(rows, noise_scales, i, weights);
        }
        double leverage = fmax(weights[0] / totals[0], weights[1] / totals[1]);
        if (i - begin == rows->row_count ||
            (type >= RT_COVARIANCE_HC2 && leverage >= RT_FULL_LEVERAGE)) {
            rt_summary_warn_undefined_std_errors(summary);
            return NAN;
        }
        covariance += first_sum * second_sum /
                      (type == RT_COVARIANCE_HC3   ? rt_square(1 - leverage)
                       : type == RT_COVARIANCE_HC2 ? 1 - leverage
                                                   : 1);
    }
    return type <= RT_COVARIANCE_HC1 ? covariance * unit_count / (unit_count - 1) : covariance;
}

/* If the rows' noise is independent and of equal variance, unit g contributes a variance v_g to the
 * estimate. (sum v)^2 / sum v^2 is the effective number of units (Carter, Schnepel and Steigerwald
 * 2017). One less is close to the degrees of freedom of Bell and McCaffrey (2002), and takes linear
 * time. */
double rt_summary_compute_degrees_of_freedom(const rt_summary *summary, const rt_row_set *rows,
                                             const double *noise_scales)
{
    double max_degrees = (double)rt_row_set_count_units(rows) - 1, max_scale = 0;
    for (int64_t i = 0; i < rows->row_count; i++)
        max_scale = fmax(max_scale, fabs(get_scaled_weight(rows, noise_scales, i)));
    if (summary->params.covariance_type <= RT_COVARIANCE_HC1 || max_scale == 0)
        return max_degrees;
    double sum = 0, sum_of_squares = 0;
    for (int64_t i = 0; i < rows->row_count;) {
        double variance = 0;
        for (int64_t end = rt_row_set_find_unit_end(rows, i); i < end; i++)
            variance += rt_square(get_scaled_weight(rows, noise_scales, i) / max_scale);
        sum += variance;
        sum_of_squares += variance * variance;
    }
    return fmin(max_degrees, fmax(1, sum * sum / sum_of_squares - 1));
}

rt_estimate rt_summary_estimate_mean(rt_summary *summary, const rt_row_set *rows,
                                     const double *densities, const double *noise_scales,
                                     double *values)
{
    for (int64_t i = 0; densities && i < rows->row_count; i++)
        values[i] *= densities[i];
    double mean = rt_row_set_compute_ratio(rows, densities, values);
    return (rt_estimate){
        mean, sqrt(rt_summary_compute_covariance(summary, rows, noise_scales, values, values)),
        rt_summary_compute_degrees_of_freedom(summary, rows, noise_scales)};
}
