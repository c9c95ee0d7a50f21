/* The presorted splitter, for large nodes. It keeps a sorted list for each feature, and scans a
 * list with fixed-point prefix sums right after it partitions it, while the list is in cache. */
#include "tree/split/common/scan.h"
#include "tree/split/common/sorted_lists.h"

typedef struct presorted_splitter {
    rt_splitter base;
    rt_sorted_lists lists;
    int32_t *sorted_gradients[2]; /* by side: the first gradient, in the current list's order */
    int32_t *gains;               /* by left size - 1, for the current list */
} presorted_splitter;

/* Returns the prefix sums of `terms`, starting from *carry, and adds their total to *carry. */
RT_INLINE vi accumulate_prefix(vi terms, vi *carry)
{
    vi prefix = v_prefix_sum(terms), sums = prefix + *carry;
    *carry += v_broadcast_last(prefix);
    return sums;
}

/* Writes, as floats, the total of the squared prefix sums of the gradients after the first. */
static void square_other_gradients(const rt_sorted_lists *lists, const int32_t *entries,
                                   int64_t count, int32_t *squares)
{
    alignas(64) int32_t chunk[CHUNK_SIZE];
    for (int k = 1; k < lists->context->gradient_count; k++) {
        const int32_t *table = lists->by_id.fixed_point + k * lists->context->stride;
        vi carry = {};
        for (int64_t i = 0; i < count; i += LANES) {
            vi terms = gather_next_vector(table, entries, i, count, chunk);
            vf sums = v_to_float(accumulate_prefix(terms, &carry));
            v_store(squares + i, (vi)(k > 1 ? (vf)v_load(squares + i) + sums * sums : sums * sums));
        }
    }
}

/* Sets gains[i], as the bits of a float, to the gain of a left child of the first i + 1 entries,
 * for i < count. is_simple means one gradient and no Hessians. */
RT_INLINE void compute_sorted_gains(const rt_sorted_lists *lists, const rt_node_search *search,
                                    const int32_t *entries, const int32_t *gradients, int64_t count,
                                    bool is_simple, int32_t *gains)
{
    const rt_split_context *context = lists->context;
    const int32_t *hessians = lists->by_id.fixed_point + context->gradient_count * context->stride;
    alignas(64) int32_t chunk[CHUNK_SIZE];
    bool has_hessians = !is_simple && context->has_hessians;
    bool has_other_gradients = !is_simple && context->gradient_count > 1;
    if (has_other_gradients)
        square_other_gradients(lists, entries, count, gains);
    vi carry = {}, hessian_carry = {}, sizes = v_iota() + 1;
    vi hessian_sum = v_broadcast(search->fixed_hessian_sum);
    for (int64_t first = 0; first < count; first += CHUNK_SIZE) {
        int64_t end = rt_min(count, first + CHUNK_SIZE);
        if (has_hessians)
            gather_values(hessians, entries + first, RT_ENTRY_SHIFT, end - first, chunk);
        for (int64_t i = first; i < end; i += LANES, sizes += LANES) {
            vf sums = v_to_float(accumulate_prefix(v_load(gradients + i), &carry));
            vf squares = has_other_gradients ? sums * sums + (vf)v_load(gains + i) : sums * sums;
            vi left_hessians = has_hessians
                                   ? accumulate_prefix(v_load(chunk + (i - first)), &hessian_carry)
                                   : sizes;
            v_store(gains + i, compute_gains(squares, left_hessians, hessian_sum));
        }
    }
}

/* The cuts of one list, by left size. */
typedef struct sorted_cuts {
    const int32_t *gains;   /* by left size - 1 */
    const int32_t *entries; /* nullptr if no cut is between tied values */
} sorted_cuts;

/* Returns the gains of LANES cuts from `size` on, with 0 for those between tied values. */
RT_INLINE vi load_cut_gains(sorted_cuts cuts, int64_t size)
{
    vi gains = v_load(cuts.gains + size - 1);
    return cuts.entries ? v_select(m_test_bit(v_load(cuts.entries + size), RT_ENTRY_NEW_VALUE),
                                   gains, (vi){})
                        : gains;
}

/* The bits compare as the floats do, since no gain in `range` is negative or NaN. */
RT_INLINE int32_t find_max_gain(sorted_cuts cuts, rt_size_range range)
{
    if (range.min > range.max)
        return 0;
    vi max_gains = {};
    int64_t size = range.min;
    for (; size + LANES <= range.max; size += LANES)
        max_gains = v_max(max_gains, load_cut_gains(cuts, size));
    vm in_range = m_greater(v_broadcast(range.max + 1 - size), v_iota());
    return v_reduce_max(v_max(max_gains, v_select(in_range, load_cut_gains(cuts, size), (vi){})));
}

/* Returns the first left size from min_size on that has `gain`. There must be one. */
static int32_t find_left_size(sorted_cuts cuts, int32_t min_size, int32_t gain)
{
    for (int32_t size = min_size;; size += LANES) {
        unsigned lanes = m_to_bits(m_equal(load_cut_gains(cuts, size), v_broadcast(gain)));
        if (lanes)
            return size + __builtin_ctz(lanes);
    }
}

/* Returns a range that contains that of rt_get_left_size_range, without reading the arms. */
static rt_size_range bound_left_sizes(const rt_split_context *context, const rt_node_search *search,
                                      int32_t skipped_count)
{
    int32_t min_size = 0;
    for (int arm = 0; arm < context->arm_count; arm++)
        min_size += search->gradients.min_arm_rows[arm];
    min_size = (int32_t)rt_max(min_size, search->min_child_size);
    return (rt_size_range){min_size,
                           search->row_count - (int32_t)rt_max(min_size, skipped_count + 1)};
}

/* Searches `list` with the missing rows on the left, and then, if there are any, on the right. */
static void search_list(const presorted_splitter *splitter, rt_node_search *search, int32_t list,
                        const int32_t *gradients)
{
    const rt_sorted_lists *lists = &splitter->lists;
    const rt_split_context *context = lists->context;
    const int32_t *entries = rt_sorted_lists_get_entries(lists, list, search->node.begin);
    int32_t missing_count = rt_count_missing_entries(entries, search->row_count);
    for (int missing_right = 0; missing_right <= (missing_count > 0); missing_right++) {
        int32_t skipped_count = missing_right ? missing_count : 0;
        const int32_t *scanned = entries + skipped_count, *terms = gradients + skipped_count;
        rt_size_range range = bound_left_sizes(context, search, skipped_count);
        range.min = (int32_t)rt_max(range.min, missing_count - skipped_count);
        if (context->gradient_count == 1 && !context->has_hessians)
            compute_sorted_gains(lists, search, scanned, terms, range.max, true, splitter->gains);
        else
            compute_sorted_gains(lists, search, scanned, terms, range.max, false, splitter->gains);
        sorted_cuts cuts = {splitter->gains, lists->has_ties[list] ? scanned : nullptr};
        int32_t gain = find_max_gain(cuts, range);
        if (rt_scale_gain(search, gain) < search->node.best.adjusted_gain)
            continue;
        if (context->arm_count > 0) {
            rt_size_range exact =
                rt_get_left_size_range(context, search, lists->by_id.arms, entries, skipped_count);
            range = (rt_size_range){(int32_t)rt_max(range.min, exact.min),
                                    (int32_t)rt_min(range.max, exact.max)};
            gain = find_max_gain(cuts, range);
        }
        if (rt_propose_split(search, gain, lists->features[list])) {
            rt_split_candidate *best = &search->node.best;
            best->cut = skipped_count + find_left_size(cuts, range.min, gain);
            best->low_row = lists->by_id.row_indices[entries[best->cut - 1] >> RT_ENTRY_SHIFT];
            best->high_row = lists->by_id.row_indices[entries[best->cut] >> RT_ENTRY_SHIFT];
            best->missing_right = missing_right;
        }
    }
}

static void begin_presorted_tree(rt_splitter *base, rt_node_search *root)
{
    presorted_splitter *splitter = (presorted_splitter *)base;
    rt_sorted_lists *lists = &splitter->lists;
    if (!rt_sorted_lists_begin_tree(lists, root))
        return;
    rt_sorted_lists_mark_candidates(lists, root, 0);
    int32_t *gradients = splitter->sorted_gradients[0];
    for (int32_t list = 0; list < lists->list_count; list++) {
        build_root_list(lists, list);
        if (!lists->is_candidate[0][list])
            continue;
        lists->is_candidate[0][list] = 0;
        gather_values(lists->tagged_gradients, rt_sorted_lists_get_entries(lists, list, 0),
                      RT_ENTRY_SHIFT, root->row_count, gradients);
        for (int64_t i = 0; i < root->row_count; i += LANES)
            v_store(gradients + i, v_halve(v_load(gradients + i)));
        search_list(splitter, root, list, gradients);
    }
}

static void partition_presorted_node(rt_splitter *base, const int32_t *sides,
                                     rt_node_search children[2])
{
    presorted_splitter *splitter = (presorted_splitter *)base;
    rt_sorted_lists *lists = &splitter->lists;
    if (!rt_sorted_lists_begin_partition(lists, sides, children))
        return;
    for (int side = 0; side < 2; side++)
        rt_sorted_lists_mark_candidates(lists, &children[side], side);
    int32_t *const gradients[2] = {splitter->sorted_gradients[0], splitter->sorted_gradients[1]};
    int32_t begin = children[0].node.begin, row_count = children[1].node.end - begin;
    bool keeps_left = rt_node_needs_lists(lists, &children[0]);
    bool keeps_right = rt_node_needs_lists(lists, &children[1]);
    for (int32_t list = 0; list < lists->list_count; list++) {
        if (keeps_left && keeps_right)
            partition_list_in_mode(lists, list, begin, row_count, gradients,
                                   (partition_mode){false, true, true, true});
        else if (keeps_left)
            partition_list_in_mode(lists, list, begin, row_count, gradients,
                                   (partition_mode){false, true, true, false});
        else
            partition_list_in_mode(lists, list, begin, row_count, gradients,
                                   (partition_mode){false, true, false, true});
        for (int side = 0; side < 2; side++)
            if (lists->is_candidate[side][list]) {
                lists->is_candidate[side][list] = 0;
                search_list(splitter, &children[side], list, gradients[side]);
            }
    }
}

static bool assign_presorted_sides(rt_splitter *base, const rt_open_node *node, rt_tree_structure *,
                                   rt_split *split, int32_t *sides)
{
    return rt_sorted_lists_assign_sides(&((presorted_splitter *)base)->lists, node, split, sides);
}

static rt_splitter *create_presorted_splitter(const rt_split_context *context, rt_arena *arena)
{
    presorted_splitter splitter = {
        .base = {.begin_tree = begin_presorted_tree,
                 .partition_node = partition_presorted_node,
                 .assign_sides = assign_presorted_sides},
        .lists = rt_sorted_lists_create(context, RT_SPLITTER_PRESORTED, arena),
        .sorted_gradients = {RT_NEW_ZERO(arena, int32_t, context->stride),
                             RT_NEW_ZERO(arena, int32_t, context->stride)},
        .gains = RT_NEW_ZERO(arena, int32_t, context->stride)};
    return (rt_splitter *)RT_NEW_COPY(arena, presorted_splitter, &splitter, 1);
}
