/* Leave-one-out, or leave-one-cluster-out, cross-validation of bandwidths. */
#include "base/parallel.h"
#include "data/sample.h"
#include "estimators/kernel/bandwidth.h"
#include "math/elementary.h"
#include "math/linalg.h"

static constexpr int BLOCK_ROWS = 16;
static constexpr int MIN_VALIDATION_ROWS = 250;
static constexpr int MAX_POOL_GROUPS = 1 << 17;

/* The rounding error of the squared loss, relative to the variance of the outcome. */
static constexpr double LOSS_ROUNDING_ERROR = 1e-14;

typedef struct cv_context {
    const rt_smoother *smoother;
    const rt_kernel_params *params;
    rtree_error *err;
    rt_local_workspace *workspaces;
    int worker_count;
    const double *bandwidth;
    double *outcome_weights; /* 1 / variance of each outcome, for score=mean */
    /* The validation rows. Where a fit fails, `fallback_loss`, the loss at the initial bandwidths,
     * replaces `loss`. */
    int64_t validation_count;
    int32_t *position;
    double *loss, *fallback_loss;
    bool *widened;
} cv_context;

static double compute_row_loss(const cv_context *cv, const rt_local_workspace *local,
                               int64_t position)
{
    const rt_points *points = cv->smoother->points;
    const rt_score *score = cv->smoother->score;
    if (local->reason != RTREE_REASON_NONE && local->reason != RTREE_REASON_TOO_FEW_ROWS)
        return NAN;
    if (score)
        return score->type->compute_loss(score, points->row[position], local->theta,
                                         local->row_list.scratch);
    double loss = 0;
    for (int64_t k = 0; k < points->outcome_count; k++) {
        double fitted = local->theta[k] / points->y_scale[k] - points->y_centre[k];
        double difference = points->y[k * points->stride + position] - fitted;
        loss += cv->outcome_weights[k] * difference * difference;
    }
    return loss;
}

[[nodiscard]] static rtree_status predict_block(void *context, int worker, int64_t block)
{
    const cv_context *cv = context;
    const rt_points *points = cv->smoother->points;
    rt_local_workspace *local = &cv->workspaces[worker];
    double point[RT_KERNEL_MAX_FEATURES];
    for (int64_t t = block * BLOCK_ROWS; t < rt_min(cv->validation_count, (block + 1) * BLOCK_ROWS);
         t++) {
        rt_points_copy_row(points, cv->position[t], point);
        RT_TRY(rt_local_fit(local, point, cv->bandwidth, cv->position[t]));
        cv->loss[t] = compute_row_loss(cv, local, cv->position[t]);
        cv->widened[t] = local->window.widened || local->reason == RTREE_REASON_NO_SUPPORT;
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status compute_total_loss(void *context, const double *bandwidth,
                                                     double *loss, bool *at_lower_limit)
{
    cv_context *cv = context;
    cv->bandwidth = bandwidth;
    RT_TRY(rt_parallel_for(cv->params->execution, "choosing bandwidths", cv->worker_count,
                           (cv->validation_count + BLOCK_ROWS - 1) / BLOCK_ROWS, predict_block, cv,
                           cv->err));
    int64_t widened_count = 0;
    *loss = 0;
    for (int64_t t = 0; t < cv->validation_count; t++) {
        double row_loss = isnan(cv->loss[t]) ? cv->fallback_loss[t] : cv->loss[t];
        if (isfinite(cv->fallback_loss[t]))
            *loss += rt_get_weight(cv->smoother->points->weight, cv->position[t]) * row_loss;
        widened_count += cv->widened[t];
    }
    *at_lower_limit = 4 * widened_count >= 3 * cv->validation_count;
    /* This floor stops the search from narrowing the window to reduce mere rounding error. */
    if (!cv->smoother->score)
        *loss += LOSS_ROUNDING_ERROR * cv->smoother->points->total_weight;
    return RTREE_OK;
}

/* The extrapolation error at an outlying row would dominate the total loss. */
static bool is_outlying(const rt_points *points, const rt_feature_spread *spread, int64_t position)
{
    for (int64_t j = 0; j < points->feature_count; j++) {
        double x = points->x[j * points->stride + position];
        double width = spread->high[j] - spread->low[j];
        if (points->feature_info[j].level_count == 0 && width > 0 &&
            (x < spread->low[j] - width || x > spread->high[j] + width))
            return true;
    }
    return false;
}

/* Selects every row but the outliers, or a subsample if the estimated search time exceeds 10 s. */
static void select_validation_rows(cv_context *cv, const rt_feature_spread *spread)
{
    const rt_points *points = cv->smoother->points;
    double search_nanoseconds = rt_estimate_local_fit_nanoseconds(cv->smoother) * 20 *
                                (double)rt_min(points->feature_count, 32);
    int64_t sample_count = points->row_count;
    if (!cv->params->bandwidth_rows)
        sample_count =
            rt_min(sample_count, rt_max(MIN_VALIDATION_ROWS, (int64_t)(1e10 / search_nanoseconds)));
    for (int64_t i = 0; i < sample_count; i++) {
        int64_t position = rt_get_stratified_index(i, sample_count, points->row_count);
        if (!is_outlying(points, spread, position))
            cv->position[cv->validation_count++] = (int32_t)position;
    }
}

static void compute_outcome_weights(const rt_points *points, double *outcome_weights)
{
    for (int64_t k = 0; k < points->outcome_count; k++) {
        const double *y = points->y + k * points->stride;
        double sum = 0, sum_of_squares = 0, row_count = (double)points->row_count;
        for (int64_t i = 0; i < points->row_count; i++) {
            sum += y[i];
            sum_of_squares += y[i] * y[i];
        }
        double variance = (sum_of_squares - sum * sum / row_count) / row_count;
        outcome_weights[k] = variance > 0 ? 1 / variance : 0;
    }
}

[[nodiscard]] static rtree_status minimise_loss(cv_context *cv, const double *noise,
                                                double *bandwidth, bool *is_too_coarse)
{
    const rt_points *points = cv->smoother->points;
    double loss = 0;
    bool at_lower_limit = false;
    RT_TRY(compute_total_loss(cv, bandwidth, &loss, &at_lower_limit));
    memcpy(cv->fallback_loss, cv->loss, (size_t)cv->validation_count * sizeof *cv->loss);
    rt_bandwidth_search search = {compute_total_loss, cv, points,
                                  cv->smoother->score ? 0.15 : 0.08};
    RT_TRY(rt_scan_bandwidths(&search, bandwidth));
    RT_TRY(rt_refine_bandwidths(&search, bandwidth));
    if (!noise)
        return RTREE_OK;
    /* The groups are too coarse if the best window includes few of them, or if the loss exceeds the
     * noise by 30%. */
    RT_TRY(compute_total_loss(cv, bandwidth, &loss, &at_lower_limit));
    *is_too_coarse =
        at_lower_limit || loss > 1.3 * (double)cv->validation_count *
                                         rt_dot(noise, cv->outcome_weights, points->outcome_count) +
                                     2 * LOSS_ROUNDING_ERROR * points->total_weight;
    return RTREE_OK;
}

/* Searches downwards from `bandwidth`. Sets `is_too_coarse` if the rows need more groups. */
[[nodiscard]] static rtree_status cross_validate_reduced(const rt_bandwidth_problem *problem,
                                                         rt_reduced_smoother *reduced,
                                                         rt_arena *arena, double *bandwidth,
                                                         bool *is_too_coarse, rtree_error *err)
{
    rt_smoother *smoother = &reduced->smoother;
    int64_t row_count = reduced->points.row_count;
    smoother->uses_coarse_truncation = true;
    RT_TRY(rt_smoother_finalise(smoother, err));
    cv_context cv = {.smoother = smoother, .params = problem->params, .err = err};
    cv.outcome_weights = RT_NEW(arena, double, reduced->points.outcome_count);
    cv.position = RT_NEW(arena, int32_t, row_count);
    cv.loss = RT_NEW(arena, double, row_count);
    cv.fallback_loss = RT_NEW_ZERO(arena, double, row_count);
    cv.widened = RT_NEW(arena, bool, row_count);
    cv.worker_count =
        rt_choose_worker_count(problem->params->execution, row_count / BLOCK_ROWS,
                               rt_estimate_local_fit_nanoseconds(smoother) * (double)row_count);
    cv.workspaces = rt_local_workspaces_create(smoother, cv.worker_count, arena);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    select_validation_rows(&cv, problem->spread);
    compute_outcome_weights(&reduced->points, cv.outcome_weights);
    rtree_status status = minimise_loss(&cv, reduced->noise, bandwidth, is_too_coarse);
    rt_local_workspaces_release(cv.workspaces, cv.worker_count);

    for (int64_t j = 0; j < reduced->points.feature_count; j++)
        bandwidth[j] = rt_clamp_bandwidth(bandwidth[j] * reduced->bandwidth_factor);
    return status;
}

/* Group means have the same optimal bandwidth as the rows, provided that a window includes several
 * groups. Otherwise `group_count` is multiplied by 4. */
[[nodiscard]] static rtree_status cross_validate_pooled(const rt_bandwidth_problem *problem,
                                                        rt_arena *arena, double *bandwidth,
                                                        rtree_error *err)
{
    int64_t group_count = problem->params->bandwidth_rows > 0
                              ? rt_get_bandwidth_row_limit(problem->params, true)
                              : RT_INITIAL_POOL_GROUPS;
    for (;; group_count *= 4) {
        rt_reduced_smoother reduced;
        bool is_too_coarse = false;
        RT_TRY(rt_reduce_by_pooling(problem->smoother, problem->spread, group_count, arena,
                                    &reduced, err));
        RT_TRY(cross_validate_reduced(problem, &reduced, arena, bandwidth, &is_too_coarse, err));
        if (!is_too_coarse || 4 * group_count > MAX_POOL_GROUPS)
            return RTREE_OK;
        rt_arena_free(arena);
        double span =
            problem->smoother->shape->width * problem->spread->scale[0] / (double)group_count;
        bandwidth[0] = rt_clamp_bandwidth(fmin(2 * bandwidth[0], 32 * span));
    }
}

rtree_status rt_select_cv_bandwidths(const rt_bandwidth_problem *problem, double *bandwidth,
                                     rtree_error *err)
{
    const rt_smoother *full = problem->smoother;
    int64_t row_limit = rt_get_bandwidth_row_limit(problem->params, !full->score);
    /* Wide windows are slow, so the search starts narrow and widens while the loss decreases. */
    double d = (double)full->points->feature_count;
    double start = (full->score ? 1 : 2) *
                   rt_pow((double)rt_min(row_limit, full->points->row_count), -1 / (d + 4));
    for (int64_t j = 0; j < full->points->feature_count; j++)
        bandwidth[j] = rt_clamp_bandwidth(start * full->shape->width * problem->spread->scale[j]);
    rt_arena arena = {};
    rt_reduced_smoother reduced;
    bool is_too_coarse = false;
    rtree_status status = RTREE_OK;
    if (rt_can_pool_rows(full) && full->points->row_count > row_limit) {
        status = cross_validate_pooled(problem, &arena, bandwidth, err);
    } else {
        status = rt_reduce_by_sampling(full, problem->spread, row_limit, &arena, &reduced, err);
        if (status == RTREE_OK)
            status =
                cross_validate_reduced(problem, &reduced, &arena, bandwidth, &is_too_coarse, err);
    }
    rt_arena_free(&arena);
    return status;
}
