/* Tables and tests from the moments of a panel. */
#include "math/distributions.h"
#include "studies/panel.h"
#include "summary/regression.h"

/* Initializes a summary without data, which the caller must close. */
[[nodiscard]] static rtree_status open_moments(rt_summary *summary, const rtree_matrix *moments,
                                               const rtree_options *options, rtree_error *err)
{
    *summary = (rt_summary){.params = rt_parse_summary_params(options, options), .err = err};
    RT_TRY(rt_matrix_check(moments, "moments", err));
    if (moments->rows > 0 && moments->rows <= 2L * RT_MAX_PERIODS &&
        moments->cols == RT_MOMENT_FIRST_COVARIANCE + moments->rows)
        return RTREE_OK;
    return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                        "moments has shape (%" PRId64 ", %" PRId64
                        "), so it does not come from rtree_panel_fit",
                        moments->rows, moments->cols);
}

static rt_estimate get_estimate(const rtree_matrix *moments, int64_t row)
{
    return (rt_estimate){rt_matrix_get(moments, row, RT_MOMENT_ESTIMATE),
                         sqrt(rt_matrix_get(moments, row, RT_MOMENT_FIRST_COVARIANCE + row)),
                         rt_matrix_get(moments, row, RT_MOMENT_DEGREES_OF_FREEDOM)};
}

[[nodiscard]] static rtree_status tabulate_average(const rt_summary *summary,
                                                   const rtree_matrix *moments, rtree_table **out)
{
    RT_TRY(rt_estimate_table_create(summary, 1, (const char *[]){"rows"}, 1, out));
    rt_estimate_table_set_row(summary, *out, 0, get_estimate(moments, 0))[RT_COLUMN_FIRST_EXTRA] =
        rt_matrix_get(moments, 0, RT_MOMENT_ROW_COUNT);
    return rt_table_set_row_name(*out, 0, summary->err, "treated");
}

rtree_status rtree_panel_estimate_average_effect(const rtree_matrix *moments,
                                                 const rtree_options *options, rtree_table **out,
                                                 rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_summary summary;
    rtree_status status = open_moments(&summary, moments, options, err);
    if (status == RTREE_OK)
        status = tabulate_average(&summary, moments, out);
    return rt_summary_close(&summary, status, out, nullptr);
}

[[nodiscard]] static rtree_status
tabulate_event_times(const rt_summary *summary, const rtree_matrix *moments, rtree_table **out)
{
    static const char *const names[] = {"event_time", "rows"};
    RT_TRY(rt_estimate_table_create(summary, moments->rows - 1, names, 2, out));
    for (int64_t row = 1; row < moments->rows; row++) {
        double *values =
            rt_estimate_table_set_row(summary, *out, row - 1, get_estimate(moments, row));
        values[RT_COLUMN_FIRST_EXTRA] = rt_matrix_get(moments, row, RT_MOMENT_EVENT_TIME);
        values[RT_COLUMN_FIRST_EXTRA + 1] = rt_matrix_get(moments, row, RT_MOMENT_ROW_COUNT);
    }
    return RTREE_OK;
}

/* Hotelling's form of Wald's test, with the fewest degrees of freedom of any tested effect. */
[[nodiscard]] static rtree_status test_pre_trend(rt_summary *summary, const rtree_matrix *moments,
                                                 rtree_table **out)
{
    static const char *const names[] = {"statistic", "numerator_df", "denominator_df", "p_value"};
    int64_t rows[2 * RT_MAX_PERIODS], count = 0, rank = 0;
    double estimates[2 * RT_MAX_PERIODS] = {}, degrees = INFINITY;
    /* The latest periods come first. Earlier ones are added while the test keeps more degrees of
     * freedom than it has effects. */
    for (int64_t row = moments->rows - 1; row > 0; row--) {
        rt_estimate estimate = get_estimate(moments, row);
        if (!(rt_matrix_get(moments, row, RT_MOMENT_EVENT_TIME) < 0) || isnan(estimate.std_error) ||
            !(fmin(degrees, estimate.degrees_of_freedom) > 2 * (double)count))
            continue;
        degrees = fmin(degrees, estimate.degrees_of_freedom);
        estimates[count] = estimate.value;
        rows[count++] = row;
    }
    double *covariance = RT_NEW(&summary->arena, double, count *(count + 1));
    if (!covariance)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < count; i++)
        for (int64_t j = 0; j < count; j++)
            covariance[i * count + j] =
                rt_matrix_get(moments, rows[i], RT_MOMENT_FIRST_COVARIANCE + rows[j]);
    double wald =
        rt_compute_wald_statistic(estimates, covariance, count, covariance + count * count, &rank);
    RT_TRY(rt_table_create(1, 4, names, out, summary->err));
    double *values = (*out)->values;
    values[1] = (double)rank;
    if (rank > 0) {
        values[2] = degrees - (double)rank + 1;
        values[0] = wald * values[2] / (degrees * (double)rank);
        values[3] = rt_f_tail(values[0], values[1], values[2]);
    } else {
        rt_summary_add_warning(summary, "the pre-trend test is NaN, because no effect before "
                                        "adoption has a positive standard error");
    }
    return rt_table_set_row_name(*out, 0, summary->err, "no pre-trend");
}

rtree_status rtree_panel_estimate_event_study(const rtree_matrix *moments,
                                              const rtree_options *options, rtree_table **effects,
                                              rtree_table **pre_trend, rtree_error *err)
{
    RT_BEGIN_OUT(effects);
    if (pre_trend)
        *pre_trend = nullptr;
    rt_summary summary;
    rtree_status status = open_moments(&summary, moments, options, err);
    if (status == RTREE_OK)
        status = tabulate_event_times(&summary, moments, effects);
    if (status == RTREE_OK && pre_trend)
        status = test_pre_trend(&summary, moments, pre_trend);
    return rt_summary_close(&summary, status, effects, pre_trend);
}
