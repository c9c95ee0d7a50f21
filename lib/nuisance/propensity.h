/* Calibration of propensity estimates. */
#ifndef RT_NUISANCE_PROPENSITY_H
#define RT_NUISANCE_PROPENSITY_H

#include "nuisance/levels.h"
#include "score/score.h"

/* Arm 0 has the lower value in every column of a role, and arm 1 + j the higher value in column j.
 */
typedef struct rt_arms {
    int64_t arm_count;
    int32_t *arm_indices;                                /* indexed like the ordered rows */
    double low_values[RT_MAX_ARMS], ranges[RT_MAX_ARMS]; /* by column */
} rt_arms;

/* Returns whether `role` consists of exclusive binary columns. Requires arms->arm_indices. */
bool rt_find_arms(const rt_ordered_rows *rows, rt_role role, rt_arms *arms);

/* Combines a forest's `estimates` of the role with the `linear_estimates`. Both are out of sample,
 * and are data rows x columns. Overwrites the active rows of `estimates` with the result. Returns
 * false if allocation fails. */
[[nodiscard]] bool rt_calibrate_propensities(const rt_ordered_rows *rows, const rt_arms *arms,
                                             const double *linear_estimates, double *estimates);

#endif
