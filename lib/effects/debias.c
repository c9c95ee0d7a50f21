/* Debiasing weights, which multiply the residual in a doubly robust score. In general they are E[z
 * w' | x]^-1 z, for the treatment residuals w and equally many instrument residuals z; without an
 * instrument, z is w. For discrete arms this is inverse-propensity weighting. */
#include "effects/instruments.h"
#include "math/linalg.h"
#include "nuisance/nuisance.h"

/* The auxiliary estimates are inverted, which amplifies their noise, so min_leaf is larger than the
 * default. */
static constexpr int AUXILIARY_MIN_LEAF = 10;
/* The auxiliary forest has one output for each pair of treatments. */
static constexpr int MAX_CONTINUOUS_TREATMENTS = 32;
/* The t statistic above which a divisor is taken to vary with the features. */
static constexpr double MIN_DIVISOR_STATISTIC = 3;

/* Computes out-of-bag `estimates` with a random forest, whose non-negative weights keep an
 * estimated variance positive. */
[[nodiscard]] static rtree_status fit_auxiliary_forest(rt_summary *summary, const rtree_data *view,
                                                       const char *score, double **estimates)
{
    *estimates =
        RT_NEW(&summary->arena, double, view->x.rows * view->roles[RT_ROLE_OUTCOME].column_count);
    if (!*estimates)
        return rt_set_out_of_memory(summary->err);
    rtree_options options = rt_make_random_forest_nuisance_options(&summary->options, "debiasing",
                                                                   score, AUXILIARY_MIN_LEAF);
    rt_ranks ranks;
    RT_TRY(rt_ranks_create(view, &options, &summary->arena, &ranks, summary->err));
    return rt_estimate_out_of_bag(view, &ranks, &options, *estimates, summary->err);
}

/* Shrinks `estimates` of the conditional mean of `products` towards their mean, by the slope of
 * `products` on them. The slope is at most 1, and is 0 unless it is significant, so that the scores
 * do not divide by the auxiliary forest's noise. */
[[nodiscard]] static rtree_status shrink_divisors(rt_summary *summary, const double *products,
                                                  double *estimates)
{
    const rt_row_set *rows = &summary->rows;
    rt_regression fit;
    RT_TRY(rt_regression_init(summary, rows, 2, &fit));
    for (int64_t i = 0; i < rows->row_count; i++) {
        double estimate = estimates[rows->row_indices[i]];
        fit.design[i] = 1;
        rt_regression_get_term(&fit, 1)[i] = estimate;
        fit.residuals[i] = products[rows->row_indices[i]];
        if (!isfinite(estimate))
            return RTREE_OK;
    }
    rtree_error warnings = summary->warnings;
    rt_regression_fit(summary, &fit);
    summary->warnings = warnings;
    rt_estimate slope = rt_regression_compute_estimate(summary, &fit, 1);
    double factor =
        slope.value > MIN_DIVISOR_STATISTIC * slope.std_error ? fmin(slope.value, 1) : 0;
    double mean_product = rt_row_set_compute_mean(rows, products, 1),
           mean_estimate = rt_row_set_compute_mean(rows, estimates, 1);
    /* Scaling the deviations keeps a positive divisor positive. */
    for (int64_t row = 0; row < summary->data->x.rows; row++)
        estimates[row] =
            mean_product * (factor > 0 ? 1 + factor * (estimates[row] / mean_estimate - 1) : 1);
    return RTREE_OK;
}

static void compute_inverse_propensity_weights(const rt_analysis *analysis,
                                               double *debiasing_weights)
{
    int64_t column_count = analysis->arm_count - 1;
    for (int64_t row = 0; row < analysis->summary.data->x.rows; row++) {
        int32_t arm = analysis->arm[row];
        double propensity = rt_analysis_get_propensity(analysis, row, arm);
        for (int64_t t = 0; t < column_count; t++)
            debiasing_weights[row * column_count + t] =
                ((arm == t + 1) - (arm == 0)) / (propensity * analysis->dose_range[t]);
    }
}

/* Estimates the effect of the binary instrument on the treatment with a causal forest, unless the
 * role "compliance_fit" is set. */
[[nodiscard]] static rtree_status estimate_compliance(rt_analysis *analysis,
                                                      const double *inverse_propensities)
{
    const rtree_data *data = analysis->summary.data;
    analysis->compliance = data->roles[RT_ROLE_COMPLIANCE_FIT].values;
    if (analysis->compliance)
        return RTREE_OK;
    rtree_data view = rt_make_nuisance_data(data, (rt_role){analysis->treatment.values, 1});
    view.roles[RT_ROLE_OUTCOME_FIT] = (rt_role){analysis->treatment.fitted, 1};
    view.roles[RT_ROLE_TREATMENT] = (rt_role){analysis->instrument.values, 1};
    view.roles[RT_ROLE_TREATMENT_FIT] = (rt_role){analysis->instrument.fitted, 1};
    double *compliance = nullptr;
    RT_TRY(fit_auxiliary_forest(&analysis->summary, &view, "causal", &compliance));
    analysis->compliance = compliance;
    double *products = RT_NEW(&analysis->summary.arena, double, data->x.rows);
    if (!products)
        return rt_set_out_of_memory(analysis->summary.err);
    rt_multiply(products, inverse_propensities, analysis->treatment.residual, data->x.rows);
    return shrink_divisors(&analysis->summary, products, compliance);
}

[[nodiscard]] static rtree_status
divide_by_compliance(rt_analysis *analysis, double *debiasing_weights, double *relative_strength)
{
    RT_TRY(estimate_compliance(analysis, debiasing_weights));
    rt_row_set finite_rows = analysis->summary.rows;
    RT_TRY(rt_summary_filter_finite(&analysis->summary, analysis->compliance, 1, &finite_rows));
    double mean = rt_row_set_compute_mean(&finite_rows, analysis->compliance, 1);
    for (int64_t row = 0; row < analysis->summary.data->x.rows; row++) {
        debiasing_weights[row] /= analysis->compliance[row];
        relative_strength[row] = fabs(analysis->compliance[row] / mean);
    }
    return RTREE_OK;
}

/* Computes `z`, rows x treatments: for each treatment, the first-stage linear combination of the
 * instrument residuals. */
[[nodiscard]] static rtree_status combine_instruments(rt_analysis *analysis, const double **z)
{
    int64_t row_count = analysis->summary.data->x.rows,
            treatment_count = analysis->treatment.column_count;
    int64_t instrument_count = analysis->instrument.column_count;
    double *combined = RT_NEW(&analysis->summary.arena, double, row_count *treatment_count),
           f_statistic = 0;
    if (!combined)
        return rt_set_out_of_memory(analysis->summary.err);
    for (int64_t t = 0; t < treatment_count; t++) {
        rt_regression fit;
        RT_TRY(
            rt_analysis_fit_first_stage(analysis, &analysis->summary.rows, t, &fit, &f_statistic));
        for (int64_t row = 0; row < row_count; row++)
            combined[row * treatment_count + t] =
                rt_dot(fit.coefficients + 1, analysis->instrument.residual + row * instrument_count,
                       instrument_count);
    }
    *z = combined;
    return RTREE_OK;
}

/* Solves `matrix` debiasing = z for one row, and returns the row's relative strength: the minimum
 * over treatments t of 1 / |(matrix^-1 mean_matrix)_tt|. Returns 0 if `matrix` is singular and NaN
 * if it is NaN. `work` has capacity for two matrices. */
static double solve_row_weights(double *matrix, const double *mean_matrix, const double *z,
                                int64_t treatment_count, double *debiasing_weights, double *work)
{
    double *inverse = work + treatment_count * treatment_count, max_ratio = 0;
    bool is_defined = !isnan(matrix[0]);
    bool is_solved =
        is_defined && rt_invert(matrix, treatment_count, RT_RANK_TOLERANCE, inverse, work);
    for (int64_t t = 0; t < treatment_count; t++) {
        debiasing_weights[t] =
            is_solved ? rt_dot(inverse + t * treatment_count, z, treatment_count) : NAN;
        double ratio = 0;
        for (int64_t j = 0; is_solved && j < treatment_count; j++)
            ratio += inverse[t * treatment_count + j] * mean_matrix[j * treatment_count + t];
        max_ratio = fmax(max_ratio, fabs(ratio));
    }
    return is_solved ? 1 / max_ratio : is_defined ? 0 : NAN;
}

[[nodiscard]] static rtree_status compute_continuous_weights(rt_analysis *analysis,
                                                             double *debiasing_weights,
                                                             double *relative_strength)
{
    rt_summary *summary = &analysis->summary;
    int64_t row_count = summary->data->x.rows, treatment_count = analysis->treatment.column_count,
            matrix_size = treatment_count * treatment_count;
    if (treatment_count > MAX_CONTINUOUS_TREATMENTS)
        return rt_set_error(
            summary->err, RTREE_LIMIT_EXCEEDED,
            "doubly robust scores accept at most %d continuous treatments, got %" PRId64
            "; population \"overlap\" has no such limit",
            MAX_CONTINUOUS_TREATMENTS, treatment_count);
    const double *z = analysis->treatment.residual;
    if (analysis->instrument.column_count > 0)
        RT_TRY(combine_instruments(analysis, &z));
    double *products = RT_NEW(&summary->arena, double, row_count *matrix_size),
           *conditional_means = nullptr;
    double *mean_matrix = RT_NEW(&summary->arena, double, 3 * matrix_size);
    if (!products || !mean_matrix)
        return rt_set_out_of_memory(summary->err);
    for (int64_t row = 0; row < row_count; row++)
        for (int64_t i = 0; i < treatment_count; i++)
            for (int64_t j = 0; j < treatment_count; j++)
                products[row * matrix_size + i * treatment_count + j] =
                    z[row * treatment_count + i] *
                    analysis->treatment.residual[row * treatment_count + j];
    rtree_data view = rt_make_nuisance_data(summary->data, (rt_role){products, matrix_size});
    RT_TRY(fit_auxiliary_forest(summary, &view, "mean", &conditional_means));
    if (treatment_count == 1)
        RT_TRY(shrink_divisors(summary, products, conditional_means));
    for (int64_t element = 0; element < matrix_size; element++)
        mean_matrix[element] =
            rt_row_set_compute_mean(&summary->rows, products + element, matrix_size);
    for (int64_t row = 0; row < row_count; row++)
        relative_strength[row] = solve_row_weights(
            conditional_means + row * matrix_size, mean_matrix, z + row * treatment_count,
            treatment_count, debiasing_weights + row * treatment_count, mean_matrix + matrix_size);
    return RTREE_OK;
}

/* An instrumental effect estimate is a ratio, whose noise can dominate the scores. The scores have
 * the same mean for any estimates, so this shrinks those of `output` towards a constant by the
 * factor that minimizes the scores' variance. Requires one treatment. */
static void shrink_effects(const rt_analysis *analysis, int64_t output, double *effects)
{
    const rt_row_set *rows = &analysis->summary.rows;
    const double *weights = analysis->debiasing_weights, *doses = analysis->treatment.residual;
    int64_t stride = analysis->output_count;
    double numerator = 0, denominator = 0, covariance = 0, variance = 0;
    for (int64_t i = 0; i < rows->row_count; i++) {
        int64_t row = rows->row_indices[i];
        double weight = isfinite(weights[row]) ? rt_row_set_get_weight(rows, i) * weights[row] : 0;
        numerator += weight * analysis->outcome.residual[row * stride + output];
        denominator += weight * doses[row];
    }
    double constant = numerator / denominator;
    for (int64_t i = 0; i < rows->row_count; i++) {
        int64_t row = rows->row_indices[i];
        double change =
            (effects[row * stride + output] - constant) * (weights[row] * doses[row] - 1);
        double residual = analysis->outcome.residual[row * stride + output] - constant * doses[row];
        if (!isfinite(change))
            continue;
        covariance += rt_row_set_get_weight(rows, i) * change * weights[row] * residual;
        variance += rt_row_set_get_weight(rows, i) * change * change;
    }
    double factor = covariance > 0 ? fmin(covariance / variance, 1) : 0;
    for (int64_t row = 0; isfinite(constant) && row < analysis->summary.data->x.rows; row++)
        effects[row * stride + output] =
            constant + factor * (effects[row * stride + output] - constant);
}

[[nodiscard]] static rtree_status shrink_instrumental_effects(rt_analysis *analysis)
{
    rt_summary *summary = &analysis->summary;
    if (!analysis->effect || analysis->instrument.column_count == 0 ||
        analysis->treatment.column_count > 1 || summary->data->roles[RT_ROLE_EFFECT_FIT].values)
        return RTREE_OK;
    double *effects = RT_NEW_COPY(&summary->arena, double, analysis->effect,
                                  summary->data->x.rows * analysis->output_count);
    if (!effects)
        return rt_set_out_of_memory(summary->err);
    for (int64_t output = 0; output < analysis->output_count; output++)
        shrink_effects(analysis, output, effects);
    analysis->effect = effects;
    return RTREE_OK;
}

rtree_status rt_analysis_compute_debiasing_weights(rt_analysis *analysis)
{
    rt_summary *summary = &analysis->summary;
    int64_t row_count = summary->data->x.rows, treatment_count = analysis->treatment.column_count;
    rt_role role_data = summary->data->roles[RT_ROLE_DEBIASING_WEIGHT];
    if (role_data.values && role_data.column_count != treatment_count)
        return rt_set_error(summary->err, RTREE_INVALID_DATA,
                            "debiasing_weight has %" PRId64 " columns, but must have %" PRId64,
                            role_data.column_count, treatment_count);
    analysis->debiasing_weights = role_data.values;
    if (role_data.values)
        return RTREE_OK;
    bool uses_only_propensities = analysis->arm_count && analysis->instrument.column_count == 0;
    double *debiasing_weights = RT_NEW(&summary->arena, double, row_count *treatment_count);
    double *relative_strength =
        RT_NEW(&summary->arena, double, uses_only_propensities ? 0 : row_count);
    if (!debiasing_weights || !relative_strength)
        return rt_set_out_of_memory(summary->err);
    analysis->debiasing_weights = debiasing_weights;
    if (analysis->arm_count)
        compute_inverse_propensity_weights(analysis, debiasing_weights);
    if (uses_only_propensities)
        return RTREE_OK;
    analysis->relative_strength = relative_strength;
    RT_TRY(analysis->arm_count
               ? divide_by_compliance(analysis, debiasing_weights, relative_strength)
               : compute_continuous_weights(analysis, debiasing_weights, relative_strength));
    return shrink_instrumental_effects(analysis);
}
