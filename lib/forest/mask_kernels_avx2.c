#include "forest/mask_kernels.h"

#if defined(__x86_64__)
#include "simd/avx2.h"

#define MASK_KERNELS rt_mask_kernels_avx2
#include "forest/mask_kernels.inc"
#endif
