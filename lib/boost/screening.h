/* Prepares a boosting problem from additive fits to the whole sample. */
#ifndef RT_BOOST_SCREENING_H
#define RT_BOOST_SCREENING_H

#include "boost/problem.h"

/* Bins the features, and then fits an additive model to the whole sample, which selects the
 * features of the initial model and the inverse-variance weights. The caller has set the first five
 * fields. Everything is allocated in `arena`. */
[[nodiscard]] rtree_status rt_boost_problem_prepare(rt_boost_problem *problem,
                                                    const rtree_data *data, rt_execution execution,
                                                    rt_arena *arena, rtree_error *err);

#endif
