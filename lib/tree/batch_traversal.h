/* Vectorised traversal, which finds the leaves of many rows in one tree. */
#ifndef RT_TREE_BATCH_TRAVERSAL_H
#define RT_TREE_BATCH_TRAVERSAL_H

#include "tree/tile.h"

/* The traversal functions of one instruction set. */
typedef struct rt_traversal_kernels {
    /* Same contract as rt_tree_find_leaves, without its dispatch on each call. */
    void (*find_leaves)(const rt_tree_structure *structure, const rt_feature_view *features,
                        const int32_t *row_indices, int64_t row_count, int32_t *leaves);
    /* Writes RT_TILE_STRIDE leaf indices, of which the first belong to the rows of `tile`.
     * `structure` is in preorder, and has 1 to RT_TILE_MAX_SPLITS splits. */
    void (*evaluate_tile)(const rt_tree_structure *structure, const rt_tile *tile, int32_t *leaves);
} rt_traversal_kernels;

extern const rt_traversal_kernels rt_traversal_kernels_portable, rt_traversal_kernels_avx2,
    rt_traversal_kernels_avx512, rt_traversal_kernels_neon;

const rt_traversal_kernels *rt_choose_traversal_kernels(void);

#endif
