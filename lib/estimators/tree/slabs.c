#include "estimators/tree/slabs.h"

/* The slices `first` to `last`, inclusive, of one slab. */
typedef struct slice_range {
    int32_t slab, first, last;
} slice_range;

typedef struct slab_tree_builder {
    const rt_slab *slabs;
    slice_range *ranges; /* by split */
    int32_t split_count, leaf_count;
} slab_tree_builder;

/* Returns the child reference for `range`: the index of a newly queued split, or ~leaf. */
static int32_t add_node(slab_tree_builder *state, slice_range range)
{
    while (range.first == range.last) {
        const rt_slab *slab = &state->slabs[range.slab];
        if (slab->first_child < 0)
            return ~state->leaf_count++;
        int32_t child_slab = slab->first_child + range.first * slab->child_stride;
        range = (slice_range){child_slab, 0, state->slabs[child_slab].cut_count};
    }
    state->ranges[state->split_count] = range;
    return state->split_count++;
}

rtree_status rt_build_slab_tree(const rt_slab *slabs, int64_t leaf_count, rt_arena *arena,
                                rt_tree_structure *structure, rtree_error *err)
{
    rt_arena scratch = {};
    rt_split *splits = RT_NEW(&scratch, rt_split, leaf_count);
    slab_tree_builder state = {.slabs = slabs, .ranges = RT_NEW(&scratch, slice_range, leaf_count)};
    if (!scratch.failed)
        add_node(&state, (slice_range){0, 0, slabs[0].cut_count});
    for (int32_t i = 0; i < state.split_count; i++) {
        slice_range range = state.ranges[i];
        int32_t middle = (range.first + range.last) / 2;
        splits[i] = (rt_split){.threshold = slabs[range.slab].cuts[middle],
                               .feature = slabs[range.slab].feature};
        splits[i].child[0] = add_node(&state, (slice_range){range.slab, range.first, middle});
        splits[i].child[1] = add_node(&state, (slice_range){range.slab, middle + 1, range.last});
    }
    rt_tree_structure unordered = {.split_count = state.split_count, .splits = splits};
    rtree_status status = scratch.failed
                              ? rt_set_out_of_memory(err)
                              : rt_tree_structure_rewrite(&unordered, nullptr, arena, structure,
                                                          nullptr, nullptr, err);
    rt_arena_free(&scratch);
    return status;
}

rtree_status rt_set_missing_directions(const rt_tree_fit_context *context, rt_row_list rows,
                                       rt_tree_structure *structure)
{
    rt_arena scratch = {};
    int32_t *complete_rows = RT_NEW(&scratch, int32_t, rows.count);
    if (!complete_rows)
        return rt_set_out_of_memory(context->err);
    int64_t count = 0, feature_count = context->ranks.feature_count;
    for (int64_t i = 0; i < rows.count; i++) {
        bool has_missing = false;
        for (int64_t j = 0; j < feature_count; j++)
            has_missing |=
                isnan(rt_feature_view_get(&context->ranks.features, rows.indices[i], j)) != 0;
        complete_rows[count] = rows.indices[i];
        count += !has_missing;
    }
    double *weight = nullptr;
    rtree_status status = rt_sum_node_weights(
        context, structure, (rt_row_list){complete_rows, count}, &scratch, &weight);
    for (int32_t split = 0; status == RTREE_OK && split < structure->split_count; split++)
        structure->splits[split].missing_right = weight[rt_get_child_index(structure, split, 1)] >
                                                 weight[rt_get_child_index(structure, split, 0)];
    rt_arena_free(&scratch);
    return status;
}
