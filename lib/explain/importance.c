/* Feature importance: split frequencies, and the increase in loss under permutation. */
#include <string.h>

#include "base/buffer.h"
#include "forest/init_tables.h"
#include "forest/leaf_estimates.h"
#include "math/elementary.h"
#include "math/random.h"
#include "summary/variance.h"

[[nodiscard]] static rtree_status set_feature_row_name(const rtree_forest *forest, int64_t feature,
                                                       rtree_table *table, int64_t row,
                                                       rtree_error *err)
{
    rtree_buffer name = {};
    rt_append_feature_name(&forest->schema, feature, &name);
    return rt_set_row_name_from_buffer(table, row, &name, err);
}

/* ---- Split frequencies ----------------------------------------------------------------------- */

typedef struct split_counts {
    int64_t depth_count;
    double *counts;          /* features x (1 + depth_count): the values of the table */
    double *weighted_counts; /* depth_count x features: the sum of the tree weights */
    struct pending_split {
        int32_t split, depth;
    } *stack;
} split_counts;

/* Returns 1 in a random forest. Boosted trees contribute unequally to the estimate, so their weight
 * is the variance of their leaf estimates for `output`. */
static double compute_tree_weight(const rtree_forest *forest, const rt_forest_tree *tree,
                                  int64_t output, double *estimates)
{
    if (forest->kind != RT_ENSEMBLE_BOOSTED)
        return 1;
    double mean = 0, sum_of_squares = 0;
    for (int64_t leaf = 0; leaf <= tree->structure.split_count; leaf++) {
        rt_get_leaf_estimates(forest, tree, leaf, false, estimates);
        double value = estimates[output], delta = value - mean;
        mean += delta / (double)(leaf + 1);
        sum_of_squares += delta * (value - mean);
    }
    return sum_of_squares / (tree->structure.split_count + 1);
}

static void count_splits(const split_counts *splits, const rt_tree_structure *structure,
                         int64_t feature_count, int64_t max_depth, double weight)
{
    splits->stack[0] = (struct pending_split){0, 0};
    for (int64_t stack_size = structure->split_count > 0; stack_size > 0;) {
        struct pending_split node = splits->stack[--stack_size];
        const rt_split *split = &structure->splits[node.split];
        splits->counts[split->feature * (1 + splits->depth_count) + 1 + node.depth]++;
        splits->weighted_counts[node.depth * feature_count + split->feature] += weight;
        for (int side = 0; side < 2 && node.depth + 1 < max_depth; side++)
            if (split->child[side] >= 0)
                splits->stack[stack_size++] =
                    (struct pending_split){split->child[side], node.depth + 1};
    }
}

/* Writes each feature's importance: its fraction of the splits at each depth, averaged with weights
 * (depth + 1)^-decay over the depths that have a split. */
static void compute_split_importance(const split_counts *splits, int64_t feature_count,
                                     double decay)
{
    double weight_sum = 0;
    for (int64_t depth = 0; depth < splits->depth_count; depth++) {
        const double *weighted_counts = splits->weighted_counts + depth * feature_count;
        double total = 0, weight = rt_pow((double)depth + 1, -decay);
        for (int64_t feature = 0; feature < feature_count; feature++)
            total += weighted_counts[feature];
        for (int64_t feature = 0; total > 0 && feature < feature_count; feature++)
            splits->counts[feature * (1 + splits->depth_count)] +=
                weight * weighted_counts[feature] / total;
        weight_sum += total > 0 ? weight : 0;
    }
    for (int64_t feature = 0; weight_sum > 0 && feature < feature_count; feature++)
        splits->counts[feature * (1 + splits->depth_count)] /= weight_sum;
}

[[nodiscard]] static rtree_status tabulate_splits(rt_summary *summary, rtree_table **out)
{
    const rtree_forest *forest = summary->forest;
    int64_t feature_count = forest->schema.feature_count, output = 0;
    RT_TRY(rt_summary_get_output(summary, forest->score.output_count, &output));
    split_counts splits = {.depth_count = summary->params.importance_depth};
    const char **names = RT_NEW(&summary->arena, const char *, 1 + splits.depth_count);
    splits.weighted_counts =
        RT_NEW_ZERO(&summary->arena, double, splits.depth_count *feature_count);
    splits.stack = RT_NEW(&summary->arena, struct pending_split, splits.depth_count + 1);
    double *estimates =
        RT_NEW(&summary->arena, double, forest->score.output_count + forest->leaf_width);
    for (int64_t depth = 0; names && depth < splits.depth_count; depth++) {
        char name[32];
        (void)snprintf(name, sizeof name, "depth_%" PRId64, depth);
        names[1 + depth] = rt_alloc_string(&summary->arena, name);
    }
    if (!names || summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    names[0] = "importance";
    RT_TRY(rt_table_create(feature_count, 1 + splits.depth_count, names, out, summary->err));
    splits.counts = memset((*out)->values, 0,
                           (size_t)(feature_count * (1 + splits.depth_count)) * sizeof(double));
    for (int64_t tree = 0; tree < rt_forest_count_estimators(forest) * forest->trees_per_estimator;
         tree++) {
        /* A step function of the init model counts as one split, whatever its step count. */
        bool is_step_function =
            forest->kind == RT_ENSEMBLE_BOOSTED &&
            tree % forest->trees_per_estimator >= forest->boosting.round_count &&
            rt_is_step_function(&forest->trees[tree].structure);
        count_splits(&splits, &forest->trees[tree].structure, feature_count,
                     is_step_function ? 1 : splits.depth_count,
                     compute_tree_weight(forest, &forest->trees[tree], output, estimates));
    }
    compute_split_importance(&splits, feature_count, summary->params.importance_decay);
    for (int64_t feature = 0; feature < feature_count; feature++)
        RT_TRY(set_feature_row_name(forest, feature, *out, feature, summary->err));
    return RTREE_OK;
}

rtree_status rtree_forest_split_frequencies(const rtree_forest *forest,
                                            const rtree_options *options, rtree_table **out,
                                            rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(forest);
    rt_summary summary = {
        .forest = forest, .options = rt_options_overlay(forest->options, options), .err = err};
    summary.params = rt_parse_summary_params(&summary.options, options);
    return rt_summary_close(&summary, tabulate_splits(&summary, out), out, nullptr);
}

/* ---- Permutation importance ------------------------------------------------------------------ */

typedef struct permutation_context {
    rt_score score; /* holds the training rows, to evaluate the loss */
    double *x, *estimates, *scratch;
    double *baseline_loss,
        *loss_increase; /* by data row; the increase is a mean over permutations */
    double *influence;
} permutation_context;

/* Adds `factor` times (out-of-bag loss at context->x - baseline_loss) to sums[row]. Adds NaN for a
 * row without an estimate. */
[[nodiscard]] static rtree_status
add_losses(rt_summary *summary, const permutation_context *context, double factor, double *sums)
{
    int64_t output_count = context->score.output_count;
    rtree_matrix x = rt_matrix_wrap(context->x, summary->data->x.rows, summary->data->x.cols);
    rt_prediction_buffers results = {.estimates = context->estimates,
                                     .capacity = x.rows * output_count};
    RT_TRY(rt_forest_predict(summary->forest, &x, &summary->sample, &summary->options, results,
                             summary->err));
    for (int64_t i = 0; i < summary->rows.row_count; i++) {
        int64_t row = summary->rows.row_indices[i];
        const double *theta = context->estimates + row * output_count;
        double loss = isnan(theta[0]) ? NAN
                                      : context->score.type->compute_loss(&context->score, row,
                                                                          theta, context->scratch);
        sums[row] += factor * (loss - context->baseline_loss[row]);
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status init_permutation_context(rt_summary *summary,
                                                           permutation_context *context)
{
    const rtree_forest *forest = summary->forest;
    if (!forest->score.type->compute_loss)
        return rt_set_error(summary->err, RTREE_UNSUPPORTED,
                            "the %s score has no loss, which permutation importance requires",
                            forest->score.type->name);
    rtree_data view = *summary->data;
    view.fitted_score = &forest->score;
    for (int i = 0; i < RT_NUISANCE_ROLE_COUNT; i++)
        view.roles[rt_nuisance_roles[i]] = forest->nuisances[i];
    rt_option_set_string(&summary->options, RT_KEY_SCORE, forest->score.type->name);
    RT_TRY(rt_score_create(&view, &summary->sample, &summary->options, &summary->arena,
                           &context->score, summary->err));
    int64_t row_count = view.x.rows;
    RT_TRY(rt_check_dense_copy(&view.x, row_count, "permutation importance", summary->err));
    context->x = RT_NEW(&summary->arena, double, row_count *view.x.cols);
    context->estimates = RT_NEW(&summary->arena, double, row_count * context->score.output_count);
    context->scratch =
        RT_NEW(&summary->arena, double, rt_score_get_scratch_size(&context->score, 1, 0));
    context->baseline_loss = RT_NEW_ZERO(&summary->arena, double, row_count);
    context->loss_increase = RT_NEW(&summary->arena, double, row_count);
    context->influence = RT_NEW(&summary->arena, double, row_count);
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    rt_matrix_copy_rows(&view.x, 0, row_count, context->x);
    RT_TRY(add_losses(summary, context, 1, context->baseline_loss));
    return rt_summary_filter_finite(summary, context->baseline_loss, 1, &summary->rows);
}

/* Writes the importance of `feature` and its standard error to `result`, and restores
 * context->x. */
[[nodiscard]] static rtree_status permute_feature(rt_summary *summary,
                                                  const permutation_context *context,
                                                  int64_t feature, double *result)
{
    rt_row_set rows = summary->rows;
    int64_t feature_count = summary->data->x.cols,
            permutation_count = summary->params.permutation_count;
    rt_random random = rt_random_create_stream(summary->params.seed, "permutation", feature);
    double *values = context->x + feature;
    memset(context->loss_increase, 0,
           (size_t)summary->data->x.rows * sizeof *context->loss_increase);
    for (int64_t permutation = 0; permutation < permutation_count; permutation++) {
        for (int32_t i = 1; i < rows.row_count; i++) {
            double *first = &values[rows.row_indices[i] * feature_count];
            double *second =
                       &values[rows.row_indices[rt_random_below(&random, i + 1)] * feature_count],
                   temporary = *first;
            *first = *second;
            *second = temporary;
        }
        RT_TRY(add_losses(summary, context, 1 / (double)permutation_count, context->loss_increase));
    }
    for (int64_t i = 0; i < rows.row_count; i++)
        values[rows.row_indices[i] * feature_count] =
            rt_matrix_get(&summary->data->x, rows.row_indices[i], feature);
    RT_TRY(rt_summary_filter_finite(summary, context->loss_increase, 1, &rows));
    for (int64_t i = 0; i < rows.row_count; i++)
        context->influence[i] = context->loss_increase[rows.row_indices[i]];
    rt_estimate mean =
        rt_summary_estimate_mean(summary, &rows, nullptr, nullptr, context->influence);
    result[0] = mean.value;
    result[1] = mean.std_error;
    return RTREE_OK;
}

/* Returns a flag for each feature that a split or the local linear correction uses, or nullptr if
 * allocation fails. */
static bool *find_used_features(const rtree_forest *forest, rt_arena *arena)
{
    bool *is_used = RT_NEW_ZERO(arena, bool, forest->schema.feature_count);
    for (int64_t tree = 0;
         is_used && tree < rt_forest_count_estimators(forest) * forest->trees_per_estimator; tree++)
        for (int64_t s = 0; s < forest->trees[tree].structure.split_count; s++)
            is_used[forest->trees[tree].structure.splits[s].feature] = true;
    for (int64_t t = 0; is_used && t < forest->linear.feature_count; t++)
        is_used[forest->linear.feature_indices[t]] = true;
    return is_used;
}

[[nodiscard]] static rtree_status tabulate_permutation_importance(rt_summary *summary,
                                                                  rtree_table **out)
{
    static const char *const names[] = {"importance", "std_error"};
    int32_t *feature_indices = nullptr;
    int64_t selected_count = 0;
    permutation_context context;
    RT_TRY(rt_summary_select_features(summary, summary->data->x.cols, &feature_indices,
                                      &selected_count));
    RT_TRY(init_permutation_context(summary, &context));
    const bool *is_used = find_used_features(summary->forest, &summary->arena);
    if (!is_used)
        return rt_set_out_of_memory(summary->err);
    RT_TRY(rt_table_create(selected_count, 2, names, out, summary->err));
    for (int64_t i = 0; i < selected_count; i++) {
        double *result = (*out)->values + 2 * i;
        result[0] = result[1] = 0;
        if (is_used[feature_indices[i]])
            RT_TRY(permute_feature(summary, &context, feature_indices[i], result));
        RT_TRY(set_feature_row_name(summary->forest, feature_indices[i], *out, i, summary->err));
    }
    return RTREE_OK;
}

rtree_status rtree_forest_permutation_importance(const rtree_forest *forest, const rtree_data *data,
                                                 const rtree_options *options, rtree_table **out,
                                                 rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(forest);
    rt_summary summary;
    rtree_status status = rt_summary_open(&summary, forest, data, RT_TRAINING_DATA, options, err);
    if (status == RTREE_OK)
        status = tabulate_permutation_importance(&summary, out);
    return rt_summary_close(&summary, status, out, nullptr);
}
