/* The selection-adjusted SISE rule: a split's penalty is the gain that the best of its node's
 * candidate splits would have on pure noise. docs/tree.md gives the formulas. */
#include <string.h>

#include "base/parallel.h"
#include "estimators/tree/greedy.h"
#include "math/elementary.h"

/* The most rows whose pairwise products estimate the effective dimension of the gradients. */
static constexpr int MAX_PAIRED_ROWS = 48;

/* The rule's constants, which were selected by simulation. */
static constexpr double BASE_PENALTY = 4;
static constexpr double CANDIDATE_PENALTY = 2.5; /* times log(effective candidate count) */
static constexpr double IMBALANCE_PENALTY = 2;   /* times log(n^2 / (4 n_left n_right)) */
static constexpr double MIN_LAMBDA = 0.5;
static constexpr double SHRINK_STRENGTH = 0.3;

/* Sums over one child, with sample weights w, Hessians h and gradient residuals r. */
typedef struct child_sums {
    double count;
    double hessian_sum, hessian_squares; /* w h and (w h)^2 */
    double weighted_hessian_sum;         /* w^2 h */
    double squares, sandwich;            /* w r^2 and (w r)^2, over all gradient components */
} child_sums;

typedef struct penalty_workspace {
    const rt_tree_fit_context *context;
    const rt_unpruned_tree *unpruned;
    rt_gradients gradients;
    double *scratch;
    double *means;              /* 3 per gradient component: left child, right child, parent */
    double *paired_gradients;   /* MAX_PAIRED_ROWS x gradient components */
    double *unit_sums;          /* all 0 between calls; nullptr without clusters */
    double *terms;              /* by position in the node; nullptr without clusters */
    double *gain, *penalty;     /* by split, in units that are comparable between nodes */
    int32_t *unpaired_position; /* by leaf; nullptr unless the weights may be precisions */
    bool has_precision_weights; /* a row's noise variance is inverse to its weight */
} penalty_workspace;

static double get_hessian(const penalty_workspace *state, int64_t i)
{
    return state->gradients.hessian ? state->gradients.hessian[i] : 1;
}

static double get_row_weight(const penalty_workspace *state, rt_row_list rows, int64_t i)
{
    return rt_get_weight(state->context->score.weight, rows.indices[i]);
}

static bool has_unit_weights(const penalty_workspace *state)
{
    return !state->context->score.weight && !state->gradients.hessian;
}

static void sum_hessians(const penalty_workspace *state, rt_row_list rows,
                         const uint8_t *goes_right, child_sums *children)
{
    int64_t count = 0;
    for (int64_t i = 0; i < rows.count; i++)
        count += goes_right[i];
    bool is_unweighted = has_unit_weights(state);
    for (int side = 0; side < 2; side++) {
        double n = (double)(side ? count : rows.count - count), hessian_sum = is_unweighted ? n : 0;
        children[side] = (child_sums){.count = n,
                                      .hessian_sum = hessian_sum,
                                      .hessian_squares = hessian_sum,
                                      .weighted_hessian_sum = hessian_sum};
    }
    for (int64_t i = 0; !is_unweighted && i < rows.count; i++) {
        double weight = get_row_weight(state, rows, i);
        double hessian = weight * get_hessian(state, i);
        children[goes_right[i]].hessian_sum += hessian;
        children[goes_right[i]].hessian_squares += hessian * hessian;
        children[goes_right[i]].weighted_hessian_sum += weight * hessian;
    }
}

/* Adds `value` to sums[goes_right] without indexing, which keeps both sums in registers. */
static inline void add_to_child(double *sums, uint8_t goes_right, double value)
{
    double right_value = goes_right * value;
    sums[0] += value - right_value;
    sums[1] += right_value;
}

/* Adds gradient component k to `children`, and returns the left mean minus the right mean. */
static double sum_gradient(const penalty_workspace *state, rt_row_list rows,
                           const uint8_t *goes_right, int64_t k, child_sums *children)
{
    const double *gradient = state->gradients.gradient + k * state->gradients.stride;
    double *means = state->means + 3 * k, sums[2] = {}, squares[2] = {}, sandwich[2] = {};
    bool is_unweighted = has_unit_weights(state);
    for (int64_t i = 0; i < rows.count; i++)
        add_to_child(sums, goes_right[i],
                     is_unweighted ? gradient[i] : get_row_weight(state, rows, i) * gradient[i]);
    means[0] = sums[0] / children[0].hessian_sum;
    means[1] = sums[1] / children[1].hessian_sum;
    means[2] = (sums[0] + sums[1]) / (children[0].hessian_sum + children[1].hessian_sum);
    for (int64_t i = 0; is_unweighted && i < rows.count; i++) {
        double residual = gradient[i] - means[goes_right[i]];
        add_to_child(squares, goes_right[i], residual * residual);
    }
    for (int64_t i = 0; !is_unweighted && i < rows.count; i++) {
        double residual = gradient[i] - get_hessian(state, i) * means[goes_right[i]];
        double weighted = get_row_weight(state, rows, i) * residual;
        add_to_child(squares, goes_right[i], weighted * residual);
        add_to_child(sandwich, goes_right[i], weighted * weighted);
    }
    for (int side = 0; side < 2; side++) {
        children[side].squares += squares[side];
        children[side].sandwich += is_unweighted ? squares[side] : sandwich[side];
    }
    return means[0] - means[1];
}

/* Likelihood-ratio test on the differences between pairs of rows in one leaf: whether a row's
 * variance is inverse to its weight, and not constant. Requires the gradients of the root. */
static bool weights_are_precisions(const penalty_workspace *state, rt_row_list rows,
                                   int32_t *unpaired_position)
{
    const rt_leaf_assignment *assignment = &state->unpruned->assignment;
    double pairs = 0, unscaled = 0, scaled = 0, log_variance_sum = 0;
    memset(unpaired_position, -1,
           ((size_t)assignment->structure.split_count + 1) * sizeof *unpaired_position);
    for (int32_t i = 0; i < rows.count; i++) {
        int32_t other = unpaired_position[assignment->leaf_indices[i]];
        unpaired_position[assignment->leaf_indices[i]] = other < 0 ? i : -1;
        if (other < 0)
            continue;
        double difference = state->gradients.gradient[i] - state->gradients.gradient[other];
        double variance =
            1 / get_row_weight(state, rows, i) + 1 / get_row_weight(state, rows, other);
        pairs++;
        unscaled += difference * difference;
        scaled += difference * difference / variance;
        log_variance_sum += rt_log(variance);
    }
    return scaled > 0 && pairs * rt_log(unscaled / scaled) - log_variance_sum > 6;
}

static double get_bessel_factor(const child_sums *child)
{
    return fmax(0, 1 - child->hessian_squares / child->hessian_sum / child->hessian_sum);
}

/* Returns the variance of the difference of the children's means: the larger of the pooled estimate
 * and Welch's. */
static double compute_contrast_variance(const child_sums *children, bool has_precision_weights)
{
    double divisor = children[0].hessian_sum * get_bessel_factor(&children[0]) +
                     children[1].hessian_sum * get_bessel_factor(&children[1]);
    if (divisor == 0)
        return INFINITY;
    if (has_precision_weights)
        divisor = children[0].count + children[1].count - 2;
    double noise = (children[0].squares + children[1].squares) / divisor, pooled = 0, welch = 0;
    for (const child_sums *child = children; child < children + 2; child++) {
        double pooled_squares = noise * (has_precision_weights ? child->hessian_sum
                                                               : child->weighted_hessian_sum),
               scale = 1 / child->hessian_sum / child->hessian_sum;
        pooled += pooled_squares * scale;
        welch += (get_bessel_factor(child) > 0 ? child->sandwich / get_bessel_factor(child)
                                               : pooled_squares) *
                 scale;
    }
    return fmax(pooled, welch);
}

/* Returns the sum of terms[i] * terms[j] over ordered pairs of distinct rows in one cluster. */
static double sum_cluster_pairs(const penalty_workspace *state, rt_row_list rows)
{
    const int32_t *unit_of_row = state->context->sample.unit_of_row;
    double sum = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        double *prefix_sum = &state->unit_sums[unit_of_row[rows.indices[i]]];
        sum += 2 * *prefix_sum * state->terms[i];
        *prefix_sum += state->terms[i];
    }
    for (int64_t i = 0; i < rows.count; i++)
        state->unit_sums[unit_of_row[rows.indices[i]]] = 0;
    return sum;
}

/* Returns the term that within-cluster covariance adds to the contrast variance. Residuals are
 * taken about the parent's mean, because the mean of a single-cluster child would absorb the
 * covariance. */
static double compute_cluster_variance(const penalty_workspace *state, rt_row_list rows,
                                       const uint8_t *goes_right, const child_sums *children)
{
    for (int64_t i = 0; i < rows.count; i++)
        state->terms[i] = get_row_weight(state, rows, i) * get_hessian(state, i);
    double pairs = sum_cluster_pairs(state, rows), products = 0;
    for (int64_t i = 0; i < rows.count; i++)
        state->terms[i] /= goes_right[i] ? -children[1].hessian_sum : children[0].hessian_sum;
    double contrast_pairs = sum_cluster_pairs(state, rows);
    if (pairs <= 0 || contrast_pairs <= 0)
        return 0;
    for (int64_t k = 0; k < state->context->score.gradient_count; k++) {
        const double *gradient = state->gradients.gradient + k * state->gradients.stride;
        for (int64_t i = 0; i < rows.count; i++)
            state->terms[i] = get_row_weight(state, rows, i) *
                              (gradient[i] - get_hessian(state, i) * state->means[3 * k + 2]);
        products += sum_cluster_pairs(state, rows);
    }
    return fmax(0, products) / pairs * contrast_pairs;
}

/* Returns Satterthwaite's degrees of freedom, (trace V)^2 / trace V^2, for the covariance V of the
 * gradients. */
static double estimate_degrees_of_freedom(const penalty_workspace *state, rt_row_list rows,
                                          double scale)
{
    int64_t gradient_count = state->context->score.gradient_count,
            count = rt_min(rows.count, MAX_PAIRED_ROWS);
    double norm_products = 0, products = 0, prefix_sum = 0;
    for (int64_t a = 0; a < count && gradient_count > 1; a++) {
        int64_t i = a * rows.count / count;
        double *row = state->paired_gradients + a * gradient_count, squared_norm = 0;
        for (int64_t k = 0; k < gradient_count; k++) {
            double gradient = state->gradients.gradient[k * state->gradients.stride + i];
            row[k] = (gradient - get_hessian(state, i) * state->means[3 * k + 2]) / scale;
            squared_norm += row[k] * row[k];
        }
        for (const double *other = state->paired_gradients; other < row; other += gradient_count) {
            double product = 0;
            for (int64_t k = 0; k < gradient_count; k++)
                product += row[k] * other[k];
            products += product * product;
        }
        norm_products += squared_norm * prefix_sum;
        prefix_sum += squared_norm;
    }
    return products > 0 ? fmin(norm_products / products, (double)gradient_count) : 1;
}

/* Approximates the chi-square quantile with degrees_of_freedom that has the tail probability of
 * critical_value with one degree of freedom. */
static double convert_critical_value(double critical_value, double degrees_of_freedom)
{
    double root = sqrt(critical_value) + sqrt(degrees_of_freedom) - 1;
    return degrees_of_freedom == 1 ? critical_value : root * root;
}

/* Sets state->gain[split] and state->penalty[split] from the node's gradients. Leaves both
 * unchanged if the gradients give no variance estimate. */
static void compute_split_penalty(const penalty_workspace *state, int32_t split, rt_row_list rows,
                                  const uint8_t *goes_right)
{
    const rt_score *score = &state->context->score;
    child_sums children[2];
    sum_hessians(state, rows, goes_right, children);
    if (!(children[0].hessian_sum > 0 && children[1].hessian_sum > 0))
        return;
    double hessian_sum = children[0].hessian_sum + children[1].hessian_sum,
           contrast_weight = children[0].hessian_sum * children[1].hessian_sum / hessian_sum;
    double gain = 0;
    for (int64_t k = 0; k < score->gradient_count; k++) {
        double difference = sum_gradient(state, rows, goes_right, k, children);
        gain += contrast_weight * difference * difference;
    }
    double gradient_variance = (children[0].squares + children[1].squares + gain) / hessian_sum;
    if (!(gradient_variance > 0))
        return;
    double variance = compute_contrast_variance(children, state->has_precision_weights);
    if (!isfinite(variance))
        return;
    if (state->unit_sums)
        variance += compute_cluster_variance(state, rows, goes_right, children);

    const rt_split_record *record = &state->unpruned->records[split];
    double n = (double)rows.count, imbalance = n * n / (4 * children[0].count * children[1].count);
    double critical_value = BASE_PENALTY +
                            CANDIDATE_PENALTY * rt_log(fmax(record->candidate_count, 1)) +
                            IMBALANCE_PENALTY * rt_log(imbalance);
    double degrees_of_freedom = estimate_degrees_of_freedom(state, rows, sqrt(gradient_variance));
    double noise = contrast_weight * variance / degrees_of_freedom;
    /* The gain of a categorical split on noise is chi-square distributed. The splitter subtracted
     * its mean, level_discount, and the penalty covers its standard deviation. */
    double level_discount = record->gain > record->adjusted_gain
                                ? gain * (1 - record->adjusted_gain / record->gain)
                                : 0;
    /* Other scores rescale their gradients in each node, so only ratios are comparable between
     * nodes. */
    double gain_scale =
        rt_is_least_squares_score(score->type) ? 1 : gradient_variance / degrees_of_freedom;
    state->gain[split] = (gain - level_discount) / gain_scale;
    state->penalty[split] = (noise * convert_critical_value(critical_value, degrees_of_freedom) +
                             2 * sqrt(noise) * sqrt(level_discount)) /
                            gain_scale;
}

[[nodiscard]] static rtree_status evaluate_split(void *user_data, int32_t split, rt_row_list rows,
                                                 const uint8_t *goes_right)
{
    penalty_workspace *state = user_data;
    const rt_tree_fit_context *context = state->context;
    const rt_score *score = &context->score;
    if (!goes_right)
        return RTREE_OK;
    if (rows.count >= 1 << 16)
        RT_TRY(rt_report_progress(context->params->execution, "pruning", split,
                                  state->unpruned->assignment.structure.split_count, context->err));
    state->gain[split] = 0;
    state->penalty[split] = INFINITY;
    for (int arm = 0; arm < score->arm_count; arm++)
        state->gradients.min_arm_rows[arm] = (int32_t)state->unpruned->tree_params.min_leaf;
    bool has_gradients = score->type->compute_gradients(score, rows.indices, rows.count,
                                                        &state->gradients, state->scratch);
    if (state->gradients.callback_failed)
        return rt_set_error(context->err, RTREE_CALLBACK_FAILED, "the score's callback failed");
    if (has_gradients && split == 0 && state->unpaired_position)
        state->has_precision_weights =
            weights_are_precisions(state, rows, state->unpaired_position);
    if (has_gradients)
        compute_split_penalty(state, split, rows, goes_right);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status evaluate_splits(penalty_workspace *state)
{
    const rt_score *score = &state->context->score;
    const rt_sample *sample = &state->context->sample;
    int64_t count = state->unpruned->assignment.rows.count;
    rt_arena arena = {};
    state->gradients =
        (rt_gradients){.gradient = RT_NEW(&arena, double, score->gradient_count *count),
                       .stride = count,
                       .hessian = score->has_hessian ? RT_NEW(&arena, double, count) : nullptr,
                       .arm = RT_NEW(&arena, uint8_t, count)};
    state->scratch = RT_NEW(&arena, double, rt_score_get_scratch_size(score, count, 0));
    state->means = RT_NEW(&arena, double, 3 * score->gradient_count);
    state->paired_gradients = RT_NEW(&arena, double, score->gradient_count *MAX_PAIRED_ROWS);
    state->unit_sums =
        sample->is_clustered ? RT_NEW_ZERO(&arena, double, sample->unit_count) : nullptr;
    state->terms = sample->is_clustered ? RT_NEW(&arena, double, count) : nullptr;
    if (score->weight && rt_is_least_squares_score(score->type))
        state->unpaired_position =
            RT_NEW(&arena, int32_t, state->unpruned->assignment.structure.split_count + 1);
    rtree_error *err = state->context->err;
    rtree_status status =
        arena.failed ? rt_set_out_of_memory(err)
                     : rt_visit_nodes(&state->unpruned->assignment, evaluate_split, state, err);
    rt_arena_free(&arena);
    return status;
}

[[nodiscard]] static rtree_status compute_net_gains(penalty_workspace *state, rt_arena *arena,
                                                    double *net_gain, double *shrink_factor)
{
    const rt_tree_structure *structure = &state->unpruned->assignment.structure;
    state->gain = RT_NEW(arena, double, structure->split_count);
    state->penalty = RT_NEW(arena, double, structure->split_count);
    double *best_gain = RT_NEW(arena, double, rt_count_nodes(structure));
    uint8_t *actions = RT_NEW(arena, uint8_t, structure->split_count);
    if (arena->failed)
        return rt_set_out_of_memory(state->context->err);
    RT_TRY(evaluate_splits(state));
    for (int32_t split = 0; split < structure->split_count; split++)
        net_gain[split] = state->gain[split] - state->penalty[split];
    /* The more splits the full penalty keeps, the less of the tree is noise, and the lower lambda
     * is. */
    double kept_split_count =
        (double)rt_find_best_subtree(structure, net_gain, nullptr, best_gain, actions) - 1;
    double lambda = fmax(MIN_LAMBDA, 1 - kept_split_count / structure->split_count);
    for (int32_t split = 0; split < structure->split_count; split++) {
        double gain = state->gain[split], penalty = lambda * state->penalty[split];
        net_gain[split] = gain - penalty;
        if (shrink_factor)
            shrink_factor[split] =
                gain > SHRINK_STRENGTH * penalty ? 1 - SHRINK_STRENGTH * penalty / gain : 0;
    }
    return rt_cap_replicate_penalties(state->context, state->unpruned, net_gain, shrink_factor);
}

rtree_status rt_compute_adjusted_net_gains(const rt_tree_fit_context *context,
                                           const rt_unpruned_tree *unpruned, double *net_gain,
                                           double *shrink_factor)
{
    rt_arena arena = {};
    penalty_workspace state = {.context = context, .unpruned = unpruned};
    rtree_status status = compute_net_gains(&state, &arena, net_gain, shrink_factor);
    rt_arena_free(&arena);
    return status;
}
