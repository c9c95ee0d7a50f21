/* The average effect of a distributed fit: an estimate from each block, and their pooling. */
#include "data/matrix.h"
#include "effects/average.h"
#include "math/elementary.h"
#include "train/block_problem.h"

enum block_column : int {
    BLOCK_WEIGHT,
    BLOCK_ESTIMATE,
    BLOCK_STD_ERROR,
    BLOCK_DEGREES_OF_FREEDOM,
    BLOCK_COLUMN_COUNT
};

[[nodiscard]] static rtree_status estimate_block_effects(rt_analysis *analysis, rtree_table **out)
{
    static const char *const names[BLOCK_COLUMN_COUNT] = {"weight", "estimate", "std_error",
                                                          "degrees_of_freedom"};
    rt_summary *summary = &analysis->summary;
    rt_average average;
    RT_TRY(rt_analysis_prepare_average(analysis, &average));
    RT_TRY(rt_analysis_check_overlap(analysis, &summary->rows));
    RT_TRY(rt_table_create(analysis->output_count, BLOCK_COLUMN_COUNT, names, out, summary->err));
    double unit = rt_compute_mean_weight(summary->data, &summary->sample, &summary->options);
    for (int64_t output = 0; output < analysis->output_count; output++) {
        RT_TRY(rt_analysis_estimate_average(analysis, &summary->rows, output, &average));
        double *values = (*out)->values + output * BLOCK_COLUMN_COUNT;
        values[BLOCK_WEIGHT] = unit * rt_row_set_sum_weights(&summary->rows);
        values[BLOCK_ESTIMATE] = average.estimate.value;
        values[BLOCK_STD_ERROR] = average.estimate.std_error;
        values[BLOCK_DEGREES_OF_FREEDOM] = average.estimate.degrees_of_freedom;
    }
    return RTREE_OK;
}

rtree_status rtree_forest_estimate_block_effects(const rtree_forest *forest, const rtree_data *data,
                                                 const rtree_options *options, rtree_table **out,
                                                 rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(forest);
    rt_analysis analysis;
    rtree_status status =
        rt_analysis_open(&analysis, forest, data, options, "an average effect", err);
    if (status == RTREE_OK)
        status = estimate_block_effects(&analysis, out);
    return rt_summary_close(&analysis.summary, status, out, nullptr);
}

/* The weighted mean of independent estimates, with Satterthwaite's degrees of freedom. */
static rt_estimate pool_estimates(const rtree_matrix *blocks, double total_weight)
{
    rt_estimate pooled = {};
    double max_error = 0, variance = 0, squares = 0;
    for (int64_t row = 0; row < blocks->rows; row++)
        max_error = fmax(max_error, rt_matrix_get(blocks, row, BLOCK_STD_ERROR));
    double unit = max_error > 0 ? max_error : 1;
    for (int64_t row = 0; row < blocks->rows; row++) {
        double share = rt_matrix_get(blocks, row, BLOCK_WEIGHT) / total_weight;
        double term = rt_square(share * rt_matrix_get(blocks, row, BLOCK_STD_ERROR) / unit);
        pooled.value += share * rt_matrix_get(blocks, row, BLOCK_ESTIMATE);
        variance += term;
        squares += term * term / rt_matrix_get(blocks, row, BLOCK_DEGREES_OF_FREEDOM);
    }
    pooled.std_error = unit * sqrt(variance);
    pooled.degrees_of_freedom = variance > 0 ? variance * variance / squares
                                             : rt_matrix_get(blocks, 0, BLOCK_DEGREES_OF_FREEDOM);
    return pooled;
}

rtree_status rtree_estimates_pool(const rtree_matrix *blocks, const rtree_options *options,
                                  rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_TRY(rt_matrix_check(blocks, "blocks", err));
    if (blocks->rows < 1 || blocks->cols != BLOCK_COLUMN_COUNT)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "blocks has shape (%" PRId64 ", %" PRId64
                            "), but must have %d columns and at least 1 row",
                            blocks->rows, blocks->cols, BLOCK_COLUMN_COUNT);
    double total_weight = 0;
    for (int64_t row = 0; row < blocks->rows; row++) {
        double weight = rt_matrix_get(blocks, row, BLOCK_WEIGHT);
        total_weight += weight;
        if (!(weight > 0 && isfinite(total_weight)) ||
            rt_matrix_get(blocks, row, BLOCK_STD_ERROR) < 0 ||
            rt_matrix_get(blocks, row, BLOCK_DEGREES_OF_FREEDOM) < 0)
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "row %" PRId64 " of blocks must have a positive, finite weight, "
                                "and no negative std_error or degrees_of_freedom",
                                row);
    }
    rt_summary summary = {.options = rt_options_overlay(nullptr, options), .err = err};
    summary.params = rt_parse_summary_params(&summary.options, options);
    rtree_status status = rt_estimate_table_create(&summary, 1, nullptr, 0, out);
    if (status == RTREE_OK)
        rt_estimate_table_set_row(&summary, *out, 0, pool_estimates(blocks, total_weight));
    return rt_summary_close(&summary, status, out, nullptr);
}
