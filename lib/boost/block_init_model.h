/* Backfitting of additive initial models whose rows are in several blocks. */
#ifndef RT_BOOST_BLOCK_INIT_MODEL_H
#define RT_BOOST_BLOCK_INIT_MODEL_H

#include "boost/init_model.h"

/* One model of a joint fit. */
typedef struct rt_block_model {
    rt_init_model model;       /* needs no row capacity */
    const uint64_t *subsample; /* of this block's sampling units; nullptr for all */
    float *raw;                /* scratch, with output_count elements for each row of the block */
    double change;             /* private */
} rt_block_model;

/* Does what rt_init_model_fit does, for each of `models`, on the rows of all blocks. The models
 * share each reduction, and every block gets the same results. */
[[nodiscard]] rtree_status rt_fit_block_models(rt_block_model *models, int32_t model_count,
                                               bool uses_features, rt_execution execution,
                                               rtree_error *err);

/* Sets problem->additive_probabilities from a fit to all the rows. `raw` is scratch. */
[[nodiscard]] rtree_status rt_screen_block_features(const rt_boost_problem *problem,
                                                    rt_execution execution, float *raw,
                                                    rtree_error *err);

#endif
