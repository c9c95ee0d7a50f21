/* Scores with one output for each of several levels. */
#include "score/scores.h"

rtree_status rt_score_copy_levels(rt_score_list list, const char *option_name, rt_arena *arena,
                                  const double **levels, int64_t *level_count, rtree_error *err)
{
    static const double defaults[] = {0.1, 0.5, 0.9};
    for (int64_t k = 0; k < list.count; k++)
        if (!(list.values[k] > 0 && list.values[k] < 1))
            return rt_set_error(err, RTREE_INVALID_OPTION,
                                "%s has %g, but a level must lie strictly between 0 and 1",
                                option_name, list.values[k]);
    *levels = list.values ? RT_NEW_COPY(arena, double, list.values, list.count) : defaults;
    *level_count = list.values ? list.count : (int64_t)(sizeof defaults / sizeof defaults[0]);
    return *levels ? RTREE_OK : rt_set_out_of_memory(err);
}

void rt_score_append_level_name(rtree_buffer *name, const char *prefix, double level)
{
    rt_buffer_append_format(name, "%s ", prefix);
    rt_buffer_append_double(name, level, 15);
}

void rt_score_sort_estimates(const int32_t *order, int64_t level_count, double *theta)
{
    for (int64_t k = 1; k < level_count; k++) {
        double estimate = theta[order[k]];
        int64_t j = k;
        for (; j > 0 && theta[order[j - 1]] > estimate; j--)
            theta[order[j]] = theta[order[j - 1]];
        theta[order[j]] = estimate;
    }
}
