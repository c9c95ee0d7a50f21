/* Accessors for a fitted tree's nodes and cells. */
#include <string.h>

#include "base/table.h"
#include "estimators/tree/actions.h"

int32_t *rt_find_node_parents(const rt_tree_structure *structure, rt_arena *arena)
{
    int32_t *parent = RT_NEW(arena, int32_t, rt_count_nodes(structure));
    if (!parent)
        return nullptr;
    parent[0] = -1;
    for (int32_t split = 0; split < structure->split_count; split++)
        for (int side = 0; side < 2; side++)
            parent[rt_get_child_index(structure, split, side)] = split;
    return parent;
}

/* The columns of the node table that precede the per-output statistics. */
enum : int {
    COLUMN,
    THRESHOLD,
    LEFT,
    RIGHT,
    MISSING_RIGHT,
    PARENT,
    DEPTH,
    LEAF,
    COUNT,
    WEIGHT,
    FIXED_COLUMN_COUNT
};

static const char **create_column_names(int64_t statistic_count, int64_t output_count,
                                        rt_arena *arena)
{
    constexpr int MAX_NAME_SIZE = 32;
    static const char *const fixed_names[FIXED_COLUMN_COUNT] = {
        "column", "threshold", "left", "right", "missing_right",
        "parent", "depth",     "leaf", "count", "weight"};
    static const char *const prefixes[] = {"estimate", "std_error", "variance"};
    const char **names =
        RT_NEW(arena, const char *, FIXED_COLUMN_COUNT + statistic_count * output_count + 1);
    char *text = RT_NEW(arena, char, MAX_NAME_SIZE * statistic_count * output_count);
    if (!names || !text)
        return nullptr;
    memcpy(names, fixed_names, sizeof fixed_names);
    for (int64_t i = 0; i < statistic_count; i++)
        for (int k = 0; k < output_count; k++, text += MAX_NAME_SIZE) {
            (void)snprintf(text, MAX_NAME_SIZE, "%s_%d", prefixes[i], k);
            names[FIXED_COLUMN_COUNT + i * output_count + k] =
                output_count > 1 ? text : prefixes[i];
        }
    names[FIXED_COLUMN_COUNT + statistic_count * output_count] = "action"; /* of a policy tree */
    return names;
}

static void set_split_columns(const rt_tree_structure *structure, int32_t node, rtree_table *table)
{
    const rt_split *split = &structure->splits[node];
    double *row = table->values + node * table->column_count;
    row[COLUMN] = split->feature;
    row[THRESHOLD] = split->categorical ? NAN : split->threshold;
    row[MISSING_RIGHT] = split->missing_right;
    for (int side = 0; side < 2; side++) {
        int32_t child = rt_get_child_index(structure, node, side);
        row[LEFT + side] = child;
        table->values[child * table->column_count + PARENT] = node;
        table->values[child * table->column_count + DEPTH] = row[DEPTH] + 1;
    }
}

rtree_status rtree_tree_nodes(const rtree_tree *tree, rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(tree);
    const rt_tree_structure *structure = &tree->assignment.structure;
    const rt_node_estimates *nodes = &tree->nodes;
    const double *const sources[] = {nodes->estimate, nodes->std_error, nodes->variance};
    int64_t output_count = nodes->output_count, statistic_count = nodes->variance ? 3 : 2;
    bool is_policy = rt_is_policy_tree(tree);
    rt_arena arena = {};
    const char **names = create_column_names(statistic_count, output_count, &arena);
    rtree_status status =
        names ? rt_table_create(nodes->node_count,
                                FIXED_COLUMN_COUNT + statistic_count * output_count + is_policy,
                                names, out, err)
              : rt_set_out_of_memory(err);
    rt_arena_free(&arena);
    RT_TRY(status);
    (*out)->values[DEPTH] = 0;
    for (int32_t node = 0; node < nodes->node_count; node++) {
        double *row = (*out)->values + node * (*out)->column_count;
        if (node < structure->split_count)
            set_split_columns(structure, node, *out);
        else
            row[LEAF] = node - structure->split_count;
        row[COUNT] = nodes->row_counts[node];
        if (is_policy)
            row[(*out)->column_count - 1] = rt_get_node_action(tree, node);
        row[WEIGHT] = nodes->weight[node];
        for (int64_t i = 0; i < statistic_count; i++)
            memcpy(row + FIXED_COLUMN_COUNT + i * output_count, sources[i] + node * output_count,
                   (size_t)output_count * sizeof *row);
    }
    return RTREE_OK;
}

/* Computes every leaf's bounds from the root's, in row 0. A node's bounds are stored in the row of
 * its first leaf, so each split copies them for its right child. */
static void compute_leaf_boxes(const rt_tree_structure *structure, int64_t feature_count,
                               int32_t *first_leaf, double *lower, double *upper)
{
    rt_find_first_leaves(structure, first_leaf);
    for (int32_t node = 0; node < structure->split_count; node++) {
        const rt_split *split = &structure->splits[node];
        int64_t left = first_leaf[node] * feature_count;
        int64_t right = first_leaf[rt_get_child_index(structure, node, 1)] * feature_count;
        memcpy(lower + right, lower + left, (size_t)feature_count * sizeof *lower);
        memcpy(upper + right, upper + left, (size_t)feature_count * sizeof *upper);
        if (split->categorical)
            continue;
        upper[left + split->feature] = fmin(upper[left + split->feature], split->threshold);
        lower[right + split->feature] = fmax(lower[right + split->feature], split->threshold);
    }
}

rtree_status rtree_tree_boxes(const rtree_tree *tree, double *lower, double *upper,
                              int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(tree);
    RT_REQUIRE(lower);
    RT_REQUIRE(upper);
    int64_t feature_count = tree->schema.feature_count;
    RT_TRY(rt_check_capacity(rtree_tree_leaves(tree), feature_count, capacity, err));
    rt_arena arena = {};
    int32_t *first_leaf = RT_NEW(&arena, int32_t, tree->nodes.node_count);
    if (!first_leaf)
        return rt_set_out_of_memory(err);
    for (int64_t j = 0; j < feature_count; j++) {
        lower[j] = -INFINITY;
        upper[j] = INFINITY;
    }
    compute_leaf_boxes(&tree->assignment.structure, feature_count, first_leaf, lower, upper);
    rt_arena_free(&arena);
    return RTREE_OK;
}

/* Whether `node`, a descendant of `split`, is in its right subtree. */
static bool is_in_right_subtree(const rt_tree_structure *structure, int32_t split, int32_t node)
{
    int32_t child = structure->splits[split].child[1];
    if (node < structure->split_count)
        return child >= 0 && node >= child;
    while (child >= 0)
        child = structure->splits[child].child[0];
    return node - structure->split_count >= ~child;
}

rtree_status rtree_tree_node_levels(const rtree_tree *tree, int64_t node, int64_t column,
                                    int32_t *reaches, int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(tree);
    RT_REQUIRE(reaches);
    if (node < 0 || node >= tree->nodes.node_count || column < 0 ||
        column >= tree->schema.feature_count)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "node must be from 0 to %" PRId64 " and column from 0 to %" PRId64
                            ", got node=%" PRId64 " and column=%" PRId64,
                            tree->nodes.node_count - 1, tree->schema.feature_count - 1, node,
                            column);
    const rt_tree_structure *structure = &tree->assignment.structure;
    int32_t level_count = rt_feature_count_levels(&tree->schema.features[column]);
    RT_TRY(rt_check_capacity(level_count + 1, 1, capacity, err));
    for (int32_t level = 0; level <= level_count; level++)
        reaches[level] = 1;
    for (int32_t ancestor = 0; ancestor != node;) {
        const rt_split *split = &structure->splits[ancestor];
        bool right = is_in_right_subtree(structure, ancestor, (int32_t)node);
        for (int32_t level = 0; split->feature == column && level <= level_count; level++)
            if (reaches[level])
                reaches[level] = rt_goes_right(structure, split,
                                               level < level_count ? (double)level : NAN) == right;
        ancestor = rt_get_child_index(structure, ancestor, right);
    }
    return RTREE_OK;
}

rtree_status rtree_tree_sise(const rtree_tree *tree, double *sise, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(tree);
    RT_REQUIRE(sise);
    if (!tree->nodes.variance || tree->nodes.output_count != 1)
        return rt_set_error(
            err, RTREE_UNSUPPORTED,
            "SISE requires score=mean and one outcome column, got score=%s with %" PRId64
            " outputs",
            tree->score.type->name, tree->nodes.output_count);
    if (isnan(tree->nodes.sise))
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "SISE requires every leaf to estimate the mean of at least two rows");
    *sise = tree->nodes.sise;
    if (!tree->honest && tree->assignment.structure.split_count > 0)
        rt_set_message(err, "SISE is too small, because the same rows selected the splits and "
                            "estimated the leaves; fit with honesty=1");
    return RTREE_OK;
}
