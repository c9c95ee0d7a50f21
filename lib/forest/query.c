#include "forest/query.h"

#include <string.h>

#include "base/parallel.h"
#include "options/options.h"

/* Up to this count, traversing many trees for one row overlaps more loads. */
static constexpr int MAX_SMALL_BLOCK_ROWS = 12;
static constexpr int MIN_BLOCK_ROWS = 256;
static constexpr int MAX_BLOCK_ROWS = 32768;
static constexpr int MAX_BLOCK_BYTES = 64 << 20;

static_assert(RT_MASK_ROWS <= RT_MAX_INIT_BLOCK_ROWS);

static int64_t count_trees(const rtree_forest *forest)
{
    return rt_forest_count_estimators(forest) * forest->trees_per_estimator;
}

static int64_t count_bags(const rtree_forest *forest)
{
    return forest->sampling.is_paired ? rt_forest_count_estimators(forest) : forest->group_count;
}

[[nodiscard]] static rtree_status draw_group_bag(void *context, int worker, int64_t group)
{
    const rt_query *query = context;
    const rt_sampling *sampling = &query->forest->sampling;
    int64_t word_count = rt_bitset_word_count(sampling->unit_count);
    uint64_t *bag = query->bags + group * word_count;
    if (sampling->is_paired) /* each worker has a scratch set after the bags */
        rt_draw_paired_subsample(sampling, rt_forest_get_estimator_number(query->forest, group),
                                 bag,
                                 query->bags + (count_bags(query->forest) + worker) * word_count);
    else
        rt_draw_bag(sampling, query->forest->group_numbers[group], bag);
    return RTREE_OK;
}

/* Estimates the cycles saved from at most 4 base estimators. */
static bool should_use_tiles(const rt_query *query)
{
    const rtree_forest *forest = query->forest;
    int64_t estimator_count = rt_min(4, rt_forest_count_estimators(forest)),
            row_count = rt_min(RT_TILE_ROWS, query->x->rows);
    double saved_cycles = 0;
    for (int64_t tree = 0; tree < estimator_count * forest->trees_per_estimator; tree++)
        saved_cycles += rt_tile_estimate_saved_cycles(
            &forest->trees[tree].structure, query->out_of_bag ? row_count / 2 : row_count);
    return row_count > MAX_SMALL_BLOCK_ROWS &&
           saved_cycles * (double)rt_forest_count_estimators(forest) >
               (double)estimator_count *
                   rt_tile_estimate_encoding_cycles(query->x->cols, row_count);
}

/* A block is one row mask or one tile, or has about as many rows as a tree has leaves: enough to
 * amortize loading the tree into cache, and few enough that the rows stay in cache too. */
static void choose_block_size(rt_query *query, bool cache_leaves, int64_t row_bytes)
{
    const rtree_forest *forest = query->forest;
    int64_t row_count = query->x->rows, tree_count = count_trees(forest);
    row_bytes +=
        (int64_t)sizeof(double) *
            (query->is_sparse ? forest->predictor->init_model.feature_count + 1 : query->x->cols) +
        (cache_leaves ? tree_count * (int64_t)sizeof(int32_t) : 0);
    int64_t size =
        rt_min(MAX_BLOCK_ROWS, rt_max(MIN_BLOCK_ROWS, forest->trees[0].structure.split_count)) *
        (query->out_of_bag ? 2 : 1);
    query->uses_tiles = !forest->predictor && should_use_tiles(query);
    size = forest->predictor ? RT_MASK_ROWS : query->uses_tiles ? RT_TILE_ROWS : size;
    size = rt_max(1, rt_min(size, MAX_BLOCK_BYTES / row_bytes));
    /* A part of a mask takes most of the time of a whole one. */
    int64_t task_count = forest->predictor ? row_count / (RT_MASK_ROWS / 4) : row_count;
    double nanoseconds_per_tree = forest->predictor ? 0.5 : 15;
    query->worker_count =
        rt_choose_worker_count(rt_get_execution(query->options), task_count,
                               nanoseconds_per_tree * (double)row_count * (double)tree_count);
    /* Equal blocks, the same number for each worker. */
    int64_t blocks_per_worker = (row_count - 1) / (size * query->worker_count) + 1;
    query->block_rows = (row_count - 1) / (blocks_per_worker * query->worker_count) + 1;
    query->uses_tiles &= query->block_rows > MAX_SMALL_BLOCK_ROWS;
    query->caches_leaves =
        cache_leaves || (!forest->predictor && query->block_rows <= MAX_SMALL_BLOCK_ROWS);
}

static rt_query_block create_block(const rt_query *query, rt_arena *arena)
{
    const rt_predictor *predictor = query->forest->predictor;
    int64_t size = query->uses_tiles ? RT_TILE_STRIDE : query->block_rows;
    rt_query_block block = {
        .rows = RT_NEW(arena, int32_t, size + 1),
        .gather_buffer = query->is_sparse || rt_matrix_get_packed_values(query->x)
                             ? nullptr
                             : RT_NEW(arena, double, size * query->x->cols),
    };
    if (predictor) {
        block.evaluator = rt_tree_evaluator_create(&predictor->rounds, size, arena);
        block.init_bins = RT_NEW(arena, int32_t, size * predictor->init_model.feature_count);
        return block;
    }
    int64_t tree_count = count_trees(query->forest);
    /* An odd number of cache lines between trees spreads one row's leaves over the cache. */
    int64_t stride = size <= MAX_SMALL_BLOCK_ROWS ? size : (size + 15) / 16 * 16 | 16;
    block.leaves = RT_NEW(arena, int32_t, query->caches_leaves ? tree_count *stride : size);
    block.stride = query->caches_leaves ? stride : 0;
    block.tile = query->uses_tiles ? rt_tile_create(query->x->cols, arena) : (rt_tile){};
    block.scratch =
        RT_NEW(arena, int32_t, size <= MAX_SMALL_BLOCK_ROWS ? rt_max(size, tree_count) : size);
    return block;
}

rtree_status rt_query_plan(rt_query *query, bool cache_leaves, int64_t row_bytes, rt_arena *arena,
                           rtree_error *err)
{
    const rtree_forest *forest = query->forest;
    query->is_sparse = forest->predictor && rt_matrix_is_sparse(query->x);
    if (query->is_sparse)
        query->sparse_features = query->x->rows > MAX_SMALL_BLOCK_ROWS
                                     ? rt_feature_view_index_columns(query->x, arena)
                                     : rt_feature_view_wrap_matrix(query->x, true);
    choose_block_size(query, cache_leaves, row_bytes);
    query->kernels = rt_choose_traversal_kernels();
    query->blocks = RT_NEW(arena, rt_query_block, query->worker_count);
    for (int i = 0; i < query->worker_count && !arena->failed; i++)
        query->blocks[i] = create_block(query, arena);
    int64_t bag_count = count_bags(forest),
            word_count = rt_bitset_word_count(forest->sampling.unit_count);
    rt_execution execution = rt_get_execution(query->options);
    int worker_count =
        query->out_of_bag
            ? rt_choose_worker_count(execution, bag_count, 5.0 * (double)(bag_count * word_count))
            : 0;
    query->bags = query->out_of_bag
                      ? RT_NEW(arena, uint64_t, (bag_count + worker_count) * word_count)
                      : nullptr;
    if (arena->failed)
        return rt_set_out_of_memory(err);
    if (!query->out_of_bag)
        return RTREE_OK;
    return rt_parallel_for(execution, "sampling", worker_count, bag_count, draw_group_bag, query,
                           err);
}

static void find_leaves_by_row(const rt_query *query, rt_query_block *block)
{
    const rtree_forest *forest = query->forest;
    int64_t tree_count = count_trees(forest);
    for (int64_t row = 0; row < block->count; row++) {
        rt_trees_find_row_leaves(&forest->trees[0].structure, sizeof *forest->trees, tree_count,
                                 &block->features, row, block->scratch);
        for (int64_t tree = 0; tree < tree_count; tree++)
            block->leaves[tree * block->stride + row] = block->scratch[tree];
    }
}

struct block_loop {
    const rt_query *query;
    rt_query_block_fn visit;
    void *context;
};

[[nodiscard]] static rtree_status run_block(void *context, int worker, int64_t index)
{
    const struct block_loop *loop = context;
    const rt_query *query = loop->query;
    rt_query_block *block = &query->blocks[worker];

    block->first_row = index * query->block_rows;
    block->count = block->row_count = rt_min(query->block_rows, query->x->rows - block->first_row);
    rt_feature_view features = rt_feature_view_wrap_matrix(query->x, true);
    block->features =
        query->is_sparse
            ? rt_feature_view_slice_rows(&query->sparse_features, block->first_row, block->count)
            : rt_feature_view_gather_rows(&features, block->first_row, block->count,
                                          block->gather_buffer);
    for (int32_t row = 0; row < block->count; row++)
        block->rows[row] = row;
    const rt_predictor *predictor = query->forest->predictor;
    if (predictor) {
        rt_tree_evaluator_begin_block(&block->evaluator, &block->features);
        rt_init_tables_find_bins(&predictor->init_model, &block->features, block->init_bins);
    }
    block->has_all_leaves = !predictor && query->block_rows <= MAX_SMALL_BLOCK_ROWS;
    if (block->has_all_leaves)
        find_leaves_by_row(query, block);
    if (query->uses_tiles)
        rt_tile_encode(&block->tile, &block->features);
    return loop->visit(loop->context, worker, block);
}

rtree_status rt_query_run(const rt_query *query, rt_query_block_fn visit, void *context,
                          rtree_error *err)
{
    struct block_loop loop = {query, visit, context};
    int64_t blocks = (query->x->rows - 1) / query->block_rows + 1;
    return rt_parallel_for(rt_get_execution(query->options), "predicting", query->worker_count,
                           blocks, run_block, &loop, err);
}

void rt_query_block_select_group(const rt_query *query, rt_query_block *block, int64_t group)
{
    if (!query->out_of_bag)
        return;
    const rt_query local_query = *query;
    int32_t *rows = block->rows;
    int64_t count = 0;
    for (int64_t row = 0, first = block->first_row, end = block->count; row < end; row++) {
        rows[count] = (int32_t)row;
        count += rt_is_out_of_bag(&local_query, group, first + row);
    }
    block->row_count = count;
}

const int32_t *rt_query_block_find_leaves(const rt_query *query, rt_query_block *block,
                                          int64_t tree)
{
    int32_t *leaves = block->leaves + tree * block->stride;
    if (block->has_all_leaves)
        return leaves;
    const rt_tree_structure *structure = &query->forest->trees[tree].structure;
    if (query->uses_tiles && rt_tile_estimate_saved_cycles(structure, block->row_count) > 0) {
        query->kernels->evaluate_tile(structure, &block->tile, leaves);
        return leaves;
    }
    bool has_all_rows = block->row_count == block->count;
    query->kernels->find_leaves(structure, &block->features, has_all_rows ? nullptr : block->rows,
                                block->row_count, has_all_rows ? leaves : block->scratch);
    for (int64_t i = 0; !has_all_rows && i < block->row_count; i++)
        leaves[block->rows[i]] = block->scratch[i];
    return leaves;
}

static void add_traversed_values(const rt_query *query, rt_query_block *block, int64_t index,
                                 double *restrict sums)
{
    const rt_forest_tree *tree = &query->forest->trees[index];
    const double *values = tree->values;
    int64_t width = query->forest->leaf_width;
    if (tree->structure.split_count == 0 && width == 1 && values[0] == 0)
        return;
    const int32_t *leaves = rt_query_block_find_leaves(query, block, index);
    if (width == 1 && block->row_count == block->count)
        for (int64_t row = 0; row < block->count; row++)
            sums[row] += values[leaves[row]];
    else
        for (int64_t i = 0; i < block->row_count; i++)
            for (int64_t k = 0, row = block->rows[i]; k < width; k++)
                sums[row * width + k] += values[leaves[row] * width + k];
}

void rt_query_block_add_values(const rt_query *query, rt_query_block *block, int64_t begin,
                               int64_t end, double *sums)
{
    const rt_predictor *predictor = query->forest->predictor;
    if (block->row_count == 0)
        return;
    for (int64_t index = begin; !predictor && index < end; index++)
        add_traversed_values(query, block, index, sums);
    if (!predictor)
        return;
    rt_tree_evaluator_add_values(&block->evaluator, predictor->round_offsets[begin],
                                 predictor->round_offsets[end], sums);
    rt_init_tables_add_trees(&predictor->init_model, predictor->init_offsets[begin],
                             predictor->init_offsets[end], block->init_bins, block->count, sums);
}
