#include "policy/builder.h"

#include "base/sort.h"
#include "data/sample.h"
#include "policy/search.h"

/* A node that has not been searched: the rows from `begin` to `end` of policy_builder.rows. */
typedef struct pending_node {
    int32_t begin, end;
    int depth;
    int32_t *parent_link;
} pending_node;

typedef struct policy_builder {
    const rt_policy_data *data;
    const rt_policy_params *params;
    rt_tree_structure *structure;
    int32_t *rows, *sorted_rows; /* data rows; sorted_rows holds those of the current node */
    rtree_error *err;
} policy_builder;

/* The feature values of the rows on one side of a split. */
typedef struct side_summary {
    double min_value, max_value, weight;
    bool has_missing;
} side_summary;

static double get_value(const policy_builder *builder, int32_t row, const rt_split *split)
{
    return rt_feature_view_get(&builder->data->features, row, split->feature);
}

static side_summary summarize_side(const policy_builder *builder, const rt_split *split,
                                   rt_row_list rows)
{
    side_summary side = {INFINITY, -INFINITY, 0, false};
    for (int64_t i = 0; i < rows.count; i++) {
        double value = get_value(builder, rows.indices[i], split);
        side.min_value = fmin(side.min_value, value);
        side.max_value = fmax(side.max_value, value);
        side.has_missing |= isnan(value) != 0;
        side.weight += rt_get_weight(builder->data->weights, rows.indices[i]);
    }
    return side;
}

/* Appends the levels that occur in `rows` to the structure, as the right side of `split`. */
[[nodiscard]] static rtree_status set_right_levels(const policy_builder *builder, rt_row_list rows,
                                                   rt_arena *scratch, rt_split *split)
{
    rt_sort_item *items = RT_NEW(scratch, rt_sort_item, 2 * rows.count);
    if (!items)
        return rt_set_out_of_memory(builder->err);
    int64_t item_count = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        double level = get_value(builder, rows.indices[i], split);
        if (!isnan(level))
            items[item_count++] = (rt_sort_item){(uint64_t)level, (int32_t)level};
    }
    rt_sort_items(items, items + item_count, item_count);
    rt_tree_structure *structure = builder->structure;
    split->levels.first = structure->level_count;
    for (int64_t i = 0; i < item_count; i++)
        if (i == 0 || items[i].key != items[i - 1].key)
            structure->levels[structure->level_count++] = items[i].index;
    split->levels.count = structure->level_count - split->levels.first;
    return RTREE_OK;
}

/* Sets the condition of `split` so that it separates sides[0] from sides[1]. Missing values and
 * levels that the node does not contain go to the child with the larger weight. */
[[nodiscard]] static rtree_status set_condition(const policy_builder *builder,
                                                const rt_row_list sides[2], rt_arena *scratch,
                                                rt_split *split)
{
    side_summary first = summarize_side(builder, split, sides[0]);
    side_summary second = summarize_side(builder, split, sides[1]);
    split->categorical = builder->data->schema->features[split->feature].level_count > 0;
    if (split->categorical) {
        bool is_second_smaller = second.weight <= first.weight;
        split->missing_right = is_second_smaller ? second.has_missing : first.has_missing;
        return set_right_levels(builder, sides[is_second_smaller], scratch, split);
    }
    if (isinf(first.max_value) || isinf(second.min_value)) {
        split->threshold = INFINITY; /* one side has only missing values */
        split->missing_right = true;
        return RTREE_OK;
    }
    split->threshold = rt_compute_threshold(first.max_value, second.min_value);
    split->missing_right =
        second.has_missing || (!first.has_missing && second.weight > first.weight);
    return RTREE_OK;
}

/* Searches `node`, and appends its split to the structure unless it is best left a leaf. */
[[nodiscard]] static rtree_status split_node(const policy_builder *builder, pending_node node,
                                             rt_arena *scratch, rt_split **split)
{
    const rt_policy_params *params = builder->params;
    const int32_t *rows = builder->rows + node.begin;
    int32_t row_count = node.end - node.begin, *sorted_rows = builder->sorted_rows;
    *split = nullptr;
    if (node.depth == params->max_depth || row_count < 2 * params->min_leaf)
        return RTREE_OK;
    rt_policy_problem problem;
    rt_policy_split best;
    RT_TRY(rt_policy_problem_create(builder->data, params, rows, row_count, scratch, &problem,
                                    builder->err));
    RT_TRY(rt_search_policy_split(&problem,
                                  (int)rt_min(params->search_depth, params->max_depth - node.depth),
                                  params->execution, &best, sorted_rows, builder->err));
    if (best.ordering_index < 0)
        return RTREE_OK;
    for (int32_t i = 0; i < row_count; i++)
        sorted_rows[i] = rows[sorted_rows[i]];
    const rt_row_list sides[2] = {
        {sorted_rows, best.left_row_count},
        {sorted_rows + best.left_row_count, row_count - best.left_row_count}};
    *split = &builder->structure->splits[builder->structure->split_count++];
    **split = (rt_split){.feature = problem.orderings[best.ordering_index].feature};
    return set_condition(builder, sides, scratch, *split);
}

/* Moves the rows of the left child to the start of `node`, and returns where they end. */
static int32_t partition_rows(const policy_builder *builder, pending_node node,
                              const rt_split *split)
{
    int32_t left_end = node.begin, right_begin = node.end;
    for (int32_t i = 0; i < node.end - node.begin; i++) {
        int32_t row = builder->sorted_rows[i];
        bool goes_right = rt_goes_right(builder->structure, split, get_value(builder, row, split));
        builder->rows[goes_right ? --right_begin : left_end++] = row;
    }
    return left_end;
}

[[nodiscard]] static rtree_status build_nodes(const policy_builder *builder, int32_t row_count)
{
    int32_t root_link = 0, leaf_count = 0;
    pending_node stack[RT_MAX_POLICY_DEPTH + 1] = {{0, row_count, 0, &root_link}};
    for (int stack_size = 1; stack_size > 0;) {
        pending_node node = stack[--stack_size];
        rt_split *split = nullptr;
        rt_arena scratch = {};
        rtree_status status = split_node(builder, node, &scratch, &split);
        rt_arena_free(&scratch);
        RT_TRY(status);
        *node.parent_link = split ? builder->structure->split_count - 1 : ~leaf_count++;
        if (!split)
            continue;
        int32_t middle = partition_rows(builder, node, split);
        stack[stack_size++] = (pending_node){middle, node.end, node.depth + 1, &split->child[1]};
        stack[stack_size++] = (pending_node){node.begin, middle, node.depth + 1, &split->child[0]};
    }
    return RTREE_OK;
}

rtree_status rt_build_policy_tree(const rt_policy_data *data, const rt_policy_params *params,
                                  rt_row_list rows, rt_arena *arena, rt_tree_structure *structure,
                                  rtree_error *err)
{
    int64_t max_split_count = rt_min(rows.count, INT64_C(1) << params->max_depth);
    int64_t max_level_count = 0;
    for (int64_t i = 0; i < params->feature_count; i++)
        max_level_count =
            rt_max(max_level_count, data->schema->features[params->feature_indices[i]].level_count);
    /* The splits at one depth store at most one level for each row. */
    int64_t level_capacity =
        rt_min(max_split_count * max_level_count, rows.count * params->max_depth);
    *structure = (rt_tree_structure){.splits = RT_NEW(arena, rt_split, max_split_count),
                                     .levels = RT_NEW(arena, int32_t, level_capacity)};
    policy_builder builder = {data,
                              params,
                              structure,
                              RT_NEW_COPY(arena, int32_t, rows.indices, rows.count),
                              RT_NEW(arena, int32_t, rows.count),
                              err};
    return arena->failed ? rt_set_out_of_memory(err) : build_nodes(&builder, (int32_t)rows.count);
}

[[nodiscard]] static rtree_status check_problem(const rt_policy_problem *problem,
                                                const rt_policy_params *params, int64_t tree_count,
                                                rtree_error *err)
{
    /* The nodes at one depth together have the rows of the root. */
    double step_count = rt_count_search_steps(problem, params->search_depth) * (double)tree_count *
                        (params->max_depth - params->search_depth + 1);
    if (step_count > params->max_search_steps)
        return rt_set_error(err, RTREE_LIMIT_EXCEEDED,
                            "the policy search takes up to %.0f steps, but max_search_steps is "
                            "%.0f; set split_points (such as 32), lower search_depth (now %d), or "
                            "select fewer columns%s",
                            step_count, params->max_search_steps, params->search_depth,
                            tree_count > 1 ? " or folds" : "");
    return RTREE_OK;
}

rtree_status rt_check_policy_limits(const rt_policy_data *data, const rt_policy_params *params,
                                    rt_row_list rows, int64_t tree_count, rtree_error *err)
{
    rt_arena arena = {};
    rt_policy_problem problem;
    rtree_status status =
        rt_policy_problem_create(data, params, rows.indices, rows.count, &arena, &problem, err);
    if (status == RTREE_OK)
        status = check_problem(&problem, params, tree_count, err);
    rt_arena_free(&arena);
    return status;
}
