/* The out-of-bag loss of a set of boosters. */
#ifndef RT_BOOST_OUT_OF_BAG_H
#define RT_BOOST_OUT_OF_BAG_H

#include "boost/booster.h"

/* Weighted sums over the rows, at the mean of the boosters for which each row is out of bag. */
typedef struct rt_oob_loss {
    double loss;
    double spread;      /* of hessian x (the variance between those boosters) / 2 */
    double mean_spread; /* the same for the variance of their mean, which `loss` includes */
    /* The noise level: a parameter that is fitted to pure noise lowers `loss` by half of it. It is
     * a sandwich estimate, and so allows for weights, clusters and unequal variances. */
    double dispersion;
} rt_oob_loss;

typedef struct rt_oob_evaluator rt_oob_evaluator;

/* Creates an evaluator in `arena` that borrows `problem`. Returns nullptr on failure. */
rt_oob_evaluator *rt_oob_evaluator_create(const rt_boost_problem *problem, int worker_count,
                                          rt_arena *arena);

/* Writes the out-of-bag raw values of the boosters to oob_raw, and evaluates them. Every active row
 * is out of bag for at least two boosters. With no boosters, evaluates oob_raw as it is. */
[[nodiscard]] rtree_status rt_evaluate_out_of_bag(rt_oob_evaluator *evaluator,
                                                  const rt_booster *const *boosters,
                                                  int32_t booster_count, float *oob_raw,
                                                  rt_oob_loss *loss, rtree_error *err);

/* Writes, for each output, the mean sandwich variance of a fit of parameter_count parameters to the
 * residuals of oob_raw. The first is an intercept, and the others vary within the sampling units.
 * `scratch` has 2 x output_count elements. */
void rt_estimate_parameter_variances(const rt_oob_evaluator *evaluator, const float *oob_raw,
                                     double parameter_count, double *variances, double *scratch);

/* Whether the loss is, in expectation, a sum of one quadratic for each of several outputs. */
static inline bool rt_has_output_losses(const rt_boost_problem *problem)
{
    return problem->objective->is_effect && problem->objective->output_count > 1;
}

/* Returns one output's loss in the last evaluation of boosters. Requires rt_has_output_losses. */
double rt_get_output_loss(const rt_oob_evaluator *evaluator, int64_t output);

#endif
