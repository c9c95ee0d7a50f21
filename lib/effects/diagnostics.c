/* Tables of overlap, feature balance and instrument strength. */
#include "base/buffer.h"
#include "effects/dose.h"
#include "effects/instruments.h"
#include "math/distributions.h"
#include "summary/quantiles.h"
#include "summary/terms.h"

/* ---- Overlap --------------------------------------------------------------------------------- */

static constexpr int QUANTILE_COUNT = 5;
/* The field share_low is the weighted fraction of rows whose propensity is below this. */
static constexpr double LOW_PROPENSITY = 0.05;

enum overlap_column : int {
    COLUMN_ROWS,
    COLUMN_EFFECTIVE_ROWS,
    COLUMN_FIRST_QUANTILE,
    COLUMN_SHARE_LOW = COLUMN_FIRST_QUANTILE + QUANTILE_COUNT,
    OVERLAP_COLUMN_COUNT
};

/* Returns the weight that reweights the arm of `row` to the target population. */
static double compute_balancing_weight(const rt_analysis *analysis, int64_t row, int64_t column)
{
    return rt_analysis_compute_population_weight(analysis, row, column) /
           rt_analysis_get_propensity(analysis, row, analysis->arm[row]);
}

[[nodiscard]] static rtree_status summarize_arm_overlap(rt_analysis *analysis, int64_t arm,
                                                        double *propensities, double *values)
{
    static const double probabilities[QUANTILE_COUNT] = {0, 0.05, 0.5, 0.95, 1};
    const rt_row_set *rows = &analysis->summary.rows;
    int64_t column = arm > 0 ? arm - 1 : analysis->output % analysis->assignment.column_count;
    double total_weight = rt_row_set_sum_weights(rows), row_count = 0, weight_sum = 0,
           squared_weight_sum = 0, low_propensity_weight = 0;
    for (int64_t i = 0; i < rows->row_count; i++) {
        int32_t row = rows->row_indices[i];
        double weight = rt_row_set_get_weight(rows, i),
               propensity = rt_analysis_get_propensity(analysis, row, arm);
        propensities[i] = propensity;
        low_propensity_weight += propensity < LOW_PROPENSITY ? weight : 0;
        if (analysis->arm[row] != arm)
            continue;
        weight *= compute_balancing_weight(analysis, row, column);
        row_count++;
        weight_sum += weight;
        squared_weight_sum += weight * weight;
    }
    values[COLUMN_ROWS] = row_count;
    values[COLUMN_EFFECTIVE_ROWS] =
        row_count > 0 ? weight_sum * weight_sum / squared_weight_sum : 0;
    values[COLUMN_SHARE_LOW] = low_propensity_weight / total_weight;
    return rt_summary_compute_quantiles(&analysis->summary, rows, propensities, probabilities,
                                        QUANTILE_COUNT, values + COLUMN_FIRST_QUANTILE);
}

/* Names `row` by its range of doses, whose inclusive upper ends are `bounds`. */
[[nodiscard]] static rtree_status set_dose_row_name(rtree_table *table, int64_t row,
                                                    const double *bounds, rtree_error *err)
{
    constexpr int DIGIT_COUNT = 4;
    rtree_buffer name = {};
    if (row > 0) {
        rt_buffer_append_double(&name, bounds[row - 1], DIGIT_COUNT);
        rt_buffer_append_string(&name, " < ");
    }
    rt_buffer_append_string(&name, "dose <= ");
    rt_buffer_append_double(&name, bounds[row], DIGIT_COUNT);
    return rt_set_row_name_from_buffer(table, row, &name, err);
}

[[nodiscard]] static rtree_status tabulate_overlap(rt_analysis *analysis, rtree_table **out)
{
    static const char *const names[OVERLAP_COLUMN_COUNT] = {
        "rows", "effective_rows", "min", "q05", "median", "q95", "max", "share_low"};
    rt_summary *summary = &analysis->summary;
    double dose_bounds[RT_MAX_DOSE_BINS];
    bool is_dose = analysis->arm_count == 0;
    if (is_dose) {
        RT_TRY(rt_analysis_check_dose(analysis,
                                      "an overlap table without a binary or multi-arm assignment"));
        RT_TRY(rt_analysis_bin_dose(analysis, dose_bounds));
    }
    double *propensities = RT_NEW(&summary->arena, double, summary->rows.row_count);
    if (!propensities)
        return rt_set_out_of_memory(summary->err);
    RT_TRY(rt_table_create(analysis->arm_count, OVERLAP_COLUMN_COUNT, names, out, summary->err));
    for (int64_t arm = 0; arm < analysis->arm_count; arm++) {
        RT_TRY(summarize_arm_overlap(analysis, arm, propensities,
                                     (*out)->values + arm * OVERLAP_COLUMN_COUNT));
        const char *label = rt_analysis_get_arm_label(analysis, arm);
        RT_TRY(is_dose ? set_dose_row_name(*out, arm, dose_bounds, summary->err)
               : label ? rt_table_set_row_name(*out, arm, summary->err, "%s", label)
                       : rt_table_set_row_name(*out, arm, summary->err, "arm %" PRId64, arm));
    }
    return RTREE_OK;
}

rtree_status rtree_forest_overlap(const rtree_forest *forest, const rtree_data *data,
                                  const rtree_options *options, rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_analysis analysis;
    rtree_status status =
        rt_analysis_open(&analysis, forest, data, options, "the overlap table", err);
    if (status == RTREE_OK)
        status = tabulate_overlap(&analysis, out);
    return rt_summary_close(&analysis.summary, status, out, nullptr);
}

/* ---- Balance --------------------------------------------------------------------------------- */

/* Weighted means and centred products of pairs, by West's (1979) updates. */
typedef struct pair_moments {
    double weight, mean[2], sum_of_squares[2], product;
} pair_moments;

static void add_pair(pair_moments *moments, double weight, double a, double b)
{
    double deltas[2] = {a - moments->mean[0], b - moments->mean[1]};
    double weight_fraction = weight / (moments->weight + weight),
           factor = moments->weight * weight_fraction;
    moments->weight += weight;
    moments->product += factor * deltas[0] * deltas[1];
    for (int k = 0; k < 2; k++) {
        moments->mean[k] += weight_fraction * deltas[k];
        moments->sum_of_squares[k] += factor * deltas[k] * deltas[k];
    }
}

/* Returns 0 for a constant feature, whose `difference` and `variance` are both 0. */
static double standardize_difference(double difference, double variance)
{
    return difference == 0 ? 0 : difference / sqrt(variance);
}

/* Writes the raw and the adjusted standardised mean difference to `out`. Both use the unadjusted
 * standard deviation, so that they differ only through the means. */
static void compute_mean_differences(const rt_analysis *analysis, int64_t column,
                                     const double *feature_values, double *out)
{
    const rt_row_set *rows = &analysis->summary.rows;
    pair_moments raw[2] = {}, adjusted[2] = {};
    for (int64_t i = 0; i < rows->row_count; i++) {
        int32_t row = rows->row_indices[i], arm = analysis->arm[row];
        if (isnan(feature_values[i]) || (arm != 0 && arm != column + 1))
            continue;
        double weight = rt_row_set_get_weight(rows, i);
        add_pair(&raw[arm > 0], weight, feature_values[i], 0);
        add_pair(&adjusted[arm > 0], weight * compute_balancing_weight(analysis, row, column),
                 feature_values[i], 0);
    }
    if (raw[0].weight == 0 || raw[1].weight == 0)
        return;
    double variance =
        (raw[0].sum_of_squares[0] / raw[0].weight + raw[1].sum_of_squares[0] / raw[1].weight) / 2;
    out[0] = standardize_difference(raw[1].mean[0] - raw[0].mean[0], variance);
    out[1] = standardize_difference(adjusted[1].mean[0] - adjusted[0].mean[0], variance);
}

/* Writes the feature's correlations with the continuous assignment and its residual to `out`. */
static void compute_correlations(const rt_analysis *analysis, int64_t column,
                                 const double *feature_values, double *out)
{
    const rt_row_set *rows = &analysis->summary.rows;
    const double *sources[2] = {analysis->assignment.values, analysis->assignment.residual};
    for (int k = 0; k < 2; k++) {
        pair_moments moments = {};
        for (int64_t i = 0; i < rows->row_count; i++)
            if (!isnan(feature_values[i]))
                add_pair(
                    &moments, rt_row_set_get_weight(rows, i), feature_values[i],
                    sources[k][rows->row_indices[i] * analysis->assignment.column_count + column]);
        if (moments.weight > 0)
            out[k] = standardize_difference(moments.product,
                                            moments.sum_of_squares[0] * moments.sum_of_squares[1]);
    }
}

[[nodiscard]] static rtree_status tabulate_balance(rt_analysis *analysis,
                                                   const rtree_data *features, rtree_table **out)
{
    static const char *const names[] = {"raw", "adjusted"};
    rt_summary *summary = &analysis->summary;
    rt_terms terms;
    RT_TRY(rt_terms_create(summary, features, false, &terms));
    double *feature_values = RT_NEW(&summary->arena, double, summary->rows.row_count);
    if (!feature_values)
        return rt_set_out_of_memory(summary->err);
    RT_TRY(rt_table_create(terms.term_count, 2, names, out, summary->err));
    int64_t column = analysis->output % analysis->treatment.column_count;
    for (int64_t j = 0; j < terms.term_count; j++) {
        double *values = (*out)->values + 2 * j;
        rt_terms_get_values(&terms, j, &summary->rows, feature_values);
        (analysis->arm_count ? compute_mean_differences
                             : compute_correlations)(analysis, column, feature_values, values);
        if (isnan(values[0]))
            rt_summary_add_warning(
                summary,
                "a feature's balance is NaN, because it is missing in every row of an arm");
        RT_TRY(rt_terms_set_row_name(&terms, j, *out, j, summary->err));
    }
    return RTREE_OK;
}

rtree_status rtree_forest_balance(const rtree_forest *forest, const rtree_data *data,
                                  const rtree_data *covariates, const rtree_options *options,
                                  rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_analysis analysis;
    rtree_status status =
        rt_analysis_open(&analysis, forest, data, options, "the balance table", err);
    if (status == RTREE_OK)
        status = tabulate_balance(&analysis, covariates, out);
    return rt_summary_close(&analysis.summary, status, out, nullptr);
}

/* ---- Instrument strength --------------------------------------------------------------------- */

[[nodiscard]] static rtree_status tabulate_instrument_strength(rt_analysis *analysis,
                                                               rtree_table **out)
{
    rt_summary *summary = &analysis->summary;
    int64_t instrument_count = analysis->instrument.column_count,
            treatment_count = analysis->treatment.column_count;
    if (instrument_count == 0)
        return rt_set_error(summary->err, RTREE_UNSUPPORTED,
                            "instrument strength requires the instrumental score");
    rt_regression fit;
    double f_statistic = 0;
    int64_t column = analysis->output % treatment_count;
    RT_TRY(rt_analysis_fit_first_stage(analysis, &summary->rows, column, &fit, &f_statistic));
    RT_TRY(rt_estimate_table_create(summary, instrument_count + 1, nullptr, 0, out));
    for (int64_t j = 0; j < instrument_count; j++) {
        rt_estimate_table_set_row(summary, *out, j,
                                  rt_regression_compute_estimate(summary, &fit, 1 + j));
        const char *name =
            rt_role_info_get_name(rt_analysis_get_role_info(analysis, RT_ROLE_INSTRUMENT), j);
        RT_TRY(name ? rt_table_set_row_name(*out, j, summary->err, "%s", name)
                    : rt_table_set_row_name(*out, j, summary->err, "instrument %" PRId64, j));
    }
    pair_moments moments = {};
    for (int64_t i = 0; i < summary->rows.row_count; i++)
        add_pair(
            &moments, rt_row_set_get_weight(&summary->rows, i), fit.residuals[i],
            analysis->treatment.residual[summary->rows.row_indices[i] * treatment_count + column]);
    double *joint = (*out)->values + instrument_count * (*out)->column_count;
    joint[RT_COLUMN_ESTIMATE] = 1 - moments.sum_of_squares[0] / moments.sum_of_squares[1];
    joint[RT_COLUMN_STATISTIC] = f_statistic;
    if (!isnan(f_statistic))
        joint[RT_COLUMN_P_VALUE] =
            rt_f_tail(f_statistic, (double)fit.rank - 1, fit.degrees_of_freedom);
    if (fit.rank < fit.term_count)
        rt_summary_add_warning(summary, "an instrument's coefficient is NaN, because its residual "
                                        "is linearly dependent on earlier terms");
    return rt_table_set_row_name(*out, instrument_count, summary->err, "joint");
}

rtree_status rtree_forest_instrument_strength(const rtree_forest *forest, const rtree_data *data,
                                              const rtree_options *options, rtree_table **out,
                                              rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_analysis analysis;
    rtree_status status =
        rt_analysis_open(&analysis, forest, data, options, "instrument strength", err);
    if (status == RTREE_OK)
        status = tabulate_instrument_strength(&analysis, out);
    return rt_summary_close(&analysis.summary, status, out, nullptr);
}
