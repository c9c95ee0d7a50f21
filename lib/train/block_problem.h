/* Makes the boosting problems of the blocks of a distributed fit into one. */
#ifndef RT_TRAIN_BLOCK_PROBLEM_H
#define RT_TRAIN_BLOCK_PROBLEM_H

#include "train/boosting_setup.h"

/* Sets the totals of setup->problem, and replaces setup->objective, which is standardized for this
 * block, by one whose raw values have the same meaning in every block. Allocates in `arena`. */
[[nodiscard]] rtree_status rt_join_block_problems(const rt_train_context *context, rt_arena *arena,
                                                  rt_boosting_setup *setup, rtree_error *err);

/* In a distributed fit, gives context->score the classes of all blocks. */
[[nodiscard]] rtree_status rt_join_block_classes(rt_train_context *context, rtree_error *err);

/* Returns the mean weight of the active rows before `sample` scaled it to 1. */
double rt_compute_mean_weight(const rtree_data *data, const rt_sample *sample,
                              const rtree_options *options);

#endif
