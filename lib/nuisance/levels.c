#include "nuisance/levels.h"

#include <math.h>
#include <string.h>

#include "math/elementary.h"

/* Backfitting stops when a sweep removes less than this fraction of the sum of squares. */
static constexpr double BACKFIT_TOLERANCE = 1e-8;
static constexpr int MAX_BACKFIT_SWEEPS = 50;
/* Guards the subtraction of a row's or unit's weight from that of its level. */
static constexpr double MIN_OTHER_SHARE = 1e-9;

bool rt_level_effect_init(rt_level_effect *effect, const rt_ordered_rows *rows,
                          const rtree_data *data, int64_t feature, rt_arena *arena)
{
    int32_t level_count = data->schema.features[feature].level_count + 1;
    *effect = (rt_level_effect){.level_count = level_count, .is_nested = true};
    effect->levels = RT_NEW(arena, int32_t, rows->row_count);
    effect->level_weights = RT_NEW_ZERO(arena, double, level_count + 1);
    effect->sums = RT_NEW(arena, double, level_count + 1);
    effect->unit_sums = RT_NEW_ZERO(arena, double, level_count + 1);
    effect->unit_weights = RT_NEW_ZERO(arena, double, level_count + 1);
    int32_t *row_counts = RT_NEW_ZERO(arena, int32_t, level_count);
    int32_t *unit_counts = RT_NEW_ZERO(arena, int32_t, level_count);
    int32_t *last_units = RT_NEW_ZERO(arena, int32_t, level_count);
    if (arena->failed)
        return false;
    for (int64_t i = 0; i < rows->row_count; i++) {
        double value = rt_matrix_get(&data->x, rows->row_indices[i], feature);
        int32_t level = effect->levels[i] = isnan(value) ? level_count - 1 : (int32_t)value;
        unit_counts[level] += row_counts[level]++ == 0 || last_units[level] != rows->unit_ids[i];
        last_units[level] = rows->unit_ids[i];
        effect->is_nested &= isnan(value) || unit_counts[level] == 1;
    }
    for (int64_t i = 0; i < rows->row_count; i++) {
        if ((effect->is_nested ? row_counts : unit_counts)[effect->levels[i]] < 2)
            effect->levels[i] = level_count;
        effect->level_weights[effect->levels[i]] += rows->weights[i];
    }
    return true;
}

/* Writes the weighted sum of each level to effect->sums, and returns the sum of squares that the
 * level means explain. */
static double sum_by_level(const rt_level_effect *effect, const rt_ordered_rows *rows,
                           const double *values)
{
    memset(effect->sums, 0, (size_t)(effect->level_count + 1) * sizeof *effect->sums);
    for (int64_t i = 0; i < rows->row_count; i++)
        effect->sums[effect->levels[i]] += rows->weights[i] * values[i];
    effect->sums[effect->level_count] = 0;
    double explained = 0;
    for (int64_t level = 0; level < effect->level_count; level++)
        if (effect->level_weights[level] > 0)
            explained += rt_square(effect->sums[level]) / effect->level_weights[level];
    return explained;
}

rt_level_anova rt_level_effect_compute_anova(const rt_level_effect *effect,
                                             const rt_ordered_rows *rows, const double *values)
{
    double between = sum_by_level(effect, rows, values), total = 0, row_count = 0, level_count = 0;
    for (int64_t i = 0; i < rows->row_count; i++)
        if (effect->levels[i] < effect->level_count) {
            total += rows->weights[i] * values[i] * values[i];
            row_count++;
        }
    for (int64_t level = 0; level < effect->level_count; level++)
        level_count += effect->level_weights[level] > 0;
    if (level_count < 2)
        return (rt_level_anova){row_count, NAN, 0};
    double within = fmax(0, total - between);
    double f_statistic = between / (level_count - 1) / (within / (row_count - level_count));
    return (rt_level_anova){row_count / level_count, within / total,
                            (f_statistic - 1) /
                                sqrt(2 / (level_count - 1) + 2 / (row_count - level_count))};
}

/* Removes the in-sample effects of several features jointly, by alternating projections. */
static void backfit_levels(const rt_level_effect *effects, int64_t effect_count,
                           const rt_ordered_rows *rows, double *values)
{
    double total = 0, explained = INFINITY;
    for (int64_t i = 0; i < rows->row_count; i++)
        total += rows->weights[i] * values[i] * values[i];
    for (int sweep = 0; sweep < MAX_BACKFIT_SWEEPS && explained > BACKFIT_TOLERANCE * total;
         sweep++) {
        explained = 0;
        for (const rt_level_effect *effect = effects; effect < effects + effect_count; effect++) {
            explained += sum_by_level(effect, rows, values);
            for (int64_t i = 0; i < rows->row_count; i++)
                values[i] -=
                    effect->sums[effect->levels[i]] / effect->level_weights[effect->levels[i]];
        }
    }
}

static void subtract_held_out_means(const rt_level_effect *effect, const rt_ordered_rows *rows,
                                    double *values)
{
    (void)sum_by_level(effect, rows, values);
    const int32_t *levels = effect->levels;
    for (int64_t begin = 0, end = 0; begin < rows->row_count; begin = end) {
        do {
            effect->unit_sums[levels[end]] += rows->weights[end] * values[end];
            effect->unit_weights[levels[end]] += rows->weights[end];
            end++;
        } while (!effect->is_nested && end < rows->row_count &&
                 rows->unit_ids[end] == rows->unit_ids[begin]);
        for (int64_t i = begin; i < end; i++) {
            int32_t level = levels[i];
            double other_weight = effect->level_weights[level] - effect->unit_weights[level];
            if (level < effect->level_count &&
                other_weight > MIN_OTHER_SHARE * effect->level_weights[level])
                values[i] -= (effect->sums[level] - effect->unit_sums[level]) / other_weight;
        }
        for (int64_t i = begin; i < end; i++)
            effect->unit_sums[levels[i]] = effect->unit_weights[levels[i]] = 0;
    }
}

void rt_remove_level_effects(const rt_level_effect *effects, int64_t effect_count,
                             const rt_ordered_rows *rows, double *values)
{
    if (effect_count > 1)
        backfit_levels(effects, effect_count, rows, values);
    for (int64_t k = 0; k < effect_count; k++)
        subtract_held_out_means(&effects[k], rows, values);
}
