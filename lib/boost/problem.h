/* What all the boosters of a fit share. */
#ifndef RT_BOOST_PROBLEM_H
#define RT_BOOST_PROBLEM_H

#include "data/bins.h"
#include "data/feature_view.h"
#include "options/forest_params.h"
#include "score/objective.h"

/* The options, as boosting interprets them. */
typedef struct rt_boost_params {
    uint64_t seed;
    rt_init_model_mode init_model;
    bool is_honest;
    double honesty_fraction; /* 0 follows the default schedule */
    int64_t min_leaf, min_split;
    int64_t max_depth, max_leaves; /* 0 follows the default schedule */
    double min_child_fraction;
    /* By feature: the probability that a node considers it. nullptr selects them out of bag. */
    const double *feature_probabilities;
} rt_boost_params;

/* A feature of the additive initial model. */
typedef struct rt_init_feature {
    int32_t feature;
    double prior;                          /* the probability that it has an additive effect */
    const struct rt_smoother_basis *basis; /* nullptr for a categorical or sparse feature */
} rt_init_feature;

/* An interaction of the initial model. Both features are numeric. */
typedef struct rt_interaction {
    rt_init_feature features[2];
    double prior; /* the probability that they interact */
} rt_interaction;

typedef struct rt_boost_problem {
    const rt_sample *sample;
    const rt_objective *objective;
    rt_boost_params params;
    const uint8_t *row_arms; /* see rt_histogram_tree_params */
    rt_feature_view features;
    rt_bins bins;
    /* By row: the sample weight times the inverse-variance weight, with mean 1. nullptr if all are
     * equal. */
    const float *weights;
    double effective_row_share; /* 1 if all rows have the same Hessian */
    rt_init_feature *init_features;
    int32_t init_feature_count;
    /* The last sparse_init_count of them are sparse. They are left out while their prior is
     * nullptr. */
    int32_t sparse_init_count;
    struct rt_sparse_prior *sparse_prior;
    bool estimates_sparse_prior; /* every additive fit updates it */
    rt_interaction *interactions;
    int32_t interaction_count;
    /* By feature: the posterior probability of an additive effect on the whole sample. */
    double *additive_probabilities;
    /* In a distributed fit, `sample` is one block of the rows. Otherwise this is nullptr, and the
     * totals over the blocks are unused. */
    const rt_collective *collective;
    int64_t total_row_count, total_unit_count;
} rt_boost_problem;

/* Returns the number of active rows, in all the blocks of a distributed fit. */
static inline int64_t rt_count_problem_rows(const rt_boost_problem *problem)
{
    return problem->collective ? problem->total_row_count : problem->sample->active_row_count;
}

static inline int64_t rt_count_problem_units(const rt_boost_problem *problem)
{
    return problem->collective ? problem->total_unit_count : problem->sample->unit_count;
}

/* The initial model has a tree for each interaction, and then one for each of its features. */
static inline int32_t rt_count_init_trees(const rt_boost_problem *problem)
{
    return problem->interaction_count + problem->init_feature_count;
}

/* The objective's gradients and Hessians, times problem->weights. */
static inline void rt_compute_weighted_gradients(const rt_boost_problem *problem,
                                                 rt_objective_batch batch, float *gradients,
                                                 float *hessians)
{
    int64_t output_count = problem->objective->output_count;
    problem->objective->type->compute_gradients(problem->objective, batch, gradients, hessians);
    for (int64_t k = 0; problem->weights && k < output_count; k++)
        for (int64_t i = 0; i < batch.row_count; i++) {
            gradients[i * output_count + k] *= problem->weights[batch.rows[i]];
            hessians[i * output_count + k] *= problem->weights[batch.rows[i]];
        }
}

#endif
