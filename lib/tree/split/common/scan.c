#include "tree/split/common/scan.h"

#include <float.h>

#include "math/elementary.h"
#include "simd/simd.h"

/* Gains within this ratio are tied: the same rows, summed in another order, differ by less. */
static constexpr double TIE_RATIO = 1 + 1e-11;

/* The row count that each arm still needs to reach its minimum in a child. */
typedef struct arm_deficits {
    int32_t by_arm[RT_MAX_ARMS + 1]; /* the last is for rows without an arm */
    int64_t total;
} arm_deficits;

static void reset_deficits(arm_deficits *deficits, int arm_count, const rt_node_search *search)
{
    deficits->total = deficits->by_arm[RT_MAX_ARMS] = 0;
    for (int arm = 0; arm < arm_count; arm++)
        deficits->total += deficits->by_arm[arm] = search->gradients.min_arm_rows[arm];
}

/* Consumes up to max_count entries, `step` apart, until no deficit remains. Returns their count. */
RT_INLINE int32_t consume_entries(arm_deficits *deficits, const uint8_t *arms,
                                  const int32_t *entries, int step, int32_t max_count)
{
    int32_t consumed_count = 0;
    int64_t total = deficits->total;
    for (; total > 0 && consumed_count < max_count; consumed_count++) {
        int arm = arms[entries[(int64_t)consumed_count * step] >> RT_ENTRY_SHIFT];
        total -= deficits->by_arm[arm < RT_MAX_ARMS ? arm : RT_MAX_ARMS]-- > 0;
    }
    deficits->total = total;
    return consumed_count;
}

rt_size_range rt_get_left_size_range(const rt_split_context *context, const rt_node_search *search,
                                     const uint8_t *arms, const int32_t *entries,
                                     int32_t skipped_count)
{
    int32_t row_count = search->row_count, remaining = row_count - skipped_count;
    rt_size_range range = {search->min_child_size,
                           (int32_t)rt_min(row_count - search->min_child_size, remaining - 1)};
    if (context->arm_count == 0)
        return range;
    arm_deficits deficits;
    reset_deficits(&deficits, context->arm_count, search);
    int32_t min_left = consume_entries(&deficits, arms, entries + skipped_count, 1, remaining);
    reset_deficits(&deficits, context->arm_count, search);
    consume_entries(&deficits, arms, entries, 1, skipped_count);
    int32_t min_right = consume_entries(&deficits, arms, entries + row_count - 1, -1, remaining);
    return (rt_size_range){(int32_t)rt_max(range.min, min_left),
                           (int32_t)rt_min(range.max, remaining - min_right)};
}

rt_scanner rt_scanner_create(const rt_split_context *context, rt_arena *arena)
{
    return (rt_scanner){.context = context,
                        .left_sums = RT_NEW(arena, double, context->gradient_count),
                        .exact_criterion = context->params.exact_criterion
                                               ? rt_exact_criterion_create(context, arena)
                                               : nullptr};
}

/* The number of admissible cuts seen so far, and their smallest and largest left size. */
typedef struct cut_statistics {
    int32_t cut_count, min_size, max_size;
} cut_statistics;

static void count_cuts(const int32_t *entries, rt_size_range range, cut_statistics *statistics)
{
    /* A count matters only while it is below 1 + log(RT_MAX_ROWS^2). */
    constexpr int32_t MAX_RELEVANT_COUNT = 42;
    int32_t first = range.min, last = range.max, cut_count = 0;
    while (first <= last && !(entries[first] & RT_ENTRY_NEW_VALUE))
        first++;
    while (first <= last && !(entries[last] & RT_ENTRY_NEW_VALUE))
        last--;
    if (first > last)
        return;
    for (int32_t k = first; k <= last && cut_count < MAX_RELEVANT_COUNT; k++)
        cut_count += entries[k] & RT_ENTRY_NEW_VALUE;
    *statistics = (cut_statistics){statistics->cut_count + cut_count,
                                   (int32_t)rt_min(statistics->min_size, first),
                                   (int32_t)rt_max(statistics->max_size, last)};
}

static double compute_candidate_count(rt_scanner *scanner, cut_statistics cuts, int32_t row_count)
{
    double odds = (double)cuts.max_size * (row_count - cuts.min_size) / cuts.min_size /
                  (row_count - cuts.max_size);
    /* Without ties, all the features of a node have the same odds. */
    if (odds != scanner->cached_odds) {
        scanner->cached_odds = odds;
        scanner->cached_log_odds = rt_log(odds);
    }
    double max_count = 1 + scanner->cached_log_odds;
    return cuts.cut_count < max_count ? cuts.cut_count : max_count;
}

/* The fast path of scan_general, for one gradient, without exact_criterion or regular_leaf. */
RT_INLINE int32_t scan_single_gradient(const rt_node_search *search, const rt_gradient_table *table,
                                       const int32_t *entries, rt_size_range range,
                                       bool has_hessians, double *best_gain)
{
    const double *gradients = table->gradients, *hessians = table->hessians;
    double hessian_sum = search->hessian_sum, min_ratio = *best_gain * TIE_RATIO / hessian_sum;
    double sum = 0, left_hessian = 0;
    int32_t best_size = 0;
    for (int32_t size = 1; size <= range.max; size++) {
        int32_t index = entries[size - 1] >> RT_ENTRY_SHIFT;
        sum += gradients[index];
        left_hessian += has_hessians ? hessians[index] : 1;
        double product = left_hessian * (hessian_sum - left_hessian);
        if (sum * sum > min_ratio * product && entries[size] & RT_ENTRY_NEW_VALUE &&
            size >= range.min && product > 0) {
            *best_gain = sum * sum / product * hessian_sum;
            min_ratio = sum * sum / product * TIE_RATIO;
            best_size = size;
        }
    }
    return best_size;
}

/* Returns the best left size in `range` and raises *best_gain, or returns 0 if none exceeds it. */
static int32_t scan_general(const rt_scanner *scanner, const rt_node_search *search,
                            const rt_gradient_table *table, const int32_t *entries,
                            rt_size_range range, double *best_gain)
{
    const rt_split_context *context = scanner->context;
    rt_exact_criterion *exact = scanner->exact_criterion;
    double *sums = scanner->left_sums, left_hessian = 0;
    int32_t best_size = 0;
    memset(sums, 0, (size_t)context->gradient_count * sizeof *sums);
    if (exact)
        rt_exact_criterion_reset(exact, &search->node);
    for (int32_t size = 1; size <= range.max; size++) {
        int32_t index = entries[size - 1] >> RT_ENTRY_SHIFT;
        double squares = 0;
        for (int k = 0; k < context->gradient_count; k++) {
            sums[k] += table->gradients[k * context->stride + index];
            squares += sums[k] * sums[k];
        }
        left_hessian += table->hessians ? table->hessians[index] : 1;
        if (exact)
            rt_exact_criterion_move_left(exact, table->row_indices[index]);
        if (size < range.min || !(entries[size] & RT_ENTRY_NEW_VALUE))
            continue;
        double product = left_hessian * (search->hessian_sum - left_hessian);
        double gain = exact         ? rt_exact_criterion_compute_gain(exact, &search->node)
                      : product > 0 ? squares / product * search->hessian_sum
                                    : 0;
        /* A node that regular_leaf forces to split takes the most balanced cut if none gains. */
        if (gain == 0 && context->params.regular_leaf > 0)
            gain = DBL_MIN * size * (search->row_count - size);
        if (gain > *best_gain * TIE_RATIO) {
            *best_gain = gain;
            best_size = size;
        }
    }
    return best_size;
}

rt_scan_result rt_scan_entries(rt_scanner *scanner, const rt_node_search *search,
                               const rt_gradient_table *table, const int32_t *entries,
                               double min_gain)
{
    const rt_split_context *context = scanner->context;
    int32_t missing_count = rt_count_missing_entries(entries, search->row_count);
    bool is_simple = context->gradient_count == 1 && !scanner->exact_criterion &&
                     context->params.regular_leaf == 0;
    double best_gain = min_gain;
    rt_scan_result result = {};
    cut_statistics cuts = {.min_size = search->row_count};
    for (int missing_right = 0; missing_right <= (missing_count > 0); missing_right++) {
        int32_t skipped_count = missing_right ? missing_count : 0, left_size = 0;
        const int32_t *scanned = entries + skipped_count;
        rt_size_range range =
            rt_get_left_size_range(context, search, table->arms, entries, skipped_count);
        if (!is_simple)
            left_size = scan_general(scanner, search, table, scanned, range, &best_gain);
        else if (table->hessians)
            left_size = scan_single_gradient(search, table, scanned, range, true, &best_gain);
        else
            left_size = scan_single_gradient(search, table, scanned, range, false, &best_gain);
        if (left_size > 0)
            result = (rt_scan_result){best_gain, skipped_count + left_size, missing_right, 0};
        if (context->params.double_precision)
            count_cuts(scanned, range, &cuts);
    }
    if (cuts.cut_count > 0)
        result.candidate_count = compute_candidate_count(scanner, cuts, search->row_count);
    return result;
}
