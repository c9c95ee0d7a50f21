/* The trainer of boosted forests. */
#ifndef RT_TRAIN_BOOSTERS_H
#define RT_TRAIN_BOOSTERS_H

#include "train/boosting.h"

/* Fills context->forest with the boosters that `setup` describes. */
[[nodiscard]] rtree_status rt_train_boosted_forest(const rt_train_context *context,
                                                   const rt_boosting_setup *setup,
                                                   rtree_error *err);

#endif
