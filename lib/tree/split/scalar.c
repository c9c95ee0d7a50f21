/* The scalar splitter, for numeric features with double_precision. It keeps a sorted list for each
 * feature, in nodes of every size, and scans it in double precision. */
#include "tree/dispatch.h"
#include "tree/split/common/scan.h"
#include "tree/split/common/sorted_lists.h"

typedef struct scalar_splitter {
    rt_splitter base;
    rt_sorted_lists lists;
    rt_scanner scanner;
} scalar_splitter;

static void begin_tree(rt_splitter *base, rt_node_search *root)
{
    rt_sorted_lists *lists = &((scalar_splitter *)base)->lists;
    if (!rt_sorted_lists_begin_tree(lists, root))
        return;
    for (int32_t list = 0; list < lists->list_count; list++)
        lists->context->kernels->build_root_list(lists, list);
}

static void partition_node(rt_splitter *base, const int32_t *sides, rt_node_search children[2])
{
    rt_sorted_lists *lists = &((scalar_splitter *)base)->lists;
    if (!rt_sorted_lists_begin_partition(lists, sides, children))
        return;
    int32_t begin = children[0].node.begin, row_count = children[1].node.end - begin;
    for (int32_t list = 0; list < lists->list_count; list++)
        lists->context->kernels->partition_list(lists, list, begin, row_count);
}

static void search_list(scalar_splitter *splitter, rt_node_search *search, int32_t list)
{
    const rt_sorted_lists *lists = &splitter->lists;
    const int32_t *entries = rt_sorted_lists_get_entries(lists, list, search->node.begin);
    const int32_t *row_indices = lists->by_id.row_indices;
    rt_scan_result result = rt_scan_entries(&splitter->scanner, search, &lists->by_id, entries,
                                            search->node.best.adjusted_gain);
    search->node.candidate_count += result.candidate_count;
    if (result.gain > 0)
        search->node.best =
            (rt_split_candidate){.gain = result.gain,
                                 .adjusted_gain = result.gain,
                                 .feature = lists->features[list],
                                 .cut = result.cut,
                                 .low_row = row_indices[entries[result.cut - 1] >> RT_ENTRY_SHIFT],
                                 .high_row = row_indices[entries[result.cut] >> RT_ENTRY_SHIFT],
                                 .missing_right = result.missing_right};
}

/* Searches in list order, so that ties go to the first feature. */
static void search_node(rt_splitter *base, rt_node_search *search)
{
    scalar_splitter *splitter = (scalar_splitter *)base;
    const rt_sorted_lists *lists = &splitter->lists;
    rt_sorted_lists_mark_candidates(lists, search, 0);
    for (int32_t list = 0; list < lists->list_count; list++)
        if (lists->is_candidate[0][list]) {
            lists->is_candidate[0][list] = 0;
            search_list(splitter, search, list);
        }
}

static bool assign_sides(rt_splitter *base, const rt_open_node *node, rt_tree_structure *,
                         rt_split *split, int32_t *sides)
{
    return rt_sorted_lists_assign_sides(&((scalar_splitter *)base)->lists, node, split, sides);
}

rt_splitter *rt_scalar_splitter_create(const rt_split_context *context, rt_arena *arena)
{
    scalar_splitter splitter = {.base = {.begin_tree = begin_tree,
                                         .partition_node = partition_node,
                                         .search = search_node,
                                         .assign_sides = assign_sides},
                                .lists = rt_sorted_lists_create(context, RT_SPLITTER_SCALAR, arena),
                                .scanner = rt_scanner_create(context, arena)};
    return (rt_splitter *)RT_NEW_COPY(arena, scalar_splitter, &splitter, 1);
}
