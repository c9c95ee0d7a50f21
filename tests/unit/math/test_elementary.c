/* The elementary functions, against the C library's long double functions. */
#include <float.h>

#include "math/elementary.h"
#include "support/support.h"

static constexpr int SAMPLE_COUNT = 20000;
/* Where long double is double, the reference has an error of its own. */
static constexpr double REFERENCE_ERROR = LDBL_MANT_DIG > DBL_MANT_DIG ? 0 : 2;

static double compute_ulp_error(double actual, long double expected)
{
    double rounded = (double)expected;
    if (!isfinite(rounded) || isnan(actual))
        return actual == rounded || (isnan(actual) && isnan(rounded)) ? 0 : INFINITY;
    double ulp = fmax(ldexp(DBL_EPSILON, ilogb(fmax(fabs(rounded), DBL_MIN))), DBL_TRUE_MIN);
    return (double)(fabsl(actual - expected) / ulp);
}

/* Cycles through a uniform value in [-limit, limit], one in [-2, 2], and any bit pattern. */
static double draw_argument(rt_random *random, int index, double limit)
{
    if (index % 3 < 2)
        return (2 * rt_random_uniform(random) - 1) * (index % 3 == 0 ? limit : 2);
    uint64_t bits = rt_random_bits(random);
    double value;
    memcpy(&value, &bits, sizeof value);
    return isnan(value) ? NAN : value;
}

/* Subtracts the nearest zero first, so that the relative error stays small near it. */
static long double compute_reference_cospi(long double x)
{
    return sinl(acosl(-1) * (0.5L - fabsl(remainderl(x, 2))));
}

static const struct {
    const char *name;
    double (*function)(double);
    long double (*reference)(long double);
    double limit, max_ulp_error;
} functions[] = {
    {"exp", rt_exp, expl, 750, 1},
    {"log", rt_log, logl, 100, 1},
    {"log1p", rt_log1p, log1pl, 1e-3, 1},
    {"expm1", rt_expm1, expm1l, 45, 1.5},
    {"cbrt", rt_cbrt, cbrtl, 100, 0.51},
    {"log2", rt_log2, log2l, 100, 0.51},
    {"log10", rt_log10, log10l, 100, 0.51},
    {"erfc", rt_erfc, erfcl, 29, 3},
    {"cospi", rt_cospi, compute_reference_cospi, 10, 1.5},
};
static constexpr int FUNCTION_COUNT = sizeof functions / sizeof *functions;

static const double special_values[] = {0.0,          -0.0,          1,       -1,       INFINITY,
                                        -INFINITY,    NAN,           DBL_MAX, -DBL_MAX, DBL_MIN,
                                        DBL_TRUE_MIN, -DBL_TRUE_MIN, 709.78,  709.79,   -745.1,
                                        -745.2,       700,           -700};
static constexpr int SPECIAL_COUNT = sizeof special_values / sizeof *special_values;

static double *draw_arguments(double limit)
{
    rt_random random = {1};
    double *arguments = doubles(SAMPLE_COUNT);
    for (int i = 0; i < SAMPLE_COUNT; i++)
        arguments[i] = i < SPECIAL_COUNT ? special_values[i] : draw_argument(&random, i, limit);
    return arguments;
}

START_TEST(test_error_is_within_documented_bound)
{
    const double *arguments = draw_arguments(functions[_i].limit);
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        double x = arguments[i];
        double error = compute_ulp_error(functions[_i].function(x), functions[_i].reference(x));
        if (!(error < functions[_i].max_ulp_error + REFERENCE_ERROR))
            ck_abort_msg("%s(%.17g) has an error of %g ulp", functions[_i].name, x, error);
    }
}
END_TEST

static void check_power(double base, double exponent)
{
    double error = compute_ulp_error(rt_pow(base, exponent), powl(base, exponent));
    if (!(error < 1 + REFERENCE_ERROR))
        ck_abort_msg("pow(%.17g, %.17g) has an error of %g ulp", base, exponent, error);
}

START_TEST(test_pow_error_is_below_1_ulp)
{
    rt_random random = {2};
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        double base = fabs(draw_argument(&random, i, 1e6));
        check_power(base, draw_argument(&random, i / 3, 750) / (i % 2 ? log(base) : 1));
    }
    for (int i = 0; i < SPECIAL_COUNT; i++)
        for (int j = 0; j < SPECIAL_COUNT; j++)
            check_power(fabs(special_values[i]), special_values[j]);
    ck_assert_double_nan(rt_pow(-2, 2));
}
END_TEST

START_TEST(test_representable_results_are_exact)
{
    for (int i = 1; i <= 2000; i++) {
        double n = i;
        ck_assert(rt_pow(n, 1) == n && rt_pow(n, 3) == n * n * n && rt_pow(n * n, 0.5) == n &&
                  rt_cbrt(-n * n * n) == -n && rt_log2(ldexp(1, i - 1050)) == n - 1050);
    }
    ck_assert(rt_exp(0) == 1 && rt_log(1) == 0 && rt_erfc(0) == 1 && rt_log10(1e15) == 15);
    ck_assert(rt_cospi(0) == 1 && rt_cospi(0.5) == 0 && rt_cospi(1) == -1);
    ck_assert(signbit(rt_expm1(-0.0)) && signbit(rt_log1p(-0.0)));
}
END_TEST

/* Returns the bits of `value`, with one pattern for every NaN. */
static uint64_t get_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? UINT64_MAX : bits;
}

START_TEST(test_array_forms_equal_scalar_forms)
{
    void (*const array_functions[])(const double *, int64_t,
                                    double *) = {rt_exp_array, rt_log_array, rt_log1p_array};
    const char *const instruction_sets[] = {"portable", "avx2", ""};
    const double *input = draw_arguments(functions[_i].limit);
    for (int set = 0; set < 3; set++) {
        set_simd_limit(instruction_sets[set]);
        double *output = doubles(SAMPLE_COUNT);
        memcpy(output, input, SAMPLE_COUNT * sizeof *output);
        array_functions[_i](output, SAMPLE_COUNT - 1, output);
        int mismatch_count = output[SAMPLE_COUNT - 1] != input[SAMPLE_COUNT - 1];
        for (int i = 0; i < SAMPLE_COUNT - 1; i++)
            mismatch_count += get_bits(output[i]) != get_bits(functions[_i].function(input[i]));
        ck_assert_int_eq(mismatch_count, 0);
    }
}
END_TEST

/* Shards that other builds fitted merge only while these bits stay the same. */
START_TEST(test_results_match_recorded_digest)
{
    uint64_t digest = 0;
    for (int f = 0; f < FUNCTION_COUNT; f++) {
        const double *arguments = draw_arguments(functions[f].limit);
        for (int i = 0; i < SAMPLE_COUNT; i++) {
            double result = functions[f].function(arguments[i]);
            digest = rt_hash(rt_hash(digest, get_bits(result)), get_bits(rt_pow(result, 0.3)));
        }
    }
    ck_assert_uint_eq(digest, UINT64_C(18231041986230832715));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, test_error_is_within_documented_bound, 0, FUNCTION_COUNT);
    tcase_add_test(tests, test_pow_error_is_below_1_ulp);
    tcase_add_test(tests, test_representable_results_are_exact);
    tcase_add_loop_test(tests, test_array_forms_equal_scalar_forms, 0, 3);
    tcase_add_test(tests, test_results_match_recorded_digest);
}
