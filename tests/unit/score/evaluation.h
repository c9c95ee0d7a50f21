/* Fits any of the three handles, and evaluates it. Results are freed when the test ends. */
#ifndef TESTS_UNIT_SCORE_EVALUATION_H
#define TESTS_UNIT_SCORE_EVALUATION_H

#include "support/support.h"

typedef enum handle_kind : int { FOREST, TREE, KERNEL, HANDLE_COUNT } handle_kind;

/* Exactly one member is set. */
typedef struct model {
    rtree_forest *forest;
    rtree_tree *tree;
    rtree_kernel *kernel;
} model;

/* Each array is rows x output_count. */
typedef struct evaluation {
    int64_t output_count;
    double *estimates, *lower, *upper;
} evaluation;

/* Fits a small random forest, an honest tree or a kernel of fixed bandwidth; `options` may override
 * these defaults. */
model fit_model(handle_kind kind, const rtree_data *data, const char *options);
/* Returns a saved and loaded copy. */
model reload_model(model fitted);
evaluation evaluate_model(model fitted, rtree_matrix x, const char *options);
rtree_status compute_model_loss(model fitted, const rtree_data *data, const char *options,
                                double *loss);

#endif
