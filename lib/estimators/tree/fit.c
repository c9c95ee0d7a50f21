/* Fits a single tree: selects its structure, then estimates its nodes. */
#include "estimators/tree/optimal.h"
#include "estimators/tree/threshold_tolerance.h"
#include "estimators/tree/tree.h"
#include "options/keys.h"
#include "score/registry.h"

[[nodiscard]] static rtree_status check_optimal_params(const rtree_data *data,
                                                       const rt_score_type *type,
                                                       const rt_single_tree_params *params,
                                                       rtree_error *err)
{

    if (!rt_is_mean_score(type) || data->roles[RT_ROLE_OUTCOME].column_count > 1)
        return rt_set_error(err, RTREE_UNSUPPORTED,
                            "partition=optimal requires score=mean and one outcome column, got "
                            "score=%s and %" PRId64 " outcome columns",
                            type->name, data->roles[RT_ROLE_OUTCOME].column_count);
    if (data->x.cols > RT_MAX_PILOT_FEATURES)
        return rt_set_error(err, RTREE_LIMIT_EXCEEDED,
                            "partition=optimal supports at most %d features, got %" PRId64,
                            RT_MAX_PILOT_FEATURES, data->x.cols);
    if (params->greedy_only_option)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "%s must be 0 or unset with partition=optimal",
                            params->greedy_only_option);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status check_greedy_params(const rt_score_type *type,
                                                      const rt_single_tree_params *params,
                                                      rtree_error *err)
{
    rt_pruning_method method = params->pruning_method;
    if ((method == RT_PRUNING_SISE || method == RT_PRUNING_HOLDOUT_SISE) &&
        !rt_is_least_squares_score(type))
        return rt_set_error(err, RTREE_UNSUPPORTED,
                            "prune=%s supports only the mean and probability scores, got score=%s",
                            rt_get_pruning_method_name(method), type->name);
    if (params->leaf_penalty > 0 && method != RT_PRUNING_COST_COMPLEXITY)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "leaf_penalty=%g requires prune=cost_complexity, got prune=%s",
                            params->leaf_penalty, rt_get_pruning_method_name(method));
    if (params->shrink && !rt_is_mean_score(type))
        return rt_set_error(err, RTREE_UNSUPPORTED, "shrink=1 requires score=mean, got score=%s",
                            type->name);
    return RTREE_OK;
}

rtree_status rt_check_tree_options(const rtree_data *data, const rt_single_tree_params *params,
                                   rtree_error *err)
{
    RT_REQUIRE(data);
    if (params->partition_method == RT_PARTITION_POLICY)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "partition=policy requires rtree_tree_fit_policy");
    const rt_score_type *type = nullptr;
    RT_TRY(rt_score_find_type(params->options, &type, err));
    return params->partition_method == RT_PARTITION_OPTIMAL
               ? check_optimal_params(data, type, params, err)
               : check_greedy_params(type, params, err);
}

rtree_status rt_select_honest_rows(rt_tree_fit_context *context, rt_row_list *splitting_rows,
                                   rt_row_list *estimation_rows)
{
    *splitting_rows = *estimation_rows = context->active_rows;
    if (!rt_is_single_tree_honest(context->score.type, context->params))
        return RTREE_OK;
    return rt_split_rows_randomly(context, context->active_rows, context->params->honesty_fraction,
                                  "tree honesty", &context->arena, splitting_rows, estimation_rows);
}

/* Removes each split with a child that has fewer than min_leaf of `rows`, or no standard error. The
 * other child replaces the split, and can only gain rows. */
[[nodiscard]] static rtree_status prune_small_leaves(const rt_tree_fit_context *context,
                                                     rt_row_list rows, rt_arena *scratch,
                                                     rt_arena *arena, rt_selected_tree *selected)
{
    const rt_tree_structure *structure = &selected->structure;
    rt_leaf_assignment assignment;
    rt_node_estimates nodes;
    RT_TRY(rt_assign_rows_to_leaves(context, structure, rows, scratch, &assignment));
    RT_TRY(rt_estimate_nodes(rt_get_estimation_inputs(context, false), &assignment, scratch, &nodes,
                             context->err));
    uint8_t *actions = RT_NEW(scratch, uint8_t, structure->split_count);
    if (!actions)
        return rt_set_out_of_memory(context->err);
    for (int32_t split = 0; split < structure->split_count; split++) {
        bool is_valid[2];
        for (int side = 0; side < 2; side++) {
            int32_t child = rt_get_child_index(structure, split, side);
            is_valid[side] = nodes.reason[child] == RTREE_REASON_NONE &&
                             nodes.row_counts[child] >= context->params->min_leaf;
        }
        static const uint8_t action_by_validity[2][2] = {{RT_PRUNE_COLLAPSE, RT_PRUNE_KEEP_RIGHT},
                                                         {RT_PRUNE_KEEP_LEFT, RT_PRUNE_KEEP}};
        actions[split] = action_by_validity[is_valid[0]][is_valid[1]];
    }
    return rt_prune_selected_tree(selected, actions, arena, context->err);
}

/* Scales each child's difference from its parent by shrink_factor. Estimates are clamped to the
 * range of the node means, so that a probability stays in [0, 1]. */
[[nodiscard]] static rtree_status shrink_estimates(const rt_selected_tree *selected,
                                                   rt_node_estimates *nodes, rtree_error *err)
{
    rt_arena arena = {};
    double *means = RT_NEW(&arena, double, nodes->node_count);
    for (int64_t k = 0; means && k < nodes->output_count; k++) {
        double *value = nodes->estimate + k, min_mean = INFINITY, max_mean = -INFINITY;
        for (int64_t node = 0; node < nodes->node_count; node++) {
            means[node] = value[node * nodes->output_count];
            min_mean = fmin(min_mean, means[node]);
            max_mean = fmax(max_mean, means[node]);
        }
        for (int32_t split = 0; split < selected->structure.split_count; split++)
            for (int side = 0; side < 2; side++) {
                int32_t child = rt_get_child_index(&selected->structure, split, side);
                double step = selected->shrink_factor[split] * (means[child] - means[split]);
                value[child * nodes->output_count] =
                    fmin(fmax(value[split * nodes->output_count] + step, min_mean), max_mean);
            }
    }
    rt_arena_free(&arena);
    return means ? RTREE_OK : rt_set_out_of_memory(err);
}

[[nodiscard]] static rtree_status initialize_tree(const rt_tree_fit_context *context,
                                                  const rt_selected_tree *selected,
                                                  rt_row_list rows, rt_arena *scratch,
                                                  rtree_tree *tree)
{
    rt_arena *arena = &tree->arena;
    rt_leaf_assignment assignment;
    RT_TRY(rt_assign_rows_to_leaves(context, &selected->structure, rows, scratch, &assignment));
    RT_TRY(rt_estimate_nodes(rt_get_estimation_inputs(context, false), &assignment, arena,
                             &tree->nodes, context->err));
    if (!tree->honest)
        rt_withhold_std_errors(&tree->nodes);
    if (selected->shrink_factor)
        RT_TRY(shrink_estimates(selected, &tree->nodes, context->err));

    rtree_options view = rt_options_overlay(context->params->options, nullptr);
    rt_option_set_int(&view, RT_KEY_HONESTY,
                      rt_is_single_tree_honest(context->score.type, context->params));
    tree->options = rt_options_copy_for_model(&view, arena);
    tree->schema = rt_schema_copy(&context->data->schema, arena);
    tree->assignment.structure = rt_tree_structure_copy(&selected->structure, arena);
    bool with_rows = rt_tree_stores_rows(&context->score);
    if (with_rows) {
        tree->assignment.rows =
            (rt_row_list){RT_NEW_COPY(arena, int32_t, rows.indices, rows.count), rows.count};
        tree->assignment.leaf_indices =
            RT_NEW_COPY(arena, int32_t, assignment.leaf_indices, rows.count);
        if (context->sample.is_clustered)
            tree->unit_of_row =
                RT_NEW_COPY(arena, int32_t, context->sample.unit_of_row, context->sample.row_count);
    }
    if (arena->failed)
        return rt_set_out_of_memory(context->err);
    rt_set_threshold_tolerances(&selected->structure, &context->data->x, context->active_rows,
                                &tree->schema);
    return rt_score_copy_for_model(&context->score, with_rows, tree->options, arena, &tree->score,
                                   context->err);
}

rtree_status rt_single_tree_create(const rt_tree_fit_context *context,
                                   const rt_selected_tree *selected, rt_row_list rows, bool honest,
                                   rtree_tree **out)
{
    rt_arena arena = {}, scratch = {};
    rtree_tree *tree = RT_NEW(&arena, rtree_tree, 1);
    if (!tree)
        return rt_set_out_of_memory(context->err);
    *tree = (rtree_tree){.arena = arena, .honest = honest};
    rtree_status status = initialize_tree(context, selected, rows, &scratch, tree);
    rt_arena_free(&scratch);
    if (status != RTREE_OK) {
        rtree_tree_free(tree);
        return status;
    }
    rt_score_set_warning(&context->score, context->err);
    *out = tree;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status fit_tree(rt_tree_fit_context *context, bool is_optimal,
                                           rtree_tree **out)
{
    rt_row_list splitting_rows, estimation_rows;
    rt_selected_tree selected = {};
    RT_TRY(rt_select_honest_rows(context, &splitting_rows, &estimation_rows));
    RT_TRY(is_optimal ? rt_build_optimal_partition(context, splitting_rows, &context->arena,
                                                   &selected.structure)
                      : rt_select_greedy_tree(context, splitting_rows, &context->arena, &selected));
    bool honest = rt_is_single_tree_honest(context->score.type, context->params);
    if (honest) {
        rt_arena scratch = {};
        rtree_status status =
            prune_small_leaves(context, estimation_rows, &scratch, &context->arena, &selected);
        rt_arena_free(&scratch);
        RT_TRY(status);
    }
    return rt_single_tree_create(context, &selected, estimation_rows, honest, out);
}

rtree_status rtree_tree_fit(const rtree_data *data, const rtree_options *options, rtree_tree **out,
                            rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_single_tree_params params = rt_parse_single_tree_params(options);
    RT_TRY(rt_check_tree_options(data, &params, err));
    RT_TRY(rt_score_check_roles(data, options, err));
    RT_TRY(rt_check_tree_memory(data, &params, 0, err));
    bool is_optimal = params.partition_method == RT_PARTITION_OPTIMAL;
    rt_tree_fit_context context;
    rtree_status status = rt_tree_fit_context_init(&context, data, &params, !is_optimal, err);
    if (status == RTREE_OK)
        status = fit_tree(&context, is_optimal, out);
    if (status == RTREE_OK)
        rt_warn_about_unused_options(options, "tree", err);
    rt_arena_free(&context.arena);
    return status;
}

void rtree_tree_free(rtree_tree *tree)
{
    if (tree)
        rt_arena_free(&tree->arena);
}
