#include "estimators/kernel/loops.h"

#ifdef __aarch64__
#include "simd/neon.h"

#define LOOPS rt_kernel_loops_neon
#include "estimators/kernel/loops.inc"
#endif
