/* Weighted least squares with fixed effects, cross-fitted over folds of the sampling units. The
 * model is a stack of columns. The last one is the response, and the others are its regressors. */
#ifndef RT_NUISANCE_LINEAR_MODEL_H
#define RT_NUISANCE_LINEAR_MODEL_H

#include "nuisance/levels.h"

static constexpr int RT_FOLD_COUNT = 16;

typedef struct rt_linear_model {
    rt_ordered_rows rows; /* fold by fold */
    int64_t fold_offsets[RT_FOLD_COUNT + 1];
    /* The caller adds the fixed effects before it pushes a column. */
    rt_level_effect *effects;
    int64_t effect_count;

    /* Set by rt_linear_model_reserve. Column 0 is the intercept. To pop columns, reduce the count.
     */
    int64_t column_count, capacity;
    double *columns;  /* capacity x rows, less their means and level effects */
    double *scales;   /* by column: the divisor that keeps its products finite */
    bool *is_ignored; /* by column: it is not a regressor */
    double *products; /* folds x capacity x capacity: the lower triangle of each Gram matrix */
    double *coefficients, *factor, *bounds, *weighted_column;
} rt_linear_model;

/* These two return false if allocation fails. */
[[nodiscard]] bool rt_linear_model_init(rt_linear_model *model, const rt_sample *sample,
                                        rt_arena *arena);
/* `capacity` does not count the intercept. */
[[nodiscard]] bool rt_linear_model_reserve(rt_linear_model *model, int64_t capacity,
                                           rt_arena *arena);

/* Writes column `column` of `source`, less its mean and level effects, to `values`, and divides it
 * by the scale that it returns. A non-finite element is replaced by the mean. A column that the
 * level effects explain becomes exactly 0. */
double rt_linear_model_read_column(const rt_linear_model *model, const rtree_matrix *source,
                                   int64_t column, double *values);
/* Reads a column onto the stack, and returns its index. */
int64_t rt_linear_model_push(rt_linear_model *model, const rtree_matrix *source, int64_t column);

/* Fits model->coefficients on all rows. A linearly dependent or ignored regressor gets 0. */
void rt_linear_model_solve(rt_linear_model *model);
/* Writes the residual of each active row, under the coefficients of the other folds, to
 * residuals[row], and pops the response. */
void rt_linear_model_pop_residuals(rt_linear_model *model, double *residuals);

/* Returns the cluster-robust z statistic of the mean of `values`, or 0 if it is undefined. */
double rt_compute_z_statistic(const rt_ordered_rows *rows, const double *values);

#endif
