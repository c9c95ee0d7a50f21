/* Cell moments by nested adaptive Clenshaw-Curtis quadrature. Unlike a Gauss rule, it evaluates the
 * endpoints of each subinterval, so it detects a jump in m or f next to an endpoint. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/parallel.h"
#include "data/matrix.h"
#include "math/elementary.h"
#include "options/tree_params.h"
#include "risk/exact.h"
#include "risk/transfer_table.h"

static constexpr int MAX_DIMENSIONS = 4;
static constexpr int ORDER = 16; /* the rule has ORDER + 1 nodes */
/* An integral that exceeds either limit is reported as not converged. */
static constexpr int MAX_SUBINTERVALS = 2000;   /* per axis */
static constexpr int64_t MAX_CALLS = 200000000; /* of the callback, per cell */

/* The integrands: f, f (m - offset), f (m - offset)^2 and f sigma^2. */
enum : int { PROBABILITY, FIRST_MOMENT, SECOND_MOMENT, NOISE, TERM_COUNT };

typedef struct subinterval {
    double from, to, value[TERM_COUNT], error[TERM_COUNT];
} subinterval;

typedef struct quadrature {
    rtree_population_fn population;
    void *context;
    int64_t dimensions, cell, call_count;
    double tolerance, offset;
    double node[ORDER + 1];                    /* on [0, 1] */
    double fine[ORDER + 1], coarse[ORDER + 1]; /* the coarse rule uses every other node */
    double lower[MAX_DIMENSIONS], upper[MAX_DIMENSIONS], x[MAX_DIMENSIONS];
    subinterval *subintervals; /* MAX_SUBINTERVALS per dimension */
    rtree_error *err;
} quadrature;

/* Returns the weight on [0, 1] of node k of the rule with order + 1 nodes. */
static double compute_rule_weight(int order, int k)
{
    double sum = 1;
    for (int j = 2; j <= order; j += 2)
        sum -= (j == order ? 1 : 2) * rt_cospi((double)(j * k) / order) / (j * j - 1);
    return sum / order / (k == 0 || k == order ? 2 : 1);
}

[[nodiscard]] static rtree_status evaluate_integrands(quadrature *state, double *terms)
{
    double values[3] = {NAN, NAN, NAN};
    if (RT_RUN_CALLBACK(state->population(state->context, state->x, values)) != 0)
        return rt_set_error(state->err, RTREE_CALLBACK_FAILED,
                            "the population callback failed in cell %" PRId64, state->cell);
    double mean = values[0], noise = values[1], density = values[2];
    state->call_count++;
    memset(terms, 0, TERM_COUNT * sizeof *terms);
    if (density == 0)
        return RTREE_OK;
    if (!(isfinite(mean) && isfinite(noise) && isfinite(density) && noise >= 0 && density > 0))
        return rt_set_error(
            state->err, RTREE_CALLBACK_FAILED,
            "the population callback returned m = %g, sigma^2 = %g and f = %g in cell %" PRId64
            "; all must be finite, with sigma^2 >= 0 and f >= 0",
            mean, noise, density, state->cell);
    if (isnan(state->offset))
        state->offset = mean;
    terms[PROBABILITY] = density;
    terms[FIRST_MOMENT] = density * (mean - state->offset);
    terms[SECOND_MOMENT] = terms[FIRST_MOMENT] * (mean - state->offset);
    terms[NOISE] = density * noise;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status integrate_axis(quadrature *state, int64_t axis, double *terms);

/* NOLINTNEXTLINE(misc-no-recursion): one level for each of at most four dimensions */
[[nodiscard]] static rtree_status integrate_subinterval(quadrature *state, int64_t axis,
                                                        double from, double to, subinterval *out)
{
    *out = (subinterval){.from = from, .to = to};
    double width = to - from;
    for (int k = 0; k <= ORDER; k++) {
        /* The endpoints are moved slightly inwards, because a boundary point belongs to only one
         * cell. */
        double x = from + width * fmin(fmax(state->node[k], 0x1p-48), 1 - 0x1p-48),
               terms[TERM_COUNT];
        state->x[axis] = fmin(fmax(x, nextafter(from, to)), nextafter(to, from));
        RT_TRY(axis + 1 < state->dimensions ? integrate_axis(state, axis + 1, terms)
                                            : evaluate_integrands(state, terms));
        for (int t = 0; t < TERM_COUNT; t++) {
            out->value[t] += width * state->fine[k] * terms[t];
            out->error[t] += width * (state->fine[k] - state->coarse[k]) * terms[t];
        }
    }
    return RTREE_OK;
}

/* Sums `subintervals` into `terms`. Returns the index of the subinterval to bisect, or -1 if the
 * sums meet the tolerance. */
static int find_worst_subinterval(const quadrature *state, const subinterval *subintervals,
                                  int count, double *terms)
{
    memset(terms, 0, TERM_COUNT * sizeof *terms);
    for (int i = 0; i < count; i++)
        for (int t = 0; t < TERM_COUNT; t++)
            terms[t] += subintervals[i].value[t];
    if (terms[PROBABILITY] == 0)
        return -1;
    /* The accuracy is limited by the rounding error of m. */
    double rounding = 8 * DBL_EPSILON * fabs(state->offset), probability = terms[PROBABILITY];
    double deviation = sqrt((terms[SECOND_MOMENT] + terms[NOISE]) / probability);
    double first_tolerance = probability * (state->tolerance * deviation + rounding);
    const double tolerances[TERM_COUNT] = {state->tolerance * probability, first_tolerance,
                                           first_tolerance * (deviation + rounding),
                                           state->tolerance * terms[NOISE]};
    double total = 0, max_error = 0;
    int worst = 0;
    for (int i = 0; i < count; i++) {
        double relative_error = 0;
        for (int t = 0; t < TERM_COUNT; t++)
            if (tolerances[t] > 0)
                relative_error =
                    fmax(relative_error, fabs(subintervals[i].error[t]) / tolerances[t]);
        total += relative_error;
        worst = relative_error > max_error ? i : worst;
        max_error = fmax(max_error, relative_error);
    }
    return total <= 1 ? -1 : worst;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
[[nodiscard]] static rtree_status integrate_axis(quadrature *state, int64_t axis, double *terms)
{
    subinterval *subintervals = state->subintervals + axis * MAX_SUBINTERVALS;
    RT_TRY(
        integrate_subinterval(state, axis, state->lower[axis], state->upper[axis], subintervals));
    for (int count = 1;; count++) {
        int worst = find_worst_subinterval(state, subintervals, count, terms);
        if (worst < 0)
            return RTREE_OK;
        if (count == MAX_SUBINTERVALS || state->call_count > MAX_CALLS)
            return rt_set_error(state->err, RTREE_LIMIT_EXCEEDED,
                                "the integrals over cell %" PRId64
                                " did not converge to quadrature_tolerance=%g; increase it",
                                state->cell, state->tolerance);
        double from = subintervals[worst].from, to = subintervals[worst].to,
               middle = from + (to - from) / 2;
        RT_TRY(integrate_subinterval(state, axis, from, middle, subintervals + worst));
        RT_TRY(integrate_subinterval(state, axis, middle, to, subintervals + count));
    }
}

/* Integrates with `offset` set to the first value of m. Repeats with `offset` set to the mean if
 * the two differ enough for the variance to lose precision. */
[[nodiscard]] static rtree_status integrate_box(quadrature *state, double *terms)
{
    state->offset = NAN;
    state->call_count = 0;
    RT_TRY(integrate_axis(state, 0, terms));
    double shift = terms[PROBABILITY] > 0 ? terms[FIRST_MOMENT] / terms[PROBABILITY] : 0;
    if (shift * terms[FIRST_MOMENT] <= 0.9 * (terms[SECOND_MOMENT] + terms[NOISE]))
        return RTREE_OK;
    state->offset += shift;
    return integrate_axis(state, 0, terms);
}

typedef struct cell_boxes {
    const rtree_matrix *lower, *upper, *support;
} cell_boxes;

/* Sets the integration bounds to the current cell's box intersected with the support, and *is_empty
 * if that has no volume. */
[[nodiscard]] static rtree_status read_box(quadrature *state, cell_boxes cells, bool *is_empty)
{
    *is_empty = false;
    for (int64_t j = 0; j < state->dimensions; j++) {
        double from = rt_matrix_get(cells.lower, state->cell, j);
        double to = rt_matrix_get(cells.upper, state->cell, j);
        double support_min = cells.support ? rt_matrix_get(cells.support, 0, j) : -INFINITY;
        double support_max = cells.support ? rt_matrix_get(cells.support, 1, j) : INFINITY;
        state->lower[j] = fmax(from, support_min);
        state->upper[j] = fmin(to, support_max);
        *is_empty |= state->lower[j] >= state->upper[j];
        if (isnan(from) || isnan(to) || !(support_min < support_max) ||
            state->upper[j] - state->lower[j] == INFINITY)
            return rt_set_error(state->err, RTREE_INVALID_DATA,
                                "cell %" PRId64 " is not finite in dimension %" PRId64
                                ": pass a finite support, with its lower corner in row 0",
                                state->cell, j);
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status integrate_cells(quadrature *state, cell_boxes cells,
                                                  rt_execution execution, double *row)
{
    double total = 0;
    for (state->cell = 0; state->cell < cells.lower->rows;
         state->cell++, row += RT_MOMENT_COLUMN_COUNT) {
        bool is_empty = false;
        double terms[TERM_COUNT] = {};
        RT_TRY(rt_report_progress(execution, "integrating", state->cell, cells.lower->rows,
                                  state->err));
        RT_TRY(read_box(state, cells, &is_empty));
        if (!is_empty)
            RT_TRY(integrate_box(state, terms));
        total += row[RT_CELL_PROBABILITY] = terms[PROBABILITY];
        if (terms[PROBABILITY] == 0) {
            rt_set_message(state->err, "cell %" PRId64 " has probability 0, so its moments are NaN",
                           state->cell);
            continue;
        }
        double shift = terms[FIRST_MOMENT] / terms[PROBABILITY],
               noise = terms[NOISE] / terms[PROBABILITY];
        double mean_variance = terms[SECOND_MOMENT] / terms[PROBABILITY] - shift * shift;
        if (!isfinite(mean_variance + noise))
            return rt_set_error(state->err, RTREE_INVALID_DATA,
                                "the moments of cell %" PRId64 " are too large for a double",
                                state->cell);
        row[RT_CELL_MEAN] = state->offset + shift;
        row[RT_CELL_VARIANCE] = noise + fmax(mean_variance, 0);
        row[RT_CELL_NOISE] = noise;
    }
    RT_TRY(rt_check_total_probability(total, (double)state->dimensions * 4 * state->tolerance,
                                      state->err));
    for (int64_t i = 1; i <= cells.lower->rows; i++)
        row[RT_CELL_PROBABILITY - i * RT_MOMENT_COLUMN_COUNT] /= total;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status check_boxes(cell_boxes cells, rtree_error *err)
{
    RT_TRY(rt_matrix_check(cells.lower, "lower", err));
    RT_TRY(rt_matrix_check(cells.upper, "upper", err));
    int64_t dimensions = cells.lower->cols;
    if (cells.upper->rows != cells.lower->rows || cells.upper->cols != dimensions)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "lower has shape (%" PRId64 ", %" PRId64
                            "), but upper has shape (%" PRId64 ", %" PRId64 ")",
                            cells.lower->rows, dimensions, cells.upper->rows, cells.upper->cols);
    if (dimensions > MAX_DIMENSIONS)
        return rt_set_error(err, RTREE_LIMIT_EXCEEDED,
                            "lower and upper must have at most %d columns, got %" PRId64,
                            MAX_DIMENSIONS, dimensions);
    if (!cells.support)
        return RTREE_OK;
    RT_TRY(rt_matrix_check(cells.support, "support", err));
    if (cells.support->rows != 2 || cells.support->cols != dimensions)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "support must have shape (2, %" PRId64 "), got (%" PRId64 ", %" PRId64
                            ")",
                            dimensions, cells.support->rows, cells.support->cols);
    return RTREE_OK;
}

rtree_status rtree_risk_moments(rtree_population_fn population, void *context,
                                const rtree_matrix *lower, const rtree_matrix *upper,
                                const rtree_matrix *support, const rtree_options *options,
                                rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    static const char *const names[] = {"probability", "mean", "variance", "noise"};
    RT_REQUIRE(population);
    cell_boxes cells = {lower, upper, support};
    RT_TRY(check_boxes(cells, err));
    rtree_table *table = nullptr;
    RT_TRY(rt_table_create(lower->rows, RT_MOMENT_COLUMN_COUNT, names, &table, err));

    rt_arena arena = {};
    rt_risk_params params = rt_parse_risk_params(options);
    quadrature state = {.population = population,
                        .context = context,
                        .dimensions = lower->cols,
                        .tolerance = params.quadrature_tolerance,
                        .subintervals = RT_NEW(&arena, subinterval, lower->cols * MAX_SUBINTERVALS),
                        .err = err};
    for (int k = 0; k <= ORDER; k++) {
        state.node[k] = (1 - rt_cospi((double)k / ORDER)) / 2;
        state.fine[k] = compute_rule_weight(ORDER, k);
        state.coarse[k] = k % 2 ? 0 : compute_rule_weight(ORDER / 2, k / 2);
    }
    rtree_status status = state.subintervals
                              ? integrate_cells(&state, cells, params.execution, table->values)
                              : rt_set_out_of_memory(err);
    rt_arena_free(&arena);
    return rt_transfer_table(status, table, out);
}
