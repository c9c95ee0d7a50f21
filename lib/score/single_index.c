#include "score/single_index.h"

#include <math.h>
#include <string.h>

#include "math/linalg.h"
#include "score/polynomial.h"
#include "score/scores.h"

static constexpr int MAX_ITERATIONS = 40;
static constexpr int MAX_HALVINGS = 40;

typedef struct single_index_solver {
    const rt_single_index_loss *loss;
    rt_polynomial fit;
    rt_single_index_rows rows;
    double ridge_penalty;
    double *weights, *coefficients, *gradient, *step;
} single_index_solver;

int64_t rt_single_index_get_scratch_size(const rt_score *score, int64_t row_count,
                                         int64_t term_count)
{
    return term_count > 0 ? rt_polynomial_get_scratch_size(score, row_count, term_count) +
                                5 * row_count + 3 * (1 + term_count)
                          : 0;
}

/* Evaluates psi and the Hessian of each row, and the negative gradient of the penalised loss. */
static void evaluate_gradient(const single_index_solver *solver)
{
    const rt_polynomial *fit = &solver->fit;
    rt_polynomial_evaluate(fit, solver->coefficients, fit->row_buffer);
    solver->loss->evaluate(solver->loss, solver->rows);
    rt_multiply(fit->row_buffer, fit->neighbours->alpha, solver->rows.psi, fit->row_count);
    rt_polynomial_multiply_transposed(fit, fit->row_buffer, solver->gradient);
    rt_add_scaled(solver->gradient + 1, -solver->ridge_penalty, solver->coefficients + 1,
                  fit->coefficient_count - 1);
}

static bool factorize_hessian(const single_index_solver *solver)
{
    rt_multiply(solver->weights, solver->fit.neighbours->alpha, solver->rows.hessian,
                solver->fit.row_count);
    return rt_polynomial_factorize(&solver->fit, solver->weights, solver->ridge_penalty);
}

static double compute_weighted_rms(const single_index_solver *solver, const double *values)
{
    rt_multiply(solver->weights, values, values, solver->fit.row_count);
    return sqrt(rt_dot_long(solver->fit.neighbours->alpha, solver->weights, solver->fit.row_count));
}

/* Halves the step until the loss still decreases at its end point, or until the step is short and
 * the loss increases only slightly there. Returns false after MAX_HALVINGS. */
static bool search_line(const single_index_solver *solver, double relative_length)
{
    int64_t coefficient_count = solver->fit.coefficient_count;
    double initial_descent_rate = rt_dot(solver->gradient, solver->step, coefficient_count);
    double step_size = 1;
    rt_add_scaled(solver->coefficients, 1, solver->step, coefficient_count);
    for (int halving = 0; halving < MAX_HALVINGS; halving++) {
        evaluate_gradient(solver);
        double descent_rate = rt_dot(solver->gradient, solver->step, coefficient_count);
        if (descent_rate >= (step_size * relative_length < 1 ? -0.5 * initial_descent_rate : 0))
            return true;
        step_size /= 2;
        rt_add_scaled(solver->coefficients, -step_size, solver->step, coefficient_count);
    }
    return false;
}

/* Runs Newton's method, and returns whether it converged. `residual_scale` is the magnitude of a
 * residual on the index scale. The final error is about the square of the last relative step. */
static bool minimize_loss(const single_index_solver *solver, double residual_scale)
{
    int64_t coefficient_count = solver->fit.coefficient_count;
    for (int iteration = 0; iteration < MAX_ITERATIONS && factorize_hessian(solver); iteration++) {
        memcpy(solver->step, solver->gradient, (size_t)coefficient_count * sizeof *solver->step);
        rt_cholesky_solve(solver->fit.gram, coefficient_count, solver->step);
        rt_polynomial_evaluate(&solver->fit, solver->step, solver->fit.row_buffer);
        double length = compute_weighted_rms(solver, solver->fit.row_buffer);
        if (length <= 1e-7 * residual_scale + 1e-14 * fabs(solver->coefficients[0])) {
            rt_add_scaled(solver->coefficients, 1, solver->step, coefficient_count);
            return true;
        }
        if (!search_line(solver, length / residual_scale))
            break;
    }
    return false;
}

static single_index_solver create_solver(const rt_score *score, const rt_neighbours *neighbours,
                                         const rt_single_index_loss *loss, double intercept,
                                         double *scratch)
{
    single_index_solver solver = {.loss = loss,
                                  .fit = rt_polynomial_create(score, neighbours, &scratch)};
    int64_t row_count = neighbours->row_count, coefficient_count = solver.fit.coefficient_count;
    double *y = rt_take_scratch(&scratch, 5 * row_count);
    double *exposure = score->column_count > 1 ? y + row_count : nullptr;
    rt_score_gather_column(score, 0, neighbours->row_indices, row_count, y);
    if (score->column_count > 1)
        rt_score_gather_column(score, 1, neighbours->row_indices, row_count, exposure);
    solver.rows = (rt_single_index_rows){
        row_count, y, exposure, solver.fit.row_buffer, y + 2 * row_count, y + 3 * row_count};
    solver.weights = y + 4 * row_count;
    solver.coefficients = scratch;
    solver.gradient = scratch + coefficient_count, solver.step = scratch + 2 * coefficient_count;
    for (int64_t j = 0; j < coefficient_count; j++)
        solver.coefficients[j] = j == 0 ? intercept : 0;
    evaluate_gradient(&solver);
    return solver;
}

void rt_single_index_solve(const rt_score *score, const rt_neighbours *neighbours,
                           const rt_single_index_loss *loss, double *theta, double *influence,
                           double *scratch)
{
    single_index_solver solver = create_solver(score, neighbours, loss, theta[0], scratch);
    double mean_hessian =
        rt_dot_long(neighbours->alpha, solver.rows.hessian, neighbours->row_count);
    rt_neighbours without_terms = {.row_count = neighbours->row_count,
                                   .row_indices = neighbours->row_indices,
                                   .alpha = neighbours->alpha};
    solver.ridge_penalty = neighbours->ridge_penalty * mean_hessian;
    if (!minimize_loss(&solver, compute_weighted_rms(&solver, solver.rows.psi) / mean_hessian)) {
        for (int64_t t = 1; t <= neighbours->term_count; t++)
            theta[t * score->output_count] = 0;
        solver = create_solver(score, &without_terms, loss, theta[0], scratch);
        factorize_hessian(&solver);
    }
    rt_polynomial_write_estimates(&solver.fit, solver.coefficients, 0, theta, score->output_count);
    if (influence)
        rt_polynomial_write_influences(&solver.fit, 0, solver.rows.psi, influence,
                                       score->output_count, solver.step);
}
