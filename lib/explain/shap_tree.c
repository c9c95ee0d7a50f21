/* TreeSHAP (Lundberg and others 2020) in time proportional to leaves x depth.
 *
 * On the path to a leaf of value v, let z_j be the fraction of the background that satisfies
 * the splits on feature j, and o_j be 1 if the row satisfies them, else 0. The Shapley weights are
 * beta integrals, so with f_j(t) = z_j (1 - t) + o_j t the leaf contributes to feature j
 *
 *     v * integral from 0 to 1 of g_j(t) prod_k f_k(t) dt,    g_j = (o_j - z_j) / f_j.
 *
 * The integrand is a polynomial, which Gauss-Legendre points integrate exactly. A top-down pass
 * forms the products. A bottom-up pass sums them over the leaves below each edge, multiplies the
 * sum by the edge's change in g, and adds the result to the edge's feature. Both
 * passes are in shap_kernels.inc. */
#include "explain/shap_tree.h"

#include "math/elementary.h"
#include "simd/simd.h"

/* Fills `parent_edge` and `previous_edge`, and returns the maximum count of distinct features on a
 * path. `distinct_counts` is workspace with one element for each split. */
static int64_t link_splits(const rt_tree_structure *structure, int32_t *parent_edge,
                           int32_t *previous_edge, int32_t *distinct_counts)
{
    int64_t max_distinct_count = 0;
    parent_edge[0] = -1;
    for (int32_t s = 0; s < structure->split_count; s++) {
        const rt_split *split = &structure->splits[s];
        int32_t edge = parent_edge[s];
        while (edge >= 0 && structure->splits[edge / 2].feature != split->feature)
            edge = parent_edge[edge / 2];
        previous_edge[s] = edge;
        distinct_counts[s] = (s > 0 ? distinct_counts[parent_edge[s] / 2] : 0) + (edge < 0);
        max_distinct_count = rt_max(max_distinct_count, distinct_counts[s]);
        for (int side = 0; side < 2; side++)
            if (split->child[side] >= 0)
                parent_edge[split->child[side]] = 2 * s + side;
    }
    return max_distinct_count;
}

/* Computes the Gauss-Legendre points and weights on [0, 1], by Newton's method on the Legendre
 * polynomial. */
static void compute_quadrature(rt_explainer *explainer)
{
    double order = (double)explainer->point_count;
    for (int64_t i = 0; i < explainer->point_count; i++) {
        double x = rt_cospi(((double)i + 0.75) / (order + 0.5)), slope = 1;
        for (int iteration = 0; iteration < 8; iteration++) {
            double value = x, previous = 1;
            for (int64_t k = 2; k <= explainer->point_count; k++) {
                double next =
                    ((double)(2 * k - 1) * x * value - (double)(k - 1) * previous) / (double)k;
                previous = value;
                value = next;
            }
            slope = order * (x * value - previous) / (x * x - 1);
            x -= value / slope;
        }
        explainer->point[i] = (1 + x) / 2;
        explainer->point_weight[i] = 1 / ((1 - x * x) * slope * slope);
    }
}

/* Returns the fraction of a split's background weight that follows `edge`, or 0.5 if that weight is
 * 0. */
static double compute_edge_fraction(const double *edge_cover, int64_t edge)
{
    double split_cover = edge_cover[edge] + edge_cover[edge ^ 1];
    return split_cover > 0 ? edge_cover[edge] / split_cover : 0.5;
}

static uint64_t xor_bits(double a, double b)
{
    union {
        double values[2];
        uint64_t bits[2];
    } pair = {{a, b}};
    return pair.bits[0] ^ pair.bits[1];
}

static void tabulate_edge(rt_explainer *explainer, int64_t edge, double z_before, double fraction)
{
    rt_edge_terms *terms = explainer->terms + edge * explainer->point_count;
    double z_after = z_before * fraction;
    explainer->fractions[edge] = fraction;
    for (int64_t q = 0; q < explainer->point_count; q++) {
        double t = explainer->point[q], weight = explainer->point_weight[q];
        double inverse = 1 / (z_before * (1 - t) + t), f_after = z_after * (1 - t) + t;
        double g = (1 - z_before) * inverse;
        double factor = z_after * (1 - t) * inverse, g_change = weight * (-1 / (1 - t) - g);
        terms[q] = (rt_edge_terms){
            .factor_flips = {xor_bits(fraction, factor), xor_bits(factor, f_after * inverse)},
            .g_change = g_change,
            .g_flip = xor_bits(g_change, weight * ((1 - z_after) / f_after - g)),
        };
    }
}

static void tabulate_edges(rt_explainer *explainer, const double *cover, double *edge_cover,
                           double *path_fraction)
{
    const rt_tree_structure *structure = explainer->structure;
    int64_t edge_count = 2 * (int64_t)structure->split_count;
    for (int64_t edge = edge_count - 1; edge >= 0; edge--) {
        int64_t child = structure->splits[edge / 2].child[edge % 2];
        edge_cover[edge] =
            child < 0 ? cover[~child] : edge_cover[2 * child] + edge_cover[2 * child + 1];
    }
    for (int64_t edge = 0; edge < edge_count; edge++) {
        int32_t previous_edge = explainer->previous_edge[edge / 2];
        double z_before = previous_edge < 0 ? 1 : path_fraction[previous_edge],
               fraction = compute_edge_fraction(edge_cover, edge);
        path_fraction[edge] = z_before * fraction;
        tabulate_edge(explainer, edge, z_before, fraction);
    }
}

bool rt_explainer_prepare(rt_explainer *explainer, const rt_tree_structure *structure,
                          const double *cover)
{
    rt_arena_free(&explainer->arena);
    *explainer =
        (rt_explainer){.structure = structure, .kernels = RT_SIMD_DISPATCH(rt_shap_kernels)};
    rt_arena *arena = &explainer->arena;
    int64_t split_count = structure->split_count, edge_count = 2 * split_count;
    int32_t *links = RT_NEW(arena, int32_t, 3 * split_count + 1);
    if (!links)
        return false;
    explainer->previous_edge = links;
    int64_t degree =
        link_splits(structure, links + 2 * split_count, links, links + split_count) - 1;
    int64_t point_count = explainer->point_count = rt_max(degree, 0) / 2 + 1;
    int64_t lane_count = explainer->kernels->lane_count;
    explainer->point = RT_NEW(arena, double, point_count);
    explainer->point_weight = RT_NEW(arena, double, point_count);
    explainer->fractions = RT_NEW(arena, double, edge_count);
    explainer->terms = RT_NEW(arena, rt_edge_terms, edge_count * point_count);
    explainer->products = RT_NEW(arena, double, (edge_count + 1) * point_count * lane_count);
    explainer->sums = RT_NEW(arena, double, split_count * point_count * lane_count);
    explainer->path_masks = RT_NEW(arena, uint64_t, (edge_count + 1) * lane_count);
    if (arena->failed)
        return false;
    compute_quadrature(explainer);
    tabulate_edges(explainer, cover, explainer->products, explainer->sums);
    return true;
}

void rt_explainer_add_shap_values(const rt_explainer *explainer, rt_shap_batch batch)
{
    explainer->kernels->add_shap_values(explainer, batch);
}
