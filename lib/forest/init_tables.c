#include "forest/init_tables.h"

#include "data/nonzeros.h"

/* The tables may have MIN_ELEMENT_LIMIT elements, and MAX_EXPANSION more for each value and level
 * of the trees. This keeps the memory of a loaded model in proportion to its file. */
static constexpr int64_t MIN_ELEMENT_LIMIT = 1 << 18;
static constexpr int64_t MAX_EXPANSION = 128;

bool rt_is_step_function(const rt_tree_structure *structure)
{
    for (int32_t s = 1; s < structure->split_count; s++)
        if (structure->splits[s].feature != structure->splits[0].feature)
            return false;
    return true;
}

/* Returns the leaf of `value`. Lowers upper_bound to each threshold at which it goes left. */
static int32_t find_leaf(const rt_tree_structure *structure, double value, double *upper_bound)
{
    int32_t node = structure->split_count > 0 ? 0 : ~0;
    while (node >= 0) {
        const rt_split *split = &structure->splits[node];
        bool goes_right = rt_goes_right(structure, split, value);
        if (!goes_right && !split->categorical && split->threshold < *upper_bound)
            *upper_bound = split->threshold;
        node = split->child[goes_right];
    }
    return ~node;
}

/* Each bin is represented by its largest value. The bins up to a leaf's upper bound share it. */
static void tabulate_thresholds(const rt_tree_structure *structure,
                                const rt_feature_entries *entries, int32_t *leaves)
{
    double upper_bound = NAN;
    for (int32_t bin = 0, leaf = 0; bin <= entries->count; bin++) {
        double value = bin < entries->count ? entries->values[bin] : INFINITY;
        if (!(value <= upper_bound)) {
            upper_bound = INFINITY;
            leaf = find_leaf(structure, value, &upper_bound);
        }
        leaves[bin] = leaf;
    }
}

/* Applies the splits in preorder to the zeroed `leaves`, in which each level has the first leaf
 * below its current node. `first_leaves` is workspace with an element for each split. */
static void tabulate_levels(const rt_tree_structure *structure, const rt_feature_entries *entries,
                            int32_t *first_leaves, int32_t *leaves)
{
    for (int32_t s = structure->split_count - 1; s >= 0; s--) {
        int32_t left = structure->splits[s].child[0];
        first_leaves[s] = left < 0 ? ~left : first_leaves[left];
    }
    for (int32_t s = 0; s < structure->split_count; s++) {
        const rt_split *split = &structure->splits[s];
        int32_t right = split->child[1] < 0 ? ~split->child[1] : first_leaves[split->child[1]];
        for (int32_t k = 0; k < split->levels.count; k++) {
            int32_t level = structure->levels[split->levels.first + k];
            /* The search is needless while the dictionary has every level. */
            int32_t bin = level < entries->count && entries->values[level] == level
                              ? level
                              : rt_find_entry(entries, level);
            leaves[bin] = leaves[bin] == first_leaves[s] ? right : leaves[bin];
        }
    }
}

static void tabulate_tree(const rt_init_tables *tables, const rt_forest_tree *tree,
                          rt_feature_totals *feature, int32_t *scratch, int32_t *leaves)
{
    const rt_feature_entries *entries = &tables->dictionary.features[feature->feature];
    if (entries->is_categorical)
        tabulate_levels(&tree->structure, entries, scratch, leaves);
    else
        tabulate_thresholds(&tree->structure, entries, leaves);
    leaves[entries->count + 1] = find_leaf(&tree->structure, NAN, &(double){0});
    for (int64_t bin = 0, width = tables->width; bin < rt_count_entry_bins(entries); bin++)
        for (int64_t k = 0; k < width; k++)
            feature->totals[bin * width + k] += tree->values[leaves[bin] * width + k];
    for (int64_t k = 0; k < tables->width; k++)
        feature->skips_zeros &= tree->values[leaves[feature->zero_bin] * tables->width + k] == 0;
}

static bool build_tables(const rtree_schema *schema, const rt_forest_tree *const *trees,
                         int64_t tree_count, rt_arena *arena, rt_arena *scratch,
                         rt_init_tables *tables)
{
    const rt_tree_structure **structures = RT_NEW(scratch, const rt_tree_structure *, tree_count);
    int64_t element_budget = MIN_ELEMENT_LIMIT, max_split_count = 0;
    for (int64_t tree = 0; structures && tree < tree_count; tree++) {
        const rt_tree_structure *structure = structures[tree] = &trees[tree]->structure;
        element_budget +=
            MAX_EXPANSION * ((structure->split_count + 1) * tables->width + structure->level_count);
        max_split_count = rt_max(max_split_count, structure->split_count);
    }
    /* By feature: 1 + its index in tables->features, or 0. */
    int64_t *positions = RT_NEW_ZERO(scratch, int64_t, schema->feature_count);
    int32_t *first_leaves = RT_NEW(scratch, int32_t, max_split_count);
    if (scratch->failed)
        return false;
    tables->dictionary = rt_split_dictionary_create(schema, structures, tree_count, arena);
    tables->features = RT_NEW(arena, rt_feature_totals, rt_min(tree_count, schema->feature_count));
    tables->steps = RT_NEW(arena, rt_step_table, tree_count);
    for (int64_t tree = 0; tree < tree_count && !arena->failed; tree++) {
        int32_t feature =
            structures[tree]->split_count > 0 ? structures[tree]->splits[0].feature : 0;
        int64_t bin_count = rt_count_entry_bins(&tables->dictionary.features[feature]);
        element_budget -= bin_count * (positions[feature] == 0 ? 1 + tables->width : 1);
        if (element_budget < 0)
            return false;
        if (positions[feature] == 0) {
            tables->features[tables->feature_count++] = (rt_feature_totals){
                .feature = feature,
                .totals = RT_NEW_ZERO(arena, double, bin_count * tables->width),
                .skips_zeros = schema->feature_count >= RT_MIN_SPARSE_COLUMN_COUNT &&
                               bin_count <= INT32_MAX / RT_MAX_INIT_BLOCK_ROWS,
                .zero_bin = rt_find_entry_bin(&tables->dictionary.features[feature], 0)};
            positions[feature] = tables->feature_count;
        }
        int32_t *leaves = RT_NEW_ZERO(arena, int32_t, bin_count);
        tables->steps[tree] = (rt_step_table){positions[feature] - 1, leaves, trees[tree]->values};
        if (!arena->failed)
            tabulate_tree(tables, trees[tree], &tables->features[positions[feature] - 1],
                          first_leaves, leaves);
    }
    return !arena->failed;
}

bool rt_compile_init_tables(const rtree_schema *schema, const rt_forest_tree *const *trees,
                            int64_t tree_count, int64_t width, rt_arena *arena,
                            rt_init_tables *tables)
{
    *tables = (rt_init_tables){.width = width};
    rt_arena scratch = {};
    bool is_compiled = build_tables(schema, trees, tree_count, arena, &scratch, tables);
    arena->failed |= scratch.failed;
    rt_arena_free(&scratch);
    return is_compiled;
}

/* Replaces the rows' bins by the list that rt_init_tables_find_bins describes, and returns its
 * length. */
static int64_t list_nonzero_rows(int32_t zero_bin, int64_t row_count, int32_t *bins)
{
    /* Most runs of this many rows have only zeros, which one vector comparison shows. */
    constexpr int RUN_LENGTH = 16;
    int64_t count = 0;
    for (int32_t first = 0; first < row_count; first += RUN_LENGTH) {
        int32_t differences = first + RUN_LENGTH > row_count;
        if (differences == 0)
            for (int i = 0; i < RUN_LENGTH; i++)
                differences |= bins[first + i] ^ zero_bin;
        for (int32_t row = first; differences && row < rt_min(first + RUN_LENGTH, row_count);
             row++) {
            int32_t bin = bins[row];
            bins[count] = bin * RT_MAX_INIT_BLOCK_ROWS + row;
            count += bin != zero_bin;
        }
    }
    return count;
}

/* list_nonzero_rows for the stored entries of a sparse matrix. */
static int64_t list_entries(const rt_feature_entries *entries, int32_t zero_bin,
                            rt_entry_range range, int32_t *list)
{
    int64_t count = 0;
    for (int64_t entry = range.begin; entry < range.end; entry++) {
        int32_t bin = rt_find_entry_bin(entries, rt_sparse_get_value(range.sparse, entry));
        list[count] = bin * RT_MAX_INIT_BLOCK_ROWS +
                      (int32_t)(rt_sparse_get_index(range.sparse, entry) - range.first_row);
        count += bin != zero_bin;
    }
    return count;
}

/* Adds values[leaves[bin]], or values[bin] if `leaves` is nullptr, to each listed row. */
static void add_listed_rows(const int32_t *list, int64_t row_count, const int32_t *leaves,
                            const double *values, int64_t width, double *sums)
{
    for (int64_t i = 0; i < row_count && list[i] >= 0; i++) {
        int64_t row = list[i] % RT_MAX_INIT_BLOCK_ROWS, bin = list[i] / RT_MAX_INIT_BLOCK_ROWS;
        for (int64_t k = 0; k < width; k++)
            sums[row * width + k] += values[(leaves ? leaves[bin] : bin) * width + k];
    }
}

void rt_init_tables_find_bins(const rt_init_tables *tables, const rt_feature_view *view,
                              int32_t *bins)
{
    for (int64_t i = 0; i < tables->feature_count; i++, bins += view->row_count) {
        const rt_feature_totals *function = &tables->features[i];
        const rt_feature_entries *entries = &tables->dictionary.features[function->feature];
        rt_entry_range range = function->skips_zeros
                                   ? rt_feature_view_find_entries(view, function->feature)
                                   : (rt_entry_range){};
        if (!range.sparse)
            rt_find_entry_bins(entries, view, function->feature, bins);
        if (!function->skips_zeros)
            continue;
        int64_t count = range.sparse ? list_entries(entries, function->zero_bin, range, bins)
                                     : list_nonzero_rows(function->zero_bin, view->row_count, bins);
        if (count < view->row_count)
            bins[count] = -1;
    }
}

void rt_init_tables_add_trees(const rt_init_tables *tables, int64_t first_tree, int64_t end_tree,
                              const int32_t *bins, int64_t row_count, double *sums)
{
    for (int64_t tree = first_tree, width = tables->width; tree < end_tree; tree++) {
        rt_step_table step = tables->steps[tree];
        const int32_t *row_bins = bins + step.feature_index * row_count;
        if (tables->features[step.feature_index].skips_zeros) {
            add_listed_rows(row_bins, row_count, step.leaves, step.values, width, sums);
            continue;
        }
        for (int64_t k = 0; k < width; k++)
            for (int64_t row = 0; row < row_count; row++)
                sums[row * width + k] += step.values[step.leaves[row_bins[row]] * width + k];
    }
}

void rt_init_tables_add_totals(const rt_init_tables *tables, const int32_t *bins, int64_t row_count,
                               double *sums)
{
    for (int64_t i = 0, width = tables->width; i < tables->feature_count; i++, bins += row_count) {
        if (tables->features[i].skips_zeros) {
            add_listed_rows(bins, row_count, nullptr, tables->features[i].totals, width, sums);
            continue;
        }
        for (int64_t k = 0; k < width; k++)
            for (int64_t row = 0; row < row_count; row++)
                sums[row * width + k] += tables->features[i].totals[bins[row] * width + k];
    }
}
