#include "simd/portable.h"

#define TREE_KERNELS rt_tree_kernels_portable
#define TRAVERSAL_KERNELS rt_traversal_kernels_portable
#include "tree/batch_traversal.inc"
#include "tree/kernels.inc"
