#include "tree/histogram_builder.h"

#include <string.h>

#include "data/sparse_bins.h"
#include "simd/simd.h"

/* The sum of the absolute quantized gradients, and that of the Hessians. With the rounding errors
 * of RT_MAX_ROWS rows, it still fits in 31 bits. */
static constexpr double QUANTIZED_TOTAL = 1 << 30;

typedef struct open_leaf {
    rt_histogram_node node;
    rt_histogram_candidate candidate; /* with a gain of 0 if the leaf is final */
    int32_t depth;
} open_leaf;

struct rt_histogram_builder {
    const rt_histogram_splitter *splitter;
    rt_histogram_search search;
    rt_candidate_feature *candidates;
    rt_gradient_pair *pairs;      /* channel_count x the row count of the bins */
    rt_gradient_pair *histograms; /* one for each leaf */
    int32_t *rows, *scratch;
    uint8_t *row_leaves;
    uint8_t *expanded_bins; /* by row, for the sparse feature of a split */
    open_leaf leaves[RT_MAX_BIN_TREE_LEAVES];
    float priorities[RT_MAX_BIN_TREE_LEAVES]; /* -INFINITY for a final leaf */
    rt_bin_split splits[RT_MAX_BIN_TREE_LEAVES];
};

static int32_t get_histogram_size(int32_t bin_count)
{
    return (bin_count + RT_HISTOGRAM_ALIGNMENT - 1) / RT_HISTOGRAM_ALIGNMENT *
           RT_HISTOGRAM_ALIGNMENT;
}

static rt_sparse_candidates create_sparse_candidates(const rt_bins *bins, rt_arena *arena)
{
    rt_sparse_candidates sparse = {.histogram_offsets = RT_NEW(arena, int32_t, bins->feature_count),
                                   .node_pairs =
                                       RT_NEW_ZERO(arena, rt_gradient_pair, bins->row_count)};
    for (int64_t j = 0; sparse.histogram_offsets && j < bins->feature_count; j++)
        sparse.histogram_offsets[j] = -1;
    return sparse;
}

rt_histogram_builder *rt_histogram_builder_create(const rt_bins *bins, int64_t row_capacity,
                                                  int32_t channel_count, int32_t max_leaves,
                                                  int32_t max_candidate_count, rt_arena *arena)
{
    rt_histogram_builder *builder = RT_NEW_ZERO(arena, rt_histogram_builder, 1);
    if (!builder)
        return nullptr;
    int64_t total_size = 0, max_size = 0;
    for (int64_t j = 0; j < bins->feature_count; j++) {
        const rt_binned_feature *feature = &bins->features[j];
        /* The last variant has the largest offset, and so the most bins. */
        int64_t size = get_histogram_size(feature->variants[feature->variant_count - 1].bin_count);
        total_size += size;
        max_size = rt_max(max_size, size);
    }
    /* The features that are not candidates take at least RT_HISTOGRAM_ALIGNMENT each. */
    total_size -= RT_HISTOGRAM_ALIGNMENT * rt_max(bins->feature_count - max_candidate_count, 0);
    int64_t histogram_capacity = channel_count * rt_min(total_size, max_size * max_candidate_count);
    builder->splitter = RT_SIMD_DISPATCH(rt_histogram_splitter);
    builder->candidates = RT_NEW(arena, rt_candidate_feature, max_candidate_count);
    builder->pairs = RT_NEW(arena, rt_gradient_pair, channel_count * bins->row_count);
    builder->histograms = RT_NEW(arena, rt_gradient_pair, max_leaves * histogram_capacity);
    builder->rows = RT_NEW(arena, int32_t, row_capacity);
    builder->scratch = RT_NEW(arena, int32_t, row_capacity + 1);
    builder->row_leaves = RT_NEW_ZERO(arena, uint8_t, bins->row_count + RT_BIN_PADDING);
    rt_sparse_candidates sparse = {};
    if (bins->sparse_rows.offsets) {
        sparse = create_sparse_candidates(bins, arena);
        builder->expanded_bins = RT_NEW(arena, uint8_t, bins->row_count);
    }
    if (arena->failed)
        return nullptr;
    builder->search = (rt_histogram_search){.bins = bins,
                                            .sparse = sparse,
                                            .candidates = builder->candidates,
                                            .channel_count = channel_count};
    for (int32_t channel = 0; channel < channel_count; channel++)
        builder->search.pairs[channel] = builder->pairs + channel * bins->row_count;
    return builder;
}

void rt_histogram_builder_add_feature(rt_histogram_builder *builder, int32_t feature,
                                      double penalty, double node_probability, rt_random *random)
{
    rt_histogram_search *search = &builder->search;
    const rt_binned_feature *binned = &search->bins->features[feature];
    rt_coarse_bins coarse = binned->variants[rt_random_below(random, binned->variant_count)];
    int32_t end = search->candidate_count++, index = end;
    if (rt_is_sparse_feature(binned)) {
        search->sparse.candidate_count++;
        search->sparse.entry_count += binned->sparse.count;
        search->sparse.histogram_offsets[feature] = (int32_t)search->channel_size;
    } else if (search->sparse.candidate_count > 0) {
        index -= search->sparse.candidate_count;
        builder->candidates[end] = builder->candidates[index];
    }
    builder->candidates[index] = (rt_candidate_feature){
        feature, (int32_t)search->channel_size, coarse, (float)penalty, (float)node_probability};
    search->channel_size += get_histogram_size(coarse.bin_count);
}

/* The sums over all channels that set the quantization scales. */
typedef struct gradient_totals {
    double magnitude, square, hessian;
} gradient_totals;

/* Sums in a fixed number of lanes, so that vectorization does not change the result. */
static gradient_totals sum_gradients(const float *gradients, const float *hessians, int64_t count)
{
    constexpr int lane_count = 8;
    constexpr int block_size = 1024;
    gradient_totals totals = {};
    int64_t i = 0;
    while (i + lane_count <= count) {
        float magnitudes[lane_count] = {}, squares[lane_count] = {}, hessian_sums[lane_count] = {};
        for (int64_t end = rt_min(i + block_size, count); i + lane_count <= end; i += lane_count)
#pragma GCC unroll 1
            for (int lane = 0; lane < lane_count; lane++) {
                magnitudes[lane] += fabsf(gradients[i + lane]);
                squares[lane] += gradients[i + lane] * gradients[i + lane];
                hessian_sums[lane] += hessians[i + lane];
            }
        for (int lane = 0; lane < lane_count; lane++) {
            totals.magnitude += magnitudes[lane];
            totals.square += squares[lane];
            totals.hessian += hessian_sums[lane];
        }
    }
    for (; i < count; i++) {
        totals.magnitude += fabsf(gradients[i]);
        totals.square += gradients[i] * gradients[i];
        totals.hessian += hessians[i];
    }
    return totals;
}

/* Fills the pairs and the scales of the search. Returns false if there is nothing to fit. */
static bool quantize_gradients(rt_histogram_builder *builder, rt_tree_gradients input,
                               double l2_penalty)
{
    rt_histogram_search *search = &builder->search;
    int64_t channel_count = search->channel_count, count = input.row_count * channel_count;
    gradient_totals totals = sum_gradients(input.gradients, input.hessians, count);
    if (!(totals.magnitude > 1e-25 && totals.hessian > 1e-25 && isfinite(totals.square)))
        return false;
    float gradient_scale = (float)(QUANTIZED_TOTAL / totals.magnitude);
    float hessian_scale = (float)(QUANTIZED_TOTAL / totals.hessian);
    for (int64_t channel = 0; channel < channel_count; channel++) {
        rt_gradient_pair *pairs = builder->pairs + channel * search->bins->row_count;
        for (int64_t i = 0; i < input.row_count; i++) {
            int64_t cell = i * channel_count + channel;
            /* Every row has a positive Hessian, so only an empty bin has the sum 0. */
            pairs[input.rows[i]] =
                rt_pack_gradient_pair((int32_t)(input.gradients[cell] * gradient_scale),
                                      (int32_t)(input.hessians[cell] * hessian_scale) + 1);
        }
    }
    search->l2_penalty = (float)(fmax(l2_penalty, 1e-3) * QUANTIZED_TOTAL / (double)count);
    search->dispersion = (float)(totals.square * gradient_scale * gradient_scale / QUANTIZED_TOTAL);
    return true;
}

static bool can_split(const rt_histogram_tree_params *params, const open_leaf *leaf)
{
    return leaf->depth < params->max_depth &&
           leaf->node.row_count >= rt_max(params->min_split, 2 * params->min_leaf);
}

/* The search sees Hessian sums and no row counts, so it treats min_leaf as a share of the node's
 * Hessian sum. split_leaf checks the exact counts. */
static void evaluate_leaf(rt_histogram_builder *builder, const rt_histogram_tree_params *params,
                          int32_t index, rt_random *random)
{
    open_leaf *leaf = &builder->leaves[index];
    if (!can_split(params, leaf))
        return;
    double min_rows = (double)params->min_leaf * (params->row_arms ? 3 : 1) - 0.5;
    double share = params->min_leaf > 1 ? min_rows / (double)leaf->node.row_count : 0;
    share = share > params->min_child_fraction ? share : params->min_child_fraction;
    leaf->node.min_child_share = share < 0.5 ? share : 0.5;
    leaf->candidate = builder->splitter->find_split(&builder->search, &leaf->node, random);
    if (leaf->candidate.gain > 0)
        builder->priorities[index] = leaf->candidate.adjusted_gain;
}

static bool has_min_leaf_rows(const rt_histogram_tree_params *params, const rt_histogram_node *node)
{
    if (!params->row_arms)
        return node->row_count >= params->min_leaf;
    int64_t treated_count = 0;
    for (int64_t i = 0; i < node->row_count; i++)
        treated_count += params->row_arms[node->rows[i]];
    return rt_min(treated_count, node->row_count - treated_count) >= params->min_leaf;
}

/* Returns the bin of every row. The result is valid until the next call. */
static const uint8_t *get_row_bins(const rt_histogram_builder *builder, int32_t index)
{
    const rt_bins *bins = builder->search.bins;
    if (!rt_is_sparse_feature(&bins->features[index]))
        return bins->features[index].row_bins;
    (void)rt_expand_sparse_bins(&bins->features[index], 0, bins->row_count, 0,
                                builder->expanded_bins);
    return builder->expanded_bins;
}

/* Applies the best split of leaf `index` as split number split_count, unless a child would be too
 * small. Only the smaller child's histogram is built from its rows. */
static bool split_leaf(rt_histogram_builder *builder, const rt_histogram_tree_params *params,
                       int32_t index, int32_t split_count, rt_random *random)
{
    const rt_histogram_search *search = &builder->search;
    open_leaf *left = &builder->leaves[index], *right = &builder->leaves[split_count + 1];
    rt_bin_split *split = &builder->splits[split_count];
    *split = builder->splitter->resolve_split(search, &left->node, left->candidate, random);
    split->leaf = (uint8_t)index;
    int64_t left_count = builder->splitter->partition_rows(get_row_bins(builder, split->feature),
                                                           split, &left->node, builder->scratch);
    left->depth++;
    *right = *left;
    left->node.row_count = left_count;
    right->node.rows += left_count;
    right->node.row_count -= left_count;
    builder->priorities[index] = builder->priorities[split_count + 1] = -INFINITY;
    if (!has_min_leaf_rows(params, &left->node) || !has_min_leaf_rows(params, &right->node))
        return false;
    if (split_count + 2 == params->max_leaves ||
        !(can_split(params, left) || can_split(params, right)))
        return true;

    rt_histogram_node *smaller = left_count < right->node.row_count ? &left->node : &right->node;
    rt_gradient_pair *parent_histogram = smaller->histogram;
    smaller->histogram =
        builder->histograms + (split_count + 1) * search->channel_size * search->channel_count;
    builder->splitter->build_histogram(search, smaller);
    builder->splitter->subtract_histogram(search, parent_histogram, smaller->histogram);
    evaluate_leaf(builder, params, index, random);
    evaluate_leaf(builder, params, split_count + 1, random);
    return true;
}

static int32_t grow_tree(rt_histogram_builder *builder, const rt_histogram_tree_params *params,
                         rt_tree_gradients gradients, rt_random *random)
{
    memcpy(builder->rows, gradients.rows, (size_t)gradients.row_count * sizeof *builder->rows);
    builder->leaves[0] = (open_leaf){.node = {.rows = builder->rows,
                                              .row_count = gradients.row_count,
                                              .histogram = builder->histograms}};
    builder->priorities[0] = -INFINITY;
    builder->search.random_strength = (float)params->random_strength;
    builder->splitter->build_histogram(&builder->search, &builder->leaves[0].node);
    evaluate_leaf(builder, params, 0, random);
    int32_t split_count = 0;
    while (split_count + 1 < params->max_leaves) {
        int32_t best = -1;
        float best_priority = -INFINITY;
        for (int32_t index = 0; index <= split_count; index++)
            if (builder->priorities[index] > best_priority)
                best_priority = builder->priorities[best = index];
        if (best < 0)
            break;
        split_count += split_leaf(builder, params, best, split_count, random);
    }
    return split_count;
}

rt_bin_tree rt_build_histogram_tree(rt_histogram_builder *builder,
                                    const rt_histogram_tree_params *params,
                                    rt_tree_gradients gradients, rt_random *random)
{
    rt_histogram_search *search = &builder->search;
    int32_t split_count = 0;
    if (search->candidate_count > 0 && quantize_gradients(builder, gradients, params->l2_penalty))
        split_count = grow_tree(builder, params, gradients, random);
    for (; search->sparse.candidate_count > 0; search->sparse.candidate_count--)
        search->sparse.histogram_offsets[builder->candidates[--search->candidate_count].feature] =
            -1;
    search->sparse.entry_count = 0;
    search->candidate_count = 0;
    search->channel_size = 0;
    return rt_apply_bin_splits(builder, builder->splits, split_count);
}

rt_bin_tree rt_apply_bin_splits(rt_histogram_builder *builder, const rt_bin_split *splits,
                                int32_t split_count)
{
    builder->splitter->find_leaves(builder->search.bins, splits, split_count, builder->row_leaves);
    return (rt_bin_tree){splits, split_count, builder->row_leaves};
}

/* ---- Conversion to an ordinary tree ---------------------------------------------------------- */

typedef struct tree_conversion {
    const rt_bins *bins;
    rt_bin_tree tree;
    int32_t children[RT_MAX_BIN_TREE_LEAVES][2]; /* by split: a split, or ~leaf */
    rt_tree_structure structure;
    int32_t leaf_count, *new_leaves;
} tree_conversion;

/* Appends the levels that a categorical split sends right to `levels`, unless that is nullptr, and
 * returns their count. */
static int32_t list_right_levels(const rt_bins *bins, const rt_bin_split *split, int32_t *levels)
{
    const rt_binned_feature *feature = &bins->features[split->feature];
    int32_t count = 0;
    for (int32_t bin = RT_RARE_LEVEL_BIN + 1; split->is_categorical && bin < feature->bin_count;
         bin++)
        if (rt_bin_goes_right(split, (uint8_t)bin)) {
            if (levels)
                levels[count] = feature->bin_levels[bin];
            count++;
        }
    return count;
}

/* Appends a subtree in preorder, and returns its value for rt_split.child. The recursion is at most
 * RT_MAX_BIN_TREE_LEAVES deep. */
// NOLINTNEXTLINE(misc-no-recursion)
static int32_t convert_subtree(tree_conversion *conversion, int32_t child)
{
    if (child < 0) {
        conversion->new_leaves[~child] = conversion->leaf_count;
        return ~conversion->leaf_count++;
    }
    rt_tree_structure *structure = &conversion->structure;
    const rt_bin_split *source = &conversion->tree.splits[child];
    int32_t index = structure->split_count++;
    rt_split *split = &structure->splits[index];
    *split = (rt_split){.feature = source->feature,
                        .missing_right = source->missing_right,
                        .categorical = source->is_categorical};
    if (source->is_categorical) {
        split->levels.first = structure->level_count;
        split->levels.count =
            list_right_levels(conversion->bins, source, structure->levels + structure->level_count);
        structure->level_count += split->levels.count;
    } else {
        split->threshold =
            conversion->bins->features[source->feature].upper_edges[source->threshold];
    }
    for (int side = 0; side < 2; side++)
        split->child[side] = convert_subtree(conversion, conversion->children[child][side]);
    return index;
}

rt_tree_structure rt_convert_bin_tree(const rt_bins *bins, rt_bin_tree tree, rt_arena *arena,
                                      int32_t *new_leaves)
{
    tree_conversion conversion;
    conversion.bins = bins;
    conversion.tree = tree;
    conversion.leaf_count = 0;
    conversion.new_leaves = new_leaves;
    /* Undoing the splits from last to first, subtrees[leaf] is what that leaf later became. */
    int32_t subtrees[RT_MAX_BIN_TREE_LEAVES], level_count = 0;
    if (tree.split_count < 0 || tree.split_count >= RT_MAX_BIN_TREE_LEAVES)
        __builtin_unreachable();
    for (int32_t leaf = 0; leaf <= tree.split_count; leaf++)
        subtrees[leaf] = ~leaf;
    for (int32_t s = tree.split_count - 1; s >= 0; s--) {
        conversion.children[s][0] = subtrees[tree.splits[s].leaf];
        conversion.children[s][1] = subtrees[s + 1];
        subtrees[tree.splits[s].leaf] = s;
        level_count += list_right_levels(bins, &tree.splits[s], nullptr);
    }
    conversion.structure = (rt_tree_structure){.splits = RT_NEW(arena, rt_split, tree.split_count),
                                               .levels = RT_NEW(arena, int32_t, level_count)};
    if (!arena->failed)
        convert_subtree(&conversion, subtrees[0]);
    return conversion.structure;
}
