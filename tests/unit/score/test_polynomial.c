#include "local_problem.h"
#include "math/distributions.h"
#include "math/linalg.h"

static constexpr int ROW_COUNT = 50;

static const char *const LOCATION_SCORES[] = {"mean", "quantile", "expectile", "huber"};

typedef struct line_data {
    double *x, *y, *alpha;
    rtree_matrix design;
} line_data;

/* y = 5 + 2x on a grid in [0, 1], which is repeated in a second column. */
static line_data generate_line(double noise, uint64_t seed)
{
    rt_random random = rt_random_create_stream(seed, "line", 0);
    line_data line = {
        doubles(2 * (int64_t)ROW_COUNT), doubles(ROW_COUNT), uniforms(&random, ROW_COUNT), {0}};
    for (int64_t i = 0; i < ROW_COUNT; i++) {
        line.x[2 * i] = line.x[2 * i + 1] = (double)i / (ROW_COUNT - 1);
        line.y[i] = 5 + 2 * line.x[2 * i] + noise * normal(&random);
    }
    line.design = wrap_matrix(line.x, ROW_COUNT, 2);
    return line;
}

static local_problem fit_line(const line_data *line, const rtree_options *options,
                              int64_t term_count, double query)
{
    local_problem problem =
        create_local_problem(create_data(line->x, ROW_COUNT, 2, line->y), options);
    set_neighbours(&problem, line->alpha, &line->design, term_count, query);
    ck_assert_int_eq(solve_local_problem(&problem), RTREE_REASON_NONE);
    return problem;
}

START_TEST(test_line_is_recovered_and_collinear_term_has_zero_slope)
{
    line_data line = generate_line(0, 1);
    local_problem problem = fit_line(&line, parse_options("score=%s", LOCATION_SCORES[_i]), 2, 1.5);
    for (int64_t k = 0; k < problem.score.output_count; k++) {
        ck_assert_double_eq_tol(problem.theta[k], 8, 1e-8);
        ck_assert_double_eq_tol(problem.theta[problem.score.output_count + k], 2, 1e-8);
        ck_assert_double_eq(problem.theta[2 * problem.score.output_count + k], 0);
    }
}
END_TEST

START_TEST(test_line_is_extrapolated_with_concentrated_weights)
{
    line_data line = generate_line(0, 1);
    for (int64_t i = 0; i < ROW_COUNT; i++)
        line.alpha[i] = exp(-(pow(3 - line.x[2 * i], 2) - 4) / (2 * 0.05 * 0.05));
    ck_assert_double_eq_tol(fit_line(&line, nullptr, 1, 3).theta[0], 11, 1e-6);
}
END_TEST

START_TEST(test_constant_design_gives_local_constant)
{
    line_data line = generate_line(1, 2);
    for (int64_t i = 0; i < ROW_COUNT; i++)
        line.x[2 * i] = 0.7;
    const rtree_options *options = parse_options("score=%s", LOCATION_SCORES[_i]);
    local_problem local_constant = fit_line(&line, options, 0, 0),
                  problem = fit_line(&line, options, 1, 0.1);
    for (int64_t k = 0; k < problem.score.output_count; k++)
        ck_assert_double_eq_tol(problem.theta[k], local_constant.theta[k], 1e-7);
}
END_TEST

START_TEST(test_ridge_shrinkage_is_scale_invariant)
{
    const rtree_options *options = parse_options("score=%s", LOCATION_SCORES[_i]);
    double slopes[2];
    for (int scaled = 0; scaled < 2; scaled++) {
        line_data line = generate_line(0.5, 3);
        double scale = scaled ? 1e-12 : 1;
        for (int i = 0; i < ROW_COUNT; i++)
            line.y[i] *= scale;
        local_problem problem = fit_line(&line, options, 1, 0);
        double unpenalized_slope = problem.theta[problem.score.output_count];
        problem.neighbours.ridge_penalty =
            0.08; /* the variance of x, which halves the slope of a mean */
        solve_local_problem(&problem);
        double slope_ratio = problem.theta[problem.score.output_count] / unpenalized_slope;
        ck_assert(_i == 0 ? fabs(slope_ratio - 0.5) < 0.05 : slope_ratio > 0 && slope_ratio < 1);
        slopes[scaled] = problem.theta[problem.score.output_count] / scale;
        problem.neighbours.ridge_penalty = 1e12;
        solve_local_problem(&problem);
        ck_assert_double_eq_tol(problem.theta[0], fit_line(&line, options, 0, 0).theta[0],
                                1e-7 * scale);
    }
    ck_assert_double_eq_tol(slopes[0], slopes[1], 1e-7);
}
END_TEST

static double compute_pinball_loss(const line_data *line, double level, double intercept,
                                   double slope)
{
    double loss = 0;
    for (int64_t i = 0; i < ROW_COUNT; i++) {
        double residual = line->y[i] - intercept - slope * line->x[2 * i];
        loss += line->alpha[i] * residual * (level - (residual < 0));
    }
    return loss;
}

START_TEST(test_linear_quantile_matches_exhaustive_search)
{
    line_data line = generate_line(1, _i);
    double level = 0.03 + 0.05 * _i, min_loss = INFINITY;
    for (int i = 0; i < ROW_COUNT; i++) {
        line.y[i] = _i % 3 ? line.y[i] : round(line.y[i]);
        line.alpha[i] = pow(line.alpha[i], _i % 2 ? 1 : 30);
    }
    local_problem problem =
        fit_line(&line, parse_options("score=quantile quantiles=%.17g", level), 1, 0);
    for (int64_t i = 0; i < ROW_COUNT; i++)
        for (int64_t j = 0; j < i; j++) {
            double slope = (line.y[i] - line.y[j]) / (line.x[2 * i] - line.x[2 * j]);
            min_loss =
                fmin(min_loss,
                     compute_pinball_loss(&line, level, line.y[i] - slope * line.x[2 * i], slope));
        }
    ck_assert_double_eq_tol(compute_pinball_loss(&line, level, problem.theta[0], problem.theta[1]),
                            min_loss, 1e-9);
}
END_TEST

/* The solver's objective; `ridge` is in the units of the outcome. */
static double compute_penalized_loss(const local_problem *problem, double level, double ridge,
                                     const double *theta)
{
    int64_t term_count = problem->neighbours.term_count;
    double loss = 0.5 * ridge * rt_dot(theta + 1, theta + 1, term_count);
    for (int64_t i = 0; i < problem->neighbours.row_count; i++) {
        double residual =
            problem->score.values[problem->neighbours.row_indices[i]] - theta[0] -
            rt_dot(theta + 1, problem->neighbours.design + i * term_count, term_count);
        loss += problem->neighbours.alpha[i] * residual * (level - (residual < 0));
    }
    return loss;
}

START_TEST(test_penalized_quantile_is_local_minimum)
{
    constexpr int TERM_COUNT = 4;
    rt_random random = rt_random_create_stream(1, "plane", _i);
    double *x = uniforms(&random, (int64_t)ROW_COUNT * TERM_COUNT);
    double *y = doubles(ROW_COUNT);
    double level = 0.1 + 0.02 * _i;
    for (int64_t i = 0; i < (int64_t)ROW_COUNT * TERM_COUNT; i++) {
        x[i] = _i % 4 == 1 ? round(2 * x[i]) : x[i];
        y[i / TERM_COUNT] +=
            _i % 2 ? round(x[i] + rt_random_uniform(&random)) : x[i] + normal(&random);
    }
    local_problem problem =
        create_local_problem(create_data(x, ROW_COUNT, TERM_COUNT, y),
                             parse_options("score=quantile quantiles=%.17g", level));
    rtree_matrix design = wrap_matrix(x, ROW_COUNT, TERM_COUNT);
    double *alpha = _i % 5 ? uniforms(&random, ROW_COUNT) : nullptr;
    set_neighbours(&problem, alpha, nullptr, 0, 0);
    solve_local_problem(&problem);
    double density = rt_normal_density(rt_normal_quantile(level));
    problem.neighbours.ridge_penalty = _i % 3 * _i % 7 * 0.01;
    double ridge = problem.neighbours.ridge_penalty * density * density /
                   compute_penalized_loss(&problem, level, 0, problem.theta);
    set_neighbours(&problem, alpha, &design, TERM_COUNT, 0.5);
    solve_local_problem(&problem);
    double min_loss = INFINITY, perturbed[1 + TERM_COUNT];
    for (int iteration = 0; iteration < 3000; iteration++) {
        for (int j = 0; j <= TERM_COUNT; j++)
            perturbed[j] = problem.theta[j] + 1e-4 * normal(&random);
        min_loss = fmin(min_loss, compute_penalized_loss(&problem, level, ridge, perturbed));
    }
    ck_assert_double_le(compute_penalized_loss(&problem, level, ridge, problem.theta),
                        min_loss + 1e-12);
}
END_TEST

START_TEST(test_local_linear_levels_do_not_cross)
{
    line_data line = generate_line(1, 4);
    for (int64_t i = 0; i < ROW_COUNT; i++)
        line.y[i] *= 1 - line.x[2 * i];
    const char *score = LOCATION_SCORES[_i];
    local_problem problem =
        fit_line(&line, parse_options("score=%s %ss=0.9,0.1,0.5", score, score), 1, 5);
    ck_assert(problem.theta[1] <= problem.theta[2] && problem.theta[2] <= problem.theta[0]);
}
END_TEST

START_TEST(test_local_likelihood_is_linear_on_link_scale)
{
    const char *const scores[] = {"poisson", "exponential", "bernoulli"};
    line_data line = generate_line(0, 5);
    for (int64_t i = 0; i < ROW_COUNT; i++) {
        double odds = exp(3 * line.x[2 * i] - 1);
        line.y[i] = _i == 2 ? odds / (1 + odds) : odds;
    }
    local_problem problem = fit_line(&line, parse_options("score=%s", scores[_i]), 1, 0);
    double mean = line.y[0];
    ck_assert_double_eq_tol(problem.theta[0], mean, 1e-10);
    ck_assert_double_eq_tol(problem.theta[1], 3 * mean * (_i == 2 ? 1 - mean : 1), 1e-10);
}
END_TEST

START_TEST(test_perfect_separation_gives_local_constant)
{
    line_data line = generate_line(0, 6);
    for (int i = 0; i < ROW_COUNT; i++)
        line.y[i] = i > 20;
    local_problem problem = fit_line(&line, parse_options("score=bernoulli"), 1, 0.5);
    ck_assert_double_eq_tol(problem.theta[0], rt_dot(line.alpha, line.y, ROW_COUNT), 1e-12);
    ck_assert(problem.theta[1] == 0 && isfinite(problem.influence[0]));
}
END_TEST

START_TEST(test_linear_effect_is_recovered)
{
    score_dataset dataset = generate_dataset(find_score_case("score=causal"), ROW_COUNT, 7);
    for (int64_t i = 0; i < ROW_COUNT; i++) {
        double x = dataset.x[i * CASE_FEATURE_COUNT];
        dataset.observations[i].y[0] = 3 * x + dataset.observations[i].w[0] * (5 + 2 * x);
    }
    local_problem problem =
        create_local_problem(create_case_data(&dataset, true), create_case_options(&dataset, ""));
    rtree_matrix x = wrap_matrix(dataset.x, ROW_COUNT, CASE_FEATURE_COUNT);
    set_neighbours(&problem, nullptr, &x, 1, 1.5);
    ck_assert_int_eq(solve_local_problem(&problem), RTREE_REASON_NONE);
    ck_assert_double_eq_tol(problem.theta[0], 8, 1e-10);
    ck_assert_double_eq_tol(problem.theta[1], 2, 1e-10);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_line_is_recovered_and_collinear_term_has_zero_slope, 0, 4);
    tcase_add_test(tests, test_line_is_extrapolated_with_concentrated_weights);
    tcase_add_loop_test(tests, test_constant_design_gives_local_constant, 0, 4);
    tcase_add_loop_test(tests, test_ridge_shrinkage_is_scale_invariant, 0, 4);
    tcase_add_loop_test(tests, test_linear_quantile_matches_exhaustive_search, 0, 20);
    tcase_add_loop_test(tests, test_penalized_quantile_is_local_minimum, 0, 40);
    tcase_add_loop_test(tests, test_local_linear_levels_do_not_cross, 1, 3);
    tcase_add_loop_test(tests, test_local_likelihood_is_linear_on_link_scale, 0, 3);
    tcase_add_test(tests, test_perfect_separation_gives_local_constant);
    tcase_add_test(tests, test_linear_effect_is_recovered);
}
