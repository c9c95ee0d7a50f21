/* A tree's splits, with their traversal and pruning. */
#ifndef RT_TREE_STRUCTURE_H
#define RT_TREE_STRUCTURE_H

#include <math.h>

#include "data/feature_view.h"
#include "io/serialization.h"

typedef struct rt_split {
    union {
        /* x <= threshold goes left. Infinity separates the present values from the missing. */
        double threshold;
        /* The levels that go right, to the smaller child: an ascending range of
         * rt_tree_structure.levels. */
        struct {
            int32_t first, count;
        } levels;
    };
    int32_t child[2]; /* the index of a later split, or ~leaf_index */
    int32_t feature;
    bool missing_right, categorical;
} rt_split;

/* Split 0 is the root. There are split_count + 1 leaves. */
typedef struct rt_tree_structure {
    int32_t split_count, level_count;
    rt_split *splits;
    int32_t *levels;
} rt_tree_structure;

static inline int32_t rt_count_nodes(const rt_tree_structure *structure)
{
    return 2 * structure->split_count + 1;
}

/* Converts an element of rt_split.child to a node index: the splits come first, then the leaves. */
static inline int32_t rt_get_node_index(const rt_tree_structure *structure, int32_t child)
{
    return child >= 0 ? child : structure->split_count + ~child;
}

/* Returns the node index of the left (side 0) or right (side 1) child of split `split_index`. */
static inline int32_t rt_get_child_index(const rt_tree_structure *structure, int32_t split_index,
                                         int side)
{
    return rt_get_node_index(structure, structure->splits[split_index].child[side]);
}

/* Returns a threshold that separates the adjacent values low < high: their midpoint if possible. */
static inline double rt_compute_threshold(double low, double high)
{
    double middle = low / 2 + high / 2;
    return middle >= low && middle < high ? middle : low;
}

/* Returns whether the categorical `split` sends the level `value` right. */
bool rt_level_goes_right(const rt_tree_structure *structure, const rt_split *split, double value);

static inline bool rt_number_goes_right(const rt_split *split, double value)
{
    return (value > split->threshold) | (isnan(value) & split->missing_right);
}

static inline bool rt_goes_right(const rt_tree_structure *structure, const rt_split *split,
                                 double value)
{
    if (split->categorical && !isnan(value))
        return rt_level_goes_right(structure, split, value);
    return rt_number_goes_right(split, value);
}

/* Sets leaves[i] to the leaf index of row row_indices[i] of `features`, or of row i if row_indices
 * is nullptr, for each i < row_count. A packed view is the fastest. */
void rt_tree_find_leaves(const rt_tree_structure *structure, const rt_feature_view *features,
                         const int32_t *row_indices, int64_t row_count, int32_t *leaves);
/* Sets leaves[t] to the leaf index of `row` in tree t, for each t < tree_count. The trees'
 * structures are byte_stride bytes apart. */
void rt_trees_find_row_leaves(const rt_tree_structure *structures, size_t byte_stride,
                              int64_t tree_count, const rt_feature_view *features, int64_t row,
                              int32_t *leaves);

/* The pruning action for one split node. */
typedef enum rt_prune_action : uint8_t {
    RT_PRUNE_KEEP,
    RT_PRUNE_COLLAPSE,  /* replaces the subtree by one leaf */
    RT_PRUNE_KEEP_LEFT, /* replaces the split by its left subtree */
    RT_PRUNE_KEEP_RIGHT /* replaces the split by its right subtree */
} rt_prune_action;

/* Applies `actions`, an rt_prune_action for each split, and writes the result in preorder, with its
 * leaves numbered from left to right. `target` has capacity for the splits and levels of `source`.
 * new_leaf_indices gets, for each source leaf, the target leaf that contains it, or -1 if it was
 * removed. old_split_indices, unless nullptr, gets the source index of each target split. `scratch`
 * has 3 * (source->split_count + 1) elements. */
void rt_tree_structure_prune(const rt_tree_structure *source, const uint8_t *actions,
                             rt_tree_structure *target, int32_t *new_leaf_indices,
                             int32_t *old_split_indices, int32_t *scratch);
/* Returns a copy in `arena`. The caller checks arena->failed. */
rt_tree_structure rt_tree_structure_copy(const rt_tree_structure *structure, rt_arena *arena);

#endif
