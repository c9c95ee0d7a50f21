#include "estimators/kernel/loops.h"

#ifdef __x86_64__
#include "simd/avx2.h"

#define LOOPS rt_kernel_loops_avx2
#include "estimators/kernel/loops.inc"
#endif
