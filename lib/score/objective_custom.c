/* The objective of the caller's score, by local scoring.
 *
 * psi need not be the gradient of any loss, and a callback takes one theta for all its rows. So psi
 * is linearized at each row's own estimate, which gives a quadratic loss, and a pilot's out-of-bag
 * fit of that loss gives the next estimates. The forest boosts the last linearization. At a fixed
 * point E[psi | x] = 0 whatever the slopes are. The callbacks run only here, on batches of rows
 * that have the same point. */
#include <float.h>
#include <string.h>

#include "base/sort.h"
#include "math/elementary.h"
#include "math/linalg.h"
#include "score/custom.h"
#include "score/objective.h"

static constexpr int MAX_PILOT_COUNT = 10;
/* The pilots stop once the change of the gradients that the step caused, or the error of its
 * linear prediction, is this fraction of their mean square. */
static constexpr double TOLERANCE = 0.01;
/* Each row's slope is at least this fraction of the mean, so that every region has a curvature. */
static constexpr double MIN_SLOPE = 0.02;
/* The slope of a row whose jump lies beyond its differences. A region of such rows would take a
 * step of 1 / MIN_SLOPE gradients, and the passes would diverge. */
static constexpr double FLAT_ROW_SLOPE = 0.4;
/* A step is halved while |psi| exceeds this multiple of its largest value at the start. */
static constexpr double MAX_PSI_GROWTH = 4;
static constexpr int MAX_HALVINGS = 30;
/* The bounds are searched within this many scales of the solution on all rows. */
static constexpr double BOUND_SEARCH_RANGE = 64;
static constexpr int BISECTION_COUNT = 64;
/* A score that may jump takes many passes. Its points are rounded to a grid with at most this
 * spacing, in bandwidths, so that the number of calls does not grow with the number of rows. */
static constexpr double MAX_GRID_SPACING = 1.0 / 16;
static constexpr int64_t MAX_BATCH_ROWS = 256;

/* Arrays are by active row and parameter, unless stated otherwise. */
typedef struct linearization {
    const rt_sample *sample;
    rt_equation all_rows; /* in the order of sample->unit_rows */
    const double *start;  /* by parameter: the solution on all rows */
    double sign;          /* that of bracketing, or 0 for a smooth score */
    double bandwidth;     /* of the differences of a score that may jump, in scales */
    double *points, *psi; /* in raw units; psi at those points */
    double *jacobians;    /* by active row: parameters x parameters, for raw units */
    double *targets;      /* the next points */
    rt_sort_item *order;  /* the active rows by point, and as many items of scratch */
    /* By row of a batch: its columns, two values of psi, and the caller's Jacobian. */
    double *batch_observations, *batch_values[2], *batch_jacobians;
    double *psi_limits, *theta, *candidate, *mean_jacobian, *inverse, *work;
    double *slopes, *moments; /* the objective's state: by row and parameter */
    double *scales, *bounds;  /* the objective's */
} linearization;

static void compute_gradients(const rt_objective *objective, rt_objective_batch batch,
                              float *restrict gradients, float *restrict hessians)
{
    const linearization *state = objective->state;
    for (int64_t k = 0, stride = objective->output_count; k < stride; k++)
        for (int64_t i = 0; i < batch.row_count; i++) {
            int64_t cell = batch.rows[i] * stride + k;
            gradients[i * stride + k] =
                (float)(state->slopes[cell] * batch.raw[cell] - state->moments[cell]);
            hessians[i * stride + k] = (float)state->slopes[cell];
        }
}

static void compute_losses(const rt_objective *objective, rt_objective_batch batch, double *losses)
{
    const linearization *state = objective->state;
    for (int64_t i = 0; i < batch.row_count; i++) {
        losses[i] = 0;
        for (int64_t k = 0, cell = batch.rows[i] * objective->output_count;
             k < objective->output_count; k++, cell++)
            losses[i] += batch.raw[cell] *
                         (state->slopes[cell] * batch.raw[cell] / 2 - state->moments[cell]);
    }
}

/* Consecutive elements of state->order, which have the same point. */
typedef struct row_batch {
    const rt_sort_item *rows;
    int64_t row_count;
} row_batch;

/* Sorts state->order by the first parameter of `points`, so that equal points are adjacent. */
static void sort_rows(const linearization *state, const double *points)
{
    int64_t count = state->all_rows.parameter_count, row_count = state->all_rows.row_count;
    for (int32_t i = 0; i < row_count; i++)
        state->order[i] = (rt_sort_item){rt_get_sort_key(points[i * count]), i};
    rt_sort_items(state->order, state->order + row_count, row_count);
}

/* Returns the batch that starts at element `first` of state->order, which `points` sorted. */
static row_batch get_batch(const linearization *state, const double *points, int64_t first)
{
    int64_t count = state->all_rows.parameter_count;
    int64_t max_row_count = rt_min(MAX_BATCH_ROWS, state->all_rows.row_count - first);
    row_batch batch = {state->order + first, 1};
    while (batch.row_count < max_row_count &&
           memcmp(points + batch.rows[0].index * count,
                  points + batch.rows[batch.row_count].index * count,
                  (size_t)count * sizeof *points) == 0)
        batch.row_count++;
    return batch;
}

/* Calls `callback` for `batch` at state->theta. Returns false if it fails. */
static bool evaluate_batch(linearization *state, rt_callback callback, row_batch batch, double *out)
{
    rt_equation rows = state->all_rows;
    for (int64_t i = 0; i < batch.row_count; i++)
        memcpy(state->batch_observations + i * rows.column_count,
               rows.observations + batch.rows[i].index * rows.column_count,
               (size_t)rows.column_count * sizeof(double));
    rows.row_count = batch.row_count;
    rows.observations = state->batch_observations;
    bool has_succeeded = rt_equation_call(&rows, callback, state->theta, out);
    state->all_rows.callback_failed = rows.callback_failed;
    return has_succeeded;
}

static bool are_values_finite(const double *values, int64_t count)
{
    bool is_finite = true;
    for (int64_t j = 0; j < count; j++)
        is_finite &= isfinite(values[j]) != 0;
    return is_finite;
}

static void set_theta(const linearization *state, const double *point)
{
    for (int64_t k = 0; k < state->all_rows.parameter_count; k++)
        state->theta[k] = state->start[k] + state->scales[k] * point[k];
}

/* Adds `weight` times each row's difference quotient over +-width scales of parameter `k` to column
 * k of its Jacobian. A side that is outside the score's domain is replaced by the point itself. */
static void add_differences(linearization *state, row_batch batch, int64_t k, double width,
                            double weight)
{
    int64_t count = state->all_rows.parameter_count;
    double center = state->theta[k], scale = state->scales[k], distances[2];
    double step = fmax(width * scale, 4 * DBL_EPSILON * fabs(center));
    bool has_succeeded = true;
    for (int side = 0; side < 2; side++) {
        state->theta[k] = center + (side ? step : -step);
        has_succeeded &=
            evaluate_batch(state, state->all_rows.score, batch, state->batch_values[side]);
        /* The rounding of theta matters only to the small step of a smooth score. */
        distances[side] = state->sign != 0 && step == width * scale
                              ? width
                              : fabs(state->theta[k] - center) / scale;
    }
    state->theta[k] = center;
    for (int64_t i = 0; has_succeeded && i < batch.row_count; i++) {
        int64_t index = batch.rows[i].index;
        const double *sides[2];
        double distance = 0;
        for (int side = 0; side < 2; side++) {
            const double *psi = state->batch_values[side] + i * count;
            bool is_finite = are_values_finite(psi, count);
            sides[side] = is_finite ? psi : state->psi + index * count;
            distance += is_finite ? distances[side] : 0;
        }
        for (int64_t j = 0; j < count && distance > 0; j++)
            state->jacobians[(index * count + j) * count + k] +=
                weight * (sides[1][j] - sides[0][j]) / distance;
    }
}

/* A score that may jump averages three widths, which suits noise whose spread varies. */
static void estimate_jacobians(linearization *state, row_batch batch)
{
    static constexpr double WIDTHS[] = {1.0 / 6, 0.5, 1.5};
    int64_t count = state->all_rows.parameter_count;
    for (int64_t i = 0; i < batch.row_count; i++)
        memset(state->jacobians + batch.rows[i].index * count * count, 0,
               (size_t)(count * count) * sizeof(double));
    for (int64_t k = 0; state->sign == 0 && k < count; k++)
        add_differences(state, batch, k, RT_DIFFERENCE_STEP, 1);
    for (int i = 0; state->sign != 0 && i < 3; i++)
        add_differences(state, batch, 0, WIDTHS[i] * state->bandwidth, 1.0 / 3);
}

/* Uses the caller's Jacobian, if there is one, for each row at which it is finite. */
static void compute_jacobians(linearization *state, row_batch batch)
{
    int64_t count = state->all_rows.parameter_count, size = count * count;
    set_theta(state, state->points + batch.rows[0].index * count);
    if (state->sign != 0 || !state->all_rows.jacobian.function ||
        !evaluate_batch(state, state->all_rows.jacobian, batch, state->batch_jacobians)) {
        estimate_jacobians(state, batch);
        return;
    }
    for (int64_t i = 0; i < batch.row_count; i++) {
        const double *jacobian = state->batch_jacobians + i * size;
        for (int64_t cell = 0; cell < size; cell++)
            state->jacobians[batch.rows[i].index * size + cell] =
                jacobian[cell] * state->scales[cell % count];
        if (!are_values_finite(jacobian, size))
            estimate_jacobians(state, (row_batch){batch.rows + i, 1});
    }
}

/* The gradient of parameter k is row k of (the mean Jacobian)^-1 psi, whose mean slope is 1. */
static double get_gradient(const linearization *state, int64_t index, int64_t k)
{
    int64_t count = state->all_rows.parameter_count;
    return rt_dot(state->inverse + k * count, state->psi + index * count, count);
}

/* Sets the slopes and moments at the current points. Returns false if the mean Jacobian is
 * singular. */
static bool linearize_score(linearization *state)
{
    int64_t count = state->all_rows.parameter_count, row_count = state->all_rows.row_count;
    memset(state->mean_jacobian, 0, (size_t)(count * count) * sizeof(double));
    sort_rows(state, state->points);
    for (int64_t first = 0; first < row_count;) {
        row_batch batch = get_batch(state, state->points, first);
        compute_jacobians(state, batch);
        first += batch.row_count;
    }
    for (int64_t i = 0; i < row_count; i++)
        rt_add_scaled(state->mean_jacobian, state->all_rows.alpha[i],
                      state->jacobians + i * count * count, count * count);
    if (!rt_invert(state->mean_jacobian, count, 1e-8, state->inverse, state->work))
        return false;
    double mean_square = 0;
    for (int64_t i = 0; i < row_count; i++)
        for (int64_t k = 0; k < count; k++) {
            int64_t cell = state->sample->unit_rows[i] * count + k;
            double slope = 0, gradient = get_gradient(state, i, k);
            for (int64_t j = 0; j < count; j++)
                slope +=
                    state->inverse[k * count + j] * state->jacobians[(i * count + j) * count + k];
            state->slopes[cell] =
                state->sign != 0 && slope == 0 ? FLAT_ROW_SLOPE : fmax(slope, MIN_SLOPE);
            state->moments[cell] = state->slopes[cell] * state->points[i * count + k] - gradient;
            mean_square += state->all_rows.alpha[i] * gradient * gradient;
        }
    if (mean_square > 0)
        state->bandwidth = sqrt(mean_square);
    return isfinite(mean_square);
}

/* Replaces the solver's rough scales by the spread of each parameter's gradient, which is
 * equivariant. Requires a linearization at the start, and repeats it. */
static bool standardize_scales(linearization *state)
{
    for (int64_t k = 0; k < state->all_rows.parameter_count; k++) {
        double mean_square = 0;
        for (int64_t i = 0; i < state->all_rows.row_count; i++)
            mean_square += state->all_rows.alpha[i] * rt_square(get_gradient(state, i, k));
        state->scales[k] *= mean_square > 0 ? sqrt(mean_square) : 1;
    }
    return linearize_score(state);
}

/* Moves a row to `point` if its `psi` there is finite and moderate. Returns whether it did. */
static bool accept_point(const linearization *state, int64_t index, const double *point,
                         const double *psi)
{
    int64_t count = state->all_rows.parameter_count;
    for (int64_t j = 0; j < count; j++)
        if (!(fabs(psi[j]) <= state->psi_limits[j] && isfinite(psi[j])))
            return false;
    memcpy(state->points + index * count, point, (size_t)count * sizeof *point);
    memcpy(state->psi + index * count, psi, (size_t)count * sizeof *psi);
    return true;
}

/* Halves the step of one row towards its target until it is accepted. */
static void shorten_step(linearization *state, const rt_sort_item *row)
{
    int64_t count = state->all_rows.parameter_count;
    const double *point = state->points + row->index * count;
    const double *target = state->targets + row->index * count;
    double *candidate = state->candidate, *psi = state->batch_values[1];
    for (int halvings = 1; halvings < MAX_HALVINGS; halvings++) {
        for (int64_t k = 0; k < count; k++)
            candidate[k] = point[k] + ldexp(target[k] - point[k], -halvings);
        set_theta(state, candidate);
        if (!evaluate_batch(state, state->all_rows.score, (row_batch){row, 1}, psi) ||
            accept_point(state, row->index, candidate, psi))
            return;
    }
}

/* Moves each row's point towards state->targets. */
static void move_to_targets(linearization *state)
{
    int64_t count = state->all_rows.parameter_count;
    double *psi = state->batch_values[0];
    sort_rows(state, state->targets);
    for (int64_t first = 0; first < state->all_rows.row_count;) {
        row_batch batch = get_batch(state, state->targets, first);
        const double *target = state->targets + batch.rows[0].index * count;
        set_theta(state, target);
        if (!evaluate_batch(state, state->all_rows.score, batch, psi))
            return;
        for (int64_t i = 0; i < batch.row_count; i++)
            if (!accept_point(state, batch.rows[i].index, target, psi + i * count))
                shorten_step(state, batch.rows + i);
        first += batch.row_count;
    }
}

/* Mean squares over the rows and parameters, after a step. */
typedef struct step_summary {
    double gradient, change, prediction_error;
} step_summary;

static step_summary move_points(linearization *state, const float *raw)
{
    int64_t count = state->all_rows.parameter_count;
    /* A power of 2, so that the rounding errors of the bandwidth seldom change the grid. */
    double spacing = ldexp(1, ilogb(state->bandwidth * MAX_GRID_SPACING));
    step_summary summary = {};
    for (int64_t i = 0; i < state->all_rows.row_count; i++)
        for (int64_t k = 0; k < count; k++) {
            int64_t cell = state->sample->unit_rows[i] * count + k;
            state->targets[i * count + k] =
                state->sign != 0 ? spacing * round(raw[cell] / spacing) + 0.0 : raw[cell];
            summary.change += state->all_rows.alpha[i] * state->slopes[cell] *
                              rt_square(raw[cell] - state->points[i * count + k]);
        }
    move_to_targets(state);
    for (int64_t i = 0; i < state->all_rows.row_count; i++) {
        int64_t first = state->sample->unit_rows[i] * count;
        double alpha = state->all_rows.alpha[i];
        for (int64_t k = 0; k < count; k++) {
            double gradient = get_gradient(state, i, k);
            double predicted =
                state->slopes[first + k] * raw[first + k] - state->moments[first + k];
            summary.gradient += alpha * gradient * gradient;
            summary.prediction_error += alpha * rt_square(gradient - predicted);
        }
    }
    return summary;
}

/* Returns whether psi is finite at state->theta. With one parameter, some row must also have its
 * own root there or further towards `side`, as some neighbour of a random forest's estimate has. */
static bool is_theta_feasible(linearization *state, int side)
{
    rt_equation *equation = &state->all_rows;
    if (!rt_equation_evaluate(equation, state->theta, state->batch_values[0],
                              state->batch_values[1]))
        return false;
    bool is_feasible = equation->parameter_count > 1;
    for (int64_t i = 0; i < equation->row_count && !is_feasible; i++)
        is_feasible = side * state->inverse[0] * equation->psi[i] <= 0;
    return is_feasible;
}

/* Returns the last feasible value of parameter `k` towards `side`, which is -1 or 1. */
static double find_bound(linearization *state, int64_t k, int side)
{
    memcpy(state->theta, state->start, (size_t)state->all_rows.parameter_count * sizeof(double));
    double inner = state->start[k];
    double outer = state->theta[k] = inner + side * BOUND_SEARCH_RANGE * state->scales[k];
    if (is_theta_feasible(state, side))
        return side * (double)INFINITY;
    for (int iteration = 0; iteration < BISECTION_COUNT; iteration++) {
        state->theta[k] = inner / 2 + outer / 2;
        *(is_theta_feasible(state, side) ? &inner : &outer) = state->theta[k];
    }
    return inner;
}

/* Returns the state at the solution on all rows, or nullptr if out of memory. */
static linearization *create_linearization(const rt_objective_data *data, rt_arena *arena)
{
    const rt_score *score = data->score;
    int64_t count = score->output_count, row_count = data->sample->active_row_count;
    int64_t batch_size = rt_min(row_count, MAX_BATCH_ROWS);
    linearization *state = RT_NEW(arena, linearization, 1);
    double *scratch = RT_NEW(arena, double, row_count * (1 + score->column_count + count));
    if (arena->failed)
        return nullptr;
    *state = (linearization){
        .sample = data->sample,
        .all_rows = rt_equation_create(score, data->sample->unit_rows, nullptr, row_count, scratch),
        .start = score->constants,
        .sign = rt_custom_get_bracket_sign(score),
        .bandwidth = 1,
        .points = RT_NEW_ZERO(arena, double, row_count *count),
        .psi = RT_NEW_ZERO(arena, double, row_count *count),
        .jacobians = RT_NEW(arena, double, row_count * count * count),
        .psi_limits = RT_NEW_ZERO(arena, double, count),
        .theta = RT_NEW(arena, double, count),
        .candidate = RT_NEW(arena, double, count),
        .targets = RT_NEW(arena, double, row_count *count),
        .order = RT_NEW(arena, rt_sort_item, 2 * row_count),
        .batch_observations = RT_NEW(arena, double, batch_size * score->column_count),
        .batch_values = {RT_NEW(arena, double, batch_size *count),
                         RT_NEW(arena, double, batch_size *count)},
        .batch_jacobians = RT_NEW(arena, double, batch_size * count * count),
        .mean_jacobian = RT_NEW(arena, double, count *count),
        .inverse = RT_NEW(arena, double, count *count),
        .work = RT_NEW(arena, double, count *count),
        .slopes = RT_NEW_ZERO(arena, double, score->row_count *count),
        .moments = RT_NEW_ZERO(arena, double, score->row_count *count),
        .scales = RT_NEW_COPY(arena, double, score->constants + count, count),
        .bounds = RT_NEW(arena, double, 2 * count),
    };
    if (arena->failed)
        return nullptr;
    rt_equation_call(&state->all_rows, state->all_rows.score, state->start, state->psi);
    for (int64_t cell = 0; cell < row_count * count; cell++)
        state->psi_limits[cell % count] =
            fmax(state->psi_limits[cell % count], MAX_PSI_GROWTH * fabs(state->psi[cell]));
    return state;
}

static rtree_status create_objective(const rt_objective_data *data, rt_arena *arena,
                                     rt_objective *objective, rtree_error *err)
{
    linearization *state = create_linearization(data, arena);
    if (!state)
        return rt_set_out_of_memory(err);
    int64_t count = data->score->output_count;
    *objective = (rt_objective){.type = &rt_custom_objective,
                                .state = state,
                                .output_count = count,
                                .base_scores = state->start,
                                .scales = state->scales,
                                .bounds = state->bounds,
                                .is_quadratic = true};
    bool is_solvable = linearize_score(state) && (state->sign != 0 || standardize_scales(state));
    bool has_converged = false;
    for (int64_t cell = 0; is_solvable && cell < 2 * count; cell++)
        state->bounds[cell] = find_bound(state, cell / 2, cell % 2 ? 1 : -1);
    double first_change = 0;
    for (int pass = 0; pass < MAX_PILOT_COUNT && is_solvable && !has_converged &&
                       !state->all_rows.callback_failed;
         pass++) {
        rt_pilot_result pilot;
        RT_TRY(data->pilot.fit(data->pilot.context, objective, &pilot, err));
        step_summary step = move_points(state, pilot.raw);
        first_change = pass == 0 ? step.change : first_change;
        has_converged = fmin(step.change, step.prediction_error) <= TOLERANCE * step.gradient;
        bool has_diverged =
            !has_converged && pass + 1 == MAX_PILOT_COUNT && step.change > first_change;
        is_solvable = !has_diverged && linearize_score(state);
    }
    if (!is_solvable)
        objective->restriction = "boosting requires a custom score whose mean Jacobian is "
                                 "nonsingular, and whose linearizations converge";
    return rt_equation_check_callbacks(&state->all_rows, err);
}

const rt_objective_type rt_custom_objective = {.create = create_objective,
                                               .compute_gradients = compute_gradients,
                                               .compute_losses = compute_losses};
