/* Summaries of tree nodes by Chebyshev interpolation: if g is close to a polynomial on the node's
 * box, sum_i w_i g(x_i) is close to sum_k W_k g(t_k), where t_k is a Chebyshev node and W_k sums
 * w_i times the k-th Lagrange polynomial at x_i. A summary does not depend on the kernel or the
 * bandwidth. */
#include <string.h>

#include "estimators/kernel/loops.h"
#include "estimators/kernel/points.h"

static constexpr int MIN_SUMMARY_LEVEL = 1;
static constexpr int MAX_SUMMARY_LEVEL = 4;
static constexpr int MAX_SUMMARY_ROWS = RT_LEAF_ROWS << MAX_SUMMARY_LEVEL;

/* cos((2 k + 1) pi / 32), as literals because cos rounds differently on each platform. */
static const double positive_chebyshev_nodes[RT_CHEBYSHEV_NODES / 2] = {
    0.9951847266721969, 0.9569403357322088, 0.881921264348355,   0.773010453362737,
    0.6343932841636455, 0.4713967368259978, 0.29028467725446233, 0.09801714032956077};

typedef struct summary_builder {
    const rt_points *points;
    const rt_kernel_loops *loops;
    double node[RT_CHEBYSHEV_NODES];
    double transform[RT_CHEBYSHEV_NODES]
                    [RT_CHEBYSHEV_NODES]; /* from Chebyshev moments to weights */
    double abscissa[MAX_SUMMARY_ROWS],
        value[MAX_SUMMARY_ROWS]; /* abscissas map the box to [-1, 1] */
} summary_builder;

int rt_choose_summary_level(int64_t row_count)
{
    int level = MIN_SUMMARY_LEVEL;
    while (level < MAX_SUMMARY_LEVEL && row_count > (int64_t)1024 * RT_LEAF_ROWS << level)
        level++;
    return level;
}

static void init_transform(summary_builder *builder)
{
    for (int k = 0; k < RT_CHEBYSHEV_NODES; k++) {
        double t = k < RT_CHEBYSHEV_NODES / 2
                       ? -positive_chebyshev_nodes[k]
                       : positive_chebyshev_nodes[RT_CHEBYSHEV_NODES - 1 - k];
        double previous = 1, current = t;
        builder->node[k] = t;
        builder->transform[0][k] = 1.0 / RT_CHEBYSHEV_NODES;
        for (int degree = 1; degree < RT_CHEBYSHEV_NODES; degree++) {
            builder->transform[degree][k] = current * 2 / RT_CHEBYSHEV_NODES;
            double next = 2 * t * current - previous;
            previous = current;
            current = next;
        }
    }
}

/* Computes the weights of the Chebyshev nodes from the first `count` abscissas and values. */
static void compute_node_weights(summary_builder *builder, int64_t count, double *weights)
{
    double moments[RT_CHEBYSHEV_NODES], sums[RT_CHEBYSHEV_NODES] = {};
    for (int64_t i = count; i % RT_SUM_LANES != 0; i++)
        builder->abscissa[i] = builder->value[i] = 0;
    builder->loops->compute_chebyshev_moments(builder->abscissa, builder->value, count, moments);
    for (int degree = 0; degree < RT_CHEBYSHEV_NODES; degree++)
        for (int k = 0; k < RT_CHEBYSHEV_NODES; k++)
            sums[k] += moments[degree] * builder->transform[degree][k];
    memcpy(weights, sums, sizeof sums);
}

static void set_abscissas(double *abscissa, const double *box, const double *x, double origin,
                          int64_t count)
{
    double half_width = (box[1] - box[0]) / 2,
           inverse_half_width = half_width > 1e-300 ? 1 / half_width : 0;
    for (int64_t i = 0; i < count; i++)
        abscissa[i] = (x[i] + origin) * inverse_half_width - 1;
}

static void multiply_values(double *value, const double *factor, int64_t count)
{
    for (int64_t i = 0; factor && i < count; i++)
        value[i] *= factor[i];
}

/* Summarises value * weight into `linear`, and value * weight^2 into `squared`. Leaves the latter
 * product in builder->value. */
static void compute_weighted_node_weights(summary_builder *builder, const double *weight,
                                          int64_t count, double *linear, double *squared)
{
    multiply_values(builder->value, weight, count);
    compute_node_weights(builder, count, linear);
    multiply_values(builder->value, weight, count);
    if (weight)
        compute_node_weights(builder, count, squared);
    else
        memcpy(squared, linear, RT_CHEBYSHEV_NODES * sizeof *linear);
}

static void summarise_rows(summary_builder *builder, int level, int64_t node, double *summary)
{
    const rt_points *points = builder->points;
    int64_t size = RT_LEAF_ROWS << level, begin = node * size;
    int64_t count = rt_min(size, points->row_count - begin);
    const double *box = rt_get_node_box(points, level, node);
    const double *weight = points->weight ? points->weight + begin : nullptr;
    double (*arrays)[RT_CHEBYSHEV_NODES] = (void *)summary;
    set_abscissas(builder->abscissa, box, points->x + begin, -box[0], count);
    for (int64_t i = 0; i < count; i++)
        builder->value[i] = 1;
    compute_weighted_node_weights(builder, weight, count, arrays[RT_SUMMARY_W],
                                  arrays[RT_SUMMARY_WW]);
    for (int64_t k = 0; k < points->outcome_count; k++, arrays += RT_SUMMARY_PER_OUTCOME) {
        const double *y = points->y + k * points->stride + begin;
        memcpy(builder->value, y, (size_t)count * sizeof *y);
        compute_weighted_node_weights(builder, weight, count, arrays[RT_SUMMARY_WY],
                                      arrays[RT_SUMMARY_WWY]);
        multiply_values(builder->value, y, count);
        compute_node_weights(builder, count, arrays[RT_SUMMARY_WWYY]);
    }
}

/* Treats the Chebyshev nodes of the children as rows, which adds no interpolation error. */
static void summarise_children(summary_builder *builder, int level, int64_t node, double *summary)
{
    const rt_points *points = builder->points;
    const double *box = rt_get_node_box(points, level, node);
    int64_t child_count = 2 * node + 1 < rt_count_level_nodes(points, level - 1) ? 2 : 1;
    for (int64_t c = 0; c < child_count; c++)
        set_abscissas(builder->abscissa + c * RT_CHEBYSHEV_NODES, box,
                      rt_get_node_summary(points, level - 1, 2 * node + c),
                      rt_get_node_box(points, level - 1, 2 * node + c)[0] - box[0],
                      RT_CHEBYSHEV_NODES);
    for (int64_t offset = RT_CHEBYSHEV_NODES; offset < rt_get_summary_size(points->outcome_count);
         offset += RT_CHEBYSHEV_NODES) {
        for (int64_t c = 0; c < child_count; c++)
            memcpy(builder->value + c * RT_CHEBYSHEV_NODES,
                   rt_get_node_summary(points, level - 1, 2 * node + c) + offset,
                   RT_CHEBYSHEV_NODES * sizeof *summary);
        compute_node_weights(builder, child_count * RT_CHEBYSHEV_NODES, summary + offset);
    }
}

void rt_points_summarise(rt_points *points, rt_arena *arena)
{
    int first_level = points->summary_level = rt_choose_summary_level(points->row_count);
    int64_t node_count = points->first_node[points->level_count] - points->first_node[first_level];
    points->summaries =
        RT_NEW(arena, double, node_count *rt_get_summary_size(points->outcome_count));
    rt_arena scratch = {};
    summary_builder *builder = RT_NEW(&scratch, summary_builder, 1);
    arena->failed |= !builder;
    if (builder && points->summaries) {
        builder->points = points;
        builder->loops = rt_choose_kernel_loops();
        init_transform(builder);
        for (int level = first_level; level < points->level_count; level++)
            for (int64_t node = 0; node < rt_count_level_nodes(points, level); node++) {
                const double *box = rt_get_node_box(points, level, node);
                double *summary = rt_get_node_summary(points, level, node);
                for (int k = 0; k < RT_CHEBYSHEV_NODES; k++)
                    summary[k] = (box[1] - box[0]) / 2 * (builder->node[k] + 1);
                (level == first_level ? summarise_rows : summarise_children)(builder, level, node,
                                                                             summary);
            }
    }
    rt_arena_free(&scratch);
}
