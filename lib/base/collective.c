#include "base/collective.h"

#include <math.h>
#include <string.h>

#include "base/arena.h"

rtree_status rt_collective_sum(const rt_collective *collective, double *values, int64_t count,
                               rtree_error *err)
{
    if (!collective || collective->block_count == 1 || count == 0)
        return RTREE_OK;
    return RT_RUN_CALLBACK(collective->sum(collective->context, values, count)) == 0
               ? RTREE_OK
               : rt_set_error(err, RTREE_CALLBACK_FAILED, "the sum callback failed");
}

rtree_status rt_collective_average(const rt_collective *collective, double *values, int64_t count,
                                   rtree_error *err)
{
    for (int64_t i = 0; collective && i < count; i++)
        values[i] /= (double)collective->block_count;
    return rt_collective_sum(collective, values, count, err);
}

rtree_status rt_collective_maximize(const rt_collective *collective, double *values, int64_t count,
                                    rtree_error *err)
{
    if (!collective || count == 0)
        return RTREE_OK;
    rt_arena arena = {};
    int64_t cell_count = collective->block_count * count;
    double *gathered = RT_NEW_ZERO(&arena, double, cell_count);
    if (!gathered)
        return rt_set_out_of_memory(err);
    memcpy(gathered + collective->block_index * count, values, (size_t)count * sizeof *values);
    rtree_status status = rt_collective_sum(collective, gathered, cell_count, err);
    for (int64_t i = 0; i < cell_count; i++)
        values[i % count] = i < count ? gathered[i] : fmax(values[i % count], gathered[i]);
    rt_arena_free(&arena);
    return status;
}

rtree_status rt_collective_any(const rt_collective *collective, bool *flag, rtree_error *err)
{
    double count = *flag;
    RT_TRY(rt_collective_sum(collective, &count, 1, err));
    *flag = count > 0;
    return RTREE_OK;
}
