/* Serialization of a tree; docs/format.md lists the fields. */
#include "estimators/tree/tree.h"

#include "tree/structure_codec.h"

static void write_nodes(rtree_buffer *out, const rt_node_estimates *nodes)
{
    int64_t value_count = nodes->node_count * nodes->output_count;
    rt_write_ints(out, nodes->row_counts, nodes->node_count);
    rt_write_ints(out, nodes->reason, nodes->node_count);
    rt_write_doubles(out, nodes->weight, nodes->node_count);
    rt_write_doubles(out, nodes->bessel_factor, nodes->node_count);
    rt_write_doubles(out, nodes->estimate, value_count);
    rt_write_doubles(out, nodes->std_error, value_count);
    if (nodes->variance)
        rt_write_doubles(out, nodes->variance, value_count);
    rt_write_double(out, nodes->sise);
}

static void write_tree(const void *model, rtree_buffer *out)
{
    const rtree_tree *tree = model;
    const rt_leaf_assignment *assignment = &tree->assignment;
    rt_write_options(out, tree->options);
    rt_write_schema(out, &tree->schema);
    rt_write_score(out, &tree->score);
    rt_write_count(out, tree->honest);
    rt_write_tree_structure(out, &assignment->structure);
    write_nodes(out, &tree->nodes);
    if (!tree->score.values)
        return;
    rt_write_count(out, assignment->rows.count);
    rt_write_ints(out, assignment->rows.indices, assignment->rows.count);
    rt_write_ints(out, assignment->leaf_indices, assignment->rows.count);
    rt_write_count(out, tree->unit_of_row != nullptr);
    if (tree->unit_of_row)
        rt_write_ints(out, tree->unit_of_row, tree->score.row_count);
}

static void read_nodes(rt_reader *in, rtree_tree *tree)
{
    rt_node_estimates *nodes = &tree->nodes;
    int64_t count = nodes->node_count = rt_count_nodes(&tree->assignment.structure);
    int64_t value_count = count * (nodes->output_count = tree->score.output_count);
    nodes->row_counts = rt_read_ints(in, count, 0, RT_MAX_ROWS, "the nodes' counts");
    nodes->reason = rt_read_ints(in, count, 0, RTREE_REASON_CALLBACK_FAILED, "the nodes' reasons");
    nodes->weight = rt_read_doubles(in, count, "the nodes' weights");
    nodes->bessel_factor = rt_read_doubles(in, count, "the nodes' degrees of freedom");
    nodes->estimate = rt_read_doubles(in, value_count, "the nodes' estimates");
    nodes->std_error = rt_read_doubles(in, value_count, "the nodes' standard errors");
    if (rt_is_mean_score(tree->score.type))
        nodes->variance = rt_read_doubles(in, value_count, "the nodes' variances");
    nodes->sise = rt_read_double(in);
    for (int64_t node = 0; node < count && in->status == RTREE_OK; node++)
        rt_reader_require(in, nodes->bessel_factor[node] >= 0 && nodes->bessel_factor[node] < 1,
                          "the nodes' degrees of freedom");
}

/* The stored rows must have positive weight and follow the score's order, which also makes them
 * distinct. */
static void check_stored_rows(rt_reader *in, const rtree_tree *tree)
{
    rt_row_list stored_rows = tree->assignment.rows;
    int64_t matched_count = 0;
    for (int64_t i = 0; i < tree->score.row_count && matched_count < stored_rows.count; i++) {
        int32_t row = tree->score.sorted_rows ? tree->score.sorted_rows[i] : (int32_t)i;
        matched_count += row == stored_rows.indices[matched_count] &&
                         rt_get_weight(tree->score.weight, row) > 0 &&
                         (!tree->unit_of_row || tree->unit_of_row[row] >= 0);
    }
    rt_reader_require(in, matched_count == stored_rows.count, "the leaves' rows");
}

static void read_stored_rows(rt_reader *in, rtree_tree *tree)
{
    rt_leaf_assignment *assignment = &tree->assignment;
    int32_t last_row = (int32_t)tree->score.row_count - 1;
    int64_t count = assignment->rows.count = rt_read_count(in, 1, last_row + 1, "the leaves' rows");
    assignment->rows.indices = rt_read_ints(in, count, 0, last_row, "the leaves' rows");
    assignment->leaf_indices =
        rt_read_ints(in, count, 0, assignment->structure.split_count, "the rows' leaves");
    if (rt_read_count(in, 0, 1, "the clusters"))
        tree->unit_of_row = rt_read_ints(in, tree->score.row_count, -1, last_row, "the clusters");
    if (in->status == RTREE_OK)
        check_stored_rows(in, tree);
}

static void *read_tree(rt_reader *in)
{
    rtree_tree *tree = rt_reader_allocate(in, 1, sizeof *tree, 1, "the tree");
    if (!tree)
        return nullptr;
    tree->options = rt_read_options(in);
    tree->schema = rt_read_schema(in);
    rt_read_score(in, tree->options, &tree->score);
    tree->honest = rt_read_count(in, 0, 1, "the tree's honesty");
    rt_read_tree_structure(in, &tree->schema, &tree->assignment.structure);
    if (in->status != RTREE_OK ||
        !rt_reader_require(in, (tree->score.values != nullptr) == rt_tree_stores_rows(&tree->score),
                           "the score's rows"))
        return nullptr;
    read_nodes(in, tree);
    if (tree->score.values)
        read_stored_rows(in, tree);
    return tree;
}

static const rt_codec codec = {RT_KIND_TREE, write_tree, read_tree};

rtree_status rtree_tree_save(const rtree_tree *tree, const char *path, rtree_error *err)
{
    RT_BEGIN_CALL();
    return rt_save_file(&codec, tree, path, err);
}

rtree_status rtree_tree_save_buffer(const rtree_tree *tree, rtree_buffer **out, rtree_error *err)
{
    RT_BEGIN_CALL();
    return rt_save_buffer(&codec, tree, out, err);
}

rtree_status rtree_tree_load(const char *path, rtree_tree **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    void *model = nullptr;
    RT_TRY(rt_load_file(&codec, path, &model, err));
    *out = model;
    return RTREE_OK;
}

rtree_status rtree_tree_load_buffer(const void *bytes, int64_t size, rtree_tree **out,
                                    rtree_error *err)
{
    RT_BEGIN_OUT(out);
    void *model = nullptr;
    RT_TRY(rt_load_buffer(&codec, bytes, size, &model, err));
    *out = model;
    return RTREE_OK;
}
