/* The array forms for one instruction set. Include its vector primitives, and define ARRAY_KERNELS,
 * before this file. */
#include "math/elementary_arrays.h"
#include "math/vector_elementary.h"

#define DEFINE_ARRAY_FUNCTION(name, vector_function)                     \
    static void name(const double *input, int64_t count, double *output) \
    {                                                                    \
        int64_t i = 0;                                                   \
        for (; i + DOUBLE_LANES <= count; i += DOUBLE_LANES)             \
            vd_store(output + i, vector_function(vd_load(input + i)));   \
        if (i == count)                                                  \
            return;                                                      \
        vd tail = {};                                                    \
        memcpy(&tail, input + i, (size_t)(count - i) * sizeof *input);   \
        tail = vector_function(tail);                                    \
        memcpy(output + i, &tail, (size_t)(count - i) * sizeof *output); \
    }

DEFINE_ARRAY_FUNCTION(apply_exp, vd_exp)
DEFINE_ARRAY_FUNCTION(apply_log, vd_log)
DEFINE_ARRAY_FUNCTION(apply_log1p, vd_log1p)

const rt_array_kernels ARRAY_KERNELS = {apply_exp, apply_log, apply_log1p};
