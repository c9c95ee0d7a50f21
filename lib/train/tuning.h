/* Tuning of a random forest by the out-of-bag loss of its score. */
#ifndef RT_TRAIN_TUNING_H
#define RT_TRAIN_TUNING_H

#include "train/context.h"

static constexpr int RT_TUNING_TREE_COUNT = 200; /* in each trial forest */

/* Selects a value for each tunable key that the context's options leave unset, and writes it there.
 * Lists are allocated in context->scratch. The result is independent of the number and range of
 * base estimators. */
[[nodiscard]] rtree_status rt_tune_random_forest(rt_train_context *context, rtree_error *err);

#endif
