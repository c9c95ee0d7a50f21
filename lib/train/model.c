#include "train/model.h"

#include "base/sort.h"
#include "train/linear_design.h"

static uint64_t hash_doubles(uint64_t hash, const double *values, int64_t count)
{
    for (int64_t i = 0; values && i < count; i++)
        hash = rt_hash(hash, rt_get_sort_key(values[i]));
    return hash;
}

/* Hashes the inputs that the options do not determine: the score's defaults, the levels and the
 * nuisance estimates. */
static uint64_t compute_config_hash(const rt_train_context *context)
{
    uint64_t hash = rt_hash((uint64_t)context->tree_params.min_leaf,
                            (uint64_t)context->forest->sampling.group_size);
    for (int64_t j = 0; j < context->input->schema.feature_count; j++)
        hash = rt_hash(hash, (uint64_t)context->input->schema.features[j].level_count);
    hash = hash_doubles(hash, context->score.constants, context->score.constant_count);
    hash = hash_doubles(hash, context->score.link_constants, context->score.link_constant_count);
    return hash_doubles(hash, context->score.values,
                        context->score.row_count * context->score.column_count);
}

rtree_status rt_init_forest_metadata(const rt_train_context *context, rt_ensemble_kind kind,
                                     rtree_error *err)
{
    rtree_forest *forest = context->forest;
    rt_arena *arena = &forest->arena;
    forest->options = rt_options_copy_for_model(&context->options, arena);
    forest->schema = rt_schema_copy(&context->input->schema, arena);
    forest->config_hash = compute_config_hash(context);
    for (int i = 0; i < RT_NUISANCE_ROLE_COUNT; i++) {
        rt_role role = context->data.roles[rt_nuisance_roles[i]];
        if (rt_score_uses_nuisance(context->score.type, rt_nuisance_roles[i]))
            forest->nuisances[i] =
                (rt_role){RT_NEW_COPY(arena, double, role.values,
                                      context->score.row_count *role.column_count),
                          role.column_count};
    }
    if (arena->failed)
        return rt_set_out_of_memory(err);
    RT_TRY(rt_linear_design_create(context, err));
    bool stores_row_lists =
        kind == RT_ENSEMBLE_RANDOM_FOREST &&
        (context->is_surrogate || !rt_score_should_store_moments(&context->score) ||
         forest->linear.feature_count > 0);
    forest->trees_per_estimator = 1;
    forest->has_leaf_weights = !stores_row_lists && context->score.weight;
    forest->leaf_width =
        stores_row_lists ? 0 : context->score.moment_count + forest->has_leaf_weights;
    return rt_score_copy_for_model(&context->score, stores_row_lists, forest->options, arena,
                                   &forest->score, err);
}
