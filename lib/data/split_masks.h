/* Encodes each numeric feature that has few distinct values as one bit for each possible cut. */
#ifndef RT_DATA_SPLIT_MASKS_H
#define RT_DATA_SPLIT_MASKS_H

#include "base/arena.h"

/* The cut between the values of low_row and high_row. The value of low_row may be missing. */
typedef struct rt_mask_cut {
    int32_t feature, low_row, high_row;
    bool missing_right;
} rt_mask_cut;

/* Vector code may read this many words past the end of left_bits. */
constexpr int RT_MASK_PADDING = 64;

/* A feature's bits are contiguous within one word, in ascending order of threshold: first with the
 * missing rows on the left, and then, if there are any, with them on the right. */
typedef struct rt_split_masks {
    int64_t word_count;     /* for each row; if 0, no feature has bits and the arrays are nullptr */
    uint64_t *left_bits;    /* row count x word_count: the cuts that send the row left */
    rt_mask_cut *cuts;      /* word_count x 64 */
    int32_t *word_indices;  /* by feature */
    uint64_t *feature_bits; /* by feature; 0 if it has no bits */
} rt_split_masks;

/* The result of ranking one feature's values. */
typedef struct rt_feature_ranks {
    int32_t code_count;  /* the largest code, plus 1 */
    int32_t level_count; /* 0 for a numeric feature */
    bool has_ties, has_missing, is_constant;
} rt_feature_ranks;

/* `codes` is row_count x feature_count, as in rt_ranks. The caller checks arena->failed. */
rt_split_masks rt_split_masks_create(const rt_feature_ranks *features, const int32_t *codes,
                                     int64_t row_count, int64_t feature_count, rt_arena *arena);

#endif
