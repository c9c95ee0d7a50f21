/* Projects the sizes that early stopping selects from a trial fit to the full fit. See
 * base/memory_meter.h. */
#ifndef RT_BOOST_PROJECTION_H
#define RT_BOOST_PROJECTION_H

#include "boost/plan_types.h"

/* Early stopping grows only this many boosters in a trial fit. Their trees are nearly as large as
 * the full fit's, so the usual count would take most of its memory. */
static constexpr int32_t RT_TRIAL_BOOSTER_COUNT = 8;

/* Ends a projection that encloses the early stopping runs of `plan`, which are in `arena`. */
void rt_project_early_stopping(const rt_boost_plan *plan, int64_t previous_peak, rt_arena *arena);

typedef struct rt_plan_projection {
    double round_growth; /* the rounds of the full fit, divided by those of the trial */
    int64_t default_booster_count, lockstep_booster_count;
} rt_plan_projection;

/* `selects_rounds` is false if the options set the round count. */
rt_plan_projection rt_project_plan(const rt_boost_plan *plan, bool selects_rounds);

#endif
