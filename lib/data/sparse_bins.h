/* Bins the sparse features, in time and memory proportional to their nonzero values. */
#ifndef RT_DATA_SPARSE_BINS_H
#define RT_DATA_SPARSE_BINS_H

#include "data/bin_types.h"
#include "data/sample.h"

/* Fills the elements of bins->features that are sparse, except for has_missing and is_constant,
 * and bins->sparse_rows. The other elements are unchanged. Check the arena for failure. */
void rt_bin_sparse_features(const rtree_data *data, const rt_sample *sample, rt_arena *arena,
                            rt_bins *bins);

/* Writes the bins of rows [first_row, first_row + row_count) of a sparse feature to row_bins.
 * first_entry is the first entry from first_row on. Returns the first entry after those rows. */
int64_t rt_expand_sparse_bins(const rt_binned_feature *feature, int64_t first_row,
                              int64_t row_count, int64_t first_entry, uint8_t *row_bins);

#endif
