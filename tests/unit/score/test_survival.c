/* The survival score against its definitions, on weighted times with many ties. */
#include "score/survival.h"
#include "support/support.h"

static constexpr int ROW_COUNT = 80;
static constexpr int TIME_COUNT = 5;
static const double times[TIME_COUNT] = {6.5, 0, 3, 100, 1};
static const char *const curves[] = {"kaplan_meier", "nelson_aalen", "cumulative_hazard",
                                     "restricted_mean"};

typedef struct cohort {
    double *time, *event, *weight;
    rtree_data *data;
} cohort;

/* Times are 0 to 9. For an odd `seed`, every row with time 9 is an event. */
static cohort make_cohort(uint64_t seed)
{
    rt_random random = rt_random_create_stream(seed, "cohort", 0);
    cohort subjects = {doubles(ROW_COUNT), doubles(ROW_COUNT), uniforms(&random, ROW_COUNT),
                       nullptr};
    for (int i = 0; i < ROW_COUNT; i++) {
        subjects.time[i] = rt_random_below(&random, 10);
        subjects.event[i] = rt_random_uniform(&random) < 0.6 || (seed % 2 && subjects.time[i] == 9);
    }
    subjects.data = create_data(subjects.time, ROW_COUNT, 1, subjects.time);
    set_role(subjects.data, "event", subjects.event, ROW_COUNT, 1);
    set_role(subjects.data, "weight", subjects.weight, ROW_COUNT, 1);
    return subjects;
}

static rtree_status make_score(const cohort *subjects, const rtree_options *options,
                               rt_arena *arena, rt_score *score)
{
    rt_sample sample;
    OK(rt_sample_create(subjects->data, nullptr, arena, &sample, &err));
    return rt_score_create(subjects->data, &sample, options, arena, score, &err);
}

static double compute_reference_curve(const cohort *subjects, int curve, double end_time)
{
    double survival = 1, hazard = 0, area = 0;
    for (int t = 0; t <= end_time; t++) {
        double at_risk = 0, event_weight = 0;
        for (int i = 0; i < ROW_COUNT; i++) {
            at_risk += subjects->weight[i] * (subjects->time[i] >= t);
            event_weight += subjects->weight[i] * (subjects->time[i] == t) * subjects->event[i];
        }
        hazard += event_weight > 0 ? event_weight / at_risk : 0;
        survival *= event_weight > 0 ? 1 - event_weight / at_risk : 1;
        area += survival * fmin(1, end_time - t);
    }
    const double values[] = {survival, exp(-hazard), hazard, area};
    return values[curve];
}

START_TEST(test_curves_match_reference_and_influences_match_derivatives)
{
    int curve = _i % 4;
    cohort subjects = make_cohort((uint64_t)_i / 4);
    rt_arena arena = {};
    rt_score score;
    OK(make_score(&subjects,
                  parse_options("score=survival times=6.5,0,3,100,1 curve=%s", curves[curve]),
                  &arena, &score));
    double alpha[ROW_COUNT], total = 0, theta[TIME_COUNT],
                             *influence = doubles((int64_t)ROW_COUNT * TIME_COUNT);
    for (int i = 0; i < ROW_COUNT; i++)
        total += subjects.weight[i];
    for (int i = 0; i < ROW_COUNT; i++)
        alpha[i] = subjects.weight[score.sorted_rows[i]] / total;
    rt_neighbours neighbours = {
        .row_count = ROW_COUNT, .row_indices = score.sorted_rows, .alpha = alpha};
    ck_assert_int_eq(rt_score_solve(&score, &neighbours, theta, influence,
                                    doubles(rt_score_get_scratch_size(&score, ROW_COUNT, 0))),
                     0);
    for (int k = 0; k < TIME_COUNT; k++) {
        ck_assert_double_eq_tol(theta[k], compute_reference_curve(&subjects, curve, times[k]),
                                1e-12);
        for (int i = 0; i < ROW_COUNT; i++) {
            double *weight = &subjects.weight[score.sorted_rows[i]], original_weight = *weight,
                   step = 1e-5;
            *weight = original_weight + step;
            double upper_value = compute_reference_curve(&subjects, curve, times[k]);
            *weight = original_weight - step;
            double slope =
                (upper_value - compute_reference_curve(&subjects, curve, times[k])) / (2 * step);
            *weight = original_weight;
            ck_assert_double_eq_tol(influence[i * TIME_COUNT + k], slope * total, 1e-6);
        }
    }
    rt_arena_free(&arena);
}
END_TEST

START_TEST(test_child_gradients_sum_to_observed_minus_expected_events)
{
    cohort subjects = make_cohort((uint64_t)_i);
    rt_arena arena = {};
    rt_score score;
    OK(make_score(&subjects, parse_options("score=survival"), &arena, &score));
    uint8_t arm[ROW_COUNT];
    rt_gradients gradients = {.gradient = doubles(ROW_COUNT),
                              .stride = ROW_COUNT,
                              .hessian = doubles(ROW_COUNT),
                              .arm = arm,
                              .min_arm_rows = {1}};
    ck_assert(
        score.type->compute_gradients(&score, score.sorted_rows, ROW_COUNT, &gradients,
                                      doubles(rt_score_get_scratch_size(&score, ROW_COUNT, 0))));
    double observed = 0, expected = 0, gradient_sum = 0, hessian_sum = 0;
    for (int t = 0; t < 10; t++) {
        double at_risk = 0, in_child = 0, event_weight = 0;
        for (int i = 0; i < ROW_COUNT; i++) {
            double weight = score.weight[i], is_event = (subjects.time[i] == t) * subjects.event[i];
            at_risk += weight * (subjects.time[i] >= t);
            in_child += weight * (subjects.time[i] >= t) * (i % 3 == 0);
            event_weight += weight * is_event;
            observed += weight * is_event * (i % 3 == 0);
        }
        expected += event_weight * in_child / at_risk;
    }
    for (int i = 0; i < ROW_COUNT; i++) {
        int32_t row = score.sorted_rows[i];
        gradient_sum += score.weight[row] * gradients.gradient[i] * (row % 3 == 0);
        hessian_sum += score.weight[row] * gradients.hessian[i] * (row % 3 == 0);
        ck_assert_int_eq(arm[i] == 0, subjects.event[row] == 1);
    }
    ck_assert_double_eq_tol(gradient_sum, observed - expected, 1e-12);
    ck_assert_double_eq_tol(hessian_sum, expected, 1e-12);
    rt_arena_free(&arena);
}
END_TEST

/* Inverse-censoring weights give the uncensored rows exactly their Kaplan-Meier probabilities. */
START_TEST(test_mean_loss_of_constant_equals_kaplan_meier_brier_score)
{
    cohort subjects = make_cohort((uint64_t)_i);
    rt_arena arena = {};
    rt_score score;
    OK(make_score(&subjects, parse_options("score=survival times=5"), &arena, &score));
    double prediction = 0.3, mean = 0, survival = compute_reference_curve(&subjects, 0, 5);
    for (int i = 0; i < ROW_COUNT; i++)
        mean +=
            score.weight[i] * score.type->compute_loss(&score, i, &prediction, nullptr) / ROW_COUNT;
    ck_assert_double_eq_tol(mean, survival * 0.49 + (1 - survival) * 0.09, 1e-12);
    rt_arena_free(&arena);
}
END_TEST

START_TEST(test_invalid_times_and_events_set_error_message)
{
    cohort subjects = make_cohort(0);
    rt_arena arena = {};
    rt_score score;
    rtree_options *options = parse_options("score=survival");
    set_role(subjects.data, "event", doubles(ROW_COUNT), ROW_COUNT, 1);
    FAILS(make_score(&subjects, options, &arena, &score), RTREE_INVALID_DATA, "all are censored");
    subjects.time[4] = -1;
    set_role(subjects.data, "outcome", subjects.time, ROW_COUNT, 1);
    FAILS(make_score(&subjects, options, &arena, &score), RTREE_INVALID_DATA,
          "row 4 is a negative");
    OK(rtree_data_set(subjects.data, "event", nullptr, &err));
    FAILS(make_score(&subjects, options, &arena, &score), RTREE_INVALID_DATA, "\"event\"");
    rt_arena_free(&arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_curves_match_reference_and_influences_match_derivatives, 0, 8);
    tcase_add_loop_test(tests, test_child_gradients_sum_to_observed_minus_expected_events, 0, 4);
    tcase_add_loop_test(tests, test_mean_loss_of_constant_equals_kaplan_meier_brier_score, 0, 4);
    tcase_add_test(tests, test_invalid_times_and_events_set_error_message);
}
