#include "boost/block_trainer.h"

#include "boost/block_runs.h"
#include "boost/trainer.h"

typedef struct block_trainer {
    const rt_boost_plan *plan;
    const rt_sampling *sampling;
    rt_booster_run *results; /* by booster number */
    rt_run_batch batch;      /* its runs are in descending order of their final round count */
    int worker_count;
    rt_boost_workspace *workspaces[RT_MIN_BOOSTER_COUNT];
    rt_booster boosters[RT_MIN_BOOSTER_COUNT]; /* buffers for the runs of a batch */
    uint64_t *sets;                            /* their subsamples, and then one scratch set */
} block_trainer;

static rt_booster_config get_config(const block_trainer *trainer, int64_t number)
{
    return rt_get_booster_config(trainer->plan->metadata.configs, number);
}

/* Returns the early stopping run that has all the trees of booster `number`, or nullptr. */
static const rt_booster_run *find_complete_run(const block_trainer *trainer, int64_t number)
{
    rt_booster_config config = get_config(trainer, number);
    const rt_boost_path *path = trainer->plan->paths[config.has_init_model];
    bool is_complete = trainer->plan->keeps_runs && number < path->run_count &&
                       config.round_count == config.subsample_round_count &&
                       config.round_count <= path->runs[number].round_count;
    return is_complete ? &path->runs[number] : nullptr;
}

/* The caller checks `arena` for failure. */
static void add_run(block_trainer *trainer, int64_t number, rt_arena *arena)
{
    rt_booster_run *runs = trainer->batch.runs;
    int64_t word_count = rt_bitset_word_count(trainer->sampling->unit_count);
    int32_t index = trainer->batch.run_count++,
            round_count = get_config(trainer, number).round_count;
    uint64_t *subsample = trainer->sets + index * word_count;
    rt_booster booster = trainer->boosters[index];
    booster.number = number;
    booster.subsample = subsample;
    booster.unit_count = rt_draw_paired_subsample(
        trainer->sampling, number, subsample, trainer->sets + RT_MIN_BOOSTER_COUNT * word_count);
    for (;
         index > 0 && get_config(trainer, runs[index - 1].booster.number).round_count < round_count;
         index--)
        runs[index] = runs[index - 1];
    runs[index] =
        (rt_booster_run){.booster = booster,
                         .init_trees = RT_NEW_ZERO(arena, rt_forest_tree,
                                                   trainer->plan->problem->init_feature_count),
                         .round_trees = RT_NEW(arena, rt_forest_tree, round_count)};
}

/* Trains the runs of the batch, and leaves it empty. */
static rtree_status train_batch(block_trainer *trainer, bool has_init_model, rtree_error *err)
{
    rt_run_batch *batch = &trainer->batch;
    int64_t unit_count = trainer->sampling->unit_count;
    uint64_t *all_units = trainer->sets + RT_MIN_BOOSTER_COUNT * rt_bitset_word_count(unit_count);
    rt_bitset_fill(all_units, unit_count);
    RT_TRY(rt_initialize_block_runs(batch, has_init_model, err));
    for (int32_t round = 0; batch->run_count > 0; round++) {
        rt_round_params params[RT_MIN_BOOSTER_COUNT];
        for (int32_t i = 0; i < batch->run_count; i++) {
            rt_booster *booster = &batch->runs[i].booster;
            params[i] = rt_get_planned_round_params(trainer->plan, booster->number, round);
            if (round == get_config(trainer, booster->number).subsample_round_count) {
                booster->subsample = all_units;
                booster->unit_count = unit_count;
            }
        }
        RT_TRY(rt_add_block_round(batch, params, trainer->workspaces, trainer->worker_count, err));
        for (; batch->run_count > 0; batch->run_count--) {
            const rt_booster_run *last = &batch->runs[batch->run_count - 1];
            if (last->round_count < get_config(trainer, last->booster.number).round_count)
                break;
            trainer->results[last->booster.number] = *last;
        }
    }
    return RTREE_OK;
}

/* The caller checks `scratch` for failure. */
static void allocate_buffers(block_trainer *trainer, rt_arena *scratch)
{
    const rt_boost_problem *problem = trainer->plan->problem;
    trainer->worker_count = rt_choose_worker_count(trainer->batch.execution, RT_MIN_BOOSTER_COUNT,
                                                   10.0 * RT_MIN_BOOSTER_COUNT *
                                                       (double)problem->sample->active_row_count);
    for (int i = 0; i < trainer->worker_count; i++)
        trainer->workspaces[i] = rt_boost_workspace_create(problem, scratch);
    for (int i = 0; i < RT_MIN_BOOSTER_COUNT; i++)
        trainer->boosters[i] = rt_booster_create(problem, scratch);
    trainer->sets =
        RT_NEW(scratch, uint64_t,
               (RT_MIN_BOOSTER_COUNT + 1) * rt_bitset_word_count(trainer->sampling->unit_count));
}

/* Trains the boosters below booster_count whose configuration has has_init_model. */
static rtree_status train_path(block_trainer *trainer, int64_t booster_count, bool has_init_model,
                               rt_arena *arena, rt_arena *scratch, rtree_error *err)
{
    for (int64_t number = 0; number < booster_count; number++) {
        if (get_config(trainer, number).has_init_model != has_init_model)
            continue;
        const rt_booster_run *run = find_complete_run(trainer, number);
        if (run) {
            trainer->results[number] = *run;
            continue;
        }
        if (!trainer->sets)
            allocate_buffers(trainer, scratch);
        if (!scratch->failed)
            add_run(trainer, number, arena);
        if (scratch->failed || arena->failed)
            return rt_set_out_of_memory(err);
        if (trainer->batch.run_count == RT_MIN_BOOSTER_COUNT)
            RT_TRY(train_batch(trainer, has_init_model, err));
    }
    return trainer->batch.run_count > 0 ? train_batch(trainer, has_init_model, err) : RTREE_OK;
}

rtree_status rt_train_block_boosters(rt_boost_plan *plan, const rt_sampling *sampling,
                                     int64_t booster_count, rt_execution execution, rt_arena *arena,
                                     rtree_error *err)
{
    rt_booster_run runs[RT_MIN_BOOSTER_COUNT];
    rt_arena scratch = {}, run_arenas[RT_MIN_BOOSTER_COUNT] = {};
    block_trainer trainer = {.plan = plan,
                             .sampling = sampling,
                             .results = RT_NEW(arena, rt_booster_run, booster_count),
                             .batch = {plan->problem, execution, 0, runs, run_arenas}};
    rtree_status status = trainer.results ? RTREE_OK : rt_set_out_of_memory(err);
    for (int has_init_model = 0; has_init_model < 2 && status == RTREE_OK; has_init_model++)
        status = train_path(&trainer, booster_count, has_init_model, arena, &scratch, err);
    for (int i = 0; i < RT_MIN_BOOSTER_COUNT; i++)
        rt_arena_adopt(arena, &run_arenas[i]);
    rt_arena_free(&scratch);
    plan->block_runs = trainer.results;
    return status;
}
