/* The option `kernel_bins`: one pass reduces the rows of one feature to two for each equal-width
 * bin. The pair preserves the bin's weight, the mean and variance of its x, and its least-squares
 * line. It is therefore exact for lines and ties; otherwise the error is of order bin_width^2. Its
 * outcomes are uncorrelated, so cross-validation and the sandwich can treat the pair as rows. */
#include "data/sample.h"
#include "estimators/kernel/bandwidth.h"

/* Weighted sums of 1, t, y, t y and t^2, where t in [0, 1) is the offset within the bin. */
typedef struct bin_sums {
    double weight, t, y, ty, tt;
} bin_sums;

typedef struct bin_grid {
    int64_t bin_count;
    double low, bin_width;
    bin_sums *sums;
} bin_grid;

static inline void add_row(const bin_grid *grid, double inverse_width, double x, double y,
                           double weight)
{
    double scaled_x = (x - grid->low) * inverse_width;
    int64_t index = (int64_t)scaled_x;
    double t = scaled_x - (double)index, weighted = weight * t;
    bin_sums *sums = grid->sums + index;
    *sums = (bin_sums){sums->weight + weight, sums->t + weighted, sums->y + weight * y,
                       sums->ty + weighted * y, sums->tt + weighted * t};
}

/* Subtracts `origin` from each outcome. The maximum of x may have the index `bin_count`. */
static void fill_bins(const rt_point_source source, int64_t outcome, double origin,
                      const bin_grid grid)
{
    double inverse_width = grid.bin_width > 0 ? 1 / grid.bin_width : 0;
    const double *x = rt_matrix_get_packed_values(&source.x),
                 *y = rt_matrix_get_packed_values(&source.y);
    memset(grid.sums, 0, (size_t)(grid.bin_count + 1) * sizeof *grid.sums);
    if (x && y && source.y.cols == 1 && !source.row_indices) {
        for (int64_t i = 0; i < source.row_count; i++)
            add_row(&grid, inverse_width, x[i], y[i] - origin, 1);
        return;
    }
    for (int64_t i = 0; i < source.row_count; i++) {
        int64_t row = rt_source_get_row(&source, i);
        add_row(&grid, inverse_width, rt_matrix_get(&source.x, row, 0),
                source.y.cols > 0 ? rt_matrix_get(&source.y, row, outcome) - origin : 0,
                rt_get_weight(source.weight, row));
    }
}

/* Writes the rows, and returns their count. `y` may be nullptr. */
static int64_t write_bin_rows(const bin_grid *grid, double origin, double *x, double *weight,
                              double *y)
{
    int64_t row_count = 0;
    for (int64_t index = 0; index <= grid->bin_count; index++) {
        const bin_sums *sums = grid->sums + index;
        if (!(sums->weight > 0))
            continue;
        double t = sums->t / sums->weight, mean = sums->y / sums->weight;
        double variance = sums->tt / sums->weight - t * t;
        /* A variance below 1e-9 is the rounding error of tied values. */
        double deviation = variance > 1e-9 ? sqrt(variance) : 0;
        double y_offset = deviation > 0 ? (sums->ty / sums->weight - t * mean) / deviation : 0;
        for (int side = deviation > 0 ? -1 : 1; side <= 1; side += 2, row_count++) {
            x[row_count] = grid->low + ((double)index + t + side * deviation) * grid->bin_width;
            weight[row_count] = deviation > 0 ? sums->weight / 2 : sums->weight;
            if (y)
                y[row_count] = origin + (mean + side * y_offset);
        }
    }
    return row_count;
}

static void find_x_bounds(const rt_point_source *source, double *bounds)
{
    const double *x = rt_matrix_get_packed_values(&source->x);
    if (x && !source->row_indices) {
        rt_choose_kernel_loops()->find_min_max(x, source->row_count, bounds);
        return;
    }
    bounds[0] = INFINITY;
    bounds[1] = -INFINITY;
    for (int64_t i = 0; i < source->row_count; i++) {
        double value = rt_matrix_get(&source->x, rt_source_get_row(source, i), 0);
        bounds[0] = value < bounds[0] ? value : bounds[0];
        bounds[1] = value > bounds[1] ? value : bounds[1];
    }
}

rtree_status rt_bin_rows(rt_point_source *source, int64_t bin_count, rt_arena *arena,
                         double *bin_width, rtree_error *err)
{
    int64_t capacity = 2 * (bin_count + 1), outcome_count = source->y.cols, row_count = 0;
    double bounds[2];
    find_x_bounds(source, bounds);
    *bin_width = (bounds[1] - bounds[0]) / (double)bin_count;
    bin_grid grid = {bin_count, bounds[0], *bin_width, RT_NEW(arena, bin_sums, bin_count + 1)};
    double *x = RT_NEW(arena, double, capacity), *weight = RT_NEW(arena, double, capacity);
    double *y = RT_NEW_ZERO(arena, double, capacity *outcome_count);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    bool is_representable =
        bounds[0] == bounds[1] || (*bin_width >= RT_MIN_BANDWIDTH && isfinite(*bin_width));
    for (int64_t k = 0; is_representable && k < rt_max(1, outcome_count); k++) {
        double origin =
            outcome_count > 0 ? rt_matrix_get(&source->y, rt_source_get_row(source, 0), k) : 0;
        fill_bins(*source, k, origin, grid);
        row_count = write_bin_rows(&grid, origin, x, weight,
                                   outcome_count > 0 ? y + k * capacity : nullptr);
    }
    const rt_kernel_loops *loops = rt_choose_kernel_loops();
    if (!is_representable || !loops->are_all_finite(x, row_count) ||
        !loops->are_all_finite(y, capacity * outcome_count))
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "kernel_bins=%" PRId64
                            " requires a finite bin width >= %g (got %g) and bin sums that do not "
                            "overflow: rescale x or the outcome, or use kernel_bins=0",
                            bin_count, RT_MIN_BANDWIDTH, *bin_width);
    *source = (rt_point_source){.row_count = row_count,
                                .x = rt_matrix_wrap(x, row_count, 1),
                                .y = {y, row_count, outcome_count, 1, capacity, RTREE_FLOAT64},
                                .weight = weight,
                                .feature_info = source->feature_info};
    return RTREE_OK;
}
