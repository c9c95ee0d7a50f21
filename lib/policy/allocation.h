/* The order in which a growing budget assigns arms to rows: the solution path of the linear
 * relaxation of a multiple-choice knapsack problem (Sverdrup, Wu, Athey and Wager 2025). */
#ifndef RT_POLICY_ALLOCATION_H
#define RT_POLICY_ALLOCATION_H

#include "summary/summary.h"

/* Moves one row from one arm to a more expensive and more effective one. */
typedef struct rt_upgrade {
    double cost;   /* the increase in cost, times the row's weight */
    int32_t index; /* into the summary's rows */
    uint8_t from_arm, to_arm;
    /* The next upgrade has a lower effect per unit of cost, or this is the last. Tied upgrades are
     * made together, each to the same fraction. */
    bool ends_tie_group;
} rt_upgrade;

/* Upgrades in descending order of their estimated effect per unit of cost. */
typedef struct rt_allocation_path {
    rt_upgrade *upgrades;
    int64_t upgrade_count;
} rt_allocation_path;

/* Creates `path` in the summary's arena. `costs` is a view from rt_view_costs, and the effects are
 * the same number of columns of `effects`, from first_column on. */
[[nodiscard]] rtree_status
rt_allocation_path_create(rt_summary *summary, const rtree_matrix *effects, int64_t first_column,
                          const rtree_matrix *costs, rt_allocation_path *path);

/* Fails unless `budget` is finite and not negative. */
[[nodiscard]] rtree_status rt_check_budget(double budget, rtree_error *err);

#endif
