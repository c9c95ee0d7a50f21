/* Estimation of the peak memory of a forest's fit. */
#ifndef RT_ESTIMATORS_FOREST_MEMORY_H
#define RT_ESTIMATORS_FOREST_MEMORY_H

#include "score/score.h"

/* The peak, in bytes, of rt_estimate_nuisances without shared ranks. 0 if the score has no nuisance
 * model or pilot forest. */
[[nodiscard]] rtree_status rt_estimate_nuisance_memory(const rtree_data *data,
                                                       const rtree_options *options,
                                                       const rt_score_type *type, double *peak,
                                                       rtree_error *err);

/* Fails if the option max_memory is set and the estimated peak exceeds it. */
[[nodiscard]] rtree_status rt_check_forest_memory(const rtree_data *data,
                                                  const rtree_options *options, rtree_error *err);

#endif
