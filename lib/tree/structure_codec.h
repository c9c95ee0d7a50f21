/* The serialized form of a tree structure. */
#ifndef RT_TREE_STRUCTURE_CODEC_H
#define RT_TREE_STRUCTURE_CODEC_H

#include "tree/split_dictionary.h"

/* `structure` must be in preorder, as rt_tree_structure_prune writes it. */
void rt_write_tree_structure(rtree_buffer *buffer, const rt_tree_structure *structure);
void rt_read_tree_structure(rt_reader *reader, const rtree_schema *schema,
                            rt_tree_structure *structure);
/* The same, with each threshold and level stored as its index in `dictionary`, unless that is
 * nullptr. */
void rt_write_indexed_tree_structure(rtree_buffer *buffer, const rt_split_dictionary *dictionary,
                                     const rt_tree_structure *structure);
void rt_read_indexed_tree_structure(rt_reader *reader, const rtree_schema *schema,
                                    const rt_split_dictionary *dictionary,
                                    rt_tree_structure *structure);

#endif
