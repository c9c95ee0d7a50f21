/* Builds one tree greedily, for the single tree, the random forest and boosting. */
#ifndef RT_TREE_BUILDER_H
#define RT_TREE_BUILDER_H

#include "data/ranks.h"
#include "math/random.h"
#include "score/score.h"
#include "tree/branch_filter.h"
#include "tree/params.h"
#include "tree/structure.h"

/* The statistics of one split. */
typedef struct rt_split_record {
    /* The children's rows are [begin, middle) and [middle, end) of rt_built_tree.row_indices. */
    int32_t begin, middle, end;
    int32_t depth; /* 0 at the root */
    double gain;   /* in the score's gradients: for a mean, the decrease in weighted RSS */
    /* The gain that was compared: for a categorical feature, less a penalty for its level count. */
    double adjusted_gain;
    /* The effective number of candidate splits in a node of n rows: the sum over features of
     * min(c, 1 + log(b (n - a) / (a (n - b)))), for c admissible left sizes from a to b. A
     * categorical feature counts as the numeric feature of its ordered levels. */
    double candidate_count;
} rt_split_record;

/* Borrowed from the builder until it builds another tree. Splits are in order of creation. */
typedef struct rt_built_tree {
    rt_tree_structure structure;
    const rt_split_record *records; /* by split */
    const int32_t *row_indices;     /* ordered so that each node's rows are contiguous */
} rt_built_tree;

/* Sets leaves[i] to the leaf index of tree->row_indices[i], for each of the row_count rows that the
 * tree was built on. It reads the split records, and no feature value. */
void rt_built_tree_get_leaves(const rt_built_tree *tree, int64_t row_count, int32_t *leaves);

/* One thread's workspace. */
typedef struct rt_tree_builder rt_tree_builder;

/* Creates a builder in `arena`, for trees of up to row_capacity rows. It borrows `ranks`, `score`
 * and params->feature_weights. Returns nullptr if an allocation fails. */
[[nodiscard]] rt_tree_builder *rt_tree_builder_create(const rt_ranks *ranks, const rt_score *score,
                                                      const rt_tree_params *params,
                                                      int64_t row_capacity, rt_arena *arena);

/* Sets, for later trees, max_depth and each feature's probability of being a candidate in a node.
 * If a node draws no feature, it gets one in proportion to feature_probabilities. A feature of
 * probability 0 takes no time. At least one probability is positive, and each such feature has a
 * positive weight in the builder's params. */
void rt_tree_builder_set_limits(rt_tree_builder *builder, int64_t max_depth,
                                const double *feature_probabilities);

/* Makes later trees draw each node's random choices from a stream of its own, so that a branch is
 * the same whether or not the others are grown. Unless `filter` is nullptr, a node without queries
 * is not split. The caller begins and ends each tree of the filter, which requires max_leaves = 0.
 */
void rt_tree_builder_isolate_branches(rt_tree_builder *builder, rt_branch_filter *filter);

/* Builds a tree on row_indices: distinct rows of positive weight, in the score's `order` if it has
 * one. With regular_leaf, is_estimation_row may mark (by row) the rows whose outcomes are hidden
 * and which alone count towards a leaf's size; otherwise it is nullptr. Progress is reported to
 * `options` unless it is nullptr, so pass it only on the calling thread. */
[[nodiscard]] rtree_status rt_build_tree(rt_tree_builder *builder, const int32_t *row_indices,
                                         int64_t row_count, const uint8_t *is_estimation_row,
                                         rt_random random, const rtree_options *options,
                                         rt_built_tree *tree);

#endif
