/* Simulated experiments whose nuisance functions and effects are known. */
#ifndef TESTS_UNIT_POLICY_EXPERIMENTS_H
#define TESTS_UNIT_POLICY_EXPERIMENTS_H

#include "support/support.h"

static constexpr int FEATURE_COUNT = 2;
static constexpr int ARM_COUNT = 3;

/* The features are uniform. The control's mean is x0, arm 1 adds 2 x0 - 1, and arm 2 adds
 * 2 x1 - 1. The propensities depend on x0, and the noise variance is 1. */
typedef struct experiment {
    int64_t row_count;
    double *x, *arm, *outcome;
    double *effects;  /* rows x (ARM_COUNT - 1) */
    double *rewards;  /* rows x ARM_COUNT, by the textbook formula */
    rtree_data *data; /* with the true nuisance functions and effects */
} experiment;

/* All results are freed when the test ends. */
experiment create_experiment(uint64_t seed, int64_t row_count);
rtree_table *defer_table_free(rtree_table *table);
rtree_tree *defer_tree_free(rtree_tree *tree);

#define GET_CELL(table, row, column) rtree_table_value(table, row, column)
#define MATRIX(values, row_count, column_count) \
    (&(rtree_matrix){values, row_count, column_count, column_count, 1, RTREE_FLOAT64})

#endif
