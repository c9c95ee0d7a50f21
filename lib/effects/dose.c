#include "effects/dose.h"

#include <float.h>

#include "base/sort.h"
#include "summary/quantiles.h"

/* The floor of Var(dose | x), relative to its mean. */
static constexpr double MIN_RELATIVE_VARIANCE = 0.02;

rtree_status rt_analysis_check_dose(const rt_analysis *analysis, const char *summary_name)
{
    if (analysis->arm_count == 0 && analysis->treatment.column_count == 1 &&
        analysis->instrument.column_count == 0)
        return RTREE_OK;
    return rt_set_error(analysis->summary.err, RTREE_UNSUPPORTED,
                        "%s requires one continuous treatment and no instrument, but the data has "
                        "%" PRId64 " %s treatments and %" PRId64 " instruments",
                        summary_name, analysis->treatment.column_count,
                        analysis->arm_count ? "discrete" : "continuous",
                        analysis->instrument.column_count);
}

rtree_status rt_analysis_fit_dose_model(rt_analysis *analysis, rt_dose_model *model)
{
    rt_summary *summary = &analysis->summary;
    RT_TRY(rt_analysis_compute_debiasing_weights(analysis));
    const rt_row_set *rows = &summary->rows;
    *model = (rt_dose_model){RT_NEW(&summary->arena, double, rows->row_count),
                             RT_NEW(&summary->arena, double, rows->row_count),
                             RT_NEW(&summary->arena, double, rows->row_count)};
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    const double *variances = analysis->relative_strength;
    for (int64_t i = 0; i < rows->row_count; i++) {
        int32_t row = rows->row_indices[i];
        model->doses[i] = analysis->treatment.values[row];
        model->scales[i] = variances ? sqrt(fmax(variances[row], MIN_RELATIVE_VARIANCE)) : 1;
        model->residuals[i] = analysis->treatment.residual[row] / model->scales[i];
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status compute_bin_propensities(rt_analysis *analysis,
                                                           const rt_dose_model *model,
                                                           const double *bounds, int64_t bin_count)
{
    rt_summary *summary = &analysis->summary;
    const rt_row_set *rows = &summary->rows;
    int64_t row_count = rows->row_count;
    const int32_t *order = rt_argsort(model->residuals, 1, row_count, &summary->arena);
    double *sorted = RT_NEW(&summary->arena, double, row_count);
    double *cumulative = RT_NEW_ZERO(&summary->arena, double, row_count + 1);
    double *propensity = RT_NEW_ZERO(&summary->arena, double, summary->data->x.rows *bin_count);
    int32_t *arm = RT_NEW_ZERO(&summary->arena, int32_t, summary->data->x.rows);
    if (!order || summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < row_count; i++) {
        sorted[i] = model->residuals[order[i]];
        cumulative[i + 1] = cumulative[i] + rt_row_set_get_weight(rows, order[i]);
    }
    for (int64_t i = 0; i < row_count; i++) {
        int32_t row = rows->row_indices[i];
        for (int64_t bin = 0, begin = 0, end = 0; bin < bin_count; bin++, begin = end) {
            double residual = (bounds[bin] - analysis->treatment.fitted[row]) / model->scales[i];
            end =
                bin + 1 < bin_count ? rt_find_upper_bound(sorted, row_count, residual) : row_count;
            propensity[row * bin_count + bin] =
                fmax(DBL_EPSILON, (cumulative[end] - cumulative[begin]) / cumulative[row_count]);
            arm[row] += model->doses[i] > bounds[bin];
        }
    }
    analysis->arm_count = bin_count;
    analysis->arm = arm;
    analysis->propensity = propensity;
    analysis->relative_strength = nullptr;
    return RTREE_OK;
}

rtree_status rt_analysis_bin_dose(rt_analysis *analysis, double bounds[static RT_MAX_DOSE_BINS])
{
    static constexpr double PROBABILITIES[RT_MAX_DOSE_BINS] = {0.2, 0.4, 0.6, 0.8, 1};
    rt_dose_model model;
    RT_TRY(rt_analysis_fit_dose_model(analysis, &model));
    RT_TRY(rt_summary_compute_quantiles(&analysis->summary, &analysis->summary.rows, model.doses,
                                        PROBABILITIES, RT_MAX_DOSE_BINS, bounds));
    int64_t bin_count = 1;
    for (int k = 1; k < RT_MAX_DOSE_BINS; k++)
        if (bounds[k] > bounds[bin_count - 1])
            bounds[bin_count++] = bounds[k];
    return compute_bin_propensities(analysis, &model, bounds, bin_count);
}
