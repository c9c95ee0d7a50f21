/* Quantiles, psi = level - 1{y <= theta}, and the distribution function, psi = 1{y <= t} - theta.
 *
 * Values: the outcome. Constants: 1 if it has ties. Rows are always sorted by outcome. */
#include "score/quantile.h"

#include <float.h>

#include "base/sort.h"
#include "math/distributions.h"
#include "math/elementary.h"
#include "math/linalg.h"
#include "score/polynomial.h"
#include "score/quantile_boosted.h"
#include "score/scores.h"
#include "score/single_index.h"

[[nodiscard]] static rtree_status read_quantile_data(rt_score *score, const rtree_data *data,
                                                     const rt_score_params *params, rt_arena *arena,
                                                     rtree_error *err)
{
    (void)params;
    double *values = nullptr, *constants = nullptr;
    score->outcome_count = 1;
    RT_TRY(rt_score_require_role(score, data, RT_ROLE_OUTCOME, 1, err));
    RT_TRY(rt_score_allocate_values(score, 1, 1, arena, &values, &constants, err));
    rt_score_copy_column(score, data->roles[RT_ROLE_OUTCOME].values, values);
    score->sorted_rows = rt_argsort(values, 1, score->row_count, arena);
    if (!score->sorted_rows)
        return rt_set_out_of_memory(err);
    for (int64_t i = 1; i < score->row_count; i++)
        if (values[score->sorted_rows[i]] == values[score->sorted_rows[i - 1]])
            constants[0] = 1;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status configure_outputs(rt_score *score, const rt_score_params *params,
                                                    rt_quantile_config *config, rt_arena *arena,
                                                    rtree_error *err)
{
    bool is_interval = params->has_prediction_interval;
    config->is_cdf = params->has_cdf_at;
    if (config->is_cdf + is_interval + params->has_quantiles > 1)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "only one of quantiles, cdf_at and prediction_interval may be set");
    double coverage = params->prediction_interval;
    const double interval_levels[] = {(1 - coverage) / 2, (1 + coverage) / 2};
    const double *levels = interval_levels;
    if (is_interval)
        score->output_count = 2;
    else if (config->is_cdf)
        levels = params->cdf_at.values, score->output_count = params->cdf_at.count;
    else
        return rt_score_copy_levels(params->quantiles, "quantiles", arena, &config->levels,
                                    &score->output_count, err);
    if (score->output_count == 0)
        return rt_set_error(err, RTREE_INVALID_OPTION, "cdf_at is empty");
    config->levels = RT_NEW_COPY(arena, double, levels, score->output_count);
    return config->levels ? RTREE_OK : rt_set_out_of_memory(err);
}

[[nodiscard]] static rtree_status configure_quantile(rt_score *score, const rt_score_params *params,
                                                     rt_arena *arena, rtree_error *err)
{
    RT_TRY(rt_score_require_valid_shape(score->column_count == 1 && score->constant_count == 1 &&
                                            (score->link_constant_count > 0
                                                 ? rt_quantile_has_valid_link_constants(score)
                                                 : score->values != nullptr),
                                        err));
    rt_quantile_config *config = RT_NEW_ZERO(arena, rt_quantile_config, 1);
    if (!config)
        return rt_set_out_of_memory(err);
    score->state = config;
    score->gradient_count = 2;
    RT_TRY(configure_outputs(score, params, config, arena, err));
    if (params->quantile_splits == RT_QUANTILE_SPLITS_LEVELS)
        RT_TRY(rt_score_copy_levels(params->quantiles, "quantiles", arena, &config->split_levels,
                                    &score->gradient_count, err));
    if (score->link_constant_count > 0 && !config->is_cdf) {
        double *normal_scores = RT_NEW(arena, double, score->output_count);
        if (!normal_scores)
            return rt_set_out_of_memory(err);
        for (int64_t k = 0; k < score->output_count; k++)
            normal_scores[k] = rt_normal_quantile(config->levels[k]);
        config->normal_scores = normal_scores;
    }
    config->order = rt_argsort(config->levels, 1, score->output_count, arena);
    return config->order ? RTREE_OK : rt_set_out_of_memory(err);
}

/* Returns the index of the left-continuous inverse of the CDF at `level`. `margin` covers the
 * rounding error of the prefix sums. */
static int64_t find_quantile_index(const rt_distribution *sample, double level)
{
    double margin = (double)(sample->row_count + 1024) * DBL_EPSILON;
    double target = level * sample->cumulative[sample->row_count - 1] * (1 - margin);
    int64_t first = 0;
    for (int64_t remaining_count = sample->row_count; remaining_count > 1;
         remaining_count -= remaining_count / 2)
        first +=
            sample->cumulative[first + remaining_count / 2 - 1] < target ? remaining_count / 2 : 0;
    return first;
}

static double get_value_at(const rt_distribution *sample, int64_t index)
{
    return sample->values[sample->row_indices[index]];
}

/* Returns the number of values <= `value`. */
static int64_t count_values_up_to(const rt_distribution *sample, double value)
{
    int64_t low = 0, high = sample->row_count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (get_value_at(sample, middle) <= value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A difference quotient, with the bandwidth of Hall and Sheather (1988) for 95% intervals. */
double rt_distribution_estimate_sparsity(const rt_distribution *sample, double level)
{
    double z = rt_normal_quantile(level), density = rt_normal_density(z);
    double half_width =
        sample->bandwidth * rt_cbrt(1.96 * 1.96 * 1.5 * density * density / (2 * z * z + 1));
    half_width = fmin(half_width, 0.99 * fmin(level, 1 - level));
    int64_t low = find_quantile_index(sample, level - half_width);
    int64_t high = find_quantile_index(sample, level + half_width);
    if (low < high)
        return (get_value_at(sample, high) - get_value_at(sample, low)) / (2 * half_width);
    /* One row covers the whole interval, which does not imply an atom: use the adjacent rows. */
    double weight_below = low > 0 ? sample->cumulative[low - 1] : 0;
    double value_range = get_value_at(sample, rt_min(high + 1, sample->row_count - 1)) -
                         get_value_at(sample, rt_max(low - 1, 0));
    return value_range / (sample->cumulative[high] - weight_below);
}

/* The first two orthonormal polynomials of a rank in (-1, 1), up to a common factor. They are the
 * scores of Wilcoxon's test of location and of Mood's test of spread. */
static void compute_rank_gradients(double rank, double *location, double *spread)
{
    *location = rank;
    *spread = 1.9364916731037085 * rank * rank; /* sqrt(15) / 2 */
}

static void compute_midrank_gradients(const rt_distribution *node, double *location, double *spread)
{
    double weight_before = 0, scale = 1 / node->cumulative[node->row_count - 1];
    for (int64_t first = 0, end = 1; first < node->row_count; first = end++) {
        while (end < node->row_count && get_value_at(node, end) == get_value_at(node, first))
            end++;
        double rank = (weight_before + node->cumulative[end - 1]) * scale - 1;
        for (int64_t i = first; i < end; i++)
            compute_rank_gradients(rank, location + i, spread + i);
        weight_before = node->cumulative[end - 1];
    }
}

/* Writes psi at `level`, with unit variance. If the quantile is the maximum, uses 1{y < theta}. */
static void compute_level_gradient(const rt_distribution *node, double level, double *gradient)
{
    double quantile = get_value_at(node, find_quantile_index(node, level));
    int64_t below_count = count_values_up_to(node, quantile);
    if (below_count == node->row_count)
        below_count = count_values_up_to(node, nextafter(quantile, -INFINITY));
    double step = 1 / sqrt(level * (1 - level));
    for (int64_t i = 0; i < node->row_count; i++)
        gradient[i] = i < below_count ? 0 : step;
}

static bool compute_quantile_gradients(const rt_score *score, const int32_t *row_indices,
                                       int64_t row_count, rt_gradients *gradients, double *scratch)
{
    const rt_quantile_config *config = score->state;
    double *gradient = gradients->gradient, *spread = gradient + gradients->stride, weight_sum = 0;
    if (score->values[row_indices[0]] == score->values[row_indices[row_count - 1]])
        return false;
    if (!config->split_levels && !score->weight && score->constants[0] == 0) {
        double scale = 1 / (double)row_count;
        for (int32_t i = 0; i < row_count; i++)
            compute_rank_gradients((2 * i + 1) * scale - 1, gradient + i, spread + i);
        return true;
    }
    for (int64_t i = 0; i < row_count; i++)
        scratch[i] = weight_sum += rt_get_weight(score->weight, row_indices[i]);
    rt_distribution node = {row_count, score->values, row_indices, scratch, 0};
    if (!config->split_levels)
        compute_midrank_gradients(&node, gradient, spread);
    for (int64_t k = 0; config->split_levels && k < score->gradient_count; k++)
        compute_level_gradient(&node, config->split_levels[k], gradient + k * gradients->stride);
    return true;
}

/* Writes factor * (1{i < below_count} - cdf) for each neighbour i. */
static void write_indicator_influences(const rt_neighbours *neighbours, int64_t below_count,
                                       double cdf, double factor, int64_t stride, double *influence)
{
    for (int64_t i = 0; i < neighbours->row_count; i++)
        influence[i * stride] = factor * ((i < below_count) - cdf);
}

static double get_weight_fraction(const rt_distribution *sample, int64_t below_count)
{
    return below_count > 0
               ? sample->cumulative[below_count - 1] / sample->cumulative[sample->row_count - 1]
               : 0;
}

static void evaluate_indicator_loss(const rt_single_index_loss *loss, rt_single_index_rows rows)
{
    for (int64_t i = 0; i < rows.row_count; i++) {
        rows.psi[i] = (rows.y[i] <= loss->threshold) - rows.index[i];
        rows.hessian[i] = 1;
    }
}

static void solve_local_polynomials(const rt_score *score, const rt_neighbours *neighbours,
                                    double *theta, double *influence, double *scratch)
{
    const rt_quantile_config *config = score->state;
    for (int64_t k = 0; k < score->output_count; k++) {
        double *output_influence = influence ? influence + k : nullptr;
        rt_single_index_loss loss = {.evaluate = evaluate_indicator_loss,
                                     .threshold = config->levels[k]};
        if (config->is_cdf) {
            rt_single_index_solve(score, neighbours, &loss, theta + k, output_influence, scratch);
            theta[k] = fmin(1, fmax(0, theta[k]));
        } else {
            rt_quantile_regress(score, neighbours, config->levels[k], theta + k, output_influence,
                                scratch);
        }
    }
    rt_score_sort_estimates(config->order, score->output_count, theta);
}

/* The CDF at a quantile exceeds `level`, and is 1 in a sparse upper tail. Returns the row count,
 * with or without the rows tied at `index`, whose weight fraction is closest to `level`. */
static int64_t count_rows_below_level(const rt_distribution *sample, int64_t index, double level)
{
    int64_t inclusive_count = count_values_up_to(sample, get_value_at(sample, index));
    int64_t exclusive_count =
        count_values_up_to(sample, nextafter(get_value_at(sample, index), -INFINITY));
    bool is_inclusive_closer = get_weight_fraction(sample, inclusive_count) - level <=
                               level - get_weight_fraction(sample, exclusive_count);
    return exclusive_count == 0 || (is_inclusive_closer && inclusive_count < sample->row_count)
               ? inclusive_count
               : exclusive_count;
}

static rtree_reason solve_quantile_rows(const rt_score *score, const rt_neighbours *neighbours,
                                        double *theta, double *influence, double *scratch)
{
    const rt_quantile_config *config = score->state;
    int64_t output_count = score->output_count;
    double weight_sum = 0;
    for (int64_t i = 0; i < neighbours->row_count; i++)
        scratch[i] = weight_sum += neighbours->alpha[i];
    rt_distribution sample = {neighbours->row_count, score->values, neighbours->row_indices,
                              scratch, 0};
    bool needs_influence = influence && neighbours->term_count == 0;
    if (needs_influence)
        sample.bandwidth =
            rt_cbrt(rt_dot(neighbours->alpha, neighbours->alpha, neighbours->row_count));
    for (int64_t k = 0; k < output_count; k++) {
        double level = config->levels[k];
        int64_t index = config->is_cdf ? count_values_up_to(&sample, level)
                                       : find_quantile_index(&sample, level);
        theta[k] =
            config->is_cdf ? get_weight_fraction(&sample, index) : get_value_at(&sample, index);
        if (!needs_influence)
            continue;
        int64_t below_count =
            config->is_cdf ? index : count_rows_below_level(&sample, index, level);
        double factor = config->is_cdf ? 1 : -rt_distribution_estimate_sparsity(&sample, level);
        write_indicator_influences(neighbours, below_count,
                                   get_weight_fraction(&sample, below_count), factor, output_count,
                                   influence + k);
    }
    if (neighbours->term_count > 0)
        solve_local_polynomials(score, neighbours, theta, influence, scratch);
    return RTREE_REASON_NONE;
}

/* The pinball loss, or the Brier score if `is_cdf`. */
static double compute_outcome_loss(const rt_score *score, double y, const double *theta)
{
    const rt_quantile_config *config = score->state;
    double loss = 0;
    for (int64_t k = 0; k < score->output_count; k++) {
        double residual = (config->is_cdf ? y <= config->levels[k] : y) - theta[k];
        loss += config->is_cdf ? residual * residual
                               : rt_compute_pinball_loss(residual, config->levels[k]);
    }
    return loss / (double)score->output_count;
}

static double compute_quantile_loss(const rt_score *score, int64_t row, const double *theta,
                                    double *scratch)
{
    (void)scratch;
    return compute_outcome_loss(score, score->values[row], theta);
}

static double compute_quantile_test_loss(const rt_score *score, const rt_test_rows *rows,
                                         int64_t row, const double *theta)
{
    return compute_outcome_loss(score, rt_test_rows_get_outcome(rows, row), theta);
}

static rt_domain get_quantile_domain(const rt_score *score, int64_t output)
{
    (void)output;
    const rt_quantile_config *config = score->state;
    rt_domain domain = config->is_cdf ? RT_PROBABILITY_DOMAIN : RT_REAL_DOMAIN;
    if (!config->is_cdf && score->link_constant_count > 0) {
        domain.min = score->link_constants[RT_QUANTILE_LOWER_LIMIT];
        domain.max = score->link_constants[RT_QUANTILE_UPPER_LIMIT];
    }
    return domain;
}

static rt_joint_constraint get_quantile_constraint(const rt_score *score)
{
    const rt_quantile_config *config = score->state;
    return (rt_joint_constraint){.order = config->is_cdf ? config->order : nullptr};
}

static int64_t get_quantile_scratch_size(const rt_score *score, int64_t row_count,
                                         int64_t term_count)
{
    return term_count == 0
               ? row_count
               : rt_max(rt_quantile_get_regression_scratch_size(score, row_count, term_count),
                        rt_single_index_get_scratch_size(score, row_count, term_count));
}

static void append_quantile_name(const rt_score *score, int64_t output, rtree_buffer *name)
{
    const rt_quantile_config *config = score->state;
    rt_score_append_level_name(name, config->is_cdf ? "cdf at" : "quantile",
                               config->levels[output]);
}

const rt_score_type rt_quantile_score = {
    .name = "quantile",
    .supports_polynomial = true,
    .needs_sorted_rows = true,
    .objective = &rt_quantile_objective,
    .read_data = read_quantile_data,
    .configure = configure_quantile,
    .compute_gradients = compute_quantile_gradients,
    .solve_rows = solve_quantile_rows,
    .compute_loss = compute_quantile_loss,
    .compute_test_loss = compute_quantile_test_loss,
    .get_domain = get_quantile_domain,
    .get_joint_constraint = get_quantile_constraint,
    .get_scratch_size = get_quantile_scratch_size,
    .append_output_name = append_quantile_name,
};
