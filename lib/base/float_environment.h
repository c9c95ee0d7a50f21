/* The calling thread's floating-point environment: traps, rounding mode, flush-to-zero and
 * exception flags. */
#ifndef RT_BASE_FLOAT_ENVIRONMENT_H
#define RT_BASE_FLOAT_ENVIRONMENT_H

#include <stdint.h>

#ifdef __x86_64__
/* fegetenv and fesetenv transfer the whole x87 environment, which takes longer than the prediction
 * of one row. These registers are cheap to read, and are written only if they differ. The x87 unit
 * matters because the C library takes the rounding mode of printf from it. */
typedef struct rt_float_environment {
    uint32_t mxcsr;
    uint16_t x87_control, x87_flags;
} rt_float_environment;
#else
#include <fenv.h>
typedef fenv_t rt_float_environment;
#endif

/* Saves the environment in `saved`, and then selects rounding to nearest, gradual underflow and no
 * traps. */
void rt_reset_float_environment(rt_float_environment *saved);
/* Installs `saved`, with its exception flags. Raises no exception. */
void rt_restore_float_environment(const rt_float_environment *saved);

#endif
