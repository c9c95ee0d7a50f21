/* The default quantile and survival forests, against known distributions. */
#include "math/distributions.h"
#include "support/support.h"

static constexpr int64_t ROW_COUNT = 1500;
static constexpr int64_t FEATURE_COUNT = 4;
static constexpr int64_t QUERY_COUNT = 200;
static constexpr int64_t OUTPUT_COUNT = 3;
static constexpr int64_t CELL_COUNT = QUERY_COUNT * OUTPUT_COUNT;
static const double LEVELS[OUTPUT_COUNT] = {0.1, 0.5, 0.9}, TIMES[OUTPUT_COUNT] = {0.3, 0.7, 1.2};

typedef struct design {
    double (*invert)(const double *x, double level); /* the outcome's quantile function */
    double follow_up; /* censoring times are uniform up to this; 0 for the quantile score */
} design;

static double compute_signal(const double *x)
{
    return sin(5 * x[0]) + 2 * x[1] - 1;
}

static double invert_normal(const double *x, double level)
{
    return compute_signal(x) + exp(x[2] - 0.5) * rt_normal_quantile(level);
}

static double invert_student(const double *x, double level)
{
    return compute_signal(x) + (2 * level - 1) / sqrt(2 * level * (1 - level));
}

static double invert_zero_mass(const double *x, double level)
{
    return fmax(3 * x[0] - 1.5 + rt_normal_quantile(level), 0);
}

static double invert_geometric(const double *x, double level)
{
    return floor(-log1p(-level) * (0.3 + 4 * x[0]));
}

static double invert_proportional(const double *x, double level)
{
    return -log1p(-level) / exp(compute_signal(x));
}

static double invert_rare(const double *x, double level)
{
    return 14 * invert_proportional(x, level);
}

static double invert_crossing(const double *x, double level)
{
    return pow(-log1p(-level), 1 / (0.6 + 1.6 * x[0]));
}

/* An accelerated failure time, whose hazard ratios fade. */
static double invert_log_logistic(const double *x, double level)
{
    return exp(compute_signal(x) - 0.5) * sqrt(level / (1 - level));
}

static const design DESIGNS[] = {
    {invert_normal, 0},       {invert_student, 0},  {invert_proportional, 4}, {invert_rare, 2},
    {invert_log_logistic, 4}, {invert_crossing, 4}, {invert_geometric, 0}};

typedef struct study {
    rtree_data *data;
    rtree_matrix query;
    double *query_x, *truth;
    const char *options;
} study;

static double compute_truth(design source, const double *x, int64_t output)
{
    if (source.follow_up == 0)
        return source.invert(x, LEVELS[output]);
    double level = 0.5;
    for (int exponent = 2; exponent < 32; exponent++)
        level += ldexp(source.invert(x, level) <= TIMES[output] ? 1 : -1, -exponent);
    return 1 - level;
}

static study create_study(design source, uint64_t seed)
{
    rt_random random = rt_random_create_stream(seed, "distributions", 0);
    double *x = uniforms(&random, ROW_COUNT * FEATURE_COUNT), *y = doubles(ROW_COUNT);
    double *event = doubles(ROW_COUNT);
    for (int64_t row = 0; row < ROW_COUNT; row++) {
        double end =
            source.follow_up > 0 ? source.follow_up * rt_random_uniform(&random) : INFINITY;
        y[row] = fmin(source.invert(x + row * FEATURE_COUNT, rt_random_uniform(&random)), end);
        event[row] = y[row] < end;
    }
    study result = {.data = create_data(x, ROW_COUNT, FEATURE_COUNT, y),
                    .query_x = uniforms(&random, QUERY_COUNT * FEATURE_COUNT),
                    .truth = doubles(CELL_COUNT),
                    .options = source.follow_up > 0 ? "score=survival times=0.3,0.7,1.2"
                                                    : "score=quantile"};
    result.query = wrap_matrix(result.query_x, QUERY_COUNT, FEATURE_COUNT);
    if (source.follow_up > 0)
        set_role(result.data, "event", event, ROW_COUNT, 1);
    for (int64_t i = 0; i < CELL_COUNT; i++)
        result.truth[i] = compute_truth(source, result.query_x + i / OUTPUT_COUNT * FEATURE_COUNT,
                                        i % OUTPUT_COUNT);
    return result;
}

static void free_forest(void *forest)
{
    rtree_forest_free(forest);
}

static rtree_forest *fit_study(const study *source, const char *options)
{
    rtree_forest *forest = nullptr;
    OK(rtree_forest_fit(source->data, parse_options("%s threads=1 %s", source->options, options),
                        &forest, &err));
    defer_free(forest, free_forest);
    return forest;
}

static double *predict_query(const rtree_forest *forest, const study *source, const char *options)
{
    double *estimates = doubles(CELL_COUNT);
    OK(rtree_forest_predict(forest, &source->query, parse_options("%s", options), estimates,
                            nullptr, CELL_COUNT, &err));
    return estimates;
}

static double compute_risk(const double *estimates, const double *truth)
{
    double sum = 0;
    for (int64_t i = 0; i < CELL_COUNT; i++)
        sum += (estimates[i] - truth[i]) * (estimates[i] - truth[i]);
    return sum / CELL_COUNT;
}

START_TEST(test_default_covers_truth_and_halves_random_forest_risk)
{
    constexpr int study_count = 3;
    double risk = 0, forest_risk = 0, coverage = 0, mean_squared_width = 0;
    for (int seed = 0; seed < study_count; seed++) {
        study source = create_study(DESIGNS[_i], (uint64_t)seed);
        rtree_forest *forest = fit_study(&source, "");
        risk += compute_risk(predict_query(forest, &source, ""), source.truth);
        forest_risk += compute_risk(
            predict_query(fit_study(&source, "stages=1 trees=100"), &source, ""), source.truth);
        double *lower = doubles(CELL_COUNT), *upper = doubles(CELL_COUNT);
        OK(rtree_forest_predict_interval(forest, &source.query, nullptr, lower, upper, CELL_COUNT,
                                         &err));
        for (int64_t i = 0; i < CELL_COUNT; i++)
            coverage += lower[i] <= source.truth[i] && source.truth[i] <= upper[i];
        mean_squared_width += compute_risk(lower, upper);
    }
    ck_assert_double_lt(risk, forest_risk / 2);
    ck_assert_double_gt(coverage / (study_count * CELL_COUNT), 0.85);
    /* Exact intervals are 3.92 root mean squared errors wide. */
    ck_assert_double_gt(sqrt(mean_squared_width / risk), 3);
    ck_assert_double_lt(sqrt(mean_squared_width / risk), 7);
}
END_TEST

START_TEST(test_prediction_interval_covers_new_outcomes)
{
    study source = create_study(DESIGNS[_i], 3);
    const double *bounds =
        predict_query(fit_study(&source, ""), &source, "prediction_interval=0.9");
    double coverage = 0;
    for (int64_t row = 0; row < QUERY_COUNT; row++)
        for (int step = 0; step < 500; step++) {
            double y = DESIGNS[_i].invert(source.query_x + row * FEATURE_COUNT, (step + 0.5) / 500);
            coverage += bounds[2 * row] <= y && y <= bounds[2 * row + 1];
        }
    ck_assert_double_eq_tol(coverage / (500 * QUERY_COUNT), 0.9, 0.02);
}
END_TEST

START_TEST(test_cdf_inverts_quantiles)
{
    study source = create_study(DESIGNS[0], 4);
    rtree_forest *forest = fit_study(&source, "");
    const double *quantiles = predict_query(forest, &source, "");
    for (const double *row = quantiles; row < quantiles + 5 * OUTPUT_COUNT; row += OUTPUT_COUNT) {
        rtree_matrix x = wrap_matrix(
            source.query_x + (row - quantiles) / OUTPUT_COUNT * FEATURE_COUNT, 1, FEATURE_COUNT);
        double levels[OUTPUT_COUNT];
        OK(rtree_forest_predict(forest, &x,
                                parse_options("cdf_at=%.17g,%.17g,%.17g", row[0], row[1], row[2]),
                                levels, nullptr, OUTPUT_COUNT, &err));
        for (int64_t k = 0; k < OUTPUT_COUNT; k++)
            ck_assert_double_eq_tol(levels[k], LEVELS[k], 1e-9);
    }
}
END_TEST

START_TEST(test_quantiles_of_counts_are_ordered_counts)
{
    study source = create_study((design){invert_geometric, 0}, 5);
    const double *quantiles = predict_query(fit_study(&source, ""), &source, "");
    double exact_count = 0;
    for (int64_t i = 0; i < CELL_COUNT; i++) {
        ck_assert_double_eq(quantiles[i], floor(quantiles[i]));
        ck_assert_double_ge(quantiles[i], i % OUTPUT_COUNT ? quantiles[i - 1] : 0);
        exact_count += quantiles[i] == source.truth[i];
    }
    ck_assert_double_gt(exact_count / CELL_COUNT, 0.7);
}
END_TEST

START_TEST(test_quantiles_inside_mass_at_zero_are_zero)
{
    study source = create_study((design){invert_zero_mass, 0}, 6);
    rtree_forest *forest = fit_study(&source, "");
    const double *quantiles = predict_query(forest, &source, "");
    const double *masses = predict_query(forest, &source, "cdf_at=-0.001,0,100");
    double error = 0;
    for (int64_t i = 0; i < CELL_COUNT; i++) {
        double mass = rt_normal_cdf(1.5 - 3 * source.query_x[i / OUTPUT_COUNT * FEATURE_COUNT]);
        if (LEVELS[i % OUTPUT_COUNT] < mass - 0.2)
            ck_assert_double_eq(quantiles[i], 0);
        if (LEVELS[i % OUTPUT_COUNT] > mass + 0.2)
            ck_assert_double_gt(quantiles[i], 0);
        if (i % OUTPUT_COUNT == 1)
            error += fabs(masses[i] - mass) / QUERY_COUNT;
        else
            ck_assert_double_eq(masses[i], i % OUTPUT_COUNT == 2);
    }
    ck_assert_double_lt(error, 0.05);
}
END_TEST

START_TEST(test_survival_curves_of_one_fit_agree)
{
    study source = create_study((design){invert_crossing, 4}, 7);
    rtree_forest *forest = fit_study(&source, "");
    const double *survival = predict_query(forest, &source, "");
    const double *hazards = predict_query(forest, &source, "curve=cumulative_hazard");
    const double *areas =
        predict_query(forest, &source, "curve=restricted_mean times=0,0.7,0.7000001");
    for (int64_t i = 0; i < CELL_COUNT; i += OUTPUT_COUNT) {
        ck_assert(1 > survival[i] && survival[i] > survival[i + 1] &&
                  survival[i + 1] > survival[i + 2] && survival[i + 2] > 0);
        ck_assert_double_eq_tol(exp(-hazards[i + 1]), survival[i + 1], 1e-12);
        ck_assert_double_eq(areas[i], 0);
        ck_assert_double_eq_tol((areas[i + 2] - areas[i + 1]) / 1e-7, survival[i + 1], 1e-5);
    }
}
END_TEST

/* With a constant feature the model is the Kaplan-Meier curve, also for tied times. */
START_TEST(test_survival_without_signal_matches_kaplan_meier)
{
    double *x = doubles(ROW_COUNT), *time = doubles(ROW_COUNT), *event = doubles(ROW_COUNT);
    for (int64_t row = 0; row < ROW_COUNT; row++) {
        time[row] = (double)(1 + row % 3);
        event[row] = row % 5 < 2;
    }
    study source = {.data = create_data(x, ROW_COUNT, 1, time),
                    .query = wrap_matrix(x, 1, 1),
                    .options = "score=survival duplicates=independent times=0.5,2.5,9"};
    set_role(source.data, "event", event, ROW_COUNT, 1);
    const double *survival = predict_query(fit_study(&source, ""), &source, "");
    double expected = (1 - 0.4 / 3) * (1 - 0.4 / 2);
    ck_assert_double_eq(survival[0], 1);
    ck_assert_double_eq_tol(survival[1], expected, 0.005);
    ck_assert_double_eq_tol(survival[2], expected * (1 - 0.4), 0.005);
}
END_TEST

START_TEST(test_shap_values_add_up_to_estimates)
{
    constexpr int64_t stride = FEATURE_COUNT + 1;
    study source = create_study(DESIGNS[5 + _i], 8);
    rtree_forest *forest = fit_study(&source, "trees=16");
    const double *estimates = predict_query(forest, &source, "");
    double *values = doubles(CELL_COUNT * stride), magnitudes[FEATURE_COUNT] = {};
    OK(rtree_forest_shap(forest, source.data, &source.query, nullptr, values, CELL_COUNT * stride,
                         &err));
    for (int64_t i = 0; i < CELL_COUNT; i++) {
        double sum = values[i * stride + FEATURE_COUNT];
        for (int64_t j = 0; j < FEATURE_COUNT; j++) {
            sum += values[i * stride + j];
            magnitudes[j] += fabs(values[i * stride + j]);
        }
        ck_assert_double_eq_tol(sum, estimates[i], 1e-9);
    }
    ck_assert_double_gt(magnitudes[0], 3 * magnitudes[3]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_default_covers_truth_and_halves_random_forest_risk, 0, 6);
    tcase_add_loop_test(tests, test_prediction_interval_covers_new_outcomes, 0, 2);
    tcase_add_test(tests, test_cdf_inverts_quantiles);
    tcase_add_test(tests, test_quantiles_of_counts_are_ordered_counts);
    tcase_add_test(tests, test_quantiles_inside_mass_at_zero_are_zero);
    tcase_add_test(tests, test_survival_curves_of_one_fit_agree);
    tcase_add_test(tests, test_survival_without_signal_matches_kaplan_meier);
    tcase_add_loop_test(tests, test_shap_values_add_up_to_estimates, 0, 2);
}
