/* A seeded property test on degenerate inputs: each result is finite, or NaN with a reason. */
#include "local_problem.h"

/* Few rows, ties, outliers, and weights that differ by many orders of magnitude. */
static score_dataset generate_degenerate_dataset(const score_case *test_case, rt_random *random)
{
    int64_t row_count = 1 + rt_random_below(random, rt_random_below(random, 2) ? 8 : 80);
    score_dataset dataset = generate_dataset(test_case, row_count, rt_random_bits(random));
    int variant = rt_random_below(random, 5);
    dataset.weight = rt_random_below(random, 2) ? uniforms(random, row_count) : nullptr;
    for (int64_t i = 0; i < row_count; i++) {
        double *y = dataset.observations[i].y;
        if (variant == 0 && test_case->allows_scaling)
            y[0] = ceil(y[0]);
        if (variant == 1 && test_case->allows_scaling && i % 9 == 0)
            y[0] *= 1e9;
        if (variant == 2 && i % 9 != 0)
            y[0] = dataset.observations[0].y[0];
        if (variant == 3)
            dataset.x[i * CASE_FEATURE_COUNT] = floor(2 * dataset.x[i * CASE_FEATURE_COUNT]);
    }
    return dataset;
}

static void check_solution(local_problem *problem)
{
    rtree_reason reason = solve_local_problem(problem);
    bool has_estimate = reason == RTREE_REASON_NONE || reason == RTREE_REASON_TOO_FEW_ROWS;
    for (int64_t k = 0; k < problem->score.output_count; k++)
        ck_assert(has_estimate ? isfinite(problem->theta[k]) : isnan(problem->theta[k]));
    bool finite = true;
    for (int64_t i = 0; !reason && i < problem->neighbours.row_count * problem->score.output_count;
         i++)
        finite &= isfinite(problem->influence[i]) != 0;
    ck_assert(finite);
}

static void check_gradients(const local_problem *problem)
{
    int64_t neighbour_count = problem->neighbours.row_count;
    rt_gradients gradients = {.gradient = doubles(problem->score.gradient_count * neighbour_count),
                              .stride = neighbour_count,
                              .hessian = doubles(neighbour_count),
                              .arm = RT_NEW(create_test_arena(), uint8_t, neighbour_count)};
    double *scratch = doubles(rt_score_get_scratch_size(&problem->score, neighbour_count, 0) - 1);
    bool finite = true;
    if (problem->score.type->compute_gradients(&problem->score, problem->neighbours.row_indices,
                                               neighbour_count, &gradients, scratch))
        for (int64_t i = 0; i < problem->score.gradient_count * neighbour_count; i++)
            finite &= isfinite(gradients.gradient[i]) != 0;
    ck_assert(finite && !gradients.callback_failed);
}

START_TEST(test_solution_is_finite_or_has_reason)
{
    rt_random random = rt_random_create_stream(1, "awkward", _i);
    int solved_count = 0;
    for (int iteration = 0; iteration < 150; iteration++) {
        score_dataset dataset = generate_degenerate_dataset(score_cases + _i, &random);
        local_problem problem = {.neighbours.ridge_penalty = iteration % 3 ? 0 : 0.01};
        if (try_create_score(create_case_data(&dataset, true), create_case_options(&dataset, ""),
                             &problem.score) == RTREE_INVALID_DATA)
            continue;
        double *alpha = uniforms(&random, dataset.row_count), power = iteration % 2 ? 1 : 60;
        for (int64_t i = 1; i < dataset.row_count; i++)
            alpha[i] = alpha[i] < 0.2 ? 0 : pow(alpha[i], power);
        rtree_matrix x = wrap_matrix(dataset.x, dataset.row_count, CASE_FEATURE_COUNT);
        int term_count = problem.score.type->supports_polynomial ? rt_random_below(&random, 4) : 0;
        set_neighbours(&problem, alpha, &x, term_count, 2 * rt_random_uniform(&random));
        check_solution(&problem);
        check_gradients(&problem);
        solved_count++;
    }
    ck_assert_int_gt(solved_count, 25);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_solution_is_finite_or_has_reason, 0, CASE_COUNT);
}
