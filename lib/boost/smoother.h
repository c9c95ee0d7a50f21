/* Estimates the effect of one feature from sums over its cells, which are the bins of a numeric
 * feature or the levels of a categorical one. Cell 0 holds the missing values. */
#ifndef RT_BOOST_SMOOTHER_H
#define RT_BOOST_SMOOTHER_H

#include "data/bins.h"

typedef struct rt_cell_sums {
    double residual; /* of the partial residuals, which include the feature's current effect */
    double hessian;
    double square; /* of the gradients */
} rt_cell_sums;

/* Orthonormal functions over the bins of a numeric feature. */
typedef struct rt_smoother_basis rt_smoother_basis;

/* Returns nullptr on failure. */
const rt_smoother_basis *rt_smoother_basis_create(const rt_binned_feature *feature,
                                                  rt_arena *arena);

/* Returns the value of each term in `bin`, from the constant and the line to the most curved one. A
 * term that the feature lacks is 0, as are all the terms in RT_MISSING_BIN. */
const double *rt_smoother_get_terms(const rt_smoother_basis *basis, int32_t bin);

typedef struct rt_smoother_input {
    const rt_cell_sums *cells; /* with residuals that sum to 0 */
    int32_t cell_count;
    int64_t row_count;
    double prior;          /* the probability that the feature has an effect */
    double min_dispersion; /* positive */
    double design_effect;  /* >= 1: the factor by which clustering inflates variances */
    /* The share of the whole sample that the cells hold. An average over subsamples has the
     * variance of the whole sample, and needs only the shrinkage that suits it. */
    double sample_share;
} rt_smoother_input;

/* Both functions write the posterior mean effect of each cell to `effects`, and return the
 * posterior probability that the feature has an effect. A numeric feature gets a smooth function,
 * or a step function if a few jumps fit it better. */
double rt_smooth_numeric_feature(const rt_smoother_input *input, const rt_smoother_basis *basis,
                                 double *effects);
/* The levels are random effects. `effects` holds the previous estimates on entry. */
double rt_smooth_categorical_feature(const rt_smoother_input *input, double *effects);

#endif
