/* What the expectile and Huber scores share with their objective. */
#ifndef RT_SCORE_EXPECTILE_H
#define RT_SCORE_EXPECTILE_H

#include "score/scores.h"

/* The constants of a score that is not boosted: the median and the default threshold. */
constexpr int RT_EXPECTILE_CONSTANT_COUNT = 2;

typedef struct rt_expectile_config {
    const double *levels;
    const int32_t *order; /* the outputs by ascending level */
    double threshold;
    const struct rt_link_combination *combinations; /* by output; only in a boosted model */
} rt_expectile_config;

/* The loss of one row, its negative derivative, and its second derivative. */
typedef struct rt_expectile_terms {
    double loss, psi, hessian;
} rt_expectile_terms;

static inline rt_expectile_terms rt_compute_expectile_terms(double residual, double level,
                                                            double threshold)
{
    double side_weight = residual > 0 ? level : 1 - level, clipped = residual;
    clipped = clipped > threshold ? threshold : clipped;
    clipped = clipped < -threshold ? -threshold : clipped;
    return (rt_expectile_terms){side_weight * clipped * (residual - clipped / 2),
                                side_weight * clipped, clipped == residual ? side_weight : 0};
}

/* Returns the root of the weighted sum of psi over `row_count` outcomes. */
double rt_solve_expectile(const double *y, const double *weight, int64_t row_count, double level,
                          double threshold);

/* Validates the constants of a boosted model, and sets config->combinations. */
[[nodiscard]] rtree_status rt_configure_expectile_links(const rt_score *score,
                                                        rt_expectile_config *config,
                                                        rt_arena *arena, rtree_error *err);

#endif
