/* Finds the root of a smooth score by damped Newton steps. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "math/linalg.h"
#include "score/custom.h"

static constexpr int MAX_ITERATIONS = 100;
static constexpr int MAX_HALVINGS = 60;
static constexpr int MAX_RESCALINGS = 20;

typedef struct newton_workspace {
    double *row_buffer; /* the Jacobian of each row, or two evaluations of psi */
    double *jacobian, *work, *perturbed_theta;
    double *inverse, *mean, *mean_abs, *psi_scales, *step, *candidate_theta;
} newton_workspace;

int64_t rt_equation_get_scratch_size(int64_t row_count, int64_t parameter_count)
{
    return parameter_count * (row_count * (parameter_count + 1) + 3 * parameter_count + 6);
}

static newton_workspace get_workspace(const rt_equation *equation)
{
    int64_t parameter_count = equation->parameter_count;
    int64_t matrix_size = parameter_count * parameter_count;
    double *scratch = equation->scratch;
    newton_workspace workspace;
    workspace.row_buffer =
        rt_take_scratch(&scratch, equation->row_count * (matrix_size + parameter_count));
    workspace.jacobian = rt_take_scratch(&scratch, matrix_size);
    workspace.work = rt_take_scratch(&scratch, matrix_size);
    workspace.inverse = rt_take_scratch(&scratch, matrix_size);
    workspace.perturbed_theta = rt_take_scratch(&scratch, parameter_count);
    workspace.mean = rt_take_scratch(&scratch, parameter_count);
    workspace.mean_abs = rt_take_scratch(&scratch, parameter_count);
    workspace.psi_scales = rt_take_scratch(&scratch, parameter_count);
    workspace.step = rt_take_scratch(&scratch, parameter_count);
    workspace.candidate_theta = rt_take_scratch(&scratch, parameter_count);
    return workspace;
}

/* Writes each row's central difference of psi in parameter `k` to `row_buffer`, and returns the
 * step length. */
static double compute_central_difference(rt_equation *equation, const newton_workspace *workspace,
                                         const double *theta, int64_t k)
{
    int64_t element_count = equation->row_count * equation->parameter_count;
    double step = fmax(RT_DIFFERENCE_STEP * equation->scales[k], 4 * DBL_EPSILON * fabs(theta[k]));
    memcpy(workspace->perturbed_theta, theta, (size_t)equation->parameter_count * sizeof *theta);
    double high = workspace->perturbed_theta[k] = theta[k] + step;
    rt_equation_call(equation, equation->score, workspace->perturbed_theta, workspace->row_buffer);
    workspace->perturbed_theta[k] = theta[k] - step;
    if (!rt_equation_call(equation, equation->score, workspace->perturbed_theta,
                          workspace->row_buffer + element_count))
        return NAN;
    rt_add_scaled(workspace->row_buffer, -1, workspace->row_buffer + element_count, element_count);
    return high - workspace->perturbed_theta[k];
}

/* Returns the largest change in any component of psi, relative to its mean absolute value, when
 * parameter `k` changes by scales[k]. */
static double compute_sensitivity(rt_equation *equation, const newton_workspace *workspace,
                                  const double *theta, int64_t k)
{
    int64_t parameter_count = equation->parameter_count;
    double length = compute_central_difference(equation, workspace, theta, k), largest = 0;
    for (int64_t j = 0; j < parameter_count && !equation->callback_failed; j++) {
        double change = 0;
        for (int64_t i = 0; i < equation->row_count; i++)
            change += equation->alpha[i] * fabs(workspace->row_buffer[i * parameter_count + j]);
        if (workspace->mean_abs[j] > 0)
            largest = isfinite(change) ? fmax(largest, change / workspace->mean_abs[j]) : INFINITY;
    }
    return largest * equation->scales[k] / length;
}

/* Adjusts `scale` until the sensitivity is about 1. Keeps it between a lower and an upper bound,
 * because it would oscillate for a steep score. */
static void estimate_scale(rt_equation *equation, const newton_workspace *workspace,
                           const double *theta, int64_t k, double *scale)
{
    double lower_bound = 0, upper_bound = INFINITY;
    for (int iteration = 0; iteration < MAX_RESCALINGS; iteration++) {
        double sensitivity = compute_sensitivity(equation, workspace, theta, k);
        if (equation->callback_failed || (sensitivity > 0.3 && sensitivity < 3))
            return;
        *(sensitivity < 1 ? &lower_bound : &upper_bound) = *scale;
        *scale /= fmin(1e4, fmax(1e-4, sensitivity));
        if (lower_bound > 0 && isfinite(upper_bound))
            *scale = sqrt(lower_bound) * sqrt(upper_bound);
    }
}

static bool invert_jacobian(rt_equation *equation, const newton_workspace *workspace,
                            const double *theta, double *inverse)
{
    int64_t parameter_count = equation->parameter_count;
    memset(workspace->jacobian, 0,
           (size_t)(parameter_count * parameter_count) * sizeof *workspace->jacobian);
    if (equation->jacobian.function &&
        rt_equation_call(equation, equation->jacobian, theta, workspace->row_buffer))
        for (int64_t i = 0; i < equation->row_count; i++)
            rt_add_scaled(workspace->jacobian, equation->alpha[i],
                          workspace->row_buffer + i * parameter_count * parameter_count,
                          parameter_count * parameter_count);
    for (int64_t k = 0; !equation->jacobian.function && k < parameter_count; k++) {
        double factor = 1 / compute_central_difference(equation, workspace, theta, k);
        for (int64_t i = 0; i < equation->row_count && !equation->callback_failed; i++)
            for (int64_t j = 0; j < parameter_count; j++)
                workspace->jacobian[j * parameter_count + k] +=
                    equation->alpha[i] * factor * workspace->row_buffer[i * parameter_count + j];
    }
    /* Finite differences are accurate to only about 10 digits. */
    return rt_invert(workspace->jacobian, parameter_count,
                     equation->jacobian.function ? 1e-12 : 1e-8, inverse, workspace->work);
}

rtree_reason rt_newton_invert_jacobian(rt_equation *equation, const double *theta, double *inverse)
{
    newton_workspace workspace = get_workspace(equation);
    return invert_jacobian(equation, &workspace, theta, inverse) ? RTREE_REASON_NONE
                                                                 : RTREE_REASON_TOO_FEW_ROWS;
}

/* Returns the squared norm of mean(psi) / `psi_scales`. */
static double compute_squared_residual(const newton_workspace *workspace, const double *psi_scales,
                                       int64_t parameter_count)
{
    double sum = 0;
    for (int64_t j = 0; j < parameter_count; j++)
        sum += psi_scales[j] > 0
                   ? (workspace->mean[j] / psi_scales[j]) * (workspace->mean[j] / psi_scales[j])
                   : 0;
    return sum;
}

/* Returns the squared norm of the Newton step for the current means, relative to the scales. */
static double compute_squared_step(const rt_equation *equation, const newton_workspace *workspace)
{
    double sum = 0;
    for (int64_t k = 0; k < equation->parameter_count; k++) {
        double relative_step = rt_dot(workspace->inverse + k * equation->parameter_count,
                                      workspace->mean, equation->parameter_count) /
                               equation->scales[k];
        sum += relative_step * relative_step;
    }
    return sum;
}

/* Halves the step until the residual decreases, or the next Newton step is shorter (Deuflhard's
 * natural monotonicity test). */
static bool search_line(rt_equation *equation, const newton_workspace *workspace, double *theta)
{
    int64_t parameter_count = equation->parameter_count;
    size_t byte_count = (size_t)parameter_count * sizeof *theta;
    memcpy(workspace->psi_scales, workspace->mean_abs, byte_count);
    double initial_residual =
        compute_squared_residual(workspace, workspace->psi_scales, parameter_count);
    double initial_step = compute_squared_step(equation, workspace);
    for (int halving = 0; halving < MAX_HALVINGS && !equation->callback_failed; halving++) {
        memcpy(workspace->candidate_theta, theta, byte_count);
        rt_add_scaled(workspace->candidate_theta, ldexp(1, -halving), workspace->step,
                      parameter_count);
        if (rt_equation_evaluate(equation, workspace->candidate_theta, workspace->mean,
                                 workspace->mean_abs) &&
            (compute_squared_residual(workspace, workspace->psi_scales, parameter_count) <
                 initial_residual ||
             compute_squared_step(equation, workspace) < 0.25 * initial_step)) {
            memcpy(theta, workspace->candidate_theta, byte_count);
            return true;
        }
    }
    return false;
}

rtree_reason rt_newton_solve(rt_equation *equation, double tolerance, double *theta, double *scales)
{
    newton_workspace workspace = get_workspace(equation);
    int64_t parameter_count = equation->parameter_count;
    bool can_continue = rt_equation_evaluate(equation, theta, workspace.mean, workspace.mean_abs);
    for (int iteration = 0; iteration < MAX_ITERATIONS && can_continue; iteration++) {
        for (int64_t k = 0; scales && k < parameter_count; k++)
            estimate_scale(equation, &workspace, theta, k, scales + k);
        if (compute_squared_residual(&workspace, workspace.mean_abs, parameter_count) <=
            tolerance * tolerance)
            return RTREE_REASON_NONE;
        if (!invert_jacobian(equation, &workspace, theta, workspace.inverse))
            break;
        bool is_at_precision_limit = true; /* the step is within rounding error */
        for (int64_t k = 0; k < parameter_count; k++) {
            workspace.step[k] =
                -rt_dot(workspace.inverse + k * parameter_count, workspace.mean, parameter_count);
            is_at_precision_limit &=
                fabs(workspace.step[k]) <= 2 * DBL_EPSILON * (fabs(theta[k]) + equation->scales[k]);
        }
        if (is_at_precision_limit)
            return RTREE_REASON_NONE;
        can_continue = search_line(equation, &workspace, theta);
    }
    return RTREE_REASON_NOT_CONVERGED;
}
