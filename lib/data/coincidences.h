/* Decides which sets of equal rows are copies, and which coincide by chance in discrete data.
 * docs/duplicates.md gives the method. A stored forest derives its sampling units from this
 * decision, so it is part of the model format. */
#ifndef RT_DATA_COINCIDENCES_H
#define RT_DATA_COINCIDENCES_H

#include "data/row_groups.h"

/* A maximal set of equal rows. */
typedef struct rt_row_group {
    int32_t first_row, row_count;
    bool has_copies;
} rt_row_group;

/* Sets `has_copies` in each of `groups`, which partition the rows of positive weight. */
[[nodiscard]] rtree_status rt_classify_row_groups(const rtree_data *data, rt_row_group *groups,
                                                  int64_t group_count, rtree_error *err);

#endif
