/* Leverage corrections, Anderson-Rubin intervals, targeted estimates and extrapolation, with
 * supplied nuisance estimates. */
#include "trials.h"

static const char *const populations[] = {"all", "treated", "control", "overlap"};

static rtree_table *tabulate_average(const rtree_data *data, const rtree_options *options)
{
    rtree_table *table = nullptr;
    OK(rtree_forest_group_effects(nullptr, data, nullptr, options, &table, nullptr, &err));
    return defer_table_free(table);
}

static bool is_covered(const rtree_table *table, double truth)
{
    return GET_CELL(table, 0, "lower") <= truth && truth <= GET_CELL(table, 0, "upper");
}

/* The first cluster has 40% of the rows, and the others have 6 rows each. */
static double *create_unequal_clusters(int64_t row_count)
{
    double *cluster = doubles(row_count);
    for (int64_t i = 2 * row_count / 5; i < row_count; i++)
        cluster[i] = floor((double)i / 6);
    return cluster;
}

/* Each cluster is in one arm, and the nuisance estimates are the in-sample means. */
START_TEST(test_std_error_matches_cluster_robust_difference_in_means)
{
    constexpr int ROW_COUNT = 100;
    simulated_trial trial = make_trial(1, ROW_COUNT, 0);
    double *cluster = create_unequal_clusters(ROW_COUNT), counts[2] = {}, sums[2] = {};
    for (int i = 0; i < ROW_COUNT; i++) {
        trial.treatment[i] = fmod(cluster[i], 2);
        counts[(int)trial.treatment[i]]++;
        sums[(int)trial.treatment[i]] += trial.outcome[i];
    }
    for (int i = 0; i < ROW_COUNT; i++) {
        trial.propensity[i] = counts[1] / ROW_COUNT;
        trial.mean[i] = (sums[0] + sums[1]) / ROW_COUNT;
        trial.effect[i] = sums[1] / counts[1] - sums[0] / counts[0];
    }
    double variance = 0;
    for (int begin = 0, end = 0; begin < ROW_COUNT; begin = end) {
        int arm = (int)trial.treatment[begin];
        double sum = 0;
        while (end < ROW_COUNT && cluster[end] == cluster[begin])
            sum += trial.outcome[end++];
        /* hc3 is the jackknife, and hc2 multiplies each of its terms by 1 - leverage. */
        double other_count = counts[arm] - (end - begin);
        variance += pow((sums[arm] - sum) / other_count - sums[arm] / counts[arm], 2) *
                    (_i == 2 ? other_count / counts[arm] : 1);
    }
    rtree_data *data = create_oracle_data(&trial);
    set_role(data, "cluster", cluster, ROW_COUNT, 1);
    ASSERT_RELATIVE_EQ(
        estimate_average(nullptr, data, parse_options("covariance=hc%d", _i)).std_error,
        sqrt(variance));
}
END_TEST

START_TEST(test_hc2_interval_has_nominal_coverage_with_one_large_cluster)
{
    constexpr int ROW_COUNT = 400;
    simulated_trial trial = make_trial(2, ROW_COUNT, 0);
    double *cluster = create_unequal_clusters(ROW_COUNT);
    rt_random random = rt_random_create_stream(2, "cluster effects", 0);
    rtree_options *options = parse_options("population=%s covariance=hc2", populations[_i]);
    int covered_count = 0;
    for (uint64_t r = 0; r < 1000; r++) {
        for (int i = 0; i < ROW_COUNT; i++)
            trial.effect[i] = i > 0 && cluster[i] == cluster[i - 1] ? trial.effect[i - 1]
                                                                    : 1 + 0.5 * normal(&random);
        draw_trial(&trial, r);
        rtree_data *data = create_oracle_data(&trial);
        set_role(data, "cluster", cluster, ROW_COUNT, 1);
        covered_count += is_covered(tabulate_average(data, options), 1);
    }
    ck_assert_int_ge(covered_count, 930);
    ck_assert_int_le(covered_count, 985);
}
END_TEST

/* The treatment's noise has correlation 0.9 with the outcome's, and the effect is `effect`. */
static rtree_data *create_endogenous_data(uint64_t seed, double first_stage_slope, double effect)
{
    constexpr int ROW_COUNT = 400;
    simulated_trial trial = make_trial(seed, ROW_COUNT, 0);
    rt_random random = rt_random_create_stream(seed, "endogeneity", 0);
    double *instrument = doubles(ROW_COUNT), *compliance = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++) {
        double noise = normal(&random);
        instrument[i] = trial.treatment[i];
        compliance[i] = first_stage_slope;
        trial.treatment[i] = first_stage_slope * (instrument[i] - trial.propensity[i]) + noise;
        trial.outcome[i] = effect * trial.treatment[i] + 0.9 * noise + 0.436 * normal(&random);
        trial.mean[i] = 0;
        trial.effect[i] = effect + 0.5;
    }
    rtree_data *data = create_oracle_data(&trial);
    set_role(data, "treatment_fit", trial.mean, ROW_COUNT, 1);
    set_role(data, "instrument", instrument, ROW_COUNT, 1);
    set_role(data, "instrument_fit", trial.propensity, ROW_COUNT, 1);
    set_role(data, "compliance_fit", compliance, ROW_COUNT, 1);
    return data;
}

static const char *const instrumental_populations[] = {"all", "compliers", "overlap"};

/* The first-stage F statistic is about 12. A refusal stands for an unbounded interval. */
START_TEST(test_anderson_rubin_interval_has_nominal_coverage_with_weak_instrument)
{
    rtree_options *options = parse_options("population=%s", instrumental_populations[_i]);
    int miss_count = 0;
    for (uint64_t r = 0; r < 1000; r++) {
        rtree_table *table = nullptr;
        if (rtree_forest_group_effects(nullptr, create_endogenous_data(r, 0.35, 1), nullptr,
                                       options, &table, nullptr, &err) == RTREE_OK)
            miss_count += !is_covered(defer_table_free(table), 1);
        else
            ck_assert_ptr_nonnull(strstr(err.message, "instrument is irrelevant"));
    }
    ck_assert_int_ge(miss_count, 20);
    ck_assert_int_le(miss_count, 70);
}
END_TEST

START_TEST(test_anderson_rubin_limits_invert_the_test)
{
    rtree_options *options = parse_options("population=%s", instrumental_populations[_i]);
    rtree_table *table = tabulate_average(create_endogenous_data(3, 0.5, 1), options);
    double limits[] = {GET_CELL(table, 0, "lower"), GET_CELL(table, 0, "upper")};
    ck_assert_double_gt(GET_CELL(table, 0, "estimate") - limits[0],
                        1.2 * (limits[1] - GET_CELL(table, 0, "estimate")));
    for (int k = 0; k < 2; k++) {
        table = tabulate_average(create_endogenous_data(3, 0.5, 1 - limits[k]), options);
        ck_assert_double_eq_tol(GET_CELL(table, 0, "p_value"), 0.05, 1e-9);
    }
    table = tabulate_average(
        create_endogenous_data(3, 0.35, 1),
        parse_options("population=%s confidence=0.999999", instrumental_populations[_i]));
    ck_assert(GET_CELL(table, 0, "lower") == -INFINITY && GET_CELL(table, 0, "upper") == INFINITY);
    ck_assert_ptr_nonnull(strstr(err.message, "the interval is unbounded"));
}
END_TEST

START_TEST(test_targeted_estimate_corrects_wrong_outcome_model)
{
    simulated_trial trial = make_trial(4, 20000, 3);
    rtree_options *options = parse_options("population=%s average_estimator=tmle", populations[_i]);
    rtree_data *data = create_oracle_data(&trial);
    double std_error = compute_oracle_std_error(&trial, populations[_i]);
    ASSERT_ESTIMATE(estimate_average(nullptr, data, options), 1, std_error);
    set_role(data, "outcome_fit", doubles(trial.row_count), trial.row_count, 1);
    set_role(data, "effect_fit", doubles(trial.row_count), trial.row_count, 1);
    ck_assert_double_eq_tol(estimate_average(nullptr, data, options).estimate, 1, 4 * std_error);
}
END_TEST

START_TEST(test_targeted_estimate_respects_outcome_bounds)
{
    simulated_trial trial = make_trial(5, 200, 0);
    for (int64_t i = 0; i < trial.row_count; i++) {
        trial.outcome[i] = trial.treatment[i];
        trial.propensity[i] = trial.treatment[i] == 1 ? 0.3 : 0.7;
        trial.mean[i] = 0.5;
        trial.effect[i] = 0;
    }
    rtree_data *data = create_oracle_data(&trial);
    ck_assert_double_gt(estimate_average(nullptr, data, nullptr).estimate, 1.5);
    double estimate =
        estimate_average(nullptr, data, parse_options("average_estimator=tmle")).estimate;
    ck_assert(estimate > 1 - 1e-9 && estimate <= 1);
    set_role(data, "treatment", trial.x, trial.row_count, 1);
    FAILS(rtree_forest_average_effect(nullptr, data, parse_options("average_estimator=tmle"),
                                      &estimate, nullptr, 1, &err),
          RTREE_UNSUPPORTED, "\"tmle\" requires a binary or multi-arm treatment");
}
END_TEST

START_TEST(test_small_untreated_region_widens_the_interval)
{
    simulated_trial trial = make_trial(6, 1000, 0);
    for (int64_t i = 0; i < trial.row_count; i++)
        trial.propensity[i] = i < 100 ? 1e-6 : 0.5;
    draw_trial(&trial, 6);
    effect_estimate result = estimate_average(nullptr, create_oracle_data(&trial), nullptr);
    ck_assert_ptr_nonnull(strstr(err.message, "poor overlap"));
    /* The region adds the variance of one row that stands for a tenth of the population. */
    ASSERT_ESTIMATE(result, 1, sqrt(3.7 / 1000 + 0.1 * 0.1));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_std_error_matches_cluster_robust_difference_in_means, 2, 4);
    tcase_add_loop_test(tests, test_hc2_interval_has_nominal_coverage_with_one_large_cluster, 0, 4);
    tcase_add_loop_test(
        tests, test_anderson_rubin_interval_has_nominal_coverage_with_weak_instrument, 0, 3);
    tcase_add_loop_test(tests, test_anderson_rubin_limits_invert_the_test, 0, 3);
    tcase_add_loop_test(tests, test_targeted_estimate_corrects_wrong_outcome_model, 0, 4);
    tcase_add_test(tests, test_targeted_estimate_respects_outcome_bounds);
    tcase_add_test(tests, test_small_untreated_region_widens_the_interval);
}
