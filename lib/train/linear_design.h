/* The features that a forest stores for the local linear correction. */
#ifndef RT_TRAIN_LINEAR_DESIGN_H
#define RT_TRAIN_LINEAR_DESIGN_H

#include "train/context.h"

/* Fills context->forest->linear from the features that linear_columns lists. */
[[nodiscard]] rtree_status rt_linear_design_create(const rt_train_context *context,
                                                   rtree_error *err);

#endif
