/* Evaluates compiled trees on row masks, for one instruction set. Include its vector primitives,
 * and define MASK_KERNELS, before this file. */
#include "forest/mask_kernels.h"

static constexpr int MASK_VECTORS = RT_MASK_BYTES / sizeof(vi);
/* The trees whose values are added to a sum between its load and its store. */
static constexpr int TREE_UNROLL = 8;

RT_INLINE vi load_mask(const rt_row_mask *mask, int part)
{
    return v_load((const int32_t *)mask->bytes + (ptrdiff_t)part * LANES);
}

RT_INLINE void store_mask(rt_row_mask *mask, int part, vi v)
{
    v_store((int32_t *)mask->bytes + (ptrdiff_t)part * LANES, v);
}

RT_INLINE rt_row_mask *get_mask_at(rt_row_mask *masks, size_t byte_offset)
{
    return (rt_row_mask *)((char *)masks + byte_offset);
}

static void evaluate_thresholds(const rt_row_mask *bin_masks, int64_t threshold_count,
                                rt_row_mask *masks)
{
    vi above[MASK_VECTORS] = {};
    for (int64_t t = threshold_count - 1; t >= 0; t--)
        UNROLLED for (int v = 0; v < MASK_VECTORS; v++)
        {
            above[v] |= load_mask(&bin_masks[t + 1], v);
            store_mask(&masks[t], v, above[v]);
            store_mask(&masks[threshold_count + t], v,
                       above[v] | load_mask(&bin_masks[threshold_count + 1], v));
        }
}

static void evaluate_conditions(const rt_tree_evaluator *evaluator,
                                const rt_feature_conditions *conditions)
{
    const rt_row_mask *bin_masks = evaluator->bin_masks;
    rt_row_mask *masks = evaluator->condition_masks + conditions->first;
    if (!conditions->bins) {
        evaluate_thresholds(bin_masks, conditions->count / 2, masks);
        return;
    }
    for (uint32_t c = 0; c < conditions->list_count; c++) {
        rt_row_mask *target = &masks[conditions->targets[c]];
        vi any[MASK_VECTORS] = {};
        for (uint32_t i = conditions->bin_offsets[c]; i < conditions->bin_offsets[c + 1]; i++)
            UNROLLED for (int v = 0; v < MASK_VECTORS; v++) any[v] |=
                load_mask(&bin_masks[conditions->bins[i]], v);
        UNROLLED for (int v = 0; v < MASK_VECTORS; v++) store_mask(target, v, any[v]);
    }
}

/* Transposes the 8 x 8 bit matrix at each byte position of `rows`, by swapping blocks of 4, 2 and 1
 * bits. */
RT_INLINE void transpose_bits(vi rows[static 8])
{
    UNROLLED for (int shift = 4; shift > 0; shift /= 2)
    {
        uint32_t low_bits = shift == 4 ? 0x0f0f0f0fU : shift == 2 ? 0x33333333U : 0x55555555U;
        UNROLLED for (int i = 0; i < 8; i++)
        {
            if (i & shift)
                continue;
            vi difference = ((rows[i] >> shift) ^ rows[i + shift]) & low_bits;
            rows[i + shift] ^= difference;
            rows[i] ^= difference << shift;
        }
    }
}

/* leaf_masks[i] gets the rows whose leaf index is at least i. Bit b of that index is the parity of
 * the masks at the positive multiples of 2^b. */
static void find_leaves(const rt_tree_evaluator *evaluator, int64_t tree_index, uint8_t *leaves)
{
    const rt_compiled_tree *tree = &evaluator->compiled->trees[tree_index];
    const rt_mask_split *splits = evaluator->compiled->splits + tree->first_split;
    rt_row_mask *conditions = evaluator->condition_masks;
    rt_row_mask *at_least = evaluator->leaf_masks, bit_masks[8];
    int64_t split_count = tree->split_count;
    memset(&at_least[0], 0xff, sizeof *at_least);
    memset(&at_least[split_count + 1], 0, sizeof *at_least);
#pragma GCC unroll 2
    for (int64_t s = 0; s < split_count; s++) {
        const rt_row_mask *condition = get_mask_at(conditions, splits[s].condition);
        const rt_row_mask *begin = get_mask_at(at_least, splits[s].begin);
        const rt_row_mask *end = get_mask_at(at_least, splits[s].end);
        rt_row_mask *middle = get_mask_at(at_least, splits[s].middle);
        UNROLLED for (int v = 0; v < MASK_VECTORS; v++) store_mask(
            middle, v, (load_mask(begin, v) & load_mask(condition, v)) | load_mask(end, v));
    }
    vi parity[MASK_VECTORS] = {};
    UNROLLED for (int bit = 7; bit >= 0; bit--)
    {
        for (int64_t i = 1 << bit; i <= split_count; i += 2 << bit)
            UNROLLED for (int v = 0; v < MASK_VECTORS; v++) parity[v] ^= load_mask(&at_least[i], v);
        UNROLLED for (int v = 0; v < MASK_VECTORS; v++) store_mask(&bit_masks[bit], v, parity[v]);
    }
    for (int v = 0; v < MASK_VECTORS; v++) {
        vi bits[8];
        UNROLLED for (int bit = 0; bit < 8; bit++) bits[bit] = load_mask(&bit_masks[bit], v);
        transpose_bits(bits);
        UNROLLED for (size_t i = 0; i < 8; i++)
            memcpy(leaves + i * RT_MASK_BYTES + (size_t)v * sizeof(vi), &bits[i], sizeof(vi));
    }
}

RT_INLINE void add_trees(const rt_tree_evaluator *evaluator, int64_t first_tree, int tree_count,
                         int64_t width, double *restrict sums)
{
    const rt_compiled_trees *compiled = evaluator->compiled;
    alignas(RT_MASK_BYTES) uint8_t leaves[TREE_UNROLL][RT_MASK_ROWS];
    const double *values[TREE_UNROLL];
    for (int t = 0; t < tree_count; t++) {
        values[t] = compiled->values + compiled->trees[first_tree + t].first_value;
        find_leaves(evaluator, first_tree + t, leaves[t]);
    }
    for (int64_t row = 0, row_count = evaluator->row_count; row < row_count; row++, sums += width) {
        const double *row_values[TREE_UNROLL];
        UNROLLED for (int t = 0; t < tree_count; t++) row_values[t] =
            values[t] + leaves[t][row] * width;
        int64_t k = 0;
        for (; k + DOUBLE_LANES <= width; k += DOUBLE_LANES) {
            vd sum = vd_load(sums + k);
            UNROLLED for (int t = 0; t < tree_count; t++) sum += vd_load(row_values[t] + k);
            vd_store(sums + k, sum);
        }
        for (; k < width; k++) {
            double sum = sums[k];
            UNROLLED for (int t = 0; t < tree_count; t++) sum += row_values[t][k];
            sums[prevent_vectorization((int32_t)k)] = sum;
        }
    }
}

RT_INLINE void add_tree_range(const rt_tree_evaluator *evaluator, int64_t tree, int64_t end_tree,
                              int64_t width, double *sums)
{
    for (; tree + TREE_UNROLL <= end_tree; tree += TREE_UNROLL)
        add_trees(evaluator, tree, TREE_UNROLL, width, sums);
    for (; tree < end_tree; tree++)
        add_trees(evaluator, tree, 1, width, sums);
}

static void add_values(const rt_tree_evaluator *evaluator, int64_t first_tree, int64_t end_tree,
                       double *sums)
{
    if (evaluator->compiled->width == 1)
        add_tree_range(evaluator, first_tree, end_tree, 1, sums);
    else
        add_tree_range(evaluator, first_tree, end_tree, evaluator->compiled->width, sums);
}

const rt_mask_kernels MASK_KERNELS = {evaluate_conditions, find_leaves, add_values};
