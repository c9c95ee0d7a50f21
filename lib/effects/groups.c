/* Average effects by group, and tests of their differences. */
#include <float.h>
#include <string.h>

#include "base/buffer.h"
#include "effects/average.h"
#include "effects/instruments.h"
#include "math/distributions.h"
#include "summary/variance.h"

/* Bounds the table of differences, which has a row for each pair of groups. */
static constexpr int MAX_GROUPS = 256;

typedef struct effect_groups {
    int64_t group_count;
    double *labels;         /* ascending */
    int32_t *group_indices; /* by data row; -1 if the label is NaN */
    rt_row_set *rows;       /* by group */
    rt_estimate *means;     /* by group */
    double *influence;      /* by data row: its influence on the mean of its group */
    double *covariance;     /* of the means */
} effect_groups;

/* Returns the index of the first element of groups->labels that is >= `label`. */
static int32_t find_label_index(const effect_groups *groups, double label)
{
    int32_t low = 0, high = (int32_t)groups->group_count;
    while (low < high) {
        int32_t middle = (low + high) / 2;
        if (groups->labels[middle] < label)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static double get_label(const rtree_matrix *labels, int64_t row)
{
    return labels ? rt_matrix_get(labels, row, 0) + 0.0 : 0;
}

[[nodiscard]] static rtree_status collect_labels(const rt_summary *summary,
                                                 const rtree_matrix *labels, effect_groups *groups)
{
    for (int64_t i = 0; i < summary->rows.row_count; i++) {
        double label = get_label(labels, summary->rows.row_indices[i]);
        int32_t index = find_label_index(groups, label);
        if (isnan(label) || (index < groups->group_count && groups->labels[index] == label))
            continue;
        if (groups->group_count == MAX_GROUPS)
            return rt_set_error(summary->err, RTREE_LIMIT_EXCEEDED,
                                "groups has more than %d distinct labels", MAX_GROUPS);
        memmove(groups->labels + index + 1, groups->labels + index,
                (size_t)(groups->group_count++ - index) * sizeof(double));
        groups->labels[index] = label;
    }
    return groups->group_count > 0
               ? RTREE_OK
               : rt_set_error(summary->err, RTREE_INVALID_DATA, "groups is NaN in every row");
}

[[nodiscard]] static rtree_status create_groups(rt_summary *summary, const rtree_matrix *labels,
                                                effect_groups *groups)
{
    rt_arena *arena = &summary->arena;
    *groups = (effect_groups){.labels = RT_NEW(arena, double, MAX_GROUPS)};
    groups->group_indices = RT_NEW(arena, int32_t, summary->data->x.rows);
    groups->rows = RT_NEW_ZERO(arena, rt_row_set, MAX_GROUPS);
    groups->means = RT_NEW(arena, rt_estimate, MAX_GROUPS);
    groups->influence = RT_NEW_ZERO(arena, double, summary->data->x.rows);
    int32_t *row_indices = RT_NEW(arena, int32_t, summary->rows.row_count);
    if (arena->failed)
        return rt_set_out_of_memory(summary->err);
    RT_TRY(collect_labels(summary, labels, groups));
    for (int64_t i = 0; i < summary->rows.row_count; i++) {
        int32_t row = summary->rows.row_indices[i];
        double label = get_label(labels, row);
        groups->group_indices[row] = isnan(label) ? -1 : find_label_index(groups, label);
        if (!isnan(label))
            groups->rows[groups->group_indices[row]].row_count++;
    }
    for (int64_t g = 0, offset = 0; g < groups->group_count; g++) {
        int64_t row_count = groups->rows[g].row_count;
        groups->rows[g] =
            (rt_row_set){0, row_indices + offset, summary->rows.unit_ids, summary->rows.weights};
        offset += row_count;
    }
    for (int64_t i = 0; i < summary->rows.row_count; i++)
        if (groups->group_indices[summary->rows.row_indices[i]] >= 0) {
            rt_row_set *group_rows =
                &groups->rows[groups->group_indices[summary->rows.row_indices[i]]];
            row_indices[group_rows->row_indices - row_indices + group_rows->row_count++] =
                summary->rows.row_indices[i];
        }
    return RTREE_OK;
}

/* Estimates the average effect of group `g`. If there are several groups, RTREE_INVALID_DATA for
 * one of them becomes a NaN estimate and a warning with the cause. */
[[nodiscard]] static rtree_status
estimate_group_effect(rt_analysis *analysis, effect_groups *groups, int64_t g, rt_average *average)
{
    rt_row_set *rows = &groups->rows[g];
    rtree_error cause = {""}, *err = analysis->summary.err;
    analysis->summary.err = &cause;
    rtree_status status = rt_analysis_check_overlap(analysis, rows);
    if (status == RTREE_OK)
        status = rt_analysis_estimate_average(analysis, rows, analysis->output, average);
    analysis->summary.err = err;
    for (int64_t i = 0; status == RTREE_OK && i < rows->row_count; i++)
        groups->influence[rows->row_indices[i]] = average->influence[i];
    groups->means[g] = average->estimate;
    if (status == RTREE_OK)
        return status;
    if (status != RTREE_INVALID_DATA || groups->group_count == 1)
        return rt_set_error(err, status, "%s", cause.message);
    groups->means[g] = (rt_estimate){NAN, NAN, NAN};
    rtree_error previous_warnings = analysis->summary.warnings;
    analysis->summary.warnings.message[0] = '\0';
    rt_summary_add_warning(&analysis->summary, "row %" PRId64 " of the table is NaN: %s", g,
                           cause.message);
    rt_summary_add_warning(&analysis->summary, "%s", previous_warnings.message);
    return RTREE_OK;
}

/* Computes the covariance of the group means, which are correlated if groups share a cluster. The
 * correlations come from the influences of the sampling units, and the variances from each group's
 * standard error. */
[[nodiscard]] static rtree_status compute_group_covariance(rt_summary *summary,
                                                           effect_groups *groups)
{
    int64_t group_count = groups->group_count;
    double *covariance = groups->covariance =
        RT_NEW_ZERO(&summary->arena, double, group_count *group_count);
    double *sums = RT_NEW_ZERO(&summary->arena, double, group_count);
    int32_t *present_groups = RT_NEW(&summary->arena, int32_t, group_count);
    int32_t *last_unit_end = RT_NEW_ZERO(&summary->arena, int32_t, group_count);
    if (summary->arena.failed)
        return rt_set_out_of_memory(summary->err);
    for (int64_t i = 0; i < summary->rows.row_count;) {
        int64_t present_count = 0;
        for (int64_t end = rt_row_set_find_unit_end(&summary->rows, i); i < end; i++) {
            int32_t row = summary->rows.row_indices[i], g = groups->group_indices[row];
            if (g < 0)
                continue;
            if (last_unit_end[g] != end) {
                present_groups[present_count++] = g;
                last_unit_end[g] = (int32_t)end;
                sums[g] = 0;
            }
            sums[g] += groups->influence[row];
        }
        for (int64_t a = 0; a < present_count; a++)
            for (int64_t b = 0; b < present_count; b++)
                covariance[present_groups[a] * group_count + present_groups[b]] +=
                    sums[present_groups[a]] * sums[present_groups[b]];
    }
    double *scale = sums;
    for (int64_t g = 0; g < group_count; g++)
        scale[g] =
            groups->means[g].std_error / sqrt(fmax(covariance[g * group_count + g], DBL_MIN));
    for (int64_t a = 0; a < group_count; a++)
        for (int64_t b = 0; b < group_count; b++)
            covariance[a * group_count + b] = covariance[a * group_count + b] * scale[a] * scale[b];
    return RTREE_OK;
}

/* Returns the covariance of (mean a - mean reference) and (mean b - mean reference). */
static double compute_contrast_covariance(const effect_groups *groups, int64_t a, int64_t b,
                                          int64_t reference)
{
    const double *covariance = groups->covariance;
    int64_t group_count = groups->group_count;
    return covariance[a * group_count + b] - covariance[a * group_count + reference] -
           covariance[reference * group_count + b] +
           covariance[reference * group_count + reference];
}

/* Runs the Wald test of equal means on the groups that have a standard error. Hotelling's factor
 * allows for the noise of a covariance matrix from few units, and the F distribution has at most
 * the degrees of freedom of the smallest group. */
[[nodiscard]] static rtree_status test_equal_means(rt_summary *summary, const effect_groups *groups,
                                                   double *values)
{
    int32_t *valid_groups = RT_NEW(&summary->arena, int32_t, groups->group_count);
    double *contrasts =
        RT_NEW(&summary->arena, double, groups->group_count *(groups->group_count + 2));
    if (!valid_groups || !contrasts)
        return rt_set_out_of_memory(summary->err);
    int64_t contrast_count = -1, rank = 0;
    for (int32_t g = 0; g < groups->group_count; g++)
        if (!isnan(groups->means[g].std_error))
            valid_groups[++contrast_count] = g;
    if (contrast_count < 1)
        return RTREE_OK;
    double *work = contrasts + contrast_count, *covariance = work + contrast_count;
    for (int64_t a = 0; a < contrast_count; a++) {
        contrasts[a] = groups->means[valid_groups[a]].value -
                       groups->means[valid_groups[contrast_count]].value;
        for (int64_t b = 0; b < contrast_count; b++)
            covariance[a * contrast_count + b] = compute_contrast_covariance(
                groups, valid_groups[a], valid_groups[b], valid_groups[contrast_count]);
    }
    double wald = rt_compute_wald_statistic(contrasts, covariance, contrast_count, work, &rank),
           degrees_of_freedom = INFINITY;
    for (int64_t a = 0; a <= contrast_count; a++)
        degrees_of_freedom =
            fmin(degrees_of_freedom, groups->means[valid_groups[a]].degrees_of_freedom);
    if (rank > 0) {
        double unit_degrees = fmax(
            (double)rank, rt_summary_compute_degrees_of_freedom(summary, &summary->rows, nullptr));
        double residual_degrees = unit_degrees - (double)rank + 1;
        values[RT_COLUMN_STATISTIC] = wald / (double)rank * (residual_degrees / unit_degrees);
        values[RT_COLUMN_P_VALUE] = rt_f_tail(values[RT_COLUMN_STATISTIC], (double)rank,
                                              fmin(degrees_of_freedom, residual_degrees));
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status tabulate_differences(rt_summary *summary, effect_groups *groups,
                                                       rtree_table **out)
{
    static const char *const extra_names[] = {"group", "versus"};
    RT_TRY(compute_group_covariance(summary, groups));
    RT_TRY(rt_estimate_table_create(
        summary, 1 + groups->group_count * (groups->group_count - 1) / 2, extra_names, 2, out));
    RT_TRY(rt_table_set_row_name(*out, 0, summary->err, "all equal"));
    RT_TRY(test_equal_means(summary, groups, (*out)->values));
    for (int64_t b = 0, row = 1; b < groups->group_count; b++)
        for (int64_t a = b + 1; a < groups->group_count; a++, row++) {
            rt_estimate mean_a = groups->means[a], mean_b = groups->means[b];
            rt_estimate difference = {mean_a.value - mean_b.value,
                                      sqrt(compute_contrast_covariance(groups, a, a, b)),
                                      fmin(mean_a.degrees_of_freedom, mean_b.degrees_of_freedom)};
            double *values = rt_estimate_table_set_row(summary, *out, row, difference);
            values[RT_COLUMN_FIRST_EXTRA] = groups->labels[a];
            values[RT_COLUMN_FIRST_EXTRA + 1] = groups->labels[b];
            rtree_buffer name = {};
            rt_buffer_append_double(&name, groups->labels[a], 15);
            rt_buffer_append_string(&name, " - ");
            rt_buffer_append_double(&name, groups->labels[b], 15);
            RT_TRY(rt_set_row_name_from_buffer(*out, row, &name, summary->err));
        }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status tabulate_group_effects(rt_analysis *analysis,
                                                         const rtree_matrix *labels,
                                                         rtree_table **effects,
                                                         rtree_table **differences)
{
    static const char *const extra_names[] = {"group", "rows"};
    rt_summary *summary = &analysis->summary;
    if (labels)
        RT_TRY(rt_summary_check_matrix(summary, labels, "groups", 1));
    effect_groups groups;
    RT_TRY(create_groups(summary, labels, &groups));
    rt_average average;
    RT_TRY(rt_analysis_prepare_average(analysis, &average));
    RT_TRY(rt_estimate_table_create(summary, groups.group_count, extra_names, 2, effects));
    for (int64_t g = 0; g < groups.group_count; g++) {
        RT_TRY(estimate_group_effect(analysis, &groups, g, &average));
        double *values = rt_estimate_table_set_row(summary, *effects, g, groups.means[g]);
        if (average.has_moments)
            rt_set_anderson_rubin_interval(summary, &groups.rows[g],
                                           groups.means[g].degrees_of_freedom, average.moments,
                                           average.moment_slopes, values);
        values[RT_COLUMN_FIRST_EXTRA] = groups.labels[g];
        values[RT_COLUMN_FIRST_EXTRA + 1] = (double)groups.rows[g].row_count;
        rtree_buffer name = {};
        if (labels)
            rt_buffer_append_double(&name, groups.labels[g], 15);
        else
            rt_buffer_append_string(&name, rt_population_get_name(analysis->population));
        RT_TRY(rt_set_row_name_from_buffer(*effects, g, &name, summary->err));
    }
    return differences ? tabulate_differences(summary, &groups, differences) : RTREE_OK;
}

rtree_status rtree_forest_group_effects(const rtree_forest *forest, const rtree_data *data,
                                        const rtree_matrix *groups, const rtree_options *options,
                                        rtree_table **effects, rtree_table **differences,
                                        rtree_error *err)
{
    RT_BEGIN_CALL();
    if (differences)
        *differences = nullptr;
    RT_REQUIRE(effects);
    *effects = nullptr;
    rt_analysis analysis;
    rtree_status status =
        rt_analysis_open(&analysis, forest, data, options, "an effect by group", err);
    if (status == RTREE_OK)
        status = tabulate_group_effects(&analysis, groups, effects, differences);
    return rt_summary_close(&analysis.summary, status, effects, differences);
}
