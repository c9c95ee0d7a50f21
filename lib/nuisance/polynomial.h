/* Polynomial terms of a linear model. */
#ifndef RT_NUISANCE_POLYNOMIAL_H
#define RT_NUISANCE_POLYNOMIAL_H

#include "nuisance/linear_model.h"

static constexpr int RT_MAX_POLYNOMIAL_FEATURES = 6;

/* Pushes at most `max_term_count` monomials of degree 1 to 3 in the ranks of `features`, by
 * ascending degree, and those of earlier features first. Ranks keep the leverages bounded. Returns
 * false if allocation fails. */
[[nodiscard]] bool rt_push_polynomial_terms(rt_linear_model *model, const rtree_matrix *x,
                                            const int32_t *features, int feature_count,
                                            int64_t max_term_count);

#endif
