/* The distinct thresholds or levels that a set of trees uses, for each feature.
 *
 * The n entries of a feature divide its values into n + 2 bins, within which no split of those
 * trees differs. Bin n + 1 is the missing value. For a numeric feature, the bin of any other value
 * is the number of entries below it. For a categorical feature it is the index of the equal entry,
 * or n if there is none. */
#ifndef RT_TREE_SPLIT_DICTIONARY_H
#define RT_TREE_SPLIT_DICTIONARY_H

#include <math.h>

#include "data/feature_view.h"
#include "io/serialization.h"
#include "tree/structure.h"

typedef struct rt_feature_entries {
    const double *values; /* strictly ascending */
    int32_t count;
    bool is_categorical;
} rt_feature_entries;

typedef struct rt_split_dictionary {
    int64_t feature_count;
    rt_feature_entries *features;
} rt_split_dictionary;

/* Returns the dictionary of `structures`, in `arena`. The caller checks arena->failed. */
rt_split_dictionary rt_split_dictionary_create(const rtree_schema *schema,
                                               const rt_tree_structure *const *structures,
                                               int64_t tree_count, rt_arena *arena);

static inline int32_t rt_count_entry_bins(const rt_feature_entries *entries)
{
    return entries->count + 2;
}

/* Returns the number of entries below `value`, which is the index of an entry that equals it. */
static inline int32_t rt_find_entry(const rt_feature_entries *entries, double value)
{
    int32_t index = 0;
    for (int32_t span = entries->count + 1; span > 1; span -= span / 2)
        index += span / 2 & -(int32_t)(entries->values[index + span / 2 - 1] < value);
    return index;
}

/* Returns the bin of `value`, given the result `index` of rt_find_entry. */
static inline int32_t rt_convert_entry_to_bin(const rt_feature_entries *entries, int32_t index,
                                              double value)
{
    if (entries->is_categorical && index < entries->count && entries->values[index] != value)
        index = entries->count;
    return isnan(value) ? entries->count + 1 : index;
}

static inline int32_t rt_find_entry_bin(const rt_feature_entries *entries, double value)
{
    return rt_convert_entry_to_bin(entries, rt_find_entry(entries, value), value);
}

/* Sets bins[row] to the bin of `feature` for each row of `view`. */
void rt_find_entry_bins(const rt_feature_entries *entries, const rt_feature_view *view,
                        int64_t feature, int32_t *bins);

void rt_write_split_dictionary(rtree_buffer *buffer, const rt_split_dictionary *dictionary);
rt_split_dictionary rt_read_split_dictionary(rt_reader *reader, const rtree_schema *schema);

#endif
