/* The compact encoding of a boosted forest's trees, from model format 2. */
#ifndef RT_FOREST_BOOSTED_CODEC_H
#define RT_FOREST_BOOSTED_CODEC_H

#include "forest/forest.h"

void rt_write_boosted_trees(rtree_buffer *out, const rtree_forest *forest);
/* Fills forest->trees, which the caller has allocated. */
void rt_read_boosted_trees(rt_reader *reader, rtree_forest *forest);

#endif
