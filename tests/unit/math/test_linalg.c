#include "math/linalg.h"
#include "support/least_squares.h"
#include "support/support.h"

enum { N = 5, ROWS = 40 };
static const double UNITS[N] = {1e-9, 1, 1e9, 1e3, 1e-4};

/* Rows of N columns in their units, then the response. Column 2 may be the sum of the first two. */
static double *create_regression_rows(bool dependent)
{
    rt_random random = rt_random_create_stream(1, "regression", 0);
    double *rows = uniforms(&random, (int64_t)ROWS * (N + 1));
    for (double *row = rows; row < rows + (int64_t)ROWS * (N + 1); row += N + 1) {
        row[2] = dependent ? row[0] + row[1] : row[2];
        for (int j = 0; j < N; j++)
            row[j] *= UNITS[j];
    }
    return rows;
}

static void solve_normal_equations(const double *rows, int64_t rank, double *solution)
{
    double gram[N * N] = {};
    for (const double *row = rows; row < rows + (int64_t)ROWS * (N + 1); row += N + 1) {
        for (int64_t j = 0; j < N; j++)
            rt_add_scaled(gram + j * N, row[j], row, N);
        rt_add_scaled(solution, row[N], row, N);
    }
    ck_assert_int_eq(rt_cholesky(gram, N, RT_RANK_TOLERANCE), rank);
    rt_cholesky_solve(gram, N, solution);
}

START_TEST(test_cholesky_factors_known_matrix)
{
    double a[] = {4, 12, -16, 12, 37, -43, -16, -43, 98}, inverse[9];
    ck_assert_int_eq(rt_cholesky(a, 3, RT_RANK_TOLERANCE), 3);
    ck_assert(a[0] == 2 && a[3] == 6 && a[4] == 1 && a[6] == -8 && a[7] == 5 && a[8] == 3);
    rt_cholesky_invert(a, 3, inverse);
    ck_assert_double_eq_tol(inverse[0], 1777.0 / 36, 1e-12);
    ck_assert_double_eq_tol(inverse[5], -5.0 / 9, 1e-12);
}
END_TEST

START_TEST(test_least_squares_residuals_are_orthogonal_at_any_scale)
{
    double *rows = create_regression_rows(_i), normal_solution[N] = {}, products[N] = {},
           squares = 0;
    double factor[(N + 1) * (N + 1)] = {}, solution[N + 1];
    solve_normal_equations(rows, N - _i, normal_solution);
    for (double *row = rows; row < rows + (int64_t)ROWS * (N + 1); row += N + 1) {
        double residual = row[N] - rt_dot(row, normal_solution, N);
        rt_add_scaled(products, residual, row, N);
        squares += residual * residual;
        rt_qr_add_row(factor, N + 1, row);
    }
    ck_assert_int_eq(rt_qr_solve(factor, N + 1, RT_RANK_TOLERANCE, solution), N - _i);
    for (int j = 0; j < N; j++) {
        ck_assert_double_eq_tol(products[j] / UNITS[j], 0, 1e-12);
        ck_assert_double_eq_tol(solution[j] * UNITS[j], normal_solution[j] * UNITS[j], 1e-12);
    }
    ck_assert((solution[2] == 0) == _i);
    ck_assert_double_eq_tol(factor[(N + 1) * (N + 1) - 1], sqrt(squares), 1e-12);
}
END_TEST

START_TEST(test_invert_is_scale_invariant_and_detects_singularity)
{
    double *rows = create_regression_rows(_i), a[N * N], copy[N * N], inverse[N * N], work[N * N];
    for (int i = 0; i < N * N; i++)
        a[i] = copy[i] = rows[i / N * (N + 1) + i % N] * UNITS[N - 1 - i / N];
    ck_assert(rt_invert(copy, N, RT_RANK_TOLERANCE, inverse, work) == !_i);
    for (int64_t i = 0; !_i && i < N; i++) {
        double product[N] = {};
        for (int64_t k = 0; k < N; k++)
            rt_add_scaled(product, inverse[i * N + k], a + k * N, N);
        for (int j = 0; j < N; j++)
            ck_assert_double_eq_tol(product[j] * UNITS[i] / UNITS[j], i == j, 1e-10);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_cholesky_factors_known_matrix);
    tcase_add_loop_test(tests, test_least_squares_residuals_are_orthogonal_at_any_scale, 0, 2);
    tcase_add_loop_test(tests, test_invert_is_scale_invariant_and_detects_singularity, 0, 2);
}
