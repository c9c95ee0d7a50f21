/* Compares the weighted regression with the closed-form solution for one feature. */
#include "summary/regression.h"
#include "support/support.h"

static constexpr int ROW_COUNT = 40;

typedef struct regression_fixture {
    double *x, *y, *weights;
} regression_fixture;

static rt_estimate compute_reference_slope(const regression_fixture *fixture,
                                           rt_covariance_type covariance_type)
{
    const double *x = fixture->x, *y = fixture->y, *weights = fixture->weights;
    double total_weight = 0, x_mean = 0, y_mean = 0, x_variation = 0, covariation = 0, variance = 0;
    for (int i = 0; i < ROW_COUNT; i++)
        total_weight += weights[i];
    for (int i = 0; i < ROW_COUNT; i++) {
        x_mean += weights[i] * x[i] / total_weight;
        y_mean += weights[i] * y[i] / total_weight;
    }
    for (int i = 0; i < ROW_COUNT; i++) {
        x_variation += weights[i] * pow(x[i] - x_mean, 2);
        covariation += weights[i] * (x[i] - x_mean) * (y[i] - y_mean);
    }
    double slope = covariation / x_variation, second_moment = 0, fourth_moment = 0;
    for (int i = 0; i < ROW_COUNT; i++) {
        double deviation = x[i] - x_mean, residual = y[i] - y_mean - slope * deviation;
        double leverage = weights[i] * (1 / total_weight + deviation * deviation / x_variation);
        const double corrections[] = {ROW_COUNT / (ROW_COUNT - 1.0), ROW_COUNT / (ROW_COUNT - 2.0),
                                      1 / (1 - leverage), 1 / pow(1 - leverage, 2)};
        variance +=
            corrections[covariance_type] * pow(weights[i] * deviation * residual / x_variation, 2);
        second_moment += pow(weights[i] * deviation, 2);
        fourth_moment += pow(weights[i] * deviation, 4);
    }
    return (rt_estimate){slope, sqrt(variance),
                         covariance_type <= RT_COVARIANCE_HC1
                             ? ROW_COUNT - 2
                             : second_moment * second_moment / fourth_moment - 1};
}

START_TEST(test_regression_matches_closed_form_and_drops_dependent_term)
{
    rt_random random = rt_random_create_stream(1, "regression", _i);
    regression_fixture fixture = {};
    fixture.x = uniforms(&random, ROW_COUNT);
    fixture.y = uniforms(&random, ROW_COUNT);
    fixture.weights = uniforms(&random, ROW_COUNT);
    rtree_data *data = create_data(fixture.x, ROW_COUNT, 1, fixture.y);
    set_role(data, "weight", fixture.weights, ROW_COUNT, 1);
    rt_summary summary;
    rt_regression fit;
    OK(rt_summary_open(&summary, nullptr, data, RT_ANY_DATA, parse_options("covariance=hc%d", _i),
                       &err));
    OK(rt_regression_init(&summary, &summary.rows, 3, &fit));
    for (int i = 0; i < ROW_COUNT; i++) {
        int32_t row = summary.rows.row_indices[i];
        rt_regression_get_term(&fit, 0)[i] = 1;
        rt_regression_get_term(&fit, 1)[i] = fixture.x[row];
        rt_regression_get_term(&fit, 2)[i] = 2 - 3 * fixture.x[row];
        fit.residuals[i] = fixture.y[row];
    }
    rt_regression_fit(&summary, &fit);
    rt_estimate actual = rt_regression_compute_estimate(&summary, &fit, 1);
    rt_estimate expected = compute_reference_slope(&fixture, (rt_covariance_type)_i);
    ck_assert_double_eq_tol(actual.value, expected.value, 1e-12);
    ck_assert_double_eq_tol(actual.std_error, expected.std_error, 1e-12);
    ck_assert_double_eq_tol(actual.degrees_of_freedom, expected.degrees_of_freedom, 1e-10);
    ck_assert_double_nan(rt_regression_compute_estimate(&summary, &fit, 2).value);
    OK(rt_summary_close(&summary, RTREE_OK, nullptr, nullptr));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_regression_matches_closed_form_and_drops_dependent_term,
                        RT_COVARIANCE_HC0, RT_COVARIANCE_HC3 + 1);
}
