/* Each update of the backfitting needs one reduction. Most features of a wide table have no effect,
 * and their updates change nothing, so one reduction carries the sums of a window of features. The
 * window doubles until an update changes a model, which outdates the rest of its sums. */
#include "boost/block_init_model.h"

#include <string.h>

static constexpr int32_t MAX_WINDOW_SIZE = 64;
/* The term before feature 0 is the intercept, which has one cell. */
static constexpr int32_t INTERCEPT_TERM = -1;

/* The sums of one model, term and output. */
typedef struct term_sums {
    double row_count, design_effect;
    rt_cell_sums cells[];
} term_sums;

typedef struct backfit_worker {
    rt_init_model model; /* for its row buffers */
    int32_t *rows;
} backfit_worker;

typedef struct backfit_job {
    const rt_boost_problem *problem;
    rt_execution execution;
    int worker_count;
    backfit_worker *workers;
    rt_block_model **models; /* those that have not converged */
    bool *is_changed;        /* by model: by the last update */
    int32_t model_count;
    int32_t first_term, end_term, term; /* the window, and the term that is being updated */
    double *sums;                       /* by model, term and output */
} backfit_job;

static const rt_binned_feature *get_term_feature(const rt_boost_problem *problem, int32_t term)
{
    return &problem->bins.features[problem->init_features[term].feature];
}

static int64_t count_term_cells(const rt_boost_problem *problem, int32_t term)
{
    return term == INTERCEPT_TERM ? 1 : rt_count_feature_cells(get_term_feature(problem, term));
}

/* Returns the number of doubles in one term_sums. */
static int64_t count_term_values(const rt_boost_problem *problem, int32_t term)
{
    static_assert(sizeof(term_sums) == 2 * sizeof(double) &&
                  sizeof(rt_cell_sums) == 3 * sizeof(double));
    return 2 + 3 * count_term_cells(problem, term);
}

/* Returns the number of doubles of one model's terms from job->first_term up to end_term. */
static int64_t count_model_values(const backfit_job *job, int32_t end_term)
{
    int64_t count = 0;
    for (int32_t term = job->first_term; term < end_term; term++)
        count += count_term_values(job->problem, term);
    return count * job->problem->objective->output_count;
}

static term_sums *get_term_sums(const backfit_job *job, int64_t model_index, int32_t term,
                                int64_t output)
{
    return (term_sums *)(job->sums + model_index * count_model_values(job, job->end_term) +
                         count_model_values(job, term) +
                         output * count_term_values(job->problem, term));
}

static rtree_status sum_window(void *context, int worker_index, int64_t model_index)
{
    const backfit_job *job = context;
    const rt_boost_problem *problem = job->problem;
    const rt_block_model *source = job->models[model_index];
    backfit_worker *worker = &job->workers[worker_index];
    rt_objective_batch batch = {problem->sample->unit_rows, problem->sample->active_row_count,
                                source->raw};
    if (source->subsample) {
        batch.rows = worker->rows;
        batch.row_count = rt_list_rows(problem->sample, source->subsample, nullptr, worker->rows);
    }
    rt_init_model_linearize(&worker->model, batch);
    for (int32_t term = job->first_term; term < job->end_term; term++) {
        if (term != INTERCEPT_TERM)
            rt_init_model_select_feature(&worker->model, term);
        for (int64_t k = 0; k < problem->objective->output_count; k++) {
            term_sums *sums = get_term_sums(job, model_index, term, k);
            if (term == INTERCEPT_TERM) {
                sums->cells[0] = rt_init_model_sum_rows(&worker->model, k);
                continue;
            }
            rt_feature_sums local = rt_init_model_sum_cells(&worker->model, term, k);
            sums->row_count = (double)local.row_count;
            sums->design_effect = local.design_effect * sums->row_count;
            memcpy(sums->cells, local.cells,
                   (size_t)count_term_cells(problem, term) * sizeof *local.cells);
        }
    }
    return RTREE_OK;
}

static void apply_step(const rt_boost_problem *problem, int32_t term, rt_backfit_step step,
                       float *restrict raw)
{
    int64_t stride = problem->objective->output_count, row_count = problem->bins.row_count;
    const rt_binned_feature *feature = step.changes ? get_term_feature(problem, term) : nullptr;
    if (!feature)
        for (int64_t row = 0; step.shift != 0 && row < row_count; row++)
            raw[row * stride] += step.shift;
    else if (feature->row_codes)
        for (int64_t row = 0; row < row_count; row++)
            raw[row * stride] += step.changes[feature->row_codes[row]] + step.shift;
    else
        for (int64_t row = 0; row < row_count; row++)
            raw[row * stride] += step.changes[feature->row_bins[row]] + step.shift;
}

static rtree_status update_term(void *context, int worker_index, int64_t model_index)
{
    (void)worker_index;
    const backfit_job *job = context;
    rt_block_model *target = job->models[model_index];
    job->is_changed[model_index] = false;
    for (int64_t k = 0; k < job->problem->objective->output_count; k++) {
        term_sums *sums = get_term_sums(job, model_index, job->term, k);
        rt_backfit_step step =
            job->term == INTERCEPT_TERM
                ? rt_init_model_update_intercept(&target->model, k, sums->cells[0])
                : rt_init_model_update_effects(
                      &target->model, job->term, k,
                      (rt_feature_sums){sums->cells, (int64_t)sums->row_count,
                                        sums->design_effect / sums->row_count});
        apply_step(job->problem, job->term, step, target->raw + k);
        target->change += step.squared_size;
        job->is_changed[model_index] |= step.squared_size > 0;
    }
    return RTREE_OK;
}

static rtree_status run_model_tasks(backfit_job *job, rt_task_fn task, rtree_error *err)
{
    return rt_parallel_for(job->execution, "choosing",
                           (int)rt_min(job->worker_count, job->model_count), job->model_count, task,
                           job, err);
}

/* Updates the terms of the window up to the first that changes a model, and leaves job->term after
 * that one. */
static rtree_status update_window(backfit_job *job, rt_arena *arena, bool *is_changed,
                                  rtree_error *err)
{
    int64_t value_count = job->model_count * count_model_values(job, job->end_term);
    job->sums = RT_NEW_ZERO(arena, double, value_count);
    if (!job->sums)
        return rt_set_out_of_memory(err);
    RT_TRY(run_model_tasks(job, sum_window, err));
    RT_TRY(rt_collective_sum(job->problem->collective, job->sums, value_count, err));
    for (job->term = job->first_term; job->term < job->end_term && !*is_changed; job->term++) {
        RT_TRY(run_model_tasks(job, update_term, err));
        for (int32_t i = 0; i < job->model_count; i++)
            *is_changed |= job->is_changed[i];
    }
    return RTREE_OK;
}

static rtree_status run_sweep(backfit_job *job, int32_t feature_count, rtree_error *err)
{
    int32_t window_size = 1;
    for (job->first_term = INTERCEPT_TERM; job->first_term < feature_count;
         job->first_term = job->term) {
        job->end_term = (int32_t)rt_min(job->first_term + window_size, feature_count);
        rt_arena arena = {};
        bool is_changed = false;
        rtree_status status = update_window(job, &arena, &is_changed, err);
        rt_arena_free(&arena);
        RT_TRY(status);
        window_size = is_changed ? 1 : (int32_t)rt_min(2 * (int64_t)window_size, MAX_WINDOW_SIZE);
    }
    return RTREE_OK;
}

static rtree_status run_sweeps(backfit_job *job, int32_t feature_count, rtree_error *err)
{
    for (int sweep = 0; sweep < RT_MAX_BACKFIT_SWEEPS && job->model_count > 0; sweep++) {
        for (int32_t i = 0; i < job->model_count; i++)
            job->models[i]->change = 0;
        RT_TRY(run_sweep(job, feature_count, err));
        int32_t active_count = 0;
        for (int32_t i = 0; i < job->model_count; i++)
            if (job->models[i]->change > (double)job->problem->objective->output_count)
                job->models[active_count++] = job->models[i];
        job->model_count = active_count;
    }
    return RTREE_OK;
}

rtree_status rt_fit_block_models(rt_block_model *models, int32_t model_count, bool uses_features,
                                 rt_execution execution, rtree_error *err)
{
    const rt_boost_problem *problem = models[0].model.problem;
    int64_t row_count = problem->sample->active_row_count;
    int worker_count =
        rt_choose_worker_count(execution, model_count, 4.0 * model_count * (double)row_count);
    rt_arena arena = {};
    backfit_job job = {.problem = problem,
                       .execution = execution,
                       .worker_count = worker_count,
                       .workers = RT_NEW(&arena, backfit_worker, worker_count),
                       .models = RT_NEW(&arena, rt_block_model *, model_count),
                       .is_changed = RT_NEW(&arena, bool, model_count),
                       .model_count = model_count};
    for (int i = 0; i < worker_count && !arena.failed; i++)
        job.workers[i] = (backfit_worker){rt_init_model_create(problem, row_count, &arena),
                                          RT_NEW(&arena, int32_t, row_count + 1)};
    for (int32_t i = 0; i < model_count && !arena.failed; i++) {
        job.models[i] = &models[i];
        rt_init_model_reset(&models[i].model);
        rt_init_model_predict(&models[i].model, models[i].raw);
    }
    rtree_status status =
        arena.failed ? rt_set_out_of_memory(err)
                     : run_sweeps(&job, uses_features ? problem->init_feature_count : 0, err);
    rt_arena_free(&arena);
    return status;
}

rtree_status rt_screen_block_features(const rt_boost_problem *problem, rt_execution execution,
                                      float *raw, rtree_error *err)
{
    rt_arena arena = {};
    rt_block_model whole = {.model = rt_init_model_create(problem, 0, &arena)};
    whole.raw = raw;
    rtree_status status = arena.failed ? rt_set_out_of_memory(err)
                                       : rt_fit_block_models(&whole, 1, true, execution, err);
    for (int32_t index = 0; status == RTREE_OK && index < problem->init_feature_count; index++)
        problem->additive_probabilities[problem->init_features[index].feature] =
            whole.model.probabilities[index];
    rt_arena_free(&arena);
    return status;
}
