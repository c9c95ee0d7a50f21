/* The leaves of a boosted tree, in the units of the estimates. */
#ifndef RT_FOREST_LEAF_ESTIMATES_H
#define RT_FOREST_LEAF_ESTIMATES_H

#include "forest/forest.h"
#include "score/objective.h"

/* Writes score.output_count values to `estimates`, which needs a capacity of leaf_width more.
 * Without an inverse link they are the leaf's values, plus the base score if adds_base_score. With
 * one they are the estimates of the constant model after this tree alone has updated it. */
static inline void rt_get_leaf_estimates(const rtree_forest *forest, const rt_forest_tree *tree,
                                         int64_t leaf, bool adds_base_score, double *estimates)
{
    const rt_objective_type *type = forest->score.type->objective;
    bool has_link = forest->sampling.is_paired && type->apply_inverse_link;
    double *links = has_link ? estimates + forest->score.output_count : estimates;
    for (int64_t k = 0; k < forest->leaf_width; k++)
        links[k] = tree->values[leaf * forest->leaf_width + k] +
                   (has_link || adds_base_score ? forest->base_score[k] : 0);
    if (has_link)
        type->apply_inverse_link(&forest->score, links, forest->leaf_width, estimates);
}

#endif
