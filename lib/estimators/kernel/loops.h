/* The vector loops of kernel sums. Every instruction set gives bit-identical results. */
#ifndef RT_ESTIMATORS_KERNEL_LOOPS_H
#define RT_ESTIMATORS_KERNEL_LOOPS_H

#include "data/schema.h"
#include "estimators/kernel/layout.h"
#include "estimators/kernel/shapes.h"
#include "simd/simd.h"

static constexpr int RT_CHUNK_ROWS = 128;

static_assert(RT_CHUNK_ROWS % RT_SUM_LANES == 0, "a padded chunk must fit its buffers");
static_assert(RT_LEAF_ROWS <= RT_CHUNK_ROWS && RT_CHEBYSHEV_NODES <= RT_CHUNK_ROWS,
              "a leaf or a summary must fit one chunk");

/* The centre, bandwidths and cutoff of one window. Each array has `feature_count` entries. */
typedef struct rt_window_geometry {
    const rt_kernel_shape *shape;
    int64_t feature_count;
    const rt_feature_info *feature_info;
    double *point, *bandwidth, *inverse_bandwidth;
    /* Terms are monomials in (x - anchor) * inverse_scale. The anchor is the nearest row, which
     * keeps the Gram matrix well conditioned at any distance from `point`. */
    double *anchor, *inverse_scale;
    double nearest_distance; /* an exponential kernel is rescaled to 1 at this distance */
    double max_distance;     /* an exponential kernel is 0 beyond this distance */
} rt_window_geometry;

/* Up to RT_CHUNK_ROWS consecutive rows, or the Chebyshev nodes of one summary, with the loops'
 * output buffers. Every array is padded to a multiple of RT_SUM_LANES. */
typedef struct rt_kernel_chunk {
    int64_t row_count, stride;
    const double *x; /* column-major, measured from `origin` */
    double origin;
    const double *weight;           /* or nullptr */
    const double *summary;          /* nullptr for rows */
    const double *y;                /* the rows' outcome, or its part of the summary; or nullptr */
    double *kernel, *kernel_weight; /* kernel_weight = kernel * weight */
    double *terms; /* term t of row i is terms[t * RT_CHUNK_ROWS + i], for t >= 1 */
} rt_kernel_chunk;

typedef struct rt_kernel_loops {
    /* Writes the distance of each row from geometry->point to chunk->kernel. */
    void (*compute_distances)(const rt_window_geometry *geometry, const rt_kernel_chunk *chunk);
    void (*compute_weights)(const rt_window_geometry *geometry, const rt_kernel_chunk *chunk);
    /* Fills chunk->terms, with 0 where chunk->kernel is 0. */
    void (*evaluate_terms)(const rt_window_geometry *geometry, const rt_polynomial_basis *basis,
                           const rt_kernel_chunk *chunk);
    /* Adds to rt_count_products(term_count) sums, weighted by `kernel_weight`: for each term a, its
     * products with the terms 0 to a and then with y. */
    void (*add_products)(const rt_kernel_chunk *chunk, int64_t term_count, double *sums);
    /* Adds to three sums of squares: of w = kernel_weight, of w * leverage'terms, and of w *
     * leverage'terms * (y - coefficients'terms). */
    void (*add_squares)(const rt_kernel_chunk *chunk, int64_t term_count, const double *leverage,
                        const double *coefficients, double *sums);
    /* Reduces `count` sums of RT_SUM_LANES partial sums each to `totals`. */
    void (*reduce_sums)(const double *sums, int64_t count, double *totals);
    /* Sets moments[k] to the sum of value * T_k(abscissa), for k < RT_CHEBYSHEV_NODES. */
    void (*compute_chebyshev_moments)(const double *abscissa, const double *value, int64_t count,
                                      double *moments);
    /* Writes the minimum and maximum of `count` >= 1 values to `bounds`. Needs no padding. */
    void (*find_min_max)(const double *values, int64_t count, double *bounds);
    bool (*are_all_finite)(const double *values, int64_t count);
} rt_kernel_loops;

static inline int64_t rt_count_products(int64_t term_count)
{
    return term_count * (term_count + 3) / 2;
}

extern const rt_kernel_loops rt_kernel_loops_portable, rt_kernel_loops_avx2, rt_kernel_loops_avx512,
    rt_kernel_loops_neon;

static inline const rt_kernel_loops *rt_choose_kernel_loops(void)
{
    return RT_SIMD_DISPATCH(rt_kernel_loops);
}

#endif
