/* The steps of a forest's fit: nuisance estimation, parameter selection, sharding and training. */
#ifndef RT_ESTIMATORS_FOREST_PIPELINE_H
#define RT_ESTIMATORS_FOREST_PIPELINE_H

#include "base/collective.h"
#include "forest/forest.h"

/* rtree_forest_fit without the check of max_memory. */
[[nodiscard]] rtree_status rt_forest_fit(const rtree_data *data, const rtree_options *options,
                                         rtree_forest **out, rtree_error *err);

/* Fits a random forest that serves only to give the weights of `queries`, or of any point if
 * `queries` is nullptr. The weights of a point do not depend on the other queries. */
[[nodiscard]] rtree_status rt_forest_fit_surrogate(const rtree_data *data,
                                                   const rtree_options *options,
                                                   const rtree_matrix *queries, rtree_forest **out,
                                                   rtree_error *err);

/* The same as rt_forest_fit, for the block of rows that `collective` names unless it is nullptr. */
[[nodiscard]] rtree_status rt_forest_fit_block(const rtree_data *data, const rtree_options *options,
                                               const rt_collective *collective, rtree_forest **out,
                                               rtree_error *err);

#endif
