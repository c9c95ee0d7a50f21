/* The tree builder's vector code for one instruction set. Include its vector primitives, and define
 * TREE_KERNELS, before this file. */
#include "simd/bytes.h"
#include "tree/dispatch.h"

#include "tree/array_kernels.inc"
#include "tree/gradient_kernels.inc"
#include "tree/split/common/gains.inc"
#include "tree/split/common/sorted_lists.inc"
#include "tree/split/common/sorting_network.inc"

#include "tree/split/bins.inc"
#include "tree/split/lanes.inc"
#include "tree/split/masks.inc"
#include "tree/split/presorted.inc"

const rt_tree_kernels TREE_KERNELS = {
    .lane_count = LANES,
    .max_lookup_size = MAX_LOOKUP_SIZE,
    .prepare_gradients = prepare_gradients,
    .partition_items = partition_items,
    .renumber_entries = renumber_entries,
    .build_root_list = build_root_list,
    .partition_list = partition_list,
    .create_presorted_splitter = create_presorted_splitter,
    .create_lane_splitter = create_lane_splitter,
    .create_mask_splitter = create_mask_splitter,
    .create_bin_splitter = create_bin_splitter,
};
