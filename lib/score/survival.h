/* The survival score's rows, for the code that corrects outcomes for censoring. */
#ifndef RT_SCORE_SURVIVAL_H
#define RT_SCORE_SURVIVAL_H

#include "score/score.h"

/* The score's state. */
typedef struct rt_survival_config {
    rt_curve_kind kind;
    const double *times;
    const int32_t *order;                 /* the outputs, by time */
    const double *uncensored_probability; /* P(C > time) by output */
} rt_survival_config;

/* The columns of `values`. The third is P(C >= time) for the censoring time C, marginal over x. */
enum rt_survival_column : int {
    RT_SURVIVAL_TIME,
    RT_SURVIVAL_EVENT,
    RT_SURVIVAL_UNCENSORED_PROBABILITY,
    RT_SURVIVAL_COLUMN_COUNT
};

extern const rt_score_type rt_survival_score;

static inline double rt_survival_get_time(const rt_score *score, int64_t row)
{
    return score->values[row * RT_SURVIVAL_COLUMN_COUNT + RT_SURVIVAL_TIME];
}

static inline bool rt_survival_has_event(const rt_score *score, int64_t row)
{
    return score->values[row * RT_SURVIVAL_COLUMN_COUNT + RT_SURVIVAL_EVENT] == 1;
}

/* Validates the roles outcome and event. `weight` may be nullptr. Error messages name
 * `required_by`. */
[[nodiscard]] rtree_status rt_survival_validate_roles(const rtree_data *data, const double *weight,
                                                      const char *required_by, rtree_error *err);
/* Implements rtree_NOUN_survival_times, except for the null check of the handle. */
[[nodiscard]] rtree_status rt_survival_get_times(const rt_score *score,
                                                 const rtree_options *options, const double **times,
                                                 int64_t *row_count, rtree_error *err);

#endif
