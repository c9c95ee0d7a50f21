/* Values: the reciprocals of the effective sample sizes of the marginal map and of the links' maps;
 * the marginal map; the calibration map; and for each link, its knots and a map for each knot. */
#include "score/quantile_table.h"

#include "base/sort.h"
#include "math/distributions.h"
#include "math/elementary.h"

/* The grid of normal scores runs from -4 to 4. Maps are extrapolated linearly, up to MAX_SCORE. */
static constexpr int GRID_SIZE = 33;
static constexpr int GRID_CENTER = GRID_SIZE / 2;
static constexpr double GRID_STEP = 0.25;
static constexpr double MAX_SCORE = 40;
static constexpr int MARGINAL_OFFSET = 2;
static constexpr int CALIBRATION_OFFSET = MARGINAL_OFFSET + GRID_SIZE;
/* The grid points within this distance of the center measure the effect of a link. */
static constexpr int TESTED_GRID_RADIUS = 7;
/* A link has no effect unless the mean squared t statistic of its maps exceeds this. Each pair of
 * rows enters out-of-bag residuals twice, which makes the statistic vary more than a chi-square. */
static constexpr double MIN_MEAN_SQUARED_T = 2;

int64_t rt_choose_table_knot_count(int64_t unit_count)
{
    return rt_min(rt_max((int64_t)(0.6 * rt_cbrt((double)unit_count)), 2), RT_MAX_TABLE_KNOTS);
}

static int64_t get_link_offset(int64_t knot_count, int link)
{
    return CALIBRATION_OFFSET + GRID_SIZE + link * knot_count * (1 + GRID_SIZE);
}

int64_t rt_count_table_values(int64_t knot_count)
{
    return get_link_offset(knot_count, RT_COMPOSITE_LINK_COUNT);
}

static double get_grid_score(int index)
{
    return (index - GRID_CENTER) * GRID_STEP;
}

/* Returns n times the variance of a quantile of n standard normal values. */
static double compute_quantile_variance(double normal_score)
{
    double score = fmin(fabs(normal_score), 6), tail = rt_normal_cdf(-score);
    return tail * (1 - tail) / rt_square(rt_normal_density(score));
}

/* ---- Evaluation ------------------------------------------------------------------------------ */

/* The mixture of the maps of two adjacent knots. */
typedef struct score_map {
    const double *lower, *upper;
    double upper_weight;
} score_map;

static score_map get_fixed_map(const double *values)
{
    return (score_map){values, values, 0};
}

static score_map get_link_map(rt_quantile_table table, int link, double coordinate)
{
    int64_t knot = rt_min((int64_t)coordinate, table.knot_count - 2);
    const double *lower = table.values + get_link_offset(table.knot_count, link) +
                          table.knot_count + knot * GRID_SIZE;
    return (score_map){lower, lower + GRID_SIZE, coordinate - (double)knot};
}

static double get_map_value(score_map map, int index)
{
    return (1 - map.upper_weight) * map.lower[index] + map.upper_weight * map.upper[index];
}

static double apply_map(score_map map, double score)
{
    double position = fmin(fmax(score, -MAX_SCORE), MAX_SCORE) / GRID_STEP + GRID_CENTER;
    int index = (int)rt_min(rt_max((int)position, 0), GRID_SIZE - 2);
    double low = get_map_value(map, index);
    return low + (position - index) * (get_map_value(map, index + 1) - low);
}

static double invert_map(score_map map, double value)
{
    int index = 0;
    for (int step = GRID_CENTER; step > 0; step /= 2)
        index += get_map_value(map, index + step) <= value ? step : 0;
    double low = get_map_value(map, index), width = get_map_value(map, index + 1) - low;
    if (!(width > 0))
        return value < low ? -MAX_SCORE : MAX_SCORE;
    double score = get_grid_score(index) + GRID_STEP * (value - low) / width;
    return fmin(fmax(score, -MAX_SCORE), MAX_SCORE);
}

static double find_coordinate(const double *knots, int64_t knot_count, double value)
{
    int64_t count = rt_count_values_up_to(knots, knot_count, value);
    if (count == 0 || count == knot_count)
        return (double)rt_max(count - 1, 0);
    double fraction = (value - knots[count - 1]) / (knots[count] - knots[count - 1]);
    return (double)(count - 1) + fmin(fmax(fraction, 0), 1);
}

rt_table_position rt_quantile_table_locate(rt_quantile_table table, const double *links)
{
    rt_table_position position;
    for (int link = 0; link < RT_COMPOSITE_LINK_COUNT; link++)
        position.coordinates[link] = find_coordinate(
            table.values + get_link_offset(table.knot_count, link), table.knot_count, links[link]);
    return position;
}

double rt_quantile_table_get_residual(rt_quantile_table table, const rt_table_position *position,
                                      double normal_score)
{
    double score = apply_map(get_fixed_map(table.values + CALIBRATION_OFFSET), normal_score);
    for (int link = RT_COMPOSITE_LINK_COUNT - 1; link >= 0; link--)
        score = apply_map(get_link_map(table, link, position->coordinates[link]), score);
    return apply_map(get_fixed_map(table.values + MARGINAL_OFFSET), score);
}

double rt_quantile_table_get_score(rt_quantile_table table, const rt_table_position *position,
                                   double residual)
{
    double score = invert_map(get_fixed_map(table.values + MARGINAL_OFFSET), residual);
    for (int link = 0; link < RT_COMPOSITE_LINK_COUNT; link++)
        score = invert_map(get_link_map(table, link, position->coordinates[link]), score);
    return invert_map(get_fixed_map(table.values + CALIBRATION_OFFSET), score);
}

double rt_quantile_table_get_std_error(rt_quantile_table table, double normal_score)
{
    /* Beyond the extreme residuals the formula diverges. */
    constexpr double max_std_error = 2;
    double variance = compute_quantile_variance(normal_score);
    /* The errors of the location and the scale already contain this part of the marginal map's. */
    double shared_variance = fmin(1 + normal_score * normal_score / 2, variance);
    return fmin(sqrt(table.values[0] * (variance - shared_variance) + table.values[1] * variance),
                max_std_error);
}

/* ---- Estimation ------------------------------------------------------------------------------ */

typedef struct table_fit {
    const rt_residual_sample *sample;
    double levels[GRID_SIZE], variances[GRID_SIZE]; /* of the grid's normal scores */
    double *coordinates;                            /* by row, for the current link */
    double *selected_values, *selected_weights;     /* the rows of one map, ascending */
    rt_arena arena;
} table_fit;

/* Writes the weighted quantiles of the row_count selected rows to `map`, and returns their
 * effective number. The i-th of n equally weighted values is at level i / (n + 1), which a new
 * value falls below with that probability. The tails continue the lines from the median. */
static double estimate_map(const table_fit *fit, int64_t row_count, double *map)
{
    const double *values = fit->selected_values;
    double *levels = fit->selected_weights, total = 0, squares = 0;
    for (int64_t i = 0; i < row_count; i++) {
        double weight = levels[i];
        levels[i] = total + weight / 2;
        total += weight;
        squares += weight * weight;
    }
    double row_weight = squares / total;
    for (int64_t i = 0; i < row_count; i++)
        levels[i] = (levels[i] + row_weight / 2) / (total + row_weight);
    for (int index = 0; index < GRID_SIZE; index++) {
        double coordinate = find_coordinate(levels, row_count, fit->levels[index]);
        int64_t low = (int64_t)coordinate, high = rt_min(low + 1, row_count - 1);
        map[index] = values[low] + (coordinate - (double)low) * (values[high] - values[low]);
    }
    for (int index = 0; index < GRID_SIZE; index++) {
        double level = fmin(fmax(fit->levels[index], levels[0]), levels[row_count - 1]);
        if (level != fit->levels[index] && level != 0.5)
            map[index] += (map[index] - map[GRID_CENTER]) *
                          fmax(get_grid_score(index) / rt_normal_quantile(level) - 1, 0);
    }
    return total / row_weight / fit->sample->rows_per_unit;
}

/* Selects the rows in `order`, with triangular weights around `knot`, or all of them if `knot` is
 * negative. Returns their count. */
static int64_t select_rows(const table_fit *fit, const double *values, const int32_t *order,
                           int64_t knot)
{
    /* The square of a smaller weight might underflow. */
    constexpr double min_weight = 1e-100;
    int64_t count = 0;
    for (int64_t i = 0; i < fit->sample->row_count; i++) {
        int32_t row = order[i];
        double share = knot < 0 ? 1 : 1 - fabs(fit->coordinates[row] - (double)knot);
        fit->selected_values[count] = values[row];
        fit->selected_weights[count] = share * fit->sample->weights[row];
        count += fit->selected_weights[count] > min_weight;
    }
    return count;
}

static const int32_t *sort_rows(table_fit *fit, const double *values)
{
    return rt_argsort(values, 1, fit->sample->row_count, &fit->arena);
}

/* Estimates `map` from all the residuals. Returns their effective number, or 0 if out of memory. */
static double fit_fixed_map(table_fit *fit, double *map)
{
    const int32_t *order = sort_rows(fit, fit->sample->residuals);
    return order ? estimate_map(fit, select_rows(fit, fit->sample->residuals, order, -1), map) : 0;
}

/* Shrinks the maps towards the identity by empirical Bayes, given the effective number of rows of
 * each. Returns the reciprocal of the effective number of rows behind a shrunk map. */
static double shrink_maps(const table_fit *fit, const double *row_counts, int64_t knot_count,
                          bool is_varying, double *maps)
{
    double statistic = 0, precision = 0, inverse_count = 0;
    for (int64_t knot = 0; knot < knot_count; knot++)
        for (int i = GRID_CENTER - TESTED_GRID_RADIUS;
             row_counts[knot] > 0 && i <= GRID_CENTER + TESTED_GRID_RADIUS; i++) {
            double weight = row_counts[knot] / fit->variances[i];
            statistic += weight * rt_square(maps[knot * GRID_SIZE + i] - get_grid_score(i)) -
                         MIN_MEAN_SQUARED_T;
            precision += weight;
        }
    double signal = is_varying && statistic > 0 ? statistic / precision : 0;
    for (int64_t knot = 0; knot < knot_count; knot++) {
        double *map = maps + knot * GRID_SIZE, evidence = signal * row_counts[knot];
        for (int i = 0; i < GRID_SIZE; i++)
            map[i] = get_grid_score(i) +
                     (map[i] - get_grid_score(i)) * evidence / (evidence + fit->variances[i]);
        /* A positive slope, from the center outwards, keeps the map invertible. */
        constexpr double min_step = GRID_STEP / 16;
        for (int i = 1; i <= GRID_CENTER; i++) {
            map[GRID_CENTER + i] = fmax(map[GRID_CENTER + i], map[GRID_CENTER + i - 1] + min_step);
            map[GRID_CENTER - i] = fmin(map[GRID_CENTER - i], map[GRID_CENTER - i + 1] - min_step);
        }
        inverse_count += signal / (evidence + fit->variances[GRID_CENTER]) / (double)knot_count;
    }
    return inverse_count;
}

/* Estimates the knots and maps of `link`, and removes its effect from the residuals. */
static void fit_link_maps(table_fit *fit, int64_t knot_count, int link, double *values)
{
    const rt_residual_sample *sample = fit->sample;
    const double *links = sample->links + link * sample->row_count;
    const int32_t *link_order = sort_rows(fit, links), *order = sort_rows(fit, sample->residuals);
    if (!link_order || !order)
        return;
    double *knots = values + get_link_offset(knot_count, link), *maps = knots + knot_count;
    for (int64_t knot = 0; knot < knot_count; knot++)
        knots[knot] = links[link_order[(3 * knot + 1) * sample->row_count / (3 * knot_count - 1)]];
    for (int64_t row = 0; row < sample->row_count; row++)
        fit->coordinates[row] = find_coordinate(knots, knot_count, links[row]);
    double row_counts[RT_MAX_TABLE_KNOTS];
    for (int64_t knot = 0; knot < knot_count; knot++) {
        int64_t count = select_rows(fit, sample->residuals, order, knot);
        row_counts[knot] = count > 0 ? estimate_map(fit, count, maps + knot * GRID_SIZE) : 0;
    }
    /* The out-of-bag estimate of a constant falls as the row's own outcome rises. A link must vary
     * by much more than that, or its maps would learn this artifact. */
    bool is_varying = (knots[knot_count - 1] - knots[0]) * sqrt((double)sample->row_count) >
                      4 * sample->link_units[link];
    values[1] += shrink_maps(fit, row_counts, knot_count, is_varying, maps);
    rt_quantile_table table = {values, knot_count};
    for (int64_t row = 0; row < sample->row_count; row++)
        sample->residuals[row] =
            invert_map(get_link_map(table, link, fit->coordinates[row]), sample->residuals[row]);
}

bool rt_quantile_table_fit(const rt_residual_sample *sample, int64_t knot_count, double *values)
{
    table_fit fit = {.sample = sample};
    memset(values, 0, (size_t)rt_count_table_values(knot_count) * sizeof *values);
    for (int i = 0; i < GRID_SIZE; i++) {
        fit.levels[i] = rt_normal_cdf(get_grid_score(i));
        fit.variances[i] = compute_quantile_variance(get_grid_score(i));
    }
    fit.coordinates = RT_NEW(&fit.arena, double, sample->row_count);
    fit.selected_values = RT_NEW(&fit.arena, double, sample->row_count);
    fit.selected_weights = RT_NEW(&fit.arena, double, sample->row_count);
    double effective_count = fit.arena.failed ? 0 : fit_fixed_map(&fit, values + MARGINAL_OFFSET);
    if (effective_count > 0) {
        values[0] = 1 / effective_count;
        for (int64_t row = 0; row < sample->row_count; row++)
            sample->residuals[row] =
                invert_map(get_fixed_map(values + MARGINAL_OFFSET), sample->residuals[row]);
        for (int link = 0; link < RT_COMPOSITE_LINK_COUNT; link++)
            fit_link_maps(&fit, knot_count, link, values);
        fit_fixed_map(&fit, values + CALIBRATION_OFFSET);
    }
    bool is_fitted = !fit.arena.failed;
    rt_arena_free(&fit.arena);
    return is_fitted;
}

void rt_quantile_table_scale_sample_size(double *values, double factor)
{
    values[0] /= factor;
    values[1] /= factor;
}
