/* Out-of-bag estimates are refused like in-sample ones. Each depends on the outcomes of the other
 * rows, so the terms of a rank-weighted effect are dependent, and their mean is biased downwards.
 */
#include "effects/priorities.h"

#include "base/sort.h"
#include "forest/forest.h"
#include "math/elementary.h"

/* An independent rule almost always fails the test on this many rows, which avoids predicting all.
 */
static constexpr int SCREENING_ROW_COUNT = 128;
/* A monotone relation is evidence only if its probability under a random order is below 1e-6. */
static constexpr double MIN_LOG_ORDER_COUNT = 14.5;

/* The rows on which one rule is compared with the forest's estimates. */
typedef struct comparison {
    int64_t row_count;
    double *x, *priority, *in_sample, *out_of_bag; /* the estimates are rows x outputs */
    rt_sort_item *items;
} comparison;

typedef enum relation : uint8_t { UNRELATED, MONOTONE_BY_CHANCE, MONOTONE, EQUAL } relation;

/* Returns how the priorities depend on values[i * stride]. Skips the values that are NaN. */
static relation find_relation(const comparison *rows, const double *values, int64_t stride)
{
    int64_t count = 0;
    bool is_equal = true;
    for (int32_t i = 0; i < rows->row_count; i++)
        if (!isnan(values[i * stride])) {
            rows->items[count++] = (rt_sort_item){rt_get_sort_key(values[i * stride]), i};
            is_equal &= values[i * stride] == rows->priority[i];
        }
    if (is_equal)
        return count > 0 ? EQUAL : UNRELATED;
    rt_sort_items(rows->items, rows->items + count, count);
    bool increases = false, decreases = false;
    /* The log of the multinomial coefficient: the orders of the priorities of the distinct values.
     */
    double log_order_count = 0, distinct_count = 1, run_length = 1;
    for (const rt_sort_item *item = rows->items + 1; item < rows->items + count; item++) {
        double previous = rows->priority[item[-1].index], current = rows->priority[item->index];
        bool is_tied = item->key == item[-1].key;
        increases |= current > previous;
        decreases |= current < previous;
        if ((increases && decreases) || (is_tied && current != previous))
            return UNRELATED;
        if (is_tied)
            continue;
        run_length = current == previous ? run_length + 1 : 1;
        log_order_count += rt_log(++distinct_count / run_length);
    }
    return log_order_count >= MIN_LOG_ORDER_COUNT ? MONOTONE : MONOTONE_BY_CHANCE;
}

/* Fills `rows` with `row_count` evenly spaced rows of the summary. */
[[nodiscard]] static rtree_status gather_rows(rt_analysis *analysis, const rtree_matrix *priorities,
                                              int64_t rule, int64_t row_count, comparison *rows)
{
    rt_summary *summary = &analysis->summary;
    int64_t feature_count = summary->data->x.cols, output_count = analysis->output_count;
    int64_t value_count = row_count * output_count;
    RT_TRY(rt_check_dense_copy(&summary->data->x, row_count,
                               "the check that priorities are not the forest's own estimates",
                               summary->err));
    *rows = (comparison){.row_count = row_count,
                         .x = RT_NEW(&summary->arena, double, (row_count * feature_count)),
                         .priority = RT_NEW(&summary->arena, double, row_count),
                         .in_sample = RT_NEW(&summary->arena, double, value_count),
                         .out_of_bag = RT_NEW(&summary->arena, double, value_count),
                         .items = RT_NEW(&summary->arena, rt_sort_item, 2 * row_count)};
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    /* The caller's effect_fit may come from other rows, and is then a valid rule. */
    const double *out_of_bag = summary->data->roles[RT_ROLE_EFFECT_FIT].values
                                   ? summary->forest->oob_estimates
                                   : analysis->effect;
    for (int64_t i = 0; i < row_count; i++) {
        int64_t row = summary->rows.row_indices[i * summary->rows.row_count / row_count];
        rt_matrix_copy_rows(&summary->data->x, row, 1, rows->x + i * feature_count);
        rows->priority[i] = rt_matrix_get(priorities, row, rule);
        for (int64_t k = 0; k < output_count; k++)
            rows->out_of_bag[i * output_count + k] =
                out_of_bag ? out_of_bag[row * output_count + k] : NAN;
    }
    rtree_matrix x = rt_matrix_wrap(rows->x, row_count, feature_count);
    return rtree_forest_predict(summary->forest, &x, &summary->options, rows->in_sample, nullptr,
                                value_count, summary->err);
}

static bool is_related_to_any_column(const comparison *rows, const double *values,
                                     int64_t column_count)
{
    for (int64_t j = 0; j < column_count; j++)
        if (find_relation(rows, values + j, column_count) != UNRELATED)
            return true;
    return false;
}

/* Returns the kind of estimate that the priorities were computed from, or nullptr. A prespecified
 * rule can be monotone in the estimates too, if the effect is strong. It is recognised by being
 * monotone in both kinds of estimate, or in one feature. */
static const char *find_source(const comparison *rows, int64_t output_count, int64_t feature_count)
{
    for (int64_t k = 0; k < output_count; k++) {
        relation in_sample = find_relation(rows, rows->in_sample + k, output_count);
        relation out_of_bag = find_relation(rows, rows->out_of_bag + k, output_count);
        bool is_monotone_in_one = (in_sample == MONOTONE) != (out_of_bag == MONOTONE);
        if (in_sample == EQUAL || out_of_bag == EQUAL ||
            (is_monotone_in_one && !is_related_to_any_column(rows, rows->x, feature_count)))
            return in_sample >= out_of_bag ? "in-sample" : "out-of-bag";
    }
    return nullptr;
}

rtree_status rt_analysis_check_priorities(rt_analysis *analysis, const rtree_matrix *priorities,
                                          const char *name)
{
    const rt_summary *summary = &analysis->summary;
    int64_t row_count = summary->rows.row_count, output_count = analysis->output_count;
    for (int64_t rule = 0; summary->forest && rule < priorities->cols; rule++) {
        comparison rows;
        RT_TRY(
            gather_rows(analysis, priorities, rule, rt_min(row_count, SCREENING_ROW_COUNT), &rows));
        if (!is_related_to_any_column(&rows, rows.in_sample, output_count) &&
            !is_related_to_any_column(&rows, rows.out_of_bag, output_count))
            continue;
        RT_TRY(gather_rows(analysis, priorities, rule, row_count, &rows));
        const char *source = find_source(&rows, output_count, summary->data->x.cols);
        if (source)
            return rt_set_error(summary->err, RTREE_INVALID_DATA,
                                "%s follow this forest's own %s predictions, so the test "
                                "would be invalid: fit another forest on half of the rows, pass "
                                "its predict(x) as %s, and set subset to the held-out half",
                                name, source, name);
    }
    return RTREE_OK;
}
