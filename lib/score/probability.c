/* Class probabilities: psi_k = 1{y = k} - theta_k.
 *
 * Values: the class code. `outcome_count` is the number of classes. */
#include <float.h>
#include <math.h>

#include "math/elementary.h"
#include "score/objective.h"
#include "score/scores.h"

[[nodiscard]] static rtree_status read_probability_data(rt_score *score, const rtree_data *data,
                                                        const rt_score_params *params,
                                                        rt_arena *arena, rtree_error *err)
{
    (void)params;
    double *values = nullptr, *constants = nullptr;
    RT_TRY(rt_score_require_role(score, data, RT_ROLE_OUTCOME, 1, err));
    RT_TRY(rt_score_count_codes(data, RT_ROLE_OUTCOME, score->weight, RT_MAX_OUTCOMES,
                                &score->outcome_count, err));
    RT_TRY(rt_score_allocate_values(score, 1, 0, arena, &values, &constants, err));
    rt_score_copy_column(score, data->roles[RT_ROLE_OUTCOME].values, values);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status configure_probability(rt_score *score,
                                                        const rt_score_params *params,
                                                        rt_arena *arena, rtree_error *err)
{
    (void)params, (void)arena;
    score->output_count = score->moment_count = score->outcome_count;
    score->gradient_count = rt_max(1, score->outcome_count - 1);
    return rt_score_require_valid_shape(score->column_count == 1 && score->outcome_count >= 1 &&
                                            score->outcome_count <= RT_MAX_OUTCOMES,
                                        err);
}

/* Helmert contrasts are an orthonormal basis for the centred class indicators, so the gain is the
 * decrease in Gini impurity with only class_count - 1 gradients. */
static bool compute_probability_gradients(const rt_score *score, const int32_t *row_indices,
                                          int64_t row_count, rt_gradients *gradients,
                                          double *scratch)
{
    bool varies = false;
    for (int64_t i = 0; i < row_count; i++) {
        scratch[i] = score->values[row_indices[i]];
        varies |= scratch[i] != scratch[0];
    }
    for (int64_t k = 0; varies && k < score->gradient_count; k++) {
        double *gradient = gradients->gradient + k * gradients->stride, code = (double)(k + 1);
        double lower_class_contrast = -1 / sqrt(code * (code + 1));
        double class_contrast = -code * lower_class_contrast;
        for (int64_t i = 0; i < row_count; i++)
            gradient[i] =
                (scratch[i] < code) * lower_class_contrast + (scratch[i] == code) * class_contrast;
    }
    return varies;
}

static void compute_class_indicators(const rt_score *score, const int32_t *row_indices,
                                     int64_t row_count, double *moments)
{
    for (int64_t i = 0; i < row_count; i++)
        for (int32_t k = 0; k < score->moment_count; k++)
            *moments++ = score->values[row_indices[i]] == k;
}

static rtree_reason solve_probability_moments(const rt_score *score, const double *means,
                                              double *theta, double *jacobian, double *scratch)
{
    (void)scratch;
    int64_t class_count = score->outcome_count;
    double probability_sum = 0; /* 1 up to rounding; dividing by it keeps theta <= 1 */
    for (int64_t k = 0; k < class_count; k++)
        probability_sum += means[k];
    for (int64_t k = 0; k < class_count; k++) {
        theta[k] = means[k] / probability_sum;
        for (int64_t m = 0; jacobian && m < class_count; m++)
            *jacobian++ = k == m;
    }
    return RTREE_REASON_NONE;
}

static double compute_brier_loss(const rt_score *score, int64_t row, const double *theta,
                                 double *scratch)
{
    (void)scratch;
    double loss = 0;
    for (int32_t k = 0; k < score->output_count; k++) {
        double residual = (score->values[row] == k) - theta[k];
        loss += residual * residual;
    }
    return loss;
}

[[nodiscard]] static rtree_status read_test_classes(const rt_score *score, rt_test_rows *rows,
                                                    rt_arena *arena, rtree_error *err)
{
    (void)score, (void)arena;
    int64_t class_count = 0;
    RT_TRY(rt_test_rows_require_role(rows, RT_ROLE_OUTCOME, 1, err));
    return rt_score_count_codes(&rows->data, RT_ROLE_OUTCOME, rows->score.weight, RT_MAX_OUTCOMES,
                                &class_count, err);
}

/* A class that the training data lacked has probability 0. The floor keeps the loss finite. */
static double compute_log_loss(const rt_score *score, const rt_test_rows *rows, int64_t row,
                               const double *theta)
{
    int64_t code = (int64_t)rt_test_rows_get_outcome(rows, row);
    return -rt_log(fmax(code < score->output_count ? theta[code] : 0, DBL_EPSILON));
}

static rt_domain get_class_domain(const rt_score *score, int64_t output)
{
    (void)score, (void)output;
    return RT_PROBABILITY_DOMAIN;
}

static rt_joint_constraint get_simplex_constraint(const rt_score *score)
{
    (void)score;
    return (rt_joint_constraint){.is_simplex = true};
}

static int64_t get_probability_scratch_size(const rt_score *score, int64_t row_count,
                                            int64_t term_count)
{
    (void)score, (void)term_count;
    return row_count;
}

static void append_class_name(const rt_score *score, int64_t output, rtree_buffer *name)
{
    (void)score;
    rt_buffer_append_format(name, "class %" PRId64, output);
}

const rt_score_type rt_probability_score = {
    .name = "probability",
    .objective = &rt_softmax_objective,
    .read_data = read_probability_data,
    .configure = configure_probability,
    .compute_gradients = compute_probability_gradients,
    .compute_row_moments = compute_class_indicators,
    .solve_moments = solve_probability_moments,
    .compute_loss = compute_brier_loss,
    .read_test_rows = read_test_classes,
    .compute_test_loss = compute_log_loss,
    .get_domain = get_class_domain,
    .get_joint_constraint = get_simplex_constraint,
    .get_scratch_size = get_probability_scratch_size,
    .append_output_name = append_class_name,
};
