#include "math/elementary_arrays.h"

#if defined(__aarch64__)
#include "simd/neon.h"

#define ARRAY_KERNELS rt_array_kernels_neon
#include "math/elementary_arrays.inc"
#endif
