/* The loss of a model on rows that it was not fitted on. A handle calls rt_test_set_init, predicts
 * into `estimates`, and calls rt_test_set_finish. */
#ifndef RT_NUISANCE_TEST_SET_H
#define RT_NUISANCE_TEST_SET_H

#include "score/score.h"

typedef struct rt_test_set {
    rt_arena arena;
    rt_score score; /* the model's, configured for the call */
    rt_test_rows rows;
    double *estimates; /* rows x outputs */
    int64_t capacity;
} rt_test_set;

/* Validates `data` against the model's `score`, and estimates the nuisance functions that it lacks.
 * `score` is nullptr for a density, whose `estimates` are log densities. `test` must be zeroed.
 * Call rt_test_set_finish whatever the status. */
[[nodiscard]] rtree_status rt_test_set_init(rt_test_set *test, const rt_score *score,
                                            const rtree_schema *schema,
                                            const rtree_options *fit_options,
                                            const rtree_data *data,
                                            const rtree_options *call_options, rtree_error *err);
/* If `status` is RTREE_OK, sets `loss` to the weighted mean loss of the estimates. Frees `test`. */
[[nodiscard]] rtree_status rt_test_set_finish(rt_test_set *test, rtree_status status, double *loss);

#endif
