/* The inverse link of a boosted quantile model, and its standard errors. */
#include "math/distributions.h"
#include "math/elementary.h"
#include "score/quantile.h"
#include "score/quantile_boosted.h"
#include "score/scores.h"

/* Rounding and the normal distribution function are far from linear over the range of an estimate's
 * error, so they are evaluated at this many standard errors on each side. */
static constexpr double ERROR_RANGE = 2;

typedef struct quantile_model {
    const rt_quantile_config *config;
    const double *header, *support;
    int64_t support_count;
    rt_quantile_table table;
} quantile_model;

/* The conditional distribution at one point. */
typedef struct local_distribution {
    double location, scale;
    rt_table_position position;
} local_distribution;

bool rt_quantile_has_valid_link_constants(const rt_score *score)
{
    if (score->link_constant_count < RT_QUANTILE_HEADER_SIZE)
        return false;
    double knot_count = score->link_constants[RT_QUANTILE_KNOT_COUNT];
    return knot_count >= 2 && knot_count <= RT_MAX_TABLE_KNOTS &&
           score->link_constant_count >=
               RT_QUANTILE_HEADER_SIZE + rt_count_table_values((int64_t)knot_count);
}

static quantile_model get_model(const rt_score *score)
{
    const double *header = score->link_constants;
    int64_t knot_count = (int64_t)header[RT_QUANTILE_KNOT_COUNT];
    int64_t support_offset = RT_QUANTILE_HEADER_SIZE + rt_count_table_values(knot_count);
    return (quantile_model){.config = score->state,
                            .header = header,
                            .support = header + support_offset,
                            .support_count = score->link_constant_count - support_offset,
                            .table = {header + RT_QUANTILE_HEADER_SIZE, knot_count}};
}

static local_distribution get_distribution(const quantile_model *model, const double *links)
{
    return (local_distribution){links[0] + model->header[RT_QUANTILE_CENTER], rt_exp(links[1]),
                                rt_quantile_table_locate(model->table, links)};
}

/* Returns the support's largest value <= `value`, or its minimum, and the value after that. */
static const double *find_support_pair(const quantile_model *model, double value)
{
    return model->support +
           rt_count_values_up_to(model->support + 1, model->support_count - 2, value);
}

static double round_to_support(const quantile_model *model, double value)
{
    if (model->support_count < 2)
        return fmin(fmax(value, model->header[RT_QUANTILE_MIN_OUTCOME]),
                    model->header[RT_QUANTILE_MAX_OUTCOME]);
    const double *pair = find_support_pair(model, value);
    return pair[value > (pair[0] + pair[1]) / 2];
}

static double compute_quantile(const quantile_model *model, const local_distribution *distribution,
                               double normal_score)
{
    return distribution->location +
           distribution->scale *
               rt_quantile_table_get_residual(model->table, &distribution->position, normal_score);
}

/* Returns output k as a quantile before rounding, or as the normal score of a probability. */
static double compute_latent_value(const quantile_model *model,
                                   const local_distribution *distribution, int64_t k)
{
    if (!model->config->is_cdf)
        return compute_quantile(model, distribution, model->config->normal_scores[k]);
    double threshold = model->config->levels[k];
    if (model->support_count >= 2) {
        const double *pair = find_support_pair(model, threshold);
        threshold = (pair[0] + pair[1]) / 2;
    }
    return rt_quantile_table_get_score(model->table, &distribution->position,
                                       (threshold - distribution->location) / distribution->scale);
}

static double convert_to_estimate(const quantile_model *model, int64_t k, double latent_value)
{
    if (!model->config->is_cdf)
        return round_to_support(model, latent_value);
    double threshold = model->config->levels[k];
    if (threshold < model->header[RT_QUANTILE_MIN_OUTCOME])
        return 0;
    return threshold < model->header[RT_QUANTILE_MAX_OUTCOME] ? rt_normal_cdf(latent_value) : 1;
}

static void apply_continuous_inverse_link(const rt_score *score, const double *links,
                                          int64_t link_count, double *estimates)
{
    (void)link_count;
    quantile_model model = get_model(score);
    local_distribution distribution = get_distribution(&model, links);
    for (int64_t k = 0; k < score->output_count; k++) {
        double value = compute_latent_value(&model, &distribution, k);
        estimates[k] = model.config->is_cdf ? convert_to_estimate(&model, k, value) : value;
    }
}

static void apply_inverse_link(const rt_score *score, const double *links, int64_t link_count,
                               double *estimates)
{
    quantile_model model = get_model(score);
    apply_continuous_inverse_link(score, links, link_count, estimates);
    for (int64_t k = 0; !model.config->is_cdf && k < score->output_count; k++)
        estimates[k] = round_to_support(&model, estimates[k]);
    /* The maps are monotone, except for rounding errors. */
    rt_score_sort_estimates(model.config->order, score->output_count, estimates);
}

/* Returns the variance of latent value k that the table's sampling error causes. */
static double compute_table_variance(const quantile_model *model,
                                     const local_distribution *distribution, int64_t k,
                                     double latent_value)
{
    double score = model->config->is_cdf ? latent_value : model->config->normal_scores[k];
    double error = rt_quantile_table_get_std_error(model->table, score);
    if (!model->config->is_cdf)
        error = (compute_quantile(model, distribution, score + error) -
                 compute_quantile(model, distribution, score - error)) /
                2;
    return error * error;
}

/* Converts the standard error of a latent value to that of its estimate. A rounded quantile's
 * interval reaches every value of the support that the latent interval rounds to. */
static double convert_error(const quantile_model *model, int64_t k, double latent_value,
                            double error)
{
    double lower = convert_to_estimate(model, k, latent_value - ERROR_RANGE * error);
    double upper = convert_to_estimate(model, k, latent_value + ERROR_RANGE * error);
    if (model->config->is_cdf)
        return (upper - lower) / (2 * ERROR_RANGE);
    double estimate = convert_to_estimate(model, k, latent_value);
    constexpr double normal_critical_value = 1.95;
    return model->support_count < 2
               ? error
               : fmax(error, fmax(upper - estimate, estimate - lower) / normal_critical_value);
}

/* The slopes are secants over one standard error on each side, because the maps have kinks. */
static void compute_errors(const rt_score *score, const double *links,
                           const rt_link_covariance *covariance, bool is_monte_carlo,
                           double *errors)
{
    quantile_model model = get_model(score);
    local_distribution center = get_distribution(&model, links), sides[RT_COMPOSITE_LINK_COUNT][2];
    double steps[RT_COMPOSITE_LINK_COUNT], slopes[RT_COMPOSITE_LINK_COUNT];
    for (int m = 0; m < RT_COMPOSITE_LINK_COUNT; m++) {
        steps[m] = sqrt(covariance->values[m][m]);
        for (int side = 0; side < 2; side++) {
            double shifted[RT_COMPOSITE_LINK_COUNT] = {links[0], links[1], links[2]};
            shifted[m] += side ? steps[m] : -steps[m];
            sides[m][side] = get_distribution(&model, shifted);
        }
    }
    for (int64_t k = 0; k < score->output_count; k++) {
        for (int m = 0; m < RT_COMPOSITE_LINK_COUNT; m++) {
            double change = compute_latent_value(&model, &sides[m][1], k) -
                            compute_latent_value(&model, &sides[m][0], k);
            slopes[m] = steps[m] > 0 ? change / (2 * steps[m]) : 0;
        }
        double value = compute_latent_value(&model, &center, k);
        double variance = rt_compute_link_variance(covariance, slopes);
        if (!is_monte_carlo)
            variance += compute_table_variance(&model, &center, k, value);
        errors[k] = convert_error(&model, k, value, sqrt(variance));
    }
}

static const char *find_restriction(const rt_score *score)
{
    const rt_quantile_config *config = score->state;
    return config->split_levels ? "quantile_splits=levels requires stages=1" : nullptr;
}

static const rt_composite_type composite_type = {
    .fit = rt_fit_boosted_quantiles,
    .compute_errors = compute_errors,
    .apply_continuous_inverse_link = apply_continuous_inverse_link,
};

const rt_objective_type rt_quantile_objective = {.find_restriction = find_restriction,
                                                 .apply_inverse_link = apply_inverse_link,
                                                 .count_links = rt_count_composite_links,
                                                 .composite = &composite_type};
