/* The features quantized to one byte per value, once for all the boosters of a fit. */
#ifndef RT_DATA_BINS_H
#define RT_DATA_BINS_H

#include "base/collective.h"
#include "base/parallel.h"
#include "data/bin_types.h"
#include "data/data.h"
#include "data/sample.h"

/* Bins the validated features of `data`, into `arena`. Only the active rows of `sample` determine
 * the edges. `response` has one value per row, and an edge is added wherever its mean jumps. With
 * a `collective`, all blocks get the same bins, and bin_sizes counts the rows of them all. */
[[nodiscard]] rtree_status rt_bins_create(const rtree_data *data, const rt_sample *sample,
                                          const float *response, const rt_collective *collective,
                                          rt_execution execution, rt_arena *arena, rt_bins *bins,
                                          rtree_error *err);

#endif
