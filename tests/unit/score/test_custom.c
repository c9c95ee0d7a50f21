/* The solvers of the custom score, from the default initial value, at several scales. */
#include "local_problem.h"

static constexpr int ROW_COUNT = 200;

static const double SCALES[] = {1, 1e-12, 1e12};

typedef struct scalar_context {
    double (*psi)(double y, double theta);
    int call_count;
} scalar_context;

static int32_t evaluate_scalar_score(void *context, const double *y, int64_t row_count,
                                     int64_t column_count, const double *theta,
                                     int64_t parameter_count, double *out)
{
    (void)parameter_count;
    scalar_context *score = context;
    score->call_count++;
    for (int64_t i = 0; i < row_count; i++)
        out[i] = score->psi(y[i * column_count], theta[0]);
    return 0;
}

static double compute_mean_psi(double y, double theta)
{
    return y - theta;
}

static double compute_increasing_decile_psi(double y, double theta)
{
    return (y <= theta) - 0.1;
}

static double compute_maximum_psi(double y, double theta)
{
    return 0.999 - (y <= theta);
}

static double compute_log_rate_psi(double y, double theta)
{
    return y - exp(theta);
}

static double compute_exponential_rate_psi(double y, double theta)
{
    return theta > 0 ? 1 / theta - y : NAN;
}

/* The outcomes are 1 to 200, times `scale`. */
static local_problem solve_scalar(scalar_context *score, double scale, const char *extra_options)
{
    double *y = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++)
        y[i] = (1 + i * 37 % ROW_COUNT) * scale;
    rtree_options *options = parse_options("%s", extra_options);
    OK(rtree_options_set_score(options, evaluate_scalar_score, nullptr, score, &err));
    local_problem problem = create_local_problem(create_data(y, ROW_COUNT, 1, y), options);
    ck_assert_int_eq(solve_local_problem(&problem), RTREE_REASON_NONE);
    return problem;
}

START_TEST(test_solvers_find_root_of_smooth_score)
{
    double scale = SCALES[_i % 3], mean = 100.5 * scale;
    const char *solver = _i < 3 ? "solver=bracket" : "solver=newton";
    ck_assert_double_eq_tol(
        solve_scalar(&(scalar_context){compute_mean_psi, 0}, scale, solver).theta[0] / mean, 1,
        1e-10);
    ck_assert_double_eq_tol(
        solve_scalar(&(scalar_context){compute_log_rate_psi, 0}, scale, solver).theta[0], log(mean),
        1e-10);
    solver = _i < 3 ? "solver=bracket start=1" : "solver=newton start=1";
    ck_assert_double_eq_tol(
        solve_scalar(&(scalar_context){compute_exponential_rate_psi, 0}, scale, solver).theta[0] *
            mean,
        1, 1e-10);
}
END_TEST

START_TEST(test_bracket_finds_smallest_root_of_step_function)
{
    double scale = SCALES[_i];
    ck_assert_double_eq_tol(
        solve_scalar(&(scalar_context){compute_increasing_decile_psi, 0}, scale, "").theta[0] /
            scale,
        20, 1e-8);
    local_problem problem = solve_scalar(&(scalar_context){compute_maximum_psi, 0}, scale, "");
    ck_assert_double_eq_tol(problem.theta[0] / scale, ROW_COUNT, 1e-8);
    ck_assert(isfinite(problem.influence[0]));
}
END_TEST

START_TEST(test_smooth_score_converges_in_few_evaluations)
{
    scalar_context score = {compute_mean_psi, 0};
    local_problem problem = solve_scalar(&score, 1, _i ? "solver=newton" : "solver=bracket");
    rt_random random = rt_random_create_stream(1, "alpha", 0);
    set_neighbours(&problem, uniforms(&random, ROW_COUNT), nullptr, 0, 0);
    score.call_count = 0;
    rt_score_solve(&problem.score, &problem.neighbours, problem.theta, nullptr,
                   doubles(rt_score_get_scratch_size(&problem.score, ROW_COUNT, 0)));
    ck_assert_int_le(score.call_count, 8);
}
END_TEST

/* Poisson regression of the outcome on the treatment. */
static int32_t evaluate_poisson_score(void *context, const double *row, int64_t row_count,
                                      int64_t column_count, const double *theta,
                                      int64_t parameter_count, double *out)
{
    (void)context;
    for (int64_t i = 0; i < row_count; i++, row += column_count, out += parameter_count) {
        out[0] = row[0] - exp(theta[0] + theta[1] * row[1]);
        out[1] = out[0] * row[1];
    }
    return 0;
}

START_TEST(test_newton_solves_regression_and_reports_singularity)
{
    double scale = SCALES[_i];
    double *y = doubles(ROW_COUNT);
    double *w = doubles(ROW_COUNT);
    double *alpha = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++) {
        w[i] = (1 + i % 4) * scale;
        y[i] = exp(3 + 0.5 * w[i] / scale) * (i % 8 < 4 ? 0.5 : 1.5);
        alpha[i] = i % 8 == 0;
    }
    rtree_data *data = create_data(w, ROW_COUNT, 1, y);
    set_role(data, "treatment", w, ROW_COUNT, 1);
    rtree_options *options = parse_options("parameters=2");
    OK(rtree_options_set_score(options, evaluate_poisson_score, nullptr, nullptr, &err));
    local_problem problem = create_local_problem(data, options);
    ck_assert_int_eq(solve_local_problem(&problem), RTREE_REASON_NONE);
    ck_assert_double_eq_tol(problem.theta[0], 3, 1e-9);
    ck_assert_double_eq_tol(problem.theta[1] * scale, 0.5, 1e-9);
    set_neighbours(&problem, alpha, nullptr, 0, 0);
    ck_assert_int_eq(solve_local_problem(&problem), RTREE_REASON_NOT_CONVERGED);
    ck_assert(isnan(problem.theta[0]) && isnan(problem.theta[1]));
}
END_TEST

START_TEST(test_inconsistent_solver_options_are_rejected)
{
    const char *const option_texts[] = {"parameters=2 solver=bracket", "parameters=2 start=1,2,3"};
    rtree_options *options = parse_options("%s", option_texts[_i]);
    double *y = doubles(ROW_COUNT);
    rt_score score;
    FAILS(rtree_options_set_score(options, nullptr, nullptr, nullptr, &err), RTREE_INVALID_ARGUMENT,
          "score");
    OK(rtree_options_set_score(options, evaluate_poisson_score, nullptr, nullptr, &err));
    FAILS(try_create_score(create_data(y, ROW_COUNT, 1, y), options, &score), RTREE_INVALID_OPTION,
          "parameter");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_solvers_find_root_of_smooth_score, 0, 6);
    tcase_add_loop_test(tests, test_bracket_finds_smallest_root_of_step_function, 0, 3);
    tcase_add_loop_test(tests, test_smooth_score_converges_in_few_evaluations, 0, 2);
    tcase_add_loop_test(tests, test_newton_solves_regression_and_reports_singularity, 0, 3);
    tcase_add_loop_test(tests, test_inconsistent_solver_options_are_rejected, 0, 2);
}
