/* Out-of-bag selection of the boosting parameters. The plan depends on the data, the options and
 * the seed, but not on the number or range of boosters, so ranges merge into the whole forest. */
#ifndef RT_BOOST_PLAN_H
#define RT_BOOST_PLAN_H

#include "boost/plan_types.h"

/* Borrows `problem` and allocates in `arena`. `sampling` is that of the forest. A round_count of 0
 * is selected. */
[[nodiscard]] rtree_status rt_boost_plan_create(const rt_boost_problem *problem,
                                                const rt_sampling *sampling, int64_t round_count,
                                                rt_execution execution, rt_arena *arena,
                                                rt_boost_plan *plan, rtree_error *err);

#endif
