/* Local estimates that need individual rows: every score but the mean, and the mean with
 * kernel_balance=1, clustered errors or the closed-form variance. */
#include "estimators/kernel/local.h"
#include "math/linalg.h"

static int64_t get_scratch_size(const rt_smoother *smoother, int64_t row_count)
{
    const rt_score *score = smoother->score;
    int64_t feature_count = smoother->points->feature_count;
    int64_t double_count =
        smoother->balance ? row_count * (feature_count + 1) + feature_count * (feature_count + 3)
                          : 0;
    if (score && score->type->supports_polynomial)
        double_count =
            rt_max(double_count,
                   rt_score_get_scratch_size(score, row_count, smoother->basis.term_count - 1));
    return score ? rt_max(double_count, rt_score_get_scratch_size(score, row_count, 0))
                 : double_count;
}

[[nodiscard]] static rtree_status reserve_rows(rt_local_workspace *local, int64_t row_count)
{
    const rt_smoother *smoother = local->smoother;
    rt_window_rows *row_list = &local->row_list;
    if (row_count <= row_list->capacity)
        return RTREE_OK;
    rt_arena *arena = &row_list->arena;
    rt_arena_free(arena);
    row_count = rt_min(2 * row_count, smoother->points->row_count);
    row_list->position = RT_NEW(arena, int32_t, row_count);
    row_list->row = RT_NEW(arena, int32_t, row_count);
    row_list->alpha = RT_NEW(arena, double, row_count);
    row_list->design = RT_NEW(arena, double, row_count * smoother->basis.term_count);
    row_list->influence = RT_NEW(arena, double, row_count * smoother->output_count);
    row_list->scratch = RT_NEW(arena, double, get_scratch_size(smoother, row_count));
    row_list->sort_items = RT_NEW(arena, rt_sort_item, 2 * row_count);
    row_list->capacity = arena->failed ? 0 : row_count;
    return arena->failed ? RTREE_OUT_OF_MEMORY : RTREE_OK;
}

/* Uses `row` and `design`, which are not yet filled, as temporary copies of `position` and `alpha`.
 */
static void sort_by_outcome(rt_window_rows *row_list, const rt_points *points,
                            const rt_score *score)
{
    int64_t row_count = row_list->row_count;
    for (int64_t i = 0; i < row_count; i++) {
        double outcome = score->values[points->row[row_list->position[i]] * score->column_count];
        row_list->sort_items[i] = (rt_sort_item){rt_get_sort_key(outcome), (int32_t)i};
        row_list->row[i] = row_list->position[i];
        row_list->design[i] = row_list->alpha[i];
    }
    rt_sort_items(row_list->sort_items, row_list->sort_items + row_count, row_count);
    for (int64_t i = 0; i < row_count; i++) {
        row_list->position[i] = row_list->row[row_list->sort_items[i].index];
        row_list->alpha[i] = row_list->design[row_list->sort_items[i].index];
    }
}

rtree_status rt_local_list_rows(rt_local_workspace *local)
{
    const rt_smoother *smoother = local->smoother;
    rt_kernel_window *window = &local->window;
    rt_window_rows *row_list = &local->row_list;
    RT_TRY(reserve_rows(local, window->span_row_count));
    int64_t row_count = 0;
    double weight_sum = 0;
    for (rt_window_cursor cursor = {}; rt_window_next_chunk(window, &cursor, -1);)
        for (int64_t i = 0; i < window->chunk.row_count; i++) {
            row_list->position[row_count] = (int32_t)(cursor.position + i);
            weight_sum += row_list->alpha[row_count] = window->chunk.kernel_weight[i];
            row_count += window->chunk.kernel_weight[i] > 0;
        }
    row_list->row_count = row_count;
    row_list->weight_sum = weight_sum;
    for (int64_t i = 0; i < row_count; i++)
        row_list->alpha[i] /= weight_sum;
    if (smoother->score && smoother->score->type->needs_sorted_rows)
        sort_by_outcome(row_list, smoother->points, smoother->score);
    for (int64_t i = 0; i < row_count; i++)
        row_list->row[i] = smoother->points->row[row_list->position[i]];
    if (smoother->balance && row_count > 0)
        rt_local_balance_weights(local);
    return RTREE_OK;
}

/* Fits the polynomial to `influence` by least squares and adds it to `theta`. If standard errors
 * are enabled, overwrites `influence` with the influences of that fit. */
static void regress_influences(rt_local_workspace *local)
{
    rt_window_rows *row_list = &local->row_list;
    int64_t term_count = local->term_count, output_count = local->smoother->output_count;
    double *coefficients = local->term_scratch;
    for (int64_t i = 0; i < row_list->row_count; i++)
        rt_local_evaluate_terms(local, row_list->position[i], row_list->design + i * term_count);
    for (int64_t k = 0; k < output_count; k++) {
        double *value = row_list->influence + k;
        memset(coefficients, 0, (size_t)term_count * sizeof *coefficients);
        for (int64_t i = 0; i < row_list->row_count; i++)
            rt_add_scaled(coefficients, row_list->alpha[i] * value[i * output_count],
                          row_list->design + i * term_count, term_count);
        rt_cholesky_solve(local->factor, term_count, coefficients);
        local->theta[k] += rt_dot(coefficients, local->query_terms, term_count);
        for (int64_t t = 1; t < term_count; t++)
            local->theta[t * output_count + k] = coefficients[t];
        for (int64_t i = 0; local->smoother->computes_std_errors && i < row_list->row_count; i++) {
            const double *row = row_list->design + i * term_count;
            value[i * output_count] =
                rt_dot(local->leverage, row, term_count) *
                (value[i * output_count] - rt_dot(coefficients, row, term_count));
        }
    }
}

static void solve_mean(rt_local_workspace *local)
{
    const rt_points *points = local->smoother->points;
    rt_window_rows *row_list = &local->row_list;
    for (int64_t k = 0; k < points->outcome_count; k++) {
        local->theta[k] = 0;
        for (int64_t i = 0; i < row_list->row_count; i++)
            row_list->influence[i * points->outcome_count + k] =
                points->y[k * points->stride + row_list->position[i]];
    }
    regress_influences(local);
}

/* Solves with the first `term_count` terms. A linearly dependent term has a design column of 0. */
static rtree_reason solve_score(rt_local_workspace *local, int64_t term_count,
                                bool computes_influences)
{
    rt_window_rows *row_list = &local->row_list;
    int64_t basis_term_count = local->smoother->basis.term_count;
    for (int64_t i = 0; term_count > 1 && i < row_list->row_count; i++) {
        rt_local_evaluate_terms(local, row_list->position[i], local->term_scratch);
        for (int64_t t = 1; t < term_count; t++)
            row_list->design[i * (term_count - 1) + t - 1] =
                local->factor[t * basis_term_count + t] > 0
                    ? local->term_scratch[t] - local->query_terms[t]
                    : 0;
    }
    rt_neighbours weighted_rows = {row_list->row_count, row_list->row,    row_list->alpha,
                                   term_count - 1,      row_list->design, 0};
    return rt_score_solve(local->smoother->score, &weighted_rows, local->theta,
                          computes_influences ? row_list->influence : nullptr, row_list->scratch);
}

static bool has_estimates(rtree_reason reason)
{
    return reason == RTREE_REASON_NONE || reason == RTREE_REASON_TOO_FEW_ROWS;
}

/* Lowers the degree while the score has no root, as when a line separates the classes. */
static void solve_polynomial(rt_local_workspace *local)
{
    const rt_polynomial_basis *basis = &local->smoother->basis;
    for (;;) {
        local->reason = solve_score(local, local->term_count, local->smoother->computes_std_errors);
        int degree = basis->degree[local->term_count - 1];
        if (has_estimates(local->reason) || local->reason == RTREE_REASON_CALLBACK_FAILED ||
            degree == 0)
            return;
        while (local->term_count > 1 && basis->degree[local->term_count - 1] == degree) {
            local->term_count--;
            local->rank -= local->factor[local->term_count * (basis->term_count + 1)] > 0;
        }
    }
}

void rt_local_solve_row_list(rt_local_workspace *local)
{
    const rt_smoother *smoother = local->smoother;
    if (!smoother->score) {
        solve_mean(local);
    } else if (smoother->score->type->supports_polynomial || local->term_count == 1) {
        solve_polynomial(local);
    } else {
        /* One Newton step from the local constant towards the polynomial. */
        local->reason = solve_score(local, 1, true);
        if (local->reason == RTREE_REASON_NONE)
            regress_influences(local);
        else
            local->term_count = 1;
    }
    if (smoother->computes_std_errors && local->reason == RTREE_REASON_NONE)
        rt_local_compute_std_errors(local);
}
