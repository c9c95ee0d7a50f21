/* Plug-in bandwidths (Mohlin 2018, equation 14). The curvature comes from a local quadratic with a
 * wider window, and sigma^2 / (n f) from the sandwich, which holds for any score, weights and
 * clusters. Both depend on the bandwidth, so the formula is iterated. */
#include "base/parallel.h"
#include "estimators/kernel/bandwidth.h"
#include "math/elementary.h"
#include "risk/asymptotic.h"

static constexpr int EVALUATION_POINTS = 100;
static constexpr int MAX_ITERATIONS = 15;
static constexpr int MAX_KNOTS = 256;
static constexpr int LOCAL_ITERATIONS = 4;

typedef struct plug_in_pilot {
    rt_arena arena;
    rt_reduced_smoother reduced;
    rt_smoother linear, quadratic;
    rt_local_workspace *linear_workspaces, *quadratic_workspaces;
    int worker_count;
    double inflation; /* the bandwidth multiplier of the quadratic fit */
    /* Indexed by evaluation point and, except for `variance`, by feature. `curvature` is the
     * squared second derivative in units of the bandwidth. It and `variance` are summed over
     * outputs, and are NaN where undefined. */
    int64_t evaluation_count;
    double *point, *bandwidth, *curvature, *variance;
} plug_in_pilot;

/* Dividing by this scale weights the outcomes of a mean equally, and keeps their squares finite. */
static double get_output_scale(const rt_smoother *smoother, int64_t output)
{
    return smoother->score ? 1 : smoother->points->y_scale[output];
}

[[nodiscard]] static rtree_status fit_pilot_at_point(void *context, int worker, int64_t point_index)
{
    const plug_in_pilot *pilot = context;
    int64_t feature_count = pilot->reduced.points.feature_count,
            output_count = pilot->linear.output_count;
    const double *point = pilot->point + point_index * feature_count;
    const double *bandwidth = pilot->bandwidth + point_index * feature_count;
    rt_local_workspace *linear = &pilot->linear_workspaces[worker],
                       *quadratic = &pilot->quadratic_workspaces[worker];
    double inflated_bandwidth[RT_KERNEL_MAX_FEATURES], variance = 0;
    for (int64_t j = 0; j < feature_count; j++)
        inflated_bandwidth[j] = rt_clamp_bandwidth(bandwidth[j] * pilot->inflation);
    RT_TRY(rt_local_fit(linear, point, bandwidth, RT_NO_POSITION));
    RT_TRY(rt_local_fit(quadratic, point, inflated_bandwidth, RT_NO_POSITION));
    for (int64_t k = 0; k < output_count; k++)
        variance += rt_square(linear->std_errors[k] / get_output_scale(&pilot->linear, k));
    for (int64_t j = 0; j < feature_count; j++) {
        double sum_of_squares = 0;
        for (int64_t k = 0; k < output_count; k++) {
            double second_derivative =
                rt_local_compute_derivative(quadratic, k, j, 2, bandwidth[j]);
            sum_of_squares += rt_square(second_derivative / get_output_scale(&pilot->linear, k));
        }
        pilot->curvature[point_index * feature_count + j] = sum_of_squares;
        variance *= linear->window.geometry.bandwidth[j] / bandwidth[j];
    }
    pilot->variance[point_index] = variance;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status fit_pilots(plug_in_pilot *pilot,
                                             const rt_bandwidth_problem *problem, rtree_error *err)
{
    return rt_parallel_for(problem->params->execution, "choosing bandwidths", pilot->worker_count,
                           pilot->evaluation_count, fit_pilot_at_point, pilot, err);
}

[[nodiscard]] static rtree_status init_pilot(plug_in_pilot *pilot,
                                             const rt_bandwidth_problem *problem,
                                             int64_t evaluation_count, rtree_error *err)
{
    const rt_smoother *full = problem->smoother;
    rt_arena *arena = &pilot->arena;
    /* The rule needs few fits, so every score uses the larger row limit of the mean. */
    int64_t row_limit =
        rt_can_pool_rows(full) ? RT_MAX_ROWS : rt_get_bandwidth_row_limit(problem->params, true);
    RT_TRY(rt_reduce_by_sampling(full, problem->spread, row_limit, arena, &pilot->reduced, err));
    const rt_points *points = &pilot->reduced.points;
    pilot->linear = (rt_smoother){points, full->shape, full->score, .degree = 1,
                                  .min_neighbours = RT_DEFAULT_NEIGHBOURS};
    pilot->quadratic = pilot->linear;
    pilot->linear.computes_std_errors = true;
    pilot->quadratic.degree = 2;
    RT_TRY(rt_smoother_finalise(&pilot->linear, err));
    RT_TRY(rt_smoother_finalise(&pilot->quadratic, err));
    /* Gasser, Kneip and Koehler's n^(1/10) for one feature, clamped to [1.5, 2.5]. */
    double inflation = rt_pow((double)points->row_count, 0.5 / (double)(points->feature_count + 4));
    pilot->inflation = fmin(fmax(inflation, 1.5), 2.5);
    pilot->evaluation_count = evaluation_count = rt_min(evaluation_count, points->row_count);
    pilot->point = RT_NEW(arena, double, evaluation_count * points->feature_count);
    pilot->bandwidth = RT_NEW(arena, double, evaluation_count * points->feature_count);
    pilot->curvature = RT_NEW(arena, double, evaluation_count * points->feature_count);
    pilot->variance = RT_NEW(arena, double, evaluation_count);
    pilot->worker_count = rt_choose_worker_count(
        problem->params->execution, evaluation_count,
        2 * rt_estimate_local_fit_nanoseconds(&pilot->quadratic) * (double)evaluation_count);
    pilot->linear_workspaces =
        rt_local_workspaces_create(&pilot->linear, pilot->worker_count, arena);
    pilot->quadratic_workspaces =
        rt_local_workspaces_create(&pilot->quadratic, pilot->worker_count, arena);
    return arena->failed ? rt_set_out_of_memory(err) : RTREE_OK;
}

[[nodiscard]] static rtree_status free_pilot(plug_in_pilot *pilot, rtree_status status)
{
    rt_local_workspaces_release(pilot->linear_workspaces, pilot->worker_count);
    rt_local_workspaces_release(pilot->quadratic_workspaces, pilot->worker_count);
    rt_arena_free(&pilot->arena);
    return status;
}

/* Returns equation 14 as a multiple of the bandwidth at which `variance` and `squared_curvature`
 * were measured, clamped to [0.25, 4]; 1 if it is undefined. */
static double compute_optimal_factor(const rt_kernel_shape *shape, double variance,
                                     double squared_curvature)
{
    double factor =
        rt_compute_optimal_bandwidth(shape->roughness, shape->second_moment, 1,
                                     variance / shape->roughness, 1, sqrt(squared_curvature));
    return isnan(factor) || variance == 0 ? 1 : fmin(fmax(factor, 0.25), 4);
}

/* The biases of d features add, so each squared curvature is multiplied by d. */
static double compute_global_factor(const plug_in_pilot *pilot, int64_t feature)
{
    int64_t feature_count = pilot->reduced.points.feature_count;
    double variance = 0, curvature = 0;
    for (int64_t t = 0; t < pilot->evaluation_count; t++) {
        if (isfinite(pilot->variance[t] + pilot->curvature[t * feature_count + feature])) {
            variance += pilot->variance[t];
            curvature += pilot->curvature[t * feature_count + feature];
        }
    }
    double factor =
        compute_optimal_factor(pilot->linear.shape, variance, (double)feature_count * curvature);
    return rt_pow(factor, 5 / (double)(feature_count + 4));
}

void rt_select_normal_reference_bandwidths(const rt_bandwidth_problem *problem, double *bandwidth)
{
    const rt_points *points = problem->smoother->points;
    double d = (double)points->feature_count;
    double factor = rt_pow(4 / ((d + 2) * (double)points->row_count), 1 / (d + 4));
    for (int64_t j = 0; j < points->feature_count; j++)
        bandwidth[j] = rt_clamp_bandwidth(
            problem->smoother->shape->width *
            (points->feature_info[j].level_count > 0 ? 0.1 : factor * problem->spread->scale[j]));
}

/* Clamps the evaluation points to the 5% and 95% quantiles: curvature is noisy at the boundary. */
static void select_evaluation_points(plug_in_pilot *pilot, const rt_feature_spread *spread)
{
    const rt_points *points = &pilot->reduced.points;
    for (int64_t t = 0; t < pilot->evaluation_count; t++) {
        double *point = pilot->point + t * points->feature_count;
        rt_points_copy_row(
            points, rt_get_stratified_index(t, pilot->evaluation_count, points->row_count), point);
        for (int64_t j = 0; j < points->feature_count; j++)
            if (points->feature_info[j].level_count == 0)
                point[j] = fmin(fmax(point[j], spread->low[j]), spread->high[j]);
    }
}

[[nodiscard]] static rtree_status iterate_global_bandwidths(plug_in_pilot *pilot,
                                                            const rt_bandwidth_problem *problem,
                                                            double *bandwidth, rtree_error *err)
{
    const rt_points *points = &pilot->reduced.points;
    int64_t feature_count = points->feature_count;
    select_evaluation_points(pilot, problem->spread);
    /* Starting from a small bandwidth finds the finest structure that exceeds the noise. */
    rt_select_normal_reference_bandwidths(problem, bandwidth);
    for (int64_t j = 0; j < feature_count; j++)
        bandwidth[j] = rt_clamp_bandwidth(bandwidth[j] / (feature_count == 1 ? 6 : 2));
    double change = INFINITY;
    for (int iteration = 0; iteration < MAX_ITERATIONS && change > 0.02; iteration++) {
        for (int64_t t = 0; t < pilot->evaluation_count; t++)
            memcpy(pilot->bandwidth + t * feature_count, bandwidth,
                   (size_t)feature_count * sizeof *bandwidth);
        RT_TRY(fit_pilots(pilot, problem, err));
        change = 0;
        for (int64_t j = 0; j < feature_count; j++) {
            double max_bandwidth = rt_get_max_bandwidth(points, j) / 1e3, previous = bandwidth[j];
            bandwidth[j] =
                rt_clamp_bandwidth(fmin(previous * compute_global_factor(pilot, j), max_bandwidth));
            change = fmax(change, fabs(rt_log(bandwidth[j] / previous)));
        }
    }
    for (int64_t j = 0; j < feature_count; j++)
        bandwidth[j] = rt_clamp_bandwidth(bandwidth[j] * pilot->reduced.bandwidth_factor);
    return RTREE_OK;
}

rtree_status rt_select_plug_in_bandwidths(const rt_bandwidth_problem *problem, double *bandwidth,
                                          rtree_error *err)
{
    plug_in_pilot pilot = {};
    rtree_status status = init_pilot(&pilot, problem, EVALUATION_POINTS, err);
    return free_pilot(&pilot, status == RTREE_OK
                                  ? iterate_global_bandwidths(&pilot, problem, bandwidth, err)
                                  : status);
}

/* Averages over the knots near `knot`, which keeps the formula finite at a point of inflection. */
static double compute_local_bandwidth(const plug_in_pilot *pilot, int64_t knot)
{
    const rt_kernel_shape *shape = pilot->linear.shape;
    double knot_bandwidth = pilot->bandwidth[knot], variance = 0, curvature = 0;
    for (int64_t t = 0; t < pilot->evaluation_count; t++) {
        double u = (pilot->point[t] - pilot->point[knot]) / knot_bandwidth * shape->width /
                   pilot->inflation;
        double weight = rt_exp(-u * u / 2), ratio = knot_bandwidth / pilot->bandwidth[t];
        if (isfinite(pilot->variance[t] + pilot->curvature[t])) {
            variance += weight * pilot->variance[t] / ratio;
            curvature += weight * pilot->curvature[t] * rt_square(rt_square(ratio));
        }
    }
    return knot_bandwidth * compute_optimal_factor(shape, variance, curvature);
}

[[nodiscard]] static rtree_status iterate_local_bandwidths(plug_in_pilot *pilot,
                                                           const rt_bandwidth_problem *problem,
                                                           double start, rt_bandwidth_knots *knots,
                                                           rtree_error *err)
{
    const rt_points *points = &pilot->reduced.points;
    start /= pilot->reduced.bandwidth_factor;
    for (int64_t t = 0; t < pilot->evaluation_count; t++) {
        double x = points->x[t * (points->row_count - 1) / rt_max(1, pilot->evaluation_count - 1)];
        if (knots->count == 0 || x > knots->x[knots->count - 1]) {
            pilot->point[knots->count] = knots->x[knots->count] = x;
            knots->bandwidth[knots->count++] = rt_clamp_bandwidth(start);
        }
    }
    pilot->evaluation_count = knots->count;
    for (int iteration = 0; iteration < LOCAL_ITERATIONS; iteration++) {
        memcpy(pilot->bandwidth, knots->bandwidth, (size_t)knots->count * sizeof *knots->bandwidth);
        RT_TRY(fit_pilots(pilot, problem, err));
        for (int64_t t = 0; t < knots->count; t++)
            knots->bandwidth[t] = rt_clamp_bandwidth(
                fmin(fmax(compute_local_bandwidth(pilot, t), start / 8), start * 8));
    }
    for (int64_t t = 0; t < knots->count; t++)
        knots->bandwidth[t] =
            rt_clamp_bandwidth(knots->bandwidth[t] * pilot->reduced.bandwidth_factor);
    return RTREE_OK;
}

rtree_status rt_select_adaptive_bandwidths(const rt_bandwidth_problem *problem, double bandwidth,
                                           rt_arena *arena, rt_bandwidth_knots *knots,
                                           rtree_error *err)
{
    *knots =
        (rt_bandwidth_knots){0, RT_NEW(arena, double, MAX_KNOTS), RT_NEW(arena, double, MAX_KNOTS)};
    if (arena->failed)
        return rt_set_out_of_memory(err);
    plug_in_pilot pilot = {};
    rtree_status status = init_pilot(&pilot, problem, MAX_KNOTS, err);
    if (status == RTREE_OK)
        status = iterate_local_bandwidths(&pilot, problem, bandwidth, knots, err);
    return free_pilot(&pilot, status);
}

double rt_interpolate_bandwidth(const rt_bandwidth_knots *knots, double x)
{
    int64_t low = 0, high = knots->count - 1;
    if (x <= knots->x[low] || x >= knots->x[high])
        return knots->bandwidth[x <= knots->x[low] ? low : high];
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(x < knots->x[middle] ? &high : &low) = middle;
    }
    double fraction = (x / 2 - knots->x[low] / 2) / (knots->x[high] / 2 - knots->x[low] / 2);
    return rt_clamp_bandwidth((1 - fraction) * knots->bandwidth[low] +
                              fraction * knots->bandwidth[high]);
}
