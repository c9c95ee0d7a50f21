/* The boosted model of the quantile score. Its link values are a location, the log of a scale, and
 * an asymmetry. A quantile is location + center + scale x the table's residual, rounded to the
 * outcome's support. */
#ifndef RT_SCORE_QUANTILE_BOOSTED_H
#define RT_SCORE_QUANTILE_BOOSTED_H

#include "score/quantile_table.h"

/* The first link constants. The table follows them, and then the support: the distinct outcomes in
 * ascending order, if the outcome is discrete. */
enum rt_quantile_constant : int {
    RT_QUANTILE_MIN_OUTCOME,
    RT_QUANTILE_MAX_OUTCOME,
    RT_QUANTILE_LOWER_LIMIT, /* of confidence intervals; -DBL_MAX if there is none */
    RT_QUANTILE_UPPER_LIMIT,
    RT_QUANTILE_CENTER, /* the median of the location's residuals */
    RT_QUANTILE_KNOT_COUNT,
    RT_QUANTILE_HEADER_SIZE
};

extern const rt_objective_type rt_quantile_objective;

/* Implements rt_composite_type.fit. */
[[nodiscard]] rtree_status rt_fit_boosted_quantiles(const rt_objective_data *data,
                                                    const rt_component_fitter *fitter,
                                                    rt_arena *scratch, rt_composite_model *model,
                                                    rtree_error *err);

/* In a distributed fit, replaces this block's model->link_constants by those of all blocks, whose
 * tables must have one knot count. */
[[nodiscard]] rtree_status rt_join_quantile_constants(const rt_component_fitter *fitter,
                                                      rt_composite_model *model, rtree_error *err);

bool rt_quantile_has_valid_link_constants(const rt_score *score);

#endif
