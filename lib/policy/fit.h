/* Fits policy trees. A policy tree is a tree handle for the mean score whose outputs are the gains:
 * each arm's reward minus that of the control. A leaf's action is the arm of the largest gain. */
#ifndef RT_POLICY_FIT_H
#define RT_POLICY_FIT_H

#include "estimators/tree/actions.h"
#include "policy/builder.h"

/* The state that the trees of one set of rewards share. It points into itself, so do not copy it.
 */
typedef struct rt_policy_fit {
    rt_arena arena;
    rtree_options options;
    rtree_data gain_data; /* a view whose outcome is the gains */
    rt_single_tree_params tree_params;
    rt_tree_fit_context context;
    rt_policy_params params;
    rt_policy_data search_data;
} rt_policy_fit;

/* The outcome of `data` is the rewards. `options` comes from rt_make_policy_tree_options. The
 * caller must call rt_policy_fit_close afterwards, even on failure. */
[[nodiscard]] rtree_status rt_policy_fit_open(rt_policy_fit *fit, const rtree_data *data,
                                              const rtree_options *options, rtree_error *err);
void rt_policy_fit_close(rt_policy_fit *fit);

/* Fits a tree to `rows`. The caller has called rt_check_policy_limits. */
[[nodiscard]] rtree_status rt_policy_fit_create_tree(const rt_policy_fit *fit, rt_row_list rows,
                                                     rtree_tree **out);

/* Fits a tree to training_rows, and sets actions[row] for each of query_rows. */
[[nodiscard]] rtree_status rt_policy_fit_predict_rows(const rt_policy_fit *fit,
                                                      rt_row_list training_rows,
                                                      rt_row_list query_rows, int32_t *actions);

#endif
