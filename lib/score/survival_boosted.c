/* Fits a boosted survival model: proportional hazards first, and then their change over time. */

#include <string.h>

#include "math/elementary.h"
#include "score/survival.h"
#include "score/survival_objective.h"

/* With up to this many events, every event time is a knot. */
static constexpr int MAX_KNOT_COUNT = 256;
static constexpr double MIN_FIRST_INTERVAL_EVENTS = 3;
static constexpr int BASELINE_ITERATION_COUNT = 8;
/* The first component is refitted if the log rates of the baseline span more than this. */
static constexpr double MAX_BASELINE_CHANGE = 0.5;
/* The slope trend has a normal prior with mean 0 and this reciprocal variance. */
static constexpr double SLOPE_TREND_PRECISION = 25;
/* The same for the curvature of link value 0. */
static constexpr double CURVATURE_PRECISION = 6;
static constexpr double MAX_CURVATURE = 0.9;
/* Both components are refitted if the mean square of the second exceeds this. */
static constexpr double MAX_TREND_SIZE = 0.1;

/* ---- The marginal hazard --------------------------------------------------------------------- */

typedef struct survival_fit {
    const rt_score *score;
    const rt_sample *sample;
    const rt_component_fitter *fitter;
    rt_hazard_baseline baseline;
    rt_follow_up *rows;
    double interval_ends[RT_MAX_HAZARD_INTERVALS], event_shares[RT_MAX_HAZARD_INTERVALS];
    double *knots;
    int64_t knot_count;
    double *factors;  /* rows x 3 */
    double curvature; /* see rt_compute_hyperbola */
} survival_fit;

/* The rows of positive weight that share one time. */
typedef struct time_group {
    int64_t end;                      /* in score->sorted_rows */
    double weights[2], event_squares; /* weights: of the censored rows, and of the events */
    int64_t event_count;
} time_group;

static time_group read_time_group(const rt_score *score, int64_t begin)
{
    time_group group = {.end = begin};
    double time = rt_survival_get_time(score, score->sorted_rows[begin]);
    do {
        int32_t row = score->sorted_rows[group.end++];
        double weight = rt_get_weight(score->weight, row);
        bool has_event = weight > 0 && rt_survival_has_event(score, row);
        group.weights[has_event] += weight;
        group.event_squares += has_event ? weight * weight : 0;
        group.event_count += has_event;
    } while (group.end < score->row_count &&
             !(rt_survival_get_time(score, score->sorted_rows[group.end]) > time));
    return group;
}

/* Writes the weight of the rows from each position of score->sorted_rows on, and returns the number
 * of events, which is at least 1 in valid data. */
static int64_t sum_later_weights(const rt_score *score, double *later_weights)
{
    int64_t event_count = 0;
    later_weights[score->row_count] = 0;
    for (int64_t i = score->row_count - 1; i >= 0; i--) {
        double weight = rt_get_weight(score->weight, score->sorted_rows[i]);
        later_weights[i] = later_weights[i + 1] + weight;
        event_count += weight > 0 && rt_survival_has_event(score, score->sorted_rows[i]);
    }
    return rt_max(event_count, 1);
}

/* Returns how many intervals end within the first seen_count events. Interval j of J ends at the
 * share ((j + 1) / J)^2 of them, because hazard ratios tend to change fastest at early times. */
static int32_t count_ended_intervals(int64_t seen_count, int64_t event_count)
{
    double count = floor(sqrt((double)event_count / MIN_FIRST_INTERVAL_EVENTS));
    return (int32_t)(fmin(fmax(count, 1), RT_MAX_HAZARD_INTERVALS) *
                     sqrt((double)seen_count / (double)event_count));
}

/* Fills the knots, the intervals and the rows' follow-up. An interval ends at a knot. */
static void estimate_marginal_hazard(survival_fit *fit, double *later_weights)
{
    const rt_score *score = fit->score;
    rt_hazard_baseline *baseline = &fit->baseline;
    int64_t event_count = sum_later_weights(score, later_weights), seen_count = 0;
    double hazard = 0, start = 0, variance = 0;
    uint8_t interval = 0;
    for (int64_t begin = 0, end = 0; begin < score->row_count; begin = end) {
        time_group group = read_time_group(score, begin);
        end = group.end;
        /* If no row survives, half of one is taken to, so that the jump is finite. */
        double surviving = later_weights[end] + group.weights[0], jump = 0;
        if (group.event_count > 0) {
            surviving =
                surviving > 0 ? surviving : group.weights[1] / (double)group.event_count / 2;
            jump = fmax(rt_log1p(fmin(group.weights[1] / surviving, 1e12)), 1e-25);
            variance += fmin(group.event_squares / surviving / later_weights[begin], 1e12);
        }
        for (int64_t i = begin; i < end; i++) {
            int32_t row = score->sorted_rows[i];
            fit->rows[row] = rt_survival_has_event(score, row)
                                 ? (rt_follow_up){interval, hazard - start, jump}
                                 : (rt_follow_up){interval, hazard - start + jump, 0};
        }
        int64_t previous_count = seen_count;
        seen_count += group.event_count;
        fit->event_shares[interval] += group.weights[1];
        bool ends_interval = count_ended_intervals(seen_count, event_count) >
                             count_ended_intervals(previous_count, event_count);
        if (ends_interval || (previous_count == 0 && seen_count > 0) ||
            seen_count * MAX_KNOT_COUNT / event_count >
                previous_count * MAX_KNOT_COUNT / event_count) {
            const double *values =
                score->values + (int64_t)score->sorted_rows[begin] * RT_SURVIVAL_COLUMN_COUNT;
            const double knot[RT_KNOT_FIELD_COUNT] = {
                values[RT_SURVIVAL_TIME], hazard, hazard + jump,
                variance / rt_square(hazard + jump), values[RT_SURVIVAL_UNCENSORED_PROBABILITY]};
            memcpy(fit->knots + fit->knot_count++ * RT_KNOT_FIELD_COUNT, knot, sizeof knot);
        }
        hazard += jump;
        if (ends_interval) {
            baseline->widths[interval] = hazard - start;
            baseline->rates[interval] = 1;
            fit->interval_ends[baseline->interval_count++] = hazard;
        }
        if (ends_interval && seen_count < event_count) {
            start = hazard;
            interval++;
        }
    }
}

/* Orthonormalizes 1, j and j^2 under the intervals' shares of the events. A polynomial that the
 * intervals do not determine is 0. */
static void compute_basis(survival_fit *fit)
{
    constexpr int size = RT_MAX_HAZARD_INTERVALS;
    double polynomials[3][size], total = 0;
    for (int j = 0; j < size; j++)
        total += fit->event_shares[j];
    for (int degree = 0; degree < 3; degree++) {
        double *values = polynomials[degree];
        for (int j = 0; j < size; j++)
            values[j] = degree == 0 ? 1 : degree == 1 ? j : j * j;
        for (int other = 0; other <= degree; other++) {
            double product = 0;
            for (int j = 0; j < size; j++)
                product += fit->event_shares[j] / total * values[j] * polynomials[other][j];
            for (int j = 0; j < size; j++)
                values[j] = other < degree   ? values[j] - product * polynomials[other][j]
                            : product > 1e-3 ? values[j] / sqrt(product)
                                             : 0;
        }
    }
    memcpy(fit->baseline.basis, polynomials + 1, sizeof fit->baseline.basis);
}

/* ---- The baseline rates ---------------------------------------------------------------------- */

static double apply_curvature(const survival_fit *fit, double link)
{
    return link + fit->curvature * rt_compute_hyperbola(link);
}

/* Sets fit->factors for the out-of-bag link values, with link value 0 multiplied by `slope`. The
 * others are 0 until the second component is fitted. */
static void compute_oob_factors(const survival_fit *fit, const rt_composite_model *model,
                                double slope)
{
    for (int64_t i = 0; i < fit->sample->active_row_count; i++) {
        int32_t row = fit->sample->unit_rows[i];
        double links[RT_COMPOSITE_LINK_COUNT] = {};
        if (model->components[1].oob_links)
            rt_get_oob_links(model, row, links);
        double link = model->components[0].oob_links ? model->components[0].oob_links[row] : 0;
        link = apply_curvature(fit, link);
        links[0] = slope * link;
        links[1] += fit->baseline.slope_trend * link;
        rt_compute_log_differences(&fit->baseline, links, fit->factors + 3 * i);
    }
    rt_exp_array(fit->factors, 3 * fit->sample->active_row_count, fit->factors);
}

/* Which coefficient of link value 0 is estimated with the rates. */
typedef enum slope_term : uint8_t {
    NO_SLOPE_TERM,
    OVERALL_SLOPE,
    SLOPE_TREND,
    CURVATURE
} slope_term;

/* Returns the derivative of the log hazard in `interval` with respect to `term`. */
static double get_term_derivative(const survival_fit *fit, slope_term term, double link,
                                  int32_t interval)
{
    double linear = fit->baseline.basis[0][interval];
    return term == CURVATURE ? rt_compute_hyperbola(link) * (1 + fit->baseline.slope_trend * linear)
           : term == SLOPE_TREND ? apply_curvature(fit, link) * linear
                                 : link;
}

/* Takes a Newton step on each log rate, and returns that of `term`. */
static double update_rates(survival_fit *fit, const double *oob_links, slope_term term)
{
    rt_hazard_baseline *baseline = &fit->baseline;
    double gradients[RT_MAX_HAZARD_INTERVALS] = {}, hessians[RT_MAX_HAZARD_INTERVALS] = {};
    double cross_terms[RT_MAX_HAZARD_INTERVALS] = {}, hazards[RT_MAX_HAZARD_INTERVALS];
    /* The overall slope has no prior, but its steps are damped where the link barely varies. */
    double slope_hessian = term == SLOPE_TREND ? SLOPE_TREND_PRECISION
                           : term == CURVATURE ? CURVATURE_PRECISION
                                               : 1;
    double slope_gradient = term == SLOPE_TREND ? slope_hessian * baseline->slope_trend
                            : term == CURVATURE ? slope_hessian * fit->curvature
                                                : 0;
    for (int64_t i = 0; i < fit->sample->active_row_count; i++) {
        int32_t index = fit->sample->unit_rows[i];
        rt_follow_up row = fit->rows[index];
        double weight = rt_get_weight(fit->sample->weight, index);
        rt_event_terms event = rt_compute_event_terms(
            rt_compute_row_hazards(baseline, row, fit->factors + 3 * i, hazards));
        for (int32_t j = 0; j <= row.interval; j++) {
            double gradient = weight * (hazards[j] - (j == row.interval ? event.count : 0));
            double hessian = weight * (hazards[j] / 2 + (j == row.interval ? event.hessian : 0));
            double link = get_term_derivative(fit, term, oob_links[index], j);
            gradients[j] += gradient;
            hessians[j] += hessian;
            cross_terms[j] += hessian * link;
            slope_gradient += gradient * link;
            slope_hessian += hessian * link * link;
        }
    }
    for (int32_t j = 0; j < baseline->interval_count; j++) {
        if (!(hessians[j] > 0))
            continue;
        baseline->rates[j] *= rt_exp(-gradients[j] / hessians[j]);
        slope_gradient -= cross_terms[j] / hessians[j] * gradients[j];
        slope_hessian -= cross_terms[j] / hessians[j] * cross_terms[j];
    }
    return -slope_gradient / slope_hessian;
}

/* Estimates the rates from the out-of-bag link values, and returns the range of their logs. Against
 * the marginal hazard, the first component is attenuated, because the rows at high risk leave
 * first. OVERALL_SLOPE allows for that attenuation. */
static double estimate_rates(survival_fit *fit, const rt_composite_model *model, slope_term term)
{
    constexpr double max_slope = 3;
    double slope = 1;
    for (int iteration = 0; iteration < BASELINE_ITERATION_COUNT; iteration++) {
        if (iteration == 0 || term != NO_SLOPE_TERM)
            compute_oob_factors(fit, model, slope);
        double step = update_rates(fit, model->components[0].oob_links, term);
        if (term == SLOPE_TREND && iteration + 2 < BASELINE_ITERATION_COUNT)
            fit->baseline.slope_trend = fmin(fmax(fit->baseline.slope_trend + step, -1), 1);
        if (term == CURVATURE && iteration + 2 < BASELINE_ITERATION_COUNT)
            fit->curvature = fmin(fmax(fit->curvature + step, -MAX_CURVATURE), MAX_CURVATURE);
        if (term == OVERALL_SLOPE && iteration + 2 < BASELINE_ITERATION_COUNT)
            slope = fmin(fmax(slope + step, 1), max_slope);
    }
    double min_rate = INFINITY, max_rate = 0;
    for (int32_t j = 0; j < fit->baseline.interval_count; j++) {
        min_rate = fmin(min_rate, fit->baseline.rates[j]);
        max_rate = fmax(max_rate, fit->baseline.rates[j]);
    }
    return rt_log(max_rate / min_rate);
}

/* ---- Components ------------------------------------------------------------------------------ */

[[nodiscard]] static rtree_status fit_component(const survival_fit *fit, int index,
                                                const void *state, rt_composite_model *model,
                                                rtree_error *err)
{
    static const double base_scores[] = {0, 0}, scales[] = {1, 1};
    if (!state)
        return rt_set_out_of_memory(err);
    rt_objective objective = {.type = index == 0 ? &rt_proportional_hazards_objective
                                                 : &rt_hazard_trend_objective,
                              .state = state,
                              .output_count = index + 1,
                              .base_scores = base_scores,
                              .scales = scales,
                              .max_step = index == 0 ? 2 : 1,
                              .min_dispersion = 1};
    return fit->fitter->fit(fit->fitter, index, &objective, fit->sample, &model->components[index],
                            err);
}

/* Fits the first component, given the baseline and any second component. */
[[nodiscard]] static rtree_status
fit_proportional_hazards(const survival_fit *fit, rt_composite_model *model, rtree_error *err)
{
    rt_proportional_terms *terms =
        RT_NEW(fit->fitter->arena, rt_proportional_terms, fit->sample->row_count);
    compute_oob_factors(fit, model, 0);
    for (int64_t i = 0; terms && i < fit->sample->active_row_count; i++) {
        int32_t row = fit->sample->unit_rows[i];
        double hazards[RT_MAX_HAZARD_INTERVALS], hazard = 0;
        double jump =
            rt_compute_row_hazards(&fit->baseline, fit->rows[row], fit->factors + 3 * i, hazards);
        for (int32_t j = 0; j <= fit->rows[row].interval; j++)
            hazard += hazards[j];
        terms[row] = (rt_proportional_terms){(float)hazard, (float)jump};
    }
    return fit_component(fit, 0, terms, model, err);
}

/* Fits the second component given the first, and estimates the rates before and after. */
[[nodiscard]] static rtree_status fit_trends(survival_fit *fit, rt_composite_model *model,
                                             rtree_error *err)
{
    double *offsets = RT_NEW(fit->fitter->arena, double, fit->sample->row_count);
    if (!offsets)
        return rt_set_out_of_memory(err);
    estimate_rates(fit, model, SLOPE_TREND);
    estimate_rates(fit, model, CURVATURE);
    estimate_rates(fit, model, SLOPE_TREND);
    for (int64_t row = 0; row < fit->sample->row_count; row++)
        offsets[row] = apply_curvature(fit, model->components[0].oob_links[row]);
    fit->baseline.offsets = offsets;
    RT_TRY(fit_component(fit, 1,
                         RT_NEW_COPY(fit->fitter->arena, rt_hazard_baseline, &fit->baseline, 1),
                         model, err));
    estimate_rates(fit, model, NO_SLOPE_TERM);
    return RTREE_OK;
}

/* Returns the mean square of the second component's part of the log hazard ratio. */
static double compute_trend_size(const survival_fit *fit, const rt_composite_model *model)
{
    double sum = 0;
    for (int64_t i = 0; i < fit->sample->active_row_count; i++) {
        int32_t row = fit->sample->unit_rows[i];
        double links[RT_COMPOSITE_LINK_COUNT];
        rt_get_oob_links(model, row, links);
        sum +=
            rt_get_weight(fit->sample->weight, row) * (links[1] * links[1] + links[2] * links[2]);
    }
    return sum / (double)fit->sample->active_row_count;
}

[[nodiscard]] static rtree_status create_link_constants(const survival_fit *fit,
                                                        rt_composite_model *model, rtree_error *err)
{
    const rt_hazard_baseline *baseline = &fit->baseline;
    int64_t knot_offset =
        RT_HAZARD_HEADER_SIZE + (int64_t)baseline->interval_count * RT_INTERVAL_FIELD_COUNT;
    int64_t knot_size = fit->knot_count * RT_KNOT_FIELD_COUNT;
    double *constants = RT_NEW(fit->fitter->arena, double, knot_offset + knot_size);
    if (!constants)
        return rt_set_out_of_memory(err);
    constants[RT_HAZARD_INTERVAL_COUNT] = baseline->interval_count;
    constants[RT_HAZARD_CURVATURE] = fit->curvature;
    for (int64_t j = 0; j < baseline->interval_count; j++) {
        const double interval[RT_INTERVAL_FIELD_COUNT] = {
            fit->interval_ends[j], baseline->rates[j],
            1 + baseline->slope_trend * baseline->basis[0][j], baseline->basis[0][j],
            baseline->basis[1][j]};
        memcpy(constants + RT_HAZARD_HEADER_SIZE + j * RT_INTERVAL_FIELD_COUNT, interval,
               sizeof interval);
    }
    memcpy(constants + knot_offset, fit->knots, (size_t)knot_size * sizeof(double));
    model->link_constants = constants;
    model->link_constant_count = knot_offset + knot_size;
    return RTREE_OK;
}

rtree_status rt_fit_boosted_survival(const rt_objective_data *data,
                                     const rt_component_fitter *fitter, rt_arena *scratch,
                                     rt_composite_model *model, rtree_error *err)
{
    constexpr int64_t knot_capacity = 1 + MAX_KNOT_COUNT + RT_MAX_HAZARD_INTERVALS;
    int64_t row_count = data->sample->row_count;
    survival_fit fit = {.score = data->score,
                        .sample = data->sample,
                        .fitter = fitter,
                        .rows = RT_NEW(fitter->arena, rt_follow_up, row_count),
                        .knots = RT_NEW(scratch, double, RT_KNOT_FIELD_COUNT *knot_capacity),
                        .factors = RT_NEW(scratch, double, 3 * row_count)};
    double *later_weights = RT_NEW(scratch, double, row_count + 1);
    if (!fit.rows || scratch->failed)
        return rt_set_out_of_memory(err);
    fit.baseline.rows = fit.rows;
    estimate_marginal_hazard(&fit, later_weights);
    compute_basis(&fit);

    RT_TRY(fit_proportional_hazards(&fit, model, err));
    if (estimate_rates(&fit, model, OVERALL_SLOPE) > MAX_BASELINE_CHANGE)
        RT_TRY(fit_proportional_hazards(&fit, model, err));
    RT_TRY(fit_trends(&fit, model, err));
    if (compute_trend_size(&fit, model) > MAX_TREND_SIZE) {
        RT_TRY(fit_proportional_hazards(&fit, model, err));
        RT_TRY(fit_trends(&fit, model, err));
    }
    return create_link_constants(&fit, model, err);
}
