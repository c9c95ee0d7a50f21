#include "data/sparse_bins.h"

#include "base/sort.h"
#include "data/sparse_columns.h"

/* A feature has about one bin for this many nonzero values, in steps of BIN_COUNT_STEP bins. */
static constexpr int64_t VALUES_PER_BIN = 16;
static constexpr int64_t BIN_COUNT_STEP = 16;

/* Position i is the i-th smallest of 0 and the present nonzero values of the active rows. */
typedef struct sparse_workspace {
    rt_sort_item *items; /* 2 x the capacity */
    double *values;
    int64_t value_count;
} sparse_workspace;

static void sort_values(rt_column_entries column, int64_t entry_count, const rt_sample *sample,
                        sparse_workspace *workspace)
{
    rt_sort_item *items = workspace->items;
    int64_t count = 0;
    items[count++] = (rt_sort_item){rt_get_sort_key(0), -1};
    for (int32_t entry = 0; entry < entry_count; entry++)
        if (!isnan(column.values[entry]) && rt_get_weight(sample->weight, column.rows[entry]) > 0)
            items[count++] = (rt_sort_item){rt_get_sort_key(column.values[entry]), entry};
    rt_sort_items(items, items + count, count);
    for (int64_t i = 0; i < count; i++)
        workspace->values[i] = items[i].index < 0 ? 0 : column.values[items[i].index];
    workspace->value_count = count;
}

/* 0 has a bin of its own. If the other distinct values do not all fit, their edges are spaced by
 * rank. Returns the bin count. */
static int32_t select_edges(const sparse_workspace *workspace, double *edges, double *medians)
{
    const double *values = workspace->values;
    int64_t count = workspace->value_count, distinct_count = 1;
    for (int64_t i = 1; i < count; i++)
        distinct_count += values[i] > values[i - 1];
    int64_t max_bin_count =
        rt_min((count / VALUES_PER_BIN / BIN_COUNT_STEP + 1) * BIN_COUNT_STEP, RT_MAX_BIN_COUNT);
    /* RT_MISSING_BIN and the two edges of 0 take three bins. */
    int64_t cell_count = distinct_count < max_bin_count ? count : max_bin_count - 3;
    int32_t bin = 1;
    edges[RT_MISSING_BIN] = -INFINITY;
    medians[RT_MISSING_BIN] = 0;
    for (int64_t begin = 0, end = 1; end <= count; end++) {
        bool is_edge = end == count || (values[end] > values[end - 1] &&
                                        (values[end] == 0 || values[end - 1] == 0 ||
                                         end * cell_count / count > begin * cell_count / count));
        if (!is_edge)
            continue;
        medians[bin] = values[(begin + end) / 2];
        edges[bin++] = end < count ? rt_compute_bin_edge(values[end - 1], values[end]) : INFINITY;
        begin = end;
    }
    return bin;
}

static uint8_t find_bin(const rt_binned_feature *feature, double value)
{
    int32_t bin = 0;
    for (int32_t span = feature->bin_count; span > 1; span -= span / 2)
        bin += span / 2 * (value > feature->upper_edges[bin + span / 2 - 1]);
    return (uint8_t)bin;
}

/* `rows` and `bins` receive the entries of `column`. */
static void bin_feature(rt_column_entries column, const rt_sample *sample,
                        sparse_workspace *workspace, int32_t *rows, uint8_t *bins, rt_arena *arena,
                        rt_binned_feature *feature)
{
    int64_t entry_count = column.offsets[1] - column.offsets[0];
    double edges[RT_MAX_BIN_COUNT], medians[RT_MAX_BIN_COUNT];
    sort_values(column, entry_count, sample, workspace);
    int32_t bin_count = select_edges(workspace, edges, medians);
    *feature = (rt_binned_feature){
        .bin_count = bin_count,
        .bin_sizes = RT_NEW_ZERO(arena, int32_t, bin_count),
        .upper_edges = RT_NEW_COPY(arena, double, edges, bin_count),
        .bin_medians = RT_NEW_COPY(arena, double, medians, bin_count),
        .variant_count = 1,
        .variants = {{.bin_count = bin_count, .stride = 1}},
    };
    if (arena->failed)
        return;
    feature->sparse = (rt_sparse_bins){rows, bins, entry_count, find_bin(feature, 0)};
    int32_t *zero_count = &feature->bin_sizes[feature->sparse.zero_bin];
    *zero_count = (int32_t)sample->active_row_count;
    for (int64_t entry = 0; entry < entry_count; entry++) {
        rows[entry] = (int32_t)column.rows[entry];
        bins[entry] = find_bin(feature, column.values[entry]);
        bool is_active = rt_get_weight(sample->weight, rows[entry]) > 0;
        feature->bin_sizes[bins[entry]] += is_active;
        *zero_count -= is_active;
    }
}

/* A counting sort, during which offsets[row + 1] is the next free entry of the row. */
static rt_sparse_rows transpose_entries(const rt_bins *bins, int64_t entry_count, rt_arena *arena)
{
    int64_t *offsets = RT_NEW_ZERO(arena, int64_t, bins->row_count + 2);
    uint32_t *keys = RT_NEW(arena, uint32_t, entry_count);
    if (arena->failed)
        return (rt_sparse_rows){};
    for (int64_t j = 0; j < bins->feature_count; j++)
        for (int64_t entry = 0; entry < bins->features[j].sparse.count; entry++)
            offsets[bins->features[j].sparse.rows[entry] + 2]++;
    for (int64_t row = 0; row < bins->row_count; row++)
        offsets[row + 2] += offsets[row + 1];
    for (int64_t j = 0; j < bins->feature_count; j++) {
        rt_sparse_bins sparse = bins->features[j].sparse;
        for (int64_t entry = 0; entry < sparse.count; entry++)
            keys[offsets[sparse.rows[entry] + 1]++] =
                (uint32_t)j * RT_MAX_BIN_COUNT + sparse.bins[entry];
    }
    return (rt_sparse_rows){offsets, keys};
}

static void bin_columns(const rt_sparse_columns *columns, const rt_sample *sample,
                        rt_arena *scratch, rt_arena *arena, rt_bins *bins)
{
    const rt_column_entries entries = columns->entries;
    int64_t entry_count = entries.offsets[bins->feature_count], capacity = 1;
    for (int64_t j = 0; j < bins->feature_count; j++)
        capacity = rt_max(capacity, entries.offsets[j + 1] - entries.offsets[j] + 1);
    sparse_workspace workspace = {.items = RT_NEW(scratch, rt_sort_item, 2 * capacity),
                                  .values = RT_NEW(scratch, double, capacity)};
    int32_t *entry_rows = RT_NEW(arena, int32_t, entry_count);
    uint8_t *entry_bins = RT_NEW(arena, uint8_t, entry_count);
    for (int64_t j = 0; j < bins->feature_count && !scratch->failed && !arena->failed; j++) {
        int64_t first = entries.offsets[j];
        rt_column_entries column = {entries.offsets + j, entries.rows + first,
                                    entries.values + first};
        if (columns->is_sparse[j])
            bin_feature(column, sample, &workspace, entry_rows + first, entry_bins + first, arena,
                        &bins->features[j]);
    }
    bins->sparse_rows = transpose_entries(bins, entry_count, arena);
}

void rt_bin_sparse_features(const rtree_data *data, const rt_sample *sample, rt_arena *arena,
                            rt_bins *bins)
{
    rt_arena scratch = {};
    rt_sparse_columns columns = rt_find_sparse_columns(data, &scratch);
    if (columns.is_sparse && !arena->failed)
        bin_columns(&columns, sample, &scratch, arena, bins);
    arena->failed |= scratch.failed;
    rt_arena_free(&scratch);
}

int64_t rt_expand_sparse_bins(const rt_binned_feature *feature, int64_t first_row,
                              int64_t row_count, int64_t first_entry, uint8_t *row_bins)
{
    const rt_sparse_bins sparse = feature->sparse;
    memset(row_bins, sparse.zero_bin, (size_t)row_count);
    int64_t entry = first_entry;
    for (; entry < sparse.count && sparse.rows[entry] < first_row + row_count; entry++)
        row_bins[sparse.rows[entry] - first_row] = sparse.bins[entry];
    return entry;
}
