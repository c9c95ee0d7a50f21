/* Powers are taken factor by factor, or in logs, so that no unit of x or y overflows a product. */
#include "risk/asymptotic.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "math/elementary.h"

/* Returns (scaled_noise / derivative^2)^(1 / order), the width that balances squared bias and
 * variance. */
static double compute_balanced_width(double scaled_noise, double derivative, double order)
{
    return derivative == 0 ? INFINITY
                           : rt_pow(scaled_noise, 1 / order) / rt_pow(fabs(derivative), 2 / order);
}

double rt_compute_optimal_bandwidth(double roughness, double second_moment, double row_count,
                                    double noise, double density, double curvature)
{
    return compute_balanced_width(
        roughness / (second_moment * second_moment) * noise / row_count / density, curvature, 5);
}

/* Returns log c, where c = |gradient[j]| * side[j] is the increment of m along every uncapped side.
 * capped_sides[j] is 0 for an uncapped side. */
static double compute_log_increment(double scaled_noise, const double *gradient,
                                    const double *capped_sides, int64_t dimensions)
{
    double sum = rt_log(6 * scaled_noise), power = 2;
    for (int64_t j = 0; j < dimensions; j++) {
        sum += capped_sides[j] > 0 ? -rt_log(capped_sides[j]) : rt_log(fabs(gradient[j]));
        power += capped_sides[j] == 0;
    }
    return sum / power;
}

void rt_compute_optimal_sides(double scaled_noise, const double *gradient, const double *ranges,
                              int64_t dimensions, double *sides)
{
    for (int64_t j = 0; j < dimensions; j++)
        sides[j] = ranges && gradient[j] == 0 ? ranges[j] : 0;
    /* Capping a side increases the increment, so a capped side stays capped. */
    double increment = 0;
    for (bool changed = true; changed;) {
        increment = rt_exp(compute_log_increment(scaled_noise, gradient, sides, dimensions));
        changed = false;
        for (int64_t j = 0; ranges && j < dimensions; j++)
            if (sides[j] == 0 && increment / fabs(gradient[j]) > ranges[j]) {
                sides[j] = ranges[j];
                changed = true;
            }
    }
    for (int64_t j = 0; j < dimensions; j++)
        if (sides[j] == 0)
            sides[j] = increment / fabs(gradient[j]);
}

typedef enum value_domain : uint8_t { FINITE, NONNEGATIVE, POSITIVE, OFFSET } value_domain;

[[nodiscard]] static rtree_status check_domain(const char *name, const double *values,
                                               int64_t count, value_domain domain, rtree_error *err)
{
    static const char *const descriptions[] = {"finite", "finite and >= 0", "finite and > 0",
                                               "from -0.5 to 0.5"};
    for (int64_t i = 0; values && i < count; i++) {
        double value = values[i];
        const bool is_in_domain[] = {true, value >= 0, value > 0, fabs(value) <= 0.5};
        if (!isfinite(value) || !is_in_domain[domain])
            return rt_set_error(err, RTREE_INVALID_ARGUMENT, "%s must be %s, got %g", name,
                                descriptions[domain], value);
    }
    return RTREE_OK;
}

/* Clears `err` and validates the arguments that describe one point. `name` is the public name of
 * `derivatives`. */
[[nodiscard]] static rtree_status check_point(int64_t rows, double noise, double density,
                                              const char *name, const double *derivatives,
                                              int64_t dimensions, rtree_error *err)
{
    rt_clear_message(err);
    if (rows < 1 || dimensions < 1)
        return rt_set_error(err, RTREE_INVALID_ARGUMENT, "%s must be at least 1, got %" PRId64,
                            rows < 1 ? "rows" : "dimensions", rows < 1 ? rows : dimensions);
    RT_TRY(check_domain("noise", &noise, 1, NONNEGATIVE, err));
    RT_TRY(check_domain("density", &density, 1, POSITIVE, err));
    return check_domain(name, derivatives, dimensions, FINITE, err);
}

rtree_status rtree_risk_asymptotic_mse(int64_t rows, double noise, double density,
                                       const double *gradient, const double *widths,
                                       const double *offsets, int64_t dimensions, double *mse,
                                       rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_TRY(check_point(rows, noise, density, "gradient", gradient, dimensions, err));
    RT_REQUIRE(gradient);
    RT_REQUIRE(widths);
    RT_REQUIRE(mse);
    RT_TRY(check_domain("widths", widths, dimensions, POSITIVE, err));
    RT_TRY(check_domain("offsets", offsets, dimensions, OFFSET, err));
    double bias = 0, mean_squared_bias = 0, log_rows = rt_log((double)rows) + rt_log(density);
    for (int64_t j = 0; j < dimensions; j++) {
        double increment = gradient[j] * widths[j];
        bias += offsets ? increment * offsets[j] : 0;
        mean_squared_bias += increment * increment / 12;
        log_rows += rt_log(widths[j]);
    }
    double total =
        noise + (offsets ? bias * bias : mean_squared_bias) + rt_exp(rt_log(noise) - log_rows);
    if (!isfinite(total))
        return rt_set_error(err, RTREE_INVALID_ARGUMENT, "the MSE is too large for a double");
    *mse = total;
    return RTREE_OK;
}

rtree_status rtree_risk_cell_sides(int64_t rows, double noise, double density,
                                   const double *gradient, const double *ranges, int64_t dimensions,
                                   double *widths, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_TRY(check_point(rows, noise, density, "gradient", gradient, dimensions, err));
    RT_REQUIRE(gradient);
    RT_REQUIRE(widths);
    RT_TRY(check_domain("ranges", ranges, dimensions, POSITIVE, err));
    double scaled_noise = noise / (double)rows / density;
    if (dimensions == 1 && !ranges) {
        widths[0] = compute_balanced_width(6 * scaled_noise, gradient[0], 3);
        return RTREE_OK;
    }
    for (int64_t j = 0; !ranges && j < dimensions; j++)
        if (gradient[j] == 0)
            return rt_set_error(
                err, RTREE_INVALID_ARGUMENT,
                "gradient[%" PRId64
                "] is 0, so that side spans its whole range and ranges must not be NULL",
                j);
    rt_compute_optimal_sides(scaled_noise, gradient, ranges, dimensions, widths);
    return RTREE_OK;
}

rtree_status rtree_risk_cell_width(int64_t rows, double noise, double density, double slope,
                                   double offset, double *width, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_TRY(check_point(rows, noise, density, "slope", &slope, 1, err));
    RT_REQUIRE(width);
    RT_TRY(check_domain("offset", &offset, 1, OFFSET, err));
    *width = compute_balanced_width(noise / (double)rows / density / 2, slope * offset, 3);
    return RTREE_OK;
}

rtree_status rtree_risk_lipschitz_width(int64_t rows, double noise, double density, double constant,
                                        double *width, double *bound, rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_TRY(check_point(rows, noise, density, "constant", &constant, 1, err));
    RT_REQUIRE(width);
    RT_REQUIRE(bound);
    RT_TRY(check_domain("constant", &constant, 1, NONNEGATIVE, err));
    *width = compute_balanced_width(noise / (double)rows / density / 2, constant, 3);
    /* At the optimum the variance is twice the squared bias. */
    double bias = constant == 0 ? 0 : constant * *width;
    *bound = noise + 3 * bias * bias;
    return RTREE_OK;
}

rtree_status rtree_risk_kernel_bandwidth(const char *kernel, int64_t rows, double noise,
                                         double density, double curvature, double *bandwidth,
                                         rtree_error *err)
{
    RT_BEGIN_CALL();
    static const struct {
        const char *name;
        double roughness, second_moment;
    } kernels[] = {{"gaussian", 0.28209479177387814, 1},
                   {"epanechnikov", 3.0 / 5, 1.0 / 5},
                   {"uniform", 1.0 / 2, 1.0 / 3},
                   {"triangle", 2.0 / 3, 1.0 / 6}};
    RT_TRY(check_point(rows, noise, density, "curvature", &curvature, 1, err));
    RT_REQUIRE(kernel);
    RT_REQUIRE(bandwidth);
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        if (strcmp(kernel, kernels[i].name) == 0) {
            *bandwidth =
                rt_compute_optimal_bandwidth(kernels[i].roughness, kernels[i].second_moment,
                                             (double)rows, noise, density, curvature);
            return RTREE_OK;
        }
    return rt_set_error(err, RTREE_INVALID_ARGUMENT,
                        "kernel must be gaussian, epanechnikov, uniform or triangle, got \"%s\"",
                        kernel);
}

rtree_status rtree_risk_histogram_width(int64_t rows, double density, double slope, double *width,
                                        rtree_error *err)
{
    RT_BEGIN_CALL();
    RT_TRY(check_point(rows, 0, density, "slope", &slope, 1, err));
    RT_REQUIRE(width);
    *width = compute_balanced_width(6 * density / (double)rows, slope, 3);
    return RTREE_OK;
}
