/* The mask splitter, for features with few distinct values. Each possible cut is one bit of a row's
 * split mask (data/split_masks.h), and each candidate cut takes one vector lane. A masked add
 * accumulates a row's gradient into every cut that sends it left, so nothing is sorted. */

typedef struct mask_splitter {
    rt_splitter base;
    const rt_split_context *context;
    /* By candidate cut of the current node. */
    int32_t *bit_indices, *left_counts, *gains;
} mask_splitter;

/* The most vectors of cuts whose sums fit in registers. */
static constexpr int MAX_CUT_VECTORS = 4;

/* For vector_count vectors of cuts, sums (term >> shift & term_mask) of `channel` over the left
 * rows into `sums`, and counts those rows into `counts` unless it is nullptr. */
RT_INLINE void sum_left_rows(const rt_split_context *context, const rt_node_search *search,
                             const int32_t *bit_indices, int vector_count, int channel, int shift,
                             uint32_t term_mask, vi *sums, vi *counts)
{
    const int32_t *row_indices = context->by_position.row_indices + search->node.begin;
    const int32_t *terms =
        context->by_position.fixed_point + channel * context->stride + search->node.begin;
    const int32_t *left_bits = (const int32_t *)context->ranks->masks.left_bits;
    int64_t half_word_count = 2 * context->ranks->masks.word_count;
    vi local_sums[MAX_CUT_VECTORS] = {}, local_counts[MAX_CUT_VECTORS] = {};
    vi half_words[MAX_CUT_VECTORS], bits[MAX_CUT_VECTORS];
    UNROLLED for (int64_t v = 0; v < vector_count; v++)
    {
        half_words[v] = v_load(bit_indices + v * LANES) >> 5;
        bits[v] = v_broadcast(1) << (v_load(bit_indices + v * LANES) & 31);
    }
    for (int64_t i = 0, row_count = search->row_count; i < row_count; i++) {
        const int32_t *row_bits = left_bits + row_indices[i] * half_word_count;
        vi term = v_broadcast((uint32_t)terms[i] >> shift & term_mask);
        UNROLLED for (int v = 0; v < vector_count; v++)
        {
            vm goes_left =
                m_equal(v_lookup(row_bits, half_word_count, half_words[v]) & bits[v], bits[v]);
            local_sums[v] = v_masked_add(goes_left, local_sums[v], term);
            local_counts[v] = v_masked_add(goes_left, local_counts[v], v_broadcast(1));
        }
    }
    UNROLLED for (int v = 0; v < vector_count; v++)
    {
        sums[v] = local_sums[v];
        if (counts)
            counts[v] = local_counts[v];
    }
}

/* Sets the left_counts and gains of a constant vector_count vectors of cuts, from index `first`. */
RT_INLINE void evaluate_cuts(const mask_splitter *splitter, const rt_node_search *search,
                             int64_t first, int vector_count)
{
    const rt_split_context *context = splitter->context;
    const int32_t *bit_indices = splitter->bit_indices + first;
    vi sums[MAX_CUT_VECTORS], counts[MAX_CUT_VECTORS], hessians[MAX_CUT_VECTORS];
    vf other_squares[MAX_CUT_VECTORS] = {};
    vm admissible[MAX_CUT_VECTORS];
    int first_arm_channel = context->gradient_count + context->has_hessians;
    sum_left_rows(context, search, bit_indices, vector_count, 0, 0, UINT32_MAX, sums, counts);
    UNROLLED for (int v = 0; v < vector_count; v++)
    {
        admissible[v] = test_child_counts(counts[v], search->min_child_size, search->row_count);
        hessians[v] = counts[v];
    }
    for (int pass = 1; pass < first_arm_channel + context->arm_count; pass++) {
        int arm = pass - first_arm_channel;
        vi totals[MAX_CUT_VECTORS];
        sum_left_rows(context, search, bit_indices, vector_count,
                      arm < 0 ? pass : first_arm_channel + arm / 2, arm < 0 ? 0 : 16 * (arm % 2),
                      arm < 0 ? UINT32_MAX : 1, totals, nullptr);
        UNROLLED for (int v = 0; v < vector_count; v++)
        {
            if (pass < context->gradient_count)
                other_squares[v] += v_to_float(totals[v]) * v_to_float(totals[v]);
            else if (arm < 0)
                hessians[v] = totals[v];
            else
                admissible[v] &= test_child_counts(totals[v], search->gradients.min_arm_rows[arm],
                                                   search->arm_row_counts[arm]);
        }
    }
    UNROLLED for (int64_t v = 0; v < vector_count; v++)
    {
        vf sum = v_to_float(sums[v]);
        vi gains = compute_gains(sum * sum + other_squares[v], hessians[v],
                                 v_broadcast(search->fixed_hessian_sum));
        v_store(splitter->gains + first + v * LANES, v_select(admissible[v], gains, (vi){}));
        v_store(splitter->left_counts + first + v * LANES, counts[v]);
    }
}

/* Proposes candidate cut `first`. Of a feature's cuts with equal gains, the first is accepted. */
static void propose_cut(const mask_splitter *splitter, rt_node_search *search, int64_t first,
                        int64_t cut_count)
{
    const rt_mask_cut *cut = splitter->context->ranks->masks.cuts + splitter->bit_indices[first];
    if (!rt_propose_split(search, splitter->gains[first], cut->feature))
        return;
    /* Values that are absent from the node give equivalent cuts. The threshold lies between two
     * values that are present. */
    const rt_mask_cut *last = cut;
    for (int64_t next = first + 1;
         next < cut_count && splitter->bit_indices[next] == splitter->bit_indices[next - 1] + 1 &&
         last[1].feature == cut->feature && last[1].low_row == last->high_row &&
         splitter->left_counts[next] == splitter->left_counts[first];
         next++)
        last++;
    search->node.best.cut = splitter->bit_indices[first] % 64;
    search->node.best.low_row = cut->low_row;
    search->node.best.high_row = last->high_row;
    search->node.best.missing_right = cut->missing_right;
}

/* Sets bit_indices, padded with copies of the first, and returns the number of candidate cuts. */
static int64_t list_candidate_cuts(const mask_splitter *splitter, const rt_node_search *search)
{
    const rt_split_masks masks = splitter->context->ranks->masks;
    const int32_t *features = search->features[RT_SPLITTER_MASKS];
    int32_t *bit_indices = splitter->bit_indices;
    int64_t cut_count = 0;
    for (int32_t i = 0, count = search->feature_counts[RT_SPLITTER_MASKS]; i < count; i++) {
        int32_t first_bit = 64 * masks.word_indices[features[i]];
        for (uint64_t bits = masks.feature_bits[features[i]]; bits; bits &= bits - 1)
            bit_indices[cut_count++] = first_bit + __builtin_ctzll(bits);
    }
    UNROLLED for (int64_t v = 0; v < 2; v++)
        v_store(bit_indices + cut_count + v * LANES, v_broadcast(bit_indices[0]));
    return cut_count;
}

static void search_masks(rt_splitter *base, rt_node_search *search)
{
    const mask_splitter *splitter = (const mask_splitter *)base;
    int64_t cut_count = list_candidate_cuts(splitter, search);
    for (int64_t first = 0; first < cut_count; first += (int64_t)MAX_CUT_VECTORS * LANES) {
        int64_t vector_count = (cut_count - first + LANES - 1) / LANES;
        if (vector_count > 2)
            evaluate_cuts(splitter, search, first, MAX_CUT_VECTORS);
        else if (vector_count == 2)
            evaluate_cuts(splitter, search, first, 2);
        else
            evaluate_cuts(splitter, search, first, 1);
    }
    vi max_gains = {};
    for (int64_t i = 0; i < cut_count; i += LANES)
        max_gains = v_max(max_gains, v_load(splitter->gains + i));
    int32_t max_gain = v_reduce_max(max_gains);
    for (int64_t i = 0; i < cut_count; i += LANES)
        for (unsigned lanes = find_best_lanes(v_load(splitter->gains + i), max_gain); lanes;
             lanes &= lanes - 1)
            propose_cut(splitter, search, i + __builtin_ctz(lanes), cut_count);
}

/* node->best.cut is the index of a bit in its word. The masks are more compact than the codes, but
 * do not show whether a value is missing. */
static bool assign_mask_sides(rt_splitter *base, const rt_open_node *node, rt_tree_structure *,
                              rt_split *split, int32_t *sides)
{
    const rt_split_context *context = ((const mask_splitter *)base)->context;
    if (context->ranks->feature_ranks[split->feature].has_missing)
        return rt_assign_sides_by_code(context, node, split, sides);
    const rt_split_masks *masks = &context->ranks->masks;
    const uint64_t *left_bits = masks->left_bits + masks->word_indices[split->feature];
    const int32_t *row_indices = context->by_position.row_indices + node->begin;
    int64_t row_count = node->end - node->begin, word_count = masks->word_count;
    int bit = node->best.cut;
    for (int64_t i = 0; i < row_count; i++)
        sides[i] = (int32_t)(~left_bits[row_indices[i] * word_count] >> bit & 1);
    return false;
}

static rt_splitter *create_mask_splitter(const rt_split_context *context, rt_arena *arena)
{
    int64_t capacity = 64 * context->ranks->masks.word_count + RT_PADDING;
    mask_splitter splitter = {.base = {.search = search_masks, .assign_sides = assign_mask_sides},
                              .context = context,
                              .bit_indices = RT_NEW(arena, int32_t, capacity),
                              .left_counts = RT_NEW(arena, int32_t, capacity),
                              .gains = RT_NEW(arena, int32_t, capacity)};
    return (rt_splitter *)RT_NEW_COPY(arena, mask_splitter, &splitter, 1);
}
