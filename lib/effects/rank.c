/* Rank-weighted average effects (Yadlowsky and others 2025), with half-sample standard errors. */
#include "base/parallel.h"
#include "base/sort.h"
#include "effects/analysis.h"
#include "effects/priorities.h"
#include "math/elementary.h"
#include "options/options.h"
#include "summary/half_samples.h"
#include "summary/variance.h"

/* Indices into the results of one rule. The TOC curve has one element for each fraction. */
enum rank_result : int { RESULT_AUTOC, RESULT_QINI, RESULT_CURVE };

static constexpr int MAX_RULES = 2;

typedef struct ranked_row {
    double weight, weighted_score;
    int32_t unit;        /* sampling unit, numbered from 0 within the summary's rows */
    bool ends_tie_group; /* the next row has a lower priority, or this is the last row */
} ranked_row;

typedef struct rank_context {
    int64_t row_count, unit_count, rule_count, fraction_count;
    const double *fractions;
    const int32_t *fraction_order; /* indices that sort `fractions` in ascending order */
    ranked_row *ranked;            /* rules x rows, highest priority first */
    uint64_t seed;
    uint8_t *in_sample; /* workers x sampling units: 1 or 0 */
    double *results;    /* (replicates + 1) x rules x results; the last is the full sample */
    int64_t replicate_count;
    double *quantiles; /* rules x data rows: the share of higher priority, with half of the ties */
    double *noise_scales; /* indexed like the summary's rows */
} rank_context;

/* Cumulative sums over the rows of higher priority. */
typedef struct prefix_sums {
    double weight, weighted_score;
    int64_t fraction_index; /* the next element of fraction_order to evaluate */
} prefix_sums;

/* Writes `curve` at the fractions that fall within one group of tied rows, which has total `weight`
 * and the centred mean score `mean`. */
static void evaluate_curve(const rank_context *ranking, prefix_sums *prefix, double weight,
                           double mean, double total_weight, double *curve)
{
    for (; prefix->fraction_index < ranking->fraction_count; prefix->fraction_index++) {
        int32_t k = ranking->fraction_order[prefix->fraction_index];
        double target_weight = ranking->fractions[k] * total_weight;
        if (target_weight > prefix->weight + weight || ranking->fractions[k] == 1)
            return;
        curve[k] =
            (prefix->weighted_score + (target_weight - prefix->weight) * mean) / target_weight;
    }
}

/* Computes the AUTOC, the Qini coefficient and the TOC curve of one rule on the units with
 * in_sample[unit] = 1. Rows of equal priority get their mean score, centred on the overall mean. */
static void evaluate_rule(const rank_context *ranking, const ranked_row *ranked,
                          const uint8_t *in_sample, double *results)
{
    double total_weight = 0, overall_mean = 0, autoc = 0, qini = 0;
    for (int64_t i = 0; i < ranking->row_count; i++) {
        total_weight += in_sample[ranked[i].unit] * ranked[i].weight;
        overall_mean += in_sample[ranked[i].unit] * ranked[i].weighted_score;
    }
    overall_mean /= total_weight;
    memset(results + RESULT_CURVE, 0, (size_t)ranking->fraction_count * sizeof *results);
    prefix_sums prefix = {};
    for (int64_t begin = 0, end = 0; begin < ranking->row_count; begin = end) {
        double weight = 0, weighted_score = 0;
        do {
            weight += in_sample[ranked[end].unit] * ranked[end].weight;
            weighted_score += in_sample[ranked[end].unit] * ranked[end].weighted_score;
        } while (!ranked[end++].ends_tie_group);
        if (weight == 0)
            continue;
        double mean = weighted_score / weight - overall_mean;
        evaluate_curve(ranking, &prefix, weight, mean, total_weight, results + RESULT_CURVE);
        for (int64_t i = begin; i < end; i++) {
            double row_weight = in_sample[ranked[i].unit] * ranked[i].weight;
            prefix.weight += row_weight;
            prefix.weighted_score += row_weight * mean;
            autoc += row_weight > 0 ? row_weight * prefix.weighted_score / prefix.weight : 0;
            qini += row_weight * prefix.weighted_score;
        }
    }
    results[RESULT_AUTOC] = autoc / total_weight;
    results[RESULT_QINI] = qini / total_weight / total_weight;
}

[[nodiscard]] static rtree_status run_replicate(void *context, int worker, int64_t index)
{
    const rank_context *ranking = context;
    uint8_t *in_sample = ranking->in_sample + worker * ranking->unit_count;
    rt_draw_half_sample(
        rt_random_create_stream(ranking->seed, "half-sample of a rank effect", index),
        ranking->unit_count, index == ranking->replicate_count, in_sample);
    for (int64_t rule = 0; rule < ranking->rule_count; rule++)
        evaluate_rule(ranking, ranking->ranked + rule * ranking->row_count, in_sample,
                      ranking->results + (index * ranking->rule_count + rule) *
                                             (RESULT_CURVE + ranking->fraction_count));
    return RTREE_OK;
}

/* Sorts the rows by descending priority into `ranked`; ties stay in row order. `unit` is indexed by
 * data row, and is -1 for an excluded row. */
[[nodiscard]] static rtree_status rank_rows(const rt_analysis *analysis,
                                            const rtree_matrix *priorities, int64_t rule,
                                            const int32_t *unit, rt_sort_item *items,
                                            ranked_row *ranked, double *quantiles)
{
    int64_t row_count = 0;
    for (int32_t row = 0; row < priorities->rows; row++) {
        if (unit[row] < 0)
            continue;
        double priority = rt_matrix_get(priorities, row, rule);
        if (isnan(priority))
            return rt_set_error(analysis->summary.err, RTREE_INVALID_DATA,
                                "priorities in row %d is NaN", row);
        items[row_count++] = (rt_sort_item){rt_get_sort_key(-priority), row};
    }
    rt_sort_items(items, items + row_count, row_count);
    for (int64_t i = 0; i < row_count; i++) {
        int32_t row = items[i].index;
        double weight = rt_get_weight(analysis->summary.rows.weights, row);
        ranked[i] = (ranked_row){
            weight, weight * rt_analysis_compute_score(analysis, row, analysis->output), unit[row],
            i + 1 == row_count || items[i + 1].key != items[i].key};
    }
    double total_weight = rt_row_set_sum_weights(&analysis->summary.rows), cumulative_weight = 0;
    for (int64_t begin = 0, end = 0; begin < row_count; begin = end) {
        double previous_weight = cumulative_weight;
        do
            cumulative_weight += ranked[end].weight;
        while (!ranked[end++].ends_tie_group);
        for (int64_t i = begin; i < end; i++)
            quantiles[items[i].index] = (previous_weight + cumulative_weight) / 2 / total_weight;
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status
create_ranking(rt_analysis *analysis, const rtree_matrix *priorities, rank_context *ranking)
{
    rt_summary *summary = &analysis->summary;
    *ranking = (rank_context){.row_count = summary->rows.row_count, .rule_count = priorities->cols};
    ranking->seed = summary->params.seed;
    ranking->replicate_count = summary->params.replicate_count;
    ranking->fractions = summary->params.fractions;
    ranking->fraction_count = summary->params.fraction_count;
    ranking->fraction_order =
        rt_argsort(ranking->fractions, 1, ranking->fraction_count, &summary->arena);
    ranking->ranked = RT_NEW(&summary->arena, ranked_row, ranking->rule_count * ranking->row_count);
    ranking->results = RT_NEW(&summary->arena, double,
                              (ranking->replicate_count + 1) * ranking->rule_count *
                                  (RESULT_CURVE + ranking->fraction_count));
    ranking->quantiles = RT_NEW(&summary->arena, double, ranking->rule_count * priorities->rows);
    ranking->noise_scales = RT_NEW(&summary->arena, double, ranking->row_count);
    int32_t *unit = RT_NEW(&summary->arena, int32_t, priorities->rows);
    rt_sort_item *items = RT_NEW(&summary->arena, rt_sort_item, 2 * ranking->row_count);
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    memset(unit, -1, (size_t)priorities->rows * sizeof *unit);
    for (int64_t i = 0; i < ranking->row_count; ranking->unit_count++)
        for (int64_t end = rt_row_set_find_unit_end(&summary->rows, i); i < end; i++)
            unit[summary->rows.row_indices[i]] = (int32_t)ranking->unit_count;
    for (int64_t rule = 0; rule < ranking->rule_count; rule++)
        RT_TRY(rank_rows(analysis, priorities, rule, unit, items,
                         ranking->ranked + rule * ranking->row_count,
                         ranking->quantiles + rule * priorities->rows));
    return RTREE_OK;
}

/* A `rule` of MAX_RULES selects rule 0 minus rule 1. */
/* Returns the multiplier, in one result, of the score of a row at `quantile`. */
static double compute_rank_weight(const rank_context *ranking, int64_t result_index,
                                  double quantile)
{
    if (result_index == RESULT_AUTOC)
        return -rt_log(quantile) - 1;
    if (result_index == RESULT_QINI)
        return 0.5 - quantile;
    double fraction = ranking->fractions[result_index - RESULT_CURVE];
    return (quantile <= fraction ? 1 / fraction : 0) - 1;
}

/* A `rule` of MAX_RULES selects rule 0 minus rule 1. */
static rt_estimate compute_estimate(const rt_analysis *analysis, const rank_context *ranking,
                                    int64_t rule, int64_t result_index)
{
    const rt_summary *summary = &analysis->summary;
    int64_t result_count = RESULT_CURVE + ranking->fraction_count, stride = summary->data->x.rows;
    const double *results = ranking->results + rule % MAX_RULES * result_count + result_index;
    rt_estimate estimate = rt_estimate_from_half_samples(
        results, rule == MAX_RULES ? results + result_count : nullptr,
        ranking->rule_count * result_count, ranking->replicate_count, ranking->unit_count);
    const double *quantiles = ranking->quantiles + rule % MAX_RULES * stride;
    for (int64_t i = 0; i < ranking->row_count; i++) {
        int64_t row = summary->rows.row_indices[i];
        double weight = compute_rank_weight(ranking, result_index, quantiles[row]);
        if (rule == MAX_RULES)
            weight -= compute_rank_weight(ranking, result_index, quantiles[stride + row]);
        ranking->noise_scales[i] =
            weight * rt_analysis_get_debiasing_weight(analysis, row, analysis->output);
    }
    estimate.degrees_of_freedom =
        rt_summary_compute_degrees_of_freedom(summary, &summary->rows, ranking->noise_scales);
    return estimate;
}

/* Tabulates `result_count` results of each rule, starting at index `first_result`. */
[[nodiscard]] static rtree_status tabulate_results(const rt_analysis *analysis,
                                                   const rank_context *ranking,
                                                   int64_t first_result, int64_t result_count,
                                                   rtree_table **out)
{
    static const char *const extra_names[] = {"rule", "fraction"};
    static const char *const suffixes[] = {" 0", " 1", " 0 - 1"};
    const rt_summary *summary = &analysis->summary;
    int64_t rule_count = ranking->rule_count == 1 ? 1 : MAX_RULES + 1;
    RT_TRY(rt_estimate_table_create(summary, rule_count * result_count, extra_names,
                                    first_result == RESULT_CURVE ? 2 : 1, out));
    for (int64_t row = 0; row < rule_count * result_count; row++) {
        int64_t rule = row / result_count, result_index = first_result + row % result_count;
        double *values = rt_estimate_table_set_row(
            summary, *out, row, compute_estimate(analysis, ranking, rule, result_index));
        values[RT_COLUMN_FIRST_EXTRA] = (double)rule;
        if (result_index >= RESULT_CURVE)
            values[RT_COLUMN_FIRST_EXTRA + 1] = ranking->fractions[result_index - RESULT_CURVE];
        else
            RT_TRY(rt_table_set_row_name(*out, row, summary->err, "%s%s",
                                         result_index == RESULT_QINI ? "qini" : "autoc",
                                         rule_count > 1 ? suffixes[rule] : ""));
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status compute_rank_effect(rt_analysis *analysis,
                                                      const rtree_matrix *priorities,
                                                      rtree_table **summary_table,
                                                      rtree_table **curve)
{
    rt_summary *summary = &analysis->summary;
    RT_TRY(rt_summary_check_matrix(summary, priorities, "priorities", MAX_RULES));
    if (analysis->population != RT_POPULATION_ALL)
        return rt_set_error(summary->err, RTREE_UNSUPPORTED,
                            "a rank-weighted effect requires population \"all\", got \"%s\"",
                            rt_population_get_name(analysis->population));
    RT_TRY(rt_analysis_prepare_scores(analysis));
    rank_context ranking;
    RT_TRY(create_ranking(analysis, priorities, &ranking));
    RT_TRY(rt_analysis_check_priorities(analysis, priorities, "priorities"));
    int64_t task_count = ranking.replicate_count + 1;
    int worker_count =
        rt_choose_worker_count(rt_get_execution(&summary->options), task_count,
                               8.0 * (double)(task_count * ranking.rule_count * ranking.row_count));
    ranking.in_sample = RT_NEW(&summary->arena, uint8_t, worker_count *ranking.unit_count);
    if (!ranking.in_sample)
        return rt_set_out_of_memory(summary->err);
    RT_TRY(rt_parallel_for(rt_get_execution(&summary->options), "resampling", worker_count,
                           task_count, run_replicate, &ranking, summary->err));
    if (ranking.unit_count < 2)
        rt_summary_warn_undefined_std_errors(summary);
    RT_TRY(tabulate_results(analysis, &ranking, RESULT_AUTOC, RESULT_CURVE, summary_table));
    return curve ? tabulate_results(analysis, &ranking, RESULT_CURVE, ranking.fraction_count, curve)
                 : RTREE_OK;
}

rtree_status rtree_forest_rank_effect(const rtree_forest *forest, const rtree_data *data,
                                      const rtree_matrix *priorities, const rtree_options *options,
                                      rtree_table **summary, rtree_table **curve, rtree_error *err)
{
    RT_BEGIN_CALL();
    if (curve)
        *curve = nullptr;
    RT_REQUIRE(summary);
    *summary = nullptr;
    rt_analysis analysis;
    rtree_status status =
        rt_analysis_open(&analysis, forest, data, options, "a rank-weighted effect", err);
    if (status == RTREE_OK)
        status = compute_rank_effect(&analysis, priorities, summary, curve);
    return rt_summary_close(&analysis.summary, status, summary, curve);
}
