/* A robust estimate of the noise level, from the out-of-bag residuals of a pilot fit. */
#ifndef RT_NUISANCE_RESIDUAL_SCALE_H
#define RT_NUISANCE_RESIDUAL_SCALE_H

#include "data/data.h"
#include "options/options.h"

/* Sets `scale` to the robust standard deviation of the outcome's residuals, or to 0 if `data` has
 * too few rows or sampling units for a pilot fit. Requires one outcome column. */
[[nodiscard]] rtree_status rt_estimate_residual_scale(const rtree_data *data,
                                                      const rtree_options *options, double *scale,
                                                      rtree_error *err);

#endif
