/* Compares the summaries with those of grf, given the same nuisance and effect estimates. */
#include <stdio.h>

#include "support/support.h"

typedef struct recording {
    const char *name;
    const double *values;
    int64_t value_count;
} recording;

#define RECORD(name, ...) \
    {#name, (const double[]){__VA_ARGS__}, sizeof((const double[]){__VA_ARGS__}) / sizeof(double)},
static const recording recordings[] = {
#include "recorded.inc"
};

static constexpr int ROW_COUNT = 60;
static constexpr int DESIGN_COUNT = 5;

static const struct design {
    const char *name;
    bool weighted, clustered, equalized;
} designs[DESIGN_COUNT] = {{"plain", false, false, false},
                           {"weighted", true, false, false},
                           {"clustered", false, true, false},
                           {"both", true, true, false},
                           {"equalized", false, true, true}};

static recording get_recording(const char *name)
{
    size_t i = 0;
    while (i + 1 < sizeof recordings / sizeof *recordings && strcmp(recordings[i].name, name) != 0)
        i++;
    ck_assert_str_eq(recordings[i].name, name);
    return recordings[i];
}

static const double *get_expected(int design, const char *summary)
{
    char name[64];
    (void)snprintf(name, sizeof name, "%s_%s", designs[design].name, summary);
    return get_recording(name).values;
}

static void set_recorded_role(rtree_data *data, const char *role, const char *name)
{
    set_role(data, role, get_recording(name).values, ROW_COUNT,
             get_recording(name).value_count / ROW_COUNT);
}

static rtree_data *create_outcome_data(int design)
{
    rtree_data *data =
        create_data(get_recording("x").values, ROW_COUNT, 2, get_recording("outcome").values);
    set_recorded_role(data, "outcome_fit", "outcome_fit");
    if (designs[design].weighted)
        set_recorded_role(data, "weight", "weight");
    if (designs[design].clustered)
        set_recorded_role(data, "cluster", "cluster");
    return data;
}

static rtree_data *create_effect_data(int design, const char *treatment, const char *fit,
                                      const char *effect)
{
    rtree_data *data = create_outcome_data(design);
    set_recorded_role(data, "treatment", treatment);
    set_recorded_role(data, "treatment_fit", fit);
    set_recorded_role(data, "effect_fit", effect);
    return data;
}

static rtree_data *create_binary_data(int design)
{
    return create_effect_data(design, "binary", "propensity", "effect");
}

static rtree_data *create_instrumental_data(int design)
{
    rtree_data *data = create_effect_data(design, "uptake", "uptake_fit", "effect");
    set_recorded_role(data, "instrument", "binary");
    set_recorded_role(data, "instrument_fit", "propensity");
    set_recorded_role(data, "compliance_fit", "compliance");
    return data;
}

/* grf's averages have no leverage correction. */
static rtree_options *create_design_options(int design, const char *extra_options)
{
    return parse_options("equalize_clusters=%d covariance=hc1 %s", designs[design].equalized,
                         extra_options);
}

#define ASSERT_CLOSE(actual, expected) ck_assert_double_eq_tol(actual, expected, 1e-9)

static void check_average(int design, const rtree_data *data, const char *options, const char *name)
{
    double estimate = 0, std_error = 0;
    OK(rtree_forest_average_effect(nullptr, data, create_design_options(design, options), &estimate,
                                   &std_error, 1, &err));
    ASSERT_CLOSE(estimate, get_expected(design, name)[0]);
    ASSERT_CLOSE(std_error, get_expected(design, name)[1]);
}

static const char *get_overlap_options(int design)
{
    return designs[design].clustered ? "population=overlap" : "population=overlap covariance=hc3";
}

/* grf takes a t statistic's degrees of freedom from the row count, whatever the clusters and the
 * leverages. */
static void check_regression(int design, rtree_table *table, const char *name)
{
    static const char *const columns[] = {"estimate", "std_error", "statistic", "p_value"};
    bool has_equal_p_values =
        !designs[design].clustered && (strcmp(name, "hc0") == 0 || strcmp(name, "hc1") == 0);
    for (int64_t row = 0; row < rtree_table_rows(table); row++)
        for (int column = 0; column < (has_equal_p_values ? 4 : 3); column++)
            ASSERT_CLOSE(rtree_table_value(table, row, columns[column]),
                         get_expected(design, name)[4 * row + column]);
    rtree_table_free(table);
}

static void check_scores(const rtree_data *data, const char *options, const char *name)
{
    double scores[2 * ROW_COUNT];
    OK(rtree_forest_effect_scores(nullptr, data, create_design_options(0, options), scores,
                                  2L * ROW_COUNT, &err));
    for (int64_t i = 0; i < get_recording(name).value_count; i++)
        ASSERT_CLOSE(scores[i], get_recording(name).values[i]);
}

START_TEST(test_scores_match_grf)
{
    check_scores(create_binary_data(0), "", "plain_scores");
    check_scores(create_instrumental_data(0), "", "plain_instrumental_scores");
    check_scores(create_effect_data(0, "arm", "arm_fit", "arm_effect"), "score=multi_arm",
                 "plain_arm_scores");
}
END_TEST

START_TEST(test_averages_match_grf)
{
    rtree_data *data = create_binary_data(_i);
    check_average(_i, data, "", "all");
    check_average(_i, data, get_overlap_options(_i), "overlap");
    set_recorded_role(data, "subset", "subset");
    check_average(_i, data, "", "subset");
}
END_TEST

/* grf omits the sample covariance of the effect estimates and the residuals, and sums the former by
 * row even if there are clusters. */
START_TEST(test_arm_averages_match_grf)
{
    static const char *const arms[] = {"control", "treated"};
    for (int arm = 0; arm < 2; arm++) {
        double estimate = 0, std_error = 0;
        rtree_options *options = create_design_options(_i, "");
        OK(rtree_options_set_string(options, "population", arms[arm], &err));
        OK(rtree_forest_average_effect(nullptr, create_binary_data(_i), options, &estimate,
                                       &std_error, 1, &err));
        const double *expected = get_expected(_i, arms[arm]);
        ASSERT_CLOSE(estimate, expected[0]);
        if (!designs[_i].clustered)
            ck_assert_double_eq_tol(std_error, expected[1], 0.1 * expected[1]);
    }
}
END_TEST

START_TEST(test_continuous_instrumental_and_multi_arm_averages_match_grf)
{
    rtree_data *dose = create_effect_data(_i, "dose", "propensity", "effect");
    check_average(_i, dose, get_overlap_options(_i), "partial_overlap");
    set_recorded_role(dose, "debiasing_weight", "dose_weight");
    check_average(_i, dose, "", "partial");
    check_average(_i, create_instrumental_data(_i), "", "instrumental");
    double estimates[2], std_errors[2];
    OK(rtree_forest_average_effect(nullptr, create_effect_data(_i, "arm", "arm_fit", "arm_effect"),
                                   create_design_options(_i, "score=multi_arm"), estimates,
                                   std_errors, 2, &err));
    for (int64_t arm = 0; arm < 2; arm++) {
        ASSERT_CLOSE(estimates[arm], get_expected(_i, "arms")[2 * arm]);
        ASSERT_CLOSE(std_errors[arm], get_expected(_i, "arms")[2 * arm + 1]);
    }
}
END_TEST

START_TEST(test_projections_match_grf)
{
    static const char *const covariance_types[] = {"hc0", "hc1", "hc2", "hc3"};
    rtree_table *table = nullptr;
    for (int type_index = 0; type_index < 4; type_index++) {
        rtree_options *options = create_design_options(_i, "");
        OK(rtree_options_set_string(options, "covariance", covariance_types[type_index], &err));
        OK(rtree_forest_linear_projection(nullptr, create_binary_data(_i), nullptr, options, &table,
                                          &err));
        ck_assert_int_eq(rtree_table_rows(table), 3);
        check_regression(_i, table, covariance_types[type_index]);
    }
    OK(rtree_forest_linear_projection(
        nullptr, create_binary_data(_i), nullptr,
        create_design_options(_i, "population=overlap covariance=hc3"), &table, &err));
    check_regression(_i, table, "overlap_projection");
}
END_TEST

START_TEST(test_calibration_matches_grf)
{
    rtree_table *table = nullptr;
    OK(rtree_forest_calibration(nullptr, create_binary_data(_i),
                                create_design_options(_i, "covariance=hc3"), &table, &err));
    check_regression(_i, table, "calibration");
    OK(rtree_forest_calibration(nullptr, create_outcome_data(_i),
                                create_design_options(_i, "covariance=hc3"), &table, &err));
    check_regression(_i, table, "mean_calibration");
}
END_TEST

/* Both libraries draw 4000 random half-samples, so their standard errors agree to a few percent. */
static void check_resampled(rtree_table *table, int64_t row_count, const double *expected)
{
    ck_assert_int_eq(rtree_table_rows(table), row_count);
    for (int64_t row = 0; row < row_count; row++) {
        ASSERT_CLOSE(rtree_table_value(table, row, "estimate"), expected[2 * row]);
        ck_assert_double_eq_tol(rtree_table_value(table, row, "std_error"), expected[2 * row + 1],
                                0.06 * expected[2 * row + 1] + 1e-9);
    }
    rtree_table_free(table);
}

START_TEST(test_rank_effects_match_grf)
{
    rtree_table *summary = nullptr, *curve = nullptr;
    rtree_matrix priorities = wrap_matrix(get_recording("priorities").values, ROW_COUNT, 2);
    OK(rtree_forest_rank_effect(
        nullptr, create_binary_data(_i), &priorities,
        create_design_options(_i, "replicates=4000 fractions=0.01,0.25,0.6,1"), &summary, &curve,
        &err));
    check_resampled(summary, 6, get_expected(_i, "rank"));
    check_resampled(curve, 12, get_expected(_i, "curve"));
}
END_TEST

START_TEST(test_causal_survival_summaries_match_grf)
{
    rtree_data *data = create_binary_data(0);
    set_recorded_role(data, "event", "event");
    set_recorded_role(data, "pseudo_outcome", "pseudo_residual");
    set_role(data, "outcome_fit", doubles(ROW_COUNT), ROW_COUNT, 1);
    double estimate = 0, std_error = 0;
    OK(rtree_forest_average_effect(nullptr, data, parse_options("covariance=hc1"), &estimate,
                                   &std_error, 1, &err));
    ASSERT_CLOSE(estimate, get_recording("survival_all").values[0]);
    ASSERT_CLOSE(std_error, get_recording("survival_all").values[1]);
    rtree_table *table = nullptr;
    OK(rtree_forest_linear_projection(nullptr, data, nullptr, parse_options("covariance=hc3"),
                                      &table, &err));
    for (int64_t row = 0; row < 3; row++) {
        ASSERT_CLOSE(rtree_table_value(table, row, "estimate"),
                     get_recording("survival_projection").values[4 * row]);
        ASSERT_CLOSE(rtree_table_value(table, row, "std_error"),
                     get_recording("survival_projection").values[4 * row + 1]);
    }
    rtree_table_free(table);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_scores_match_grf);
    tcase_add_loop_test(tests, test_averages_match_grf, 0, DESIGN_COUNT);
    tcase_add_loop_test(tests, test_arm_averages_match_grf, 0, DESIGN_COUNT);
    tcase_add_loop_test(tests, test_continuous_instrumental_and_multi_arm_averages_match_grf, 0,
                        DESIGN_COUNT);
    tcase_add_loop_test(tests, test_projections_match_grf, 0, DESIGN_COUNT);
    tcase_add_loop_test(tests, test_calibration_matches_grf, 0, DESIGN_COUNT);
    tcase_add_loop_test(tests, test_rank_effects_match_grf, 0, DESIGN_COUNT);
    tcase_add_test(tests, test_causal_survival_summaries_match_grf);
}
