#include "score/domain.h"

#include "data/sample.h"

/* An extreme of the outcome is a bound if this fraction of the rows, and this many, are tied at it.
 */
static constexpr double MIN_ATOM_FRACTION = 0.05;
static constexpr int MIN_ATOM_ROWS = 3;

typedef struct column_summary {
    double min, max, sum;
    int64_t row_count, min_count, max_count;
} column_summary;

static column_summary summarize_column(rt_role outcome, int64_t column, const double *weight,
                                       int64_t row_count)
{
    column_summary summary = {.min = INFINITY, .max = -INFINITY};
    for (int64_t row = 0; row < row_count; row++) {
        double value = outcome.values[row * outcome.column_count + column];
        if (rt_get_weight(weight, row) == 0)
            continue;
        if (value < summary.min)
            summary.min = value, summary.min_count = 0;
        if (value > summary.max)
            summary.max = value, summary.max_count = 0;
        summary.min_count += value == summary.min;
        summary.max_count += value == summary.max;
        summary.sum += value;
        summary.row_count++;
    }
    return summary;
}

static bool is_atom(const column_summary *summary, int64_t tied_count)
{
    return tied_count >= MIN_ATOM_ROWS &&
           (double)tied_count >= MIN_ATOM_FRACTION * (double)summary->row_count;
}

/* Returns the mean distance from `bound` of the rows that are not among its `tied_count`. */
static double compute_event_size(const column_summary *summary, double bound, int64_t tied_count)
{
    double size = fabs(summary->sum - bound * (double)summary->row_count) /
                  (double)(summary->row_count - tied_count);
    return fmin(size, summary->max - summary->min);
}

rt_domain rt_infer_mean_domain(rt_role outcome, int64_t column, const double *weight,
                               int64_t row_count)
{
    column_summary summary = summarize_column(outcome, column, weight, row_count);
    rt_domain domain = RT_REAL_DOMAIN;
    double range = summary.max - summary.min;
    if (!(range > 0) || !isfinite(range))
        return domain;
    bool has_min_atom = is_atom(&summary, summary.min_count);
    bool has_max_atom = is_atom(&summary, summary.max_count);
    if ((has_min_atom || has_max_atom) &&
        summary.min_count + summary.max_count == summary.row_count)
        return (rt_domain){RT_LINK_LOGIT, summary.min, summary.max, range, true};
    if (summary.min >= 0) {
        domain.min = 0;
        domain.max = summary.max <= 1 ? 1 : INFINITY;
    }
    if (has_max_atom) {
        domain.max = summary.max;
        domain.event_size = compute_event_size(&summary, summary.max, summary.max_count);
    }
    if (has_min_atom) {
        domain.min = summary.min;
        domain.event_size = compute_event_size(&summary, summary.min, summary.min_count);
    }
    if (has_min_atom || has_max_atom)
        domain.link = isfinite(domain.max - domain.min) ? RT_LINK_LOGIT : RT_LINK_LOG;
    return domain;
}

void rt_write_domains(rtree_buffer *out, const rt_domain *domains, int64_t domain_count)
{
    rt_write_count(out, domain_count);
    for (int64_t k = 0; k < domain_count; k++) {
        rt_write_count(out, domains[k].link);
        rt_write_double(out, domains[k].min);
        rt_write_double(out, domains[k].max);
        rt_write_double(out, domains[k].event_size);
        rt_write_count(out, domains[k].is_discrete);
    }
}

static bool is_valid_domain(const rt_domain *domain)
{
    int finite_bound_count = (isfinite(domain->min) != 0) + (isfinite(domain->max) != 0);
    return domain->min < domain->max && domain->event_size >= 0 && isfinite(domain->event_size) &&
           (domain->link == RT_LINK_IDENTITY ||
            finite_bound_count == (domain->link == RT_LINK_LOG ? 1 : 2));
}

const rt_domain *rt_read_domains(rt_reader *in, int64_t max_count, int64_t *domain_count)
{
    constexpr int STORED_BYTES = 2 + 3 * sizeof(double);
    const char *field_name = "the score's domains";
    int64_t count = rt_read_count(in, 0, max_count, field_name);
    rt_domain *domains = rt_reader_allocate(in, count, sizeof *domains, STORED_BYTES, field_name);
    *domain_count = domains ? count : 0;
    for (int64_t k = 0; k < *domain_count; k++) {
        domains[k].link = (rt_link)rt_read_count(in, 0, RT_LINK_LOGIT, field_name);
        domains[k].min = rt_read_double(in);
        domains[k].max = rt_read_double(in);
        domains[k].event_size = rt_read_double(in);
        domains[k].is_discrete = rt_read_count(in, 0, 1, field_name);
        rt_reader_require(in, is_valid_domain(&domains[k]), field_name);
    }
    return domains;
}
