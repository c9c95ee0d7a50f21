/* Simulated data with a known truth, for the tests of boosted and tuned forests. */
#ifndef TESTS_SUPPORT_SIMULATIONS_H
#define TESTS_SUPPORT_SIMULATIONS_H

#include "support/support.h"

enum { SIMULATION_FEATURE_COUNT = 6, SIMULATION_QUERY_COUNT = 400 };

typedef double (*truth_function)(const double *x);
double compute_friedman_mean(const double *x);
double compute_zero_mean(const double *x);
double compute_linear_mean(const double *x); /* 2 x0 */

/* Uniform features, and y = truth + normal noise. `points` are further rows to predict at. */
typedef struct simulation {
    int64_t row_count;
    double *x, *y, *queries;
    truth_function truth;
    rt_random random;
} simulation;

simulation create_simulation(uint64_t seed, int64_t rows, truth_function truth, double noise);
rtree_data *create_simulation_data(const simulation *simulated);

/* Freed when the test ends. */
rtree_forest *fit_simulated_forest(const rtree_data *data, const rtree_options *options);

typedef struct simulation_metrics {
    double *estimates, *std_errors;
    double risk, coverage, mean_std_error; /* of the first output; coverage at 95% */
} simulation_metrics;
simulation_metrics evaluate_forest(const simulation *simulated, const rtree_forest *forest);

/* A field of the forest's report; `index` picks from a list. */
double get_report_value(const rtree_forest *forest, const char *field, int index);

#endif
