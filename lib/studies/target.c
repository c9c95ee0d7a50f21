/* The average effect over another population: the mean there of a regression of the scores on x,
 * plus the mean training residual under the density ratio of the two populations. */
#include "effects/analysis.h"
#include "studies/model_data.h"
#include "summary/quantiles.h"
#include "summary/variance.h"

/* Rows above this density ratio have poor overlap. They are an error if they hold more than
 * MAX_POOR_SHARE of the target, and their share of the training rows is below MIN_SUPPORT times
 * that. These mirror the thresholds of effects/overlap.c. */
static constexpr double POOR_RATIO = 10;
static constexpr double MAX_POOR_SHARE = 0.05;
static constexpr double MIN_SUPPORT = 0.02;

enum : int { TRAINING, TARGET, SAMPLE_COUNT };

/* The arrays hold the training rows, then the target rows. */
typedef struct pooled_samples {
    rt_row_set rows[SAMPLE_COUNT];
    rt_model_data data;
    double *labels, *ratios;
} pooled_samples;

static int64_t get_first_index(const pooled_samples *pool, int sample)
{
    return sample == TARGET ? pool->rows[TRAINING].row_count : 0;
}

[[nodiscard]] static rtree_status read_target_rows(rt_summary *summary, const rtree_data *target,
                                                   rt_row_set *rows)
{
    rtree_error *err = summary->err;
    if (target->x.cols != summary->data->x.cols || target->x.rows == 0)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "target has shape (%" PRId64 ", %" PRId64
                            "), but must have at least 1 row and %" PRId64 " features",
                            target->x.rows, target->x.cols, summary->data->x.cols);
    rtree_data view = *target;
    view.duplicates = RT_NO_DUPLICATES;
    RT_TRY(rt_data_inherit_schema(&view, &summary->data->schema, &summary->arena, err));
    RT_TRY(rt_data_check_features(&view, err));
    rt_sample sample;
    RT_TRY(rt_sample_create(&view, nullptr, &summary->arena, &sample, err));
    *rows =
        (rt_row_set){sample.active_row_count, sample.unit_rows, sample.unit_of_row, sample.weight};
    return RTREE_OK;
}

[[nodiscard]] static rtree_status
estimate_density_ratios(rt_summary *summary, const rtree_data *target, pooled_samples *pool)
{
    pool->rows[TRAINING] = summary->rows;
    int64_t row_count = summary->rows.row_count + pool->rows[TARGET].row_count;
    RT_TRY(rt_model_data_init(summary, row_count, 0, &pool->data));
    pool->labels = RT_NEW(&summary->arena, double, row_count);
    pool->ratios = RT_NEW(&summary->arena, double, row_count);
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    rt_model_data_append_rows(&pool->data, &summary->data->x, &summary->rows, 0);
    rt_model_data_append_rows(&pool->data, &target->x, &pool->rows[TARGET], summary->data->x.rows);
    for (int64_t i = 0; i < row_count; i++)
        pool->labels[i] = i >= summary->rows.row_count;
    RT_TRY(rt_estimate_odds(summary, &pool->data, pool->labels, pool->ratios));
    double prior_odds =
        rt_row_set_sum_weights(&pool->rows[TARGET]) / rt_row_set_sum_weights(&summary->rows);
    for (int64_t i = 0; i < row_count; i++)
        pool->ratios[i] /= prior_odds;
    return RTREE_OK;
}

static double compute_poor_share(const pooled_samples *pool, int sample)
{
    const rt_row_set *rows = &pool->rows[sample];
    const double *ratios = pool->ratios + get_first_index(pool, sample);
    double poor_weight = 0;
    for (int64_t i = 0; i < rows->row_count; i++)
        poor_weight += ratios[i] > POOR_RATIO ? rt_row_set_get_weight(rows, i) : 0;
    return poor_weight / rt_row_set_sum_weights(rows);
}

[[nodiscard]] static rtree_status check_shift(rt_summary *summary, const pooled_samples *pool)
{
    double target_share = compute_poor_share(pool, TARGET),
           training_share = compute_poor_share(pool, TRAINING);
    if (target_share <= MAX_POOR_SHARE)
        return RTREE_OK;
    rtree_error warning;
    rt_set_message(&warning,
                   "poor overlap: the density ratio exceeds %g in %.3g%% of the target and %.3g%% "
                   "of the training rows; restrict the target to features that occur in training",
                   POOR_RATIO, 100 * target_share, 100 * training_share);
    if (training_share < MIN_SUPPORT * target_share)
        return rt_set_error(summary->err, RTREE_INVALID_DATA, "%s", warning.message);
    rt_summary_add_warning(summary, "%s", warning.message);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status tabulate_shift(rt_summary *summary, const pooled_samples *pool,
                                                 rtree_table **out)
{
    static const char *const names[] = {"rows", "effective_rows", "min", "q05", "median", "q95",
                                        "max",  "share_high"};
    static constexpr double PROBABILITIES[] = {0, 0.05, 0.5, 0.95, 1};
    constexpr int COLUMN_COUNT = sizeof names / sizeof *names;
    RT_TRY(rt_table_create(SAMPLE_COUNT, COLUMN_COUNT, names, out, summary->err));
    for (int sample = 0; sample < SAMPLE_COUNT; sample++) {
        const rt_row_set *rows = &pool->rows[sample];
        const double *ratios = pool->ratios + get_first_index(pool, sample);
        double *values = (*out)->values + (int64_t)sample * COLUMN_COUNT;
        double sum = 0, sum_of_squares = 0;
        for (int64_t i = 0; i < rows->row_count; i++) {
            double weight = rt_row_set_get_weight(rows, i) * (sample == TRAINING ? ratios[i] : 1);
            sum += weight;
            sum_of_squares += weight * weight;
        }
        values[0] = (double)rows->row_count;
        values[1] = sum * sum / sum_of_squares;
        RT_TRY(rt_summary_compute_quantiles(summary, rows, ratios, PROBABILITIES, 5, values + 2));
        values[COLUMN_COUNT - 1] = compute_poor_share(pool, sample);
        RT_TRY(rt_table_set_row_name(*out, sample, summary->err, "%s",
                                     sample == TRAINING ? "training" : "target"));
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status tabulate_effect(rt_analysis *analysis, const pooled_samples *pool,
                                                  rtree_table **out)
{
    rt_summary *summary = &analysis->summary;
    const rt_row_set *rows = &pool->rows[TRAINING];
    double *scores = RT_NEW_ZERO(&summary->arena, double, pool->data.row_count);
    double *fitted = RT_NEW(&summary->arena, double, pool->data.row_count);
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < rows->row_count; i++)
        scores[i] = rt_analysis_compute_score(analysis, rows->row_indices[i], analysis->output);
    /* The forest's own predictions would not do: at new rows they include boosting rounds that its
     * out-of-bag estimates omit, and the residuals would not correct that difference. */
    RT_TRY(rt_estimate_reference_mean(summary, &pool->data, pool->labels, scores, fitted));
    for (int64_t i = 0; i < rows->row_count; i++)
        scores[i] -= fitted[i];
    rt_estimate correction =
        rt_summary_estimate_mean(summary, rows, pool->ratios, pool->ratios, scores);
    rt_estimate mean = rt_summary_estimate_mean(summary, &pool->rows[TARGET], nullptr, nullptr,
                                                fitted + rows->row_count);
    RT_TRY(rt_estimate_table_create(summary, 1, nullptr, 0, out));
    rt_estimate_table_set_row(summary, *out, 0, rt_add_independent_estimates(mean, correction));
    return rt_table_set_row_name(*out, 0, summary->err, "target");
}

[[nodiscard]] static rtree_status summarize_target(rt_analysis *analysis, const rtree_data *target,
                                                   rtree_table **effect, rtree_table **overlap)
{
    rt_summary *summary = &analysis->summary;
    if (analysis->population != RT_POPULATION_ALL)
        return rt_set_error(summary->err, RTREE_UNSUPPORTED,
                            "a target effect requires population \"all\", got \"%s\"",
                            rt_population_get_name(analysis->population));
    pooled_samples pool = {};
    RT_TRY(read_target_rows(summary, target, &pool.rows[TARGET]));
    if (effect)
        RT_TRY(rt_analysis_prepare_scores(analysis));
    RT_TRY(estimate_density_ratios(summary, target, &pool));
    if (overlap)
        RT_TRY(tabulate_shift(summary, &pool, overlap));
    if (!effect)
        return RTREE_OK;
    RT_TRY(check_shift(summary, &pool));
    return tabulate_effect(analysis, &pool, effect);
}

rtree_status rtree_forest_estimate_target_effect(const rtree_forest *forest, const rtree_data *data,
                                                 const rtree_data *target,
                                                 const rtree_options *options, rtree_table **effect,
                                                 rtree_table **overlap, rtree_error *err)
{
    RT_BEGIN_CALL();
    if (overlap)
        *overlap = nullptr;
    else
        RT_REQUIRE(effect);
    if (effect)
        *effect = nullptr;
    RT_REQUIRE(target);
    rt_analysis analysis;
    rtree_status status =
        rt_analysis_open(&analysis, forest, data, options, "a target effect", err);
    if (status == RTREE_OK)
        status = summarize_target(&analysis, target, effect, overlap);
    return rt_summary_close(&analysis.summary, status, effect, overlap);
}
