/* Three results of Mohlin (2018), "Asymptotically Optimal Regression Trees", by simulation:
 *
 *   1. The risk of the optimal partition falls like n^(-2/3).
 *   2. SISE is unbiased for the ISE of a fixed partition, and the training error is not.
 *   3. A leaf's estimate is normal about its cell's mean, even with skewed noise.
 *
 * X is uniform, m(x) = sin(2 pi x), and the noise is a centred exponential with sd 1/2. Every ISE
 * is exact, by quadrature. The program fails if a result does not hold. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <rtree/rtree.h>

enum { MOST_ROWS = 64000, MOST_CELLS = 512 };

static const double PI = 3.14159265358979323846, NOISE = 0.5;
static rtree_error err;

static void check_status(rtree_status status)
{
    if (status != RTREE_OK) {
        (void)fprintf(stderr, "%s\n", err.message);
        exit(EXIT_FAILURE);
    }
}

static rtree_matrix wrap_matrix(const double *values, int64_t rows, int64_t columns)
{
    return (rtree_matrix){values, rows, columns, columns, 1, RTREE_FLOAT64};
}

static int32_t evaluate_population(void *context, const double *x, double *values)
{
    (void)context;
    values[0] = sin(2 * PI * x[0]);
    values[1] = NOISE * NOISE;
    values[2] = 1;
    return 0;
}

/* A new training set, which lasts until the next. */
static rtree_data *draw_training_data(int64_t rows)
{
    static double x[MOST_ROWS], y[MOST_ROWS];
    static uint64_t state = 2018;
    for (int64_t i = 0; i < rows; i++) {
        double u[2];
        for (int k = 0; k < 2; k++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            u[k] = ldexp((double)(state >> 12) + 0.5, -52);
        }
        x[i] = u[0];
        y[i] = sin(2 * PI * x[i]) - NOISE * (log(u[1]) + 1);
    }
    rtree_matrix covariates = wrap_matrix(x, rows, 1), outcome = wrap_matrix(y, rows, 1);
    rtree_data *data = NULL;
    check_status(rtree_data_create(&covariates, &data, &err));
    check_status(rtree_data_set(data, "outcome", &outcome, &err));
    return data;
}

typedef struct evaluation {
    double ise, risk, training_error;
    double z; /* the first leaf's distance from its cell's mean, in true standard deviations */
} evaluation;

/* Compares a tree with the population, and frees it. */
static evaluation evaluate_tree(rtree_tree *tree)
{
    static const double unit_interval[] = {0, 1};
    static double from[MOST_CELLS], to[MOST_CELLS], estimates[MOST_CELLS];
    int64_t cells = rtree_tree_leaves(tree);
    rtree_table *nodes = NULL, *moments = NULL, *error = NULL;
    check_status(rtree_tree_boxes(tree, from, to, MOST_CELLS, &err));
    check_status(rtree_tree_nodes(tree, &nodes, &err));
    rtree_matrix lower = wrap_matrix(from, cells, 1), upper = wrap_matrix(to, cells, 1);
    rtree_matrix support = wrap_matrix(unit_interval, 2, 1);
    check_status(rtree_risk_moments(evaluate_population, NULL, &lower, &upper, &support, NULL,
                                    &moments, &err));

    evaluation result = {0};
    for (int64_t leaf = 0, node = cells - 1; leaf < cells; leaf++, node++) {
        estimates[leaf] = rtree_table_value(nodes, node, "estimate");
        result.training_error += (rtree_table_value(nodes, node, "count") - 1) *
                                 rtree_table_value(nodes, node, "variance") /
                                 rtree_table_value(nodes, 0, "count");
    }
    rtree_matrix truth = wrap_matrix(rtree_table_values(moments), cells, 4);
    rtree_matrix predictions = wrap_matrix(estimates, cells, 1);
    check_status(rtree_risk_ise(&truth, &predictions, &error, &err));
    result.ise = rtree_table_value(error, 0, "total");
    result.risk = rtree_table_value(error, 0, "excess");
    result.z = (estimates[0] - rtree_table_value(moments, 0, "mean")) /
               sqrt(rtree_table_value(moments, 0, "variance") /
                    rtree_table_value(nodes, cells - 1, "count"));
    rtree_table_free(nodes);
    rtree_table_free(moments);
    rtree_table_free(error);
    rtree_tree_free(tree);
    return result;
}

/* The risk of cells that have the optimal width everywhere. */
static double compute_theoretical_risk(int64_t rows)
{
    enum { POINTS = 1000 };
    double risk = 0;
    for (int i = 0; i < POINTS; i++) {
        double slope = 2 * PI * cos(2 * PI * (i + 0.5) / POINTS), width = 0, mse = 0;
        check_status(rtree_risk_cell_sides(rows, NOISE * NOISE, 1, &slope, NULL, 1, &width, &err));
        check_status(
            rtree_risk_asymptotic_mse(rows, NOISE * NOISE, 1, &slope, &width, NULL, 1, &mse, &err));
        risk += (mse - NOISE * NOISE) / POINTS;
    }
    return risk;
}

static double compute_mean_risk(int64_t rows, const char *partition)
{
    enum { DRAWS = 8 };
    rtree_options *options = NULL;
    check_status(rtree_options_create(&options, &err));
    check_status(rtree_options_set_string(options, "partition", partition, &err));
    double risk = 0;
    for (int i = 0; i < DRAWS; i++) {
        rtree_data *data = draw_training_data(rows);
        rtree_tree *tree = NULL;
        check_status(rtree_tree_fit(data, options, &tree, &err));
        risk += evaluate_tree(tree).risk / DRAWS;
        rtree_data_free(data);
    }
    rtree_options_free(options);
    return risk;
}

static int check_convergence_rate(void)
{
    double slope = 0; /* by least squares in logs, over five sizes a factor of 4 apart */
    printf("%8s %10s %10s %10s\n", "rows", "theory", "optimal", "greedy");
    for (int step = -2, rows = 250; step <= 2; step++, rows *= 4) {
        double risk = compute_mean_risk(rows, "optimal");
        printf("%8d %10.6f %10.6f %10.6f\n", rows, compute_theoretical_risk(rows), risk,
               compute_mean_risk(rows, "greedy"));
        slope += step * log(risk) / (10 * log(4));
    }
    printf("The optimal partition's risk has slope %.3f.\n\n", slope);
    return fabs(slope + 2.0 / 3) < 0.06;
}

/* Fills a grid of equal cells with a new training set. */
static rtree_tree *fit_grid(int64_t rows, int64_t cells)
{
    double cuts[2 * MOST_CELLS] = {0};
    for (int64_t i = 1; i < cells; i++)
        cuts[2 * i - 1] = (double)i / (double)cells;
    rtree_matrix grid = wrap_matrix(cuts, cells - 1, 2);
    rtree_data *data = draw_training_data(rows);
    rtree_tree *tree = NULL;
    check_status(rtree_tree_fit_grid(data, &grid, NULL, &tree, &err));
    rtree_data_free(data);
    return tree;
}

static int check_sise_is_unbiased(void)
{
    enum { DRAWS = 500, ROWS = 1000 };
    int passed = 1;
    printf("%8s %10s %10s %10s\n", "cells", "ISE", "SISE", "training");
    for (int cells = 10; cells <= 50; cells += 10) {
        double ise = 0, sise = 0, training = 0;
        for (int i = 0; i < DRAWS; i++) {
            rtree_tree *tree = fit_grid(ROWS, cells);
            double estimate = 0;
            check_status(rtree_tree_sise(tree, &estimate, &err));
            evaluation result = evaluate_tree(tree);
            sise += estimate / DRAWS;
            ise += result.ise / DRAWS;
            training += result.training_error / DRAWS;
        }
        printf("%8d %10.6f %10.6f %10.6f\n", cells, ise, sise, training);
        passed &= fabs(sise - ise) < 0.004; /* four standard errors */
    }
    return passed;
}

static int check_leaf_normality(void)
{
    enum { DRAWS = 2000, POINTS = 11 };
    static double z[DRAWS];
    for (int i = 0; i < DRAWS; i++)
        z[i] = evaluate_tree(fit_grid(2000, 10)).z;
    int passed = 1;
    printf("\n%8s %10s %10s\n", "z", "normal", "leaf");
    for (int point = 0; point < POINTS; point++) {
        double at = 0.5 * point - 2.5, normal = erfc(-at / sqrt(2)) / 2, share = 0;
        for (int i = 0; i < DRAWS; i++)
            share += (double)(z[i] <= at) / DRAWS;
        printf("%8.1f %10.4f %10.4f\n", at, normal, share);
        passed &= fabs(share - normal) < 0.04;
    }
    return passed;
}

int main(void)
{
    int passed = check_convergence_rate();
    passed &= check_sise_is_unbiased();
    passed &= check_leaf_normality();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
