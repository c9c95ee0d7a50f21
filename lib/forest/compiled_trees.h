/* Trees of at most 256 leaves, compiled for fast evaluation.
 *
 * A condition is a distinct split rule. Each is evaluated once for all the trees: for a block of
 * rows to a mask with one bit for each row, and for a single row to one byte. A split then takes
 * two bitwise operations on masks, or one table lookup. */
#ifndef RT_FOREST_COMPILED_TREES_H
#define RT_FOREST_COMPILED_TREES_H

#include "forest/forest.h"
#include "tree/split_dictionary.h"

static constexpr int RT_MAX_COMPILED_LEAVES = 256;
static constexpr int RT_MASK_BYTES = 64;
static constexpr int RT_MASK_ROWS = 8 * RT_MASK_BYTES;

/* Row r of a block is bit r / RT_MASK_BYTES of byte r % RT_MASK_BYTES. */
typedef struct rt_row_mask {
    alignas(RT_MASK_BYTES) uint8_t bytes[RT_MASK_BYTES];
} rt_row_mask;

/* A split of the leaves [begin, end). The rows that meet `condition` go to those from `middle`.
 * Each index is multiplied by the size of a mask. */
typedef struct rt_mask_split {
    uint32_t condition;
    uint16_t begin, middle, end;
} rt_mask_split;

/* A node is condition << RT_NODE_OFFSET_BITS | the offset to its left child, which the right child
 * follows. A leaf has the offset 0, and its index as the condition. No row meets the first
 * RT_MAX_COMPILED_LEAVES conditions, so traversal stays at a leaf without a branch. */
typedef uint32_t rt_packed_node;
static constexpr int RT_NODE_OFFSET_BITS = 9;
static_assert(2 * RT_MAX_COMPILED_LEAVES <= 1 << RT_NODE_OFFSET_BITS);

typedef struct rt_compiled_tree {
    uint32_t first_split, first_value; /* in rt_compiled_trees.splits and .values */
    uint32_t root;                     /* in rt_compiled_trees.nodes */
    uint32_t split_count;
} rt_compiled_tree;

/* The conditions on one feature. A numeric feature with n dictionary entries has 2 n: those that
 * send missing values left, by threshold, and then those that send them right. */
typedef struct rt_feature_conditions {
    int32_t feature;
    uint32_t first, count;
    /* Only for a categorical feature. For i < list_count, condition first + targets[i] is met by
     * the bins bins[bin_offsets[i]] to bins[bin_offsets[i + 1] - 1]. */
    uint32_t list_count, *targets, *bin_offsets;
    uint16_t *bins;
    /* The transpose, with flag_stride bytes for each bin: it meets condition first + c if bit
     * c / flag_stride of its byte c % flag_stride is set. `count` is 8 x flag_stride. */
    uint8_t *flags;
    uint32_t flag_stride;
} rt_feature_conditions;

typedef struct rt_compiled_trees {
    rt_split_dictionary dictionary;
    int64_t tree_count, width, split_count;
    int64_t condition_count, used_feature_count, max_bin_count;
    rt_feature_conditions *used_features;
    rt_compiled_tree *trees;
    /* Each tree's splits and nodes are in breadth-first order. */
    rt_mask_split *splits;
    rt_packed_node *nodes;
    double *values; /* leaves x width */
} rt_compiled_trees;

/* Compiles `trees`, whose leaves have `width` values, into `arena`. Returns false if they exceed a
 * limit of the representation, or if arena->failed. */
[[nodiscard]] bool rt_compile_trees(const rtree_schema *schema, const rt_forest_tree *const *trees,
                                    int64_t tree_count, int64_t width, rt_arena *arena,
                                    rt_compiled_trees *compiled);

/* One thread's evaluator of a block of rows. */
typedef struct rt_tree_evaluator {
    const rt_compiled_trees *compiled;
    const struct rt_mask_kernels *kernels;
    int64_t row_count;
    bool uses_masks;
    int32_t *bins; /* by row, of one feature */
    /* With masks: by condition, by bin of one feature, and by leaf of one tree. */
    rt_row_mask *condition_masks, *bin_masks, *leaf_masks;
    /* Without masks: by condition, for one row; and by row, then by tree. */
    uint8_t *condition_flags, *row_leaves;
} rt_tree_evaluator;

/* Returns an evaluator of up to row_capacity <= RT_MASK_ROWS rows. The caller checks
 * arena->failed. */
rt_tree_evaluator rt_tree_evaluator_create(const rt_compiled_trees *compiled, int64_t row_capacity,
                                           rt_arena *arena);
/* Makes the rows of `features` the current block. */
void rt_tree_evaluator_begin_block(rt_tree_evaluator *evaluator, const rt_feature_view *features);
/* Writes the leaf index in `tree` of each row of the block. */
void rt_tree_evaluator_find_leaves(const rt_tree_evaluator *evaluator, int64_t tree,
                                   uint8_t leaves[static RT_MASK_ROWS]);
/* Adds the leaf values of the trees [first_tree, end_tree), in that order, to sums[row * width + k]
 * for each row of the block. */
void rt_tree_evaluator_add_values(const rt_tree_evaluator *evaluator, int64_t first_tree,
                                  int64_t end_tree, double *sums);

#endif
