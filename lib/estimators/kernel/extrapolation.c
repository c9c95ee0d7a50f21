/* Detects a query point in a gap of the data, or far outside them. A bandwidth balances bias and
 * variance among the rows. Away from them the bias grows faster than the standard error, and the
 * rows hold no information about it. */
#include <string.h>

#include "estimators/kernel/local.h"
#include "math/linalg.h"

/* Whether `point` is over twice as far from `row` as a row that counts towards `min_neighbours`: 4
 * bandwidths for the Gaussian kernel with one feature. Categorical features have no gaps. */
static bool is_far_from_row(const rt_window_geometry *geometry, const double *point,
                            const double *row, const double *bandwidth)
{
    rt_distance_metric metric = geometry->shape->metric;
    double distance = 0;
    for (int64_t j = 0; j < geometry->feature_count; j++) {
        if (geometry->feature_info[j].level_count > 0)
            continue;
        double u = fabs(point[j] - row[j]) / (2 * bandwidth[j]);
        if (metric == RT_METRIC_MAX)
            distance = fmax(distance, u);
        else
            distance += metric == RT_METRIC_SQUARES ? u * u : u;
    }
    return distance > rt_get_neighbour_distance(geometry);
}

/* Measures in the bandwidths that apply at the nearest row. Those at the point have widened to
 * reach that row, and those before widening can be far below the spacing of the rows. */
static bool is_far_from_nearest_row(rt_kernel_window *window, const double *bandwidth)
{
    const rt_window_geometry *geometry = &window->geometry;
    if (!is_far_from_row(geometry, geometry->point, geometry->anchor, bandwidth))
        return false;
    double point[RT_KERNEL_MAX_FEATURES], row[RT_KERNEL_MAX_FEATURES];
    memcpy(point, geometry->point, (size_t)geometry->feature_count * sizeof *point);
    memcpy(row, geometry->anchor, (size_t)geometry->feature_count * sizeof *row);
    rt_window_set_centre(window, row, bandwidth, RT_NO_POSITION);
    bool is_far = is_far_from_row(geometry, point, row, geometry->bandwidth);
    rt_window_set_centre(window, point, bandwidth, RT_NO_POSITION);
    return is_far;
}

/* Whether the point is far from the weighted rows relative to their own spread, as it is beside a
 * cluster of rows that is narrower than the bandwidth. The limit is a Mahalanobis distance of 8 for
 * one feature; a point at the boundary of uniform data has at most 1.8. */
static bool is_far_from_weighted_rows(const rt_local_workspace *local)
{
    constexpr double MAX_SQUARED_DISTANCE_PER_TERM = 32;
    const rt_polynomial_basis *basis = &local->smoother->basis;
    double *terms = local->term_scratch, squared_distance = 0;
    rt_basis_evaluate(basis, local->offsets, terms);
    int64_t t = 1;
    for (; t < basis->term_count && basis->degree[t] == 1; t++) {
        const double *factor_row = local->factor + t * basis->term_count;
        terms[t] =
            factor_row[t] > 0 ? (terms[t] - rt_dot(factor_row, terms, t)) / factor_row[t] : 0;
        squared_distance += terms[t] * terms[t];
    }
    return squared_distance > MAX_SQUARED_DISTANCE_PER_TERM * (double)t;
}

void rt_local_flag_extrapolation(rt_local_workspace *local, const double *bandwidth)
{
    if (local->reason != RTREE_REASON_NONE ||
        !(is_far_from_nearest_row(&local->window, bandwidth) || is_far_from_weighted_rows(local)))
        return;
    local->reason = RTREE_REASON_EXTRAPOLATION;
    for (int64_t k = 0; k < local->smoother->output_count; k++)
        local->std_errors[k] = NAN;
}
