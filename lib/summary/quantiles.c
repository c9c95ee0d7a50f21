#include "summary/quantiles.h"

#include "base/sort.h"

rtree_status rt_summary_compute_quantiles(rt_summary *summary, const rt_row_set *rows,
                                          const double *values, const double *probabilities,
                                          int64_t probability_count, double *quantiles)
{
    const int32_t *order = rt_argsort(values, 1, rows->row_count, &summary->arena);
    if (!order)
        return rt_set_out_of_memory(summary->err);
    double total_weight = rt_row_set_sum_weights(rows),
           cumulative_weight = rt_row_set_get_weight(rows, order[0]);
    for (int64_t k = 0, i = 0; k < probability_count; k++) {
        while (i + 1 < rows->row_count &&
               (cumulative_weight < probabilities[k] * total_weight || probabilities[k] == 1))
            cumulative_weight += rt_row_set_get_weight(rows, order[++i]);
        quantiles[k] = values[order[i]];
    }
    return RTREE_OK;
}

int64_t rt_find_upper_bound(const double *values, int64_t count, double bound)
{
    int64_t low = 0;
    while (low < count) {
        int64_t middle = low + (count - low) / 2;
        if (values[middle] > bound)
            count = middle;
        else
            low = middle + 1;
    }
    return low;
}
