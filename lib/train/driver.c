#include "train/driver.h"

#include "base/memory_meter.h"
#include "base/parallel.h"

typedef struct train_worker {
    rt_arena tree_arena;
    rt_draw draw;
    void *workspace;
} train_worker;

typedef struct train_loop {
    const rt_train_context *context;
    const rt_trainer *trainer;
    train_worker *workers;
} train_loop;

rtree_status rt_get_group_range(const rt_forest_params *params, int64_t group_size,
                                int64_t *first_group, int64_t *group_count, rtree_error *err)
{
    int64_t range_start = params->range_start, range_length = params->range_length;
    if (range_start % group_size != 0)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "first_tree is %" PRId64
                            ", but must be a multiple of group_size (%" PRId64 ")",
                            range_start, group_size);
    if (range_length == 0 && range_start >= params->estimator_count)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "first_tree is %" PRId64 ", but the forest has %" PRId64 " trees",
                            range_start, params->estimator_count);
    *first_group = range_start / group_size;
    *group_count = ((range_length > 0 ? range_length : params->estimator_count - range_start) +
                    group_size - 1) /
                   group_size;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status allocate_estimators(const rt_train_context *context,
                                                      rtree_error *err)
{
    rtree_forest *forest = context->forest;
    int64_t first_group = 0;
    RT_TRY(rt_get_group_range(&context->params, forest->sampling.group_size, &first_group,
                              &forest->group_count, err));
    forest->group_numbers = RT_NEW(&forest->arena, int32_t, forest->group_count);
    forest->trees = RT_NEW_ZERO(&forest->arena, rt_forest_tree,
                                rt_forest_count_estimators(forest) * forest->trees_per_estimator);
    if (forest->arena.failed)
        return rt_set_out_of_memory(err);
    for (int64_t group = 0; group < forest->group_count; group++)
        forest->group_numbers[group] = (int32_t)(first_group + group);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status run_estimator_task(void *argument, int worker_index,
                                                     int64_t estimator_index)
{
    const train_loop *loop = argument;
    const rt_trainer *trainer = loop->trainer;
    const rtree_forest *forest = loop->context->forest;
    train_worker *worker = &loop->workers[worker_index];
    rt_estimator_task task = {.number = rt_forest_get_estimator_number(forest, estimator_index),
                              .draw = &worker->draw,
                              .trees =
                                  forest->trees + estimator_index * forest->trees_per_estimator,
                              .tree_arena = &worker->tree_arena};
    rt_draw_subsample(&forest->sampling, &loop->context->sample, trainer->row_order, task.number,
                      task.draw);
    return trainer->train_estimator(trainer->state, worker->workspace, &task);
}

rtree_status rt_train_estimators(const rt_train_context *context, const rt_trainer *trainer,
                                 rtree_error *err)
{
    RT_TRY(allocate_estimators(context, err));
    rtree_forest *forest = context->forest;
    rt_execution execution = context->params.execution;
    int64_t estimator_count = rt_forest_count_estimators(forest);
    int worker_count = rt_choose_worker_count(
        execution, estimator_count,
        (double)estimator_count * (double)context->sample.row_count * trainer->nanoseconds_per_row);
    rt_arena arena = {};
    train_loop loop = {context, trainer, RT_NEW_ZERO(&arena, train_worker, worker_count)};
    for (int i = 0; i < worker_count && !arena.failed; i++) {
        loop.workers[i].workspace = trainer->create_workspace(trainer->state, &arena);
        loop.workers[i].draw = rt_draw_create(&forest->sampling, &context->sample, &arena);
    }
    rtree_status status = arena.failed
                              ? rt_set_out_of_memory(err)
                              : rt_parallel_for(execution, "growing", worker_count, estimator_count,
                                                run_estimator_task, &loop, err);
    for (int i = 0; loop.workers && i < worker_count; i++) {
        forest->usage.trees += loop.workers[i].tree_arena.bytes;
        rt_arena_adopt(&forest->arena, &loop.workers[i].tree_arena);
    }
    forest->usage.worker = arena.bytes / worker_count;
    rt_record_worker_bytes(forest->usage.worker, estimator_count);
    rt_arena_free(&arena);
    return status;
}
