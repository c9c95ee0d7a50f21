/* Prunes and copies tree structures. */
#include "tree/structure.h"

#include <string.h>

bool rt_level_goes_right(const rt_tree_structure *structure, const rt_split *split, double value)
{
    if (split->levels.count == 0)
        return false;
    const int32_t *level = structure->levels + split->levels.first;
    for (int32_t span = split->levels.count; span > 1; span -= span / 2) {
        int32_t half = span / 2;
        level += level[half] <= value ? half : 0;
    }
    return *level == value;
}

/* Appends `split` of `source` and its levels to `target`. The caller sets its children. */
static void append_split(rt_tree_structure *target, const rt_tree_structure *source,
                         const rt_split *split)
{
    rt_split *copy = &target->splits[target->split_count++];
    *copy = *split;
    if (split->categorical)
        copy->levels.first = target->level_count;
    if (split->categorical && split->levels.count > 0) {
        memcpy(target->levels + target->level_count, source->levels + split->levels.first,
               (size_t)split->levels.count * sizeof(int32_t));
        target->level_count += split->levels.count;
    }
}

void rt_tree_structure_prune(const rt_tree_structure *source, const uint8_t *actions,
                             rt_tree_structure *target, int32_t *new_leaf_indices,
                             int32_t *old_split_indices, int32_t *scratch)
{
    /* `node` is a source node, encoded as in rt_split.child. `link` is 2 * split + side in the
     * target, or ROOT_LINK, or below a collapsed split the ~leaf_index of that split. */
    constexpr int32_t ROOT_LINK = INT32_MAX;
    struct prune_item {
        int32_t node, link;
    } *stack = (struct prune_item *)scratch;
    int32_t stack_size = 0, leaf_count = 0;
    target->split_count = target->level_count = 0;
    memset(new_leaf_indices, -1, ((size_t)source->split_count + 1) * sizeof *new_leaf_indices);
    stack[stack_size++] = (struct prune_item){source->split_count > 0 ? 0 : ~0, ROOT_LINK};
    while (stack_size > 0) {
        struct prune_item item = stack[--stack_size];
        int32_t node = item.node, link = item.link;
        while (node >= 0 && actions[node] >= RT_PRUNE_KEEP_LEFT && link >= 0)
            node = source->splits[node].child[actions[node] - RT_PRUNE_KEEP_LEFT];
        bool is_kept = node >= 0 && actions[node] == RT_PRUNE_KEEP && link >= 0;
        int32_t new_node = is_kept ? target->split_count : link < 0 ? link : ~leaf_count++;
        if (link >= 0 && link != ROOT_LINK)
            target->splits[link / 2].child[link % 2] = new_node;
        if (node < 0) {
            new_leaf_indices[~node] = ~new_node;
            continue;
        }
        if (is_kept && old_split_indices)
            old_split_indices[new_node] = node;
        if (is_kept)
            append_split(target, source, &source->splits[node]);
        for (int side = 1; side >= 0; side--)
            stack[stack_size++] = (struct prune_item){source->splits[node].child[side],
                                                      is_kept ? 2 * new_node + side : new_node};
    }
}

rt_tree_structure rt_tree_structure_copy(const rt_tree_structure *structure, rt_arena *arena)
{
    rt_tree_structure copy = *structure;
    copy.splits = RT_NEW_COPY(arena, rt_split, copy.splits, copy.split_count);
    copy.levels =
        copy.level_count > 0 ? RT_NEW_COPY(arena, int32_t, copy.levels, copy.level_count) : nullptr;
    return copy;
}
