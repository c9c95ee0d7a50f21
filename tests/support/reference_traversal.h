/* The naive traversal that tests compare the library's vectorised ones with. */
#ifndef RT_TESTS_REFERENCE_TRAVERSAL_H
#define RT_TESTS_REFERENCE_TRAVERSAL_H

#include "tree/structure.h"

/* Returns the leaf index of the row whose feature values are `row_values`. */
static inline int32_t find_reference_leaf(const rt_tree_structure *structure,
                                          const double *row_values)
{
    int32_t child = structure->split_count > 0 ? 0 : ~0;
    while (child >= 0) {
        const rt_split *split = &structure->splits[child];
        child = split->child[rt_goes_right(structure, split, row_values[split->feature])];
    }
    return ~child;
}

#endif
