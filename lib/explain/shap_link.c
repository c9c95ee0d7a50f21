/* The change of the estimates from the baseline to a row is the mean Jacobian of the inverse link
 * along the line between their link values, times the change of those values. Multiplying each
 * feature's SHAP values by that Jacobian therefore gives attributions that add up to the change. */
#include "explain/shap_link.h"

#include <string.h>

#include "score/composite.h"

/* The points of the midpoint rule along the line. */
static constexpr int POINT_COUNT = 16;
/* The step of the central differences, as a fraction of their direction. */
static constexpr double LINK_STEP = 1e-3;

typedef struct link_converter {
    const rt_score *score;
    int64_t link_count, feature_count;
    double *baseline, *change, *direction, *links; /* link_count */
    double *images[2];                             /* output_count */
} link_converter;

/* Sets images[side] to the estimates at baseline + position x change + shift x direction. */
static void evaluate_inverse_link(const link_converter *converter, double position, double shift,
                                  int side)
{
    for (int64_t m = 0; m < converter->link_count; m++)
        converter->links[m] = converter->baseline[m] + position * converter->change[m] +
                              shift * converter->direction[m];
    /* A link that rounds its estimates has no useful derivative. */
    const rt_objective_type *type = converter->score->type->objective;
    bool is_continuous =
        shift != 0 && type->composite && type->composite->apply_continuous_inverse_link;
    (is_continuous ? type->composite->apply_continuous_inverse_link : type->apply_inverse_link)(
        converter->score, converter->links, converter->link_count, converter->images[side]);
}

/* Sets `slopes` to the mean derivative of each output along converter->direction. */
static void compute_mean_slopes(const link_converter *converter, double *slopes)
{
    int64_t output_count = converter->score->output_count;
    memset(slopes, 0, (size_t)output_count * sizeof *slopes);
    for (int point = 0; point < POINT_COUNT; point++) {
        evaluate_inverse_link(converter, (point + 0.5) / POINT_COUNT, -LINK_STEP, 0);
        evaluate_inverse_link(converter, (point + 0.5) / POINT_COUNT, LINK_STEP, 1);
        for (int64_t k = 0; k < output_count; k++)
            slopes[k] +=
                (converter->images[1][k] - converter->images[0][k]) / (2 * LINK_STEP * POINT_COUNT);
    }
}

/* Adds the mean Jacobian times link_values to `values`. It differentiates along each link value, in
 * units of link_scales, or along each feature's SHAP values if there are fewer features. */
static void multiply_by_jacobian(const link_converter *converter, const double *link_scales,
                                 const double *link_values, double *slopes, double *values)
{
    int64_t link_count = converter->link_count, feature_count = converter->feature_count;
    int64_t output_count = converter->score->output_count, stride = feature_count + 1;
    for (int64_t j = 0; link_count > feature_count && j < feature_count; j++) {
        for (int64_t m = 0; m < link_count; m++)
            converter->direction[m] = link_values[m * stride + j];
        compute_mean_slopes(converter, slopes);
        for (int64_t k = 0; k < output_count; k++)
            values[k * stride + j] = slopes[k];
    }
    for (int64_t link = 0; link_count <= feature_count && link < link_count; link++) {
        double scale = link_scales[link] != 0 ? link_scales[link] : 1;
        for (int64_t m = 0; m < link_count; m++)
            converter->direction[m] = m == link ? scale : 0;
        compute_mean_slopes(converter, slopes);
        for (int64_t k = 0; k < output_count; k++)
            for (int64_t j = 0; j < feature_count; j++)
                values[k * stride + j] += slopes[k] * (link_values[link * stride + j] / scale);
    }
}

/* Distributes the error of the quadrature over `values`, in proportion to their magnitudes. */
static void correct_sum(double *values, int64_t count, double expected_sum)
{
    double error = expected_sum, magnitude = 0;
    for (int64_t j = 0; j < count; j++) {
        error -= values[j];
        magnitude += fabs(values[j]);
    }
    for (int64_t j = 0; magnitude > 0 && j < count; j++)
        values[j] += error * (fabs(values[j]) / magnitude);
}

void rt_apply_inverse_link_to_shap_values(const rtree_forest *forest, const double *link_values,
                                          int64_t row_count, rt_arena *arena, double *values)
{
    int64_t link_count = forest->leaf_width, output_count = forest->score.output_count;
    int64_t feature_count = forest->schema.feature_count, stride = feature_count + 1;
    link_converter converter = {
        .score = &forest->score,
        .link_count = link_count,
        .feature_count = feature_count,
        .baseline = RT_NEW(arena, double, link_count),
        .change = RT_NEW(arena, double, link_count),
        .direction = RT_NEW_ZERO(arena, double, link_count),
        .links = RT_NEW(arena, double, link_count),
        .images = {RT_NEW(arena, double, output_count), RT_NEW(arena, double, output_count)},
    };
    double *slopes = RT_NEW(arena, double, output_count);
    for (int64_t row = 0; row < row_count && !arena->failed; row++) {
        for (int64_t m = 0; m < link_count; m++) {
            converter.baseline[m] = link_values[m * stride + feature_count];
            converter.change[m] = 0;
            for (int64_t j = 0; j < feature_count; j++)
                converter.change[m] += link_values[m * stride + j];
        }
        memset(values, 0, (size_t)(output_count * stride) * sizeof *values);
        multiply_by_jacobian(&converter, forest->boosting.leaf_scales, link_values, slopes, values);
        evaluate_inverse_link(&converter, 0, 0, 0);
        evaluate_inverse_link(&converter, 1, 0, 1);
        for (int64_t k = 0; k < output_count; k++, values += stride) {
            correct_sum(values, feature_count, converter.images[1][k] - converter.images[0][k]);
            values[feature_count] = converter.images[0][k];
        }
        link_values += link_count * stride;
    }
}
