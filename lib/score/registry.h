/* The roles that each score type uses. */
#ifndef RT_SCORE_REGISTRY_H
#define RT_SCORE_REGISTRY_H

#include "score/score.h"

/* Fails if `data` has a role that neither the score of `options` nor its summaries use. */
[[nodiscard]] rtree_status rt_score_check_roles(const rtree_data *data,
                                                const rtree_options *options, rtree_error *err);

#endif
