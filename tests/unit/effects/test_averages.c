/* Average effects under the true nuisance functions: estimands, standard errors and overlap
 * errors. */
#include "trials.h"

static const char *const populations[] = {"all", "treated", "control", "overlap"};

static rtree_status try_average(const rtree_data *data, const char *options)
{
    double estimate = 0;
    return rtree_forest_average_effect(nullptr, data, parse_options("%s", options), &estimate,
                                       nullptr, 1, &err);
}

START_TEST(test_average_weights_effect_by_population_density)
{
    simulated_trial trial = make_trial(1, 40000, 0);
    double sum = 0, total = 0;
    for (int64_t i = 0; i < trial.row_count; i++) {
        double x = trial.x[i * FEATURE_COUNT], e = trial.propensity[i] = 0.1 + 0.5 * x;
        double density[] = {1, e, 1 - e, e * (1 - e)};
        trial.effect[i] = 4 * x;
        sum += density[_i] * trial.effect[i];
        total += density[_i];
    }
    draw_trial(&trial, 2);
    effect_estimate result = estimate_average(nullptr, create_oracle_data(&trial),
                                              parse_options("population=%s", populations[_i]));
    ASSERT_ESTIMATE(result, sum / total, compute_oracle_std_error(&trial, populations[_i]));
    ck_assert_str_eq(err.message, "");
}
END_TEST

START_TEST(test_average_is_doubly_robust)
{
    simulated_trial trial = make_trial(3, 40000, 2);
    double *misspecified = doubles(trial.row_count), *mean = doubles(trial.row_count);
    rtree_data *data = create_oracle_data(&trial);
    set_role(data, "outcome_fit", misspecified, trial.row_count, 1);
    set_role(data, "effect_fit", misspecified, trial.row_count, 1);
    effect_estimate result = estimate_average(nullptr, data, nullptr);
    /* The variance of inverse-propensity weighting, E[Y(1)^2 / e + Y(0)^2 / (1 - e)] - 1. */
    ASSERT_ESTIMATE(result, 1, sqrt(15.9 / 40000));
    for (int64_t i = 0; i < trial.row_count; i++) {
        misspecified[i] = 0.5;
        mean[i] = trial.mean[i] + (0.5 - trial.propensity[i]) * trial.effect[i];
    }
    data = create_oracle_data(&trial);
    set_role(data, "outcome_fit", mean, trial.row_count, 1);
    set_role(data, "treatment_fit", misspecified, trial.row_count, 1);
    result = estimate_average(nullptr, data, nullptr);
    /* The weights are 2 or -2, and the effect has variance 1/3. */
    ASSERT_ESTIMATE(result, 1, sqrt((4 + 1.0 / 3) / 40000));
}
END_TEST

START_TEST(test_complier_average_weights_effect_by_compliance)
{
    simulated_trial trial = make_trial(4, 60000, 6);
    rtree_data *data = create_instrumental_data(&trial, 4, true);
    effect_estimate all = estimate_average(nullptr, data, nullptr);
    effect_estimate compliers =
        estimate_average(nullptr, data, parse_options("population=compliers"));
    effect_estimate overlap = estimate_average(nullptr, data, parse_options("population=overlap"));
    ASSERT_ESTIMATE(all, 1, sqrt(INSTRUMENTAL_VARIANCE / 60000));
    /* The complier effect is 1 + 6 cov(x1, 0.6 x1) / 0.6. */
    ASSERT_ESTIMATE(compliers, 1.5, sqrt(COMPLIER_VARIANCE / 60000));
    ASSERT_ESTIMATE(overlap, 1.5, sqrt(COMPLIER_VARIANCE / 60000));
}
END_TEST

static double *transform_values(const double *values, int64_t count, double scale, double shift)
{
    double *transformed = doubles(count);
    for (int64_t i = 0; i < count; i++)
        transformed[i] = values[i] * scale + shift;
    return transformed;
}

START_TEST(test_average_is_equivariant_to_scale_and_shift)
{
    static const double scales[][3] = {{1e12, 1, 0}, {1e-12, 1e12, 0}, {1, 1e-12, 0}, {1, 1, 10}};
    simulated_trial trial = make_trial(5, 300, 2);
    rtree_options *options = parse_options("population=%s", populations[_i]);
    rtree_data *data = create_oracle_data(&trial);
    set_role(data, "weight", trial.propensity, trial.row_count, 1);
    effect_estimate expected = estimate_average(nullptr, data, options);
    for (int k = 0; k < 4; k++) {
        double y = scales[k][0], w = scales[k][1], shift = scales[k][2];
        simulated_trial transformed = trial;
        transformed.outcome = transform_values(trial.outcome, trial.row_count, y, shift);
        transformed.mean = transform_values(trial.mean, trial.row_count, y, shift);
        transformed.treatment = transform_values(trial.treatment, trial.row_count, w, shift);
        transformed.propensity = transform_values(trial.propensity, trial.row_count, w, shift);
        transformed.effect = transform_values(trial.effect, trial.row_count, y / w, 0);
        data = create_oracle_data(&transformed);
        set_role(data, "weight", transform_values(trial.propensity, trial.row_count, y, 0),
                 trial.row_count, 1);
        effect_estimate result = estimate_average(nullptr, data, options);
        ASSERT_RELATIVE_EQ(result.estimate, expected.estimate * y / w);
        ASSERT_RELATIVE_EQ(result.std_error, expected.std_error * y / w);
    }
}
END_TEST

START_TEST(test_average_ignores_zero_weight_and_excluded_rows)
{
    simulated_trial trial = make_trial(6, 400, 2), half = trial;
    half.row_count = 200;
    rtree_options *options = parse_options("population=%s", populations[_i]);
    effect_estimate expected = estimate_average(nullptr, create_oracle_data(&half), options);
    double *first_half = doubles(trial.row_count);
    for (int64_t i = 0; i < trial.row_count; i++) {
        first_half[i] = i < half.row_count;
        trial.propensity[i] *= first_half[i];
    }
    for (int by_weight = 0; by_weight < 2; by_weight++) {
        trial.treatment[300] = by_weight ? 7 : 1;
        rtree_data *data = create_oracle_data(&trial);
        set_role(data, by_weight ? "weight" : "subset", first_half, trial.row_count, 1);
        effect_estimate result = estimate_average(nullptr, data, options);
        ASSERT_RELATIVE_EQ(result.estimate, expected.estimate);
        ASSERT_RELATIVE_EQ(result.std_error, expected.std_error);
    }
}
END_TEST

/* Sets the given `propensity` where x0 < `threshold`, and 0.5 elsewhere. */
static simulated_trial make_low_propensity_trial(double threshold, double propensity)
{
    simulated_trial trial = make_trial(7, 4000, 0);
    for (int64_t i = 0; i < trial.row_count; i++)
        trial.propensity[i] = trial.x[i * FEATURE_COUNT] < threshold ? propensity : 0.5;
    draw_trial(&trial, 7);
    return trial;
}

START_TEST(test_untreated_region_fails_except_for_identified_populations)
{
    simulated_trial trial = make_low_propensity_trial(0.3, 0);
    rtree_data *data = create_oracle_data(&trial);
    FAILS(try_average(data, ""), RTREE_INVALID_DATA, "population \"treated\" or \"overlap\"");
    FAILS(try_average(data, "population=control"), RTREE_INVALID_DATA, "poor overlap");
    for (int k = 1; k < 4; k += 2) {
        effect_estimate result =
            estimate_average(nullptr, data, parse_options("population=%s", populations[k]));
        ASSERT_ESTIMATE(result, 1, compute_oracle_std_error(&trial, populations[k]));
        ck_assert_str_eq(err.message, "");
    }
    rtree_table *table = nullptr;
    FAILS(rtree_forest_linear_projection(nullptr, data, nullptr, nullptr, &table, &err),
          RTREE_INVALID_DATA, "poor overlap");
    OK(rtree_forest_linear_projection(nullptr, data, nullptr, parse_options("population=overlap"),
                                      &table, &err));
    /* 2800 rows have overlap, with score variance 4; x1 has variance 1/12. */
    ASSERT_ESTIMATE(get_table_estimate(defer_table_free(table), 2), 0, sqrt(4.0 * 12 / 2800));
}
END_TEST

START_TEST(test_poor_overlap_sets_warning)
{
    simulated_trial trial = make_low_propensity_trial(0.1, 0.03);
    effect_estimate result = estimate_average(nullptr, create_oracle_data(&trial), nullptr);
    ASSERT_ESTIMATE(result, 1, compute_oracle_std_error(&trial, "all"));
    ck_assert_ptr_nonnull(strstr(err.message, "poor overlap"));
}
END_TEST

START_TEST(test_extreme_inverse_propensity_fails)
{
    simulated_trial trial = make_trial(8, 1000, 0);
    trial.treatment[5] = 0;
    trial.propensity[5] = 1;
    FAILS(try_average(create_oracle_data(&trial), ""), RTREE_INVALID_DATA,
          "\"control\" or \"overlap\"");
}
END_TEST

START_TEST(test_rare_treatment_sets_no_overlap_warning)
{
    simulated_trial trial = make_low_propensity_trial(1, 0.008);
    effect_estimate result = estimate_average(nullptr, create_oracle_data(&trial), nullptr);
    ASSERT_ESTIMATE(result, 1, compute_oracle_std_error(&trial, "all"));
    ck_assert_str_eq(err.message, "");
}
END_TEST

START_TEST(test_single_arm_subset_and_irrelevant_instrument_fail)
{
    simulated_trial trial = make_trial(9, 500, 0), other = make_trial(10, 500, 0);
    rtree_data *data = create_oracle_data(&trial);
    set_role(data, "subset", trial.treatment, trial.row_count, 1);
    FAILS(try_average(data, "population=overlap"), RTREE_INVALID_DATA, "is in arm 0");
    set_role(data, "subset", doubles(trial.row_count), trial.row_count, 1);
    FAILS(try_average(data, ""), RTREE_INVALID_DATA, "subset has no row");
    data = create_oracle_data(&trial);
    set_role(data, "instrument", other.treatment, trial.row_count, 1);
    set_role(data, "instrument_fit", other.propensity, trial.row_count, 1);
    FAILS(try_average(data, "population=overlap"), RTREE_INVALID_DATA,
          "irrelevant for treatment 0");
}
END_TEST

START_TEST(test_invalid_arguments_set_error_message)
{
    simulated_trial trial = make_trial(11, 100, 0);
    rtree_data *data = create_oracle_data(&trial);
    FAILS(try_average(data, "population=compliers"), RTREE_UNSUPPORTED, "binary instrument");
    FAILS(try_average(data, "output=1"), RTREE_INVALID_OPTION, "must be from 0 to 0");
    FAILS(try_average(create_trial_data(&trial), ""), RTREE_INVALID_DATA, "outcome_fit");
    FAILS(try_average(nullptr, ""), RTREE_INVALID_ARGUMENT, "data is NULL");
    double estimate = 0;
    FAILS(rtree_forest_average_effect(nullptr, data, nullptr, &estimate, nullptr, 0, &err),
          RTREE_INVALID_ARGUMENT, "capacity");
    set_role(data, "effect_fit", trial.x, trial.row_count, FEATURE_COUNT);
    FAILS(try_average(data, ""), RTREE_INVALID_DATA, "effect_fit has 3 columns");
    set_role(data, "treatment", trial.mean, trial.row_count, 1);
    FAILS(try_average(data, "population=treated"), RTREE_UNSUPPORTED, "binary or multi-arm");
}
END_TEST

START_TEST(test_single_cluster_gives_nan_std_error_and_warning)
{
    simulated_trial trial = make_trial(12, 100, 0);
    rtree_data *data = create_oracle_data(&trial);
    set_role(data, "cluster", doubles(trial.row_count), trial.row_count, 1);
    effect_estimate result =
        estimate_average(nullptr, data, parse_options("population=%s", populations[_i]));
    ck_assert_double_finite(result.estimate);
    ck_assert_double_nan(result.std_error);
    ck_assert_ptr_nonnull(strstr(err.message, "too few"));
}
END_TEST

/* The effect is constant within a cluster, so the sampling of clusters dominates the variance. */
START_TEST(test_interval_has_nominal_coverage_with_cluster_effects)
{
    constexpr int REPLICATION_COUNT = 1000;
    constexpr int ROW_COUNT = 1000;
    constexpr int CLUSTER_SIZE = 10;
    simulated_trial trial = make_trial(13, ROW_COUNT, 0);
    rt_random random = rt_random_create_stream(13, "clusters", 0);
    rtree_options *options =
        parse_options("population=%s block_length=%d", populations[_i], CLUSTER_SIZE);
    int covered_count = 0;
    for (int r = 0; r < REPLICATION_COUNT; r++) {
        for (int i = 0; i < ROW_COUNT; i++)
            trial.effect[i] = i % CLUSTER_SIZE ? trial.effect[i - 1] : 1 + 2 * normal(&random);
        draw_trial(&trial, (uint64_t)r);
        effect_estimate result = estimate_average(nullptr, create_oracle_data(&trial), options);
        covered_count += fabs(result.estimate - 1) < 1.96 * result.std_error;
    }
    ck_assert_int_ge(covered_count, 930);
    ck_assert_int_le(covered_count, 970);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_average_weights_effect_by_population_density, 0, 4);
    tcase_add_test(tests, test_average_is_doubly_robust);
    tcase_add_test(tests, test_complier_average_weights_effect_by_compliance);
    tcase_add_loop_test(tests, test_average_is_equivariant_to_scale_and_shift, 0, 4);
    tcase_add_loop_test(tests, test_average_ignores_zero_weight_and_excluded_rows, 0, 4);
    tcase_add_test(tests, test_untreated_region_fails_except_for_identified_populations);
    tcase_add_test(tests, test_poor_overlap_sets_warning);
    tcase_add_test(tests, test_extreme_inverse_propensity_fails);
    tcase_add_test(tests, test_rare_treatment_sets_no_overlap_warning);
    tcase_add_test(tests, test_single_arm_subset_and_irrelevant_instrument_fail);
    tcase_add_test(tests, test_invalid_arguments_set_error_message);
    tcase_add_loop_test(tests, test_single_cluster_gives_nan_std_error_and_warning, 0, 4);
    tcase_add_loop_test(tests, test_interval_has_nominal_coverage_with_cluster_effects, 0, 4);
}
