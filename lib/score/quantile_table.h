/* The distribution of a boosted quantile model's standardized residual, given its link values.
 *
 * It is a chain of monotone maps from a standard normal score to the residual. Each map is linear
 * between the points of a fixed grid of scores. The first and the last are the same for all rows,
 * and each of the others depends on one link value, by interpolation between knots. */
#ifndef RT_SCORE_QUANTILE_TABLE_H
#define RT_SCORE_QUANTILE_TABLE_H

#include "score/composite.h"

static constexpr int RT_MAX_TABLE_KNOTS = 24;

/* A view of rt_count_table_values(knot_count) doubles. */
typedef struct rt_quantile_table {
    const double *values;
    int64_t knot_count; /* 2 to RT_MAX_TABLE_KNOTS */
} rt_quantile_table;

/* The rows that a table is estimated from. */
typedef struct rt_residual_sample {
    int64_t row_count;
    const double *weights;
    const double *links; /* RT_COMPOSITE_LINK_COUNT x row_count */
    /* By link: a change of the link value that shifts the residuals by about their spread. */
    double link_units[RT_COMPOSITE_LINK_COUNT];
    double rows_per_unit;
    double *residuals; /* overwritten */
} rt_residual_sample;

/* The position of each link value among its knots, from 0 to knot_count - 1. */
typedef struct rt_table_position {
    double coordinates[RT_COMPOSITE_LINK_COUNT];
} rt_table_position;

int64_t rt_choose_table_knot_count(int64_t unit_count);
int64_t rt_count_table_values(int64_t knot_count);
/* Writes the table to `values`. Returns false if out of memory. */
[[nodiscard]] bool rt_quantile_table_fit(const rt_residual_sample *sample, int64_t knot_count,
                                         double *values);

/* Multiplies the sample size from which a table's errors are computed by `factor`. */
void rt_quantile_table_scale_sample_size(double *values, double factor);

rt_table_position rt_quantile_table_locate(rt_quantile_table table, const double *links);
/* Returns the residual's quantile at the level whose normal quantile is normal_score. */
double rt_quantile_table_get_residual(rt_quantile_table table, const rt_table_position *position,
                                      double normal_score);
/* The inverse of rt_quantile_table_get_residual. */
double rt_quantile_table_get_score(rt_quantile_table table, const rt_table_position *position,
                                   double residual);
/* Returns the table's sampling error at normal_score, in units of that score. */
double rt_quantile_table_get_std_error(rt_quantile_table table, double normal_score);

/* Returns the number of the `count` ascending `values` that are <= `value`. */
static inline int64_t rt_count_values_up_to(const double *values, int64_t count, double value)
{
    int64_t low = 0, high = count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (values[middle] <= value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

#endif
