#include "estimators/tree/threshold_tolerance.h"

/* The tolerance as a fraction of the distance to the nearest training value. It is small, so that
 * the printed rule also agrees with the model on almost all new rows. */
static constexpr double MARGIN_FRACTION = 1e-3;

void rt_set_threshold_tolerances(const rt_tree_structure *structure, const rtree_matrix *x,
                                 rt_row_list rows, rtree_schema *schema)
{
    for (int64_t j = 0; j < schema->feature_count; j++)
        schema->features[j].threshold_tolerance = INFINITY;
    for (int64_t i = 0; i < rows.count && structure->split_count > 0; i++)
        for (int32_t node = 0; node >= 0;) {
            const rt_split *split = &structure->splits[node];
            double value = rt_matrix_get(x, rows.indices[i], split->feature);
            double *margin = &schema->features[split->feature].threshold_tolerance;
            if (!split->categorical && fabs(value - split->threshold) < *margin)
                *margin = fabs(value - split->threshold);
            node = split->child[rt_goes_right(structure, split, value)];
        }
    for (int64_t j = 0; j < schema->feature_count; j++) {
        double *tolerance = &schema->features[j].threshold_tolerance;
        *tolerance = isinf(*tolerance) ? 0 : MARGIN_FRACTION * *tolerance;
    }
}
