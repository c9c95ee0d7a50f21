/* Traversal of a forest by query points, in blocks of rows. Each block visits the trees in order.
 */
#ifndef RT_FOREST_QUERY_H
#define RT_FOREST_QUERY_H

#include "forest/predictor.h"
#include "tree/batch_traversal.h"

typedef struct rt_query {
    const rtree_forest *forest;
    const rtree_matrix *x;
    const rt_sample *out_of_bag; /* or nullptr */
    const rtree_options *options;
    /* Set by rt_query_plan. */
    const rt_traversal_kernels *kernels;
    bool caches_leaves, uses_tiles;
    int64_t block_rows;
    int worker_count;
    uint64_t *bags; /* if out of bag: by group, or by booster in a paired forest */
    struct rt_query_block *blocks;
    /* A compiled predictor reads a sparse `x` through this view, and does not pack its rows. */
    bool is_sparse;
    rt_feature_view sparse_features;
} rt_query;

typedef struct rt_query_block {
    int64_t first_row, count;
    rt_feature_view features; /* the block's rows, packed unless the query is_sparse */
    bool has_all_leaves;      /* `leaves` already holds the leaves of every tree */
    /* The rows, relative to first_row, that the current group predicts: all, or its out-of-bag
     * rows. */
    int32_t *rows;
    int64_t row_count;
    /* Leaf indices by tree, `stride` apart, then by row. Holds one tree unless caches_leaves. */
    int32_t *leaves;
    int64_t stride;
    rt_tile tile; /* if the query is tiled */
    /* If the forest has a compiled predictor: the evaluator of its rounds, and the bins of its
     * initial model. */
    rt_tree_evaluator evaluator;
    int32_t *init_bins;
    double *gather_buffer;
    int32_t *scratch;
} rt_query_block;

/* Chooses the block size and worker count, and allocates the blocks in `arena`. cache_leaves
 * retains every tree's leaves for a block; row_bytes is the caller's memory use for each row of a
 * block. */
[[nodiscard]] rtree_status rt_query_plan(rt_query *query, bool cache_leaves, int64_t row_bytes,
                                         rt_arena *arena, rtree_error *err);

typedef rtree_status (*rt_query_block_fn)(void *context, int worker, rt_query_block *block);
[[nodiscard]] rtree_status rt_query_run(const rt_query *query, rt_query_block_fn visit,
                                        void *context, rtree_error *err);

static inline bool rt_is_out_of_bag(const rt_query *query, int64_t group, int64_t row)
{
    int32_t unit = query->out_of_bag ? query->out_of_bag->unit_of_row[row] : -1;
    return unit < 0 ||
           !rt_bitset_contains(query->bags +
                                   group * rt_bitset_word_count(query->forest->sampling.unit_count),
                               unit);
}

/* Makes `group`, which in a paired forest is the index of a booster, the block's current group. */
void rt_query_block_select_group(const rt_query *query, rt_query_block *block, int64_t group);
/* Returns the leaf indices, by row, in a tree of the current group. Only those of block->rows are
 * valid. Requires a forest without a compiled predictor. */
const int32_t *rt_query_block_find_leaves(const rt_query *query, rt_query_block *block,
                                          int64_t tree);

/* Adds the leaf values of the trees [begin, end) of a boosted forest to sums[row * leaf_width + k],
 * at least for the rows in block->rows. */
void rt_query_block_add_values(const rt_query *query, rt_query_block *block, int64_t begin,
                               int64_t end, double *sums);

/* One query point's weights. */
typedef struct rt_neighbourhood {
    int64_t row;                     /* of x */
    const rt_feature_view *features; /* of the block that contains the point */
    int64_t block_row;               /* the point's row in `features` */
    rt_neighbours near;              /* no rows if it is never out of bag */
    /* The leaf of each base estimator that predicts the point, in whole groups. Rows are given as
     * positions in the score's order. */
    int64_t estimator_count;
    struct rt_leaf_rows {
        const int32_t *positions;
        int32_t count;
        int32_t readable_count; /* from `positions` to the end of the tree's last leaf */
    } *leaves;
    const int32_t *neighbour_index; /* by position in the score's order: the index in `near` */
    double mean_weight; /* the mean over base estimators of their leaves' mean sample weights */
} rt_neighbourhood;

typedef rtree_status (*rt_neighbourhood_visitor)(void *context, int worker,
                                                 const rt_neighbourhood *neighbourhood);

/* Visits each point of a query that was planned with cache_leaves. The forest's leaves must store
 * row lists. */
[[nodiscard]] rtree_status rt_query_visit_neighbourhoods(const rt_query *query,
                                                         rt_neighbourhood_visitor visit,
                                                         void *context, rtree_error *err);

/* Prediction for paired boosted forests, and for the two leaf layouts of the others. `score` is the
 * forest's, configured for this call, and results.reasons is not nullptr. */
[[nodiscard]] rtree_status rt_predict_boosted(rt_query *query, const rt_score *score,
                                              rt_prediction_buffers results, rt_arena *arena,
                                              rtree_error *err);
[[nodiscard]] rtree_status rt_predict_from_values(rt_query *query, const rt_score *score,
                                                  rt_prediction_buffers results, rt_arena *arena,
                                                  rtree_error *err);
[[nodiscard]] rtree_status rt_predict_from_rows(rt_query *query, const rt_score *score,
                                                rt_prediction_buffers results, rt_arena *arena,
                                                rtree_error *err);

#endif
