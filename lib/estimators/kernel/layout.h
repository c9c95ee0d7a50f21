/* The sizes and array layouts that the kernel estimator shares with its vector loops. */
#ifndef RT_ESTIMATORS_KERNEL_LAYOUT_H
#define RT_ESTIMATORS_KERNEL_LAYOUT_H

#include <stdint.h>

static constexpr int RT_KERNEL_MAX_FEATURES = 255;
static constexpr int RT_LEAF_ROWS = 64;
/* Every sum has this many interleaved partial sums, so that rounding is independent of the vector
 * width. */
static constexpr int RT_SUM_LANES = 8;
static constexpr int RT_CHEBYSHEV_NODES = 16;

/* With one feature, a summary replaces the rows of a tree node by weights at the Chebyshev nodes of
 * its box. They give every polynomial of degree below RT_CHEBYSHEV_NODES the same sum as the rows
 * do. A summary holds these arrays of RT_CHEBYSHEV_NODES doubles; the last RT_SUMMARY_PER_OUTCOME
 * are repeated for each outcome. */
enum rt_summary_array : int {
    RT_SUMMARY_OFFSET, /* from the low end of the box */
    RT_SUMMARY_W,
    RT_SUMMARY_WW,
    RT_SUMMARY_WY,
    RT_SUMMARY_WWY,
    RT_SUMMARY_WWYY
};

static constexpr int RT_SUMMARY_PER_OUTCOME = 3;

static constexpr int RT_MAX_TERMS = 256;

static_assert(RT_MAX_TERMS <= UINT8_MAX + 1 && RT_KERNEL_MAX_FEATURES <= UINT8_MAX,
              "rt_polynomial_basis stores term and feature indices as uint8_t");

/* Term 0 is the constant; term t is term parent[t] times the offset in feature[t]. Categorical and
 * constant features have no terms. */
typedef struct rt_polynomial_basis {
    int64_t term_count;
    uint8_t parent[RT_MAX_TERMS], feature[RT_MAX_TERMS], degree[RT_MAX_TERMS];
} rt_polynomial_basis;

#endif
