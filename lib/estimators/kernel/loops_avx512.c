#include "estimators/kernel/loops.h"

#ifdef __x86_64__
#include "simd/avx512.h"

#define LOOPS rt_kernel_loops_avx512
#include "estimators/kernel/loops.inc"
#endif
