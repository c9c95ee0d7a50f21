#include "simd/portable.h"

#define SHAP_KERNELS rt_shap_kernels_portable
#include "explain/shap_kernels.inc"
