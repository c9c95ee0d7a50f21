/* Standard errors from random halves of the sampling units. */
#ifndef RT_SUMMARY_HALF_SAMPLES_H
#define RT_SUMMARY_HALF_SAMPLES_H

#include "math/random.h"
#include "summary/summary.h"

/* Sets is_selected[unit] to 1 for a random half of the units, or for all if is_full_sample, and to
 * 0 for the others. */
void rt_draw_half_sample(rt_random random, int64_t unit_count, bool is_full_sample,
                         uint8_t *is_selected);

/* Estimates one statistic, or its difference from another unless `subtrahends` is nullptr. Element
 * r * stride of each array is the result of replicate r. The last, with r = replicate_count, is the
 * result of the full sample. */
rt_estimate rt_estimate_from_half_samples(const double *results, const double *subtrahends,
                                          int64_t stride, int64_t replicate_count,
                                          int64_t unit_count);

#endif
