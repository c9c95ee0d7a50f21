/* Reads, summarises and gathers the columns of rt_score.values. */
#include <math.h>

#include "base/sort.h"
#include "score/scores.h"

static constexpr double MAX_ABS_VALUE = 1e140;

rtree_status rt_score_require_role(const rt_score *score, const rtree_data *data, rt_role_id role,
                                   int64_t max_columns, rtree_error *err)
{
    char required_by[64];
    (void)snprintf(required_by, sizeof required_by, "the %s score", score->type->name);
    RT_TRY(rt_data_require(data, role, required_by, err));
    rt_role input = data->roles[role];
    if (input.column_count > max_columns)
        return rt_set_error(err, max_columns == 1 ? RTREE_INVALID_DATA : RTREE_LIMIT_EXCEEDED,
                            "%s has %" PRId64 " columns, but %s takes at most %" PRId64,
                            rt_role_get_name(role), input.column_count, required_by, max_columns);
    for (int64_t i = 0; i < score->row_count * input.column_count; i++)
        if (fabs(input.values[i]) > MAX_ABS_VALUE &&
            rt_get_weight(score->weight, i / input.column_count) > 0)
            return rt_set_error(
                err, RTREE_LIMIT_EXCEEDED,
                "%s in row %" PRId64 " is %g, but its absolute value must be at most %g",
                rt_role_get_name(role), i / input.column_count, input.values[i], MAX_ABS_VALUE);
    return RTREE_OK;
}

rtree_status rt_test_rows_require_role(const rt_test_rows *rows, rt_role_id role,
                                       int64_t column_count, rtree_error *err)
{
    int64_t actual_count = rows->data.roles[role].column_count;
    if (actual_count > 0 && actual_count != column_count)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "%s has %" PRId64 " columns, but the model was fitted with %" PRId64,
                            rt_role_get_name(role), actual_count, column_count);
    return rt_score_require_role(&rows->score, &rows->data, role, column_count, err);
}

rtree_status rt_score_count_codes(const rtree_data *data, rt_role_id role, const double *weight,
                                  int64_t max_code_count, int64_t *code_count, rtree_error *err)
{
    *code_count = 0;
    for (int64_t row = 0; row < data->x.rows; row++) {
        double code = data->roles[role].values[row];
        if (rt_get_weight(weight, row) == 0)
            continue;
        bool is_natural = code >= 0 && code == floor(code);
        if (!is_natural || code >= (double)max_code_count)
            return rt_set_error(err, is_natural ? RTREE_LIMIT_EXCEEDED : RTREE_INVALID_DATA,
                                "%s in row %" PRId64
                                " is %g, but must be a code from 0 to %" PRId64,
                                rt_role_get_name(role), row, code, max_code_count - 1);
        *code_count = rt_max(*code_count, (int64_t)code + 1);
    }
    return RTREE_OK;
}

rtree_status rt_score_require_outcome(const rt_score *score, const rtree_data *data,
                                      bool (*is_valid)(double), const char *domain,
                                      rtree_error *err)
{
    RT_TRY(rt_score_require_role(score, data, RT_ROLE_OUTCOME, 1, err));
    const double *outcome = data->roles[RT_ROLE_OUTCOME].values;
    for (int64_t row = 0; row < score->row_count; row++)
        if (rt_get_weight(score->weight, row) > 0 && !is_valid(outcome[row]))
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "outcome in row %" PRId64
                                " is %g, but for the %s score it must be %s",
                                row, outcome[row], score->type->name, domain);
    return RTREE_OK;
}

rtree_status rt_score_allocate_values(rt_score *score, int64_t column_count, int64_t constant_count,
                                      rt_arena *arena, double **values, double **constants,
                                      rtree_error *err)
{
    score->column_count = column_count;
    score->constant_count = constant_count;
    score->values = *values = RT_NEW_ZERO(arena, double, score->row_count *column_count);
    score->constants = *constants = RT_NEW_ZERO(arena, double, constant_count);
    return *values && *constants ? RTREE_OK : rt_set_out_of_memory(err);
}

const int32_t *rt_score_list_active_rows(const rt_score *score, rt_arena *arena, int64_t *row_count)
{
    int32_t *row_indices = RT_NEW(arena, int32_t, score->row_count);
    *row_count = 0;
    for (int32_t row = 0; row_indices && row < score->row_count; row++)
        if (rt_get_weight(score->weight, row) > 0)
            row_indices[(*row_count)++] = row;
    return row_indices;
}

rtree_status rt_score_require_valid_shape(bool is_valid, rtree_error *err)
{
    return is_valid ? RTREE_OK
                    : rt_set_error(err, RTREE_INVALID_MODEL,
                                   "the model is corrupt: its score has inconsistent dimensions");
}

double rt_score_copy_shifted_column(const rt_score *score, rt_role role, int64_t column,
                                    double *values)
{
    double min = INFINITY, max = -INFINITY;
    for (int64_t row = 0; row < score->row_count; row++) {
        double value = role.values[row * role.column_count + column];
        if (rt_get_weight(score->weight, row) > 0) {
            min = value < min ? value : min;
            max = value > max ? value : max;
        }
    }
    double origin = min > 0 ? min : fmin(max, 0);
    for (int64_t row = 0; row < score->row_count; row++)
        if (rt_get_weight(score->weight, row) > 0)
            values[row * score->column_count] =
                role.values[row * role.column_count + column] - origin;
    return origin;
}

void rt_score_copy_column(const rt_score *score, const double *role, double *values)
{
    for (int64_t row = 0; row < score->row_count; row++)
        if (rt_get_weight(score->weight, row) > 0)
            values[row * score->column_count] = role[row];
}

double rt_score_compute_median(const rt_score *score, bool absolute, rt_arena *arena)
{
    rt_arena temporary_arena = {};
    double *keys = RT_NEW(&temporary_arena, double, score->row_count), weight_sum = 0, median = 0;
    for (int64_t row = 0; keys && row < score->row_count; row++) {
        keys[row] = absolute ? fabs(score->values[row]) : score->values[row];
        weight_sum += rt_get_weight(score->weight, row);
    }
    const int32_t *order = keys ? rt_argsort(keys, 1, score->row_count, &temporary_arena) : nullptr;
    /* The 1e-12 keeps rounding error from deciding between the two middle values. */
    double remaining_weight = weight_sum * (0.5 - 1e-12);
    for (int64_t i = 0; order && i < score->row_count && remaining_weight > 0; i++) {
        median = keys[order[i]];
        remaining_weight -= rt_get_weight(score->weight, order[i]);
    }
    arena->failed |= temporary_arena.failed;
    rt_arena_free(&temporary_arena);
    return median;
}

double rt_compute_robust_scale(const double *residuals, const double *weight, int64_t row_count,
                               rt_arena *arena)
{
    constexpr double STDDEV_PER_MEDIAN_DEVIATION = 1.482602218505602;
    rt_score column = {
        .row_count = row_count, .column_count = 1, .values = residuals, .weight = weight};
    double scale = STDDEV_PER_MEDIAN_DEVIATION * rt_score_compute_median(&column, true, arena);
    return scale > 0 ? scale : rt_score_compute_stddev(&column, residuals);
}

rtree_status rt_score_read_centred_outcome(rt_score *score, const rtree_data *data, rt_arena *arena,
                                           double **constants, rtree_error *err)
{
    double *values = nullptr;
    score->outcome_count = 1;
    RT_TRY(rt_score_require_role(score, data, RT_ROLE_OUTCOME, 1, err));
    RT_TRY(rt_score_allocate_values(score, 1, 2, arena, &values, constants, err));
    rt_score_copy_column(score, data->roles[RT_ROLE_OUTCOME].values, values);
    double median = **constants = rt_score_compute_median(score, false, arena);
    for (int64_t row = 0; row < score->row_count; row++)
        values[row] -= median;
    return arena->failed ? rt_set_out_of_memory(err) : RTREE_OK;
}

double rt_score_compute_mean(const rt_score *score, const double *values)
{
    double weight_sum = 0, sum = 0;
    for (int64_t row = 0; row < score->row_count; row++) {
        weight_sum += rt_get_weight(score->weight, row);
        sum += rt_get_weight(score->weight, row) * values[row * score->column_count];
    }
    return sum / weight_sum;
}

double rt_score_compute_stddev(const rt_score *score, const double *values)
{
    double mean = rt_score_compute_mean(score, values), weight_sum = 0, square_sum = 0;
    for (int64_t row = 0; row < score->row_count; row++) {
        double weight = rt_get_weight(score->weight, row);
        double deviation = values[row * score->column_count] - mean;
        weight_sum += weight;
        square_sum += weight * deviation * deviation;
    }
    return sqrt(square_sum / weight_sum);
}

bool rt_score_gather_gradient(const rt_score *score, int64_t column, double factor,
                              const int32_t *row_indices, int64_t row_count, double *gradient)
{
    const double *value = score->values + column;
    int64_t column_count = score->column_count;
    double first = value[row_indices[0] * column_count];
    for (int64_t i = 0; i < row_count; i++)
        gradient[i] = (value[row_indices[i] * column_count] - first) * factor;
    for (int64_t i = 1; i < row_count; i++)
        if (gradient[i] != 0)
            return true;
    return false;
}

void rt_score_gather_moments(const rt_score *score, const int32_t *row_indices, int64_t row_count,
                             double *moments)
{
    int64_t column_count = score->column_count;
    for (int64_t k = 0; k < column_count; k++)
        for (int64_t i = 0; i < row_count; i++)
            moments[i * column_count + k] = score->values[row_indices[i] * column_count + k];
}
