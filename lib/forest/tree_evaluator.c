/* Evaluates compiled trees: on row masks, or for a few rows by traversal. Both find the same
 * leaves, and add their values in the same order. */
#include <string.h>

#include "forest/mask_kernels.h"
#include "simd/simd.h"

/* Evaluating every split on masks takes about as long as traversing the trees for this many rows.
 */
static constexpr int64_t MAX_TRAVERSED_ROWS = 12;
/* The trees that advance together, so that their cache misses overlap. */
static constexpr int TREE_BATCH_SIZE = 256;

rt_tree_evaluator rt_tree_evaluator_create(const rt_compiled_trees *compiled, int64_t row_capacity,
                                           rt_arena *arena)
{
    rt_tree_evaluator evaluator = {.compiled = compiled,
                                   .uses_masks = row_capacity > MAX_TRAVERSED_ROWS,
                                   .bins = RT_NEW(arena, int32_t, row_capacity)};
    if (evaluator.uses_masks) {
        evaluator.kernels = RT_SIMD_DISPATCH(rt_mask_kernels);
        evaluator.condition_masks = RT_NEW(arena, rt_row_mask, compiled->condition_count);
        evaluator.bin_masks = RT_NEW(arena, rt_row_mask, compiled->max_bin_count);
        evaluator.leaf_masks = RT_NEW(arena, rt_row_mask, RT_MAX_COMPILED_LEAVES + 1);
    } else {
        evaluator.condition_flags = RT_NEW(arena, uint8_t, compiled->condition_count);
        evaluator.row_leaves = RT_NEW(arena, uint8_t, row_capacity * compiled->tree_count);
    }
    return evaluator;
}

static void compute_condition_masks(const rt_tree_evaluator *evaluator,
                                    const rt_feature_view *features)
{
    const rt_compiled_trees *compiled = evaluator->compiled;
    for (int64_t i = 0; i < compiled->used_feature_count; i++) {
        const rt_feature_conditions *conditions = &compiled->used_features[i];
        const rt_feature_entries *entries = &compiled->dictionary.features[conditions->feature];
        rt_row_mask *masks = evaluator->bin_masks;
        memset(masks, 0, (size_t)rt_count_entry_bins(entries) * sizeof *masks);
        rt_find_entry_bins(entries, features, conditions->feature, evaluator->bins);
        for (uint32_t row = 0; row < features->row_count; row++)
            masks[evaluator->bins[row]].bytes[row % RT_MASK_BYTES] |=
                (uint8_t)(1U << row / RT_MASK_BYTES);
        evaluator->kernels->evaluate_conditions(evaluator, conditions);
    }
}

static void unpack_flags(const uint8_t *restrict packed, size_t stride, uint8_t *restrict flags)
{
    for (size_t bit = 0; bit < 8; bit++)
        for (size_t i = 0; i < stride; i++)
            flags[bit * stride + i] = packed[i] >> bit & 1;
}

static void compute_condition_flags(const rt_tree_evaluator *evaluator,
                                    const rt_feature_view *features, int64_t row)
{
    const rt_compiled_trees *compiled = evaluator->compiled;
    memset(evaluator->condition_flags, 0, (size_t)compiled->condition_count);
    for (int64_t i = 0; i < compiled->used_feature_count; i++) {
        const rt_feature_conditions *conditions = &compiled->used_features[i];
        const rt_feature_entries *entries = &compiled->dictionary.features[conditions->feature];
        uint8_t *flags = evaluator->condition_flags + conditions->first;
        size_t bin = (size_t)rt_find_entry_bin(
            entries, rt_feature_view_get(features, row, conditions->feature));
        size_t threshold_count = (size_t)entries->count;
        if (entries->is_categorical) {
            unpack_flags(conditions->flags + bin * conditions->flag_stride, conditions->flag_stride,
                         flags);
        } else if (bin > threshold_count) {
            memset(flags + threshold_count, 1, threshold_count);
        } else {
            memset(flags, 1, bin);
            memset(flags + threshold_count, 1, bin);
        }
    }
}

static constexpr size_t NODE_OFFSET_MASK = (1U << RT_NODE_OFFSET_BITS) - 1;

/* Moves each of `count` cursors, which are indices of `nodes`, down two levels. */
static void advance_cursors(const rt_packed_node *nodes, const uint8_t *flags, uint32_t *cursors,
                            int64_t count)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        size_t node = cursors[i];
        UNROLLED for (int step = 0; step < 2; step++) node +=
            (nodes[node] & NODE_OFFSET_MASK) + flags[nodes[node] >> RT_NODE_OFFSET_BITS];
        cursors[i] = (uint32_t)node;
    }
}

/* Traverses the trees [first, first + count). A best-first tree is deep only where there are few
 * rows, so most paths end early: from the fourth level, a tree leaves the batch at its leaf. */
static void traverse_tree_batch(const rt_compiled_trees *compiled, const uint8_t *flags,
                                int64_t first, int64_t count, uint8_t *restrict leaves)
{
    const rt_packed_node *nodes = compiled->nodes;
    uint32_t cursors[TREE_BATCH_SIZE], trees[TREE_BATCH_SIZE];
    for (int64_t i = 0; i < count; i++) {
        trees[i] = (uint32_t)(first + i);
        cursors[i] = compiled->trees[first + i].root;
        __builtin_prefetch(nodes + cursors[i]);
    }
    advance_cursors(nodes, flags, cursors, count);
    while (count > 0) {
        advance_cursors(nodes, flags, cursors, count);
        int64_t kept_count = 0;
        for (int64_t i = 0; i < count; i++) {
            rt_packed_node node = nodes[cursors[i]];
            leaves[trees[i]] = (uint8_t)(node >> RT_NODE_OFFSET_BITS);
            cursors[kept_count] = cursors[i];
            trees[kept_count] = trees[i];
            kept_count += (node & NODE_OFFSET_MASK) != 0;
        }
        count = kept_count;
    }
}

static void traverse_trees(const rt_compiled_trees *compiled, const uint8_t *flags, uint8_t *leaves)
{
    for (int64_t first = 0; first < compiled->tree_count; first += TREE_BATCH_SIZE) {
        int64_t end = rt_min(first + TREE_BATCH_SIZE, compiled->tree_count);
        traverse_tree_batch(compiled, flags, first, end - first, leaves);
        for (int64_t tree = first; tree < end; tree++)
            __builtin_prefetch(compiled->values + compiled->trees[tree].first_value +
                               leaves[tree] * compiled->width);
    }
}

void rt_tree_evaluator_begin_block(rt_tree_evaluator *evaluator, const rt_feature_view *features)
{
    evaluator->row_count = features->row_count;
    if (evaluator->uses_masks) {
        compute_condition_masks(evaluator, features);
        return;
    }
    for (int64_t row = 0; row < features->row_count; row++) {
        compute_condition_flags(evaluator, features, row);
        traverse_trees(evaluator->compiled, evaluator->condition_flags,
                       evaluator->row_leaves + row * evaluator->compiled->tree_count);
    }
}

void rt_tree_evaluator_find_leaves(const rt_tree_evaluator *evaluator, int64_t tree,
                                   uint8_t leaves[static RT_MASK_ROWS])
{
    if (evaluator->uses_masks)
        evaluator->kernels->find_leaves(evaluator, tree, leaves);
    else
        for (int64_t row = 0; row < evaluator->row_count; row++)
            leaves[row] = evaluator->row_leaves[row * evaluator->compiled->tree_count + tree];
}

void rt_tree_evaluator_add_values(const rt_tree_evaluator *evaluator, int64_t first_tree,
                                  int64_t end_tree, double *sums)
{
    if (evaluator->uses_masks) {
        evaluator->kernels->add_values(evaluator, first_tree, end_tree, sums);
        return;
    }
    const rt_compiled_trees *compiled = evaluator->compiled;
    for (int64_t row = 0, width = compiled->width; row < evaluator->row_count; row++) {
        const uint8_t *leaves = evaluator->row_leaves + row * compiled->tree_count;
        for (int64_t k = 0; k < width; k++) {
            double sum = sums[row * width + k];
            for (int64_t tree = first_tree; tree < end_tree; tree++)
                sum +=
                    compiled->values[compiled->trees[tree].first_value + leaves[tree] * width + k];
            sums[row * width + k] = sum;
        }
    }
}
