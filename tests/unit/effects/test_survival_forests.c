/* Survival and causal survival forests against exponential times with a known hazard. */
#include "trials.h"

/* A high x0 increases the hazard, the propensity and the censoring rate. Treatment halves the
 * hazard where x1 > 1/2. */
static double compute_hazard(const double *x, double treated)
{
    return (0.5 + 1.5 * x[0]) * (treated != 0 && x[1] > 0.5 ? 0.5 : 1);
}

typedef struct cohort {
    simulated_trial trial; /* its outcome is the observed time */
    double *event, *failure;
} cohort;

static cohort make_cohort(uint64_t seed, int64_t row_count, double follow_up)
{
    cohort sample = {make_trial(seed, row_count, 0), doubles(row_count), doubles(row_count)};
    rt_random random = rt_random_create_stream(seed, "cohort", 0);
    for (int64_t i = 0; i < row_count; i++) {
        const double *x = sample.trial.x + i * FEATURE_COUNT;
        double censoring_time = -follow_up * log(1 - rt_random_uniform(&random)) /
                                (0.2 + x[0] + sample.trial.treatment[i] / 2);
        sample.failure[i] =
            -log(1 - rt_random_uniform(&random)) / compute_hazard(x, sample.trial.treatment[i]);
        sample.trial.outcome[i] = fmin(sample.failure[i], censoring_time);
        sample.event[i] = sample.failure[i] <= censoring_time;
    }
    return sample;
}

static rtree_data *create_survival_data(const cohort *sample)
{
    const simulated_trial *trial = &sample->trial;
    rtree_data *data = create_data(trial->x, trial->row_count, FEATURE_COUNT, trial->outcome);
    set_role(data, "event", sample->event, trial->row_count, 1);
    return data;
}

static rtree_data *create_cohort_data(const cohort *sample)
{
    rtree_data *data = create_trial_data(&sample->trial);
    set_role(data, "event", sample->event, sample->trial.row_count, 1);
    return data;
}

/* Returns the survival probability, or the restricted mean, at horizon 1. */
static double compute_target(const double *x, double treated, bool probability)
{
    double hazard = compute_hazard(x, treated);
    return probability ? exp(-hazard) : (1 - exp(-hazard)) / hazard;
}

static const double *get_pseudo_outcomes(const rtree_forest *forest)
{
    rtree_matrix matrix;
    OK(rtree_forest_centring(forest, "pseudo_outcome", &matrix, &err));
    return matrix.values;
}

START_TEST(test_survival_curves_match_true_hazard)
{
    cohort sample = make_cohort(1, 3000, 1);
    rtree_data *data = create_survival_data(&sample);
    rtree_forest *forest = fit_forest(data, parse_options("score=survival trees=400"));
    const double points[] = {0.15, 0.25, 0.5, 0.85, 0.25, 0.5}, times[] = {1, 0.3};
    rtree_matrix x = wrap_matrix(points, 2, FEATURE_COUNT);
    double curves[4], std_errors[4];
    OK(rtree_forest_predict(forest, &x, parse_options("times=1,0.3"), curves, std_errors, 4, &err));
    for (int64_t k = 0; k < 4; k++) {
        double expected = exp(-times[k % 2] * compute_hazard(points + k / 2 * FEATURE_COUNT, 0));
        ck_assert_double_eq_tol(curves[k], expected, 3 * std_errors[k]);
        ck_assert_double_eq_tol(curves[k], expected, 0.12);
        ck_assert_double_lt(std_errors[k], 0.12);
    }
    ck_assert_double_gt(curves[0] - curves[2], 0.15);
    rtree_table *table = nullptr;
    OK(rtree_forest_permutation_importance(forest, data, parse_options("times=0.5"), &table, &err));
    ck_assert_double_gt(GET_CELL(defer_table_free(table), 0, "importance"),
                        5 * fabs(GET_CELL(table, 2, "importance")));
}
END_TEST

START_TEST(test_default_times_are_at_most_100_event_times)
{
    cohort sample = make_cohort(2, _i ? 1000 : 50, 1);
    rtree_data *data = create_survival_data(&sample);
    rtree_forest *forest = fit_forest(data, parse_options("score=survival trees=4"));
    const double *times = nullptr;
    int64_t time_count = 0, event_count = 0;
    double last_event_time = 0;
    for (int64_t i = 0; i < sample.trial.row_count; i++) {
        event_count += sample.event[i] == 1;
        last_event_time = fmax(last_event_time, sample.event[i] * sample.trial.outcome[i]);
    }
    OK(rtree_forest_survival_times(forest, &times, &time_count, &err));
    ck_assert_int_eq(time_count, _i ? 100 : event_count);
    ck_assert_int_eq(rtree_forest_outputs(forest), time_count);
    ck_assert_double_eq(times[time_count - 1], last_event_time);
    OK(rtree_data_set(data, "event", nullptr, &err));
    FAILS(rtree_forest_survival_times(fit_forest(data, parse_options("trees=4")), &times,
                                      &time_count, &err),
          RTREE_UNSUPPORTED, "survival score");
}
END_TEST

START_TEST(test_causal_survival_recovers_effect_under_dependent_censoring)
{
    bool probability = _i % 2;
    cohort sample = make_cohort(3, 6000, 1);
    rtree_data *data = create_cohort_data(&sample);
    rtree_forest *forest = fit_forest(
        data,
        parse_options("score=causal_survival horizon=1 trees=200 stages=%d survival_target=%s",
                      _i / 2, probability ? "probability" : "restricted_mean"));
    const double *pseudo_outcomes = get_pseudo_outcomes(forest);
    double expected = 0, bias = 0, sum_of_squares = 0, row_count = (double)sample.trial.row_count;
    for (int64_t i = 0; i < sample.trial.row_count; i++) {
        const double *x = sample.trial.x + i * FEATURE_COUNT;
        double error =
            pseudo_outcomes[i] - (probability ? sample.failure[i] > 1 : fmin(sample.failure[i], 1));
        expected +=
            (compute_target(x, 1, probability) - compute_target(x, 0, probability)) / row_count;
        bias += error / row_count;
        sum_of_squares += error * error;
    }
    ck_assert_double_eq_tol(bias, 0, 3 * sqrt(sum_of_squares) / row_count);
    effect_estimate result = estimate_average(forest, data, nullptr);
    /* The semiparametric efficiency bounds of this design, by numerical integration. */
    ASSERT_ESTIMATE(result, expected, probability ? 0.0165 : 0.0106);
    rtree_table *table = nullptr;
    OK(rtree_forest_linear_projection(forest, data, nullptr, parse_options("columns=1"), &table,
                                      &err));
    ck_assert_double_gt(GET_CELL(defer_table_free(table), 1, "lower"), 0);
}
END_TEST

/* x is constant and the two arms hold identical rows, so each arm's curve is the pooled
 * Kaplan-Meier curve. */
START_TEST(test_mean_pseudo_outcome_equals_kaplan_meier_with_ties)
{
    cohort sample = make_cohort(4, 2000, 1);
    for (int64_t i = 0; i < sample.trial.row_count; i++) {
        sample.trial.outcome[i] = ceil(4 * sample.trial.outcome[i - i % 2]) / 4;
        sample.trial.outcome[i - i % 2] = sample.trial.outcome[i];
        sample.event[i] = sample.event[i - i % 2];
        sample.trial.treatment[i] = (double)(i % 2);
    }
    sample.trial.x = doubles(sample.trial.row_count * FEATURE_COUNT);
    rtree_data *data = create_cohort_data(&sample);
    rtree_forest *survival = fit_forest(
        create_survival_data(&sample),
        parse_options(
            "score=survival stages=1 trees=1 sample_fraction=1 honesty=0 times=1 curve=%s",
            _i ? "kaplan_meier" : "restricted_mean"));
    const double *pseudo_outcomes = get_pseudo_outcomes(
        fit_forest(data, parse_options("score=causal_survival horizon=1 trees=4 survival_target=%s",
                                       _i ? "probability" : "restricted_mean")));
    rtree_matrix x = wrap_matrix(sample.trial.x, 1, FEATURE_COUNT);
    double estimate = 0, mean = 0;
    OK(rtree_forest_predict(survival, &x, nullptr, &estimate, nullptr, 1, &err));
    for (int64_t i = 0; i < sample.trial.row_count; i++)
        mean += pseudo_outcomes[i] / (double)sample.trial.row_count;
    ck_assert_double_eq_tol(mean, estimate, 0.002);
}
END_TEST

START_TEST(test_pseudo_outcome_equals_restricted_time_without_censoring)
{
    cohort sample = make_cohort(5, 200, 1e12);
    const double *pseudo_outcomes = get_pseudo_outcomes(fit_forest(
        create_cohort_data(&sample), parse_options("score=causal_survival horizon=1 trees=4")));
    for (int64_t i = 0; i < sample.trial.row_count; i++)
        ck_assert_double_eq(pseudo_outcomes[i], fmin(sample.failure[i], 1));
}
END_TEST

START_TEST(test_pseudo_outcomes_scale_with_time_and_ignore_thread_count)
{
    cohort sample = make_cohort(6, 600, 1);
    const char *format = "score=causal_survival trees=4 centring_trees=100 horizon=%g threads=%d";
    const double *expected =
        get_pseudo_outcomes(fit_forest(create_cohort_data(&sample), parse_options(format, 1.0, 1)));
    for (int64_t i = 0; i < sample.trial.row_count; i++)
        sample.trial.outcome[i] *= 1e-12;
    const double *actual = get_pseudo_outcomes(
        fit_forest(create_cohort_data(&sample), parse_options(format, 1e-12, 3)));
    for (int64_t i = 0; i < sample.trial.row_count; i++)
        ck_assert_double_eq_tol(actual[i] * 1e12, expected[i], 1e-10);
}
END_TEST

START_TEST(test_invalid_horizon_sets_error_message)
{
    cohort sample = make_cohort(7, 500, 1);
    for (int64_t i = 0; i < sample.trial.row_count; i++) {
        sample.event[i] *= sample.trial.outcome[i] < 0.75;
        sample.trial.outcome[i] = fmin(sample.trial.outcome[i], 0.75);
    }
    rtree_data *data = create_cohort_data(&sample);
    rtree_forest *forest = nullptr;
    FAILS(rtree_forest_fit(data, parse_options("score=causal_survival"), &forest, &err),
          RTREE_INVALID_OPTION, "needs the option horizon");
    FAILS(
        rtree_forest_fit(data, parse_options("score=causal_survival horizon=1e-9"), &forest, &err),
        RTREE_INVALID_OPTION, "no event");
    FAILS(rtree_forest_fit(data, parse_options("score=causal_survival horizon=1 trees=4"), &forest,
                           &err),
          RTREE_INVALID_OPTION, "0.75");
    fit_forest(data, parse_options("score=causal_survival horizon=0.75 trees=4"));
}
END_TEST

START_TEST(test_tree_and_kernel_predict_curves_at_same_times)
{
    cohort sample = make_cohort(8, 2000, 1);
    rtree_data *data = create_survival_data(&sample);
    rtree_options *options = parse_options("score=survival bandwidth=0.1,1,1");
    rtree_tree *tree = nullptr;
    rtree_kernel *kernel = nullptr;
    OK(rtree_tree_fit(data, options, &tree, &err));
    OK(rtree_kernel_fit(data, options, &kernel, &err));
    const double point[] = {0.8, 0.25, 0.5}, *times[2];
    rtree_matrix x = wrap_matrix(point, 1, FEATURE_COUNT);
    double curves[2][100];
    int64_t time_count = 0;
    OK(rtree_tree_survival_times(tree, &times[0], &time_count, &err));
    OK(rtree_kernel_survival_times(kernel, &times[1], &time_count, &err));
    OK(rtree_tree_predict(tree, &x, nullptr, curves[0], nullptr, time_count, &err));
    OK(rtree_kernel_predict(kernel, &x, nullptr, curves[1], nullptr, time_count, &err));
    ck_assert_double_eq(times[0][50], times[1][50]);
    for (int k = 0; k < 2; k++)
        ck_assert_double_eq_tol(curves[k][50], exp(-times[k][50] * compute_hazard(point, 0)), 0.12);
    rtree_kernel_free(kernel);
    rtree_tree_free(tree);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_tree_and_kernel_predict_curves_at_same_times);
    tcase_add_test(tests, test_survival_curves_match_true_hazard);
    tcase_add_loop_test(tests, test_default_times_are_at_most_100_event_times, 0, 2);
    tcase_add_loop_test(tests, test_causal_survival_recovers_effect_under_dependent_censoring, 0,
                        4);
    tcase_add_loop_test(tests, test_mean_pseudo_outcome_equals_kaplan_meier_with_ties, 0, 2);
    tcase_add_test(tests, test_pseudo_outcome_equals_restricted_time_without_censoring);
    tcase_add_test(tests, test_pseudo_outcomes_scale_with_time_and_ignore_thread_count);
    tcase_add_test(tests, test_invalid_horizon_sets_error_message);
}
