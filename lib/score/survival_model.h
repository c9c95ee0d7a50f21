/* The boosted model of the survival score.
 *
 * Time is measured by the Kaplan-Meier cumulative hazard of all rows, -log S(t), and divided into
 * intervals with growing shares of the events. In interval j the hazard on that scale is
 *
 *   rate_j exp((link_0 + curvature hyperbola(link_0)) slope_j + link_1 linear_j
 *              + link_2 quadratic_j)
 *
 * where linear and quadratic are polynomials of j, orthonormal over the events, and slope_j is
 * 1 plus a multiple of linear_j. */
#ifndef RT_SCORE_SURVIVAL_MODEL_H
#define RT_SCORE_SURVIVAL_MODEL_H

#include <math.h>

#include "score/composite.h"

static constexpr int RT_MAX_HAZARD_INTERVALS = 12;

/* The link constants are a header, the intervals, and then the knots. */
enum rt_hazard_header_field : int {
    RT_HAZARD_INTERVAL_COUNT,
    RT_HAZARD_CURVATURE,
    RT_HAZARD_HEADER_SIZE
};

enum rt_hazard_interval_field : int {
    RT_INTERVAL_END, /* a marginal cumulative hazard */
    RT_INTERVAL_RATE,
    RT_INTERVAL_SLOPE,
    RT_INTERVAL_LINEAR,
    RT_INTERVAL_QUADRATIC,
    RT_INTERVAL_FIELD_COUNT
};

/* The marginal cumulative hazard jumps at each knot, and is linear between knots. */
enum rt_hazard_knot_field : int {
    RT_KNOT_TIME,
    RT_KNOT_HAZARD_BEFORE,
    RT_KNOT_HAZARD_AFTER,
    RT_KNOT_RELATIVE_VARIANCE,      /* of the cumulative hazard */
    RT_KNOT_UNCENSORED_PROBABILITY, /* P(C >= time) */
    RT_KNOT_FIELD_COUNT
};

extern const rt_objective_type rt_survival_objective;

/* Implements rt_composite_type.fit. */
[[nodiscard]] rtree_status rt_fit_boosted_survival(const rt_objective_data *data,
                                                   const rt_component_fitter *fitter,
                                                   rt_arena *scratch, rt_composite_model *model,
                                                   rtree_error *err);

bool rt_survival_has_valid_link_constants(const rt_score *score);
/* Returns P(C >= t) at the first knot t >= `time`, or at the last knot. */
double rt_survival_get_knot_uncensored_probability(const rt_score *score, double time);

/* The nonlinear term of link value 0. Its slope is between -1 and 1, so the hazard increases with
 * the link value for any curvature in that range. */
static inline double rt_compute_hyperbola(double link)
{
    return sqrt(link * link + 4) - 2;
}

/* Limits a log hazard ratio, so that sums and squares of hazards are finite floats. */
static inline double rt_clamp_log_hazard(double value)
{
    constexpr double limit = 20;
    return value > limit ? limit : value > -limit ? value : -limit;
}

#endif
