/* The loops behind rt_exp_array and its like, which elementary_arrays.inc compiles once for each
 * instruction set. */
#ifndef RT_MATH_ELEMENTARY_ARRAYS_H
#define RT_MATH_ELEMENTARY_ARRAYS_H

#include <stdint.h>

typedef void rt_array_fn(const double *input, int64_t count, double *output);

typedef struct rt_array_kernels {
    rt_array_fn *apply_exp, *apply_log, *apply_log1p;
} rt_array_kernels;

extern const rt_array_kernels rt_array_kernels_portable, rt_array_kernels_avx2,
    rt_array_kernels_avx512, rt_array_kernels_neon;

#endif
