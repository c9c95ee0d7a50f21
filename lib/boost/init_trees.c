/* Stores the functions of the additive initial model as trees. */
#include <string.h>

#include "base/sort.h"
#include "boost/init_model.h"

/* Returns the grid spacing for one function: about the standard error of the intercept, which adds
 * little to the function's own error, within limits on the number of grid points. */
static double choose_grid_spacing(const double *effects, int32_t cell_count, double standard_error)
{
    double min = 0, max = 0;
    for (int32_t cell = 0; cell < cell_count; cell++) {
        min = effects[cell] < min ? effects[cell] : min;
        max = effects[cell] > max ? effects[cell] : max;
    }
    return fmin(fmax(standard_error, (max - min) / 200), (max - min) / 12);
}

/* Rounds every effect down after adding one uniform offset. The range of the offset is the spacing,
 * so the expected result is the effect. 0 stays 0. */
static void round_effects(double *effects, int32_t cell_count, double spacing, rt_random *random)
{
    double offset = rt_random_uniform(random);
    for (int32_t cell = 0; spacing > 0 && cell < cell_count; cell++)
        effects[cell] = floor(effects[cell] / spacing + offset) * spacing;
}

/* Keeps the effect of the value 0 at exactly 0, so that prediction can skip it. The fewer nonzero
 * values a feature has, the fewer bins it has, and the coarser is its grid. */
static void round_sparse_effects(const rt_binned_feature *feature, double *effects,
                                 double *intercept, rt_random *random)
{
    constexpr int BINS_PER_STEP = 3;
    double zero_effect = effects[feature->sparse.zero_bin], max_magnitude = 0;
    *intercept += zero_effect;
    for (int32_t bin = 0; bin < feature->bin_count; bin++) {
        effects[bin] -= bin == RT_MISSING_BIN ? 0 : zero_effect;
        max_magnitude = fmax(max_magnitude, fabs(effects[bin]));
    }
    int32_t step_count = feature->bin_count / BINS_PER_STEP + 1;
    round_effects(effects, feature->bin_count, max_magnitude / step_count, random);
}

/* Averages the effects of a numeric feature over runs of at least min_row_count rows. */
static void widen_steps(const rt_binned_feature *feature, int64_t min_row_count, double *effects)
{
    int64_t remaining_count = 0;
    for (int32_t bin = 1; bin < feature->bin_count; bin++)
        remaining_count += feature->bin_sizes[bin];
    for (int32_t begin = 1, end = 1; remaining_count > 0; begin = end) {
        int64_t row_count = 0;
        double sum = 0;
        for (; end < feature->bin_count &&
               (row_count < min_row_count || remaining_count < min_row_count);
             end++) {
            row_count += feature->bin_sizes[end];
            remaining_count -= feature->bin_sizes[end];
            sum += feature->bin_sizes[end] * effects[end];
        }
        for (int32_t bin = begin; bin < end; bin++)
            effects[bin] = sum / (double)row_count;
    }
}

/* One function, with its cells arranged in groups of equal effects. Each group is a leaf. */
typedef struct step_function {
    const rt_objective *objective;
    const rt_binned_feature *feature;
    int32_t feature_index, cell_count, group_count;
    const double *effects;
    int32_t *cells; /* in the order of the groups */
    int32_t
        *group_starts; /* group g has cells[group_starts[g]] to cells[group_starts[g + 1] - 1] */
    rt_sort_item *sort_items; /* 2 x cell_count */
    rt_forest_tree *tree;
    int32_t leaf_count;
} step_function;

static bool have_equal_effects(const step_function *function, int32_t a, int32_t b)
{
    for (int64_t k = 0; k < function->objective->output_count; k++)
        if (function->effects[k * function->cell_count + a] !=
            function->effects[k * function->cell_count + b])
            return false;
    return true;
}

/* Orders the levels by a hash of their effects. The key of effects of 0 is the smallest, so that
 * the leftmost leaf, which also receives the levels that training never saw, has them. */
static void sort_levels(step_function *function)
{
    rt_sort_item *items = function->sort_items;
    for (int32_t cell = 0; cell < function->cell_count; cell++) {
        uint64_t key = 0;
        for (int64_t k = 0; k < function->objective->output_count; k++) {
            double effect = function->effects[k * function->cell_count + cell];
            key = effect != 0 ? rt_hash(key + (uint64_t)k, rt_get_sort_key(effect)) : key;
        }
        items[cell] = (rt_sort_item){key, cell};
    }
    rt_sort_items(items, items + function->cell_count, function->cell_count);
    for (int32_t i = 0; i < function->cell_count; i++)
        function->cells[i] = items[i].index;
}

/* The missing values of a numeric feature come last, in a group of their own. A categorical
 * feature's first group has effects of 0, and is empty if no level has them. */
static void group_cells(step_function *function)
{
    int32_t count = function->cell_count;
    bool is_categorical = function->feature->level_count > 0;
    function->group_count = 0;
    if (is_categorical) {
        sort_levels(function);
        if (function->sort_items[0].key != 0)
            function->group_starts[function->group_count++] = 0;
    } else {
        for (int32_t i = 0; i < count; i++)
            function->cells[i] = (i + 1) % count;
    }
    for (int32_t i = 0; i < count; i++)
        if (i == 0 || (!is_categorical && i == count - 1) ||
            !have_equal_effects(function, function->cells[i - 1], function->cells[i]))
            function->group_starts[function->group_count++] = i;
    function->group_starts[function->group_count] = count;
}

/* Sets the rule of a split that sends the groups [middle, end) right. */
static void set_split_rule(step_function *function, int32_t middle, int32_t end, rt_split *split)
{
    int32_t first = function->group_starts[middle], count = function->group_starts[end] - first;
    const int32_t *cells = function->cells + first;
    *split = (rt_split){.feature = function->feature_index};
    if (function->feature->level_count == 0) {
        split->missing_right = end == function->group_count;
        split->threshold = function->feature->upper_edges[cells[-1]];
        return;
    }
    rt_tree_structure *structure = &function->tree->structure;
    rt_sort_item *items = function->sort_items;
    for (int32_t i = 0; i < count; i++)
        items[i] = (rt_sort_item){(uint64_t)cells[i], cells[i]};
    rt_sort_items(items, items + count, count);
    split->categorical = true;
    split->missing_right = items[0].index == 0;
    split->levels.first = structure->level_count;
    split->levels.count = count - split->missing_right;
    for (int32_t i = split->missing_right; i < count; i++)
        structure->levels[structure->level_count++] = items[i].index - 1;
}

/* Appends a balanced subtree of the groups [begin, end) in preorder, and returns its value for
 * rt_split.child. */
// NOLINTNEXTLINE(misc-no-recursion)
static int32_t append_subtree(step_function *function, int32_t begin, int32_t end)
{
    if (end - begin == 1) {
        int64_t output_count = function->objective->output_count;
        int32_t first = function->group_starts[begin];
        for (int64_t k = 0; first < function->group_starts[end] && k < output_count; k++)
            function->tree->values[function->leaf_count * output_count + k] =
                function->objective->scales[k] *
                function->effects[k * function->cell_count + function->cells[first]];
        return ~function->leaf_count++;
    }
    int32_t index = function->tree->structure.split_count++, middle = (begin + end + 1) / 2;
    rt_split *split = &function->tree->structure.splits[index];
    set_split_rule(function, middle, end, split);
    split->child[0] = append_subtree(function, begin, middle);
    split->child[1] = append_subtree(function, middle, end);
    return index;
}

/* Returns the number of levels that the splits of append_subtree list, at most. */
// NOLINTNEXTLINE(misc-no-recursion)
static int64_t count_listed_levels(const step_function *function, int32_t begin, int32_t end)
{
    int32_t middle = (begin + end + 1) / 2;
    if (end - begin == 1 || function->feature->level_count == 0)
        return 0;
    return function->group_starts[end] - function->group_starts[middle] +
           count_listed_levels(function, begin, middle) +
           count_listed_levels(function, middle, end);
}

static void build_step_tree(step_function function, rt_arena *arena)
{
    rt_arena scratch = {};
    function.cells = RT_NEW(&scratch, int32_t, function.cell_count);
    function.group_starts = RT_NEW(&scratch, int32_t, function.cell_count + 2);
    function.sort_items = RT_NEW(&scratch, rt_sort_item, 2 * (int64_t)function.cell_count);
    if (!scratch.failed) {
        group_cells(&function);
        *function.tree = (rt_forest_tree){
            .structure.splits = RT_NEW(arena, rt_split, function.group_count - 1),
            .structure.levels =
                RT_NEW(arena, int32_t, count_listed_levels(&function, 0, function.group_count)),
            .values =
                RT_NEW_ZERO(arena, double, function.group_count *function.objective->output_count),
        };
    }
    arena->failed |= scratch.failed;
    if (!arena->failed)
        append_subtree(&function, 0, function.group_count);
    rt_arena_free(&scratch);
}

void rt_init_model_export(rt_init_model *model, rt_random random, rt_arena *arena,
                          rt_forest_tree *trees)
{
    const rt_boost_problem *problem = model->problem;
    for (int32_t index = 0; index < problem->init_feature_count; index++) {
        if (!model->is_used[index])
            continue;
        int32_t feature_index = problem->init_features[index].feature;
        const rt_binned_feature *feature = &problem->bins.features[feature_index];
        int32_t cell_count = rt_count_feature_cells(feature);
        for (int64_t k = 0; k < problem->objective->output_count; k++) {
            double *effects = model->effects[index] + k * cell_count;
            /* min_leaf counts splitting rows, which are about a quarter of the rows. */
            if (problem->params.min_leaf > 1)
                widen_steps(feature, 4 * problem->params.min_leaf, effects);
            if (rt_is_sparse_feature(feature))
                round_sparse_effects(feature, effects, &model->intercepts[k], &random);
            else
                round_effects(effects, cell_count,
                              choose_grid_spacing(effects, cell_count, model->standard_errors[k]),
                              &random);
        }
        build_step_tree((step_function){.objective = problem->objective,
                                        .feature = feature,
                                        .feature_index = feature_index,
                                        .cell_count = cell_count,
                                        .effects = model->effects[index],
                                        .tree = &trees[index]},
                        arena);
    }
}
