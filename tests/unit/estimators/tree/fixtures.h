/* Fixtures of the single-tree tests. Every result is freed when the test ends. */
#ifndef TESTS_UNIT_ESTIMATORS_TREE_FIXTURES_H
#define TESTS_UNIT_ESTIMATORS_TREE_FIXTURES_H

#include "support/support.h"

rtree_tree *defer_free_tree(rtree_tree *tree);
rtree_tree *fit_tree(const rtree_data *data, const rtree_options *options);
rtree_table *get_node_table(const rtree_tree *tree);
rtree_table *compute_pruning_path(const rtree_data *data, const rtree_options *options);
const char *export_tree(const rtree_tree *tree, const char *format);
rtree_tree *save_and_load(const rtree_tree *tree);

typedef struct tree_predictions {
    double *estimate, *std_error;
} tree_predictions;
tree_predictions predict_rows(const rtree_tree *tree, const double *x, int64_t row_count);
int32_t *find_leaves(const rtree_tree *tree, const double *x, int64_t row_count);

/* Return the value in `column` of a table, at row `node` or at the row of `leaf`. */
double get_table_value(const rtree_table *nodes, int64_t node, const char *column);
double get_leaf_value(const rtree_table *nodes, int64_t leaf, const char *column);

/* Uniform features, with the mean sin(2 pi x0) and normal noise. */
typedef struct tree_dataset {
    double *x, *y;
    rtree_data *data;
} tree_dataset;
tree_dataset make_sine_dataset(uint64_t seed, int64_t row_count, int64_t column_count,
                               double noise);
double evaluate_sine(double x);
/* Returns the mean squared error against sin(2 pi x0), over fixed uniform points. */
double compute_sine_risk(const rtree_tree *tree);
tree_dataset make_step_dataset(uint64_t seed);
/* Returns the values 0 to count - 1. */
double *make_sequence(int64_t count);

#endif
