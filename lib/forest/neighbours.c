/* The forest weights at a point, from leaves that store row lists. */
#include <string.h>

#include "forest/query.h"

/* Small leaves are copied to a queue in blocks of a fixed size, because a loop over each leaf's
 * rows would mispredict its last branch. */
static constexpr int COPY_BLOCK_SIZE = 8;
static constexpr int QUEUE_CAPACITY = 1024;
static constexpr int MAX_QUEUED_MEAN_LEAF_SIZE = 12;
static constexpr int PREFETCH_LEAF_COUNT = 16;

struct weight_queue {
    int32_t positions[QUEUE_CAPACITY + COPY_BLOCK_SIZE];
    double weights[QUEUE_CAPACITY + COPY_BLOCK_SIZE];
};

struct neighbour_workspace {
    struct weight_queue *queue;
    double *leaf_weight;   /* by position in the score's order; 0 between points */
    uint64_t *nonzero_set; /* the positions with a nonzero leaf_weight; empty between points */
    int32_t *neighbour_index, *rows;
    double *alpha;
    const int32_t **bounds; /* by base estimator: its leaf's entry in leaf_offsets */
    struct rt_leaf_rows *leaves;
};

struct neighbour_job {
    const rt_query *query;
    rt_neighbourhood_visitor visit;
    void *context;
    struct neighbour_workspace *workers;
    int32_t *row_counts; /* by base estimator: the length of its leaf_rows */
};

/* Sets worker->leaves, and returns their count. Reading a leaf takes two dependent cache misses, so
 * the first pass prefetches for the second. */
static int64_t find_leaves(const struct neighbour_job *job, const rt_query_block *block,
                           int64_t row, const struct neighbour_workspace *worker)
{
    const rt_query query = *job->query;
    const rt_forest_tree *trees = query.forest->trees;
    const int32_t *leaf_indices = block->leaves + row, **bounds = worker->bounds;
    struct rt_leaf_rows *leaves = worker->leaves;
    int64_t group_size = query.forest->sampling.group_size, stride = block->stride, count = 0;
    for (int64_t group = 0, estimator = 0; group < query.forest->group_count; group++) {
        bool is_out_of_bag = rt_is_out_of_bag(&query, group, block->first_row + row);
        for (int64_t end = estimator + group_size; estimator < end; estimator++) {
            bounds[count] = trees[estimator].leaf_offsets +
                            (leaf_indices[estimator * stride] & -(int32_t)is_out_of_bag);
            leaves[count].positions = trees[estimator].leaf_rows;
            leaves[count].readable_count = job->row_counts[estimator];
            __builtin_prefetch(bounds[count]);
            count += is_out_of_bag;
        }
    }
    for (int64_t i = 0; i < count; i++) {
        int32_t begin = bounds[i][0];
        leaves[i].positions += begin;
        leaves[i].count = bounds[i][1] - begin;
        leaves[i].readable_count -= begin;
    }
    return count;
}

static void prefetch_leaf(const rt_neighbourhood *neighbourhood, int64_t index)
{
    const struct rt_leaf_rows *leaf =
        &neighbourhood->leaves[rt_min(index, neighbourhood->estimator_count - 1)];
    __builtin_prefetch(leaf->positions);
    __builtin_prefetch(leaf->positions + leaf->count / 2);
    __builtin_prefetch(leaf->positions +
                       rt_min(rt_max(leaf->count, COPY_BLOCK_SIZE), leaf->readable_count) - 1);
}

static void flush_queue(const struct neighbour_workspace *worker, int64_t size)
{
    const struct weight_queue *queue = worker->queue;
    double *leaf_weight = worker->leaf_weight;
    uint64_t *nonzero_set = worker->nonzero_set;
    for (int64_t i = 0; i < size; i++) {
        uint32_t position = (uint32_t)queue->positions[i];
        leaf_weight[position] += queue->weights[i];
        nonzero_set[position >> 6] |= UINT64_C(1) << (position & 63);
    }
}

/* Sets worker->leaf_weight and worker->nonzero_set. */
static void add_leaves_by_queue(const struct neighbour_workspace *worker,
                                const rt_neighbourhood *neighbourhood)
{
    struct weight_queue *queue = worker->queue;
    int64_t size = 0;
    for (int64_t estimator = 0; estimator < neighbourhood->estimator_count; estimator++) {
        struct rt_leaf_rows leaf = neighbourhood->leaves[estimator];
        double leaf_weight = 1.0 / leaf.count;
        prefetch_leaf(neighbourhood, estimator + PREFETCH_LEAF_COUNT);
        for (int64_t first = 0; first < leaf.count; first += COPY_BLOCK_SIZE) {
            int64_t count = rt_min(COPY_BLOCK_SIZE, leaf.count - first);
            if (first + COPY_BLOCK_SIZE <= leaf.readable_count)
                memcpy(queue->positions + size, leaf.positions + first,
                       COPY_BLOCK_SIZE * sizeof(int32_t));
            else
                memcpy(queue->positions + size, leaf.positions + first,
                       (size_t)count * sizeof(int32_t));
            for (int i = 0; i < COPY_BLOCK_SIZE; i++)
                queue->weights[size + i] = leaf_weight;
            size += count;
            if (size > QUEUE_CAPACITY) {
                flush_queue(worker, size);
                size = 0;
            }
        }
    }
    flush_queue(worker, size);
}

/* As add_leaves_by_queue, for large leaves that together hold most rows several times. */
static void add_leaves_directly(const struct neighbour_workspace *worker,
                                const rt_neighbourhood *neighbourhood, int64_t row_count)
{
    double *sums = worker->leaf_weight;
    for (int64_t estimator = 0; estimator < neighbourhood->estimator_count; estimator++) {
        struct rt_leaf_rows leaf = neighbourhood->leaves[estimator];
        double leaf_weight = 1.0 / leaf.count;
        prefetch_leaf(neighbourhood, estimator + PREFETCH_LEAF_COUNT);
        for (int64_t i = 0; i < leaf.count; i++)
            sums[leaf.positions[i]] += leaf_weight;
    }
    for (int64_t first = 0; first < row_count; first += 64) {
        uint64_t bits = 0;
        for (int64_t position = rt_min(first + 64, row_count) - 1; position >= first; position--)
            bits = 2 * bits + (sums[position] > 0);
        worker->nonzero_set[first / 64] = bits;
    }
}

/* Sets neighbourhood->near from the sums in `worker`, and clears them. */
static void list_neighbours(const rt_score *score, const struct neighbour_workspace worker,
                            rt_neighbourhood *neighbourhood)
{
    const int32_t *sorted_rows = score->sorted_rows;
    const double *weight = score->weight;
    int32_t count = 0;
    double total = 0;
    for (int64_t word = 0; word < rt_bitset_word_count(score->row_count); word++) {
        for (uint64_t bits = worker.nonzero_set[word]; bits; bits &= bits - 1, count++) {
            int64_t position = 64 * word + __builtin_ctzll(bits);
            int32_t row = worker.rows[count] =
                sorted_rows ? sorted_rows[position] : (int32_t)position;
            total += worker.alpha[count] =
                worker.leaf_weight[position] * rt_get_weight(weight, row);
            worker.leaf_weight[position] = 0;
            worker.neighbour_index[position] = count;
        }
        worker.nonzero_set[word] = 0;
    }
    for (int32_t i = 0; i < count; i++)
        worker.alpha[i] /= total;
    neighbourhood->near = (rt_neighbours){
        .row_count = total > 0 ? count : 0, .row_indices = worker.rows, .alpha = worker.alpha};
    neighbourhood->mean_weight = total / (double)neighbourhood->estimator_count;
}

/* Both methods add each row's terms in the order of the trees, so they give the same bits. */
static void compute_row_weights(const rt_score *score, const struct neighbour_workspace *worker,
                                rt_neighbourhood *neighbourhood)
{
    int64_t term_count = 0;
    for (int64_t i = 0; i < rt_min(PREFETCH_LEAF_COUNT, neighbourhood->estimator_count); i++)
        prefetch_leaf(neighbourhood, i);
    for (int64_t estimator = 0; estimator < neighbourhood->estimator_count; estimator++)
        term_count += neighbourhood->leaves[estimator].count;
    if (term_count > score->row_count &&
        term_count > MAX_QUEUED_MEAN_LEAF_SIZE * neighbourhood->estimator_count)
        add_leaves_directly(worker, neighbourhood, score->row_count);
    else
        add_leaves_by_queue(worker, neighbourhood);
    list_neighbours(score, *worker, neighbourhood);
}

[[nodiscard]] static rtree_status visit_block(void *context, int worker_index,
                                              rt_query_block *block)
{
    const struct neighbour_job *job = context;
    const rt_query *query = job->query;
    struct neighbour_workspace *worker = &job->workers[worker_index];
    int64_t group_size = query->forest->sampling.group_size;
    for (int64_t group = 0; group < query->forest->group_count && !block->has_all_leaves; group++) {
        rt_query_block_select_group(query, block, group);
        for (int64_t estimator = group * group_size; estimator < (group + 1) * group_size;
             estimator++)
            rt_query_block_find_leaves(query, block, estimator);
    }
    for (int64_t row = 0; row < block->count; row++) {
        rt_neighbourhood neighbourhood = {.row = block->first_row + row,
                                          .features = &block->features,
                                          .block_row = row,
                                          .estimator_count = find_leaves(job, block, row, worker),
                                          .leaves = worker->leaves,
                                          .neighbour_index = worker->neighbour_index};
        compute_row_weights(&query->forest->score, worker, &neighbourhood);
        RT_TRY(job->visit(job->context, worker_index, &neighbourhood));
    }
    return RTREE_OK;
}

rtree_status rt_query_visit_neighbourhoods(const rt_query *query, rt_neighbourhood_visitor visit,
                                           void *context, rtree_error *err)
{
    int64_t row_count = query->forest->score.row_count,
            estimator_count = rt_forest_count_estimators(query->forest) + 1;
    rt_arena arena = {};
    struct neighbour_job job = {query, visit, context,
                                RT_NEW(&arena, struct neighbour_workspace, query->worker_count),
                                RT_NEW(&arena, int32_t, estimator_count)};
    for (int64_t i = 0; i < estimator_count - 1 && !arena.failed; i++) {
        const rt_forest_tree *tree = &query->forest->trees[i];
        job.row_counts[i] = tree->leaf_offsets[tree->structure.split_count + 1];
    }
    for (int i = 0; i < query->worker_count && !arena.failed; i++)
        job.workers[i] = (struct neighbour_workspace){
            .queue = RT_NEW(&arena, struct weight_queue, 1),
            .leaf_weight = RT_NEW_ZERO(&arena, double, row_count),
            .nonzero_set = RT_NEW_ZERO(&arena, uint64_t, rt_bitset_word_count(row_count)),
            .neighbour_index = RT_NEW(&arena, int32_t, row_count),
            .rows = RT_NEW(&arena, int32_t, row_count),
            .alpha = RT_NEW(&arena, double, row_count),
            .bounds = RT_NEW(&arena, const int32_t *, estimator_count),
            .leaves = RT_NEW(&arena, struct rt_leaf_rows, estimator_count),
        };
    rtree_status status =
        arena.failed ? rt_set_out_of_memory(err) : rt_query_run(query, visit_block, &job, err);
    rt_arena_free(&arena);
    return status;
}
