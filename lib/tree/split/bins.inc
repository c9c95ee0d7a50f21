/* The bin splitter, for features with many ties. It sums a node's rows into one bin for each
 * distinct value, with one candidate feature in each vector lane, and so needs no sorted order. */

/* A slot is one summed quantity: the row count, then each gradient, the Hessian if has_hessians,
 * and each arm's row count. One 64-bit addition updates a pair of slots. */
typedef struct bin_splitter {
    rt_splitter base;
    const rt_split_context *context;
    int slot_count, pair_count;
    uint64_t *bins;  /* by pair, PAIR_BIN_COUNT apart, then by code and lane; 0 between searches */
    vi *left_sums;   /* by slot, then by code: the sums over the bins up to that code */
    uint64_t *terms; /* pair_count x stride: the pairs of each row of the node */
    /* The features that can have bins are the columns of a table of bytes, which stays in cache
     * where the ranks' codes would not. */
    int64_t column_count;
    int32_t *column_indices; /* by feature */
    uint8_t *codes;          /* row count x column_count */
    int32_t *example_rows;   /* column_count x RT_MAX_BIN_CODES: a row that has the code */
} bin_splitter;

/* Rows whose codes stay in the L1 cache while all lanes read them. */
static constexpr int BIN_CHUNK_ROWS = 256;
/* Lanes whose column pointers fit in registers. */
static constexpr int BIN_LANE_UNROLL = 4;
/* The padding keeps the bins of two pairs from being a multiple of 4096 bytes apart. */
static constexpr int PAIR_BIN_COUNT = (RT_MAX_BIN_CODES + 31) * LANES;

/* A row's term in a slot is values[row] >> shift & mask. */
typedef struct slot_terms {
    const int32_t *values;
    int shift;
    int32_t mask;
} slot_terms;

/* Requires slot >= 1. The slot after the last has terms of 0. */
static slot_terms get_slot_terms(const bin_splitter *splitter, const rt_node_search *search,
                                 int slot)
{
    const rt_split_context *context = splitter->context;
    const int32_t *channels = context->by_position.fixed_point + search->node.begin;
    int first_arm_channel = context->gradient_count + context->has_hessians;
    int arm = slot - 1 - first_arm_channel;
    if (slot == splitter->slot_count)
        return (slot_terms){channels, 0, 0};
    if (arm < 0)
        return (slot_terms){channels + (slot - 1) * context->stride, 0, -1};
    return (slot_terms){channels + (first_arm_channel + arm / 2) * context->stride, 16 * (arm % 2),
                        1};
}

/* A pair is high * 2^32 + low, for signed `low`. */
static void pack_terms(const bin_splitter *splitter, const rt_node_search *search)
{
    int64_t row_count = search->row_count;
    uint64_t *restrict terms = splitter->terms;
    const int32_t *gradients = get_slot_terms(splitter, search, 1).values;
    for (int64_t i = 0; i < row_count; i++)
        terms[i] = (uint64_t)gradients[i] << 32 | 1;
    for (int pair = 1; pair < splitter->pair_count; pair++) {
        slot_terms low = get_slot_terms(splitter, search, 2 * pair);
        slot_terms high = get_slot_terms(splitter, search, 2 * pair + 1);
        terms += splitter->context->stride;
        for (int64_t i = 0; i < row_count; i++)
            terms[i] = ((uint64_t)(high.values[i] >> high.shift & high.mask) << 32) +
                       (uint64_t)(low.values[i] >> low.shift & low.mask);
    }
}

/* Adds the terms of row_count rows to pair_count consecutive pairs, in BIN_LANE_UNROLL lanes. */
RT_INLINE void add_rows_to_bins(const bin_splitter *splitter, const uint8_t *const *columns,
                                const int32_t *row_indices, const uint64_t *terms,
                                int64_t row_count, int pair_count, uint64_t *bins)
{
    const uint8_t *codes[BIN_LANE_UNROLL];
    memcpy(codes, columns, sizeof codes);
    const uint64_t *second_terms = terms + splitter->context->stride;
    for (int64_t i = 0, column_count = splitter->column_count; i < row_count; i++) {
        int64_t offset = row_indices[i] * column_count;
        uint64_t first_term = terms[i], second_term = pair_count > 1 ? second_terms[i] : 0;
        UNROLLED for (int lane = 0; lane < BIN_LANE_UNROLL; lane++)
        {
            uint64_t *bin = bins + (size_t)codes[lane][offset] * LANES + lane;
            bin[0] += first_term;
            if (pair_count > 1)
                bin[PAIR_BIN_COUNT] += second_term;
        }
    }
}

/* Fills the bins of the first lane_count lanes. A few further lanes repeat the first feature. */
static void fill_bins(const bin_splitter *splitter, const rt_node_search *search,
                      const int32_t *features, int lane_count)
{
    const rt_split_context *context = splitter->context;
    const uint8_t *columns[LANES];
    for (int lane = 0; lane < LANES; lane++)
        columns[lane] =
            splitter->codes + splitter->column_indices[features[lane < lane_count ? lane : 0]];
    for (int64_t first = 0; first < search->row_count; first += BIN_CHUNK_ROWS) {
        const int32_t *rows = context->by_position.row_indices + search->node.begin + first;
        int64_t count = rt_min(BIN_CHUNK_ROWS, search->row_count - first);
        for (int64_t pair = 0; pair < splitter->pair_count; pair += 2)
            for (int lane = 0; lane < lane_count; lane += BIN_LANE_UNROLL) {
                uint64_t *bins = splitter->bins + pair * PAIR_BIN_COUNT + lane;
                const uint64_t *terms = splitter->terms + pair * context->stride + first;
                if (pair + 1 < splitter->pair_count)
                    add_rows_to_bins(splitter, columns + lane, rows, terms, count, 2, bins);
                else
                    add_rows_to_bins(splitter, columns + lane, rows, terms, count, 1, bins);
            }
    }
}

/* Sets left_sums from the bins of the first code_count codes, and clears those bins. */
static void accumulate_bins(const bin_splitter *splitter, int64_t code_count)
{
    for (int64_t pair = 0; pair < splitter->pair_count; pair++) {
        uint64_t *bins = splitter->bins + pair * PAIR_BIN_COUNT;
        vi *left_sums = splitter->left_sums + 2 * pair * RT_MAX_BIN_CODES;
        vi low_sums = {}, high_sums = {};
        for (int64_t code = 0; code < code_count; code++, bins += LANES) {
            vi low, high;
            v_load_halves(bins, &low, &high);
            memset(bins, 0, LANES * sizeof *bins);
            left_sums[code] = low_sums += low;
            /* A negative `low` has borrowed 1 from `high`. */
            left_sums[RT_MAX_BIN_CODES + code] = high_sums += high + (low >> 31);
        }
    }
}

/* Code 0 has the missing rows. */
RT_INLINE vi get_left_sums(const vi *left_sums, int64_t slot, int64_t code, bool missing_right)
{
    left_sums += slot * RT_MAX_BIN_CODES;
    return missing_right ? left_sums[code] - left_sums[0] : left_sums[code];
}

/* Returns each lane's largest gain, as the bits of a float, and sets *low_codes to the first code
 * after which a cut has it. is_simple means one channel, and missing rows on the left. */
RT_INLINE vi scan_bins(const bin_splitter *splitter, const rt_node_search *search,
                       int64_t code_count, bool missing_right, bool is_simple, vi *low_codes)
{
    const rt_split_context *context = splitter->context;
    const vi *left_sums = splitter->left_sums;
    int gradient_count = is_simple ? 1 : context->gradient_count;
    int arm_count = is_simple ? 0 : context->arm_count;
    bool has_hessians = !is_simple && context->has_hessians;
    vi best_gains = {}, best_codes = {}, codes = {};
    vi hessian_sum = v_broadcast(search->fixed_hessian_sum);
    for (int64_t code = 0; code < code_count - 1; code++, codes += 1) {
        vi counts = get_left_sums(left_sums, 0, code, missing_right);
        vf sum = v_to_float(get_left_sums(left_sums, 1, code, missing_right)), other_squares = {};
        for (int k = 1; k < gradient_count; k++) {
            vf other = v_to_float(get_left_sums(left_sums, 1 + k, code, missing_right));
            other_squares += other * other;
        }
        vi hessians = has_hessians
                          ? get_left_sums(left_sums, 1 + gradient_count, code, missing_right)
                          : counts;
        vm admissible = test_child_counts(counts, search->min_child_size, search->row_count);
        for (int arm = 0; arm < arm_count; arm++)
            admissible &=
                test_child_counts(get_left_sums(left_sums, 1 + gradient_count + has_hessians + arm,
                                                code, missing_right),
                                  search->gradients.min_arm_rows[arm], search->arm_row_counts[arm]);
        vf squares = is_simple ? sum * sum : sum * sum + other_squares;
        vi gains = v_select(admissible, compute_gains(squares, hessians, hessian_sum), (vi){});
        best_codes = v_select(m_greater(gains, best_gains), codes, best_codes);
        best_gains = v_max(best_gains, gains);
    }
    *low_codes = best_codes;
    return best_gains;
}

static void propose_best_bins(const bin_splitter *splitter, rt_node_search *search,
                              const int32_t *features, vi gains, vi low_codes, bool missing_right)
{
    int32_t max_gain = v_reduce_max(gains);
    for (unsigned lanes = find_best_lanes(gains, max_gain); lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        if (!rt_propose_split(search, max_gain, features[lane]))
            continue;
        const vi *left_counts = splitter->left_sums;
        const int32_t *rows = splitter->example_rows +
                              (int64_t)splitter->column_indices[features[lane]] * RT_MAX_BIN_CODES;
        uint32_t low_code = low_codes[lane], high_code = low_code + 1;
        while (left_counts[high_code][lane] == left_counts[low_code][lane])
            high_code++;
        search->node.best.low_row = rows[low_code];
        search->node.best.high_row = rows[high_code];
        search->node.best.missing_right = missing_right;
    }
}

static void search_bins(rt_splitter *base, rt_node_search *search)
{
    const bin_splitter *splitter = (const bin_splitter *)base;
    const rt_feature_ranks *feature_ranks = splitter->context->ranks->feature_ranks;
    int32_t candidate_count = search->feature_counts[RT_SPLITTER_BINS];
    pack_terms(splitter, search);
    for (int32_t first = 0; first < candidate_count; first += LANES) {
        const int32_t *features = search->features[RT_SPLITTER_BINS] + first;
        int used_lane_count = (int)rt_min(LANES, candidate_count - first);
        vm used = m_from_bits(get_prefix_lane_bits(used_lane_count));
        int64_t code_count = 0;
        for (int lane = 0; lane < used_lane_count; lane++)
            code_count = rt_max(code_count, feature_ranks[features[lane]].code_count);
        fill_bins(splitter, search, features, used_lane_count);
        accumulate_bins(splitter, code_count);
        vi codes;
        vi gains = splitter->slot_count == 2
                       ? scan_bins(splitter, search, code_count, false, true, &codes)
                       : scan_bins(splitter, search, code_count, false, false, &codes);
        propose_best_bins(splitter, search, features, v_select(used, gains, (vi){}), codes, false);
        vm has_missing = used & m_greater(splitter->left_sums[0], (vi){});
        if (!m_to_bits(has_missing))
            continue;
        /* The cut after a lane's last code mirrors the one after its missing rows. It has the same
         * gain, and so is never accepted. */
        gains = scan_bins(splitter, search, code_count, true, false, &codes);
        propose_best_bins(splitter, search, features, v_select(has_missing, gains, (vi){}), codes,
                          true);
    }
}

static bool assign_bin_sides(rt_splitter *base, const rt_open_node *node, rt_tree_structure *,
                             rt_split *split, int32_t *sides)
{
    const bin_splitter *splitter = (const bin_splitter *)base;
    if (splitter->context->ranks->feature_ranks[split->feature].has_missing)
        return rt_assign_sides_by_code(splitter->context, node, split, sides);
    const uint8_t *codes = splitter->codes + splitter->column_indices[split->feature];
    const int32_t *row_indices = splitter->context->by_position.row_indices + node->begin;
    int64_t row_count = node->end - node->begin, column_count = splitter->column_count;
    uint8_t low_code = codes[node->best.low_row * column_count];
    for (int64_t i = 0; i < row_count; i++)
        sides[i] = codes[row_indices[i] * column_count] > low_code;
    return false;
}

static void create_code_table(bin_splitter *splitter, rt_arena *arena)
{
    const rt_ranks *ranks = splitter->context->ranks;
    int32_t *features = RT_NEW(arena, int32_t, ranks->feature_count);
    splitter->column_indices = RT_NEW(arena, int32_t, ranks->feature_count);
    int64_t column_count = 0;
    for (int32_t feature = 0; feature < ranks->feature_count && !arena->failed; feature++)
        if (rt_can_use_bins(splitter->context, feature)) {
            splitter->column_indices[feature] = (int32_t)column_count;
            features[column_count++] = feature;
        }
    splitter->column_count = column_count;
    uint8_t *codes = splitter->codes = RT_NEW(arena, uint8_t, (ranks->row_count * column_count));
    int32_t *example_rows = splitter->example_rows =
        RT_NEW(arena, int32_t, (column_count * RT_MAX_BIN_CODES));
    if (arena->failed)
        return;
    for (int32_t row = 0; row < ranks->row_count; row++) {
        const int32_t *row_codes = ranks->codes + row * ranks->feature_count;
        for (int64_t column = 0; column < column_count; column++) {
            int32_t code = row_codes[features[column]];
            *codes++ = (uint8_t)code;
            example_rows[column * RT_MAX_BIN_CODES + code] = row;
        }
    }
}

static rt_splitter *create_bin_splitter(const rt_split_context *context, rt_arena *arena)
{
    int slot_count = rt_count_bin_slots(context), pair_count = (slot_count + 1) / 2;
    bin_splitter splitter = {
        .base = {.search = search_bins, .assign_sides = assign_bin_sides},
        .context = context,
        .slot_count = slot_count,
        .pair_count = pair_count,
        .bins = RT_NEW_ZERO(arena, uint64_t, ((int64_t)pair_count * PAIR_BIN_COUNT)),
        .left_sums = RT_NEW(arena, vi, ((int64_t)pair_count * 2 * RT_MAX_BIN_CODES)),
        .terms = RT_NEW(arena, uint64_t, (pair_count * context->stride))};
    create_code_table(&splitter, arena);
    return (rt_splitter *)RT_NEW_COPY(arena, bin_splitter, &splitter, 1);
}
