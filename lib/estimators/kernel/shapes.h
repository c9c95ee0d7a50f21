/* The kernel functions. A multivariate kernel is the product of one for each feature. */
#ifndef RT_ESTIMATORS_KERNEL_SHAPES_H
#define RT_ESTIMATORS_KERNEL_SHAPES_H

#include "options/kernel_params.h"

/* The distance as a function of the offsets u_j, in bandwidths: sum u^2, sum |u| or max |u|. The
 * compact shapes use the last, and are 0 beyond 1. */
typedef enum rt_distance_metric : int {
    RT_METRIC_SQUARES,
    RT_METRIC_SUM,
    RT_METRIC_MAX
} rt_distance_metric;

typedef struct rt_kernel_shape {
    rt_shape_id id;
    rt_distance_metric metric;
    double decay; /* the product is exp(-decay * distance); 0 if it is not of that form */
    double peak, roughness, second_moment;
    double width; /* smooths about as much as a Gaussian bandwidth of 1 */
} rt_kernel_shape;

extern const rt_kernel_shape rt_shapes[RT_SHAPE_COUNT];

#endif
