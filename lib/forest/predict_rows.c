/* Prediction from leaves that store row lists: computes the forest weights, then solves the score
 * with them. */
#include <string.h>

#include "forest/little_bags.h"
#include "forest/query.h"

struct solver_workspace {
    rt_arena arena;
    int64_t capacity; /* the number of neighbours that the arrays can hold */
    double *theta, *design, *influence, *scratch, *leaf_influence;
    rt_bag_sums *bag_sums;
};

struct row_prediction_job {
    const rtree_forest *forest;
    const rt_score *score;
    rt_prediction_buffers results;
    bool needs_errors;
    double ridge;
    struct solver_workspace *workers;
};

static bool reserve_neighbours(const struct row_prediction_job *job,
                               struct solver_workspace *worker, int64_t count)
{
    if (count <= worker->capacity)
        return true;
    int64_t term_count = job->forest->linear.feature_count, output_count = job->score->output_count;
    rt_arena *arena = &worker->arena;
    rt_arena_free(arena);
    count = rt_min(job->score->row_count, count + count / 2);
    worker->theta = RT_NEW(arena, double, (1 + term_count) * output_count);
    worker->design = RT_NEW(arena, double, count *term_count);
    worker->influence = job->needs_errors ? RT_NEW(arena, double, count *output_count) : nullptr;
    worker->scratch =
        RT_NEW(arena, double, rt_score_get_scratch_size(job->score, count, term_count));
    worker->leaf_influence = RT_NEW(arena, double, output_count);
    worker->bag_sums = RT_NEW(arena, rt_bag_sums, output_count);
    worker->capacity = arena->failed ? 0 : count;
    return !arena->failed;
}

static rtree_reason solve_score(const struct row_prediction_job *job,
                                struct solver_workspace *worker,
                                const rt_neighbourhood *neighbourhood)
{
    const rt_linear_design *linear = &job->forest->linear;
    rt_neighbours near = neighbourhood->near;
    if (neighbourhood->estimator_count == 0)
        return RTREE_REASON_NEVER_OUT_OF_BAG;
    near.term_count = linear->feature_count;
    near.design = worker->design;
    near.ridge_penalty = job->ridge;
    for (int64_t t = 0; t < near.term_count; t++) {
        double query_value = rt_feature_view_get(neighbourhood->features, neighbourhood->block_row,
                                                 linear->feature_indices[t]);
        if (!isfinite(query_value))
            return RTREE_REASON_MISSING_COVARIATE;
        double scale = 1 / linear->scales[t];
        for (int64_t i = 0; i < near.row_count; i++)
            worker->design[i * near.term_count + t] =
                (linear->values[near.row_indices[i] * near.term_count + t] - query_value) * scale;
    }
    return rt_score_solve(job->score, &near, worker->theta, worker->influence, worker->scratch);
}

/* A base estimator's influence is the weighted mean of the influences of the rows in its leaf. */
static void sum_influences(const struct row_prediction_job *job, struct solver_workspace *worker,
                           const rt_neighbourhood *neighbourhood)
{
    int64_t output_count = job->score->output_count, group_size = job->forest->sampling.group_size;
    double *influence = worker->influence;
    for (int64_t i = 0; job->score->weight && i < neighbourhood->near.row_count; i++)
        for (int64_t k = 0; k < output_count; k++)
            influence[i * output_count + k] *=
                job->score->weight[neighbourhood->near.row_indices[i]];
    memset(worker->bag_sums, 0, (size_t)output_count * sizeof *worker->bag_sums);
    for (int64_t estimator = 0, in_group = 0; estimator < neighbourhood->estimator_count;
         estimator++) {
        struct rt_leaf_rows leaf = neighbourhood->leaves[estimator];
        double scale = 1 / (leaf.count * neighbourhood->mean_weight), *restrict sums =
                                                                          worker->leaf_influence;
        const double *first =
            influence + neighbourhood->neighbour_index[leaf.positions[0]] * output_count;
        for (int64_t k = 0; k < output_count; k++)
            sums[k] = first[k];
        for (int32_t i = 1; i < leaf.count; i++)
            for (int64_t k = 0; k < output_count; k++)
                sums[k] +=
                    influence[neighbourhood->neighbour_index[leaf.positions[i]] * output_count + k];
        in_group = in_group + 1 < group_size ? in_group + 1 : 0;
        for (int64_t k = 0; k < output_count; k++) {
            rt_bag_add(&worker->bag_sums[k], scale * sums[k]);
            if (in_group == 0)
                rt_bag_close_group(&worker->bag_sums[k]);
        }
    }
}

[[nodiscard]] static rtree_status predict_point(void *context, int worker_index,
                                                const rt_neighbourhood *neighbourhood)
{
    const struct row_prediction_job *job = context;
    struct solver_workspace *worker = &job->workers[worker_index];
    int64_t output_count = job->score->output_count;
    if (!reserve_neighbours(job, worker, rt_max(1, neighbourhood->near.row_count)))
        return RTREE_OUT_OF_MEMORY;
    rtree_reason reason = job->results.reasons[neighbourhood->row] =
        solve_score(job, worker, neighbourhood);
    bool has_estimate = reason == RTREE_REASON_NONE || reason == RTREE_REASON_TOO_FEW_ROWS;
    bool was_solved =
        reason != RTREE_REASON_NEVER_OUT_OF_BAG && reason != RTREE_REASON_MISSING_COVARIATE;
    for (int64_t k = 0; k < output_count; k++)
        job->results.estimates[neighbourhood->row * output_count + k] =
            was_solved ? worker->theta[k] : NAN;
    if (!job->needs_errors)
        return RTREE_OK;
    if (has_estimate)
        sum_influences(job, worker, neighbourhood);
    rt_bag_write_errors(job->forest, has_estimate ? worker->bag_sums : nullptr,
                        neighbourhood->estimator_count / job->forest->sampling.group_size,
                        neighbourhood->row, output_count, &job->results);
    return RTREE_OK;
}

rtree_status rt_predict_from_rows(rt_query *query, const rt_score *score,
                                  rt_prediction_buffers results, rt_arena *arena, rtree_error *err)
{
    RT_TRY(rt_query_plan(query, true, 0, arena, err));
    struct row_prediction_job job = {
        query->forest,
        score,
        results,
        results.std_errors || results.monte_carlo_errors,
        rt_parse_linear_penalty(query->forest->options, query->options),
        RT_NEW_ZERO(arena, struct solver_workspace, query->worker_count)};
    if (!job.workers)
        return rt_set_out_of_memory(err);
    rtree_status status = rt_query_visit_neighbourhoods(query, predict_point, &job, err);
    for (int i = 0; i < query->worker_count; i++)
        rt_arena_free(&job.workers[i].arena);
    return status;
}
