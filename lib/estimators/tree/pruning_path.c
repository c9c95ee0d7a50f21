#include "estimators/tree/pruning_path.h"

#include "base/sort.h"

/* Splits that are pruned at the same penalty form a group, indexed by its top split. The groups
 * below a split form a skew heap, whose root is the group with the largest gain per split. */
typedef struct split_group {
    double gain, split_count;
    int32_t heap_children[2]; /* or -1 */
    int32_t merged_into;      /* the ancestor whose group absorbed this one, or -1 */
} split_group;

static double get_gain_per_split(const split_group *group)
{
    return group->gain / group->split_count;
}

static int32_t merge_heaps(split_group *groups, int32_t a, int32_t b)
{
    int32_t top = -1, *slot = &top;
    while (a >= 0 && b >= 0) {
        int32_t first = get_gain_per_split(&groups[a]) >= get_gain_per_split(&groups[b]) ? a : b;
        b = first == a ? b : a;
        a = groups[first].heap_children[1];
        groups[first].heap_children[1] = groups[first].heap_children[0];
        *slot = first;
        slot = &groups[first].heap_children[0];
    }
    *slot = a >= 0 ? a : b;
    return top;
}

/* Sets path->critical_penalty. A split cannot be pruned before its descendants, so its group
 * absorbs each group below it whose gain per split is at least its own. */
static void compute_critical_penalties(const rt_tree_structure *structure, split_group *groups,
                                       rt_pruning_path *path)
{
    for (int32_t split = structure->split_count - 1; split >= 0; split--) {
        const int32_t *child = structure->splits[split].child;
        int32_t heap =
            merge_heaps(groups, child[0] < 0 ? -1 : child[0], child[1] < 0 ? -1 : child[1]);
        split_group current = {.gain = path->loss[split] -
                                       path->loss[rt_get_child_index(structure, split, 0)] -
                                       path->loss[rt_get_child_index(structure, split, 1)],
                               .split_count = 1,
                               .merged_into = -1};
        while (heap >= 0 && get_gain_per_split(&groups[heap]) >= get_gain_per_split(&current)) {
            current.gain += groups[heap].gain;
            current.split_count += groups[heap].split_count;
            groups[heap].merged_into = split;
            heap =
                merge_heaps(groups, groups[heap].heap_children[0], groups[heap].heap_children[1]);
        }
        current.heap_children[0] = heap;
        current.heap_children[1] = -1;
        groups[split] = current;
    }
    for (int32_t split = 0; split < structure->split_count; split++)
        path->critical_penalty[split] =
            groups[split].merged_into >= 0
                ? path->critical_penalty[groups[split].merged_into]
                : fmax(0, get_gain_per_split(&groups[split]) / path->nodes.weight[0]);
}

/* Fills the steps of `path` from the splits in `ascending` order of critical penalty. Penalties
 * that differ only by rounding are made equal, so that tied gains give one step. */
static void list_steps(const int32_t *ascending, int32_t split_count, rt_pruning_path *path)
{
    double leaf_count = 1, error = path->loss[0] / path->nodes.weight[0];
    for (int32_t i = split_count - 1;; path->step_count++) {
        double critical_penalty = i >= 0 ? path->critical_penalty[ascending[i]] : 0;
        path->penalty[path->step_count] = critical_penalty;
        path->leaf_counts[path->step_count] = leaf_count;
        path->train_error[path->step_count] = error;
        if (critical_penalty == 0)
            break;
        for (; i >= 0 && path->critical_penalty[ascending[i]] >= critical_penalty * (1 - 1e-12);
             i--) {
            error -= path->critical_penalty[ascending[i]];
            path->critical_penalty[ascending[i]] = critical_penalty;
            leaf_count++;
        }
    }
    path->step_count++;
}

rtree_status rt_pruning_path_compute(const rt_tree_fit_context *context,
                                     const rt_leaf_assignment *assignment, rt_arena *arena,
                                     rt_pruning_path *path)
{
    int32_t split_count = assignment->structure.split_count;
    *path = (rt_pruning_path){.critical_penalty = RT_NEW(arena, double, split_count),
                              .penalty = RT_NEW(arena, double, split_count + 1),
                              .leaf_counts = RT_NEW(arena, double, split_count + 1),
                              .train_error = RT_NEW(arena, double, split_count + 1)};
    if (arena->failed)
        return rt_set_out_of_memory(context->err);
    RT_TRY(rt_compute_node_losses(context, assignment, arena, &path->nodes, &path->loss));
    rt_arena scratch = {};
    split_group *groups = RT_NEW(&scratch, split_group, split_count);
    if (groups)
        compute_critical_penalties(&assignment->structure, groups, path);
    const int32_t *ascending =
        groups ? rt_argsort(path->critical_penalty, 1, split_count, &scratch) : nullptr;
    if (ascending)
        list_steps(ascending, split_count, path);
    rt_arena_free(&scratch);
    return ascending ? RTREE_OK : rt_set_out_of_memory(context->err);
}
