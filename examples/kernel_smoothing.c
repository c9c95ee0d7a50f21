/* Smooths a noisy curve with a cross-validated local linear fit, and prints its slope and intervals
 * that allow for the smoothing bias. */
#include <math.h>
#include <stdio.h>

#include <rtree/rtree.h>

#include "noise.h"

enum { ROWS = 2000, POINTS = 9 };

int main(void)
{
    static double x[ROWS], y[ROWS];
    uint64_t state = 1;
    for (int i = 0; i < ROWS; i++) {
        x[i] = uniform(&state);
        y[i] = sin(6 * x[i]) + 0.3 * normal(&state);
    }
    double points[POINTS], estimates[POINTS], slopes[POINTS], lower[POINTS], upper[POINTS];
    for (int q = 0; q < POINTS; q++)
        points[q] = (q + 1) / 10.0;
    rtree_matrix covariates = {x, ROWS, 1, 1, 1, RTREE_FLOAT64};
    rtree_matrix outcome = {y, ROWS, 1, 1, 1, RTREE_FLOAT64};
    rtree_matrix queries = {points, POINTS, 1, 1, 1, RTREE_FLOAT64};

    rtree_error err;
    rtree_data *data = NULL;
    rtree_kernel *kernel = NULL;
    int failed = rtree_data_create(&covariates, &data, &err) ||
                 rtree_data_set(data, "outcome", &outcome, &err) ||
                 rtree_kernel_fit(data, NULL, &kernel, &err) ||
                 rtree_kernel_predict(kernel, &queries, NULL, estimates, NULL, POINTS, &err) ||
                 rtree_kernel_derivatives(kernel, &queries, 1, NULL, slopes, NULL, POINTS, &err) ||
                 rtree_kernel_predict_interval(kernel, &queries, NULL, lower, upper, POINTS, &err);
    if (failed) {
        (void)fprintf(stderr, "%s\n", err.message);
    } else {
        printf("bandwidth %.4f\n  x   truth  estimate   slope      95%% interval\n",
               rtree_kernel_bandwidths(kernel)[0]);
        for (int q = 0; q < POINTS; q++)
            printf("%.1f  %6.3f    %6.3f  %6.2f  %6.3f to %6.3f\n", points[q], sin(6 * points[q]),
                   estimates[q], slopes[q], lower[q], upper[q]);
    }
    rtree_kernel_free(kernel);
    rtree_data_free(data);
    return failed;
}
