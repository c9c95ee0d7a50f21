/* Finds the best cut in one ordering of a node's rows, in double precision. The ordering is given
 * as list entries (data/ranks.h) that index an rt_gradient_table. */
#ifndef RT_TREE_SPLIT_COMMON_SCAN_H
#define RT_TREE_SPLIT_COMMON_SCAN_H

#include "tree/split/common/exact_criterion.h"

/* Returns the number of leading entries that are missing. Requires size > 0. */
static inline int32_t rt_count_missing_entries(const int32_t *entries, int32_t size)
{
    if (!(entries[0] & RT_ENTRY_MISSING))
        return 0;
    int32_t last = 0;
    for (int32_t span = size; span > 1; span -= span / 2)
        last += entries[last + span / 2] & RT_ENTRY_MISSING ? span / 2 : 0;
    return last + 1;
}

/* Inclusive bounds; the range is empty if min > max. */
typedef struct rt_size_range {
    int32_t min, max;
} rt_size_range;

/* Returns the admissible sizes of a left child that starts after skipped_count entries, which go
 * right. `entries` index `arms`. */
rt_size_range rt_get_left_size_range(const rt_split_context *context, const rt_node_search *search,
                                     const uint8_t *arms, const int32_t *entries,
                                     int32_t skipped_count);

typedef struct rt_scanner {
    const rt_split_context *context;
    double *left_sums;                   /* by gradient */
    rt_exact_criterion *exact_criterion; /* nullptr without params.exact_criterion */
    double cached_odds, cached_log_odds;
} rt_scanner;

typedef struct rt_scan_result {
    double gain; /* 0 if no cut exceeds min_gain */
    int32_t cut; /* the index of the first entry after the cut */
    bool missing_right;
    double candidate_count; /* see rt_split_record; only with double_precision */
} rt_scan_result;

/* The caller checks arena->failed. */
rt_scanner rt_scanner_create(const rt_split_context *context, rt_arena *arena);
/* Scans the search->row_count entries, with missing values on the left and then on the right. Of
 * tied cuts, returns the first. */
rt_scan_result rt_scan_entries(rt_scanner *scanner, const rt_node_search *search,
                               const rt_gradient_table *table, const int32_t *entries,
                               double min_gain);

#endif
