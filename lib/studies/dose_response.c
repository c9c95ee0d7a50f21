/* The dose-response curve of Kennedy, Ma, McHugh and Small (2017): a kernel regression on the dose
 * A of the pseudo-outcome (Y - mu(X, A)) f(A) / f(A | X) + the mean over x of mu(x, A). */
#include <string.h>

#include "effects/dose.h"
#include "math/elementary.h"
#include "math/random.h"
#include "nuisance/auxiliary.h"
#include "studies/model_data.h"
#include "summary/quantiles.h"
#include "summary/variance.h"
#include "train/train.h"

static constexpr int DEFAULT_DOSE_COUNT = 21;
/* The random rows x over which each pseudo-outcome averages mu(x, A). The smoother averages their
 * noise too, and its standard error includes it. */
static constexpr int DRAW_COUNT = 4;
/* Var(dose | x) / Var(dose), below which the features are taken to determine the dose. */
static constexpr double MIN_RESIDUAL_SHARE = 0.02;
/* Kish's effective row count of the density ratios, as a fraction of that without them. */
static constexpr double POOR_EFFECTIVE_SHARE = 0.1;

enum dose_quantile : int { MIN_DOSE, LOW_DOSE, MEDIAN_DOSE, HIGH_DOSE, MAX_DOSE, QUANTILE_COUNT };

/* The arrays are indexed like summary->rows.row_indices. */
typedef struct dose_problem {
    rt_summary *summary;
    rt_dose_model dose;
    double quantiles[QUANTILE_COUNT];
    rt_model_data data; /* the features, then the dose */
    double *outcomes, *density_ratios, *pseudo_outcomes;
    /* The mean over x of mu(x, a), for a from LOW_DOSE to HIGH_DOSE. */
    rt_estimate marginal_means[QUANTILE_COUNT];
    double bandwidth; /* of the last kernel fit */
} dose_problem;

/* Fits a kernel estimator on the one feature `values`, and predicts at `points`. Estimates their
 * density if `outcome` is nullptr. */
[[nodiscard]] static rtree_status run_kernel(dose_problem *problem, double *values,
                                             const double *outcome, rtree_matrix points,
                                             double *estimates, double *std_errors)
{
    const rt_summary *summary = problem->summary;
    rt_feature_info feature = {};
    rt_model_data data = problem->data;
    data.schema = (rtree_schema){.feature_count = 1, .features = &feature};
    data.x = values;
    rtree_data view = rt_model_data_make_view(&data, outcome);
    rtree_options defaults = {}, overrides = {};
    /* Cross-validation follows the heavy tails of the pseudo-outcomes, and undersmooths. */
    rt_option_set_string(&defaults, RT_KEY_BANDWIDTH_RULE, "plug_in");
    rt_option_set_string(&defaults, RT_KEY_SCORE, outcome ? "mean" : "density");
    static constexpr rt_key KEYS[] = {RT_KEY_THREADS, RT_KEY_BANDWIDTH, RT_KEY_BANDWIDTH_RULE};
    for (size_t i = 0; i < (outcome ? sizeof KEYS / sizeof *KEYS : 1); i++)
        overrides.values[KEYS[i]] = summary->options.values[KEYS[i]];
    rtree_options options = rt_options_overlay(&defaults, &overrides);
    rt_option_set_int(&options, RT_KEY_BIAS_CORRECTION, outcome != nullptr);
    rtree_kernel *kernel = nullptr;
    RT_TRY(rtree_kernel_fit(&view, &options, &kernel, summary->err));
    rtree_status status = rtree_kernel_predict(kernel, &points, nullptr, estimates, std_errors,
                                               points.rows, summary->err);
    problem->bandwidth = rtree_kernel_bandwidths(kernel)[0];
    rtree_kernel_free(kernel);
    return status;
}

[[nodiscard]] static rtree_status estimate_density_ratios(dose_problem *problem)
{
    int64_t row_count = problem->data.row_count;
    const rt_dose_model *dose = &problem->dose;
    double *ratios = problem->density_ratios, *densities = problem->pseudo_outcomes;
    RT_TRY(run_kernel(problem, dose->doses, nullptr, rt_matrix_wrap(dose->doses, row_count, 1),
                      ratios, nullptr));
    RT_TRY(run_kernel(problem, dose->residuals, nullptr,
                      rt_matrix_wrap(dose->residuals, row_count, 1), densities, nullptr));
    double sums[2] = {}, squares[2] = {};
    for (int64_t i = 0; i < row_count; i++) {
        ratios[i] *= dose->scales[i] / densities[i];
        for (int k = 0; k < 2; k++) {
            double weight = problem->data.weights[i] * (k ? ratios[i] : 1);
            sums[k] += weight;
            squares[k] += weight * weight;
        }
    }
    double effective_share = rt_square(sums[1] / sums[0]) * squares[0] / squares[1];
    if (effective_share < POOR_EFFECTIVE_SHARE)
        rt_summary_add_warning(problem->summary,
                               "poor overlap: weighting by the dose's density given x leaves "
                               "%.2g%% of the effective rows; see the overlap table",
                               100 * effective_share);
    return RTREE_OK;
}

/* mu, and the buffers of its out-of-bag predictions at one modified copy of each row. */
typedef struct outcome_model {
    rtree_forest *forest;
    rtree_options options;
    rt_sample sample;
    double *queries, *estimates;
} outcome_model;

/* Predicts at the features of row sources[i], or of row i if `sources` is nullptr, and the dose
 * doses[i * dose_stride], from the base estimators that exclude row i. */
[[nodiscard]] static rtree_status predict_outcomes(const dose_problem *problem,
                                                   const outcome_model *model,
                                                   const int32_t *sources, const double *doses,
                                                   int64_t dose_stride)
{
    int64_t row_count = problem->data.row_count, width = problem->data.schema.feature_count;
    for (int64_t i = 0; i < row_count; i++) {
        memcpy(model->queries + i * width, problem->data.x + (sources ? sources[i] : i) * width,
               (size_t)width * sizeof *model->queries);
        model->queries[i * width + width - 1] = doses[i * dose_stride];
    }
    rtree_matrix x = rt_matrix_wrap(model->queries, row_count, width);
    return rt_predict_out_of_bag(model->forest, &x, &model->sample, &model->options,
                                 model->estimates, problem->summary->err);
}

/* Adds the mean over x of mu(x, A) to each pseudo-outcome. `baselines` is mu(x, median dose), whose
 * exact mean is known, so only the difference from it is averaged over random rows. */
[[nodiscard]] static rtree_status
add_marginal_means(dose_problem *problem, const outcome_model *model, const double *baselines)
{
    rt_summary *summary = problem->summary;
    int64_t row_count = problem->data.row_count;
    double *cumulative = RT_NEW_COPY(&summary->arena, double, problem->data.weights, row_count);
    int32_t *sources = RT_NEW(&summary->arena, int32_t, row_count);
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 1; i < row_count; i++)
        cumulative[i] += cumulative[i - 1];
    rt_random random = rt_random_create_stream(summary->params.seed, "dose response", 0);
    for (int draw = 0; draw < DRAW_COUNT; draw++) {
        for (int64_t i = 0; i < row_count; i++)
            sources[i] = (int32_t)rt_find_upper_bound(
                cumulative, row_count - 1, rt_random_uniform(&random) * cumulative[row_count - 1]);
        RT_TRY(predict_outcomes(problem, model, sources, problem->dose.doses, 1));
        for (int64_t i = 0; i < row_count; i++)
            problem->pseudo_outcomes[i] += (model->estimates[i] - baselines[sources[i]] +
                                            problem->marginal_means[MEDIAN_DOSE].value) /
                                           DRAW_COUNT;
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status apply_outcome_model(dose_problem *problem, outcome_model *model)
{
    rt_summary *summary = problem->summary;
    int64_t row_count = problem->data.row_count;
    model->queries =
        RT_NEW(&summary->arena, double, row_count * problem->data.schema.feature_count);
    model->estimates = RT_NEW(&summary->arena, double, row_count);
    double *baselines = RT_NEW(&summary->arena, double, row_count);
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    for (int k = LOW_DOSE; k <= HIGH_DOSE; k++) {
        RT_TRY(predict_outcomes(problem, model, nullptr, &problem->quantiles[k], 0));
        if (k == MEDIAN_DOSE)
            memcpy(baselines, model->estimates, (size_t)row_count * sizeof *baselines);
        problem->marginal_means[k] =
            rt_summary_estimate_mean(summary, &summary->rows, nullptr, nullptr, model->estimates);
    }
    RT_TRY(predict_outcomes(problem, model, nullptr, problem->dose.doses, 1));
    for (int64_t i = 0; i < row_count; i++)
        problem->pseudo_outcomes[i] =
            (problem->outcomes[i] - model->estimates[i]) * problem->density_ratios[i];
    return add_marginal_means(problem, model, baselines);
}

[[nodiscard]] static rtree_status compute_pseudo_outcomes(dose_problem *problem)
{
    rt_summary *summary = problem->summary;
    RT_TRY(estimate_density_ratios(problem));
    outcome_model model = {.options = rt_make_model_options(summary, "dose outcome")};
    rtree_data view = rt_model_data_make_view(&problem->data, problem->outcomes);
    RT_TRY(rt_sample_create(&view, &model.options, &summary->arena, &model.sample, summary->err));
    RT_TRY(rt_train_auxiliary_forest(&view, nullptr, &model.options, &model.forest, summary->err));
    rtree_status status = apply_outcome_model(problem, &model);
    rt_forest_free(model.forest);
    return status;
}

[[nodiscard]] static rtree_status check_dose_variation(const rt_analysis *analysis)
{
    const rt_row_set *rows = &analysis->summary.rows;
    double mean = rt_row_set_compute_mean(rows, analysis->treatment.values, 1);
    double total = 0, residual = 0;
    for (int64_t i = 0; i < rows->row_count; i++) {
        int32_t row = rows->row_indices[i];
        total += rt_row_set_get_weight(rows, i) * rt_square(analysis->treatment.values[row] - mean);
        residual += rt_row_set_get_weight(rows, i) * rt_square(analysis->treatment.residual[row]);
    }
    if (residual >= MIN_RESIDUAL_SHARE * total)
        return RTREE_OK;
    return rt_set_error(analysis->summary.err, RTREE_INVALID_DATA,
                        "no overlap: the features leave %.2g of the treatment's variance, but a "
                        "dose-response curve requires %g",
                        residual / total, MIN_RESIDUAL_SHARE);
}

[[nodiscard]] static rtree_status init_problem(rt_analysis *analysis, dose_problem *problem)
{
    static constexpr double PROBABILITIES[QUANTILE_COUNT] = {0, 0.05, 0.5, 0.95, 1};
    rt_summary *summary = &analysis->summary;
    *problem = (dose_problem){.summary = summary};
    RT_TRY(rt_analysis_check_dose(analysis, "a dose-response curve"));
    if (analysis->population != RT_POPULATION_ALL)
        return rt_set_error(summary->err, RTREE_UNSUPPORTED,
                            "a dose-response curve requires population \"all\", got \"%s\"",
                            rt_population_get_name(analysis->population));
    const rt_row_set *rows = &summary->rows;
    RT_TRY(rt_analysis_check_overlap(analysis, rows));
    RT_TRY(check_dose_variation(analysis));
    RT_TRY(rt_analysis_fit_dose_model(analysis, &problem->dose));
    RT_TRY(rt_model_data_init(summary, rows->row_count, 1, &problem->data));
    problem->outcomes = RT_NEW(&summary->arena, double, rows->row_count);
    problem->density_ratios = RT_NEW(&summary->arena, double, rows->row_count);
    problem->pseudo_outcomes = RT_NEW(&summary->arena, double, rows->row_count);
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    rt_model_data_append_rows(&problem->data, &summary->data->x, rows, 0);
    const rt_residualized_role *outcome = &analysis->outcome;
    for (int64_t i = 0; i < rows->row_count; i++) {
        problem->data.x[(i + 1) * problem->data.schema.feature_count - 1] = problem->dose.doses[i];
        problem->outcomes[i] =
            outcome->values[rows->row_indices[i] * outcome->column_count + analysis->output];
    }
    return rt_summary_compute_quantiles(summary, rows, problem->dose.doses, PROBABILITIES,
                                        QUANTILE_COUNT, problem->quantiles);
}

/* Returns the error, of mean 0, from averaging mu(x, dose) over a sample of x. */
static rt_estimate interpolate_sampling_error(const dose_problem *problem, double dose)
{
    int side = dose < problem->quantiles[MEDIAN_DOSE] ? LOW_DOSE : HIGH_DOSE;
    rt_estimate error = problem->marginal_means[MEDIAN_DOSE];
    double fraction = fmin(1, fabs((dose - problem->quantiles[MEDIAN_DOSE]) /
                                   (problem->quantiles[side] - problem->quantiles[MEDIAN_DOSE])));
    error.std_error += fraction * (problem->marginal_means[side].std_error - error.std_error);
    error.value = 0;
    return error;
}

/* A few rows with large density ratios can dominate the variance at `dose`, which the kernel's own
 * standard error does not allow for. `scales` is workspace. */
static double compute_local_degrees(const dose_problem *problem, double dose, double *scales)
{
    /* The bias-corrected fit has the variance of a Gaussian kernel that is this much narrower. */
    constexpr double WIDTH_RATIO = 27.0 / 16;
    int64_t row_count = problem->data.row_count;
    for (int64_t i = 0; i < row_count; i++)
        scales[i] =
            -rt_square((problem->dose.doses[i] - dose) * WIDTH_RATIO / problem->bandwidth) / 2;
    rt_exp_array(scales, row_count, scales);
    for (int64_t i = 0; i < row_count; i++)
        scales[i] *= problem->density_ratios[i];
    return rt_summary_compute_degrees_of_freedom(problem->summary, &problem->summary->rows, scales);
}

[[nodiscard]] static rtree_status tabulate_curve(rt_analysis *analysis, const double *doses,
                                                 int64_t dose_count, rtree_table **out)
{
    rt_summary *summary = &analysis->summary;
    dose_problem problem;
    RT_TRY(init_problem(analysis, &problem));
    const double *quantiles = problem.quantiles;
    double default_doses[DEFAULT_DOSE_COUNT];
    for (int k = 0; k < DEFAULT_DOSE_COUNT; k++)
        default_doses[k] = fmin(quantiles[HIGH_DOSE],
                                quantiles[LOW_DOSE] + (quantiles[HIGH_DOSE] - quantiles[LOW_DOSE]) *
                                                          k / (DEFAULT_DOSE_COUNT - 1));
    rtree_matrix points = doses ? rt_matrix_wrap(doses, dose_count, 1)
                                : rt_matrix_wrap(default_doses, DEFAULT_DOSE_COUNT, 1);
    for (int64_t k = 0; doses && k < dose_count; k++)
        if (!(doses[k] >= quantiles[MIN_DOSE] && doses[k] <= quantiles[MAX_DOSE]))
            return rt_set_error(summary->err, RTREE_INVALID_ARGUMENT,
                                "doses[%" PRId64 "] is %g, but the observed doses are %g to %g", k,
                                doses[k], quantiles[MIN_DOSE], quantiles[MAX_DOSE]);
    RT_TRY(compute_pseudo_outcomes(&problem));
    double *estimates = RT_NEW(&summary->arena, double, points.rows);
    double *std_errors = RT_NEW(&summary->arena, double, points.rows);
    double *scales = RT_NEW(&summary->arena, double, problem.data.row_count);
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    RT_TRY(run_kernel(&problem, problem.dose.doses, problem.pseudo_outcomes, points, estimates,
                      std_errors));
    RT_TRY(rt_estimate_table_create(summary, points.rows, (const char *[]){"dose"}, 1, out));
    for (int64_t k = 0; k < points.rows; k++) {
        double dose = rt_matrix_get(&points, k, 0);
        if (isnan(std_errors[k]))
            rt_summary_add_warning(summary, "a dose has too few nearby rows for a standard error");
        rt_estimate smoothed = {estimates[k], std_errors[k],
                                compute_local_degrees(&problem, dose, scales)};
        rt_estimate_table_set_row(
            summary, *out, k,
            rt_add_independent_estimates(
                smoothed, interpolate_sampling_error(&problem, dose)))[RT_COLUMN_FIRST_EXTRA] =
            dose;
    }
    return RTREE_OK;
}

rtree_status rtree_forest_estimate_dose_response(const rtree_forest *forest, const rtree_data *data,
                                                 const double *doses, int64_t dose_count,
                                                 const rtree_options *options, rtree_table **out,
                                                 rtree_error *err)
{
    RT_BEGIN_OUT(out);
    if (doses && (dose_count < 1 || dose_count > RT_MAX_ROWS))
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "doses has %" PRId64 " elements, but must have 1 to %d", dose_count,
                            RT_MAX_ROWS);
    rt_analysis analysis;
    rtree_status status =
        rt_analysis_open(&analysis, forest, data, options, "a dose-response curve", err);
    if (status == RTREE_OK)
        status = tabulate_curve(&analysis, doses, dose_count, out);
    return rt_summary_close(&analysis.summary, status, out, nullptr);
}
