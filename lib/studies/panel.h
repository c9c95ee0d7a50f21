/* Difference-in-differences with staggered adoption (Callaway and Sant'Anna 2021).
 *
 * A unit's base period is its last untreated one. A cohort is the adopters with one base period.
 * A cell compares a cohort's change in outcome, from its base period to one other period, with that
 * of the units that are untreated in both. */
#ifndef RT_STUDIES_PANEL_H
#define RT_STUDIES_PANEL_H

#include "studies/model_data.h"

/* The cell count grows with its square. */
static constexpr int RT_MAX_PERIODS = 256;

/* The columns of the table from rtree_panel_fit. Row 0 is the average effect, and the others are
 * ascending event times. Their covariance matrix starts at RT_MOMENT_FIRST_COVARIANCE. */
enum rt_moment_column : int {
    RT_MOMENT_EVENT_TIME,
    RT_MOMENT_ROW_COUNT,
    RT_MOMENT_ESTIMATE,
    RT_MOMENT_DEGREES_OF_FREEDOM,
    RT_MOMENT_FIRST_COVARIANCE
};

typedef struct rt_panel {
    rt_summary *summary;
    int64_t unit_count, period_count, cluster_count;
    int32_t *rows; /* units x periods: the data row, or -1 */
    /* By unit: the last untreated period or -1, and the first treated period or period_count. */
    int32_t *base_periods, *adoption_periods;
    int32_t *clusters; /* by unit */
} rt_panel;

/* Validates and indexes the rows of `summary`. */
[[nodiscard]] rtree_status rt_panel_init(rt_summary *summary, const double *units,
                                         const double *periods, rt_panel *panel);

/* One comparison. The arrays have an element for each of its units. */
typedef struct rt_panel_cell {
    rt_model_data data; /* the features in the base period */
    int32_t *units;
    double *labels; /* 1 for the cohort, and 0 for the controls */
    /* The change in outcome, less the controls' mean change given x. */
    double *residuals;
    /* The row weights. Those of the controls are multiplied by `odds`, and scaled to the same total
     * as the cohort's. */
    double *weights;
    double *odds, *trends;
    double cohort_weight, effect;
    int64_t odds_base_period; /* of the cell for which `odds` was fitted, or -1 */
} rt_panel_cell;

[[nodiscard]] rtree_status rt_panel_cell_init(const rt_panel *panel, rt_panel_cell *cell);
/* Estimates one cell. Sets cell->cohort_weight to 0 if it lacks the cohort or 2 control clusters.
 */
[[nodiscard]] rtree_status rt_panel_cell_fit(const rt_panel *panel, int64_t base_period,
                                             int64_t period, rt_panel_cell *cell);

#endif
