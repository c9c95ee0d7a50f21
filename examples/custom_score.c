/* A score of one's own: the local geometric mean and geometric standard deviation of a positive
 * outcome, with standard errors, from a forest that is saved and loaded again. */
#include <math.h>
#include <stdio.h>

#include <rtree/rtree.h>

enum { ROWS = 2000 };

/* theta is (g, s), and psi is (r, r^2 - log(s)^2) for r = log(y / g). A log of a negative number
 * gives NaN, which tells the solver to take a shorter step. */
static int32_t evaluate_geometric_score(void *context, const double *observations, int64_t rows,
                                        int64_t columns, const double *theta, int64_t parameters,
                                        double *psi)
{
    (void)context;
    double spread = log(theta[1]);
    for (int64_t i = 0; i < rows; i++) {
        double residual = log(observations[i * columns] / theta[0]);
        psi[i * parameters] = residual;
        psi[i * parameters + 1] = residual * residual - spread * spread;
    }
    return 0;
}

/* Uniform on (0, 1). */
static double uniform(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return ((double)(*state >> 11) + 0.5) / 9007199254740992.0;
}

int main(void)
{
    /* g is 10 and s is 1.2 where x < 0.5; elsewhere they are 20 and 2. */
    static double x[ROWS], y[ROWS];
    uint64_t state = 1;
    for (int i = 0; i < ROWS; i++) {
        x[i] = uniform(&state);
        double noise = sqrt(12) * (uniform(&state) - 0.5);
        y[i] = x[i] < 0.5 ? 10 * pow(1.2, noise) : 20 * pow(2, noise);
    }
    const double start[] = {1, 2}, points[] = {0.25, 0.75};
    rtree_matrix covariates = {x, ROWS, 1, 1, 1, RTREE_FLOAT64};
    rtree_matrix outcome = {y, ROWS, 1, 1, 1, RTREE_FLOAT64};
    rtree_matrix queries = {points, 2, 1, 1, 1, RTREE_FLOAT64};

    rtree_error err;
    rtree_data *data = NULL;
    rtree_options *options = NULL;
    rtree_forest *forest = NULL, *loaded = NULL;
    rtree_buffer *stored = NULL;
    double theta[4], std_errors[4];
    int failed = rtree_data_create(&covariates, &data, &err) ||
                 rtree_data_set(data, "outcome", &outcome, &err) ||
                 rtree_options_create(&options, &err) ||
                 rtree_options_set_score(options, evaluate_geometric_score, NULL, NULL, &err) ||
                 rtree_options_set_doubles(options, "start", start, 2, &err) ||
                 rtree_options_set_int(options, "trees", 200, &err) ||
                 rtree_options_set_int(options, "min_leaf", 20, &err) ||
                 rtree_forest_fit(data, options, &forest, &err) ||
                 rtree_forest_save_buffer(forest, &stored, &err) ||
                 rtree_forest_load_buffer(rtree_buffer_bytes(stored), rtree_buffer_size(stored),
                                          &loaded, &err) ||
                 /* A stored model has no function pointers: the options bring the score back. */
                 rtree_forest_predict(loaded, &queries, options, theta, std_errors, 4, &err);
    if (failed)
        (void)fprintf(stderr, "%s\n", err.message);
    for (size_t i = 0; !failed && i < 2; i++)
        printf("x = %.2f: geometric mean %.2f (%.2f), geometric deviation %.2f (%.2f)\n", points[i],
               theta[2 * i], std_errors[2 * i], theta[2 * i + 1], std_errors[2 * i + 1]);

    rtree_forest_free(loaded);
    rtree_buffer_free(stored);
    rtree_forest_free(forest);
    rtree_options_free(options);
    rtree_data_free(data);
    return failed;
}
