#include "summary/half_samples.h"

void rt_draw_half_sample(rt_random random, int64_t unit_count, bool is_full_sample,
                         uint8_t *is_selected)
{
    int64_t remaining_count = is_full_sample ? unit_count : rt_max(1, unit_count / 2);
    for (int64_t unit = 0; unit < unit_count; unit++) {
        bool is_drawn = rt_random_below(&random, (int32_t)(unit_count - unit)) < remaining_count;
        is_selected[unit] = is_drawn;
        remaining_count -= is_drawn;
    }
}

static double get_result(const double *results, const double *subtrahends, int64_t index)
{
    return results[index] - (subtrahends ? subtrahends[index] : 0);
}

rt_estimate rt_estimate_from_half_samples(const double *results, const double *subtrahends,
                                          int64_t stride, int64_t replicate_count,
                                          int64_t unit_count)
{
    double mean = 0, sum_of_squares = 0;
    for (int64_t replicate = 0; replicate < replicate_count; replicate++) {
        double value = get_result(results, subtrahends, replicate * stride), delta = value - mean;
        mean += delta / (double)(replicate + 1);
        sum_of_squares += delta * (value - mean);
    }
    /* The variance of a half-sample estimate, drawn without replacement, around the full-sample
     * estimate equals the sampling variance of the full-sample estimate. */
    double variance = unit_count > 1 ? sum_of_squares / (double)(replicate_count - 1) : NAN;
    return (rt_estimate){get_result(results, subtrahends, replicate_count * stride), sqrt(variance),
                         (double)unit_count - 1};
}
