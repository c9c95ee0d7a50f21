#include "forest/codec.h"

#include "forest/boosted_codec.h"
#include "forest/predictor.h"

#include "score/objective.h"
#include "tree/structure_codec.h"

static constexpr int MAX_TREE_COUNT = 1 << 22;
static constexpr int MAX_LEAF_WIDTH = 1 << 24;

static void write_tree(rtree_buffer *out, const rtree_forest *forest, const rt_forest_tree *tree)
{
    int64_t leaf_count = tree->structure.split_count + 1;
    rt_write_tree_structure(out, &tree->structure);
    if (forest->leaf_width > 0) {
        rt_write_doubles(out, tree->values, leaf_count * forest->leaf_width);
        return;
    }
    for (int64_t leaf = 0; leaf < leaf_count; leaf++)
        rt_write_count(out, tree->leaf_offsets[leaf + 1] - tree->leaf_offsets[leaf]);
    rt_write_ints(out, tree->leaf_rows, tree->leaf_offsets[leaf_count]);
}

static void read_tree(rt_reader *reader, const rtree_forest *forest, rt_forest_tree *tree)
{
    rt_read_tree_structure(reader, &forest->schema, &tree->structure);
    int64_t leaf_count = tree->structure.split_count + 1, row_count = forest->score.row_count;
    if (forest->leaf_width > 0) {
        tree->values =
            rt_read_doubles(reader, leaf_count * forest->leaf_width, "a tree's leaf values");
        return;
    }
    int32_t *leaf_offsets = tree->leaf_offsets =
        rt_reader_allocate(reader, leaf_count + 1, sizeof *leaf_offsets, 1, "a tree's leaves");
    for (int64_t leaf = 0; leaf < leaf_count && reader->status == RTREE_OK; leaf++)
        leaf_offsets[leaf + 1] =
            leaf_offsets[leaf] +
            (int32_t)rt_read_count(reader, 1, row_count - leaf_offsets[leaf], "a leaf's size");
    if (reader->status == RTREE_OK)
        tree->leaf_rows = rt_read_ints(reader, leaf_offsets[leaf_count], 0, (int32_t)row_count - 1,
                                       "a leaf's rows");
}

static void write_sampling(rtree_buffer *out, const rt_sampling *sampling)
{
    rt_write_uint64(out, sampling->seed);
    rt_write_count(out, sampling->unit_count);
    rt_write_count(out, sampling->group_size);
    rt_write_count(out, sampling->bag_size);
    rt_write_count(out, sampling->subsample_size);
    rt_write_count(out, sampling->honest);
    rt_write_count(out, sampling->splitting_size);
}

static void read_sampling(rt_reader *reader, int64_t row_count, rt_sampling *sampling)
{
    sampling->seed = rt_read_uint64(reader);
    sampling->unit_count = rt_read_count(reader, 1, row_count, "the sampling units");
    sampling->group_size =
        rt_read_count(reader, 1, rt_keys[RT_KEY_GROUP_SIZE].int_max, "the group size");
    sampling->bag_size = rt_read_count(reader, 1, sampling->unit_count, "the size of a bag");
    sampling->subsample_size = rt_read_count(reader, 1, sampling->bag_size, "the size of a sample");
    sampling->honest = rt_read_count(reader, 0, 1, "the honesty flag");
    sampling->splitting_size = rt_read_count(reader, 0, sampling->subsample_size - sampling->honest,
                                             "the splitting units");
}

/* The columns that have a value for each training row. */
static void write_training_columns(rtree_buffer *out, const rtree_forest *forest)
{
    const rt_linear_design *linear = &forest->linear;
    for (int i = 0; i < RT_NUISANCE_ROLE_COUNT; i++) {
        rt_write_count(out, forest->nuisances[i].column_count);
        rt_write_doubles(out, forest->nuisances[i].values,
                         forest->score.row_count * forest->nuisances[i].column_count);
    }
    rt_write_count(out, linear->feature_count);
    if (linear->feature_count == 0)
        return;
    rt_write_ints(out, linear->feature_indices, linear->feature_count);
    rt_write_doubles(out, linear->scales, linear->feature_count);
    rt_write_doubles(out, linear->values, forest->score.row_count * linear->feature_count);
}

static void read_training_columns(rt_reader *reader, rtree_forest *forest)
{
    const rt_score *score = &forest->score;
    const int64_t column_counts[RT_NUISANCE_ROLE_COUNT] = {
        score->outcome_count, score->treatment_count, score->instrument_count,
        score->outcome_count};
    for (int i = 0; i < RT_NUISANCE_ROLE_COUNT; i++) {
        int64_t expected =
            rt_score_uses_nuisance(score->type, rt_nuisance_roles[i]) ? column_counts[i] : 0;
        rt_role *nuisance = &forest->nuisances[i];
        nuisance->column_count = rt_read_count(reader, expected, expected, "a nuisance estimate");
        if (nuisance->column_count > 0)
            nuisance->values = rt_read_doubles(reader, score->row_count * nuisance->column_count,
                                               "a nuisance estimate");
    }
    rt_linear_design *linear = &forest->linear;
    linear->feature_count = rt_read_count(
        reader, 0, score->type->supports_polynomial ? forest->schema.feature_count : 0,
        "the linear features");
    if (linear->feature_count == 0)
        return;
    linear->feature_indices =
        rt_read_ints(reader, linear->feature_count, 0, (int32_t)forest->schema.feature_count - 1,
                     "the linear features");
    linear->scales = rt_read_doubles(reader, linear->feature_count, "the linear features");
    linear->values =
        rt_read_doubles(reader, score->row_count * linear->feature_count, "the linear features");
}

static void write_boosting_metadata(rtree_buffer *out, const rtree_forest *forest)
{
    const rt_boosting_metadata *metadata = &forest->boosting;
    rt_write_doubles(out, forest->base_score, forest->leaf_width);
    rt_write_doubles(out, forest->bounds, 2 * forest->leaf_width);
    rt_write_count(out, metadata->round_count);
    for (int r = 0; r < RT_BOOSTER_CONFIG_COUNT; r++) {
        rt_write_count(out, metadata->configs[r].has_init_model);
        rt_write_count(out, metadata->configs[r].round_count);
    }
    rt_write_doubles(out, metadata->feature_probabilities, forest->schema.feature_count);
    rt_write_count(out, forest->sampling.is_paired);
    if (!forest->sampling.is_paired)
        return;
    for (int r = 0; r < RT_BOOSTER_CONFIG_COUNT; r++)
        rt_write_count(out, metadata->configs[r].subsample_round_count);
    rt_write_doubles(out, metadata->min_std_errors, forest->leaf_width);
    rt_write_doubles(out, metadata->leaf_scales, forest->leaf_width);
}

/* The fields that model format 2 added. */
static void read_paired_metadata(rt_reader *reader, rtree_forest *forest)
{
    rt_boosting_metadata *metadata = &forest->boosting;
    bool is_paired = reader->format_version >= 2 && rt_read_count(reader, 0, 1, "the pairing flag");
    forest->sampling.is_paired = is_paired;
    for (int r = 0; r < RT_BOOSTER_CONFIG_COUNT; r++) {
        rt_booster_config *config = &metadata->configs[r];
        config->subsample_round_count =
            is_paired
                ? (int32_t)rt_read_count(reader, 1, config->round_count, "a booster configuration")
                : config->round_count;
    }
    if (!is_paired)
        return;
    metadata->min_std_errors =
        rt_read_doubles(reader, forest->leaf_width, "the least standard errors");
    metadata->leaf_scales = rt_read_doubles(reader, forest->leaf_width, "the leaf scales");
}

static void read_boosting_metadata(rt_reader *reader, rtree_forest *forest)
{
    rt_boosting_metadata *metadata = &forest->boosting;
    forest->kind = RT_ENSEMBLE_BOOSTED;
    forest->base_score = rt_read_doubles(reader, forest->leaf_width, "the base score");
    forest->bounds = rt_read_doubles(reader, 2 * forest->leaf_width, "the bounds");
    metadata->round_count = rt_read_count(
        reader, 2, rt_min(forest->trees_per_estimator, RT_MAX_ROUNDS), "the round count");
    for (int r = 0; r < RT_BOOSTER_CONFIG_COUNT; r++) {
        metadata->configs[r].has_init_model =
            rt_read_count(reader, 0, 1, "a booster configuration");
        metadata->configs[r].round_count =
            (int32_t)rt_read_count(reader, 2, metadata->round_count, "a booster configuration");
    }
    const double *probabilities = metadata->feature_probabilities =
        rt_read_doubles(reader, forest->schema.feature_count, "the feature probabilities");
    for (int64_t j = 0; j < forest->schema.feature_count && reader->status == RTREE_OK; j++)
        rt_reader_require(reader, probabilities[j] >= 0 && probabilities[j] <= 1,
                          "the feature probabilities");
    read_paired_metadata(reader, forest);
}

static void write_layout(rtree_buffer *out, const rtree_forest *forest)
{
    rt_write_count(out, forest->leaf_width);
    rt_write_count(out, forest->has_leaf_weights);
    rt_write_count(out, forest->trees_per_estimator);
    if (forest->kind == RT_ENSEMBLE_BOOSTED)
        write_boosting_metadata(out, forest);
    rt_write_count(out, forest->group_count);
    rt_write_ints(out, forest->group_numbers, forest->group_count);
}

static void read_layout(rt_reader *reader, rtree_forest *forest)
{
    const rt_score *score = &forest->score;
    forest->leaf_width = rt_read_count(reader, 0, MAX_LEAF_WIDTH, "the width of a leaf");
    forest->has_leaf_weights = rt_read_count(reader, 0, forest->leaf_width > 1, "the weight flag");
    forest->trees_per_estimator =
        rt_read_count(reader, 1, MAX_TREE_COUNT, "the tree count of a base estimator");
    bool is_consistent = forest->leaf_width == 0 ? score->values != nullptr
                                                 : rt_score_should_store_moments(score) &&
                                                       forest->linear.feature_count == 0;
    if (forest->trees_per_estimator > 1) {
        read_boosting_metadata(reader, forest);
        is_consistent = score->type->objective && forest->linear.feature_count == 0 &&
                        forest->leaf_width == rt_count_links(score) && forest->leaf_width > 0 &&
                        !forest->has_leaf_weights &&
                        (forest->sampling.is_paired || !score->type->objective->apply_inverse_link);
    } else if (forest->leaf_width > 0) {
        is_consistent &= forest->leaf_width == score->moment_count + forest->has_leaf_weights;
    }
    rt_reader_require(reader, is_consistent, "the layout of the leaves");
    forest->group_count = rt_read_count(reader, 1, MAX_TREE_COUNT, "the number of groups");
    const int32_t *numbers = forest->group_numbers =
        rt_read_ints(reader, forest->group_count, 0, MAX_TREE_COUNT, "the groups");
    for (int64_t group = 1; group < forest->group_count && reader->status == RTREE_OK; group++)
        rt_reader_require(reader, numbers[group - 1] < numbers[group], "the order of the groups");
}

static void write_forest(const void *model, rtree_buffer *out)
{
    const rtree_forest *forest = model;
    rt_write_options(out, forest->options);
    rt_write_schema(out, &forest->schema);
    rt_write_score(out, &forest->score);
    rt_write_uint64(out, forest->fingerprint);
    rt_write_uint64(out, forest->config_hash);
    write_sampling(out, &forest->sampling);
    write_training_columns(out, forest);
    write_layout(out, forest);
    if (forest->kind == RT_ENSEMBLE_BOOSTED)
        rt_write_boosted_trees(out, forest);
    else
        for (int64_t tree = 0; tree < rt_forest_count_estimators(forest); tree++)
            write_tree(out, forest, &forest->trees[tree]);
}

static void *read_forest(rt_reader *reader)
{
    rtree_forest *forest = rt_reader_allocate(reader, 1, sizeof *forest, 1, "the forest");
    if (!forest)
        return nullptr;
    forest->options = rt_read_options(reader);
    forest->schema = rt_read_schema(reader);
    rt_read_score(reader, forest->options, &forest->score);
    if (reader->status != RTREE_OK)
        return nullptr;
    forest->fingerprint = rt_read_uint64(reader);
    forest->config_hash = rt_read_uint64(reader);
    read_sampling(reader, forest->score.row_count, &forest->sampling);
    read_training_columns(reader, forest);
    read_layout(reader, forest);
    int64_t tree_count = rt_forest_count_estimators(forest) * forest->trees_per_estimator;
    forest->trees =
        rt_reader_allocate(reader, tree_count, sizeof *forest->trees, 4, "the number of trees");
    if (forest->kind == RT_ENSEMBLE_BOOSTED && reader->format_version >= 2)
        rt_read_boosted_trees(reader, forest);
    else
        for (int64_t tree = 0; tree < tree_count && reader->status == RTREE_OK; tree++)
            read_tree(reader, forest, &forest->trees[tree]);
    if (reader->status == RTREE_OK)
        reader->status = rt_forest_compile_predictor(forest, reader->arena, reader->err);
    return forest;
}

const rt_codec rt_forest_codec = {RT_KIND_FOREST, write_forest, read_forest};
