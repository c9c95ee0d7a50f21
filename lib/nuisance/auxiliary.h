/* Auxiliary forests: those that estimate a nuisance function for another fit. */
#ifndef RT_NUISANCE_AUXILIARY_H
#define RT_NUISANCE_AUXILIARY_H

#include "data/ranks.h"
#include "data/sample.h"
#include "score/score.h"

/* Returns a view with the options of an auxiliary forest. `purpose` names the random stream of its
 * seed. */
rtree_options rt_make_nuisance_options(const rtree_options *options, const char *purpose);
/* The same, for a random forest with this `score` and min_leaf. */
rtree_options rt_make_random_forest_nuisance_options(const rtree_options *options,
                                                     const char *purpose, const char *score,
                                                     int64_t min_leaf);
/* Returns a view with the features, weights, clusters and resolved duplicates of `data`, and
 * another outcome. */
rtree_data rt_make_nuisance_data(const rtree_data *data, rt_role outcome);
/* Predicts at the packed `x`, whose row i replaces training row i, out of bag where possible. */
[[nodiscard]] rtree_status rt_predict_out_of_bag(const rtree_forest *forest, const rtree_matrix *x,
                                                 const rt_sample *sample,
                                                 const rtree_options *options, double *estimates,
                                                 rtree_error *err);
/* Out-of-bag estimates of a forest that has one output for each column of the outcome. */
[[nodiscard]] rtree_status rt_estimate_out_of_bag(const rtree_data *data, const rt_ranks *ranks,
                                                  const rtree_options *options, double *estimates,
                                                  rtree_error *err);

#endif
