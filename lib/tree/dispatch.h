/* The tree builder's vector code, which kernels.inc compiles once for each instruction set. */
#ifndef RT_TREE_DISPATCH_H
#define RT_TREE_DISPATCH_H

#include "tree/split/splitter.h"

struct rt_sorted_lists;

/* The arrays that these functions take are padded by RT_PADDING elements. */
typedef struct rt_tree_kernels {
    int lane_count, max_lookup_size;

    /* Weights, centres and rounds the gradients that the score wrote for `search`, and sets its
     * sums. Returns whether the node can be split. */
    bool (*prepare_gradients)(const rt_split_context *context, double *node_weights,
                              rt_node_search *search);
    /* Stably moves the items whose side is 0 to the front, and returns their count. */
    int32_t (*partition_items)(int32_t *items, const int32_t *sides, int64_t size,
                               int32_t *scratch);

    /* Replaces the row or ID i in each list entry by table[i]. */
    void (*renumber_entries)(const int32_t *table, int32_t *entries, int64_t size);
    /* Builds the root's list number `list`, after rt_sorted_lists_begin_tree. */
    void (*build_root_list)(const struct rt_sorted_lists *lists, int32_t list);
    /* Stably partitions `size` entries of list number `list`, from position `begin`, after
     * rt_sorted_lists_begin_partition. */
    void (*partition_list)(const struct rt_sorted_lists *lists, int32_t list, int32_t begin,
                           int64_t size);

    rt_splitter_create_fn *create_presorted_splitter, *create_lane_splitter, *create_mask_splitter,
        *create_bin_splitter;
} rt_tree_kernels;

extern const rt_tree_kernels rt_tree_kernels_portable, rt_tree_kernels_avx2, rt_tree_kernels_avx512,
    rt_tree_kernels_neon;

#endif
