#include "boost/trainer.h"

#include <string.h>

/* The rows whose leaves are found at once when a tree is undone. */
static constexpr int64_t UNDO_BLOCK_SIZE = 512;

struct rt_booster_trainer {
    const rt_boost_plan *plan;
    rt_boost_workspace *workspace;
    rt_booster booster;
    uint64_t *subsample, *scratch_set, *all_units;
};

rt_booster_trainer *rt_booster_trainer_create(const rt_boost_plan *plan, rt_arena *arena)
{
    int64_t unit_count = plan->problem->sample->unit_count;
    int64_t word_count = rt_bitset_word_count(unit_count);
    rt_booster_trainer *trainer = RT_NEW(arena, rt_booster_trainer, 1);
    if (!trainer)
        return nullptr;
    *trainer = (rt_booster_trainer){.plan = plan,
                                    .workspace = rt_boost_workspace_create(plan->problem, arena),
                                    .booster = rt_booster_create(plan->problem, arena),
                                    .subsample = RT_NEW(arena, uint64_t, word_count),
                                    .scratch_set = RT_NEW(arena, uint64_t, word_count),
                                    .all_units = RT_NEW(arena, uint64_t, word_count)};
    if (arena->failed)
        return nullptr;
    rt_bitset_fill(trainer->all_units, unit_count);
    return trainer;
}

/* Subtracts a tree that the booster has already added from its raw values. */
static void undo_tree(const rt_boost_problem *problem, const rt_forest_tree *tree, float *raw)
{
    const rt_sample *sample = problem->sample;
    int64_t output_count = problem->objective->output_count;
    int32_t leaves[UNDO_BLOCK_SIZE];
    for (int64_t first = 0; first < sample->active_row_count; first += UNDO_BLOCK_SIZE) {
        int64_t count = rt_min(UNDO_BLOCK_SIZE, sample->active_row_count - first);
        const int32_t *rows = sample->unit_rows + first;
        rt_tree_find_leaves(&tree->structure, &problem->features, rows, count, leaves);
        for (int64_t k = 0; k < output_count; k++) {
            double scale = problem->objective->scales[k];
            for (int64_t i = 0; scale != 0 && i < count; i++)
                raw[rows[i] * output_count + k] -=
                    (float)(tree->values[leaves[i] * output_count + k] / scale);
        }
    }
}

/* Copies what `run` has of the booster's trees, and returns the number of rounds copied. If more
 * rounds follow, it also restores the booster's state after that many. */
static int32_t resume_run(rt_booster_trainer *trainer, const rtree_forest *forest,
                          const rt_booster_run *run, rt_booster_config config, rt_arena *arena,
                          rt_forest_tree *trees)
{
    const rt_boost_problem *problem = trainer->plan->problem;
    int32_t round_count = (int32_t)rt_min(run->round_count, config.subsample_round_count);
    for (int32_t round = 0; round < round_count; round++)
        trees[round] = rt_forest_tree_copy(forest, &run->round_trees[round], arena);
    for (int32_t index = 0; index < trainer->plan->init_tree_count; index++)
        if (run->init_trees[index].values)
            trees[forest->boosting.round_count + index] =
                rt_forest_tree_copy(forest, &run->init_trees[index], arena);
    if (round_count == config.round_count)
        return round_count;
    int64_t output_count = problem->objective->output_count;
    memcpy(trainer->booster.raw, run->booster.raw,
           (size_t)(problem->sample->row_count * output_count) * sizeof(float));
    memcpy(trainer->booster.intercepts, run->booster.intercepts,
           (size_t)output_count * sizeof(double));
    for (int32_t round = run->round_count - 1; round >= round_count; round--)
        undo_tree(problem, &run->round_trees[round], trainer->booster.raw);
    return round_count;
}

/* Sets the leaf values of each output to 0 in the rounds past its own early stopping. */
static void truncate_outputs(const rt_boost_path *path, int64_t output_count, int32_t round_count,
                             double pace, rt_forest_tree *trees)
{
    for (int64_t k = 0; k < output_count; k++) {
        rt_output_stop stop = path->output_stops[k];
        for (int32_t round = (int32_t)ceil(stop.best.round_count / pace);
             stop.is_stopped && round < round_count; round++)
            for (int64_t leaf = 0; leaf <= trees[round].structure.split_count; leaf++)
                trees[round].values[leaf * output_count + k] = 0;
    }
}

/* A round count that the caller set covers the same part of the schedule as the selected one. */
static double get_pace(const rt_boost_plan *plan, int64_t number)
{
    return (double)rt_get_booster_config(plan->selected_configs, number).subsample_round_count /
           rt_get_booster_config(plan->metadata.configs, number).subsample_round_count;
}

rt_round_params rt_get_planned_round_params(const rt_boost_plan *plan, int64_t number,
                                            int32_t round)
{
    const rt_boost_path *path =
        plan->paths[rt_get_booster_config(plan->metadata.configs, number).has_init_model];
    double pace = get_pace(plan, number);
    return rt_get_round_params(plan->problem, round, pace,
                               path->evidence[(int32_t)fmax((round + 1) * pace - 1, 0)]);
}

void rt_train_booster(rt_booster_trainer *trainer, const rtree_forest *forest, int64_t number,
                      rt_arena *arena, rt_forest_tree *trees)
{
    const rt_boost_plan *plan = trainer->plan;
    rt_booster_config config = rt_get_booster_config(plan->metadata.configs, number);
    const rt_boost_path *path = plan->paths[config.has_init_model];
    rt_booster *booster = &trainer->booster;
    booster->number = number;
    booster->subsample = trainer->subsample;
    booster->unit_count = rt_draw_paired_subsample(&forest->sampling, number, trainer->subsample,
                                                   trainer->scratch_set);
    int32_t round = 0;
    if (plan->block_runs)
        round = resume_run(
            trainer, forest, &plan->block_runs[number],
            (rt_booster_config){config.has_init_model, config.round_count, config.round_count},
            arena, trees);
    else if (plan->keeps_runs && number < path->run_count)
        round = resume_run(trainer, forest, &path->runs[number], config, arena, trees);
    else
        rt_booster_initialize(trainer->workspace, booster, config.has_init_model, arena,
                              trees + forest->boosting.round_count);
    for (; round < config.round_count && !arena->failed; round++) {
        if (round == config.subsample_round_count) {
            booster->subsample = trainer->all_units;
            booster->unit_count = forest->sampling.unit_count;
        }
        rt_round_params params = rt_get_planned_round_params(plan, number, round);
        trees[round] = rt_booster_add_tree(trainer->workspace, booster, round, &params, arena);
    }
    if (!arena->failed)
        truncate_outputs(path, plan->problem->objective->output_count, config.round_count,
                         get_pace(plan, number), trees);
}
