/* The public function that fits one block of a distributed fit. */
#include <string.h>

#include "base/buffer.h"
#include "estimators/forest/pipeline.h"
#include "math/random.h"
#include "options/keys.h"
#include "score/registry.h"
#include "score/scores.h"

static constexpr int64_t MAX_BLOCK_COUNT = 1 << 16;

[[nodiscard]] static rtree_status check_block_options(const rtree_options *options,
                                                      rtree_error *err)
{
    static const rt_score_type *const supported_types[] = {
        &rt_mean_score,     &rt_probability_score, &rt_bernoulli_score,
        &rt_quantile_score, &rt_causal_score,      &rt_multi_arm_score};
    const rt_score_type *type = nullptr;
    RT_TRY(rt_score_find_type(options, &type, err));
    bool is_supported = false;
    for (size_t i = 0; i < sizeof supported_types / sizeof *supported_types; i++)
        is_supported |= type == supported_types[i];
    if (!is_supported)
        return rt_set_error(err, RTREE_UNSUPPORTED,
                            "a fit on blocks of rows requires the score mean, probability, "
                            "bernoulli, quantile, causal or multi_arm, got %s",
                            type->name);
    rt_forest_params params = rt_parse_forest_params(options);
    if (params.is_sharded || params.range_start > 0 || params.range_length > 0)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "a fit on blocks of rows trains the whole forest; leave shard, shards, "
                            "first_tree and tree_count unset");
    return RTREE_OK;
}

/* Hashes what all blocks must have in common: the stored options, the numbers of features and
 * levels, and the column count of each role. */
[[nodiscard]] static rtree_status hash_block_inputs(const rtree_data *data,
                                                    const rtree_options *options, uint64_t *hash,
                                                    rtree_error *err)
{
    rt_arena arena = {};
    rtree_buffer bytes = {};
    rtree_options view = rt_options_overlay(options, nullptr);
    const rtree_options *stored = rt_options_copy_for_model(&view, &arena);
    if (!arena.failed)
        rt_write_options(&bytes, stored);
    bool has_failed = arena.failed || bytes.failed;
    *hash = (uint64_t)data->schema.feature_count;
    for (int64_t i = 0; !has_failed && i < bytes.size; i++)
        *hash = rt_hash(*hash, (unsigned char)bytes.bytes[i]);
    for (int64_t j = 0; j < data->schema.feature_count; j++)
        *hash = rt_hash(*hash, (uint64_t)data->schema.features[j].level_count);
    for (int role = 0; role < RT_ROLE_COUNT; role++)
        *hash = rt_hash(*hash, (uint64_t)data->roles[role].column_count);
    rt_buffer_clear(&bytes);
    rt_arena_free(&arena);
    return has_failed ? rt_set_out_of_memory(err) : RTREE_OK;
}

/* Fails unless each block contributes once to a sum, and all have the same inputs. */
[[nodiscard]] static rtree_status check_blocks(const rtree_data *data, const rtree_options *options,
                                               const rt_collective *collective, rt_arena *arena,
                                               rtree_error *err)
{
    uint64_t hash = 0;
    RT_TRY(hash_block_inputs(data, options, &hash, err));
    double *hashes = RT_NEW_ZERO(arena, double, collective->block_count),
           expected = 1 + (double)(hash >> 16);
    if (!hashes)
        return rt_set_out_of_memory(err);
    hashes[collective->block_index] = expected;
    RT_TRY(rt_collective_sum(collective, hashes, collective->block_count, err));
    for (int64_t block = 0; block < collective->block_count; block++) {
        if (hashes[block] == 0)
            return rt_set_error(err, RTREE_CALLBACK_FAILED,
                                "the sum callback did not add the values of block %" PRId64, block);
        if (hashes[block] != expected)
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "blocks %" PRId64 " and %" PRId64
                                " differ in their options, features, levels or roles",
                                collective->block_index, block);
    }
    return RTREE_OK;
}

/* Widens the bounds of each link value to those of all blocks. */
[[nodiscard]] static rtree_status join_bounds(const rt_collective *collective, rtree_forest *forest,
                                              rtree_error *err)
{
    double *bounds = RT_NEW_COPY(&forest->arena, double, forest->bounds, 2 * forest->leaf_width);
    if (!bounds)
        return rt_set_out_of_memory(err);
    for (int64_t k = 0; k < forest->leaf_width; k++)
        bounds[2 * k] = -bounds[2 * k];
    RT_TRY(rt_collective_maximize(collective, bounds, 2 * forest->leaf_width, err));
    for (int64_t k = 0; k < forest->leaf_width; k++)
        bounds[2 * k] = -bounds[2 * k];
    forest->bounds = bounds;
    return RTREE_OK;
}

/* Keeps the link of a domain if all blocks inferred it, with the same limits. Otherwise the domain
 * has the identity link and the widest limits. */
[[nodiscard]] static rtree_status join_domain(const rt_collective *collective, rt_domain *domain,
                                              rtree_error *err)
{
    double maxima[] = {domain->link, -domain->link, domain->min,        -domain->min,
                       domain->max,  -domain->max,  domain->event_size, !domain->is_discrete};
    RT_TRY(rt_collective_maximize(collective, maxima, sizeof maxima / sizeof *maxima, err));
    if (maxima[0] == -maxima[1] && maxima[2] == -maxima[3] && maxima[4] == -maxima[5])
        *domain = (rt_domain){domain->link, -maxima[3], maxima[4], maxima[6], maxima[7] == 0};
    else
        *domain = (rt_domain){RT_LINK_IDENTITY, -maxima[3], maxima[4], 0, false};
    return RTREE_OK;
}

/* Joins what each block's forest has inferred from the range of its own outcomes. */
[[nodiscard]] static rtree_status join_ranges(const rt_collective *collective, rtree_forest *forest,
                                              rtree_error *err)
{
    rt_score *score = &forest->score;
    RT_TRY(join_bounds(collective, forest, err));
    if (score->domain_count == 0)
        return RTREE_OK;
    rt_domain *domains =
        RT_NEW_COPY(&forest->arena, rt_domain, score->domains, score->domain_count);
    if (!domains)
        return rt_set_out_of_memory(err);
    score->domains = domains;
    for (int64_t k = 0; k < score->domain_count; k++)
        RT_TRY(join_domain(collective, &domains[k], err));
    return RTREE_OK;
}

rtree_status rtree_forest_fit_block(const rtree_data *data, const rtree_options *options,
                                    int64_t block_index, int64_t block_count, rtree_sum_fn sum,
                                    void *context, rtree_forest **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(data);
    RT_REQUIRE(sum);
    if (block_index < 0 || block_index >= block_count || block_count > MAX_BLOCK_COUNT)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "block_index is %" PRId64 " and block_count is %" PRId64
                            ", but 0 <= block_index < block_count <= %" PRId64 " is required",
                            block_index, block_count, MAX_BLOCK_COUNT);
    rt_limit_call_memory(rt_parse_forest_params(options).max_memory);
    RT_TRY(check_block_options(options, err));
    RT_TRY(rt_score_check_roles(data, options, err));
    rt_collective collective = {block_index, block_count, sum, context};
    rt_arena arena = {};
    rtree_status status = check_blocks(data, options, &collective, &arena, err);
    rt_arena_free(&arena);
    RT_TRY(status);
    rtree_forest *forest = nullptr;
    RT_TRY(rt_forest_fit_block(data, options, &collective, &forest, err));
    status = join_ranges(&collective, forest, err);
    if (status != RTREE_OK) {
        rt_forest_free(forest);
        return status;
    }
    *out = forest;
    rt_warn_about_unused_options(options, "forest", err);
    return RTREE_OK;
}
