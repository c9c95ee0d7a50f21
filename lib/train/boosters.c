#include "train/boosters.h"

#include <string.h>

#include "base/sort.h"
#include "boost/trainer.h"
#include "train/composite.h"
#include "train/driver.h"
#include "train/model.h"

/* A mean is clamped to the range of its outcome, so a probability stays in [0, 1].
 * The mean of a binary outcome stays half an event inside that range, or further with
 * probability_margin. An effect is unbounded. */
static void compute_output_bounds(const rt_train_context *context, int64_t output, double mean,
                                  double *bounds)
{
    bounds[0] = -INFINITY;
    bounds[1] = INFINITY;
    if (context->score.treatment_count > 0 ||
        context->score.type->objective != &rt_quadratic_objective)
        return;
    rt_role outcome = context->data.roles[RT_ROLE_OUTCOME];
    const int32_t *rows = context->sample.unit_rows;
    double min_value = INFINITY, max_value = -INFINITY;
    for (int64_t i = 0; i < context->sample.active_row_count; i++) {
        double value = outcome.values[rows[i] * outcome.column_count + output];
        min_value = value < min_value ? value : min_value;
        max_value = value > max_value ? value : max_value;
    }
    double rarer_share = fmin(mean - min_value, max_value - mean);
    double half_event = (max_value - min_value) / (2 * (double)context->sample.active_row_count);
    bool has_margin = rarer_share > 0;
    for (int64_t i = 0; has_margin && i < context->sample.active_row_count; i++) {
        double value = outcome.values[rows[i] * outcome.column_count + output];
        has_margin = value == min_value || value == max_value;
    }
    double margin = has_margin ? fmax(context->params.probability_margin * rarer_share,
                                      fmin(half_event, rarer_share / 2))
                               : 0;
    bounds[0] = min_value + margin;
    bounds[1] = max_value - margin;
}

static uint64_t hash_boosting_metadata(uint64_t hash, const rtree_forest *forest)
{
    for (int r = 0; r < RT_BOOSTER_CONFIG_COUNT; r++) {
        rt_booster_config config = forest->boosting.configs[r];
        hash = rt_hash(hash, 2 * (uint64_t)config.round_count + config.has_init_model);
        hash = rt_hash(hash, (uint64_t)config.subsample_round_count);
    }
    for (int64_t j = 0; j < forest->schema.feature_count; j++)
        hash = rt_hash(hash, rt_get_sort_key(forest->boosting.feature_probabilities[j]));
    return rt_hash(hash, rt_get_sort_key(forest->base_score[0]));
}

[[nodiscard]] static rtree_status init_boosting_metadata(const rt_train_context *context,
                                                         const rt_boosting_setup *setup,
                                                         rtree_error *err)
{
    rtree_forest *forest = context->forest;
    rt_arena *arena = &forest->arena;
    const rt_boosting_metadata *metadata = &setup->plan.metadata;
    int64_t link_count = setup->objective.output_count;
    double *bounds = RT_NEW(arena, double, 2 * link_count);
    forest->kind = RT_ENSEMBLE_BOOSTED;
    forest->sampling.is_paired = true;
    forest->base_score = RT_NEW_COPY(arena, double, setup->objective.base_scores, link_count);
    forest->boosting = *metadata;
    forest->boosting.leaf_scales = RT_NEW_COPY(arena, double, setup->objective.scales, link_count);
    forest->boosting.feature_probabilities =
        RT_NEW_COPY(arena, double, metadata->feature_probabilities, forest->schema.feature_count);
    forest->boosting.min_std_errors =
        RT_NEW_COPY(arena, double, metadata->min_std_errors, link_count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    for (int64_t k = 0; k < link_count; k++)
        compute_output_bounds(context, k, forest->base_score[k], bounds + 2 * k);
    if (setup->objective.bounds)
        memcpy(bounds, setup->objective.bounds, (size_t)(2 * link_count) * sizeof *bounds);
    forest->bounds = bounds;
    forest->trees_per_estimator = metadata->round_count + setup->plan.init_tree_count;
    forest->leaf_width = link_count;
    forest->has_leaf_weights = false;
    forest->config_hash = hash_boosting_metadata(forest->config_hash, forest);
    return RTREE_OK;
}

typedef struct boosting_job {
    const rtree_forest *forest;
    const rt_boosting_setup *setup;
    double *zeros; /* owned by the forest; the leaf values of every unused tree */
} boosting_job;

static void *create_workspace(const void *state, rt_arena *arena)
{
    const boosting_job *job = state;
    if (job->setup->components[0])
        return rt_composite_trainer_create(job->setup, arena);
    return rt_booster_trainer_create(&job->setup->plan, arena);
}

[[nodiscard]] static rtree_status train_booster(const void *state, void *workspace,
                                                const rt_estimator_task *task)
{
    const boosting_job *job = state;
    if (job->setup->components[0])
        rt_train_composite_booster(workspace, job->forest, task);
    else
        rt_train_booster(workspace, job->forest, task->number, task->tree_arena, task->trees);
    for (int64_t i = 0; i < job->forest->trees_per_estimator; i++)
        if (!task->trees[i].values)
            task->trees[i].values = job->zeros;
    return task->tree_arena->failed ? RTREE_OUT_OF_MEMORY : RTREE_OK;
}

rtree_status rt_train_boosted_forest(const rt_train_context *context,
                                     const rt_boosting_setup *setup, rtree_error *err)
{
    rtree_forest *forest = context->forest;
    RT_TRY(rt_init_forest_metadata(context, RT_ENSEMBLE_BOOSTED, err));
    RT_TRY(init_boosting_metadata(context, setup, err));
    boosting_job job = {forest, setup, RT_NEW_ZERO(&forest->arena, double, forest->leaf_width)};
    if (!job.zeros)
        return rt_set_out_of_memory(err);
    rt_trainer trainer = {.state = &job,
                          .nanoseconds_per_row = 10 * (double)(forest->boosting.round_count + 4),
                          .create_workspace = create_workspace,
                          .train_estimator = train_booster};
    return rt_train_estimators(context, &trainer, err);
}
