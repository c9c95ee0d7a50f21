/* Compiles trees; tree_evaluator.c evaluates them. */
#include "forest/compiled_trees.h"

#include <string.h>

#include "base/sort.h"

static constexpr int64_t MAX_CONDITION_COUNT = INT64_C(1) << (32 - RT_NODE_OFFSET_BITS);
/* Bounds rt_feature_conditions.flags at about 128 bytes for each condition. */
static constexpr int32_t MAX_LEVEL_COUNT = 1024;

/* A distinct categorical condition, and its index among those on its feature. */
typedef struct level_condition {
    const rt_split *split;
    const int32_t *levels;
    uint32_t index;
} level_condition;

typedef struct tree_compiler {
    rt_compiled_trees *compiled;
    const rt_forest_tree *const *trees;
    rt_arena *arena, scratch;
    rt_feature_conditions *features; /* by feature, used or not */
    int64_t *listed_bin_counts;      /* by feature: the total over its categorical conditions */
    /* By split of all the trees: the index of its condition among those on its feature. */
    uint32_t *condition_indices;
    /* The categorical conditions in order of first use, and an open-addressing hash table of 1 +
     * their positions. slot_count is a power of 2. */
    level_condition *level_conditions;
    uint32_t *slots, level_condition_count;
    int64_t slot_count;
} tree_compiler;

static bool is_same_condition(level_condition a, level_condition b)
{
    return a.split->feature == b.split->feature &&
           a.split->missing_right == b.split->missing_right &&
           a.split->levels.count == b.split->levels.count &&
           (!a.levels || !b.levels ||
            memcmp(a.levels, b.levels, (size_t)a.split->levels.count * sizeof *a.levels) == 0);
}

/* Returns the index of the categorical `split`'s condition, which it adds if it is new. */
static uint32_t intern_level_condition(tree_compiler *compiler, const rt_tree_structure *structure,
                                       const rt_split *split)
{
    level_condition condition = {
        split, split->levels.count > 0 ? structure->levels + split->levels.first : nullptr, 0};
    uint64_t hash = 2 * (uint64_t)split->feature + split->missing_right;
    for (int32_t k = 0; k < split->levels.count; k++)
        hash = hash * 1000003 + (uint64_t)condition.levels[k] + 1;
    for (hash = rt_mix_bits(hash);; hash++) {
        uint32_t *slot = &compiler->slots[hash & (uint64_t)(compiler->slot_count - 1)];
        if (*slot == 0) {
            condition.index = compiler->features[split->feature].count++;
            compiler->listed_bin_counts[split->feature] += split->levels.count + 1;
            compiler->level_conditions[compiler->level_condition_count++] = condition;
            *slot = compiler->level_condition_count;
            return condition.index;
        }
        if (is_same_condition(compiler->level_conditions[*slot - 1], condition))
            return compiler->level_conditions[*slot - 1].index;
    }
}

static void index_conditions(tree_compiler *compiler)
{
    const rt_compiled_trees *compiled = compiler->compiled;
    uint32_t *next_index = compiler->condition_indices;
    for (int64_t tree = 0; tree < compiled->tree_count; tree++) {
        const rt_tree_structure *structure = &compiler->trees[tree]->structure;
        for (int32_t s = 0; s < structure->split_count; s++) {
            const rt_split *split = &structure->splits[s];
            const rt_feature_entries *entries = &compiled->dictionary.features[split->feature];
            *next_index++ = split->categorical
                                ? intern_level_condition(compiler, structure, split)
                                : (uint32_t)(rt_find_entry(entries, split->threshold) +
                                             split->missing_right * entries->count);
        }
    }
}

/* Assigns each feature its range of conditions, and allocates its tables. Returns false if a limit
 * is exceeded. */
static bool allocate_conditions(tree_compiler *compiler)
{
    rt_compiled_trees *compiled = compiler->compiled;
    compiled->condition_count = RT_MAX_COMPILED_LEAVES;
    for (int32_t j = 0; j < compiled->dictionary.feature_count; j++) {
        const rt_feature_entries *entries = &compiled->dictionary.features[j];
        rt_feature_conditions *conditions = &compiler->features[j];
        if (entries->is_categorical && entries->count > MAX_LEVEL_COUNT)
            return false;
        conditions->flag_stride = (conditions->count + 7) / 8;
        conditions->count =
            entries->is_categorical ? 8 * conditions->flag_stride : 2 * (uint32_t)entries->count;
        conditions->feature = j;
        conditions->first = (uint32_t)compiled->condition_count;
        compiled->condition_count += conditions->count;
        compiled->used_feature_count += conditions->count > 0;
        compiled->max_bin_count = rt_max(compiled->max_bin_count, rt_count_entry_bins(entries));
        if (conditions->flag_stride == 0)
            continue;
        conditions->targets = RT_NEW(compiler->arena, uint32_t, conditions->count);
        conditions->bin_offsets = RT_NEW_ZERO(compiler->arena, uint32_t, conditions->count + 1);
        conditions->bins = RT_NEW(compiler->arena, uint16_t, compiler->listed_bin_counts[j]);
        conditions->flags =
            RT_NEW_ZERO(compiler->arena, uint8_t,
                        (int64_t)rt_count_entry_bins(entries) * conditions->flag_stride);
    }
    return compiled->condition_count <= MAX_CONDITION_COUNT;
}

/* Appends `condition` to the tables of its feature. */
static void tabulate_level_condition(const tree_compiler *compiler, level_condition condition)
{
    const rt_split *split = condition.split;
    const rt_feature_entries *entries = &compiler->compiled->dictionary.features[split->feature];
    rt_feature_conditions *conditions = &compiler->features[split->feature];
    uint32_t end = conditions->bin_offsets[conditions->list_count],
             stride = conditions->flag_stride;
    uint8_t *flags = conditions->flags + condition.index % stride;
    uint8_t flag = (uint8_t)(1U << condition.index / stride);
    for (int32_t k = 0; k < split->levels.count + split->missing_right; k++) {
        int64_t bin = k < split->levels.count ? rt_find_entry(entries, condition.levels[k])
                                              : entries->count + 1;
        conditions->bins[end++] = (uint16_t)bin;
        flags[bin * stride] |= flag;
    }
    conditions->targets[conditions->list_count++] = condition.index;
    conditions->bin_offsets[conditions->list_count] = end;
}

/* Within each window, the lists are in order of length, so that the ends of the loops over them are
 * predictable. The masks that a window writes stay close together. */
static void tabulate_level_conditions(const tree_compiler *compiler)
{
    constexpr int64_t WINDOW_SIZE = 1024;
    rt_sort_item items[2 * WINDOW_SIZE];
    for (int64_t first = 0; first < compiler->level_condition_count; first += WINDOW_SIZE) {
        const level_condition *window = compiler->level_conditions + first;
        int64_t count = rt_min(WINDOW_SIZE, compiler->level_condition_count - first);
        for (int32_t i = 0; i < count; i++)
            items[i] = (rt_sort_item){
                (uint64_t)window[i].split->levels.count + window[i].split->missing_right, i};
        rt_sort_items(items, items + count, count);
        for (int64_t i = 0; i < count; i++)
            tabulate_level_condition(compiler, window[items[i].index]);
    }
}

/* A tree's nodes start at a cache line, which then holds the first levels. An odd number of lines
 * spreads the roots over all the sets of a cache. */
static int64_t get_node_capacity(int64_t split_count)
{
    constexpr int64_t LINE_NODES = 64 / sizeof(rt_packed_node);
    return ((2 * split_count + LINE_NODES) / LINE_NODES | 1) * LINE_NODES;
}

/* Writes the mask splits and the nodes of one tree. */
static void compile_tree(const tree_compiler *compiler, const rt_tree_structure *structure,
                         const rt_compiled_tree *tree)
{
    struct queue_item {
        int32_t split_index, node, begin, end;
    } queue[RT_MAX_COMPILED_LEAVES];
    queue[0] = (struct queue_item){0, 0, 0, structure->split_count + 1};
    rt_packed_node *nodes = compiler->compiled->nodes + tree->root;
    nodes[0] = 0;
    for (int32_t head = 0, tail = 1; head < tail && structure->split_count > 0; head++) {
        struct queue_item item = queue[head];
        const rt_split *split = &structure->splits[item.split_index];
        uint32_t condition = compiler->features[split->feature].first +
                             compiler->condition_indices[tree->first_split + item.split_index];
        /* In preorder, the splits of the left subtree lie between a split and its right child. */
        int32_t middle =
            split->child[1] < 0 ? item.end - 1 : item.begin + split->child[1] - item.split_index;
        compiler->compiled->splits[tree->first_split + head] = (rt_mask_split){
            condition * RT_MASK_BYTES, (uint16_t)(item.begin * RT_MASK_BYTES),
            (uint16_t)(middle * RT_MASK_BYTES), (uint16_t)(item.end * RT_MASK_BYTES)};
        int32_t left_node = 2 * head + 1;
        nodes[item.node] = condition << RT_NODE_OFFSET_BITS | (uint32_t)(left_node - item.node);
        for (int side = 0; side < 2; side++)
            if (split->child[side] < 0)
                nodes[left_node + side] = (uint32_t)~split->child[side] << RT_NODE_OFFSET_BITS;
            else
                queue[tail++] =
                    (struct queue_item){split->child[side], left_node + side,
                                        side ? middle : item.begin, side ? item.end : middle};
    }
}

static void fill_tables(const tree_compiler *compiler)
{
    rt_compiled_trees *compiled = compiler->compiled;
    tabulate_level_conditions(compiler);
    for (int64_t j = 0, count = 0; j < compiled->dictionary.feature_count; j++)
        if (compiler->features[j].count > 0)
            compiled->used_features[count++] = compiler->features[j];
    for (int64_t index = 0, split_count = 0, node_count = 0; index < compiled->tree_count;
         index++) {
        const rt_forest_tree *source = compiler->trees[index];
        rt_compiled_tree *tree = &compiled->trees[index];
        *tree = (rt_compiled_tree){
            .first_split = (uint32_t)split_count,
            .first_value = (uint32_t)((split_count + index) * compiled->width),
            .root = (uint32_t)node_count,
            .split_count = (uint32_t)source->structure.split_count,
        };
        compile_tree(compiler, &source->structure, tree);
        memcpy(compiled->values + tree->first_value, source->values,
               (size_t)((tree->split_count + 1) * compiled->width) * sizeof(double));
        split_count += tree->split_count;
        node_count += get_node_capacity(tree->split_count);
    }
}

static bool run_compiler(tree_compiler *compiler, const rtree_schema *schema)
{
    rt_compiled_trees *compiled = compiler->compiled;
    rt_arena *arena = compiler->arena, *scratch = &compiler->scratch;
    int64_t tree_count = compiled->tree_count, level_count = 0, categorical_count = 0;
    int64_t node_count = 0;
    const rt_tree_structure **structures = RT_NEW(scratch, const rt_tree_structure *, tree_count);
    for (int64_t tree = 0; structures && tree < tree_count; tree++) {
        const rt_tree_structure *structure = structures[tree] = &compiler->trees[tree]->structure;
        if (structure->split_count >= RT_MAX_COMPILED_LEAVES)
            return false;
        compiled->split_count += structure->split_count;
        level_count += structure->level_count;
        node_count += get_node_capacity(structure->split_count);
        for (int32_t s = 0; s < structure->split_count; s++)
            categorical_count += structure->splits[s].categorical;
    }
    int64_t leaf_count = compiled->split_count + tree_count;
    if (!structures || leaf_count * compiled->width + level_count + node_count > INT32_MAX)
        return false;
    compiled->dictionary = rt_split_dictionary_create(schema, structures, tree_count, arena);
    for (compiler->slot_count = 1; compiler->slot_count < 2 * categorical_count;)
        compiler->slot_count *= 2;
    compiler->slots = RT_NEW_ZERO(scratch, uint32_t, compiler->slot_count);
    compiler->level_conditions = RT_NEW(scratch, level_condition, categorical_count);
    compiler->features = RT_NEW_ZERO(scratch, rt_feature_conditions, schema->feature_count);
    compiler->listed_bin_counts = RT_NEW_ZERO(scratch, int64_t, schema->feature_count);
    compiler->condition_indices = RT_NEW(scratch, uint32_t, compiled->split_count);
    if (arena->failed || scratch->failed)
        return false;
    index_conditions(compiler);
    if (!allocate_conditions(compiler))
        return false;
    compiled->used_features = RT_NEW(arena, rt_feature_conditions, compiled->used_feature_count);
    compiled->trees = RT_NEW(arena, rt_compiled_tree, tree_count);
    compiled->splits = RT_NEW(arena, rt_mask_split, compiled->split_count);
    compiled->nodes = RT_NEW(arena, rt_packed_node, node_count);
    compiled->values = RT_NEW(arena, double, leaf_count * compiled->width);
    if (!arena->failed)
        fill_tables(compiler);
    return !arena->failed;
}

bool rt_compile_trees(const rtree_schema *schema, const rt_forest_tree *const *trees,
                      int64_t tree_count, int64_t width, rt_arena *arena,
                      rt_compiled_trees *compiled)
{
    *compiled = (rt_compiled_trees){.tree_count = tree_count, .width = width};
    tree_compiler compiler = {.compiled = compiled, .trees = trees, .arena = arena};
    bool is_compiled = run_compiler(&compiler, schema);
    arena->failed |= compiler.scratch.failed;
    rt_arena_free(&compiler.scratch);
    return is_compiled;
}
