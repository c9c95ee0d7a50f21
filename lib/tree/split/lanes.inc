/* The lane splitter, for small nodes. It sorts a node's rows anew, with one candidate feature in
 * each vector lane. That is cheaper than keeping lists, and prefix sums stay within a lane. */
typedef struct lane_splitter {
    rt_splitter base;
    const rt_split_context *context;
    /* Every array is by row of the node, in the sorted order of each lane. */
    vi *keys; /* code << position_bits | position in the node */
    /* Prefix sums: of the first gradient, the Hessian, the first two arms, and any other channel.
     */
    vi *gradient_sums, *hessian_sums, *arm_sums, *channel_sums;
    vf *other_squares[2]; /* by missing_right; see sum_other_channels */
} lane_splitter;

/* The sorted keys of one node and vector of features. */
typedef struct lane_scan {
    const vi *keys;
    int64_t row_count, cut_count;
    uint32_t position_mask;
    bool has_missing;
    vi missing_counts;
} lane_scan;

/* Sets sums[k] to the sum of `channel` over the first k + 1 rows of each lane, for k < cut_count.
 */
RT_INLINE void sum_channel(const rt_split_context *context, const rt_node_search *search,
                           const lane_scan *scan, int channel, vi *restrict sums)
{
    const int32_t *terms =
        context->by_position.fixed_point + channel * context->stride + search->node.begin;
    const vi *keys = scan->keys;
    int64_t row_count = scan->row_count, cut_count = scan->cut_count;
    vi sum = {}, position_mask = v_broadcast(scan->position_mask);
    if (row_count <= MAX_LOOKUP_SIZE) {
        for (int64_t k = 0; k < cut_count; k++)
            sums[k] = sum += v_lookup(terms, row_count, keys[k] & position_mask);
        return;
    }
    for (int64_t k = 0; k < cut_count; k++)
        sums[k] = keys[k] & position_mask;
    for (int64_t k = 0; k < cut_count; k++)
        replace_indices(terms, (int32_t *)(sums + k), LANES);
    for (int64_t k = 0; k < cut_count; k++)
        sums[k] = sum += sums[k];
}

/* Returns the part of the prefix sums `sums` that the missing rows, which sort first, contribute.
 * It is arbitrary in a lane where all rows are missing. */
RT_INLINE vi sum_missing_rows(const lane_scan *scan, const vi *sums)
{
    vi last = v_min(v_max(scan->missing_counts, v_broadcast(1)), v_broadcast(scan->cut_count)) - 1;
    return v_select(m_greater(scan->missing_counts, (vi){}),
                    v_gather((const int32_t *)sums, last * LANES + v_iota()), (vi){});
}

/* A lane holds the 16-bit row counts of two arms. Adding a bias sets bit 15 of a count when it
 * reaches the arm's minimum. */
typedef struct arm_biases {
    uint32_t left, right;
} arm_biases;

static constexpr uint32_t ARM_TEST_BITS = 0x80008000U;

static arm_biases compute_arm_biases(const rt_split_context *context, const rt_node_search *search,
                                     int channel)
{
    int arm = 2 * (channel - context->gradient_count - context->has_hessians);
    uint32_t min_counts = (uint32_t)search->gradients.min_arm_rows[arm];
    uint32_t totals = (uint32_t)search->arm_row_counts[arm];
    if (arm + 1 < context->arm_count) {
        min_counts |= (uint32_t)search->gradients.min_arm_rows[arm + 1] << 16;
        totals |= (uint32_t)search->arm_row_counts[arm + 1] << 16;
    }
    return (arm_biases){ARM_TEST_BITS - min_counts, ARM_TEST_BITS - min_counts + totals};
}

/* Returns the lanes in which both children have the minimum row count of both arms. */
RT_INLINE vm test_arm_counts(arm_biases biases, vi left_counts)
{
    return m_equal((left_counts + biases.left) & (biases.right - left_counts) & ARM_TEST_BITS,
                   v_broadcast(ARM_TEST_BITS));
}

/* Writes, for each cut, the total of the squared left sums of the gradients after the first. It is
 * -INFINITY where an arm after the first two makes the cut inadmissible. */
static void sum_other_channels(const lane_splitter *splitter, const rt_node_search *search,
                               const lane_scan *scan)
{
    const rt_split_context *context = splitter->context;
    int first_arm_channel = context->gradient_count + context->has_hessians;
    int64_t cut_count = scan->cut_count;
    const vi *sums = splitter->channel_sums;
    bool is_first = true;
    for (int channel = 1; channel < context->channel_count; channel++) {
        bool is_gradient = channel < context->gradient_count;
        if (!is_gradient && channel <= first_arm_channel)
            continue;
        sum_channel(context, search, scan, channel, splitter->channel_sums);
        arm_biases biases =
            is_gradient ? (arm_biases){} : compute_arm_biases(context, search, channel);
        for (int missing_right = 0; missing_right <= scan->has_missing; missing_right++) {
            vf *restrict squares = splitter->other_squares[missing_right];
            vi skipped = missing_right ? sum_missing_rows(scan, sums) : (vi){};
            for (int64_t k = 0; k < cut_count; k++) {
                vf sum = v_to_float(sums[k] - skipped), total = is_first ? (vf){} : squares[k];
                squares[k] = is_gradient ? total + sum * sum
                                         : (vf)v_select(test_arm_counts(biases, sums[k] - skipped),
                                                        (vi)total, (vi)((vf){} - INFINITY));
            }
        }
        is_first = false;
    }
}

/* The channels that a scan reads besides the first gradient. Constants specialise it. */
typedef struct lane_channels {
    bool has_hessians, has_arms, has_others;
} lane_channels;

/* Returns each lane's largest gain, as the bits of a float, and sets *cuts to the first cut that
 * has it. */
RT_INLINE vi scan_lanes(const lane_splitter *splitter, const rt_node_search *search,
                        const lane_scan *scan, lane_channels channels, bool missing_right, vi *cuts)
{
    const rt_split_context *context = splitter->context;
    const lane_splitter arrays = *splitter;
    arm_biases biases =
        channels.has_arms
            ? compute_arm_biases(context, search, context->gradient_count + channels.has_hessians)
            : (arm_biases){};
    vi skipped_count = {}, skipped_gradient = {}, skipped_hessian = {}, skipped_arms = {};
    if (missing_right) {
        skipped_count = scan->missing_counts;
        skipped_gradient = sum_missing_rows(scan, arrays.gradient_sums);
        skipped_hessian =
            channels.has_hessians ? sum_missing_rows(scan, arrays.hessian_sums) : (vi){};
        skipped_arms = channels.has_arms ? sum_missing_rows(scan, arrays.arm_sums) : (vi){};
    }
    int64_t min_size = search->min_child_size;
    int64_t end = missing_right ? scan->cut_count : scan->row_count - min_size;
    vi best_gains = {}, best_cuts = {}, cut = v_broadcast(min_size);
    vi hessian_sum = v_broadcast(search->fixed_hessian_sum);
    vi position_mask = v_broadcast(scan->position_mask);
    for (int64_t k = min_size - 1; k < end; k++, cut += 1) {
        vf sum = v_to_float(arrays.gradient_sums[k] - skipped_gradient), squares = sum * sum;
        vi sizes = cut - skipped_count;
        vi hessians = channels.has_hessians ? arrays.hessian_sums[k] - skipped_hessian : sizes;
        vm admissible = m_greater(arrays.keys[k] ^ arrays.keys[k + 1], position_mask);
        if (missing_right)
            admissible &= test_child_counts(sizes, (int32_t)min_size, (int32_t)scan->row_count);
        if (channels.has_arms)
            admissible &= test_arm_counts(biases, arrays.arm_sums[k] - skipped_arms);
        if (channels.has_others)
            squares += arrays.other_squares[missing_right][k];
        vi gains = v_select(admissible, compute_gains(squares, hessians, hessian_sum), (vi){});
        best_cuts = v_max(best_cuts, v_select(m_greater(gains, best_gains), cut, (vi){}));
        best_gains = v_max(best_gains, gains);
    }
    *cuts = best_cuts;
    return best_gains;
}

/* Proposes the split of each lane that has the largest of `gains`. */
RT_INLINE void propose_best_lanes(const rt_split_context *context, rt_node_search *search,
                                  const lane_scan *scan, const int32_t *features, vi gains, vi cuts,
                                  bool missing_right)
{
    const int32_t *row_indices = context->by_position.row_indices + search->node.begin;
    int32_t max_gain = v_reduce_max(gains);
    for (unsigned lanes = find_best_lanes(gains, max_gain); lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        if (!rt_propose_split(search, max_gain, features[lane]))
            continue;
        rt_split_candidate *best = &search->node.best;
        best->cut = (int32_t)cuts[lane];
        best->low_row = row_indices[scan->keys[best->cut - 1][lane] & scan->position_mask];
        best->high_row = row_indices[scan->keys[best->cut][lane] & scan->position_mask];
        best->missing_right = missing_right;
    }
}

/* Writes the codes of `features` to `output`, a vector for each row. It serves rows that are too
 * wide for v_lookup: their codes mostly miss the cache, and scalar loads overlap best. */
static void gather_wide_codes(const rt_ranks *ranks, const int32_t *row_indices, int64_t row_count,
                              vi features, int32_t *output)
{
    for (int first = 0; first < LANES; first += 4) {
        const int32_t *codes[4];
        UNROLLED for (int lane = 0; lane < 4; lane++) codes[lane] =
            ranks->codes + features[first + lane];
        for (int64_t i = 0, feature_count = ranks->feature_count; i < row_count; i++) {
            int64_t offset = row_indices[i] * feature_count;
            UNROLLED for (int lane = 0; lane < 4; lane++) output[i * LANES + first + lane] =
                prevent_vectorization(codes[lane][offset]);
        }
    }
}

RT_INLINE void build_keys(const lane_splitter *splitter, const rt_node_search *search, vi features,
                          int position_bits)
{
    const rt_ranks *ranks = splitter->context->ranks;
    const int32_t *row_indices = splitter->context->by_position.row_indices + search->node.begin;
    const int32_t *codes = ranks->codes;
    int64_t row_count = search->row_count, feature_count = ranks->feature_count;
    vi *keys = splitter->keys, position = {};
    bool is_wide = feature_count > MAX_LOOKUP_SIZE / 2;
    if (is_wide)
        gather_wide_codes(ranks, row_indices, row_count, features, (int32_t *)keys);
    for (int64_t i = 0; i < row_count; i++, position += 1) {
        vi row_codes =
            is_wide ? keys[i]
                    : v_lookup(codes + row_indices[i] * feature_count, feature_count, features);
        keys[i] = row_codes << position_bits | position;
    }
}

RT_INLINE lane_scan begin_lane_scan(const lane_splitter *splitter, const rt_node_search *search,
                                    int position_bits)
{
    lane_scan scan = {.keys = splitter->keys,
                      .row_count = search->row_count,
                      .cut_count = search->row_count - search->min_child_size,
                      .position_mask = (1U << position_bits) - 1};
    for (int64_t k = 0; k < scan.row_count; k++) {
        vm is_missing = m_greater(v_broadcast(1 << position_bits), scan.keys[k]);
        if (!m_to_bits(is_missing))
            break;
        scan.missing_counts = v_masked_add(is_missing, scan.missing_counts, v_broadcast(1));
        scan.has_missing = true;
        scan.cut_count = scan.row_count - 1;
    }
    return scan;
}

/* Searches the sorted keys of `features`, with the missing rows on the left and then on the right.
 */
RT_INLINE void search_sorted_lanes(const lane_splitter *splitter, rt_node_search *search,
                                   const lane_scan *scan, const int32_t *features, vm used,
                                   lane_channels channels)
{
    const rt_split_context *context = splitter->context;
    sum_channel(context, search, scan, 0, splitter->gradient_sums);
    if (channels.has_hessians)
        sum_channel(context, search, scan, context->gradient_count, splitter->hessian_sums);
    if (channels.has_arms)
        sum_channel(context, search, scan, context->gradient_count + channels.has_hessians,
                    splitter->arm_sums);
    if (channels.has_others)
        sum_other_channels(splitter, search, scan);
    vi cuts, gains = scan_lanes(splitter, search, scan, channels, false, &cuts);
    propose_best_lanes(context, search, scan, features, v_select(used, gains, (vi){}), cuts, false);
    if (!scan->has_missing)
        return;
    gains = v_select(used & m_greater(scan->missing_counts, (vi){}),
                     scan_lanes(splitter, search, scan, channels, true, &cuts), (vi){});
    propose_best_lanes(context, search, scan, features, gains, cuts, true);
}

RT_INLINE void search_lanes(const lane_splitter *splitter, rt_node_search *search,
                            lane_channels channels)
{
    int32_t candidate_count = search->feature_counts[RT_SPLITTER_LANES];
    /* max_small_node_size is a power of 2. */
    int position_bits = __builtin_ctz((unsigned)splitter->context->plan.max_small_node_size);
    for (int32_t first = 0; first < candidate_count; first += LANES) {
        /* Lanes past the last candidate repeat the first, and their gains are discarded. */
        const int32_t *features = search->features[RT_SPLITTER_LANES] + first;
        vm used = m_from_bits(get_prefix_lane_bits(candidate_count - first));
        build_keys(splitter, search, v_select(used, v_load(features), v_broadcast(features[0])),
                   position_bits);
        sort_lanes(splitter->keys, search->row_count);
        lane_scan scan = begin_lane_scan(splitter, search, position_bits);
        search_sorted_lanes(splitter, search, &scan, features, used, channels);
    }
}

static void search_one_channel(rt_splitter *base, rt_node_search *search)
{
    search_lanes((const lane_splitter *)base, search, (lane_channels){});
}

static void search_all_channels(rt_splitter *base, rt_node_search *search)
{
    const lane_splitter *splitter = (const lane_splitter *)base;
    const rt_split_context *context = splitter->context;
    search_lanes(splitter, search,
                 (lane_channels){context->has_hessians, context->arm_count > 0,
                                 context->gradient_count > 1 || context->arm_count > 2});
}

static bool assign_lane_sides(rt_splitter *base, const rt_open_node *node, rt_tree_structure *,
                              rt_split *split, int32_t *sides)
{
    return rt_assign_sides_by_code(((const lane_splitter *)base)->context, node, split, sides);
}

static rt_splitter *create_lane_splitter(const rt_split_context *context, rt_arena *arena)
{
    int64_t key_capacity =
        rt_min(context->row_capacity, context->plan.small_node_capacity) + SORT_BLOCK_SIZE;
    lane_splitter splitter = {
        .base = {.search = context->channel_count == 1 ? search_one_channel : search_all_channels,
                 .assign_sides = assign_lane_sides},
        .context = context,
        .keys = RT_NEW(arena, vi, key_capacity),
        .gradient_sums = RT_NEW(arena, vi, key_capacity),
        .hessian_sums = RT_NEW(arena, vi, context->has_hessians ? key_capacity : 0),
        .arm_sums = RT_NEW(arena, vi, context->arm_count > 0 ? key_capacity : 0),
        .channel_sums = RT_NEW(arena, vi, context->channel_count > 1 ? key_capacity : 0),
        .other_squares = {RT_NEW(arena, vf, context->channel_count > 1 ? key_capacity : 0),
                          RT_NEW(arena, vf, context->channel_count > 1 ? key_capacity : 0)}};
    return (rt_splitter *)RT_NEW_COPY(arena, lane_splitter, &splitter, 1);
}
