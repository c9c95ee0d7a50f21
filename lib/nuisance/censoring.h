/* Correcting right-censored times for the causal survival score. */
#ifndef RT_NUISANCE_CENSORING_H
#define RT_NUISANCE_CENSORING_H

#include "data/data.h"
#include "options/options.h"

/* The doubly robust pseudo-outcome of each row, in `arena`: given x and the treatment, it has the
 * mean of the function of the time that the options `horizon` and `survival_target` name. */
[[nodiscard]] rtree_status rt_compute_pseudo_outcomes(const rtree_data *data,
                                                      const rtree_options *options, rt_arena *arena,
                                                      rt_role *pseudo_outcome, rtree_error *err);

#endif
