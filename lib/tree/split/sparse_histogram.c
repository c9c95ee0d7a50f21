/* The histograms of sparse features. Only the nonzero values are summed. The sums are integers, so
 * subtracting them from the node's total gives the bin of 0 exactly. */
#include "tree/split/histogram.h"

/* Visiting a row costs about as much as this many of its entries. */
static constexpr int64_t ROW_COST = 8;

/* Visits every entry of the node's rows, whether or not its feature is a candidate. */
static void sum_by_rows(const rt_histogram_search *search, const rt_histogram_node *node,
                        const rt_gradient_pair *pairs, rt_gradient_pair *histogram)
{
    const rt_sparse_rows entries = search->bins->sparse_rows;
    const int32_t *offsets = search->sparse.histogram_offsets;
    for (int64_t i = 0; i < node->row_count; i++) {
        int64_t row = node->rows[i], end = entries.offsets[row + 1];
        rt_gradient_pair pair = pairs[row];
        for (int64_t entry = entries.offsets[row]; entry < end; entry++) {
            int32_t offset = offsets[entries.keys[entry] / RT_MAX_BIN_COUNT];
            if (offset >= 0)
                histogram[(uint32_t)offset + entries.keys[entry] % RT_MAX_BIN_COUNT] += pair;
        }
    }
}

/* Visits every entry of the candidates, whether or not its row is in the node. */
static void sum_by_columns(const rt_histogram_search *search, const rt_histogram_node *node,
                           const rt_gradient_pair *pairs, rt_gradient_pair *histogram)
{
    rt_gradient_pair *node_pairs = search->sparse.node_pairs;
    const int32_t *rows = node->rows;
    for (int64_t i = 0, count = node->row_count; i < count; i++)
        node_pairs[rows[i]] = pairs[rows[i]];
    for (int32_t j = search->candidate_count - search->sparse.candidate_count;
         j < search->candidate_count; j++) {
        const rt_sparse_bins sparse = search->bins->features[search->candidates[j].feature].sparse;
        rt_gradient_pair *sums = histogram + search->candidates[j].histogram_offset;
        for (int64_t entry = 0; entry < sparse.count; entry++)
            sums[sparse.bins[entry]] += node_pairs[sparse.rows[entry]];
    }
    for (int64_t i = 0, count = node->row_count; i < count; i++)
        node_pairs[rows[i]] = 0;
}

void rt_sum_sparse_features(const rt_histogram_search *search, const rt_histogram_node *node,
                            int32_t channel)
{
    const rt_bins *bins = search->bins;
    const rt_gradient_pair *pairs = search->pairs[channel];
    rt_gradient_pair *histogram = node->histogram + channel * search->channel_size, total = 0;
    int64_t row_entry_count = 0;
    for (int64_t i = 0; i < node->row_count; i++) {
        const int64_t *offsets = bins->sparse_rows.offsets + node->rows[i];
        total += pairs[node->rows[i]];
        row_entry_count += offsets[1] - offsets[0];
    }
    if (row_entry_count + ROW_COST * node->row_count < search->sparse.entry_count)
        sum_by_rows(search, node, pairs, histogram);
    else
        sum_by_columns(search, node, pairs, histogram);
    for (int32_t j = search->candidate_count - search->sparse.candidate_count;
         j < search->candidate_count; j++) {
        const rt_candidate_feature *candidate = &search->candidates[j];
        rt_gradient_pair *sums = histogram + candidate->histogram_offset, remainder = total;
        for (int32_t bin = 0; bin < candidate->coarse.bin_count; bin++)
            remainder -= sums[bin];
        sums[bins->features[candidate->feature].sparse.zero_bin] += remainder;
    }
}
