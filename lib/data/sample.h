/* The rows of positive weight, their weights, and the independent sampling units that they form. */
#ifndef RT_DATA_SAMPLE_H
#define RT_DATA_SAMPLE_H

#include "data/data.h"
#include "options/options.h"

/* A unit is a cluster, a block of consecutive rows, or else one row, together with its copies. Rows
 * of weight 0 are in no unit, and units are numbered by their first row of positive weight, so such
 * rows change nothing. */
typedef struct rt_sample {
    int64_t row_count;        /* of the data */
    int64_t active_row_count; /* rows of positive weight */
    int64_t unit_count;
    const double *weight; /* by row, with mean 1 over the active rows; nullptr if all are equal */
    const int32_t *unit_of_row;  /* by row; -1 for weight 0, unless the row's cluster is a unit */
    const int32_t *unit_rows;    /* the active rows, unit by unit */
    const int32_t *unit_offsets; /* unit_count + 1 boundaries of the units in unit_rows */
    bool is_clustered;           /* some unit has several rows */
    rt_duplicates duplicates;
} rt_sample;

/* Reads the roles weight and cluster, and the options of rt_sample_params. Unless data->duplicates
 * is resolved, it also reads the features and the other roles. */
[[nodiscard]] rtree_status rt_sample_create(const rtree_data *data, const rtree_options *options,
                                            rt_arena *arena, rt_sample *sample, rtree_error *err);

#endif
