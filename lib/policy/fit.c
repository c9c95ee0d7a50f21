#include "policy/fit.h"

#include <string.h>

/* Keeps the treatment's labels if there is one for each arm, and otherwise replaces them by the
 * names of the reward columns. */
static void set_arm_labels(rtree_schema *schema, int64_t arm_count)
{
    rt_role_info arms = schema->roles[RT_ROLE_TREATMENT], rewards = schema->roles[RT_ROLE_OUTCOME];
    if (arms.label_count != arm_count)
        arms = (rt_role_info){.label_count = rewards.name_count, .labels = rewards.names};
    memset(schema->roles, 0, sizeof schema->roles);
    schema->roles[RT_ROLE_TREATMENT] = (rt_role_info){
        .label_count = arms.label_count, .labels = arms.labels, .label_type = arms.label_type};
}

/* Sets fit->gain_data from `data`, whose outcome is the rewards. */
[[nodiscard]] static rtree_status compute_gains(rt_policy_fit *fit, const rtree_data *data,
                                                rtree_error *err)
{
    RT_TRY(rt_data_require(data, RT_ROLE_OUTCOME, "a policy tree", err));
    rt_role rewards = data->roles[RT_ROLE_OUTCOME];
    int64_t arm_count = rewards.column_count, gain_count = arm_count - 1;
    if (arm_count < 2 || arm_count > RT_MAX_ARMS)
        return rt_set_error(err, arm_count < 2 ? RTREE_INVALID_DATA : RTREE_LIMIT_EXCEEDED,
                            "the rewards (role outcome) must have a column for each of 2 to %d "
                            "arms, with the control first, got %" PRId64,
                            RT_MAX_ARMS, arm_count);
    double *gains = RT_NEW(&fit->arena, double, data->x.rows *gain_count);
    if (!gains)
        return rt_set_out_of_memory(err);
    for (int64_t row = 0; row < data->x.rows; row++)
        for (int64_t k = 0; k < gain_count; k++)
            gains[row * gain_count + k] =
                rewards.values[row * arm_count + 1 + k] - rewards.values[row * arm_count];
    fit->gain_data =
        (rtree_data){.x = data->x, .schema = data->schema, .duplicates = data->duplicates};
    set_arm_labels(&fit->gain_data.schema, arm_count);
    fit->gain_data.roles[RT_ROLE_OUTCOME] = (rt_role){gains, gain_count};
    fit->gain_data.roles[RT_ROLE_WEIGHT] = data->roles[RT_ROLE_WEIGHT];
    fit->gain_data.roles[RT_ROLE_CLUSTER] = data->roles[RT_ROLE_CLUSTER];
    return RTREE_OK;
}

rtree_status rt_policy_fit_open(rt_policy_fit *fit, const rtree_data *data,
                                const rtree_options *options, rtree_error *err)
{
    *fit = (rt_policy_fit){.options = *options};
    RT_REQUIRE(data);
    RT_TRY(rt_parse_policy_params(options, data->x.cols, &fit->arena, &fit->params, err));
    RT_TRY(compute_gains(fit, data, err));
    fit->tree_params = rt_parse_single_tree_params(&fit->options);
    RT_TRY(rt_tree_fit_context_init(&fit->context, &fit->gain_data, &fit->tree_params, false, err));
    fit->search_data = (rt_policy_data){.features = rt_feature_view_wrap_matrix(&data->x, true),
                                        .schema = &fit->gain_data.schema,
                                        .arm_count = data->roles[RT_ROLE_OUTCOME].column_count,
                                        .gains = fit->gain_data.roles[RT_ROLE_OUTCOME].values,
                                        .weights = fit->context.sample.weight};
    return RTREE_OK;
}

void rt_policy_fit_close(rt_policy_fit *fit)
{
    rt_arena_free(&fit->context.arena);
    rt_arena_free(&fit->arena);
}

[[nodiscard]] static rtree_status create_tree(const rt_policy_fit *fit, rt_row_list rows,
                                              rt_arena *scratch, rtree_tree **out)
{
    const rt_tree_fit_context *context = &fit->context;
    rt_row_list splitting_rows = rows, estimation_rows = rows;
    bool honest = rt_is_single_tree_honest(context->score.type, context->params);
    if (honest)
        RT_TRY(rt_split_rows_randomly(context, rows, context->params->honesty_fraction,
                                      "policy honesty", scratch, &splitting_rows,
                                      &estimation_rows));
    rt_selected_tree selected = {};
    RT_TRY(rt_build_policy_tree(&fit->search_data, &fit->params, splitting_rows, scratch,
                                &selected.structure, context->err));
    return rt_single_tree_create(context, &selected, estimation_rows, honest, out);
}

rtree_status rt_policy_fit_create_tree(const rt_policy_fit *fit, rt_row_list rows, rtree_tree **out)
{
    rt_arena scratch = {};
    rtree_status status = create_tree(fit, rows, &scratch, out);
    rt_arena_free(&scratch);
    return status;
}

rtree_status rt_policy_fit_predict_rows(const rt_policy_fit *fit, rt_row_list training_rows,
                                        rt_row_list query_rows, int32_t *actions)
{
    rtree_tree *tree = nullptr;
    RT_TRY(rt_policy_fit_create_tree(fit, training_rows, &tree));
    const rt_tree_structure *structure = &tree->assignment.structure;
    rt_arena scratch = {};
    rt_leaf_assignment assignment;
    rtree_status status =
        rt_assign_rows_to_leaves(&fit->context, structure, query_rows, &scratch, &assignment);
    for (int64_t i = 0; status == RTREE_OK && i < query_rows.count; i++)
        actions[query_rows.indices[i]] =
            rt_get_node_action(tree, structure->split_count + assignment.leaf_indices[i]);
    rt_arena_free(&scratch);
    rtree_tree_free(tree);
    return status;
}

rtree_status rtree_tree_fit_policy(const rtree_data *data, const rtree_options *options,
                                   rtree_tree **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_limit_call_memory(rt_parse_single_tree_params(options).max_memory);
    rtree_options view = rt_make_policy_tree_options(options, options);
    rt_policy_fit fit;
    rtree_status status = rt_policy_fit_open(&fit, data, &view, err);
    if (status == RTREE_OK)
        status =
            rt_check_policy_limits(&fit.search_data, &fit.params, fit.context.active_rows, 1, err);
    if (status == RTREE_OK)
        status = rt_policy_fit_create_tree(&fit, fit.context.active_rows, out);
    rt_policy_fit_close(&fit);
    return status;
}

rtree_status rtree_tree_predict_actions(const rtree_tree *tree, const rtree_matrix *x,
                                        const rtree_options *options, int32_t *actions,
                                        int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(tree);
    if (!rt_is_policy_tree(tree))
        return rt_set_error(err, RTREE_UNSUPPORTED,
                            "actions require a policy tree, from rtree_tree_fit_policy or "
                            "rtree_forest_learn_policy");
    RT_REQUIRE(x);
    if (x->rows > 0)
        RT_REQUIRE(actions);
    RT_TRY(rtree_tree_apply(tree, x, options, actions, capacity, err));
    for (int64_t row = 0; row < x->rows; row++)
        actions[row] =
            rt_get_node_action(tree, tree->assignment.structure.split_count + actions[row]);
    return RTREE_OK;
}
