/* Validates a panel, and indexes its rows by unit and period. */
#include "studies/panel.h"

#include <string.h>

#include "base/sort.h"

/* Writes the rank of values[row] among the distinct values of the summary's rows to ranks[row]. */
[[nodiscard]] static rtree_status rank_values(rt_summary *summary, const double *values,
                                              int32_t **ranks, int64_t *distinct_count)
{
    const rt_row_set *rows = &summary->rows;
    rt_sort_item *items = RT_NEW(&summary->arena, rt_sort_item, 2 * rows->row_count);
    *ranks = RT_NEW(&summary->arena, int32_t, summary->data->x.rows);
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < rows->row_count; i++)
        items[i] =
            (rt_sort_item){rt_get_sort_key(values[rows->row_indices[i]]), rows->row_indices[i]};
    rt_sort_items(items, items + rows->row_count, rows->row_count);
    *distinct_count = 0;
    for (int64_t i = 0; i < rows->row_count; i++) {
        *distinct_count += i == 0 || items[i].key != items[i - 1].key;
        (*ranks)[items[i].index] = (int32_t)(*distinct_count - 1);
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status insert_row(rt_panel *panel, int32_t row, int32_t unit,
                                             int32_t period)
{
    const rt_summary *summary = panel->summary;
    int32_t *entry = &panel->rows[unit * panel->period_count + period],
            cluster = summary->rows.unit_ids[row];
    double treatment = summary->data->roles[RT_ROLE_TREATMENT].values[row];
    if (*entry >= 0)
        return rt_set_error(summary->err, RTREE_INVALID_DATA,
                            "rows %d and %d have the same unit and period", *entry, row);
    if (panel->clusters[unit] >= 0 && panel->clusters[unit] != cluster)
        return rt_set_error(summary->err, RTREE_INVALID_DATA,
                            "the unit of row %d is in more than one cluster", row);
    if (treatment != 0 && treatment != 1)
        return rt_set_error(summary->err, RTREE_INVALID_DATA,
                            "treatment is %g in row %d, but a panel requires 0 or 1", treatment,
                            row);
    *entry = row;
    panel->clusters[unit] = cluster;
    panel->cluster_count = rt_max(panel->cluster_count, cluster + 1);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status find_adoption(rt_panel *panel, int64_t unit)
{
    const double *treatment = panel->summary->data->roles[RT_ROLE_TREATMENT].values;
    int32_t base_period = -1, adoption_period = (int32_t)panel->period_count;
    for (int32_t period = 0; period < panel->period_count; period++) {
        int32_t row = panel->rows[unit * panel->period_count + period];
        if (row < 0)
            continue;
        if (treatment[row] == 1)
            adoption_period = (int32_t)rt_min(adoption_period, period);
        else if (adoption_period > period)
            base_period = period;
        else
            return rt_set_error(panel->summary->err, RTREE_INVALID_DATA,
                                "treatment switches off in row %d, but must stay 1 after adoption; "
                                "for fixed effects, fit a causal forest with the unit as a "
                                "categorical feature and as the cluster",
                                row);
    }
    panel->base_periods[unit] = base_period;
    panel->adoption_periods[unit] = adoption_period;
    return RTREE_OK;
}

rtree_status rt_panel_init(rt_summary *summary, const double *units, const double *periods,
                           rt_panel *panel)
{
    *panel = (rt_panel){.summary = summary};
    int32_t *unit_ranks = nullptr, *period_ranks = nullptr;
    RT_TRY(rank_values(summary, units, &unit_ranks, &panel->unit_count));
    RT_TRY(rank_values(summary, periods, &period_ranks, &panel->period_count));
    if (panel->period_count < 2 || panel->period_count > RT_MAX_PERIODS)
        return rt_set_error(summary->err,
                            panel->period_count < 2 ? RTREE_INVALID_DATA : RTREE_LIMIT_EXCEEDED,
                            "period has %" PRId64 " distinct values, but must have 2 to %d",
                            panel->period_count, RT_MAX_PERIODS);
    int64_t entry_count = panel->unit_count * panel->period_count;
    panel->rows = RT_NEW(&summary->arena, int32_t, entry_count);
    panel->base_periods = RT_NEW(&summary->arena, int32_t, panel->unit_count);
    panel->adoption_periods = RT_NEW(&summary->arena, int32_t, panel->unit_count);
    panel->clusters = RT_NEW(&summary->arena, int32_t, panel->unit_count);
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    memset(panel->rows, -1, (size_t)entry_count * sizeof *panel->rows);
    memset(panel->clusters, -1, (size_t)panel->unit_count * sizeof *panel->clusters);
    for (int64_t i = 0; i < summary->rows.row_count; i++) {
        int32_t row = summary->rows.row_indices[i];
        RT_TRY(insert_row(panel, row, unit_ranks[row], period_ranks[row]));
    }
    for (int64_t unit = 0; unit < panel->unit_count; unit++)
        RT_TRY(find_adoption(panel, unit));
    return RTREE_OK;
}
