/* The state that all summaries share: the selected rows, the warnings, and tables of estimates. */
#ifndef RT_SUMMARY_SUMMARY_H
#define RT_SUMMARY_SUMMARY_H

#include <math.h>

#include "base/table.h"
#include "data/sample.h"
#include "options/summary_params.h"

/* Rows of positive weight. The rows of one sampling unit are adjacent in `row_indices`. */
typedef struct rt_row_set {
    int64_t row_count;
    const int32_t *row_indices;
    const int32_t *unit_ids; /* by data row */
    const double *weights;   /* by data row, or nullptr for equal weights */
} rt_row_set;

/* The context of one public call. */
typedef struct rt_summary {
    rt_arena arena;
    const rtree_forest *forest; /* may be nullptr */
    const rtree_data *data;     /* a view with resolved duplicates */
    rtree_options options;      /* the forest's options, overlaid with those of the call */
    rt_summary_params params;   /* parsed from `options` */
    rt_row_set rows;            /* selected by the role "subset" */
    rt_sample sample;           /* the forest's training sample; set for RT_TRAINING_DATA only */
    rtree_error *err, warnings;
} rt_summary;

typedef enum rt_data_kind : uint8_t { RT_TRAINING_DATA, RT_ANY_DATA } rt_data_kind;

/* The caller must call rt_summary_close afterwards, even on failure. */
[[nodiscard]] rtree_status rt_summary_open(rt_summary *summary, const rtree_forest *forest,
                                           const rtree_data *data, rt_data_kind kind,
                                           const rtree_options *options, rtree_error *err);
/* Frees the arena and returns `status`. On success, copies the warnings to summary->err. On
 * failure, frees *first_table and *second_table; either argument may be nullptr. */
[[nodiscard]] rtree_status rt_summary_close(rt_summary *summary, rtree_status status,
                                            rtree_table **first_table, rtree_table **second_table);
/* Appends a warning, unless summary->warnings already contains its text. */
void rt_summary_add_warning(rt_summary *summary, const char *format, ...) RT_PRINTF(2, 3);
/* Warns that there are too few sampling units to estimate a standard error. */
void rt_summary_warn_undefined_std_errors(rt_summary *summary);
/* Removes from `rows`, with a warning, each row that has a non-finite element in `values`, which is
 * data rows x `column_count`. Fails if no row remains. */
[[nodiscard]] rtree_status rt_summary_filter_finite(rt_summary *summary, const double *values,
                                                    int64_t column_count, rt_row_set *rows);
/* Checks that `matrix` has the row count of the data, and 1 to `max_column_count` columns. */
[[nodiscard]] rtree_status rt_summary_check_matrix(const rt_summary *summary,
                                                   const rtree_matrix *matrix, const char *name,
                                                   int64_t max_column_count);
/* Gets the option `output`, and fails unless it is below `output_count`. */
[[nodiscard]] rtree_status rt_summary_get_output(const rt_summary *summary, int64_t output_count,
                                                 int64_t *output);
/* Gets the features that the option `columns` lists, or all `feature_count` if it is not set. */
[[nodiscard]] rtree_status rt_summary_select_features(rt_summary *summary, int64_t feature_count,
                                                      int32_t **feature_indices,
                                                      int64_t *selected_count);

/* `index` is an index into rows->row_indices. */
static inline double rt_row_set_get_weight(const rt_row_set *rows, int64_t index)
{
    return rt_get_weight(rows->weights, rows->row_indices[index]);
}

/* Returns the exclusive end index of the sampling unit that starts at index `begin`. */
static inline int64_t rt_row_set_find_unit_end(const rt_row_set *rows, int64_t begin)
{
    int64_t end = begin + 1;
    while (end < rows->row_count &&
           rows->unit_ids[rows->row_indices[end]] == rows->unit_ids[rows->row_indices[begin]])
        end++;
    return end;
}

int64_t rt_row_set_count_units(const rt_row_set *rows);
double rt_row_set_sum_weights(const rt_row_set *rows);
/* Returns the weighted mean of values[row * stride]. */
double rt_row_set_compute_mean(const rt_row_set *rows, const double *values, int64_t stride);

typedef struct rt_estimate {
    double value, std_error;
    double degrees_of_freedom; /* of the t statistic */
} rt_estimate;

/* The column indices of a table of estimates. */
enum rt_estimate_column : int {
    RT_COLUMN_ESTIMATE,
    RT_COLUMN_STD_ERROR,
    RT_COLUMN_STATISTIC,
    RT_COLUMN_P_VALUE,
    RT_COLUMN_LOWER,
    RT_COLUMN_UPPER,
    RT_COLUMN_FIRST_EXTRA
};

/* Creates a table of estimates with `extra_count` additional columns. Requires extra_count <= 2. */
[[nodiscard]] rtree_status rt_estimate_table_create(const rt_summary *summary, int64_t row_count,
                                                    const char *const *extra_names, int extra_count,
                                                    rtree_table **out);
/* Writes `estimate`, its interval and its two-sided test against 0. Returns the values of `row`. */
double *rt_estimate_table_set_row(const rt_summary *summary, rtree_table *table, int64_t row,
                                  rt_estimate estimate);
/* Sets the name of `row` to the text in `name`, and clears `name`. */
[[nodiscard]] rtree_status rt_set_row_name_from_buffer(rtree_table *table, int64_t row,
                                                       rtree_buffer *name, rtree_error *err);
/* Appends the name of `feature` to `name`, or "x" and its index if it has none. */
void rt_append_feature_name(const rtree_schema *schema, int64_t feature, rtree_buffer *name);

#endif
