
#include "forest/forest.h"

#include <string.h>

const rt_role_id rt_nuisance_roles[RT_NUISANCE_ROLE_COUNT] = {
    RT_ROLE_OUTCOME_FIT, RT_ROLE_TREATMENT_FIT, RT_ROLE_INSTRUMENT_FIT, RT_ROLE_PSEUDO_OUTCOME};

rtree_forest *rt_forest_create(void)
{
    rt_arena arena = {};
    rtree_forest *forest = RT_NEW_ZERO(&arena, rtree_forest, 1);
    if (forest)
        forest->arena = arena;
    return forest;
}

void rt_forest_free(rtree_forest *forest)
{
    if (forest)
        rt_arena_free(&forest->arena);
}

rt_role rt_forest_get_nuisance(const rtree_forest *forest, rt_role_id role)
{
    for (int i = 0; i < RT_NUISANCE_ROLE_COUNT; i++)
        if (rt_nuisance_roles[i] == role)
            return forest->nuisances[i];
    return (rt_role){};
}

rtree_options rt_forest_make_refit_options(const rtree_forest *forest,
                                           const rtree_options *call_options)
{
    rtree_options view = rt_options_overlay(forest->options, call_options);
    memcpy(view.values, forest->options->values, sizeof view.values);
    rt_forest_params call_params = rt_parse_forest_params(call_options);
    rt_option_set_int(&view, RT_KEY_THREADS, call_params.execution.max_threads);
    rt_option_set_int(&view, RT_KEY_MAX_MEMORY, call_params.max_memory);
    return view;
}

rtree_status rt_forest_get_training_sample(const rtree_forest *forest, const rtree_data *data,
                                           rt_arena *arena, rt_sample *sample, rtree_error *err)
{
    RT_REQUIRE(forest);
    RT_REQUIRE(data);
    bool is_same_data =
        data->x.rows == forest->score.row_count && data->x.cols == forest->schema.feature_count &&
        rt_data_compute_fingerprint(data, forest->sampling.is_paired) == forest->fingerprint;
    /* Merging copies lowers the unit count, so the stored count shows whether the fit merged any. A
     * forest of format 1 never did. */
    rtree_data unmerged = *data;
    unmerged.duplicates = RT_NO_DUPLICATES;
    if (is_same_data)
        RT_TRY(rt_sample_create(&unmerged, forest->options, arena, sample, err));
    if (is_same_data && sample->unit_count != forest->sampling.unit_count)
        RT_TRY(rt_sample_create(data, forest->options, arena, sample, err));
    if (!is_same_data || sample->unit_count != forest->sampling.unit_count)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "this is not the forest's training data: x or a role differs");
    return RTREE_OK;
}

rtree_status rt_forest_make_refit_data(const rtree_forest *forest, const rtree_data *data,
                                       rtree_data *view, rtree_error *err)
{
    rt_arena arena = {};
    rt_sample sample;
    rtree_status status = rt_forest_get_training_sample(forest, data, &arena, &sample, err);
    rt_arena_free(&arena);
    RT_TRY(status);
    *view = *data;
    view->fitted_score = &forest->score;
    if (sample.duplicates.copy_count == 0)
        view->duplicates = RT_NO_DUPLICATES;
    return RTREE_OK;
}

rt_forest_tree rt_forest_tree_copy(const rtree_forest *forest, const rt_forest_tree *tree,
                                   rt_arena *arena)
{
    int64_t leaf_count = tree->structure.split_count + 1;
    rt_forest_tree copy = {.structure = rt_tree_structure_copy(&tree->structure, arena)};
    if (forest->leaf_width > 0) {
        copy.values = RT_NEW_COPY(arena, double, tree->values, leaf_count * forest->leaf_width);
    } else {
        copy.leaf_offsets = RT_NEW_COPY(arena, int32_t, tree->leaf_offsets, leaf_count + 1);
        copy.leaf_rows =
            RT_NEW_COPY(arena, int32_t, tree->leaf_rows, tree->leaf_offsets[leaf_count]);
    }
    return copy;
}

void rt_group_rows_by_leaf(const int32_t *rows, const int32_t *leaf_indices, int64_t row_count,
                           int64_t leaf_count, const int32_t *positions, int32_t *leaf_offsets,
                           int32_t *leaf_rows)
{
    memset(leaf_offsets, 0, (size_t)(leaf_count + 1) * sizeof *leaf_offsets);
    for (int64_t i = 0; i < row_count; i++)
        leaf_offsets[leaf_indices[i]]++;
    for (int64_t leaf = 0; leaf < leaf_count; leaf++)
        leaf_offsets[leaf + 1] += leaf_offsets[leaf];
    for (int64_t i = row_count - 1; i >= 0; i--)
        leaf_rows[--leaf_offsets[leaf_indices[i]]] = positions ? positions[rows[i]] : rows[i];
}
