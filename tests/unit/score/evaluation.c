#include "evaluation.h"

static void free_model(void *handle)
{
    model *fitted = handle;
    rtree_forest_free(fitted->forest);
    rtree_tree_free(fitted->tree);
    rtree_kernel_free(fitted->kernel);
    free(fitted);
}

static model *create_model(void)
{
    model *fitted = calloc(1, sizeof *fitted);
    defer_free(fitted, free_model);
    return fitted;
}

model fit_model(handle_kind kind, const rtree_data *data, const char *options)
{
    static const char *const DEFAULTS[] = {"stages=1 trees=200", "honesty=1", "bandwidth=0.1"};
    const rtree_options *parsed = parse_options("threads=1 %s %s", DEFAULTS[kind], options);
    model *fitted = create_model();
    OK(kind == FOREST ? rtree_forest_fit(data, parsed, &fitted->forest, &err)
       : kind == TREE ? rtree_tree_fit(data, parsed, &fitted->tree, &err)
                      : rtree_kernel_fit(data, parsed, &fitted->kernel, &err));
    return *fitted;
}

model reload_model(model fitted)
{
    rtree_buffer *stored = nullptr;
    OK(fitted.forest ? rtree_forest_save_buffer(fitted.forest, &stored, &err)
       : fitted.tree ? rtree_tree_save_buffer(fitted.tree, &stored, &err)
                     : rtree_kernel_save_buffer(fitted.kernel, &stored, &err));
    const void *bytes = rtree_buffer_bytes(stored);
    int64_t size = rtree_buffer_size(stored);
    model *copy = create_model();
    OK(fitted.forest ? rtree_forest_load_buffer(bytes, size, &copy->forest, &err)
       : fitted.tree ? rtree_tree_load_buffer(bytes, size, &copy->tree, &err)
                     : rtree_kernel_load_buffer(bytes, size, &copy->kernel, &err));
    rtree_buffer_free(stored);
    return *copy;
}

#define EVALUATE(noun)                                                                          \
    do {                                                                                        \
        OK(rtree_##noun##_outputs_for(fitted.noun, parsed, &output_count, &err));               \
        int64_t size = x.rows * output_count;                                                   \
        result = (evaluation){output_count, doubles(size), doubles(size), doubles(size)};       \
        OK(rtree_##noun##_predict(fitted.noun, &x, parsed, result.estimates, nullptr, size,     \
                                  &err));                                                       \
        OK(rtree_##noun##_predict_interval(fitted.noun, &x, parsed, result.lower, result.upper, \
                                           size, &err));                                        \
    } while (0)

evaluation evaluate_model(model fitted, rtree_matrix x, const char *options)
{
    const rtree_options *parsed = parse_options("threads=1 %s", options);
    int64_t output_count = 0;
    evaluation result;
    if (fitted.forest)
        EVALUATE(forest);
    else if (fitted.tree)
        EVALUATE(tree);
    else
        EVALUATE(kernel);
    return result;
}

rtree_status compute_model_loss(model fitted, const rtree_data *data, const char *options,
                                double *loss)
{
    const rtree_options *parsed = parse_options("threads=1 %s", options);
    return fitted.forest ? rtree_forest_compute_loss(fitted.forest, data, parsed, loss, &err)
           : fitted.tree ? rtree_tree_compute_loss(fitted.tree, data, parsed, loss, &err)
                         : rtree_kernel_compute_loss(fitted.kernel, data, parsed, loss, &err);
}
