/* Statuses and messages. */
#ifndef RT_BASE_ERROR_H
#define RT_BASE_ERROR_H

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

#include "base/call.h"

#ifdef __MINGW_PRINTF_FORMAT
#define RT_PRINTF(text, first_row) __attribute__((format(__MINGW_PRINTF_FORMAT, text, first_row)))
#else
#define RT_PRINTF(text, first_row) __attribute__((format(printf, text, first_row)))
#endif

/* Formats the message into `err`, unless `err` is nullptr. */
void rt_set_message(rtree_error *err, const char *format, ...) RT_PRINTF(2, 3);

/* Sets the message for a failed allocation, and returns whether max_memory refused it. */
bool rt_describe_allocation_failure(rtree_error *err);

/* Macros, so that static analysis sees the returned status. */
#define rt_set_error(err, status, ...) (rt_set_message(err, __VA_ARGS__), (rtree_status)(status))
/* Reports a failed allocation: RTREE_LIMIT_EXCEEDED if max_memory refused it. */
#define rt_set_out_of_memory(err)                                              \
    ((rtree_status)(rt_describe_allocation_failure(err) ? RTREE_LIMIT_EXCEEDED \
                                                        : RTREE_OUT_OF_MEMORY))

/* Returns from the calling function if the expression's status is not RTREE_OK. */
#define RT_TRY(expression)                      \
    do {                                        \
        rtree_status rt_status_ = (expression); \
        if (rt_status_ != RTREE_OK)             \
            return rt_status_;                  \
    } while (0)

/* Returns an error that names the argument if it is nullptr. Needs `err` in scope. */
#define RT_REQUIRE(pointer)                                                           \
    do {                                                                              \
        if ((pointer) == nullptr)                                                     \
            return rt_set_error(err, RTREE_INVALID_ARGUMENT, "%s is NULL", #pointer); \
    } while (0)

/* RT_BEGIN_CALL for a public function that creates a handle. Also clears `*out`. */
#define RT_BEGIN_OUT(out) \
    RT_BEGIN_CALL();      \
    RT_REQUIRE(out);      \
    *(out) = nullptr

/* Discards the warning of an intermediate step. */
static inline void rt_clear_message(rtree_error *err)
{
    if (err)
        err->message[0] = '\0';
}

/* Sets the message for `status`, a failure of `phase` that has none yet. Returns `status`, or
 * RTREE_LIMIT_EXCEEDED for an allocation that max_memory refused. */
[[nodiscard]] rtree_status rt_set_phase_error(rtree_status status, const char *phase,
                                              rtree_error *err);

/* Fails unless a buffer of `capacity` elements holds row_count x output_count values. */
[[nodiscard]] rtree_status rt_check_capacity(int64_t row_count, int64_t output_count,
                                             int64_t capacity, rtree_error *err);

/* If any row has a reason, sets a warning with the count of such rows and the first of them. */
void rt_warn_about_reasons(const rtree_reason *reasons, int64_t row_count, rtree_error *err);

#endif
