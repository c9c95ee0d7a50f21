/* The metadata of a forest under training. */
#ifndef RT_TRAIN_MODEL_H
#define RT_TRAIN_MODEL_H

#include "train/context.h"

/* Fills every field of context->forest but its base estimators, with the leaf layout of a random
 * forest. */
[[nodiscard]] rtree_status rt_init_forest_metadata(const rt_train_context *context,
                                                   rt_ensemble_kind kind, rtree_error *err);

#endif
