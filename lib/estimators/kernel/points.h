/* The training rows of a kernel, in spatial order under a binary tree of bounding boxes. A position
 * is an index in that order, which affects only speed and rounding. */
#ifndef RT_ESTIMATORS_KERNEL_POINTS_H
#define RT_ESTIMATORS_KERNEL_POINTS_H

#include "base/parallel.h"
#include "data/matrix.h"
#include "data/schema.h"
#include "estimators/kernel/layout.h"

/* The input rows of rt_points_create. */
typedef struct rt_point_source {
    int64_t row_count;
    const int32_t *row_indices; /* nullptr for 0 to row_count - 1 */
    rtree_matrix x, y;          /* y.cols may be 0 */
    const double *weight;
    const int32_t *unit;
    const rt_feature_info *feature_info;
} rt_point_source;

typedef struct rt_points {
    int64_t row_count, feature_count, outcome_count;
    const rt_feature_info *feature_info;
    /* Indexed by position. The arrays of doubles are column-major, zero-padded to `stride`. */
    int64_t stride;
    double *x;
    double *y;      /* the outcome is y_scale * (y_centre + y) */
    double *weight; /* or nullptr */
    int32_t *row;   /* the row index in the source */
    int32_t *unit;  /* nullptr unless rows are clustered */
    double *y_centre, *y_scale;

    /* Derived by rt_points_build_index. Node i of a level holds the `RT_LEAF_ROWS << level`
     * positions that start at `i * (RT_LEAF_ROWS << level)`. */
    double total_weight;
    int level_count, summary_level; /* the lowest level with summaries, or `level_count` */
    int64_t first_node[32];
    double *boxes; /* the minimum and maximum, by node and feature */
    double *summaries;
} rt_points;

static inline int64_t rt_source_get_row(const rt_point_source *source, int64_t i)
{
    return source->row_indices ? source->row_indices[i] : i;
}

/* Returns an index in stratum `i` of `sample_count` equal strata of [0, count). The offset within
 * the stratum is hashed, so that periodic data do not alias. */
int64_t rt_get_stratified_index(int64_t i, int64_t sample_count, int64_t count);

/* Copies the rows of `source` to the allocated `row`, `x`, `y` and `weight` of `points`, in a
 * spatial order for bandwidths proportional to `scale`. */
[[nodiscard]] rtree_status rt_order_rows(const rt_point_source *source, const double *scale,
                                         rt_execution execution, rt_points *points,
                                         rtree_error *err);
/* Returns the temporary memory of rt_order_rows, in bytes. */
int64_t rt_estimate_order_memory(int64_t row_count, int64_t feature_count);

/* Allocates the arrays of doubles, given row_count, feature_count and outcome_count. Sets
 * arena->failed on failure. */
void rt_points_allocate(rt_points *points, bool weighted, rt_arena *arena);
/* Orders, copies and indexes the rows. */
[[nodiscard]] rtree_status rt_points_create(const rt_point_source *source, const double *scale,
                                            rt_execution execution, rt_arena *arena,
                                            rt_points *points, rtree_error *err);
[[nodiscard]] rtree_status rt_points_build_index(rt_points *points, rt_arena *arena,
                                                 rtree_error *err);
/* Returns the size in bytes of the points created from `source`. */
int64_t rt_estimate_points_memory(const rt_point_source *source);
/* Returns a view of `points` whose row indices are positions, with the standardised `y`. */
rt_point_source rt_points_as_source(const rt_points *points);

/* Returns the lowest level with summaries for `row_count` rows of one numeric feature. */
int rt_choose_summary_level(int64_t row_count);
/* Fills points->summaries. Requires points->boxes. Sets arena->failed on failure. */
void rt_points_summarise(rt_points *points, rt_arena *arena);

static inline void rt_points_copy_row(const rt_points *points, int64_t position, double *point)
{
    for (int64_t j = 0; j < points->feature_count; j++)
        point[j] = points->x[j * points->stride + position];
}

static inline int64_t rt_count_level_nodes(const rt_points *points, int level)
{
    return points->first_node[level + 1] - points->first_node[level];
}

static inline double *rt_get_node_box(const rt_points *points, int level, int64_t node)
{
    return points->boxes + (points->first_node[level] + node) * 2 * points->feature_count;
}

static inline const double *rt_points_get_box(const rt_points *points)
{
    return rt_get_node_box(points, points->level_count - 1, 0);
}

/* Returns the maximum minus the minimum of `feature`, capped at DBL_MAX. */
double rt_points_get_range(const rt_points *points, int64_t feature);

static inline int64_t rt_get_summary_size(int64_t outcome_count)
{
    return (RT_SUMMARY_WY + RT_SUMMARY_PER_OUTCOME * outcome_count) * RT_CHEBYSHEV_NODES;
}

static inline double *rt_get_node_summary(const rt_points *points, int level, int64_t node)
{
    int64_t index = points->first_node[level] - points->first_node[points->summary_level] + node;
    return points->summaries + index * rt_get_summary_size(points->outcome_count);
}

#endif
