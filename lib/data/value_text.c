#include "data/value_text.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

static constexpr int64_t SECONDS_PER_DAY = 86400;
/* The Unix times of 0001-01-01 and 10000-01-01, which bound the four-digit years. */
static constexpr double MIN_DATE_SECONDS = -62135596800;
static constexpr double END_DATE_SECONDS = 253402300800;
static constexpr int MAX_FRACTION_DIGITS = 9;

void rt_append_shortest_decimal(rtree_buffer *out, double value, double tolerance)
{
    /* %g drops trailing zeros, so an exact result needs no trial below DBL_DIG digits. */
    for (int digits = tolerance > 0 ? 1 : DBL_DIG; digits < DBL_DECIMAL_DIG; digits++) {
        char text[64];
        (void)snprintf(text, sizeof text, "%.*g", digits, value);
        double rounded = strtod(text, nullptr);
        if (fabs(rounded - value) <= tolerance) {
            /* With at least DBL_DIG digits, %g writes 1500 and not 1.5e+03. */
            rt_buffer_append_double(out, rounded, (int)rt_max(digits, DBL_DIG));
            return;
        }
    }
    rt_buffer_append_double(out, value, DBL_DECIMAL_DIG);
}

/* Returns the number of days from 0001-01-01 to January 1 of `year`, in the Gregorian calendar. */
static int64_t count_days_before_year(int64_t year)
{
    int64_t years = year - 1;
    return 365 * years + years / 4 - years / 100 + years / 400;
}

/* Appends the date that is `day` days after 0001-01-01. */
static void append_date(rtree_buffer *out, int64_t day)
{
    int64_t year = day / 366 + 1;
    while (count_days_before_year(year + 1) <= day)
        year++;
    int64_t year_length = count_days_before_year(year + 1) - count_days_before_year(year);
    const int64_t month_lengths[] = {31, year_length - 337, 31, 30, 31, 30, 31, 31, 30, 31, 30};
    int month = 0;
    for (day -= count_days_before_year(year); month < 11 && day >= month_lengths[month]; month++)
        day -= month_lengths[month];
    rt_buffer_append_format(out, "%04d-%02d-%02d", (int)year, month + 1, (int)day + 1);
}

/* Appends `second`, a Unix time, and the `digits` decimal digits of `fraction`. */
static void append_time(rtree_buffer *out, double second, int64_t fraction, int digits)
{
    int64_t elapsed = (int64_t)(second - MIN_DATE_SECONDS);
    int time_of_day = (int)(elapsed % SECONDS_PER_DAY);
    append_date(out, elapsed / SECONDS_PER_DAY);
    if (time_of_day == 0 && digits == 0)
        return;
    rt_buffer_append_format(out, "T%02d:%02d:%02d", time_of_day / 3600, time_of_day / 60 % 60,
                            time_of_day % 60);
    if (digits > 0)
        rt_buffer_append_format(out, ".%0*" PRId64, digits, fraction);
    rt_buffer_append_string(out, "Z");
}

/* Returns false, and appends nothing, if ISO 8601 cannot express `value` to within `tolerance`. */
static bool append_datetime(rtree_buffer *out, double value, double tolerance)
{
    if (!(value >= MIN_DATE_SECONDS && value < END_DATE_SECONDS - 1))
        return false;
    double scale = 1;
    for (int digits = 0; digits <= MAX_FRACTION_DIGITS; digits++) {
        double second = digits == 0 ? round(value) : floor(value);
        double fraction = digits == 0 ? 0 : round((value - second) * scale);
        if (fraction < scale && fabs(second + fraction / scale - value) <= tolerance) {
            append_time(out, second, (int64_t)fraction, digits);
            return true;
        }
        scale *= 10;
    }
    return false;
}

void rt_append_feature_value(rtree_buffer *out, rtree_column_kind kind, double value,
                             double tolerance)
{
    if (kind == RTREE_COLUMN_DATETIME && append_datetime(out, value, tolerance))
        return;
    rt_append_shortest_decimal(out, value, tolerance);
    if (kind == RTREE_COLUMN_DATETIME || kind == RTREE_COLUMN_DURATION)
        rt_buffer_append_string(out, " s");
}
