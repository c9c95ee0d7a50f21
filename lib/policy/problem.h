/* The rows of one node in the form that the policy search reads: a loss for each row and arm, and
 * orderings of the rows whose prefixes are the candidate splits. */
#ifndef RT_POLICY_PROBLEM_H
#define RT_POLICY_PROBLEM_H

#include "data/feature_view.h"
#include "data/schema.h"
#include "options/policy_params.h"

/* A categorical feature with at most this many values, counting the missing value, is searched over
 * all subsets. It then has up to 462 orderings. */
constexpr int RT_MAX_ENUMERATED_LEVELS = 12;

/* The inputs of a policy tree, indexed by data row. */
typedef struct rt_policy_data {
    rt_feature_view features;
    const rtree_schema *schema;
    int64_t arm_count;
    const double *gains;   /* rows x (arm_count - 1): each arm's reward minus that of arm 0 */
    const double *weights; /* nullptr for equal weights */
} rt_policy_data;

/* Maps each row to a bin. A candidate split separates the bins up to some index from the rest. A
 * numeric feature has one ordering, or two if it has missing values. A categorical feature has
 * enough for each subset of its levels, or its complement, to be a prefix of one. */
typedef struct rt_ordering {
    int32_t feature, bin_count;
    const int32_t *codes;       /* by problem row; shared by the orderings of a feature */
    const int32_t *bin_of_code; /* nullptr for the identity */
} rt_ordering;

typedef struct rt_policy_problem {
    int32_t row_count, arm_count, ordering_count, max_bin_count;
    int64_t min_leaf;
    /* row_count x arm_count: the weighted difference from the row's best reward. The values are
     * scaled and rounded to integers whose sums are exact, so that ties are exact too. */
    const double *losses;
    rt_ordering *orderings;
} rt_policy_problem;

/* Creates the problem whose row i is data row row_indices[i], in `arena`. */
[[nodiscard]] rtree_status rt_policy_problem_create(const rt_policy_data *data,
                                                    const rt_policy_params *params,
                                                    const int32_t *row_indices, int64_t row_count,
                                                    rt_arena *arena, rt_policy_problem *problem,
                                                    rtree_error *err);

static inline int32_t rt_ordering_get_bin(const rt_ordering *ordering, int32_t row)
{
    int32_t code = ordering->codes[row];
    return ordering->bin_of_code ? ordering->bin_of_code[code] : code;
}

#endif
