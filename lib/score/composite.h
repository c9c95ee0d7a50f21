/* A composite model has two boosted components, each with its own objective and early stopping. The
 * second is fitted to the out-of-bag link values of the first, and the score's link_constants are
 * then estimated from those of both. The forest stores the trees of both as ordinary boosters. */
#ifndef RT_SCORE_COMPOSITE_H
#define RT_SCORE_COMPOSITE_H

#include "base/collective.h"
#include "score/objective.h"

/* The first component has link value 0, and the second has the other two. */
static constexpr int RT_COMPONENT_COUNT = 2;
static constexpr int RT_COMPOSITE_LINK_COUNT = 3;

typedef struct rt_component {
    struct rt_boosting_setup *setup; /* private to the trainer */
    const double *oob_links;         /* rows x the objective's output_count */
} rt_component;

typedef struct rt_component_fitter {
    const struct rt_fitter_state *state; /* private to the trainer */
    /* Runs early stopping for component `index`, with the weights of `sample`. `sample` and the
     * arrays of `objective` must stay valid while the forest is trained. */
    rtree_status (*fit)(const struct rt_component_fitter *fitter, int index,
                        const rt_objective *objective, const rt_sample *sample, rt_component *out,
                        rtree_error *err);
    rt_arena *arena; /* lives while the forest is trained */
    /* Unless nullptr, `fit` is a step of a distributed fit, which every block must take. */
    const rt_collective *collective;
} rt_component_fitter;

typedef struct rt_composite_model {
    rt_component components[RT_COMPONENT_COUNT];
    const double *link_constants;
    int64_t link_constant_count;
} rt_composite_model;

typedef struct rt_link_covariance {
    double values[RT_COMPOSITE_LINK_COUNT][RT_COMPOSITE_LINK_COUNT];
} rt_link_covariance;

typedef struct rt_composite_type {
    /* Allocates `model` in fitter->arena, and temporary arrays in `scratch`. */
    rtree_status (*fit)(const rt_objective_data *data, const rt_component_fitter *fitter,
                        rt_arena *scratch, rt_composite_model *model, rtree_error *err);
    /* Writes the standard error of each estimate at `links`, which have `covariance`. Unless
     * is_monte_carlo, it includes the sampling error of the link constants. */
    void (*compute_errors)(const rt_score *score, const double *links,
                           const rt_link_covariance *covariance, bool is_monte_carlo,
                           double *errors);
    /* Optional. apply_inverse_link without its rounding, for derivatives. */
    void (*apply_continuous_inverse_link)(const rt_score *score, const double *links,
                                          int64_t link_count, double *estimates);
} rt_composite_type;

/* Implements count_links. A score without link constants is not that of a boosted model. */
static inline int64_t rt_count_composite_links(const rt_score *score)
{
    return score->link_constant_count > 0 ? RT_COMPOSITE_LINK_COUNT : 0;
}

/* Returns the variance of the sum of slopes[m] x link value m. */
static inline double rt_compute_link_variance(const rt_link_covariance *covariance,
                                              const double *slopes)
{
    double variance = 0;
    for (int m = 0; m < RT_COMPOSITE_LINK_COUNT; m++)
        for (int n = 0; n < RT_COMPOSITE_LINK_COUNT; n++)
            variance += slopes[m] * covariance->values[m][n] * slopes[n];
    return fmax(variance, 0);
}

/* Writes the out-of-bag link values of `row`. */
static inline void rt_get_oob_links(const rt_composite_model *model, int64_t row, double *links)
{
    links[0] = model->components[0].oob_links[row];
    links[1] = model->components[1].oob_links[2 * row];
    links[2] = model->components[1].oob_links[2 * row + 1];
}

#endif
