/* Reference values are from SciPy. */
#include "math/distributions.h"
#include "support/support.h"

static void assert_close(double actual, double expected)
{
    ck_assert_double_eq_tol(actual / expected, 1, 1e-10);
}

START_TEST(test_normal_quantile_matches_reference_and_inverts_cdf)
{
    assert_close(rt_normal_quantile(1e-300), -37.0470962993612);
    assert_close(rt_normal_quantile(1e-10), -6.361340902404056);
    assert_close(rt_normal_quantile(0.4), -0.2533471031357997);
    assert_close(rt_normal_quantile(0.975), 1.959963984540054);
    for (int i = 1; i < 1000; i++)
        assert_close(rt_normal_cdf(rt_normal_quantile(i / 1000.0)), i / 1000.0);
    ck_assert(rt_normal_quantile(0) == -INFINITY && rt_normal_quantile(1) == INFINITY);
}
END_TEST

START_TEST(test_t_cdf_matches_reference)
{
    assert_close(rt_t_cdf(-2, 1), 0.14758361765043326);
    assert_close(rt_t_cdf(1.5, 2.5), 0.8760817734568519);
    assert_close(rt_t_cdf(-0.1, 10), 0.4611603592822041);
    assert_close(rt_t_cdf(-30, 20), 2.0976126619998272e-18);
    assert_close(rt_t_cdf(-2, 1e6), 0.02275026692565962);
    assert_close(rt_t_cdf(-2, INFINITY), rt_normal_cdf(-2));
    ck_assert(rt_t_cdf(0, 3) == 0.5 && rt_t_cdf(-INFINITY, 3) == 0 && rt_t_cdf(INFINITY, 3) == 1);
}
END_TEST

START_TEST(test_t_quantile_inverts_cdf)
{
    const double df[] = {0.7, 1, 2, 5.5, 30, 1e3, 1e5}, p[] = {1e-30, 1e-4, 0.025, 0.499, 0.7};
    for (int i = 0; i < 7; i++)
        for (int j = 0; j < 5; j++)
            assert_close(rt_t_cdf(rt_t_quantile(p[j], df[i]), df[i]), p[j]);
}
END_TEST

START_TEST(test_chi_square_and_f_tails_match_reference)
{
    assert_close(rt_chi_square_tail(3.841458820694124, 1), 0.05);
    assert_close(rt_chi_square_tail(0.5, 3), 0.9188914116546758);
    assert_close(rt_chi_square_tail(200, 10), 1.6139305336977317e-37);
    assert_close(rt_chi_square_tail(1000, 1000), 0.49405285382923964);
    assert_close(rt_f_tail(4, 3, 10), 0.04134768103608254);
    assert_close(rt_f_tail(0.2, 5, 2.5), 0.939516922400727);
    assert_close(rt_f_tail(1.1, 300, 500), 0.17505823930299014);
    assert_close(rt_f_tail(50, 4, 1000), 2.1645929650115303e-38);
}
END_TEST

START_TEST(test_gamma_functions_match_reference)
{
    const double table[][4] = {
        {0.01, 4.599479878042022, 95.95571527188059, -9901.621213528311},
        {0.5, 0.5723649429247, 1.2703628454614782, -2.93480220054468},
        {7.3, 7.147892523022249, 0.07005401251635957, -0.009809466761564023},
        {150, 600.0094705553274, 0.0033370370205760835, -2.2271604499328988e-05}};
    for (int i = 0; i < 4; i++) {
        assert_close(rt_log_gamma(table[i][0]), table[i][1]);
        assert_close(rt_log_minus_digamma(table[i][0]), table[i][2]);
        assert_close(rt_log_minus_digamma_slope(table[i][0]), table[i][3]);
    }
}
END_TEST

START_TEST(test_distributions_propagate_nan)
{
    ck_assert(isnan(rt_normal_quantile(NAN)) && isnan(rt_normal_quantile(2)));
    ck_assert(isnan(rt_t_cdf(NAN, 3)) && isnan(rt_t_cdf(1, NAN)) && isnan(rt_t_quantile(0.1, NAN)));
    ck_assert(isnan(rt_chi_square_tail(NAN, 3)) && isnan(rt_f_tail(NAN, 3, 4)));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, test_normal_quantile_matches_reference_and_inverts_cdf);
    tcase_add_test(tests, test_t_cdf_matches_reference);
    tcase_add_test(tests, test_t_quantile_inverts_cdf);
    tcase_add_test(tests, test_chi_square_and_f_tails_match_reference);
    tcase_add_test(tests, test_gamma_functions_match_reference);
    tcase_add_test(tests, test_distributions_propagate_nan);
}
