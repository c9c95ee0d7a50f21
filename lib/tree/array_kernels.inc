/* Loops over the arrays of a node. Every instruction set keeps the same 8 partial sums, so all
 * give the same bits. Except in partition_items, a few elements past `size` are overwritten. */

static constexpr int PARTIAL_SUM_COUNT = 8;
static constexpr int PARTIAL_VECTORS = PARTIAL_SUM_COUNT / DOUBLE_LANES;

/* Zeroes the lanes from index `count` on. Requires count >= -PARTIAL_SUM_COUNT. */
RT_INLINE vl zero_tail_lanes(vl v, int64_t count)
{
    static const int64_t mask_table[3 * PARTIAL_SUM_COUNT] = {-1, -1, -1, -1, -1, -1, -1, -1};
    vl mask;
    memcpy(&mask, mask_table + PARTIAL_SUM_COUNT - rt_min(count, PARTIAL_SUM_COUNT), sizeof mask);
    return v & mask;
}

RT_INLINE double add_partial_sums(const vd *partials)
{
    double p[PARTIAL_SUM_COUNT];
    memcpy(p, partials, sizeof p);
    return ((p[0] + p[4]) + (p[2] + p[6])) + ((p[1] + p[5]) + (p[3] + p[7]));
}

/* Returns the index of the last block of PARTIAL_SUM_COUNT elements, which alone needs a mask. */
RT_INLINE int64_t get_last_block(int64_t size)
{
    return (size - 1) & -PARTIAL_SUM_COUNT;
}

RT_INLINE void scale_block(double *values, double origin, const double *factors, int64_t first,
                           int64_t size, bool is_last, vd *sums)
{
    UNROLLED for (int64_t part = 0, i = first; part < PARTIAL_VECTORS; part++, i += DOUBLE_LANES)
    {
        vd v = vd_load(values + i) - origin;
        if (factors)
            v *= vd_load(factors + i);
        v = is_last ? (vd)zero_tail_lanes((vl)v, size - i) : v;
        vd_store(values + i, v);
        sums[part] += v;
    }
}

/* Sets values = (values - origin) * factors; `factors` may be nullptr. Returns their sum. */
RT_INLINE double scale_and_sum(double *values, double origin, const double *factors, int64_t size)
{
    vd sums[PARTIAL_VECTORS] = {};
    for (int64_t i = 0; i < get_last_block(size); i += PARTIAL_SUM_COUNT)
        scale_block(values, origin, factors, i, size, false, sums);
    scale_block(values, origin, factors, get_last_block(size), size, true, sums);
    return add_partial_sums(sums);
}

RT_INLINE void center_block(double *values, double mean, const double *hessians, int64_t first,
                            int64_t size, bool is_last, vd *sums)
{
    UNROLLED for (int64_t part = 0, i = first; part < PARTIAL_VECTORS; part++, i += DOUBLE_LANES)
    {
        vd v = vd_load(values + i) - (hessians ? vd_load(hessians + i) * mean : (vd){} + mean);
        v = is_last ? (vd)zero_tail_lanes((vl)v, size - i) : v;
        vd_store(values + i, v);
        sums[part] += vd_abs(v);
    }
}

/* Sets values -= mean * hessians; `hessians` may be nullptr. Returns their absolute sum. */
RT_INLINE double subtract_mean(double *values, double mean, const double *hessians, int64_t size)
{
    vd sums[PARTIAL_VECTORS] = {};
    for (int64_t i = 0; i < get_last_block(size); i += PARTIAL_SUM_COUNT)
        center_block(values, mean, hessians, i, size, false, sums);
    center_block(values, mean, hessians, get_last_block(size), size, true, sums);
    return add_partial_sums(sums);
}

static constexpr int FRACTION_BITS = 20;

/* Returns LANES values in fixed point, and updates the two vectors of `remainders`. */
RT_INLINE vi quantize_vector(const double *values, double scale, vl *low_remainders,
                             vl *high_remainders)
{
    /* Adding this to a magnitude below 2^51 leaves the rounded integer in the low mantissa bits. */
    const vd rounding_bias = (vd){} + 0x1.8p52;
    uint64_t rounded[LANES];
    UNROLLED for (int64_t half = 0; half < 2; half++)
    {
        vl *remainders = half ? high_remainders : low_remainders;
        vl sum = (vl)(vd_load(values + half * DOUBLE_LANES) * scale + rounding_bias) -
                 (vl)rounding_bias + *remainders;
        *remainders = sum & ((1 << FRACTION_BITS) - 1);
        sum >>= FRACTION_BITS;
        memcpy(rounded + half * DOUBLE_LANES, &sum, sizeof sum);
    }
    vi low, high;
    v_load_halves(rounded, &low, &high);
    return low;
}

/* Sets fixed_point = values * scale + offset, for products up to 2^30. Returns their sum.
 *
 * Uses error diffusion: each of PARTIAL_SUM_COUNT lanes carries its remainder to its next term, so
 * that the rounding errors of equal values do not accumulate. The initial remainder is arbitrary,
 * and keeps simple ratios away from a rounding boundary. */
RT_INLINE int32_t quantize(const double *values, double scale, uint32_t offset, int64_t size,
                           int32_t *fixed_point)
{
    constexpr int BLOCK_VECTORS = (PARTIAL_VECTORS + 1) / 2;
    vl remainders[PARTIAL_VECTORS];
    UNROLLED for (int part = 0; part < PARTIAL_VECTORS; part++) remainders[part] = (vl){} + 530147;
    vi total = {}, remaining = v_broadcast(size) - v_iota();
    scale *= 1 << FRACTION_BITS;
    for (int64_t i = 0; i < size;) {
        UNROLLED for (int part = 0; part < 2 * BLOCK_VECTORS; part += 2, i += LANES)
        {
            vi rounded = quantize_vector(values + i, scale, &remainders[part],
                                         &remainders[(part + 1) % PARTIAL_VECTORS]);
            rounded = v_select(m_greater(remaining, (vi){}), rounded + offset, (vi){});
            v_store(fixed_point + i, rounded);
            total += rounded;
            remaining -= LANES;
        }
    }
    return (int32_t)v_prefix_sum(total)[LANES - 1];
}

static int32_t partition_items(int32_t *items, const int32_t *sides, int64_t size, int32_t *scratch)
{
    vi saved_tail = v_load(items + size);
    int64_t left_count = 0, right_count = 0;
    for (int64_t i = 0; i < size; i += LANES) {
        vi v = v_load(items + i);
        unsigned valid = get_prefix_lane_bits(size - i),
                 right = m_to_bits(m_test_bit(v_load(sides + i), 1)) & valid;
        v_compress_store(items + left_count, v, valid & ~right);
        v_compress_store(scratch + right_count, v, right);
        left_count += count_lanes(valid & ~right);
        right_count += count_lanes(right);
    }
    for (int64_t i = 0; i < right_count; i += LANES)
        v_store(items + left_count + i, v_load(scratch + i));
    v_store(items + size, saved_tail);
    return (int32_t)left_count;
}
