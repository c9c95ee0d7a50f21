/* The features, sorted and ranked once for all the trees of a fit. */
#ifndef RT_DATA_RANKS_H
#define RT_DATA_RANKS_H

#include "data/data.h"
#include "data/feature_view.h"
#include "data/split_masks.h"
#include "options/options.h"

/* An entry of a sorted list is row << RT_ENTRY_SHIFT, with these flags. */
constexpr int RT_ENTRY_NEW_VALUE = 1; /* its value differs from that of the previous entry */
constexpr int RT_ENTRY_MISSING = 2;
constexpr int RT_ENTRY_SHIFT = 2;
static_assert(RT_MAX_ROWS - 1 <= INT32_MAX >> RT_ENTRY_SHIFT, "an entry must fit in an int32_t");

/* Vector code may access this many elements past the end of an array. */
constexpr int RT_PADDING = 128;

typedef struct rt_ranks {
    int64_t row_count, feature_count;
    rt_feature_view features; /* may borrow the caller's values */
    int32_t *codes;  /* row-major: 0 if missing, else 1 + the rank among the distinct values */
    int32_t *sorted; /* column-major entries, in ascending order with the missing values first */
    rt_feature_ranks *feature_ranks; /* by feature */
    rt_split_masks masks;
} rt_ranks;

/* Validates the features of `data` and ranks them, allocating in `arena`. */
[[nodiscard]] rtree_status rt_ranks_create(const rtree_data *data, const rtree_options *options,
                                           rt_arena *arena, rt_ranks *ranks, rtree_error *err);

#endif
