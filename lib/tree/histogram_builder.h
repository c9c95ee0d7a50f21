/* Builds one tree on binned features, best split first, with the histogram splitter. */
#ifndef RT_TREE_HISTOGRAM_BUILDER_H
#define RT_TREE_HISTOGRAM_BUILDER_H

#include "tree/split/histogram.h"
#include "tree/structure.h"

/* The limits on one tree. Row counts are those of the rows that select the splits. */
typedef struct rt_histogram_tree_params {
    int32_t max_leaves, max_depth;
    int64_t min_leaf, min_split;
    double min_child_fraction; /* of the parent's Hessian sum */
    double l2_penalty;         /* in rows of mean Hessian */
    double random_strength;    /* see rt_histogram_search */
    /* Unless nullptr, the arm of each row, which is 0 or 1. min_leaf then holds for each arm. */
    const uint8_t *row_arms;
} rt_histogram_tree_params;

/* The gradients and Hessians of rows[i] are at index i * channel_count + channel. */
typedef struct rt_tree_gradients {
    const int32_t *rows;
    int64_t row_count;
    const float *gradients, *hessians;
} rt_tree_gradients;

/* Borrowed from the builder, until it builds another tree. */
typedef struct rt_bin_tree {
    const rt_bin_split *splits;
    int32_t split_count;
    const uint8_t *row_leaves; /* for every row of the bins */
} rt_bin_tree;

/* One thread's workspace. */
typedef struct rt_histogram_builder rt_histogram_builder;

/* Creates a builder in `arena`, for trees of up to row_capacity rows, max_leaves leaves and
 * max_candidate_count features. It borrows `bins`. Returns nullptr on failure. */
rt_histogram_builder *rt_histogram_builder_create(const rt_bins *bins, int64_t row_capacity,
                                                  int32_t channel_count, int32_t max_leaves,
                                                  int32_t max_candidate_count, rt_arena *arena);

/* Lets the next tree split on `feature`, with `penalty` dispersions subtracted from its gains.
 * Each node considers it with node_probability. `random` selects the variant of its coarse bins. */
void rt_histogram_builder_add_feature(rt_histogram_builder *builder, int32_t feature,
                                      double penalty, double node_probability, rt_random *random);

/* Builds a tree on the features that were added since the previous tree. */
rt_bin_tree rt_build_histogram_tree(rt_histogram_builder *builder,
                                    const rt_histogram_tree_params *params,
                                    rt_tree_gradients gradients, rt_random *random);

/* Finds the leaf of every row under `splits`, which the result borrows. */
rt_bin_tree rt_apply_bin_splits(rt_histogram_builder *builder, const rt_bin_split *splits,
                                int32_t split_count);

/* Converts a tree to thresholds and levels, in `arena`, with its splits in preorder and its leaves
 * from left to right. new_leaves receives the new index of each leaf. Check the arena for failure.
 */
rt_tree_structure rt_convert_bin_tree(const rt_bins *bins, rt_bin_tree tree, rt_arena *arena,
                                      int32_t *new_leaves);

#endif
