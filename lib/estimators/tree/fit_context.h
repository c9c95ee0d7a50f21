/* The state that all steps of a single-tree fit share: data, parameters, sample and score. */
#ifndef RT_ESTIMATORS_TREE_FIT_CONTEXT_H
#define RT_ESTIMATORS_TREE_FIT_CONTEXT_H

#include "data/ranks.h"
#include "options/tree_params.h"
#include "score/score.h"
#include "tree/leaf_assignment.h"

typedef struct rt_tree_fit_context {
    rt_arena arena;
    const rtree_data *data;
    const rt_single_tree_params *params;
    rtree_error *err;
    rt_sample sample;
    rt_score score;
    rt_ranks ranks; /* only `features` and feature_count are set unless with_ranks was true */
    rt_row_list active_rows; /* every row of positive weight */
} rt_tree_fit_context;

/* Validates `data` and estimates the nuisance models that the score requires. Growing a tree
 * requires with_ranks. The caller frees context->arena, also on failure. */
[[nodiscard]] rtree_status rt_tree_fit_context_init(rt_tree_fit_context *context,
                                                    const rtree_data *data,
                                                    const rt_single_tree_params *params,
                                                    bool with_ranks, rtree_error *err);

bool rt_is_mean_score(const rt_score_type *type);
/* Whether the score's gradients and loss are those of squared error, in the same units at every
 * node. */
bool rt_is_least_squares_score(const rt_score_type *type);
/* Returns the option `honesty` if it is set, and otherwise the default for the score `type`. */
bool rt_is_single_tree_honest(const rt_score_type *type, const rt_single_tree_params *params);

/* Finds the leaf of each of `rows`. The leaf indices are allocated in `arena`. */
[[nodiscard]] rtree_status rt_assign_rows_to_leaves(const rt_tree_fit_context *context,
                                                    const rt_tree_structure *structure,
                                                    rt_row_list rows, rt_arena *arena,
                                                    rt_leaf_assignment *assignment);

/* Sets *out to the total weight of `rows` in each node, allocated in `arena`. */
[[nodiscard]] rtree_status rt_sum_node_weights(const rt_tree_fit_context *context,
                                               const rt_tree_structure *structure, rt_row_list rows,
                                               rt_arena *arena, double **out);

/* A random permutation of the sampling units (clusters, or else rows) that occur in `rows`. */
typedef struct rt_unit_permutation {
    rt_row_list rows;
    int64_t unit_count;
    const int32_t *unit_index; /* by position in `rows`: the permuted index of its unit */
} rt_unit_permutation;

/* `purpose` names the random stream. */
[[nodiscard]] rtree_status rt_permute_units(const rt_tree_fit_context *context, rt_row_list rows,
                                            const char *purpose, rt_arena *arena,
                                            rt_unit_permutation *permutation);
/* Sets `inside` to the rows whose unit_index is in [from, to), and `outside` to the other rows. */
[[nodiscard]] rtree_status rt_split_permuted_rows(const rt_unit_permutation *permutation,
                                                  int64_t from, int64_t to, rt_arena *arena,
                                                  rt_row_list *inside, rt_row_list *outside,
                                                  rtree_error *err);
/* Assigns a random `fraction` of the sampling units to `first`, and the rest, at least one, to
 * `second`. */
[[nodiscard]] rtree_status rt_split_rows_randomly(const rt_tree_fit_context *context,
                                                  rt_row_list rows, double fraction,
                                                  const char *purpose, rt_arena *arena,
                                                  rt_row_list *first, rt_row_list *second);

#endif
