/* The dimensions of a fit's score, for memory estimates. */
#ifndef RT_SCORE_SHAPE_H
#define RT_SCORE_SHAPE_H

#include "score/score.h"

typedef struct rt_score_dimensions {
    /* Has the column, gradient, output, moment and arm counts of the full fit, but is read from a
     * subset of the rows, with nuisance estimates of 0. `weight` is set if the fit is weighted. */
    rt_score score;
    int64_t active_row_count; /* rows of positive weight */
    bool is_clustered;
} rt_score_dimensions;

/* Allocates a bounded amount in `arena`, unless the score rejects the subset and all rows must be
 * read. */
[[nodiscard]] rtree_status rt_score_compute_dimensions(const rtree_data *data,
                                                       const rtree_options *options,
                                                       rt_arena *arena, rt_score_dimensions *shape,
                                                       rtree_error *err);

#endif
