#include "support/score_cases.h"

#include "math/linalg.h"
#include "support/least_squares.h"

static const double LEVELS[] = {0.1, 0.5, 0.9};

static double draw_exponential(rt_random *random)
{
    return -log(1 - rt_random_uniform(random));
}

static void draw_normal(rt_random *random, const double *x, observation *row)
{
    row->y[0] = x[0] + (1 + x[1]) * normal(random);
    row->y[1] = 100 * (x[1] + normal(random));
}

static void draw_class(rt_random *random, const double *x, observation *row)
{
    row->y[0] = floor(1.2 * rt_random_uniform(random) * (2 + 0.5 * x[0]));
}

static void draw_binary(rt_random *random, const double *x, observation *row)
{
    row->y[0] = rt_random_uniform(random) < 0.3 + 0.4 * x[0];
}

static void draw_poisson(rt_random *random, const double *x, observation *row)
{
    double remaining_time = row->exposure * (1 + 2 * x[0]) - draw_exponential(random);
    while (remaining_time > 0) {
        row->y[0]++;
        remaining_time -= draw_exponential(random);
    }
}

static void draw_poisson_with_exposure(rt_random *random, const double *x, observation *row)
{
    row->exposure = 0.2 + 2 * rt_random_uniform(random);
    draw_poisson(random, x, row);
}

static void draw_gamma(rt_random *random, const double *x, observation *row)
{
    double first = draw_exponential(random);
    row->y[0] = (1 + x[0]) * (first + draw_exponential(random));
}

static void draw_outcomes(rt_random *random, const double *x, double confounder, observation *row)
{
    row->y[0] = x[1] + x[0] * row->w[0] - row->w[1] + confounder + normal(random);
    row->y[1] = 5 * (row->w[0] + x[1] * row->w[1] + normal(random));
}

static void draw_binary_treatment(rt_random *random, const double *x, observation *row)
{
    row->w[0] = rt_random_uniform(random) < 0.35 + 0.3 * x[1];
    draw_outcomes(random, x, 0, row);
}

static void draw_continuous_treatments(rt_random *random, const double *x, observation *row)
{
    row->w[0] = x[1] + normal(random);
    row->w[1] = 0.3 * row->w[0] + 0.5 * normal(random);
    draw_outcomes(random, x, 0, row);
}

static void draw_arms(rt_random *random, const double *x, observation *row)
{
    int arm = rt_random_below(random, 3);
    row->w[0] = arm == 1, row->w[1] = arm == 2;
    draw_outcomes(random, x, 0, row);
}

static void draw_binary_instrument(rt_random *random, const double *x, observation *row)
{
    double confounder = normal(random);
    row->z[0] = rt_random_uniform(random) < 0.5;
    row->w[0] = confounder + 2 * row->z[0] > 1;
    draw_outcomes(random, x, confounder, row);
}

static void draw_instruments(rt_random *random, const double *x, observation *row)
{
    double confounder = normal(random);
    for (int problem = 0; problem < 3; problem++)
        row->z[problem] = normal(random) + (problem > 0 ? 0.3 * row->z[0] : 0);
    row->w[0] = row->z[0] + 0.5 * row->z[2] + confounder;
    row->w[1] = row->z[1] - 0.5 * row->z[2] + normal(random);
    draw_outcomes(random, x, confounder, row);
}

static double compute_mean_psi(const observation *row, const double *theta, int k)
{
    return row->y[k] - row->exposure * theta[k];
}

static double compute_class_psi(const observation *row, const double *theta, int k)
{
    return (row->y[0] == k) - theta[k];
}

static double compute_quantile_psi(const observation *row, const double *theta, int k)
{
    return LEVELS[k] - (row->y[0] <= theta[k]);
}

static double compute_cdf_psi(const observation *row, const double *theta, int k)
{
    return (row->y[0] <= k) - theta[k];
}

static double compute_expectile_psi(const observation *row, const double *theta, int k)
{
    return fabs(compute_quantile_psi(row, theta, k)) * (row->y[0] - theta[k]);
}

static double compute_huber_psi(const observation *row, const double *theta, int k)
{
    return fmax(-1.5, fmin(1.5, row->y[0] - theta[k]));
}

static double compute_gaussian_psi(const observation *row, const double *theta, int k)
{
    double residual = row->y[0] - theta[0];
    return k == 0 ? residual : residual * residual - theta[1] * fabs(theta[1]);
}

static double compute_gamma_psi(const observation *row, const double *theta, int k)
{
    if (k == 0)
        return row->y[0] - theta[0];
    double shape = fmax(theta[1], 0.01), step = 1e-5 * shape;
    double digamma = log(tgamma(shape + step) / tgamma(shape - step)) / (2 * step);
    return shape > 150 ? -1 : log(shape * row->y[0] / theta[0]) - digamma;
}

static int32_t evaluate_quantile_score(void *context, const double *y, int64_t row_count,
                                       int64_t column_count, const double *theta,
                                       int64_t parameter_count, double *out)
{
    (void)context, (void)parameter_count;
    for (int64_t i = 0; i < row_count; i++)
        out[i] = LEVELS[0] - (y[i * column_count] <= theta[0]);
    return 0;
}

static int32_t evaluate_gaussian_score(void *context, const double *y, int64_t row_count,
                                       int64_t column_count, const double *theta,
                                       int64_t parameter_count, double *out)
{
    (void)context, (void)parameter_count;
    for (int64_t i = 0; i < row_count; i++) {
        double residual = y[i * column_count] - theta[0];
        out[2 * i] = residual;
        out[2 * i + 1] = theta[1] > 0 ? residual * residual - theta[1] * theta[1] : NAN;
    }
    return 0;
}

static int32_t evaluate_gaussian_jacobian(void *context, const double *y, int64_t row_count,
                                          int64_t column_count, const double *theta,
                                          int64_t parameter_count, double *out)
{
    (void)context, (void)parameter_count;
    for (int64_t i = 0; i < row_count; i++, out += 4) {
        out[0] = -1, out[1] = 0;
        out[2] = -2 * (y[i * column_count] - theta[0]), out[3] = -2 * theta[1];
    }
    return 0;
}

#define AFFINE_EQUIVARIANT .allows_shift = true, .allows_scaling = true
const score_case score_cases[CASE_COUNT] = {
    {"score=mean", draw_normal, compute_mean_psi, "LL", 2, AFFINE_EQUIVARIANT},
    {"score=probability", draw_class, compute_class_psi, "FFF", .outcome_count = 1},
    {"score=quantile", draw_normal, compute_quantile_psi, "LLL", 1, AFFINE_EQUIVARIANT,
     .is_discontinuous = true},
    {"score=quantile cdf_at=0,1", draw_normal, compute_cdf_psi, "FF", .outcome_count = 1},
    {"score=expectile", draw_normal, compute_expectile_psi, "LLL", 1, AFFINE_EQUIVARIANT},
    {"score=huber huber_threshold=1.5", draw_normal, compute_huber_psi, "L", 1,
     .allows_shift = true},
    {"score=gaussian", draw_normal, compute_gaussian_psi, "LS", 1, AFFINE_EQUIVARIANT},
    {"score=poisson", draw_poisson, compute_mean_psi, "S", 1, .allows_scaling = true},
    {"score=poisson", draw_poisson_with_exposure, compute_mean_psi, "S", 1, .allows_scaling = true,
     .has_exposure = true},
    {"score=bernoulli", draw_binary, compute_mean_psi, "F", .outcome_count = 1},
    {"score=exponential", draw_gamma, compute_mean_psi, "S", 1, .allows_scaling = true},
    {"score=gamma", draw_gamma, compute_gamma_psi, "SF", 1, .allows_scaling = true},
    {"score=causal", draw_binary_treatment, nullptr, "E", 1, 1, AFFINE_EQUIVARIANT},
    {"score=causal", draw_continuous_treatments, nullptr, "EEEE", 2, 2, AFFINE_EQUIVARIANT},
    {"score=multi_arm", draw_arms, nullptr, "EE", 1, 2, AFFINE_EQUIVARIANT},
    {"score=instrumental", draw_binary_instrument, nullptr, "E", 1, 1, 1, AFFINE_EQUIVARIANT},
    {"score=instrumental", draw_instruments, nullptr, "EE", 1, 2, 3, AFFINE_EQUIVARIANT},
    {"score=custom", draw_normal, compute_quantile_psi, "L", 1, AFFINE_EQUIVARIANT,
     .is_discontinuous = true, .score = evaluate_quantile_score},
    {"score=custom start=0,1", draw_normal, compute_gaussian_psi, "LS", 1, AFFINE_EQUIVARIANT,
     .score = evaluate_gaussian_score},
    {"score=custom start=5,9", draw_normal, compute_gaussian_psi, "LS", 1, AFFINE_EQUIVARIANT,
     .score = evaluate_gaussian_score, .jacobian = evaluate_gaussian_jacobian},
};

const score_case *find_score_case(const char *options)
{
    for (int i = 0; i < CASE_COUNT; i++)
        if (strncmp(score_cases[i].options, options, strlen(options)) == 0)
            return score_cases + i;
    abort();
}

score_dataset generate_wide_dataset(const score_case *test_case, int64_t row_count,
                                    int column_count, uint64_t seed)
{
    rt_random random = rt_random_create_stream(seed, "study", 0);
    score_dataset dataset = {.test_case = test_case,
                             .row_count = row_count,
                             .output_count = (int)strlen(test_case->output_kinds),
                             .feature_count = column_count};
    dataset.x = uniforms(&random, row_count * column_count);
    dataset.observations = calloc((size_t)row_count, sizeof *dataset.observations);
    defer_free(dataset.observations, free);
    for (int64_t i = 0; i < row_count; i++) {
        dataset.observations[i].exposure = 1;
        test_case->generate_row(&random, dataset.x + i * column_count, dataset.observations + i);
    }
    return dataset;
}

score_dataset generate_dataset(const score_case *test_case, int64_t row_count, uint64_t seed)
{
    return generate_wide_dataset(test_case, row_count, CASE_FEATURE_COUNT, seed);
}

static void set_role_from_field(rtree_data *data, const char *role, const double *first,
                                const score_dataset *dataset, int column_count)
{
    rtree_matrix matrix = wrap_matrix(first, dataset->row_count, column_count);
    matrix.row_stride = sizeof(observation) / sizeof(double);
    if (column_count > 0)
        OK(rtree_data_set(data, role, &matrix, &err));
}

rtree_data *create_case_data(const score_dataset *dataset, bool with_zero_nuisance)
{
    const score_case *test_case = dataset->test_case;
    rtree_data *data = create_data(dataset->x, dataset->row_count, dataset->feature_count, nullptr);
    set_role_from_field(data, "outcome", dataset->observations->y, dataset,
                        test_case->outcome_count);
    set_role_from_field(data, "treatment", dataset->observations->w, dataset,
                        test_case->treatment_count);
    set_role_from_field(data, "instrument", dataset->observations->z, dataset,
                        test_case->instrument_count);
    set_role_from_field(data, "exposure", &dataset->observations->exposure, dataset,
                        test_case->has_exposure);
    if (dataset->weight)
        set_role(data, "weight", dataset->weight, dataset->row_count, 1);
    if (with_zero_nuisance && test_case->treatment_count > 0) {
        const double *zeros =
            doubles(dataset->row_count * (int64_t)(sizeof(observation) / sizeof(double)));
        set_role_from_field(data, "outcome_fit", zeros, dataset, test_case->outcome_count);
        set_role_from_field(data, "treatment_fit", zeros, dataset, test_case->treatment_count);
        set_role_from_field(data, "instrument_fit", zeros, dataset, test_case->instrument_count);
    }
    return data;
}

rtree_options *create_case_options(const score_dataset *dataset, const char *extra_options)
{
    rtree_options *options = parse_options("%s %s", dataset->test_case->options, extra_options);
    if (dataset->test_case->score)
        OK(rtree_options_set_score(options, dataset->test_case->score, dataset->test_case->jacobian,
                                   nullptr, &err));
    return options;
}

static void solve_by_bisection(const score_dataset *dataset, const double *alpha, double *theta,
                               int k)
{
    double low = -1000, high = 1000;
    for (int step = 0; step < 70; step++) {
        double sum = 0;
        theta[k] = (low + high) / 2;
        for (int64_t i = 0; i < dataset->row_count; i++)
            sum += alpha[i] > 0
                       ? alpha[i] * dataset->test_case->psi(dataset->observations + i, theta, k)
                       : 0;
        *(sum > 1e-14 ? &low : &high) = theta[k];
    }
}

/* Writes the intercept and slopes of `response` on `regressors`. Both point at fields of the first
 * observation. */
static void fit_least_squares(const score_dataset *dataset, const double *alpha,
                              const double *response, const double *regressors, int regressor_count,
                              double *coefficients)
{
    double factor[25] = {};
    for (int64_t i = 0; i < dataset->row_count; i++) {
        int64_t offset = i * (int64_t)(sizeof(observation) / sizeof(double));
        double sqrt_weight = sqrt(alpha[i]), row[5] = {sqrt_weight};
        for (int j = 0; j < regressor_count; j++)
            row[1 + j] = sqrt_weight * regressors[offset + j];
        row[1 + regressor_count] = sqrt_weight * response[offset];
        rt_qr_add_row(factor, regressor_count + 2, row);
    }
    rt_qr_solve(factor, regressor_count + 2, RT_RANK_TOLERANCE, coefficients);
}

static void solve_two_stage_least_squares(const score_dataset *dataset, const double *alpha,
                                          double *theta)
{
    const score_case *test_case = dataset->test_case;
    observation *fitted = malloc((size_t)dataset->row_count * sizeof *fitted);
    defer_free(fitted, free);
    memcpy(fitted, dataset->observations, (size_t)dataset->row_count * sizeof *fitted);
    double slopes[5];
    for (int k = 0; test_case->instrument_count > 0 && k < test_case->treatment_count; k++) {
        fit_least_squares(dataset, alpha, fitted->w + k, fitted->z, test_case->instrument_count,
                          slopes);
        for (int64_t i = 0; i < dataset->row_count; i++)
            fitted[i].w[k] =
                slopes[0] + rt_dot(slopes + 1, fitted[i].z, test_case->instrument_count);
    }
    for (int m = 0; m < test_case->outcome_count; m++) {
        fit_least_squares(dataset, alpha, fitted->y + m, fitted->w, test_case->treatment_count,
                          slopes);
        for (int k = 0; k < test_case->treatment_count; k++)
            *theta++ = slopes[1 + k];
    }
}

void solve_reference(const score_dataset *dataset, const double *alpha, double *theta)
{
    for (int k = 0; dataset->test_case->psi && k < dataset->output_count; k++)
        solve_by_bisection(dataset, alpha, theta, k);
    if (!dataset->test_case->psi)
        solve_two_stage_least_squares(dataset, alpha, theta);
}
