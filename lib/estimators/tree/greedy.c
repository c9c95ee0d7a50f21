#include "estimators/tree/greedy.h"

#include <string.h>

#include "risk/cell.h"

/* A degenerate tree takes time that is quadratic in its depth, so the default max_depth of a pruned
 * tree is BASE_MAX_DEPTH + 2 * feature_count. Only indicator features, split off one at a time,
 * give a long path that survives pruning. */
static constexpr int64_t BASE_MAX_DEPTH = 1000;

rt_tree_params rt_get_single_tree_limits(const rt_single_tree_params *params, int64_t feature_count)
{
    int64_t default_depth =
        params->pruning_method == RT_PRUNING_NONE ? 0 : BASE_MAX_DEPTH + 2 * feature_count;
    return (rt_tree_params){.min_split = params->min_split,
                            .min_leaf = params->min_leaf,
                            .min_child_fraction = params->min_child_fraction,
                            .max_depth = params->has_max_depth ? params->max_depth : default_depth,
                            .max_leaves = params->max_leaves,
                            .exact_criterion = params->exact_criterion,
                            .double_precision = true};
}

/* Copies built_tree out of the builder's buffers, with its splits in preorder and its leaves from
 * left to right. */
[[nodiscard]] static rtree_status copy_built_tree(const rt_tree_fit_context *context,
                                                  const rt_built_tree *built_tree,
                                                  rt_arena *scratch, rt_arena *arena,
                                                  rt_unpruned_tree *unpruned)
{
    rt_leaf_assignment *assignment = &unpruned->assignment;
    int32_t *new_leaf = nullptr, *old_split = nullptr;
    RT_TRY(rt_tree_structure_rewrite(&built_tree->structure, nullptr, arena, &assignment->structure,
                                     &new_leaf, &old_split, context->err));
    rt_split_record *records = RT_NEW(arena, rt_split_record, assignment->structure.split_count);
    int32_t *leaf = RT_NEW(arena, int32_t, assignment->rows.count);
    int32_t *leaf_of_row = RT_NEW_ZERO(scratch, int32_t, context->sample.row_count);
    if (!records || !leaf || !leaf_of_row)
        return rt_set_out_of_memory(context->err);
    for (int32_t split = 0; split < built_tree->structure.split_count; split++)
        records[split] = built_tree->records[old_split[split]];
    if (built_tree->structure.split_count > 0) {
        /* `leaf` temporarily holds the builder's leaf indices, in the builder's row order. */
        rt_built_tree_get_leaves(built_tree, assignment->rows.count, leaf);
        for (int64_t i = 0; i < assignment->rows.count; i++)
            leaf_of_row[built_tree->row_indices[i]] = new_leaf[leaf[i]];
    }
    for (int64_t i = 0; i < assignment->rows.count; i++)
        leaf[i] = leaf_of_row[assignment->rows.indices[i]];
    assignment->leaf_indices = leaf;
    unpruned->records = records;
    return RTREE_OK;
}

rtree_status rt_grow_unpruned_tree(const rt_tree_fit_context *context, rt_tree_params tree_params,
                                   rt_row_list rows, rt_arena *arena, rt_unpruned_tree *unpruned)
{
    *unpruned = (rt_unpruned_tree){.assignment.rows = rows, .tree_params = tree_params};
    rt_arena scratch = {};
    static const rt_split_record empty_record = {};
    rt_built_tree built_tree = {.records = &empty_record};
    rtree_status status = RTREE_OK;
    if (rows.count > 1) {
        rt_tree_builder *builder = rt_tree_builder_create(&context->ranks, &context->score,
                                                          &tree_params, rows.count, &scratch);
        status =
            builder
                ? rt_build_tree(builder, rows.indices, rows.count, nullptr,
                                rt_random_create_stream(context->params->seed, "single tree", 0),
                                context->params->options, &built_tree)
                : RTREE_OUT_OF_MEMORY;
    }
    status = status == RTREE_OK ? copy_built_tree(context, &built_tree, &scratch, arena, unpruned)
                                : rt_set_phase_error(status, "growing the tree", context->err);
    rt_arena_free(&scratch);
    return status;
}

int64_t rt_find_best_subtree(const rt_tree_structure *structure, const double *net_gain,
                             const rt_leaf_weight_bounds *weight_bounds, double *best_gain,
                             uint8_t *actions)
{
    for (int32_t node = rt_count_nodes(structure) - 1; node >= 0; node--) {
        bool is_allowed_leaf =
            !weight_bounds || (weight_bounds->weight[node] >= weight_bounds->min_weight &&
                               weight_bounds->weight[node] <= weight_bounds->max_weight);
        best_gain[node] = is_allowed_leaf ? 0 : -INFINITY;
        if (node >= structure->split_count)
            continue;
        double split_gain = net_gain[node] + best_gain[rt_get_child_index(structure, node, 0)] +
                            best_gain[rt_get_child_index(structure, node, 1)];
        actions[node] = split_gain > best_gain[node] ? RT_PRUNE_KEEP : RT_PRUNE_COLLAPSE;
        best_gain[node] = actions[node] == RT_PRUNE_KEEP ? split_gain : best_gain[node];
    }
    int64_t leaf_count = 1;
    for (int32_t split = 0; split < structure->split_count; split++) {
        leaf_count += actions[split] == RT_PRUNE_KEEP;
        for (int side = 0; side < 2 && actions[split] == RT_PRUNE_COLLAPSE; side++)
            if (structure->splits[split].child[side] >= 0)
                actions[structure->splits[split].child[side]] = RT_PRUNE_COLLAPSE;
    }
    return leaf_count;
}

/* Sets net_gain to each split's decrease in SISE on the rows of `assignment`, or to -infinity if a
 * child has fewer than two of them. */
[[nodiscard]] static rtree_status compute_sise_net_gains(const rt_tree_fit_context *context,
                                                         const rt_leaf_assignment *assignment,
                                                         rt_arena *arena, double *net_gain)
{
    const rt_tree_structure *structure = &assignment->structure;
    rt_node_estimates nodes;
    double *sise = nullptr;
    if (structure->split_count == 0)
        return RTREE_OK;
    RT_TRY(rt_compute_node_losses(context, assignment, arena, &nodes, &sise));
    for (int64_t node = 0; node < nodes.node_count; node++)
        sise[node] = nodes.bessel_factor[node] > 0
                         ? sise[node] * rt_get_sise_factor(nodes.bessel_factor[node])
                         : INFINITY;
    for (int32_t split = 0; split < structure->split_count; split++) {
        double children_sise = sise[rt_get_child_index(structure, split, 0)] +
                               sise[rt_get_child_index(structure, split, 1)];
        net_gain[split] = isfinite(children_sise) ? sise[split] - children_sise : -INFINITY;
    }
    return RTREE_OK;
}

/* An unpruned tree and the buffers that select its subtree, all allocated in `arena`. */
typedef struct pruning_candidate {
    rt_arena arena;
    rt_unpruned_tree unpruned;
    double *net_gain, *shrink_factor, *best_gain;
    uint8_t *actions;
} pruning_candidate;

[[nodiscard]] static rtree_status compute_net_gains(const rt_tree_fit_context *context,
                                                    rt_row_list held_out, rt_arena *scratch,
                                                    pruning_candidate *tree)
{
    const rt_unpruned_tree *unpruned = &tree->unpruned;
    rt_pruning_method method = context->params->pruning_method;
    bool is_adjusted = method == RT_PRUNING_ADJUSTED_SISE;
    if (is_adjusted || tree->shrink_factor)
        RT_TRY(
            rt_compute_adjusted_net_gains(context, unpruned, tree->net_gain, tree->shrink_factor));
    if (is_adjusted)
        return RTREE_OK;
    if (method == RT_PRUNING_NONE) {
        for (int32_t split = 0; split < unpruned->assignment.structure.split_count; split++)
            tree->net_gain[split] = unpruned->records[split].gain;
        return RTREE_OK;
    }
    if (method == RT_PRUNING_SISE)
        return compute_sise_net_gains(context, &unpruned->assignment, scratch, tree->net_gain);
    if (method == RT_PRUNING_HOLDOUT_SISE) {
        rt_leaf_assignment assignment;
        RT_TRY(rt_assign_rows_to_leaves(context, &unpruned->assignment.structure, held_out, scratch,
                                        &assignment));
        return compute_sise_net_gains(context, &assignment, scratch, tree->net_gain);
    }
    return rt_compute_cost_complexity_net_gains(context, unpruned, tree->net_gain);
}

/* Grows `tree` on `rows`, or on half of them for prune=holdout_sise, and computes each split's net
 * gain. */
[[nodiscard]] static rtree_status grow_candidate(const rt_tree_fit_context *context,
                                                 rt_tree_params tree_params, rt_row_list rows,
                                                 pruning_candidate *tree)
{
    rt_arena *arena = &tree->arena;
    rt_row_list held_out = {};
    if (context->params->pruning_method == RT_PRUNING_HOLDOUT_SISE && rows.count > 0)
        RT_TRY(rt_split_rows_randomly(context, rows, 0.5, "tree holdout", arena, &rows, &held_out));
    RT_TRY(rt_grow_unpruned_tree(context, tree_params, rows, arena, &tree->unpruned));
    const rt_tree_structure *structure = &tree->unpruned.assignment.structure;
    tree->net_gain = RT_NEW(arena, double, structure->split_count);
    tree->best_gain = RT_NEW(arena, double, rt_count_nodes(structure));
    tree->actions = RT_NEW(arena, uint8_t, structure->split_count);
    if (context->params->shrink)
        tree->shrink_factor = RT_NEW(arena, double, structure->split_count);
    if (arena->failed)
        return rt_set_out_of_memory(context->err);
    rt_arena scratch = {};
    rtree_status status = structure->split_count > 0
                              ? compute_net_gains(context, held_out, &scratch, tree)
                              : RTREE_OK;
    rt_arena_free(&scratch);
    return status;
}

rtree_status rt_prune_selected_tree(rt_selected_tree *selected, const uint8_t *actions,
                                    rt_arena *arena, rtree_error *err)
{
    int32_t *old_split = nullptr;
    RT_TRY(rt_tree_structure_rewrite(&selected->structure, actions, arena, &selected->structure,
                                     nullptr, selected->shrink_factor ? &old_split : nullptr, err));
    if (!old_split)
        return RTREE_OK;
    double *shrink_factor = RT_NEW(arena, double, selected->structure.split_count);
    if (!shrink_factor)
        return rt_set_out_of_memory(err);
    for (int32_t split = 0; split < selected->structure.split_count; split++)
        shrink_factor[split] = selected->shrink_factor[old_split[split]];
    selected->shrink_factor = shrink_factor;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status extract_subtree(const pruning_candidate *tree, rt_arena *arena,
                                                  rt_selected_tree *selected, rtree_error *err)
{
    *selected = (rt_selected_tree){tree->unpruned.assignment.structure, tree->shrink_factor};
    return rt_prune_selected_tree(selected, tree->actions, arena, err);
}

/* The best subtree so far whose smallest leaf weight is at least min_cell_ratio times the largest.
 */
typedef struct cell_ratio_search {
    double min_cell_ratio, total_net_gain;
    rt_arena arena;
    rt_selected_tree selected;
} cell_ratio_search;

/* The ratio of consecutive lower bounds on the leaf weight. */
static constexpr double WEIGHT_BOUND_STEP = 1.05;

/* Updates `search` with the best subtree whose leaf weights are in [min_weight, min_weight /
 * min_cell_ratio], for a geometric sequence of min_weight. */
[[nodiscard]] static rtree_status search_weight_bounds(const rt_tree_fit_context *context,
                                                       rt_row_list rows, pruning_candidate *tree,
                                                       cell_ratio_search *search)
{
    const rt_tree_structure *structure = &tree->unpruned.assignment.structure;
    double *weight = nullptr, min_weight = INFINITY;
    RT_TRY(rt_sum_node_weights(context, structure, rows, &tree->arena, &weight));
    for (int32_t node = structure->split_count; node < rt_count_nodes(structure); node++)
        min_weight = fmin(min_weight, weight[node]);
    min_weight = fmax(min_weight, weight[0] * 1e-12);
    while (min_weight > 0 && min_weight <= weight[0] / 2) {
        rt_leaf_weight_bounds weight_bounds = {weight, min_weight,
                                               min_weight / search->min_cell_ratio};
        min_weight *= WEIGHT_BOUND_STEP;
        rt_find_best_subtree(structure, tree->net_gain, &weight_bounds, tree->best_gain,
                             tree->actions);
        if (tree->best_gain[0] > search->total_net_gain) {
            search->total_net_gain = tree->best_gain[0];
            rt_arena_free(&search->arena);
            RT_TRY(extract_subtree(tree, &search->arena, &search->selected, context->err));
        }
    }
    return RTREE_OK;
}

/* One unbalanced split near the root would leave only very small or very large leaves, so the tree
 * is regrown with increasing min_leaf. The root alone always satisfies min_cell_ratio. */
[[nodiscard]] static rtree_status select_by_cell_ratio(const rt_tree_fit_context *context,
                                                       rt_row_list rows, double min_cell_ratio,
                                                       rt_arena *arena, rt_selected_tree *selected)
{
    cell_ratio_search search = {.min_cell_ratio = min_cell_ratio};
    rtree_status status = RTREE_OK;
    for (rt_tree_params tree_params =
             rt_get_single_tree_limits(context->params, context->ranks.feature_count);
         status == RTREE_OK && 2 * tree_params.min_leaf <= rows.count;
         tree_params.min_leaf += (tree_params.min_leaf + 1) / 2) {
        pruning_candidate tree = {};
        status = grow_candidate(context, tree_params, rows, &tree);
        if (status == RTREE_OK)
            status = search_weight_bounds(context, rows, &tree, &search);
        rt_arena_free(&tree.arena);
    }
    *selected = search.selected;
    rt_arena_adopt(arena, &search.arena);
    return status;
}

rtree_status rt_select_greedy_tree(const rt_tree_fit_context *context, rt_row_list rows,
                                   rt_arena *arena, rt_selected_tree *selected)
{
    pruning_candidate tree = {};
    rtree_status status = grow_candidate(
        context, rt_get_single_tree_limits(context->params, context->ranks.feature_count), rows,
        &tree);
    if (status == RTREE_OK) {
        const rt_tree_structure *structure = &tree.unpruned.assignment.structure;
        if (context->params->pruning_method == RT_PRUNING_NONE)
            memset(tree.actions, RT_PRUNE_KEEP, (size_t)structure->split_count);
        else
            rt_find_best_subtree(structure, tree.net_gain, nullptr, tree.best_gain, tree.actions);
        status = extract_subtree(&tree, arena, selected, context->err);
    }
    rt_arena_free(&tree.arena);
    double min_cell_ratio = context->params->min_cell_ratio;
    if (status != RTREE_OK || min_cell_ratio == 0)
        return status;

    double *weight = nullptr, min_weight = INFINITY, max_weight = 0;
    RT_TRY(rt_sum_node_weights(context, &selected->structure, rows, arena, &weight));
    for (int32_t node = selected->structure.split_count;
         node < rt_count_nodes(&selected->structure); node++) {
        min_weight = fmin(min_weight, weight[node]);
        max_weight = fmax(max_weight, weight[node]);
    }
    return min_weight >= min_cell_ratio * max_weight
               ? RTREE_OK
               : select_by_cell_ratio(context, rows, min_cell_ratio, arena, selected);
}
