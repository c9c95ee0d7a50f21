/* The outcome is scaled to [0, 1] by its observed range. Each arm's initial means are shifted on
 * the logit scale until the arm's inverse-propensity-weighted residuals sum to 0 (Gruber and van
 * der Laan 2010). The estimate is a difference of two means of values within that range. */
#include "effects/targeted.h"

#include "math/elementary.h"
#include "summary/variance.h"

/* Keeps the logit of an initial mean finite. */
static constexpr double MEAN_MARGIN = 1e-4;
/* The logit shift is searched in [-MAX_SHIFT, MAX_SHIFT], and is at an end if every outcome of the
 * arm is at one bound. */
static constexpr double MAX_SHIFT = 40;
static constexpr double SHIFT_TOLERANCE = 1e-13;
static constexpr int MAX_ITERATIONS = 100;

typedef struct targeting_context {
    const rt_analysis *analysis;
    const rt_row_set *rows;
    int64_t outcome, column; /* of the outcome and of the treatment */
    double min_outcome, outcome_range;
} targeting_context;

static double get_outcome(const targeting_context *context, int64_t row)
{
    const rt_residualized_role *outcome = &context->analysis->outcome;
    return outcome->values[row * outcome->column_count + context->outcome];
}

static double scale_outcome(const targeting_context *context, double value)
{
    return (value - context->min_outcome) / context->outcome_range;
}

static void find_outcome_range(targeting_context *context)
{
    const rt_row_set *rows = context->rows;
    double min_value = INFINITY, max_value = -INFINITY;
    for (int64_t i = 0; i < rows->row_count; i++) {
        min_value = fmin(min_value, get_outcome(context, rows->row_indices[i]));
        max_value = fmax(max_value, get_outcome(context, rows->row_indices[i]));
    }
    context->min_outcome = min_value;
    context->outcome_range = max_value > min_value ? max_value - min_value : 1;
}

/* Returns the scaled mean outcome of `row` in `arm`, with its odds multiplied by `odds_ratio`. */
static double compute_arm_mean(const targeting_context *context, int64_t row, int64_t arm,
                               double odds_ratio)
{
    const rt_analysis *analysis = context->analysis;
    int64_t first_output = context->outcome * analysis->treatment.column_count;
    const double *effects = analysis->effect + row * analysis->output_count + first_output;
    double mean =
        get_outcome(context, row) - rt_analysis_compute_residual(analysis, row, first_output);
    int64_t own_arm = analysis->arm[row];
    mean -= own_arm > 0 ? effects[own_arm - 1] * analysis->dose_range[own_arm - 1] : 0;
    mean += arm > 0 ? effects[arm - 1] * analysis->dose_range[arm - 1] : 0;
    mean = fmin(fmax(scale_outcome(context, mean), MEAN_MARGIN), 1 - MEAN_MARGIN);
    return mean * odds_ratio / (mean * odds_ratio + (1 - mean));
}

/* Solves the weighted score equation of `arm` by Newton steps within a shrinking bracket. */
static double fit_odds_ratio(const targeting_context *context, int64_t arm,
                             const double *balancing_weights)
{
    const rt_row_set *rows = context->rows;
    double shift = 0, low = -MAX_SHIFT, high = MAX_SHIFT;
    for (int iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
        double odds_ratio = rt_exp(shift), gradient = 0, hessian = 0;
        for (int64_t i = 0; i < rows->row_count; i++) {
            int64_t row = rows->row_indices[i];
            if (context->analysis->arm[row] != arm)
                continue;
            double weight = rt_row_set_get_weight(rows, i) * balancing_weights[i];
            double mean = compute_arm_mean(context, row, arm, odds_ratio);
            gradient += weight * (scale_outcome(context, get_outcome(context, row)) - mean);
            hessian += weight * mean * (1 - mean);
        }
        if (fabs(gradient) <= SHIFT_TOLERANCE * hessian)
            break;
        *(gradient > 0 ? &low : &high) = shift;
        shift += gradient / hessian;
        shift = shift > low && shift < high ? shift : (low + high) / 2;
    }
    return rt_exp(shift);
}

/* Returns the observed counterpart of the population weight, whose use makes the influence account
 * for the estimated propensity. */
static double compute_density(const rt_analysis *analysis, int64_t row, int64_t column)
{
    int64_t arm = analysis->arm[row];
    if (analysis->population == RT_POPULATION_TREATED)
        return arm == 1 + column;
    if (analysis->population == RT_POPULATION_CONTROL)
        return arm == 0;
    if (analysis->population == RT_POPULATION_OVERLAP && analysis->arm_count == 2)
        return rt_square(1 - rt_analysis_get_propensity(analysis, row, arm));
    return rt_analysis_compute_population_weight(analysis, row, column);
}

double rt_analysis_compute_targeted_effect(const rt_analysis *analysis, const rt_row_set *rows,
                                           int64_t output, double *densities, double *noise_scales,
                                           double *influence)
{
    int64_t treatment_count = analysis->treatment.column_count;
    targeting_context context = {analysis, rows, output / treatment_count, output % treatment_count,
                                 0,        1};
    find_outcome_range(&context);
    rt_analysis_compute_contrast_weights(analysis, rows, context.column, noise_scales);
    double total_density = 0;
    for (int64_t i = 0; i < rows->row_count; i++) {
        densities[i] = compute_density(analysis, rows->row_indices[i], context.column);
        total_density += rt_row_set_get_weight(rows, i) * densities[i];
        influence[i] = fabs(noise_scales[i]);
    }
    const int64_t arms[2] = {0, 1 + context.column};
    const double odds_ratios[2] = {fit_odds_ratio(&context, arms[0], influence),
                                   fit_odds_ratio(&context, arms[1], influence)};
    double effect_sum = 0;
    for (int64_t i = 0; i < rows->row_count; i++) {
        int64_t row = rows->row_indices[i];
        const double means[2] = {compute_arm_mean(&context, row, arms[0], odds_ratios[0]),
                                 compute_arm_mean(&context, row, arms[1], odds_ratios[1])};
        double effect = densities[i] * (means[1] - means[0]) / analysis->dose_range[context.column];
        double residual =
            scale_outcome(&context, get_outcome(&context, row)) - means[analysis->arm[row] > 0];
        effect_sum += rt_row_set_get_weight(rows, i) * effect;
        influence[i] =
            context.outcome_range * (effect + total_density * noise_scales[i] * residual);
    }
    (void)rt_row_set_compute_ratio(rows, densities, influence);
    return context.outcome_range * effect_sum / total_density;
}
