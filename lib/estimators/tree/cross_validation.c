/* Cross-validation of the cost-complexity path. */
#include <string.h>

#include "base/parallel.h"
#include "base/table.h"
#include "estimators/tree/pruning_path.h"
#include "estimators/tree/tree.h"

/* Sums over the held-out rows, with weights w and losses l. */
typedef struct loss_sums {
    double weighted_loss, cross_product, squared_loss; /* w l, w^2 l and (w l)^2 */
} loss_sums;

typedef struct cv_workspace {
    const rt_tree_fit_context *context;
    int64_t step_count;
    double scale;         /* divides the losses, whose squares could overflow */
    double *step_penalty; /* by step: a penalty inside its interval */
    /* By step: this fold's differences from the previous step, and the totals over the folds so
     * far. */
    loss_sums *fold_deltas, *totals;
    double fold_weight, fold_squares; /* w and w^2 */
    double *scratch;
    const rt_tree_structure *structure; /* of this fold */
    const rt_pruning_path *path;
    int64_t *first_step; /* by node of this fold's tree: the first step that contains it */
} cv_workspace;

/* Returns the first step that keeps a split with this critical_penalty. */
static int64_t find_first_step(const cv_workspace *state, double critical_penalty)
{
    int64_t low = 0, high = state->step_count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (state->step_penalty[middle] < critical_penalty)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void add_sums(loss_sums *to, loss_sums sums, double sign)
{
    to->weighted_loss += sign * sums.weighted_loss;
    to->cross_product += sign * sums.cross_product;
    to->squared_loss += sign * sums.squared_loss;
}

/* Adds the loss of `rows` to the steps in which `node` is a leaf. */
[[nodiscard]] static rtree_status add_node_loss(void *user_data, int32_t node, rt_row_list rows,
                                                const uint8_t *goes_right)
{
    cv_workspace *state = user_data;
    const rt_score *score = &state->context->score;
    int64_t from = state->first_step[node];
    int64_t to = goes_right
                     ? rt_max(from, find_first_step(state, state->path->critical_penalty[node]))
                     : state->step_count;
    for (int side = 0; goes_right && side < 2; side++)
        state->first_step[rt_get_child_index(state->structure, node, side)] = to;
    const double *theta = state->path->nodes.estimate + node * score->output_count;
    loss_sums sums = {};
    for (int64_t i = 0; from < to && i < rows.count; i++) {
        double weight = rt_get_weight(score->weight, rows.indices[i]);
        double loss =
            score->type->compute_loss(score, rows.indices[i], theta, state->scratch) / state->scale;
        add_sums(&sums, (loss_sums){loss, weight * loss, weight * loss * loss}, weight);
    }
    add_sums(&state->fold_deltas[from], sums, 1);
    add_sums(&state->fold_deltas[to], sums, -1);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status evaluate_fold(cv_workspace *state, rt_tree_params tree_params,
                                                const rt_unit_permutation *permutation,
                                                int64_t fold, int64_t fold_count, rt_arena *arena)
{
    const rt_tree_fit_context *context = state->context;
    rt_row_list held_out, training_rows;
    rt_unpruned_tree unpruned;
    rt_pruning_path path;
    rt_leaf_assignment assignment;
    RT_TRY(rt_report_progress(context->params->execution, "cross-validating", fold, fold_count,
                              context->err));
    RT_TRY(rt_split_permuted_rows(permutation, permutation->unit_count * fold / fold_count,
                                  permutation->unit_count * (fold + 1) / fold_count, arena,
                                  &held_out, &training_rows, context->err));
    RT_TRY(rt_grow_unpruned_tree(context, tree_params, training_rows, arena, &unpruned));
    RT_TRY(rt_pruning_path_compute(context, &unpruned.assignment, arena, &path));
    RT_TRY(rt_assign_rows_to_leaves(context, &unpruned.assignment.structure, held_out, arena,
                                    &assignment));
    state->first_step = RT_NEW_ZERO(arena, int64_t, path.nodes.node_count);
    if (!state->first_step)
        return rt_set_out_of_memory(context->err);
    state->structure = &assignment.structure;
    state->path = &path;
    state->fold_weight = state->fold_squares = 0;
    for (int64_t i = 0; i < held_out.count; i++) {
        double weight = rt_get_weight(context->score.weight, held_out.indices[i]);
        state->fold_weight += weight;
        state->fold_squares += weight * weight;
    }
    memset(state->fold_deltas, 0, ((size_t)state->step_count + 1) * sizeof *state->fold_deltas);
    rtree_status status = rt_visit_nodes(&assignment, add_node_loss, state, context->err);
    state->structure = nullptr;
    state->path = nullptr;
    return status;
}

/* Adds the fold to the totals over independent units. These are its rows, or the whole fold if the
 * data is clustered. */
static void add_fold(cv_workspace *state, double *weight, double *squares)
{
    bool is_clustered = state->context->sample.is_clustered;
    loss_sums sums = {};
    for (int64_t step = 0; step < state->step_count; step++) {
        add_sums(&sums, state->fold_deltas[step], 1);
        loss_sums fold_as_unit = {sums.weighted_loss, state->fold_weight * sums.weighted_loss,
                                  sums.weighted_loss * sums.weighted_loss};
        add_sums(&state->totals[step], is_clustered ? fold_as_unit : sums, 1);
    }
    *weight += state->fold_weight;
    *squares += is_clustered ? state->fold_weight * state->fold_weight : state->fold_squares;
}

typedef struct cv_result {
    double *error, *std_error; /* by step */
} cv_result;

[[nodiscard]] static rtree_status run_folds(cv_workspace *state, const rt_unpruned_tree *unpruned,
                                            rt_arena *arena, cv_result result)
{
    const rt_tree_fit_context *context = state->context;
    rt_unit_permutation permutation;
    RT_TRY(rt_permute_units(context, unpruned->assignment.rows, "tree folds", arena, &permutation));
    int64_t fold_count = rt_min(context->params->fold_count, permutation.unit_count);
    if (fold_count < 2)
        return rt_set_error(context->err, RTREE_INVALID_DATA,
                            "cross-validation requires at least two rows or clusters, got %" PRId64,
                            permutation.unit_count);
    double weight = 0, squares = 0;
    for (int64_t fold = 0; fold < fold_count; fold++) {
        rt_arena scratch = {};
        rtree_status status =
            evaluate_fold(state, unpruned->tree_params, &permutation, fold, fold_count, &scratch);
        rt_arena_free(&scratch);
        RT_TRY(status);
        add_fold(state, &weight, &squares);
    }
    for (int64_t step = 0; step < state->step_count; step++) {
        loss_sums sums = state->totals[step];
        double mean = sums.weighted_loss / weight;
        double squared_deviations =
            sums.squared_loss - 2 * mean * sums.cross_product + mean * mean * squares;
        if (!isfinite(squared_deviations))
            return rt_set_error(context->err, RTREE_INVALID_DATA,
                                "cross-validation failed because a held-out row has an infinite "
                                "loss; use prune=adjusted_sise");
        result.error[step] = state->scale * mean;
        result.std_error[step] =
            state->scale * sqrt(fmax(squared_deviations, 0) / (weight * weight - squares));
    }
    return RTREE_OK;
}

/* Returns the geometric mean of the bounds of the step's penalty interval. */
static double get_step_penalty(const rt_pruning_path *path, int64_t step)
{
    return step > 0 ? sqrt(path->penalty[step]) * sqrt(path->penalty[step - 1]) : INFINITY;
}

[[nodiscard]] static rtree_status cross_validate(const rt_tree_fit_context *context,
                                                 const rt_unpruned_tree *unpruned,
                                                 const rt_pruning_path *path, rt_arena *arena,
                                                 cv_result *result)
{
    int64_t step_count = path->step_count;
    cv_workspace state = {
        .context = context,
        .step_count = step_count,
        .scale = path->train_error[0] != 0 ? fabs(path->train_error[0]) : 1,
        .step_penalty = RT_NEW(arena, double, step_count),
        .fold_deltas = RT_NEW(arena, loss_sums, step_count + 1),
        .totals = RT_NEW_ZERO(arena, loss_sums, step_count),
        .scratch = RT_NEW(arena, double, rt_score_get_scratch_size(&context->score, 1, 0))};
    *result = (cv_result){RT_NEW(arena, double, step_count), RT_NEW(arena, double, step_count)};
    if (arena->failed)
        return rt_set_out_of_memory(context->err);
    for (int64_t step = 0; step < step_count; step++)
        state.step_penalty[step] = get_step_penalty(path, step);
    return run_folds(&state, unpruned, arena, *result);
}

static int64_t select_step(cv_result result, int64_t step_count, bool one_std_error)
{
    int64_t best_step = 0, step = 0;
    for (int64_t i = 1; i < step_count; i++)
        best_step = result.error[i] < result.error[best_step] ? i : best_step;
    while (result.error[step] >
           result.error[best_step] + (one_std_error ? result.std_error[best_step] : 0))
        step++;
    return step;
}

[[nodiscard]] static rtree_status apply_leaf_penalty(const rt_tree_fit_context *context,
                                                     const rt_unpruned_tree *unpruned,
                                                     rt_arena *arena, double *net_gain)
{
    rt_pruning_path path;
    RT_TRY(rt_pruning_path_compute(context, &unpruned->assignment, arena, &path));
    rt_pruning_method method = context->params->pruning_method;
    double penalty = context->params->leaf_penalty;
    if (method != RT_PRUNING_COST_COMPLEXITY) {
        cv_result result;
        RT_TRY(cross_validate(context, unpruned, &path, arena, &result));
        penalty = path.penalty[select_step(result, path.step_count, method == RT_PRUNING_CV_1SE)];
    }
    /* The critical penalties of a group of splits sum to its gain. Unlike the gains, they select
     * exactly the subtree that the path lists. */
    for (int32_t split = 0; split < unpruned->assignment.structure.split_count; split++)
        net_gain[split] = path.critical_penalty[split] - penalty;
    return RTREE_OK;
}

rtree_status rt_compute_cost_complexity_net_gains(const rt_tree_fit_context *context,
                                                  const rt_unpruned_tree *unpruned,
                                                  double *net_gain)
{
    rt_arena arena = {};
    rtree_status status = apply_leaf_penalty(context, unpruned, &arena, net_gain);
    rt_arena_free(&arena);
    return status;
}

[[nodiscard]] static rtree_status tabulate_path(rt_tree_fit_context *context, rtree_table **out)
{
    static const char *const names[] = {"leaves", "leaf_penalty", "train_error", "cv_error",
                                        "cv_std_error"};
    rt_row_list splitting_rows, estimation_rows;
    rt_unpruned_tree unpruned;
    rt_pruning_path path;
    cv_result result;
    RT_TRY(rt_select_honest_rows(context, &splitting_rows, &estimation_rows));
    RT_TRY(rt_grow_unpruned_tree(
        context, rt_get_single_tree_limits(context->params, context->ranks.feature_count),
        splitting_rows, &context->arena, &unpruned));
    RT_TRY(rt_pruning_path_compute(context, &unpruned.assignment, &context->arena, &path));
    RT_TRY(cross_validate(context, &unpruned, &path, &context->arena, &result));
    RT_TRY(rt_table_create(path.step_count, 5, names, out, context->err));
    const double *const columns[] = {path.leaf_counts, path.penalty, path.train_error, result.error,
                                     result.std_error};
    for (int64_t i = 0; i < 5 * path.step_count; i++)
        (*out)->values[i] = columns[i % 5][i / 5];
    return RTREE_OK;
}

rtree_status rtree_tree_pruning_path(const rtree_data *data, const rtree_options *options,
                                     rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rtree_options view = rt_options_overlay(options, nullptr);
    rt_option_set_string(&view, RT_KEY_PARTITION, "greedy");
    rt_option_set_string(&view, RT_KEY_PRUNE, "cv_min");
    rt_option_unset(&view, RT_KEY_LEAF_PENALTY);
    rt_single_tree_params params = rt_parse_single_tree_params(&view);
    RT_TRY(rt_check_tree_options(data, &params, err));
    RT_TRY(rt_check_tree_memory(data, &params, 0, err));
    rt_tree_fit_context context;
    rtree_status status = rt_tree_fit_context_init(&context, data, &params, true, err);
    if (status == RTREE_OK)
        status = tabulate_path(&context, out);
    rt_arena_free(&context.arena);
    return status;
}
