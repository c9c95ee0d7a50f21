/* Figures 3 to 6 of Shiraishi, Nakamura and Suzuki (2023): how closely kernels fit a forest's
 * weights when X_i = i and Y_i = X_i + N(0, 1), by kernel shape, test point, n and s = n^beta.
 * With any argument it also prints the weights, for docs/figures/forest_as_kernel.py. */
#include <math.h>
#include <stdio.h>

#include <rtree/rtree.h>

#include "noise.h"

enum { MOST_ROWS = 10000 };

typedef struct panel {
    int figure, rows;
    double beta, position; /* of the test point, as a fraction of the range */
} panel;

static void print_matches(panel settings, const rtree_table *matches, const rtree_table *theory)
{
    double s = rtree_table_value(theory, 0, "subsample");
    for (int64_t k = 0; k < rtree_table_rows(matches); k++) {
        double bandwidth = rtree_table_value(matches, k, "bandwidth_0");
        printf("%6d %6d %5.1f %7.1f  %-12s %9.2f %7.2f %6.2f %7.3f %8.5f\n", settings.figure,
               settings.rows, settings.beta, settings.position * settings.rows,
               rtree_table_row_name(matches, k), bandwidth, bandwidth * s / settings.rows,
               rtree_table_value(theory, 0, "bandwidth"), rtree_table_value(matches, k, "misfit"),
               rtree_table_value(matches, k, "largest_difference"));
    }
}

static void print_weights(const rtree_weights *weights)
{
    printf("weights");
    for (int64_t k = 0; k < rtree_weights_offsets(weights)[1]; k++)
        printf(" %d %g", rtree_weights_indices(weights)[k] + 1, rtree_weights_values(weights)[k]);
    printf("\n");
}

static int print_panel(panel settings, const double *x, const double *y, int with_weights)
{
    double point = settings.position * settings.rows;
    rtree_matrix covariates = {x, settings.rows, 1, 1, 1, RTREE_FLOAT64};
    rtree_matrix outcome = {y, settings.rows, 1, 1, 1, RTREE_FLOAT64};
    rtree_matrix query = {&point, 1, 1, 1, 1, RTREE_FLOAT64};
    rtree_error err;
    rtree_data *data = NULL;
    rtree_options *options = NULL;
    rtree_forest *forest = NULL;
    rtree_table *matches = NULL, *theory = NULL;
    rtree_weights *weights = NULL;
    int failed =
        rtree_data_create(&covariates, &data, &err) ||
        rtree_data_set(data, "outcome", &outcome, &err) || rtree_options_create(&options, &err) ||
        rtree_options_set_int(options, "stages", 1, &err) ||
        rtree_options_set_int(options, "group_size", 1, &err) ||
        rtree_options_set_double(options, "sample_exponent", settings.beta, &err) ||
        rtree_forest_fit(data, options, &forest, &err) ||
        (settings.figure > 3 && rtree_options_set_string(options, "kernel", "gaussian", &err)) ||
        rtree_forest_match_kernels(forest, data, &query, options, &matches, &err) ||
        rtree_forest_weights(forest, data, &query, NULL, &weights, &err) ||
        rtree_risk_forest_asymptotics(settings.rows, settings.beta, 0.2, 0.1, &theory, &err);
    if (failed)
        (void)fprintf(stderr, "%s\n", err.message);
    else
        print_matches(settings, matches, theory);
    if (!failed && with_weights)
        print_weights(weights);
    rtree_weights_free(weights);
    rtree_table_free(theory);
    rtree_table_free(matches);
    rtree_forest_free(forest);
    rtree_options_free(options);
    rtree_data_free(data);
    return failed;
}

int main(int argc, char **argv)
{
    (void)argv;
    static double x[MOST_ROWS], y[MOST_ROWS];
    uint64_t state = 1;
    for (int i = 0; i < MOST_ROWS; i++) {
        x[i] = i + 1;
        y[i] = x[i] + normal(&state);
    }
    const int sizes[] = {20, 50, 100, 200, 500, 1000, 2000, 3000, 5000};
    printf(
        "figure      n  beta   point  kernel       bandwidth  h s / n    a_n  misfit  largest\n");
    int failed = print_panel((panel){3, MOST_ROWS, 0.7, 0.5}, x, y, argc > 1);
    for (int k = 1; k <= 9; k++)
        failed |= print_panel((panel){4, MOST_ROWS, 0.7, k / 10.0}, x, y, argc > 1);
    for (int k = 0; k < 9; k++)
        failed |= print_panel((panel){5, sizes[k], 0.7, 0.5}, x, y, argc > 1);
    for (int k = 5; k <= 8; k++)
        failed |= print_panel((panel){6, 5000, k / 10.0, 0.5}, x, y, argc > 1);
    return failed;
}
