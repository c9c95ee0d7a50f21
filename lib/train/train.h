/* Selects and runs the trainer of a forest, on data that already has its nuisance estimates. */
#ifndef RT_TRAIN_TRAIN_H
#define RT_TRAIN_TRAIN_H

#include "train/boosting.h"

/* Creates the score, then selects the ensemble kind and every parameter that the options leave
 * open. Writes the selected values that have a key into the context's options, so that the stored
 * options reproduce the forest. */
[[nodiscard]] rtree_status rt_select_training_params(rt_train_context *context,
                                                     rt_boosting_setup *setup, rtree_error *err);

/* Fills context->forest with the trainer that `setup` selects. */
[[nodiscard]] rtree_status rt_run_trainer(const rt_train_context *context,
                                          const rt_boosting_setup *setup, rtree_error *err);

/* Runs all the steps for an unsharded forest that serves another computation. It has no fingerprint
 * and no out-of-bag cache. `ranks` may be nullptr. */
[[nodiscard]] rtree_status rt_train_auxiliary_forest(const rtree_data *data, const rt_ranks *ranks,
                                                     const rtree_options *options,
                                                     rtree_forest **out, rtree_error *err);

#endif
