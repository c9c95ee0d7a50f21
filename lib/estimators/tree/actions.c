#include "estimators/tree/actions.h"

#include "score/output_names.h"

bool rt_is_policy_tree(const rtree_tree *tree)
{
    return rt_parse_single_tree_params(tree->options).partition_method == RT_PARTITION_POLICY;
}

int32_t rt_get_node_action(const rtree_tree *tree, int32_t node)
{
    const double *gains = tree->nodes.estimate + node * tree->nodes.output_count;
    int32_t action = 0;
    double max_gain = 0;
    for (int32_t k = 0; k < tree->nodes.output_count; k++)
        if (gains[k] > max_gain) {
            max_gain = gains[k];
            action = k + 1;
        }
    return action;
}

static void append_arm_name(const rtree_tree *tree, int64_t arm, rtree_buffer *name)
{
    const char *label = rt_role_info_get_label(&tree->schema.roles[RT_ROLE_TREATMENT], arm);
    if (label)
        rt_buffer_append_string(name, label);
    else
        rt_buffer_append_format(name, "arm %" PRId64, arm);
}

void rt_tree_append_output_name(const rtree_tree *tree, int64_t output, rtree_buffer *name)
{
    if (!rt_is_policy_tree(tree)) {
        rt_score_append_output_name(&tree->score, &tree->schema, output, name);
        return;
    }
    append_arm_name(tree, output + 1, name);
    rt_buffer_append_string(name, " - ");
    append_arm_name(tree, 0, name);
}
