/* Prediction with a fitted tree. */
#include <string.h>

#include "base/parallel.h"
#include "estimators/tree/actions.h"
#include "score/output_names.h"
#include "score/survival.h"

int64_t rtree_tree_outputs(const rtree_tree *tree)
{
    return tree ? tree->nodes.output_count : 0;
}

int64_t rtree_tree_leaves(const rtree_tree *tree)
{
    return tree ? tree->assignment.structure.split_count + 1 : 0;
}

int64_t rtree_tree_rows(const rtree_tree *tree)
{
    return tree ? tree->score.row_count : 0;
}

const rtree_options *rtree_tree_options(const rtree_tree *tree)
{
    return tree ? tree->options : nullptr;
}

const rtree_schema *rtree_tree_schema(const rtree_tree *tree)
{
    return tree ? &tree->schema : nullptr;
}

/* The custom score, which is the only one without a loss, has no prediction options. */
bool rt_tree_needs_reestimation(const rtree_tree *tree, const rtree_options *options)
{
    return tree->score.values && tree->score.type->compute_loss &&
           rt_has_prediction_options(options);
}

rtree_status rtree_tree_outputs_for(const rtree_tree *tree, const rtree_options *options,
                                    int64_t *outputs, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(tree);
    RT_REQUIRE(outputs);
    if (rt_tree_needs_reestimation(tree, options))
        return rt_score_count_outputs(&tree->score, tree->options, options, outputs, err);
    *outputs = rtree_tree_outputs(tree);
    return RTREE_OK;
}

rtree_status rtree_tree_survival_times(const rtree_tree *tree, const double **times, int64_t *count,
                                       rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(tree);
    return rt_survival_get_times(&tree->score, tree->options, times, count, err);
}

rtree_status rtree_tree_output_name(const rtree_tree *tree, const rtree_options *options,
                                    int64_t output, rtree_buffer **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(tree);
    if (rt_is_policy_tree(tree) && output >= 0 && output < tree->nodes.output_count) {
        rtree_buffer name = {};
        rt_tree_append_output_name(tree, output, &name);
        return rt_buffer_transfer(&name, out, err);
    }
    return rt_score_get_output_name(&tree->score, &tree->schema, tree->options,
                                    rt_tree_needs_reestimation(tree, options) ? options : nullptr,
                                    output, out, err);
}

/* Whether rt_withhold_std_errors was applied. Release 1.0 did not apply it, and its trees keep
 * their standard errors. */
static bool withholds_std_errors(const rtree_tree *tree)
{
    const rt_node_estimates *nodes = &tree->nodes;
    if (tree->honest || nodes->node_count == 1)
        return false;
    /* The children of the root have the most rows, so they stand for all nodes. */
    for (int side = 0; side < 2; side++) {
        int32_t child = rt_get_child_index(&tree->assignment.structure, 0, side);
        if (!isnan(nodes->std_error[child * nodes->output_count]))
            return false;
    }
    return true;
}

typedef struct tree_query {
    const rt_tree_structure *structure;
    const rtree_matrix *x;
    const rt_node_estimates *nodes;
    /* Outputs; each may be nullptr. */
    double *estimates, *std_errors;
    rtree_reason *reasons;
    int32_t *leaves;
    rtree_reason default_reason; /* of a leaf that has none of its own */

    int64_t block_size;  /* rows per task */
    double *block_x;     /* for each worker, unless x is packed */
    int32_t *block_leaf; /* for each worker */
} tree_query;

static void gather_leaf_values(const double *by_leaf, const int32_t *leaves, int64_t count,
                               int64_t output_count, double *out)
{
    for (int64_t k = 0; k < output_count; k++)
        for (int64_t i = 0; i < count; i++)
            out[i * output_count + k] = by_leaf[leaves[i] * output_count + k];
}

[[nodiscard]] static rtree_status predict_block(void *user_data, int worker, int64_t index)
{
    const tree_query *query = user_data;
    int64_t first_row = index * query->block_size, feature_count = query->x->cols;
    int64_t count = rt_min(query->block_size, query->x->rows - first_row);
    const double *x = nullptr;
    if (query->block_x) {
        double *copy = query->block_x + worker * query->block_size * feature_count;
        rt_matrix_copy_rows(query->x, first_row, count, copy);
        x = copy;
    } else {
        x = rt_matrix_get_packed_values(query->x) + first_row * feature_count;
    }
    int32_t *leaves =
        query->leaves ? query->leaves + first_row : query->block_leaf + worker * query->block_size;
    rt_feature_view features = rt_feature_view_wrap_packed(x, count, feature_count, true);
    rt_tree_find_leaves(query->structure, &features, nullptr, count, leaves);

    const rt_node_estimates *nodes = query->nodes;
    int64_t output_count = nodes->output_count, split_count = query->structure->split_count;
    if (query->estimates)
        gather_leaf_values(nodes->estimate + split_count * output_count, leaves, count,
                           output_count, query->estimates + first_row * output_count);
    if (query->std_errors)
        gather_leaf_values(nodes->std_error + split_count * output_count, leaves, count,
                           output_count, query->std_errors + first_row * output_count);
    for (int64_t i = 0; query->reasons && i < count; i++) {
        rtree_reason reason = nodes->reason[split_count + leaves[i]];
        if (reason == RTREE_REASON_NONE)
            reason = query->default_reason;
        query->reasons[first_row + i] =
            query->std_errors || !rt_is_estimate_defined(reason) ? reason : RTREE_REASON_NONE;
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status run_query(tree_query *query, const rtree_options *options,
                                            rt_arena *arena, rtree_error *err)
{
    int64_t row_count = query->x->rows, feature_count = query->x->cols;
    query->block_size = rt_max(1, rt_min(row_count, rt_min(4096, 32768 / feature_count)));
    int64_t task_count = (row_count + query->block_size - 1) / query->block_size;
    int worker_count =
        rt_choose_worker_count(rt_get_execution(options), task_count, 20.0 * (double)row_count);
    query->block_leaf = RT_NEW(arena, int32_t, query->block_size *worker_count);
    if (!rt_matrix_get_packed_values(query->x))
        query->block_x = RT_NEW(arena, double, query->block_size * feature_count * worker_count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    return rt_parallel_for(rt_get_execution(options), "predicting", worker_count, task_count,
                           predict_block, query, err);
}

static void warn_if_not_honest(const rtree_tree *tree, rtree_error *err)
{
    if (!tree->honest && tree->assignment.structure.split_count > 0 && err && !err->message[0])
        rt_set_message(err, "the standard errors are too small, because the same rows selected the "
                            "splits and estimated the leaves; fit with honesty=1 for valid ones");
}

[[nodiscard]] static rtree_status predict_rows(const rtree_tree *tree, tree_query query,
                                               const rtree_options *options, int64_t capacity,
                                               rt_arena *arena, rtree_error *err)
{
    rt_score score = tree->score;
    rt_node_estimates nodes = tree->nodes;
    bool is_reestimated = rt_tree_needs_reestimation(tree, options);
    if (is_reestimated)
        RT_TRY(
            rt_score_create_query_view(&tree->score, tree->options, options, arena, &score, err));
    RT_TRY(rt_check_capacity(query.x->rows, score.output_count, capacity, err));
    if (is_reestimated) {
        rt_estimation_inputs inputs = {&score, nullptr, tree->unit_of_row, score.row_count,
                                       !query.std_errors};
        RT_TRY(rt_estimate_nodes(inputs, &tree->assignment, arena, &nodes, err));
    }
    if (query.std_errors && withholds_std_errors(tree)) {
        query.default_reason = RTREE_REASON_NOT_HONEST;
        if (is_reestimated)
            rt_withhold_std_errors(&nodes);
    }
    query.nodes = &nodes;
    if (!query.reasons && err)
        query.reasons = RT_NEW(arena, rtree_reason, query.x->rows);
    RT_TRY(run_query(&query, options, arena, err));
    if (query.reasons)
        rt_warn_about_reasons(query.reasons, query.x->rows, err);
    if (query.std_errors)
        warn_if_not_honest(tree, err);
    return RTREE_OK;
}

rtree_status rtree_tree_predict_detailed(const rtree_tree *tree, const rtree_matrix *x,
                                         const rtree_options *options, double *estimates,
                                         double *std_errors, rtree_reason *reasons,
                                         int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(tree);
    RT_TRY(rt_matrix_check_query(x, tree->schema.feature_count, err));
    if (x->rows > 0)
        RT_REQUIRE(estimates);
    tree_query query = {.structure = &tree->assignment.structure, .x = x};
    query.estimates = estimates;
    query.std_errors = std_errors;
    query.reasons = reasons;
    rt_arena arena = {};
    rtree_status status = predict_rows(tree, query, options, capacity, &arena, err);
    rt_arena_free(&arena);
    return status;
}

rtree_status rtree_tree_predict(const rtree_tree *tree, const rtree_matrix *x,
                                const rtree_options *options, double *estimates, double *std_errors,
                                int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    return rtree_tree_predict_detailed(tree, x, options, estimates, std_errors, nullptr, capacity,
                                       err);
}

rtree_status rtree_tree_apply(const rtree_tree *tree, const rtree_matrix *x,
                              const rtree_options *options, int32_t *leaves, int64_t capacity,
                              rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(tree);
    RT_TRY(rt_matrix_check_query(x, tree->schema.feature_count, err));
    RT_TRY(rt_check_capacity(x->rows, 1, capacity, err));
    if (x->rows > 0)
        RT_REQUIRE(leaves);
    tree_query query = {.structure = &tree->assignment.structure, .x = x, .nodes = &tree->nodes};
    query.leaves = leaves;
    rt_arena arena = {};
    rtree_status status = run_query(&query, options, &arena, err);
    rt_arena_free(&arena);
    return status;
}

rtree_status rt_tree_require_unshrunk(const rtree_tree *tree, rtree_error *err)
{
    if (rt_parse_single_tree_params(tree->options).shrink)
        return rt_set_error(err, RTREE_UNSUPPORTED,
                            "leaf intervals require a tree fitted with shrink=0, because shrink=1 "
                            "biases the estimates");
    return RTREE_OK;
}

rt_interval_params rt_make_leaf_interval_params(const rtree_tree *tree, int64_t leaf,
                                                double confidence)
{
    double bessel_factor = tree->nodes.bessel_factor[tree->assignment.structure.split_count + leaf];
    return rt_make_interval_params(confidence, bessel_factor / (1 - bessel_factor),
                                   1 / (1 - bessel_factor));
}

rtree_status rtree_tree_leaf_intervals(const rtree_tree *tree, double confidence, double *lower,
                                       double *upper, int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(tree);
    RT_REQUIRE(lower);
    RT_REQUIRE(upper);
    if (!(confidence > 0 && confidence < 1))
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "confidence must be strictly between 0 and 1, got %g", confidence);
    RT_TRY(rt_tree_require_unshrunk(tree, err));
    const rt_node_estimates *nodes = &tree->nodes;
    int64_t split_count = tree->assignment.structure.split_count,
            output_count = nodes->output_count;
    RT_TRY(rt_check_capacity(split_count + 1, output_count, capacity, err));
    for (int64_t leaf = 0; leaf <= split_count; leaf++) {
        int64_t offset = leaf * output_count, node_offset = (split_count + leaf) * output_count;
        memcpy(lower + offset, nodes->estimate + node_offset, (size_t)output_count * sizeof *lower);
        memcpy(upper + offset, nodes->std_error + node_offset,
               (size_t)output_count * sizeof *upper);
        rt_score_convert_to_intervals(&tree->score,
                                      rt_make_leaf_interval_params(tree, leaf, confidence),
                                      lower + offset, upper + offset);
    }
    if (withholds_std_errors(tree))
        rt_set_message(err, "the intervals are NaN: %s",
                       rtree_reason_string(RTREE_REASON_NOT_HONEST));
    else
        rt_warn_about_reasons(nodes->reason + split_count, split_count + 1, err);
    warn_if_not_honest(tree, err);
    return RTREE_OK;
}
