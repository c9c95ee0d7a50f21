/* The calibration of propensity estimates. */
#include "nuisance/linear_model.h"
#include "nuisance/propensity.h"
#include "support/support.h"

static void calibrate_estimates(rt_role treatment, int64_t row_count,
                                const double *linear_estimates, double *estimates)
{
    rt_arena arena = {};
    rt_sample sample;
    rt_linear_model model;
    OK(rt_sample_create(create_data(estimates, row_count, 1, treatment.values),
                        parse_options("duplicates=independent"), &arena, &sample, &err));
    rt_arms arms = {.arm_indices = RT_NEW(&arena, int32_t, row_count)};
    ck_assert(rt_linear_model_init(&model, &sample, &arena));
    ck_assert(rt_find_arms(&model.rows, treatment, &arms));
    ck_assert(rt_calibrate_propensities(&model.rows, &arms, linear_estimates, estimates));
    rt_arena_free(&arena);
}

/* The forest's log odds are twice the true ones. The treatment is coded 10 and 12. */
START_TEST(test_overconfident_estimates_are_calibrated)
{
    constexpr int64_t ROW_COUNT = 20000;
    rt_random random = rt_random_create_stream(1, "propensity", 0);
    double *x = uniforms(&random, ROW_COUNT), *treatment = doubles(ROW_COUNT),
           *estimates = doubles(ROW_COUNT);
    for (int64_t i = 0; i < ROW_COUNT; i++) {
        estimates[i] = 10 + 2 / (1 + exp(3 - 6 * x[i]));
        treatment[i] = rt_random_uniform(&random) < 1 / (1 + exp(1.5 - 3 * x[i])) ? 12 : 10;
    }
    calibrate_estimates((rt_role){treatment, 1}, ROW_COUNT, doubles(ROW_COUNT), estimates);
    for (int64_t i = 0; i < ROW_COUNT; i++)
        ck_assert_double_eq_tol((estimates[i] - 10) / 2, 1 / (1 + exp(1.5 - 3 * x[i])), 0.03);
}
END_TEST

START_TEST(test_uninformative_estimates_become_arm_frequencies)
{
    constexpr int64_t ROW_COUNT = 900;
    constexpr int64_t COLUMN_COUNT = 29;
    rt_random random = rt_random_create_stream(2, "propensity", 0);
    double *treatment = doubles(ROW_COUNT * COLUMN_COUNT),
           *estimates = uniforms(&random, ROW_COUNT * COLUMN_COUNT);
    for (int64_t i = 0; i < ROW_COUNT * COLUMN_COUNT; i++) {
        treatment[i] = i / COLUMN_COUNT % 30 == 1 + i % COLUMN_COUNT;
        estimates[i] /= 15;
    }
    calibrate_estimates((rt_role){treatment, COLUMN_COUNT}, ROW_COUNT,
                        uniforms(&random, ROW_COUNT * COLUMN_COUNT), estimates);
    for (int64_t i = 0; i < ROW_COUNT * COLUMN_COUNT; i++)
        ck_assert_double_eq_tol(estimates[i], 1.0 / 30, 1e-12);
}
END_TEST

START_TEST(test_separable_arms_keep_positive_propensities)
{
    constexpr int64_t ROW_COUNT = 1000;
    double *treatment = doubles(ROW_COUNT), *estimates = doubles(ROW_COUNT);
    for (int64_t i = 0; i < ROW_COUNT; i++)
        estimates[i] = treatment[i] = i >= ROW_COUNT / 2;
    calibrate_estimates((rt_role){treatment, 1}, ROW_COUNT, treatment, estimates);
    /* The bound is one pseudo-count among the 500 rows of the other arm. */
    for (int64_t i = 0; i < ROW_COUNT; i++)
        ck_assert_double_eq_tol(fabs(estimates[i] - treatment[i]), 1.0 / 501, 1e-4);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_overconfident_estimates_are_calibrated);
    tcase_add_test(tests, test_uninformative_estimates_become_arm_frequencies);
    tcase_add_test(tests, test_separable_arms_keep_positive_propensities);
}
