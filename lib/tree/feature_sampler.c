#include "tree/feature_sampler.h"

#include <math.h>
#include <string.h>

#include "data/sample.h"

/* Writes the distribution function of min(Poisson(mean), max_count) to the zeroed `cumulative`.
 * Terms are computed outwards from the mode, so that none underflows before it is negligible. */
static void tabulate_poisson(double mean, int32_t max_count, double *cumulative)
{
    constexpr double NEGLIGIBLE_TERM = 1e-20;
    int64_t mode = (int64_t)mean;
    double total = 0, term = 1;
    for (int64_t k = mode; k >= 0 && term > NEGLIGIBLE_TERM; k--) {
        cumulative[rt_min(k, max_count)] += term;
        term *= (double)k / mean;
    }
    term = 1;
    for (int64_t k = mode + 1; term > NEGLIGIBLE_TERM; k++) {
        term *= mean / (double)k;
        cumulative[rt_min(k, max_count)] += term;
    }
    for (int32_t k = 0; k <= max_count; k++)
        cumulative[k] = total += cumulative[k];
    for (int32_t k = 0; k <= max_count; k++)
        cumulative[k] /= total;
}

void rt_feature_sampler_init(rt_feature_sampler *sampler, const rt_tree_params *params,
                             int64_t feature_count, rt_arena *arena)
{
    *sampler = (rt_feature_sampler){.eligible = RT_NEW(arena, int32_t, feature_count),
                                    .permutation = RT_NEW(arena, int32_t, feature_count),
                                    .drawn = RT_NEW(arena, int32_t, feature_count),
                                    .probabilities = RT_NEW_ZERO(arena, double, feature_count + 1),
                                    .min_feature_probability = params->min_feature_probability};
    if (arena->failed)
        return;
    const double *weights = params->feature_weights;
    double max_weight = 0, weight_sum = 0;
    int32_t eligible_count = 0;
    for (int32_t feature = 0; feature < feature_count; feature++)
        if (rt_get_weight(weights, feature) > 0) {
            sampler->eligible[eligible_count++] = feature;
            max_weight = fmax(max_weight, rt_get_weight(weights, feature));
        }
    for (int32_t i = 0; i < eligible_count; i++)
        weight_sum += rt_get_weight(weights, sampler->eligible[i]) / max_weight;
    sampler->eligible_count = eligible_count;
    sampler->expected_count =
        params->mtry > 0 ? fmin(params->mtry, eligible_count) : eligible_count;
    if (params->mtry > 0 && weight_sum == eligible_count) {
        tabulate_poisson(params->mtry, eligible_count, sampler->probabilities);
        sampler->method = RT_FEATURES_POISSON;
    } else if (params->mtry > 0) {
        for (int32_t feature = 0; feature < feature_count; feature++)
            sampler->probabilities[feature] =
                params->mtry * (rt_get_weight(weights, feature) / max_weight) / weight_sum;
        rt_feature_sampler_set_probabilities(sampler, sampler->probabilities, feature_count);
    }
}

void rt_feature_sampler_set_probabilities(rt_feature_sampler *sampler, const double *probabilities,
                                          int64_t feature_count)
{
    sampler->eligible_count = 0;
    sampler->expected_count = 0;
    for (int32_t feature = 0; feature < feature_count; feature++)
        if (probabilities[feature] > 0) {
            double probability = fmin(1, probabilities[feature]);
            sampler->eligible[sampler->eligible_count] = feature;
            sampler->probabilities[sampler->eligible_count++] = probability;
            sampler->expected_count += probability;
        }
    sampler->method =
        sampler->expected_count < sampler->eligible_count ? RT_FEATURES_BERNOULLI : RT_FEATURES_ALL;
}

void rt_feature_sampler_begin_tree(rt_feature_sampler *sampler)
{
    memcpy(sampler->permutation, sampler->eligible,
           (size_t)sampler->eligible_count * sizeof *sampler->eligible);
}

static int32_t draw_poisson_count(const rt_feature_sampler *sampler, rt_random *random)
{
    double uniform = rt_random_uniform(random);
    int32_t low = 0;
    for (int32_t span = sampler->eligible_count + 1; span > 1; span -= span / 2)
        low += sampler->probabilities[low + span / 2 - 1] <= uniform ? span / 2 : 0;
    return (int32_t)rt_max(1, low);
}

/* Moves prefix_size uniformly chosen features to the front of sampler->permutation. */
static void shuffle_prefix(rt_feature_sampler *sampler, int32_t prefix_size, rt_random *random)
{
    int32_t *permutation = sampler->permutation;
    for (int32_t i = 0; i < prefix_size; i++) {
        int32_t j = i + rt_random_below(random, sampler->eligible_count - i);
        int32_t feature = permutation[j];
        permutation[j] = permutation[i];
        permutation[i] = feature;
    }
}

/* Fills sampler->drawn and returns its length. If the independent draws select no feature, draws
 * one in proportion to the probabilities. */
static int32_t draw_bernoulli(const rt_feature_sampler *sampler, rt_random *random)
{
    int32_t drawn_count = 0;
    for (int32_t i = 0; i < sampler->eligible_count; i++) {
        sampler->drawn[drawn_count] = sampler->eligible[i];
        drawn_count += rt_random_uniform(random) < sampler->probabilities[i];
    }
    if (drawn_count > 0)
        return drawn_count;
    double remainder = rt_random_uniform(random) * sampler->expected_count;
    int32_t index = 0;
    for (; index + 1 < sampler->eligible_count; index++) {
        remainder -= sampler->probabilities[index];
        if (remainder < 0)
            break;
    }
    sampler->drawn[0] = sampler->eligible[index];
    return 1;
}

const int32_t *rt_feature_sampler_draw(rt_feature_sampler *sampler, rt_random *random,
                                       int32_t *drawn_count)
{
    double single_probability = sampler->min_feature_probability * sampler->eligible_count;
    if (single_probability > 0 && rt_random_uniform(random) < single_probability) {
        *drawn_count = 1;
        return sampler->eligible + rt_random_below(random, sampler->eligible_count);
    }
    if (sampler->method == RT_FEATURES_BERNOULLI) {
        *drawn_count = draw_bernoulli(sampler, random);
        return sampler->drawn;
    }
    if (sampler->method == RT_FEATURES_ALL) {
        *drawn_count = sampler->eligible_count;
        return sampler->eligible;
    }
    /* Shuffles whichever is smaller: the candidates, or the excluded features. */
    *drawn_count = draw_poisson_count(sampler, random);
    int32_t excluded_count = sampler->eligible_count - *drawn_count;
    shuffle_prefix(sampler, (int32_t)rt_min(*drawn_count, excluded_count), random);
    return sampler->permutation + (*drawn_count > excluded_count ? excluded_count : 0);
}
