/* Training data that a summary assembles row by row, and the auxiliary models that it fits. */
#ifndef RT_STUDIES_MODEL_DATA_H
#define RT_STUDIES_MODEL_DATA_H

#include "summary/summary.h"

typedef struct rt_model_data {
    rtree_schema schema;
    int64_t row_count;
    double *x; /* packed */
    double *weights, *clusters;
} rt_model_data;

/* Allocates `capacity` rows in summary->arena, with the features of summary->data followed by
 * `extra_count` numeric features, which the caller fills. */
[[nodiscard]] rtree_status rt_model_data_init(rt_summary *summary, int64_t capacity,
                                              int64_t extra_count, rt_model_data *data);
void rt_model_data_append_row(rt_model_data *data, const rtree_matrix *x, int64_t row,
                              double weight, int64_t cluster);
/* Appends each of `rows`, and adds `first_cluster` to its sampling unit. */
void rt_model_data_append_rows(rt_model_data *data, const rtree_matrix *x, const rt_row_set *rows,
                               int64_t first_cluster);
/* Returns a view of `data` with one `outcome` column, which may be nullptr. */
rtree_data rt_model_data_make_view(const rt_model_data *data, const double *outcome);

/* Unsets the options whose effect is already in the weights and clusters of an rt_model_data. */
void rt_unset_sampling_options(rtree_options *options);
/* Returns the options of an auxiliary forest. `purpose` names its random stream. */
rtree_options rt_make_model_options(const rt_summary *summary, const char *purpose);

/* Estimates E[outcome | x] out of bag at each row, from the rows whose `labels` are 0. */
[[nodiscard]] rtree_status rt_estimate_reference_mean(rt_summary *summary,
                                                      const rt_model_data *data,
                                                      const double *labels, const double *outcome,
                                                      double *estimates);
/* Estimates P(label = 1 | x) / P(label = 0 | x) out of bag. Each result is positive and finite. */
[[nodiscard]] rtree_status rt_estimate_odds(rt_summary *summary, const rt_model_data *data,
                                            const double *labels, double *odds);

/* Returns the sum, with the Welch-Satterthwaite degrees of freedom. */
rt_estimate rt_add_independent_estimates(rt_estimate first, rt_estimate second);

#endif
