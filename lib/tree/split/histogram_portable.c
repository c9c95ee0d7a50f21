#include "simd/portable.h"

#define HISTOGRAM_SPLITTER rt_histogram_splitter_portable
#include "tree/split/histogram.inc"
