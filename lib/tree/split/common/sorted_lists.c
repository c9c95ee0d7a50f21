#include "tree/split/common/sorted_lists.h"

#include "tree/dispatch.h"
#include "tree/gradients.h"
#include "tree/split/common/scan.h"

/* The tables by ID of this many rows fit in the L2 cache. */
static constexpr int32_t CACHED_ROW_COUNT = 8192;

/* root_ids fits in the L2 cache for up to this many rows. */
static constexpr int32_t MAX_ROWS_WITHOUT_BITMAP = 1 << 16;

static bool has_tied_values(const rt_ranks *ranks, int32_t feature)
{
    int32_t row_count = (int32_t)ranks->row_count;
    return ranks->feature_ranks[feature].code_count - 1 <
           row_count -
               rt_count_missing_entries(ranks->sorted + feature * ranks->row_count, row_count);
}

/* Sets list_count, features, has_ties and list_indices from the current plan. */
static void select_features(rt_sorted_lists *lists)
{
    const rt_split_context *context = lists->context;
    lists->list_count = 0;
    for (int32_t feature = 0; feature < context->ranks->feature_count; feature++)
        if (context->plan.splitter_ids[RT_LARGE_NODE][feature] == lists->owner) {
            lists->list_indices[feature] = lists->list_count;
            lists->has_ties[lists->list_count] = has_tied_values(context->ranks, feature);
            lists->features[lists->list_count++] = feature;
        }
}

rt_sorted_lists rt_sorted_lists_create(const rt_split_context *context, rt_splitter_id owner,
                                       rt_arena *arena)
{
    int64_t feature_count = context->ranks->feature_count, row_count = context->ranks->row_count;
    rt_sorted_lists lists = {
        .context = context,
        .owner = owner,
        .features = RT_NEW(arena, int32_t, feature_count),
        .list_indices = RT_NEW(arena, int32_t, feature_count),
        .has_ties = RT_NEW(arena, bool, feature_count),
        .is_candidate = {RT_NEW_ZERO(arena, uint8_t, feature_count),
                         RT_NEW_ZERO(arena, uint8_t, feature_count)},
        .root_bitmap = row_count > MAX_ROWS_WITHOUT_BITMAP
                           ? RT_NEW_ZERO(arena, int32_t, row_count / 32 + RT_PADDING)
                           : nullptr,
        .root_ids = RT_NEW_ZERO(arena, int32_t, row_count),
        .ids = RT_NEW_ZERO(arena, int32_t, context->stride),
        .tagged_gradients = RT_NEW_ZERO(arena, int32_t, context->stride),
        .is_marked = RT_NEW_ZERO(arena, uint8_t, context->stride),
        .by_id = rt_gradient_table_create(context, context->params.double_precision, arena),
        .has_local_id = RT_NEW(arena, bool, context->row_capacity),
        .local_row_indices = RT_NEW(arena, int32_t, context->row_capacity)};
    if (arena->failed)
        return lists;
    select_features(&lists);
    lists.entries = RT_NEW_ZERO(arena, int32_t, (lists.list_count * context->stride));
    return lists;
}

/* Tags the rows of `search` with `side`. If it needs lists, also copies its gradients to by_id. */
static void scatter_by_id(const rt_sorted_lists *lists, const rt_node_search *search, int side)
{
    const rt_split_context *context = lists->context;
    /* Copies, which the stores of bytes cannot alias. */
    const rt_gradient_table by_position = context->by_position, by_id = lists->by_id;
    const rt_gradient_table *source = &by_position, *target = &by_id;
    const int32_t *ids = lists->ids;
    int32_t begin = search->node.begin, end = search->node.end;
    int64_t stride = context->stride;
    bool has_lists = rt_node_needs_lists(lists, search);
    if (!has_lists || context->params.double_precision)
        for (int32_t i = begin; i < end; i++)
            lists->tagged_gradients[ids[i]] = side;
    if (!has_lists)
        return;
    if (context->arm_count > 0)
        for (int32_t i = begin; i < end; i++)
            target->arms[ids[i]] = source->arms[i];
    if (context->params.double_precision) {
        for (int k = 0; k < context->gradient_count; k++)
            for (int32_t i = begin; i < end; i++)
                target->gradients[k * stride + ids[i]] = source->gradients[k * stride + i];
        for (int32_t i = begin; context->has_hessians && i < end; i++)
            target->hessians[ids[i]] = source->hessians[i];
        return;
    }
    for (int32_t i = begin; i < end; i++)
        lists->tagged_gradients[ids[i]] = source->fixed_point[i] * 2 + side;
    for (int k = 1; k < context->gradient_count + context->has_hessians; k++)
        for (int32_t i = begin; i < end; i++)
            target->fixed_point[k * stride + ids[i]] = source->fixed_point[k * stride + i];
}

bool rt_sorted_lists_begin_tree(rt_sorted_lists *lists, const rt_node_search *root)
{
    const rt_split_context *context = lists->context;
    select_features(lists);
    if (!rt_node_needs_lists(lists, root))
        return false;
    const int32_t *row_indices = lists->by_id.row_indices = context->root_row_indices;
    int32_t row_count = lists->root_row_count = root->row_count;
    uint32_t *bitmap = (uint32_t *)lists->root_bitmap;
    size_t all_row_count = (size_t)context->ranks->row_count;
    if (bitmap)
        memset(bitmap, 0, (all_row_count + 31) / 32 * sizeof *bitmap);
    else
        memset(lists->root_ids, -1, all_row_count * sizeof *lists->root_ids);
    memset(lists->has_local_id, 0, (size_t)row_count * sizeof *lists->has_local_id);
    for (int32_t id = 0; id < row_count; id++) {
        lists->ids[id] = lists->root_ids[row_indices[id]] = id;
        if (bitmap)
            bitmap[row_indices[id] >> 5] |= 1U << (row_indices[id] & 31);
    }
    scatter_by_id(lists, root, 0);
    return true;
}

/* In a large tree, a node's IDs are scattered over tables much larger than the cache. Once the node
 * of positions [begin, end) is small enough, one extra pass over its lists makes its IDs contiguous
 * for all its descendants. Points by_id.row_indices to the table for the node's IDs. */
static void localize_ids(rt_sorted_lists *lists, int32_t begin, int32_t end)
{
    const rt_split_context *context = lists->context;
    int32_t row_count = end - begin;
    if (lists->root_row_count > 2 * CACHED_ROW_COUNT && row_count <= CACHED_ROW_COUNT &&
        row_count / 4 > context->plan.max_small_node_size && !lists->has_local_id[begin]) {
        int32_t *new_ids = lists->tagged_gradients; /* unused until scatter_by_id */
        for (int32_t i = begin; i < end; i++) {
            new_ids[lists->ids[i]] = i;
            lists->ids[i] = i;
            lists->has_local_id[i] = true;
            lists->local_row_indices[i] = context->by_position.row_indices[i];
        }
        for (int32_t list = 0; list < lists->list_count; list++)
            context->kernels->renumber_entries(
                new_ids, rt_sorted_lists_get_entries(lists, list, begin), row_count);
    }
    lists->by_id.row_indices =
        lists->has_local_id[begin] ? lists->local_row_indices : context->root_row_indices;
}

bool rt_sorted_lists_begin_partition(rt_sorted_lists *lists, const int32_t *sides,
                                     const rt_node_search children[2])
{
    if (!rt_node_needs_lists(lists, &children[0]) && !rt_node_needs_lists(lists, &children[1]))
        return false;
    const rt_split_context *context = lists->context;
    int32_t begin = children[0].node.begin, end = children[1].node.end;
    context->kernels->partition_items(lists->ids + begin, sides, end - begin, context->scratch);
    localize_ids(lists, begin, end);
    scatter_by_id(lists, &children[0], 0);
    scatter_by_id(lists, &children[1], 1);
    return true;
}

void rt_sorted_lists_mark_candidates(const rt_sorted_lists *lists, const rt_node_search *search,
                                     int side)
{
    const int32_t *features = search->features[lists->owner], *list_indices = lists->list_indices;
    uint8_t *is_candidate = lists->is_candidate[side];
    for (int32_t i = 0, count = search->feature_counts[lists->owner]; i < count; i++)
        is_candidate[list_indices[features[i]]] = 1;
}

static void mark_entries(uint8_t *is_marked, const int32_t *entries, int32_t count, uint8_t value)
{
    for (int32_t i = 0; i < count; i++)
        is_marked[entries[i] >> RT_ENTRY_SHIFT] = value;
}

/* Marks only the rows of the smaller side, since most splits are unbalanced. */
bool rt_sorted_lists_assign_sides(const rt_sorted_lists *lists, const rt_open_node *node,
                                  rt_split *split, int32_t *sides)
{
    const int32_t *entries =
        rt_sorted_lists_get_entries(lists, lists->list_indices[split->feature], node->begin);
    const int32_t *ids = lists->ids + node->begin;
    int32_t row_count = node->end - node->begin;
    int32_t missing_count = rt_count_missing_entries(entries, row_count);
    /* A cut just after the missing entries sends them right, and all other rows left. */
    int32_t cut = node->best.cut == missing_count ? row_count : node->best.cut;
    split->missing_right |= cut == row_count;
    bool marked_side = row_count - cut < cut - missing_count;
    const int32_t *marked = entries + (marked_side ? cut : missing_count);
    int32_t marked_count = marked_side ? row_count - cut : cut - missing_count;
    int32_t marked_missing_count = split->missing_right == marked_side ? missing_count : 0;
    uint8_t *is_marked = lists->is_marked;
    mark_entries(is_marked, entries, marked_missing_count, 1);
    mark_entries(is_marked, marked, marked_count, 1);
    for (int32_t i = 0; i < row_count; i++)
        sides[i] = is_marked[ids[i]] ^ !marked_side;
    mark_entries(is_marked, entries, marked_missing_count, 0);
    mark_entries(is_marked, marked, marked_count, 0);
    return missing_count > 0;
}
