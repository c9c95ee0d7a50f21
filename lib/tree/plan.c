/* Costs are in cycles for each row of a node of 2^log_size rows. They are rough measurements, and
 * affect only speed. */
#include "tree/plan.h"

#include "tree/dispatch.h"

/* The sizes at which costs are compared for each size class. */
static constexpr int SMALL_LOG_SIZE = 5;
static constexpr int LARGE_LOG_SIZE = 10;
/* The lane splitter counts each arm's rows in 15 bits. */
static constexpr int MAX_LANE_LOG_SIZE = 14;

static double estimate_lane_cost(const rt_split_context *context, double candidate_count,
                                 int log_size)
{
    const rt_tree_kernels *kernels = context->kernels;
    double lane_count = kernels->lane_count, size = 1 << log_size;
    double gather_cost =
        context->ranks->feature_count > kernels->max_lookup_size ? 2 * lane_count : 0;
    double lookup_cost = size > kernels->max_lookup_size ? 1.2 * lane_count : size / 32;
    double sort_cost =
        (0.25 + 0.15 * (log_size > 9)) * log_size * log_size * (lane_count > 4 ? 1 : 2);
    return ceil(candidate_count / lane_count) *
           (gather_cost + sort_cost + context->channel_count * (4 + lookup_cost));
}

static double estimate_presorted_cost(const rt_split_context *context, double list_count,
                                      double candidate_count, int log_size)
{
    double overhead = 50.0 / (1 << log_size);
    return list_count * (1.6 + overhead) +
           candidate_count * (1.2 * context->channel_count + overhead);
}

/* `fraction` is the probability that a feature is a candidate. */
static double estimate_mask_cost(const rt_split_context *context, const rt_feature_sampler *sampler,
                                 double fraction, int log_size)
{
    const rt_split_masks *masks = &context->ranks->masks;
    double lane_count = context->kernels->lane_count, cut_count = 0;
    for (int32_t i = 0; masks->word_count > 0 && i < sampler->eligible_count; i++)
        cut_count += __builtin_popcountll(masks->feature_bits[sampler->eligible[i]]);
    double half_word_count = 2 * (double)masks->word_count;
    double lookup_cost = half_word_count > context->kernels->max_lookup_size
                             ? lane_count
                             : ceil(half_word_count / lane_count);
    double pass_count = context->gradient_count + context->has_hessians + context->arm_count;
    return ceil(fraction * cut_count / lane_count) *
           (pass_count * (1 + lookup_cost) + 2 * lane_count / (1 << log_size));
}

static double estimate_bin_cost(const rt_split_context *context, double candidate_count,
                                double code_count, int log_size)
{
    double lane_count = context->kernels->lane_count;
    int pair_count = (rt_count_bin_slots(context) + 1) / 2;
    return ceil(candidate_count / lane_count) *
           (lane_count * (0.5 + pair_count) + 8.0 * pair_count * code_count / (1 << log_size));
}

/* Returns the splitter of `feature`, given the one for numeric features with many values. */
static rt_splitter_id select_splitter(const rt_split_context *context, int32_t feature,
                                      bool use_masks, rt_splitter_id numeric_splitter)
{
    const rt_ranks *ranks = context->ranks;
    if (ranks->feature_ranks[feature].is_constant)
        return RT_SPLITTER_NONE;
    if (ranks->feature_ranks[feature].level_count > 0)
        return RT_SPLITTER_CATEGORICAL;
    bool has_mask = ranks->masks.word_count > 0 && ranks->masks.feature_bits[feature];
    if (use_masks && has_mask)
        return RT_SPLITTER_MASKS;
    bool use_bins = numeric_splitter == RT_SPLITTER_PRESORTED &&
                    context->plan.is_enabled[RT_SPLITTER_BINS] && rt_can_use_bins(context, feature);
    return use_bins ? RT_SPLITTER_BINS : numeric_splitter;
}

/* Counts the eligible features that `id` would get if masks and lanes were both used. */
static double count_features(const rt_split_context *context, const rt_feature_sampler *sampler,
                             rt_splitter_id id)
{
    int32_t feature_count = 0;
    for (int32_t i = 0; i < sampler->eligible_count; i++)
        feature_count +=
            select_splitter(context, sampler->eligible[i], true, RT_SPLITTER_LANES) == id;
    return feature_count;
}

/* Returns the mean probability that an eligible feature is a candidate. */
static double get_candidate_fraction(const rt_feature_sampler *sampler)
{
    return sampler->expected_count / sampler->eligible_count;
}

/* Enables the mask and the bin splitter where they are the cheapest for large nodes. */
static void enable_tied_splitters(rt_split_context *context, const rt_feature_sampler *sampler)
{
    double fraction = get_candidate_fraction(sampler);
    double mask_count = count_features(context, sampler, RT_SPLITTER_MASKS);
    double mask_cost = estimate_mask_cost(context, sampler, fraction, LARGE_LOG_SIZE);
    bool use_masks =
        mask_cost < fmin(fmin(estimate_presorted_cost(context, mask_count, fraction * mask_count,
                                                      LARGE_LOG_SIZE),
                              estimate_lane_cost(context, fraction * mask_count, LARGE_LOG_SIZE)),
                         estimate_bin_cost(context, fraction * mask_count, 0, LARGE_LOG_SIZE));
    double bin_count = 0;
    for (int32_t i = 0; i < sampler->eligible_count; i++)
        bin_count += rt_can_use_bins(context, sampler->eligible[i]) &&
                     select_splitter(context, sampler->eligible[i], use_masks, RT_SPLITTER_LANES) ==
                         RT_SPLITTER_LANES;
    context->plan.is_enabled[RT_SPLITTER_MASKS] = use_masks;
    context->plan.is_enabled[RT_SPLITTER_BINS] =
        estimate_bin_cost(context, fraction * bin_count, RT_MAX_BIN_CODES, LARGE_LOG_SIZE) <
        estimate_presorted_cost(context, bin_count, fraction * bin_count, LARGE_LOG_SIZE);
}

static bool should_use_masks_in_small_nodes(const rt_split_context *context,
                                            const rt_feature_sampler *sampler)
{
    double fraction = get_candidate_fraction(sampler);
    double with_masks = fraction * count_features(context, sampler, RT_SPLITTER_MASKS);
    double without_masks = fraction * count_features(context, sampler, RT_SPLITTER_LANES);
    return context->plan.is_enabled[RT_SPLITTER_MASKS] &&
           estimate_mask_cost(context, sampler, fraction, SMALL_LOG_SIZE) +
                   estimate_lane_cost(context, without_masks, SMALL_LOG_SIZE) <
               estimate_lane_cost(context, without_masks + with_masks, SMALL_LOG_SIZE);
}

/* Sets the plan's splitter_ids and sole_splitter_id for one size class. Returns the number of
 * features that it assigns to numeric_splitter. */
static int32_t assign_features(rt_split_context *context, const rt_feature_sampler *sampler,
                               rt_node_size_class size_class, bool use_masks,
                               rt_splitter_id numeric_splitter)
{
    rt_splitter_id *splitter_ids = context->plan.splitter_ids[size_class];
    rt_splitter_id sole_id = RT_SPLITTER_NONE;
    int32_t assigned_count = 0;
    for (int64_t feature = 0; feature < context->ranks->feature_count; feature++)
        splitter_ids[feature] = RT_SPLITTER_NONE;
    for (int32_t i = 0; i < sampler->eligible_count; i++) {
        int32_t feature = sampler->eligible[i];
        splitter_ids[feature] = select_splitter(context, feature, use_masks, numeric_splitter);
        assigned_count += splitter_ids[feature] == numeric_splitter;
        sole_id =
            i == 0 || splitter_ids[feature] == sole_id ? splitter_ids[feature] : RT_SPLITTER_NONE;
    }
    context->plan.sole_splitter_id[size_class] = sole_id;
    return assigned_count;
}

/* Returns the node size up to which the lane splitter is faster than list_count presorted lists
 * and the bins, and its keys, which hold a code and a position, fit in 31 bits. */
static int32_t choose_max_small_node_size(const rt_split_context *context,
                                          const rt_feature_sampler *sampler, int32_t list_count)
{
    int64_t max_code_count = 1, max_bin_codes = 0, bin_count = 0;
    for (int64_t feature = 0; feature < context->ranks->feature_count; feature++) {
        int32_t code_count = context->ranks->feature_ranks[feature].code_count;
        if (context->plan.splitter_ids[RT_SMALL_NODE][feature] == RT_SPLITTER_LANES)
            max_code_count = rt_max(max_code_count, code_count);
        if (context->plan.splitter_ids[RT_LARGE_NODE][feature] == RT_SPLITTER_BINS) {
            max_bin_codes = rt_max(max_bin_codes, code_count);
            bin_count++;
        }
    }
    if (list_count + bin_count == 0 && context->plan.is_enabled[RT_SPLITTER_MASKS])
        return 16;
    double list_candidates = get_candidate_fraction(sampler) * list_count;
    double bin_candidates = get_candidate_fraction(sampler) * (double)bin_count;
    int32_t max_size = 1;
    for (int log_size = 1; log_size <= MAX_LANE_LOG_SIZE && max_code_count < INT32_MAX >> log_size;
         log_size++) {
        if (log_size > SMALL_LOG_SIZE - (list_count == 0) &&
            estimate_lane_cost(context, list_candidates + bin_candidates, log_size) >
                estimate_presorted_cost(context, list_count, list_candidates, log_size) +
                    estimate_bin_cost(context, bin_candidates, (double)max_bin_codes, log_size))
            break;
        max_size = 1 << log_size;
    }
    return max_size;
}

/* Assigns the features for both size classes, and returns the best max_small_node_size. Sets
 * *list_count to the number of features that need a sorted list in large nodes. */
static int32_t assign_splitters(rt_split_context *context, const rt_feature_sampler *sampler,
                                int32_t *list_count)
{
    if (context->params.double_precision) {
        assign_features(context, sampler, RT_SMALL_NODE, false, RT_SPLITTER_SCALAR);
        *list_count = assign_features(context, sampler, RT_LARGE_NODE, false, RT_SPLITTER_SCALAR);
        return 0;
    }
    assign_features(context, sampler, RT_SMALL_NODE,
                    should_use_masks_in_small_nodes(context, sampler), RT_SPLITTER_LANES);
    *list_count =
        assign_features(context, sampler, RT_LARGE_NODE,
                        context->plan.is_enabled[RT_SPLITTER_MASKS], RT_SPLITTER_PRESORTED);
    return choose_max_small_node_size(context, sampler, *list_count);
}

void rt_split_plan_init(rt_split_context *context, const rt_feature_sampler *sampler,
                        rt_arena *arena)
{
    rt_split_plan *plan = &context->plan;
    int64_t feature_count = context->ranks->feature_count;
    *plan = (rt_split_plan){.splitter_ids = {RT_NEW(arena, rt_splitter_id, feature_count),
                                             RT_NEW(arena, rt_splitter_id, feature_count)}};
    if (arena->failed)
        return;
    if (!context->params.double_precision)
        enable_tied_splitters(context, sampler);
    int32_t list_count = 0;
    plan->max_small_node_size = assign_splitters(context, sampler, &list_count);
    plan->small_node_capacity = plan->max_small_node_size;
    bool needs_lists = list_count > 0 && context->row_capacity > plan->max_small_node_size;
    plan->is_enabled[RT_SPLITTER_PRESORTED] = needs_lists && !context->params.double_precision;
    plan->is_enabled[RT_SPLITTER_LANES] = !context->params.double_precision;
    plan->is_enabled[RT_SPLITTER_SCALAR] = needs_lists && context->params.double_precision;
    plan->is_enabled[RT_SPLITTER_CATEGORICAL] = context->max_level_codes > 0;
}

void rt_split_plan_update(rt_split_context *context, const rt_feature_sampler *sampler)
{
    rt_split_plan *plan = &context->plan;
    int32_t list_count = 0, max_size = assign_splitters(context, sampler, &list_count);
    if (plan->is_enabled[RT_SPLITTER_PRESORTED])
        plan->max_small_node_size = (int32_t)rt_min(max_size, plan->small_node_capacity);
}

rt_splitter *rt_splitter_create(rt_splitter_id id, const rt_split_context *context, rt_arena *arena)
{
    rt_splitter_create_fn *const constructors[RT_SPLITTER_COUNT] = {
        [RT_SPLITTER_PRESORTED] = context->kernels->create_presorted_splitter,
        [RT_SPLITTER_LANES] = context->kernels->create_lane_splitter,
        [RT_SPLITTER_MASKS] = context->kernels->create_mask_splitter,
        [RT_SPLITTER_BINS] = context->kernels->create_bin_splitter,
        [RT_SPLITTER_SCALAR] = rt_scalar_splitter_create,
        [RT_SPLITTER_CATEGORICAL] = rt_categorical_splitter_create,
    };
    return constructors[id](context, arena);
}
