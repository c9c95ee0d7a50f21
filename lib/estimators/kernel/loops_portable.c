#include "simd/portable.h"

#define LOOPS rt_kernel_loops_portable
#include "estimators/kernel/loops.inc"
