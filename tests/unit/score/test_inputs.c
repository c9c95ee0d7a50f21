/* Exact results for edge cases, and the error messages for invalid input. */
#include "local_problem.h"
#include "math/linalg.h"
#include "score/output_names.h"

static constexpr int ROW_COUNT = 100;

static double *create_permuted_range(void)
{
    double *y = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++)
        y[i] = 1 + i * 37 % ROW_COUNT;
    return y;
}

static rtree_data *create_outcome_data(const double *y)
{
    return create_data(y, ROW_COUNT, 1, y);
}

static void assert_rejected(const rtree_data *data, const char *options, rtree_status status,
                            const char *expected_message)
{
    rt_score score;
    FAILS(try_create_score(data, parse_options("%s", options), &score), status, expected_message);
}

START_TEST(test_find_type_accepts_and_lists_every_score)
{
    const rt_score_type *type = nullptr;
    for (int64_t i = 0; i < rtree_score_count(); i++) {
        OK(rt_score_find_type(parse_options("score=%s", rtree_score_name(i)), &type, &err));
        FAILS(rt_score_find_type(parse_options("score=median"), &type, &err), RTREE_INVALID_OPTION,
              rtree_score_name(i));
    }
    ck_assert(!rtree_score_name(-1) && !rtree_score_name(rtree_score_count()));
}
END_TEST

START_TEST(test_quantiles_are_exact_and_in_requested_order)
{
    const double weights[] = {0.01, 0.7, 1.0 / 3};
    double *alpha = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++)
        alpha[i] = weights[_i];
    local_problem problem = create_local_problem(
        create_outcome_data(create_permuted_range()),
        parse_options("score=quantile quantiles=0.9,0.8,0.7,0.6,0.5,0.4,0.3,0.2,0.1"));
    set_neighbours(&problem, alpha, nullptr, 0, 0);
    solve_local_problem(&problem);
    for (int k = 0; k < 9; k++)
        ck_assert_double_eq(problem.theta[k], 90 - 10 * k);
}
END_TEST

START_TEST(test_query_options_replace_quantile_outputs)
{
    const struct {
        const char *options, *name;
        double first, second;
    } requests[] = {{"quantiles=0.995,0.001", "quantile 0.001", 100, 1},
                    {"prediction_interval=0.8", "quantile 0.9", 10, 90},
                    {"cdf_at=25,0.5", "cdf at 0.5", 0.25, 0}};
    const rtree_options *fit_options =
        parse_options("score=quantile %s", requests[(_i + 1) % 3].options);
    local_problem problem =
        create_local_problem(create_outcome_data(create_permuted_range()), fit_options);
    rt_score fitted = problem.score;
    OK(rt_score_create_query_view(&fitted, fit_options, parse_options("%s", requests[_i].options),
                                  create_test_arena(), &problem.score, &err));
    solve_local_problem(&problem);
    ck_assert_double_eq_tol(problem.theta[0], requests[_i].first, 1e-14);
    ck_assert_double_eq(problem.theta[1], requests[_i].second);
    rtree_buffer name = {};
    rt_score_append_output_name(&problem.score, &(rtree_schema){}, 1, &name);
    ck_assert_str_eq(name.bytes, requests[_i].name);
    rt_buffer_clear(&name);
}
END_TEST

START_TEST(test_uniform_median_std_error_matches_formula)
{
    local_problem problem = create_local_problem(create_outcome_data(create_permuted_range()),
                                                 parse_options("score=quantile quantiles=0.5"));
    solve_local_problem(&problem);
    ck_assert_double_eq_tol(
        sqrt(rt_dot(problem.influence, problem.influence, ROW_COUNT)) / ROW_COUNT, 5, 0.15);
}
END_TEST

START_TEST(test_constant_outcome_gives_exact_estimate_and_no_split)
{
    const char *const scores[] = {"mean", "quantile", "expectile", "huber", "gaussian"};
    double *y = doubles(ROW_COUNT), *alpha = create_permuted_range();
    for (int i = 0; i < ROW_COUNT; i++)
        y[i] = 0.1;
    local_problem problem =
        create_local_problem(create_outcome_data(y), parse_options("score=%s", scores[_i]));
    set_neighbours(&problem, alpha, nullptr, 0, 0);
    ck_assert_int_eq(solve_local_problem(&problem), RTREE_REASON_NONE);
    ck_assert(problem.theta[0] == 0.1 && problem.influence[0] == 0);
    rt_gradients gradients = {.gradient = doubles(problem.score.gradient_count * ROW_COUNT),
                              .stride = ROW_COUNT};
    ck_assert(!problem.score.type->compute_gradients(
        &problem.score, problem.neighbours.row_indices, ROW_COUNT, &gradients,
        doubles(rt_score_get_scratch_size(&problem.score, ROW_COUNT, 0))));
}
END_TEST

START_TEST(test_outcome_outside_domain_is_rejected)
{
    double *y = create_permuted_range();
    assert_rejected(create_outcome_data(y), "score=bernoulli", RTREE_INVALID_DATA, "row 1 is 38");
    y[7] = 0;
    assert_rejected(create_outcome_data(y), "score=gamma", RTREE_INVALID_DATA, "row 7 is 0");
    y[7] = -1;
    assert_rejected(create_outcome_data(y), "score=poisson", RTREE_INVALID_DATA, "row 7 is -1");
    assert_rejected(create_outcome_data(y), "score=exponential", RTREE_INVALID_DATA, "at least 0");
    y[7] = 0.5;
    assert_rejected(create_outcome_data(y), "score=probability", RTREE_INVALID_DATA,
                    "must be a code");
    y[7] = 1e6;
    assert_rejected(create_outcome_data(y), "score=probability", RTREE_LIMIT_EXCEEDED, "0 to 1023");
    y[7] = 1e200;
    assert_rejected(create_outcome_data(y), "score=mean", RTREE_LIMIT_EXCEEDED, "row 7");
}
END_TEST

START_TEST(test_missing_roles_and_invalid_options_are_rejected)
{
    double *y = create_permuted_range();
    rtree_data *data = create_data(y, ROW_COUNT / 2, 1, nullptr);
    assert_rejected(data, "score=mean", RTREE_INVALID_DATA, "outcome");
    set_role(data, "outcome", y, ROW_COUNT / 2, 2);
    assert_rejected(data, "score=quantile", RTREE_INVALID_DATA, "2 columns");
    data = create_outcome_data(y);
    assert_rejected(data, "score=quantile quantiles=0.5,1", RTREE_INVALID_OPTION, "strictly");
    assert_rejected(data, "score=quantile quantiles=0.5 cdf_at=1", RTREE_INVALID_OPTION,
                    "only one");
    assert_rejected(data, "score=custom", RTREE_INVALID_OPTION, "rtree_options_set_score");
    rt_score mean = create_local_problem(data, nullptr).score, query;
    FAILS(rt_score_create_query_view(&mean, nullptr, parse_options("quantiles=0.5"),
                                     create_test_arena(), &query, &err),
          RTREE_UNSUPPORTED, "needs the quantile score");
}
END_TEST

START_TEST(test_treatment_without_overlap_is_rejected)
{
    score_dataset dataset = generate_dataset(find_score_case("score=multi_arm"), ROW_COUNT, 1);
    for (int i = 0; i < ROW_COUNT; i++)
        dataset.observations[i].w[1] = 1 - dataset.observations[i].w[0];
    assert_rejected(create_case_data(&dataset, true), "score=causal", RTREE_INVALID_DATA,
                    "leave out the baseline");
    for (int i = 0; i < ROW_COUNT; i++)
        dataset.observations[i].w[1] = 3;
    assert_rejected(create_case_data(&dataset, true), "score=causal", RTREE_INVALID_DATA,
                    "column 1 is constant (3)");
    ck_assert(strstr(err.message, "mean score"));
}
END_TEST

START_TEST(test_untreated_neighbours_give_no_overlap_reason)
{
    score_dataset dataset = generate_dataset(find_score_case("score=causal"), ROW_COUNT, 2);
    rtree_data *data = create_case_data(&dataset, true);
    double *alpha = doubles(ROW_COUNT), *propensity = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++) {
        alpha[i] = dataset.observations[i].w[0] == 0;
        propensity[i] = 0.01 * dataset.x[i];
    }
    set_role(data, "treatment_fit", propensity, ROW_COUNT, 1);
    local_problem problem = create_local_problem(data, create_case_options(&dataset, ""));
    rtree_matrix x = wrap_matrix(dataset.x, ROW_COUNT, CASE_FEATURE_COUNT);
    set_neighbours(&problem, alpha, &x, _i, 0);
    ck_assert_int_eq(solve_local_problem(&problem), RTREE_REASON_NO_OVERLAP);
    ck_assert(isnan(problem.theta[0]));
}
END_TEST

START_TEST(test_untreated_subgroup_sets_overlap_warning)
{
    score_dataset dataset = generate_dataset(find_score_case("score=causal"), ROW_COUNT, 2);
    double *propensity = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++) {
        propensity[i] = i < 30 ? 0.001 : 0.5;
        dataset.observations[i].w[0] *= i >= 30;
    }
    rtree_data *data = create_case_data(&dataset, true);
    local_problem problem = create_local_problem(data, create_case_options(&dataset, ""));
    rt_score_set_warning(&problem.score, &err);
    ck_assert_str_eq(err.message, "");
    set_role(data, "treatment_fit", propensity, ROW_COUNT, 1);
    problem = create_local_problem(data, create_case_options(&dataset, ""));
    rt_score_set_warning(&problem.score, &err);
    ck_assert(strstr(err.message, "no overlap in 30% of the rows"));
}
END_TEST

START_TEST(test_weak_instrument_is_rejected_unless_check_is_disabled)
{
    score_dataset dataset = generate_dataset(find_score_case("score=instrumental"), ROW_COUNT, 3);
    double *alpha = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++)
        alpha[i] = dataset.observations[i].z[0] = i % 2;
    assert_rejected(create_case_data(&dataset, true), "score=instrumental", RTREE_INVALID_DATA,
                    "instrument is weak");
    local_problem problem = create_local_problem(
        create_case_data(&dataset, true), create_case_options(&dataset, "min_first_stage=0"));
    set_neighbours(&problem, alpha, nullptr, 0, 0);
    ck_assert_int_eq(solve_local_problem(&problem), RTREE_REASON_WEAK_INSTRUMENT);
}
END_TEST

START_TEST(test_arm_codes_match_indicators)
{
    score_dataset dataset = generate_dataset(find_score_case("score=multi_arm"), ROW_COUNT, 4);
    rtree_data *data = create_case_data(&dataset, true);
    local_problem indicators = create_local_problem(data, parse_options("score=causal"));
    double *codes = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++)
        codes[i] = dataset.observations[i].w[0] + 2 * dataset.observations[i].w[1];
    set_role(data, "treatment", codes, ROW_COUNT, 1);
    set_role(data, "treatment_fit", doubles(3 * (int64_t)ROW_COUNT), ROW_COUNT, 2 + _i);
    local_problem coded = create_local_problem(data, create_case_options(&dataset, ""));
    ck_assert(solve_local_problem(&indicators) == RTREE_REASON_NONE &&
              solve_local_problem(&coded) == RTREE_REASON_NONE);
    ck_assert_mem_eq(coded.theta, indicators.theta, 2 * sizeof(double));
    ck_assert_int_eq(coded.score.arm_count, 3);
    codes[0] = 4;
    set_role(data, "treatment", codes, ROW_COUNT, 1);
    assert_rejected(data, "score=multi_arm", RTREE_INVALID_DATA, "no row is in arm 3");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_find_type_accepts_and_lists_every_score);
    tcase_add_loop_test(tests, test_quantiles_are_exact_and_in_requested_order, 0, 3);
    tcase_add_loop_test(tests, test_query_options_replace_quantile_outputs, 0, 3);
    tcase_add_test(tests, test_uniform_median_std_error_matches_formula);
    tcase_add_loop_test(tests, test_constant_outcome_gives_exact_estimate_and_no_split, 0, 5);
    tcase_add_test(tests, test_outcome_outside_domain_is_rejected);
    tcase_add_test(tests, test_missing_roles_and_invalid_options_are_rejected);
    tcase_add_test(tests, test_treatment_without_overlap_is_rejected);
    tcase_add_loop_test(tests, test_untreated_neighbours_give_no_overlap_reason, 0, 2);
    tcase_add_test(tests, test_untreated_subgroup_sets_overlap_warning);
    tcase_add_test(tests, test_weak_instrument_is_rejected_unless_check_is_disabled);
    tcase_add_loop_test(tests, test_arm_codes_match_indicators, 0, 2);
}
