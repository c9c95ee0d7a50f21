#include "base/error.h"

#include <stdarg.h>
#include <stdckdint.h>

void rt_set_message(rtree_error *err, const char *format, ...)
{
    if (!err)
        return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
}

bool rt_describe_allocation_failure(rtree_error *err)
{
    int64_t max_memory = rt_get_exceeded_memory_limit();
    if (max_memory > 0)
        rt_set_message(err, "the fit needs more than max_memory, which is %" PRId64 " bytes",
                       max_memory);
    else
        rt_set_message(err, "out of memory");
    return max_memory > 0;
}

rtree_status rt_set_phase_error(rtree_status status, const char *phase, rtree_error *err)
{
    if ((status == RTREE_OUT_OF_MEMORY || status == RTREE_LIMIT_EXCEEDED) &&
        rt_get_exceeded_memory_limit() > 0)
        return rt_set_out_of_memory(err);
    return rt_set_error(err, status, "%s while %s", rtree_status_string(status), phase);
}

rtree_status rt_check_capacity(int64_t row_count, int64_t output_count, int64_t capacity,
                               rtree_error *err)
{
    int64_t required_capacity = 0;
    if (ckd_mul(&required_capacity, row_count, output_count) || capacity < required_capacity)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "capacity is %" PRId64 ", but the result has %" PRId64
                            " rows of %" PRId64 " values",
                            capacity, row_count, output_count);
    return RTREE_OK;
}

void rt_warn_about_reasons(const rtree_reason *reasons, int64_t row_count, rtree_error *err)
{
    int64_t count = 0, first_row = 0;
    bool has_extrapolation = false;
    for (int64_t row = 0; row < row_count; row++) {
        if (reasons[row] != RTREE_REASON_NONE && count++ == 0)
            first_row = row;
        has_extrapolation |= reasons[row] == RTREE_REASON_EXTRAPOLATION;
    }
    if (count > 0)
        rt_set_message(err, "%" PRId64 " of %" PRId64 " rows %shave a NaN; in row %" PRId64 ": %s",
                       count, row_count, has_extrapolation ? "are extrapolated or " : "", first_row,
                       rtree_reason_string(reasons[first_row]));
}

const char *rtree_status_string(rtree_status status)
{
    static const char *const text[] = {
        [RTREE_OK] = "success",
        [RTREE_INVALID_ARGUMENT] = "invalid argument",
        [RTREE_INVALID_OPTION] = "invalid option",
        [RTREE_INVALID_DATA] = "invalid data",
        [RTREE_OUT_OF_MEMORY] = "out of memory",
        [RTREE_CANCELLED] = "cancelled",
        [RTREE_IO_ERROR] = "input or output failed",
        [RTREE_INVALID_MODEL] = "invalid stored model",
        [RTREE_UNSUPPORTED] = "not supported by this model",
        [RTREE_LIMIT_EXCEEDED] = "limit exceeded",
        [RTREE_CALLBACK_FAILED] = "a callback failed",
    };
    bool known = status >= 0 && (size_t)status < sizeof text / sizeof *text;
    return known ? text[status] : "unknown status";
}

const char *rtree_reason_string(rtree_reason reason)
{
    static const char *const text[] = {
        [RTREE_REASON_NONE] = "defined",
        [RTREE_REASON_NEVER_OUT_OF_BAG] = "never out of bag: grow more trees",
        [RTREE_REASON_NO_SUPPORT] = "no support: no training row has weight here",
        [RTREE_REASON_NO_OVERLAP] = "no overlap: the treatment does not vary here",
        [RTREE_REASON_WEAK_INSTRUMENT] = "the instrument does not move the treatment here",
        [RTREE_REASON_NOT_CONVERGED] = "the solver did not converge",
        [RTREE_REASON_NO_SOLUTION] = "the score equation has no finite solution here",
        [RTREE_REASON_TOO_FEW_TREES] = "too few groups of trees for a standard error",
        [RTREE_REASON_TOO_FEW_ROWS] = "too few rows for a standard error",
        [RTREE_REASON_MISSING_COVARIATE] = "a feature that the estimate requires is missing",
        [RTREE_REASON_CALLBACK_FAILED] = "the caller's score failed",
        [RTREE_REASON_EXTRAPOLATION] = "extrapolation: no training row is near this point",
        [RTREE_REASON_NOT_HONEST] =
            "no standard error: the same rows selected the splits; fit with honesty=1",
    };
    bool known = reason >= 0 && (size_t)reason < sizeof text / sizeof *text;
    return known ? text[reason] : "unknown reason";
}
