#include "tree/gradients.h"

#include "tree/dispatch.h"

rt_gradient_workspace rt_gradient_workspace_create(const rt_split_context *context, rt_arena *arena)
{
    int64_t scratch_size = rt_score_get_scratch_size(context->score, context->row_capacity, 0);
    return (rt_gradient_workspace){
        .score_scratch = RT_NEW(arena, double, scratch_size),
        .node_weights = context->weights ? RT_NEW_ZERO(arena, double, context->stride) : nullptr};
}

rt_gradient_table rt_gradient_table_create(const rt_split_context *context, bool has_doubles,
                                           rt_arena *arena)
{
    int64_t stride = context->stride;
    rt_gradient_table table = {.arms = RT_NEW(arena, uint8_t, stride)};
    if (has_doubles)
        table.gradients = RT_NEW(arena, double, (context->gradient_count * stride));
    if (has_doubles && context->has_hessians)
        table.hessians = RT_NEW_ZERO(arena, double, stride);
    if (!context->params.double_precision)
        table.fixed_point = RT_NEW_ZERO(arena, int32_t, (context->channel_count * stride));
    return table;
}

/* Returns min(ceil(fraction * row_count), row_count / 2). */
static int32_t compute_min_child_size(double fraction, int32_t row_count)
{
    /* The tolerance keeps 0.05 * 60, which rounds to just above 3, from becoming 4. */
    return (int32_t)rt_min((int64_t)(fraction * row_count + (1 - 1e-9)), row_count / 2);
}

/* Computes the gradients for regular_leaf > 0, from the splitting rows only. The estimation rows
 * form arm 0, which sets the minimum child size. Their gradients are 0, as are all gradients if the
 * score is undefined in the node. Returns false if the node is small enough to be a leaf. */
static bool compute_regular_gradients(const rt_split_context *context, double *score_scratch,
                                      rt_node_search *search)
{
    const int32_t *row_indices = context->by_position.row_indices + search->node.begin;
    const uint8_t *is_estimation_row = context->is_estimation_row;
    const rt_score *score = context->score;
    rt_gradients *gradients = &search->gradients;
    double *hessians = gradients->hessian;
    int32_t splitting_count = 0, *splitting_rows = context->scratch;
    for (int32_t i = 0; i < search->row_count; i++)
        if (!is_estimation_row || !is_estimation_row[row_indices[i]])
            splitting_rows[splitting_count++] = row_indices[i];
    int32_t estimation_count = search->row_count - (is_estimation_row ? splitting_count : 0);
    if (estimation_count < 2 * context->params.regular_leaf)
        return false;
    bool has_gradients = splitting_count > 1 &&
                         score->type->compute_gradients(score, splitting_rows, splitting_count,
                                                        gradients, score_scratch);
    /* Expands the splitting rows' results in place, to their positions in the node. */
    for (int32_t i = search->row_count - 1, source = splitting_count; i >= 0; i--) {
        bool is_hidden = is_estimation_row && is_estimation_row[row_indices[i]];
        bool is_used = has_gradients && !is_hidden;
        source -= !is_hidden;
        for (int k = 0; k < context->gradient_count; k++)
            gradients->gradient[k * gradients->stride + i] =
                is_used ? gradients->gradient[k * gradients->stride + source] : 0;
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): regular_leaf implies has_hessians */
        hessians[i] = is_used && score->has_hessian ? hessians[source] : is_used;
        gradients->arm[i] = is_hidden || !is_estimation_row ? 0 : RT_NO_ARM;
    }
    gradients->min_arm_rows[0] = (int32_t)rt_max(
        context->params.regular_leaf,
        compute_min_child_size(context->params.min_child_fraction, estimation_count));
    search->min_child_size = 1;
    return true;
}

bool rt_compute_node_gradients(const rt_split_context *context,
                               const rt_gradient_workspace *workspace, rt_node_search *search)
{
    const rt_tree_params *params = &context->params;
    const rt_gradient_table *table = &context->by_position;
    const rt_score *score = context->score;
    int32_t begin = search->node.begin, row_count = search->row_count;
    rt_gradients *gradients = &search->gradients;
    gradients->gradient = table->gradients + begin;
    gradients->stride = context->stride;
    gradients->hessian = table->hessians ? table->hessians + begin : nullptr;
    gradients->arm = table->arms + begin;
    for (int arm = 0; arm < score->arm_count; arm++)
        gradients->min_arm_rows[arm] = (int32_t)params->min_leaf;
    if (params->regular_leaf > 0)
        return compute_regular_gradients(context, workspace->score_scratch, search) &&
               context->kernels->prepare_gradients(context, workspace->node_weights, search);

    search->min_child_size = (int32_t)rt_max(
        rt_max(1, params->min_leaf), compute_min_child_size(params->min_child_fraction, row_count));
    return score->type->compute_gradients(score, table->row_indices + begin, row_count, gradients,
                                          workspace->score_scratch) &&
           context->kernels->prepare_gradients(context, workspace->node_weights, search);
}
