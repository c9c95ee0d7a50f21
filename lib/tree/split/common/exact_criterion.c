#include "tree/split/common/exact_criterion.h"

/* The arrays of 2 are by side. */
struct rt_exact_criterion {
    const rt_split_context *context;
    double weight_sums[2], *estimates[2], *score_scratch;
    /* For a score with moments. */
    double *moment_sums[2], *moments;
    /* For any other score. */
    uint8_t *sides; /* by row */
    int32_t *child_rows;
    double *child_weights;
};

rt_exact_criterion *rt_exact_criterion_create(const rt_split_context *context, rt_arena *arena)
{
    const rt_score *score = context->score;
    rt_exact_criterion criterion = {
        .context = context,
        .score_scratch =
            RT_NEW(arena, double, rt_score_get_scratch_size(score, context->row_capacity, 0)),
        .moments = RT_NEW(arena, double, score->moment_count),
        .sides = RT_NEW(arena, uint8_t, context->ranks->row_count),
        .child_rows = RT_NEW(arena, int32_t, context->stride),
        .child_weights = RT_NEW(arena, double, context->stride)};
    for (int side = 0; side < 2; side++) {
        criterion.estimates[side] = RT_NEW(arena, double, score->output_count);
        criterion.moment_sums[side] = RT_NEW(arena, double, score->moment_count);
    }
    return RT_NEW_COPY(arena, rt_exact_criterion, &criterion, 1);
}

/* Returns the weight of `row`, or 0 for an estimation row. */
static double get_splitting_weight(const rt_split_context *context, int32_t row)
{
    bool is_hidden = context->is_estimation_row && context->is_estimation_row[row];
    return is_hidden ? 0 : rt_get_weight(context->weights, row);
}

/* Adds `row` to `side`. If that is the left, also removes it from the right. */
static void add_row(rt_exact_criterion *criterion, int32_t row, int side)
{
    const rt_score *score = criterion->context->score;
    double weight = get_splitting_weight(criterion->context, row);
    double removed_weight = side == 0 ? weight : 0;
    criterion->sides[row] = (uint8_t)side;
    criterion->weight_sums[side] += weight;
    criterion->weight_sums[1] -= removed_weight;
    if (score->moment_count > 0)
        score->type->compute_row_moments(score, &row, 1, criterion->moments);
    for (int64_t m = 0; m < score->moment_count; m++) {
        criterion->moment_sums[side][m] += weight * criterion->moments[m];
        criterion->moment_sums[1][m] -= removed_weight * criterion->moments[m];
    }
}

void rt_exact_criterion_reset(rt_exact_criterion *criterion, const rt_open_node *node)
{
    const rt_split_context *context = criterion->context;
    for (int side = 0; side < 2; side++) {
        criterion->weight_sums[side] = 0;
        memset(criterion->moment_sums[side], 0,
               (size_t)context->score->moment_count * sizeof(double));
    }
    for (int32_t i = node->begin; i < node->end; i++)
        add_row(criterion, context->by_position.row_indices[i], 1);
}

void rt_exact_criterion_move_left(rt_exact_criterion *criterion, int32_t row)
{
    add_row(criterion, row, 0);
}

/* Solves the score in one child, into criterion->estimates[side]. */
static rtree_reason solve_child(rt_exact_criterion *criterion, const rt_open_node *node, int side)
{
    const rt_split_context *context = criterion->context;
    const rt_score *score = context->score;
    if (score->moment_count > 0) {
        for (int64_t m = 0; m < score->moment_count; m++)
            criterion->moments[m] = criterion->moment_sums[side][m] / criterion->weight_sums[side];
        return score->type->solve_moments(score, criterion->moments, criterion->estimates[side],
                                          nullptr, criterion->score_scratch);
    }
    rt_neighbours child = {.row_indices = criterion->child_rows, .alpha = criterion->child_weights};
    for (int32_t i = node->begin; i < node->end; i++) {
        int32_t row = context->by_position.row_indices[i];
        double weight = get_splitting_weight(context, row) / criterion->weight_sums[side];
        criterion->child_rows[child.row_count] = row;
        criterion->child_weights[child.row_count] = weight;
        child.row_count += criterion->sides[row] == side && weight > 0;
    }
    if (child.row_count == 0)
        return RTREE_REASON_NO_SUPPORT;
    return rt_score_solve(score, &child, criterion->estimates[side], nullptr,
                          criterion->score_scratch);
}

double rt_exact_criterion_compute_gain(rt_exact_criterion *criterion, const rt_open_node *node)
{
    /* A smaller fraction of the node's weight may be only rounding error from add_row. */
    constexpr double MIN_WEIGHT_FRACTION = 1e-12;
    const double *weights = criterion->weight_sums;
    double squared_distance = 0, total_weight = weights[0] + weights[1];
    for (int side = 0; side < 2; side++)
        if (!(weights[side] > MIN_WEIGHT_FRACTION * total_weight) ||
            solve_child(criterion, node, side) != RTREE_REASON_NONE)
            return 0;
    for (int64_t k = 0; k < criterion->context->score->output_count; k++) {
        double difference = criterion->estimates[0][k] - criterion->estimates[1][k];
        squared_distance += difference * difference;
    }
    return isfinite(squared_distance) ? weights[0] * weights[1] / total_weight * squared_distance
                                      : 0;
}
