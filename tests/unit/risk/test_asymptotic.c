#include "assertions.h"

START_TEST(test_widths_match_reference_values)
{
    const double slope = 2, gradient[] = {4, 1};
    double widths[2], bound = 0;
    OK(rtree_risk_cell_sides(1000, 1, 1, &slope, nullptr, 1, widths, &err));
    ASSERT_RELATIVELY_CLOSE(widths[0], 0.1144714243, 1e-9);
    OK(rtree_risk_cell_width(1000, 1, 1, slope, -0.5, widths, &err));
    ASSERT_RELATIVELY_CLOSE(widths[0], 0.0793700526, 1e-9);
    OK(rtree_risk_cell_sides(1000, 1, 1, gradient, nullptr, 2, widths, &err));
    ASSERT_RELATIVELY_CLOSE(widths[0], 0.0983994836, 1e-9);
    ASSERT_RELATIVELY_CLOSE(widths[1], 0.3935979343, 1e-9);
    OK(rtree_risk_lipschitz_width(1000, 1, 1, 2, widths, &bound, &err));
    ASSERT_RELATIVELY_CLOSE(widths[0], 0.05, 1e-14);
    ASSERT_RELATIVELY_CLOSE(bound, 1 + 4 * 0.05 * 0.05 + 1 / (1000 * 0.05), 1e-14);
}
END_TEST

START_TEST(test_kernel_and_histogram_widths_match_constants)
{
    const char *const kernels[] = {"gaussian", "epanechnikov", "uniform", "triangle"};
    const double constants[] = {0.7763883564, 1.7187719276, 1.3509600385, 1.8881750226};
    double width = 0;
    for (int i = 0; i < 4; i++) {
        OK(rtree_risk_kernel_bandwidth(kernels[i], 100, 3, 0.5, -7, &width, &err));
        ASSERT_RELATIVELY_CLOSE(width, constants[i] * pow(3 / (100 * 0.5 * 49), 0.2), 1e-9);
    }
    OK(rtree_risk_histogram_width(100, 0.5, -7, &width, &err));
    ASSERT_RELATIVELY_CLOSE(width, 1.8171205928 * cbrt(0.5 / (100 * 49)), 1e-9);
}
END_TEST

START_TEST(test_cell_sides_minimize_averaged_mse)
{
    constexpr int DIMENSION_COUNT = 3;
    rt_random random = {2};
    for (int repetition = 0; repetition < 300; repetition++) {
        double gradient[DIMENSION_COUNT], ranges[DIMENSION_COUNT], widths[DIMENSION_COUNT],
            optimal_mse = 0, perturbed_mse = 0;
        for (int j = 0; j < DIMENSION_COUNT; j++) {
            gradient[j] = repetition % 7 == j ? 0 : normal(&random) * exp(2 * normal(&random));
            ranges[j] = exp(normal(&random));
        }
        OK(rtree_risk_cell_sides(500, 2, 0.7, gradient, ranges, DIMENSION_COUNT, widths, &err));
        OK(rtree_risk_asymptotic_mse(500, 2, 0.7, gradient, widths, nullptr, DIMENSION_COUNT,
                                     &optimal_mse, &err));
        for (int perturbation = 0; perturbation < 2 * DIMENSION_COUNT; perturbation++) {
            int j = perturbation / 2;
            double side = widths[j];
            ck_assert_double_le(side, ranges[j]);
            widths[j] = fmin(ranges[j], side * (perturbation % 2 ? 1.01 : 0.99));
            OK(rtree_risk_asymptotic_mse(500, 2, 0.7, gradient, widths, nullptr, DIMENSION_COUNT,
                                         &perturbed_mse, &err));
            ck_assert_double_ge(perturbed_mse, optimal_mse);
            widths[j] = side;
        }
    }
}
END_TEST

START_TEST(test_signed_offsets_cancel_bias)
{
    const double gradient[] = {4, 1}, widths[] = {0.1, 0.4};
    double offsets[] = {0.25, -0.25}, mse = 0;
    OK(rtree_risk_asymptotic_mse(100, 1, 1, gradient, widths, offsets, 2, &mse, &err));
    ASSERT_RELATIVELY_CLOSE(mse, 1.25, 1e-14);
    offsets[1] = 0.25;
    OK(rtree_risk_asymptotic_mse(100, 1, 1, gradient, widths, offsets, 2, &mse, &err));
    ASSERT_RELATIVELY_CLOSE(mse, 1.29, 1e-14);
}
END_TEST

START_TEST(test_zero_derivative_gives_infinite_width_or_error)
{
    const double zero_gradient[] = {0, 1};
    double widths[2], bound = 0;
    OK(rtree_risk_cell_sides(10, 0, 1, zero_gradient, nullptr, 1, widths, &err));
    ck_assert_double_infinite(widths[0]);
    OK(rtree_risk_cell_width(10, 1, 1, 3, 0, widths, &err));
    ck_assert_double_infinite(widths[0]);
    OK(rtree_risk_lipschitz_width(10, 2, 1, 0, widths, &bound, &err));
    ck_assert_double_eq(bound, 2);
    FAILS(rtree_risk_cell_sides(10, 1, 1, zero_gradient, nullptr, 2, widths, &err),
          RTREE_INVALID_ARGUMENT, "ranges must not be NULL");
}
END_TEST

START_TEST(test_invalid_arguments_set_error_message)
{
    const double large_value = 1e300;
    double width = 0;
    FAILS(rtree_risk_cell_width(0, 1, 1, 1, 0, &width, &err), RTREE_INVALID_ARGUMENT, "rows must");
    FAILS(rtree_risk_cell_width(9, -1, 1, 1, 0, &width, &err), RTREE_INVALID_ARGUMENT, "noise");
    FAILS(rtree_risk_cell_width(9, 1, 0, 1, 0, &width, &err), RTREE_INVALID_ARGUMENT, "density");
    FAILS(rtree_risk_cell_width(9, 1, 1, NAN, 0, &width, &err), RTREE_INVALID_ARGUMENT, "slope");
    FAILS(rtree_risk_cell_width(9, 1, 1, 1, 0.6, &width, &err), RTREE_INVALID_ARGUMENT, "offset");
    FAILS(rtree_risk_kernel_bandwidth("box", 9, 1, 1, 1, &width, &err), RTREE_INVALID_ARGUMENT,
          "\"box\"");
    FAILS(rtree_risk_asymptotic_mse(9, 1, 1, &large_value, &large_value, nullptr, 1, &width, &err),
          RTREE_INVALID_ARGUMENT, "too large");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_widths_match_reference_values);
    tcase_add_test(tests, test_kernel_and_histogram_widths_match_constants);
    tcase_add_test(tests, test_cell_sides_minimize_averaged_mse);
    tcase_add_test(tests, test_signed_offsets_cancel_bias);
    tcase_add_test(tests, test_zero_derivative_gives_infinite_width_or_error);
    tcase_add_test(tests, test_invalid_arguments_set_error_message);
}
