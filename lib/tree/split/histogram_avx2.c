#include "tree/split/histogram.h"

#if defined(__x86_64__)
#include "simd/avx2.h"

#define HISTOGRAM_SPLITTER rt_histogram_splitter_avx2
#include "tree/split/histogram.inc"
#endif
