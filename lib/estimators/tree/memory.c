/* Estimates the peak memory of a single-tree fit: the arrays that persist throughout, plus the
 * largest phase. The constants are each phase's bytes per row or per leaf. */
#include "estimators/forest/memory.h"
#include "base/parallel.h"
#include "base/sort.h"
#include "estimators/tree/optimal.h"
#include "estimators/tree/tree.h"
#include "math/elementary.h"
#include "score/shape.h"

typedef struct fit_dimensions {
    const rtree_data *data;
    const rt_single_tree_params *params;
    rt_score_dimensions shape;
    double row_count, feature_count;
} fit_dimensions;

static double estimate_scratch_bytes(const fit_dimensions *fit, double row_count)
{
    return 8 * (double)rt_score_get_scratch_size(&fit->shape.score, (int64_t)row_count, 0);
}

static double estimate_persistent_bytes(const fit_dimensions *fit, bool with_ranks)
{
    const rt_score *score = &fit->shape.score;
    bool has_weights = fit->data->roles[RT_ROLE_WEIGHT].values || score->weight;
    double per_row =
        16 + 8.0 * has_weights + 8 * (double)score->column_count + (score->sorted_rows ? 4 : 0);
    per_row +=
        fit->feature_count * (8.0 * with_ranks + 8.0 * !rt_matrix_get_packed_values(&fit->data->x));
    per_row += 8.0 * score->type->centred_role_count +
               8.0 * rt_is_single_tree_honest(score->type, fit->params);
    return 8192 + fit->row_count * per_row;
}

static double estimate_node_bytes(const fit_dimensions *fit, double leaf_count)
{
    return 2 * leaf_count *
           (24 + (rt_is_mean_score(fit->shape.score.type) ? 24 : 16) *
                     (double)fit->shape.score.output_count);
}

static double estimate_traversal_bytes(double row_count, double leaf_count)
{
    return 17 * row_count + 24 * leaf_count;
}

static double estimate_solver_bytes(const fit_dimensions *fit, double row_count, double leaf_count)
{
    const rt_score *score = &fit->shape.score;
    double bytes = 4 * row_count + 96 * leaf_count + estimate_node_bytes(fit, leaf_count);
    if (!rt_is_mean_score(score->type) || score->weight || fit->shape.is_clustered)
        bytes += 8 * row_count * (1 + (double)score->output_count) +
                 estimate_scratch_bytes(fit, row_count) +
                 estimate_traversal_bytes(row_count, leaf_count);
    return bytes;
}

/* Returns the number of distinct values of `feature` if it is at most MAX_DISTINCT, and otherwise
 * the row count. */
static double count_distinct_values(const rtree_data *data, int64_t feature)
{
    constexpr int MAX_DISTINCT = 64;
    uint64_t seen[MAX_DISTINCT];
    int count = 0;
    for (int64_t row = 0; row < data->x.rows; row++) {
        uint64_t key = rt_get_sort_key(rt_matrix_get(&data->x, row, feature));
        int index = 0;
        while (index < count && seen[index] != key)
            index++;
        if (index == MAX_DISTINCT)
            return (double)data->x.rows;
        seen[index] = key;
        count += index == count;
    }
    return count;
}

/* Estimates the leaf count before pruning. A leaf has about 1.3 * min_leaf rows, per arm if the
 * score has arms. */
static double estimate_leaf_count(const fit_dimensions *fit, double row_count)
{
    rt_tree_params tree_params = rt_get_single_tree_limits(fit->params, fit->data->x.cols);
    int arm_count = fit->shape.score.arm_count;
    double leaf_size =
        fmax(1.3 * (double)tree_params.min_leaf - 0.3, (double)tree_params.min_split / 2.5);
    double leaf_count = row_count / leaf_size / (arm_count > 0 ? 1.3 * arm_count : 1),
           pattern_count = 1;
    for (int64_t j = 0; j < fit->data->x.cols && pattern_count < leaf_count; j++)
        pattern_count *= count_distinct_values(fit->data, j);
    if (tree_params.max_leaves > 0)
        leaf_count = fmin(leaf_count, (double)tree_params.max_leaves);
    if (tree_params.max_depth > 0 && tree_params.max_depth < 32)
        leaf_count = fmin(leaf_count, rt_pow(2, (double)tree_params.max_depth));
    return fmin(leaf_count, pattern_count) + 1;
}

static double estimate_builder_bytes(const fit_dimensions *fit, double row_count)
{
    const rt_score *score = &fit->shape.score;
    double numeric_count = 0, max_level_count = 0, gradient_count = (double)score->gradient_count;
    for (int64_t j = 0; j < fit->data->schema.feature_count; j++) {
        numeric_count += fit->data->schema.features[j].level_count == 0;
        max_level_count =
            fmax(max_level_count, fmin(fit->data->schema.features[j].level_count, fit->row_count));
    }
    double per_row = 26 + 16 * (gradient_count + (score->weight || score->has_hessian)) +
                     4 * numeric_count + 96 / (double)fit->params->min_leaf;
    if (max_level_count > 0)
        per_row += 12 + 4 * fmin(max_level_count, rt_log2(row_count + 16) + 1);
    return 8192 + 4 * fit->row_count + per_row * row_count +
           estimate_scratch_bytes(fit, row_count) + max_level_count * (68 + 8 * gradient_count);
}

static double estimate_greedy_bytes(const fit_dimensions *fit, double row_count)
{
    rt_pruning_method method = fit->params->pruning_method;
    bool has_holdout = method == RT_PRUNING_HOLDOUT_SISE;
    double holdout_bytes = has_holdout ? 8 * row_count : 0,
           training_count = has_holdout ? row_count / 2 : row_count;
    double leaf_count = estimate_leaf_count(fit, training_count),
           tree_bytes = 4 * training_count + 72 * leaf_count;
    double growth_bytes =
        estimate_builder_bytes(fit, training_count) + tree_bytes + 4 * fit->row_count;
    if (method == RT_PRUNING_CV_MIN || method == RT_PRUNING_CV_1SE)
        return tree_bytes + estimate_node_bytes(fit, leaf_count) + 150 * leaf_count +
               8 * row_count + 0.9 * growth_bytes;
    if (method == RT_PRUNING_NONE)
        return fmax(growth_bytes, estimate_solver_bytes(fit, row_count, leaf_count));
    double pruning_bytes = 60 * leaf_count + estimate_traversal_bytes(training_count, leaf_count) +
                           estimate_scratch_bytes(fit, training_count) +
                           training_count * (1 + 8 * (double)fit->shape.score.gradient_count);
    if (method != RT_PRUNING_ADJUSTED_SISE)
        pruning_bytes = estimate_solver_bytes(fit, training_count, leaf_count);
    return holdout_bytes + fmax(growth_bytes, tree_bytes + pruning_bytes);
}

static double estimate_optimal_bytes(const fit_dimensions *fit, double row_count)
{
    double term_count = fit->feature_count + 1;
    double bin_count = rt_pow((double)rt_count_pilot_bins((int64_t)row_count, fit->data->x.cols),
                              fit->feature_count);
    double leaf_count = row_count / (double)fit->params->min_leaf;
    return row_count * (60 + 16 * fit->feature_count) + leaf_count * (8 + 32 * fit->feature_count) +
           bin_count * (56 + 4 * term_count * (term_count + 5));
}

static double estimate_peak_bytes(const fit_dimensions *fit, int64_t given_leaf_count)
{
    double active_count = (double)fit->shape.active_row_count,
           leaf_count = (double)given_leaf_count;
    if (given_leaf_count > 0)
        return estimate_persistent_bytes(fit, false) + 48 * leaf_count +
               estimate_solver_bytes(fit, active_count, leaf_count);
    bool honest = rt_is_single_tree_honest(fit->shape.score.type, fit->params);
    double fraction = honest ? fit->params->honesty_fraction : 1;
    double splitting_count = ceil(fraction * active_count),
           estimation_count = honest ? active_count - splitting_count : active_count;
    if (fit->params->partition_method == RT_PARTITION_OPTIMAL)
        return estimate_persistent_bytes(fit, false) + estimate_optimal_bytes(fit, splitting_count);
    double value_count = fit->row_count * fit->feature_count;
    double sort_bytes =
        12 * (value_count + fit->row_count) +
        32 * fit->row_count *
            rt_choose_worker_count(fit->params->execution, fit->data->x.cols, 20 * value_count);
    return fmax(sort_bytes, estimate_persistent_bytes(fit, true) +
                                fmax(estimate_greedy_bytes(fit, splitting_count),
                                     estimate_solver_bytes(fit, estimation_count, 1)));
}

[[nodiscard]] static rtree_status estimate_fit_memory(const rtree_data *data,
                                                      const rt_single_tree_params *params,
                                                      int64_t leaf_count, int64_t *bytes,
                                                      rtree_error *err)
{
    rt_arena arena = {};
    fit_dimensions fit = {.data = data,
                          .params = params,
                          .row_count = (double)data->x.rows,
                          .feature_count = (double)data->x.cols};
    rtree_status status =
        rt_score_compute_dimensions(data, params->options, &arena, &fit.shape, err);
    double peak = status == RTREE_OK ? estimate_peak_bytes(&fit, leaf_count) : 0;
    rt_arena_free(&arena);
    RT_TRY(status);
    double nuisance_bytes = 0;
    RT_TRY(rt_estimate_nuisance_memory(data, params->options, fit.shape.score.type, &nuisance_bytes,
                                       err));
    /* The tree's sample and features are allocated before the nuisance models are fitted. */
    bool has_ranks = leaf_count == 0 && params->partition_method != RT_PARTITION_OPTIMAL;
    double bytes_per_value = 8.0 * has_ranks + 8.0 * !rt_matrix_get_packed_values(&data->x);
    nuisance_bytes += fit.row_count * (12 + bytes_per_value * fit.feature_count);
    *bytes = (int64_t)fmin(fmax(peak, nuisance_bytes), 0x1p62);
    return RTREE_OK;
}

rtree_status rtree_tree_fit_memory(const rtree_data *data, const rtree_options *options,
                                   int64_t *bytes, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(bytes);
    *bytes = 0;
    rt_single_tree_params params = rt_parse_single_tree_params(options);
    RT_TRY(rt_check_tree_options(data, &params, err));
    return estimate_fit_memory(data, &params, 0, bytes, err);
}

rtree_status rt_check_tree_memory(const rtree_data *data, const rt_single_tree_params *params,
                                  int64_t leaf_count, rtree_error *err)
{
    int64_t max_memory = params->max_memory, bytes = 0;
    rt_limit_call_memory(max_memory);
    if (max_memory > 0)
        RT_TRY(estimate_fit_memory(data, params, leaf_count, &bytes, err));
    if (bytes > max_memory)
        return rt_set_error(err, RTREE_LIMIT_EXCEEDED,
                            "the fit needs about %" PRId64 " bytes, but max_memory is %" PRId64,
                            bytes, max_memory);
    return RTREE_OK;
}
