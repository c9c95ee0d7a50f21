/* The curves of a boosted survival model, and their standard errors. */
#include "math/elementary.h"
#include "score/survival.h"
#include "score/survival_model.h"

typedef struct hazard_model {
    const double *intervals, *knots;
    int64_t interval_count, knot_count;
    double curvature;
} hazard_model;

/* A value of a curve, with its derivatives with respect to the link values. */
typedef struct curve_value {
    double value, slopes[RT_COMPOSITE_LINK_COUNT];
} curve_value;

/* A scan of one point's curve in time order. */
typedef struct curve_scan {
    hazard_model model;
    double rates[RT_MAX_HAZARD_INTERVALS];
    double link; /* link value 0 with its curvature, to which the slopes refer */
    bool needs_area;
    int64_t next_knot, interval;
    double time, marginal_hazard;
    curve_value hazard, area;
    double area_error; /* the area's standard error from the marginal hazard */
} curve_scan;

static hazard_model get_model(const rt_score *score)
{
    int64_t interval_count = (int64_t)score->link_constants[RT_HAZARD_INTERVAL_COUNT];
    int64_t knot_offset = RT_HAZARD_HEADER_SIZE + interval_count * RT_INTERVAL_FIELD_COUNT;
    return (hazard_model){score->link_constants + RT_HAZARD_HEADER_SIZE,
                          score->link_constants + knot_offset, interval_count,
                          (score->link_constant_count - knot_offset) / RT_KNOT_FIELD_COUNT,
                          score->link_constants[RT_HAZARD_CURVATURE]};
}

bool rt_survival_has_valid_link_constants(const rt_score *score)
{
    double interval_count =
        score->link_constant_count > 0 ? score->link_constants[RT_HAZARD_INTERVAL_COUNT] : 0;
    return interval_count >= 1 && interval_count <= RT_MAX_HAZARD_INTERVALS &&
           score->link_constant_count >= RT_HAZARD_HEADER_SIZE +
                                             (int64_t)interval_count * RT_INTERVAL_FIELD_COUNT +
                                             RT_KNOT_FIELD_COUNT;
}

static const double *get_knot(const hazard_model *model, int64_t index)
{
    return model->knots + index * RT_KNOT_FIELD_COUNT;
}

double rt_survival_get_knot_uncensored_probability(const rt_score *score, double time)
{
    hazard_model model = get_model(score);
    int64_t index = 0;
    while (index + 1 < model.knot_count && get_knot(&model, index)[RT_KNOT_TIME] < time)
        index++;
    return get_knot(&model, index)[RT_KNOT_UNCENSORED_PROBABILITY];
}

static curve_scan start_scan(const rt_score *score, const double *links)
{
    const rt_survival_config *config = score->state;
    curve_scan scan = {.model = get_model(score),
                       .needs_area = config->kind == RT_CURVE_RESTRICTED_MEAN};
    scan.link = links[0] + scan.model.curvature * rt_compute_hyperbola(links[0]);
    for (int64_t j = 0; j < scan.model.interval_count; j++) {
        const double *interval = scan.model.intervals + j * RT_INTERVAL_FIELD_COUNT;
        scan.rates[j] = interval[RT_INTERVAL_RATE] *
                        rt_exp(rt_clamp_log_hazard(scan.link * interval[RT_INTERVAL_SLOPE] +
                                                   links[1] * interval[RT_INTERVAL_LINEAR] +
                                                   links[2] * interval[RT_INTERVAL_QUADRATIC]));
    }
    return scan;
}

static double get_relative_variance(const curve_scan *scan)
{
    return get_knot(&scan->model, rt_max(scan->next_knot - 1, 0))[RT_KNOT_RELATIVE_VARIANCE];
}

static void advance_hazard(curve_scan *scan, double marginal_hazard)
{
    while (scan->marginal_hazard < marginal_hazard) {
        const double *interval = scan->model.intervals + scan->interval * RT_INTERVAL_FIELD_COUNT;
        bool is_leaving = scan->interval + 1 < scan->model.interval_count &&
                          interval[RT_INTERVAL_END] < marginal_hazard;
        double end = is_leaving ? interval[RT_INTERVAL_END] : marginal_hazard;
        double change = scan->rates[scan->interval] * (end - scan->marginal_hazard);
        scan->hazard.value += change;
        scan->hazard.slopes[0] += change * interval[RT_INTERVAL_SLOPE];
        scan->hazard.slopes[1] += change * interval[RT_INTERVAL_LINEAR];
        scan->hazard.slopes[2] += change * interval[RT_INTERVAL_QUADRATIC];
        scan->marginal_hazard = end;
        scan->interval += is_leaving;
    }
}

/* Moves to `time`, at which the marginal hazard has risen linearly to marginal_hazard. */
static void advance_linearly(curve_scan *scan, double time, double marginal_hazard)
{
    curve_value start = scan->hazard;
    advance_hazard(scan, marginal_hazard);
    double change = scan->hazard.value - start.value;
    double area =
        (time - scan->time) * rt_exp(-start.value) * (change > 0 ? -rt_expm1(-change) / change : 1);
    scan->area.value += area;
    for (int m = 0; m < RT_COMPOSITE_LINK_COUNT; m++)
        scan->area.slopes[m] -= area * (start.slopes[m] + scan->hazard.slopes[m]) / 2;
    scan->area_error += area * (start.value + change / 2) * sqrt(get_relative_variance(scan));
    scan->time = time;
}

/* Moves to `time`. The result does not depend on the earlier times of the scan. */
static curve_scan advance_to_time(curve_scan *scan, double time)
{
    const hazard_model *model = &scan->model;
    for (; scan->next_knot < model->knot_count; scan->next_knot++) {
        const double *knot = get_knot(model, scan->next_knot);
        if (knot[RT_KNOT_TIME] > time)
            break;
        if (scan->needs_area) {
            advance_linearly(scan, knot[RT_KNOT_TIME], knot[RT_KNOT_HAZARD_BEFORE]);
            advance_hazard(scan, knot[RT_KNOT_HAZARD_AFTER]);
        } else if (knot[RT_KNOT_HAZARD_AFTER] ==
                   model->intervals[scan->interval * RT_INTERVAL_FIELD_COUNT + RT_INTERVAL_END]) {
            advance_hazard(scan, knot[RT_KNOT_HAZARD_AFTER]);
            scan->interval += scan->interval + 1 < model->interval_count;
        }
    }
    double hazard = 0;
    if (scan->next_knot > 0) {
        const double *last = get_knot(model, scan->next_knot - 1);
        const double *next = last + RT_KNOT_FIELD_COUNT;
        hazard = last[RT_KNOT_HAZARD_AFTER];
        if (scan->next_knot < model->knot_count)
            hazard += (next[RT_KNOT_HAZARD_BEFORE] - hazard) *
                      ((time - last[RT_KNOT_TIME]) / (next[RT_KNOT_TIME] - last[RT_KNOT_TIME]));
    }
    curve_scan result = *scan;
    if (scan->needs_area)
        advance_linearly(&result, time, hazard);
    else
        advance_hazard(&result, hazard);
    return result;
}

static void apply_inverse_link(const rt_score *score, const double *links, int64_t link_count,
                               double *estimates)
{
    (void)link_count;
    const rt_survival_config *config = score->state;
    curve_scan scan = start_scan(score, links);
    bool is_probability = !scan.needs_area && config->kind != RT_CURVE_CUMULATIVE_HAZARD;
    for (int64_t i = 0; i < score->output_count; i++) {
        int32_t k = config->order[i];
        curve_scan point = advance_to_time(&scan, config->times[k]);
        estimates[k] = scan.needs_area  ? fmin(point.area.value, config->times[k])
                       : is_probability ? -point.hazard.value
                                        : point.hazard.value;
    }
    if (is_probability)
        rt_exp_array(estimates, score->output_count, estimates);
}

/* Converts the covariance of the link values to that of scan->link and the other two. Where the
 * effects fade or grow, the model approximates how they do, so a share of that change is added to
 * the standard error. */
static rt_link_covariance convert_covariance(const curve_scan *scan, const double *links,
                                             rt_link_covariance covariance, bool is_monte_carlo)
{
    constexpr double model_error_share = 0.3;
    double derivative = 1 + scan->model.curvature * links[0] / (rt_compute_hyperbola(links[0]) + 2);
    for (int m = 0; m < RT_COMPOSITE_LINK_COUNT; m++) {
        covariance.values[0][m] *= derivative;
        covariance.values[m][0] *= derivative;
    }
    double max_change = 0;
    for (int64_t j = 0; !is_monte_carlo && j < scan->model.interval_count; j++) {
        double slope = scan->model.intervals[j * RT_INTERVAL_FIELD_COUNT + RT_INTERVAL_SLOPE];
        max_change = fmax(max_change, fabs(slope - 1));
    }
    covariance.values[0][0] += rt_square(model_error_share * max_change * scan->link);
    return covariance;
}

static void compute_errors(const rt_score *score, const double *links,
                           const rt_link_covariance *covariance, bool is_monte_carlo,
                           double *errors)
{
    const rt_survival_config *config = score->state;
    curve_scan scan = start_scan(score, links);
    rt_link_covariance converted = convert_covariance(&scan, links, *covariance, is_monte_carlo);
    for (int64_t i = 0; i < score->output_count; i++) {
        int32_t k = config->order[i];
        curve_scan point = advance_to_time(&scan, config->times[k]);
        double variance = rt_compute_link_variance(
            &converted, scan.needs_area ? point.area.slopes : point.hazard.slopes);
        if (!is_monte_carlo)
            variance += scan.needs_area
                            ? rt_square(point.area_error)
                            : rt_square(point.hazard.value) * get_relative_variance(&point);
        errors[k] = sqrt(variance);
        if (!scan.needs_area && config->kind != RT_CURVE_CUMULATIVE_HAZARD)
            errors[k] *= rt_exp(-point.hazard.value);
    }
}

static const rt_composite_type composite_type = {.fit = rt_fit_boosted_survival,
                                                 .compute_errors = compute_errors};

const rt_objective_type rt_survival_objective = {.apply_inverse_link = apply_inverse_link,
                                                 .count_links = rt_count_composite_links,
                                                 .composite = &composite_type};
