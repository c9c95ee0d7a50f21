/* Helpers of the objectives that have a log or logit link. */
#ifndef RT_SCORE_OBJECTIVE_TERMS_H
#define RT_SCORE_OBJECTIVE_TERMS_H

#include "score/objective.h"

/* The number of values that an objective passes to rt_exp_array at a time. */
constexpr int RT_OBJECTIVE_BLOCK_SIZE = 256;
/* A link value whose exponential is exactly 0. */
constexpr double RT_LOG_ZERO = -800;
/* Limits the argument of an exponential, so that gradients and their squares are finite floats. */
constexpr double RT_MAX_EXPONENT = 36;

/* Returns the rows of `batch` from index `first`, and at most max_row_count of them. */
static inline rt_objective_batch rt_slice_batch(rt_objective_batch batch, int64_t first,
                                                int64_t max_row_count)
{
    return (rt_objective_batch){batch.rows + first, rt_min(max_row_count, batch.row_count - first),
                                batch.raw};
}

static inline double rt_limit_exponent(double exponent)
{
    return exponent < RT_MAX_EXPONENT ? exponent : RT_MAX_EXPONENT;
}

#endif
