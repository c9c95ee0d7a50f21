/* The bootstrap of little bags (Sexton and Laake 2009; Athey, Tibshirani and Wager 2019, section
 * 4). */
#ifndef RT_FOREST_LITTLE_BAGS_H
#define RT_FOREST_LITTLE_BAGS_H

#include "forest/forest.h"

/* With fewer units, a half-sample has one unit, whose variance cannot be estimated. */
static constexpr int RT_MIN_UNITS_FOR_ERRORS = 4;

/* Sums over the base estimators' influences on one estimate, which have mean 0. */
typedef struct rt_bag_sums {
    double squares;       /* of each base estimator's influence */
    double group;         /* the current group's total */
    double group_squares; /* of each finished group's total */
} rt_bag_sums;

static inline void rt_bag_add(rt_bag_sums *sums, double influence)
{
    sums->squares += influence * influence;
    sums->group += influence;
}

static inline void rt_bag_close_group(rt_bag_sums *sums)
{
    sums->group_squares += sums->group * sums->group;
    sums->group = 0;
}

/* Writes the standard and Monte Carlo errors of `row` from `sums`, one for each output, or NaN if
 * `sums` is nullptr. Sets the row's reason if it has none and an error is undefined. */
void rt_bag_write_errors(const rtree_forest *forest, const rt_bag_sums *sums, int64_t group_count,
                         int64_t row, int64_t output_count, const rt_prediction_buffers *results);

#endif
