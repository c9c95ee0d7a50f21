/* The trees of a joined booster are, in order: the subsample rounds of the first component, the
 * rounds of the second, the whole-sample rounds of the first, and the two initial models. A tree's
 * leaf values are 0 in the links of the other component. */
#include "train/composite.h"

#include "boost/trainer.h"
#include "score/composite.h"

/* The second component gets one in this many of the rounds that the option stages sets. */
static constexpr int64_t ROUNDS_PER_SECOND_COMPONENT_ROUND = 4;

struct rt_fitter_state {
    const rt_train_context *context;
    rt_create_plan_fn create_plan;
};

struct rt_composite_trainer {
    const rt_boosting_setup *setup;
    rt_booster_trainer *trainers[RT_COMPONENT_COUNT];
};

[[nodiscard]] static rtree_status fit_component(const rt_component_fitter *fitter, int index,
                                                const rt_objective *objective,
                                                const rt_sample *sample, rt_component *out,
                                                rtree_error *err)
{
    int64_t link_count = objective->output_count, cell_count = sample->row_count * link_count;
    rt_train_context *view =
        RT_NEW_COPY(fitter->arena, rt_train_context, fitter->state->context, 1);
    rt_boosting_setup *setup = RT_NEW_ZERO(fitter->arena, rt_boosting_setup, 1);
    double *links = RT_NEW(fitter->arena, double, cell_count);
    if (fitter->arena->failed)
        return rt_set_out_of_memory(err);
    view->sample = *sample;
    int64_t total = view->params.round_count;
    int64_t second_count = rt_max(total / ROUNDS_PER_SECOND_COMPONENT_ROUND, 1);
    if (total > 0)
        view->params.round_count = index == 0 ? total - second_count : second_count;
    setup->objective = *objective;
    RT_TRY(fitter->state->create_plan(view, nullptr, fitter->arena, setup, err));
    for (int64_t i = 0; i < cell_count; i++)
        links[i] = setup->objective.base_scores[i % link_count] +
                   setup->objective.scales[i % link_count] * setup->plan.oob_raw[i];
    *out = (rt_component){setup, links};
    return RTREE_OK;
}

/* Also removes the whole-sample rounds of `second`, which would change what the link constants
 * were estimated for. */
static void join_configs(const rt_boosting_metadata *first, rt_boosting_metadata *second,
                         rt_boosting_metadata *joined)
{
    for (int i = 0; i < RT_BOOSTER_CONFIG_COUNT; i++) {
        rt_booster_config *added = &second->configs[i], config = first->configs[i];
        added->round_count = added->subsample_round_count;
        config.has_init_model |= added->has_init_model;
        config.round_count += added->round_count;
        config.subsample_round_count += added->round_count;
        joined->configs[i] = config;
        joined->round_count = rt_max(joined->round_count, config.round_count);
    }
}

/* Returns the value of the first component's link, then those of the second's, in `arena`. */
static const double *join_link_values(const double *first, const double *second, rt_arena *arena)
{
    const double values[RT_COMPOSITE_LINK_COUNT] = {first[0], second[0], second[1]};
    return RT_NEW_COPY(arena, double, values, RT_COMPOSITE_LINK_COUNT);
}

rtree_status rt_composite_setup_create(rt_train_context *context, const rt_objective_data *data,
                                       rt_create_plan_fn create_plan, rt_boosting_setup *setup,
                                       rtree_error *err)
{
    const rt_objective_type *type = context->score_type->objective;
    rt_arena *arena = &context->scratch, scratch = {};
    struct rt_fitter_state state = {context, create_plan};
    rt_component_fitter fitter = {&state, fit_component, arena, context->collective};
    rt_composite_model model = {};
    rtree_status status = type->composite->fit(data, &fitter, &scratch, &model, err);
    rt_arena_free(&scratch);
    RT_TRY(status);
    context->score.link_constants = model.link_constants;
    context->score.link_constant_count = model.link_constant_count;

    rt_boosting_setup *first = model.components[0].setup, *second = model.components[1].setup;
    double *probabilities = RT_NEW(arena, double, context->data.x.cols);
    *setup = (rt_boosting_setup){
        .kind = RT_ENSEMBLE_BOOSTED,
        .objective = {.type = type,
                      .output_count = RT_COMPOSITE_LINK_COUNT,
                      .base_scores = join_link_values(first->objective.base_scores,
                                                      second->objective.base_scores, arena),
                      .scales = join_link_values(first->objective.scales, second->objective.scales,
                                                 arena)},
        .plan = {.metadata = {.feature_probabilities = probabilities,
                              .min_std_errors =
                                  join_link_values(first->plan.metadata.min_std_errors,
                                                   second->plan.metadata.min_std_errors, arena)},
                 .init_tree_count = first->plan.init_tree_count + second->plan.init_tree_count},
        .default_estimator_count =
            rt_min(first->plan.default_booster_count, second->plan.default_booster_count),
        .components = {first, second}};
    if (arena->failed)
        return rt_set_out_of_memory(err);
    for (int64_t j = 0; j < context->data.x.cols; j++)
        probabilities[j] = fmax(first->plan.metadata.feature_probabilities[j],
                                second->plan.metadata.feature_probabilities[j]);
    join_configs(&first->plan.metadata, &second->plan.metadata, &setup->plan.metadata);
    return RTREE_OK;
}

rt_composite_trainer *rt_composite_trainer_create(const rt_boosting_setup *setup, rt_arena *arena)
{
    rt_composite_trainer trainer = {.setup = setup};
    for (int i = 0; i < RT_COMPONENT_COUNT; i++)
        trainer.trainers[i] = rt_booster_trainer_create(&setup->components[i]->plan, arena);
    return RT_NEW_COPY(arena, rt_composite_trainer, &trainer, 1);
}

/* Copies tree_count trees of component `index` to `joined`, with leaf values for every link. */
static void widen_trees(const rt_forest_tree *trees, int64_t tree_count, int index, rt_arena *arena,
                        rt_forest_tree *joined)
{
    int64_t first_link = index, link_count = index + 1;
    for (int64_t i = 0; i < tree_count && !arena->failed; i++) {
        if (!trees[i].values)
            continue;
        int64_t leaf_count = trees[i].structure.split_count + 1;
        double *values = RT_NEW_ZERO(arena, double, RT_COMPOSITE_LINK_COUNT *leaf_count);
        for (int64_t leaf = 0; values && leaf < leaf_count; leaf++)
            for (int64_t k = 0; k < link_count; k++)
                values[leaf * RT_COMPOSITE_LINK_COUNT + first_link + k] =
                    trees[i].values[leaf * link_count + k];
        joined[i] = (rt_forest_tree){
            .structure = rt_tree_structure_copy(&trees[i].structure, arena), .values = values};
    }
}

void rt_train_composite_booster(rt_composite_trainer *trainer, const rtree_forest *forest,
                                const rt_estimator_task *task)
{
    rt_arena scratch = {}, *arena = task->tree_arena;
    rt_forest_tree *next_round = task->trees;
    rt_forest_tree *next_init = task->trees + forest->boosting.round_count;
    rt_forest_tree *whole_sample_rounds =
        task->trees +
        rt_get_booster_config(forest->boosting.configs, task->number).subsample_round_count;
    for (int i = 0; i < RT_COMPONENT_COUNT; i++) {
        const rt_boosting_setup *component = trainer->setup->components[i];
        const rt_boost_plan *plan = &component->plan;
        rtree_forest view = {.kind = RT_ENSEMBLE_BOOSTED,
                             .sampling = forest->sampling,
                             .leaf_width = component->objective.output_count,
                             .boosting = plan->metadata};
        rt_forest_tree *trees = RT_NEW_ZERO(&scratch, rt_forest_tree,
                                            plan->metadata.round_count + plan->init_tree_count);
        if (trees)
            rt_train_booster(trainer->trainers[i], &view, task->number, &scratch, trees);
        if (scratch.failed)
            break;
        rt_booster_config config = rt_get_booster_config(plan->metadata.configs, task->number);
        widen_trees(trees, config.subsample_round_count, i, arena, next_round);
        widen_trees(trees + config.subsample_round_count,
                    config.round_count - config.subsample_round_count, i, arena,
                    whole_sample_rounds);
        widen_trees(trees + plan->metadata.round_count, plan->init_tree_count, i, arena, next_init);
        next_round += config.subsample_round_count;
        next_init += plan->init_tree_count;
    }
    arena->failed |= scratch.failed;
    rt_arena_free(&scratch);
}
