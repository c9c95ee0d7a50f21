#include "forest/little_bags.h"

#include "math/elementary.h"

/* The mean of N(estimate, error^2) truncated at 0: the posterior mean of a variance under a flat
 * prior. */
static double compute_truncated_mean(double estimate, double error)
{
    if (!(error > 0))
        return estimate;
    double z = estimate / error;
    if (z < -25) /* the density and the tail both underflow; this is their expansion */
        return error * (2 / (z * z) - 1) / z;
    return estimate +
           error * 0.7978845608028654 * rt_exp(-z * z / 2) / rt_erfc(-z * 0.7071067811865476);
}

/* between_variance is the variance between half-samples, which is that of the estimate, plus the
 * Monte Carlo variance within a group. A random forest subtracts the latter. A boosted forest keeps
 * it: boosters on one bag differ where the data do not determine the function, which is where they
 * are biased. */
static double estimate_sampling_variance(const rt_bag_sums *sums, double group_count,
                                         double group_size, double between_variance)
{
    double within_variance = (sums->squares - sums->group_squares / group_size) /
                             (group_count * (group_size - 1) * group_size);
    return compute_truncated_mean(between_variance - within_variance,
                                  fmax(between_variance, within_variance) * sqrt(2 / group_count));
}

void rt_bag_write_errors(const rtree_forest *forest, const rt_bag_sums *sums, int64_t group_count,
                         int64_t row, int64_t output_count, const rt_prediction_buffers *results)
{
    const rt_sampling *sampling = &forest->sampling;
    double group_size = (double)sampling->group_size, count = (double)group_count;
    bool is_undefined = false;
    for (int64_t k = 0; k < output_count; k++) {
        double between_variance =
            sums && group_count > 1
                ? sums[k].group_squares / (group_size * group_size * (count - 1))
                : NAN;
        double monte_carlo = between_variance / count, variance = NAN;
        if (results->monte_carlo_errors)
            results->monte_carlo_errors[row * output_count + k] = sqrt(monte_carlo);
        if (results->std_errors && sums && sampling->unit_count >= RT_MIN_UNITS_FOR_ERRORS)
            variance = monte_carlo + (forest->kind == RT_ENSEMBLE_BOOSTED
                                          ? between_variance
                                          : estimate_sampling_variance(&sums[k], count, group_size,
                                                                       between_variance));
        if (results->std_errors)
            results->std_errors[row * output_count + k] = sqrt(variance);
        is_undefined |= isnan(results->std_errors ? variance : monte_carlo);
    }
    if (is_undefined && results->reasons[row] == RTREE_REASON_NONE)
        results->reasons[row] =
            group_count < 2 ? RTREE_REASON_TOO_FEW_TREES : RTREE_REASON_TOO_FEW_ROWS;
}
