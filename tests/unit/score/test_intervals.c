/* Confidence intervals: their formula, their domains and their coverage of the true value. */
#include <stdio.h>

#include "evaluation.h"
#include "math/distributions.h"

static constexpr int ROW_COUNT = 600;
static constexpr int QUERY_COUNT = 21;

typedef enum outcome_kind : uint8_t {
    BINARY,
    CLASS,
    COUNT,
    ZERO_INFLATED,
    TIME,
    NORMAL
} outcome_kind;

/* Draws an outcome whose mean, hazard or probability of class 1 is `rate`. */
static double draw_outcome(outcome_kind kind, double rate, rt_random *random)
{
    double uniform = rt_random_uniform(random), exponential = -log(1 - rt_random_uniform(random));
    if (kind == COUNT) {
        int count = 0;
        for (; exponential < rate; count++)
            exponential -= log(1 - rt_random_uniform(random));
        return count;
    }
    return kind == TIME            ? exponential / fmax(rate, 1e-3)
           : kind == NORMAL        ? rate + 0.3 * normal(random)
           : kind == ZERO_INFLATED ? (uniform < rate) * exponential
           : uniform < rate        ? 1
                                   : 2 * (kind == CLASS && exponential > 1);
}

/* The feature of this design takes 8 values. */
static double get_step(double x)
{
    return x < 0.5 ? 0.1 : 0.6;
}

static rtree_data *generate_data(outcome_kind kind, double (*get_rate)(double), int seed)
{
    rt_random random = rt_random_create_stream(seed, "intervals", 0);
    double *x = uniforms(&random, ROW_COUNT), *y = doubles(ROW_COUNT), *event = doubles(ROW_COUNT);
    for (int i = 0; i < ROW_COUNT; i++) {
        x[i] = get_rate == get_step ? (floor(8 * x[i]) + 0.5) / 8 : x[i];
        y[i] = draw_outcome(kind, get_rate(x[i]), &random);
        double censoring_time = kind == TIME ? 12 * rt_random_uniform(&random) : INFINITY;
        event[i] = y[i] <= censoring_time;
        y[i] = fmin(y[i], censoring_time);
    }
    rtree_data *data = create_data(x, ROW_COUNT, 1, y);
    if (kind == TIME)
        set_role(data, "event", event, ROW_COUNT, 1);
    return data;
}

static rtree_matrix create_grid(void)
{
    double *x = doubles(QUERY_COUNT);
    for (int q = 0; q < QUERY_COUNT; q++)
        x[q] = (q + 0.5) / QUERY_COUNT;
    return wrap_matrix(x, QUERY_COUNT, 1);
}

/* Exactly 0 below x = 0.4, and exactly 1 above x = 0.6. */
static double get_ramp(double x)
{
    return fmin(1, fmax(0, 5 * x - 2));
}

static const struct domain_case {
    const char *options;
    outcome_kind outcome;
    double max;
    int direction; /* of the outputs: -1 if decreasing, 1 if increasing */
} DOMAIN_CASES[] = {
    {"score=mean", BINARY, 1, 0},
    {"score=mean", ZERO_INFLATED, INFINITY, 0},
    {"score=bernoulli", BINARY, 1, 0},
    {"score=probability", CLASS, 1, 0},
    {"score=poisson", COUNT, INFINITY, 0},
    {"score=exponential", ZERO_INFLATED, INFINITY, 0},
    {"score=quantile cdf_at=-3,-2,0,0.1,3,9", NORMAL, 1, 1},
    {"score=survival times=0,0.01,1,1.1,5,11,20", TIME, 1, -1},
    {"score=survival times=0,0.01,1,1.1,5,11,20 curve=cumulative_hazard", TIME, INFINITY, 1},
    {"score=survival times=0.01,1,1.1,5 curve=restricted_mean", TIME, 5, 1},
};
static constexpr int DOMAIN_CASE_COUNT = sizeof DOMAIN_CASES / sizeof *DOMAIN_CASES;

static void check_domain(const struct domain_case *test_case, evaluation result)
{
    const double *arrays[] = {result.estimates, result.lower, result.upper};
    double sum = 0;
    for (int64_t i = 0; i < QUERY_COUNT * result.output_count; i++) {
        ck_assert_double_ge(result.lower[i], 0);
        ck_assert_double_le(result.lower[i], result.estimates[i]);
        ck_assert_double_le(result.estimates[i], result.upper[i] * (1 + 1e-14));
        ck_assert_double_le(result.upper[i], test_case->max);
        ck_assert_double_gt(result.upper[i] - result.lower[i], 1e-9);
        for (int a = 0; a < 3 && i % result.output_count > 0; a++)
            ck_assert_double_ge(test_case->direction * (arrays[a][i] - arrays[a][i - 1]), 0);
        sum += result.estimates[i];
        if (test_case->outcome == CLASS && (i + 1) % result.output_count == 0)
            ck_assert_double_eq_tol(sum, (double)(i + 1) / (double)result.output_count, 1e-12);
    }
}

START_TEST(test_intervals_stay_in_domain_and_have_positive_width)
{
    const struct domain_case *test_case = &DOMAIN_CASES[_i / HANDLE_COUNT];
    handle_kind kind = _i % HANDLE_COUNT;
    model fitted =
        fit_model(kind, generate_data(test_case->outcome, get_ramp, 1), test_case->options);
    evaluation result = evaluate_model(fitted, create_grid(), "bias_correction=1");
    check_domain(test_case, result);
    if (kind == KERNEL)
        check_domain(test_case, evaluate_model(fitted, create_grid(), "bias_correction=0"));
    evaluation loaded = evaluate_model(reload_model(fitted), create_grid(), "bias_correction=1");
    ck_assert_mem_eq(loaded.upper, result.upper,
                     sizeof(double) * QUERY_COUNT * result.output_count);
}
END_TEST

START_TEST(test_local_linear_and_boosted_means_stay_in_domain)
{
    model fitted = fit_model(FOREST, generate_data(BINARY, get_ramp, 1),
                             _i ? "stages=4 trees=32" : "linear_columns=0 min_leaf=40");
    check_domain(&DOMAIN_CASES[0], evaluate_model(fitted, create_grid(), ""));
}
END_TEST

/* One leaf of 40 rows, of which `_i` are events. */
START_TEST(test_leaf_interval_matches_logit_formula)
{
    constexpr int LEAF_ROWS = 40;
    double *y = doubles(LEAF_ROWS), lower = 0, upper = 0, query = 0;
    for (int i = 0; i < 10 * _i; i++)
        y[i] = 1;
    model fitted = fit_model(TREE, create_data(doubles(LEAF_ROWS), LEAF_ROWS, 1, y),
                             "score=bernoulli honesty=0");
    double p = _i / 4.0, margin = rt_t_quantile(0.95, 39) / sqrt(39 * p * (1 - p));
    double pure_width = 1 - pow(0.1, 1.0 / LEAF_ROWS), logit = log(p / (1 - p));
    OK(rtree_tree_leaf_intervals(fitted.tree, 0.9, &lower, &upper, 1, &err));
    ck_assert_double_eq_tol(lower,
                            _i == 0   ? 0
                            : _i == 4 ? 1 - pure_width
                                      : 1 / (1 + exp(margin - logit)),
                            1e-10);
    ck_assert_double_eq_tol(upper,
                            _i == 4   ? 1
                            : _i == 0 ? pure_width
                                      : 1 / (1 + exp(-margin - logit)),
                            1e-10);
    evaluation result = evaluate_model(fitted, wrap_matrix(&query, 1, 1), "confidence=0.9");
    ck_assert(result.lower[0] == lower && result.upper[0] == upper);
}
END_TEST

START_TEST(test_unbounded_forest_interval_uses_t_of_group_count)
{
    model fitted = fit_model(FOREST, generate_data(NORMAL, get_ramp, 1), "trees=92");
    rtree_matrix x = create_grid();
    double estimates[QUERY_COUNT], std_errors[QUERY_COUNT], t = rt_t_quantile(0.975, 9);
    OK(rtree_forest_predict(fitted.forest, &x, nullptr, estimates, std_errors, QUERY_COUNT, &err));
    evaluation result = evaluate_model(fitted, x, "");
    for (int q = 0; q < QUERY_COUNT; q++) {
        ck_assert_double_eq_tol(result.lower[q], estimates[q] - t * std_errors[q], 1e-12);
        ck_assert_double_eq_tol(result.upper[q], estimates[q] + t * std_errors[q], 1e-12);
    }
    FAILS(rtree_forest_predict_interval(fitted.forest, &x, nullptr, estimates, nullptr, QUERY_COUNT,
                                        &err),
          RTREE_INVALID_ARGUMENT, "upper");
    FAILS(rtree_forest_predict_interval(fitted.forest, &x, nullptr, estimates, estimates,
                                        QUERY_COUNT, &err),
          RTREE_INVALID_ARGUMENT, "different arrays");
}
END_TEST

static double get_wave(double x)
{
    return 0.35 + 0.3 * sin(6 * x);
}

/* The truth is the rate, or the survival probability at time 2, in the last output. */
static const struct domain_case COVERAGE_CASES[] = {
    {"score=mean", NORMAL, INFINITY, 0},        {"score=mean", BINARY, 1, 0},
    {"score=mean", ZERO_INFLATED, INFINITY, 0}, {"score=probability", BINARY, 1, 0},
    {"score=bernoulli", BINARY, 1, 0},          {"score=poisson", COUNT, INFINITY, 0},
    {"score=survival times=2", TIME, 1, -1},
};
static constexpr int COVERAGE_CASE_COUNT = sizeof COVERAGE_CASES / sizeof *COVERAGE_CASES;

/* Trees and random forests do not correct their smoothing bias, so their truth is a step. */
START_TEST(test_intervals_cover_true_value)
{
    static const int REPLICATION_COUNTS[] = {120, 300, 60};
    static const char *const SIZES[] = {"trees=100", "prune=none max_leaves=2", ""};
    static const double STEP_QUERIES[] = {0.0625, 0.1875, 0.8125, 0.9375};
    const struct domain_case *test_case = &COVERAGE_CASES[_i / HANDLE_COUNT];
    handle_kind kind = _i % HANDLE_COUNT;
    double (*get_rate)(double) = kind == KERNEL ? get_wave : get_step;
    rtree_matrix x = kind == KERNEL ? create_grid() : wrap_matrix(STEP_QUERIES, 4, 1);
    char options[128];
    (void)snprintf(options, sizeof options, "%s %s", test_case->options, SIZES[kind]);
    double coverage = 0;
    for (int seed = 0; seed < REPLICATION_COUNTS[kind]; seed++) {
        rtree_data *data = generate_data(test_case->outcome, get_rate, seed);
        evaluation result = evaluate_model(fit_model(kind, data, options), x, "");
        for (int64_t q = 0; q < x.rows; q++) {
            double rate = get_rate(((const double *)x.values)[q]);
            double truth = test_case->outcome == TIME ? exp(-2 * rate) : rate;
            int64_t i = (q + 1) * result.output_count - 1;
            coverage += result.lower[i] <= truth && truth <= result.upper[i];
        }
    }
    coverage /= (double)(REPLICATION_COUNTS[kind] * x.rows);
    /* The zero-inflated step has as few as 7 positive, skewed amounts; see docs/scores.md. */
    double min_coverage = test_case->outcome == ZERO_INFLATED ? 0.90 : 0.92;
    ck_assert_msg(coverage >= min_coverage && coverage <= 0.98, "%s: coverage is %g", options,
                  coverage);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_intervals_stay_in_domain_and_have_positive_width, 0,
                        DOMAIN_CASE_COUNT * HANDLE_COUNT);
    tcase_add_loop_test(tests, test_local_linear_and_boosted_means_stay_in_domain, 0, 2);
    tcase_add_loop_test(tests, test_leaf_interval_matches_logit_formula, 0, 5);
    tcase_add_test(tests, test_unbounded_forest_interval_uses_t_of_group_count);
    tcase_add_loop_test(tests, test_intervals_cover_true_value, 0,
                        COVERAGE_CASE_COUNT * HANDLE_COUNT);
}
