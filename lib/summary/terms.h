/* The terms of a projection or a balance table: numeric features, and indicators of factor levels.
 */
#ifndef RT_SUMMARY_TERMS_H
#define RT_SUMMARY_TERMS_H

#include "summary/summary.h"

/* Sentinels of rt_term.level: the numeric value of the feature, and its missing-value indicator. */
static constexpr int32_t RT_TERM_VALUE = -1;
static constexpr int32_t RT_TERM_MISSING = -2;

typedef struct rt_term {
    int32_t feature, level;
} rt_term;

typedef struct rt_terms {
    const rtree_data *features;
    int64_t term_count;
    rt_term *items;
} rt_terms;

/* Creates the terms that the option `columns` selects from `features`, or from summary->data if
 * `features` is nullptr. Only the levels that occur in summary->rows get a term. If
 * `for_regression`, the first such level is the reference and has no term. A feature with missing
 * values also gets a missing-value indicator. */
[[nodiscard]] rtree_status rt_terms_create(rt_summary *summary, const rtree_data *features,
                                           bool for_regression, rt_terms *terms);
/* Writes the `values` of term `index` for `rows`. A missing feature gives NaN, except in its
 * missing-value indicator. */
void rt_terms_get_values(const rt_terms *terms, int64_t index, const rt_row_set *rows,
                         double *values);
[[nodiscard]] rtree_status rt_terms_set_row_name(const rt_terms *terms, int64_t index,
                                                 rtree_table *table, int64_t row, rtree_error *err);

#endif
