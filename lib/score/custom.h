/* The estimating equation of the custom score, and its two solvers. */
#ifndef RT_SCORE_CUSTOM_H
#define RT_SCORE_CUSTOM_H

#include "score/scores.h"

/* The finite-difference step, relative to a parameter's scale: about cbrt(DBL_EPSILON). */
constexpr double RT_DIFFERENCE_STEP = 1e-5;

typedef struct rt_equation {
    rt_callback score, jacobian;
    int64_t row_count, column_count, parameter_count;
    const double *observations, *alpha;
    const double *scales; /* by parameter: the change that shifts mean psi by about its spread */
    double *psi;          /* row_count x parameter_count, at the last evaluated theta */
    double *scratch;
    bool callback_failed; /* if set, no callback is called again */
} rt_equation;

/* Returns the equation of some rows of `score`. If `alpha` is nullptr, uses the normalised sample
 * weights. `scratch` holds row_count x (1 + column_count + parameter_count) doubles, and then any
 * rt_equation.scratch. */
rt_equation rt_equation_create(const rt_score *score, const int32_t *row_indices,
                               const double *alpha, int64_t row_count, double *scratch);
/* Returns the `sign` of rt_bracket_solve, or 0 if `score` uses Newton's method. */
double rt_custom_get_bracket_sign(const rt_score *score);
/* Fails with RTREE_CALLBACK_FAILED if a callback of `equation` has failed. */
[[nodiscard]] rtree_status rt_equation_check_callbacks(const rt_equation *equation,
                                                       rtree_error *err);
/* Returns the length of rt_equation.scratch, in doubles. */
int64_t rt_equation_get_scratch_size(int64_t row_count, int64_t parameter_count);
/* Calls `callback`, the score or the Jacobian. Returns false if this or an earlier call failed. */
bool rt_equation_call(rt_equation *equation, rt_callback callback, const double *theta,
                      double *out);
/* Evaluates psi at `theta`, and writes its weighted `mean` and mean absolute value `mean_abs`.
 * Returns false if any is not finite. */
bool rt_equation_evaluate(rt_equation *equation, const double *theta, double *mean,
                          double *mean_abs);

/* Solves for one parameter. `sign` is 1 if psi decreases in theta, and -1 if it increases. The root
 * is the smallest theta with sign * mean(psi) <= 0, to within `tolerance` * scales[0]. `theta` is
 * the initial value on entry. On return, psi is evaluated at the root. */
rtree_reason rt_bracket_solve(rt_equation *equation, double sign, double tolerance, double *theta);
/* Solves for `theta`, and also determines the `sign` and `scale` for rt_bracket_solve. */
rtree_reason rt_bracket_solve_initial(rt_equation *equation, double *theta, double *sign,
                                      double *scale);
/* Sets `inverse` to -1 / (slope of mean psi) near `root`. Requires psi evaluated at `root`. */
rtree_reason rt_bracket_estimate_inverse_slope(rt_equation *equation, double sign, double root,
                                               double *inverse);

/* Takes damped Newton steps from `theta` until |mean(psi)| <= `tolerance` * mean(|psi|). On return,
 * psi is evaluated at the root. `scales` is nullptr, or aliases equation->scales and is
 * re-estimated in each iteration. */
rtree_reason rt_newton_solve(rt_equation *equation, double tolerance, double *theta,
                             double *scales);
/* Writes the inverse of the mean Jacobian at `theta`. Does not modify psi. */
rtree_reason rt_newton_invert_jacobian(rt_equation *equation, const double *theta, double *inverse);

#endif
