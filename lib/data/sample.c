#include "data/sample.h"

#include "base/sort.h"
#include "data/duplicates.h"
#include "data/row_groups.h"
#include "math/random.h"
#include "options/sample_params.h"

/* Maps each row to the index of one representative row of its cluster or block. */
[[nodiscard]] static rtree_status find_representative_rows(const rtree_data *data,
                                                           int64_t block_length,
                                                           int32_t *representative,
                                                           rtree_error *err)
{
    const double *cluster = data->roles[RT_ROLE_CLUSTER].values;
    int64_t row_count = data->x.rows;
    if (!cluster) {
        for (int64_t row = 0; row < row_count; row++)
            representative[row] = (int32_t)(block_length > 1 ? row - row % block_length : row);
        return RTREE_OK;
    }
    if (block_length > 0)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "block_length=%" PRId64 " cannot be used with the role \"cluster\"",
                            block_length);
    rt_arena scratch = {};
    const int32_t *order = rt_argsort(cluster, 1, row_count, &scratch);
    for (int64_t i = 0; order && i < row_count; i++) {
        bool same = i > 0 && cluster[order[i]] == cluster[order[i - 1]];
        representative[order[i]] = same ? representative[order[i - 1]] : order[i];
    }
    rt_arena_free(&scratch);
    return order ? RTREE_OK : rt_set_out_of_memory(err);
}

/* Rewrites `unit` from representative rows to unit indices, and lists each unit's rows. */
static void assign_unit_indices(rt_sample *sample, const double *weight, int32_t *unit,
                                int32_t *unit_rows, int32_t *unit_offsets)
{
    int32_t *unit_index =
        unit_rows; /* by representative row; reuses `unit_rows` until that is filled */
    sample->unit_count = sample->active_row_count = 0;
    memset(unit_offsets, 0, ((size_t)sample->row_count + 2) * sizeof *unit_offsets);
    memset(unit_index, -1, (size_t)sample->row_count * sizeof *unit_index);
    for (int64_t row = 0; row < sample->row_count; row++) {
        if (rt_get_weight(weight, row) == 0)
            continue;
        if (unit_index[unit[row]] < 0)
            unit_index[unit[row]] = (int32_t)sample->unit_count++;
        unit_offsets[unit_index[unit[row]] + 2]++;
        sample->active_row_count++;
    }
    for (int64_t row = 0; row < sample->row_count; row++)
        unit[row] = unit_index[unit[row]];
    for (int64_t u = 0; u < sample->unit_count; u++)
        unit_offsets[u + 2] += unit_offsets[u + 1];
    for (int64_t row = 0; row < sample->row_count; row++)
        if (rt_get_weight(weight, row) > 0)
            unit_rows[unit_offsets[unit[row] + 1]++] = (int32_t)row;
    sample->is_clustered = sample->unit_count < sample->active_row_count;
}

/* Rewrites `unit` from unit indices to representatives, which are equal for units whose rows are
 * all copies of each other's. Uniting the clusters that share any copy could chain them all into
 * one. */
[[nodiscard]] static rtree_status merge_copied_units(const rt_sample *sample, int32_t *unit,
                                                     rtree_error *err)
{
    rt_arena scratch = {};
    uint64_t *keys = RT_NEW_ZERO(&scratch, uint64_t, sample->unit_count);
    int32_t *first_units = RT_NEW(&scratch, int32_t, sample->unit_count);
    for (int64_t i = 0; keys && i < sample->active_row_count; i++) {
        int32_t row = sample->unit_rows[i];
        keys[unit[row]] += rt_mix_bits(1 + (uint64_t)sample->duplicates.original_rows[row]);
    }
    bool is_grouped =
        keys && first_units && rt_group_keys(keys, sample->unit_count, first_units) >= 0;
    /* The rows outside every unit get a representative that no unit has. */
    for (int64_t row = 0; is_grouped && row < sample->row_count; row++)
        unit[row] = unit[row] < 0 ? (int32_t)sample->unit_count : first_units[unit[row]];
    rt_arena_free(&scratch);
    return is_grouped ? RTREE_OK : rt_set_out_of_memory(err);
}

static void equalize_unit_weights(const rt_sample *sample, double *weight)
{
    for (int64_t u = 0; u < sample->unit_count; u++) {
        double total = 0;
        for (int64_t i = sample->unit_offsets[u]; i < sample->unit_offsets[u + 1]; i++)
            total += weight[sample->unit_rows[i]];
        for (int64_t i = sample->unit_offsets[u]; i < sample->unit_offsets[u + 1]; i++)
            weight[sample->unit_rows[i]] /= total;
    }
}

/* Scales to mean 1, and returns whether the weights differ. */
static bool normalize_weights(const rt_sample *sample, double *weight)
{
    double total = 0;
    bool are_unequal = false;
    for (int64_t row = 0; row < sample->row_count; row++) {
        total += weight[row];
        are_unequal |= weight[row] != weight[0];
    }
    for (int64_t row = 0; row < sample->row_count; row++)
        weight[row] *= (double)sample->active_row_count / total;
    return are_unequal;
}

rtree_status rt_sample_create(const rtree_data *data, const rtree_options *options, rt_arena *arena,
                              rt_sample *sample, rtree_error *err)
{
    int64_t row_count = data->x.rows;
    const double *raw_weights = data->roles[RT_ROLE_WEIGHT].values;
    rt_sample_params params = rt_parse_sample_params(options);
    rt_duplicates duplicates;
    RT_TRY(rt_find_duplicates(data, options, arena, &duplicates, err));
    int32_t *unit = RT_NEW(arena, int32_t, row_count);
    int32_t *unit_rows = RT_NEW(arena, int32_t, row_count);
    int32_t *unit_offsets = RT_NEW(arena, int32_t, row_count + 2);
    double *weight =
        raw_weights || params.equalize_clusters ? RT_NEW(arena, double, row_count) : nullptr;
    if (arena->failed)
        return rt_set_out_of_memory(err);
    /* Dividing by the largest first keeps every sum finite. */
    double max_weight = 0;
    for (int64_t row = 0; weight && row < row_count; row++)
        max_weight = fmax(max_weight, rt_get_weight(raw_weights, row));
    for (int64_t row = 0; weight && row < row_count; row++)
        weight[row] = rt_get_weight(raw_weights, row) / max_weight;

    *sample = (rt_sample){.row_count = row_count,
                          .unit_of_row = unit,
                          .unit_rows = unit_rows,
                          .unit_offsets = unit_offsets,
                          .duplicates = duplicates};
    RT_TRY(find_representative_rows(data, params.block_length, unit, err));
    assign_unit_indices(sample, weight, unit, unit_rows, unit_offsets);
    if (params.equalize_clusters)
        equalize_unit_weights(sample, weight);
    if (weight && normalize_weights(sample, weight))
        sample->weight = weight;
    if (duplicates.copy_count > 0) {
        RT_TRY(merge_copied_units(sample, unit, err));
        assign_unit_indices(sample, weight, unit, unit_rows, unit_offsets);
    }
    return RTREE_OK;
}
