/* The rules that choose bandwidths. */
#include "reference.h"

/* The mean squared error at the rows of `test`, whose outcomes are the truth. */
static double compute_mse(const rtree_kernel *kernel, const regression_sample *test)
{
    const double *actual = predict_at(kernel, test->x, test->row_count, nullptr).estimates;
    double sum = 0;
    for (int64_t i = 0; i < test->row_count; i++)
        sum += pow(actual[i] - test->y[i], 2);
    return sum / (double)test->row_count;
}

enum { UNIFORM, GAPPED, TIED, SKEWED, OUTLYING, PEAK };

static regression_sample draw_design(int design, int64_t row_count, double noise, uint64_t seed)
{
    rt_random random = rt_random_create_stream(seed, "design", design);
    regression_sample s = {row_count,          1,       uniforms(&random, row_count),
                           doubles(row_count), nullptr, nullptr};
    for (int64_t i = 0; i < row_count; i++) {
        double u = design == TIED ? floor(8 * s.x[i]) / 8 : s.x[i];
        s.x[i] = design == GAPPED && u > 0.6 ? u + 1e4 : design == SKEWED ? pow(1.05 - u, -1.5) : u;
        s.y[i] = design == PEAK ? u + 2 * exp(-pow((u - 0.5) / 0.03, 2)) : sin(6 * u);
        s.y[i] += noise * normal(&random);
    }
    if (design == OUTLYING && noise > 0)
        s.x[0] = 1e7;
    return s;
}

START_TEST(test_default_bandwidth_is_near_optimal_on_irregular_designs)
{
    regression_sample test = draw_design(_i, 300, 0, 0);
    double chosen = 0, fixed[12] = {}, best = INFINITY;
    for (uint64_t seed = 1; seed <= 10; seed++) {
        regression_sample s = draw_design(_i, 400, 0.3, seed);
        const rtree_data *data = create_sample_data(&s);
        chosen += compute_mse(fit_kernel(data, nullptr), &test);
        for (int k = 0; k < 12; k++)
            fixed[k] += compute_mse(
                fit_kernel(data, parse_options("bandwidth=%g", 0.005 * pow(1.8, k))), &test);
    }
    for (int k = 0; k < 12; k++)
        best = fmin(best, fixed[k]);
    ck_assert_double_lt(chosen, 1.3 * best);
}
END_TEST

static double compute_leave_one_out_loss(const regression_sample *s, double bandwidth)
{
    double loss = 0;
    for (int64_t i = 0; i < s->row_count; i++) {
        double *alpha = compute_reference_weights(s, 0, &bandwidth, s->x + i);
        alpha[i] = 0;
        loss += pow(s->y[i] - fit_reference(s, alpha, 1, s->x + i).estimate, 2);
    }
    return loss;
}

START_TEST(test_cross_validation_minimises_leave_one_out_loss)
{
    regression_sample s = draw_sample(150, 1, 1);
    double chosen = rtree_kernel_bandwidths(
        fit_kernel(create_sample_data(&s), parse_options("min_neighbours=0")))[0];
    const double factors[] = {0.5, 0.9, 1.1, 2};
    for (int k = 0; k < 4; k++)
        ck_assert_double_lt(compute_leave_one_out_loss(&s, chosen),
                            compute_leave_one_out_loss(&s, factors[k] * chosen));
}
END_TEST

START_TEST(test_cross_validation_widens_bandwidth_of_irrelevant_feature)
{
    int wide_count = 0;
    for (uint64_t seed = 0; seed < 6; seed++) {
        regression_sample s = draw_sample(500, 3, seed);
        const double *bandwidth =
            rtree_kernel_bandwidths(fit_kernel(create_sample_data(&s), nullptr));
        ck_assert(bandwidth[0] < 0.12 && bandwidth[2] > 0.2);
        wide_count += bandwidth[2] > 1;
    }
    ck_assert_int_ge(wide_count, 3);
}
END_TEST

START_TEST(test_cross_validation_excludes_whole_cluster)
{
    regression_sample s = draw_sample(600, 1, 2);
    s.cluster = doubles(s.row_count);
    for (int64_t i = 0; i < s.row_count; i++) {
        int64_t first = i - i % 4;
        s.cluster[i] = (double)first;
        s.x[i] = s.x[first];
        s.y[i] = s.y[first];
    }
    const rtree_options *options = parse_options("duplicates=independent");
    ck_assert_double_gt(rtree_kernel_bandwidths(fit_kernel(create_sample_data(&s), options))[0],
                        0.025);
    s.cluster = nullptr;
    ck_assert_double_lt(rtree_kernel_bandwidths(fit_kernel(create_sample_data(&s), options))[0],
                        0.01);
}
END_TEST

START_TEST(test_bandwidth_rules_match_asymptotic_optimum)
{
    static const char *const rules[] = {"", "bandwidth_rule=plug_in", "kernel_bins=500",
                                        "block_length=2 bandwidth_rows=2000",
                                        "bandwidth_rule=plug_in score=huber"};
    regression_sample s = draw_design(UNIFORM, 30000, 0.3, 3);
    double best = 0.7763883564 * pow(0.09 / (30000 * 1296 * 0.52), 0.2);
    double actual = rtree_kernel_bandwidths(
        fit_kernel(create_sample_data(&s), parse_options("%s", rules[_i])))[0];
    ck_assert_double_eq_tol(log(actual), log(best), strstr(rules[_i], "plug_in") ? 0.1 : 0.4);
}
END_TEST

START_TEST(test_pooling_refines_groups_for_high_frequency_signal)
{
    regression_sample s = draw_design(UNIFORM, 40000, 0.1, 4);
    for (int64_t i = 0; i < s.row_count; i++)
        s.y[i] += sin(1000 * s.x[i]);
    double best = 0.7763883564 * pow(0.01 / (40000 * 0.5e12), 0.2);
    ck_assert_double_eq_tol(
        log(rtree_kernel_bandwidths(fit_kernel(create_sample_data(&s), nullptr))[0]), log(best),
        0.4);
}
END_TEST

START_TEST(test_adaptive_bandwidth_narrows_at_peak_and_lowers_mse)
{
    regression_sample s = draw_design(PEAK, 5000, 0.3, 5), test = draw_design(PEAK, 1000, 0, 6);
    const rtree_kernel *adaptive =
        fit_kernel(create_sample_data(&s), parse_options("bandwidth_rule=adaptive"));
    rtree_matrix x = wrap_matrix((double[]){0.5, 0.15}, 2, 1);
    double local_bandwidths[2];
    OK(rtree_kernel_local_bandwidths(adaptive, &x, nullptr, local_bandwidths, 2, &err));
    ck_assert_double_lt(4 * local_bandwidths[0], local_bandwidths[1]);
    ck_assert_double_lt(compute_mse(adaptive, &test),
                        0.7 * compute_mse(fit_kernel(create_sample_data(&s), nullptr), &test));
}
END_TEST

START_TEST(test_selected_bandwidth_widens_in_gap_unlike_explicit_bandwidth)
{
    regression_sample s = draw_design(UNIFORM, 2000, 0.3, 7);
    for (int64_t i = 0; i < s.row_count; i++)
        s.x[i] += s.x[i] > 0.5 ? 2 : 0;
    const rtree_kernel *kernel =
        fit_kernel(create_sample_data(&s), parse_options("kernel=%s", shape_names[_i]));
    rtree_matrix x = wrap_matrix((double[]){0.25, 1.2}, 2, 1);
    double local_bandwidths[2];
    OK(rtree_kernel_local_bandwidths(kernel, &x, nullptr, local_bandwidths, 2, &err));
    ck_assert_double_eq(local_bandwidths[0], rtree_kernel_bandwidths(kernel)[0]);
    ck_assert_double_gt(local_bandwidths[1], 0.25);
    ck_assert_double_lt(fabs(predict_at(kernel, (double[]){1.2}, 1, nullptr).estimates[0]), 5);
    OK(rtree_kernel_local_bandwidths(kernel, &x, parse_options("bandwidth=0.01"), local_bandwidths,
                                     2, &err));
    ck_assert_double_eq(local_bandwidths[1], 0.01);
}
END_TEST

START_TEST(test_categorical_bandwidth_pools_only_equivalent_levels)
{
    regression_sample s = draw_sample(900, 3, 8);
    for (int64_t i = 0; i < s.row_count; i++) {
        s.y[i] -= 2 * pow(s.x[3 * i + 1], 2);
        s.x[3 * i + 1] = (double)(i % 3);
        s.x[3 * i + 2] = floor(4 * s.x[3 * i + 2]);
        s.y[i] += i % 3 == 1 ? 3 : 0;
    }
    rtree_data *data = create_sample_data(&s);
    OK(rtree_data_set_levels(data, 1, nullptr, 3, &err));
    OK(rtree_data_set_levels(data, 2, nullptr, 4, &err));
    const rtree_kernel *kernel = fit_kernel(data, nullptr);
    ck_assert_double_lt(rtree_kernel_bandwidths(kernel)[1], 0.4);
    ck_assert_double_gt(rtree_kernel_bandwidths(kernel)[2], 0.75); /* other levels weigh over 0.4 */
    predictions actual =
        predict_at(kernel, (double[]){0.5, 1, 0, 0.5, 2, 3, 0.5, 7, 0}, 3, nullptr);
    ck_assert_double_eq_tol(actual.estimates[0], 3 + sin(3), 0.15);
    ck_assert_double_eq_tol(actual.estimates[1], sin(3), 0.15);
    ck_assert_double_eq_tol(actual.estimates[2], 1 + sin(3), 0.5);
}
END_TEST

START_TEST(test_density_needs_no_outcome_and_integrates_to_one)
{
    rt_random random = {9};
    double *x = doubles(8000), *grid = doubles(1200), density[600], total = 0;
    for (int64_t i = 0; i < 4000; i++) {
        x[2 * i] = normal(&random);
        x[2 * i + 1] = i % 4 == 0;
    }
    for (int64_t q = 0; q < 600; q++) {
        grid[2 * q] = (double)(q % 300 - 150) * 0.04;
        grid[2 * q + 1] = q >= 300;
    }
    rtree_matrix training_x = wrap_matrix(x, 4000, 2), points = wrap_matrix(grid, 600, 2);
    rtree_data *data = nullptr;
    OK(rtree_data_create(&training_x, &data, &err));
    OK(rtree_data_set_levels(data, 1, nullptr, 2, &err));
    const rtree_kernel *kernel = fit_kernel(data, parse_options("score=density"));
    rtree_data_free(data);
    OK(rtree_kernel_predict(kernel, &points, nullptr, density, nullptr, 600, &err));
    ck_assert_double_eq_tol(density[150], 0.75 * 0.3989, 0.025);
    OK(rtree_kernel_density(kernel, &points, parse_options("bandwidth=0.2,0.9"), density, 600,
                            &err));
    for (int q = 0; q < 600; q++)
        total += 0.04 * density[q];
    ck_assert_double_eq_tol(total, 1, 1e-6);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_default_bandwidth_is_near_optimal_on_irregular_designs, UNIFORM,
                        PEAK + 1);
    tcase_add_test(tests, test_cross_validation_minimises_leave_one_out_loss);
    tcase_add_test(tests, test_cross_validation_widens_bandwidth_of_irrelevant_feature);
    tcase_add_test(tests, test_cross_validation_excludes_whole_cluster);
    tcase_add_loop_test(tests, test_bandwidth_rules_match_asymptotic_optimum, 0, 5);
    tcase_add_test(tests, test_pooling_refines_groups_for_high_frequency_signal);
    tcase_add_test(tests, test_adaptive_bandwidth_narrows_at_peak_and_lowers_mse);
    tcase_add_loop_test(tests, test_selected_bandwidth_widens_in_gap_unlike_explicit_bandwidth, 0,
                        2);
    tcase_add_test(tests, test_categorical_bandwidth_pools_only_equivalent_levels);
    tcase_add_test(tests, test_density_needs_no_outcome_and_integrates_to_one);
}
