/* Traversal for one instruction set. Include its vector primitives, and define TRAVERSAL_KERNELS,
 * before this file. */
#include <string.h>

#include "base/sort.h"
#include "tree/batch_traversal.h"

static constexpr int BATCH_SIZE = 128;
/* Rows that advance in one iteration of the inner loop. */
static constexpr int STEP_UNROLL = 4;
/* Traversal reads most cache lines of a row that has at most this many features. */
static constexpr int MAX_PREFETCHED_FEATURES = 40;

/* The specialisations of traverse_batch, fastest first. */
typedef enum traversal_mode : uint8_t {
    PACKED_NUMERIC, /* packed values, none missing, and no categorical split */
    PACKED_MISSING, /* packed values, and no categorical split */
    PACKED,
    ANY_VIEW
} traversal_mode;

typedef struct row_batch {
    const rt_feature_view *features;
    int64_t size;
    union {
        const double *row_values[BATCH_SIZE]; /* in the packed modes */
        int64_t row_indices[BATCH_SIZE];      /* in ANY_VIEW */
    };
} row_batch;

RT_INLINE int32_t find_child(const rt_tree_structure *structure, const rt_split *split,
                             const row_batch *batch, uint32_t position, traversal_mode mode)
{
    uint32_t feature = (uint32_t)split->feature;
    double value = mode == ANY_VIEW
                       ? rt_feature_view_get(batch->features, batch->row_indices[position], feature)
                       : batch->row_values[position][feature];
    if (mode == PACKED_NUMERIC)
        return split->child[value > split->threshold];
    return split->child[mode == PACKED_MISSING ? rt_number_goes_right(split, value)
                                               : rt_goes_right(structure, split, value)];
}

/* Advances row_count rows by one level. The rows at a categorical split wait for a second loop,
 * because a branch on the kind of split is unpredictable. */
RT_INLINE void advance_mixed_rows(const rt_tree_structure *structure, const row_batch *batch,
                                  const int32_t *positions, int64_t row_count, int32_t *nodes)
{
    struct deferred_row {
        int32_t index, node;
    } deferred[BATCH_SIZE];
    int64_t deferred_count = 0;
    for (int32_t i = 0; i < row_count; i++) {
        const rt_split *split = structure->splits + (uint32_t)nodes[i];
        deferred[deferred_count] = (struct deferred_row){i, nodes[i]};
        deferred_count += split->categorical;
        nodes[i] = find_child(structure, split, batch, (uint32_t)positions[i], PACKED_MISSING);
    }
    for (int64_t k = 0; k < deferred_count; k++)
        nodes[deferred[k].index] =
            find_child(structure, structure->splits + deferred[k].node, batch,
                       (uint32_t)positions[deferred[k].index], PACKED);
}

/* Advances all the rows of `batch` one level at a time, and removes those that reach a leaf. There
 * are no data-dependent branches, so the CPU overlaps the loads of different rows. */
RT_INLINE void traverse_batch(rt_tree_structure structure, const row_batch *batch,
                              traversal_mode mode, int32_t *leaves)
{
    /* The active rows, and the finished ones. A position indexes the batch. */
    alignas(64) int32_t nodes[BATCH_SIZE + 16], positions[BATCH_SIZE + 16];
    alignas(64) int32_t finished_leaves[BATCH_SIZE + 16], finished_positions[BATCH_SIZE + 16];
    int64_t active_count = batch->size, finished_count = 0;
    for (int64_t i = 0; i < active_count; i += LANES) {
        v_store(nodes + i, (vi){});
        v_store(positions + i, v_min(v_iota() + (uint32_t)i, v_broadcast(active_count - 1)));
    }
    while (active_count > 0) {
        if (mode == PACKED)
            advance_mixed_rows(&structure, batch, positions, active_count, nodes);
        for (int64_t i = 0; mode != PACKED && i < active_count; i += STEP_UNROLL) {
            UNROLLED for (int j = 0; j < STEP_UNROLL; j++) nodes[i + j] =
                find_child(&structure, structure.splits + (uint32_t)nodes[i + j], batch,
                           (uint32_t)positions[i + j], mode);
        }
        int64_t kept_count = 0;
        for (int64_t i = 0; i < active_count; i += LANES) {
            vi children = v_load(nodes + i), row_positions = v_load(positions + i);
            unsigned valid = get_prefix_lane_bits(active_count - i);
            unsigned finished = m_to_bits(m_greater((vi){}, children)) & valid;
            v_compress_store(nodes + kept_count, children, valid & ~finished);
            v_compress_store(positions + kept_count, row_positions, valid & ~finished);
            v_compress_store(finished_positions + finished_count, row_positions, finished);
            v_compress_store(finished_leaves + finished_count, ~children, finished);
            kept_count += count_lanes(valid & ~finished);
            finished_count += count_lanes(finished);
        }
        v_store(nodes + kept_count, (vi){});
        v_store(positions + kept_count, (vi){});
        active_count = kept_count;
    }
    for (int64_t i = 0; i < finished_count; i++)
        leaves[finished_positions[i]] = finished_leaves[i];
}

RT_INLINE void prefetch_rows(const double *values, int64_t feature_count,
                             const int32_t *row_indices, int64_t row_count)
{
    for (int64_t i = 0; i < row_count; i++)
        for (int64_t j = 0; j < feature_count + 7; j += 8)
            __builtin_prefetch(
                values + row_indices[i] * feature_count + rt_min(j, feature_count - 1), 0, 2);
}

static void find_leaves(const rt_tree_structure *structure, const rt_feature_view *features,
                        const int32_t *row_indices, int64_t row_count, int32_t *leaves)
{
    if (structure->split_count == 0) {
        memset(leaves, 0, (size_t)row_count * sizeof *leaves);
        return;
    }
    /* If the rows visit most splits, one sequential read is cheaper than the cache misses.
     * level_count does not show a categorical split that sends only missing values right. */
    bool reads_splits = structure->split_count < 4 * row_count, may_be_categorical = !reads_splits;
    for (int32_t i = 0; reads_splits && i < structure->split_count; i++)
        may_be_categorical |= structure->splits[i].categorical;
    const double *values = rt_feature_view_get_packed_values(features);
    int64_t feature_count = features->feature_count;
    row_batch batch;
    batch.features = features;
    for (int64_t first = 0; first < row_count; first += BATCH_SIZE) {
        int64_t size = batch.size = rt_min(BATCH_SIZE, row_count - first), next = first + size;
        if (!values) {
            for (int64_t i = 0; i < size; i++)
                batch.row_indices[i] = row_indices ? row_indices[first + i] : first + i;
            traverse_batch(*structure, &batch, ANY_VIEW, leaves + first);
            continue;
        }
        for (int64_t i = 0; i < size; i++)
            batch.row_values[i] =
                values + (row_indices ? row_indices[first + i] : first + i) * feature_count;
        if (row_indices && feature_count <= MAX_PREFETCHED_FEATURES)
            prefetch_rows(values, feature_count, row_indices + next,
                          rt_min(BATCH_SIZE, row_count - next));
        if (may_be_categorical)
            traverse_batch(*structure, &batch, PACKED, leaves + first);
        else if (features->may_have_missing)
            traverse_batch(*structure, &batch, PACKED_MISSING, leaves + first);
        else
            traverse_batch(*structure, &batch, PACKED_NUMERIC, leaves + first);
    }
}

/* Binary searches that rank_thresholds interleaves. */
static constexpr int SEARCH_UNROLL = 4;

/* Sets ranks[s] to the number of the tile's distinct values that split s sends left. */
static void rank_thresholds(const rt_tree_structure *structure, const rt_tile *tile, uint8_t *ranks)
{
    for (int32_t first = 0; first < structure->split_count; first += SEARCH_UNROLL) {
        uint64_t keys[SEARCH_UNROLL], offsets[SEARCH_UNROLL];
        UNROLLED for (int i = 0; i < SEARCH_UNROLL; i++)
        {
            const rt_split *split =
                &structure->splits[rt_min(first + i, structure->split_count - 1)];
            keys[i] = rt_get_sort_key(split->threshold) + 1;
            offsets[i] = (uint64_t)split->feature * RT_TILE_STRIDE;
        }
        UNROLLED for (int bit = 7; bit >= 0; bit--)
        {
            UNROLLED for (int i = 0; i < SEARCH_UNROLL; i++) offsets[i] +=
                (1U << bit) & -(uint64_t)(keys[i] > tile->keys[offsets[i] + (1U << bit) - 1]);
        }
        UNROLLED for (int i = 0; i < SEARCH_UNROLL; i++) ranks[first + i] = (uint8_t)offsets[i];
    }
}

typedef uint8_t byte_vector __attribute__((vector_size(4 * LANES)));

static constexpr int TILE_VECTORS = RT_TILE_STRIDE / sizeof(byte_vector);

/* Writes each tile row's side of the categorical `split`: 0 for left, 1 for right. */
static void evaluate_categorical_split(const rt_tree_structure *structure, const rt_split *split,
                                       const rt_tile *tile, byte_vector *sides)
{
    int64_t offset = (int64_t)split->feature * RT_TILE_STRIDE;
    const byte_vector *codes = (const byte_vector *)(tile->codes + offset);
    byte_vector right[TILE_VECTORS];
    UNROLLED for (int v = 0; v < TILE_VECTORS; v++) right[v] =
        (byte_vector)(codes[v] == (uint8_t)(split->missing_right ? 0 : UINT8_MAX));
    for (int32_t k = 0; k < split->levels.count; k++) {
        int32_t level = structure->levels[split->levels.first + k];
        uint8_t code = level < RT_TILE_STRIDE ? tile->level_codes[offset + level]
                                              : rt_tile_find_code(tile, split->feature, level);
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++) right[v] |= (byte_vector)(codes[v] == code);
    }
    UNROLLED for (int v = 0; v < TILE_VECTORS; v++) sides[v] = right[v] & 1;
}

/* Each subtree yields every row's leaf index, relative to the subtree's first leaf. In reverse
 * preorder, the results of both children are on top of the stack when their parent is evaluated. */
static void evaluate_tile(const rt_tree_structure *structure, const rt_tile *tile, int32_t *leaves)
{
    constexpr int STACK_CAPACITY = RT_TILE_MAX_SPLITS / 2 + 2;
    uint8_t ranks[RT_TILE_MAX_SPLITS + SEARCH_UNROLL], leaf_counts[STACK_CAPACITY];
    byte_vector stack[STACK_CAPACITY][TILE_VECTORS], sides[TILE_VECTORS];
    rank_thresholds(structure, tile, ranks);
    /* Element 0 is the result of any leaf. */
    memset(stack[0], 0, sizeof stack[0]);
    leaf_counts[0] = 1;
    for (int32_t i = structure->split_count - 1, top = 0; i >= 0; i--) {
        const rt_split *split = &structure->splits[i];
        int32_t left = top & ~(split->child[0] >> 31);
        top -= split->child[0] >= 0;
        int32_t right = top & ~(split->child[1] >> 31);
        top += split->child[1] < 0;
        /* Codes in [min_code, min_code + span] go right. With missing_right, that range wraps
         * around to the missing code, 0. */
        uint8_t min_code = ranks[i] + 1, span = RT_TILE_ROWS - ranks[i] + split->missing_right;
        uint8_t left_leaf_count = leaf_counts[left];
        const byte_vector *codes =
            (const byte_vector *)(tile->codes + (int64_t)split->feature * RT_TILE_STRIDE);
        if (split->categorical) {
            evaluate_categorical_split(structure, split, tile, sides);
            codes = sides;
            min_code = 1;
            span = 0;
        }
        UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
        {
            byte_vector goes_right = (byte_vector)(codes[v] - min_code <= span);
            stack[top][v] =
                (goes_right & (stack[right][v] + left_leaf_count)) | (~goes_right & stack[left][v]);
        }
        leaf_counts[top] = left_leaf_count + leaf_counts[right];
    }
    const uint8_t *root_result = (const uint8_t *)stack[1];
    for (int i = 0; i < RT_TILE_STRIDE; i++)
        leaves[i] = root_result[i];
}

const rt_traversal_kernels TRAVERSAL_KERNELS = {find_leaves, evaluate_tile};
