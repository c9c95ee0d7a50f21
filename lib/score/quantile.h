/* Weighted quantiles, shared by the quantile score and its local polynomial. */
#ifndef RT_SCORE_QUANTILE_H
#define RT_SCORE_QUANTILE_H

#include "score/score.h"

/* The score's state. */
typedef struct rt_quantile_config {
    const double *levels; /* by output; outcome thresholds if `is_cdf` */
    const int32_t *order; /* the outputs by ascending level */
    bool is_cdf;
    const double *normal_scores; /* of the levels of a boosted model */
    const double *split_levels;  /* nullptr to split on ranks */
} rt_quantile_config;

/* A weighted sample in ascending order: its i-th value is values[row_indices[i]]. */
typedef struct rt_distribution {
    int64_t row_count;
    const double *values;
    const int32_t *row_indices;
    const double *cumulative; /* inclusive prefix sums of the weights */
    double bandwidth;         /* (effective sample size)^(-1/3), for the sparsity */
} rt_distribution;

/* Estimates 1 / density at `level`, which is the slope of the quantile function. */
double rt_distribution_estimate_sparsity(const rt_distribution *sample, double level);

static inline double rt_compute_pinball_loss(double residual, double level)
{
    return residual * (level - (residual < 0));
}

/* Solves the local polynomial quantile at `level`. See rt_single_index_solve for the arguments. */
void rt_quantile_regress(const rt_score *score, const rt_neighbours *neighbours, double level,
                         double *theta, double *influence, double *scratch);
int64_t rt_quantile_get_regression_scratch_size(const rt_score *score, int64_t row_count,
                                                int64_t term_count);

#endif
