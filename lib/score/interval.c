#include "score/interval.h"

#include "math/distributions.h"
#include "math/elementary.h"

/* A standard error below this fraction of one event's effect is rounding error. */
static constexpr double ZERO_TOLERANCE = 1e-6;

typedef struct interval {
    double lower, upper;
} interval;

static rt_domain get_output_domain(const rt_score *score, int64_t output)
{
    if (output < score->domain_count)
        return score->domains[output];
    return score->type->get_domain ? score->type->get_domain(score, output) : RT_REAL_DOMAIN;
}

static rt_joint_constraint get_joint_constraint(const rt_score *score)
{
    return score->type->get_joint_constraint ? score->type->get_joint_constraint(score)
                                             : (rt_joint_constraint){};
}

rt_interval_params rt_make_interval_params(double confidence, double degrees_of_freedom,
                                           double sample_size)
{
    /* No event in n rows has probability exp(-n rate). At a bound the interval is one-sided. */
    return (rt_interval_params){
        degrees_of_freedom > 0 ? rt_t_quantile((1 + confidence) / 2, degrees_of_freedom) : NAN,
        -rt_log1p(-confidence) / sample_size};
}

rtree_status rt_check_interval_buffers(const rtree_matrix *x, const double *lower,
                                       const double *upper, rtree_error *err)
{
    RT_REQUIRE(x);
    if (x->rows == 0)
        return RTREE_OK;
    RT_REQUIRE(lower);
    RT_REQUIRE(upper);
    return lower != upper ? RTREE_OK
                          : rt_set_error(err, RTREE_INVALID_ARGUMENT,
                                         "lower and upper must be different arrays");
}

/* Maps estimate +- margin to the link scale by the delta method, and back by the inverse link.
 * Requires a link other than the identity. */
static interval compute_link_interval(const rt_domain *domain, double estimate, double margin)
{
    double below = estimate - domain->min, above = domain->max - estimate;
    if (below == 0 || above == 0)
        return (interval){domain->min, domain->max};
    if (domain->link == RT_LINK_LOG) {
        double factor = rt_exp(margin / fmin(below, above));
        return isfinite(below)
                   ? (interval){domain->min + below / factor, domain->min + below * factor}
                   : (interval){domain->max - above * factor, domain->max - above / factor};
    }
    if (domain->link == RT_LINK_CLOGLOG) {
        double hazard = -rt_log(estimate), factor = rt_exp(margin / estimate / hazard);
        return (interval){rt_exp(-hazard * factor), rt_exp(-hazard / factor)};
    }
    double range = domain->max - domain->min, factor = rt_exp(margin / below + margin / above);
    return (interval){domain->min + range * (below / (below + above * factor)),
                      domain->min + range * (below / (below + above / factor))};
}

/* Extends `bounds` to the values that are plausible if no row departs from a bound of the domain.
 * With discrete events, any other sample allows at least as much. */
static interval include_unobserved_events(const rt_domain *domain, interval bounds, double rate)
{
    double distance = rate * domain->event_size, range = domain->max - domain->min;
    if (isfinite(range))
        distance = -range * rt_expm1(-distance / range);
    double tolerance = ZERO_TOLERANCE * distance;
    if (isfinite(domain->min) && (domain->is_discrete || bounds.upper <= domain->min + tolerance))
        bounds.upper = fmax(bounds.upper, domain->min + distance);
    if (isfinite(domain->max) && (domain->is_discrete || bounds.lower >= domain->max - tolerance))
        bounds.lower = fmin(bounds.lower, domain->max - distance);
    return bounds;
}

static interval compute_interval(const rt_domain *domain, rt_interval_params params,
                                 double estimate, double std_error)
{
    double margin = params.critical_value * std_error;
    if (isnan(estimate) || isnan(margin))
        return (interval){NAN, NAN};
    estimate = rt_domain_clamp(domain, estimate);
    interval bounds = {estimate - margin, estimate + margin};
    if (estimate < domain->min || estimate > domain->max)
        return bounds;
    if (domain->link != RT_LINK_IDENTITY && domain->min < domain->max) {
        /* The link's interval spans the whole domain as the estimate approaches a bound. This limit
         * is its second-order expansion at one standard error from the bound, which is the least
         * distance of a weighted mean. */
        double max_margin = margin * (1 + params.critical_value / 2);
        bounds = compute_link_interval(domain, estimate, margin);
        bounds.lower = fmin(fmax(bounds.lower, estimate - max_margin), estimate);
        bounds.upper = fmax(fmin(bounds.upper, estimate + max_margin), estimate);
        bounds = include_unobserved_events(domain, bounds, params.max_unobserved_rate);
    }
    return (interval){fmax(bounds.lower, domain->min), fmin(bounds.upper, domain->max)};
}

/* Replaces `values` by their running minimum or maximum, skipping NaN. The late, noisy part of a
 * survival curve then cannot affect the early part. */
static void make_monotone(rt_joint_constraint constraint, int64_t output_count, double *values)
{
    double extreme = NAN;
    for (int64_t k = 0; constraint.order && k < output_count; k++) {
        double *value = &values[constraint.order[k]];
        if (!isnan(*value))
            *value = extreme =
                constraint.is_decreasing ? fmin(extreme, *value) : fmax(extreme, *value);
    }
}

void rt_score_convert_to_intervals(const rt_score *score, rt_interval_params params, double *lower,
                                   double *upper)
{
    for (int64_t k = 0; k < score->output_count; k++) {
        rt_domain domain = get_output_domain(score, k);
        interval bounds = compute_interval(&domain, params, lower[k], upper[k]);
        lower[k] = bounds.lower;
        upper[k] = bounds.upper;
    }
    rt_joint_constraint constraint = get_joint_constraint(score);
    make_monotone(constraint, score->output_count, lower);
    make_monotone(constraint, score->output_count, upper);
}

void rt_score_constrain_estimates(const rt_score *score, double *estimates)
{
    bool was_clamped = false;
    double sum = 0;
    for (int64_t k = 0; k < score->output_count; k++) {
        rt_domain domain = get_output_domain(score, k);
        double clamped = rt_domain_clamp(&domain, estimates[k]);
        was_clamped |= clamped != estimates[k];
        sum += estimates[k] = clamped;
    }
    rt_joint_constraint constraint = get_joint_constraint(score);
    for (int64_t k = 0; constraint.is_simplex && was_clamped && k < score->output_count; k++)
        estimates[k] /= sum;
    make_monotone(constraint, score->output_count, estimates);
}
