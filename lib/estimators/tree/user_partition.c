/* Fits trees on a caller-supplied partition. */
#include <stdckdint.h>
#include <string.h>

#include "base/sort.h"
#include "estimators/tree/slabs.h"
#include "estimators/tree/tree.h"
#include "options/keys.h"
#include "score/registry.h"

/* The columns of the `nodes` matrix. The `cuts` matrix has only the first two. */
enum : int { COLUMN, THRESHOLD, LEFT, RIGHT, MISSING_RIGHT, FIRST_LEVEL };
static constexpr int MAX_GRID_CELLS = 1 << 24;

static bool is_index(double value, int64_t count)
{
    return value >= 0 && value < (double)count && value == floor(value);
}

[[nodiscard]] static rtree_status set_row_error(const char *name, int64_t row, const char *problem,
                                                rtree_error *err)
{
    return rt_set_error(err, RTREE_INVALID_DATA, "%s in row %" PRId64 " %s", name, row, problem);
}

static bool is_leaf(const rtree_matrix *nodes, int64_t row)
{
    double feature = rt_matrix_get(nodes, row, COLUMN);
    return isnan(feature) || feature == -1;
}

typedef struct node_reader {
    const rtree_matrix *nodes;
    const rtree_schema *schema;
    rt_tree_structure structure;
    int32_t *row_of_split, leaf_count;
    bool *visited;
    rt_sort_item *level_items; /* twice the level columns, for the sort buffer */
    rtree_error *err;
} node_reader;

[[nodiscard]] static rtree_status read_levels(node_reader *reader, int64_t row, rt_split *split)
{
    const rtree_matrix *nodes = reader->nodes;
    rt_tree_structure *structure = &reader->structure;
    int64_t count = 0;
    for (int64_t j = FIRST_LEVEL; j < nodes->cols; j++) {
        double level = rt_matrix_get(nodes, row, j);
        if (isnan(level))
            continue;
        if (!is_index(level, reader->schema->features[split->feature].level_count))
            return set_row_error("nodes", row, "lists a level that its feature does not have",
                                 reader->err);
        reader->level_items[count++] = (rt_sort_item){(uint64_t)level, (int32_t)level};
    }
    if (count == 0)
        return set_row_error("nodes", row, "splits a categorical feature, but lists no level",
                             reader->err);
    rt_sort_items(reader->level_items, reader->level_items + count, count);
    split->categorical = true;
    split->levels.first = structure->level_count;
    for (int64_t i = 0; i < count; i++)
        if (i == 0 || reader->level_items[i].key != reader->level_items[i - 1].key)
            structure->levels[structure->level_count++] = reader->level_items[i].index;
    split->levels.count = structure->level_count - split->levels.first;
    return RTREE_OK;
}

/* Marks `row` as visited, and returns its child reference: the index of a newly queued split, or
 * ~leaf. */
static int32_t visit_node(node_reader *reader, int32_t row)
{
    reader->visited[row] = true;
    if (is_leaf(reader->nodes, row))
        return ~reader->leaf_count++;
    reader->row_of_split[reader->structure.split_count] = row;
    return reader->structure.split_count++;
}

[[nodiscard]] static rtree_status read_split(node_reader *reader, int64_t row, rt_split *split)
{
    const rtree_matrix *nodes = reader->nodes;
    double feature = rt_matrix_get(nodes, row, COLUMN);
    double missing_right =
        nodes->cols > MISSING_RIGHT ? rt_matrix_get(nodes, row, MISSING_RIGHT) : 0;
    if (!is_index(feature, reader->schema->feature_count))
        return set_row_error("nodes", row, "has a column that is not the index of a feature",
                             reader->err);
    if (missing_right != 0 && missing_right != 1)
        return set_row_error("nodes", row, "must have 0 or 1 for missing_right", reader->err);
    *split = (rt_split){.threshold = rt_matrix_get(nodes, row, THRESHOLD),
                        .feature = (int32_t)feature,
                        .missing_right = missing_right == 1};
    for (int side = 0; side < 2; side++) {
        double child = rt_matrix_get(nodes, row, LEFT + side);
        if (!is_index(child, nodes->rows) || reader->visited[(int64_t)child])
            return set_row_error(
                "nodes", row,
                "has a child that is not a row index of nodes, or is referenced twice",
                reader->err);
        split->child[side] = visit_node(reader, (int32_t)child);
    }
    if (reader->schema->features[split->feature].level_count > 0)
        return read_levels(reader, row, split);
    return split->threshold > -INFINITY
               ? RTREE_OK
               : set_row_error("nodes", row, "has a threshold of NaN or -infinity", reader->err);
}

[[nodiscard]] static rtree_status read_nodes(const rtree_matrix *nodes, const rtree_schema *schema,
                                             rt_arena *arena, rt_tree_structure *structure,
                                             rtree_error *err)
{
    int64_t level_column_count = rt_max(0, nodes->cols - FIRST_LEVEL);
    if (nodes->rows < 1 || nodes->cols < MISSING_RIGHT)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "nodes requires at least 1 row and the columns column, threshold, left "
                            "and right, got shape (%" PRId64 ", %" PRId64 ")",
                            nodes->rows, nodes->cols);
    int32_t level_capacity = 0;
    if (ckd_mul(&level_capacity, nodes->rows, level_column_count))
        return rt_set_error(err, RTREE_LIMIT_EXCEEDED,
                            "nodes has %" PRId64 " rows and %" PRId64
                            " level columns, but their product must be less than 2^31",
                            nodes->rows, level_column_count);
    node_reader reader = {.nodes = nodes,
                          .schema = schema,
                          .structure = {.splits = RT_NEW(arena, rt_split, nodes->rows),
                                        .levels = RT_NEW(arena, int32_t, level_capacity)},
                          .row_of_split = RT_NEW(arena, int32_t, nodes->rows),
                          .visited = RT_NEW_ZERO(arena, bool, nodes->rows),
                          .level_items = RT_NEW(arena, rt_sort_item, 2 * level_column_count),
                          .err = err};
    if (arena->failed)
        return rt_set_out_of_memory(err);
    visit_node(&reader, 0);
    for (int32_t i = 0; i < reader.structure.split_count; i++)
        RT_TRY(read_split(&reader, reader.row_of_split[i], &reader.structure.splits[i]));
    for (int64_t row = 0; row < nodes->rows; row++)
        if (!reader.visited[row])
            return set_row_error("nodes", row, "cannot be reached from the root", err);
    return rt_tree_structure_rewrite(&reader.structure, nullptr, arena, structure, nullptr, nullptr,
                                     err);
}

/* Validates `cuts`, and sets `items` to its rows sorted by feature and then by threshold. */
[[nodiscard]] static rtree_status sort_cuts(const rtree_matrix *cuts, const rtree_schema *schema,
                                            rt_sort_item *items, rtree_error *err)
{
    for (int32_t row = 0; row < cuts->rows; row++) {
        double feature = rt_matrix_get(cuts, row, COLUMN);
        double threshold = rt_matrix_get(cuts, row, THRESHOLD);
        if (!is_index(feature, schema->feature_count) ||
            schema->features[(int64_t)feature].level_count > 0)
            return set_row_error("cuts", row,
                                 "has a column that is not the index of a numeric feature", err);
        if (!isfinite(threshold))
            return set_row_error("cuts", row, "has a threshold that is not finite", err);
        items[row] = (rt_sort_item){rt_get_sort_key(threshold), row};
    }
    rt_sort_items(items, items + cuts->rows, cuts->rows);
    for (int64_t i = 0; i < cuts->rows; i++)
        items[i].key = (uint64_t)rt_matrix_get(cuts, items[i].index, COLUMN);
    rt_sort_items(items, items + cuts->rows, cuts->rows);
    return RTREE_OK;
}

/* Creates one slab per feature that has cuts. All slices of a slab share the next slab as their
 * child. */
[[nodiscard]] static rtree_status read_grid(const rtree_matrix *cuts, const rtree_schema *schema,
                                            rt_arena *arena, rt_slab **out, int64_t *cell_count,
                                            rtree_error *err)
{
    if (cuts->cols != 2)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "cuts must have 2 columns (column, threshold), got %" PRId64,
                            cuts->cols);
    rt_sort_item *items = RT_NEW(arena, rt_sort_item, 2 * cuts->rows);
    double *values = RT_NEW(arena, double, cuts->rows);
    rt_slab *slab = *out = RT_NEW(arena, rt_slab, schema->feature_count + 1);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    RT_TRY(sort_cuts(cuts, schema, items, err));
    *slab = (rt_slab){.cuts = values, .feature = -1, .first_child = -1};
    *cell_count = 1;
    for (int64_t i = 0; i < cuts->rows; i++) {
        double threshold = rt_matrix_get(cuts, items[i].index, THRESHOLD);
        if (slab->feature != (int32_t)items[i].key) {
            slab->first_child = (int32_t)(slab - *out) + 1;
            *++slab =
                (rt_slab){.cuts = values, .feature = (int32_t)items[i].key, .first_child = -1};
        } else if (threshold == values[-1]) {
            continue;
        }
        *values++ = threshold;
        *cell_count += *cell_count / ++slab->cut_count;
        if (*cell_count > MAX_GRID_CELLS)
            return rt_set_error(err, RTREE_LIMIT_EXCEEDED,
                                "cuts defines a grid of more than %d cells, which is the limit",
                                MAX_GRID_CELLS);
    }
    return RTREE_OK;
}

/* Estimates the nodes of `structure` from all rows. Unless has_missing_directions, first sets
 * missing_right of each split. */
[[nodiscard]] static rtree_status fit_structure(const rtree_data *data,
                                                const rt_single_tree_params *params,
                                                rt_tree_structure structure,
                                                bool has_missing_directions, rtree_tree **out,
                                                rtree_error *err)
{
    RT_TRY(rt_score_check_roles(data, params->options, err));
    rtree_options view = rt_options_overlay(params->options, nullptr);
    rt_option_unset(&view, RT_KEY_SHRINK);
    rt_single_tree_params unshrunk_params = *params;
    unshrunk_params.options = &view;
    unshrunk_params.shrink = false;
    rt_tree_fit_context context;
    rtree_status status = rt_tree_fit_context_init(&context, data, &unshrunk_params, false, err);
    if (status == RTREE_OK && !has_missing_directions)
        status = rt_set_missing_directions(&context, context.active_rows, &structure);
    if (status == RTREE_OK)
        status = rt_single_tree_create(&context, &(rt_selected_tree){structure, nullptr},
                                       context.active_rows, true, out);
    rt_arena_free(&context.arena);
    return status;
}

rtree_status rtree_tree_fit_partition(const rtree_data *data, const rtree_matrix *nodes,
                                      const rtree_options *options, rtree_tree **out,
                                      rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(data);
    RT_TRY(rt_matrix_check(nodes, "nodes", err));
    rt_single_tree_params params = rt_parse_single_tree_params(options);
    RT_TRY(rt_check_tree_memory(data, &params, nodes->rows / 2 + 1, err));
    rt_arena arena = {};
    rt_tree_structure structure;
    rtree_status status = read_nodes(nodes, &data->schema, &arena, &structure, err);
    if (status == RTREE_OK)
        status = fit_structure(data, &params, structure, nodes->cols > MISSING_RIGHT, out, err);
    if (status == RTREE_OK)
        rt_warn_about_unused_options(options, "tree", err);
    rt_arena_free(&arena);
    return status;
}

[[nodiscard]] static rtree_status fit_grid(const rtree_data *data, const rtree_matrix *cuts,
                                           const rt_single_tree_params *params, rt_arena *arena,
                                           rtree_tree **out, rtree_error *err)
{
    rt_slab *slabs = nullptr;
    int64_t cell_count = 0;
    rt_tree_structure structure;
    RT_TRY(read_grid(cuts, &data->schema, arena, &slabs, &cell_count, err));
    RT_TRY(rt_check_tree_memory(data, params, cell_count, err));
    RT_TRY(rt_build_slab_tree(slabs, cell_count, arena, &structure, err));
    return fit_structure(data, params, structure, false, out, err);
}

rtree_status rtree_tree_fit_grid(const rtree_data *data, const rtree_matrix *cuts,
                                 const rtree_options *options, rtree_tree **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(data);
    RT_TRY(rt_matrix_check(cuts, "cuts", err));
    rt_arena arena = {};
    rt_single_tree_params params = rt_parse_single_tree_params(options);
    rtree_status status = fit_grid(data, cuts, &params, &arena, out, err);
    if (status == RTREE_OK)
        rt_warn_about_unused_options(options, "tree", err);
    rt_arena_free(&arena);
    return status;
}

/* Whether two trees of one structure have the same row counts and root estimate, which shows that
 * they were estimated on the same rows. */
static bool has_same_estimates(const rt_node_estimates *a, const rt_node_estimates *b)
{
    return a->estimate[0] == b->estimate[0] &&
           memcmp(a->row_counts, b->row_counts, (size_t)a->node_count * sizeof *a->row_counts) == 0;
}

rtree_status rtree_tree_refit(const rtree_tree *tree, const rtree_data *data,
                              const rtree_options *options, rtree_tree **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_REQUIRE(tree);
    RT_REQUIRE(data);
    RT_TRY(rt_matrix_check_query(&data->x, tree->schema.feature_count, err));
    rtree_options view = rt_options_overlay(tree->options, options);
    rt_single_tree_params params = rt_parse_single_tree_params(&view);
    RT_TRY(rt_check_tree_memory(data, &params, rtree_tree_leaves(tree), err));
    rt_arena arena = {};
    rtree_data named_data = *data;
    rtree_status status = rt_data_inherit_schema(&named_data, &tree->schema, &arena, err);
    if (status == RTREE_OK)
        status = fit_structure(&named_data, &params, tree->assignment.structure, true, out, err);
    rt_arena_free(&arena);
    RT_TRY(status);
    if (!tree->honest && has_same_estimates(&tree->nodes, &(*out)->nodes)) {
        (*out)->honest = false;
        rt_withhold_std_errors(&(*out)->nodes);
    }
    return RTREE_OK;
}
