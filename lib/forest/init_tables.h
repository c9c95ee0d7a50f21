/* The trees of the additive initial model, compiled to lookup tables. Each of these trees is a step
 * function of one feature. */
#ifndef RT_FOREST_INIT_TABLES_H
#define RT_FOREST_INIT_TABLES_H

#include "forest/forest.h"
#include "tree/split_dictionary.h"

static constexpr int32_t RT_MAX_INIT_BLOCK_ROWS = 512;

typedef struct rt_step_table {
    int64_t feature_index; /* in rt_init_tables.features */
    const int32_t *leaves; /* by bin of the dictionary */
    const double *values;  /* the tree's: leaves x width */
} rt_step_table;

typedef struct rt_feature_totals {
    int64_t feature;
    double *totals; /* bins x width: the sum of all the step functions of the feature */
    /* All those functions are 0 in zero_bin, which holds the value 0, and its rows are skipped. */
    bool skips_zeros;
    int32_t zero_bin;
} rt_feature_totals;

typedef struct rt_init_tables {
    rt_split_dictionary dictionary;
    int64_t width, feature_count;
    rt_feature_totals *features;
    rt_step_table *steps; /* by tree */
} rt_init_tables;

/* Returns whether all the splits of `structure` are on one feature. */
bool rt_is_step_function(const rt_tree_structure *structure);

/* Compiles the step functions `trees`, which it borrows, into `arena`. Returns false if the tables
 * would be out of proportion to the trees, or if arena->failed. */
[[nodiscard]] bool rt_compile_init_tables(const rtree_schema *schema,
                                          const rt_forest_tree *const *trees, int64_t tree_count,
                                          int64_t width, rt_arena *arena, rt_init_tables *tables);

/* Sets bins[i * row_count + row] to the bin of tables->features[i], for each row of `view`, which
 * has at most RT_MAX_INIT_BLOCK_ROWS. With skips_zeros, those elements instead list the rows
 * outside zero_bin, each as bin * RT_MAX_INIT_BLOCK_ROWS + row, and a shorter list ends with -1. */
void rt_init_tables_find_bins(const rt_init_tables *tables, const rt_feature_view *view,
                              int32_t *bins);
/* Adds the values of the trees [first_tree, end_tree) to sums[row * width + k]. */
void rt_init_tables_add_trees(const rt_init_tables *tables, int64_t first_tree, int64_t end_tree,
                              const int32_t *bins, int64_t row_count, double *sums);
/* Adds the values of all the trees to sums[row * width + k], with one lookup for each feature. */
void rt_init_tables_add_totals(const rt_init_tables *tables, const int32_t *bins, int64_t row_count,
                               double *sums);

#endif
