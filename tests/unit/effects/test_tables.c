/* Group effects, projections, rank-weighted effects and diagnostics, under the true nuisance
 * functions. */
#include "trials.h"

typedef struct group_tables {
    rtree_table *effects, *differences;
} group_tables;

static group_tables compute_group_tables(const rtree_data *data, const double *labels,
                                         int64_t row_count, const rtree_options *options)
{
    group_tables result = {};
    rtree_matrix groups = wrap_matrix(labels, row_count, 1);
    OK(rtree_forest_group_effects(nullptr, data, &groups, options, &result.effects,
                                  &result.differences, &err));
    return (group_tables){defer_table_free(result.effects), defer_table_free(result.differences)};
}

static rtree_table *compute_projection(const rtree_data *data, const rtree_data *features,
                                       const char *options)
{
    rtree_table *table = nullptr;
    OK(rtree_forest_linear_projection(nullptr, data, features, parse_options("%s", options), &table,
                                      &err));
    return defer_table_free(table);
}

/* Returns the tercile of `feature` for each row: 0, 1 or 2. */
static double *compute_terciles(const simulated_trial *trial, int feature)
{
    double *labels = doubles(trial->row_count);
    for (int64_t i = 0; i < trial->row_count; i++)
        labels[i] = floor(3 * trial->x[i * FEATURE_COUNT + feature]);
    return labels;
}

START_TEST(test_group_effect_equals_subset_average)
{
    static const char *const populations[] = {"all", "treated", "overlap"};
    simulated_trial trial = make_trial(1, 900, 3);
    double *labels = compute_terciles(&trial, 1), *subset = doubles(trial.row_count);
    labels[7] = NAN;
    rtree_data *data = create_oracle_data(&trial);
    rtree_options *options = parse_options("population=%s block_length=4", populations[_i]);
    group_tables result = compute_group_tables(data, labels, trial.row_count, options);
    ck_assert_int_eq(rtree_table_rows(result.effects), 3);
    for (int g = 0; g < 3; g++) {
        for (int64_t i = 0; i < trial.row_count; i++)
            subset[i] = labels[i] == g;
        set_role(data, "subset", subset, trial.row_count, 1);
        effect_estimate expected = estimate_average(nullptr, data, options);
        ASSERT_RELATIVE_EQ(GET_CELL(result.effects, g, "estimate"), expected.estimate);
        ASSERT_RELATIVE_EQ(GET_CELL(result.effects, g, "std_error"), expected.std_error);
    }
    ck_assert_double_lt(GET_CELL(result.differences, 0, "p_value"), 1e-6);
    ck_assert_str_eq(rtree_table_row_name(result.differences, 2), "2 - 0");
    ASSERT_ESTIMATE(get_table_estimate(result.differences, 2), 2, sqrt(2 * SCORE_VARIANCE / 300));
}
END_TEST

START_TEST(test_clustered_group_difference_equals_regression_coefficient)
{
    simulated_trial trial = make_trial(2, 600, 0);
    double *labels = doubles(trial.row_count);
    for (int64_t i = 0; i < trial.row_count; i++) {
        labels[i] = (double)(i % 2);
        trial.effect[i] = 5 * trial.x[(i - i % 10) * FEATURE_COUNT + 2];
    }
    draw_trial(&trial, 2);
    rtree_data *data = create_oracle_data(&trial);
    group_tables result = compute_group_tables(data, labels, trial.row_count,
                                               parse_options("block_length=10 covariance=hc0"));
    rtree_table *fit = compute_projection(data, create_data(labels, trial.row_count, 1, labels),
                                          "block_length=10 covariance=hc0");
    ASSERT_RELATIVE_EQ(GET_CELL(result.differences, 1, "estimate"), GET_CELL(fit, 1, "estimate"));
    ASSERT_RELATIVE_EQ(GET_CELL(result.differences, 1, "std_error"), GET_CELL(fit, 1, "std_error"));
    ASSERT_RELATIVE_EQ(GET_CELL(result.differences, 0, "statistic"),
                       pow(GET_CELL(fit, 1, "statistic"), 2));
}
END_TEST

START_TEST(test_group_equality_test_has_nominal_size)
{
    simulated_trial trial = make_trial(3, 600, 0);
    double *labels = compute_terciles(&trial, 0);
    int rejection_count = 0;
    for (uint64_t r = 0; r < 1000; r++) {
        draw_trial(&trial, r);
        rejection_count += GET_CELL(compute_group_tables(create_oracle_data(&trial), labels,
                                                         trial.row_count, nullptr)
                                        .differences,
                                    0, "p_value") < 0.05;
    }
    ck_assert_int_ge(rejection_count, 30);
    ck_assert_int_le(rejection_count, 70);
}
END_TEST

START_TEST(test_untreated_group_gives_nan_and_warning)
{
    simulated_trial trial = make_trial(4, 600, 0);
    double *labels = compute_terciles(&trial, 0);
    for (int64_t i = 0; i < trial.row_count; i++)
        trial.propensity[i] *= labels[i] != 1;
    draw_trial(&trial, 4);
    group_tables result =
        compute_group_tables(create_oracle_data(&trial), labels, trial.row_count, nullptr);
    ck_assert_ptr_nonnull(strstr(err.message, "row 1 of the table is NaN: no overlap"));
    ck_assert_double_nan(GET_CELL(result.effects, 1, "estimate"));
    ASSERT_RELATIVE_EQ(GET_CELL(result.differences, 0, "statistic"),
                       pow(GET_CELL(result.differences, 2, "statistic"), 2));
    rtree_matrix distinct_labels = wrap_matrix(trial.outcome, trial.row_count, 1);
    FAILS(rtree_forest_group_effects(nullptr, create_oracle_data(&trial), &distinct_labels, nullptr,
                                     &result.effects, nullptr, &err),
          RTREE_LIMIT_EXCEEDED, "256");
}
END_TEST

START_TEST(test_projection_is_offset_invariant_and_drops_duplicate_feature)
{
    simulated_trial trial = make_trial(5, 5000, 3);
    rtree_data *data = create_oracle_data(&trial);
    rtree_table *unshifted = compute_projection(data, nullptr, "columns=1");
    ck_assert_str_eq(rtree_table_row_name(unshifted, 1), "x1");
    ck_assert(GET_CELL(unshifted, 1, "lower") < 3 && 3 < GET_CELL(unshifted, 1, "upper"));
    ASSERT_ESTIMATE(get_table_estimate(unshifted, 1), 3, sqrt(12 * SCORE_VARIANCE / 5000));
    double *shifted_values = doubles(2 * trial.row_count);
    for (int64_t i = 0; i < 2 * trial.row_count; i++)
        shifted_values[i] = 1e9 + trial.x[i / 2 * FEATURE_COUNT + 1];
    rtree_table *shifted = compute_projection(
        data, create_data(shifted_values, trial.row_count, 2, trial.outcome), "");
    ck_assert_ptr_nonnull(strstr(err.message, "linearly dependent on earlier terms"));
    ck_assert_double_eq_tol(GET_CELL(shifted, 1, "estimate"), GET_CELL(unshifted, 1, "estimate"),
                            1e-6);
    ck_assert_double_eq_tol(GET_CELL(shifted, 1, "std_error"), GET_CELL(unshifted, 1, "std_error"),
                            1e-6);
    ck_assert_double_nan(GET_CELL(shifted, 2, "estimate"));
}
END_TEST

START_TEST(test_projection_contrasts_levels_with_reference_level)
{
    static const char *const names[] = {"low", "100%s", "high", "unused"};
    simulated_trial trial = make_trial(6, 900, 3);
    double *labels = compute_terciles(&trial, 1);
    rtree_data *data = create_oracle_data(&trial),
               *features = create_data(labels, trial.row_count, 1, labels);
    OK(rtree_data_set_levels(features, 0, names, 4, &err));
    OK(rtree_data_set_column_name(features, 0, "income", &err));
    rtree_table *fit = compute_projection(data, features, "");
    ck_assert_int_eq(rtree_table_rows(fit), 3);
    ck_assert_str_eq(rtree_table_row_name(fit, 1), "income=100%s");
    ASSERT_RELATIVE_EQ(
        GET_CELL(fit, 2, "estimate"),
        GET_CELL(compute_group_tables(data, labels, trial.row_count, nullptr).differences, 2,
                 "estimate"));
    labels[3] = 3;
    ck_assert_double_nan(GET_CELL(compute_projection(data, features, ""), 1, "std_error"));
    ck_assert_ptr_nonnull(strstr(err.message, "row 3, or its cluster, has leverage >= 0.999"));
    ck_assert_double_nan(
        GET_CELL(compute_projection(data, features, "block_length=5"), 1, "std_error"));
    labels[3] = NAN;
    fit = compute_projection(data, features, "");
    ck_assert_str_eq(rtree_table_row_name(fit, 3), "income is missing");
}
END_TEST

/* The effect has slope 3 in a uniform priority, so TOC(q) = 1.5 (1 - q). */
START_TEST(test_rank_effect_recovers_curve_and_is_zero_for_constant_rule)
{
    simulated_trial trial = make_trial(7, 20000, 3);
    double *rules = doubles(2 * trial.row_count);
    for (int64_t i = 0; i < trial.row_count; i++)
        rules[2 * i] = trial.effect[i];
    rtree_matrix priorities = wrap_matrix(rules, trial.row_count, 2);
    rtree_table *summary[2], *curve[2];
    for (int k = 0; k < 2; k++) {
        OK(rtree_forest_rank_effect(nullptr, create_oracle_data(&trial), &priorities,
                                    parse_options("fractions=0.8,0.2 threads=%d", 1 + 2 * k),
                                    &summary[k], &curve[k], &err));
        defer_table_free(summary[k]);
        defer_table_free(curve[k]);
    }
    /* The rank weights have variance 1 for AUTOC, 1/12 for Qini, and (1 - q) / q for TOC(q). */
    double std_error = sqrt(SCORE_VARIANCE / 20000);
    ASSERT_ESTIMATE(get_table_estimate(summary[0], 0), 0.75, std_error);
    ASSERT_ESTIMATE(get_table_estimate(summary[0], 1), 0.25, std_error / sqrt(12));
    ASSERT_ESTIMATE(get_table_estimate(curve[0], 0), 0.3, std_error / 2);
    ASSERT_ESTIMATE(get_table_estimate(curve[0], 1), 1.2, std_error * 2);
    ck_assert_double_eq(GET_CELL(summary[0], 2, "estimate"), 0);
    ck_assert_double_eq(GET_CELL(summary[0], 2, "p_value"), 1);
    ck_assert_str_eq(rtree_table_row_name(summary[0], 5), "qini 0 - 1");
    ck_assert_double_eq(GET_CELL(summary[0], 0, "std_error"), GET_CELL(summary[1], 0, "std_error"));
    rules[9] = NAN;
    FAILS(rtree_forest_rank_effect(nullptr, create_oracle_data(&trial), &priorities, nullptr,
                                   summary, curve, &err),
          RTREE_INVALID_DATA, "row 4 is NaN");
}
END_TEST

START_TEST(test_overlap_table_matches_propensity_distribution)
{
    simulated_trial trial = make_trial(8, 20000, 0);
    rtree_table *table = nullptr;
    OK(rtree_forest_overlap(nullptr, create_oracle_data(&trial), nullptr, &table, &err));
    ck_assert_double_eq(GET_CELL(defer_table_free(table), 0, "rows") + GET_CELL(table, 1, "rows"),
                        20000);
    ck_assert_double_eq_tol(GET_CELL(table, 1, "min"), 0.25, 1e-3);
    ck_assert_double_eq_tol(GET_CELL(table, 1, "q05"), 0.275, 5e-3);
    ck_assert_double_eq_tol(GET_CELL(table, 1, "max"), 0.75, 1e-3);
    ck_assert_double_eq(GET_CELL(table, 1, "share_low"), 0);
    /* n / E(1 / e), and E(1 / e) is 2 log 3. */
    ck_assert_double_eq_tol(GET_CELL(table, 1, "effective_rows"), 20000 / (2 * log(3)), 200);
}
END_TEST

START_TEST(test_balance_weights_remove_confounder_imbalance)
{
    simulated_trial trial = make_trial(9, 20000, 0);
    for (int64_t i = 0; i < trial.row_count; i += 5)
        trial.x[i * FEATURE_COUNT + 2] = NAN;
    rtree_data *data = create_oracle_data(&trial);
    rtree_table *table = nullptr;
    OK(rtree_forest_balance(nullptr, data, nullptr, nullptr, &table, &err));
    /* The means of x0 in the two arms differ by 1/6, and each arm has variance 1/12 - 1/144. */
    ck_assert_double_eq_tol(GET_CELL(defer_table_free(table), 0, "raw"), 2 / sqrt(11), 0.04);
    ck_assert_str_eq(rtree_table_row_name(table, 3), "x2 is missing");
    for (int row = 0; row < 4; row++)
        ck_assert_double_eq_tol(GET_CELL(table, row, "adjusted"), 0, 0.05);
    set_role(data, "treatment", trial.outcome, trial.row_count, 1);
    set_role(data, "treatment_fit", trial.mean, trial.row_count, 1);
    OK(rtree_forest_balance(nullptr, data, nullptr, nullptr, &table, &err));
    ck_assert_double_gt(GET_CELL(defer_table_free(table), 0, "raw"), 0.5);
    ck_assert_double_eq_tol(GET_CELL(table, 0, "adjusted"), 0, 0.03);
}
END_TEST

START_TEST(test_instrument_strength_gives_mean_compliance_and_f_statistic)
{
    simulated_trial trial = make_trial(10, 5000, 0);
    rtree_table *table = nullptr;
    OK(rtree_forest_instrument_strength(nullptr, create_instrumental_data(&trial, 10, true),
                                        nullptr, &table, &err));
    /* The variance is E[(1 - c^2) / 4] / E[e (1 - e)] + Var(c), for the compliance c. */
    ASSERT_ESTIMATE(get_table_estimate(defer_table_free(table), 0), 0.6, sqrt(0.696 / 5000));
    ASSERT_RELATIVE_EQ(GET_CELL(table, 1, "statistic"), pow(GET_CELL(table, 0, "statistic"), 2));
    ck_assert_double_eq_tol(GET_CELL(table, 1, "estimate"), 0.34, 0.04);
    FAILS(rtree_forest_instrument_strength(nullptr, create_oracle_data(&trial), nullptr, &table,
                                           &err),
          RTREE_UNSUPPORTED, "instrumental score");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_group_effect_equals_subset_average, 0, 3);
    tcase_add_test(tests, test_clustered_group_difference_equals_regression_coefficient);
    tcase_add_test(tests, test_group_equality_test_has_nominal_size);
    tcase_add_test(tests, test_untreated_group_gives_nan_and_warning);
    tcase_add_test(tests, test_projection_is_offset_invariant_and_drops_duplicate_feature);
    tcase_add_test(tests, test_projection_contrasts_levels_with_reference_level);
    tcase_add_test(tests, test_rank_effect_recovers_curve_and_is_zero_for_constant_rule);
    tcase_add_test(tests, test_overlap_table_matches_propensity_distribution);
    tcase_add_test(tests, test_balance_weights_remove_confounder_imbalance);
    tcase_add_test(tests, test_instrument_strength_gives_mean_compliance_and_f_statistic);
}
