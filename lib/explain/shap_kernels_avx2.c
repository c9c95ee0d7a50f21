#include "explain/shap_tree.h"

#if defined(__x86_64__)
#include "simd/avx2.h"

#define SHAP_KERNELS rt_shap_kernels_avx2
#include "explain/shap_kernels.inc"
#endif
