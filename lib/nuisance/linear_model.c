#include "nuisance/linear_model.h"

#include <math.h>
#include <string.h>

#include "math/elementary.h"
#include "math/linalg.h"

/* A column is constant within levels if its largest deviation shrinks by this factor. */
static constexpr double WITHIN_TOLERANCE = 1e-9;
/* A regressor is clamped to this multiple of its range in the other folds, so that an outlier
 * cannot get an arbitrarily wrong prediction. */
static constexpr double MAX_EXTRAPOLATION = 2;

bool rt_linear_model_init(rt_linear_model *model, const rt_sample *sample, rt_arena *arena)
{
    *model = (rt_linear_model){};
    rt_ordered_rows *rows = &model->rows;
    rows->row_indices = RT_NEW(arena, int32_t, sample->active_row_count);
    rows->unit_ids = RT_NEW(arena, int32_t, sample->active_row_count);
    rows->weights = RT_NEW(arena, double, sample->active_row_count);
    if (arena->failed)
        return false;
    for (int32_t fold = 0; fold < RT_FOLD_COUNT; fold++) {
        for (int64_t unit = fold; unit < sample->unit_count; unit += RT_FOLD_COUNT)
            for (int64_t i = sample->unit_offsets[unit]; i < sample->unit_offsets[unit + 1]; i++) {
                rows->row_indices[rows->row_count] = sample->unit_rows[i];
                rows->unit_ids[rows->row_count] = (int32_t)unit;
                rows->weights[rows->row_count++] =
                    rt_get_weight(sample->weight, sample->unit_rows[i]);
            }
        model->fold_offsets[fold + 1] = rows->row_count;
    }
    return true;
}

static double *get_column(const rt_linear_model *model, int64_t column)
{
    return model->columns + column * model->rows.row_count;
}

static double *get_products(const rt_linear_model *model, int64_t fold, int64_t column)
{
    return model->products + (fold * model->capacity + column) * model->capacity;
}

/* Adds the column above the stack to the Gram matrices, and returns its index. */
static int64_t add_products(rt_linear_model *model)
{
    int64_t column = model->column_count++;
    model->is_ignored[column] = false;
    rt_multiply(model->weighted_column, model->rows.weights, get_column(model, column),
                model->rows.row_count);
    for (int fold = 0; fold < RT_FOLD_COUNT; fold++) {
        int64_t begin = model->fold_offsets[fold], count = model->fold_offsets[fold + 1] - begin;
        for (int64_t j = 0; j <= column; j++)
            get_products(model, fold, column)[j] =
                rt_dot_long(model->weighted_column + begin, get_column(model, j) + begin, count);
    }
    return column;
}

bool rt_linear_model_reserve(rt_linear_model *model, int64_t capacity, rt_arena *arena)
{
    model->capacity = ++capacity;
    model->columns = RT_NEW(arena, double, model->rows.row_count *capacity);
    model->scales = RT_NEW(arena, double, capacity);
    model->is_ignored = RT_NEW(arena, bool, capacity);
    model->products = RT_NEW(arena, double, RT_FOLD_COUNT * model->capacity * capacity);
    model->coefficients = RT_NEW(arena, double, capacity);
    model->bounds = RT_NEW(arena, double, 2 * capacity);
    model->factor = RT_NEW(arena, double, model->capacity *capacity);
    model->weighted_column = RT_NEW(arena, double, model->rows.row_count);
    if (arena->failed)
        return false;
    for (int64_t i = 0; i < model->rows.row_count; i++)
        model->columns[i] = 1;
    model->scales[0] = 1;
    (void)add_products(model);
    return true;
}

static double find_max_magnitude(const double *values, int64_t count)
{
    double magnitude = 0;
    for (int64_t i = 0; i < count; i++)
        magnitude = fabs(values[i]) > magnitude ? fabs(values[i]) : magnitude;
    return magnitude;
}

double rt_linear_model_read_column(const rt_linear_model *model, const rtree_matrix *source,
                                   int64_t column, double *values)
{
    const rt_ordered_rows *rows = &model->rows;
    /* Subtracting the first value makes a constant column exactly 0. */
    double offset = NAN, sum = 0, total_weight = 0;
    for (int64_t i = 0; i < rows->row_count; i++) {
        values[i] = rt_matrix_get(source, rows->row_indices[i], column);
        if (!isfinite(values[i]))
            continue;
        offset = isnan(offset) ? values[i] : offset;
        values[i] -= offset;
        sum += rows->weights[i] * values[i];
        total_weight += rows->weights[i];
    }
    double mean = total_weight > 0 ? sum / total_weight : 0;
    for (int64_t i = 0; i < rows->row_count; i++)
        values[i] = isfinite(values[i]) ? values[i] - mean : 0;
    double scale = find_max_magnitude(values, rows->row_count);
    if (scale == 0)
        return 1;
    for (int64_t i = 0; i < rows->row_count; i++)
        values[i] /= scale;
    rt_remove_level_effects(model->effects, model->effect_count, rows, values);
    if (model->effect_count > 0 && find_max_magnitude(values, rows->row_count) < WITHIN_TOLERANCE)
        memset(values, 0, (size_t)rows->row_count * sizeof *values);
    return scale;
}

int64_t rt_linear_model_push(rt_linear_model *model, const rtree_matrix *source, int64_t column)
{
    model->scales[model->column_count] =
        rt_linear_model_read_column(model, source, column, get_column(model, model->column_count));
    return add_products(model);
}

/* Fits the coefficients without the rows of `held_out_fold`, which may be -1. */
static void solve_without_fold(rt_linear_model *model, int held_out_fold)
{
    int64_t count = model->column_count - 1;
    for (int64_t i = 0; i <= count; i++) {
        double *row = i < count ? model->factor + i * count : model->coefficients;
        int64_t length = i < count ? i + 1 : count;
        memset(row, 0, (size_t)count * sizeof *row);
        for (int fold = 0; fold < RT_FOLD_COUNT && !model->is_ignored[i]; fold++)
            if (fold != held_out_fold)
                rt_add_scaled(row, 1, get_products(model, fold, i), length);
        for (int64_t j = 0; j < length; j++)
            row[j] = model->is_ignored[j] ? 0 : row[j];
    }
    (void)rt_cholesky(model->factor, count, RT_RANK_TOLERANCE);
    rt_cholesky_solve(model->factor, count, model->coefficients);
}

void rt_linear_model_solve(rt_linear_model *model)
{
    solve_without_fold(model, -1);
    int64_t count = model->column_count - 1;
    for (int64_t j = 0; j < count; j++)
        model->coefficients[j] = model->coefficients[j] * model->scales[count] / model->scales[j];
}

/* Returns the second largest of the folds' maxima of sign * values. Only the fold with the largest
 * maximum has values above it, and it is the maximum of that fold's training rows. */
static double find_extrapolation_bound(const rt_linear_model *model, const double *values,
                                       double sign)
{
    double largest = 0, second_largest = 0;
    for (int fold = 0; fold < RT_FOLD_COUNT; fold++) {
        double maximum = 0;
        for (int64_t i = model->fold_offsets[fold]; i < model->fold_offsets[fold + 1]; i++)
            maximum = sign * values[i] > maximum ? sign * values[i] : maximum;
        second_largest = fmax(second_largest, fmin(largest, maximum));
        largest = fmax(largest, maximum);
    }
    return second_largest;
}

void rt_linear_model_pop_residuals(rt_linear_model *model, double *residuals)
{
    int64_t count = model->column_count - 1;
    for (int64_t j = 0; j < count; j++) {
        model->bounds[2 * j] =
            -MAX_EXTRAPOLATION * find_extrapolation_bound(model, get_column(model, j), -1);
        model->bounds[2 * j + 1] =
            MAX_EXTRAPOLATION * find_extrapolation_bound(model, get_column(model, j), 1);
    }
    double *response = get_column(model, count);
    for (int fold = 0; fold < RT_FOLD_COUNT; fold++) {
        solve_without_fold(model, fold);
        for (int64_t j = 0; j < count; j++) {
            const double *values = get_column(model, j);
            double low = model->bounds[2 * j], high = model->bounds[2 * j + 1],
                   coefficient = model->coefficients[j];
            for (int64_t i = model->fold_offsets[fold]; i < model->fold_offsets[fold + 1]; i++)
                response[i] -= coefficient * (values[i] < low    ? low
                                              : values[i] > high ? high
                                                                 : values[i]);
        }
    }
    for (int64_t i = 0; i < model->rows.row_count; i++)
        residuals[model->rows.row_indices[i]] = response[i] * model->scales[count];
    model->column_count--;
}

double rt_compute_z_statistic(const rt_ordered_rows *rows, const double *values)
{
    double sum = 0, sum_of_squares = 0, unit_sum = 0, unit_count = 0;
    for (int64_t i = 0; i < rows->row_count; i++) {
        unit_sum += rows->weights[i] * values[i];
        if (i + 1 < rows->row_count && rows->unit_ids[i + 1] == rows->unit_ids[i])
            continue;
        sum += unit_sum;
        sum_of_squares += unit_sum * unit_sum;
        unit_sum = 0;
        unit_count++;
    }
    if (unit_count < 2 || !(sum_of_squares > 0))
        return 0;
    return sum / sqrt(fmax(0, sum_of_squares - rt_square(sum) / unit_count) * unit_count /
                      (unit_count - 1));
}
