#include "estimators/kernel/shapes.h"

#include <math.h>

#include "base/table.h"
#include "risk/asymptotic.h"

const rt_kernel_shape rt_shapes[RT_SHAPE_COUNT] = {
    {RT_SHAPE_GAUSSIAN, RT_METRIC_SQUARES, 0.5, 0.3989422804014327, 0.28209479177387814, 1, 1},
    {RT_SHAPE_EPANECHNIKOV, RT_METRIC_MAX, 0, 0.75, 0.6, 0.2, 2.214},
    {RT_SHAPE_TRIANGLE, RT_METRIC_MAX, 0, 1, 2.0 / 3, 1.0 / 6, 2.432},
    {RT_SHAPE_UNIFORM, RT_METRIC_MAX, 0, 0.5, 0.5, 1.0 / 3, 1.74},
    {RT_SHAPE_LAPLACE, RT_METRIC_SUM, 1, 0.5, 0.25, 2, 0.74},
    {RT_SHAPE_INVERSE, RT_METRIC_SQUARES, 0, 0.3183098861837907, 0.15915494309189535, INFINITY,
     0.56},
};

rtree_status rtree_kernel_constants(rtree_table **out, rtree_error *err)
{
    RT_BEGIN_OUT(out);
    static const char *const names[] = {"peak", "roughness", "second_moment", "bandwidth_constant"};
    rtree_table *table = nullptr;
    rtree_status status = rt_table_create(RT_SHAPE_COUNT, 4, names, &table, err);
    for (int64_t id = 0; status == RTREE_OK && id < RT_SHAPE_COUNT; id++) {
        const rt_kernel_shape *shape = &rt_shapes[id];
        double *row = table->values + 4 * id;
        row[0] = shape->peak;
        row[1] = shape->roughness;
        row[2] = shape->second_moment;
        if (isfinite(shape->second_moment))
            row[3] =
                rt_compute_optimal_bandwidth(shape->roughness, shape->second_moment, 1, 1, 1, 1);
        status = rt_table_set_row_name(table, id, err, "%s", rt_shape_names[id]);
    }
    if (status == RTREE_OK)
        *out = table;
    else
        rtree_table_free(table);
    return status;
}
