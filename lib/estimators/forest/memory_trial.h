/* One trial fit on a subsample of the rows, which measures the memory of each phase. */
#ifndef RT_ESTIMATORS_FOREST_MEMORY_TRIAL_H
#define RT_ESTIMATORS_FOREST_MEMORY_TRIAL_H

#include "score/score.h"

/* In bytes. base/memory_meter.h defines the parts. */
typedef struct rt_phase_memory {
    double linear, projected;
    double unprojected; /* the peak at the times when nothing is projected */
} rt_phase_memory;

/* Sizes are in bytes. A trial of the nuisance models sets only the first group of fields. */
typedef struct rt_memory_profile {
    int64_t row_count;
    rt_phase_memory nuisance_peak;
    double nuisance_worker_bytes; /* one thread's workspace */
    int64_t nuisance_task_count;

    rt_phase_memory selection_peak;
    rt_phase_memory tables;  /* what parameter selection leaves allocated during training */
    double worker_bytes;     /* one thread's workspace */
    double metadata_bytes;   /* the model without its trees */
    double estimator_bytes;  /* of one base estimator; projected if it is a booster */
    double mean_leaf_count;  /* in a tree */
    double row_list_bytes;   /* the part of estimator_bytes that stores row lists */
    int64_t estimator_count; /* of the whole forest */
    int64_t output_count, group_size;
    bool is_boosted;
} rt_memory_profile;

typedef struct rt_memory_trial {
    const rtree_data *data;
    const rtree_options *options;
    const rt_score_type *type;
    bool trains_forest;  /* false stops after the nuisance models */
    bool is_linear_only; /* see rt_memory_meter */
} rt_memory_trial;

[[nodiscard]] rtree_status rt_run_memory_trial(const rt_memory_trial *trial, int64_t row_count,
                                               rt_memory_profile *profile, rtree_error *err);

#endif
