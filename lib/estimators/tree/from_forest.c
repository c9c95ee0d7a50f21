/* One tree of a forest, as a tree handle. */
#include "estimators/tree/tree.h"
#include "forest/leaf_estimates.h"

/* Sets estimation_rows to the rows that estimate the leaves of base estimator `estimator`, or to
 * its whole subsample if it is a booster. They are in the order of context->active_rows, in
 * context->arena. */
[[nodiscard]] static rtree_status get_estimation_rows(const rtree_forest *forest, int64_t estimator,
                                                      rt_tree_fit_context *context,
                                                      rt_row_list *estimation_rows)
{
    rt_draw draw = rt_draw_create(&forest->sampling, &context->sample, &context->arena);
    int32_t *rows = RT_NEW(&context->arena, int32_t, context->active_rows.count);
    if (context->arena.failed)
        return rt_set_out_of_memory(context->err);
    rt_draw_subsample(&forest->sampling, &context->sample, nullptr,
                      rt_forest_get_estimator_number(forest, estimator), &draw);
    const uint64_t *unit_set = forest->kind == RT_ENSEMBLE_BOOSTED || !forest->sampling.honest
                                   ? draw.subsample_set
                                   : draw.estimation_set;
    *estimation_rows = (rt_row_list){rows, 0};
    for (int64_t i = 0; i < context->active_rows.count; i++)
        if (rt_bitset_contains(unit_set,
                               context->sample.unit_of_row[context->active_rows.indices[i]]))
            rows[estimation_rows->count++] = context->active_rows.indices[i];
    return RTREE_OK;
}

/* Copies the leaf estimates of a boosted tree. They are increments over the earlier rounds, so the
 * tree's own rows cannot reproduce them. A split node gets the weighted mean of its leaves. */
static void copy_boosted_values(const rtree_forest *forest, const rt_forest_tree *source,
                                bool is_first_tree, double *estimates, rtree_tree *tree)
{
    const rt_tree_structure *structure = &source->structure;
    rt_node_estimates *nodes = &tree->nodes;
    nodes->sise = NAN;
    for (int64_t index = nodes->node_count * nodes->output_count - 1; index >= 0; index--) {
        int32_t node = (int32_t)(index / nodes->output_count);
        int64_t k = index % nodes->output_count;
        nodes->reason[node] = RTREE_REASON_TOO_FEW_TREES;
        nodes->std_error[index] = NAN;
        if (node >= structure->split_count) {
            if (k == nodes->output_count - 1)
                rt_get_leaf_estimates(forest, source, node - structure->split_count, is_first_tree,
                                      estimates);
            nodes->estimate[index] = estimates[k];
            continue;
        }
        int32_t left = rt_get_child_index(structure, node, 0),
                right = rt_get_child_index(structure, node, 1);
        double right_fraction =
            nodes->weight[node] > 0 ? nodes->weight[right] / nodes->weight[node] : 0.5;
        nodes->estimate[index] =
            (1 - right_fraction) * nodes->estimate[left * nodes->output_count + k] +
            right_fraction * nodes->estimate[right * nodes->output_count + k];
    }
}

[[nodiscard]] static rtree_status extract_tree(const rtree_forest *forest, int64_t estimator,
                                               int64_t tree_index, rt_tree_fit_context *context,
                                               rtree_tree **out)
{
    rt_row_list rows;
    RT_TRY(get_estimation_rows(forest, estimator, context, &rows));
    const rt_forest_tree *source =
        &forest->trees[estimator * forest->trees_per_estimator + tree_index];
    bool is_boosted = forest->kind == RT_ENSEMBLE_BOOSTED;
    bool honest = forest->sampling.honest && !is_boosted;
    double *estimates =
        RT_NEW(&context->arena, double, forest->score.output_count + forest->leaf_width);
    if (!estimates)
        return rt_set_out_of_memory(context->err);
    RT_TRY(rt_single_tree_create(context, &(rt_selected_tree){source->structure, nullptr}, rows,
                                 honest, out));
    if (is_boosted)
        copy_boosted_values(forest, source, tree_index == 0, estimates, *out);
    return RTREE_OK;
}

int64_t rtree_forest_chain_length(const rtree_forest *forest)
{
    return forest ? forest->trees_per_estimator : 0;
}

rtree_status rtree_forest_tree(const rtree_forest *forest, const rtree_data *data, int64_t index,
                               const rtree_options *options, rtree_tree **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(forest);
    RT_REQUIRE(data);
    int64_t tree_index = rt_parse_booster_tree_index(options);
    if (index < 0 || index >= rt_forest_count_estimators(forest) ||
        tree_index >= forest->trees_per_estimator)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "there is no tree %" PRId64 " in stage %" PRId64
                            ": index must be less than %" PRId64 " and stage less than %" PRId64,
                            index, tree_index, rt_forest_count_estimators(forest),
                            forest->trees_per_estimator);
    rtree_data centred_data;
    RT_TRY(rt_forest_make_refit_data(forest, data, &centred_data, err));
    centred_data.schema = forest->schema;
    for (int i = 0; i < RT_NUISANCE_ROLE_COUNT; i++)
        centred_data.roles[rt_nuisance_roles[i]] = forest->nuisances[i];
    rtree_options view = rt_options_overlay(forest->options, nullptr);
    rt_overlay_score_callbacks(&view, options);
    rt_option_set_int(&view, RT_KEY_HONESTY, forest->sampling.honest);
    rt_option_unset(&view, RT_KEY_SHRINK);
    rt_single_tree_params params = rt_parse_single_tree_params(&view);
    rt_tree_fit_context context;
    rtree_status status = rt_tree_fit_context_init(&context, &centred_data, &params, false, err);
    if (status == RTREE_OK)
        status = extract_tree(forest, index, tree_index, &context, out);
    rt_arena_free(&context.arena);
    return status;
}
