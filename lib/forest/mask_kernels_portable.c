#include "simd/portable.h"

#define MASK_KERNELS rt_mask_kernels_portable
#include "forest/mask_kernels.inc"
