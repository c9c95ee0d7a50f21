/* The custom score, which the caller supplies as callbacks.
 *
 * Values: the outcome, treatment and instrument. Constants: the solution on all rows, which is the
 * initial value of every other solve; each parameter's scale; the sign for bracketing, or 0 for
 * Newton's method. */
#include "score/custom.h"

#include <math.h>
#include <string.h>

#include "math/linalg.h"
#include "score/objective.h"

static constexpr int MAX_PARAMETERS = 64;

/* Gradients need only an approximate root. */
static constexpr double NODE_TOLERANCE = 1e-6;
static constexpr double QUERY_TOLERANCE = 1e-12;

typedef struct score_callbacks {
    rt_callback score, jacobian;
} score_callbacks;

rtree_status rtree_options_set_score(rtree_options *options, rtree_score_fn score,
                                     rtree_score_fn jacobian, void *context, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_REQUIRE(options);
    RT_REQUIRE(score);
    RT_TRY(rtree_options_set_string(options, "score", rt_custom_score.name, err));
    options->callbacks[RT_CALLBACK_SCORE] = (rt_callback){(void (*)(void))score, context};
    options->callbacks[RT_CALLBACK_JACOBIAN] = (rt_callback){(void (*)(void))jacobian, context};
    return RTREE_OK;
}

bool rt_equation_call(rt_equation *equation, rt_callback callback, const double *theta, double *out)
{
    rtree_score_fn function = (rtree_score_fn)callback.function;
    equation->callback_failed =
        equation->callback_failed || !function ||
        RT_RUN_CALLBACK(function(callback.context, equation->observations, equation->row_count,
                                 equation->column_count, theta, equation->parameter_count, out)) !=
            0;
    return !equation->callback_failed;
}

rtree_status rt_equation_check_callbacks(const rt_equation *equation, rtree_error *err)
{
    return equation->callback_failed
               ? rt_set_error(err, RTREE_CALLBACK_FAILED, "the caller's score or Jacobian failed")
               : RTREE_OK;
}

bool rt_equation_evaluate(rt_equation *equation, const double *theta, double *mean,
                          double *mean_abs)
{
    bool finite = rt_equation_call(equation, equation->score, theta, equation->psi);
    for (int64_t j = 0; j < equation->parameter_count && finite; j++) {
        double sum = 0, abs_sum = 0;
        for (int64_t i = 0; i < equation->row_count; i++) {
            double term = equation->alpha[i] * equation->psi[i * equation->parameter_count + j];
            sum += term, abs_sum += fabs(term);
        }
        /* The callers that pass scalars use bracketing, which requires parameter_count == 1. */
        /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound) */
        mean[j] = sum, mean_abs[j] = abs_sum;
        finite = isfinite(abs_sum);
    }
    return finite;
}

static int64_t get_parameter_count(const rt_score *score)
{
    return score->constant_count / 2;
}

static int64_t get_custom_scratch_size(const rt_score *score, int64_t row_count, int64_t term_count)
{
    (void)term_count;
    int64_t parameter_count = get_parameter_count(score);
    return row_count * (1 + score->column_count + 2 * parameter_count) +
           parameter_count * (parameter_count + 1) +
           rt_equation_get_scratch_size(row_count, parameter_count);
}

rt_equation rt_equation_create(const rt_score *score, const int32_t *row_indices,
                               const double *alpha, int64_t row_count, double *scratch)
{
    const score_callbacks *callbacks = score->state;
    int64_t column_count = score->column_count, parameter_count = get_parameter_count(score);
    double *observations = rt_take_scratch(&scratch, row_count * column_count);
    double *normalized_weights = rt_take_scratch(&scratch, row_count);
    double weight_sum = 0;
    for (int64_t i = 0; i < row_count; i++) {
        for (int64_t j = 0; j < column_count; j++)
            observations[i * column_count + j] = score->values[row_indices[i] * column_count + j];
        weight_sum += rt_get_weight(score->weight, row_indices[i]);
    }
    for (int64_t i = 0; !alpha && i < row_count; i++)
        normalized_weights[i] = rt_get_weight(score->weight, row_indices[i]) / weight_sum;
    return (rt_equation){.score = callbacks->score,
                         .jacobian = callbacks->jacobian,
                         .row_count = row_count,
                         .column_count = column_count,
                         .parameter_count = parameter_count,
                         .observations = observations,
                         .alpha = alpha ? alpha : normalized_weights,
                         .scales = score->constants + parameter_count,
                         .psi = scratch,
                         .scratch = scratch + row_count * parameter_count};
}

double rt_custom_get_bracket_sign(const rt_score *score)
{
    return score->constants[score->constant_count - 1];
}

static rtree_reason solve_equation(const rt_score *score, rt_equation *equation, double tolerance,
                                   double *theta)
{
    memcpy(theta, score->constants, (size_t)equation->parameter_count * sizeof *theta);
    return rt_custom_get_bracket_sign(score) != 0
               ? rt_bracket_solve(equation, rt_custom_get_bracket_sign(score), tolerance, theta)
               : rt_newton_solve(equation, tolerance, theta, nullptr);
}

/* Writes minus the inverse Jacobian times each row's psi. */
static void write_influences(const rt_equation *equation, const double *inverse, int64_t row_stride,
                             int64_t stride, double *out)
{
    int64_t parameter_count = equation->parameter_count;
    for (int64_t k = 0; k < parameter_count; k++)
        for (int64_t i = 0; i < equation->row_count; i++)
            out[i * row_stride + k * stride] =
                -rt_dot(inverse + k * parameter_count, equation->psi + i * parameter_count,
                        parameter_count);
}

/* Scales `gradient` to unit variance, because parameters have no common unit. Returns whether it
 * varies. */
static bool standardize_gradient(const rt_equation *equation, double *gradient)
{
    double first = gradient[0], variance = 0;
    for (int64_t i = 0; i < equation->row_count; i++)
        gradient[i] -= first;
    double mean = rt_dot(equation->alpha, gradient, equation->row_count);
    for (int64_t i = 0; i < equation->row_count; i++)
        variance += equation->alpha[i] * (gradient[i] - mean) * (gradient[i] - mean);
    bool varies = variance > 0 && isfinite(variance);
    double factor = varies ? 1 / sqrt(variance) : 0;
    for (int64_t i = 0; i < equation->row_count; i++)
        gradient[i] = varies ? gradient[i] * factor : 0;
    return varies;
}

static bool does_psi_vary(const rt_equation *equation)
{
    for (int64_t i = 1; i < equation->row_count; i++)
        if (equation->psi[i] != equation->psi[0])
            return true;
    return false;
}

/* psi may be discontinuous at `root`. Evaluates it just left of `root` if it varies across rows
 * there, and either it is constant at `root`, or `prefer_smaller_mean` is set and |mean(psi)| is
 * smaller on the left. Otherwise psi is evaluated at `root`. */
static void select_side_of_root(rt_equation *equation, double root, double tolerance,
                                bool prefer_smaller_mean)
{
    bool varies_at_root = does_psi_vary(equation);
    if (varies_at_root && !prefer_smaller_mean)
        return;
    double left_of_root = nextafter(root - 4 * tolerance * equation->scales[0], -INFINITY);
    double mean_at_root = rt_dot(equation->alpha, equation->psi, equation->row_count);
    double mean = 0;
    double mean_abs = 0;
    if (!rt_equation_evaluate(equation, &left_of_root, &mean, &mean_abs) ||
        !does_psi_vary(equation) || (varies_at_root && fabs(mean) >= fabs(mean_at_root)))
        rt_equation_evaluate(equation, &root, &mean, &mean_abs);
}

static bool compute_custom_gradients(const rt_score *score, const int32_t *row_indices,
                                     int64_t row_count, rt_gradients *gradients, double *scratch)
{
    int64_t parameter_count = get_parameter_count(score);
    double *theta = rt_take_scratch(&scratch, parameter_count);
    double *inverse = rt_take_scratch(&scratch, parameter_count * parameter_count);
    rt_equation equation = rt_equation_create(score, row_indices, nullptr, row_count, scratch);
    inverse[0] = -1;
    bool solved = solve_equation(score, &equation, NODE_TOLERANCE, theta) == RTREE_REASON_NONE &&
                  (parameter_count == 1 ||
                   rt_newton_invert_jacobian(&equation, theta, inverse) == RTREE_REASON_NONE);
    if (solved && rt_custom_get_bracket_sign(score) != 0)
        select_side_of_root(&equation, theta[0], NODE_TOLERANCE, false);
    gradients->callback_failed |= equation.callback_failed;
    if (!solved || equation.callback_failed)
        return false;
    write_influences(&equation, inverse, 1, gradients->stride, gradients->gradient);
    bool varies = false;
    for (int64_t k = 0; k < parameter_count; k++)
        varies |= standardize_gradient(&equation, gradients->gradient + k * gradients->stride);
    return varies;
}

static rtree_reason compute_influences(const rt_score *score, rt_equation *equation,
                                       const double *theta, double *inverse, double *influence)
{
    if (rt_custom_get_bracket_sign(score) == 0) {
        rtree_reason reason = rt_newton_invert_jacobian(equation, theta, inverse);
        if (!reason)
            write_influences(equation, inverse, equation->parameter_count, 1, influence);
        return reason;
    }
    select_side_of_root(equation, theta[0], QUERY_TOLERANCE, true);
    memcpy(influence, equation->psi, (size_t)equation->row_count * sizeof *influence);
    rtree_reason reason = rt_bracket_estimate_inverse_slope(
        equation, rt_custom_get_bracket_sign(score), theta[0], inverse);
    for (int64_t i = 0; i < equation->row_count; i++)
        influence[i] *= inverse[0];
    return reason;
}

/* At a discontinuity, the mean of psi is not exactly 0. */
static void centre_influences(const rt_neighbours *neighbours, int64_t stride, double *influence)
{
    double mean = 0;
    for (int64_t i = 0; i < neighbours->row_count; i++)
        mean += neighbours->alpha[i] * influence[i * stride];
    for (int64_t i = 0; i < neighbours->row_count; i++)
        influence[i * stride] -= mean;
}

static rtree_reason solve_custom_rows(const rt_score *score, const rt_neighbours *neighbours,
                                      double *theta, double *influence, double *scratch)
{
    int64_t parameter_count = get_parameter_count(score);
    double *inverse = rt_take_scratch(&scratch, parameter_count * parameter_count);
    rt_equation equation = rt_equation_create(score, neighbours->row_indices, neighbours->alpha,
                                              neighbours->row_count, scratch);
    rtree_reason reason = solve_equation(score, &equation, QUERY_TOLERANCE, theta);
    if (influence && !reason)
        reason = compute_influences(score, &equation, theta, inverse, influence);
    reason = equation.callback_failed ? RTREE_REASON_CALLBACK_FAILED : reason;
    for (int64_t k = 0; k < parameter_count; k++) {
        if (influence && !reason)
            centre_influences(neighbours, parameter_count, influence + k);
        for (int64_t i = 0; influence && reason && i < neighbours->row_count; i++)
            influence[i * parameter_count + k] = NAN;
        if (reason && reason != RTREE_REASON_TOO_FEW_ROWS)
            theta[k] = NAN;
    }
    return reason;
}

[[nodiscard]] static rtree_status configure_custom(rt_score *score, const rt_score_params *params,
                                                   rt_arena *arena, rtree_error *err)
{
    int64_t parameter_count = score->output_count = score->gradient_count =
        get_parameter_count(score);
    RT_TRY(rt_score_require_valid_shape(
        parameter_count >= 1 && parameter_count <= MAX_PARAMETERS &&
            score->constant_count == 2 * parameter_count + 1 &&
            (parameter_count == 1 || rt_custom_get_bracket_sign(score) == 0),
        err));
    score_callbacks callbacks = {params->score_callback, params->jacobian_callback};
    score->state = RT_NEW_COPY(arena, score_callbacks, &callbacks, 1);
    return score->state ? RTREE_OK : rt_set_out_of_memory(err);
}

[[nodiscard]] static rtree_status solve_on_all_rows(rt_score *score, const rt_score_params *params,
                                                    double *constants, rt_arena *temporary_arena,
                                                    rtree_error *err)
{
    int64_t parameter_count = get_parameter_count(score), row_count = 0;
    bool use_bracketing = params->solver == RT_SOLVER_BRACKET ||
                          (params->solver == RT_SOLVER_AUTO && parameter_count == 1 &&
                           !params->jacobian_callback.function);
    if (use_bracketing && parameter_count > 1)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "solver=bracket requires parameters=1, got parameters=%" PRId64,
                            parameter_count);
    RT_TRY(configure_custom(score, params, temporary_arena, err));
    const int32_t *row_indices = rt_score_list_active_rows(score, temporary_arena, &row_count);
    double *scratch = RT_NEW(temporary_arena, double, get_custom_scratch_size(score, row_count, 0));
    if (!row_indices || !scratch)
        return rt_set_out_of_memory(err);
    rt_equation equation = rt_equation_create(score, row_indices, nullptr, row_count, scratch);
    for (int64_t k = 0; !use_bracketing && k < parameter_count; k++)
        constants[parameter_count + k] = constants[k] != 0 ? fabs(constants[k]) : 1;
    rtree_reason reason =
        use_bracketing
            ? rt_bracket_solve_initial(&equation, constants, constants + 2, constants + 1)
            : rt_newton_solve(&equation, QUERY_TOLERANCE, constants, constants + parameter_count);
    RT_TRY(rt_equation_check_callbacks(&equation, err));
    if (reason)
        return rt_set_error(
            err, RTREE_INVALID_DATA,
            "the custom score did not converge on all rows: it must have a root, be "
            "finite at the option `start`, and be %s",
            use_bracketing ? "monotone for the solver \"bracket\""
                           : "smooth for the solver \"newton\"");
    return RTREE_OK;
}

[[nodiscard]] static rtree_status read_observations(rt_score *score, const rtree_data *data,
                                                    int64_t parameter_count, rt_arena *arena,
                                                    double **constants, rtree_error *err)
{
    const rt_role roles[] = {data->roles[RT_ROLE_OUTCOME], data->roles[RT_ROLE_TREATMENT],
                             data->roles[RT_ROLE_INSTRUMENT]};
    double *values = nullptr;
    RT_TRY(rt_data_require(data, RT_ROLE_OUTCOME, "the custom score", err));
    score->outcome_count = roles[0].column_count;
    RT_TRY(rt_score_allocate_values(
        score, roles[0].column_count + roles[1].column_count + roles[2].column_count,
        2 * parameter_count + 1, arena, &values, constants, err));
    for (int64_t row = 0; row < score->row_count; row++)
        for (int role = 0; role < 3; role++)
            for (int64_t j = 0; j < roles[role].column_count; j++)
                *values++ = rt_get_weight(score->weight, row) > 0
                                ? roles[role].values[row * roles[role].column_count + j]
                                : 0;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status read_custom_data(rt_score *score, const rtree_data *data,
                                                   const rt_score_params *params, rt_arena *arena,
                                                   rtree_error *err)
{
    const double *start = params->start.values;
    int64_t start_count = params->start.count, parameter_count = params->parameter_count;
    RT_TRY(rt_custom_require_callback(params, err));
    if (parameter_count > MAX_PARAMETERS || (start && start_count != parameter_count))
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "start has %" PRId64
                            " values, but must have one for each parameter, and at "
                            "most %d",
                            start_count, MAX_PARAMETERS);
    double *constants = nullptr;
    RT_TRY(read_observations(score, data, parameter_count, arena, &constants, err));
    if (start)
        memcpy(constants, start, (size_t)parameter_count * sizeof *start);
    rt_arena temporary_arena = {};
    rtree_status status = solve_on_all_rows(score, params, constants, &temporary_arena, err);
    rt_arena_free(&temporary_arena);
    return status;
}

rtree_status rt_custom_require_callback(const rt_score_params *params, rtree_error *err)
{
    if (params->score_callback.function)
        return RTREE_OK;
    return rt_set_error(
        err, RTREE_INVALID_OPTION,
        "the custom score needs its function: give it to rtree_options_set_score, for a "
        "fit and for each prediction from a stored model");
}

const rt_score_type rt_custom_score = {
    .name = "custom",
    .objective = &rt_custom_objective,
    .read_data = read_custom_data,
    .configure = configure_custom,
    .compute_gradients = compute_custom_gradients,
    .solve_rows = solve_custom_rows,
    .get_scratch_size = get_custom_scratch_size,
};
