/* Each node's rows in sorted order, for each feature, for the presorted and scalar splitters.
 *
 * A node's part of a list is at its own positions, and is partitioned when the node is split. An
 * entry is id << RT_ENTRY_SHIFT, with the flags of data/ranks.h. A row's ID is its position in the
 * root, or in the first ancestor that is small enough for the tables by ID to fit in cache. Only
 * large nodes that can be split have lists. The vector code is in sorted_lists.inc. */
#ifndef RT_TREE_SPLIT_COMMON_SORTED_LISTS_H
#define RT_TREE_SPLIT_COMMON_SORTED_LISTS_H

#include "tree/split/splitter.h"

typedef struct rt_sorted_lists {
    const rt_split_context *context;
    rt_splitter_id owner; /* the plan's features for this splitter have lists */
    int32_t list_count;
    int32_t *features;     /* by list, in ascending order */
    int32_t *list_indices; /* by feature */
    int32_t *entries;      /* list_count x stride */
    /* By list: whether values other than the missing ones are tied. If not, every entry after the
     * missing ones has the flag RT_ENTRY_NEW_VALUE. */
    bool *has_ties;
    uint8_t *is_candidate[2]; /* by side, then by list; 0 between searches */

    int32_t root_row_count;
    /* By row: whether it is in the tree. It is nullptr if root_ids fits in cache. */
    int32_t *root_bitmap;
    int32_t *root_ids; /* by row; without root_bitmap, -1 for a row that is not in the tree */
    int32_t *ids;      /* by position */
    /* By ID: 2 x the first fixed-point gradient + the row's side in the last split. */
    int32_t *tagged_gradients;
    uint8_t *is_marked;         /* by ID; all 0 outside rt_sorted_lists_assign_sides */
    rt_gradient_table by_id;    /* of the two newest nodes; fixed-point channel 0 is not used */
    bool *has_local_id;         /* by position: whether the ID is not relative to the root */
    int32_t *local_row_indices; /* by local ID */
} rt_sorted_lists;

/* The caller checks arena->failed. */
rt_sorted_lists rt_sorted_lists_create(const rt_split_context *context, rt_splitter_id owner,
                                       rt_arena *arena);

/* Returns the entries of `list` from position `begin`. */
static inline int32_t *rt_sorted_lists_get_entries(const rt_sorted_lists *lists, int32_t list,
                                                   int32_t begin)
{
    return lists->entries + list * lists->context->stride + begin;
}

/* Returns whether the node of `search` has a part of each list. */
static inline bool rt_node_needs_lists(const rt_sorted_lists *lists, const rt_node_search *search)
{
    return rt_get_size_class(&lists->context->plan, search->row_count) == RT_LARGE_NODE &&
           search->is_splittable && lists->list_count > 0;
}

/* Returns whether `root` needs lists. If so, it has set the tables by ID, and the caller calls the
 * kernel build_root_list for each list. */
bool rt_sorted_lists_begin_tree(rt_sorted_lists *lists, const rt_node_search *root);
/* Returns whether either child needs lists. If so, it has set the tables by ID, and the caller
 * partitions the parent's part of each list. */
bool rt_sorted_lists_begin_partition(rt_sorted_lists *lists, const int32_t *sides,
                                     const rt_node_search children[2]);

/* Sets is_candidate[side] for the owner's candidate features in `search`, so that they can be
 * searched in list order. The caller clears each element. */
void rt_sorted_lists_mark_candidates(const rt_sorted_lists *lists, const rt_node_search *search,
                                     int side);

/* Implements assign_sides for a node->best.cut that indexes the node's entries. */
bool rt_sorted_lists_assign_sides(const rt_sorted_lists *lists, const rt_open_node *node,
                                  rt_split *split, int32_t *sides);

#endif
