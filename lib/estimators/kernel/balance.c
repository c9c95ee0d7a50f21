/* The weighted Nadaraya-Watson weights of Cai (2002): alpha_i p_i, where p maximises
 * sum w_i log p_i subject to sum w_i p_i g_i = 0, for g_i = (X_i - x) K_i. Then p_i is proportional
 * to 1 / (1 + lambda'g_i), and lambda maximises the concave sum w_i log(1 + lambda'g_i). */
#include "data/sample.h"
#include "estimators/kernel/local.h"
#include "math/linalg.h"

static constexpr int MAX_NEWTON_STEPS = 60;

typedef struct balance_problem {
    const rt_window_rows *row_list;
    const double *weight;
    int64_t feature_count;
    double *g, *divisor; /* by row; the divisor is 1 + lambda'g */
    double *step, *gradient, *hessian;
} balance_problem;

static double get_row_weight(const balance_problem *problem, int64_t i)
{
    return rt_get_weight(problem->weight, problem->row_list->position[i]);
}

/* Computes problem->step, and returns the squared Newton decrement. */
static double compute_newton_step(const balance_problem *problem)
{
    int64_t feature_count = problem->feature_count;
    memset(problem->gradient, 0, (size_t)(feature_count * (feature_count + 1)) * sizeof(double));
    for (int64_t i = 0; i < problem->row_list->row_count; i++) {
        const double *g = problem->g + i * feature_count;
        double scaled_weight = get_row_weight(problem, i) / problem->divisor[i];
        rt_add_scaled(problem->gradient, scaled_weight, g, feature_count);
        for (int64_t j = 0; j < feature_count; j++)
            rt_add_scaled(problem->hessian + j * feature_count,
                          scaled_weight / problem->divisor[i] * g[j], g, j + 1);
    }
    rt_cholesky(problem->hessian, feature_count, RT_RANK_TOLERANCE);
    memcpy(problem->step, problem->gradient, (size_t)feature_count * sizeof(double));
    rt_cholesky_solve(problem->hessian, feature_count, problem->step);
    return rt_dot(problem->step, problem->gradient, feature_count);
}

/* Applies problem->step, shortened so that no divisor falls below half its value. */
static void apply_newton_step(const balance_problem *problem)
{
    int64_t row_count = problem->row_list->row_count, feature_count = problem->feature_count;
    double step_length = 1;
    for (int64_t i = 0; i < row_count; i++) {
        double change = rt_dot(problem->step, problem->g + i * feature_count, feature_count);
        if (step_length * change < -problem->divisor[i] / 2)
            step_length = -problem->divisor[i] / 2 / change;
    }
    for (int64_t i = 0; i < row_count; i++)
        problem->divisor[i] +=
            step_length * rt_dot(problem->step, problem->g + i * feature_count, feature_count);
}

void rt_local_balance_weights(rt_local_workspace *local)
{
    const rt_points *points = local->smoother->points;
    const rt_window_geometry *geometry = &local->window.geometry;
    rt_window_rows *row_list = &local->row_list;
    int64_t row_count = row_list->row_count, feature_count = points->feature_count;
    double *solver_scratch = row_list->scratch + row_count * (feature_count + 1);
    balance_problem problem = {row_list,
                               points->weight,
                               feature_count,
                               row_list->scratch + row_count,
                               row_list->scratch,
                               solver_scratch,
                               solver_scratch + feature_count,
                               solver_scratch + 2 * feature_count};
    for (int64_t i = 0; i < row_count; i++) {
        problem.divisor[i] = 1;
        for (int64_t j = 0; j < feature_count; j++) {
            double difference =
                points->x[j * points->stride + row_list->position[i]] - geometry->point[j];
            double kernel = row_list->alpha[i] / get_row_weight(&problem, i);
            problem.g[i * feature_count + j] =
                points->feature_info[j].level_count > 0
                    ? 0
                    : difference * geometry->inverse_scale[j] * kernel;
        }
    }
    int step_count = 0;
    for (; step_count < MAX_NEWTON_STEPS && !(compute_newton_step(&problem) < 1e-18); step_count++)
        apply_newton_step(&problem);
    /* Outside the convex hull of the rows there is no solution, and `alpha` is unchanged. */
    if (step_count == MAX_NEWTON_STEPS)
        return;
    double total = 0;
    for (int64_t i = 0; i < row_count; i++)
        total += row_list->alpha[i] /= problem.divisor[i];
    for (int64_t i = 0; i < row_count; i++)
        row_list->alpha[i] /= total;
}
