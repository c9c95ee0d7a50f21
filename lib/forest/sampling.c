#include "forest/sampling.h"

#include <math.h>
#include <string.h>

#include "math/elementary.h"

rtree_status rt_sampling_create(const rt_forest_params *params, int64_t unit_count,
                                rt_sampling *sampling, rtree_error *err)
{
    double exponent = params->sample_exponent;
    double fraction = params->sample_fraction;
    if (exponent > 0 && params->has_sample_fraction)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "set sample_fraction or sample_exponent, not both");
    double expected_size =
        exponent > 0 ? rt_pow((double)unit_count, exponent) : fraction * (double)unit_count;
    bool exceeds_half = expected_size > 0.5 * (double)unit_count;
    int64_t group_size = exceeds_half && !params->has_group_size ? 1 : params->group_size;
    if (exceeds_half && group_size > 1)
        return rt_set_error(
            err, RTREE_INVALID_OPTION,
            "%s draws more than half of the data, which needs group_size 1, got %" PRId64,
            exponent > 0 ? "sample_exponent" : "sample_fraction", group_size);
    /* The factors 1 +- 1e-12 prevent rounding error from changing a product that is an exact
     * integer. */
    int64_t drawn = rt_max(1, (int64_t)(expected_size * (1 + 1e-12)));
    double splitting = ceil((double)drawn * params->honesty_fraction * (1 - 1e-12));
    bool honest = params->honesty;
    *sampling =
        (rt_sampling){.seed = params->seed,
                      .unit_count = unit_count,
                      .group_size = group_size,
                      .bag_size = group_size > 1 ? rt_max(drawn, unit_count / 2) : drawn,
                      .subsample_size = drawn,
                      .honest = honest,
                      .splitting_size = honest ? rt_min((int64_t)splitting, drawn - 1) : drawn};
    return RTREE_OK;
}

/* Returns 64 bits that are each 1 with probability scaled_probability / 2^16. Uses one random word
 * for each binary digit. */
static uint64_t draw_bernoulli_bits(rt_random *random, uint32_t scaled_probability)
{
    if (scaled_probability == 0 || scaled_probability >> 16)
        return scaled_probability ? UINT64_MAX : 0;
    uint64_t bits = 0;
    for (int digit = __builtin_ctz(scaled_probability); digit < 16; digit++)
        bits = scaled_probability >> digit & 1 ? bits | rt_random_bits(random)
                                               : bits & rt_random_bits(random);
    return bits;
}

/* Draws a Bernoulli sample, then adds or removes random units until the count is exact. By
 * symmetry, every subset is equally likely. */
void rt_sample_units(const uint64_t *candidates, int64_t unit_count, int64_t candidate_count,
                     int64_t sample_size, rt_random *random, uint64_t *set)
{
    uint32_t scaled_probability = (uint32_t)(((sample_size << 17) / candidate_count + 1) / 2);
    int64_t word_count = rt_bitset_word_count(unit_count), count = 0;
    for (int64_t word = 0; word < word_count; word++) {
        uint64_t valid_bits = word + 1 < word_count ? UINT64_MAX : UINT64_MAX >> (-unit_count & 63);
        set[word] = draw_bernoulli_bits(random, scaled_probability) &
                    (candidates ? candidates[word] : valid_bits);
        count += __builtin_popcountll(set[word]);
    }
    while (count != sample_size) {
        int32_t unit = rt_random_below(random, (int32_t)unit_count);
        if ((candidates && !rt_bitset_contains(candidates, unit)) ||
            rt_bitset_contains(set, unit) == (count < sample_size))
            continue;
        set[unit >> 6] ^= UINT64_C(1) << (unit & 63);
        count += count < sample_size ? 1 : -1;
    }
}

void rt_draw_bag(const rt_sampling *sampling, int64_t group, uint64_t *bag)
{
    rt_random random = rt_random_create_stream(sampling->seed, "bag", group);
    rt_sample_units(nullptr, sampling->unit_count, sampling->unit_count, sampling->bag_size,
                    &random, bag);
}

int64_t rt_draw_paired_subsample(const rt_sampling *sampling, int64_t estimator_number,
                                 uint64_t *set, uint64_t *scratch)
{
    int64_t unit_count = sampling->unit_count, half_size = unit_count / 2;
    int64_t word_count = rt_bitset_word_count(unit_count);
    rt_random random = rt_random_create_stream(sampling->seed, "sample", estimator_number);
    if (sampling->subsample_size > half_size) {
        rt_sample_units(nullptr, unit_count, unit_count, sampling->subsample_size, &random, set);
        return sampling->subsample_size;
    }
    bool takes_whole_half = sampling->subsample_size == half_size;
    uint64_t *half = takes_whole_half ? set : scratch;
    /* Groups of one booster share their division with the next group. */
    rt_random division = rt_random_create_stream(
        sampling->seed, "bag", estimator_number / rt_max(sampling->group_size, 2));
    rt_sample_units(nullptr, unit_count, unit_count, half_size, &division, half);
    if (estimator_number % 2) {
        for (int64_t word = 0; word < word_count; word++)
            half[word] = ~half[word];
        half[word_count - 1] &= UINT64_MAX >> (-unit_count & 63);
        half_size = unit_count - half_size;
    }
    if (takes_whole_half)
        return half_size;
    rt_sample_units(half, unit_count, half_size, sampling->subsample_size, &random, set);
    return sampling->subsample_size;
}

int64_t rt_get_max_row_count(const rt_sample *sample, int64_t unit_count)
{
    int64_t max_unit_size = 1;
    for (int64_t u = 0; sample->is_clustered && u < sample->unit_count; u++)
        max_unit_size =
            rt_max(max_unit_size, sample->unit_offsets[u + 1] - sample->unit_offsets[u]);
    return rt_min(unit_count * max_unit_size,
                  sample->active_row_count - (sample->unit_count - unit_count));
}

rt_draw rt_draw_create(const rt_sampling *sampling, const rt_sample *sample, rt_arena *arena)
{
    int64_t word_count = rt_bitset_word_count(sampling->unit_count),
            capacity = rt_get_max_row_count(sample, sampling->subsample_size) + 1;
    return (rt_draw){.subsample_set = RT_NEW(arena, uint64_t, word_count),
                     .splitting_set = RT_NEW(arena, uint64_t, word_count),
                     .estimation_set = RT_NEW(arena, uint64_t, word_count),
                     .splitting_rows = RT_NEW(arena, int32_t, capacity),
                     .estimation_rows = RT_NEW(arena, int32_t, capacity)};
}

int64_t rt_list_rows(const rt_sample *sample, const uint64_t *set, const int32_t *order,
                     int32_t *rows)
{
    int64_t count = 0;
    if (order) {
        for (int64_t i = 0; i < sample->row_count; i++) {
            rows[count] = order[i];
            count += rt_get_weight(sample->weight, order[i]) > 0 &&
                     rt_bitset_contains(set, sample->unit_of_row[order[i]]);
        }
        return count;
    }
    bool units_are_rows = sample->unit_count == sample->row_count;
    for (int64_t word = 0; word < rt_bitset_word_count(sample->unit_count); word++)
        for (uint64_t bits = set[word]; bits; bits &= bits - 1) {
            int64_t unit = 64 * word + __builtin_ctzll(bits);
            if (units_are_rows)
                rows[count++] = (int32_t)unit;
            else
                for (int32_t i = sample->unit_offsets[unit]; i < sample->unit_offsets[unit + 1];
                     i++)
                    rows[count++] = sample->unit_rows[i];
        }
    return count;
}

void rt_draw_subsample(const rt_sampling *sampling, const rt_sample *sample, const int32_t *order,
                       int64_t estimator_number, rt_draw *draw)
{
    if (sampling->is_paired) {
        rt_draw_paired_subsample(sampling, estimator_number, draw->subsample_set,
                                 draw->estimation_set);
        return;
    }
    rt_random random = rt_random_create_stream(sampling->seed, "sample", estimator_number);
    uint64_t *bag = draw->estimation_set;
    rt_draw_bag(sampling, estimator_number / sampling->group_size, bag);
    rt_sample_units(bag, sampling->unit_count, sampling->bag_size, sampling->subsample_size,
                    &random, draw->subsample_set);
    rt_sample_units(draw->subsample_set, sampling->unit_count, sampling->subsample_size,
                    sampling->splitting_size, &random, draw->splitting_set);
    for (int64_t word = 0; word < rt_bitset_word_count(sampling->unit_count); word++)
        draw->estimation_set[word] =
            draw->subsample_set[word] & ~(sampling->honest ? draw->splitting_set[word] : 0);
    draw->splitting_count = rt_list_rows(sample, draw->splitting_set, order, draw->splitting_rows);
    draw->estimation_count =
        rt_list_rows(sample, draw->estimation_set, nullptr, draw->estimation_rows);
}
