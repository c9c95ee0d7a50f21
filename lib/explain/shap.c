/* TreeSHAP for a forest: the sum of its trees' Shapley values. */
#include <string.h>

#include "base/parallel.h"
#include "explain/shap_background.h"
#include "explain/shap_link.h"
#include "explain/shap_tree.h"
#include "forest/forest.h"
#include "options/options.h"
#include "score/objective.h"
#include "score/scores.h"
#include "summary/summary.h"

/* The work between two progress reports, in splits times rows: a few hundredths of a second. */
static constexpr double BATCH_WORK = 1e7;

struct shap_worker {
    rt_explainer explainer;
    /* Only without a compiled predictor: by background row, and by leaf. */
    int32_t *leaves;
    double *cover;
};

/* The rows are divided into one chunk for each worker. Each chunk visits the trees in order, so the
 * result is independent of the thread count. */
typedef struct shap_context {
    const rtree_forest *forest;
    rt_row_set background;
    rt_shap_background statistics;       /* with a compiled predictor */
    rt_feature_view background_features; /* without one */
    const double *x;
    int64_t row_count, chunk_count, tree_count, first_tree, end_tree;
    double *shap_sums; /* rows x values per leaf x (features + 1) */
    double *means;     /* by leaf value: its background mean, summed over the trees */
    struct shap_worker *workers;
} shap_context;

/* A compiled predictor's initial model is not among these trees: see explain_init_model. */
static const rt_forest_tree *get_tree(const shap_context *shap, int64_t index)
{
    const rtree_forest *forest = shap->forest;
    return forest->predictor ? forest->predictor->round_sources[index] : &forest->trees[index];
}

static const double *get_leaf_cover(const shap_context *shap, int64_t tree_index,
                                    const struct shap_worker *worker)
{
    if (shap->forest->predictor)
        return rt_get_tree_covers(&shap->statistics, &shap->forest->predictor->rounds, tree_index);
    const rt_tree_structure *structure = &get_tree(shap, tree_index)->structure;
    const rt_row_set *rows = &shap->background;
    memset(worker->cover, 0, ((size_t)structure->split_count + 1) * sizeof *worker->cover);
    rt_tree_find_leaves(structure, &shap->background_features, rows->row_indices, rows->row_count,
                        worker->leaves);
    for (int64_t i = 0; i < rows->row_count; i++)
        worker->cover[worker->leaves[i]] += rt_row_set_get_weight(rows, i);
    return worker->cover;
}

static void add_background_means(const shap_context *shap, const rt_forest_tree *tree,
                                 const double *cover)
{
    int64_t leaf_value_count = shap->forest->leaf_width;
    for (int64_t m = 0; m < leaf_value_count; m++) {
        double sum = 0, total = 0;
        for (int64_t leaf = 0; leaf <= tree->structure.split_count; leaf++) {
            sum += cover[leaf] * tree->values[leaf * leaf_value_count + m];
            total += cover[leaf];
        }
        shap->means[m] += sum / total;
    }
}

[[nodiscard]] static rtree_status explain_chunk(void *context, int worker_index, int64_t chunk)
{
    const shap_context *shap = context;
    struct shap_worker *worker = &shap->workers[worker_index];
    int64_t feature_count = shap->forest->schema.feature_count, width = shap->forest->leaf_width;
    int64_t first_row = chunk * shap->row_count / shap->chunk_count;
    rt_shap_batch batch = {
        .x = shap->x + first_row * feature_count,
        .row_count = (chunk + 1) * shap->row_count / shap->chunk_count - first_row,
        .feature_count = feature_count,
        .output_count = width,
        .shap_values = shap->shap_sums + first_row * width * (feature_count + 1),
    };
    for (int64_t tree_index = shap->first_tree; tree_index < shap->end_tree; tree_index++) {
        const rt_forest_tree *tree = get_tree(shap, tree_index);
        const double *cover = get_leaf_cover(shap, tree_index, worker);
        if (chunk == 0)
            add_background_means(shap, tree, cover);
        if (tree->structure.split_count == 0)
            continue;
        if (!rt_explainer_prepare(&worker->explainer, &tree->structure, cover))
            return RTREE_OUT_OF_MEMORY;
        batch.leaf_values = tree->values;
        rt_explainer_add_shap_values(&worker->explainer, batch);
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status explain_batches(rt_summary *summary, shap_context *shap)
{
    int64_t tree_count = shap->tree_count;
    int64_t traversed_row_count = shap->forest->predictor ? 0 : shap->background.row_count;
    rtree_options options_without_progress = summary->options;
    options_without_progress.callbacks[RT_CALLBACK_PROGRESS] = (rt_callback){};
    for (; shap->first_tree < tree_count; shap->first_tree = shap->end_tree) {
        for (double work = 0; work < BATCH_WORK && shap->end_tree < tree_count; shap->end_tree++)
            work +=
                (double)(get_tree(shap, shap->end_tree)->structure.split_count * shap->row_count +
                         traversed_row_count);
        RT_TRY(rt_parallel_for(rt_get_execution(&options_without_progress), "explaining",
                               (int)shap->chunk_count, shap->chunk_count, explain_chunk, shap,
                               summary->err));
        RT_TRY(rt_report_progress(rt_get_execution(&summary->options), "explaining", shap->end_tree,
                                  tree_count, summary->err));
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status explain_trees(rt_summary *summary, shap_context *shap)
{
    int64_t max_split_count = 0, split_count = 0;
    for (int64_t tree = 0; tree < shap->tree_count; tree++) {
        max_split_count = rt_max(max_split_count, get_tree(shap, tree)->structure.split_count);
        split_count += get_tree(shap, tree)->structure.split_count;
    }
    shap->chunk_count = rt_choose_worker_count(rt_get_execution(&summary->options), shap->row_count,
                                               4.0 * (double)split_count * (double)shap->row_count);
    shap->workers = RT_NEW_ZERO(&summary->arena, struct shap_worker, shap->chunk_count);
    for (int64_t i = 0; shap->workers && !shap->forest->predictor && i < shap->chunk_count; i++) {
        shap->workers[i].leaves = RT_NEW(&summary->arena, int32_t, shap->background.row_count);
        shap->workers[i].cover = RT_NEW(&summary->arena, double, max_split_count + 1);
    }
    if (!shap->workers || summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    rtree_status status = explain_batches(summary, shap);
    for (int64_t i = 0; i < shap->chunk_count; i++)
        rt_arena_free(&shap->workers[i].explainer.arena);
    return status;
}

/* The SHAP value of a function of one feature is its difference from its background mean. */
static void explain_init_model(const shap_context *shap)
{
    const rt_init_tables *tables = &shap->forest->predictor->init_model;
    int64_t feature_count = shap->forest->schema.feature_count, width = tables->width;
    for (int64_t i = 0; i < tables->feature_count; i++) {
        rt_feature_totals function = tables->features[i];
        const double *means = shap->statistics.init_means + i * width;
        for (int64_t k = 0; k < width; k++)
            shap->means[k] += means[k];
        for (int64_t row = 0; row < shap->row_count; row++) {
            int64_t bin = rt_find_entry_bin(&tables->dictionary.features[function.feature],
                                            shap->x[row * feature_count + function.feature]);
            for (int64_t k = 0; k < width; k++)
                shap->shap_sums[(row * width + k) * (feature_count + 1) + function.feature] +=
                    function.totals[bin * width + k] - means[k];
        }
    }
}

[[nodiscard]] static rtree_status explain_forest(rt_summary *summary, shap_context *shap)
{
    const rtree_forest *forest = shap->forest;
    if (forest->predictor) {
        shap->tree_count = forest->predictor->rounds.tree_count;
        RT_TRY(rt_compute_shap_background(summary, &shap->statistics));
        explain_init_model(shap);
        return explain_trees(summary, shap);
    }
    const rtree_matrix *x = &summary->data->x;
    RT_TRY(rt_check_dense_copy(x, x->rows, "the background of SHAP", summary->err));
    const double *packed = rt_matrix_pack(x, &summary->arena);
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    rt_feature_view view = rt_feature_view_wrap_packed(packed, x->rows, x->cols, true);
    shap->background_features = rt_feature_view_gather_rows(&view, 0, x->rows, nullptr);
    shap->tree_count = rt_forest_count_estimators(forest) * forest->trees_per_estimator;
    return explain_trees(summary, shap);
}

/* If a boosted ensemble clamps its estimate to the outcome's range, scales the SHAP values in
 * `row_values` so that they add up to the clamped estimate. */
static void rescale_to_bounds(const rtree_forest *forest, int64_t output, double *row_values)
{
    int64_t feature_count = forest->schema.feature_count;
    double sum = 0;
    for (int64_t j = 0; j < feature_count; j++)
        sum += row_values[j];
    double clamped = rt_forest_clamp_estimate(forest, output, row_values[feature_count] + sum);
    if (clamped == row_values[feature_count] + sum || sum == 0)
        return;
    for (int64_t j = 0; j < feature_count; j++)
        row_values[j] *= (clamped - row_values[feature_count]) / sum;
}

/* Converts the sums over trees to SHAP `values` of the prediction. A random forest with sample
 * weights predicts a ratio N / D of such sums; with baseline b, its values are those of N - b D,
 * divided by the row's D. */
static void normalize_shap_values(const shap_context *shap, double *values)
{
    const rtree_forest *forest = shap->forest;
    int64_t feature_count = forest->schema.feature_count, stride = feature_count + 1,
            output_count = forest->leaf_width - forest->has_leaf_weights;
    double mean_weight = forest->has_leaf_weights ? shap->means[output_count]
                                                  : (double)rt_forest_count_estimators(forest);
    const double *base_score = forest->kind == RT_ENSEMBLE_BOOSTED    ? forest->base_score
                               : forest->score.type == &rt_mean_score ? forest->score.constants
                                                                      : nullptr;
    for (int64_t row = 0; row < shap->row_count; row++) {
        const double *shap_sums = shap->shap_sums + row * forest->leaf_width * stride;
        const double *weight_shap = shap_sums + output_count * stride;
        double weight = mean_weight;
        for (int64_t j = 0; forest->has_leaf_weights && j < feature_count; j++)
            weight += weight_shap[j];
        for (int64_t k = 0; k < output_count; k++, values += stride) {
            double baseline = shap->means[k] / mean_weight;
            for (int64_t j = 0; j < feature_count; j++)
                values[j] = (shap_sums[k * stride + j] -
                             (forest->has_leaf_weights ? baseline * weight_shap[j] : 0)) /
                            weight;
            values[feature_count] = baseline + (base_score ? base_score[k] : 0);
            if (forest->kind == RT_ENSEMBLE_BOOSTED)
                rescale_to_bounds(forest, k, values);
        }
    }
}

[[nodiscard]] static rtree_status check_additive(const rtree_forest *forest, rtree_error *err)
{
    const rt_score_type *type = forest->score.type;
    if (forest->kind == RT_ENSEMBLE_BOOSTED ||
        (forest->leaf_width > 0 && (type == &rt_mean_score || type == &rt_probability_score)))
        return RTREE_OK;
    return rt_set_error(
        err, RTREE_UNSUPPORTED,
        "TreeSHAP requires a forest that averages leaf values, which this %s forest does not; fit "
        "a mean forest to its predictions or scores, and explain that",
        type->name);
}

[[nodiscard]] static rtree_status compute_shap_values(rt_summary *summary, const rtree_matrix *x,
                                                      double *values, int64_t capacity)
{
    const rtree_forest *forest = summary->forest;
    rtree_error *err = summary->err;
    int64_t feature_count = forest->schema.feature_count;
    RT_TRY(check_additive(forest, err));
    RT_TRY(rt_matrix_check_query(x, feature_count, err));
    RT_TRY(rt_matrix_check_query(&summary->data->x, feature_count, err));
    RT_TRY(rt_check_capacity(x->rows, forest->score.output_count * (feature_count + 1), capacity,
                             err));
    if (x->rows == 0)
        return RTREE_OK;
    RT_REQUIRE(values);
    int64_t value_count = x->rows * forest->leaf_width * (feature_count + 1);
    shap_context shap = {.forest = forest, .background = summary->rows, .row_count = x->rows};
    shap.x = rt_matrix_pack(x, &summary->arena);
    bool has_link = forest->sampling.is_paired && forest->score.type->objective->apply_inverse_link;
    shap.shap_sums = forest->has_leaf_weights || has_link
                         ? RT_NEW(&summary->arena, double, value_count)
                         : values;
    shap.means = RT_NEW_ZERO(&summary->arena, double, forest->leaf_width);
    if (summary->arena.failed)
        return rt_set_out_of_memory(err);
    memset(shap.shap_sums, 0, (size_t)value_count * sizeof *shap.shap_sums);
    RT_TRY(explain_forest(summary, &shap));
    normalize_shap_values(&shap, has_link ? shap.shap_sums : values);
    if (has_link)
        rt_apply_inverse_link_to_shap_values(forest, shap.shap_sums, x->rows, &summary->arena,
                                             values);
    return summary->arena.failed ? rt_set_out_of_memory(err) : RTREE_OK;
}

rtree_status rtree_forest_shap(const rtree_forest *forest, const rtree_data *background,
                               const rtree_matrix *x, const rtree_options *options, double *values,
                               int64_t capacity, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(forest);
    RT_REQUIRE(background);
    rt_summary summary;
    rtree_status status = rt_summary_open(&summary, forest, background, RT_ANY_DATA, options, err);
    if (status == RTREE_OK)
        status = compute_shap_values(&summary, x, values, capacity);
    return rt_summary_close(&summary, status, nullptr, nullptr);
}
