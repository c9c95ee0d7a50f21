/* The histogram splitter. Include it after a header of lib/simd, with HISTOGRAM_SPLITTER defined as
 * the name of the table. */
#include <math.h>

#include "data/sparse_bins.h"
#include "simd/bytes.h"
#include "tree/split/histogram.h"

static_assert(RT_HISTOGRAM_ALIGNMENT % LANES == 0 && RT_BIN_PADDING >= sizeof(vb));

/* The levels of a categorical feature are ordered by sorting them into this many groups. */
static constexpr int32_t LEVEL_GROUP_COUNT = 16;
/* A coarse threshold is refined if its gain exceeds this many dispersions. The exact position of a
 * weaker split is noise. */
static constexpr float MIN_GAIN_TO_REFINE = 30;
/* In dispersions. Ordering L levels of pure noise gains about 2 L / pi. Half of that is charged,
 * because other rows estimate the values. */
static constexpr float PENALTY_PER_LEVEL = 0.3F;
/* With this many levels, noise gains no more than on a numeric feature. */
static constexpr int32_t UNPENALIZED_LEVEL_COUNT = 4;

/* ---- Histograms ------------------------------------------------------------------------------ */

/* Adds the rows to the histograms of `width` features, which share the loads of the row. */
RT_INLINE void accumulate_features(const rt_candidate_feature *candidates, int width,
                                   const int32_t *rows, int64_t row_count,
                                   const rt_gradient_pair *pairs, rt_gradient_pair *histogram)
{
    const uint8_t *row_bins[4];
    rt_gradient_pair *sums[4];
    for (int j = 0; j < width; j++) {
        row_bins[j] = candidates[j].coarse.row_bins;
        sums[j] = histogram + candidates[j].histogram_offset;
    }
    for (int64_t i = 0; i < row_count; i++) {
        int64_t row = rows[i];
        rt_gradient_pair pair = pairs[row];
        uint8_t bins[4];
        UNROLLED for (int j = 0; j < width; j++) bins[j] = row_bins[j][row];
        UNROLLED for (int j = 0; j < width; j++) sums[j][bins[j]] += pair;
    }
}

/* Replaces sums by cumulative sums, up to the next multiple of RT_HISTOGRAM_ALIGNMENT. */
RT_INLINE void accumulate_bins(rt_gradient_pair *sums, int32_t bin_count)
{
    rt_gradient_pair total = 0;
    for (int32_t first = 0; first < bin_count; first += RT_HISTOGRAM_ALIGNMENT)
        UNROLLED for (int32_t i = 0; i < RT_HISTOGRAM_ALIGNMENT; i++) sums[first + i] = total +=
            sums[first + i];
}

static void build_histogram(const rt_histogram_search *search, const rt_histogram_node *node)
{
    memset(node->histogram, 0,
           (size_t)(search->channel_count * search->channel_size) * sizeof *node->histogram);
    const rt_candidate_feature *candidates = search->candidates;
    for (int32_t channel = 0; channel < search->channel_count; channel++) {
        rt_gradient_pair *histogram = node->histogram + channel * search->channel_size;
        const rt_gradient_pair *pairs = search->pairs[channel];
        int32_t count = search->candidate_count - search->sparse.candidate_count, j = 0;
        for (; j + 4 <= count; j += 4)
            accumulate_features(candidates + j, 4, node->rows, node->row_count, pairs, histogram);
        if (count - j == 3)
            accumulate_features(candidates + j, 3, node->rows, node->row_count, pairs, histogram);
        else if (count - j == 2)
            accumulate_features(candidates + j, 2, node->rows, node->row_count, pairs, histogram);
        else if (count - j == 1)
            accumulate_features(candidates + j, 1, node->rows, node->row_count, pairs, histogram);
        if (search->sparse.candidate_count > 0)
            rt_sum_sparse_features(search, node, channel);
        for (j = 0; j < search->candidate_count; j++)
            if (search->bins->features[candidates[j].feature].level_count == 0)
                accumulate_bins(histogram + candidates[j].histogram_offset,
                                candidates[j].coarse.bin_count);
    }
}

static void subtract_histogram(const rt_histogram_search *search, rt_gradient_pair *restrict parent,
                               const rt_gradient_pair *restrict child)
{
    for (int64_t i = 0, count = search->channel_count * search->channel_size; i < count; i++)
        parent[i] -= child[i];
}

/* ---- Scanning the thresholds ----------------------------------------------------------------- */

/* The constants of one node's scans. */
typedef struct node_totals {
    int32_t channel_count, min_child_hessian;
    float l2_penalty;
    int32_t hessians[RT_MAX_CHANNEL_COUNT];
    float means[RT_MAX_CHANNEL_COUNT]; /* gradient sum / Hessian sum */
} node_totals;

/* One feature's sums. Those of channel c start at sums + c * stride. */
typedef struct feature_sums {
    const rt_gradient_pair *sums;
    int64_t stride;
    int32_t bin_count;
} feature_sums;

static feature_sums get_feature_sums(const rt_histogram_search *search,
                                     const rt_histogram_node *node, int32_t index)
{
    const rt_candidate_feature *candidate = &search->candidates[index];
    return (feature_sums){node->histogram + candidate->histogram_offset, search->channel_size,
                          candidate->coarse.bin_count};
}

static node_totals compute_node_totals(const rt_histogram_search *search,
                                       const rt_histogram_node *node)
{
    node_totals totals = {.channel_count = search->channel_count, .l2_penalty = search->l2_penalty};
    feature_sums first = get_feature_sums(search, node, 0);
    bool is_cumulative = search->bins->features[search->candidates[0].feature].level_count == 0;
    for (int32_t channel = 0; channel < search->channel_count; channel++) {
        rt_gradient_pair total = 0;
        for (int32_t bin = is_cumulative ? first.bin_count - 1 : 0; bin < first.bin_count; bin++)
            total += first.sums[channel * first.stride + bin];
        totals.hessians[channel] = rt_get_pair_hessian(total);
        totals.means[channel] =
            (float)rt_get_pair_gradient(total) / (float)rt_max(totals.hessians[channel], 1);
    }
    totals.min_child_hessian =
        (int32_t)rt_max((int64_t)(node->min_child_share * totals.hessians[0]), 1);
    return totals;
}

/* A scan key is a nonnegative float gain whose low 8 bits are replaced by the bin, so that one
 * integer maximum finds both. */
static float get_key_gain(int32_t key)
{
    float gain = 0;
    key &= ~0xff;
    memcpy(&gain, &key, sizeof gain);
    return gain;
}

/* Returns the scan key of the best threshold of cumulative sums. With missing_right, the sums of
 * RT_MISSING_BIN move from the left to the right. The gain of a channel is
 * (G_left - H_left G / H)^2 (1 / (H_left + l2_penalty) + 1 / (H_right + l2_penalty)). */
RT_INLINE int32_t scan_channels(const node_totals *totals, feature_sums feature, bool missing_right,
                                int32_t channel_count)
{
    vi best = {}, bins = v_iota(), min_hessian = v_broadcast(totals->min_child_hessian - 1);
    for (int32_t first = 0; first < feature.bin_count; first += LANES, bins += LANES) {
        vf gain = {};
        vi smaller_hessian = {};
        for (int32_t channel = 0; channel < channel_count; channel++) {
            const rt_gradient_pair *sums = feature.sums + channel * feature.stride;
            vi left_hessian, left_gradient;
            v_load_halves(sums + first, &left_hessian, &left_gradient);
            if (missing_right) {
                left_hessian -= v_broadcast(rt_get_pair_hessian(sums[RT_MISSING_BIN]));
                left_gradient -= v_broadcast(rt_get_pair_gradient(sums[RT_MISSING_BIN]));
            }
            vi right_hessian = v_broadcast(totals->hessians[channel]) - left_hessian;
            vf left = v_to_float(left_hessian), right = v_to_float(right_hessian);
            vf excess = v_to_float(left_gradient) - left * totals->means[channel];
            float numerator = (float)totals->hessians[channel] + 2 * totals->l2_penalty;
            gain += excess * excess * numerator /
                    ((left + totals->l2_penalty) * (right + totals->l2_penalty));
            if (channel == 0)
                smaller_hessian = v_min(left_hessian, right_hessian);
        }
        vi key = ((vi)gain & ~0xffU) | bins;
        best = v_max(best, v_select(m_greater(smaller_hessian, min_hessian), key, (vi){}));
    }
    return v_reduce_max(best);
}

RT_INLINE int32_t scan_thresholds(const node_totals *totals, feature_sums feature,
                                  bool missing_right)
{
    return totals->channel_count == 1
               ? scan_channels(totals, feature, missing_right, 1)
               : scan_channels(totals, feature, missing_right, totals->channel_count);
}

/* Tries the missing values on both sides. */
RT_INLINE rt_histogram_candidate scan_numeric_feature(const node_totals *totals,
                                                      feature_sums feature)
{
    int32_t key = scan_thresholds(totals, feature, false);
    int32_t right_key = feature.sums[RT_MISSING_BIN] ? scan_thresholds(totals, feature, true) : 0;
    bool missing_right = right_key > key;
    key = missing_right ? right_key : key;
    return (rt_histogram_candidate){
        .gain = get_key_gain(key), .bin = key & 0xff, .missing_right = missing_right};
}

/* ---- Categorical features -------------------------------------------------------------------- */

/* The levels of a node, grouped by the shrunk mean gradient of channel 0. */
typedef struct level_groups {
    int32_t nonempty_bin_count;
    uint8_t bin_groups[RT_MAX_BIN_COUNT];
    rt_gradient_pair sums[RT_MAX_CHANNEL_COUNT][LEVEL_GROUP_COUNT]; /* cumulative */
} level_groups;

static void group_levels(const node_totals *totals, feature_sums feature, level_groups *groups)
{
    float means[RT_MAX_BIN_COUNT];
    vi magnitudes = {}, nonempty_counts = {};
    for (int32_t first = 0; first < feature.bin_count; first += LANES) {
        vi hessians, gradients;
        v_load_halves(feature.sums + first, &hessians, &gradients);
        vf mean = (v_to_float(gradients) - v_to_float(hessians) * totals->means[0]) /
                  (v_to_float(hessians) + totals->l2_penalty);
        memcpy(means + first, &mean, sizeof mean);
        magnitudes = v_max(magnitudes, (vi)mean & 0x7fffffffU);
        nonempty_counts += v_min(hessians, v_broadcast(1));
    }
    groups->nonempty_bin_count = (int32_t)v_prefix_sum(nonempty_counts)[LANES - 1];
    float max_magnitude = get_key_gain(v_reduce_max(magnitudes));
    float scale = max_magnitude > 1e-30F ? (LEVEL_GROUP_COUNT - 1) / (2 * max_magnitude) : 0;
    for (int32_t bin = 0; bin < feature.bin_count; bin++)
        groups->bin_groups[bin] = (uint8_t)(int32_t)(means[bin] * scale + LEVEL_GROUP_COUNT / 2.0F);
    for (int32_t channel = 0; channel < totals->channel_count; channel++) {
        rt_gradient_pair *sums = groups->sums[channel];
        memset(sums, 0, sizeof groups->sums[0]);
        for (int32_t bin = 0; bin < feature.bin_count; bin++)
            sums[groups->bin_groups[bin]] += feature.sums[channel * feature.stride + bin];
        accumulate_bins(sums, LEVEL_GROUP_COUNT);
    }
}

/* Sets adjusted_gain to minus the penalty for the number of levels. */
static rt_histogram_candidate scan_categorical_feature(const node_totals *totals,
                                                       feature_sums feature, float dispersion)
{
    level_groups groups;
    group_levels(totals, feature, &groups);
    int32_t key = scan_thresholds(
        totals, (feature_sums){groups.sums[0], LEVEL_GROUP_COUNT, LEVEL_GROUP_COUNT}, false);
    float penalty =
        PENALTY_PER_LEVEL * (float)rt_max(groups.nonempty_bin_count - UNPENALIZED_LEVEL_COUNT, 0);
    return (rt_histogram_candidate){
        .gain = get_key_gain(key), .adjusted_gain = -penalty * dispersion, .bin = key & 0xff};
}

/* The rare levels go left, and so do the levels that the node does not have. Unless the node has
 * rare levels, the left child is the larger one. */
static void resolve_categorical_split(const node_totals *totals, feature_sums feature,
                                      int32_t last_group, rt_bin_split *split)
{
    level_groups groups;
    group_levels(totals, feature, &groups);
    bool is_swapped =
        feature.sums[RT_RARE_LEVEL_BIN]
            ? groups.bin_groups[RT_RARE_LEVEL_BIN] > last_group
            : rt_get_pair_hessian(groups.sums[0][last_group]) < totals->hessians[0] / 2;
    for (int32_t bin = 0; bin < feature.bin_count; bin++) {
        bool goes_right = feature.sums[bin] && (groups.bin_groups[bin] > last_group) != is_swapped;
        split->right_bins[bin % 16 + 16 * (bin / 128)] |= (uint8_t)(goes_right << bin / 16 % 8);
    }
    split->is_categorical = true;
    split->missing_right = rt_bin_goes_right(split, RT_MISSING_BIN);
}

/* ---- Choosing a split ------------------------------------------------------------------------ */

static rt_histogram_candidate find_split(const rt_histogram_search *search,
                                         const rt_histogram_node *node, rt_random *random)
{
    node_totals totals = compute_node_totals(search, node);
    rt_histogram_candidate best = {.adjusted_gain = -INFINITY};
    /* One feature is always considered, so that no node is left without any. */
    int32_t forced_index = rt_random_below(random, search->candidate_count);
    for (int32_t index = 0; index < search->candidate_count; index++) {
        const rt_candidate_feature *feature = &search->candidates[index];
        if (feature->node_probability < 1 && index != forced_index &&
            rt_random_uniform(random) >= feature->node_probability)
            continue;
        feature_sums sums = get_feature_sums(search, node, index);
        rt_histogram_candidate candidate =
            search->bins->features[feature->feature].level_count > 0
                ? scan_categorical_feature(&totals, sums, search->dispersion)
                : scan_numeric_feature(&totals, sums);
        float noise = search->random_strength * ((float)rt_random_uniform(random) - 0.5F);
        candidate.adjusted_gain += candidate.gain + (noise - feature->penalty) * search->dispersion;
        candidate.index = index;
        if (candidate.gain > 0 && candidate.adjusted_gain > best.adjusted_gain)
            best = candidate;
    }
    return best;
}

/* Empty bins make several thresholds equivalent on the node's rows. Returns one of them at random,
 * so that an average over trees interpolates across the gap. `bin` is the last of them. */
static int32_t draw_equivalent_bin(const rt_gradient_pair *sums, int32_t bin, rt_random *random)
{
    int32_t first = bin;
    while (first > 1 && sums[first - 1] == sums[bin])
        first--;
    return first + rt_random_below(random, bin - first + 1);
}

static void resolve_numeric_split(const rt_histogram_search *search, const rt_histogram_node *node,
                                  const node_totals *totals, rt_histogram_candidate candidate,
                                  rt_random *random, rt_bin_split *split)
{
    const rt_binned_feature *feature = &search->bins->features[split->feature];
    rt_coarse_bins coarse = search->candidates[candidate.index].coarse;
    feature_sums sums = get_feature_sums(search, node, candidate.index);
    rt_gradient_pair fine_histogram[RT_MAX_CHANNEL_COUNT * RT_MAX_BIN_COUNT];
    if (coarse.stride > 1 && candidate.gain > MIN_GAIN_TO_REFINE * search->dispersion) {
        coarse = (rt_coarse_bins){feature->bin_count, 1, 0, feature->row_bins};
        rt_histogram_search fine_search = *search;
        fine_search.candidates =
            &(rt_candidate_feature){.feature = split->feature, .coarse = coarse};
        fine_search.candidate_count = 1;
        fine_search.sparse.candidate_count = 0;
        fine_search.channel_size = RT_MAX_BIN_COUNT;
        rt_histogram_node fine_node = *node;
        fine_node.histogram = fine_histogram;
        build_histogram(&fine_search, &fine_node);
        sums = get_feature_sums(&fine_search, &fine_node, 0);
        candidate = scan_numeric_feature(totals, sums);
    }
    rt_gradient_pair left = sums.sums[candidate.bin], missing = sums.sums[RT_MISSING_BIN];
    int32_t last_bin = feature->bin_count - 1;
    if (missing && left == (candidate.missing_right ? sums.sums[sums.bin_count - 1] : missing)) {
        /* The split separates the present values from the missing ones. */
        split->threshold = (uint8_t)last_bin;
        split->missing_right = true;
        return;
    }
    int32_t bin = draw_equivalent_bin(sums.sums, candidate.bin, random);
    split->threshold = (uint8_t)rt_min(bin * coarse.stride - coarse.offset, last_bin);
    /* Missing values that the node does not have go to its larger child. */
    split->missing_right =
        missing ? candidate.missing_right : rt_get_pair_hessian(left) < totals->hessians[0] / 2;
}

static rt_bin_split resolve_split(const rt_histogram_search *search, const rt_histogram_node *node,
                                  rt_histogram_candidate candidate, rt_random *random)
{
    node_totals totals = compute_node_totals(search, node);
    rt_bin_split split = {.feature = search->candidates[candidate.index].feature};
    if (search->bins->features[split.feature].level_count > 0)
        resolve_categorical_split(&totals, get_feature_sums(search, node, candidate.index),
                                  candidate.bin, &split);
    else
        resolve_numeric_split(search, node, &totals, candidate, random, &split);
    return split;
}

/* ---- Applying splits ------------------------------------------------------------------------- */

/* rt_bin_goes_right for a vector of bins. Returns all ones in the lanes that go right. */
RT_INLINE vb test_bins(const rt_bin_split *split, vb bins)
{
    static constexpr uint8_t bit_masks[16] = {1, 2, 4, 8, 16, 32, 64, 128,
                                              1, 2, 4, 8, 16, 32, 64, 128};
    if (!split->is_categorical) {
        /* Adding 128 makes the comparison a signed one, which every instruction set has. */
        uint8_t shift = (uint8_t)(128 - split->missing_right);
        return (vb)((vsb)(bins + shift) > (int8_t)(uint8_t)(split->threshold + shift));
    }
    vb is_high = (vb)((vsb)bins < 0), mask = v_lookup_bytes(bit_masks, bins >> 4);
    vb flags = (v_lookup_bytes(split->right_bins, bins & 15) & ~is_high) |
               (v_lookup_bytes(split->right_bins + 16, bins & 15) & is_high);
    return (vb)((flags & mask) == mask);
}

static int64_t partition_rows(const uint8_t *row_bins, const rt_bin_split *split,
                              const rt_histogram_node *node, int32_t *restrict scratch)
{
    int32_t *rows = node->rows;
    int64_t row_count = node->row_count, right_count = 0;
    uint8_t sides[RT_MAX_BIN_COUNT];
    for (int32_t first = 0; first < RT_MAX_BIN_COUNT; first += (int32_t)sizeof(vb)) {
        vb side = test_bins(split, v_byte_iota() + (uint8_t)first) & 1;
        memcpy(sides + first, &side, sizeof side);
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < row_count; i++) {
        int32_t row = rows[i];
        int64_t side = sides[row_bins[row]];
        rows[i - right_count] = row;
        scratch[right_count] = row;
        right_count += side;
    }
    int64_t left_count = row_count - right_count;
    memcpy(rows + left_count, scratch, (size_t)right_count * sizeof *rows);
    return left_count;
}

RT_INLINE void apply_split(rt_bin_split split, bool is_categorical, uint8_t right_leaf,
                           const uint8_t *row_bins, int64_t row_count, uint8_t *leaves)
{
    split.is_categorical = is_categorical;
#pragma GCC unroll 2
    for (int64_t i = 0; i < row_count; i += (int64_t)sizeof(vb)) {
        vb leaf, bins;
        memcpy(&leaf, leaves + i, sizeof leaf);
        memcpy(&bins, row_bins + i, sizeof bins);
        leaf ^=
            test_bins(&split, bins) & (vb)(leaf == split.leaf) & (uint8_t)(split.leaf ^ right_leaf);
        memcpy(leaves + i, &leaf, sizeof leaf);
    }
}

/* Every split tests every row, which takes fewer instructions than following each row's path. */
static void find_leaves(const rt_bins *bins, const rt_bin_split *splits, int32_t split_count,
                        uint8_t *leaves)
{
    constexpr int64_t block_size = 2048; /* keeps a block of every feature in the L1 cache */
    int64_t next_entries[RT_MAX_BIN_TREE_LEAVES]; /* by split on a sparse feature */
    uint8_t expanded_bins[block_size] = {};
    memset(next_entries, 0, (size_t)split_count * sizeof *next_entries);
    for (int64_t first = 0; first < bins->row_count; first += block_size) {
        int64_t count = rt_min(block_size, bins->row_count - first);
        memset(leaves + first, 0, (size_t)count);
        for (int32_t s = 0; s < split_count; s++) {
            const rt_binned_feature *feature = &bins->features[splits[s].feature];
            const uint8_t *row_bins = expanded_bins;
            if (rt_is_sparse_feature(feature))
                next_entries[s] =
                    rt_expand_sparse_bins(feature, first, count, next_entries[s], expanded_bins);
            else
                row_bins = feature->row_bins + first;
            if (splits[s].is_categorical)
                apply_split(splits[s], true, (uint8_t)(s + 1), row_bins, count, leaves + first);
            else
                apply_split(splits[s], false, (uint8_t)(s + 1), row_bins, count, leaves + first);
        }
    }
}

const rt_histogram_splitter HISTOGRAM_SPLITTER = {
    build_histogram, subtract_histogram, find_split, resolve_split, partition_rows, find_leaves,
};
