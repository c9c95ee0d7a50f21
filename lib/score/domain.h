/* The set of values that an output of a score can take. */
#ifndef RT_SCORE_DOMAIN_H
#define RT_SCORE_DOMAIN_H

#include <math.h>

#include "data/data.h"
#include "io/serialization.h"

/* The scale on which a confidence interval is symmetric. The values are stored in models. */
typedef enum rt_link : uint8_t {
    RT_LINK_IDENTITY = 0,
    RT_LINK_LOG = 1,    /* of the distance from the one finite bound */
    RT_LINK_LOGIT = 2,  /* of the relative position between two finite bounds */
    RT_LINK_CLOGLOG = 3 /* log(-log(estimate)), for a survival probability */
} rt_link;

typedef struct rt_domain {
    rt_link link;
    /* Each may be infinite. With RT_LINK_IDENTITY they are only presumed, such as 0 for a positive
     * outcome: they truncate the interval of an estimate between them, and never an estimate. */
    double min, max;
    /* One event among n rows moves an estimate from a bound by about event_size / n. */
    double event_size;
    bool is_discrete; /* no event is smaller than event_size */
} rt_domain;

static constexpr rt_domain RT_REAL_DOMAIN = {RT_LINK_IDENTITY, -INFINITY, INFINITY, 0, false};
/* The domain of the mean of an indicator. */
static constexpr rt_domain RT_PROBABILITY_DOMAIN = {RT_LINK_LOGIT, 0, 1, 1, true};

static inline rt_domain rt_make_positive_domain(double event_size, bool is_discrete)
{
    return (rt_domain){RT_LINK_LOG, 0, INFINITY, event_size, is_discrete};
}

/* A constraint between the outputs of one row. */
typedef struct rt_joint_constraint {
    bool is_simplex;      /* the outputs sum to 1 */
    const int32_t *order; /* nullptr, or the outputs in an order in which they are monotone */
    bool is_decreasing;
} rt_joint_constraint;

/* Returns `estimate`, moved to the nearest point of `domain`. NaN stays NaN. */
static inline double rt_domain_clamp(const rt_domain *domain, double estimate)
{
    if (domain->link == RT_LINK_IDENTITY)
        return estimate;
    return estimate < domain->min ? domain->min : estimate > domain->max ? domain->max : estimate;
}

/* Infers the domain of the mean of `column` of `outcome`, from its rows of positive weight.
 * `weight` may be nullptr. */
rt_domain rt_infer_mean_domain(rt_role outcome, int64_t column, const double *weight,
                               int64_t row_count);

void rt_write_domains(rtree_buffer *out, const rt_domain *domains, int64_t domain_count);
/* Reads and validates at most `max_count` domains. */
const rt_domain *rt_read_domains(rt_reader *in, int64_t max_count, int64_t *domain_count);

#endif
