/* The driver of one local fit, and the least-squares means that need only sums over the window. */
#include "estimators/kernel/local.h"

#include "math/linalg.h"

rtree_status rt_smoother_finalise(rt_smoother *smoother, rtree_error *err)
{
    RT_TRY(rt_basis_create(smoother->points, smoother->degree, &smoother->basis, err));
    smoother->output_count =
        smoother->score ? smoother->score->output_count : smoother->points->outcome_count;
    if (smoother->min_neighbours == RT_DEFAULT_NEIGHBOURS) {
        int64_t parameter_count = smoother->score ? 1 + smoother->score->treatment_count : 1;
        smoother->min_neighbours = 2 * parameter_count * smoother->basis.term_count + 3;
    }
    return RTREE_OK;
}

bool rt_smoother_needs_row_list(const rt_smoother *smoother)
{
    return smoother->score || smoother->balance ||
           (smoother->computes_std_errors && (smoother->closed_form || smoother->points->unit));
}

rt_local_workspace *rt_local_workspaces_create(const rt_smoother *smoother, int worker_count,
                                               rt_arena *arena)
{
    int64_t term_count = smoother->basis.term_count, product_count = rt_count_products(term_count);
    rt_local_workspace *workspaces = RT_NEW_ZERO(arena, rt_local_workspace, worker_count);
    for (int worker = 0; workspaces && worker < worker_count; worker++) {
        rt_local_workspace *local = &workspaces[worker];
        local->smoother = smoother;
        rt_window_init(&local->window, smoother->points, smoother->shape, smoother->min_neighbours,
                       term_count, arena);
        local->sums = RT_NEW(arena, double, RT_SUM_LANES *(product_count + 1));
        local->totals = RT_NEW(arena, double, product_count);
        local->factor = RT_NEW(arena, double, term_count *term_count);
        local->offsets = RT_NEW(arena, double, smoother->points->feature_count);
        local->query_terms = RT_NEW(arena, double, term_count);
        local->leverage = RT_NEW(arena, double, term_count);
        local->term_scratch = RT_NEW(arena, double, 3 * term_count);
        local->theta = RT_NEW(arena, double, term_count * smoother->output_count);
        local->std_errors = RT_NEW(arena, double, smoother->output_count);
    }
    return arena->failed ? nullptr : workspaces;
}

void rt_local_workspaces_release(rt_local_workspace *workspaces, int worker_count)
{
    for (int worker = 0; workspaces && worker < worker_count; worker++)
        rt_arena_free(&workspaces[worker].row_list.arena);
}

double rt_estimate_local_fit_nanoseconds(const rt_smoother *smoother)
{
    double row_count = (double)smoother->points->row_count,
           term_count = (double)smoother->basis.term_count;
    if (rt_smoother_needs_row_list(smoother))
        return 500 + 10 * row_count * term_count * (double)smoother->output_count;
    return 500 + (smoother->points->summaries ? fmin(row_count, 3000) : row_count) *
                     (0.4 + term_count * term_count / 40);
}

void rt_local_evaluate_terms(rt_local_workspace *local, int64_t position, double *terms)
{
    const rt_points *points = local->smoother->points;
    const rt_window_geometry *geometry = &local->window.geometry;
    for (int64_t j = 0; j < points->feature_count; j++) {
        double x = position < 0 ? geometry->point[j] : points->x[j * points->stride + position];
        local->offsets[j] = (x - geometry->anchor[j]) * geometry->inverse_scale[j];
    }
    rt_basis_evaluate(&local->smoother->basis, local->offsets, terms);
}

void rt_local_accumulate_sums(rt_local_workspace *local, int64_t outcome)
{
    rt_kernel_window *window = &local->window;
    const rt_polynomial_basis *basis = &local->smoother->basis;
    int64_t term_count = local->term_count = basis->term_count,
            product_count = rt_count_products(term_count);
    memset(local->sums, 0, (size_t)product_count * RT_SUM_LANES * sizeof *local->sums);
    for (rt_window_cursor cursor = {}; rt_window_next_chunk(window, &cursor, outcome);) {
        window->loops->evaluate_terms(&window->geometry, basis, &window->chunk);
        window->loops->add_products(&window->chunk, term_count, local->sums);
    }
    window->loops->reduce_sums(local->sums, product_count, local->totals);
    local->weight_sum = local->totals[0];
    if (!(local->weight_sum > 0))
        return;
    for (int64_t a = 0; a < term_count; a++)
        for (int64_t b = 0; b <= a; b++)
            local->factor[a * term_count + b] =
                local->totals[rt_count_products(a) + b] / local->weight_sum;
    local->rank = rt_cholesky(local->factor, term_count, RT_RANK_TOLERANCE);
}

/* Whether the Cholesky pivots are large enough to ignore truncation and summary errors. */
static bool is_well_determined(const rt_local_workspace *local)
{
    static const double min_pivots[] = {0, 3e-2, 1e-3, 3e-5, 1e-6};
    const rt_polynomial_basis *basis = &local->smoother->basis;
    for (int64_t t = 1; t < basis->term_count; t++)
        if (!(local->factor[t * basis->term_count + t] > min_pivots[basis->degree[t]]))
            return false;
    return true;
}

/* Computes the sandwich standard error of `outcome` in a second pass over the window. */
static void compute_sandwich_error(rt_local_workspace *local, int64_t outcome,
                                   const double *coefficients)
{
    rt_kernel_window *window = &local->window;
    double totals[3];
    memset(local->sums, 0, sizeof totals * RT_SUM_LANES);
    for (rt_window_cursor cursor = {}; rt_window_next_chunk(window, &cursor, outcome);) {
        window->loops->evaluate_terms(&window->geometry, &local->smoother->basis, &window->chunk);
        window->loops->add_squares(&window->chunk, local->term_count, local->leverage, coefficients,
                                   local->sums);
    }
    window->loops->reduce_sums(local->sums, 3, totals);
    double squared_weight_sum = local->weight_sum * local->weight_sum;
    rt_local_set_std_error(local, outcome, fmax(totals[2], 0) / squared_weight_sum,
                           totals[0] / squared_weight_sum, totals[1] / squared_weight_sum);
}

/* Requires that local->totals holds the sums of outcome 0. */
static void solve_from_sums(rt_local_workspace *local)
{
    int64_t term_count = local->term_count, output_count = local->smoother->output_count;
    double *coefficients = local->term_scratch;
    for (int64_t k = 0; k < output_count; k++) {
        if (k > 0)
            rt_local_accumulate_sums(local, k);
        for (int64_t t = 0; t < term_count; t++)
            coefficients[t] = local->totals[rt_count_products(t + 1) - 1] / local->weight_sum;
        rt_cholesky_solve(local->factor, term_count, coefficients);
        local->theta[k] = rt_dot(coefficients, local->query_terms, term_count);
        for (int64_t t = 1; t < term_count; t++)
            local->theta[t * output_count + k] = coefficients[t];
        if (local->smoother->computes_std_errors)
            compute_sandwich_error(local, k, coefficients);
    }
}

static void restore_outcome_units(rt_local_workspace *local)
{
    const rt_points *points = local->smoother->points;
    for (int64_t k = 0; k < points->outcome_count; k++) {
        local->theta[k] += points->y_centre[k];
        for (int64_t t = 0; t < local->term_count; t++)
            local->theta[t * points->outcome_count + k] *= points->y_scale[k];
        local->std_errors[k] *= points->y_scale[k];
    }
}

/* Collects the spans of the window and sums over them. Returns false if every weight is 0. */
static bool sum_over_window(rt_local_workspace *local, bool needs_row_list)
{
    const rt_smoother *smoother = local->smoother;
    int64_t outcome = needs_row_list ? -1 : 0;
    rt_window_collect_spans(&local->window,
                            smoother->uses_coarse_truncation ? RT_TRUNCATION_COARSE
                                                             : RT_TRUNCATION_DEFAULT,
                            !needs_row_list);
    rt_local_accumulate_sums(local, outcome);
    if (local->weight_sum > 0 && !smoother->uses_coarse_truncation && !is_well_determined(local)) {
        rt_window_collect_spans(&local->window, RT_TRUNCATION_MINIMAL, !needs_row_list);
        rt_local_accumulate_sums(local, outcome);
    }
    return local->weight_sum > 0;
}

rtree_status rt_local_fit(rt_local_workspace *local, const double *point, const double *bandwidth,
                          int64_t excluded_position)
{
    const rt_smoother *smoother = local->smoother;
    int64_t term_count = smoother->basis.term_count;
    bool needs_row_list = rt_smoother_needs_row_list(smoother);
    for (int64_t k = 0; k < smoother->output_count; k++)
        local->theta[k] = local->std_errors[k] = NAN;
    local->term_count = 0;
    local->reason = RTREE_REASON_NO_SUPPORT;
    if (!rt_window_set_centre(&local->window, point, bandwidth, excluded_position) ||
        !sum_over_window(local, needs_row_list))
        return RTREE_OK;
    local->reason = RTREE_REASON_NONE;
    rt_local_evaluate_terms(local, RT_NO_POSITION, local->query_terms);
    for (int64_t t = 1; t < term_count; t++)
        if (local->factor[t * term_count + t] == 0)
            local->query_terms[t] = 0;
    memcpy(local->leverage, local->query_terms, (size_t)term_count * sizeof *local->leverage);
    rt_cholesky_solve(local->factor, term_count, local->leverage);
    if (needs_row_list) {
        RT_TRY(rt_local_list_rows(local));
        rt_local_solve_row_list(local);
        rt_local_evaluate_terms(local, RT_NO_POSITION, local->term_scratch);
    } else {
        solve_from_sums(local);
    }
    if (smoother->score)
        return RTREE_OK;
    restore_outcome_units(local);
    for (int64_t k = 0; k < smoother->output_count; k++)
        if (!isfinite(local->theta[k])) {
            local->theta[k] = local->std_errors[k] = NAN;
            local->reason = RTREE_REASON_NO_SOLUTION;
        }
    return RTREE_OK;
}

double rt_local_compute_derivative(const rt_local_workspace *local, int64_t output, int64_t feature,
                                   int64_t order, double unit)
{
    const rt_polynomial_basis *basis = &local->smoother->basis;
    int64_t term_count = basis->term_count, power_term = rt_basis_find_power(basis, feature, order);
    if (power_term == 0 || power_term >= local->term_count || isnan(local->theta[output]) ||
        local->factor[power_term * term_count + power_term] == 0)
        return NAN;
    double *values = local->term_scratch, sum = 0;
    rt_basis_evaluate(basis, local->offsets, values);
    for (int64_t step = 0; step < order; step++, values += term_count)
        rt_basis_differentiate(basis, local->offsets, feature, step + 1, values,
                               values + term_count);
    for (int64_t t = 1; t < local->term_count; t++)
        sum += values[t] * local->theta[t * local->smoother->output_count + output];
    for (int64_t step = 0; step < order; step++)
        sum *= local->window.geometry.inverse_scale[feature] * unit;
    return sum;
}
