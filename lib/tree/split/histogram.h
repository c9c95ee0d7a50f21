/* The histogram splitter, which finds splits from integer sums over the bins of each feature. */
#ifndef RT_TREE_SPLIT_HISTOGRAM_H
#define RT_TREE_SPLIT_HISTOGRAM_H

#include "data/bins.h"
#include "math/random.h"

/* A quantized gradient in the high 32 bits and Hessian in the low 32 bits, so that one addition
 * sums both. Over the rows of a tree, the absolute values of each sum to less than 2^31. */
typedef uint64_t rt_gradient_pair;

static inline rt_gradient_pair rt_pack_gradient_pair(int32_t gradient, int32_t hessian)
{
    return (uint64_t)(uint32_t)gradient << 32 | (uint32_t)hessian;
}

static inline int32_t rt_get_pair_gradient(rt_gradient_pair pair)
{
    return (int32_t)(pair >> 32);
}

static inline int32_t rt_get_pair_hessian(rt_gradient_pair pair)
{
    return (int32_t)(uint32_t)pair;
}

/* A channel is one gradient per row. A split maximizes the sum of the gains of all channels. */
static constexpr int32_t RT_MAX_CHANNEL_COUNT = 4;

/* A leaf index is one byte. */
static constexpr int32_t RT_MAX_BIN_TREE_LEAVES = 256;

/* A split of bins. Split s of a tree divides the leaf `leaf`: the left child keeps that index, and
 * the right child is leaf s + 1. */
typedef struct rt_bin_split {
    int32_t feature;
    uint8_t leaf;
    uint8_t threshold; /* numeric: the bins above it go right */
    bool missing_right, is_categorical;
    /* Categorical: bin b goes right if bit b / 16 % 8 of byte b % 16 + 16 * (b / 128) is set. That
     * layout suits a byte shuffle. RT_RARE_LEVEL_BIN always goes left. */
    uint8_t right_bins[RT_MAX_BIN_COUNT / 8];
} rt_bin_split;

static inline bool rt_bin_goes_right(const rt_bin_split *split, uint8_t bin)
{
    if (split->is_categorical)
        return split->right_bins[bin % 16 + 16 * (bin / 128)] >> bin / 16 % 8 & 1;
    /* Subtracting 1 wraps RT_MISSING_BIN around to the largest value. */
    return (uint8_t)(bin - split->missing_right) > split->threshold - split->missing_right;
}

/* A feature that one tree may split on. */
typedef struct rt_candidate_feature {
    int32_t feature;
    int32_t histogram_offset; /* a multiple of RT_HISTOGRAM_ALIGNMENT */
    rt_coarse_bins coarse;
    float penalty;          /* subtracted from its gains, in units of the dispersion */
    float node_probability; /* that a node considers it */
} rt_candidate_feature;

static constexpr int32_t RT_HISTOGRAM_ALIGNMENT = 16;

/* The sparse features that one tree may split on, which are the last of its candidates. */
typedef struct rt_sparse_candidates {
    int32_t candidate_count;
    int64_t entry_count;
    int32_t *histogram_offsets;   /* by feature; -1 unless it is one of them */
    rt_gradient_pair *node_pairs; /* by row; 0 between uses */
} rt_sparse_candidates;

/* What the split searches of one tree share. Gains and Hessians are in quantized units. */
typedef struct rt_histogram_search {
    const rt_bins *bins;
    const rt_candidate_feature *candidates;
    int32_t candidate_count, channel_count;
    rt_sparse_candidates sparse;
    int64_t channel_size; /* a node's histogram has channel_count x channel_size pairs */
    const rt_gradient_pair *pairs[RT_MAX_CHANNEL_COUNT]; /* by row */
    float l2_penalty;
    float dispersion; /* the expected gain of one fixed split of pure noise, for each channel */
    float random_strength; /* the scale of the noise added to each feature's gain, in dispersions */
} rt_histogram_search;

/* The rows of a node and their sums. */
typedef struct rt_histogram_node {
    int32_t *rows;
    int64_t row_count;
    rt_gradient_pair *histogram; /* cumulative over the bins of each numeric feature */
    double min_child_share;      /* of the Hessian sum; at most 1/2 */
} rt_histogram_node;

typedef struct rt_histogram_candidate {
    float gain;          /* the decrease of twice the loss; 0 if the node has no admissible split */
    float adjusted_gain; /* with the penalties and the random term */
    int32_t index;       /* in rt_histogram_search.candidates */
    int32_t bin;         /* the last coarse bin, or group of levels, on the left */
    bool missing_right;
} rt_histogram_candidate;

/* Fills the zeroed histograms of the sparse candidates for one channel, without accumulating them.
 */
void rt_sum_sparse_features(const rt_histogram_search *search, const rt_histogram_node *node,
                            int32_t channel);

/* The splitter, compiled for one instruction set. All of them give the same results. */
typedef struct rt_histogram_splitter {
    /* Fills node->histogram from node->rows. */
    void (*build_histogram)(const rt_histogram_search *search, const rt_histogram_node *node);
    /* Subtracts `child` from `parent`, which becomes the histogram of the other child. */
    void (*subtract_histogram)(const rt_histogram_search *search, rt_gradient_pair *parent,
                               const rt_gradient_pair *child);
    rt_histogram_candidate (*find_split)(const rt_histogram_search *search,
                                         const rt_histogram_node *node, rt_random *random);
    /* Converts the result of find_split to a split of the full-resolution bins. */
    rt_bin_split (*resolve_split)(const rt_histogram_search *search, const rt_histogram_node *node,
                                  rt_histogram_candidate candidate, rt_random *random);
    /* Moves the node's left rows before its right rows, keeping their order, and returns the left
     * count. row_bins are those of the split's feature, and `scratch` has capacity for the node's
     * rows. */
    int64_t (*partition_rows)(const uint8_t *row_bins, const rt_bin_split *split,
                              const rt_histogram_node *node, int32_t *scratch);
    /* Sets leaves[row] for every row of `bins`. `leaves` has RT_BIN_PADDING more bytes. */
    void (*find_leaves)(const rt_bins *bins, const rt_bin_split *splits, int32_t split_count,
                        uint8_t *leaves);
} rt_histogram_splitter;

extern const rt_histogram_splitter rt_histogram_splitter_portable, rt_histogram_splitter_avx2,
    rt_histogram_splitter_avx512, rt_histogram_splitter_neon;

#endif
