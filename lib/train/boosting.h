/* Decides whether a forest is boosted, and selects its boosting parameters. docs/boosting.md
 * describes the method. */
#ifndef RT_TRAIN_BOOSTING_H
#define RT_TRAIN_BOOSTING_H

#include "train/boosting_setup.h"

/* Fills `setup`, with its arrays in context->scratch. If boosting is unsupported, selects a random
 * forest for stages=0 and fails for stages > 1. */
[[nodiscard]] rtree_status rt_boosting_setup_create(rt_train_context *context,
                                                    rt_boosting_setup *setup, rtree_error *err);

#endif
