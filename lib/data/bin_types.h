/* Features that are quantized to at most 256 bins, in dense or sparse storage. */
#ifndef RT_DATA_BIN_TYPES_H
#define RT_DATA_BIN_TYPES_H

#include "data/matrix.h"

static constexpr int32_t RT_MAX_BIN_COUNT = 256;
/* Bin 0 of every feature holds the missing values. */
static constexpr int32_t RT_MISSING_BIN = 0;
/* Bin 1 of a categorical feature pools the levels that are too rare for a bin of their own. */
static constexpr int32_t RT_RARE_LEVEL_BIN = 1;
/* Vector code may access this many bytes past the end of an array with one byte per row. */
static constexpr int64_t RT_BIN_PADDING = 64;
static constexpr int32_t RT_MAX_COARSE_VARIANTS = 8;

/* A numeric feature with runs of `stride` bins merged: bin b > 0 maps to
 * 1 + (b - 1 + offset) / stride. */
typedef struct rt_coarse_bins {
    int32_t bin_count, stride, offset;
    const uint8_t *row_bins;
} rt_coarse_bins;

/* The rows in which a sparse feature is not 0, in ascending order, and their bins. */
typedef struct rt_sparse_bins {
    const int32_t *rows;
    const uint8_t *bins;
    int64_t count;
    uint8_t zero_bin; /* of the other rows */
} rt_sparse_bins;

/* The entries of all the sparse features, by row. A key is feature * RT_MAX_BIN_COUNT + bin. */
typedef struct rt_sparse_rows {
    const int64_t *offsets;
    const uint32_t *keys;
} rt_sparse_rows;
static_assert(RT_MAX_FEATURES <= UINT32_MAX / RT_MAX_BIN_COUNT, "a key must fit in a uint32_t");

typedef struct rt_binned_feature {
    int32_t bin_count;   /* including RT_MISSING_BIN */
    int32_t level_count; /* 0 for a numeric feature */
    bool has_missing, is_constant;
    /* A sparse feature is numeric, has `sparse` in place of row_bins, and has only bin_count
     * elements in its arrays by bin. */
    uint8_t *row_bins;
    rt_sparse_bins sparse;
    int32_t *bin_sizes; /* active rows in each bin */

    /* Numeric: x <= upper_edges[b] is in bin b or below. The last edge is infinity. */
    double *upper_edges;
    double *bin_medians;
    /* Categorical: the level of each bin above RT_RARE_LEVEL_BIN, in ascending order, and each
     * row's level + 1, which is 0 for a missing value. */
    int32_t *bin_levels, *row_codes;

    /* Variants with different offsets, so that an average over trees has the full resolution. There
     * is at least one, which may be row_bins itself. */
    int32_t variant_count;
    rt_coarse_bins variants[RT_MAX_COARSE_VARIANTS];
} rt_binned_feature;

typedef struct rt_bins {
    int64_t row_count, feature_count;
    rt_binned_feature *features;
    rt_sparse_rows sparse_rows; /* zeroed if no feature is sparse */
} rt_bins;

static inline bool rt_is_sparse_feature(const rt_binned_feature *feature)
{
    return feature->sparse.rows != nullptr;
}

/* Returns a threshold in [low, high), without overflow. */
static inline double rt_compute_bin_edge(double low, double high)
{
    double middle = low / 2 + high / 2;
    return middle >= low && middle < high ? middle : low;
}

#endif
