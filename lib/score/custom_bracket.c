/* Finds the root of a monotone, possibly discontinuous score by bracketing. */
#include <float.h>

#include "base/sort.h"
#include "math/elementary.h"
#include "math/linalg.h"
#include "score/custom.h"

/* Enough to cross the range of doubles with steps that grow by a factor of 4, and to bisect it. */
static constexpr int MAX_ITERATIONS = 1100;

/* `residual` is sign * mean(psi) - target, which is positive left of the root. */
typedef struct bracket_point {
    double theta, residual;
} bracket_point;

typedef struct root_problem {
    rt_equation *equation;
    double sign, target;
} root_problem;

static bracket_point evaluate_point(const root_problem *problem, double theta)
{
    double mean = 0, mean_abs = 0;
    if (!isfinite(theta) || !rt_equation_evaluate(problem->equation, &theta, &mean, &mean_abs))
        return (bracket_point){theta, NAN};
    double residual = problem->sign * mean - problem->target;
    double rounding_error = (double)(problem->equation->row_count + 64) * DBL_EPSILON * mean_abs;
    return (bracket_point){theta, fabs(residual) <= rounding_error ? 0 : residual};
}

/* Advances `inner` by growing steps until the residual changes sign at `outer`. Shrinks `step`
 * where psi is not finite. Returns whether it found a bracket. */
static bool expand_bracket(const root_problem *problem, double step, bracket_point *inner,
                           bracket_point *outer)
{
    double growth = 4;
    for (int iteration = 0; iteration < MAX_ITERATIONS && !problem->equation->callback_failed;
         iteration++) {
        *outer = evaluate_point(problem, inner->theta + step);
        if (isnan(outer->residual)) {
            step /= 2, growth = 0.5;
            if (inner->theta + step == inner->theta)
                break;
        } else if ((outer->residual > 0) != (inner->residual > 0)) {
            return true;
        } else {
            *inner = *outer;
            step *= growth;
        }
    }
    return false;
}

/* If `resolution` is 0, bisects the set of representable doubles instead of the interval. */
static double compute_midpoint(double low, double high, double resolution)
{
    if (resolution > 0)
        return low / 2 + high / 2;
    uint64_t key = rt_get_sort_key(low) + (rt_get_sort_key(high) - rt_get_sort_key(low)) / 2;
    uint64_t bits = key >> 63 ? key ^ UINT64_C(1) << 63 : ~key;
    double middle = 0;
    memcpy(&middle, &bits, sizeof middle);
    return middle + 0.0;
}

/* Takes secant steps, which converge fast for a smooth score, and bisects whenever the last step
 * did not halve the residual. Each point stays `resolution` inside the bracket, so a secant step
 * that hits the root closes the bracket. */
static double refine_bracket(const root_problem *problem, bracket_point low, bracket_point high,
                             double resolution)
{
    bracket_point last = high, previous = low;
    bool converging = true;
    for (int iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
        double margin = fmax(resolution, DBL_EPSILON * fabs(high.theta) * (resolution > 0));
        double middle = compute_midpoint(low.theta, high.theta, resolution);
        if (high.theta - low.theta <= 2 * margin || middle <= low.theta || middle >= high.theta)
            return high.theta;
        double next = last.theta + (previous.theta - last.theta) *
                                       (last.residual / (last.residual - previous.residual));
        bool use_secant = converging && resolution > 0 && next >= low.theta && next <= high.theta;
        next = use_secant ? fmin(fmax(next, low.theta + margin), high.theta - margin) : middle;
        previous = last;
        last = evaluate_point(problem, next);
        if (isnan(last.residual))
            break;
        converging = !use_secant || fabs(last.residual) < 0.5 * fabs(previous.residual);
        *(last.residual > 0 ? &low : &high) = last;
    }
    return NAN;
}

static rtree_reason find_root(const root_problem *problem, double step, double resolution,
                              double *theta)
{
    bracket_point inner = evaluate_point(problem, *theta), outer;
    bool is_left_of_root = inner.residual > 0;
    step = fmax(step, 4 * DBL_EPSILON * fabs(*theta));
    if (isnan(inner.residual))
        return RTREE_REASON_NOT_CONVERGED;
    if (!expand_bracket(problem, is_left_of_root ? step : -step, &inner, &outer))
        return RTREE_REASON_NO_SOLUTION;
    *theta = is_left_of_root ? refine_bracket(problem, inner, outer, resolution)
                             : refine_bracket(problem, outer, inner, resolution);
    return isnan(*theta) ? RTREE_REASON_NOT_CONVERGED : RTREE_REASON_NONE;
}

rtree_reason rt_bracket_solve(rt_equation *equation, double sign, double tolerance, double *theta)
{
    root_problem problem = {equation, sign, 0};
    rtree_reason reason =
        find_root(&problem, equation->scales[0], tolerance * equation->scales[0], theta);
    return reason || !isnan(evaluate_point(&problem, *theta).residual) ? reason
                                                                       : RTREE_REASON_NOT_CONVERGED;
}

/* Woodruff's (1952) method: the distance between the roots of mean(psi) = +-target_offset. It needs
 * no step size in units of theta, and smooths discontinuities. `relative_offset` is target_offset /
 * `psi_rms`. */
static rtree_reason estimate_inverse_slope(rt_equation *equation, double sign, double root,
                                           double relative_offset, double *inverse, double *psi_rms)
{
    double min_psi = 0, max_psi = 0, mean_square = 0;
    for (int64_t i = 0; i < equation->row_count; i++) {
        min_psi = fmin(min_psi, equation->psi[i]), max_psi = fmax(max_psi, equation->psi[i]);
        mean_square += equation->alpha[i] * equation->psi[i] * equation->psi[i];
    }
    *psi_rms = sqrt(mean_square);
    /* The target must lie within the range of psi. */
    double bound = min_psi < 0 && max_psi > 0 ? fmin(-min_psi, max_psi) : max_psi - min_psi;
    double target_offset = fmin(relative_offset * *psi_rms, 0.99 * bound);
    double theta_distance = 0;
    double psi_distance = 0;
    *inverse = 0;
    for (int side = -1; side <= 1 && target_offset > 0; side += 2) {
        root_problem problem = {equation, sign, -side * target_offset};
        double theta = root, scale = equation->scales[0];
        if (find_root(&problem, scale > 0 ? scale * relative_offset : 1,
                      1e-5 * scale * relative_offset, &theta))
            continue;
        theta_distance += side * (theta - root), psi_distance += target_offset;
    }
    if (psi_distance > 0)
        *inverse = sign * theta_distance / psi_distance;
    return psi_distance > 0 || target_offset == 0 ? RTREE_REASON_NONE : RTREE_REASON_TOO_FEW_ROWS;
}

/* For the 0.1 or 0.9 quantile, this offset equals the Hall-Sheather bandwidth. */
rtree_reason rt_bracket_estimate_inverse_slope(rt_equation *equation, double sign, double root,
                                               double *inverse)
{
    double psi_rms = 0;
    return estimate_inverse_slope(
        equation, sign, root,
        1.15 * rt_cbrt(rt_dot(equation->alpha, equation->alpha, equation->row_count)), inverse,
        &psi_rms);
}

/* Returns 1 if mean(psi) decreases in theta between the points, -1 if it increases, and otherwise
 * 0. */
static double get_decrease_sign(bracket_point first, bracket_point second)
{
    double decrease = second.theta > first.theta ? first.residual - second.residual
                                                 : second.residual - first.residual;
    return (decrease > 0) - (decrease < 0);
}

rtree_reason rt_bracket_solve_initial(rt_equation *equation, double *theta, double *sign,
                                      double *scale)
{
    root_problem problem = {equation, 1, 0};
    bracket_point start = evaluate_point(&problem, *theta);
    double step = *theta != 0 ? fabs(*theta) / 2 : 1;
    *sign = 0;
    for (int iteration = 0; iteration < MAX_ITERATIONS && *sign == 0 && !isnan(start.residual);
         iteration++) {
        double offset = ldexp(iteration % 2 ? -step : step, iteration / 2 * 2);
        *sign = get_decrease_sign(start, evaluate_point(&problem, *theta + offset));
    }
    if (*sign == 0)
        return RTREE_REASON_NO_SOLUTION;
    problem.sign = *sign;
    rtree_reason reason = find_root(&problem, step, 0, theta);
    if (reason || isnan(evaluate_point(&problem, *theta).residual))
        return reason ? reason : RTREE_REASON_NOT_CONVERGED;
    double inverse = 0, psi_rms = 0;
    estimate_inverse_slope(equation, *sign, *theta, 0.5, &inverse, &psi_rms);
    *scale = fabs(inverse) * psi_rms;
    if (!(*scale > 0 && isfinite(*scale)))
        *scale = *theta != 0 ? fabs(*theta) : DBL_MIN / DBL_EPSILON;
    return RTREE_REASON_NONE;
}
