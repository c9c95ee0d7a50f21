#include "effects/instruments.h"

#include "math/distributions.h"
#include "math/linalg.h"
#include "summary/variance.h"

rtree_status rt_analysis_fit_first_stage(rt_analysis *analysis, const rt_row_set *rows,
                                         int64_t column, rt_regression *fit, double *f_statistic)
{
    int64_t instrument_count = analysis->instrument.column_count, rank = 0;
    RT_TRY(rt_regression_init(&analysis->summary, rows, 1 + instrument_count, fit));
    for (int64_t i = 0; i < rows->row_count; i++) {
        int64_t row = rows->row_indices[i];
        fit->design[i] = 1;
        for (int64_t j = 0; j < instrument_count; j++)
            rt_regression_get_term(fit, 1 + j)[i] =
                analysis->instrument.residual[row * instrument_count + j];
        fit->residuals[i] =
            analysis->treatment.residual[row * analysis->treatment.column_count + column];
    }
    rt_regression_fit(&analysis->summary, fit);
    double *slope_covariance = fit->work;
    bool has_zero_variance =
        true; /* as under full compliance, or if x determines the instruments */
    for (int64_t i = 0; i < instrument_count; i++)
        for (int64_t j = 0; j < instrument_count; j++) {
            slope_covariance[i * instrument_count + j] =
                fit->covariance[(1 + i) * fit->term_count + 1 + j];
            has_zero_variance &= slope_covariance[i * instrument_count + j] == 0;
        }
    const double *slopes = fit->coefficients + 1;
    double wald =
        rt_compute_wald_statistic(slopes, slope_covariance, instrument_count,
                                  slope_covariance + instrument_count * instrument_count, &rank);
    *f_statistic = !has_zero_variance                             ? wald / (double)rank
                   : rt_dot(slopes, slopes, instrument_count) > 0 ? INFINITY
                                                                  : 0;
    return RTREE_OK;
}

void rt_set_anderson_rubin_interval(rt_summary *summary, const rt_row_set *rows,
                                    double degrees_of_freedom, double *moments, double *slopes,
                                    double *values)
{
    if (isnan(values[RT_COLUMN_STATISTIC]))
        return;
    /* At the effect root + d, the mean moment over the mean slope is -d, and its influence is
     * moments - d slopes. */
    double root = rt_row_set_compute_ratio(rows, slopes, moments);
    double mean_slope = rt_row_set_compute_ratio(rows, nullptr, slopes);
    for (int64_t i = 0; i < rows->row_count; i++)
        slopes[i] /= mean_slope;
    double variance = rt_summary_compute_covariance(summary, rows, nullptr, moments, moments);
    double covariance = rt_summary_compute_covariance(summary, rows, nullptr, moments, slopes);
    double slope_variance = rt_summary_compute_covariance(summary, rows, nullptr, slopes, slopes);
    double null_variance = fmax(0, variance + root * (2 * covariance + root * slope_variance));
    values[RT_COLUMN_STATISTIC] = root == 0 ? 0 : root / sqrt(null_variance);
    values[RT_COLUMN_P_VALUE] =
        2 * rt_t_cdf(-fabs(values[RT_COLUMN_STATISTIC]), degrees_of_freedom);

    /* Solves d^2 <= critical^2 (variance - 2 d covariance + d^2 slope_variance). */
    double critical = rt_t_quantile((1 + summary->params.confidence) / 2, degrees_of_freedom);
    double curvature = 1 / (critical * critical) - slope_variance;
    if (!(curvature > 0)) {
        values[RT_COLUMN_LOWER] = -INFINITY;
        values[RT_COLUMN_UPPER] = INFINITY;
        rt_summary_add_warning(summary,
                               "weak instrument: the interval is unbounded at confidence=%g",
                               summary->params.confidence);
        return;
    }
    double margin = sqrt(covariance * covariance + curvature * variance);
    values[RT_COLUMN_LOWER] = root - (covariance + margin) / curvature;
    values[RT_COLUMN_UPPER] = root - (covariance - margin) / curvature;
}
