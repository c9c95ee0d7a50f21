/* Sparse matrices of weights, filled one query at a time from any number of threads. */
#ifndef RT_BASE_WEIGHTS_H
#define RT_BASE_WEIGHTS_H

#include "base/arena.h"
#include "base/buffer.h"

typedef struct rt_weights_builder {
    int64_t query_count, training_row_count;
    int worker_count;
    struct rt_weights_span *spans; /* one for each query */
    rtree_buffer *entries;         /* one for each worker */
} rt_weights_builder;

/* Allocates in `arena`. After success, rt_weights_finish must follow. */
[[nodiscard]] rtree_status rt_weights_begin(rt_weights_builder *builder, int64_t query_count,
                                            int64_t training_row_count, int worker_count,
                                            rt_arena *arena, rtree_error *err);
/* Records one query's weights, with distinct rows in any order. An unrecorded query has no weights.
 */
[[nodiscard]] rtree_status rt_weights_record(rt_weights_builder *builder, int worker, int64_t query,
                                             const int32_t *rows, const double *values,
                                             int64_t count);
/* Releases the builder. Creates the handle if `status`, the result of recording the queries, is
 * RTREE_OK. */
[[nodiscard]] rtree_status rt_weights_finish(rt_weights_builder *builder, rtree_status status,
                                             rtree_weights **out, rtree_error *err);

#endif
