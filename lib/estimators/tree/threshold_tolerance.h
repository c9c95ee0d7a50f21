/* Bounds how far an export may round a tree's thresholds. */
#ifndef RT_ESTIMATORS_TREE_THRESHOLD_TOLERANCE_H
#define RT_ESTIMATORS_TREE_THRESHOLD_TOLERANCE_H

#include "data/schema.h"
#include "tree/leaf_assignment.h"

/* Sets threshold_tolerance of each feature of `schema`, from the smallest distance between one of
 * its thresholds and a row of `rows` that reaches that split. */
void rt_set_threshold_tolerances(const rt_tree_structure *structure, const rtree_matrix *x,
                                 rt_row_list rows, rtree_schema *schema);

#endif
