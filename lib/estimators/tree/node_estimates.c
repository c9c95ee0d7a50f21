#include "estimators/tree/node_estimates.h"

#include <string.h>

#include "risk/cell.h"

rt_estimation_inputs rt_get_estimation_inputs(const rt_tree_fit_context *context,
                                              bool estimates_only)
{
    const double *outcome = context->data->roles[RT_ROLE_OUTCOME].values;
    return (rt_estimation_inputs){
        .score = &context->score,
        .outcome = rt_is_mean_score(context->score.type) ? outcome : nullptr,
        .unit_of_row =
            context->sample.is_clustered && !estimates_only ? context->sample.unit_of_row : nullptr,
        .unit_count = context->sample.unit_count,
        .estimates_only = estimates_only};
}

/* Sets cells[node] to the moments of outcome column k, or only of the weights if inputs->outcome is
 * nullptr. Each leaf is summed relative to its first outcome, offsets[leaf], which preserves
 * precision under a large offset and the exact value of a constant leaf. */
static void sum_cells(const rt_estimation_inputs *inputs, const rt_leaf_assignment *assignment,
                      int64_t k, rt_cell *cells, double *offsets)
{
    const rt_tree_structure *structure = &assignment->structure;
    rt_cell *leaves = cells + structure->split_count;
    memset(leaves, 0, ((size_t)structure->split_count + 1) * sizeof *leaves);
    for (int64_t i = 0; i < assignment->rows.count; i++) {
        int32_t row = assignment->rows.indices[i], leaf = assignment->leaf_indices[i];
        double y = inputs->outcome ? inputs->outcome[row * inputs->score->output_count + k] : 0;
        if (leaves[leaf].weight == 0)
            offsets[leaf] = y;
        rt_cell_add(&leaves[leaf], y - offsets[leaf], rt_get_weight(inputs->score->weight, row));
    }
    for (int32_t leaf = 0; leaf <= structure->split_count; leaf++)
        leaves[leaf].mean += leaves[leaf].weight > 0 ? offsets[leaf] : 0;
    for (int32_t split = structure->split_count - 1; split >= 0; split--)
        cells[split] = rt_cell_merge(cells[rt_get_child_index(structure, split, 0)],
                                     cells[rt_get_child_index(structure, split, 1)]);
}

static void set_node_counts(const rt_leaf_assignment *assignment, const rt_cell *cells,
                            rt_node_estimates *nodes)
{
    const rt_tree_structure *structure = &assignment->structure;
    for (int64_t i = 0; i < assignment->rows.count; i++)
        nodes->row_counts[structure->split_count + assignment->leaf_indices[i]]++;
    for (int32_t node = rt_count_nodes(structure) - 1; node >= 0; node--) {
        if (node < structure->split_count)
            nodes->row_counts[node] = nodes->row_counts[rt_get_child_index(structure, node, 0)] +
                                      nodes->row_counts[rt_get_child_index(structure, node, 1)];
        nodes->weight[node] = cells[node].weight;
        nodes->bessel_factor[node] = rt_cell_get_bessel_factor(cells[node]);
        nodes->reason[node] = cells[node].pairs > 0 ? RTREE_REASON_NONE : RTREE_REASON_TOO_FEW_ROWS;
    }
}

/* Sets output k of every node from `cells`. The standard errors assume independent rows of equal
 * weight. */
static void set_node_means(const rt_cell *cells, int64_t k, rt_node_estimates *nodes)
{
    double sum = 0;
    for (int64_t node = 0; node < nodes->node_count; node++) {
        int64_t index = node * nodes->output_count + k;
        nodes->estimate[index] = cells[node].mean;
        nodes->variance[index] = rt_cell_get_variance(cells[node]);
        nodes->std_error[index] = sqrt(nodes->variance[index] / cells[node].weight);
        if (node >= nodes->node_count / 2)
            sum += cells[node].squares * rt_get_sise_factor(rt_cell_get_bessel_factor(cells[node]));
    }
    if (nodes->output_count == 1 && isfinite(sum))
        nodes->sise = sum / cells[0].weight;
}

typedef struct node_solver {
    rt_estimation_inputs inputs;
    rt_node_estimates *nodes;
    double *alpha, *theta, *influence, *scratch;
    double *unit_sums; /* all 0 between calls */
    rtree_error *err;
} node_solver;

/* Returns the sum over sampling units of (sum of alpha[i] * values[i * stride])^2. If `values` is
 * nullptr, every value is 1. */
static double sum_unit_squares(const node_solver *state, rt_row_list rows, const double *values,
                               int64_t stride)
{
    const int32_t *unit_of_row = state->inputs.unit_of_row;
    double squares = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        double term = state->alpha[i] * (values ? values[i * stride] : 1);
        if (unit_of_row)
            state->unit_sums[unit_of_row[rows.indices[i]]] += term;
        else
            squares += term * term;
    }
    for (int64_t i = 0; unit_of_row && i < rows.count; i++) {
        double *sum = &state->unit_sums[unit_of_row[rows.indices[i]]];
        squares += *sum * *sum;
        *sum = 0;
    }
    return squares;
}

static double compute_cluster_bessel_factor(const node_solver *state, rt_row_list rows)
{
    const int32_t *unit_of_row = state->inputs.unit_of_row;
    for (int64_t i = 1; i < rows.count; i++)
        if (unit_of_row[rows.indices[i]] != unit_of_row[rows.indices[0]])
            return fmax(0, 1 - sum_unit_squares(state, rows, nullptr, 0));
    return 0;
}

[[nodiscard]] static rtree_status solve_node(void *user_data, int32_t node, rt_row_list rows,
                                             const uint8_t *goes_right)
{
    (void)goes_right;
    const node_solver *state = user_data;
    const rt_score *score = state->inputs.score;
    rt_node_estimates *nodes = state->nodes;
    if (rows.count == 0)
        return RTREE_OK;
    for (int64_t i = 0; i < rows.count; i++)
        state->alpha[i] = rt_get_weight(score->weight, rows.indices[i]) / nodes->weight[node];
    rt_neighbours neighbours = {
        .row_count = rows.count, .row_indices = rows.indices, .alpha = state->alpha};
    double *theta =
        state->inputs.outcome ? state->theta : nodes->estimate + node * nodes->output_count;
    rtree_reason reason =
        rt_score_solve(score, &neighbours, theta, state->influence, state->scratch);
    if (reason == RTREE_REASON_CALLBACK_FAILED)
        return rt_set_error(state->err, RTREE_CALLBACK_FAILED, "the score's callback failed");
    if (state->inputs.unit_of_row)
        nodes->bessel_factor[node] = compute_cluster_bessel_factor(state, rows);
    double bessel_factor = nodes->bessel_factor[node];
    bool has_std_error = state->influence && rt_is_estimate_defined(reason) && bessel_factor > 0;
    for (int64_t k = 0; k < nodes->output_count; k++)
        nodes->std_error[node * nodes->output_count + k] =
            has_std_error
                ? sqrt(sum_unit_squares(state, rows, state->influence + k, nodes->output_count) /
                       bessel_factor)
                : NAN;
    nodes->reason[node] =
        reason == RTREE_REASON_NONE && bessel_factor == 0 ? RTREE_REASON_TOO_FEW_ROWS : reason;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status solve_nodes(rt_estimation_inputs inputs,
                                              const rt_leaf_assignment *assignment,
                                              rt_arena *scratch, rt_node_estimates *nodes,
                                              rtree_error *err)
{
    int64_t count = assignment->rows.count;
    node_solver state = {
        .inputs = inputs,
        .nodes = nodes,
        .alpha = RT_NEW(scratch, double, count),
        .theta = RT_NEW(scratch, double, nodes->output_count),
        .influence =
            inputs.estimates_only ? nullptr : RT_NEW(scratch, double, nodes->output_count *count),
        .scratch = RT_NEW(scratch, double, rt_score_get_scratch_size(inputs.score, count, 0)),
        .unit_sums = inputs.unit_of_row ? RT_NEW_ZERO(scratch, double, inputs.unit_count) : nullptr,
        .err = err};
    return scratch->failed ? rt_set_out_of_memory(err)
                           : rt_visit_nodes(assignment, solve_node, &state, err);
}

static void copy_estimate(rt_node_estimates *nodes, int64_t to, int64_t from)
{
    memcpy(nodes->estimate + to * nodes->output_count, nodes->estimate + from * nodes->output_count,
           (size_t)nodes->output_count * sizeof(double));
}

static void fill_empty_nodes(rt_node_estimates *nodes)
{
    for (int64_t node = 1; node < nodes->node_count; node++) {
        if (nodes->row_counts[node] > 0)
            continue;
        copy_estimate(nodes, node, 0);
        for (int64_t k = 0; k < nodes->output_count; k++)
            nodes->std_error[node * nodes->output_count + k] = NAN;
        if (!rt_is_estimate_defined(nodes->reason[0]))
            nodes->reason[node] = nodes->reason[0];
    }
}

[[nodiscard]] static rtree_status compute_node_estimates(rt_estimation_inputs inputs,
                                                         const rt_leaf_assignment *assignment,
                                                         rt_arena *scratch,
                                                         rt_node_estimates *nodes, rtree_error *err)
{
    rt_cell *cells = RT_NEW(scratch, rt_cell, nodes->node_count);
    double *offsets = RT_NEW(scratch, double, nodes->node_count / 2 + 1);
    if (!cells || !offsets)
        return rt_set_out_of_memory(err);
    for (int64_t k = 0; k < (inputs.outcome ? nodes->output_count : 1); k++) {
        sum_cells(&inputs, assignment, k, cells, offsets);
        if (inputs.outcome)
            set_node_means(cells, k, nodes);
    }
    set_node_counts(assignment, cells, nodes);
    bool has_closed_form = inputs.estimates_only || (!inputs.unit_of_row && !inputs.score->weight);
    if (!inputs.outcome || !has_closed_form)
        RT_TRY(solve_nodes(inputs, assignment, scratch, nodes, err));
    fill_empty_nodes(nodes);
    return RTREE_OK;
}

rtree_status rt_estimate_nodes(rt_estimation_inputs inputs, const rt_leaf_assignment *assignment,
                               rt_arena *arena, rt_node_estimates *nodes, rtree_error *err)
{
    int64_t count = rt_count_nodes(&assignment->structure),
            value_count = count * inputs.score->output_count;
    *nodes = (rt_node_estimates){.node_count = count,
                                 .output_count = inputs.score->output_count,
                                 .row_counts = RT_NEW_ZERO(arena, int32_t, count),
                                 .weight = RT_NEW(arena, double, count),
                                 .bessel_factor = RT_NEW(arena, double, count),
                                 .reason = RT_NEW(arena, rtree_reason, count),
                                 .estimate = RT_NEW(arena, double, value_count),
                                 .std_error = RT_NEW(arena, double, value_count),
                                 .variance =
                                     inputs.outcome ? RT_NEW(arena, double, value_count) : nullptr,
                                 .sise = NAN};
    if (arena->failed)
        return rt_set_out_of_memory(err);
    rt_arena scratch = {};
    rtree_status status = compute_node_estimates(inputs, assignment, &scratch, nodes, err);
    rt_arena_free(&scratch);
    return status;
}

void rt_withhold_std_errors(rt_node_estimates *nodes)
{
    for (int64_t i = nodes->output_count; i < nodes->node_count * nodes->output_count; i++)
        nodes->std_error[i] = NAN;
}

typedef struct loss_accumulator {
    const rt_score *score;
    const rt_tree_structure *structure;
    rt_node_estimates *nodes;
    double *losses, *scratch;
} loss_accumulator;

[[nodiscard]] static rtree_status sum_losses(void *user_data, int32_t node, rt_row_list rows,
                                             const uint8_t *goes_right)
{
    const loss_accumulator *state = user_data;
    const rt_score *score = state->score;
    for (int side = 0; goes_right && side < 2; side++) {
        int32_t child = rt_get_child_index(state->structure, node, side);
        if (!rt_is_estimate_defined(state->nodes->reason[child]))
            copy_estimate(state->nodes, child, node);
    }
    const double *theta = state->nodes->estimate + node * score->output_count;
    double sum = 0;
    for (int64_t i = 0; i < rows.count; i++)
        sum += rt_get_weight(score->weight, rows.indices[i]) *
               score->type->compute_loss(score, rows.indices[i], theta, state->scratch);
    state->losses[node] = sum;
    return RTREE_OK;
}

rtree_status rt_compute_node_losses(const rt_tree_fit_context *context,
                                    const rt_leaf_assignment *assignment, rt_arena *arena,
                                    rt_node_estimates *nodes, double **losses)
{
    const rt_score *score = &context->score;
    if (!score->type->compute_loss)
        return rt_set_error(context->err, RTREE_UNSUPPORTED,
                            "score=%s has no loss, so prune must be adjusted_sise or none",
                            score->type->name);
    RT_TRY(rt_estimate_nodes(rt_get_estimation_inputs(context, true), assignment, arena, nodes,
                             context->err));
    if (!rt_is_estimate_defined(nodes->reason[0]))
        return rt_set_error(context->err, RTREE_INVALID_DATA,
                            "the score has no solution on the rows used for pruning: %s",
                            rtree_reason_string(nodes->reason[0]));
    *losses = RT_NEW(arena, double, nodes->node_count);
    if (!*losses)
        return rt_set_out_of_memory(context->err);
    if (nodes->variance && nodes->output_count == 1) {
        for (int64_t node = 0; node < nodes->node_count; node++) {
            double corrected_weight = nodes->weight[node] * nodes->bessel_factor[node];
            (*losses)[node] = corrected_weight > 0 ? nodes->variance[node] * corrected_weight : 0;
        }
        return RTREE_OK;
    }
    loss_accumulator state = {score, &assignment->structure, nodes, *losses,
                              RT_NEW(arena, double, rt_score_get_scratch_size(score, 1, 0))};
    return state.scratch ? rt_visit_nodes(assignment, sum_losses, &state, context->err)
                         : rt_set_out_of_memory(context->err);
}
