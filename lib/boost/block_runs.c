#include "boost/block_runs.h"

#include "boost/block_init_model.h"
#include "io/bytes.h"

/* A split is sent as doubles that hold integers: one for its rule, and then, if any feature is
 * categorical, one for each 4 bytes of right_bins. */
static constexpr int LEVEL_WORD_COUNT = RT_MAX_BIN_COUNT / 32;

typedef struct round_job {
    const rt_run_batch *batch;
    rt_boost_workspace *const *workspaces;
    rt_block_tree trees[RT_MAX_BATCH_RUNS];
    double *values;                         /* of the current reduction */
    int64_t offsets[RT_MAX_BATCH_RUNS + 1]; /* by run, into `values` */
    int level_word_count;
} round_job;

rtree_status rt_initialize_block_runs(const rt_run_batch *batch, bool has_init_model,
                                      rtree_error *err)
{
    rt_arena arena = {};
    rt_block_model models[RT_MAX_BATCH_RUNS];
    for (int32_t i = 0; i < batch->run_count; i++)
        models[i] = (rt_block_model){.model = rt_init_model_create(batch->problem, 0, &arena),
                                     .subsample = batch->runs[i].booster.subsample,
                                     .raw = batch->runs[i].booster.raw};
    rtree_status status = arena.failed ? rt_set_out_of_memory(err)
                                       : rt_fit_block_models(models, batch->run_count,
                                                             has_init_model, batch->execution, err);
    for (int32_t i = 0; i < batch->run_count && status == RTREE_OK; i++) {
        rt_booster_set_init_model(&batch->runs[i].booster, &models[i].model, &batch->arenas[i],
                                  batch->runs[i].init_trees);
        status = batch->arenas[i].failed ? rt_set_out_of_memory(err) : RTREE_OK;
    }
    rt_arena_free(&arena);
    return status;
}

static rtree_status select_splits(void *context, int worker, int64_t index)
{
    round_job *job = context;
    rt_block_tree *tree = &job->trees[index];
    if (!tree->is_owner)
        return RTREE_OK;
    rt_booster_select_splits(job->workspaces[worker], tree);
    double *values = job->values + job->offsets[index];
    *values++ = tree->split_count;
    for (const rt_bin_split *split = tree->splits; split < tree->splits + tree->split_count;
         split++) {
        *values++ =
            (double)((int64_t)split->feature << 18 | split->leaf << 10 | split->threshold << 2 |
                     split->missing_right << 1 | split->is_categorical);
        for (int64_t word = 0; word < job->level_word_count; word++)
            *values++ =
                split->is_categorical ? (double)rt_bytes_load(split->right_bins + 4 * word, 4) : 0;
    }
    return RTREE_OK;
}

static void read_splits(const round_job *job, const double *values, rt_block_tree *tree)
{
    tree->split_count = (int32_t)*values++;
    for (rt_bin_split *split = tree->splits; split < tree->splits + tree->split_count; split++) {
        int64_t rule = (int64_t)*values++;
        *split = (rt_bin_split){.feature = (int32_t)(rule >> 18),
                                .leaf = (uint8_t)(rule >> 10),
                                .threshold = (uint8_t)(rule >> 2),
                                .missing_right = rule & 2,
                                .is_categorical = rule & 1};
        for (int64_t word = 0; word < job->level_word_count; word++)
            rt_bytes_store(split->right_bins + 4 * word, (uint64_t)*values++, 4);
    }
}

static rtree_status sum_leaves(void *context, int worker, int64_t index)
{
    const round_job *job = context;
    rt_booster_sum_leaves(job->workspaces[worker], &job->trees[index],
                          job->values + job->offsets[index]);
    return RTREE_OK;
}

static rtree_status add_tree(void *context, int worker, int64_t index)
{
    const round_job *job = context;
    rt_booster_run *run = &job->batch->runs[index];
    rt_arena *arena = &job->batch->arenas[index];
    run->round_trees[run->round_count++] = rt_booster_apply_sums(
        job->workspaces[worker], &job->trees[index], job->values + job->offsets[index], arena);
    return arena->failed ? RTREE_OUT_OF_MEMORY : RTREE_OK;
}

/* Runs `task` for each run, to fill job->values, and sums those over the blocks. */
static rtree_status reduce_tasks(round_job *job, rt_task_fn task, int worker_count, rt_arena *arena,
                                 rtree_error *err)
{
    const rt_run_batch *batch = job->batch;
    int64_t value_count = job->offsets[batch->run_count];
    job->values = RT_NEW_ZERO(arena, double, value_count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    RT_TRY(rt_parallel_for(batch->execution, "growing", worker_count, batch->run_count, task, job,
                           err));
    return rt_collective_sum(batch->problem->collective, job->values, value_count, err);
}

static rtree_status run_round(round_job *job, const rt_round_params *params, int worker_count,
                              rt_arena *arena, rtree_error *err)
{
    const rt_run_batch *batch = job->batch;
    for (int32_t i = 0; i < batch->run_count; i++) {
        rt_booster_run *run = &batch->runs[i];
        int64_t capacity = params[i].tree.max_leaves;
        job->trees[i] =
            (rt_block_tree){.booster = &run->booster,
                            .round = run->round_count,
                            .params = params[i],
                            .is_owner = rt_collective_owns_task(
                                batch->problem->collective, run->booster.number + run->round_count),
                            .splits = RT_NEW(arena, rt_bin_split, capacity)};
        job->offsets[i + 1] = job->offsets[i] + 1 + capacity * (1 + job->level_word_count);
    }
    RT_TRY(reduce_tasks(job, select_splits, worker_count, arena, err));
    for (int32_t i = 0; i < batch->run_count; i++)
        read_splits(job, job->values + job->offsets[i], &job->trees[i]);
    for (int32_t i = 0; i < batch->run_count; i++)
        job->offsets[i + 1] = job->offsets[i] + rt_count_tree_sums(batch->problem, &job->trees[i]);
    RT_TRY(reduce_tasks(job, sum_leaves, worker_count, arena, err));
    return rt_parallel_for(batch->execution, "growing", worker_count, batch->run_count, add_tree,
                           job, err);
}

rtree_status rt_add_block_round(const rt_run_batch *batch, const rt_round_params *params,
                                rt_boost_workspace *const *workspaces, int worker_count,
                                rtree_error *err)
{
    round_job job = {.batch = batch, .workspaces = workspaces};
    for (int64_t j = 0; j < batch->problem->bins.feature_count; j++)
        if (batch->problem->bins.features[j].level_count > 0)
            job.level_word_count = LEVEL_WORD_COUNT;
    rt_arena arena = {};
    rtree_status status =
        run_round(&job, params, (int)rt_min(worker_count, batch->run_count), &arena, err);
    rt_arena_free(&arena);
    return status;
}
