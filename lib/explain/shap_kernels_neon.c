#include "explain/shap_tree.h"

#if defined(__aarch64__)
#include "simd/neon.h"

#define SHAP_KERNELS rt_shap_kernels_neon
#include "explain/shap_kernels.inc"
#endif
