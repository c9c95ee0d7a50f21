#include "simd/portable.h"

#define ARRAY_KERNELS rt_array_kernels_portable
#include "math/elementary_arrays.inc"
