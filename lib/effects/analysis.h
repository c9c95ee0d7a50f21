/* The inputs of the treatment effect summaries, as arrays indexed by training row. */
#ifndef RT_EFFECTS_ANALYSIS_H
#define RT_EFFECTS_ANALYSIS_H

#include "score/score.h"
#include "summary/regression.h"

/* The values of a role, their nuisance estimates, and residual = values - fitted. */
typedef struct rt_residualized_role {
    int64_t column_count;
    const double *values, *fitted, *residual;
} rt_residualized_role;

typedef struct rt_analysis {
    rt_summary summary;
    rt_residualized_role outcome, treatment, instrument; /* instrument.column_count may be 0 */
    /* With T treatments, output k is the effect of treatment k % T on outcome k / T. */
    int64_t output_count;
    int64_t output; /* selected by the option `output` */
    rt_population population;

    /* The variable that is unconfounded given x: the instrument if there is one, else the
     * treatment. It has arms if each column is binary and no row has the higher value in two
     * columns. Arm 0 is the control, and arm 1 + t has the higher value in column t. */
    rt_residualized_role assignment;
    int64_t arm_count;        /* 0 if the assignment is continuous */
    const int32_t *arm;       /* by row */
    const double *propensity; /* rows x arms, each in (0, 1] */
    const double *dose_range; /* by column: the higher value minus the lower */

    /* Set by rt_analysis_load_effects. */
    const double *effect; /* rows x outputs, out of bag */
    /* Set by rt_analysis_compute_debiasing_weights. */
    const double *debiasing_weights; /* rows x treatments: the residual's multiplier in a score */
    const double *compliance;        /* for a binary instrument, unless "debiasing_weight" is set */
    /* By row: the compliance, or the conditional covariance of assignment and treatment, divided by
     * its mean. nullptr if the debiasing weights are inverse propensities or come from the caller.
     */
    const double *relative_strength;
} rt_analysis;

/* The caller must call rt_summary_close afterwards, even on failure. `summary_name` appears in
 * error messages. */
[[nodiscard]] rtree_status rt_analysis_open(rt_analysis *analysis, const rtree_forest *forest,
                                            const rtree_data *data, const rtree_options *options,
                                            const char *summary_name, rtree_error *err);
/* The second step of rt_analysis_open. Requires an open summary, and a `type` with a treatment. */
[[nodiscard]] rtree_status rt_analysis_load_roles(rt_analysis *analysis, const rt_score_type *type);
/* Returns the names and labels of `role`: those of the data, or else those of the forest. */
const rt_role_info *rt_analysis_get_role_info(const rt_analysis *analysis, rt_role_id role);
/* Returns the label of an arm of the assignment, or nullptr. */
const char *rt_analysis_get_arm_label(const rt_analysis *analysis, int64_t arm);
[[nodiscard]] rtree_status rt_analysis_load_effects(rt_analysis *analysis);
/* Fits an auxiliary forest if the treatment is continuous or there is an instrument. With an
 * instrument, it also shrinks the forest's estimates in analysis->effect. */
[[nodiscard]] rtree_status rt_analysis_compute_debiasing_weights(rt_analysis *analysis);

/* Gets rows x `output_count` estimates: `role` if the data has it, else the out-of-bag estimates.
 */
[[nodiscard]] rtree_status rt_summary_get_oob_estimates(rt_summary *summary, rt_role_id role,
                                                        int64_t output_count,
                                                        const double **estimates);
/* Gets the forest's score type. Without a forest, uses the option `score` if it is set, and
 * otherwise infers the type from the roles of the data. */
[[nodiscard]] rtree_status rt_summary_get_score_type(const rt_summary *summary,
                                                     const rt_score_type **type);

/* Uses a table lookup, because compilers turn a product with a comparison into a branch, which
 * mispredicts on randomly assigned arms. */
static inline double rt_bool_to_double(bool condition)
{
    static constexpr double VALUES[2] = {0, 1};
    return VALUES[condition];
}

static inline double rt_analysis_get_propensity(const rt_analysis *analysis, int64_t row,
                                                int64_t arm)
{
    return analysis->propensity[row * analysis->arm_count + arm];
}

/* Returns the outcome residual minus the treatment residuals times their estimated effects. */
double rt_analysis_compute_residual(const rt_analysis *analysis, int64_t row, int64_t output);
/* Returns the doubly robust score. */
double rt_analysis_compute_score(const rt_analysis *analysis, int64_t row, int64_t output);
/* Returns the unnormalised density ratio of the target population to the sample at the features of
 * `row`, for the contrast between arm 1 + `column` and the control. */
double rt_analysis_compute_population_weight(const rt_analysis *analysis, int64_t row,
                                             int64_t column);

/* Writes, by index into `rows`, the `weights` that reweight arm 1 + `column` and the control to the
 * target population. sum(row weight * weight * y) is the difference of the two arms' means of y,
 * per unit of treatment. */
void rt_analysis_compute_contrast_weights(const rt_analysis *analysis, const rt_row_set *rows,
                                          int64_t column, double *weights);
/* Returns the multiplier of the residual in the score of `output`. */
static inline double rt_analysis_get_debiasing_weight(const rt_analysis *analysis, int64_t row,
                                                      int64_t output)
{
    int64_t treatment_count = analysis->treatment.column_count;
    return analysis->debiasing_weights[row * treatment_count +
                                       (treatment_count > 1 ? output % treatment_count : 0)];
}

/* Returns the share of the target population within `rows` whose outcome in `arm` is extrapolated:
 * the rows with poor overlap whose propensity is below that of every row of the arm. */
double rt_analysis_compute_unsupported_share(const rt_analysis *analysis, const rt_row_set *rows,
                                             int64_t arm, int64_t column);
/* Fails if `rows` does not identify the average over the target population. Adds a warning for poor
 * overlap or a weak instrument. */
[[nodiscard]] rtree_status rt_analysis_check_overlap(rt_analysis *analysis, const rt_row_set *rows);
/* Returns the error for a population that does not support the role "debiasing_weight". */
[[nodiscard]] rtree_status rt_analysis_reject_debiasing_weight(const rt_analysis *analysis);
/* Loads the inputs of rt_analysis_compute_score, checks overlap, and removes the rows without a
 * score from summary.rows. */
[[nodiscard]] rtree_status rt_analysis_prepare_scores(rt_analysis *analysis);

#endif
