/* The value of a policy, and the cross-fitted value of a learned one. */
#include "policy/fit.h"
#include "policy/rewards.h"
#include "summary/variance.h"

static constexpr int MAX_POLICIES = 2;

/* The arm of each data row, or constant_arm for all if `actions` is nullptr. */
typedef struct policy {
    const int32_t *actions;
    int32_t constant_arm;
} policy;

/* As a baseline, a policy whose reward is 0. */
static constexpr policy NO_BASELINE = {nullptr, -1};

typedef struct value_context {
    rt_summary *summary;
    int64_t arm_count;
    rt_role_info arms;
    double *rewards;       /* data rows x arms */
    double *influence;     /* indexed like summary->rows */
    double extra_variance; /* added to that of each estimate */
} value_context;

static double get_reward(const value_context *context, policy selected, int64_t row)
{
    int32_t arm = selected.actions ? selected.actions[row] : selected.constant_arm;
    return arm < 0 ? 0 : context->rewards[row * context->arm_count + arm];
}

/* Estimates the mean reward of `selected` minus that of `baseline`. */
static rt_estimate estimate_difference(const value_context *context, policy selected,
                                       policy baseline)
{
    const rt_row_set *rows = &context->summary->rows;
    for (int64_t i = 0; i < rows->row_count; i++) {
        int64_t row = rows->row_indices[i];
        context->influence[i] =
            get_reward(context, selected, row) - get_reward(context, baseline, row);
    }
    rt_estimate estimate =
        rt_summary_estimate_mean(context->summary, rows, nullptr, nullptr, context->influence);
    estimate.std_error = sqrt(estimate.std_error * estimate.std_error + context->extra_variance);
    return estimate;
}

/* Returns the weighted fraction of the rows to which the two policies give different arms. */
static double compute_disagreement(const rt_row_set *rows, const int32_t *actions, policy other)
{
    double weight = 0;
    for (int64_t i = 0; i < rows->row_count; i++) {
        int32_t row = rows->row_indices[i];
        if (actions[row] != (other.actions ? other.actions[row] : other.constant_arm))
            weight += rt_row_set_get_weight(rows, i);
    }
    return weight / rt_row_set_sum_weights(rows);
}

[[nodiscard]] static rtree_status name_value_rows(const value_context *context, rtree_table *table)
{
    rtree_error *err = context->summary->err;
    int64_t arm_count = context->arm_count;
    RT_TRY(rt_table_set_row_name(table, 0, err, "policy"));
    RT_TRY(rt_table_set_row_name(table, 1, err, "policy - no one"));
    for (int64_t arm = 1; arm < arm_count; arm++)
        RT_TRY(rt_table_set_row_name(table, 1 + arm, err, "policy - everyone%s%s",
                                     arm_count > 2 ? ": " : "",
                                     arm_count > 2 ? context->arms.labels[arm] : ""));
    return table->row_count > 1 + arm_count
               ? rt_table_set_row_name(table, 1 + arm_count, err, "policy - second policy")
               : RTREE_OK;
}

/* second_actions may be nullptr. */
[[nodiscard]] static rtree_status tabulate_values(const value_context *context,
                                                  const int32_t *actions,
                                                  const int32_t *second_actions, rtree_table **out)
{
    static const char *const extra_names[] = {"disagreement"};
    int64_t baseline_count = context->arm_count + (second_actions != nullptr);
    RT_TRY(rt_estimate_table_create(context->summary, 1 + baseline_count, extra_names, 1, out));
    policy selected = {actions, 0};
    (void)rt_estimate_table_set_row(context->summary, *out, 0,
                                    estimate_difference(context, selected, NO_BASELINE));
    for (int32_t index = 0; index < baseline_count; index++) {
        policy baseline = {index < context->arm_count ? nullptr : second_actions, index};
        double *values = rt_estimate_table_set_row(
            context->summary, *out, 1 + index, estimate_difference(context, selected, baseline));
        values[RT_COLUMN_FIRST_EXTRA] =
            compute_disagreement(&context->summary->rows, actions, baseline);
    }
    return name_value_rows(context, *out);
}

[[nodiscard]] static rtree_status
create_value_context(rt_analysis *analysis, const rtree_matrix *costs, value_context *context)
{
    rt_summary *summary = &analysis->summary;
    *context = (value_context){.summary = summary, .arm_count = analysis->arm_count};
    RT_TRY(rt_compute_rewards(analysis, costs, &context->rewards));
    RT_TRY(rt_label_arms(analysis, &context->arms));
    context->influence = RT_NEW(&summary->arena, double, summary->rows.row_count);
    return context->influence ? RTREE_OK : rt_set_out_of_memory(summary->err);
}

[[nodiscard]] static rtree_status read_actions(const value_context *context,
                                               const rtree_matrix *matrix, int64_t column,
                                               int32_t **actions)
{
    rt_summary *summary = context->summary;
    *actions = RT_NEW(&summary->arena, int32_t, matrix->rows);
    if (!*actions)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < summary->rows.row_count; i++) {
        int32_t row = summary->rows.row_indices[i];
        double arm = rt_matrix_get(matrix, row, column);
        if (!(arm >= 0 && arm < (double)context->arm_count) || arm != floor(arm))
            return rt_set_error(summary->err, RTREE_INVALID_DATA,
                                "actions in row %d is not an arm index from 0 to %" PRId64, row,
                                context->arm_count - 1);
        (*actions)[row] = (int32_t)arm;
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status estimate_policy_value(rt_analysis *analysis,
                                                        const rtree_matrix *action_matrix,
                                                        const rtree_matrix *costs,
                                                        rtree_table **out)
{
    RT_TRY(rt_summary_check_matrix(&analysis->summary, action_matrix, "actions", MAX_POLICIES));
    value_context context;
    RT_TRY(create_value_context(analysis, costs, &context));
    int32_t *actions[MAX_POLICIES] = {};
    for (int64_t column = 0; column < action_matrix->cols; column++)
        RT_TRY(read_actions(&context, action_matrix, column, &actions[column]));
    return tabulate_values(&context, actions[0], actions[1], out);
}

rtree_status rtree_forest_estimate_policy_value(const rtree_forest *forest, const rtree_data *data,
                                                const rtree_matrix *actions,
                                                const rtree_matrix *costs,
                                                const rtree_options *options, rtree_table **out,
                                                rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_analysis analysis;
    rtree_status status =
        rt_policy_open_analysis(&analysis, forest, data, options, "a policy value", err);
    if (status == RTREE_OK)
        status = estimate_policy_value(&analysis, actions, costs, out);
    return rt_summary_close(&analysis.summary, status, out, nullptr);
}

/* ---- Cross-fitting ---- */

/* Fits a tree to the sampling units outside the range [from, to) of `permutation`. Sets `actions`
 * for the rows inside it, or for all rows if predicts_all. */
[[nodiscard]] static rtree_status predict_fold(const rt_policy_fit *fit,
                                               const rt_unit_permutation *permutation, int64_t from,
                                               int64_t to, bool predicts_all, int32_t *actions)
{
    rt_arena scratch = {};
    rt_row_list inside, outside;
    rtree_status status = rt_split_permuted_rows(permutation, from, to, &scratch, &inside, &outside,
                                                 fit->context.err);
    if (status == RTREE_OK)
        status = rt_policy_fit_predict_rows(fit, outside, predicts_all ? permutation->rows : inside,
                                            actions);
    rt_arena_free(&scratch);
    return status;
}

/* The folds' estimates are correlated, because each fold trains the others' trees. This adds a
 * fraction of the variance of the difference in value between trees of two disjoint halves. Pairs
 * of folds explain 1/2. Trees are not smooth in their rows, and simulations of 400 rows with no or
 * weak effects need 3/4 to match the variance of the estimate. */
static constexpr double INSTABILITY_FRACTION = 0.75;

[[nodiscard]] static rtree_status add_instability_variance(const rt_policy_fit *fit,
                                                           const rt_unit_permutation *permutation,
                                                           value_context *context)
{
    int64_t row_count = context->summary->data->x.rows, unit_count = permutation->unit_count;
    int32_t *first = RT_NEW(&context->summary->arena, int32_t, 2 * row_count);
    if (!first)
        return rt_set_out_of_memory(context->summary->err);
    int32_t *second = first + row_count;
    RT_TRY(predict_fold(fit, permutation, 0, unit_count / 2, true, first));
    RT_TRY(predict_fold(fit, permutation, unit_count / 2, unit_count, true, second));
    double std_error =
        estimate_difference(context, (policy){first, 0}, (policy){second, 0}).std_error;
    context->extra_variance = INSTABILITY_FRACTION * std_error * std_error;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status cross_fit(const rt_policy_fit *fit, value_context *context,
                                            rtree_tree **tree, rtree_table **value)
{
    rt_summary *summary = context->summary;
    rt_row_list rows = fit->context.active_rows;
    rt_unit_permutation permutation;
    RT_TRY(rt_permute_units(&fit->context, rows, "policy folds", &summary->arena, &permutation));
    int64_t unit_count = permutation.unit_count;
    int64_t fold_count = rt_min(fit->params.fold_count, unit_count);
    if (unit_count < 2)
        return rt_set_error(summary->err, RTREE_INVALID_DATA,
                            "cross-fitting requires at least 2 rows or clusters, got 1");
    /* The two halves together cost about one tree, and the final tree is another. */
    RT_TRY(rt_check_policy_limits(&fit->search_data, &fit->params, rows, fold_count + 2,
                                  summary->err));
    int32_t *actions = RT_NEW(&summary->arena, int32_t, summary->data->x.rows);
    if (!actions)
        return rt_set_out_of_memory(summary->err);
    for (int64_t fold = 0; fold < fold_count; fold++)
        RT_TRY(predict_fold(fit, &permutation, fold * unit_count / fold_count,
                            (fold + 1) * unit_count / fold_count, false, actions));
    RT_TRY(add_instability_variance(fit, &permutation, context));
    RT_TRY(tabulate_values(context, actions, nullptr, value));
    return rt_policy_fit_create_tree(fit, rows, tree);
}

/* Sets `view` to the data with the rewards as its outcome, and the weights of the summary's rows.
 * Other rows get a weight of 0, and their NaN rewards become 0. */
[[nodiscard]] static rtree_status create_reward_data(const value_context *context, rtree_data *view)
{
    rt_summary *summary = context->summary;
    const rtree_data *data = summary->data;
    double *weights = RT_NEW_ZERO(&summary->arena, double, data->x.rows);
    if (!weights)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < summary->rows.row_count; i++)
        weights[summary->rows.row_indices[i]] = rt_row_set_get_weight(&summary->rows, i);
    for (int64_t i = 0; i < data->x.rows * context->arm_count; i++)
        if (weights[i / context->arm_count] == 0)
            context->rewards[i] = 0;
    *view = *data;
    view->schema = summary->forest ? *rtree_forest_schema(summary->forest) : data->schema;
    view->schema.roles[RT_ROLE_TREATMENT] = context->arms;
    view->roles[RT_ROLE_OUTCOME] = (rt_role){context->rewards, context->arm_count};
    view->roles[RT_ROLE_WEIGHT] = (rt_role){weights, 1};
    return RTREE_OK;
}

[[nodiscard]] static rtree_status learn_policy(rt_analysis *analysis, const rtree_matrix *costs,
                                               const rtree_options *options, rtree_tree **tree,
                                               rtree_table **value)
{
    value_context context;
    rtree_data reward_data;
    RT_TRY(create_value_context(analysis, costs, &context));
    RT_TRY(create_reward_data(&context, &reward_data));
    rtree_options view = rt_make_policy_tree_options(options, &analysis->summary.options);
    rt_option_unset(&view, RT_KEY_EQUALIZE_CLUSTERS); /* the weights already include it */
    rt_policy_fit fit;
    rtree_status status = rt_policy_fit_open(&fit, &reward_data, &view, analysis->summary.err);
    if (status == RTREE_OK)
        status = cross_fit(&fit, &context, tree, value);
    rt_policy_fit_close(&fit);
    return status;
}

rtree_status rtree_forest_learn_policy(const rtree_forest *forest, const rtree_data *data,
                                       const rtree_matrix *costs, const rtree_options *options,
                                       rtree_table **value, rtree_tree **tree, rtree_error *err)
{
    RT_BEGIN_CALL();
    if (value)
        *value = nullptr;
    RT_REQUIRE(tree);
    *tree = nullptr;
    RT_REQUIRE(value);
    rt_limit_call_memory(rt_parse_single_tree_params(options).max_memory);
    rtree_options summary_options = rt_omit_policy_tree_options(options);
    rt_analysis analysis;
    rtree_status status =
        rt_policy_open_analysis(&analysis, forest, data, &summary_options, "a policy", err);
    if (status == RTREE_OK)
        status = learn_policy(&analysis, costs, options, tree, value);
    return rt_summary_close(&analysis.summary, status, value, nullptr);
}
