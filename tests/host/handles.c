#include "host/handles.h"

#include <stddef.h>

/* Defines NOUN_VERB, which makes a model from the given arguments. It starts `created` at the
 * caller's value, so that a test can tell whether a failure cleared it. */
#define CONSTRUCTOR(noun, verb, arguments, ...)                                  \
    static rtree_status noun##_##verb(__VA_ARGS__, void **out, rtree_error *err) \
    {                                                                            \
        rtree_##noun *created = *out;                                            \
        rtree_status status = rtree_##noun##_##verb(arguments, &created, err);   \
        *out = created;                                                          \
        return status;                                                           \
    }
#define BOTH(first, second) first, second

#define ADAPTERS(noun)                                                                             \
    CONSTRUCTOR(noun, fit, BOTH(data, options), const rtree_data *data,                            \
                const rtree_options *options)                                                      \
    CONSTRUCTOR(noun, load, path, const char *path)                                                \
    CONSTRUCTOR(noun, load_buffer, BOTH(bytes, size), const void *bytes, int64_t size)             \
    static rtree_status noun##_outputs_for(const void *model, const rtree_options *options,        \
                                           int64_t *outputs, rtree_error *err)                     \
    {                                                                                              \
        return rtree_##noun##_outputs_for(model, options, outputs, err);                           \
    }                                                                                              \
    static rtree_status noun##_predict(                                                            \
        const void *model, const rtree_matrix *x, const rtree_options *options, double *estimates, \
        double *errors, rtree_reason *reasons, int64_t capacity, rtree_error *err)                 \
    {                                                                                              \
        if (!reasons)                                                                              \
            return rtree_##noun##_predict(model, x, options, estimates, errors, capacity, err);    \
        return rtree_##noun##_predict_detailed(model, x, options, estimates,                       \
                                               ERRORS_##noun(errors), reasons, capacity, err);     \
    }                                                                                              \
    static const rtree_schema *noun##_schema(const void *model)                                    \
    {                                                                                              \
        return rtree_##noun##_schema(model);                                                       \
    }                                                                                              \
    static rtree_status noun##_save(const void *model, const char *path, rtree_error *err)         \
    {                                                                                              \
        return rtree_##noun##_save(model, path, err);                                              \
    }                                                                                              \
    static rtree_status noun##_save_buffer(const void *model, rtree_buffer **out,                  \
                                           rtree_error *err)                                       \
    {                                                                                              \
        return rtree_##noun##_save_buffer(model, out, err);                                        \
    }                                                                                              \
    static void noun##_free(void *model)                                                           \
    {                                                                                              \
        rtree_##noun##_free(model);                                                                \
    }

/* Only a forest has Monte Carlo errors. */
#define ERRORS_forest(errors) errors, nullptr
#define ERRORS_tree(errors) errors
#define ERRORS_kernel(errors) errors

ADAPTERS(forest)
ADAPTERS(tree)
ADAPTERS(kernel)

#define HANDLE(noun)            \
    {.name = #noun,             \
     noun##_fit,                \
     rtree_##noun##_fit_memory, \
     noun##_outputs_for,        \
     noun##_predict,            \
     noun##_schema,             \
     noun##_save,               \
     noun##_load,               \
     noun##_save_buffer,        \
     noun##_load_buffer,        \
     noun##_free}

const handle handles[HANDLE_COUNT] = {HANDLE(forest), HANDLE(tree), HANDLE(kernel)};
