/* The two passes of TreeSHAP, with one row in each lane. Include the vector primitives of an
 * instruction set, and define SHAP_KERNELS, before this file. */
#include "explain/shap_tree.h"

/* The vectors of rows that share the loads of a split and its terms. */
static constexpr int VECTOR_COUNT = 2;
static constexpr int PASS_ROWS = VECTOR_COUNT * DOUBLE_LANES;

typedef vd row_values[VECTOR_COUNT];
typedef vl row_masks[VECTOR_COUNT];

#define FOR_EACH_VECTOR UNROLLED for (int v = 0; v < VECTOR_COUNT; v++)

/* Returns all ones in the lanes whose row goes right. */
RT_INLINE vl test_split(const rt_tree_structure *structure, const rt_split *split,
                        const double *const rows[static DOUBLE_LANES])
{
    vd x = {};
    UNROLLED for (int lane = 0; lane < DOUBLE_LANES; lane++) x[lane] = rows[lane][split->feature];
    vl is_present = (vl)(x <= INFINITY), missing = ~is_present & -(uint64_t)split->missing_right;
    if (!split->categorical)
        return (vl)(x > split->threshold) | missing;
    /* Up to this count, comparing all the lanes with each level beats a search for each lane. */
    constexpr int MAX_COMPARED_LEVELS = 32;
    vl goes_right = missing;
    if (split->levels.count <= MAX_COMPARED_LEVELS)
        for (int32_t k = 0; k < split->levels.count; k++)
            goes_right |= (vl)(x == (double)structure->levels[split->levels.first + k]);
    else
        for (int lane = 0; lane < DOUBLE_LANES; lane++)
            goes_right[lane] |=
                -(uint64_t)rt_level_goes_right(structure, split, rows[lane][split->feature]);
    return goes_right;
}

/* Returns `bits` with the bits of `difference` flipped in the lanes of `mask`. */
RT_INLINE vl flip_bits(vl bits, vl mask, uint64_t difference)
{
    return bits ^ (mask & difference);
}

RT_INLINE void compute_path_products(const rt_explainer *explainer, int64_t point_count,
                                     const double *const rows[static PASS_ROWS])
{
    const rt_tree_structure structure = *explainer->structure;
    const rt_edge_terms *terms = explainer->terms;
    const int32_t *previous_edges = explainer->previous_edge;
    const double *fractions = explainer->fractions;
    row_masks *masks = (row_masks *)explainer->path_masks + 1;
    row_values *products = (row_values *)explainer->products;
    FOR_EACH_VECTOR masks[-1][v] = ~(vl){};
    for (int64_t q = 0; q < point_count; q++)
        FOR_EACH_VECTOR products[q][v] = vd_broadcast(1);
    for (int32_t s = 0; s < structure.split_count; s++) {
        row_masks before, goes_right, after;
        FOR_EACH_VECTOR before[v] = masks[previous_edges[s]][v];
        FOR_EACH_VECTOR goes_right[v] =
            test_split(&structure, &structure.splits[s], rows + (ptrdiff_t)v * DOUBLE_LANES);
        UNROLLED for (int side = 0; side < 2; side++)
        {
            int64_t edge = 2 * (int64_t)s + side;
            FOR_EACH_VECTOR masks[edge][v] = after[v] =
                before[v] & (side ? goes_right[v] : ~goes_right[v]);
            /* Arithmetic on the sign bit avoids a branch that cannot be predicted. */
            int64_t child = structure.splits[s].child[side], leaf_mask = -(int64_t)(child < 0);
            row_values *child_products =
                products +
                ((child ^ leaf_mask) + (structure.split_count & leaf_mask)) * point_count;
            vl fraction = (vl)vd_broadcast(fractions[edge]);
            for (int64_t q = 0; q < point_count; q++, terms++) {
                uint64_t flips[2] = {terms->factor_flips[0], terms->factor_flips[1]};
                FOR_EACH_VECTOR child_products[q][v] =
                    products[s * point_count + q][v] *
                    (vd)flip_bits(flip_bits(fraction, before[v], flips[0]), after[v], flips[1]);
            }
        }
    }
}

/* Adds the SHAP values of one output of the first row_count rows to shap_values, whose rows are
 * row_stride apart. Subtracting values[0] from every leaf value changes no SHAP value, and avoids
 * cancellation under a large offset. */
RT_INLINE void accumulate_shap_values(const rt_explainer *explainer, int64_t point_count,
                                      const double *values, int64_t value_stride, int64_t row_count,
                                      double *shap_values, int64_t row_stride)
{
    const rt_tree_structure structure = *explainer->structure;
    const row_masks *masks = (const row_masks *)explainer->path_masks + 1;
    row_values *sums = (row_values *)explainer->sums;
    const row_values *bases[2] = {sums, (const row_values *)explainer->products +
                                            structure.split_count * point_count};
    for (int64_t s = structure.split_count - 1; s >= 0; s--) {
        const rt_split *split = &structure.splits[s];
        const rt_edge_terms *terms = explainer->terms + 2 * s * point_count;
        const row_values *children[2];
        double scales[2];
        UNROLLED for (int side = 0; side < 2; side++)
        {
            int64_t child = split->child[side], is_leaf = child < 0, leaf = ~child & -is_leaf;
            children[side] = bases[is_leaf] + (child ^ -is_leaf) * point_count;
            scales[side] = values[leaf * value_stride] - values[0] + (double)!is_leaf;
        }
        row_values total = {};
        for (int64_t q = 0; q < point_count; q++) {
            rt_edge_terms edges[2] = {terms[q], terms[point_count + q]};
            FOR_EACH_VECTOR
            {
                vd sides[2], g_changes[2];
                UNROLLED for (int side = 0; side < 2; side++)
                {
                    sides[side] = scales[side] * children[side][q][v];
                    g_changes[side] = (vd)flip_bits((vl)vd_broadcast(edges[side].g_change),
                                                    masks[2 * s + side][v], edges[side].g_flip);
                }
                total[v] += sides[0] * g_changes[0] + sides[1] * g_changes[1];
                sums[s * point_count + q][v] = sides[0] + sides[1];
            }
        }
        double row_totals[PASS_ROWS];
        FOR_EACH_VECTOR vd_store(row_totals + (ptrdiff_t)v * DOUBLE_LANES,
                                 vd_mask(masks[explainer->previous_edge[s]][v], total[v]));
        UNROLLED for (int row = 0; row < PASS_ROWS; row++)
        {
            if (row < row_count)
                shap_values[row * row_stride + split->feature] += row_totals[row];
        }
    }
}

RT_INLINE void explain_rows(const rt_explainer *explainer, rt_shap_batch batch, int64_t point_count)
{
    int64_t stride = batch.feature_count + 1, row_stride = batch.output_count * stride;
    for (int64_t first = 0; first < batch.row_count; first += PASS_ROWS) {
        const double *rows[PASS_ROWS];
        for (int row = 0; row < PASS_ROWS; row++)
            rows[row] = batch.x + rt_min(first + row, batch.row_count - 1) * batch.feature_count;
        compute_path_products(explainer, point_count, rows);
        for (int64_t k = 0; k < batch.output_count; k++)
            accumulate_shap_values(explainer, point_count, batch.leaf_values + k,
                                   batch.output_count, batch.row_count - first,
                                   batch.shap_values + first * row_stride + k * stride, row_stride);
    }
}

/* The point counts of boosted trees are constants, so that the loops over points unroll. */
static void add_shap_values(const rt_explainer *explainer, rt_shap_batch batch)
{
    if (explainer->point_count == 2)
        explain_rows(explainer, batch, 2);
    else if (explainer->point_count == 3)
        explain_rows(explainer, batch, 3);
    else if (explainer->point_count == 4)
        explain_rows(explainer, batch, 4);
    else
        explain_rows(explainer, batch, explainer->point_count);
}

const rt_shap_kernels SHAP_KERNELS = {PASS_ROWS, add_shap_values};
