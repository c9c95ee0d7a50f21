#include "tree/leaf_assignment.h"

#include <string.h>

void rt_find_first_leaves(const rt_tree_structure *structure, int32_t *first_leaves)
{
    int32_t split_count = structure->split_count;
    for (int32_t node = 2 * split_count; node >= 0; node--)
        first_leaves[node] = node >= split_count
                                 ? node - split_count
                                 : first_leaves[rt_get_child_index(structure, node, 0)];
}

typedef struct assigned_row {
    int32_t row, leaf;
} assigned_row;

typedef struct visit_workspace {
    int32_t *rows, *leaf;
    assigned_row *scratch;
    uint8_t *goes_right;
    int32_t *first_leaves, *begin, *end; /* by node */
} visit_workspace;

/* Stably partitions `count` rows from `begin` by workspace->goes_right. Returns the left count. */
static int32_t partition_rows(const visit_workspace *workspace, int32_t begin, int32_t count)
{
    int32_t *rows = workspace->rows + begin, *leaf = workspace->leaf + begin, left = 0;
    for (int32_t i = 0; i < count; i++) {
        assigned_row moved = workspace->scratch[i - left] = (assigned_row){rows[i], leaf[i]};
        rows[left] = moved.row;
        leaf[left] = moved.leaf;
        left += !workspace->goes_right[i];
    }
    for (int32_t i = left; i < count; i++) {
        rows[i] = workspace->scratch[i - left].row;
        leaf[i] = workspace->scratch[i - left].leaf;
    }
    return left;
}

[[nodiscard]] static rtree_status visit_nodes(const rt_leaf_assignment *assignment,
                                              const visit_workspace *workspace,
                                              rt_node_visitor_fn visitor, void *context)
{
    const rt_tree_structure *structure = &assignment->structure;
    int32_t split_count = structure->split_count;
    rt_find_first_leaves(structure, workspace->first_leaves);
    workspace->begin[0] = 0;
    workspace->end[0] = (int32_t)assignment->rows.count;
    for (int32_t node = 0; node <= 2 * split_count; node++) {
        int32_t begin = workspace->begin[node], count = workspace->end[node] - begin;
        rt_row_list rows = {workspace->rows + begin, count};
        if (node >= split_count) {
            RT_TRY(visitor(context, node, rows, nullptr));
            continue;
        }
        int32_t left = rt_get_child_index(structure, node, 0),
                right = rt_get_child_index(structure, node, 1);
        int32_t boundary = workspace->first_leaves[right];
        uint8_t *restrict goes_right = workspace->goes_right;
        for (int32_t i = 0; i < count; i++)
            goes_right[i] = workspace->leaf[begin + i] >= boundary;
        RT_TRY(visitor(context, node, rows, workspace->goes_right));
        workspace->begin[left] = begin;
        workspace->end[left] = workspace->begin[right] =
            begin + partition_rows(workspace, begin, count);
        workspace->end[right] = begin + count;
    }
    return RTREE_OK;
}

rtree_status rt_visit_nodes(const rt_leaf_assignment *assignment, rt_node_visitor_fn visitor,
                            void *context, rtree_error *err)
{
    rt_arena arena = {};
    int64_t count = assignment->rows.count, node_count = rt_count_nodes(&assignment->structure);
    const visit_workspace workspace = {
        .rows = RT_NEW_COPY(&arena, int32_t, assignment->rows.indices, count),
        .leaf = RT_NEW_COPY(&arena, int32_t, assignment->leaf_indices, count),
        .scratch = RT_NEW(&arena, assigned_row, count),
        .goes_right = RT_NEW(&arena, uint8_t, count),
        .first_leaves = RT_NEW(&arena, int32_t, node_count),
        .begin = RT_NEW(&arena, int32_t, node_count),
        .end = RT_NEW(&arena, int32_t, node_count)};
    rtree_status status = arena.failed ? rt_set_out_of_memory(err)
                                       : visit_nodes(assignment, &workspace, visitor, context);
    rt_arena_free(&arena);
    return status;
}

rtree_status rt_tree_structure_rewrite(const rt_tree_structure *source, const uint8_t *actions,
                                       rt_arena *arena, rt_tree_structure *target,
                                       int32_t **new_leaf_indices, int32_t **old_split_indices,
                                       rtree_error *err)
{
    rt_arena scratch = {};
    int64_t leaf_count = (int64_t)source->split_count + 1;
    rt_tree_structure result = {.splits = RT_NEW(arena, rt_split, source->split_count),
                                .levels = RT_NEW(arena, int32_t, source->level_count)};
    int32_t *leaf = RT_NEW(new_leaf_indices ? arena : &scratch, int32_t, leaf_count);
    int32_t *split_indices =
        old_split_indices ? RT_NEW(arena, int32_t, source->split_count) : nullptr;
    int32_t *stack = RT_NEW(&scratch, int32_t, 3 * leaf_count);
    if (!actions)
        actions = RT_NEW_ZERO(&scratch, uint8_t, source->split_count);
    bool failed = arena->failed || scratch.failed;
    if (!failed)
        rt_tree_structure_prune(source, actions, &result, leaf, split_indices, stack);
    rt_arena_free(&scratch);
    if (failed)
        return rt_set_out_of_memory(err);
    *target = result;
    if (new_leaf_indices)
        *new_leaf_indices = leaf;
    if (old_split_indices)
        *old_split_indices = split_indices;
    return RTREE_OK;
}
