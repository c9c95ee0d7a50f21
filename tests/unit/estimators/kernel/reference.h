/* Fixtures of the kernel tests, and a naive reference implementation of the estimator. */
#ifndef TESTS_UNIT_ESTIMATORS_KERNEL_REFERENCE_H
#define TESTS_UNIT_ESTIMATORS_KERNEL_REFERENCE_H

#include "support/support.h"

static constexpr int SHAPE_COUNT = 6;
extern const char *const shape_names[SHAPE_COUNT];

/* Uniform features, and a smooth outcome of the first two with noise of standard deviation 0.3. */
typedef struct regression_sample {
    int64_t row_count, feature_count;
    double *x, *y;
    double *weight, *cluster; /* initially nullptr; cluster ids are below `row_count` */
} regression_sample;

regression_sample draw_sample(int64_t row_count, int64_t feature_count, uint64_t seed);
double compute_true_mean(const double *point, int64_t feature_count);
rtree_data *create_sample_data(const regression_sample *s);

typedef struct predictions {
    double *estimates, *std_errors;
    rtree_reason *reasons;
} predictions;

/* The results of these functions are freed when the test ends. */
rtree_kernel *fit_kernel(const rtree_data *data, const rtree_options *options);
predictions predict_at(const rtree_kernel *kernel, const double *x, int64_t row_count,
                       const rtree_options *options);
rtree_table *free_table_later(rtree_table *table);
/* Returns the exported weight of every training row at `point`. */
double *get_dense_weights(const rtree_kernel *kernel, const double *point);

double evaluate_shape(int shape, double u);
/* The Nadaraya-Watson weights of all the rows. */
double *compute_reference_weights(const regression_sample *s, int shape, const double *bandwidth,
                                  const double *point);

typedef struct reference_fit {
    double estimate, std_error;
    double slopes[2], second_derivative; /* slopes of features 0 and 1; curvature of feature 0 */
} reference_fit;

/* Weighted least squares about the point, with the sandwich over rows or clusters. */
reference_fit fit_reference(const regression_sample *s, const double *alpha, int degree,
                            const double *point);

#endif
