#include "math/elementary_arrays.h"

#if defined(__x86_64__)
#include "simd/avx2.h"

#define ARRAY_KERNELS rt_array_kernels_avx2
#include "math/elementary_arrays.inc"
#endif
