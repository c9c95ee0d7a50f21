#include "tree/dispatch.h"

#if defined(__x86_64__)
#include "simd/avx512.h"

#define TREE_KERNELS rt_tree_kernels_avx512
#define TRAVERSAL_KERNELS rt_traversal_kernels_avx512
#include "tree/batch_traversal.inc"
#include "tree/kernels.inc"
#endif
