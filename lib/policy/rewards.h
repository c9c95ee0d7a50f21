/* Doubly robust rewards, and the costs of the arms. */
#ifndef RT_POLICY_REWARDS_H
#define RT_POLICY_REWARDS_H

#include "effects/analysis.h"

/* Opens `analysis`, and fails unless its design has arms and no instrument. The caller must call
 * rt_summary_close afterwards, even on failure. `summary_name` appears in error messages. */
[[nodiscard]] rtree_status
rt_policy_open_analysis(rt_analysis *analysis, const rtree_forest *forest, const rtree_data *data,
                        const rtree_options *options, const char *summary_name, rtree_error *err);

/* Validates `costs`, which has 1 row or one for each data row, and 1 column or one for each arm but
 * the control. Sets `view` to a data rows x (arm_count - 1) view of it, or of zeros if `costs` is
 * nullptr. Only the values in summary->rows are validated. */
[[nodiscard]] rtree_status rt_view_costs(const rt_summary *summary, const rtree_matrix *costs,
                                         int64_t arm_count, rtree_matrix *view);

/* Sets `arms` to a label for each arm, in the summary's arena: the treatment's labels, the names of
 * its indicator columns, or else its values. */
[[nodiscard]] rtree_status rt_label_arms(rt_analysis *analysis, rt_role_info *arms);

/* Sets *rewards to data rows x arms, in the summary's arena, net of `costs`, which may be nullptr.
 * Removes the rows without a score from the summary's rows. Other rows' rewards are NaN. */
[[nodiscard]] rtree_status rt_compute_rewards(rt_analysis *analysis, const rtree_matrix *costs,
                                              double **rewards);

#endif
