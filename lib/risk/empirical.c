/* Error estimated from data: SISE, and ISE and MSE on a test set. */
#include "base/sort.h"
#include "data/sample.h"
#include "risk/cell.h"
#include "risk/transfer_table.h"

/* Checks that `matrix` has one row per row of `data`, and is finite wherever the weight is
 * positive. */
[[nodiscard]] static rtree_status check_row_values(const rtree_matrix *matrix, const char *name,
                                                   const rtree_data *data, rtree_error *err)
{
    RT_TRY(rt_matrix_check(matrix, name, err));
    RT_TRY(rt_data_require(data, RT_ROLE_OUTCOME, "an error estimate", err));
    if (matrix->rows != data->x.rows)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "%s has %" PRId64 " rows, but the data has %" PRId64, name,
                            matrix->rows, data->x.rows);
    for (int64_t row = 0; row < matrix->rows; row++)
        for (int64_t j = 0; j < matrix->cols; j++)
            if (!isfinite(rt_matrix_get(matrix, row, j)) &&
                rt_get_weight(data->roles[RT_ROLE_WEIGHT].values, row) > 0)
                return rt_set_error(err, RTREE_INVALID_DATA, "%s in row %" PRId64 " is not finite",
                                    name, row);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status set_overflow_error(rtree_error *err)
{
    return rt_set_error(err, RTREE_INVALID_DATA, "the squared errors are too large for a double");
}

[[nodiscard]] static rtree_status compute_sise(const rtree_data *data, const rtree_matrix *cells,
                                               const rtree_options *options, rt_arena *arena,
                                               double *sise, rtree_error *err)
{
    rt_sample sample;
    RT_TRY(rt_sample_create(data, options, arena, &sample, err));
    rt_sort_item *items = RT_NEW(arena, rt_sort_item, 2 * sample.active_row_count);
    if (!items)
        return rt_set_out_of_memory(err);
    for (int64_t i = 0; i < sample.active_row_count; i++)
        items[i] = (rt_sort_item){rt_get_sort_key(rt_matrix_get(cells, sample.unit_rows[i], 0)),
                                  sample.unit_rows[i]};
    rt_sort_items(items, items + sample.active_row_count, sample.active_row_count);

    const double *y = data->roles[RT_ROLE_OUTCOME].values;
    double sum = 0, weight = 0;
    for (int64_t i = 0; i < sample.active_row_count;) {
        rt_sort_item first = items[i];
        rt_cell cell = {};
        for (; i < sample.active_row_count && items[i].key == first.key; i++)
            rt_cell_add(&cell, y[items[i].index] - y[first.index],
                        rt_get_weight(sample.weight, items[i].index));
        if (cell.pairs == 0)
            return rt_set_error(
                err, RTREE_INVALID_DATA,
                "row %d is the only row in its cell, but SISE requires at least two rows per cell",
                first.index);
        sum += cell.squares * rt_get_sise_factor(rt_cell_get_bessel_factor(cell));
        weight += cell.weight;
    }
    if (!isfinite(sum))
        return set_overflow_error(err);
    *sise = sum / weight;
    return RTREE_OK;
}

rtree_status rtree_risk_sise(const rtree_data *data, const rtree_matrix *cells,
                             const rtree_options *options, double *sise, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(data);
    RT_REQUIRE(sise);
    RT_TRY(check_row_values(cells, "cells", data, err));
    if (cells->cols != 1 || data->roles[RT_ROLE_OUTCOME].column_count != 1)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "cells and outcome must each have one column, got %" PRId64
                            " and %" PRId64,
                            cells->cols, data->roles[RT_ROLE_OUTCOME].column_count);
    rt_arena arena = {};
    rtree_status status = compute_sise(data, cells, options, &arena, sise, err);
    rt_arena_free(&arena);
    return status;
}

/* Returns the weighted sum of (squared error - centre) in output j, over the rows of sampling unit
 * `unit`. */
static double sum_unit_errors(const rtree_data *data, const rtree_matrix *predictions,
                              const rt_sample *sample, int64_t unit, int64_t j, double centre)
{
    const double *y = data->roles[RT_ROLE_OUTCOME].values;
    double sum = 0;
    for (int64_t i = sample->unit_offsets[unit]; i < sample->unit_offsets[unit + 1]; i++) {
        int64_t row = sample->unit_rows[i];
        double difference = y[row * predictions->cols + j] - rt_matrix_get(predictions, row, j);
        sum += rt_get_weight(sample->weight, row) * (difference * difference - centre);
    }
    return sum;
}

[[nodiscard]] static rtree_status tabulate_ise(const rtree_data *data,
                                               const rtree_matrix *predictions,
                                               const rt_sample *sample, double *values,
                                               rtree_error *err)
{
    double total_weight = (double)sample->active_row_count, unit_count = (double)sample->unit_count;
    for (int64_t j = 0; j < predictions->cols; j++) {
        double ise = 0, relative_squares = 0;
        for (int64_t unit = 0; unit < sample->unit_count; unit++)
            ise += sum_unit_errors(data, predictions, sample, unit, j, 0);
        ise /= total_weight;
        if (!isfinite(ise))
            return set_overflow_error(err);
        for (int64_t unit = 0; ise > 0 && unit < sample->unit_count; unit++) {
            double relative_deviation =
                sum_unit_errors(data, predictions, sample, unit, j, ise) / total_weight / ise;
            relative_squares += relative_deviation * relative_deviation;
        }
        values[2 * j] = ise;
        values[2 * j + 1] =
            unit_count > 1 ? ise * sqrt(relative_squares * unit_count / (unit_count - 1)) : NAN;
    }
    if (unit_count < 2)
        rt_set_message(err, "std_error is NaN: it requires at least two rows or clusters");
    return RTREE_OK;
}

rtree_status rtree_risk_test_ise(const rtree_data *data, const rtree_matrix *predictions,
                                 const rtree_options *options, rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    static const char *const names[] = {"ise", "std_error"};
    RT_REQUIRE(data);
    RT_TRY(check_row_values(predictions, "predictions", data, err));
    if (predictions->cols != data->roles[RT_ROLE_OUTCOME].column_count)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "predictions has %" PRId64 " columns, but the outcome has %" PRId64,
                            predictions->cols, data->roles[RT_ROLE_OUTCOME].column_count);
    rtree_table *table = nullptr;
    RT_TRY(rt_table_create(predictions->cols, 2, names, &table, err));
    rt_arena arena = {};
    rt_sample sample;
    rtree_status status = rt_sample_create(data, options, &arena, &sample, err);
    if (status == RTREE_OK)
        status = tabulate_ise(data, predictions, &sample, table->values, err);
    rt_arena_free(&arena);
    return rt_transfer_table(status, table, out);
}

[[nodiscard]] static rtree_status tabulate_mse(const rtree_data *data,
                                               const rtree_matrix *predictions, double *values,
                                               rtree_error *err)
{
    const double *y = data->roles[RT_ROLE_OUTCOME].values;
    double fit_count = (double)predictions->cols;
    for (int64_t row = 0; row < predictions->rows; row++, values += 4) {
        rt_cell errors = {};
        for (int64_t fit = 0; fit < predictions->cols; fit++)
            rt_cell_add(&errors, rt_matrix_get(predictions, row, fit) - y[row], 1);
        double bias = errors.mean, variance = errors.squares / fit_count,
               mse = bias * bias + variance;
        if (!isfinite(mse))
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "the squared errors in row %" PRId64 " are not finite", row);
        double relative_squares = 0;
        for (int64_t fit = 0; mse > 0 && fit < predictions->cols; fit++) {
            double difference = rt_matrix_get(predictions, row, fit) - y[row],
                   excess = difference * difference / mse - 1;
            relative_squares += excess * excess;
        }
        values[0] = mse;
        values[1] = mse * sqrt(relative_squares / fit_count / (fit_count - 1));
        values[2] = bias * bias;
        values[3] = variance;
    }
    return RTREE_OK;
}

rtree_status rtree_risk_test_mse(const rtree_data *data, const rtree_matrix *predictions,
                                 const rtree_options *options, rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    static const char *const names[] = {"mse", "std_error", "squared_bias", "variance"};
    (void)options;
    RT_REQUIRE(data);
    RT_TRY(check_row_values(predictions, "predictions", data, err));
    if (predictions->cols < 2 || data->roles[RT_ROLE_OUTCOME].column_count != 1)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "the MSE requires one outcome column and two or more columns of "
                            "predictions, got %" PRId64 " and %" PRId64
                            "; for one fit, use rtree_risk_test_ise",
                            data->roles[RT_ROLE_OUTCOME].column_count, predictions->cols);
    rtree_table *table = nullptr;
    RT_TRY(rt_table_create(predictions->rows, 4, names, &table, err));
    return rt_transfer_table(tabulate_mse(data, predictions, table->values, err), table, out);
}
