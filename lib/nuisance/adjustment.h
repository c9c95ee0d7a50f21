/* The linear adjustment of the nuisance forests' estimates.
 *
 * The bias of an average effect is the covariance of the errors of the outcome model and of the
 * propensity. Forests shrink both towards their means, most of all in small levels, in tails and
 * over many weak features, so their errors share those directions. A cross-fitted regression on the
 * forest's estimate, on linear terms and on fixed effects removes them from the outcome's error. */
#ifndef RT_NUISANCE_ADJUSTMENT_H
#define RT_NUISANCE_ADJUSTMENT_H

#include "nuisance/linear_model.h"

static constexpr int RT_MAX_NUISANCE_COUNT = 3;

typedef struct rt_nuisance {
    rt_role target;
    const double *fitted;     /* shaped like the target */
    double *estimates;        /* equal to `fitted`, or nullptr if the caller supplied those */
    const bool *uses_feature; /* by feature */
} rt_nuisance;

typedef struct rt_adjustment {
    rt_arena *arena;
    const rtree_data *data;
    /* The last one is the assignment: the instrument if there is one, and otherwise the treatment.
     */
    rt_nuisance nuisances[RT_MAX_NUISANCE_COUNT];
    int nuisance_count;

    /* Set by rt_adjustment_select_fixed_effects. */
    int64_t unit_count;
    bool *is_fixed_effect; /* by feature */
    rt_linear_model model;
} rt_adjustment;

/* Both return false if allocation fails. */

/* Selects the categorical features that get fixed effects. The forests must not use them, because
 * an out-of-bag level mean reveals a row's own value once the level's mean is removed. Does not
 * read `fitted`. */
[[nodiscard]] bool rt_adjustment_select_fixed_effects(rt_adjustment *adjustment,
                                                      const rt_sample *sample);
/* Adjusts the `estimates` of the rows of positive weight. */
[[nodiscard]] bool rt_adjustment_apply(rt_adjustment *adjustment);

#endif
