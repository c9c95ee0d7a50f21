#include "train/random_forest.h"

#include <string.h>

#include "train/driver.h"
#include "train/model.h"
#include "tree/batch_traversal.h"

static constexpr int MOMENT_BATCH_SIZE = 128;

struct tree_workspace {
    rt_tree_builder *tree_builder;
    const rt_traversal_kernels *traversal;
    rt_branch_filter *filter; /* or nullptr */
    uint8_t *estimating;      /* by row, for regular leaves */
    int32_t *leaf_indices;    /* by estimation row */
    int32_t *counts, *new_leaf, *scratch;
    uint8_t *prune_actions;
    double *moments;
};

struct random_forest_job {
    const rt_train_context *context;
    const int32_t *positions; /* by row: its position in the score's order */
};

static void *create_tree_workspace(const void *state, rt_arena *arena)
{
    const rt_train_context *context = ((const struct random_forest_job *)state)->context;
    struct tree_workspace *worker = RT_NEW(arena, struct tree_workspace, 1);
    if (!worker)
        return nullptr;
    const rt_sampling *sampling = &context->forest->sampling;
    bool uses_estimation_rows = context->tree_params.regular_leaf > 0 && sampling->honest;
    int64_t capacity =
        rt_get_max_row_count(&context->sample, uses_estimation_rows ? sampling->subsample_size
                                                                    : sampling->splitting_size);
    int64_t leaf_count = capacity + 1;
    *worker = (struct tree_workspace){
        .tree_builder = rt_tree_builder_create(context->ranks, &context->score,
                                               &context->tree_params, capacity, arena),
        .traversal = rt_choose_traversal_kernels(),
        .estimating =
            uses_estimation_rows ? RT_NEW_ZERO(arena, uint8_t, context->sample.row_count) : nullptr,
        .leaf_indices = RT_NEW(arena, int32_t,
                               rt_get_max_row_count(&context->sample, sampling->subsample_size)),
        .counts = RT_NEW(arena, int32_t, leaf_count),
        .new_leaf = RT_NEW(arena, int32_t, leaf_count),
        .scratch = RT_NEW(arena, int32_t, 3 * leaf_count),
        .prune_actions = RT_NEW(arena, uint8_t, leaf_count),
        .moments = RT_NEW(arena, double, MOMENT_BATCH_SIZE * context->score.moment_count),
    };
    /* With max_leaves, whether a node is split depends on the other branches. */
    if (context->surrogate_queries && context->tree_params.max_leaves == 0)
        worker->filter = rt_branch_filter_create(&context->ranks->features,
                                                 context->surrogate_queries, capacity, arena);
    if (context->is_surrogate && worker->tree_builder)
        rt_tree_builder_isolate_branches(worker->tree_builder, worker->filter);
    return worker;
}

[[nodiscard]] static rtree_status build_splits(const rt_train_context *context,
                                               struct tree_workspace *worker,
                                               const rt_estimator_task *task, rt_built_tree *built)
{
    rt_draw *draw = task->draw;
    if (worker->estimating) {
        /* regular_leaf counts estimation rows, so the tree builder reads their features too. */
        memset(worker->estimating, 0, (size_t)context->sample.row_count);
        for (int64_t i = 0; i < draw->estimation_count; i++)
            worker->estimating[draw->estimation_rows[i]] = 1;
        draw->splitting_count = rt_list_rows(&context->sample, draw->subsample_set,
                                             context->score.sorted_rows, draw->splitting_rows);
    }
    if (worker->filter)
        rt_branch_filter_begin_tree(worker->filter, draw->estimation_rows, draw->estimation_count);
    RT_TRY(rt_build_tree(
        worker->tree_builder, draw->splitting_rows, draw->splitting_count, worker->estimating,
        rt_random_create_stream(context->forest->sampling.seed, "splits", task->number), nullptr,
        built));
    if (worker->filter)
        draw->estimation_count = rt_branch_filter_end_tree(worker->filter);
    return RTREE_OK;
}

/* Copies `built` into the task's arena without its empty leaves: a split with an empty child is
 * replaced by its other child. Renumbers leaf_indices to match. */
static void prune_empty_leaves(struct tree_workspace *worker, const rt_estimator_task *task,
                               const rt_tree_structure *built, rt_tree_structure *pruned)
{
    int32_t *leaf_has_rows = worker->counts, *split_has_rows = worker->scratch;
    int64_t row_count = task->draw->estimation_count, split_count = 0;
    memset(leaf_has_rows, 0, ((size_t)built->split_count + 1) * sizeof *leaf_has_rows);
    for (int64_t i = 0; i < row_count; i++)
        leaf_has_rows[worker->leaf_indices[i]] = 1;
    for (int32_t i = built->split_count - 1; i >= 0; i--) {
        const int32_t *child = built->splits[i].child;
        int32_t left = *(child[0] < 0 ? &leaf_has_rows[~child[0]] : &split_has_rows[child[0]]);
        int32_t right = *(child[1] < 0 ? &leaf_has_rows[~child[1]] : &split_has_rows[child[1]]);
        split_has_rows[i] = left | right;
        worker->prune_actions[i] = left & right ? RT_PRUNE_KEEP : RT_PRUNE_KEEP_LEFT + right;
        split_count += left & right;
    }
    pruned->splits = RT_NEW(task->tree_arena, rt_split, split_count);
    pruned->levels =
        built->level_count > 0 ? RT_NEW(task->tree_arena, int32_t, built->level_count) : nullptr;
    if (task->tree_arena->failed)
        return;
    rt_tree_structure_prune(built, worker->prune_actions, pruned, worker->new_leaf, nullptr,
                            worker->scratch);
    for (int64_t i = 0; i < row_count; i++)
        worker->leaf_indices[i] = worker->new_leaf[worker->leaf_indices[i]];
}

static void average_moments(const rt_train_context *context, struct tree_workspace *worker,
                            const rt_estimator_task *task, int64_t leaf_count, double *values)
{
    const rt_score *score = &context->score;
    int64_t moments = score->moment_count, width = context->forest->leaf_width,
            row_count = task->draw->estimation_count;
    int32_t *counts = memset(worker->counts, 0, (size_t)leaf_count * sizeof *counts);
    for (int64_t first = 0; first < row_count; first += MOMENT_BATCH_SIZE) {
        const int32_t *row = task->draw->estimation_rows + first,
                      *leaf = worker->leaf_indices + first;
        int64_t count = rt_min(MOMENT_BATCH_SIZE, row_count - first);
        score->type->compute_row_moments(score, row, count, worker->moments);
        for (int64_t m = 0; m < moments; m++)
            for (int64_t i = 0; i < count; i++)
                values[leaf[i] * width + m] +=
                    rt_get_weight(score->weight, row[i]) * worker->moments[i * moments + m];
        for (int64_t i = 0; score->weight && i < count; i++)
            values[leaf[i] * width + moments] += score->weight[row[i]];
        for (int64_t i = 0; i < count; i++)
            counts[leaf[i]]++;
    }
    for (int64_t m = 0; m < width; m++)
        for (int64_t leaf = 0; leaf < leaf_count; leaf++)
            values[leaf * width + m] /= counts[leaf];
}

[[nodiscard]] static rtree_status train_tree(const void *state, void *workspace,
                                             const rt_estimator_task *task)
{
    const struct random_forest_job *job = state;
    const rt_train_context *context = job->context;
    const rtree_forest *forest = context->forest;
    struct tree_workspace *worker = workspace;
    const rt_draw *draw = task->draw;
    rt_built_tree built;
    RT_TRY(build_splits(context, worker, task, &built));
    worker->traversal->find_leaves(&built.structure, &context->ranks->features,
                                   draw->estimation_rows, draw->estimation_count,
                                   worker->leaf_indices);

    rt_forest_tree tree = {};
    prune_empty_leaves(worker, task, &built.structure, &tree.structure);
    int64_t leaf_count = tree.structure.split_count + 1;
    if (forest->leaf_width > 0) {
        tree.values = RT_NEW_ZERO(task->tree_arena, double, leaf_count * forest->leaf_width);
    } else {
        tree.leaf_offsets = RT_NEW(task->tree_arena, int32_t, leaf_count + 1);
        tree.leaf_rows = RT_NEW(task->tree_arena, int32_t, draw->estimation_count);
    }
    if (task->tree_arena->failed)
        return RTREE_OUT_OF_MEMORY;
    if (forest->leaf_width > 0)
        average_moments(context, worker, task, leaf_count, tree.values);
    else
        rt_group_rows_by_leaf(draw->estimation_rows, worker->leaf_indices, draw->estimation_count,
                              leaf_count, job->positions, tree.leaf_offsets, tree.leaf_rows);
    task->trees[0] = tree;
    return RTREE_OK;
}

rtree_status rt_train_random_forest(const rt_train_context *context, rtree_error *err)
{
    RT_TRY(rt_init_forest_metadata(context, RT_ENSEMBLE_RANDOM_FOREST, err));
    const int32_t *order = context->score.sorted_rows;
    rt_arena arena = {};
    int32_t *positions = order ? RT_NEW(&arena, int32_t, context->sample.row_count) : nullptr;
    for (int32_t i = 0; positions && i < context->sample.row_count; i++)
        positions[order[i]] = i;
    struct random_forest_job job = {context, positions};
    rt_trainer trainer = {.state = &job,
                          .row_order = order,
                          .nanoseconds_per_row = 10 + fmin((double)context->ranks->feature_count,
                                                           2 * context->tree_params.mtry),
                          .create_workspace = create_tree_workspace,
                          .train_estimator = train_tree};
    rtree_status status =
        arena.failed ? rt_set_out_of_memory(err) : rt_train_estimators(context, &trainer, err);
    context->forest->usage.worker += arena.bytes;
    rt_arena_free(&arena);
    return status;
}
