/* Targeted maximum likelihood (van der Laan and Rubin 2006) for a treatment with arms. */
#ifndef RT_EFFECTS_TARGETED_H
#define RT_EFFECTS_TARGETED_H

#include "effects/analysis.h"

/* Writes each row's weight in the target population to `densities`, its residual's multiplier to
 * `noise_scales`, and its influence to `influence`. Returns the average effect of `output`. */
double rt_analysis_compute_targeted_effect(const rt_analysis *analysis, const rt_row_set *rows,
                                           int64_t output, double *densities, double *noise_scales,
                                           double *influence);

#endif
