#include "estimators/forest/pipeline.h"

#include "boost/block_trainer.h"
#include "estimators/forest/sharding.h"
#include "nuisance/nuisance.h"
#include "train/driver.h"
#include "train/train.h"

[[nodiscard]] static rtree_status cache_out_of_bag(const rt_train_context *context,
                                                   rtree_error *err)
{
    rtree_forest *forest = context->forest;
    int64_t row_count = context->score.row_count,
            capacity = row_count * context->score.output_count;
    rt_prediction_buffers results = {.estimates = RT_NEW(&forest->arena, double, capacity),
                                     .reasons = RT_NEW(&forest->arena, rtree_reason, row_count),
                                     .capacity = capacity};
    if (forest->arena.failed)
        return rt_set_out_of_memory(err);
    rtree_matrix x =
        context->ranks ? rt_feature_view_get_matrix(&context->ranks->features) : context->data.x;
    RT_TRY(rt_forest_predict(forest, &x, &context->sample, &context->options, results, err));
    forest->oob_estimates = results.estimates;
    forest->oob_reasons = results.reasons;
    return RTREE_OK;
}

/* Trains the boosters together with the other blocks, for the trainer to copy. */
[[nodiscard]] static rtree_status train_with_blocks(rt_train_context *context,
                                                    rt_boosting_setup *setup, rtree_error *err)
{
    const rt_sampling *sampling = &context->forest->sampling;
    int64_t first_group = 0, group_count = 0;
    RT_TRY(rt_get_group_range(&context->params, sampling->group_size, &first_group, &group_count,
                              err));
    bool is_composite = setup->components[0] != nullptr;
    for (int i = 0; i < (is_composite ? 2 : 1); i++)
        RT_TRY(rt_train_block_boosters(&(is_composite ? setup->components[i] : setup)->plan,
                                       sampling, group_count * sampling->group_size,
                                       context->params.execution, &context->scratch, err));
    return RTREE_OK;
}

[[nodiscard]] static rtree_status run_pipeline(rt_train_context *context, rtree_error *err)
{
    RT_TRY(rt_estimate_nuisances(context->input, context->score_type, context->ranks,
                                 &context->options, &context->scratch, &context->data, err));
    rt_boosting_setup setup;
    RT_TRY(rt_select_training_params(context, &setup, err));
    if (context->params.is_sharded)
        RT_TRY(rt_resolve_shard(context, err));
    if (context->collective)
        RT_TRY(train_with_blocks(context, &setup, err));
    RT_TRY(rt_run_trainer(context, &setup, err));
    context->forest->fingerprint =
        rt_data_compute_fingerprint(context->input, context->forest->sampling.is_paired);
    bool is_whole_forest = context->params.range_start == 0 && context->params.range_length == 0;
    return is_whole_forest && context->score_type->centred_role_count &&
                   context->forest->leaf_width > 0
               ? cache_out_of_bag(context, err)
               : RTREE_OK;
}

rtree_status rt_forest_fit(const rtree_data *data, const rtree_options *options, rtree_forest **out,
                           rtree_error *err)
{
    return rt_forest_fit_block(data, options, nullptr, out, err);
}

rtree_status rt_forest_fit_block(const rtree_data *data, const rtree_options *options,
                                 const rt_collective *collective, rtree_forest **out,
                                 rtree_error *err)
{
    rt_train_context context;
    rtree_status status = rt_train_context_init(&context, data, nullptr, options, err);
    context.collective = collective;
    if (status == RTREE_OK)
        status = run_pipeline(&context, err);
    return rt_train_context_finish(&context, status, out, err);
}

rtree_status rt_forest_fit_surrogate(const rtree_data *data, const rtree_options *options,
                                     const rtree_matrix *queries, rtree_forest **out,
                                     rtree_error *err)
{
    rt_train_context context;
    rtree_status status = rt_train_context_init(&context, data, nullptr, options, err);
    rt_feature_view view =
        queries ? rt_feature_view_wrap_matrix(queries, true) : (rt_feature_view){};
    context.is_surrogate = true;
    context.surrogate_queries =
        queries && queries->rows > 0 && queries->rows <= RT_MAX_ROWS ? &view : nullptr;
    if (status == RTREE_OK)
        status = run_pipeline(&context, err);
    return rt_train_context_finish(&context, status, out, err);
}
