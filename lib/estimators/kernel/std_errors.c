/* Standard errors of local estimates. */
#include "data/sample.h"
#include "estimators/kernel/local.h"
#include "math/elementary.h"
#include "math/linalg.h"

void rt_local_set_std_error(rt_local_workspace *local, int64_t output, double variance,
                            double concentration, double leverage)
{
    /* Corrects for the `rank` degrees of freedom that the fit removes from the residuals. */
    double effective_unit_count = 1 / concentration,
           residual_degrees_of_freedom = effective_unit_count - (double)local->rank;
    double error = sqrt(variance * effective_unit_count / residual_degrees_of_freedom);
    local->effective_sample_size = 1 / leverage;
    local->effective_unit_count = effective_unit_count;
    if (local->smoother->uses_t_correction) {
        /* Fisher's series for the ratio of the 97.5% points of t and the normal. */
        double degrees_of_freedom =
            rt_compute_local_degrees_of_freedom(local->effective_sample_size);
        error *= 1 + (1.21 + 1.44 / degrees_of_freedom) / degrees_of_freedom;
    }
    local->std_errors[output] = residual_degrees_of_freedom >= 0.5 ? error : NAN;
    if (isnan(local->std_errors[output]))
        local->reason = RTREE_REASON_TOO_FEW_ROWS;
}

/* Returns the sum over sampling units of (sum of alpha * value)^2; a nullptr `value` stands for 1.
 * If `clustered`, `sort_items` must be sorted by unit. */
static double sum_over_units(const rt_window_rows *row_list, bool clustered, const double *value,
                             int64_t stride)
{
    double sum = 0, unit_sum = 0;
    for (int64_t sorted_index = 0; sorted_index < row_list->row_count; sorted_index++) {
        int64_t i = clustered ? row_list->sort_items[sorted_index].index : sorted_index;
        unit_sum += row_list->alpha[i] * (value ? value[i * stride] : 1);
        if (clustered && sorted_index + 1 < row_list->row_count &&
            row_list->sort_items[sorted_index + 1].key == row_list->sort_items[sorted_index].key)
            continue;
        sum += unit_sum * unit_sum;
        unit_sum = 0;
    }
    return sum;
}

/* Returns the factor of the mean squared influence in R(K) Var(psi) / (n a f Mdot^2). With the
 * kernel density estimate, n a f is the sum of the kernel. Sample weights add their design effect.
 * The influences of a polynomial include its leverage, which is divided out. */
static double compute_closed_form_factor(const rt_local_workspace *local)
{
    const rt_window_rows *row_list = &local->row_list;
    const rt_points *points = local->smoother->points;
    const rt_kernel_shape *shape = local->smoother->shape;
    double weight = 0;
    for (int64_t i = 0; i < row_list->row_count; i++)
        weight += row_list->alpha[i] * rt_get_weight(points->weight, row_list->position[i]);
    double leverage =
        local->term_count > 1 ? rt_dot(local->leverage, local->query_terms, local->term_count) : 1;
    double factor = rt_exp(shape->decay * local->window.geometry.nearest_distance) * weight /
                    row_list->weight_sum;
    for (int64_t j = 0; j < points->feature_count; j++)
        factor *= shape->roughness / shape->peak;
    return factor / leverage;
}

void rt_local_compute_std_errors(rt_local_workspace *local)
{
    const rt_smoother *smoother = local->smoother;
    rt_window_rows *row_list = &local->row_list;
    const int32_t *unit = smoother->points->unit;
    for (int64_t i = 0; unit && i < row_list->row_count; i++)
        row_list->sort_items[i] = (rt_sort_item){(uint64_t)unit[row_list->position[i]], (int32_t)i};
    if (unit)
        rt_sort_items(row_list->sort_items, row_list->sort_items + row_list->row_count,
                      row_list->row_count);
    double concentration = sum_over_units(row_list, unit, nullptr, 0);
    bool needs_leverage = smoother->uses_t_correction || smoother->computes_intervals;
    for (int64_t i = 0; needs_leverage && i < row_list->row_count; i++) {
        rt_local_evaluate_terms(local, row_list->position[i], local->term_scratch);
        row_list->design[i] =
            rt_dot(local->leverage, local->term_scratch, smoother->basis.term_count);
    }
    double leverage =
        needs_leverage ? sum_over_units(row_list, unit, row_list->design, 1) : concentration;
    double factor = smoother->closed_form ? compute_closed_form_factor(local) : 0;
    for (int64_t k = 0; k < smoother->output_count; k++) {
        const double *influence = row_list->influence + k;
        double variance = 0;
        if (!smoother->closed_form)
            variance = sum_over_units(row_list, unit, influence, smoother->output_count);
        for (int64_t i = 0; smoother->closed_form && i < row_list->row_count; i++) {
            double value = influence[i * smoother->output_count];
            variance += factor * row_list->alpha[i] * value * value;
        }
        rt_local_set_std_error(local, k, variance, concentration, leverage);
    }
}

/* Refits with wider bandwidths until the effective units are over twice the coefficients. */
[[nodiscard]] static rtree_status fit_wider_window(rt_local_workspace *local, const double *point)
{
    constexpr double STEP_FACTOR = 1.2;
    constexpr int MAX_STEPS = 12;
    double bandwidth[RT_KERNEL_MAX_FEATURES];
    for (int step = 0; step < MAX_STEPS; step++) {
        for (int64_t j = 0; j < local->smoother->points->feature_count; j++)
            bandwidth[j] = STEP_FACTOR * local->window.geometry.bandwidth[j];
        RT_TRY(rt_local_fit(local, point, bandwidth, RT_NO_POSITION));
        if (local->effective_unit_count >= 2 * (double)local->rank + 1)
            break;
    }
    return RTREE_OK;
}

/* Returns sqrt(a^2 + b^2) without overflow. libm's hypot rounds differently between platforms. */
static double add_in_quadrature(double a, double b)
{
    double scale = fabs(a) + fabs(b);
    return scale > 0 ? scale * sqrt(a / scale * (a / scale) + b / scale * (b / scale)) : scale;
}

/* The wider fit is the more precise, so the variance of the narrow fit is about its variance plus
 * that of their difference (Hausman 1978), which the squared difference estimates. */
rtree_status rt_local_widen_for_std_errors(rt_local_workspace *local, const double *point,
                                           const double *estimates)
{
    const rt_smoother *smoother = local->smoother;
    if (local->reason != RTREE_REASON_TOO_FEW_ROWS || smoother->min_neighbours == 0)
        return RTREE_OK;
    RT_TRY(fit_wider_window(local, point));
    if (local->reason != RTREE_REASON_NONE)
        local->reason = RTREE_REASON_TOO_FEW_ROWS;
    for (int64_t k = 0; k < smoother->output_count; k++) {
        double error = add_in_quadrature(local->std_errors[k], local->theta[k] - estimates[k]);
        local->std_errors[k] = local->reason == RTREE_REASON_NONE ? error : NAN;
    }
    return RTREE_OK;
}
