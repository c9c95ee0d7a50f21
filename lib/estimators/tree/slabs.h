/* Partitions that slice one feature after another. */
#ifndef RT_ESTIMATORS_TREE_SLABS_H
#define RT_ESTIMATORS_TREE_SLABS_H

#include "estimators/tree/fit_context.h"

/* A region that is cut into cut_count + 1 slices along one feature. */
typedef struct rt_slab {
    const double *cuts; /* ascending */
    int32_t feature, cut_count;
    /* Slice i is the slab with index first_child + i * child_stride, or a leaf if first_child is
     * -1. */
    int32_t first_child, child_stride;
} rt_slab;

/* Builds the balanced tree of slabs[0], which has leaf_count leaves, in `arena`. */
[[nodiscard]] rtree_status rt_build_slab_tree(const rt_slab *slabs, int64_t leaf_count,
                                              rt_arena *arena, rt_tree_structure *structure,
                                              rtree_error *err);

/* Sets missing_right of each split, so that missing values go to the child with the larger weight
 * of those `rows` that have no missing value. */
[[nodiscard]] rtree_status rt_set_missing_directions(const rt_tree_fit_context *context,
                                                     rt_row_list rows,
                                                     rt_tree_structure *structure);

#endif
