/* Aggregates the cells of a panel into the average effect, the event study and a causal forest. */
#include "math/elementary.h"
#include "math/linalg.h"
#include "options/forest_params.h"
#include "options/sample_params.h"
#include "studies/panel.h"
#include "summary/variance.h"

/* An estimand is a ratio: the sum of `contribution` over clusters, divided by that of `weight`. */
typedef struct cluster_sums {
    double contribution;
    double weight;      /* of the cluster's rows in the cohorts */
    double noise_scale; /* the sum of the absolute weights of its residuals */
} cluster_sums;

typedef struct estimand {
    cluster_sums *clusters; /* nullptr until it has a row */
    int64_t row_count;
    double sum, weight;
} estimand;

/* A unit's weighted sums over the cells of one cohort after adoption. */
typedef struct unit_sums {
    double weight, residual, propensity, outcome_fit;
} unit_sums;

enum : int { OUTCOME, TREATMENT, OUTCOME_FIT, TREATMENT_FIT, ROLE_COUNT };

typedef struct panel_totals {
    rt_panel panel;
    /* Element 0 is the average effect, and element period_count + e is event time e. */
    estimand *estimands;
    /* The forest's data has one row for each unit and cohort. All are nullptr without a forest. */
    unit_sums *units;
    rt_model_data forest_data;
    double *forest_roles[ROLE_COUNT];
} panel_totals;

/* Adds `cell` to `total`. If `requires_known_adoption`, the cohort is restricted to the units that
 * are observed in the period after `base_period`, since the others have no known event time. */
[[nodiscard]] static rtree_status add_cell(const rt_panel *panel, const rt_panel_cell *cell,
                                           int64_t base_period, bool requires_known_adoption,
                                           estimand *total)
{
    if (!total->clusters)
        total->clusters = RT_NEW_ZERO(&panel->summary->arena, cluster_sums, panel->cluster_count);
    if (!total->clusters)
        return rt_set_out_of_memory(panel->summary->err);
    double cohort_weight = 0;
    for (int64_t i = 0; i < cell->data.row_count; i++) {
        int32_t unit = cell->units[i];
        if (cell->labels[i] == 0 ||
            (requires_known_adoption && panel->adoption_periods[unit] != base_period + 1))
            continue;
        cluster_sums *sums = &total->clusters[panel->clusters[unit]];
        sums->contribution += cell->weights[i] * cell->residuals[i];
        sums->weight += cell->weights[i];
        sums->noise_scale += cell->weights[i];
        total->sum += cell->weights[i] * cell->residuals[i];
        total->row_count++;
        cohort_weight += cell->weights[i];
    }
    total->weight += cohort_weight;
    for (int64_t i = 0; i < cell->data.row_count; i++) {
        if (cell->labels[i] != 0)
            continue;
        cluster_sums *sums = &total->clusters[panel->clusters[cell->units[i]]];
        double leverage = fmin(cell->weights[i] / cell->cohort_weight, RT_FULL_LEVERAGE);
        sums->contribution -= cohort_weight * leverage * cell->residuals[i] / sqrt(1 - leverage);
        sums->noise_scale += cohort_weight * leverage;
    }
    return RTREE_OK;
}

static void add_unit_sums(const rt_panel_cell *cell, unit_sums *units)
{
    for (int64_t i = 0; i < cell->data.row_count; i++) {
        unit_sums *sums = &units[cell->units[i]];
        double weight = cell->weights[i], propensity = cell->odds[i] / (1 + cell->odds[i]);
        sums->weight += weight;
        sums->residual += weight * cell->residuals[i];
        sums->propensity += weight * propensity;
        sums->outcome_fit += weight * propensity * cell->effect;
    }
}

/* Moves the unit sums of one cohort to the forest's data. The causal score multiplies a residual by
 * treatment - propensity, so dividing the weight by that restores the weights of the cells. */
static void append_forest_rows(panel_totals *totals, int64_t base_period)
{
    const rt_panel *panel = &totals->panel;
    for (int64_t unit = 0; unit < panel->unit_count; unit++) {
        unit_sums sums = totals->units[unit];
        totals->units[unit] = (unit_sums){};
        if (sums.weight == 0)
            continue;
        int64_t i = totals->forest_data.row_count;
        double treatment = panel->base_periods[unit] == base_period,
               propensity = sums.propensity / sums.weight;
        totals->forest_roles[OUTCOME][i] = sums.residual / sums.weight;
        totals->forest_roles[TREATMENT][i] = treatment;
        totals->forest_roles[OUTCOME_FIT][i] = sums.outcome_fit / sums.weight;
        totals->forest_roles[TREATMENT_FIT][i] = propensity;
        rt_model_data_append_row(&totals->forest_data, &panel->summary->data->x,
                                 panel->rows[unit * panel->period_count + base_period],
                                 sums.weight / fabs(treatment - propensity), panel->clusters[unit]);
    }
}

[[nodiscard]] static rtree_status add_cohort(panel_totals *totals, int64_t base_period,
                                             rt_panel_cell *cell)
{
    const rt_panel *panel = &totals->panel;
    for (int64_t period = 0; period < panel->period_count; period++) {
        if (period == base_period)
            continue;
        RT_TRY(rt_panel_cell_fit(panel, base_period, period, cell));
        if (cell->cohort_weight == 0)
            continue;
        RT_TRY(add_cell(panel, cell, base_period, true,
                        &totals->estimands[panel->period_count + period - base_period - 1]));
        if (period < base_period)
            continue;
        RT_TRY(add_cell(panel, cell, base_period, false, &totals->estimands[0]));
        if (totals->units)
            add_unit_sums(cell, totals->units);
    }
    if (totals->units)
        append_forest_rows(totals, base_period);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status add_cohorts(panel_totals *totals, bool has_forest)
{
    const rt_panel *panel = &totals->panel;
    rt_summary *summary = panel->summary;
    bool has_cohort[RT_MAX_PERIODS] = {};
    for (int64_t unit = 0; unit < panel->unit_count; unit++)
        if (panel->base_periods[unit] >= 0 && panel->adoption_periods[unit] < panel->period_count)
            has_cohort[panel->base_periods[unit]] = true;
    totals->estimands = RT_NEW_ZERO(&summary->arena, estimand, 2 * panel->period_count);
    if (has_forest) {
        /* Each row of the forest has the features of a different row of the data. */
        int64_t capacity = summary->rows.row_count;
        totals->units = RT_NEW_ZERO(&summary->arena, unit_sums, panel->unit_count);
        for (int role = 0; role < ROLE_COUNT; role++)
            totals->forest_roles[role] = RT_NEW(&summary->arena, double, capacity);
        RT_TRY(rt_model_data_init(summary, capacity, 0, &totals->forest_data));
    }
    rt_panel_cell cell;
    RT_TRY(rt_panel_cell_init(panel, &cell));
    for (int64_t base_period = 0; base_period < panel->period_count; base_period++)
        if (has_cohort[base_period])
            RT_TRY(add_cohort(totals, base_period, &cell));
    int64_t treated_count = 0, used_count = totals->estimands[0].row_count;
    for (int64_t i = 0; i < summary->rows.row_count; i++)
        treated_count +=
            summary->data->roles[RT_ROLE_TREATMENT].values[summary->rows.row_indices[i]] == 1;
    if (used_count == treated_count && used_count > 0)
        return RTREE_OK;
    rtree_error warning;
    rt_set_message(&warning,
                   "%" PRId64 " of %" PRId64 " treated rows are used: each requires an untreated "
                   "period of its unit, and 2 other clusters that are untreated in both periods",
                   used_count, treated_count);
    if (used_count == 0)
        return rt_set_error(summary->err, RTREE_INVALID_DATA, "%s", warning.message);
    rt_summary_add_warning(summary, "%s", warning.message);
    return RTREE_OK;
}

/* Writes the leverage-corrected `influence` of each cluster, and returns the effective number of
 * clusters less 1, as rt_summary_compute_degrees_of_freedom does for rows. */
static double compute_influence(const rt_panel *panel, const estimand *total, double *influence)
{
    double sum = 0, sum_of_squares = 0;
    for (int64_t cluster = 0; cluster < panel->cluster_count; cluster++) {
        cluster_sums sums = total->clusters[cluster];
        double leverage = sums.weight / total->weight,
               variance = rt_square(sums.noise_scale / total->weight);
        influence[cluster] =
            (sums.contribution - leverage * total->sum) / (total->weight * sqrt(1 - leverage));
        if (leverage >= RT_FULL_LEVERAGE) {
            influence[cluster] = NAN;
            rt_summary_add_warning(panel->summary,
                                   "an effect has 1 treated cluster, so its standard error is NaN");
        }
        sum += variance;
        sum_of_squares += variance * variance;
    }
    return fmax(1, sum * sum / sum_of_squares - 1);
}

[[nodiscard]] static rtree_status tabulate_moments(const panel_totals *totals, rtree_table **out)
{
    const rt_panel *panel = &totals->panel;
    rt_summary *summary = panel->summary;
    const char *names[RT_MOMENT_FIRST_COVARIANCE + 2 * RT_MAX_PERIODS] = {
        "event_time", "rows", "estimate", "degrees_of_freedom"};
    int64_t count = 0, cluster_count = panel->cluster_count;
    for (int64_t k = 0; k < 2 * panel->period_count; k++)
        if (totals->estimands[k].row_count > 0)
            names[RT_MOMENT_FIRST_COVARIANCE + count++] = "covariance";
    int64_t width = RT_MOMENT_FIRST_COVARIANCE + count;
    double *influence = RT_NEW(&summary->arena, double, count *cluster_count);
    if (!influence)
        return rt_set_out_of_memory(summary->err);
    RT_TRY(rt_table_create(count, width, names, out, summary->err));
    for (int64_t k = 0, row = 0; k < 2 * panel->period_count; k++) {
        const estimand *total = &totals->estimands[k];
        if (total->row_count == 0)
            continue;
        double *values = (*out)->values + row * width;
        values[RT_MOMENT_EVENT_TIME] = k == 0 ? NAN : (double)(k - panel->period_count);
        values[RT_MOMENT_ROW_COUNT] = (double)total->row_count;
        values[RT_MOMENT_ESTIMATE] = total->sum / total->weight;
        values[RT_MOMENT_DEGREES_OF_FREEDOM] =
            compute_influence(panel, total, influence + row * cluster_count);
        for (int64_t other = 0; other <= row; other++)
            values[RT_MOMENT_FIRST_COVARIANCE + other] =
                (*out)->values[other * width + RT_MOMENT_FIRST_COVARIANCE + row] =
                    rt_dot_long(influence + row * cluster_count, influence + other * cluster_count,
                                cluster_count);
        row++;
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status fit_forest(const panel_totals *totals, rtree_forest **out)
{
    rt_summary *summary = totals->panel.summary;
    rtree_data view = rt_model_data_make_view(&totals->forest_data, totals->forest_roles[OUTCOME]);
    view.schema = summary->data->schema;
    view.roles[RT_ROLE_TREATMENT] = (rt_role){totals->forest_roles[TREATMENT], 1};
    view.roles[RT_ROLE_OUTCOME_FIT] = (rt_role){totals->forest_roles[OUTCOME_FIT], 1};
    view.roles[RT_ROLE_TREATMENT_FIT] = (rt_role){totals->forest_roles[TREATMENT_FIT], 1};
    rtree_options options = summary->options;
    rt_unset_sampling_options(&options);
    rt_option_set_string(&options, RT_KEY_SCORE, "causal");
    return rtree_forest_fit(&view, &options, out, summary->err);
}

[[nodiscard]] static rtree_status check_inputs(const rtree_data *data, const rtree_options *options,
                                               rtree_error *err)
{
    for (rt_role_id role = 0; role < RT_ROLE_COUNT; role++) {
        bool is_required = role == RT_ROLE_OUTCOME || role == RT_ROLE_TREATMENT;
        if (is_required)
            RT_TRY(rt_data_require(data, role, "a panel", err));
        int max_count = is_required || role == RT_ROLE_WEIGHT || role == RT_ROLE_CLUSTER ||
                        role == RT_ROLE_SUBSET;
        if (data->roles[role].column_count > max_count)
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "%s has %" PRId64 " columns, but a panel accepts %d",
                                rt_role_get_name(role), data->roles[role].column_count, max_count);
    }
    if (rt_parse_sample_params(options).block_length > 0)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "a panel does not support block_length; it is clustered by unit");
    [[gnu::cleanup(rt_arena_free)]] rt_arena arena = {};
    int32_t *features = nullptr;
    int64_t outcome_count = 0, treatment_count = 0;
    RT_TRY(rt_parse_feature_list(options, RT_FEATURES_OUTCOME, data->x.cols, &arena, &features,
                                 &outcome_count, err));
    RT_TRY(rt_parse_feature_list(options, RT_FEATURES_TREATMENT, data->x.cols, &arena, &features,
                                 &treatment_count, err));
    if (outcome_count + treatment_count > 0)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "a panel does not support outcome_columns or treatment_columns");
    return rt_data_check_features(data, err);
}

[[nodiscard]] static rtree_status read_index(const rtree_matrix *matrix, const char *name,
                                             int64_t row_count, rt_arena *arena,
                                             const double **values, rtree_error *err)
{
    RT_TRY(rt_matrix_check(matrix, name, err));
    if (matrix->rows != row_count || matrix->cols != 1)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "%s has shape (%" PRId64 ", %" PRId64 "), but must have (%" PRId64
                            ", 1)",
                            name, matrix->rows, matrix->cols, row_count);
    *values = rt_matrix_pack(matrix, arena);
    if (!*values)
        return rt_set_out_of_memory(err);
    for (int64_t row = 0; row < row_count; row++)
        if (!isfinite((*values)[row]))
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "%s in row %" PRId64 " is missing or infinite", name, row);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status fit_panel(rt_summary *summary, const double *units,
                                            const double *periods, rtree_forest **forest,
                                            rtree_table **moments)
{
    panel_totals totals = {};
    RT_TRY(rt_panel_init(summary, units, periods, &totals.panel));
    RT_TRY(add_cohorts(&totals, forest != nullptr));
    RT_TRY(tabulate_moments(&totals, moments));
    return forest ? fit_forest(&totals, forest) : RTREE_OK;
}

rtree_status rtree_panel_fit(const rtree_data *data, const rtree_matrix *units,
                             const rtree_matrix *periods, const rtree_options *options,
                             rtree_forest **forest, rtree_table **moments, rtree_error *err)
{
    RT_BEGIN_OUT(moments);
    if (forest)
        *forest = nullptr;
    RT_REQUIRE(data);
    RT_TRY(check_inputs(data, options, err));
    rt_limit_call_memory(rt_parse_forest_params(options).max_memory);
    [[gnu::cleanup(rt_arena_free)]] rt_arena arena = {};
    const double *unit_values = nullptr, *period_values = nullptr;
    RT_TRY(read_index(units, "unit", data->x.rows, &arena, &unit_values, err));
    RT_TRY(read_index(periods, "period", data->x.rows, &arena, &period_values, err));
    rtree_data view = *data;
    if (!view.roles[RT_ROLE_CLUSTER].values)
        view.roles[RT_ROLE_CLUSTER] = (rt_role){unit_values, 1};
    /* Rows of different units or periods are never copies, even if all their values are equal. */
    rtree_options overlay = rt_options_overlay(options, nullptr);
    rt_option_set_string(&overlay, RT_KEY_DUPLICATES, "independent");
    rt_summary summary;
    rtree_status status = rt_summary_open(&summary, nullptr, &view, RT_ANY_DATA, &overlay, err);
    if (status == RTREE_OK)
        status = fit_panel(&summary, unit_values, period_values, forest, moments);
    return rt_summary_close(&summary, status, moments, nullptr);
}
