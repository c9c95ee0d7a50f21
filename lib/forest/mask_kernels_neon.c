#include "forest/mask_kernels.h"

#if defined(__aarch64__)
#include "simd/neon.h"

#define MASK_KERNELS rt_mask_kernels_neon
#include "forest/mask_kernels.inc"
#endif
