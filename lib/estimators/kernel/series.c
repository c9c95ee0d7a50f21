/* Lagged designs for time series. */
#include <math.h>
#include <stdckdint.h>

#include "base/table.h"
#include "data/matrix.h"

/* The column names are "y0_lead1", then "y0_lag0", "y0_lag1" and so on. */
[[nodiscard]] static rtree_status create_table(int64_t row_count, int64_t series_count,
                                               int64_t lags, int64_t horizon, rtree_table **out,
                                               rtree_error *err)
{
    constexpr int NAME_SIZE = 64;
    int64_t column_count = series_count * (lags + 1);
    rt_arena scratch = {};
    const char **names = RT_NEW(&scratch, const char *, column_count);
    char *text = RT_NEW(&scratch, char, NAME_SIZE *column_count);
    for (int64_t c = 0; names && text && c < column_count; c++, text += NAME_SIZE) {
        (void)snprintf(text, NAME_SIZE, "y%" PRId64 "_%s%" PRId64, c % series_count,
                       c < series_count ? "lead" : "lag",
                       c < series_count ? horizon : c / series_count - 1);
        names[c] = text;
    }
    rtree_status status = scratch.failed
                              ? rt_set_out_of_memory(err)
                              : rt_table_create(row_count, column_count, names, out, err);
    rt_arena_free(&scratch);
    return status;
}

rtree_status rtree_series_lag(const rtree_matrix *series, int64_t lags, int64_t horizon,
                              rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_TRY(rt_matrix_check(series, "series", err));
    int64_t time_count = series->rows, series_count = series->cols;
    if (lags < 1 || horizon < 1)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                            "lags and horizon must be at least 1, got lags=%" PRId64
                            ", horizon=%" PRId64,
                            lags, horizon);
    if (lags > time_count || horizon > time_count - lags)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "series has %" PRId64 " rows, too few for %" PRId64
                            " lags and a horizon of %" PRId64,
                            time_count, lags, horizon);
    int64_t feature_count = 0;
    if (ckd_mul(&feature_count, series_count, lags) || feature_count > RT_MAX_FEATURES)
        return rt_set_error(err, RTREE_LIMIT_EXCEEDED,
                            "lags=%" PRId64 " for %" PRId64
                            " series exceeds the limit of %d features",
                            lags, series_count, RT_MAX_FEATURES);
    RT_TRY(create_table(time_count - lags + 1, series_count, lags, horizon, out, err));
    double *value = (*out)->values;
    for (int64_t origin_time = lags - 1; origin_time < time_count; origin_time++)
        for (int64_t slot = 0; slot <= lags; slot++) {
            int64_t time = slot == 0 ? origin_time + horizon : origin_time - (slot - 1);
            for (int64_t j = 0; j < series_count; j++)
                *value++ = time < time_count ? rt_matrix_get(series, time, j) : NAN;
        }
    return RTREE_OK;
}
