/* The statistics of the background rows that SHAP needs for a forest with a compiled predictor. */
#ifndef RT_EXPLAIN_SHAP_BACKGROUND_H
#define RT_EXPLAIN_SHAP_BACKGROUND_H

#include "forest/predictor.h"
#include "summary/summary.h"

typedef struct rt_shap_background {
    double *covers; /* the weight in each leaf of predictor->rounds; see rt_get_tree_covers */
    /* By feature of predictor->init_model, then by output: the mean of its `totals`. */
    double *init_means;
} rt_shap_background;

static inline double *rt_get_tree_covers(const rt_shap_background *background,
                                         const rt_compiled_trees *rounds, int64_t tree)
{
    return background->covers + rounds->trees[tree].first_split + tree;
}

/* Evaluates summary->forest->predictor on summary->rows, into summary->arena. */
[[nodiscard]] rtree_status rt_compute_shap_background(rt_summary *summary,
                                                      rt_shap_background *background);

#endif
