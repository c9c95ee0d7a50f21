/* What the trainer of a boosted forest needs. */
#ifndef RT_TRAIN_BOOSTING_SETUP_H
#define RT_TRAIN_BOOSTING_SETUP_H

#include "boost/plan.h"
#include "train/context.h"

/* `plan` points to `problem`, and that to `objective`, so the struct must not be moved. */
typedef struct rt_boosting_setup {
    rt_ensemble_kind kind; /* the other fields are valid only for RT_ENSEMBLE_BOOSTED */
    rt_objective objective;
    rt_boost_problem problem;
    rt_boost_plan plan;
    int64_t default_estimator_count; /* used if the option trees is unset */
    /* Of a composite model, whose boosters they train; otherwise nullptr. */
    struct rt_boosting_setup *components[2];
} rt_boosting_setup;

#endif
