/* Fixed effects: the removal of level means for categorical features that a forest cannot learn. */
#ifndef RT_NUISANCE_LEVELS_H
#define RT_NUISANCE_LEVELS_H

#include "data/sample.h"

/* The active rows of a sample in another order, in which each sampling unit is contiguous. Vectors
 * in this module and in linear_model.h use the same indices. */
typedef struct rt_ordered_rows {
    int64_t row_count;
    int32_t *row_indices, *unit_ids;
    double *weights;
} rt_ordered_rows;

typedef struct rt_level_effect {
    int64_t level_count; /* with one level for missing values */
    /* By index. A row that has no other row, or unit, in its level has the level `level_count`,
     * which has no effect. */
    int32_t *levels;
    double *level_weights;
    bool is_nested; /* each level lies within one sampling unit */
    /* Workspace by level. unit_sums and unit_weights are 0 between calls. */
    double *sums, *unit_sums, *unit_weights;
} rt_level_effect;

/* Reads the levels of the categorical `feature`. Returns false if allocation fails. */
[[nodiscard]] bool rt_level_effect_init(rt_level_effect *effect, const rt_ordered_rows *rows,
                                        const rtree_data *data, int64_t feature, rt_arena *arena);

/* The one-way analysis of variance of a vector. */
typedef struct rt_level_anova {
    double mean_level_size; /* rows */
    double within_share;    /* of the total sum of squares; NaN for a constant vector */
    double z_statistic;     /* the F statistic, standardized under equal level means */
} rt_level_anova;

rt_level_anova rt_level_effect_compute_anova(const rt_level_effect *effect,
                                             const rt_ordered_rows *rows, const double *values);

/* Subtracts from each element of `values` the additive level effects that the other sampling units
 * estimate, or, for a nested feature, the other rows. Requires `values` to have mean 0. */
void rt_remove_level_effects(const rt_level_effect *effects, int64_t effect_count,
                             const rt_ordered_rows *rows, double *values);

#endif
