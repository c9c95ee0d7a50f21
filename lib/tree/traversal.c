/* Finds the leaf of each row. */
#include "simd/simd.h"
#include "tree/batch_traversal.h"

/* Trees that rt_trees_find_row_leaves advances together, so that their loads overlap. */
static constexpr int TREE_BATCH_SIZE = 256;

const rt_traversal_kernels *rt_choose_traversal_kernels(void)
{
    return RT_SIMD_DISPATCH(rt_traversal_kernels);
}

void rt_tree_find_leaves(const rt_tree_structure *structure, const rt_feature_view *features,
                         const int32_t *row_indices, int64_t row_count, int32_t *leaves)
{
    rt_choose_traversal_kernels()->find_leaves(structure, features, row_indices, row_count, leaves);
}

/* The current split of one tree's traversal. */
typedef struct tree_cursor {
    const rt_tree_structure *structure;
    const rt_split *split;
    int32_t *leaf;
} tree_cursor;

/* Advances each cursor to its leaf. `row_values` are the packed values of `row`, or nullptr. */
RT_INLINE void advance_cursors(tree_cursor *cursors, int64_t active_count,
                               const rt_feature_view *features, int64_t row,
                               const double *row_values)
{
    while (active_count > 0) {
        int64_t kept_count = 0;
        for (int64_t i = 0; i < active_count; i++) {
            const rt_tree_structure *structure = cursors[i].structure;
            const rt_split *split = cursors[i].split;
            double value = row_values ? row_values[split->feature]
                                      : rt_feature_view_get(features, row, split->feature);
            int32_t child = split->child[rt_goes_right(structure, split, value)];
            *cursors[i].leaf = ~child;
            cursors[kept_count] = (tree_cursor){
                structure, structure->splits + (child < 0 ? 0 : child), cursors[i].leaf};
            kept_count += child >= 0;
        }
        active_count = kept_count;
    }
}

void rt_trees_find_row_leaves(const rt_tree_structure *structures, size_t byte_stride,
                              int64_t tree_count, const rt_feature_view *features, int64_t row,
                              int32_t *leaves)
{
    const double *values = rt_feature_view_get_packed_values(features);
    tree_cursor cursors[TREE_BATCH_SIZE];
    for (int64_t first = 0; first < tree_count; first += TREE_BATCH_SIZE) {
        int64_t active_count = 0;
        for (int64_t tree = first; tree < rt_min(tree_count, first + TREE_BATCH_SIZE); tree++) {
            const rt_tree_structure *structure =
                (const void *)((const char *)structures + (size_t)tree * byte_stride);
            cursors[active_count] = (tree_cursor){structure, structure->splits, &leaves[tree]};
            leaves[tree] = 0;
            active_count += structure->split_count > 0;
        }
        if (values)
            advance_cursors(cursors, active_count, features, row,
                            values + row * features->feature_count);
        else
            advance_cursors(cursors, active_count, features, row, nullptr);
    }
}
