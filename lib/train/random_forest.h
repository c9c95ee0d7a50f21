/* The trainer of random forests. Each tree chooses its splits on one part of its subsample, and
 * estimates its leaves on the other. */
#ifndef RT_TRAIN_RANDOM_FOREST_H
#define RT_TRAIN_RANDOM_FOREST_H

#include "train/context.h"

/* Fills context->forest. The context must have its score. */
[[nodiscard]] rtree_status rt_train_random_forest(const rt_train_context *context,
                                                  rtree_error *err);

#endif
