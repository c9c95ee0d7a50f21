/* The part of Check's interface that the suites use, for the cross builds: Debian has no Check for
 * them. Tests run one after another in one process. */
#ifndef TESTS_CROSS_CHECK_H
#define TESTS_CROSS_CHECK_H

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef struct TCase TCase, Suite, SRunner;
enum { CK_ENV };

TCase *tcase_create(const char *name);
void tcase_add_checked_fixture(TCase *tests, void (*before)(void), void (*after)(void));
void tcase_add_range(TCase *tests, void (*test)(int), const char *name, int first, int end);
int srunner_ntests_failed(SRunner *runner);
_Noreturn void ck_fail_at(const char *file, int line, const char *format, ...);

/* A test runs as soon as it is added, which leaves the runner nothing to do. */
#define suite_create(name) tcase_create(name)
#define srunner_create(suite) (suite)
#define suite_add_tcase(suite, tests) ((void)0)
#define tcase_set_timeout(tests, seconds) ((void)0)
#define srunner_run_all(runner, mode) ((void)0)
#define srunner_free(runner) ((void)0)
#define tcase_add_test(tests, test) tcase_add_range(tests, test, #test, 0, 1)
#define tcase_add_loop_test(tests, test, first, end) tcase_add_range(tests, test, #test, first, end)

#define START_TEST(name) static void name(int _i __attribute__((unused)))
#define END_TEST

#define ck_abort_msg(...) ck_fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define ck_assert_msg(holds, ...) ((holds) ? (void)0 : ck_abort_msg(__VA_ARGS__))
#define ck_assert(holds) ck_assert_msg(holds, "%s", #holds)

#define CK_COMPARE(type, a, relation, b)                                              \
    do {                                                                              \
        type ck_left = (a), ck_right = (b);                                           \
        ck_assert_msg(ck_left relation ck_right, "%s: %.17g, %.17g", #a #relation #b, \
                      (double)ck_left, (double)ck_right);                             \
    } while (0)

#define ck_assert_int_eq(a, b) CK_COMPARE(intmax_t, a, ==, b)
#define ck_assert_int_ne(a, b) CK_COMPARE(intmax_t, a, !=, b)
#define ck_assert_int_lt(a, b) CK_COMPARE(intmax_t, a, <, b)
#define ck_assert_int_le(a, b) CK_COMPARE(intmax_t, a, <=, b)
#define ck_assert_int_gt(a, b) CK_COMPARE(intmax_t, a, >, b)
#define ck_assert_int_ge(a, b) CK_COMPARE(intmax_t, a, >=, b)
#define ck_assert_uint_eq(a, b) CK_COMPARE(uintmax_t, a, ==, b)
#define ck_assert_uint_ne(a, b) CK_COMPARE(uintmax_t, a, !=, b)
#define ck_assert_uint_lt(a, b) CK_COMPARE(uintmax_t, a, <, b)
#define ck_assert_uint_le(a, b) CK_COMPARE(uintmax_t, a, <=, b)
#define ck_assert_uint_gt(a, b) CK_COMPARE(uintmax_t, a, >, b)
#define ck_assert_uint_ge(a, b) CK_COMPARE(uintmax_t, a, >=, b)
#define ck_assert_double_eq(a, b) CK_COMPARE(double, a, ==, b)
#define ck_assert_double_ne(a, b) CK_COMPARE(double, a, !=, b)
#define ck_assert_double_lt(a, b) CK_COMPARE(double, a, <, b)
#define ck_assert_double_le(a, b) CK_COMPARE(double, a, <=, b)
#define ck_assert_double_gt(a, b) CK_COMPARE(double, a, >, b)
#define ck_assert_double_ge(a, b) CK_COMPARE(double, a, >=, b)
#define ck_assert_double_eq_tol(a, b, tolerance) \
    ck_assert_double_lt(fabs((double)(a) - (double)(b)), tolerance)
#define ck_assert_double_nan(a) ck_assert(isnan(a))
#define ck_assert_double_nonnan(a) ck_assert(!isnan(a))
#define ck_assert_double_finite(a) ck_assert(isfinite(a))
#define ck_assert_double_infinite(a) ck_assert(isinf(a))
#define ck_assert_ptr_eq(a, b) ck_assert((const void *)(a) == (const void *)(b))
#define ck_assert_ptr_ne(a, b) ck_assert((const void *)(a) != (const void *)(b))
#define ck_assert_ptr_null(a) ck_assert_ptr_eq(a, nullptr)
#define ck_assert_ptr_nonnull(a) ck_assert_ptr_ne(a, nullptr)
#define ck_assert_str_eq(a, b) ck_assert(strcmp(a, b) == 0)
#define ck_assert_str_ne(a, b) ck_assert(strcmp(a, b) != 0)
#define ck_assert_mem_eq(a, b, size) ck_assert(memcmp(a, b, size) == 0)
#define ck_assert_mem_ne(a, b, size) ck_assert(memcmp(a, b, size) != 0)

#endif
