#include "boost/projection.h"

#include "base/memory_meter.h"

/* Returns `problem` with the full fit's row count, which it stores in `sample`. The result is valid
 * only for the functions of the schedule. */
static rt_boost_problem scale_problem(const rt_boost_problem *problem, rt_sample *sample)
{
    rt_boost_problem full = *problem;
    *sample = *problem->sample;
    sample->active_row_count = llround((double)sample->active_row_count * rt_get_trial_row_ratio());
    full.sample = sample;
    return full;
}

/* The selected round count grows about as the square root of the row count, up to its limit. */
static double project_round_growth(const rt_boost_problem *full, double round_count)
{
    double max_growth = rt_get_max_round_count(full) / fmax(round_count, 1);
    return fmax(fmin(sqrt(rt_get_trial_row_ratio()), max_growth), 1);
}

static double count_tree_bytes(const rt_forest_tree *trees, int64_t tree_count,
                               int64_t output_count)
{
    int64_t bytes = 0;
    for (int64_t i = 0; i < tree_count; i++) {
        const rt_tree_structure *structure = &trees[i].structure;
        if (trees[i].values)
            bytes += RT_ARENA_BLOCK_OVERHEAD * (2 + (structure->level_count > 0)) +
                     structure->split_count * (int64_t)sizeof(rt_split) +
                     structure->level_count * (int64_t)sizeof(int32_t) +
                     (structure->split_count + 1) * output_count * (int64_t)sizeof(double);
    }
    return (double)bytes;
}

/* Returns the size of a run's raw values and tree records. */
static double count_run_bytes(const rt_boost_problem *problem, double row_count)
{
    return row_count * (double)problem->objective->output_count * sizeof(float) +
           (double)rt_get_max_round_count(problem) * sizeof(rt_forest_tree);
}

void rt_project_early_stopping(const rt_boost_plan *plan, int64_t previous_peak, rt_arena *arena)
{
    if (!rt_get_memory_meter())
        return;
    const rt_boost_problem *problem = plan->problem;
    rt_sample sample;
    rt_boost_problem full = scale_problem(problem, &sample);
    int64_t output_count = problem->objective->output_count;
    double row_count = (double)problem->sample->row_count, trial_bytes = 0, full_bytes = 0;
    double full_run_count = rt_count_lockstep_boosters(sample.active_row_count * output_count);
    int path_count = 0;
    for (int index = 0; index < 2; index++) {
        const rt_boost_path *path = plan->paths[index];
        if (!path)
            continue;
        double round_bytes = 0, init_bytes = 0;
        for (const rt_booster_run *run = path->runs; run < path->runs + path->run_count; run++) {
            round_bytes += count_tree_bytes(run->round_trees, run->round_count, output_count);
            init_bytes +=
                count_tree_bytes(run->init_trees, rt_count_init_trees(problem), output_count);
        }
        round_bytes /= path->run_count;
        init_bytes /= path->run_count;
        /* Of a run's rounds, only those up to the least loss depend on the signal. */
        double round_count = fmax(path->runs[0].round_count, 1);
        double growth = 1 + (project_round_growth(&full, round_count) - 1) *
                                path->best_round_count / round_count;
        trial_bytes +=
            path->run_count * (count_run_bytes(problem, row_count) + init_bytes + round_bytes);
        full_bytes +=
            full_run_count * (count_run_bytes(&full, row_count * rt_get_trial_row_ratio()) +
                              init_bytes + round_bytes * growth);
        path_count++;
    }
    if (path_count > 0 && sample.active_row_count > RT_MAX_ROWS_FOR_TWO_PATHS)
        full_bytes /= path_count;
    rt_end_projection(previous_peak, arena, trial_bytes, full_bytes);
}

rt_plan_projection rt_project_plan(const rt_boost_plan *plan, bool selects_rounds)
{
    rt_sample sample;
    rt_boost_problem full = scale_problem(plan->problem, &sample);
    double round_count = 0;
    for (int index = 0; index < RT_BOOSTER_CONFIG_COUNT; index++)
        round_count += (double)plan->metadata.configs[index].round_count / RT_BOOSTER_CONFIG_COUNT;
    double growth = selects_rounds ? project_round_growth(&full, round_count) : 1;
    return (rt_plan_projection){
        growth, rt_choose_booster_count(&full, growth * round_count),
        rt_count_lockstep_boosters(sample.active_row_count * full.objective->output_count)};
}
