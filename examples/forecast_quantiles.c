/* Forecasts quantiles of Y_t = 0.5 Y_(t-1) + 0.4 Y_(t-2) + N(0, 1) one step ahead, with a forest
 * grown on blocks and with the weighted Nadaraya-Watson estimator of Cai (2002), and scores them
 * against the true quantiles on the later part of the series. */
#include <math.h>
#include <stdio.h>

#include <rtree/rtree.h>

#include "noise.h"

enum { LAGS = 2, WIDTH = 1 + LAGS, TRAINING = 1000, TESTING = 500, LEVELS = 3, BLOCK = 20 };
enum { TIMES = LAGS + TRAINING + TESTING, RESULTS = TESTING * LEVELS };

static const double levels[LEVELS] = {0.1, 0.5, 0.9};
static const double noise_quantiles[LEVELS] = {-1.2815515655, 0, 1.2815515655};

/* Each row of `test_rows` is the next value, then the last two. */
static void print_forecast_errors(const char *method, const double *forecasts,
                                  const double *test_rows)
{
    printf("%-25s", method);
    for (int k = 0; k < LEVELS; k++) {
        double squares = 0, below = 0;
        for (int64_t t = 0; t < TESTING; t++) {
            const double *row = test_rows + t * WIDTH;
            double truth = 0.5 * row[1] + 0.4 * row[2] + noise_quantiles[k];
            squares += pow(forecasts[t * LEVELS + k] - truth, 2);
            below += row[0] <= forecasts[t * LEVELS + k];
        }
        printf("  %.3f (%.2f)", sqrt(squares / TESTING), below / TESTING);
    }
    printf("\n");
}

static int compare_forecasts(const double *design, rtree_error *err)
{
    static double by_forest[RESULTS], by_line[RESULTS], by_balance[RESULTS];
    const double *test_rows = design + (int64_t)TRAINING * WIDTH;
    rtree_matrix next = {design, TRAINING, 1, WIDTH, 1, RTREE_FLOAT64};
    rtree_matrix past = {design + 1, TRAINING, LAGS, WIDTH, 1, RTREE_FLOAT64};
    rtree_matrix queries = {test_rows + 1, TESTING, LAGS, WIDTH, 1, RTREE_FLOAT64};
    rtree_data *data = NULL;
    rtree_options *options = NULL;
    rtree_forest *forest = NULL;
    rtree_kernel *line = NULL, *balanced = NULL;
    int failed = rtree_data_create(&past, &data, err) ||
                 rtree_data_set(data, "outcome", &next, err) ||
                 rtree_options_create(&options, err) ||
                 rtree_options_set_string(options, "score", "quantile", err) ||
                 rtree_options_set_doubles(options, "quantiles", levels, LEVELS, err) ||
                 rtree_options_set_int(options, "block_length", BLOCK, err) ||
                 rtree_forest_fit(data, options, &forest, err) ||
                 rtree_forest_predict(forest, &queries, NULL, by_forest, NULL, RESULTS, err) ||
                 rtree_kernel_fit(data, options, &line, err) ||
                 rtree_kernel_predict(line, &queries, NULL, by_line, NULL, RESULTS, err) ||
                 rtree_options_set_int(options, "kernel_balance", 1, err) ||
                 rtree_kernel_fit(data, options, &balanced, err) ||
                 rtree_kernel_predict(balanced, &queries, NULL, by_balance, NULL, RESULTS, err);
    if (!failed) {
        printf("Root mean squared error (share of outcomes below the forecast)\n");
        printf("%-25s  %12s  %12s  %12s\n", "level", "0.1", "0.5", "0.9");
        print_forecast_errors("forest", by_forest, test_rows);
        print_forecast_errors("weighted Nadaraya-Watson", by_balance, test_rows);
        print_forecast_errors("local linear", by_line, test_rows);
    }
    rtree_kernel_free(balanced);
    rtree_kernel_free(line);
    rtree_forest_free(forest);
    rtree_options_free(options);
    rtree_data_free(data);
    return failed;
}

int main(void)
{
    enum { WARM_UP = 200 };
    static double y[WARM_UP + TIMES];
    uint64_t state = 1;
    for (int t = LAGS; t < WARM_UP + TIMES; t++)
        y[t] = 0.5 * y[t - 1] + 0.4 * y[t - 2] + normal(&state);
    rtree_matrix series = {y + WARM_UP, TIMES, 1, 1, 1, RTREE_FLOAT64};
    rtree_error err;
    rtree_table *design = NULL;
    int failed = rtree_series_lag(&series, LAGS, 1, &design, &err) ||
                 compare_forecasts(rtree_table_values(design), &err);
    if (failed)
        (void)fprintf(stderr, "%s\n", err.message);
    rtree_table_free(design);
    return failed;
}
