/* The parameters that control how one tree grows. */
#ifndef RT_TREE_PARAMS_H
#define RT_TREE_PARAMS_H

#include <stdint.h>

typedef struct rt_tree_params {
    int64_t min_split, min_leaf; /* row counts; min_leaf applies to each arm, if there are arms */
    double min_child_fraction;
    int64_t max_depth, max_leaves; /* 0 is no limit */
    double mtry;                   /* 0 makes every feature a candidate in every node */
    const double *feature_weights; /* by feature, or nullptr for equal weights */
    double min_feature_probability;
    int64_t regular_leaf; /* k of a k-regular tree, or 0 */
    bool exact_criterion; /* maximises Delta I; see split/common/exact_criterion.h */
    /* If true, sums are in double precision, ties go to the first feature and the lowest threshold,
     * and split records have a candidate_count. If false, sums are in 32-bit fixed point, and ties
     * between features are broken at random. regular_leaf and exact_criterion imply true. */
    bool double_precision;
} rt_tree_params;

#endif
