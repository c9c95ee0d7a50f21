#include "fixtures.h"

static void free_tree(void *tree)
{
    rtree_tree_free(tree);
}

static void free_table(void *table)
{
    rtree_table_free(table);
}

static void free_buffer(void *buffer)
{
    rtree_buffer_free(buffer);
}

rtree_tree *defer_free_tree(rtree_tree *tree)
{
    defer_free(tree, free_tree);
    return tree;
}

rtree_tree *fit_tree(const rtree_data *data, const rtree_options *options)
{
    rtree_tree *tree = nullptr;
    OK(rtree_tree_fit(data, options, &tree, &err));
    return defer_free_tree(tree);
}

rtree_table *get_node_table(const rtree_tree *tree)
{
    rtree_table *table = nullptr;
    OK(rtree_tree_nodes(tree, &table, &err));
    defer_free(table, free_table);
    return table;
}

rtree_table *compute_pruning_path(const rtree_data *data, const rtree_options *options)
{
    rtree_table *table = nullptr;
    OK(rtree_tree_pruning_path(data, options, &table, &err));
    defer_free(table, free_table);
    return table;
}

const char *export_tree(const rtree_tree *tree, const char *format)
{
    rtree_buffer *text = nullptr;
    OK(rtree_tree_export(tree, format, nullptr, &text, &err));
    defer_free(text, free_buffer);
    return rtree_buffer_bytes(text);
}

rtree_tree *save_and_load(const rtree_tree *tree)
{
    rtree_buffer *stored = nullptr;
    rtree_tree *loaded = nullptr;
    OK(rtree_tree_save_buffer(tree, &stored, &err));
    defer_free(stored, free_buffer);
    OK(rtree_tree_load_buffer(rtree_buffer_bytes(stored), rtree_buffer_size(stored), &loaded,
                              &err));
    return defer_free_tree(loaded);
}

static rtree_matrix wrap_query_rows(const rtree_tree *tree, const double *x, int64_t row_count)
{
    return wrap_matrix(x, row_count, rtree_schema_columns(rtree_tree_schema(tree)));
}

tree_predictions predict_rows(const rtree_tree *tree, const double *x, int64_t row_count)
{
    int64_t size = row_count * rtree_tree_outputs(tree);
    rtree_matrix points = wrap_query_rows(tree, x, row_count);
    tree_predictions result = {doubles(size), doubles(size)};
    OK(rtree_tree_predict(tree, &points, nullptr, result.estimate, result.std_error, size, &err));
    return result;
}

int32_t *find_leaves(const rtree_tree *tree, const double *x, int64_t row_count)
{
    rtree_matrix points = wrap_query_rows(tree, x, row_count);
    int32_t *leaves = calloc((size_t)row_count, sizeof *leaves);
    defer_free(leaves, free);
    OK(rtree_tree_apply(tree, &points, nullptr, leaves, row_count, &err));
    return leaves;
}

double get_table_value(const rtree_table *nodes, int64_t node, const char *column)
{
    return rtree_table_value(nodes, node, column);
}

double get_leaf_value(const rtree_table *nodes, int64_t leaf, const char *column)
{
    return get_table_value(nodes, rtree_table_rows(nodes) / 2 + leaf, column);
}

double evaluate_sine(double x)
{
    return sin(8 * atan(1) * x);
}

tree_dataset make_sine_dataset(uint64_t seed, int64_t row_count, int64_t column_count, double noise)
{
    rt_random random = {rt_mix_bits(seed)};
    tree_dataset result = {uniforms(&random, row_count * column_count), doubles(row_count),
                           nullptr};
    for (int64_t i = 0; i < row_count; i++)
        result.y[i] = evaluate_sine(result.x[i * column_count]) + noise * normal(&random);
    result.data = create_data(result.x, row_count, column_count, result.y);
    return result;
}

double compute_sine_risk(const rtree_tree *tree)
{
    constexpr int POINT_COUNT = 2000;
    tree_dataset test =
        make_sine_dataset(999, POINT_COUNT, rtree_schema_columns(rtree_tree_schema(tree)), 0);
    const double *estimate = predict_rows(tree, test.x, POINT_COUNT).estimate;
    double risk = 0;
    for (int i = 0; i < POINT_COUNT; i++)
        risk += (estimate[i] - test.y[i]) * (estimate[i] - test.y[i]) / POINT_COUNT;
    return risk;
}

tree_dataset make_step_dataset(uint64_t seed)
{
    step_data step = create_step_data(seed);
    return (tree_dataset){step.x, step.y, create_data(step.x, STEP_ROWS, STEP_COLUMNS, step.y)};
}

double *make_sequence(int64_t count)
{
    double *values = doubles(count);
    for (int64_t i = 0; i < count; i++)
        values[i] = (double)i;
    return values;
}
