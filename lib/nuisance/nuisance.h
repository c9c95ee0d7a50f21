/* Nuisance estimation: the conditional means of the outcome, treatment and instrument, by
 * out-of-bag forests. */
#ifndef RT_NUISANCE_NUISANCE_H
#define RT_NUISANCE_NUISANCE_H

#include "nuisance/auxiliary.h"

/* Makes `completed` a view of `data` with every nuisance estimate that `type` requires: the
 * caller's where given, and otherwise a forest's, in `arena`. `ranks` may be nullptr. */
[[nodiscard]] rtree_status rt_estimate_nuisances(const rtree_data *data, const rt_score_type *type,
                                                 const rt_ranks *ranks,
                                                 const rtree_options *options, rt_arena *arena,
                                                 rtree_data *completed, rtree_error *err);

#endif
