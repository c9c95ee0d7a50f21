/* The objectives of the two components of a boosted survival model.
 *
 * The likelihood is that of grouped times, so ties need no approximation. A row that has
 * accumulated the hazard H has the loss H, and its event adds -log(1 - exp(-x)), where x is the
 * jump of its hazard at that time. */
#ifndef RT_SCORE_SURVIVAL_OBJECTIVE_H
#define RT_SCORE_SURVIVAL_OBJECTIVE_H

#include "score/survival_model.h"

/* A row's follow-up, in units of the marginal cumulative hazard. */
typedef struct rt_follow_up {
    uint8_t interval;
    double exposure; /* in `interval`, before the row's event */
    double jump;     /* at the row's event; 0 if it is censored */
} rt_follow_up;

typedef struct rt_hazard_baseline {
    int32_t interval_count;
    double widths[RT_MAX_HAZARD_INTERVALS], rates[RT_MAX_HAZARD_INTERVALS];
    double basis[2][RT_MAX_HAZARD_INTERVALS]; /* the linear and the quadratic polynomial */
    double slope_trend; /* link value 0 has the slope 1 + slope_trend x the linear polynomial */
    const rt_follow_up *rows;
    const double *offsets; /* by row: link value 0 with its curvature, for the second component */
} rt_hazard_baseline;

/* The negative gradient and the Hessian of an event's term with respect to its log hazard. */
typedef struct rt_event_terms {
    double count, hessian;
} rt_event_terms;

/* The hazard that a row accumulates, and its jump, at a log hazard ratio of 0. */
typedef struct rt_proportional_terms {
    float hazard, jump;
} rt_proportional_terms;

/* Their states are the rt_proportional_terms by row, and an rt_hazard_baseline. */
extern const rt_objective_type rt_proportional_hazards_objective, rt_hazard_trend_objective;

/* With O events and E expected, the Hessians sum to (O + E) / 2. The Newton step is then close to
 * log(O / E), and never above 2. Large jumps add curvature. */
rt_event_terms rt_compute_event_terms(double jump);
/* A row's log hazard ratio is quadratic in the interval index. These are its value in interval 0,
 * and its first and second differences there. */
void rt_compute_log_differences(const rt_hazard_baseline *baseline, const double *links,
                                double differences[static 3]);
/* Writes the hazard that `row` accumulates in each interval up to its own, and returns its jump.
 * `factors` holds the exponentials of its log differences. */
double rt_compute_row_hazards(const rt_hazard_baseline *baseline, rt_follow_up row,
                              const double factors[static 3], double *hazards);

#endif
