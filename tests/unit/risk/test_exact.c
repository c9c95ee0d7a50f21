#include "assertions.h"
#include "risk/exact.h"

/* Three populations on [0, 1], with errors known as exact fractions. */
static int32_t evaluate_linear(void *context, const double *x, double *values)
{
    values[0] = 2 * x[0];
    values[1] = *(const double *)context;
    values[2] = 1;
    return 0;
}

static int32_t evaluate_quadratic(void *context, const double *x, double *values)
{
    (void)context;
    values[0] = x[0] * x[0];
    values[1] = x[0];
    values[2] = 2 * x[0];
    return 0;
}

static int32_t evaluate_binary(void *context, const double *x, double *values)
{
    (void)context;
    values[0] = x[0];
    values[1] = x[0] * (1 - x[0]);
    values[2] = 1;
    return 0;
}

static rtree_matrix compute_moments(rtree_population_fn population, double parameter,
                                    const double *lower, const double *upper, int64_t cell_count,
                                    int64_t dimensions)
{
    rtree_matrix from = wrap_matrix(lower, cell_count, dimensions);
    rtree_matrix to = wrap_matrix(upper, cell_count, dimensions);
    rtree_table *table = nullptr;
    OK(rtree_risk_moments(population, &parameter, &from, &to, nullptr, nullptr, &table, &err));
    return wrap_matrix(rtree_table_values(defer_free_table(table)), cell_count, 4);
}

static rtree_matrix compute_two_cell_moments(rtree_population_fn population, double parameter,
                                             double cut)
{
    const double edges[] = {0, cut, 1};
    return compute_moments(population, parameter, edges, edges + 1, 2, 1);
}

static rtree_table *compute_mse(rtree_matrix moments, int64_t n, int cell, double mean,
                                double noise)
{
    const double point[] = {cell, mean, noise};
    rtree_matrix points = wrap_matrix(point, 1, 3);
    rtree_table *table = nullptr;
    OK(rtree_risk_mse(&moments, n, &points, &table, &err));
    return defer_free_table(table);
}

static rtree_table *compute_mise(rtree_matrix moments, int64_t n)
{
    rtree_table *table = nullptr;
    OK(rtree_risk_mise(&moments, n, &table, &err));
    return defer_free_table(table);
}

static double get_total(const rtree_table *table)
{
    return rtree_table_value(table, 0, "total");
}

static double get_excess(const rtree_table *table)
{
    return rtree_table_value(table, 0, "excess");
}

static double compute_fixed_prediction_ise(rtree_matrix moments)
{
    const double values[] = {0.5, 1};
    rtree_matrix predictions = wrap_matrix(values, 2, 1);
    rtree_table *table = nullptr;
    OK(rtree_risk_ise(&moments, &predictions, &table, &err));
    return get_total(defer_free_table(table));
}

START_TEST(test_linear_mean_errors_match_exact_values)
{
    rtree_matrix moments = compute_two_cell_moments(evaluate_linear, 0.25, 0.25);
    const double expected[] = {0.25, 0.25, 13.0 / 48, 0.25, 0.75, 1.25, 7.0 / 16, 0.25};
    for (int i = 0; i < 8; i++)
        ASSERT_RELATIVELY_CLOSE(((const double *)moments.values)[i], expected[i], 1e-13);
    ASSERT_RELATIVELY_CLOSE(compute_fixed_prediction_ise(moments), 11.0 / 24, 1e-13);
    ASSERT_RELATIVELY_CLOSE(get_total(compute_mse(moments, 4, 0, 0, 0.25)), 23815.0 / 24576, 1e-13);
    ASSERT_RELATIVELY_CLOSE(get_total(compute_mse(moments, 4, 0, 0.25, 0.25)), 18391.0 / 24576,
                            1e-13);
    ASSERT_RELATIVELY_CLOSE(get_total(compute_mse(moments, 4, 1, 2, 0.25)), 24215.0 / 24576, 1e-13);
    ASSERT_RELATIVELY_CLOSE(get_total(compute_mise(moments, 4)), 5289.0 / 8192, 1e-13);
    moments.cols = 3;
    ASSERT_RELATIVELY_CLOSE(get_excess(compute_mise(moments, 4)), 5289.0 / 8192, 1e-13);
}
END_TEST

START_TEST(test_quadratic_mean_errors_match_exact_values)
{
    rtree_matrix moments = compute_two_cell_moments(evaluate_quadratic, 0, 0.5);
    ASSERT_RELATIVELY_CLOSE(compute_fixed_prediction_ise(moments), 27.0 / 32, 1e-13);
    ASSERT_RELATIVELY_CLOSE(get_total(compute_mse(moments, 5, 0, 0.01, 0.1)), 0.428731947835,
                            1e-11);
    ASSERT_RELATIVELY_CLOSE(get_total(compute_mse(moments, 5, 1, 0.81, 0.9)), 1.17619262085, 1e-11);
    ASSERT_RELATIVELY_CLOSE(get_total(compute_mise(moments, 5)), 1504475.0 / 1572864, 1e-13);
}
END_TEST

START_TEST(test_binary_excess_matches_exact_values)
{
    rtree_matrix moments = compute_two_cell_moments(evaluate_binary, 0, 0.5);
    ASSERT_RELATIVELY_CLOSE(get_excess(compute_mse(moments, 3, 0, 0, 0)), 63.0 / 256, 1e-13);
    ASSERT_RELATIVELY_CLOSE(get_excess(compute_mse(moments, 3, 0, 0.25, 0.1875)), 39.0 / 256,
                            1e-13);
    ASSERT_RELATIVELY_CLOSE(get_excess(compute_mse(moments, 3, 1, 0.9, 0.09)), 1239.0 / 6400,
                            1e-13);
    ASSERT_RELATIVELY_CLOSE(get_excess(compute_mise(moments, 3)), 133.0 / 768, 1e-13);
}
END_TEST

START_TEST(test_bias_and_variance_match_simulation)
{
    constexpr int FIT_COUNT = 200000;
    constexpr int ROW_COUNT = 4;
    rt_random random = {1};
    double sum = 0, squares = 0;
    for (int fit = 0; fit < FIT_COUNT; fit++) {
        double inside = 0, all = 0, count = 0;
        for (int i = 0; i < ROW_COUNT; i++) {
            double x = rt_random_uniform(&random), y = 2 * x + 0.5 * normal(&random);
            all += y;
            inside += x < 0.25 ? y : 0;
            count += x < 0.25;
        }
        double prediction = count > 0 ? inside / count : all / ROW_COUNT;
        sum += prediction / FIT_COUNT;
        squares += prediction * prediction / FIT_COUNT;
    }
    rtree_table *exact =
        compute_mse(compute_two_cell_moments(evaluate_linear, 0.25, 0.25), ROW_COUNT, 0, 0, 0.25);
    ASSERT_RELATIVELY_CLOSE(rtree_table_value(exact, 0, "squared_bias"), sum * sum, 0.02);
    ASSERT_RELATIVELY_CLOSE(rtree_table_value(exact, 0, "variance"), squares - sum * sum, 0.02);
}
END_TEST

static int32_t evaluate_plane(void *context, const double *x, double *values)
{
    (void)context;
    values[0] = 4 * x[0] + x[1];
    values[1] = values[2] = 1;
    return 0;
}

static double compute_grid_excess(int x0_cell_count, int x1_cell_count)
{
    int64_t dimensions = x1_cell_count > 0 ? 2 : 1,
            cell_count = x0_cell_count * (int64_t)(x1_cell_count > 0 ? x1_cell_count : 1);
    double *lower = doubles(2 * cell_count), *upper = doubles(2 * cell_count);
    for (int64_t i = 0; i < cell_count; i++)
        for (int64_t j = 0; j < dimensions; j++) {
            int64_t step = j ? i / x0_cell_count : i % x0_cell_count;
            lower[i * dimensions + j] = (double)step / (j ? x1_cell_count : x0_cell_count);
            upper[i * dimensions + j] = (double)(step + 1) / (j ? x1_cell_count : x0_cell_count);
        }
    return get_excess(compute_mise(compute_moments(x1_cell_count ? evaluate_plane : evaluate_linear,
                                                   1, lower, upper, cell_count, dimensions),
                                   1000));
}

START_TEST(test_grid_excess_mise_matches_exact_values)
{
    ASSERT_RELATIVELY_CLOSE(compute_grid_excess(7, 0), 0.01389318655, 1e-9);
    ASSERT_RELATIVELY_CLOSE(compute_grid_excess(9, 0), 0.01322582112, 1e-9);
    ASSERT_RELATIVELY_CLOSE(compute_grid_excess(11, 0), 0.0138978195, 1e-8);
    ASSERT_RELATIVELY_CLOSE(compute_grid_excess(10, 3), 0.05421780759, 1e-9);
    ASSERT_RELATIVELY_CLOSE(compute_grid_excess(10, 2), 0.05525928372, 1e-9);
    ASSERT_RELATIVELY_CLOSE(compute_grid_excess(6, 6), 0.07818271156, 1e-9);
}
END_TEST

/* The sum is the integral over t in [0, 1] of ((1 - p t)^n - (1 - p)^n) / (1 - t), and so equals
 * the sum over k of ((1 - p)^(n - k) - (1 - p)^n) / k. */
static double compute_reference_inverse_moment(int64_t n, double p)
{
    long double sum = 0;
    for (int64_t k = 1; k <= n; k++)
        sum -= exp((double)(n - k) * log1p(-p)) * expm1((double)k * log1p(-p)) / (double)k;
    return (double)sum;
}

START_TEST(test_inverse_binomial_moment_matches_reference)
{
    ASSERT_RELATIVELY_CLOSE(rt_compute_inverse_binomial_moment(10, 0.5), 0.228885711186, 1e-11);
    ASSERT_RELATIVELY_CLOSE(rt_compute_inverse_binomial_moment(100, 0.1), 0.111524049517, 1e-11);
    ASSERT_RELATIVELY_CLOSE(rt_compute_inverse_binomial_moment(1000, 0.01), 0.112865190676, 1e-11);
    const int64_t sizes[] = {1, 2, 99, 101, 1000, 100000};
    const double probabilities[] = {1e-200, 1e-9, 0.000999, 0.001, 0.0999, 0.1, 0.5, 0.999999};
    for (int i = 0; i < 6; i++)
        for (int j = 0; j < 8; j++)
            ASSERT_RELATIVELY_CLOSE(rt_compute_inverse_binomial_moment(sizes[i], probabilities[j]),
                                    compute_reference_inverse_moment(sizes[i], probabilities[j]),
                                    1e-12);
    ASSERT_RELATIVELY_CLOSE(rt_compute_inverse_binomial_moment(1000000000, 0.5), (1 + 1e-9) / 5e8,
                            1e-14);
    /* The Poisson limit: (Ei(1) - gamma) / e. */
    ASSERT_RELATIVELY_CLOSE(rt_compute_inverse_binomial_moment(1000000000, 1e-9),
                            0.4848291069956876, 1e-8);
    ASSERT_RELATIVELY_CLOSE(rt_compute_inverse_binomial_moment(1000000000, 1), 1e-9, 1e-15);
}
END_TEST

static int32_t evaluate_step(void *context, const double *x, double *values)
{
    values[0] = 1e6 + (x[0] > *(const double *)context);
    values[1] = 0;
    values[2] = 1;
    return 0;
}

static int32_t evaluate_disc(void *context, const double *x, double *values)
{
    (void)context;
    values[0] = x[0] * x[0] + x[1] * x[1] < 1;
    values[1] = values[2] = 1;
    return 0;
}

START_TEST(test_quadrature_resolves_discontinuities)
{
    const double zeros[] = {0, 0}, ones[] = {1, 1}, thresholds[] = {0.001, 0.3, 0.5001, 0.9999};
    for (int i = 0; i < 4; i++) {
        const double *moments =
            compute_moments(evaluate_step, thresholds[i], zeros, ones, 1, 1).values;
        ck_assert_double_eq_tol(moments[1] - 1e6, 1 - thresholds[i], 1e-8);
        ASSERT_RELATIVELY_CLOSE(moments[2], thresholds[i] * (1 - thresholds[i]), 1e-6);
    }
    const double *moments = compute_moments(evaluate_disc, 0, zeros, ones, 1, 2).values;
    ASSERT_RELATIVELY_CLOSE(moments[1], atan(1), 1e-7);
}
END_TEST

START_TEST(test_cell_outside_support_predicts_overall_mean)
{
    const double edges[] = {-INFINITY, 1, INFINITY}, corners[] = {0, 1};
    rtree_matrix lower = wrap_matrix(edges, 2, 1), upper = wrap_matrix(edges + 1, 2, 1);
    rtree_matrix support = wrap_matrix(corners, 2, 1);
    rtree_table *table = nullptr;
    double noise = 1;
    FAILS(
        rtree_risk_moments(evaluate_linear, &noise, &lower, &upper, nullptr, nullptr, &table, &err),
        RTREE_INVALID_DATA, "finite support");
    OK(rtree_risk_moments(evaluate_linear, &noise, &lower, &upper, &support, nullptr, &table,
                          &err));
    ck_assert_ptr_nonnull(strstr(err.message, "cell 1 has probability 0"));
    rtree_matrix moments = wrap_matrix(rtree_table_values(defer_free_table(table)), 2, 4);
    ASSERT_RELATIVELY_CLOSE(get_total(compute_mise(moments, 10)), 4.0 / 3 * 1.1, 1e-13);
    ASSERT_RELATIVELY_CLOSE(get_total(compute_mse(moments, 10, 1, 3, 0)), 4 + 4.0 / 30, 1e-13);
}
END_TEST

/* *context selects the fault: 0 fails, 1 has negative noise, 2 has total probability 0.5, and 3
 * does not converge. */
static int32_t evaluate_with_fault(void *context, const double *x, double *values)
{
    int fault = *(const int *)context;
    values[0] = fault == 3 ? sin(1e9 * x[0]) : 0;
    values[1] = fault == 1 ? -1 : 1;
    values[2] = fault == 2 ? 0.5 : 1;
    return fault == 0;
}

START_TEST(test_moments_rejects_invalid_population)
{
    const double zeros[5] = {}, ones[] = {1, 1, 1, 1, 1};
    const rtree_status expected_statuses[] = {RTREE_CALLBACK_FAILED, RTREE_CALLBACK_FAILED,
                                              RTREE_INVALID_DATA, RTREE_LIMIT_EXCEEDED};
    const char *const expected_messages[] = {"failed in cell 0", "sigma^2 = -1", "sum to 0.5",
                                             "converge"};
    rtree_matrix lower = wrap_matrix(zeros, 1, 1), upper = wrap_matrix(ones, 1, 1);
    rtree_table *table = nullptr;
    for (int fault = 0; fault < 4; fault++)
        FAILS(rtree_risk_moments(evaluate_with_fault, &fault, &lower, &upper, nullptr, nullptr,
                                 &table, &err),
              expected_statuses[fault], expected_messages[fault]);
    upper.cols = 5;
    FAILS(rtree_risk_moments(evaluate_with_fault, nullptr, &lower, &upper, nullptr, nullptr, &table,
                             &err),
          RTREE_INVALID_DATA, "upper has shape (1, 5)");
    lower.cols = 5;
    FAILS(rtree_risk_moments(evaluate_with_fault, nullptr, &lower, &upper, nullptr, nullptr, &table,
                             &err),
          RTREE_LIMIT_EXCEEDED, "at most 4");
    ck_assert_ptr_null(table);
}
END_TEST

START_TEST(test_invalid_moments_and_points_set_error_message)
{
    double values[] = {1, 0, 1, 2}, point[] = {1, 0, 0};
    rtree_matrix moments = wrap_matrix(values, 1, 4), points = wrap_matrix(point, 1, 3);
    rtree_table *table = nullptr;
    FAILS(rtree_risk_mise(&moments, 5, &table, &err), RTREE_INVALID_DATA, "variance >= noise");
    moments.cols = 2;
    FAILS(rtree_risk_mise(&moments, 5, &table, &err), RTREE_INVALID_DATA, "the columns");
    moments.cols = 3;
    FAILS(rtree_risk_mise(&moments, 0, &table, &err), RTREE_INVALID_ARGUMENT, "at least 1");
    FAILS(rtree_risk_mse(&moments, 5, &points, &table, &err), RTREE_INVALID_DATA, "from 0 to 0");
    FAILS(rtree_risk_ise(&moments, &points, &table, &err), RTREE_INVALID_DATA, "one column");
    points.cols = 1;
    FAILS(rtree_risk_mse(&moments, 5, &points, &table, &err), RTREE_INVALID_DATA, "the columns");
    point[0] = NAN;
    FAILS(rtree_risk_ise(&moments, &points, &table, &err), RTREE_INVALID_DATA, "not finite");
    point[0] = 1e200;
    FAILS(rtree_risk_ise(&moments, &points, &table, &err), RTREE_INVALID_DATA, "too large");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_linear_mean_errors_match_exact_values);
    tcase_add_test(tests, test_quadratic_mean_errors_match_exact_values);
    tcase_add_test(tests, test_binary_excess_matches_exact_values);
    tcase_add_test(tests, test_bias_and_variance_match_simulation);
    tcase_add_test(tests, test_grid_excess_mise_matches_exact_values);
    tcase_add_test(tests, test_inverse_binomial_moment_matches_reference);
    tcase_add_test(tests, test_quadrature_resolves_discontinuities);
    tcase_add_test(tests, test_cell_outside_support_predicts_overall_mean);
    tcase_add_test(tests, test_moments_rejects_invalid_population);
    tcase_add_test(tests, test_invalid_moments_and_points_set_error_message);
}
