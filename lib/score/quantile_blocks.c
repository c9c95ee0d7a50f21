#include "score/quantile_boosted.h"

#include <string.h>

#include "base/sort.h"

/* An outcome with more values, counted once in each block, is treated as continuous. */
static constexpr int64_t MAX_GATHERED_VALUE_COUNT = 1 << 22;

/* Writes the union of the blocks' supports to `joined`, which has block_count x capacity zeros, and
 * sets joined_count. This block's support has `count` values, and at least one. */
[[nodiscard]] static rtree_status join_supports(const rt_collective *collective,
                                                const double *support, int64_t count,
                                                int64_t capacity, double *joined,
                                                int64_t *joined_count, rtree_error *err)
{
    int64_t gathered_count = collective->block_count * capacity;
    for (int64_t i = 0; i < capacity; i++)
        joined[collective->block_index * capacity + i] = support[rt_min(i, count - 1)];
    RT_TRY(rt_collective_sum(collective, joined, gathered_count, err));
    rt_arena scratch = {};
    const double *gathered = RT_NEW_COPY(&scratch, double, joined, gathered_count);
    const int32_t *order = gathered ? rt_argsort(gathered, 1, gathered_count, &scratch) : nullptr;
    for (int64_t i = 0; order && i < gathered_count; i++)
        if (i == 0 || gathered[order[i]] > gathered[order[i - 1]])
            joined[(*joined_count)++] = gathered[order[i]];
    rt_arena_free(&scratch);
    return order ? RTREE_OK : rt_set_out_of_memory(err);
}

rtree_status rt_join_quantile_constants(const rt_component_fitter *fitter,
                                        rt_composite_model *model, rtree_error *err)
{
    const rt_collective *collective = fitter->collective;
    const double *local = model->link_constants;
    int64_t support_offset =
        RT_QUANTILE_HEADER_SIZE + rt_count_table_values((int64_t)local[RT_QUANTILE_KNOT_COUNT]);
    int64_t local_count = model->link_constant_count - support_offset, support_count = 0;
    bool is_constant = local[RT_QUANTILE_MIN_OUTCOME] == local[RT_QUANTILE_MAX_OUTCOME];
    double maxima[] = {-local[RT_QUANTILE_MIN_OUTCOME], local[RT_QUANTILE_MAX_OUTCOME],
                       -local[RT_QUANTILE_LOWER_LIMIT], local[RT_QUANTILE_UPPER_LIMIT],
                       local_count == 0 && !is_constant ? INFINITY : (double)local_count};
    RT_TRY(rt_collective_maximize(collective, maxima, sizeof maxima / sizeof *maxima, err));
    int64_t capacity = maxima[4] * (double)collective->block_count <= MAX_GATHERED_VALUE_COUNT
                           ? (int64_t)maxima[4]
                           : 0;
    double *constants =
        RT_NEW_ZERO(fitter->arena, double, support_offset + collective->block_count * capacity);
    if (!constants)
        return rt_set_out_of_memory(err);
    memcpy(constants, local, (size_t)support_offset * sizeof *constants);
    RT_TRY(rt_collective_average(collective, constants, support_offset, err));
    rt_quantile_table_scale_sample_size(constants + RT_QUANTILE_HEADER_SIZE,
                                        (double)collective->block_count);
    constants[RT_QUANTILE_MIN_OUTCOME] = -maxima[0];
    constants[RT_QUANTILE_MAX_OUTCOME] = maxima[1];
    constants[RT_QUANTILE_LOWER_LIMIT] = -maxima[2];
    constants[RT_QUANTILE_UPPER_LIMIT] = maxima[3];
    constants[RT_QUANTILE_KNOT_COUNT] = local[RT_QUANTILE_KNOT_COUNT];
    if (capacity > 0)
        RT_TRY(join_supports(
            collective, local + (is_constant ? RT_QUANTILE_MIN_OUTCOME : support_offset),
            rt_max(local_count, 1), capacity, constants + support_offset, &support_count, err));
    model->link_constants = constants;
    model->link_constant_count = support_offset + support_count;
    return RTREE_OK;
}
