/* Merging and extension of ranges of one forest's base estimators. */
#include <string.h>

#include "base/sort.h"
#include "estimators/forest/memory.h"
#include "estimators/forest/pipeline.h"
#include "forest/predictor.h"

static bool has_same_shape(const rtree_forest *a, const rtree_forest *b)
{
    bool is_equal = a->schema.feature_count == b->schema.feature_count &&
                    a->score.row_count == b->score.row_count && a->leaf_width == b->leaf_width &&
                    a->trees_per_estimator == b->trees_per_estimator &&
                    a->sampling.group_size == b->sampling.group_size &&
                    a->sampling.is_paired == b->sampling.is_paired;
    for (int64_t j = 0; is_equal && j < a->schema.feature_count; j++)
        is_equal = a->schema.features[j].level_count == b->schema.features[j].level_count;
    return is_equal;
}

[[nodiscard]] static rtree_status check_mergeable(const rtree_forest *first,
                                                  const rtree_forest *other, int64_t index,
                                                  rtree_error *err)
{
    if (!other)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT, "forest %" PRId64 " is NULL", index);
    if (other->fingerprint != first->fingerprint)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "forests 0 and %" PRId64 " were fitted on different data", index);
    const char *option_name = rt_find_forest_option_mismatch(first->options, other->options);
    if (option_name)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "forests 0 and %" PRId64 " differ in the option %s", index,
                            option_name);
    if (other->sampling.unit_count != first->sampling.unit_count)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "forests 0 and %" PRId64 " have %" PRId64 " and %" PRId64
                            " sampling units, because only one merged duplicate rows",
                            index, first->sampling.unit_count, other->sampling.unit_count);
    if (other->config_hash != first->config_hash || !has_same_shape(first, other))
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "forests 0 and %" PRId64
                            " differ in their nuisance estimates, their levels or a default; "
                            "give them the same trees or centring_trees",
                            index);
    return RTREE_OK;
}

/* Copies everything but the trees, and sets the options to the range that the groups span. */
[[nodiscard]] static rtree_status copy_metadata(const rtree_forest *source, int64_t first_group,
                                                int64_t group_count, rtree_forest *destination,
                                                rtree_error *err)
{
    rt_arena *arena = &destination->arena, own_arena = *arena;
    int64_t row_count = source->score.row_count, group_size = source->sampling.group_size;
    *destination = *source;
    *arena = own_arena;
    destination->oob_estimates = nullptr;
    destination->oob_reasons = nullptr;
    destination->group_count = group_count;
    rtree_options options = rt_options_overlay(source->options, nullptr);
    rt_option_set_int(&options, RT_KEY_FIRST_TREE, first_group * group_size);
    rt_option_set_int(&options, RT_KEY_TREE_COUNT, group_count * group_size);
    if (first_group == 0)
        rt_option_unset(&options, RT_KEY_FIRST_TREE);
    if (first_group == 0 &&
        group_count ==
            (rt_parse_forest_params(&options).estimator_count + group_size - 1) / group_size)
        rt_option_unset(&options, RT_KEY_TREE_COUNT);
    destination->options = rt_options_copy_for_model(&options, arena);
    destination->schema = rt_schema_copy(&source->schema, arena);

    if (source->kind == RT_ENSEMBLE_BOOSTED) {
        destination->base_score =
            RT_NEW_COPY(arena, double, source->base_score, source->leaf_width);
        destination->bounds = RT_NEW_COPY(arena, double, source->bounds, 2 * source->leaf_width);
        destination->boosting.feature_probabilities = RT_NEW_COPY(
            arena, double, source->boosting.feature_probabilities, source->schema.feature_count);
    }
    if (source->sampling.is_paired) {
        destination->boosting.leaf_scales =
            RT_NEW_COPY(arena, double, source->boosting.leaf_scales, source->leaf_width);
        destination->boosting.min_std_errors =
            RT_NEW_COPY(arena, double, source->boosting.min_std_errors, source->leaf_width);
    }
    for (int i = 0; i < RT_NUISANCE_ROLE_COUNT; i++)
        if (source->nuisances[i].values)
            destination->nuisances[i].values =
                RT_NEW_COPY(arena, double, source->nuisances[i].values,
                            row_count * source->nuisances[i].column_count);
    destination->linear.feature_indices =
        RT_NEW_COPY(arena, int32_t, source->linear.feature_indices, source->linear.feature_count);
    destination->linear.scales =
        RT_NEW_COPY(arena, double, source->linear.scales, source->linear.feature_count);
    destination->linear.values =
        RT_NEW_COPY(arena, double, source->linear.values, row_count * source->linear.feature_count);
    destination->group_numbers = RT_NEW(arena, int32_t, group_count);
    destination->trees =
        RT_NEW(arena, rt_forest_tree,
               rt_forest_count_estimators(destination) * destination->trees_per_estimator);
    return arena->failed ? rt_set_out_of_memory(err)
                         : rt_score_copy_for_model(&source->score, true, destination->options,
                                                   arena, &destination->score, err);
}

[[nodiscard]] static rtree_status merge_groups(const rtree_forest *const *forests, int64_t count,
                                               rt_arena *scratch, rtree_forest *merged,
                                               rtree_error *err)
{
    int64_t group_count = 0, group_size = forests[0]->sampling.group_size,
            trees_per_group = group_size * forests[0]->trees_per_estimator;
    for (int64_t i = 0; i < count; i++)
        group_count += forests[i]->group_count;
    if (group_count * group_size > rt_keys[RT_KEY_TREES].int_max)
        return rt_set_error(err, RTREE_LIMIT_EXCEEDED, "a forest has at most %" PRId64 " trees",
                            rt_keys[RT_KEY_TREES].int_max);
    rt_sort_item *order = RT_NEW(scratch, rt_sort_item, 2 * group_count);
    const rt_forest_tree **sources = RT_NEW(scratch, const rt_forest_tree *, group_count);
    if (!order || !sources)
        return rt_set_out_of_memory(err);
    for (int64_t i = 0, next = 0; i < count; i++)
        for (int64_t group = 0; group < forests[i]->group_count; group++, next++) {
            order[next] = (rt_sort_item){(uint64_t)forests[i]->group_numbers[group], (int32_t)next};
            sources[next] = forests[i]->trees + group * trees_per_group;
        }
    rt_sort_items(order, order + group_count, group_count);
    for (int64_t group = 1; group < group_count; group++)
        if (order[group].key == order[group - 1].key)
            return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                                "the same trees are given twice, from tree %" PRId64,
                                (int64_t)order[group].key * group_size);
    RT_TRY(copy_metadata(forests[0], (int64_t)order[0].key, group_count, merged, err));
    for (int64_t group = 0; group < group_count; group++) {
        merged->group_numbers[group] = (int32_t)order[group].key;
        for (int64_t tree = 0; tree < trees_per_group && !merged->arena.failed; tree++)
            merged->trees[group * trees_per_group + tree] =
                rt_forest_tree_copy(merged, sources[order[group].index] + tree, &merged->arena);
    }
    return merged->arena.failed ? rt_set_out_of_memory(err)
                                : rt_forest_compile_predictor(merged, &merged->arena, err);
}

rtree_status rtree_forest_merge(const rtree_forest *const *forests, int64_t count,
                                rtree_forest **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(forests);
    if (count < 1)
        return rt_set_error(
            err, RTREE_INVALID_ARGUMENT,
            "there are no forests to merge: count is %" PRId64 ", but must be at least 1", count);
    for (int64_t i = 0; i < count; i++)
        RT_TRY(check_mergeable(forests[0], forests[i], i, err));
    rtree_forest *merged = rt_forest_create();
    if (!merged)
        return rt_set_out_of_memory(err);
    rt_arena scratch = {};
    rtree_status status = merge_groups(forests, count, &scratch, merged, err);
    rt_arena_free(&scratch);
    if (status == RTREE_OK)
        *out = merged;
    else
        rtree_forest_free(merged);
    return status;
}

/* Removes the groups of `retrained` whose numbers lie in the gaps between those of `forest`. */
static void remove_absent_groups(const rtree_forest *forest, rtree_forest *retrained)
{
    int64_t trees_per_group = retrained->sampling.group_size * retrained->trees_per_estimator;
    int64_t kept_count = 0;
    for (int64_t group = 0; group < retrained->group_count; group++) {
        if (kept_count < forest->group_count &&
            retrained->group_numbers[group] != forest->group_numbers[kept_count])
            continue;
        retrained->group_numbers[kept_count] = retrained->group_numbers[group];
        memmove(retrained->trees + kept_count++ * trees_per_group,
                retrained->trees + group * trees_per_group,
                (size_t)trees_per_group * sizeof *retrained->trees);
    }
    retrained->group_count = kept_count;
}

/* The boosters of release 1.0 have other subsamples and standard errors, so no new booster can join
 * them. Trains the boosters of `forest` again, with the added ones up to the number `end`. */
[[nodiscard]] static rtree_status retrain_unpaired_forest(const rtree_forest *forest,
                                                          const rtree_data *data, int64_t end,
                                                          rtree_options *options,
                                                          rtree_forest **out, rtree_error *err)
{
    int64_t first = rt_forest_get_estimator_number(forest, 0);
    rt_option_set_int(options, RT_KEY_FIRST_TREE, first);
    rt_option_set_int(options, RT_KEY_TREE_COUNT, end - first);
    rtree_forest *retrained = nullptr;
    RT_TRY(rt_check_forest_memory(data, options, err));
    RT_TRY(rt_forest_fit(data, options, &retrained, err));
    remove_absent_groups(forest, retrained);
    rtree_status status = rtree_forest_merge((const rtree_forest *[]){retrained}, 1, out, err);
    rtree_forest_free(retrained);
    if (status == RTREE_OK)
        rt_set_message(err,
                       "the forest's boosters are from release 1.0, so they were trained again "
                       "with the added ones");
    return status;
}

rtree_status rtree_forest_extend(const rtree_forest *forest, const rtree_data *data, int64_t trees,
                                 const rtree_options *options, rtree_forest **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    rt_limit_call_memory(rt_parse_forest_params(options).max_memory);
    rtree_data refit_data;
    RT_TRY(rt_forest_make_refit_data(forest, data, &refit_data, err));
    int64_t first =
        rt_forest_get_estimator_number(forest, rt_forest_count_estimators(forest) - 1) + 1;
    int64_t max_added_count = rt_keys[RT_KEY_TREES].int_max - first;
    if (trees < 1 || trees > max_added_count)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "trees is %" PRId64 ", but must be from 1 to %" PRId64, trees,
                            max_added_count);
    rtree_options added_options = rt_forest_make_refit_options(forest, options);
    if (forest->kind == RT_ENSEMBLE_BOOSTED && !forest->sampling.is_paired)
        return retrain_unpaired_forest(forest, data, first + trees, &added_options, out, err);
    rt_option_set_int(&added_options, RT_KEY_FIRST_TREE, first);
    rt_option_set_int(&added_options, RT_KEY_TREE_COUNT, trees);
    /* The stored kind and nuisance estimates define the new trees, not this release's defaults. */
    bool is_random_forest = forest->kind == RT_ENSEMBLE_RANDOM_FOREST;
    if (is_random_forest) {
        rt_option_set_int(&added_options, RT_KEY_STAGES, 1);
        for (int i = 0; i < RT_NUISANCE_ROLE_COUNT; i++)
            if (forest->nuisances[i].values)
                refit_data.roles[rt_nuisance_roles[i]] = forest->nuisances[i];
    }
    rtree_forest *added = nullptr;
    RT_TRY(rt_check_forest_memory(&refit_data, &added_options, err));
    RT_TRY(rt_forest_fit(&refit_data, &added_options, &added, err));
    if (is_random_forest) {
        added->options = forest->options;
        added->config_hash = forest->config_hash;
    }
    const rtree_forest *parts[2] = {forest, added};
    rtree_status status = rtree_forest_merge(parts, 2, out, err);
    rtree_forest_free(added);
    return status;
}
