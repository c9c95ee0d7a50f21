/* The names of a score's outputs, which use the names and labels in the schema. */
#ifndef RT_SCORE_OUTPUT_NAMES_H
#define RT_SCORE_OUTPUT_NAMES_H

#include "score/score.h"

/* Appends the name of an output, such as "quantile 0.5" or "revenue: email - control". */
void rt_score_append_output_name(const rt_score *score, const rtree_schema *schema, int64_t output,
                                 rtree_buffer *name);
/* Implements rtree_NOUN_output_name, except for its null check. */
[[nodiscard]] rtree_status
rt_score_get_output_name(const rt_score *score, const rtree_schema *schema,
                         const rtree_options *fit_options, const rtree_options *call_options,
                         int64_t output, rtree_buffer **out, rtree_error *err);

#endif
