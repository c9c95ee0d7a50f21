#include "nuisance/sparse_scores.h"

#include <math.h>
#include <string.h>

rt_sparse_scores rt_sparse_scores_create(const rtree_data *data, const rt_ordered_rows *rows,
                                         int64_t unit_count, const double *targets,
                                         int64_t target_count, rt_arena *arena)
{
    rt_sparse_scores scores = {.columns = rt_find_sparse_columns(data, arena),
                               .rows = rows,
                               .targets = targets,
                               .unit_count = unit_count};
    if (!scores.columns.is_sparse)
        return scores;
    scores.positions = RT_NEW(arena, int32_t, data->x.rows);
    scores.unit_targets = RT_NEW_ZERO(arena, double, target_count *unit_count);
    scores.target_totals = RT_NEW_ZERO(arena, double, 2 * target_count);
    scores.unit_sums = RT_NEW_ZERO(arena, double, unit_count);
    if (arena->failed)
        return (rt_sparse_scores){};
    memset(scores.positions, -1, (size_t)data->x.rows * sizeof *scores.positions);
    for (int32_t i = 0; i < rows->row_count; i++) {
        scores.positions[rows->row_indices[i]] = i;
        scores.total_weight += rows->weights[i];
    }
    for (int64_t k = 0; k < target_count; k++) {
        double *sums = scores.unit_targets + k * unit_count;
        for (int64_t i = 0; i < rows->row_count; i++)
            sums[rows->unit_ids[i]] += rows->weights[i] * targets[k * rows->row_count + i];
        for (int64_t unit = 0; unit < unit_count; unit++) {
            scores.target_totals[2 * k] += sums[unit];
            scores.target_totals[2 * k + 1] += sums[unit] * sums[unit];
        }
    }
    return scores;
}

/* Returns the index in scores->rows of an entry, or -1 if it is inactive or missing. */
static int32_t get_position(const rt_sparse_scores *scores, int64_t entry)
{
    const rt_column_entries *entries = &scores->columns.entries;
    return isnan(entries->values[entry]) ? -1 : scores->positions[entries->rows[entry]];
}

/* With m the mean of the regressor, a unit's term is its sum over the entries less m times its sum
 * of the target. Only the first part needs a loop, and only over the units that have entries. */
double rt_compute_sparse_z_statistic(const rt_sparse_scores *scores, int64_t feature,
                                     int64_t target, bool is_absolute)
{
    const rt_ordered_rows *rows = scores->rows;
    const double *values = scores->columns.entries.values;
    int64_t begin = scores->columns.entries.offsets[feature];
    int64_t end = scores->columns.entries.offsets[feature + 1];
    double scale = 0, center = 0, mean = 0; /* dividing by `scale` keeps the squares finite */
    for (int64_t entry = begin; entry < end; entry++)
        scale = get_position(scores, entry) < 0 ? scale : fmax(scale, fabs(values[entry]));
    for (int64_t entry = begin; is_absolute && entry < end; entry++)
        if (get_position(scores, entry) >= 0)
            center += rows->weights[get_position(scores, entry)] * (values[entry] / scale) /
                      scores->total_weight;
    for (int64_t entry = begin; entry < end; entry++) {
        int32_t i = get_position(scores, entry);
        if (i < 0)
            continue;
        double value = values[entry] / scale;
        value = rows->weights[i] * (is_absolute ? fabs(value - center) - fabs(center) : value);
        mean += value / scores->total_weight;
        scores->unit_sums[rows->unit_ids[i]] +=
            value * scores->targets[target * rows->row_count + i];
    }
    const double *unit_targets = scores->unit_targets + target * scores->unit_count;
    double sum = -mean * scores->target_totals[2 * target];
    double squares = mean * mean * scores->target_totals[2 * target + 1];
    for (int64_t entry = begin; entry < end; entry++) {
        if (get_position(scores, entry) < 0)
            continue;
        int32_t unit = rows->unit_ids[get_position(scores, entry)];
        sum += scores->unit_sums[unit];
        squares +=
            scores->unit_sums[unit] * (scores->unit_sums[unit] - 2 * mean * unit_targets[unit]);
        scores->unit_sums[unit] = 0;
    }
    double count = (double)scores->unit_count, variance = squares - sum * sum / count;
    return count >= 2 && variance > 0 ? sum / sqrt(variance * count / (count - 1)) : 0;
}
