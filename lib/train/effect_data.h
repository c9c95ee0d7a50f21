/* Prepares the residuals that the effect objective is created from. */
#ifndef RT_TRAIN_EFFECT_DATA_H
#define RT_TRAIN_EFFECT_DATA_H

#include "score/objective.h"
#include "train/context.h"

/* Sets the roles of `data`, with their arrays in `arena`. The caller has set its other fields. */
[[nodiscard]] rtree_status rt_prepare_effect_data(const rt_train_context *context, rt_arena *arena,
                                                  rt_objective_data *data, rtree_error *err);

/* Re-estimates the outcome's nuisance model, and with it data->outcome, given the out-of-bag raw
 * values of a first fit of `objective`. Sets is_changed to false if that would gain too little. */
[[nodiscard]] rtree_status rt_refit_outcome_model(const rt_train_context *context,
                                                  const rt_objective *objective,
                                                  const float *oob_raw, rt_arena *arena,
                                                  rt_objective_data *data, bool *is_changed,
                                                  rtree_error *err);

#endif
