/* The distribution of one continuous treatment given x, as a location-scale model: the dose is its
 * nuisance estimate plus scale(x) times a residual whose distribution does not depend on x. */
#ifndef RT_EFFECTS_DOSE_H
#define RT_EFFECTS_DOSE_H

#include "effects/analysis.h"

static constexpr int RT_MAX_DOSE_BINS = 5;

/* The arrays are indexed like summary.rows.row_indices. */
typedef struct rt_dose_model {
    double *doses, *scales, *residuals;
} rt_dose_model;

/* Fails unless the analysis has one continuous treatment and no instrument. */
[[nodiscard]] rtree_status rt_analysis_check_dose(const rt_analysis *analysis,
                                                  const char *summary_name);
[[nodiscard]] rtree_status rt_analysis_fit_dose_model(rt_analysis *analysis, rt_dose_model *model);

/* Gives the analysis an arm for each quintile of the dose, or fewer if doses are tied, with the
 * model's probabilities as the propensities. Writes the largest dose of each arm to `bounds`. */
[[nodiscard]] rtree_status rt_analysis_bin_dose(rt_analysis *analysis,
                                                double bounds[static RT_MAX_DOSE_BINS]);

#endif
