/* Difference-in-differences. */
#include "unit/effects/trials.h"

typedef struct simulated_panel {
    int64_t row_count;
    double *x, *outcome, *treatment, *units, *periods, *weights;
} simulated_panel;

/* Adopters start in the last or the second last period. The effect at event time e is 1 + e. If
 * `is_confounded`, x drives adoption and the trend; otherwise it is 0. */
static simulated_panel make_panel(uint64_t seed, int unit_count, int period_count,
                                  bool is_confounded)
{
    rt_random random = {seed};
    int64_t count = (int64_t)unit_count * period_count;
    simulated_panel panel = {count,          doubles(count), doubles(count), doubles(count),
                             doubles(count), doubles(count), doubles(count)};
    for (int unit = 0, row = 0; unit < unit_count; unit++) {
        double x = is_confounded ? rt_random_uniform(&random) - 0.5 : 0;
        int adoption =
            rt_random_uniform(&random) < 0.5 + x ? period_count - 1 - unit % 2 : period_count;
        for (int period = 0; period < period_count; period++, row++) {
            panel.x[row] = x;
            panel.units[row] = unit;
            panel.periods[row] = 2000 + period;
            panel.treatment[row] = period >= adoption;
            panel.weights[row] = 1 + unit % 3;
            panel.outcome[row] = adoption + period * (1 + 3 * x) + normal(&random) +
                                 panel.treatment[row] * (1 + period - adoption);
        }
    }
    return panel;
}

static rtree_status fit_panel(const simulated_panel *panel, rtree_table **moments)
{
    rtree_data *data = create_data(panel->x, panel->row_count, 1, panel->outcome);
    set_role(data, "treatment", panel->treatment, panel->row_count, 1);
    set_role(data, "weight", panel->weights, panel->row_count, 1);
    rtree_matrix units = wrap_matrix(panel->units, panel->row_count, 1),
                 periods = wrap_matrix(panel->periods, panel->row_count, 1);
    return rtree_panel_fit(data, &units, &periods, nullptr, nullptr, moments, &err);
}

typedef struct panel_tables {
    rtree_table *average, *events, *pre_trend;
} panel_tables;

static panel_tables summarize_panel(const simulated_panel *panel)
{
    rtree_table *table = nullptr;
    OK(fit_panel(panel, &table));
    defer_table_free(table);
    rtree_matrix moments =
        wrap_matrix(rtree_table_values(table), rtree_table_rows(table), rtree_table_columns(table));
    panel_tables tables = {};
    OK(rtree_panel_estimate_average_effect(&moments, nullptr, &tables.average, &err));
    OK(rtree_panel_estimate_event_study(&moments, nullptr, &tables.events, &tables.pre_trend,
                                        &err));
    return (panel_tables){defer_table_free(tables.average), defer_table_free(tables.events),
                          defer_table_free(tables.pre_trend)};
}

START_TEST(test_two_periods_give_weighted_difference_of_mean_changes)
{
    simulated_panel panel = make_panel(1, 200, 2, false);
    double sums[2] = {}, weights[2] = {};
    for (int64_t row = 1; row < panel.row_count; row += 2) {
        if (panel.treatment[row - 1] == 1)
            continue;
        int arm = (int)panel.treatment[row];
        sums[arm] += panel.weights[row] * (panel.outcome[row] - panel.outcome[row - 1]);
        weights[arm] += panel.weights[row];
    }
    panel_tables tables = summarize_panel(&panel);
    ASSERT_RELATIVE_EQ(GET_CELL(tables.average, 0, "estimate"),
                       sums[1] / weights[1] - sums[0] / weights[0]);
    ck_assert_double_nan(GET_CELL(tables.pre_trend, 0, "p_value"));
}
END_TEST

START_TEST(test_unbalanced_panel_intervals_and_pre_trend_test_have_nominal_rates)
{
    constexpr int REPLICATION_COUNT = 400;
    int covered_count = 0, accepted_count = 0;
    for (int seed = 0; seed < REPLICATION_COUNT; seed++) {
        simulated_panel panel = make_panel(100 + (uint64_t)seed, 80, 5, false);
        for (int64_t row = 0; row < panel.row_count; row += 11)
            panel.weights[row] = 0;
        panel_tables tables = summarize_panel(&panel);
        ck_assert_double_eq(GET_CELL(tables.events, 3, "event_time"), 0);
        covered_count +=
            GET_CELL(tables.events, 3, "lower") < 1 && 1 < GET_CELL(tables.events, 3, "upper");
        accepted_count += GET_CELL(tables.pre_trend, 0, "p_value") > 0.05;
    }
    /* Three binomial standard deviations. */
    ck_assert_double_eq_tol(covered_count, 0.95 * REPLICATION_COUNT, 13.1);
    ck_assert_double_eq_tol(accepted_count, 0.95 * REPLICATION_COUNT, 13.1);
}
END_TEST

START_TEST(test_features_remove_confounded_trend)
{
    simulated_panel panel = make_panel(2, 1500, 4, true);
    panel_tables tables = summarize_panel(&panel);
    ck_assert_double_eq_tol(GET_CELL(tables.average, 0, "estimate"), 4.0 / 3, 0.25);
    ck_assert_double_gt(GET_CELL(tables.pre_trend, 0, "p_value"), 0.005);
    memset(panel.x, 0, (size_t)panel.row_count * sizeof *panel.x);
    ck_assert_double_lt(GET_CELL(summarize_panel(&panel).pre_trend, 0, "p_value"), 1e-6);
}
END_TEST

START_TEST(test_invalid_panels_set_error_message)
{
    simulated_panel panel = make_panel(3, 20, 3, false);
    rtree_table *table = nullptr;
    memset(panel.treatment, 0, (size_t)panel.row_count * sizeof *panel.treatment);
    FAILS(fit_panel(&panel, &table), RTREE_INVALID_DATA, "0 of 0 treated rows");
    panel.treatment[1] = 1;
    FAILS(fit_panel(&panel, &table), RTREE_INVALID_DATA, "switches off in row 2");
    panel.treatment[1] = 2;
    FAILS(fit_panel(&panel, &table), RTREE_INVALID_DATA, "treatment is 2 in row 1");
    panel.periods[1] = panel.periods[0];
    FAILS(fit_panel(&panel, &table), RTREE_INVALID_DATA, "rows 0 and 1 have the same unit");
    panel.units[4] = NAN;
    FAILS(fit_panel(&panel, &table), RTREE_INVALID_DATA, "unit in row 4 is missing");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_two_periods_give_weighted_difference_of_mean_changes);
    tcase_add_test(tests, test_unbalanced_panel_intervals_and_pre_trend_test_have_nominal_rates);
    tcase_add_test(tests, test_features_remove_confounded_trend);
    tcase_add_test(tests, test_invalid_panels_set_error_message);
}
