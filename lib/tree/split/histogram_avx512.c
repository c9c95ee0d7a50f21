#include "tree/split/histogram.h"

#if defined(__x86_64__)
#include "simd/avx512.h"

#define HISTOGRAM_SPLITTER rt_histogram_splitter_avx512
#include "tree/split/histogram.inc"
#endif
