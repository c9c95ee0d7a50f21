/* Argument checks, and dispatch on the leaf layout. */
#include <string.h>

#include "forest/query.h"

/* Copies the cached out-of-bag estimates to `results`. Returns false if there are none, or if
 * errors are requested. */
static bool copy_cached_estimates(const rtree_forest *forest, const rt_score *score,
                                  rt_prediction_buffers results)
{
    if (!forest->oob_estimates || results.std_errors || results.monte_carlo_errors)
        return false;
    memcpy(results.estimates, forest->oob_estimates,
           (size_t)(score->row_count * score->output_count) * sizeof(double));
    memcpy(results.reasons, forest->oob_reasons, (size_t)score->row_count * sizeof(rtree_reason));
    return true;
}

/* Replaces non-finite results by NaN with a reason. Sums overflow for a local linear fit far from
 * the data, or for huge weights times huge outcomes. */
static void invalidate_overflows(rt_prediction_buffers results, int64_t row_count,
                                 int64_t output_count)
{
    for (int64_t row = 0; row < row_count; row++) {
        bool is_finite = true;
        for (int64_t k = row * output_count; k < (row + 1) * output_count; k++)
            is_finite &= isfinite(results.estimates[k]) != 0;
        if (is_finite || results.reasons[row] != RTREE_REASON_NONE)
            continue;
        results.reasons[row] = RTREE_REASON_NO_SOLUTION;
        for (int64_t k = row * output_count; k < (row + 1) * output_count; k++) {
            results.estimates[k] = NAN;
            if (results.std_errors)
                results.std_errors[k] = NAN;
            if (results.monte_carlo_errors)
                results.monte_carlo_errors[k] = NAN;
        }
    }
}

[[nodiscard]] static rtree_status run_prediction(rt_query *query, bool is_training_data,
                                                 rt_prediction_buffers results, rt_arena *arena,
                                                 rtree_error *err)
{
    const rtree_forest *forest = query->forest;
    int64_t row_count = query->x->rows;
    rt_score score;
    RT_TRY(rt_score_create_query_view(&forest->score, forest->options, query->options, arena,
                                      &score, err));
    RT_TRY(rt_check_capacity(row_count, score.output_count, results.capacity, err));
    if (results.std_errors && forest->sampling.group_size < 2)
        return rt_set_error(
            err, RTREE_UNSUPPORTED,
            "standard errors need a forest with group_size 2 or more, and so a sample of "
            "at most half of the data");
    if (row_count == 0)
        return RTREE_OK;
    if (!results.estimates)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT, "estimates is NULL");
    if (!results.reasons)
        results.reasons = RT_NEW(arena, rtree_reason, row_count);
    if (!results.reasons)
        return rt_set_out_of_memory(err);
    if (forest->leaf_width == 0)
        RT_TRY(rt_predict_from_rows(query, &score, results, arena, err));
    else if (!is_training_data || !copy_cached_estimates(forest, &score, results))
        RT_TRY((forest->sampling.is_paired ? rt_predict_boosted : rt_predict_from_values)(
            query, &score, results, arena, err));
    invalidate_overflows(results, row_count, score.output_count);
    rt_warn_about_reasons(results.reasons, row_count, err);
    return RTREE_OK;
}

rtree_status rt_forest_predict(const rtree_forest *forest, const rtree_matrix *x,
                               const rt_sample *out_of_bag, const rtree_options *options,
                               rt_prediction_buffers results, rtree_error *err)
{
    rt_arena arena = {};
    rt_query query = {.forest = forest, .x = x, .out_of_bag = out_of_bag, .options = options};
    rtree_status status = run_prediction(&query, false, results, &arena, err);
    rt_arena_free(&arena);
    return status;
}

rtree_status rt_forest_predict_training_data(const rtree_forest *forest, const rtree_data *data,
                                             const rtree_options *options,
                                             rt_prediction_buffers results, rtree_error *err)
{
    rt_arena arena = {};
    rt_sample sample;
    rtree_status status = rt_forest_get_training_sample(forest, data, &arena, &sample, err);
    if (status == RTREE_OK) {
        rt_query query = {
            .forest = forest, .x = &data->x, .out_of_bag = &sample, .options = options};
        status = run_prediction(&query, true, results, &arena, err);
    }
    rt_arena_free(&arena);
    return status;
}
