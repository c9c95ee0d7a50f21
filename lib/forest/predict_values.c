/* Prediction from leaves that store values: sums them over the base estimators, then solves the
 * score once. It also serves the boosted forests of model format 1. */
#include <string.h>

#include "forest/little_bags.h"
#include "forest/query.h"
#include "score/scores.h"
#include "simd/simd.h"

/* Every array is indexed by the row of the block. */
struct value_workspace {
    double *sums; /* x width */
    int32_t *groups;
    /* x outputs x (width + 1): a base estimator's influence is slope . (its leaf values, 1). */
    double *slopes;
    double *influence;     /* x outputs: of the current base estimator */
    rt_bag_sums *bag_sums; /* x outputs */
    double *gradient, *scratch;
};

struct value_prediction_job {
    const rt_query *query;
    const rt_score *score;
    rt_prediction_buffers results;
    bool needs_errors;
    bool is_additive; /* the estimates are the pooled values, plus a constant */
    struct value_workspace *workers;
};

RT_INLINE void add_values(const rt_query_block *block, const int32_t *leaves,
                          const double *restrict values, int64_t width, double *restrict sums)
{
    bool has_all_rows = block->row_count == block->count;
    for (int64_t i = 0; i < block->row_count; i++) {
        int64_t row = has_all_rows ? i : block->rows[i];
        for (int64_t m = 0; m < width; m++)
            sums[row * width + m] += values[leaves[row] * width + m];
    }
}

/* Adds one tree's leaf values to the sums of the current group's rows. */
static void add_tree(const rt_query *query, rt_query_block *block, int64_t tree, double *sums)
{
    const double *values = query->forest->trees[tree].values;
    int64_t width = query->forest->leaf_width,
            size = width * (query->forest->trees[tree].structure.split_count + 1);
    if (query->forest->kind == RT_ENSEMBLE_BOOSTED && size == 1 &&
        values[0] == 0) /* a tree that adds 0 */
        return;
    for (int64_t i = 0; size < 8 * block->row_count && i < size; i += 8)
        __builtin_prefetch(values + i);
    const int32_t *leaves = rt_query_block_find_leaves(query, block, tree);
    if (width == 1)
        add_values(block, leaves, values, 1, sums);
    else if (width == 4)
        add_values(block, leaves, values, 4, sums);
    else
        add_values(block, leaves, values, width, sums);
}

static void sum_leaf_values(const rt_query *query, rt_query_block *block,
                            struct value_workspace *worker)
{
    const rtree_forest *forest = query->forest;
    int64_t tree_count = forest->sampling.group_size * forest->trees_per_estimator;
    memset(worker->sums, 0, (size_t)(block->count * forest->leaf_width) * sizeof(double));
    for (int64_t row = 0; row < block->count; row++)
        worker->groups[row] = query->out_of_bag ? 0 : (int32_t)forest->group_count;
    for (int64_t group = 0; group < forest->group_count; group++) {
        rt_query_block_select_group(query, block, group);
        for (int64_t i = 0; query->out_of_bag && i < block->row_count; i++)
            worker->groups[block->rows[i]]++;
        for (int64_t tree = group * tree_count; tree < (group + 1) * tree_count; tree++)
            add_tree(query, block, tree, worker->sums);
    }
    block->has_all_leaves = query->caches_leaves;
}

/* The delta method for means that are ratios of a base estimator's moments to its weight. */
static void compute_slopes(const struct value_prediction_job *job, const double *means,
                           const double *gradient, double mean_weight, double *slopes)
{
    const rtree_forest *forest = job->query->forest;
    int64_t moment_count = job->score->moment_count;
    for (int64_t k = 0; k < job->score->output_count; k++, slopes += forest->leaf_width + 1) {
        double offset = 0;
        for (int64_t m = 0; m < moment_count; m++) {
            slopes[m] = gradient[k * moment_count + m] / mean_weight;
            offset -= slopes[m] * means[m];
        }
        slopes[forest->leaf_width] = 0;
        slopes[moment_count] = offset;
    }
}

static rtree_reason solve_score(const struct value_prediction_job *job,
                                struct value_workspace *worker, int64_t row, double *theta)
{
    const rtree_forest *forest = job->query->forest;
    const rt_score *score = job->score;
    int64_t width = forest->leaf_width;
    double *means = worker->sums + row * width;
    double estimator_count = (double)(worker->groups[row] * forest->sampling.group_size);
    double weight = forest->has_leaf_weights ? means[width - 1] : estimator_count;
    for (int64_t k = 0; k < score->output_count; k++)
        theta[k] = NAN;
    if (estimator_count == 0)
        return RTREE_REASON_NEVER_OUT_OF_BAG;
    for (int64_t m = 0; m < width - forest->has_leaf_weights; m++)
        means[m] /= weight;
    if (forest->kind == RT_ENSEMBLE_BOOSTED) {
        for (int64_t k = 0; k < width; k++)
            theta[k] = rt_forest_clamp_estimate(forest, k, forest->base_score[k] + means[k]);
        return RTREE_REASON_NONE;
    }
    bool needs_slopes = job->needs_errors && !job->is_additive;
    rtree_reason reason = score->type->solve_moments(
        score, means, theta, needs_slopes ? worker->gradient : nullptr, worker->scratch);
    if (needs_slopes && !isnan(theta[0]))
        compute_slopes(job, means, worker->gradient, weight / estimator_count,
                       worker->slopes + row * score->output_count * (width + 1));
    return reason;
}

/* Where the estimates are unweighted means, a base estimator's influence is its deviation from
 * them. */
static void add_deviations(const struct value_prediction_job *job, rt_query_block *block,
                           struct value_workspace *worker, int64_t estimator)
{
    const rtree_forest *forest = job->query->forest;
    int64_t width = forest->leaf_width, tree_count = forest->trees_per_estimator;
    for (int64_t i = 0; i < block->count * width; i++)
        worker->influence[i] = -worker->sums[i];
    for (int64_t tree = estimator * tree_count; tree < (estimator + 1) * tree_count; tree++)
        add_tree(job->query, block, tree, worker->influence);
    for (int64_t k = 0; k < width; k++)
        for (int64_t i = 0; i < block->row_count; i++)
            rt_bag_add(&worker->bag_sums[block->rows[i] * width + k],
                       worker->influence[block->rows[i] * width + k]);
}

RT_INLINE void add_slopes(const struct value_prediction_job *job, rt_query_block *block,
                          struct value_workspace *worker, int64_t estimator, int64_t width)
{
    const int32_t *leaves = rt_query_block_find_leaves(job->query, block, estimator);
    const double *values = job->query->forest->trees[estimator].values;
    for (int64_t k = 0, output_count = job->score->output_count; k < output_count; k++)
        for (int64_t i = 0; i < block->row_count; i++) {
            int64_t row = block->rows[i];
            const double *slopes = worker->slopes + (row * output_count + k) * (width + 1);
            double influence = slopes[width];
            for (int64_t m = 0; m < width; m++)
                influence += slopes[m] * values[leaves[row] * width + m];
            rt_bag_add(&worker->bag_sums[row * output_count + k], influence);
        }
}

static void sum_influences(const struct value_prediction_job *job, rt_query_block *block,
                           struct value_workspace *worker)
{
    const rtree_forest *forest = job->query->forest;
    int64_t output_count = job->score->output_count, size = forest->sampling.group_size;
    memset(worker->bag_sums, 0, (size_t)(block->count * output_count) * sizeof *worker->bag_sums);
    for (int64_t group = 0; group < forest->group_count; group++) {
        rt_query_block_select_group(job->query, block, group);
        for (int64_t estimator = group * size; estimator < (group + 1) * size; estimator++)
            if (job->is_additive)
                add_deviations(job, block, worker, estimator);
            else if (forest->leaf_width == 4)
                add_slopes(job, block, worker, estimator, 4);
            else
                add_slopes(job, block, worker, estimator, forest->leaf_width);
        for (int64_t k = 0; k < output_count; k++)
            for (int64_t i = 0; i < block->row_count; i++)
                rt_bag_close_group(&worker->bag_sums[block->rows[i] * output_count + k]);
    }
}

[[nodiscard]] static rtree_status predict_block(void *context, int worker_index,
                                                rt_query_block *block)
{
    const struct value_prediction_job *job = context;
    struct value_workspace *worker = &job->workers[worker_index];
    int64_t output_count = job->score->output_count;
    double *estimates = job->results.estimates + block->first_row * output_count;
    sum_leaf_values(job->query, block, worker);
    for (int64_t row = 0; row < block->count; row++)
        job->results.reasons[block->first_row + row] =
            solve_score(job, worker, row, estimates + row * output_count);
    if (!job->needs_errors)
        return RTREE_OK;
    sum_influences(job, block, worker);
    for (int64_t row = 0; row < block->count; row++)
        rt_bag_write_errors(
            job->query->forest,
            isnan(estimates[row * output_count]) ? nullptr : worker->bag_sums + row * output_count,
            worker->groups[row], block->first_row + row, output_count, &job->results);
    return RTREE_OK;
}

rtree_status rt_predict_from_values(rt_query *query, const rt_score *score,
                                    rt_prediction_buffers results, rt_arena *arena,
                                    rtree_error *err)
{
    const rtree_forest *forest = query->forest;
    struct value_prediction_job job = {
        query,
        score,
        results,
        results.std_errors || results.monte_carlo_errors,
        forest->kind == RT_ENSEMBLE_BOOSTED ||
            (score->type == &rt_mean_score && !forest->has_leaf_weights),
        nullptr};
    int64_t width = forest->leaf_width, output_count = job.needs_errors ? score->output_count : 0;
    int64_t slopes = job.is_additive ? 0 : output_count * (width + 1);
    RT_TRY(rt_query_plan(query, job.needs_errors, 8 * (width + slopes + 4 * output_count), arena,
                         err));
    int64_t rows = query->block_rows;
    job.workers = RT_NEW(arena, struct value_workspace, query->worker_count);
    for (int i = 0; i < query->worker_count && !arena->failed; i++)
        job.workers[i] = (struct value_workspace){
            .sums = RT_NEW(arena, double, rows *width),
            .groups = RT_NEW(arena, int32_t, rows),
            .slopes = RT_NEW_ZERO(arena, double, rows *slopes),
            .influence = RT_NEW(arena, double, rows *output_count),
            .bag_sums = RT_NEW(arena, rt_bag_sums, rows * output_count),
            .gradient = RT_NEW(arena, double, slopes),
            .scratch = RT_NEW(arena, double, rt_score_get_scratch_size(score, 1, 0)),
        };
    return arena->failed ? rt_set_out_of_memory(err)
                         : rt_query_run(query, predict_block, &job, err);
}
