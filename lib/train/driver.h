/* The parallel loop that trains the base estimators of a random forest or a boosted forest. */
#ifndef RT_TRAIN_DRIVER_H
#define RT_TRAIN_DRIVER_H

#include "train/context.h"

/* One base estimator to train. */
typedef struct rt_estimator_task {
    int64_t number;        /* its index in the whole forest, which seeds its random streams */
    rt_draw *draw;         /* its subsample; the trainer may overwrite it */
    rt_forest_tree *trees; /* output: trees_per_estimator zeroed trees */
    rt_arena *tree_arena;  /* holds the arrays of `trees`; the forest adopts it */
} rt_estimator_task;

/* What differs between the ensemble kinds. */
typedef struct rt_trainer {
    const void *state;          /* shared by all workers */
    const int32_t *row_order;   /* the order of the splitting rows in a draw, or nullptr */
    double nanoseconds_per_row; /* the approximate cost of one base estimator */
    /* Allocates one worker's buffers. The driver checks `arena` for failure. */
    void *(*create_workspace)(const void *state, rt_arena *arena);
    rtree_status (*train_estimator)(const void *state, void *workspace,
                                    const rt_estimator_task *task);
} rt_trainer;

/* The groups of base estimators that first_tree, tree_count and trees select. */
[[nodiscard]] rtree_status rt_get_group_range(const rt_forest_params *params, int64_t group_size,
                                              int64_t *first_group, int64_t *group_count,
                                              rtree_error *err);

/* Allocates and trains those groups in context->forest, whose metadata must be filled. */
[[nodiscard]] rtree_status rt_train_estimators(const rt_train_context *context,
                                               const rt_trainer *trainer, rtree_error *err);

#endif
