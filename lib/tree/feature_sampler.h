/* Draws the candidate features of a node. */
#ifndef RT_TREE_FEATURE_SAMPLER_H
#define RT_TREE_FEATURE_SAMPLER_H

#include "base/arena.h"
#include "math/random.h"
#include "tree/params.h"

typedef enum rt_feature_sampling : uint8_t {
    RT_FEATURES_ALL,
    RT_FEATURES_POISSON,  /* a Poisson(mtry) count of features, chosen uniformly */
    RT_FEATURES_BERNOULLI /* each feature independently, with its own probability */
} rt_feature_sampling;

typedef struct rt_feature_sampler {
    rt_feature_sampling method;
    int32_t eligible_count;
    int32_t *eligible;    /* the features that can be candidates, in ascending order */
    int32_t *permutation; /* of `eligible`, as shuffled so far in this tree */
    int32_t *drawn;       /* the result of a Bernoulli draw */
    /* Poisson: by k, the probability of at most k candidates. Bernoulli: by index in `eligible`. */
    double *probabilities;
    double expected_count; /* of candidates in a node */
    double min_feature_probability;
} rt_feature_sampler;

/* The caller checks arena->failed. */
void rt_feature_sampler_init(rt_feature_sampler *sampler, const rt_tree_params *params,
                             int64_t feature_count, rt_arena *arena);
/* Makes each feature a candidate with probability min(1, probabilities[feature]). */
void rt_feature_sampler_set_probabilities(rt_feature_sampler *sampler, const double *probabilities,
                                          int64_t feature_count);
/* Resets `permutation`, so that a tree does not depend on the trees built before it. */
void rt_feature_sampler_begin_tree(rt_feature_sampler *sampler);
/* Returns *drawn_count features, at least one, which are valid until the next draw. */
const int32_t *rt_feature_sampler_draw(rt_feature_sampler *sampler, rt_random *random,
                                       int32_t *drawn_count);

#endif
