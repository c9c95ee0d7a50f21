/* The doubly robust comparison of one cohort in one period (Sant'Anna and Zhao 2020). */
#include "studies/panel.h"

/* With fewer clusters among the controls, their trend is a constant. With fewer in either group, so
 * are the odds. */
static constexpr int MIN_MODEL_CLUSTERS = 10;
/* The cohort's share, above odds of POOR_ODDS times their overall value and 1, that gets a warning.
 */
static constexpr double POOR_ODDS = 20;
static constexpr double MAX_POOR_SHARE = 0.05;

rtree_status rt_panel_cell_init(const rt_panel *panel, rt_panel_cell *cell)
{
    rt_arena *arena = &panel->summary->arena;
    *cell = (rt_panel_cell){.units = RT_NEW(arena, int32_t, panel->unit_count),
                            .labels = RT_NEW(arena, double, panel->unit_count),
                            .residuals = RT_NEW(arena, double, panel->unit_count),
                            .weights = RT_NEW(arena, double, panel->unit_count),
                            .odds = RT_NEW(arena, double, panel->unit_count),
                            .trends = RT_NEW(arena, double, panel->unit_count),
                            .odds_base_period = -1};
    return rt_model_data_init(panel->summary, panel->unit_count, 0, &cell->data);
}

/* Returns whether the cell has the same units and weights as before. */
static bool gather_units(const rt_panel *panel, int64_t base_period, int64_t period,
                         rt_panel_cell *cell)
{
    const rt_summary *summary = panel->summary;
    const double *outcome = summary->data->roles[RT_ROLE_OUTCOME].values;
    int64_t previous_count = cell->data.row_count;
    bool is_unchanged = true;
    cell->data.row_count = 0;
    for (int32_t unit = 0; unit < panel->unit_count; unit++) {
        int32_t base_row = panel->rows[unit * panel->period_count + base_period],
                row = panel->rows[unit * panel->period_count + period];
        bool is_in_cohort = panel->base_periods[unit] == base_period &&
                            panel->adoption_periods[unit] < panel->period_count;
        if (base_row < 0 || row < 0 ||
            !(is_in_cohort || panel->base_periods[unit] >= rt_max(base_period, period)))
            continue;
        int64_t i = cell->data.row_count;
        double weight = rt_get_weight(summary->rows.weights, row);
        is_unchanged &=
            i < previous_count && cell->units[i] == unit && cell->data.weights[i] == weight;
        cell->units[i] = unit;
        cell->labels[i] = is_in_cohort;
        cell->residuals[i] = outcome[row] - outcome[base_row];
        rt_model_data_append_row(&cell->data, &summary->data->x, base_row, weight,
                                 panel->clusters[unit]);
    }
    return is_unchanged && cell->data.row_count == previous_count;
}

/* Returns the number of clusters with `label`, up to MIN_MODEL_CLUSTERS. */
static int count_clusters(const rt_panel_cell *cell, double label)
{
    double clusters[MIN_MODEL_CLUSTERS];
    int count = 0;
    for (int64_t i = 0; i < cell->data.row_count && count < MIN_MODEL_CLUSTERS; i++) {
        bool is_new = cell->labels[i] == label;
        for (int k = 0; k < count; k++)
            is_new &= clusters[k] != cell->data.clusters[i];
        if (is_new)
            clusters[count++] = cell->data.clusters[i];
    }
    return count;
}

static bool has_varying_features(const rt_model_data *data)
{
    int64_t feature_count = data->schema.feature_count;
    for (int64_t i = feature_count; i < data->row_count * feature_count; i++)
        if (data->x[i] != data->x[i - feature_count])
            return true;
    return false;
}

/* Sets the weights and the effect, and centres the residuals at the controls' mean. */
static void compare_groups(rt_summary *summary, rt_panel_cell *cell)
{
    double totals[2] = {}, sums[2] = {}, control_weight = 0, poor_weight = 0;
    for (int64_t i = 0; i < cell->data.row_count; i++) {
        bool is_in_cohort = cell->labels[i] != 0;
        cell->weights[i] = cell->data.weights[i] * (is_in_cohort ? 1 : cell->odds[i]);
        totals[is_in_cohort] += cell->weights[i];
        sums[is_in_cohort] += cell->weights[i] * cell->residuals[i];
        control_weight += is_in_cohort ? 0 : cell->data.weights[i];
    }
    double max_odds = POOR_ODDS * fmax(1, totals[1] / control_weight);
    for (int64_t i = 0; i < cell->data.row_count; i++) {
        cell->residuals[i] -= sums[0] / totals[0];
        if (cell->labels[i] == 0)
            cell->weights[i] *= totals[1] / totals[0];
        else if (cell->odds[i] > max_odds)
            poor_weight += cell->weights[i];
    }
    if (poor_weight > MAX_POOR_SHARE * totals[1])
        rt_summary_add_warning(summary, "poor overlap: part of a cohort has features that few "
                                        "untreated units have, so its trend is extrapolated");
    cell->cohort_weight = totals[1];
    cell->effect = sums[1] / totals[1] - sums[0] / totals[0];
}

rtree_status rt_panel_cell_fit(const rt_panel *panel, int64_t base_period, int64_t period,
                               rt_panel_cell *cell)
{
    rt_summary *summary = panel->summary;
    if (!gather_units(panel, base_period, period, cell))
        cell->odds_base_period = -1;
    int cohort_count = count_clusters(cell, 1), control_count = count_clusters(cell, 0);
    cell->cohort_weight = 0;
    if (cohort_count == 0 || control_count < 2)
        return RTREE_OK;
    int64_t unit_count = cell->data.row_count;
    bool has_trend_model = control_count == MIN_MODEL_CLUSTERS && has_varying_features(&cell->data);
    if (has_trend_model) {
        RT_TRY(rt_estimate_reference_mean(summary, &cell->data, cell->labels, cell->residuals,
                                          cell->trends));
        for (int64_t i = 0; i < unit_count; i++)
            cell->residuals[i] -= cell->trends[i];
    }
    if (!has_trend_model || cohort_count < MIN_MODEL_CLUSTERS) {
        double totals[2] = {};
        for (int64_t i = 0; i < unit_count; i++)
            totals[cell->labels[i] != 0] += cell->data.weights[i];
        for (int64_t i = 0; i < unit_count; i++)
            cell->odds[i] = totals[1] / totals[0];
    } else if (cell->odds_base_period != base_period) {
        RT_TRY(rt_estimate_odds(summary, &cell->data, cell->labels, cell->odds));
    }
    cell->odds_base_period = base_period;
    compare_groups(summary, cell);
    return RTREE_OK;
}
