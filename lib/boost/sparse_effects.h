/* The sparse features of the additive initial model. Each has few nonzero values,
 * but there are many of them, so they share a prior that is estimated from the data (empirical
 * Bayes). An effect is 0 at the value 0, so a sweep visits only the nonzero values. */
#ifndef RT_BOOST_SPARSE_EFFECTS_H
#define RT_BOOST_SPARSE_EFFECTS_H

#include "boost/problem.h"

/* An effect is proportional to the value, or constant over the nonzero values, or a cubic in their
 * rank. */
static constexpr int RT_SPARSE_SHAPE_COUNT = 3;
static constexpr int RT_SPARSE_VARIANCE_COUNT = 9;
/* One for each shape and variance, and then one for no effect. */
static constexpr int RT_SPARSE_COMPONENT_COUNT =
    RT_SPARSE_SHAPE_COUNT * RT_SPARSE_VARIANCE_COUNT + 1;

/* A mixture of normal distributions with mean 0, for the coefficients of a sparse feature. */
typedef struct rt_sparse_prior {
    double weights[RT_SPARSE_COMPONENT_COUNT];
    /* The sum of the coefficients' posterior variances over their sampling variances, for one
     * output of the fit that estimated the weights. */
    double uncertain_parameter_count;
} rt_sparse_prior;

/* Returns the prior from which estimation starts. */
rt_sparse_prior rt_get_initial_sparse_prior(void);

/* One thread's buffers. */
typedef struct rt_sparse_backfit rt_sparse_backfit;

/* Returns nullptr on failure. */
rt_sparse_backfit *rt_sparse_backfit_create(const rt_boost_problem *problem, rt_arena *arena);

/* One output of an initial model. See rt_init_model for the last three fields. */
typedef struct rt_sparse_sweep {
    int64_t output;
    const int32_t *rows;
    int64_t row_count;
    float *gradients; /* by element of `rows` */
    const float *hessians;
    double *intercept;
    double **effects;
    double *probabilities;
    bool *is_used;
} rt_sparse_sweep;

/* Refits the effect of each sparse element of problem->init_features in turn, and updates the
 * gradients to first order. Returns a measure of the change, which is below 1 at convergence. */
double rt_refit_sparse_effects(rt_sparse_backfit *backfit, const rt_sparse_sweep *sweep);

#endif
