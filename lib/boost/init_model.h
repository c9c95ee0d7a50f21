/* The additive initial model of a booster: a sum of functions of single features, fitted by
 * backfitting. Each is stored as a tree on its feature, so that whatever reads a forest's trees
 * reads the initial model too. */
#ifndef RT_BOOST_INIT_MODEL_H
#define RT_BOOST_INIT_MODEL_H

#include "boost/problem.h"
#include "boost/smoother.h"
#include "forest/forest.h"

static constexpr int RT_MAX_BACKFIT_SWEEPS = 8;

/* One thread's workspace, which holds the model that it fitted last. */
typedef struct rt_init_model {
    const rt_boost_problem *problem;
    double *intercepts; /* by output */
    /* By element of problem->init_features: output_count x the feature's cell count effects, their
     * posterior probability, and whether any is nonzero. */
    double **effects;
    double *probabilities;
    bool *is_used;
    double *standard_errors; /* by output: that of the intercept */
    struct rt_backfit_buffers *buffers;
    struct rt_sparse_backfit *sparse_backfit;
} rt_init_model;

/* Returns the number of cells of a feature: its bins, or its levels and one for missing values. */
static inline int32_t rt_count_feature_cells(const rt_binned_feature *feature)
{
    return feature->level_count > 0 ? feature->level_count + 1 : feature->bin_count;
}

/* Creates a workspace in `arena` for up to row_capacity rows. Check the arena for failure. */
rt_init_model rt_init_model_create(const rt_boost_problem *problem, int64_t row_capacity,
                                   rt_arena *arena);

/* Fits the model to `rows`, which are grouped by sampling unit. Without uses_features, it has only
 * intercepts. `raw` is scratch, with output_count elements for every row of the data. */
void rt_init_model_fit(rt_init_model *model, const int32_t *rows, int64_t row_count,
                       bool uses_features, float *raw);

/* Writes the model's raw values for every row of the data. */
void rt_init_model_predict(const rt_init_model *model, float *raw);

/* Rounds the effects to a grid with a random offset, which is unbiased and makes the trees small,
 * and writes one tree for each used feature to `trees`, in link units. Check the arena for
 * failure. */
void rt_init_model_export(rt_init_model *model, rt_random random, rt_arena *arena,
                          rt_forest_tree *trees);

/* ---- The steps of rt_init_model_fit, for rows that are in several blocks ----------------------
 */

/* The sums of one feature and output. The residuals are the negative gradients. */
typedef struct rt_feature_sums {
    rt_cell_sums *cells;
    int64_t row_count;
    double design_effect; /* see rt_smoother_input */
} rt_feature_sums;

/* An update adds `shift`, and changes[cell] unless that is nullptr, to a row's raw value. */
typedef struct rt_backfit_step {
    double squared_size; /* in standard errors */
    float shift;
    const float *changes; /* valid until the model's next update */
} rt_backfit_step;

/* Sets every intercept and effect to 0. */
void rt_init_model_reset(rt_init_model *model);
/* Computes the gradients that the functions below sum. It borrows batch.rows. */
void rt_init_model_linearize(rt_init_model *model, rt_objective_batch batch);
rt_cell_sums rt_init_model_sum_rows(const rt_init_model *model, int64_t output);
/* Finds the rows' cells of problem->init_features[index], for rt_init_model_sum_cells. */
void rt_init_model_select_feature(rt_init_model *model, int32_t index);
/* The cells of the result are valid until the next call. */
rt_feature_sums rt_init_model_sum_cells(const rt_init_model *model, int32_t index, int64_t output);
/* Takes a Newton step on one intercept. */
rt_backfit_step rt_init_model_update_intercept(rt_init_model *model, int64_t output,
                                               rt_cell_sums sums);
/* Refits one feature's effect on one output, and overwrites sums.cells. Call it for each output in
 * order. */
rt_backfit_step rt_init_model_update_effects(rt_init_model *model, int32_t index, int64_t output,
                                             rt_feature_sums sums);

#endif
