#include "boost/early_stopping.h"

#include <string.h>

#include "boost/block_runs.h"

/* The relevance of the features is updated during this many rounds. */
static constexpr int32_t RELEVANCE_ROUND_COUNT = 24;
/* With more rows x outputs, the lockstep starts with only RT_MIN_BOOSTER_COUNT boosters. */
static constexpr int64_t MAX_SMALL_CELL_COUNT = 10000;
/* An output stops early if the remaining rounds raise its loss by this many dispersions. */
static constexpr double MIN_OUTPUT_STOP_GAIN = 1;

typedef struct lockstep_state {
    const rt_lockstep *lockstep;
    rt_boost_path *path;
    rt_arena *arena;
    rt_arena *run_arenas; /* by run */
    int32_t active_count; /* the runs that are still growing */
    int32_t round_count;  /* that they have, or are being extended to */
    float *oob_raw;
    double loss_offset;
} lockstep_state;

/* Returns the probability that a feature matters, from its out-of-bag gain in dispersions.
 * Irrelevant features seldom gain more than 10. */
static double compute_relevance(double gain)
{
    double ratio = fmax(gain, 0) / 14, odds = ratio * ratio * ratio;
    return 1 - 1 / (1 + odds);
}

/* Keeps the rounding errors of the data from changing the model. */
static double round_to_sixteenths(double probability)
{
    return round(16 * probability) / 16;
}

/* Sets the evidence of all the rounds that are still to run. */
static rtree_status update_evidence(lockstep_state *state, double dispersion, rtree_error *err)
{
    const rt_boost_problem *problem = state->lockstep->problem;
    rt_boost_path *path = state->path;
    float *relevances = RT_NEW(state->arena, float, problem->bins.feature_count);
    if (!relevances)
        return rt_set_out_of_memory(err);
    double oob_share = state->lockstep->oob_share;
    /* What the initial model has fitted is less likely to be left for the trees. */
    double additive_weight = path->has_init_model ? 0.75 : 1, max_probability = 0;
    for (int64_t j = 0; j < problem->bins.feature_count; j++) {
        double gain = 0, additive_probability = problem->additive_probabilities[j];
        for (int32_t index = 0; index < state->active_count; index++)
            gain += path->runs[index].booster.feature_gains[j];
        double relevance = compute_relevance(gain / state->active_count / oob_share / dispersion);
        relevances[j] =
            (float)round_to_sixteenths(fmax(relevance, additive_weight * additive_probability));
        max_probability =
            fmax(max_probability, round_to_sixteenths(fmax(relevance, additive_probability)));
    }
    for (int32_t round = state->round_count; round < RT_MAX_ROUNDS; round++)
        path->evidence[round] = (rt_feature_evidence){relevances, 1 - max_probability};
    for (int32_t index = 0; state->round_count >= RELEVANCE_ROUND_COUNT && index < path->run_count;
         index++)
        path->runs[index].booster.feature_gains = nullptr;
    return RTREE_OK;
}

static rtree_status start_run(void *context, int worker, int64_t index)
{
    const lockstep_state *state = context;
    const rt_lockstep *lockstep = state->lockstep;
    const rt_boost_problem *problem = lockstep->problem;
    rt_booster_run *run = &state->path->runs[index];
    rt_arena *arena = &state->run_arenas[index];
    int64_t word_count = rt_bitset_word_count(problem->sample->unit_count);
    uint64_t *sets = RT_NEW(arena, uint64_t, 2 * word_count);
    run->booster = rt_booster_create(problem, arena);
    run->booster.feature_gains = RT_NEW_ZERO(arena, double, problem->bins.feature_count);
    run->init_trees = RT_NEW_ZERO(arena, rt_forest_tree, rt_count_init_trees(problem));
    run->round_trees = RT_NEW(arena, rt_forest_tree, rt_get_max_round_count(problem));
    if (arena->failed)
        return RTREE_OUT_OF_MEMORY;
    run->booster.number = index;
    run->booster.subsample = sets;
    run->booster.unit_count =
        rt_draw_paired_subsample(&lockstep->sampling, index, sets, sets + word_count);
    if (!problem->collective)
        rt_booster_initialize(lockstep->workspaces[worker], &run->booster,
                              state->path->has_init_model, arena, run->init_trees);
    return arena->failed ? RTREE_OUT_OF_MEMORY : RTREE_OK;
}

static rtree_status extend_run(void *context, int worker, int64_t index)
{
    const lockstep_state *state = context;
    rt_booster_run *run = &state->path->runs[index];
    rt_arena *arena = &state->run_arenas[index];
    for (; run->round_count < state->round_count && !arena->failed; run->round_count++) {
        rt_round_params params = rt_get_round_params(state->lockstep->problem, run->round_count, 1,
                                                     state->path->evidence[run->round_count]);
        run->round_trees[run->round_count] = rt_booster_add_tree(
            state->lockstep->workspaces[worker], &run->booster, run->round_count, &params, arena);
    }
    return arena->failed ? RTREE_OUT_OF_MEMORY : RTREE_OK;
}

static rtree_status run_lockstep_tasks(lockstep_state *state, rt_task_fn task, rtree_error *err)
{
    return rt_parallel_for(state->lockstep->execution, "choosing", state->lockstep->worker_count,
                           state->active_count, task, state, err);
}

static rtree_status start_runs(lockstep_state *state, rtree_error *err)
{
    const rt_lockstep *lockstep = state->lockstep;
    RT_TRY(run_lockstep_tasks(state, start_run, err));
    if (!lockstep->problem->collective)
        return RTREE_OK;
    rt_run_batch batch = {lockstep->problem, lockstep->execution, state->active_count,
                          state->path->runs, state->run_arenas};
    return rt_initialize_block_runs(&batch, state->path->has_init_model, err);
}

/* Extends the active runs to state->round_count rounds. */
static rtree_status extend_runs(lockstep_state *state, rtree_error *err)
{
    const rt_lockstep *lockstep = state->lockstep;
    if (!lockstep->problem->collective)
        return run_lockstep_tasks(state, extend_run, err);
    rt_run_batch batch = {lockstep->problem, lockstep->execution, state->active_count,
                          state->path->runs, state->run_arenas};
    for (int32_t round = batch.runs[0].round_count; round < state->round_count; round++) {
        rt_round_params params[RT_MAX_BATCH_RUNS];
        for (int32_t index = 0; index < batch.run_count; index++)
            params[index] =
                rt_get_round_params(batch.problem, round, 1, state->path->evidence[round]);
        RT_TRY(
            rt_add_block_round(&batch, params, lockstep->workspaces, lockstep->worker_count, err));
    }
    return RTREE_OK;
}

/* Evaluates the active runs. The loss is the one that the final number of boosters would have: the
 * Monte Carlo variance of the few that are out of bag would otherwise count against every further
 * round. */
static rtree_status evaluate_runs(const lockstep_state *state, rt_oob_loss *loss, rtree_error *err)
{
    const rt_booster *boosters[2 * RT_MIN_BOOSTER_COUNT];
    for (int32_t index = 0; index < state->active_count; index++)
        boosters[index] = &state->path->runs[index].booster;
    RT_TRY(rt_evaluate_out_of_bag(state->lockstep->evaluator, boosters, state->active_count,
                                  state->oob_raw, loss, err));
    int64_t final_count = rt_choose_booster_count(state->lockstep->problem, state->round_count);
    loss->loss += loss->spread / (double)(2 * final_count) - loss->mean_spread + state->loss_offset;
    return RTREE_OK;
}

/* Tracks the least loss of each output, and compares it with its loss at the path's best point. */
static void update_output_stops(const lockstep_state *state, double dispersion)
{
    for (int64_t k = 0; k < state->lockstep->problem->objective->output_count; k++) {
        rt_output_stop *stop = &state->path->output_stops[k];
        double loss = rt_get_output_loss(state->lockstep->evaluator, k);
        if (state->round_count <= RT_MIN_ROUND_COUNT || loss < stop->best.loss) {
            stop->best = (rt_loss_point){state->round_count, loss};
            stop->is_stopped = false;
        } else if (state->path->best_round_count == state->round_count)
            stop->is_stopped = loss > stop->best.loss + MIN_OUTPUT_STOP_GAIN * dispersion;
    }
}

/* Appends the current loss to the curve, and updates what depends on it. */
static rtree_status record_loss(lockstep_state *state, rtree_error *err)
{
    rt_boost_path *path = state->path;
    rt_oob_loss loss;
    RT_TRY(evaluate_runs(state, &loss, err));
    path->curve[path->point_count] = (rt_loss_point){state->round_count, loss.loss};
    if (path->point_count == 0 || loss.loss < path->best_loss.loss) {
        path->best_round_count = state->round_count;
        path->best_loss = loss;
        float *previous = path->oob_raw;
        path->oob_raw = state->oob_raw;
        state->oob_raw = previous;
    }
    path->point_count++;
    if (rt_has_output_losses(state->lockstep->problem))
        update_output_stops(state, loss.dispersion);
    return path->runs[0].booster.feature_gains ? update_evidence(state, loss.dispersion, err)
                                               : RTREE_OK;
}

/* A path stops a quarter past its least loss. It also stops once it has had twice the rounds of
 * `rival` and is still far behind it. */
static bool should_continue(const lockstep_state *state, const rt_boost_path *rival)
{
    const rt_boost_path *path = state->path;
    if (rival && state->round_count > 2 * rival->best_round_count + 8 &&
        path->best_loss.loss > rival->best_loss.loss + 10 * rival->best_loss.dispersion)
        return false;
    return state->round_count < rt_get_max_round_count(state->lockstep->problem) &&
           state->round_count < 1.25 * path->best_round_count + 5;
}

static rtree_status trace_loss_curve(lockstep_state *state, const rt_boost_path *rival,
                                     rtree_error *err)
{
    const rt_boost_problem *problem = state->lockstep->problem;
    RT_TRY(start_runs(state, err));
    RT_TRY(record_loss(state, err));
    while (should_continue(state, rival)) {
        /* Longer boosters need fewer of them. loss_offset joins the curves of the two counts. */
        if (state->active_count > rt_choose_booster_count(problem, 1.5 * state->round_count)) {
            rt_oob_loss loss;
            state->active_count /= 2;
            RT_TRY(evaluate_runs(state, &loss, err));
            state->loss_offset += state->path->curve[state->path->point_count - 1].loss - loss.loss;
        }
        state->round_count = (int32_t)rt_min(state->round_count + 1 + state->round_count / 8,
                                             rt_get_max_round_count(problem));
        RT_TRY(extend_runs(state, err));
        RT_TRY(record_loss(state, err));
    }
    return RTREE_OK;
}

int32_t rt_count_lockstep_boosters(int64_t cell_count)
{
    return RT_MIN_BOOSTER_COUNT * (cell_count <= MAX_SMALL_CELL_COUNT ? 2 : 1);
}

rtree_status rt_lockstep_init(rt_lockstep *lockstep, const rt_boost_problem *problem,
                              const rt_sampling *sampling, rt_execution execution, rt_arena *arena,
                              rtree_error *err)
{
    const rt_sample *sample = problem->sample;
    int32_t booster_count = rt_count_lockstep_boosters(rt_count_problem_rows(problem) *
                                                       problem->objective->output_count);
    int worker_count = rt_choose_worker_count(
        execution, booster_count, booster_count * (20.0 * (double)sample->active_row_count + 2e4));
    *lockstep = (rt_lockstep){
        .problem = problem,
        .sampling = *sampling,
        .execution = execution,
        .booster_count = booster_count,
        .worker_count = worker_count,
        .workspaces = RT_NEW(arena, rt_boost_workspace *, worker_count),
        .evaluator = rt_oob_evaluator_create(problem, worker_count, arena),
    };
    lockstep->sampling.group_size = 2;
    lockstep->sampling.subsample_size = rt_min(sampling->subsample_size, sample->unit_count / 2);
    for (int i = 0; i < worker_count && !arena->failed; i++)
        lockstep->workspaces[i] = rt_boost_workspace_create(problem, arena);
    lockstep->oob_share =
        1 - (double)lockstep->sampling.subsample_size / (double)sample->unit_count;
    return arena->failed ? rt_set_out_of_memory(err)
                         : rt_collective_average(problem->collective, &lockstep->oob_share, 1, err);
}

rtree_status rt_run_early_stopping(const rt_lockstep *lockstep, bool has_init_model,
                                   const rt_boost_path *rival, rt_arena *arena, rt_boost_path **out,
                                   rtree_error *err)
{
    const rt_boost_problem *problem = lockstep->problem;
    int64_t cell_count = problem->sample->row_count * problem->objective->output_count;
    rt_arena run_arenas[2 * RT_MIN_BOOSTER_COUNT] = {};
    lockstep_state state = {.lockstep = lockstep,
                            .path = RT_NEW_ZERO(arena, rt_boost_path, 1),
                            .arena = arena,
                            .run_arenas = run_arenas,
                            .active_count = lockstep->booster_count,
                            .oob_raw = RT_NEW_ZERO(arena, float, cell_count)};
    float *oob_raw = RT_NEW_ZERO(arena, float, cell_count);
    rt_output_stop *output_stops =
        RT_NEW_ZERO(arena, rt_output_stop, problem->objective->output_count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    *out = state.path;
    state.path->has_init_model = has_init_model;
    state.path->run_count = lockstep->booster_count;
    state.path->oob_raw = oob_raw;
    state.path->output_stops = output_stops;
    rtree_status status = trace_loss_curve(&state, rival, err);
    for (int32_t index = 0; index < lockstep->booster_count; index++)
        rt_arena_adopt(arena, &run_arenas[index]);
    return status;
}
