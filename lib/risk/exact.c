#include "risk/exact.h"

#include <float.h>

#include "base/table.h"
#include "data/matrix.h"
#include "math/elementary.h"
#include "risk/cell.h"

/* 1/r = sum over k of k! / ((r + 1) ... (r + k + 1)), whose expectations have a closed form but for
 * terms of order exp(-np). */
static double sum_factorial_series(double n, double p)
{
    double term = 1 / ((n + 1) * p), sum = term;
    for (int k = 1; term > DBL_EPSILON / 8 * sum; k++) {
        term *= k / ((n + k + 1) * p);
        sum += term;
    }
    return sum;
}

double rt_compute_inverse_binomial_moment(int64_t n, double p)
{
    if (p >= 1)
        return 1 / (double)n;
    if ((double)n * p >= 100)
        return sum_factorial_series((double)n, p);
    /* Sums outwards from the mode. Each term is relative to the mode's probability, which cancels
     * in sum / total. */
    int64_t mode = (int64_t)((double)n * p);
    double odds = p / (1 - p), total = 0, sum = 0, term = 1;
    for (int64_t r = mode; r <= n && term > 0; r++) {
        total += term;
        sum += r > 0 ? term / (double)r : 0;
        term *= odds * (double)(n - r) / (double)(r + 1);
    }
    term = 1;
    for (int64_t r = mode - 1; r >= 0; r--) {
        term *= (double)(r + 1) / ((double)(n - r) * odds);
        total += term;
        sum += r > 0 ? term / (double)r : 0;
    }
    return sum / total;
}

rtree_status rt_check_total_probability(double total, double tolerance, rtree_error *err)
{
    if (fabs(total - 1) <= fmax(tolerance, 1e-6))
        return RTREE_OK;
    return rt_set_error(err, RTREE_INVALID_DATA,
                        "the cell probabilities must sum to 1, but sum to %.9g", total);
}

static rt_cell get_cell(const rtree_matrix *moments, int64_t i)
{
    double p = rt_matrix_get(moments, i, RT_CELL_PROBABILITY);
    if (p == 0)
        return (rt_cell){};
    return (rt_cell){.weight = p,
                     .mean = rt_matrix_get(moments, i, RT_CELL_MEAN),
                     .squares = p * rt_matrix_get(moments, i, RT_CELL_VARIANCE)};
}

static double get_noise(const rtree_matrix *moments, int64_t i)
{
    return moments->cols > RT_CELL_NOISE ? rt_matrix_get(moments, i, RT_CELL_NOISE) : 0;
}

[[nodiscard]] static rtree_status check_moments(const rtree_matrix *moments, rtree_error *err)
{
    RT_TRY(rt_matrix_check(moments, "moments", err));
    if (moments->cols != RT_MOMENT_COLUMN_COUNT && moments->cols != RT_MOMENT_COLUMN_COUNT - 1)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "moments must have the columns probability, mean, variance and "
                            "optionally noise, got %" PRId64 " columns",
                            moments->cols);
    double total = 0;
    for (int64_t i = 0; i < moments->rows; i++) {
        rt_cell cell = get_cell(moments, i);
        double noise = get_noise(moments, i),
               variance = rt_matrix_get(moments, i, RT_CELL_VARIANCE);
        total += cell.weight;
        if (cell.weight != 0 && !(cell.weight > 0 && isfinite(cell.mean) && isfinite(variance) &&
                                  noise >= 0 && noise <= variance * (1 + 1e-6)))
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "moments in row %" PRId64
                                " must be finite, with probability >= 0 and variance >= noise >= 0",
                                i);
    }
    return rt_check_total_probability(total, 0, err);
}

/* The distribution over training sets of a cell's prediction. */
typedef struct prediction_moments {
    double shift; /* its expectation minus the cell's mean */
    double variance;
} prediction_moments;

/* Returns the distribution for n training rows. If `cell` is empty, it predicts the mean of n rows
 * from `outside`. */
static prediction_moments compute_prediction_moments(rt_cell cell, rt_cell outside, int64_t n)
{
    double p = fmin(cell.weight, 1);
    if (p == 0)
        return (prediction_moments){outside.mean, outside.squares / outside.weight / (double)n};
    double nonempty_variance =
        cell.squares / cell.weight * rt_compute_inverse_binomial_moment(n, p);
    if (outside.weight == 0)
        return (prediction_moments){0, nonempty_variance};
    double log_empty_probability = (double)n * rt_log1p(-p),
           empty_probability = rt_exp(log_empty_probability);
    double difference = outside.mean - cell.mean;
    return (prediction_moments){
        empty_probability * difference,
        nonempty_variance +
            empty_probability * (outside.squares / outside.weight / (double)n -
                                 rt_expm1(log_empty_probability) * difference * difference)};
}

[[nodiscard]] static rtree_status predict_cells(const rtree_matrix *moments, int64_t rows,
                                                rt_arena *arena, prediction_moments **out,
                                                rtree_error *err)
{
    if (rows < 1)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT, "rows must be at least 1, got %" PRId64,
                            rows);
    rt_cell *after = RT_NEW_ZERO(arena, rt_cell, moments->rows), before = {};
    *out = RT_NEW(arena, prediction_moments, moments->rows);
    if (!after || !*out)
        return rt_set_out_of_memory(err);
    for (int64_t i = moments->rows - 1; i > 0; i--)
        after[i - 1] = rt_cell_merge(get_cell(moments, i), after[i]);
    for (int64_t i = 0; i < moments->rows; i++) {
        (*out)[i] =
            compute_prediction_moments(get_cell(moments, i), rt_cell_merge(before, after[i]), rows);
        before = rt_cell_merge(before, get_cell(moments, i));
    }
    return RTREE_OK;
}

typedef struct error_components {
    double noise, squared_bias, variance;
} error_components;

[[nodiscard]] static rtree_status create_error_table(const error_components *components,
                                                     int64_t rows, rtree_table **out,
                                                     rtree_error *err)
{
    static const char *const names[] = {"total", "noise", "squared_bias", "variance", "excess"};
    for (int64_t i = 0; i < rows; i++)
        if (!isfinite(components[i].noise + components[i].squared_bias + components[i].variance))
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "the total error in row %" PRId64 " is too large for a double", i);
    RT_TRY(rt_table_create(rows, 5, names, out, err));
    for (int64_t i = 0; i < rows; i++) {
        double *row = (*out)->values + 5 * i;
        row[1] = components[i].noise;
        row[2] = components[i].squared_bias;
        row[3] = components[i].variance;
        row[4] = row[2] + row[3];
        row[0] = row[1] + row[4];
    }
    return RTREE_OK;
}

/* Creates the table of the error of `predictions`, one per cell, averaged over x. */
[[nodiscard]] static rtree_status integrate_error(const rtree_matrix *moments,
                                                  const prediction_moments *predictions,
                                                  rtree_table **out, rtree_error *err)
{
    error_components sum = {};
    for (int64_t i = 0; i < moments->rows; i++) {
        rt_cell cell = get_cell(moments, i);
        if (cell.weight == 0)
            continue;
        double noise = cell.weight * get_noise(moments, i), shift = predictions[i].shift;
        sum.noise += noise;
        sum.squared_bias += fmax(cell.squares - noise, 0) + cell.weight * shift * shift;
        sum.variance += cell.weight * predictions[i].variance;
    }
    return create_error_table(&sum, 1, out, err);
}

rtree_status rtree_risk_ise(const rtree_matrix *moments, const rtree_matrix *predictions,
                            rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_TRY(check_moments(moments, err));
    RT_TRY(rt_matrix_check(predictions, "predictions", err));
    if (predictions->rows != moments->rows || predictions->cols != 1)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "predictions must have one column and %" PRId64
                            " rows, one per cell, got shape (%" PRId64 ", %" PRId64 ")",
                            moments->rows, predictions->rows, predictions->cols);
    for (int64_t i = 0; i < moments->rows; i++)
        if (!isfinite(rt_matrix_get(predictions, i, 0)))
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "predictions in row %" PRId64 " is not finite", i);
    rt_arena arena = {};
    prediction_moments *fixed = RT_NEW(&arena, prediction_moments, moments->rows);
    for (int64_t i = 0; fixed && i < moments->rows; i++)
        fixed[i] =
            (prediction_moments){rt_matrix_get(predictions, i, 0) - get_cell(moments, i).mean, 0};
    rtree_status status =
        fixed ? integrate_error(moments, fixed, out, err) : rt_set_out_of_memory(err);
    rt_arena_free(&arena);
    return status;
}

rtree_status rtree_risk_mise(const rtree_matrix *moments, int64_t rows, rtree_table **out,
                             rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_TRY(check_moments(moments, err));
    rt_arena arena = {};
    prediction_moments *predictions = nullptr;
    rtree_status status = predict_cells(moments, rows, &arena, &predictions, err);
    if (status == RTREE_OK)
        status = integrate_error(moments, predictions, out, err);
    rt_arena_free(&arena);
    return status;
}

[[nodiscard]] static rtree_status evaluate_points(const rtree_matrix *moments, int64_t rows,
                                                  const rtree_matrix *points, rt_arena *arena,
                                                  rtree_table **out, rtree_error *err)
{
    prediction_moments *predictions = nullptr;
    RT_TRY(predict_cells(moments, rows, arena, &predictions, err));
    error_components *components = RT_NEW(arena, error_components, points->rows);
    if (!components)
        return rt_set_out_of_memory(err);
    for (int64_t row = 0; row < points->rows; row++) {
        double cell = rt_matrix_get(points, row, 0), mean = rt_matrix_get(points, row, 1);
        double noise = rt_matrix_get(points, row, 2);
        if (!(cell >= 0 && cell < (double)moments->rows && cell == floor(cell) && isfinite(mean) &&
              isfinite(noise) && noise >= 0))
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "points in row %" PRId64 " must have a cell from 0 to %" PRId64
                                ", a finite mean and a finite noise >= 0",
                                row, moments->rows - 1);
        prediction_moments predicted = predictions[(int64_t)cell];
        double bias = get_cell(moments, (int64_t)cell).mean - mean + predicted.shift;
        components[row] = (error_components){noise, bias * bias, predicted.variance};
    }
    return create_error_table(components, points->rows, out, err);
}

rtree_status rtree_risk_mse(const rtree_matrix *moments, int64_t rows, const rtree_matrix *points,
                            rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    RT_TRY(check_moments(moments, err));
    RT_TRY(rt_matrix_check(points, "points", err));
    if (points->cols != 3)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "points must have the columns cell, mean and noise, got %" PRId64
                            " columns",
                            points->cols);
    rt_arena arena = {};
    rtree_status status = evaluate_points(moments, rows, points, &arena, out, err);
    rt_arena_free(&arena);
    return status;
}
