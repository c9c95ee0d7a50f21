#include "policy/search.h"

#include <math.h>

#include "policy/sweep.h"

/* The approximate time of one step, which only selects the worker count. */
static constexpr double NANOSECONDS_PER_STEP = 3;

/* The width of an int32_t count. The wheel's glibc 2.17 does not define INT32_WIDTH. */
static constexpr int COUNT_BITS = 32;

typedef struct search_worker {
    rt_sweep_workspace workspace;
    rt_sorted_rows root; /* the rows in the order of a depth-3 tree's first split */
    rt_policy_split best;
} search_worker;

typedef struct search_context {
    const rt_policy_problem *problem;
    const int32_t *all_rows;
    search_worker *workers;
    int worker_count;
    int depth;
} search_context;

static bool is_better_split(rt_policy_split split, rt_policy_split other)
{
    if (split.loss != other.loss)
        return split.loss < other.loss;
    return split.ordering_index != other.ordering_index
               ? split.ordering_index < other.ordering_index
               : split.left_row_count < other.left_row_count;
}

static void keep_better_split(rt_policy_split *best, rt_policy_split split)
{
    if (is_better_split(split, *best))
        *best = split;
}

static bool satisfies_min_leaf(const rt_policy_problem *problem, const rt_sorted_rows *sorted,
                               int32_t group)
{
    int32_t left_row_count = sorted->group_ends[group];
    return rt_min(left_row_count, sorted->row_count - left_row_count) >= problem->min_leaf;
}

/* Updates `best` with the depth-2 trees of `rows` whose first split is on one ordering. Returns
 * their least loss without min_leaf. */
static double search_depth_2(rt_sweep_workspace *workspace, int32_t ordering_index,
                             const int32_t *rows, int32_t row_count, rt_policy_split *best)
{
    const rt_policy_problem *problem = workspace->problem;
    rt_sorted_rows *sorted = &workspace->sorted;
    rt_sort_rows_by_bin(workspace, &problem->orderings[ordering_index], rows, row_count, sorted);
    rt_sweep_children(workspace);
    double bound = INFINITY;
    for (int32_t group = 0; group < sorted->group_count - 1; group++) {
        const rt_subtree_loss *children = workspace->child_losses[group];
        bound = fmin(bound, children[0].bound + children[1].bound);
        if (satisfies_min_leaf(problem, sorted, group))
            keep_better_split(best, (rt_policy_split){children[0].loss + children[1].loss,
                                                      ordering_index, sorted->group_ends[group]});
    }
    return bound;
}

/* Returns the least loss of a tree of `rows` with a depth of at most 2. */
static rt_subtree_loss solve_subtree(rt_sweep_workspace *workspace, const int32_t *rows,
                                     int32_t row_count)
{
    rt_policy_split best = {rt_compute_leaf_loss(workspace->problem, rows, row_count), -1, 0};
    double bound = best.loss;
    for (int32_t index = 0; index < workspace->problem->ordering_count && best.loss > 0; index++)
        bound = fmin(bound, search_depth_2(workspace, index, rows, row_count, &best));
    return (rt_subtree_loss){best.loss, bound};
}

/* The splits after the groups first_group to last_group, with lower bounds on the losses of their
 * two children. */
typedef struct split_range {
    int32_t first_group, last_group;
    double left_bound, right_bound;
} split_range;

/* Updates worker->best with the depth-3 trees whose first split is on one ordering, by bisection.
 * Losses are not negative, so the bound of a left child also holds for every later split, and that
 * of a right child for every earlier split. */
static void search_depth_3(const search_context *search, search_worker *worker,
                           int32_t ordering_index)
{
    const rt_policy_problem *problem = search->problem;
    rt_sorted_rows *root = &worker->root;
    rt_sort_rows_by_bin(&worker->workspace, &problem->orderings[ordering_index], search->all_rows,
                        problem->row_count, root);
    split_range range = {0, root->group_count - 2, 0, 0};
    while (range.first_group <= range.last_group &&
           !satisfies_min_leaf(problem, root, range.first_group))
        range.first_group++;
    while (range.first_group <= range.last_group &&
           !satisfies_min_leaf(problem, root, range.last_group))
        range.last_group--;
    split_range stack[COUNT_BITS + 1] = {range}; /* each entry is half of the previous range */
    for (int stack_size = 1; stack_size > 0;) {
        range = stack[--stack_size];
        if (range.first_group > range.last_group ||
            !is_better_split((rt_policy_split){range.left_bound + range.right_bound, ordering_index,
                                               root->group_ends[range.first_group]},
                             worker->best))
            continue;
        int32_t group = range.first_group + (range.last_group - range.first_group) / 2;
        int32_t end = root->group_ends[group];
        rt_subtree_loss left = solve_subtree(&worker->workspace, root->rows, end);
        rt_subtree_loss right =
            solve_subtree(&worker->workspace, root->rows + end, root->row_count - end);
        keep_better_split(&worker->best,
                          (rt_policy_split){left.loss + right.loss, ordering_index, end});
        stack[stack_size++] =
            (split_range){group + 1, range.last_group, left.bound, range.right_bound};
        stack[stack_size++] =
            (split_range){range.first_group, group - 1, range.left_bound, right.bound};
    }
}

[[nodiscard]] static rtree_status search_ordering(void *context, int worker_index, int64_t index)
{
    const search_context *search = context;
    const rt_policy_problem *problem = search->problem;
    search_worker *worker = &search->workers[worker_index];
    if (search->depth == 1) {
        rt_policy_split split = {.ordering_index = (int32_t)index};
        split.loss =
            rt_find_best_single_split(&worker->workspace, &problem->orderings[index],
                                      search->all_rows, problem->row_count, &split.left_row_count);
        keep_better_split(&worker->best, split);
    } else if (search->depth == 2) {
        (void)search_depth_2(&worker->workspace, (int32_t)index, search->all_rows,
                             problem->row_count, &worker->best);
    } else {
        search_depth_3(search, worker, (int32_t)index);
    }
    return RTREE_OK;
}

/* Replaces `best` if a tree of search->depth has a strictly lower loss. */
[[nodiscard]] static rtree_status search_orderings(search_context *search, rt_execution execution,
                                                   rt_policy_split *best, rtree_error *err)
{
    for (int i = 0; i < search->worker_count; i++)
        search->workers[i].best = (rt_policy_split){best->loss, -1, 0};
    RT_TRY(rt_parallel_for(execution, "searching", search->worker_count,
                           search->problem->ordering_count, search_ordering, search, err));
    rt_policy_split deeper = search->workers[0].best;
    for (int i = 1; i < search->worker_count; i++)
        keep_better_split(&deeper, search->workers[i].best);
    if (deeper.ordering_index >= 0)
        *best = deeper;
    return RTREE_OK;
}

static int count_workers(const rt_policy_problem *problem, int depth, rt_execution execution)
{
    return rt_choose_worker_count(execution, problem->ordering_count,
                                  NANOSECONDS_PER_STEP * rt_count_search_steps(problem, depth));
}

[[nodiscard]] static rtree_status search_depths(const rt_policy_problem *problem, int depth,
                                                rt_execution execution, rt_arena *arena,
                                                rt_policy_split *split, int32_t *sorted_rows,
                                                rtree_error *err)
{
    int32_t *all_rows = RT_NEW(arena, int32_t, problem->row_count);
    search_context search = {problem, all_rows,
                             .worker_count = count_workers(problem, depth, execution)};
    search.workers = RT_NEW(arena, search_worker, search.worker_count);
    for (int i = 0; search.workers && i < search.worker_count; i++)
        search.workers[i] =
            (search_worker){.workspace = rt_sweep_workspace_create(problem, arena),
                            .root = {.rows = RT_NEW(arena, int32_t, problem->row_count),
                                     .group_ends = RT_NEW(arena, int32_t, problem->max_bin_count)}};
    if (!all_rows || !search.workers || arena->failed)
        return rt_set_out_of_memory(err);
    for (int32_t row = 0; row < problem->row_count; row++)
        all_rows[row] = row;
    *split = (rt_policy_split){rt_compute_leaf_loss(problem, all_rows, problem->row_count), -1, 0};
    for (search.depth = 1; search.depth <= depth && split->loss > 0; search.depth++)
        RT_TRY(search_orderings(&search, execution, split, err));
    if (split->ordering_index >= 0) {
        rt_sorted_rows sorted = search.workers[0].root;
        sorted.rows = sorted_rows;
        rt_sort_rows_by_bin(&search.workers[0].workspace,
                            &problem->orderings[split->ordering_index], all_rows,
                            problem->row_count, &sorted);
    }
    return RTREE_OK;
}

rtree_status rt_search_policy_split(const rt_policy_problem *problem, int depth,
                                    rt_execution execution, rt_policy_split *split,
                                    int32_t *sorted_rows, rtree_error *err)
{
    *split = (rt_policy_split){.ordering_index = -1};
    if (problem->ordering_count == 0)
        return RTREE_OK;
    rt_arena arena = {};
    rtree_status status = search_depths(problem, depth, execution, &arena, split, sorted_rows, err);
    rt_arena_free(&arena);
    return status;
}

double rt_count_search_steps(const rt_policy_problem *problem, int depth)
{
    if (depth == 1)
        return (double)problem->ordering_count * problem->row_count * problem->arm_count;
    /* Orderings are tallied by the bit width of bin_count, so that the time is linear in their
     * number. Each class is represented by its mean. */
    double ordering_counts[COUNT_BITS] = {}, bin_sums[COUNT_BITS] = {};
    double step_count = 0, split_count = 0;
    for (int32_t i = 0; i < problem->ordering_count; i++) {
        int32_t bin_count = problem->orderings[i].bin_count;
        ordering_counts[ilogb(bin_count)]++;
        bin_sums[ilogb(bin_count)] += bin_count;
        split_count += bin_count - 1;
    }
    for (int first = 0; first < COUNT_BITS; first++)
        for (int second = 0; ordering_counts[first] > 0 && second < COUNT_BITS; second++)
            if (ordering_counts[second] > 0)
                step_count +=
                    ordering_counts[first] * ordering_counts[second] *
                    rt_count_sweep_steps(problem->arm_count, problem->row_count,
                                         (int32_t)(bin_sums[first] / ordering_counts[first]),
                                         (int32_t)(bin_sums[second] / ordering_counts[second]));
    return depth == 2 ? step_count : step_count * split_count;
}
