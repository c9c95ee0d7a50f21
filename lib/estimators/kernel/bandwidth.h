/* Bandwidth selection. */
#ifndef RT_ESTIMATORS_KERNEL_BANDWIDTH_H
#define RT_ESTIMATORS_KERNEL_BANDWIDTH_H

#include <float.h>

#include "estimators/kernel/local.h"

static constexpr double RT_MIN_BANDWIDTH = 1e-300;

/* The number of groups into which cross-validation first pools a large sample of one feature. */
static constexpr int RT_INITIAL_POOL_GROUPS = 512;

static inline double rt_clamp_bandwidth(double bandwidth)
{
    return fmin(fmax(bandwidth, RT_MIN_BANDWIDTH), DBL_MAX);
}

/* Robust location and scale of each feature, estimated from a subsample. */
typedef struct rt_feature_spread {
    double *low, *high; /* the 5% and 95% quantiles */
    double *scale;      /* approximates the standard deviation without gaps; > 0 */
} rt_feature_spread;

[[nodiscard]] rtree_status rt_spread_estimate(const rt_point_source *source, rt_arena *arena,
                                              rt_feature_spread *spread, rtree_error *err);

/* Replaces the rows of `source`, which has one numeric feature, by at most 2 rows for each bin,
 * allocated in `arena`. Sets `bin_width`. */
[[nodiscard]] rtree_status rt_bin_rows(rt_point_source *source, int64_t bin_count, rt_arena *arena,
                                       double *bin_width, rtree_error *err);

/* A loss to minimise over bandwidths. `loss` sets `at_lower_limit` if smaller bandwidths would
 * barely change the loss. */
typedef struct rt_bandwidth_search {
    rtree_status (*loss)(void *context, const double *bandwidth, double *loss,
                         bool *at_lower_limit);
    void *context;
    const rt_points *points;
    double tolerance; /* on the logarithm of a bandwidth */
} rt_bandwidth_search;

/* Returns the upper limit of the search, at which the weights are almost constant in `feature`. */
double rt_get_max_bandwidth(const rt_points *points, int64_t feature);
/* Halves all bandwidths together until `at_lower_limit`, and stores the best in `bandwidth`. */
[[nodiscard]] rtree_status rt_scan_bandwidths(const rt_bandwidth_search *search, double *bandwidth);
/* Moves `bandwidth` to a local minimum by coordinate descent. */
[[nodiscard]] rtree_status rt_refine_bandwidths(const rt_bandwidth_search *search,
                                                double *bandwidth);

/* A smoother on a reduced copy of the training rows. Self-referential: do not copy or move it. */
typedef struct rt_reduced_smoother {
    rt_points points;
    rt_smoother smoother;
    double bandwidth_factor; /* converts its optimal bandwidths to those of the full sample */
    /* For each outcome, the expected weighted squared error of a pooled row that is due to noise.
     * nullptr unless the rows are pooled. */
    double *noise;
} rt_reduced_smoother;

/* Returns the option `bandwidth_rows`, or its default for the mean or for another score. */
int64_t rt_get_bandwidth_row_limit(const rt_kernel_params *params, bool is_mean);
/* Whether adjacent rows can be averaged: score=mean, one numeric feature and no clusters. */
bool rt_can_pool_rows(const rt_smoother *smoother);
/* Selects at most `row_count` rows by stratified sampling over their positions. */
[[nodiscard]] rtree_status rt_reduce_by_sampling(const rt_smoother *full,
                                                 const rt_feature_spread *spread, int64_t row_count,
                                                 rt_arena *arena, rt_reduced_smoother *reduced,
                                                 rtree_error *err);
/* Replaces the rows by the weighted means of `group_count` groups of adjacent rows. */
[[nodiscard]] rtree_status rt_reduce_by_pooling(const rt_smoother *full,
                                                const rt_feature_spread *spread,
                                                int64_t group_count, rt_arena *arena,
                                                rt_reduced_smoother *reduced, rtree_error *err);

/* A bandwidth as a function of one feature: piecewise linear between the knots, and constant
 * outside them. */
typedef struct rt_bandwidth_knots {
    int64_t count;
    double *x; /* strictly ascending */
    double *bandwidth;
} rt_bandwidth_knots;

double rt_interpolate_bandwidth(const rt_bandwidth_knots *knots, double x);

/* The inputs of every bandwidth rule. */
typedef struct rt_bandwidth_problem {
    const rt_smoother *smoother; /* before rt_smoother_finalise */
    const rt_feature_spread *spread;
    const rt_kernel_params *params;
} rt_bandwidth_problem;

[[nodiscard]] rtree_status rt_select_cv_bandwidths(const rt_bandwidth_problem *problem,
                                                   double *bandwidth, rtree_error *err);
[[nodiscard]] rtree_status rt_select_plug_in_bandwidths(const rt_bandwidth_problem *problem,
                                                        double *bandwidth, rtree_error *err);
/* Iterates equation 14 of Mohlin (2018) at each knot, starting from the global `bandwidth`.
 * Allocates `knots` in `arena`. */
[[nodiscard]] rtree_status rt_select_adaptive_bandwidths(const rt_bandwidth_problem *problem,
                                                         double bandwidth, rt_arena *arena,
                                                         rt_bandwidth_knots *knots,
                                                         rtree_error *err);
/* The normal reference rule: the bandwidths that are optimal for a normal density. */
void rt_select_normal_reference_bandwidths(const rt_bandwidth_problem *problem, double *bandwidth);

#endif
