/* The losses on test data against their textbook formulas, and the defaults that depend on the
 * noise level. */
#include <float.h>

#include "evaluation.h"
#include "math/distributions.h"

static constexpr int ROW_COUNT = 300;

typedef struct dataset {
    double *x, *y, *w, *z, *event, *exposure, *weight;
    rtree_data *data;
} dataset;

/* The nuisance estimates are the constants 1 for the outcome and 0.5 for the others. */
static dataset generate_dataset(const char *options, int seed)
{
    rt_random random = rt_random_create_stream(seed, "losses", 0);
    dataset set = {.x = uniforms(&random, ROW_COUNT)};
    double **columns[] = {&set.y, &set.w, &set.z, &set.event, &set.exposure, &set.weight};
    for (size_t j = 0; j < sizeof columns / sizeof *columns; j++)
        *columns[j] = uniforms(&random, ROW_COUNT);
    double *ones = doubles(ROW_COUNT), *halves = doubles(ROW_COUNT);
    bool is_binary = strstr(options, "bernoulli"), is_code = strstr(options, "probability");
    for (int i = 0; i < ROW_COUNT; i++) {
        set.w[i] = set.w[i] + 2 * set.z[i] > 1.5;
        set.y[i] = (0.1 + set.y[i]) * (1 + set.x[i] + set.w[i] / 2);
        set.y[i] = is_binary ? set.y[i] > 1 : is_code ? floor(set.y[i]) : set.y[i];
        set.event[i] = set.event[i] < 0.7;
        set.exposure[i] += 0.5;
        set.weight[i] = i % 10 ? set.weight[i] + 0.5 : 0;
        ones[i] = 1, halves[i] = 0.5;
    }
    set.data = create_data(set.x, ROW_COUNT, 1, set.y);
    set_role(set.data, "weight", set.weight, ROW_COUNT, 1);
    if (strstr(options, "poisson"))
        set_role(set.data, "exposure", set.exposure, ROW_COUNT, 1);
    if (strstr(options, "survival"))
        set_role(set.data, "event", set.event, ROW_COUNT, 1);
    if (strstr(options, "causal") || strstr(options, "multi_arm") || strstr(options, "instrum")) {
        set_role(set.data, "treatment", set.w, ROW_COUNT, 1);
        set_role(set.data, "outcome_fit", ones, ROW_COUNT, 1);
        set_role(set.data, "treatment_fit", halves, ROW_COUNT, 1);
    }
    if (strstr(options, "instrum")) {
        set_role(set.data, "instrument", set.z, ROW_COUNT, 1);
        set_role(set.data, "instrument_fit", halves, ROW_COUNT, 1);
    }
    return set;
}

/* The Kaplan-Meier estimate of P(C >= time), for distinct times. */
static double compute_uncensored_probability(const dataset *set, double time)
{
    double probability = 1;
    for (int i = 0; i < ROW_COUNT; i++) {
        if (set->event[i] == 1 || set->y[i] >= time || set->weight[i] == 0)
            continue;
        double at_risk = 0;
        for (int j = 0; j < ROW_COUNT; j++)
            at_risk += set->weight[j] * (set->y[j] >= set->y[i]);
        probability *= 1 - set->weight[i] / at_risk;
    }
    return probability;
}

static double compute_brier_score(const dataset *set, int i, double time, double survival)
{
    return set->y[i] > time ? pow(1 - survival, 2) / compute_uncensored_probability(set, time)
                            : set->event[i] * pow(survival, 2) /
                                  fmax(compute_uncensored_probability(set, set->y[i]), DBL_MIN);
}

static double compute_instrumental_loss(const dataset *set, int i, double effect)
{
    double total = 0, y = 0, w = 0, z = 0, zw = 0, zz = 0;
    for (int j = 0; j < ROW_COUNT; j++) {
        double weight = set->weight[j];
        total += weight, y += weight * set->y[j], w += weight * set->w[j], z += weight * set->z[j];
        zw += weight * set->z[j] * set->w[j], zz += weight * set->z[j] * set->z[j];
    }
    double fitted_w = (zw - z * w / total) / (zz - z * z / total) * (set->z[i] - z / total);
    y = set->y[i] - y / total, w = set->w[i] - w / total;
    return y * y + fitted_w * effect * (w * effect - 2 * y);
}

static const char *const LOSS_OPTIONS[] = {
    "score=mean",
    "score=probability",
    "score=bernoulli",
    "score=quantile quantiles=0.2,0.7",
    "score=quantile cdf_at=1",
    "score=expectile expectiles=0.8",
    "score=huber huber_threshold=0.3",
    "score=gaussian",
    "score=poisson",
    "score=exponential",
    "score=gamma",
    "score=survival times=1.5,0.5,0.75",
    "score=causal",
    "score=multi_arm",
    "score=instrumental",
};
static constexpr int LOSS_COUNT = sizeof LOSS_OPTIONS / sizeof *LOSS_OPTIONS;

/* `index` is that of LOSS_OPTIONS. */
static double compute_reference_loss(int index, const dataset *set, int i, const double *theta)
{
    double y = set->y[i], r = y - theta[0], count = set->exposure[i] * theta[0];
    switch (index) {
    case 0:
        return r * r;
    case 1:
        return -log(fmax(theta[(int)y], DBL_EPSILON));
    case 2:
        return -log(fmax(y == 1 ? theta[0] : 1 - theta[0], DBL_EPSILON));
    case 3:
        return (fmax(0.2 * r, -0.8 * r) + fmax(0.7 * (y - theta[1]), 0.3 * (theta[1] - y))) / 2;
    case 4:
        return pow((y <= 1) - theta[0], 2);
    case 5:
        return (r > 0 ? 0.8 : 0.2) * r * r;
    case 6:
        return fabs(r) < 0.3 ? r * r / 2 : 0.3 * (fabs(r) - 0.15);
    case 7:
        return -log(rt_normal_density(r / theta[1]) / theta[1]);
    case 8:
        return 2 * (y * log(y / count) - y + count);
    case 9:
        return -log(exp(-y / theta[0]) / theta[0]);
    case 10:
        return -log(pow(theta[1] / theta[0], theta[1]) * pow(y, theta[1] - 1) *
                    exp(-theta[1] * y / theta[0]) / tgamma(theta[1]));
    case 11:
        return 0.125 * compute_brier_score(set, i, 0.5, theta[1]) +
               0.5 * compute_brier_score(set, i, 0.75, theta[2]) +
               0.375 * compute_brier_score(set, i, 1.5, theta[0]);
    case 14:
        return compute_instrumental_loss(set, i, theta[0]);
    default:
        return pow(y - 1 - (set->w[i] - 0.5) * theta[0], 2);
    }
}

START_TEST(test_loss_matches_reference_formula)
{
    int index = _i / HANDLE_COUNT;
    const char *options = LOSS_OPTIONS[index];
    model fitted = fit_model(_i % HANDLE_COUNT, generate_dataset(options, 1).data, options);
    dataset test = generate_dataset(options, 2);
    evaluation result = evaluate_model(fitted, wrap_matrix(test.x, ROW_COUNT, 1), "");
    double actual = NAN, loss_sum = 0, weight_sum = 0;
    for (int i = 0; i < ROW_COUNT; i++) {
        const double *theta = result.estimates + i * result.output_count;
        loss_sum += test.weight[i] > 0
                        ? test.weight[i] * compute_reference_loss(index, &test, i, theta)
                        : 0;
        weight_sum += test.weight[i];
    }
    OK(compute_model_loss(fitted, test.data, "", &actual));
    ck_assert_double_eq_tol(actual, loss_sum / weight_sum, 1e-9);
}
END_TEST

/* Both trees are one leaf with the same effect, so only their options differ. */
START_TEST(test_r_loss_ignores_nuisance_options_of_model)
{
    dataset training = generate_dataset("causal", 1), test = generate_dataset("", 2);
    set_role(test.data, "treatment", test.w, ROW_COUNT, 1);
    double losses[2];
    for (int k = 0; k < 2; k++) {
        model fitted = fit_model(TREE, training.data,
                                 k ? "score=causal honesty=0 min_leaf=999 seed=7 centring_trees=9"
                                   : "score=causal honesty=0 min_leaf=999");
        OK(compute_model_loss(fitted, test.data, "", &losses[k]));
    }
    ck_assert_double_eq(losses[0], losses[1]);
    ck_assert(losses[0] > 0.2 && losses[0] < 0.35); /* the noise variance is 0.27 */
}
END_TEST

START_TEST(test_density_loss_is_negative_log_density)
{
    double x = 0, query = 0.2, loss = NAN;
    model fitted = fit_model(KERNEL, create_data(&x, 1, 1, nullptr), "score=density");
    OK(compute_model_loss(fitted, create_data(&query, 1, 1, &query), "", &loss));
    ck_assert_double_eq_tol(loss, -log(rt_normal_density(2) / 0.1), 1e-9);
}
END_TEST

START_TEST(test_loss_validates_test_rows)
{
    double x = 0.5, y[] = {7, -1}, loss = NAN;
    model classifier = fit_model(_i, generate_dataset("probability", 1).data, "score=probability");
    OK(compute_model_loss(classifier, create_data(&x, 1, 1, y), "", &loss));
    ck_assert_double_eq_tol(loss, -log(DBL_EPSILON), 1e-9); /* an unseen class */
    FAILS(compute_model_loss(classifier, create_data(&x, 1, 1, y + 1), "", &loss),
          RTREE_INVALID_DATA, "must be a code");
    rtree_data *data = create_data(&x, 1, 1, y);
    model rate = fit_model(_i, generate_dataset("poisson", 1).data, "score=poisson");
    FAILS(compute_model_loss(rate, data, "", &loss), RTREE_INVALID_DATA, "exposure");
    set_role(data, "outcome", y, 1, 2);
    model mean = fit_model(_i, generate_dataset("", 1).data, "");
    FAILS(compute_model_loss(mean, data, "", &loss), RTREE_INVALID_DATA, "fitted with 1");
    FAILS(compute_model_loss(mean, nullptr, "", &loss), RTREE_INVALID_ARGUMENT, "data");
}
END_TEST

/* The signal's standard deviation is 29 times the noise's, and 5% of the rows are outliers. Far
 * from the estimate, the slope of the loss is the threshold. */
START_TEST(test_huber_threshold_excludes_signal)
{
    constexpr int COUNT = 1000;
    rt_random random = rt_random_create_stream(1, "huber", 0);
    double *x = uniforms(&random, COUNT), *y = doubles(COUNT), query = 0.5, losses[2];
    for (int i = 0; i < COUNT; i++)
        y[i] = 100 * x[i] + normal(&random) + (i % 20 ? 0 : 1000);
    model fitted = reload_model(fit_model(_i, create_data(x, COUNT, 1, y), "score=huber"));
    for (int k = 0; k < 2; k++)
        OK(compute_model_loss(fitted, create_data(&query, 1, 1, &(double){1000 + k}), "",
                              &losses[k]));
    ck_assert_double_eq_tol(losses[1] - losses[0], 1.6, 0.4);
}
END_TEST

/* A quarter of the rows are 1e12 from the rest, with a standard deviation of 1 in both parts; or
 * they are near 0 and the rest are not, with a standard deviation of 1e-9 near 0. */
START_TEST(test_gaussian_deviation_is_accurate_far_from_median)
{
    constexpr int COUNT = 800;
    bool is_near_zero = _i >= HANDLE_COUNT;
    double stddev = is_near_zero ? 1e-9 : 1, *x = doubles(COUNT), *y = doubles(COUNT), query = 100;
    rt_random random = rt_random_create_stream(1, "gaussian", 0);
    for (int i = 0; i < COUNT; i++) {
        x[i] = i % 4 ? 0 : query;
        y[i] = ((x[i] > 0) != is_near_zero ? 1e12 : 0) + (x[i] > 0 ? stddev : 1) * normal(&random);
    }
    model fitted = fit_model(_i % HANDLE_COUNT, create_data(x, COUNT, 1, y), "score=gaussian");
    evaluation result = evaluate_model(reload_model(fitted), wrap_matrix(&query, 1, 1), "");
    ck_assert_double_eq_tol(result.estimates[1] / stddev, 1, 0.15);
    ck_assert(result.lower[1] > 0.6 * stddev && result.upper[1] < 1.4 * stddev);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_loss_matches_reference_formula, 0, LOSS_COUNT * HANDLE_COUNT);
    tcase_add_test(tests, test_r_loss_ignores_nuisance_options_of_model);
    tcase_add_test(tests, test_density_loss_is_negative_log_density);
    tcase_add_loop_test(tests, test_loss_validates_test_rows, 0, HANDLE_COUNT);
    tcase_add_loop_test(tests, test_huber_threshold_excludes_signal, 0, HANDLE_COUNT);
    tcase_add_loop_test(tests, test_gaussian_deviation_is_accurate_far_from_median, 0,
                        2 * HANDLE_COUNT);
}
