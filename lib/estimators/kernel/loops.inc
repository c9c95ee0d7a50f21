/* Defines the table LOOPS of loops.h. Include the header of one instruction set from simd/ first.
 *
 * Row i always adds to partial sum i % RT_SUM_LANES, so narrower vectors need PASS_COUNT passes. An
 * array of sums holds one vector for each sum of the first pass, then those of the next. */
#include "estimators/kernel/loops.h"
#include "math/vector_elementary.h"

static constexpr int PASS_COUNT = RT_SUM_LANES / DOUBLE_LANES;
static constexpr int MAX_UNROLLED_TERMS = 6;
static constexpr int NO_SHAPE = -1;

static_assert(RT_SUM_LANES == 8, "reduce_sums adds exactly 8 partial sums");
static_assert(RT_SUM_LANES % DOUBLE_LANES == 0, "the partial sums must fill whole vectors");

RT_INLINE int64_t pad_to_sum_lanes(int64_t count)
{
    return (count + RT_SUM_LANES - 1) / RT_SUM_LANES * RT_SUM_LANES;
}

/* Combines the offsets `u` of one feature with `accumulator`: each row's distance for NO_SHAPE, and
 * otherwise its kernel value. */
RT_INLINE vd accumulate_feature(vd accumulator, vd u, rt_distance_metric metric, int shape)
{
    vl inside = (vl)(vd_abs(u) <= 1);
    switch (shape) {
    case RT_SHAPE_EPANECHNIKOV:
        return accumulator * vd_mask(inside, 1 - u * u);
    case RT_SHAPE_TRIANGLE:
        return accumulator * vd_mask(inside, 1 - vd_abs(u));
    case RT_SHAPE_UNIFORM:
        return vd_mask(inside, accumulator);
    case RT_SHAPE_INVERSE:
        return accumulator / (1 + u * u);
    default:
        if (metric == RT_METRIC_MAX)
            return vd_max(vd_abs(u), accumulator);
        return accumulator + (metric == RT_METRIC_SQUARES ? u * u : vd_abs(u));
    }
}

RT_INLINE void accumulate_features(const rt_window_geometry *geometry, const rt_kernel_chunk *chunk,
                                   rt_distance_metric metric, int shape)
{
    int64_t count = pad_to_sum_lanes(chunk->row_count);
    double *out = chunk->kernel;
    for (int64_t j = 0; j < geometry->feature_count; j++) {
        const double *x = chunk->x + j * chunk->stride;
        double point = geometry->point[j] - chunk->origin;
        double bandwidth = geometry->bandwidth[j],
               inverse_bandwidth = geometry->inverse_bandwidth[j];
        bool categorical = geometry->feature_info[j].level_count > 0;
        for (int64_t i = 0; i < count; i += DOUBLE_LANES) {
            vd difference = vd_load(x + i) - point;
            if (categorical)
                difference = vd_mask((vl)(difference != 0), vd_broadcast(1));
            /* Division gives exactly u = 1 for a row at a distance of one bandwidth. */
            vd u =
                metric == RT_METRIC_MAX ? difference / bandwidth : difference * inverse_bandwidth;
            vd_store(out + i,
                     accumulate_feature(j > 0 ? vd_load(out + i) : vd_broadcast(shape != NO_SHAPE),
                                        u, metric, shape));
        }
    }
}

static void compute_distances(const rt_window_geometry *geometry, const rt_kernel_chunk *chunk)
{
    if (geometry->shape->metric == RT_METRIC_SQUARES)
        accumulate_features(geometry, chunk, RT_METRIC_SQUARES, NO_SHAPE);
    else if (geometry->shape->metric == RT_METRIC_SUM)
        accumulate_features(geometry, chunk, RT_METRIC_SUM, NO_SHAPE);
    else
        accumulate_features(geometry, chunk, RT_METRIC_MAX, NO_SHAPE);
}

static void compute_weights(const rt_window_geometry *geometry, const rt_kernel_chunk *chunk)
{
    int64_t count = pad_to_sum_lanes(chunk->row_count);
    double *kernel = chunk->kernel, *kernel_weight = chunk->kernel_weight;
    const double *weight = chunk->weight;
    double decay = geometry->shape->decay, nearest_distance = geometry->nearest_distance,
           max_distance = geometry->max_distance;
    if (decay > 0)
        compute_distances(geometry, chunk);
    else if (geometry->shape->id == RT_SHAPE_EPANECHNIKOV)
        accumulate_features(geometry, chunk, RT_METRIC_MAX, RT_SHAPE_EPANECHNIKOV);
    else if (geometry->shape->id == RT_SHAPE_TRIANGLE)
        accumulate_features(geometry, chunk, RT_METRIC_MAX, RT_SHAPE_TRIANGLE);
    else if (geometry->shape->id == RT_SHAPE_UNIFORM)
        accumulate_features(geometry, chunk, RT_METRIC_MAX, RT_SHAPE_UNIFORM);
    else
        accumulate_features(geometry, chunk, RT_METRIC_SQUARES, RT_SHAPE_INVERSE);
    for (int64_t i = 0; i < count; i += DOUBLE_LANES) {
        vd value = vd_load(kernel + i);
        if (decay > 0)
            value = vd_mask((vl)(value <= max_distance),
                            vd_exp_bounded((nearest_distance - value) * decay));
        vd_store(kernel + i, value);
        vd_store(kernel_weight + i, weight ? value * vd_load(weight + i) : value);
    }
    for (int64_t i = chunk->row_count; i < count; i++)
        kernel[i] = kernel_weight[i] = 0;
}

static void evaluate_terms(const rt_window_geometry *geometry, const rt_polynomial_basis *basis,
                           const rt_kernel_chunk *chunk)
{
    int64_t count = pad_to_sum_lanes(chunk->row_count);
    const double *kernel = chunk->kernel;
    for (int64_t t = 1; t < basis->term_count; t++) {
        int64_t j = basis->feature[t], parent = basis->parent[t];
        const double *x = chunk->x + j * chunk->stride;
        const double *parent_term = chunk->terms + parent * RT_CHUNK_ROWS;
        double *term = chunk->terms + t * RT_CHUNK_ROWS;
        double anchor = geometry->anchor[j] - chunk->origin,
               inverse_scale = geometry->inverse_scale[j];
        for (int64_t i = 0; i < count; i += DOUBLE_LANES) {
            vd offset =
                vd_mask((vl)(vd_load(kernel + i) != 0), (vd_load(x + i) - anchor) * inverse_scale);
            vd_store(term + i, parent > 0 ? offset * vd_load(parent_term + i) : offset);
        }
    }
}

/* In a summary, y already includes the weight. Without chunk->y, the result is unused. */
RT_INLINE vd load_weighted_y(const rt_kernel_chunk *chunk, int64_t i)
{
    return chunk->y ? vd_load((chunk->summary ? chunk->kernel : chunk->kernel_weight) + i) *
                          vd_load(chunk->y + i)
                    : vd_broadcast(0);
}

/* Requires a compile-time constant `term_count`, so that the sums stay in registers. */
RT_INLINE void add_products_unrolled(const rt_kernel_chunk chunk, int64_t term_count,
                                     int64_t first_lane, vd_unaligned *sums)
{
    vd accumulators[MAX_UNROLLED_TERMS * (MAX_UNROLLED_TERMS + 3) / 2];
    int64_t product_count = rt_count_products(term_count);
    UNROLLED for (int64_t s = 0; s < product_count; s++) accumulators[s] = sums[s];
    for (int64_t i = first_lane; i < pad_to_sum_lanes(chunk.row_count); i += RT_SUM_LANES) {
        vd kernel_weight = vd_load(chunk.kernel_weight + i),
           weighted_y = load_weighted_y(&chunk, i);
        accumulators[0] += kernel_weight;
        accumulators[1] += weighted_y;
        UNROLLED for (int64_t a = 1; a < term_count; a++)
        {
            vd term = vd_load(chunk.terms + a * RT_CHUNK_ROWS + i), weighted = kernel_weight * term;
            vd *row = accumulators + rt_count_products(a);
            row[0] += weighted;
            UNROLLED for (int64_t b = 1; b <= a; b++) row[b] +=
                weighted * vd_load(chunk.terms + b * RT_CHUNK_ROWS + i);
            row[a + 1] += weighted_y * term;
        }
    }
    UNROLLED for (int64_t s = 0; s < product_count; s++) sums[s] = accumulators[s];
}

static void add_products_generic(const rt_kernel_chunk chunk, int64_t term_count,
                                 int64_t first_lane, vd_unaligned *sums)
{
    add_products_unrolled(chunk, 1, first_lane, sums);
    for (int64_t a = 1; a < term_count; a++) {
        vd_unaligned *row = sums + rt_count_products(a);
        for (int64_t i = first_lane; i < pad_to_sum_lanes(chunk.row_count); i += RT_SUM_LANES) {
            vd term = vd_load(chunk.terms + a * RT_CHUNK_ROWS + i),
               weighted = vd_load(chunk.kernel_weight + i) * term;
            row[0] += weighted;
            for (int64_t b = 1; b <= a; b++)
                row[b] += weighted * vd_load(chunk.terms + b * RT_CHUNK_ROWS + i);
            row[a + 1] += load_weighted_y(&chunk, i) * term;
        }
    }
}

static void add_products(const rt_kernel_chunk *chunk, int64_t term_count, double *sums)
{
    for (int64_t first_lane = 0; first_lane < RT_SUM_LANES; first_lane += DOUBLE_LANES) {
        vd_unaligned *partial_sums =
            (vd_unaligned *)(sums + first_lane * rt_count_products(term_count));
        if (term_count == 1)
            add_products_unrolled(*chunk, 1, first_lane, partial_sums);
        else if (term_count == 2)
            add_products_unrolled(*chunk, 2, first_lane, partial_sums);
        else if (term_count == 3)
            add_products_unrolled(*chunk, 3, first_lane, partial_sums);
        else if (term_count == 4)
            add_products_unrolled(*chunk, 4, first_lane, partial_sums);
        else if (term_count == 5)
            add_products_unrolled(*chunk, 5, first_lane, partial_sums);
        else if (term_count == MAX_UNROLLED_TERMS)
            add_products_unrolled(*chunk, MAX_UNROLLED_TERMS, first_lane, partial_sums);
        else
            add_products_generic(*chunk, term_count, first_lane, partial_sums);
    }
}

static void add_squares(const rt_kernel_chunk *chunk, int64_t term_count, const double *leverage,
                        const double *coefficients, double *sums)
{
    const rt_kernel_chunk local_chunk = *chunk;
    for (int64_t i = 0; i < pad_to_sum_lanes(local_chunk.row_count); i += DOUBLE_LANES) {
        vd_unaligned *partial_sums = (vd_unaligned *)(sums + 3 * (i % RT_SUM_LANES));
        vd row_leverage = vd_broadcast(leverage[0]), fitted = vd_broadcast(coefficients[0]),
           y = vd_load(local_chunk.y + i);
        for (int64_t t = 1; t < term_count; t++) {
            row_leverage += leverage[t] * vd_load(local_chunk.terms + t * RT_CHUNK_ROWS + i);
            fitted += coefficients[t] * vd_load(local_chunk.terms + t * RT_CHUNK_ROWS + i);
        }
        if (local_chunk.summary) {
            vd square = vd_load(local_chunk.kernel + i) * vd_load(local_chunk.kernel + i);
            vd ww = vd_load(local_chunk.summary + (int64_t)RT_SUMMARY_WW * RT_CHEBYSHEV_NODES + i);
            vd wwy = vd_load(local_chunk.y + RT_CHEBYSHEV_NODES + i),
               wwyy = vd_load(local_chunk.y + RT_CHEBYSHEV_NODES + RT_CHEBYSHEV_NODES + i);
            partial_sums[0] += square * ww;
            partial_sums[1] += square * row_leverage * row_leverage * ww;
            partial_sums[2] +=
                square * row_leverage * row_leverage * (wwyy - fitted * (2 * wwy - fitted * ww));
        } else {
            vd kernel_weight = vd_load(local_chunk.kernel_weight + i),
               fit_weight = kernel_weight * row_leverage, error = fit_weight * (y - fitted);
            partial_sums[0] += kernel_weight * kernel_weight;
            partial_sums[1] += fit_weight * fit_weight;
            partial_sums[2] += error * error;
        }
    }
}

static void reduce_sums(const double *sums, int64_t count, double *totals)
{
    for (int64_t s = 0; s < count; s++) {
        double partial_sums[RT_SUM_LANES];
        for (int64_t pass = 0; pass < PASS_COUNT; pass++)
            memcpy(partial_sums + pass * DOUBLE_LANES, sums + (pass * count + s) * DOUBLE_LANES,
                   sizeof(vd));
        totals[s] = ((partial_sums[0] + partial_sums[4]) + (partial_sums[2] + partial_sums[6])) +
                    ((partial_sums[1] + partial_sums[5]) + (partial_sums[3] + partial_sums[7]));
    }
}

static void compute_chebyshev_moments(const double *abscissa, const double *value, int64_t count,
                                      double *moments)
{
    vd sums[PASS_COUNT][RT_CHEBYSHEV_NODES];
    for (int64_t pass = 0; pass < PASS_COUNT; pass++) {
        vd accumulators[RT_CHEBYSHEV_NODES];
        UNROLLED for (int k = 0; k < RT_CHEBYSHEV_NODES; k++) accumulators[k] = vd_broadcast(0);
        for (int64_t i = pass * DOUBLE_LANES; i < pad_to_sum_lanes(count); i += RT_SUM_LANES) {
            /* T(k + 2) = 2 T(2) T(k) - T(k - 2) gives two independent dependency chains. */
            vd t = vd_load(abscissa + i), step = 4 * t * t - 2, term[RT_CHEBYSHEV_NODES];
            term[0] = vd_load(value + i);
            term[1] = term[0] * t;
            term[2] = term[0] * step * 0.5;
            term[3] = term[1] * step - term[1];
            UNROLLED for (int k = 4; k < RT_CHEBYSHEV_NODES; k++) term[k] =
                step * term[k - 2] - term[k - 4];
            UNROLLED for (int k = 0; k < RT_CHEBYSHEV_NODES; k++) accumulators[k] += term[k];
        }
        UNROLLED for (int k = 0; k < RT_CHEBYSHEV_NODES; k++) sums[pass][k] = accumulators[k];
    }
    reduce_sums((const double *)sums, RT_CHEBYSHEV_NODES, moments);
}

static void find_min_max(const double *values, int64_t count, double *bounds)
{
    vd low = vd_broadcast(values[0]), high = low;
    int64_t i = 0;
    for (; i + DOUBLE_LANES <= count; i += DOUBLE_LANES) {
        low = vd_min(vd_load(values + i), low);
        high = vd_max(vd_load(values + i), high);
    }
    double min_value = low[0], max_value = high[0];
    for (int lane = 1; lane < DOUBLE_LANES; lane++) {
        min_value = low[lane] < min_value ? low[lane] : min_value;
        max_value = high[lane] > max_value ? high[lane] : max_value;
    }
    for (; i < count; i++) {
        min_value = values[i] < min_value ? values[i] : min_value;
        max_value = values[i] > max_value ? values[i] : max_value;
    }
    bounds[0] = min_value;
    bounds[1] = max_value;
}

/* 0 * x is 0 for finite x, and NaN otherwise. */
static bool are_all_finite(const double *values, int64_t count)
{
    vd sums = vd_broadcast(0);
    double sum = 0;
    int64_t i = 0;
    for (; i + DOUBLE_LANES <= count; i += DOUBLE_LANES)
        sums += 0 * vd_load(values + i);
    for (; i < count; i++)
        sum += 0 * values[i];
    for (int lane = 0; lane < DOUBLE_LANES; lane++)
        sum += sums[lane];
    return sum == 0;
}

const rt_kernel_loops LOOPS = {
    .compute_distances = compute_distances,
    .compute_weights = compute_weights,
    .evaluate_terms = evaluate_terms,
    .add_products = add_products,
    .add_squares = add_squares,
    .reduce_sums = reduce_sums,
    .compute_chebyshev_moments = compute_chebyshev_moments,
    .find_min_max = find_min_max,
    .are_all_finite = are_all_finite,
};
