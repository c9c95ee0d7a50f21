/* Exporting the forest weights. */
#include "base/weights.h"

#include "base/parallel.h"
#include "estimators/forest/pipeline.h"
#include "forest/query.h"

/* A surrogate's weights describe a neighbourhood and give no standard errors, so it needs fewer
 * trees than a random forest's default. */
static constexpr int64_t DEFAULT_SURROGATE_TREE_COUNT = 500;

/* Rebuilds the row lists of leaves that store only values, by redrawing each tree's subsample and
 * traversing the tree. */
struct row_list_job {
    const rt_sample *sample;
    rt_feature_view features;
    rtree_forest *forest;
    struct row_list_workspace {
        rt_arena list_arena;
        rt_draw draw;
        int32_t *leaf_indices;
    } *workers;
};

[[nodiscard]] static rtree_status rebuild_tree_row_lists(void *context, int worker_index,
                                                         int64_t estimator)
{
    const struct row_list_job *job = context;
    struct row_list_workspace *worker = &job->workers[worker_index];
    const rt_draw *draw = &worker->draw;
    rt_forest_tree *tree = &job->forest->trees[estimator];
    int64_t leaf_count = tree->structure.split_count + 1;
    rt_draw_subsample(&job->forest->sampling, job->sample, nullptr,
                      rt_forest_get_estimator_number(job->forest, estimator), &worker->draw);
    rt_tree_find_leaves(&tree->structure, &job->features, draw->estimation_rows,
                        draw->estimation_count, worker->leaf_indices);
    tree->leaf_offsets = RT_NEW(&worker->list_arena, int32_t, leaf_count + 1);
    tree->leaf_rows = RT_NEW(&worker->list_arena, int32_t, draw->estimation_count);
    if (worker->list_arena.failed)
        return RTREE_OUT_OF_MEMORY;
    rt_group_rows_by_leaf(draw->estimation_rows, worker->leaf_indices, draw->estimation_count,
                          leaf_count, nullptr, tree->leaf_offsets, tree->leaf_rows);
    return RTREE_OK;
}

/* Converts a shallow copy of a random forest into one whose leaves store row lists, in `arena`. */
[[nodiscard]] static rtree_status rebuild_row_lists(rtree_forest *view, const rtree_data *data,
                                                    const rt_sample *sample,
                                                    const rtree_options *options, rt_arena *arena,
                                                    rtree_error *err)
{
    int64_t estimator_count = rt_forest_count_estimators(view);
    int worker_count =
        rt_choose_worker_count(rt_get_execution(options), estimator_count,
                               5.0 * (double)estimator_count * (double)sample->row_count);
    view->trees = RT_NEW_COPY(arena, rt_forest_tree, view->trees, estimator_count);
    view->score.weight = sample->weight;
    view->score.sorted_rows = nullptr;
    rtree_matrix x = rt_matrix_is_sparse(&data->x) ? data->x
                                                   : rt_matrix_wrap(rt_matrix_pack(&data->x, arena),
                                                                    data->x.rows, data->x.cols);
    struct row_list_job job = {sample, rt_feature_view_wrap_matrix(&x, true), view,
                               RT_NEW(arena, struct row_list_workspace, worker_count)};
    for (int i = 0; i < worker_count && !arena->failed; i++)
        job.workers[i] = (struct row_list_workspace){
            .draw = rt_draw_create(&view->sampling, sample, arena),
            .leaf_indices = RT_NEW(arena, int32_t, sample->active_row_count)};
    if (arena->failed)
        return rt_set_out_of_memory(err);
    rtree_status status = rt_parallel_for(rt_get_execution(options), "sampling", worker_count,
                                          estimator_count, rebuild_tree_row_lists, &job, err);
    for (int i = 0; i < worker_count; i++)
        rt_arena_adopt(arena, &job.workers[i].list_arena);
    return status;
}

[[nodiscard]] static rtree_status append_point_weights(void *builder, int worker,
                                                       const rt_neighbourhood *neighbourhood)
{
    return rt_weights_record(builder, worker, neighbourhood->row, neighbourhood->near.row_indices,
                             neighbourhood->near.alpha, neighbourhood->near.row_count);
}

[[nodiscard]] static rtree_status export_weights(const rtree_forest *forest, const rtree_data *data,
                                                 const rtree_matrix *x,
                                                 const rtree_options *options, rt_arena *arena,
                                                 rtree_weights **out, rtree_error *err)
{
    rt_sample sample;
    RT_TRY(rt_forest_get_training_sample(forest, data, arena, &sample, err));
    rtree_forest view = *forest;
    if (forest->leaf_width > 0)
        RT_TRY(rebuild_row_lists(&view, data, &sample, options, arena, err));
    rt_query query = {.forest = &view,
                      .x = x ? x : &data->x,
                      .out_of_bag = x ? nullptr : &sample,
                      .options = options};
    int64_t point_count = query.x->rows;
    if (point_count > 0)
        RT_TRY(rt_query_plan(&query, true, 0, arena, err));
    rt_weights_builder builder;
    RT_TRY(
        rt_weights_begin(&builder, point_count, sample.row_count, query.worker_count, arena, err));
    return rt_weights_finish(
        &builder,
        point_count > 0 ? rt_query_visit_neighbourhoods(&query, append_point_weights, &builder, err)
                        : RTREE_OK,
        out, err);
}

/* A boosted estimate is not a weighted mean: its weights would be dense, signed and cost one fit
 * for each point. The surrogate is a random forest with the same data, nuisance estimates, options
 * and feature probabilities. */
[[nodiscard]] static rtree_status fit_surrogate(const rtree_forest *forest, const rtree_data *data,
                                                const rtree_matrix *x,
                                                const rtree_options *call_options,
                                                rtree_forest **out, rtree_error *err)
{
    rtree_data completed;
    RT_TRY(rt_forest_make_refit_data(forest, data, &completed, err));
    for (int i = 0; i < RT_NUISANCE_ROLE_COUNT; i++)
        completed.roles[rt_nuisance_roles[i]] = forest->nuisances[i];
    rtree_options options = rt_forest_make_refit_options(forest, call_options);
    rt_option_set_int(&options, RT_KEY_STAGES, 1);
    rt_unset_estimator_range(&options);
    rt_forest_params call_params = rt_parse_forest_params(call_options);
    rt_option_set_int(&options, RT_KEY_TREES,
                      call_params.has_estimator_count ? call_params.estimator_count
                                                      : DEFAULT_SURROGATE_TREE_COUNT);
    double probability_sum = 0;
    for (int64_t j = 0; j < forest->schema.feature_count; j++)
        probability_sum += forest->boosting.feature_probabilities[j];
    rt_option_set_double(&options, RT_KEY_MTRY, probability_sum);
    rt_option_set_doubles(&options, RT_KEY_COLUMN_WEIGHTS, forest->boosting.feature_probabilities,
                          forest->schema.feature_count);
    return rt_forest_fit_surrogate(&completed, &options, x, out, err);
}

rtree_status rtree_forest_weights(const rtree_forest *forest, const rtree_data *data,
                                  const rtree_matrix *x, const rtree_options *options,
                                  rtree_weights **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(forest);
    if (x)
        RT_TRY(rt_matrix_check_query(x, forest->schema.feature_count, err));
    rtree_forest *surrogate = nullptr;
    if (forest->kind == RT_ENSEMBLE_BOOSTED)
        RT_TRY(fit_surrogate(forest, data, x, options, &surrogate, err));
    rt_arena arena = {};
    rtree_status status =
        export_weights(surrogate ? surrogate : forest, data, x, options, &arena, out, err);
    rt_arena_free(&arena);
    if (status == RTREE_OK && surrogate)
        rt_set_message(err,
                       "these are the weights of a random forest with the boosted forest's feature "
                       "probabilities; only with stages = 1 do the weights give the estimates");
    rtree_forest_free(surrogate);
    return status;
}
