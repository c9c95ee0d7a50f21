/* The first stage of an instrumental design, and inference that is valid if it is weak. */
#ifndef RT_EFFECTS_INSTRUMENTS_H
#define RT_EFFECTS_INSTRUMENTS_H

#include "effects/analysis.h"

/* Regresses the residual of treatment `column` on an intercept and the instrument residuals, and
 * writes the robust `f_statistic`. */
[[nodiscard]] rtree_status rt_analysis_fit_first_stage(rt_analysis *analysis,
                                                       const rt_row_set *rows, int64_t column,
                                                       rt_regression *fit, double *f_statistic);

/* Overwrites the test and the interval in the table row `values` with those of Anderson and Rubin
 * (1949): the interval holds each effect at which a t test accepts that the mean of `moments` -
 * effect * `slopes` is 0. Overwrites both arrays. */
void rt_set_anderson_rubin_interval(rt_summary *summary, const rt_row_set *rows,
                                    double degrees_of_freedom, double *moments, double *slopes,
                                    double *values);

#endif
