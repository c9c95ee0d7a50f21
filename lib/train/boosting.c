#include "train/boosting.h"

#include "train/block_problem.h"
#include "train/composite.h"
#include "train/effect_data.h"

/* With fewer rows in the data, or half as many in a subsample, out-of-bag losses are too noisy for
 * selection. */
static constexpr int MIN_ROW_COUNT = 8;

/* Returns why the options or the score exclude boosting, or nullptr if they allow it. */
static const char *find_boosting_restriction(const rt_train_context *context)
{
    const rt_objective_type *objective_type = context->score_type->objective;
    if (!objective_type)
        return "boosting is unavailable for scores without an objective; use stages=1";
    const char *restriction = objective_type->find_restriction
                                  ? objective_type->find_restriction(&context->score)
                                  : nullptr;
    if (restriction)
        return restriction;
    if (context->params.has_linear_features || context->params.tune)
        return "linear_columns and tune require stages=1";
    if (context->tree_params.regular_leaf || context->tree_params.exact_criterion ||
        context->tree_params.min_feature_probability > 0 || context->params.sample_exponent > 0)
        return "regular_leaf, sample_exponent, min_column_probability and criterion=exact "
               "require stages=1";
    return nullptr;
}

/* Returns why the sample is too small for boosting, or nullptr. */
static const char *find_sample_restriction(const rt_train_context *context)
{
    const rt_sample *sample = &context->sample;
    if (sample->active_row_count < MIN_ROW_COUNT || sample->unit_count < 2 ||
        context->forest->sampling.subsample_size * sample->active_row_count <
            MIN_ROW_COUNT / 2 * sample->unit_count)
        return "boosting requires at least 8 rows and 2 clusters, and 4 rows in a sample";
    return nullptr;
}

/* The defaults of honesty_fraction, min_split and min_child_fraction are those of a random forest.
 * Whether or not they are set explicitly, they select the defaults of boosting. */
[[nodiscard]] static rtree_status resolve_boost_params(const rt_train_context *context,
                                                       rt_arena *arena, rt_boost_params *out,
                                                       rtree_error *err)
{
    const rt_forest_params *params = &context->params, defaults = rt_parse_forest_params(nullptr);
    bool limits_trees = params->max_depth > 0 || params->max_leaves > 0;
    *out = (rt_boost_params){
        .seed = params->seed,
        .init_model = params->init_model == RT_INIT_MODEL_AUTO && limits_trees ? RT_INIT_MODEL_NEVER
                                                                               : params->init_model,
        .is_honest = params->honesty,
        .honesty_fraction =
            params->honesty_fraction == defaults.honesty_fraction ? 0 : params->honesty_fraction,
        .min_leaf = params->min_leaf,
        .min_split = params->min_split == defaults.min_split ? 2 : params->min_split,
        .max_depth = params->max_depth,
        .max_leaves = params->max_leaves,
        .min_child_fraction = params->min_child_fraction == defaults.min_child_fraction
                                  ? 0
                                  : params->min_child_fraction,
    };
    if (params->mtry == 0 && !params->feature_weights)
        return RTREE_OK;
    double *probabilities = RT_NEW(arena, double, context->data.x.cols);
    if (!probabilities)
        return rt_set_out_of_memory(err);
    rt_compute_feature_probabilities(&context->tree_params, context->data.x.cols, probabilities);
    out->feature_probabilities = probabilities;
    return RTREE_OK;
}

/* Prepares setup->problem for setup->objective, and selects setup->plan. */
[[nodiscard]] static rtree_status create_plan(const rt_train_context *context,
                                              const uint8_t *row_arms, rt_arena *arena,
                                              rt_boosting_setup *setup, rtree_error *err)
{
    setup->problem =
        (rt_boost_problem){.sample = &context->sample,
                           .objective = &setup->objective,
                           .row_arms = row_arms,
                           .features = rt_feature_view_wrap_matrix(&context->data.x, true)};
    RT_TRY(resolve_boost_params(context, arena, &setup->problem.params, err));
    if (context->collective)
        RT_TRY(rt_join_block_problems(context, arena, setup, err));
    RT_TRY(rt_boost_problem_prepare(&setup->problem, &context->data, context->params.execution,
                                    arena, err));
    return rt_boost_plan_create(&setup->problem, &context->forest->sampling,
                                context->params.round_count, context->params.execution, arena,
                                &setup->plan, err);
}

typedef struct pilot_state {
    const rt_train_context *context;
    rt_arena arena; /* of the last fit */
} pilot_state;

/* Implements rt_pilot.fit. In a distributed fit, each block has its own pilots. */
[[nodiscard]] static rtree_status fit_pilot(void *context, const rt_objective *objective,
                                            rt_pilot_result *result, rtree_error *err)
{
    pilot_state *state = context;
    rt_arena_free(&state->arena);
    state->arena = (rt_arena){};
    rt_boosting_setup setup = {.objective = *objective};
    rt_train_context view = *state->context;
    view.collective = nullptr;
    RT_TRY(create_plan(&view, nullptr, &state->arena, &setup, err));
    *result = (rt_pilot_result){setup.plan.oob_raw, setup.problem.weights};
    return RTREE_OK;
}

/* A min_leaf above 1 holds for the rows on each side of the expected treatment. Returns nullptr if
 * there is no such limit. The caller checks `arena` for failure. */
static const uint8_t *assign_arms(const rt_train_context *context, rt_role treatment,
                                  rt_arena *arena)
{
    if (treatment.column_count != 1 || context->params.min_leaf <= 1)
        return nullptr;
    uint8_t *arms = RT_NEW(arena, uint8_t, context->sample.row_count);
    for (int64_t row = 0; arms && row < context->sample.row_count; row++)
        arms[row] = treatment.values[row] > 0;
    return arms;
}

/* Creates setup->objective, and its plan unless the objective has a restriction. */
[[nodiscard]] static rtree_status plan_objective(const rt_train_context *context,
                                                 const rt_objective_data *data, rt_arena *arena,
                                                 rt_boosting_setup *setup, rtree_error *err)
{
    RT_TRY(context->score_type->objective->create(data, arena, &setup->objective, err));
    if (setup->objective.restriction)
        return RTREE_OK;
    const uint8_t *row_arms = assign_arms(context, data->treatment, arena);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    return create_plan(context, row_arms, arena, setup, err);
}

/* Plans the effects, and plans them again if the first fit improves the outcome's nuisance model.
 */
[[nodiscard]] static rtree_status plan_effects(rt_train_context *context, rt_objective_data *data,
                                               rt_boosting_setup *setup, rtree_error *err)
{
    rt_arena plan_arena = {};
    bool is_changed = false;
    RT_TRY(rt_prepare_effect_data(context, &context->scratch, data, err));
    rtree_status status = plan_objective(context, data, &plan_arena, setup, err);
    if (status == RTREE_OK && !setup->objective.restriction)
        status = rt_refit_outcome_model(context, &setup->objective, setup->plan.oob_raw,
                                        &context->scratch, data, &is_changed, err);
    if (status == RTREE_OK && !setup->objective.restriction)
        status = rt_collective_any(context->collective, &is_changed, err);
    if (status == RTREE_OK && is_changed) {
        rt_arena_free(&plan_arena);
        return plan_objective(context, data, &context->scratch, setup, err);
    }
    rt_arena_adopt(&context->scratch, &plan_arena);
    return status;
}

/* Fails if the fit is distributed, because only boosting can use the rows of other blocks. */
[[nodiscard]] static rtree_status reject_block_fit(const rt_train_context *context,
                                                   const char *restriction, rtree_error *err)
{
    if (!context->collective)
        return RTREE_OK;
    return rt_set_error(err, RTREE_UNSUPPORTED,
                        "a fit on blocks of rows must be boosted, but block %" PRId64
                        " cannot be: %s",
                        context->collective->block_index, restriction);
}

rtree_status rt_boosting_setup_create(rt_train_context *context, rt_boosting_setup *setup,
                                      rtree_error *err)
{
    *setup = (rt_boosting_setup){.kind = RT_ENSEMBLE_RANDOM_FOREST};
    int64_t requested_round_count = context->params.round_count;
    if (requested_round_count == 1)
        return reject_block_fit(context, "stages is 1", err);
    RT_TRY(rt_join_block_classes(context, err));
    rt_arena *arena = &context->scratch;
    const char *option_restriction = find_boosting_restriction(context);
    const char *restriction =
        option_restriction ? option_restriction : find_sample_restriction(context);
    if (!restriction) {
        rt_objective_data data = {.score = &context->score,
                                  .sample = &context->sample,
                                  .outcome = context->data.roles[RT_ROLE_OUTCOME]};
        if (context->score_type->objective->composite)
            return rt_composite_setup_create(context, &data, create_plan, setup, err);
        pilot_state state = {.context = context};
        data.pilot = (rt_pilot){fit_pilot, &state};
        rtree_status status = context->score_type->objective == &rt_effect_objective
                                  ? plan_effects(context, &data, setup, err)
                                  : plan_objective(context, &data, arena, setup, err);
        rt_arena_free(&state.arena);
        RT_TRY(status);
        restriction = setup->objective.restriction;
    }
    if (restriction && requested_round_count > 1)
        return rt_set_error(err, RTREE_INVALID_OPTION, "stages is %" PRId64 ", but %s",
                            requested_round_count, restriction);
    /* An option that requires a random forest selects one, so only the data cause a warning. */
    context->fallback_reason = option_restriction ? nullptr : restriction;
    if (restriction)
        return reject_block_fit(context, restriction, err);
    if (setup->objective.type->record_fit)
        RT_TRY(setup->objective.type->record_fit(&setup->objective, setup->plan.oob_raw,
                                                 &context->score, arena, err));
    setup->kind = RT_ENSEMBLE_BOOSTED;
    setup->default_estimator_count = setup->plan.default_booster_count;
    return RTREE_OK;
}
