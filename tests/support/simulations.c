#include "support/simulations.h"

#include <stdio.h>

double compute_friedman_mean(const double *x)
{
    return 10 * sin(3.141592653589793 * x[0] * x[1]) + 20 * (x[2] - 0.5) * (x[2] - 0.5) +
           10 * x[3] + 5 * x[4];
}

double compute_zero_mean(const double *x)
{
    (void)x;
    return 0;
}

double compute_linear_mean(const double *x)
{
    return 2 * x[0];
}

simulation create_simulation(uint64_t seed, int64_t rows, truth_function truth, double noise)
{
    simulation simulated = {.row_count = rows,
                            .y = doubles(rows),
                            .truth = truth,
                            .random = rt_random_create_stream(seed, "known", 0)};
    simulated.x = uniforms(&simulated.random, rows * SIMULATION_FEATURE_COUNT);
    simulated.queries =
        uniforms(&simulated.random, (int64_t)SIMULATION_QUERY_COUNT * SIMULATION_FEATURE_COUNT);
    for (int64_t row = 0; row < rows; row++)
        simulated.y[row] =
            truth(simulated.x + row * SIMULATION_FEATURE_COUNT) + noise * normal(&simulated.random);
    return simulated;
}

rtree_data *create_simulation_data(const simulation *simulated)
{
    return create_data(simulated->x, simulated->row_count, SIMULATION_FEATURE_COUNT, simulated->y);
}

static void free_forest(void *forest)
{
    rtree_forest_free(forest);
}

rtree_forest *fit_simulated_forest(const rtree_data *data, const rtree_options *options)
{
    rtree_forest *forest = nullptr;
    OK(rtree_forest_fit(data, options, &forest, &err));
    defer_free(forest, free_forest);
    return forest;
}

simulation_metrics evaluate_forest(const simulation *simulated, const rtree_forest *forest)
{
    int64_t outputs = rtree_forest_outputs(forest), size = SIMULATION_QUERY_COUNT * outputs;
    simulation_metrics result = {.estimates = doubles(size), .std_errors = doubles(size)};
    rtree_matrix points =
        wrap_matrix(simulated->queries, SIMULATION_QUERY_COUNT, SIMULATION_FEATURE_COUNT);
    OK(rtree_forest_predict(forest, &points, nullptr, result.estimates, result.std_errors, size,
                            &err));
    for (int64_t i = 0; i < SIMULATION_QUERY_COUNT; i++) {
        double error = result.estimates[i * outputs] -
                       simulated->truth(simulated->queries + i * SIMULATION_FEATURE_COUNT);
        result.risk += error * error / SIMULATION_QUERY_COUNT;
        result.coverage +=
            (double)(fabs(error) <= 1.96 * result.std_errors[i * outputs]) / SIMULATION_QUERY_COUNT;
        result.mean_std_error += result.std_errors[i * outputs] / SIMULATION_QUERY_COUNT;
    }
    return result;
}

double get_report_value(const rtree_forest *forest, const char *field, int index)
{
    rtree_buffer *report = nullptr;
    OK(rtree_forest_report(forest, &report, &err));
    char key[64];
    (void)snprintf(key, sizeof key, "\"%s\":", field);
    char *at = strstr(rtree_buffer_bytes(report), key);
    ck_assert_msg(at != nullptr, "the report lacks %s", key);
    at += strlen(key);
    double value = NAN;
    for (int i = 0; i <= index; i++)
        value = strtod(at + strspn(at, " [,"), &at);
    rtree_buffer_free(report);
    return value;
}
