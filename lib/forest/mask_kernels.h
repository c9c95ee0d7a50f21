/* The vector code of compiled trees, which mask_kernels.inc compiles for each instruction set. */
#ifndef RT_FOREST_MASK_KERNELS_H
#define RT_FOREST_MASK_KERNELS_H

#include "forest/compiled_trees.h"

typedef struct rt_mask_kernels {
    /* Computes the condition_masks of one feature from its bin_masks. */
    void (*evaluate_conditions)(const rt_tree_evaluator *evaluator,
                                const rt_feature_conditions *conditions);
    /* rt_tree_evaluator_find_leaves and rt_tree_evaluator_add_values, from the condition_masks. */
    void (*find_leaves)(const rt_tree_evaluator *evaluator, int64_t tree, uint8_t *leaves);
    void (*add_values)(const rt_tree_evaluator *evaluator, int64_t first_tree, int64_t end_tree,
                       double *sums);
} rt_mask_kernels;

extern const rt_mask_kernels rt_mask_kernels_portable, rt_mask_kernels_avx2, rt_mask_kernels_avx512,
    rt_mask_kernels_neon;

#endif
