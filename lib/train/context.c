#include "train/context.h"

rtree_status rt_train_context_init(rt_train_context *context, const rtree_data *input,
                                   const rt_ranks *ranks, const rtree_options *options,
                                   rtree_error *err)
{
    *context = (rt_train_context){.options = rt_options_overlay(options, nullptr),
                                  .params = rt_parse_forest_params(options),
                                  .input = input,
                                  .data = *input,
                                  .ranks = ranks,
                                  .forest = rt_forest_create()};
    if (!context->forest)
        return rt_set_out_of_memory(err);
    RT_TRY(rt_score_find_type(options, &context->score_type, err));
    RT_TRY(rt_forest_resolve_tree_params(&context->params, nullptr, input->x.cols,
                                         &context->tree_params, err));
    RT_TRY(rt_sample_create(input, options, &context->scratch, &context->sample, err));
    RT_TRY(rt_sampling_create(&context->params, context->sample.unit_count,
                              &context->forest->sampling, err));
    if (ranks)
        return RTREE_OK;
    /* The nuisance models of a random forest share its ranks. */
    return context->params.round_count == 1 ? rt_train_context_create_ranks(context, err)
                                            : rt_data_check_features(input, err);
}

rtree_status rt_train_context_create_ranks(rt_train_context *context, rtree_error *err)
{
    if (context->ranks)
        return RTREE_OK;
    rt_ranks *new_ranks = RT_NEW(&context->scratch, rt_ranks, 1);
    if (!new_ranks)
        return rt_set_out_of_memory(err);
    context->ranks = new_ranks;
    return rt_ranks_create(context->input, &context->options, &context->scratch, new_ranks, err);
}

[[nodiscard]] static rtree_status resolve_tree_params(rt_train_context *context, rtree_error *err)
{
    return rt_forest_resolve_tree_params(&context->params, &context->score, context->data.x.cols,
                                         &context->tree_params, err);
}

rtree_status rt_train_context_create_score(rt_train_context *context, rtree_error *err)
{
    RT_TRY(rt_score_create(&context->data, &context->sample, &context->options, &context->scratch,
                           &context->score, err));
    return resolve_tree_params(context, err);
}

rtree_status rt_train_context_set_options(rt_train_context *context, const rtree_options *options,
                                          rtree_error *err)
{
    context->options = *options;
    context->params = rt_parse_forest_params(options);
    RT_TRY(rt_sampling_create(&context->params, context->sample.unit_count,
                              &context->forest->sampling, err));
    return resolve_tree_params(context, err);
}

rtree_status rt_train_context_finish(rt_train_context *context, rtree_status status,
                                     rtree_forest **out, rtree_error *err)
{
    if (status == RTREE_OK) {
        rt_score_set_warning(&context->forest->score, err);
        if (context->fallback_reason && err && !err->message[0])
            rt_set_message(err, "the model is a random forest (stages=1), because %s",
                           context->fallback_reason);
        *out = context->forest;
    } else {
        rt_forest_free(context->forest);
    }
    rt_arena_free(&context->scratch);
    return status;
}
