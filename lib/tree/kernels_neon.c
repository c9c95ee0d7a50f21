#include "tree/dispatch.h"

#if defined(__aarch64__)
#include "simd/neon.h"

#define TREE_KERNELS rt_tree_kernels_neon
#define TRAVERSAL_KERNELS rt_traversal_kernels_neon
#include "tree/batch_traversal.inc"
#include "tree/kernels.inc"
#endif
