/* The gradients of the treatment scores: each row's influence on the node's effects (Athey,
 * Tibshirani and Wager 2019, equation 20). */
#include <math.h>
#include <string.h>

#include "math/linalg.h"
#include "score/linear.h"

/* Returns whether each of two arms has at least 2 * min_arm_rows[arm] rows. */
static bool can_split_both_arms(const rt_gradients *gradients, int64_t row_count,
                                int64_t upper_arm_count)
{
    return upper_arm_count >= 2 * (int64_t)gradients->min_arm_rows[1] &&
           row_count - upper_arm_count >= 2 * (int64_t)gradients->min_arm_rows[0];
}

/* The case of one outcome, treatment and instrument. `z_column` is the instrument's column in the
 * values: 1 or 2. Inlining specialises the loop on `weight` and `z_column`. */
__attribute__((always_inline)) static inline bool
compute_single_effect_gradients(const rt_score *score, const double *weight, int64_t z_column,
                                const int32_t *row_indices, int64_t row_count,
                                rt_gradients *gradients, double *restrict scratch)
{
    const double *values = score->values;
    int64_t column_count = score->column_count, upper_arm_count = 0;
    double *restrict y_values = gradients->gradient;
    double *w_values = scratch;
    double *z_values = scratch + (z_column - 1) * row_count;
    uint8_t *restrict arm = gradients->arm;
    double weight_sum = 0, y_mean = 0, w_mean = 0, z_mean = 0, zy = 0, zw = 0;
    for (int64_t i = 0; i < row_count; i++) {
        const double *value = values + row_indices[i] * column_count;
        double y = value[0], w = value[1], row_weight = rt_get_weight(weight, row_indices[i]);
        double weighted = row_weight * value[z_column];
        y_values[i] = y, w_values[i] = w, z_values[i] = value[z_column];
        weight_sum += row_weight, y_mean += row_weight * y, w_mean += row_weight * w,
            z_mean += weighted;
        zy += weighted * y, zw += weighted * w;
        arm[i] = value[column_count - 1] > 0;
    }
    double inverse = 1 / (weight ? weight_sum : (double)row_count);
    y_mean *= inverse, w_mean *= inverse, z_mean *= inverse;
    zy = zy * inverse - z_mean * y_mean, zw = zw * inverse - z_mean * w_mean;
    if (!rt_linear_has_arms(score))
        for (int64_t i = 0; i < row_count; i++)
            arm[i] = z_values[i] > z_mean;
    for (int64_t i = 0; i < row_count; i++)
        upper_arm_count += arm[i];
    if (!can_split_both_arms(gradients, row_count, upper_arm_count) ||
        fabs(zw) <= rt_linear_get_min_covariance(score))
        return false;
    double theta = zy / zw, intercept = y_mean - theta * w_mean;
    for (int64_t i = 0; i < row_count; i++)
        y_values[i] = (z_values[i] - z_mean) * (y_values[i] - intercept - theta * w_values[i]);
    return true;
}

/* Fills gradients->arm, and returns whether each arm has at least 2 * min_arm_rows[arm] rows. */
static bool assign_arms(const rt_score *score, const int32_t *row_indices, int64_t row_count,
                        rt_gradients *gradients)
{
    int32_t arm_row_counts[RT_MAX_ARMS] = {};
    for (int64_t i = 0; i < row_count; i++) {
        gradients->arm[i] = (uint8_t)rt_linear_get_arm(score, row_indices[i]);
        arm_row_counts[gradients->arm[i]]++;
    }
    for (int arm = 0; arm < score->arm_count; arm++)
        if (arm_row_counts[arm] / 2 < gradients->min_arm_rows[arm])
            return false;
    return true;
}

/* `columns` holds the centred variables; the outcome columns are overwritten with residuals. */
static void write_effect_gradients(const rt_score *score, const rt_linear_fit *fit,
                                   int64_t row_count, double *columns, rt_gradients *gradients)
{
    int64_t variable_count = rt_linear_count_variables(score);
    int64_t instrument_count = rt_linear_count_instruments(score);
    int64_t treatment_count = score->treatment_count, outcome_count = score->outcome_count;
    const double *w = columns + outcome_count * row_count;
    const double *z = columns + (variable_count - instrument_count) * row_count;
    double *leverage = columns + variable_count * row_count;
    for (int64_t m = 0; m < outcome_count; m++)
        for (int64_t k = 0; k < treatment_count; k++)
            rt_add_scaled(columns + m * row_count, -fit->theta[m * treatment_count + k],
                          w + k * row_count, row_count);
    for (int64_t k = 0; k < treatment_count; k++) {
        memset(leverage, 0, (size_t)row_count * sizeof *leverage);
        for (int64_t l = 0; l < instrument_count; l++)
            rt_add_scaled(leverage, fit->projection[k * instrument_count + l], z + l * row_count,
                          row_count);
        for (int64_t m = 0; m < outcome_count; m++) {
            double *gradient = gradients->gradient + (m * treatment_count + k) * gradients->stride;
            for (int64_t i = 0; i < row_count; i++)
                gradient[i] = columns[m * row_count + i] * leverage[i];
        }
    }
}

static bool compute_multiple_effect_gradients(const rt_score *score, const int32_t *row_indices,
                                              int64_t row_count, rt_gradients *gradients,
                                              double *scratch)
{
    int64_t variable_count = rt_linear_count_variables(score);
    double *means = rt_take_scratch(&scratch, score->moment_count);
    double *columns = rt_take_scratch(&scratch, (variable_count + 2) * row_count);
    rt_linear_fit fit;
    if (rt_linear_has_arms(score) && !assign_arms(score, row_indices, row_count, gradients))
        return false;
    rt_linear_average_moments(score, row_indices, nullptr, row_count, means, columns);
    if (rt_linear_solve(score, means, &fit, &scratch) != RTREE_REASON_NONE)
        return false;
    for (int64_t j = 0; j < variable_count; j++) {
        double mean = means[j];
        for (int64_t i = 0; i < row_count; i++)
            columns[j * row_count + i] -= mean;
    }
    for (int64_t i = 0; score->arm_count > 0 && !rt_linear_has_arms(score) && i < row_count; i++)
        gradients->arm[i] = columns[(variable_count - 1) * row_count + i] > 0;
    write_effect_gradients(score, &fit, row_count, columns, gradients);
    return true;
}

bool rt_linear_compute_gradients(const rt_score *score, const int32_t *row_indices,
                                 int64_t row_count, rt_gradients *gradients, double *scratch)
{
    const double *weight = score->weight;
    if (score->output_count > 1 || score->instrument_count > 1)
        return compute_multiple_effect_gradients(score, row_indices, row_count, gradients, scratch);
    if (weight)
        return compute_single_effect_gradients(score, weight, 1 + score->instrument_count,
                                               row_indices, row_count, gradients, scratch);
    return score->instrument_count ? compute_single_effect_gradients(score, nullptr, 2, row_indices,
                                                                     row_count, gradients, scratch)
                                   : compute_single_effect_gradients(score, nullptr, 1, row_indices,
                                                                     row_count, gradients, scratch);
}
