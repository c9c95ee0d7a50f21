#include "tree/branch_filter.h"

#include <string.h>

/* The elements [begin, end) of an array of row indices. */
typedef struct index_range {
    int32_t begin, end;
} index_range;

typedef struct node_ranges {
    index_range queries, estimation_rows;
} node_ranges;

struct rt_branch_filter {
    const rt_feature_view *features, *queries;
    int32_t *query_rows, *estimation_rows, *scratch;
    int64_t estimation_count;
    node_ranges *nodes; /* by the first position of a node that has not been split */
};

/* Marks the elements of estimation_rows that are in a node without queries. */
static constexpr int32_t DROPPED_ROW = -1;

rt_branch_filter *rt_branch_filter_create(const rt_feature_view *features,
                                          const rt_feature_view *queries, int64_t row_capacity,
                                          rt_arena *arena)
{
    rt_branch_filter filter = {
        .features = features,
        .queries = queries,
        .query_rows = RT_NEW(arena, int32_t, queries->row_count),
        .scratch = RT_NEW(arena, int32_t, rt_max(features->row_count, queries->row_count)),
        .nodes = RT_NEW(arena, node_ranges, row_capacity + 1),
    };
    return arena->failed ? nullptr : RT_NEW_COPY(arena, rt_branch_filter, &filter, 1);
}

void rt_branch_filter_begin_tree(rt_branch_filter *filter, int32_t *estimation_rows,
                                 int64_t estimation_count)
{
    int32_t query_count = (int32_t)filter->queries->row_count;
    for (int32_t row = 0; row < query_count; row++)
        filter->query_rows[row] = row;
    filter->estimation_rows = estimation_rows;
    filter->estimation_count = estimation_count;
    filter->nodes[0] = (node_ranges){{0, query_count}, {0, (int32_t)estimation_count}};
}

/* Stably moves the rows of `range` that go left to its front. Returns the index of the first row
 * that goes right. */
static int32_t partition_rows(const rt_tree_structure *structure, rt_split split,
                              rt_feature_view view, index_range range, int32_t *restrict rows,
                              int32_t *restrict scratch)
{
    int32_t right_count = 0;
    for (int32_t i = range.begin; i < range.end; i++) {
        int32_t row = rows[i - right_count] = scratch[right_count] = rows[i];
        right_count +=
            rt_goes_right(structure, &split, rt_feature_view_get(&view, row, split.feature));
    }
    memcpy(rows + range.end - right_count, scratch, (size_t)right_count * sizeof *rows);
    return range.end - right_count;
}

void rt_branch_filter_apply_split(rt_branch_filter *filter, const rt_tree_structure *structure,
                                  const rt_split *split, int32_t begin, int32_t middle,
                                  bool has_queries[static 2])
{
    index_range queries = filter->nodes[begin].queries, rows = filter->nodes[begin].estimation_rows;
    int32_t row_cut = partition_rows(structure, *split, *filter->features, rows,
                                     filter->estimation_rows, filter->scratch);
    int32_t query_cut = row_cut == rows.begin ? queries.begin
                        : row_cut == rows.end
                            ? queries.end
                            : partition_rows(structure, *split, *filter->queries, queries,
                                             filter->query_rows, filter->scratch);
    const node_ranges children[2] = {{{queries.begin, query_cut}, {rows.begin, row_cut}},
                                     {{query_cut, queries.end}, {row_cut, rows.end}}};
    for (int side = 0; side < 2; side++) {
        node_ranges child = filter->nodes[side ? middle : begin] = children[side];
        has_queries[side] = child.queries.begin < child.queries.end;
        for (int32_t i = child.estimation_rows.begin;
             !has_queries[side] && i < child.estimation_rows.end; i++)
            filter->estimation_rows[i] = DROPPED_ROW;
    }
}

int64_t rt_branch_filter_end_tree(rt_branch_filter *filter)
{
    int64_t kept_count = 0;
    for (int64_t i = 0; i < filter->estimation_count; i++)
        if (filter->estimation_rows[i] != DROPPED_ROW)
            filter->estimation_rows[kept_count++] = filter->estimation_rows[i];
    return kept_count;
}
