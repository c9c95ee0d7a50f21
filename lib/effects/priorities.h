/* Detects a targeting rule that was computed from the forest that evaluates it. */
#ifndef RT_EFFECTS_PRIORITIES_H
#define RT_EFFECTS_PRIORITIES_H

#include "effects/analysis.h"

/* Fails if a column of `priorities` is, over summary.rows, a monotone function of one of the
 * forest's in-sample or out-of-bag outputs. `name` is the argument in the error message. Requires
 * rt_analysis_load_effects. */
[[nodiscard]] rtree_status rt_analysis_check_priorities(rt_analysis *analysis,
                                                        const rtree_matrix *priorities,
                                                        const char *name);

#endif
