#include "tree/split/histogram.h"

#if defined(__aarch64__)
#include "simd/neon.h"

#define HISTOGRAM_SPLITTER rt_histogram_splitter_neon
#include "tree/split/histogram.inc"
#endif
