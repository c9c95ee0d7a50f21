/* The categorical splitter, for unordered features. It orders a node's levels by mean gradient and
 * scans that order, which for one gradient finds the best of all subsets (Fisher 1958). A missing
 * value is treated as one more level. */
#include <float.h>

#include "base/sort.h"
#include "simd/simd.h"
#include "tree/split/common/scan.h"

/* The rows of one level in the current node. */
typedef struct level_statistics {
    int32_t row_count;
    int32_t next_entry; /* after order_entries: the index just past the level's entries */
    double hessian_sum, squared_gradient_sum, inverse_hessian_sum;
} level_statistics;

typedef struct categorical_splitter {
    rt_splitter base;
    const rt_split_context *context;
    rt_scanner scanner;
    /* By code; all zero between searches. */
    level_statistics *levels;
    double *gradient_sums; /* code count x gradient_count */
    /* The current feature's codes in the current node, in order of first occurrence. */
    int32_t present_count, *present_codes;
    int32_t *codes;    /* by position */
    double *direction; /* 2 x gradient_count */
    rt_sort_item *sort_items;
    int32_t *entries;
    /* From position node.begin: a row of each of the node.best.cut levels that an open node's split
     * sends right, in no order. */
    int32_t *right_rows;
    uint8_t *goes_right; /* by code; all zero outside assign_sides */
} categorical_splitter;

/* Has no branch on whether a row's level is new, since that is unpredictable. */
RT_INLINE void accumulate_levels(categorical_splitter *splitter, const rt_open_node *node,
                                 int32_t feature, int64_t gradient_count, const double *hessians)
{
    const rt_split_context *context = splitter->context;
    const double *gradients = context->by_position.gradients;
    const int32_t *feature_codes = context->ranks->codes + feature;
    const int32_t *row_indices = context->by_position.row_indices;
    int32_t *codes = splitter->codes, *present_codes = splitter->present_codes;
    level_statistics *levels = splitter->levels;
    double *sums = splitter->gradient_sums;
    int64_t feature_count = context->ranks->feature_count, stride = context->stride,
            present_count = 0;
    /* In a loop of their own, the cache misses overlap. */
    for (int64_t i = node->begin, end = node->end; i < end; i++)
        codes[i] = feature_codes[row_indices[i] * feature_count];
    for (int64_t i = node->begin, end = node->end; i < end; i++) {
        int32_t code = present_codes[present_count] = codes[i];
        level_statistics *level = &levels[code];
        present_count += level->row_count++ == 0;
        if (hessians)
            level->hessian_sum += hessians[i];
        for (int64_t k = 0; k < gradient_count; k++) {
            sums[code * gradient_count + k] += gradients[k * stride + i];
            level->squared_gradient_sum += gradients[k * stride + i] * gradients[k * stride + i];
        }
    }
    splitter->present_count = (int32_t)present_count;
}

typedef struct variance_components {
    double between_levels; /* the sum of squares, which bounds the gain of every cut */
    double noise_variance; /* the mean over levels of the mean squared gradient */
} variance_components;

/* Sets the statistics of the levels of `feature` in `node`. */
RT_INLINE variance_components compute_level_statistics(categorical_splitter *splitter,
                                                       const rt_open_node *node, int32_t feature,
                                                       int64_t gradient_count,
                                                       const double *hessians)
{
    variance_components variance = {};
    accumulate_levels(splitter, node, feature, gradient_count, hessians);
    for (int64_t i = 0, count = splitter->present_count; i < count; i++) {
        level_statistics *level = &splitter->levels[splitter->present_codes[i]];
        const double *sums = splitter->gradient_sums + splitter->present_codes[i] * gradient_count;
        double inverse = !hessians                       ? 1.0 / level->row_count
                         : level->hessian_sum >= DBL_MIN ? 1 / level->hessian_sum
                                                         : 0;
        for (int64_t k = 0; k < gradient_count; k++)
            variance.between_levels += sums[k] * inverse * sums[k];
        variance.noise_variance += level->squared_gradient_sum * inverse;
        level->inverse_hessian_sum = inverse;
    }
    variance.noise_variance /= splitter->present_count;
    return variance;
}

RT_INLINE void clear_level_statistics(const categorical_splitter *splitter, int64_t gradient_count)
{
    const int32_t *present_codes = splitter->present_codes;
    level_statistics *levels = splitter->levels;
    double *sums = splitter->gradient_sums;
    int64_t count = splitter->present_count;
    for (int64_t i = 0; i < count; i++) {
        levels[present_codes[i]] = (level_statistics){};
        sums[present_codes[i] * gradient_count] = 0;
    }
    for (int64_t k = 1; k < gradient_count; k++)
        for (int64_t i = 0; i < count; i++)
            sums[present_codes[i] * gradient_count + k] = 0;
}

/* Returns the mean gradient of level `code`, projected on splitter->direction. */
static double project_level(const categorical_splitter *splitter, int32_t code)
{
    int64_t gradient_count = splitter->context->gradient_count;
    double sum = 0;
    for (int64_t k = 0; k < gradient_count; k++)
        sum += splitter->gradient_sums[code * gradient_count + k] * splitter->direction[k];
    return sum * splitter->levels[code].inverse_hessian_sum;
}

/* Sets splitter->direction to the first principal axis of the levels' mean gradients. */
static void find_principal_direction(const categorical_splitter *splitter)
{
    constexpr int POWER_ITERATIONS = 4;
    int64_t gradient_count = splitter->context->gradient_count;
    double *direction = splitter->direction, *next = direction + gradient_count;
    for (int64_t k = 0; k < gradient_count; k++)
        direction[k] = 1 / sqrt((double)k + 1);
    for (int iteration = 0; gradient_count > 1 && iteration < POWER_ITERATIONS; iteration++) {
        double max_magnitude = 0;
        memset(next, 0, (size_t)gradient_count * sizeof *next);
        for (int32_t i = 0; i < splitter->present_count; i++) {
            int32_t code = splitter->present_codes[i];
            double projection = project_level(splitter, code);
            for (int64_t k = 0; k < gradient_count; k++)
                next[k] += projection * splitter->gradient_sums[code * gradient_count + k];
        }
        for (int64_t k = 0; k < gradient_count; k++)
            max_magnitude = fmax(max_magnitude, fabs(next[k]));
        for (int64_t k = 0; max_magnitude > 0 && k < gradient_count; k++)
            direction[k] = next[k] / max_magnitude;
    }
}

/* Returns adjusted_gain / gain. For L levels of pure noise, the sum of squares between them is
 * about sigma^2 chi^2(L - 1). The penalty is its excess over two levels, plus one standard
 * deviation, less 4 sigma^2, which a numeric feature gains by choosing among its thresholds. */
static double compute_gain_factor(int32_t level_count, variance_components variance)
{
    double extra_levels = level_count - 2, penalty = extra_levels + sqrt(2 * extra_levels) - 4;
    if (penalty <= 0)
        return 1;
    double noise = penalty * variance.noise_variance;
    return variance.between_levels > noise ? 1 - noise / variance.between_levels : 0;
}

/* Writes the node's positions to splitter->entries, grouped by level, in order of mean gradient. */
static void order_entries(const categorical_splitter *splitter, const rt_open_node *node)
{
    int32_t present_count = splitter->present_count;
    rt_sort_item *items = splitter->sort_items;
    find_principal_direction(splitter);
    for (int32_t i = 0; i < present_count; i++) {
        int32_t code = splitter->present_codes[i];
        items[i] = (rt_sort_item){rt_get_sort_key(project_level(splitter, code)), code};
    }
    rt_sort_items(items, items + present_count, present_count);
    for (int32_t i = 0, offset = 0; i < present_count; i++) {
        level_statistics *level = &splitter->levels[items[i].index];
        level->next_entry = offset;
        offset += level->row_count;
    }
    for (int32_t i = node->begin; i < node->end; i++)
        splitter->entries[splitter->levels[splitter->codes[i]].next_entry++] = i << RT_ENTRY_SHIFT;
    for (int32_t i = 0; i < present_count; i++) {
        const level_statistics *level = &splitter->levels[splitter->present_codes[i]];
        splitter->entries[level->next_entry - level->row_count] |= RT_ENTRY_NEW_VALUE;
    }
}

/* Makes the cut before entry `cut` the node's best split. Its smaller side is the right child. */
static void record_split(const categorical_splitter *splitter, rt_open_node *node, int32_t feature,
                         int32_t cut)
{
    const int32_t *row_indices = splitter->context->by_position.row_indices;
    bool is_prefix_smaller = cut < node->end - node->begin - cut;
    int32_t right_count = 0, *right_rows = splitter->right_rows + node->begin;
    node->best = (rt_split_candidate){.feature = feature};
    for (int32_t i = 0; i < splitter->present_count; i++) {
        int32_t code = splitter->present_codes[i], end = splitter->levels[code].next_entry;
        bool goes_right = (end <= cut) == is_prefix_smaller;
        right_rows[right_count] = row_indices[splitter->entries[end - 1] >> RT_ENTRY_SHIFT];
        right_count += goes_right & (code != 0);
        node->best.missing_right |= goes_right & (code == 0);
    }
    node->best.cut = right_count;
}

static void search_levels(categorical_splitter *splitter, rt_node_search *search, int32_t feature,
                          variance_components variance)
{
    /* Keeps a split available to a node that regular_leaf forces to split. */
    constexpr double MIN_REGULAR_GAIN_FACTOR = 1e-3;
    const rt_split_context *context = splitter->context;
    rt_open_node *node = &search->node;
    double gain_factor = compute_gain_factor(splitter->present_count, variance);
    if (context->params.regular_leaf > 0)
        gain_factor = fmax(gain_factor, MIN_REGULAR_GAIN_FACTOR);
    /* With double_precision, candidate_count includes the features that cannot win. */
    if (variance.between_levels * gain_factor <= node->best.adjusted_gain &&
        !context->params.double_precision)
        return;
    order_entries(splitter, node);
    double min_gain = gain_factor > 0 ? node->best.adjusted_gain / gain_factor : INFINITY;
    rt_scan_result result = rt_scan_entries(&splitter->scanner, search, &context->by_position,
                                            splitter->entries, min_gain);
    node->candidate_count += result.candidate_count;
    if (result.gain * gain_factor > 0) {
        record_split(splitter, node, feature, result.cut);
        node->best.gain = result.gain;
        node->best.adjusted_gain = result.gain * gain_factor;
    }
}

static void search_node(rt_splitter *base, rt_node_search *search)
{
    categorical_splitter *splitter = (categorical_splitter *)base;
    const rt_open_node *node = &search->node;
    const double *hessians = splitter->context->by_position.hessians;
    int gradient_count = splitter->context->gradient_count;
    for (int32_t i = 0; i < search->feature_counts[RT_SPLITTER_CATEGORICAL]; i++) {
        int32_t feature = search->features[RT_SPLITTER_CATEGORICAL][i];
        variance_components variance;
        /* Constant arguments specialise the inlined loops. */
        if (gradient_count > 1)
            variance = compute_level_statistics(splitter, node, feature, gradient_count, hessians);
        else if (hessians)
            variance = compute_level_statistics(splitter, node, feature, 1, hessians);
        else
            variance = compute_level_statistics(splitter, node, feature, 1, nullptr);
        if (splitter->present_count > 1)
            search_levels(splitter, search, feature, variance);
        clear_level_statistics(splitter, gradient_count);
    }
}

static bool assign_sides(rt_splitter *base, const rt_open_node *node, rt_tree_structure *structure,
                         rt_split *split, int32_t *sides)
{
    const categorical_splitter *splitter = (const categorical_splitter *)base;
    const rt_ranks *ranks = splitter->context->ranks;
    const int32_t *row_indices = splitter->context->by_position.row_indices + node->begin;
    const int32_t *right_rows = splitter->right_rows + node->begin;
    const int32_t *codes = ranks->codes + split->feature;
    int64_t feature_count = ranks->feature_count;
    int32_t right_count = node->best.cut;
    rt_sort_item *items = splitter->sort_items;
    uint8_t *goes_right = splitter->goes_right;
    goes_right[0] = split->missing_right;
    for (int32_t i = 0; i < right_count; i++) {
        items[i] = (rt_sort_item){(uint64_t)codes[right_rows[i] * feature_count], right_rows[i]};
        goes_right[items[i].key] = 1;
    }
    for (int32_t i = 0, row_count = node->end - node->begin; i < row_count; i++)
        sides[i] = goes_right[codes[row_indices[i] * feature_count]];
    goes_right[0] = 0;
    rt_sort_items(items, items + right_count, right_count);
    split->categorical = true;
    split->levels.first = structure->level_count;
    split->levels.count = right_count;
    for (int32_t i = 0; i < right_count; i++) {
        goes_right[items[i].key] = 0;
        structure->levels[structure->level_count++] =
            (int32_t)rt_feature_view_get(&ranks->features, items[i].index, split->feature);
    }
    return true;
}

rt_splitter *rt_categorical_splitter_create(const rt_split_context *context, rt_arena *arena)
{
    int64_t code_count = context->max_level_codes, gradient_count = context->gradient_count;
    categorical_splitter splitter = {.base = {.search = search_node, .assign_sides = assign_sides},
                                     .context = context,
                                     .scanner = rt_scanner_create(context, arena),
                                     .levels = RT_NEW_ZERO(arena, level_statistics, code_count),
                                     .gradient_sums =
                                         RT_NEW_ZERO(arena, double, (code_count * gradient_count)),
                                     .present_codes = RT_NEW(arena, int32_t, code_count + 1),
                                     .codes = RT_NEW(arena, int32_t, context->stride),
                                     .direction = RT_NEW(arena, double, 2 * gradient_count),
                                     .sort_items = RT_NEW(arena, rt_sort_item, 2 * code_count),
                                     .entries = RT_NEW(arena, int32_t, context->stride),
                                     .right_rows = RT_NEW(arena, int32_t, context->stride),
                                     .goes_right = RT_NEW_ZERO(arena, uint8_t, code_count)};
    return (rt_splitter *)RT_NEW_COPY(arena, categorical_splitter, &splitter, 1);
}
