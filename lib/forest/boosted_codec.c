/* The boosting rounds and the initial model each have a dictionary, because the rounds use few of a
 * categorical feature's levels and the initial model may use them all. */
#include "forest/boosted_codec.h"

#include <float.h>

#include "io/bytes.h"
#include "tree/structure_codec.h"

static int64_t count_trees(const rtree_forest *forest)
{
    return rt_forest_count_estimators(forest) * forest->trees_per_estimator;
}

/* Returns whether value `index` of `tree` is its leaf scale times a float, to which it sets
 * *multiplier. */
static bool find_multiplier(const rtree_forest *forest, const rt_forest_tree *tree, int64_t index,
                            float *multiplier)
{
    double scale = forest->boosting.leaf_scales[index % forest->leaf_width];
    double value = tree->values[index], ratio = value / scale;
    *multiplier = fabs(ratio) <= FLT_MAX ? (float)ratio : 0;
    double decoded = scale * *multiplier;
    return decoded == value && !signbit(decoded) == !signbit(value);
}

static void write_leaf_values(rtree_buffer *out, const rtree_forest *forest,
                              const rt_forest_tree *tree)
{
    int64_t count = (tree->structure.split_count + 1) * forest->leaf_width;
    float multiplier = 0;
    bool has_floats = forest->boosting.leaf_scales != nullptr;
    for (int64_t i = 0; has_floats && i < count; i++)
        has_floats = find_multiplier(forest, tree, i, &multiplier);
    rt_write_count(out, has_floats);
    if (!has_floats) {
        rt_write_doubles(out, tree->values, count);
        return;
    }
    unsigned char *bytes = rt_buffer_extend(out, 4 * count);
    for (int64_t i = 0; bytes && i < count; i++) {
        uint32_t bits = 0;
        find_multiplier(forest, tree, i, &multiplier);
        memcpy(&bits, &multiplier, sizeof bits);
        rt_bytes_store(bytes + 4 * i, bits, 4);
    }
}

static double *read_leaf_values(rt_reader *reader, const rtree_forest *forest, int64_t leaf_count)
{
    const double *scales = forest->boosting.leaf_scales;
    int64_t count = leaf_count * forest->leaf_width;
    if (!rt_read_count(reader, 0, scales != nullptr, "type of a tree's leaf values"))
        return rt_read_doubles(reader, count, "a tree's leaf values");
    double *values = rt_reader_allocate(reader, count, sizeof *values, 4, "a tree's leaf values");
    const unsigned char *bytes = rt_read_bytes(reader, count, 4, "a tree's leaf values");
    for (int64_t i = 0; scales && values && bytes && i < count; i++) {
        uint32_t bits = (uint32_t)rt_bytes_load(bytes + 4 * i, 4);
        float multiplier = 0;
        memcpy(&multiplier, &bits, sizeof multiplier);
        values[i] = scales[i % forest->leaf_width] * multiplier;
    }
    return values;
}

void rt_write_boosted_trees(rtree_buffer *out, const rtree_forest *forest)
{
    rt_arena arena = {};
    int64_t tree_count = count_trees(forest);
    const rt_tree_structure **structures = RT_NEW(&arena, const rt_tree_structure *, tree_count);
    rt_split_dictionary dictionaries[2] = {};
    for (int is_init = 0; is_init < 2 && !arena.failed; is_init++) {
        int64_t count = 0;
        for (int64_t tree = 0; tree < tree_count; tree++)
            if (rt_forest_is_init_tree(forest, tree) == is_init)
                structures[count++] = &forest->trees[tree].structure;
        dictionaries[is_init] =
            rt_split_dictionary_create(&forest->schema, structures, count, &arena);
        if (!arena.failed)
            rt_write_split_dictionary(out, &dictionaries[is_init]);
    }
    for (int64_t tree = 0; tree < tree_count && !arena.failed; tree++) {
        rt_write_indexed_tree_structure(out, &dictionaries[rt_forest_is_init_tree(forest, tree)],
                                        &forest->trees[tree].structure);
        write_leaf_values(out, forest, &forest->trees[tree]);
    }
    out->failed |= arena.failed;
    rt_arena_free(&arena);
}

void rt_read_boosted_trees(rt_reader *reader, rtree_forest *forest)
{
    rt_split_dictionary dictionaries[2];
    for (int is_init = 0; is_init < 2; is_init++)
        dictionaries[is_init] = rt_read_split_dictionary(reader, &forest->schema);
    for (int64_t index = 0; index < count_trees(forest) && reader->status == RTREE_OK; index++) {
        rt_forest_tree *tree = &forest->trees[index];
        rt_read_indexed_tree_structure(reader, &forest->schema,
                                       &dictionaries[rt_forest_is_init_tree(forest, index)],
                                       &tree->structure);
        tree->values = read_leaf_values(reader, forest, tree->structure.split_count + 1);
    }
}
