/* The interactions of the initial model: smooth functions of two numeric features. Trees need many
 * rows to find and fit such a function, and the signal of a treatment effect is too weak for that.
 */
#ifndef RT_BOOST_INTERACTIONS_H
#define RT_BOOST_INTERACTIONS_H

#include "boost/problem.h"
#include "forest/forest.h"

/* Returns whether the initial model of `problem` may have interactions. */
bool rt_allows_interactions(const rt_boost_problem *problem);

/* Sets problem->interactions, in `arena`, to the pairs of `candidates` that explain the residuals
 * of `raw` on the whole sample, and raises their features' problem->additive_probabilities.
 * Overwrites `raw`. Check the arena for failure. */
void rt_select_interactions(rt_boost_problem *problem, const rt_init_feature *candidates,
                            int32_t candidate_count, float *raw, rt_arena *arena);

/* Fits each interaction to the residuals of `raw` on `rows`, which are grouped by sampling unit,
 * and adds it to `raw`. Writes it to its element of `trees` in link units, unless it is 0. Check
 * the arena for failure. */
void rt_fit_interactions(const rt_boost_problem *problem, const int32_t *rows, int64_t row_count,
                         rt_random random, float *raw, rt_arena *arena, rt_forest_tree *trees);

#endif
