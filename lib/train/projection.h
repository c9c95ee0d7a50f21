/* Projects the size of a trial fit's boosted forest to the full fit. See base/memory_meter.h. */
#ifndef RT_TRAIN_PROJECTION_H
#define RT_TRAIN_PROJECTION_H

#include "train/boosting.h"

typedef struct rt_forest_projection {
    double estimator_bytes; /* the mean size of one booster */
    int64_t estimator_count;
} rt_forest_projection;

/* Returns the size of the trees of `forest`, with their records. */
double rt_count_forest_tree_bytes(const rtree_forest *forest);

/* `forest` was trained from `setup`. `options` are those from before parameter selection. */
rt_forest_projection rt_project_boosted_forest(const rtree_forest *forest,
                                               const rt_boosting_setup *setup,
                                               const rtree_options *options);

#endif
