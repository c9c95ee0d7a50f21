/* The choices that early stopping makes for a boosted forest. */
#ifndef RT_BOOST_PLAN_TYPES_H
#define RT_BOOST_PLAN_TYPES_H

#include "boost/early_stopping.h"
#include "boost/screening.h"

/* With more rows, the initial model is estimated well enough to do no harm, and a path without it
 * is not worth its time. */
static constexpr int64_t RT_MAX_ROWS_FOR_TWO_PATHS = 4000;

typedef struct rt_boost_plan {
    const rt_boost_problem *problem;
    rt_boost_path *paths[2]; /* without and with the initial model; one may be nullptr */
    /* The boosters use each configuration in proportion to its posterior probability, so the forest
     * averages over them, and its standard errors include their disagreement. These are the
     * selected ones; those of `metadata` differ if the caller set the round count. */
    rt_booster_config selected_configs[RT_BOOSTER_CONFIG_COUNT];
    rt_boosting_metadata metadata;
    int32_t init_tree_count; /* of each booster */
    /* The runs of the paths are the forest's first boosters, and so need not be trained again. */
    bool keeps_runs;
    bool refines; /* boosters may end with rounds on the whole sample */
    int64_t default_booster_count;
    const float *oob_raw; /* rows x outputs, from early stopping */
    /* In a distributed fit: every booster of the forest, which the blocks have trained together. */
    const rt_booster_run *block_runs;
} rt_boost_plan;

#endif
