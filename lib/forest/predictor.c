#include "forest/predictor.h"

static bool is_zero_tree(const rt_forest_tree *tree, int64_t width)
{
    bool is_zero = tree->structure.split_count == 0;
    for (int64_t k = 0; is_zero && k < width; k++)
        is_zero = tree->values[k] == 0;
    return is_zero;
}

static int64_t count_interaction_trees(const rtree_forest *forest, int64_t tree_count)
{
    int64_t count = 0;
    for (int64_t index = 0; index < tree_count; index++)
        if (rt_forest_is_init_tree(forest, index) &&
            !rt_is_step_function(&forest->trees[index].structure))
            count = rt_max(count,
                           index % forest->trees_per_estimator - forest->boosting.round_count + 1);
    return count;
}

/* Returns nullptr if a limit is exceeded, or if arena->failed. */
static const rt_predictor *create_predictor(const rtree_forest *forest, rt_arena *arena)
{
    int64_t tree_count = rt_forest_count_estimators(forest) * forest->trees_per_estimator;
    int64_t width = forest->leaf_width;
    if (tree_count >= INT32_MAX)
        return nullptr;
    rt_predictor *predictor = RT_NEW(arena, rt_predictor, 1);
    const rt_forest_tree **rounds = RT_NEW(arena, const rt_forest_tree *, tree_count);
    const rt_forest_tree **steps = RT_NEW(arena, const rt_forest_tree *, tree_count);
    int32_t *round_offsets = RT_NEW_ZERO(arena, int32_t, tree_count + 1), round_count = 0;
    int32_t *init_offsets = RT_NEW_ZERO(arena, int32_t, tree_count + 1), init_count = 0;
    if (arena->failed)
        return nullptr;
    int64_t interaction_count = count_interaction_trees(forest, tree_count);
    for (int64_t index = 0; index < tree_count; index++) {
        const rt_forest_tree *tree = &forest->trees[index];
        bool is_step_function =
            index % forest->trees_per_estimator >= forest->boosting.round_count + interaction_count;
        if (!is_zero_tree(tree, width))
            *(is_step_function ? &steps[init_count++] : &rounds[round_count++]) = tree;
        round_offsets[index + 1] = round_count;
        init_offsets[index + 1] = init_count;
    }
    *predictor = (rt_predictor){.interaction_count = interaction_count,
                                .round_sources = rounds,
                                .round_offsets = round_offsets,
                                .init_offsets = init_offsets};
    const rtree_schema *schema = &forest->schema;
    bool is_compiled =
        rt_compile_trees(schema, rounds, round_count, width, arena, &predictor->rounds) &&
        rt_compile_init_tables(schema, steps, init_count, width, arena, &predictor->init_model);
    return is_compiled ? predictor : nullptr;
}

rtree_status rt_forest_compile_predictor(rtree_forest *forest, rt_arena *arena, rtree_error *err)
{
    rt_arena tables = {};
    forest->predictor = forest->sampling.is_paired ? create_predictor(forest, &tables) : nullptr;
    rtree_status status = tables.failed ? rt_set_out_of_memory(err) : RTREE_OK;
    if (forest->predictor)
        rt_arena_adopt(arena, &tables);
    rt_arena_free(&tables);
    return status;
}
