#include "train/train.h"

#include "base/memory_meter.h"
#include "forest/predictor.h"
#include "train/boosters.h"
#include "train/projection.h"
#include "train/random_forest.h"
#include "train/tuning.h"

rtree_status rt_select_training_params(rt_train_context *context, rt_boosting_setup *setup,
                                       rtree_error *err)
{
    RT_TRY(rt_train_context_create_score(context, err));
    RT_TRY(rt_boosting_setup_create(context, setup, err));
    if (setup->kind == RT_ENSEMBLE_RANDOM_FOREST) {
        RT_TRY(rt_train_context_create_ranks(context, err));
        return context->params.tune ? rt_tune_random_forest(context, err) : RTREE_OK;
    }
    if (context->params.has_estimator_count)
        return RTREE_OK;
    rtree_options options = context->options;
    rt_option_set_int(&options, RT_KEY_TREES, setup->default_estimator_count);
    return rt_train_context_set_options(context, &options, err);
}

rtree_status rt_run_trainer(const rt_train_context *context, const rt_boosting_setup *setup,
                            rtree_error *err)
{
    if (setup->kind == RT_ENSEMBLE_RANDOM_FOREST)
        return rt_train_random_forest(context, err);
    RT_TRY(rt_train_boosted_forest(context, setup, err));
    rtree_forest *forest = context->forest;
    int64_t previous_bytes = forest->arena.bytes;
    RT_TRY(rt_forest_compile_predictor(forest, &forest->arena, err));
    forest->usage.trees += forest->arena.bytes - previous_bytes;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status run_auxiliary_trainer(const rt_train_context *context,
                                                        const rt_boosting_setup *setup,
                                                        const rtree_options *options,
                                                        rtree_error *err)
{
    if (!rt_get_memory_meter() || setup->kind != RT_ENSEMBLE_BOOSTED)
        return rt_run_trainer(context, setup, err);
    int64_t previous_peak = rt_begin_projection();
    RT_TRY(rt_run_trainer(context, setup, err));
    rtree_forest *forest = context->forest;
    rt_forest_projection full = rt_project_boosted_forest(forest, setup, options);
    rt_end_projection(previous_peak, &forest->arena, rt_count_forest_tree_bytes(forest),
                      full.estimator_bytes * (double)full.estimator_count);
    return RTREE_OK;
}

rtree_status rt_train_auxiliary_forest(const rtree_data *data, const rt_ranks *ranks,
                                       const rtree_options *options, rtree_forest **out,
                                       rtree_error *err)
{
    rt_train_context context;
    rt_boosting_setup setup;
    rtree_status status = rt_train_context_init(&context, data, ranks, options, err);
    if (status == RTREE_OK)
        status = rt_select_training_params(&context, &setup, err);
    if (status == RTREE_OK)
        status = run_auxiliary_trainer(&context, &setup, options, err);
    return rt_train_context_finish(&context, status, out, err);
}
