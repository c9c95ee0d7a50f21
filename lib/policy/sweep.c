/* Rows move from the second side to the first, one group at a time. With few groups or bins, each
 * side's histogram is scanned after each group. Otherwise, for each pair of arms, a segment tree
 * over the bins maintains the extreme prefix sums of the difference in their losses: a split that
 * gives the first arm to a prefix has the second arm's total loss plus that prefix sum. */
#include "policy/sweep.h"

#include <math.h>
#include <string.h>

#include "score/score.h"

/* A range of bins. Each array is indexed by side. The prefixes include the empty one. */
typedef struct rt_prefix_node {
    alignas(16) double sum[2];
    double min_prefix[2], max_prefix[2];
    int32_t row_count[2];
} rt_prefix_node;

/* Unlike fmin and fmax, these compile to one instruction. */
static inline double select_min(double a, double b)
{
    return a < b ? a : b;
}

static inline double select_max(double a, double b)
{
    return a > b ? a : b;
}

static int count_tree_levels(int32_t bin_count)
{
    int level_count = 0;
    while (INT64_C(1) << level_count < bin_count)
        level_count++;
    return level_count;
}

rt_sweep_workspace rt_sweep_workspace_create(const rt_policy_problem *problem, rt_arena *arena)
{
    int64_t bin_count = problem->max_bin_count;
    rt_sweep_workspace workspace = {
        .problem = problem,
        .sorted = {.rows = RT_NEW(arena, int32_t, problem->row_count),
                   .group_ends = RT_NEW(arena, int32_t, bin_count)},
        .child_losses = rt_alloc(arena, bin_count, sizeof *workspace.child_losses),
        .bins = RT_NEW(arena, int32_t, problem->row_count),
        .bin_row_counts = RT_NEW(arena, int32_t, bin_count),
        .bin_losses = RT_NEW(arena, double, bin_count * problem->arm_count),
        .nodes =
            RT_NEW(arena, rt_prefix_node, INT64_C(2) << count_tree_levels(problem->max_bin_count))};
    return workspace;
}

void rt_sort_rows_by_bin(rt_sweep_workspace *workspace, const rt_ordering *ordering,
                         const int32_t *rows, int32_t row_count, rt_sorted_rows *sorted)
{
    int32_t *offsets = workspace->bin_row_counts;
    memset(offsets, 0, (size_t)ordering->bin_count * sizeof *offsets);
    for (int32_t i = 0; i < row_count; i++)
        offsets[rt_ordering_get_bin(ordering, rows[i])]++;
    sorted->row_count = row_count;
    sorted->group_count = 0;
    for (int32_t bin = 0, begin = 0; bin < ordering->bin_count; bin++) {
        int32_t end = begin + offsets[bin];
        if (end > begin)
            sorted->group_ends[sorted->group_count++] = end;
        offsets[bin] = begin;
        begin = end;
    }
    for (int32_t i = 0; i < row_count; i++)
        sorted->rows[offsets[rt_ordering_get_bin(ordering, rows[i])]++] = rows[i];
}

static const double *get_losses(const rt_policy_problem *problem, int64_t row)
{
    return problem->losses + row * problem->arm_count;
}

static double find_min(const double *values, int32_t count)
{
    double min_value = values[0];
    for (int32_t i = 1; i < count; i++)
        min_value = select_min(min_value, values[i]);
    return min_value;
}

double rt_compute_leaf_loss(const rt_policy_problem *problem, const int32_t *rows,
                            int32_t row_count)
{
    double totals[RT_MAX_ARMS] = {};
    for (int32_t i = 0; i < row_count; i++)
        for (int32_t arm = 0; arm < problem->arm_count; arm++)
            totals[arm] += get_losses(problem, rows[i])[arm];
    return find_min(totals, problem->arm_count);
}

/* ---- Histogram scans ---- */

/* The rows of one side, by bin. */
typedef struct loss_histogram {
    int32_t bin_count, row_count;
    int32_t *bin_row_counts;
    double *bin_losses;
    double totals[RT_MAX_ARMS];
} loss_histogram;

static void clear_histogram(const rt_sweep_workspace *workspace, int32_t bin_count,
                            loss_histogram *histogram)
{
    size_t arm_count = (size_t)workspace->problem->arm_count;
    histogram->bin_count = bin_count;
    histogram->row_count = 0;
    histogram->bin_row_counts = workspace->bin_row_counts;
    histogram->bin_losses = workspace->bin_losses;
    memset(histogram->bin_row_counts, 0, (size_t)bin_count * sizeof(int32_t));
    memset(histogram->bin_losses, 0, (size_t)bin_count * arm_count * sizeof(double));
    memset(histogram->totals, 0, arm_count * sizeof(double));
}

static void add_to_histogram(const rt_policy_problem *problem, const rt_ordering *ordering,
                             const int32_t *rows, int32_t row_count, loss_histogram *histogram)
{
    histogram->row_count += row_count;
    for (int32_t i = 0; i < row_count; i++)
        histogram->bin_row_counts[rt_ordering_get_bin(ordering, rows[i])]++;
    for (int32_t arm = 0; arm < problem->arm_count; arm++) {
        double total = 0;
        for (int32_t i = 0; i < row_count; i++) {
            int64_t bin = rt_ordering_get_bin(ordering, rows[i]);
            double loss = get_losses(problem, rows[i])[arm];
            histogram->bin_losses[bin * problem->arm_count + arm] += loss;
            total += loss;
        }
        histogram->totals[arm] += total;
    }
}

[[gnu::always_inline]] static inline rt_subtree_loss scan_bins(const loss_histogram *histogram,
                                                               int32_t arm_count, int64_t min_leaf,
                                                               int32_t *left_row_count)
{
    double prefix[RT_MAX_ARMS], leaf_loss = find_min(histogram->totals, arm_count);
    for (int32_t arm = 0; arm < arm_count; arm++)
        prefix[arm] = 0;
    rt_subtree_loss best = {leaf_loss, leaf_loss};
    int32_t row_count = 0, best_row_count = 0;
    for (int64_t bin = 0; bin < histogram->bin_count - 1; bin++) {
        double left_loss = INFINITY, right_loss = INFINITY;
        for (int32_t arm = 0; arm < arm_count; arm++) {
            prefix[arm] += histogram->bin_losses[bin * arm_count + arm];
            left_loss = select_min(left_loss, prefix[arm]);
            right_loss = select_min(right_loss, histogram->totals[arm] - prefix[arm]);
        }
        row_count += histogram->bin_row_counts[bin];
        double loss = left_loss + right_loss;
        best.bound = select_min(best.bound, loss);
        if (loss < best.loss && row_count >= min_leaf &&
            histogram->row_count - row_count >= min_leaf) {
            best.loss = loss;
            best_row_count = row_count;
        }
    }
    *left_row_count = best_row_count;
    return best;
}

static rt_subtree_loss scan_histogram(const rt_policy_problem *problem,
                                      const loss_histogram *histogram, int32_t *left_row_count)
{
    /* A constant arm_count keeps the prefix sums in registers. */
    return problem->arm_count == 2
               ? scan_bins(histogram, 2, problem->min_leaf, left_row_count)
               : scan_bins(histogram, problem->arm_count, problem->min_leaf, left_row_count);
}

double rt_find_best_single_split(rt_sweep_workspace *workspace, const rt_ordering *ordering,
                                 const int32_t *rows, int32_t row_count, int32_t *left_row_count)
{
    loss_histogram histogram;
    clear_histogram(workspace, ordering->bin_count, &histogram);
    add_to_histogram(workspace->problem, ordering, rows, row_count, &histogram);
    return scan_histogram(workspace->problem, &histogram, left_row_count).loss;
}

static void sweep_histograms(rt_sweep_workspace *workspace, const rt_ordering *ordering)
{
    const rt_policy_problem *problem = workspace->problem;
    const rt_sorted_rows *sorted = &workspace->sorted;
    /* Each side grows from its own end of the list, so each row is added once per side. */
    for (int side = 0; side < 2; side++) {
        loss_histogram histogram;
        clear_histogram(workspace, ordering->bin_count, &histogram);
        for (int32_t step = 0; step < sorted->group_count - 1; step++) {
            int32_t group = side == 0 ? step : sorted->group_count - 1 - step;
            int32_t begin = group > 0 ? sorted->group_ends[group - 1] : 0, left_row_count = 0;
            add_to_histogram(problem, ordering, sorted->rows + begin,
                             sorted->group_ends[group] - begin, &histogram);
            rt_subtree_loss subtree = scan_histogram(problem, &histogram, &left_row_count);
            rt_subtree_loss *best = &workspace->child_losses[group - side][side];
            best->loss = select_min(best->loss, subtree.loss);
            best->bound = select_min(best->bound, subtree.bound);
        }
    }
}

/* ---- Segment trees ---- */

/* In rows. One row takes about as long as one cache miss. */
static constexpr int PREFETCH_DISTANCE = 4;

/* Node i has the children 2 i and 2 i + 1, and bin b is node leaf_count + b. */
typedef struct prefix_tree {
    rt_prefix_node *nodes;
    int64_t leaf_count;
} prefix_tree;

static inline void merge_children(rt_prefix_node *restrict parent,
                                  const rt_prefix_node *restrict children)
{
    const rt_prefix_node *first = &children[0], *second = &children[1];
    for (int side = 0; side < 2; side++) {
        parent->sum[side] = first->sum[side] + second->sum[side];
        parent->min_prefix[side] =
            select_min(first->min_prefix[side], first->sum[side] + second->min_prefix[side]);
        parent->max_prefix[side] =
            select_max(first->max_prefix[side], first->sum[side] + second->max_prefix[side]);
        parent->row_count[side] = first->row_count[side] + second->row_count[side];
    }
}

static inline void set_leaf_prefixes(rt_prefix_node *leaf)
{
    for (int side = 0; side < 2; side++) {
        leaf->min_prefix[side] = select_min(leaf->sum[side], 0);
        leaf->max_prefix[side] = select_max(leaf->sum[side], 0);
    }
}

/* Moves one row, whose losses differ by `difference`, from side 1 to side 0. */
static inline void move_row(prefix_tree tree, int32_t bin, double difference)
{
    rt_prefix_node *leaf = &tree.nodes[tree.leaf_count + bin];
    leaf->sum[0] += difference;
    leaf->sum[1] -= difference;
    leaf->row_count[0]++;
    leaf->row_count[1]--;
    set_leaf_prefixes(leaf);
    for (int64_t node = (tree.leaf_count + bin) >> 1; node > 0; node >>= 1)
        merge_children(&tree.nodes[node], &tree.nodes[2 * node]);
}

/* Prefetches the losses of the row at `index` of the sorted rows, and the lowest nodes above its
 * bin, which a large tree does not keep in the cache. */
static inline void prefetch_row(const rt_sweep_workspace *workspace, prefix_tree tree,
                                int32_t index)
{
    constexpr int PREFETCHED_LEVELS = 4;
    __builtin_prefetch(get_losses(workspace->problem, workspace->sorted.rows[index]));
    int64_t node = tree.leaf_count + workspace->bins[index];
    for (int level = 0; level < PREFETCHED_LEVELS; level++, node >>= 1) {
        __builtin_prefetch(&tree.nodes[node]);
        __builtin_prefetch(&tree.nodes[node ^ 1]);
    }
}

/* Returns the least loss of a split of `side` between two arms with the losses `totals`, among the
 * splits that leave min_leaf rows in each child. Visits O(log leaf_count) nodes. */
static double find_constrained_loss(prefix_tree tree, int side, const double totals[2],
                                    int64_t min_leaf)
{
    int64_t max_left_count = tree.nodes[1].row_count[side] - min_leaf, row_count = 0;
    double sum = 0, best_loss = select_min(totals[0], totals[1]);
    /* A preorder traversal, in which row_count and `sum` cover the bins before `index`. */
    for (int64_t index = 1; index > 0 && row_count <= max_left_count;) {
        const rt_prefix_node *node = &tree.nodes[index];
        int64_t end_count = row_count + node->row_count[side];
        if (row_count >= min_leaf && end_count <= max_left_count) {
            best_loss = select_min(best_loss, totals[1] + sum + node->min_prefix[side]);
            best_loss = select_min(best_loss, totals[0] - sum - node->max_prefix[side]);
        } else if (end_count >= min_leaf && index < tree.leaf_count) {
            index *= 2;
            continue;
        }
        row_count = end_count;
        sum += node->sum[side];
        if (row_count >= min_leaf && row_count <= max_left_count)
            best_loss = select_min(best_loss, select_min(totals[1] + sum, totals[0] - sum));
        while (index & 1)
            index >>= 1;
        index += index > 0;
    }
    return best_loss;
}

/* Builds the tree with every row on side 1, and returns their total loss under second_arm. */
static double fill_tree(const rt_sweep_workspace *workspace, prefix_tree tree, int32_t first_arm,
                        int32_t second_arm)
{
    rt_prefix_node *leaves = tree.nodes + tree.leaf_count;
    memset(leaves, 0, (size_t)tree.leaf_count * sizeof *leaves);
    double total = 0;
    for (int32_t i = 0; i < workspace->sorted.row_count; i++) {
        const double *losses = get_losses(workspace->problem, workspace->sorted.rows[i]);
        rt_prefix_node *leaf = &leaves[workspace->bins[i]];
        leaf->sum[1] += losses[first_arm] - losses[second_arm];
        leaf->row_count[1]++;
        set_leaf_prefixes(leaf);
        total += losses[second_arm];
    }
    for (int64_t node = tree.leaf_count - 1; node > 0; node--)
        merge_children(&tree.nodes[node], &tree.nodes[2 * node]);
    return total;
}

static void sweep_arm_pair(rt_sweep_workspace *workspace, prefix_tree tree, int32_t first_arm,
                           int32_t second_arm)
{
    const rt_sorted_rows *sorted = &workspace->sorted;
    const rt_prefix_node *root = &tree.nodes[1];
    int64_t min_leaf = workspace->problem->min_leaf;
    double second_totals[2] = {0, fill_tree(workspace, tree, first_arm, second_arm)};
    for (int32_t group = 0, i = 0; group < sorted->group_count - 1; group++) {
        for (; i < sorted->group_ends[group]; i++) {
            if (i + PREFETCH_DISTANCE < sorted->row_count)
                prefetch_row(workspace, tree, i + PREFETCH_DISTANCE);
            const double *losses = get_losses(workspace->problem, sorted->rows[i]);
            move_row(tree, workspace->bins[i], losses[first_arm] - losses[second_arm]);
            second_totals[0] += losses[second_arm];
            second_totals[1] -= losses[second_arm];
        }
        for (int side = 0; side < 2; side++) {
            const double totals[2] = {second_totals[side] + root->sum[side], second_totals[side]};
            double loss =
                select_min(totals[1] + root->min_prefix[side], totals[0] - root->max_prefix[side]);
            rt_subtree_loss *best = &workspace->child_losses[group][side];
            best->bound = select_min(best->bound, loss);
            if (min_leaf > 1 && loss < best->loss)
                loss = find_constrained_loss(tree, side, totals, min_leaf);
            best->loss = select_min(best->loss, loss);
        }
    }
}

static void sweep_trees(rt_sweep_workspace *workspace, const rt_ordering *ordering)
{
    prefix_tree tree = {workspace->nodes, INT64_C(1) << count_tree_levels(ordering->bin_count)};
    for (int32_t i = 0; i < workspace->sorted.row_count; i++)
        workspace->bins[i] = rt_ordering_get_bin(ordering, workspace->sorted.rows[i]);
    for (int32_t second_arm = 1; second_arm < workspace->problem->arm_count; second_arm++)
        for (int32_t first_arm = 0; first_arm < second_arm; first_arm++)
            sweep_arm_pair(workspace, tree, first_arm, second_arm);
}

/* ---- The choice between them ---- */

static double count_histogram_steps(double arm_count, double row_count, double group_count,
                                    double bin_count)
{
    return arm_count * (row_count + group_count * bin_count);
}

static double count_tree_steps(double arm_count, double row_count, int32_t bin_count)
{
    double pair_count = arm_count * (arm_count - 1) / 2;
    return pair_count * (row_count * (count_tree_levels(bin_count) + 2) + 2.0 * bin_count);
}

double rt_count_sweep_steps(int32_t arm_count, int32_t row_count, int32_t group_count,
                            int32_t bin_count)
{
    return select_min(count_histogram_steps(arm_count, row_count, group_count, bin_count),
                      count_tree_steps(arm_count, row_count, bin_count));
}

void rt_sweep_children(rt_sweep_workspace *workspace)
{
    const rt_policy_problem *problem = workspace->problem;
    const rt_sorted_rows *sorted = &workspace->sorted;
    for (int32_t group = 0; group < sorted->group_count - 1; group++)
        for (int side = 0; side < 2; side++)
            workspace->child_losses[group][side] = (rt_subtree_loss){INFINITY, INFINITY};
    for (int32_t i = 0; sorted->group_count > 1 && i < problem->ordering_count; i++) {
        const rt_ordering *ordering = &problem->orderings[i];
        if (count_tree_steps(problem->arm_count, sorted->row_count, ordering->bin_count) <
            count_histogram_steps(problem->arm_count, sorted->row_count, sorted->group_count,
                                  ordering->bin_count))
            sweep_trees(workspace, ordering);
        else
            sweep_histograms(workspace, ordering);
    }
}
