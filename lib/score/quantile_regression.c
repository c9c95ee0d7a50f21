/* Local polynomial quantile regression by the simplex method (Barrodale and Roberts 1973), with
 * Beale's (1955) free constraints for the ridge penalty.
 *
 * Each coefficient has one constraint: either the fit interpolates a row, or the constraint is
 * free. Releasing one constraint gives an edge, along which the others hold. Each iteration
 * minimises the loss along a descending edge. The minimum is at a breakpoint or, with a ridge
 * penalty, possibly between two. */
#include "base/sort.h"
#include "math/distributions.h"
#include "math/elementary.h"
#include "math/linalg.h"
#include "math/random.h"
#include "score/polynomial.h"
#include "score/quantile.h"
#include "score/scores.h"

/* Entries of `basis` that are not row indices. */
static constexpr int FREE = -1;
static constexpr int DROPPED = -2;

/* The point on an edge where the residual of `row` changes sign, and the slope of the loss jumps.
 */
typedef struct breakpoint {
    double step_length, slope_increase;
    int64_t row;
} breakpoint;

static_assert(sizeof(breakpoint) <= 2 * (sizeof(double) + sizeof(rt_sort_item)),
              "breakpoints reuse the scratch of estimate_residual_sparsity");

typedef struct quantile_solver {
    rt_polynomial fit;
    int64_t row_count, coefficient_count;
    double level, ridge_penalty;
    double *residual, *weighted_psi; /* by neighbour; weighted_psi is alpha * psi */
    double *fit_change;              /* by neighbour, for a unit step along the edge */
    double *edges;                   /* square; edge j changes constraint j by 1 */
    int64_t *basis;                  /* by constraint: a neighbour index, FREE or DROPPED */
    double *coefficients, *gradient, *work;
    double *feature_scales; /* weighted mean absolute value of each feature */
    breakpoint *breakpoints;
} quantile_solver;

int64_t rt_quantile_get_regression_scratch_size(const rt_score *score, int64_t row_count,
                                                int64_t term_count)
{
    int64_t coefficient_count = 1 + term_count;
    int64_t sort_doubles_per_row = 2 + 2 * sizeof(rt_sort_item) / sizeof(double);
    return rt_polynomial_get_scratch_size(score, row_count, term_count) +
           coefficient_count * (coefficient_count + 5) + row_count * (2 + sort_doubles_per_row);
}

/* Computes the negative gradient of the loss, excluding the rows in `basis`. */
static void compute_negative_gradient(const quantile_solver *solver)
{
    const double *alpha = solver->fit.neighbours->alpha;
    const double above = solver->level;
    const double below = solver->level - 1;
    for (int64_t i = 0; i < solver->row_count; i++)
        solver->weighted_psi[i] = alpha[i] * (solver->residual[i] < 0 ? below : above);
    for (int64_t j = 0; j < solver->coefficient_count; j++)
        if (solver->basis[j] >= 0)
            solver->weighted_psi[solver->basis[j]] = 0;
    rt_polynomial_multiply_transposed(&solver->fit, solver->weighted_psi, solver->gradient);
    rt_add_scaled(solver->gradient + 1, -solver->ridge_penalty, solver->coefficients + 1,
                  solver->coefficient_count - 1);
}

/* Returns a descending edge, or -1 at the minimum. `descent_rate` receives the rate of decrease,
 * with the sign of the direction. Free edges have priority. */
static int64_t select_edge(const quantile_solver *solver, double *descent_rate)
{
    int64_t best = -1;
    double best_priority = 0;
    for (int64_t j = 0; j < solver->coefficient_count; j++) {
        const double *edge = solver->edges + j * solver->coefficient_count;
        double edge_slope = rt_dot(edge, solver->gradient, solver->coefficient_count);
        double scale = 0;
        double net_descent = fabs(edge_slope);
        for (int64_t k = 0; k < solver->coefficient_count; k++)
            scale += fabs(edge[k]) * solver->feature_scales[k];
        if (solver->basis[j] >= 0)
            net_descent -= solver->fit.neighbours->alpha[solver->basis[j]] *
                           (edge_slope > 0 ? 1 - solver->level : solver->level);
        double priority = net_descent / scale + (solver->basis[j] == FREE);
        if (solver->basis[j] != DROPPED && net_descent > 1e-13 * scale && priority > best_priority)
            best = j, best_priority = priority, *descent_rate = copysign(net_descent, edge_slope);
    }
    return best;
}

/* Lists the breakpoints along `edge` in the direction `sign`, and returns their count. */
static int64_t list_breakpoints(const quantile_solver *solver, int64_t edge, double sign)
{
    for (int64_t k = 0; k < solver->coefficient_count; k++)
        solver->work[k] = sign * solver->edges[edge * solver->coefficient_count + k];
    rt_polynomial_evaluate(&solver->fit, solver->work, solver->fit_change);
    for (int64_t j = 0; j < solver->coefficient_count; j++)
        if (solver->basis[j] >= 0)
            solver->fit_change[solver->basis[j]] = 0;
    int64_t breakpoint_count = 0;
    for (int64_t i = 0; i < solver->row_count; i++) {
        double fit_change = solver->fit_change[i];
        solver->breakpoints[breakpoint_count] =
            (breakpoint){solver->residual[i] / fit_change,
                         solver->fit.neighbours->alpha[i] * fabs(fit_change), i};
        breakpoint_count += (fit_change != 0) & ((solver->residual[i] < 0) == (fit_change < 0));
    }
    if (solver->basis[edge] >= 0)
        solver->fit_change[solver->basis[edge]] = sign;
    return breakpoint_count;
}

/* Finds by quickselect the minimum of a loss with initial slope -`descent_rate`. The result's row
 * is FREE if the minimum lies between breakpoints. */
static breakpoint find_line_minimum(breakpoint *breakpoints, int64_t breakpoint_count,
                                    double descent_rate, double curvature)
{
    rt_random random = {};
    while (breakpoint_count > 0) {
        breakpoint *pivot_slot = breakpoints + rt_random_below(&random, (int32_t)breakpoint_count),
                   pivot = *pivot_slot;
        *pivot_slot = breakpoints[--breakpoint_count];
        int64_t lower_count = 0;
        double slope_increase = 0;
        for (int64_t i = 0; i < breakpoint_count; i++) {
            breakpoint next = breakpoints[i];
            bool is_lower = next.step_length < pivot.step_length;
            breakpoints[i] = breakpoints[lower_count];
            breakpoints[lower_count] = next;
            lower_count += is_lower;
        }
        for (int64_t i = 0; i < lower_count; i++)
            slope_increase += breakpoints[i].slope_increase;
        double remaining_descent = descent_rate - slope_increase - curvature * pivot.step_length;
        if (remaining_descent > 0 && remaining_descent <= pivot.slope_increase)
            return pivot;
        if (remaining_descent > 0)
            descent_rate -= slope_increase + pivot.slope_increase, breakpoints += lower_count;
        breakpoint_count = remaining_descent > 0 ? breakpoint_count - lower_count : lower_count;
    }
    return (breakpoint){descent_rate / curvature, 0, FREE};
}

/* Replaces constraint `j`, and updates the other edges to satisfy the new one. If `row` is FREE,
 * the new constraint is that the slope along edge `j` stays 0. */
static void exchange_constraint(const quantile_solver *solver, int64_t j, int64_t row)
{
    int64_t coefficient_count = solver->coefficient_count;
    double *edge = solver->edges + j * coefficient_count, *constraint = solver->work;
    for (int64_t k = 0; k < coefficient_count; k++)
        constraint[k] = row >= 0 ? solver->fit.features[k * solver->row_count + row]
                        : k > 0  ? edge[k]
                                 : 0;
    double inverse = 1 / rt_dot(constraint, edge, coefficient_count);
    for (double *other_edge = solver->edges;
         other_edge < solver->edges + coefficient_count * coefficient_count;
         other_edge += coefficient_count)
        if (other_edge != edge)
            rt_add_scaled(other_edge, -inverse * rt_dot(constraint, other_edge, coefficient_count),
                          edge, coefficient_count);
    for (int64_t k = 0; row >= 0 && k < coefficient_count; k++)
        edge[k] *= inverse;
    solver->basis[j] = row;
}

static void minimize_loss(const quantile_solver *solver)
{
    for (int64_t iteration = 0; iteration < 100 * solver->coefficient_count; iteration++) {
        compute_negative_gradient(solver);
        double descent_rate = 0;
        int64_t j = select_edge(solver, &descent_rate);
        if (j < 0)
            return;
        const double *edge = solver->edges + j * solver->coefficient_count;
        const double sign = copysign(1, descent_rate);
        double curvature =
            solver->ridge_penalty * rt_dot(edge + 1, edge + 1, solver->coefficient_count - 1);
        breakpoint minimum = find_line_minimum(
            solver->breakpoints, list_breakpoints(solver, j, sign), fabs(descent_rate), curvature);
        if (!isfinite(minimum.step_length))
            return;
        rt_add_scaled(solver->coefficients, sign * minimum.step_length, edge,
                      solver->coefficient_count);
        rt_add_scaled(solver->residual, -minimum.step_length, solver->fit_change,
                      solver->row_count);
        if (minimum.row >= 0)
            solver->residual[minimum.row] = 0;
        exchange_constraint(solver, j, minimum.row);
    }
}

/* Returns a perturbation within +-`amplitude` / 2, which prevents cycling on tied outcomes. */
static double compute_jitter(int64_t neighbour, double amplitude)
{
    rt_random random = {(uint64_t)neighbour};
    return amplitude * (rt_random_uniform(&random) - 0.5);
}

/* Removes the jitter from the coefficients, and sets psi of the basis rows so that the gradient is
 * 0. */
static void remove_jitter(const quantile_solver *solver, double jitter_amplitude)
{
    for (int64_t j = 0; j < solver->coefficient_count; j++)
        if (solver->basis[j] >= 0) {
            const double *edge = solver->edges + j * solver->coefficient_count;
            rt_add_scaled(solver->coefficients, -compute_jitter(solver->basis[j], jitter_amplitude),
                          edge, solver->coefficient_count);
            solver->weighted_psi[solver->basis[j]] =
                -rt_dot(edge, solver->gradient, solver->coefficient_count);
        }
}

/* Estimates 1 / density of the residuals at `level`. */
static double estimate_residual_sparsity(const quantile_solver *solver, double *scratch)
{
    const rt_neighbours *neighbours = solver->fit.neighbours;
    int64_t row_count = neighbours->row_count;
    double *cumulative = rt_take_scratch(&scratch, row_count), weight_sum = 0;
    int32_t *order = (void *)rt_take_scratch(&scratch, row_count);
    rt_sort_item *items = (void *)scratch;
    for (int32_t i = 0; i < row_count; i++) {
        items[i] = (rt_sort_item){rt_get_sort_key(solver->residual[i]), i};
    }
    rt_sort_items(items, items + row_count, row_count);
    for (int64_t i = 0; i < row_count; i++) {
        order[i] = items[i].index;
        cumulative[i] = weight_sum += neighbours->alpha[order[i]];
    }
    rt_distribution sample = {row_count, solver->residual, order, cumulative,
                              rt_cbrt(rt_dot(neighbours->alpha, neighbours->alpha, row_count))};
    return rt_distribution_estimate_sparsity(&sample, solver->level);
}

static void compute_influences(const quantile_solver *solver, int64_t stride, double *influence,
                               double *scratch)
{
    const rt_neighbours *neighbours = solver->fit.neighbours;
    double sparsity = estimate_residual_sparsity(solver, scratch);
    rt_polynomial_factorize(&solver->fit, neighbours->alpha, solver->ridge_penalty * sparsity);
    for (int64_t i = 0; i < neighbours->row_count; i++)
        solver->weighted_psi[i] = sparsity * (solver->weighted_psi[i] / neighbours->alpha[i]);
    rt_polynomial_write_influences(&solver->fit, 0, solver->weighted_psi, influence, stride,
                                   solver->work);
}

/* Initially every constraint is FREE, except that collinear terms are DROPPED. */
static quantile_solver create_solver(const rt_score *score, const rt_neighbours *neighbours,
                                     double level, double **scratch)
{
    int64_t coefficient_count = 1 + neighbours->term_count, row_count = neighbours->row_count;
    quantile_solver solver = {rt_polynomial_create(score, neighbours, scratch), row_count,
                              coefficient_count, .level = level};
    solver.edges = memset(rt_take_scratch(scratch, coefficient_count * coefficient_count), 0,
                          (size_t)(coefficient_count * coefficient_count) * sizeof(double));
    solver.coefficients = memset(rt_take_scratch(scratch, coefficient_count), 0,
                                 (size_t)coefficient_count * sizeof(double));
    solver.gradient = rt_take_scratch(scratch, coefficient_count);
    solver.work = rt_take_scratch(scratch, coefficient_count);
    solver.feature_scales = rt_take_scratch(scratch, coefficient_count);
    solver.basis = (void *)rt_take_scratch(scratch, coefficient_count);
    solver.residual = rt_take_scratch(scratch, row_count);
    solver.weighted_psi = rt_take_scratch(scratch, row_count);
    solver.fit_change = solver.fit.row_buffer;
    solver.breakpoints = (void *)*scratch;
    rt_polynomial_factorize(&solver.fit, neighbours->alpha, neighbours->ridge_penalty);
    for (int64_t j = 0; j < coefficient_count; j++) {
        for (int64_t i = 0; i < row_count; i++)
            solver.fit_change[i] = fabs(solver.fit.features[j * row_count + i]);
        solver.feature_scales[j] = rt_dot_long(neighbours->alpha, solver.fit_change, row_count);
        solver.edges[j * coefficient_count + j] = 1;
        solver.basis[j] = solver.fit.gram[j * coefficient_count + j] > 0 ? FREE : DROPPED;
    }
    return solver;
}

/* Returns the interquartile range of the outcomes, widened until it is positive; 0 only if all are
 * equal. */
static double compute_outcome_spread(const rt_score *score, const rt_neighbours *neighbours)
{
    for (int64_t trim = neighbours->row_count / 4;; trim /= 2) {
        double spread = score->values[neighbours->row_indices[neighbours->row_count - 1 - trim]] -
                        score->values[neighbours->row_indices[trim]];
        if (spread > 0 || trim == 0)
            return spread;
    }
}

void rt_quantile_regress(const rt_score *score, const rt_neighbours *neighbours, double level,
                         double *theta, double *influence, double *scratch)
{
    quantile_solver solver = create_solver(score, neighbours, level, &scratch);
    double intercept = theta[0];
    double loss = 0;
    double jitter_amplitude = 1e-9 * compute_outcome_spread(score, neighbours);
    for (int64_t i = 0; i < neighbours->row_count; i++) {
        double residual = score->values[neighbours->row_indices[i]] - intercept;
        loss += neighbours->alpha[i] * rt_compute_pinball_loss(residual, level);
        solver.residual[i] = residual + compute_jitter(i, jitter_amplitude);
        solver.weighted_psi[i] = 0;
    }
    if (loss > 0) {
        /* Scales the penalty by the density of normal residuals that have this loss. */
        double density = rt_normal_density(rt_normal_quantile(level));
        solver.ridge_penalty = neighbours->ridge_penalty * density * density / loss;
        minimize_loss(&solver);
        remove_jitter(&solver, jitter_amplitude);
    }
    rt_polynomial_write_estimates(&solver.fit, solver.coefficients, 0, theta, score->output_count);
    theta[0] += intercept;
    if (influence)
        compute_influences(&solver, score->output_count, influence, scratch);
}
