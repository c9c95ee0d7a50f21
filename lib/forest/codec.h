/* Serialization of forests. docs/format.md specifies the fields. */
#ifndef RT_FOREST_CODEC_H
#define RT_FOREST_CODEC_H

#include "forest/forest.h"

extern const rt_codec rt_forest_codec;

#endif
