/* The rows with a non-negligible weight at one query point. Each thread has its own window. */
#ifndef RT_ESTIMATORS_KERNEL_WINDOW_H
#define RT_ESTIMATORS_KERNEL_WINDOW_H

#include "estimators/kernel/loops.h"
#include "estimators/kernel/points.h"

static constexpr int RT_NO_POSITION = -1;

/* Which rows an exponential kernel ignores, by weight relative to the nearest row. */
typedef enum rt_truncation : int {
    RT_TRUNCATION_COARSE,  /* each below 1e-4: sufficient to compare bandwidths */
    RT_TRUNCATION_DEFAULT, /* their sum is at most about 1e-10 */
    RT_TRUNCATION_MINIMAL  /* each below 1e-250; summaries only where they are exact */
} rt_truncation;

/* Consecutive positions, or the summary of one node. */
typedef struct rt_window_span {
    int64_t begin, row_count;
    const double *summary;
    double origin;
} rt_window_span;

typedef struct rt_kernel_window {
    const rt_points *points;
    const rt_kernel_loops *loops;
    rt_window_geometry geometry;
    int64_t excluded_position; /* ignored with its whole sampling unit; or RT_NO_POSITION */
    int64_t anchor;            /* the position of the nearest row */
    bool widened;
    int64_t min_neighbours;
    double *distances; /* of the nearest rows, ascending */
    rt_window_span *spans;
    int64_t span_count, span_row_count;
    rt_kernel_chunk chunk;
} rt_kernel_window;

/* Bandwidths will be widened to include `min_neighbours` rows. Sets arena->failed on failure. */
void rt_window_init(rt_kernel_window *window, const rt_points *points, const rt_kernel_shape *shape,
                    int64_t min_neighbours, int64_t term_count, rt_arena *arena);
/* Centres the window on `point` and sets its bandwidths. Returns false if every weight is 0. */
bool rt_window_set_centre(rt_kernel_window *window, const double *point, const double *bandwidth,
                          int64_t excluded_position);
/* Fills window->spans. Call rt_window_set_centre first. */
void rt_window_collect_spans(rt_kernel_window *window, rt_truncation truncation,
                             bool use_summaries);

/* An iterator over the chunks of a window. Zero-initialise it. */
typedef struct rt_window_cursor {
    int64_t span, offset;
    int64_t position; /* of the current chunk's first row */
} rt_window_cursor;

/* Advances to the next chunk and computes its weights. `outcome` selects chunk.y, or is -1 for
 * none. Returns false after the last chunk. */
bool rt_window_next_chunk(rt_kernel_window *window, rt_window_cursor *cursor, int64_t outcome);

/* Returns the distance within which a row counts towards `min_neighbours`. With one feature, the
 * kernel there is 0.14 of its peak for the Gaussian shape and 0.36 for Epanechnikov's. */
double rt_get_neighbour_distance(const rt_window_geometry *geometry);

/* Returns K(u) / K(0). */
double rt_shape_evaluate_relative(const rt_kernel_shape *shape, double u);

#endif
