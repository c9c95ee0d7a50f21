/* The SHAP values of one tree's predictions. shap_tree.c defines f, g and o. */
#ifndef RT_EXPLAIN_SHAP_TREE_H
#define RT_EXPLAIN_SHAP_TREE_H

#include "tree/structure.h"

/* The terms of one edge at one quadrature point: the factor, which is f after the edge divided by f
 * before it, and the change in g times the point's weight. A flip is the XOR of the bits of two
 * doubles, with which a lane selects between them in two operations. */
typedef struct rt_edge_terms {
    /* From the factor for a row whose o_j stays 0, to that if it becomes 0, to that if it stays 1.
     */
    uint64_t factor_flips[2];
    double g_change; /* if o_j becomes 0 */
    uint64_t g_flip; /* to the change if o_j stays 1 */
} rt_edge_terms;

/* One thread's tables for the last prepared tree. Edge 2 s + side starts at split s.
 * Zero-initialise it, and free `arena` after use. */
typedef struct rt_explainer {
    rt_arena arena;
    const struct rt_shap_kernels *kernels;
    const rt_tree_structure *structure;
    int64_t point_count; /* of the quadrature rule */
    double *point, *point_weight;
    int32_t *previous_edge; /* by split: the nearest ancestor edge on the same feature, or -1 */
    double *fractions;      /* by edge: its factor if o_j is already 0, when g does not change */
    rt_edge_terms *terms;   /* edges x points */
    /* Workspace, with one vector lane for each row. */
    uint64_t *path_masks; /* 1 + edges: all ones if o_j is 1 after the edge */
    double *products;     /* nodes x points */
    double *sums;         /* splits x points */
} rt_explainer;

typedef struct rt_shap_batch {
    const double *x; /* row_count x feature_count */
    int64_t row_count, feature_count, output_count;
    const double *leaf_values; /* leaves x output_count */
    double *shap_values;       /* row_count x output_count x (feature_count + 1) */
} rt_shap_batch;

/* `cover` is the background weight of each leaf. Borrows `structure`. Returns false if allocation
 * fails. */
[[nodiscard]] bool rt_explainer_prepare(rt_explainer *explainer, const rt_tree_structure *structure,
                                        const double *cover);
/* Adds the SHAP values of each row to batch.shap_values. They add up to the row's leaf value minus
 * the cover-weighted mean, and do not depend on the other rows. */
void rt_explainer_add_shap_values(const rt_explainer *explainer, rt_shap_batch batch);

/* The vector code of one instruction set. */
typedef struct rt_shap_kernels {
    int lane_count; /* the rows of one pass */
    void (*add_shap_values)(const rt_explainer *explainer, rt_shap_batch batch);
} rt_shap_kernels;

extern const rt_shap_kernels rt_shap_kernels_portable, rt_shap_kernels_avx2, rt_shap_kernels_avx512,
    rt_shap_kernels_neon;

#endif
