/* Converts SHAP values of link values to attributions of the estimates. */
#ifndef RT_EXPLAIN_SHAP_LINK_H
#define RT_EXPLAIN_SHAP_LINK_H

#include "forest/forest.h"

/* `forest` is boosted, and its objective has an inverse link. link_values has row_count x
 * leaf_width x (features + 1) elements, with each baseline last, and `values` gets the same for
 * each output. The caller checks arena->failed. */
void rt_apply_inverse_link_to_shap_values(const rtree_forest *forest, const double *link_values,
                                          int64_t row_count, rt_arena *arena, double *values);

#endif
