/* Helpers for every Check suite. A test file defines `add_tests`; main is in support.c. */
#ifndef TESTS_SUPPORT_SUPPORT_H
#define TESTS_SUPPORT_SUPPORT_H

#include <check.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "math/random.h"
#include "rtree/rtree.h"

void add_tests(TCase *tests);

/* The message of the last call that was given it. */
extern rtree_error err;

#define OK(call) ck_assert_msg((call) == RTREE_OK, "%s: %s", #call, err.message)
/* The call returns this status, with a message that contains the text. */
#define FAILS(call, status, text)                                                           \
    do {                                                                                    \
        ck_assert_int_eq(call, status);                                                     \
        ck_assert_msg(strstr(err.message, text), "\"%s\" lacks \"%s\"", err.message, text); \
    } while (0)

/* All that the functions below return is freed when the test ends. */
double *doubles(int64_t count); /* zeroed */
double *uniforms(rt_random *random, int64_t count);
rtree_data *create_data(const double *x, int64_t rows, int64_t columns, const double *outcome);
/* Options from text such as "score=quantile trees=50 quantiles=0.1,0.9". */
rtree_options *parse_options(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Calls `release` on `handle` when the test ends. */
void defer_free(void *handle, void (*release)(void *));

double normal(rt_random *random);
rtree_matrix wrap_matrix(const double *values, int64_t rows, int64_t columns);
void set_role(rtree_data *data, const char *role, const double *values, int64_t rows,
              int64_t columns);

/* 500 rows of 3 uniform columns; the mean is 2 where x0 > 0.5 and 0 elsewhere, with noise sd 0.3.
 */
enum { STEP_ROWS = 500, STEP_COLUMNS = 3 };
typedef struct step_data {
    double *x, *y;
} step_data;
step_data create_step_data(uint64_t seed);

/* Sets RTREE_SIMD; "" removes the limit. */
void set_simd_limit(const char *path);

#endif
