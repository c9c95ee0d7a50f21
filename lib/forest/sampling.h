/* The sampling units that each base estimator draws. A loaded model redraws them from the seed, so
 * these draws are part of model format 1 and must not change. */
#ifndef RT_FOREST_SAMPLING_H
#define RT_FOREST_SAMPLING_H

#include "data/sample.h"
#include "math/random.h"
#include "options/forest_params.h"

/* Counts of sampling units. The base estimators of a group draw from one bag: a half-sample or, if
 * group_size is 1, the estimator's own subsample. */
typedef struct rt_sampling {
    uint64_t seed;
    int64_t unit_count, group_size, bag_size, subsample_size;
    bool honest;
    /* The units of the subsample that choose the splits; all of them unless `honest`. */
    int64_t splitting_size;
    /* Set for a boosted forest, unless it is from model format 1. A group then has no bag: it
     * divides the units into two halves, and its boosters alternate between them. */
    bool is_paired;
} rt_sampling;

[[nodiscard]] rtree_status rt_sampling_create(const rt_forest_params *params, int64_t unit_count,
                                              rt_sampling *sampling, rtree_error *err);

/* The number of words in a bitset of unit_count units. */
static inline int64_t rt_bitset_word_count(int64_t unit_count)
{
    return (unit_count + 63) / 64;
}

static inline bool rt_bitset_contains(const uint64_t *set, int64_t unit)
{
    return set[unit >> 6] >> (unit & 63) & 1;
}

/* Sets `set` to all of unit_count units. */
static inline void rt_bitset_fill(uint64_t *set, int64_t unit_count)
{
    int64_t word_count = rt_bitset_word_count(unit_count);
    for (int64_t word = 0; word < word_count; word++)
        set[word] = word + 1 < word_count ? UINT64_MAX : UINT64_MAX >> (-unit_count & 63);
}

/* Samples sample_size of the candidate_count units in `candidates` into `set`, without replacement.
 * nullptr `candidates` means all units. */
void rt_sample_units(const uint64_t *candidates, int64_t unit_count, int64_t candidate_count,
                     int64_t sample_size, rt_random *random, uint64_t *set);
void rt_draw_bag(const rt_sampling *sampling, int64_t group, uint64_t *bag);

/* Draws the subsample of booster estimator_number of a paired forest into `set`, and returns its
 * unit count. `scratch` is another set. */
int64_t rt_draw_paired_subsample(const rt_sampling *sampling, int64_t estimator_number,
                                 uint64_t *set, uint64_t *scratch);

/* The honest split of one subsample. Without honesty, the two lists have the same rows. */
typedef struct rt_draw {
    uint64_t *subsample_set, *splitting_set, *estimation_set; /* of units */
    int32_t *splitting_rows, *estimation_rows;                /* rows */
    int64_t splitting_count, estimation_count;
} rt_draw;

/* An upper bound on the row count of any unit_count units. */
int64_t rt_get_max_row_count(const rt_sample *sample, int64_t unit_count);
/* Allocates the buffers of a draw. The caller checks `arena` for failure. */
rt_draw rt_draw_create(const rt_sampling *sampling, const rt_sample *sample, rt_arena *arena);
/* Draws the subsample of base estimator estimator_number of the whole forest. The splitting rows
 * follow `order` unless it is nullptr. A paired forest gets only subsample_set. */
void rt_draw_subsample(const rt_sampling *sampling, const rt_sample *sample, const int32_t *order,
                       int64_t estimator_number, rt_draw *draw);
/* Lists the rows of the units in `set`, in `order` or else by unit, and returns their count. `rows`
 * needs capacity for one more element. */
int64_t rt_list_rows(const rt_sample *sample, const uint64_t *set, const int32_t *order,
                     int32_t *rows);

#endif
