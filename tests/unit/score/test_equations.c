/* Properties of every score, for arbitrary weights. */
#include "io/container.h"
#include "local_problem.h"
#include "support/least_squares.h"

static constexpr int ROW_COUNT = 200;

static double *generate_weights(uint64_t seed)
{
    rt_random random = rt_random_create_stream(seed, "alpha", 0);
    double *alpha = uniforms(&random, ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++)
        alpha[i] = alpha[i] < 0.3 ? 0 : pow(alpha[i], 3);
    return alpha;
}

static local_problem create_dataset_problem(const score_dataset *dataset)
{
    return create_local_problem(create_case_data(dataset, true), create_case_options(dataset, ""));
}

START_TEST(test_estimate_matches_reference_solver)
{
    for (int seed = 0; seed < 5; seed++) {
        score_dataset dataset = generate_dataset(score_cases + _i, ROW_COUNT, seed);
        local_problem problem = create_dataset_problem(&dataset);
        double *alpha = generate_weights(seed), expected[CASE_MAX_OUTPUTS];
        set_neighbours(&problem, alpha, nullptr, 0, 0);
        ck_assert_int_eq(solve_local_problem(&problem), RTREE_REASON_NONE);
        ck_assert_int_eq(problem.score.output_count, dataset.output_count);
        solve_reference(&dataset, alpha, expected);
        for (int k = 0; k < dataset.output_count; k++)
            ck_assert_double_eq_tol(problem.theta[k], expected[k], 1e-8);
    }
}
END_TEST

static void check_derivative(local_problem *problem, const rtree_matrix *x, int64_t neighbour_index,
                             double tolerance)
{
    const double step = 1e-5;
    int64_t output_count = problem->score.output_count;
    local_problem perturbed[2] = {*problem, *problem};
    for (int side = 0; side < 2; side++) {
        double *alpha = doubles(ROW_COUNT);
        for (int64_t i = 0; i < problem->neighbours.row_count; i++)
            alpha[problem->neighbours.row_indices[i]] =
                problem->neighbours.alpha[i] + (i == neighbour_index) * (side ? step : -step);
        set_neighbours(perturbed + side, alpha, x, problem->neighbours.term_count, 0.3);
        ck_assert_int_eq(solve_local_problem(perturbed + side), RTREE_REASON_NONE);
    }
    for (int64_t k = 0; k < output_count; k++) {
        double influence = problem->influence[neighbour_index * output_count + k];
        ck_assert_double_eq_tol((perturbed[1].theta[k] - perturbed[0].theta[k]) / (2 * step),
                                influence, tolerance * (1 + fabs(influence)));
    }
}

START_TEST(test_influence_matches_finite_difference)
{
    score_dataset dataset = generate_dataset(score_cases + _i, ROW_COUNT, 1);
    rtree_matrix x = wrap_matrix(dataset.x, ROW_COUNT, CASE_FEATURE_COUNT);
    local_problem problem = create_dataset_problem(&dataset);
    for (int64_t term_count = 0; term_count <= (problem.score.type->supports_polynomial ? 2 : 0);
         term_count += 2) {
        set_neighbours(&problem, generate_weights(1), &x, term_count, 0.3);
        ck_assert_int_eq(solve_local_problem(&problem), RTREE_REASON_NONE);
        for (int k = 0; k < dataset.output_count; k++) {
            double sum = 0;
            for (int64_t i = 0; i < problem.neighbours.row_count; i++)
                sum +=
                    problem.neighbours.alpha[i] * problem.influence[i * dataset.output_count + k];
            ck_assert_double_eq_tol(sum, 0, 1e-10);
        }
        for (int64_t i = 0;
             i < problem.neighbours.row_count && !dataset.test_case->is_discontinuous; i += 20)
            check_derivative(&problem, &x, i, 1e-4);
    }
}
END_TEST

START_TEST(test_estimate_minimizes_loss)
{
    score_dataset dataset = generate_dataset(score_cases + _i, ROW_COUNT, 2);
    local_problem problem = create_dataset_problem(&dataset);
    ck_assert((problem.score.type->compute_loss == nullptr) ==
              (dataset.test_case->score != nullptr));
    ck_assert_int_eq(solve_local_problem(&problem), RTREE_REASON_NONE);
    double *scratch = doubles(rt_score_get_scratch_size(&problem.score, 1, 0));
    for (int k = 0; k < dataset.output_count && problem.score.type->compute_loss; k++) {
        double loss[3] = {}, estimate = problem.theta[k];
        for (int side = 0; side < 3; side++) {
            problem.theta[k] = estimate * (0.98 + 0.02 * side);
            for (int64_t row = 0; row < ROW_COUNT; row++)
                loss[side] +=
                    problem.score.type->compute_loss(&problem.score, row, problem.theta, scratch);
        }
        problem.theta[k] = estimate;
        ck_assert(loss[1] <= loss[0] + 1e-12 && loss[1] <= loss[2] + 1e-12);
        ck_assert(loss[1] < (loss[0] + loss[2]) / 2);
    }
}
END_TEST

/* Returns the fraction of the weighted variance of `influence` that `gradients` explain. */
static double compute_r_squared(const local_problem *problem, const rt_gradients *gradients,
                                const double *influence)
{
    int64_t size = problem->score.gradient_count + 2;
    double *factor = doubles(size * size), *row = doubles(size), square_sum = 0;
    for (int64_t i = 0; i < problem->neighbours.row_count; i++) {
        double sqrt_weight = row[0] = sqrt(problem->neighbours.alpha[i]);
        for (int64_t k = 0; k < problem->score.gradient_count; k++)
            row[1 + k] = sqrt_weight * gradients->gradient[k * gradients->stride + i];
        row[size - 1] = sqrt_weight * influence[i * problem->score.output_count];
        square_sum += row[size - 1] * row[size - 1];
        rt_qr_add_row(factor, size, row);
    }
    return 1 - factor[size * size - 1] * factor[size * size - 1] / square_sum;
}

START_TEST(test_gradients_span_influences)
{
    for (int weighted = 0; weighted < 2; weighted++) {
        score_dataset dataset = generate_dataset(score_cases + _i, ROW_COUNT, 3);
        dataset.weight = weighted ? generate_weights(3) : nullptr;
        local_problem problem =
            create_local_problem(create_case_data(&dataset, true),
                                 create_case_options(&dataset, "quantile_splits=levels"));
        set_neighbours(&problem, dataset.weight, nullptr, 0, 0);
        ck_assert_int_eq(solve_local_problem(&problem), RTREE_REASON_NONE);
        uint8_t arm[ROW_COUNT];
        rt_gradients gradients = {doubles(problem.score.gradient_count * ROW_COUNT),
                                  ROW_COUNT,
                                  doubles(ROW_COUNT),
                                  arm,
                                  {5, 5},
                                  false};
        double *scratch =
            doubles(rt_score_get_scratch_size(&problem.score, problem.neighbours.row_count, 0) - 1);
        ck_assert(problem.score.type->compute_gradients(
            &problem.score, problem.neighbours.row_indices, problem.neighbours.row_count,
            &gradients, scratch));
        for (int64_t i = 0; problem.score.arm_count > 0 && i < problem.neighbours.row_count; i++)
            ck_assert_int_lt(arm[i], problem.score.arm_count);
        /* For a discontinuous score, the influences may put the row at the root on the other side.
         */
        for (int64_t i = 0; dataset.test_case->is_discontinuous &&
                            i < problem.neighbours.row_count * dataset.output_count;
             i++)
            problem.influence[i] =
                dataset.observations[problem.neighbours.row_indices[i / dataset.output_count]]
                    .y[0] <= problem.theta[i % dataset.output_count];
        /* The gradients omit the middle expectile level, cdf_at and the overidentification terms.
         */
        bool skips_middle_level = dataset.test_case == find_score_case("score=expectile");
        double min_r_squared =
            dataset.test_case->instrument_count > dataset.test_case->treatment_count ? 0.99
                                                                                     : 0.9999;
        for (int k = 0; k < dataset.output_count && !strstr(dataset.test_case->options, "cdf_at");
             k += 1 + skips_middle_level)
            ck_assert_double_gt(compute_r_squared(&problem, &gradients, problem.influence + k),
                                min_r_squared);
    }
}
END_TEST

START_TEST(test_deserialized_score_gives_identical_estimates)
{
    score_dataset dataset = generate_dataset(score_cases + _i, ROW_COUNT, 4);
    dataset.weight = generate_weights(4);
    const rtree_options *options = create_case_options(&dataset, "");
    local_problem problem = create_local_problem(create_case_data(&dataset, true), options);
    set_neighbours(&problem, dataset.weight, nullptr, 0, 0);
    local_problem loaded = problem;
    rtree_buffer bytes = {};
    rt_write_score(&bytes, &problem.score);
    const unsigned char *first = (const unsigned char *)bytes.bytes;
    rt_reader in = {first, first + bytes.size, create_test_arena(), RTREE_OK,
                    &err,  RT_FORMAT_VERSION};
    rt_read_score(&in, options, &loaded.score);
    ck_assert(in.status == RTREE_OK && in.next == in.end);
    rt_buffer_clear(&bytes);
    ck_assert(solve_local_problem(&problem) == RTREE_REASON_NONE &&
              solve_local_problem(&loaded) == RTREE_REASON_NONE);
    ck_assert_mem_eq(problem.theta, loaded.theta, (size_t)dataset.output_count * sizeof(double));
    ck_assert((problem.score.sorted_rows == nullptr) == (loaded.score.sorted_rows == nullptr));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_estimate_matches_reference_solver, 0, CASE_COUNT);
    tcase_add_loop_test(tests, test_influence_matches_finite_difference, 0, CASE_COUNT);
    tcase_add_loop_test(tests, test_estimate_minimizes_loss, 0, CASE_COUNT);
    tcase_add_loop_test(tests, test_gradients_span_influences, 0, CASE_COUNT);
    tcase_add_loop_test(tests, test_deserialized_score_gives_identical_estimates, 0, CASE_COUNT);
}
