/* Centres and rounds the gradients of a node. */

/* Sets search->arm_row_counts. Returns whether each arm has enough rows for two children. Without
 * double_precision, also writes the fixed-point channels of the arms. */
static bool count_arm_rows(const rt_split_context *context, rt_node_search *search)
{
    typedef uint8_t lane_bytes __attribute__((vector_size(LANES)));
    const uint8_t *arms = search->gradients.arm;
    int32_t *fixed_point = context->by_position.fixed_point;
    int64_t row_count = search->row_count;
    for (int arm = 0; arm < context->arm_count; arm += 2) {
        int64_t channel = context->gradient_count + context->has_hessians + arm / 2;
        int32_t *indicators =
            fixed_point ? fixed_point + channel * context->stride + search->node.begin : nullptr;
        int32_t counts[2] = {};
        for (int64_t i = 0; i < row_count; i += LANES) {
            lane_bytes bytes;
            memcpy(&bytes, arms + i, sizeof bytes);
            vi row_arms = {};
            UNROLLED for (int lane = 0; lane < LANES; lane++) row_arms[lane] = bytes[lane];
            vm is_valid = m_greater(v_broadcast(row_count - i), v_iota());
            vm is_first = is_valid & m_equal(row_arms, v_broadcast(arm));
            vm is_second = is_valid & m_equal(row_arms, v_broadcast(arm + 1));
            counts[0] += (int32_t)count_lanes(m_to_bits(is_first));
            counts[1] += (int32_t)count_lanes(m_to_bits(is_second));
            if (indicators)
                v_store(indicators + i, v_select(is_first, v_broadcast(1), (vi){}) |
                                            v_select(is_second, v_broadcast(1 << 16), (vi){}));
        }
        for (int k = 0; k < rt_min(2, context->arm_count - arm); k++) {
            search->arm_row_counts[arm + k] = counts[k];
            if (counts[k] / 2 < search->gradients.min_arm_rows[arm + k])
                return false;
        }
    }
    return true;
}

/* Weights and centres the gradients, and returns the largest of their L1 norms. Subtracting the
 * first row's value makes a constant gradient exactly 0. */
static double center_gradients(const rt_split_context *context, double *node_weights,
                               rt_node_search *search)
{
    const int32_t *row_indices = context->by_position.row_indices + search->node.begin;
    bool has_own_hessian = context->score->has_hessian || context->params.regular_leaf > 0;
    double *hessians = search->gradients.hessian, max_norm = 0;
    /* Without second derivatives, a row's Hessian is its weight. */
    double *weights = context->weights && !has_own_hessian ? hessians : node_weights;
    int64_t row_count = search->row_count;
    for (int64_t i = 0; context->weights && weights && i < row_count; i++)
        weights[i] = context->weights[row_indices[i]];
    search->hessian_sum =
        hessians ? scale_and_sum(hessians, 0, has_own_hessian ? weights : nullptr, row_count)
                 : (double)row_count;
    for (int k = 0; k < context->gradient_count; k++) {
        double *values = search->gradients.gradient + k * context->stride;
        double sum = scale_and_sum(values, has_own_hessian ? 0 : values[0], weights, row_count);
        double mean = search->hessian_sum > 0 ? sum / search->hessian_sum : 0;
        double norm = subtract_mean(values, mean, hessians, row_count);
        max_norm = norm > max_norm || isnan(norm) ? norm : max_norm;
    }
    return max_norm;
}

/* Writes the other fixed-point channels. Gradients get an L1 norm of at most 2^30, and Hessians a
 * sum of about 2^30. Each gradient's sum is made exactly 0, so that a split's gain is the same
 * computed from either child. Returns false if a scale factor is too large. */
static bool quantize_gradients(const rt_split_context *context, rt_node_search *search,
                               double max_norm)
{
    int32_t *channel = context->by_position.fixed_point + search->node.begin;
    int32_t row_count = search->row_count;
    int64_t stride = context->stride;
    double scale = 0x1p30 / max_norm, hessian_scale = 0x1p30 / search->hessian_sum;
    if (!(scale < 0x1p1000 && hessian_scale < 0x1p1000))
        return false;
    for (int k = 0; k < context->gradient_count; k++, channel += stride) {
        int32_t sum =
            quantize(search->gradients.gradient + k * stride, scale, 0, row_count, channel);
        channel[row_count - 1] -= sum;
    }
    search->fixed_hessian_sum = row_count;
    if (context->has_hessians)
        search->fixed_hessian_sum =
            quantize(search->gradients.hessian, hessian_scale, 1, row_count, channel);
    /* Only categorical features and best-first growth need gains in their true unit. Otherwise
     * gain_scale is 1, which cannot overflow for gradients of any magnitude. */
    double unit = max_norm * 0x1p-30 * search->fixed_hessian_sum;
    bool needs_true_gains = context->max_level_codes > 0 || context->params.max_leaves > 0;
    search->gain_scale = needs_true_gains ? unit * unit / search->hessian_sum : 1;
    return true;
}

static bool prepare_gradients(const rt_split_context *context, double *node_weights,
                              rt_node_search *search)
{
    bool is_regular = context->params.regular_leaf > 0;
    if (!is_regular && !count_arm_rows(context, search))
        return false;
    double max_norm = center_gradients(context, node_weights, search);
    if (is_regular)
        return isfinite(max_norm);
    if (!(max_norm > 0 && isfinite(max_norm) && search->hessian_sum > 0))
        return false;
    return context->params.double_precision || quantize_gradients(context, search, max_norm);
}
