/* Rejects averages that the data do not identify. An average divides by a propensity, a conditional
 * variance or a compliance. Each divisor is compared with its own mean, so that a rare treatment is
 * not an overlap violation. */
#include "effects/instruments.h"
#include "math/elementary.h"
#include "math/linalg.h"

/* Thresholds of divisor / mean. In a balanced design they are propensities of 0.05 and 0.005. */
static constexpr double POOR_RATIO = 0.1;
static constexpr double SEVERE_RATIO = 0.01;
/* The maximum fraction of the total weight in a region where the divisor is below SEVERE_RATIO. */
static constexpr double MAX_SEVERE_FRACTION = 0.05;
/* The maximum share of the population whose outcome in one arm is extrapolated. */
static constexpr double MAX_UNSUPPORTED_SHARE = 0.2;
/* Thresholds of the first-stage F statistic. Below MIN_F_STATISTIC the slope is not significant at
 * 5%, and the exact confidence set of the effect is unbounded. WEAK_F_STATISTIC is the rule of
 * Staiger and Stock (1997). */
static constexpr double MIN_F_STATISTIC = 3.84;
static constexpr double WEAK_F_STATISTIC = 10;

typedef struct overlap_violations {
    int64_t row_count; /* below POOR_RATIO */
    bool is_error;
} overlap_violations;

/* Compares values[row * stride] / mean with the thresholds. The value is a divisor only for the
 * rows of `arm`, or for all rows if `arm` is -1. An estimated propensity cannot show that it is 0,
 * so the test uses the arm's observed frequency among the rows below POOR_RATIO, with one more row
 * in the arm. */
static overlap_violations find_overlap_violations(const rt_analysis *analysis,
                                                  const rt_row_set *rows, const double *values,
                                                  int64_t stride, double mean, int64_t arm)
{
    overlap_violations violations = {};
    double total_weight = rt_row_set_sum_weights(rows), poor_weight = 0, severe_weight = 0,
           poor_arm_weight = total_weight / (double)rows->row_count;
    for (int64_t i = 0; i < rows->row_count; i++) {
        double value = values[rows->row_indices[i] * stride];
        if (!(value < POOR_RATIO * mean))
            continue;
        double weight = rt_row_set_get_weight(rows, i);
        violations.row_count++;
        poor_weight += weight;
        severe_weight += value < SEVERE_RATIO * mean ? weight : 0;
        if (arm < 0 || analysis->arm[rows->row_indices[i]] == arm) {
            poor_arm_weight += weight;
            /* The inverse weight of one row exceeds the weight of the whole population. */
            violations.is_error |= weight > total_weight * value;
        }
    }
    if (arm >= 0)
        severe_weight = poor_arm_weight < SEVERE_RATIO * mean * poor_weight ? poor_weight : 0;
    violations.is_error |= severe_weight > MAX_SEVERE_FRACTION * total_weight;
    return violations;
}

double rt_analysis_compute_unsupported_share(const rt_analysis *analysis, const rt_row_set *rows,
                                             int64_t arm, int64_t column)
{
    double arm_weight = 0, min_propensity = 1;
    for (int64_t i = 0; i < rows->row_count; i++)
        if (analysis->arm[rows->row_indices[i]] == arm) {
            arm_weight += rt_row_set_get_weight(rows, i);
            min_propensity = fmin(min_propensity,
                                  rt_analysis_get_propensity(analysis, rows->row_indices[i], arm));
        }
    double threshold = fmin(min_propensity, POOR_RATIO * arm_weight / rt_row_set_sum_weights(rows));
    double total_weight = 0, unsupported_weight = 0;
    for (int64_t i = 0; i < rows->row_count; i++) {
        int64_t row = rows->row_indices[i];
        double weight = rt_row_set_get_weight(rows, i) *
                        rt_analysis_compute_population_weight(analysis, row, column);
        total_weight += weight;
        unsupported_weight +=
            rt_analysis_get_propensity(analysis, row, arm) < threshold ? weight : 0;
    }
    return unsupported_weight / total_weight;
}

static const char *get_assignment_name(const rt_analysis *analysis)
{
    return analysis->instrument.column_count > 0 ? "instrument" : "treatment";
}

[[nodiscard]] static rtree_status report_violations(rt_analysis *analysis, const rt_row_set *rows,
                                                    overlap_violations violations,
                                                    const char *quantity,
                                                    const char *alternative_populations)
{
    rtree_error warning;
    rt_set_message(&warning,
                   "poor overlap: %s is below %g times its mean in %" PRId64 " of %" PRId64
                   " rows; use population %s, or a subset that excludes those rows",
                   quantity, POOR_RATIO, violations.row_count, rows->row_count,
                   alternative_populations);
    if (violations.is_error)
        return rt_set_error(analysis->summary.err, RTREE_INVALID_DATA, "%s", warning.message);
    if (violations.row_count > 0)
        rt_summary_add_warning(&analysis->summary, "%s", warning.message);
    return RTREE_OK;
}

static rt_identifier identify_arm(const rt_analysis *analysis, int64_t arm)
{
    return rt_format_identifier(rt_analysis_get_arm_label(analysis, arm), arm);
}

static rt_identifier identify_column(const rt_analysis *analysis, rt_role_id role, int64_t column)
{
    return rt_format_identifier(
        rt_role_info_get_name(rt_analysis_get_role_info(analysis, role), column), column);
}

[[nodiscard]] static rtree_status find_arm_violations(const rt_analysis *analysis,
                                                      const rt_row_set *rows, int64_t arm,
                                                      overlap_violations *violations)
{
    double arm_weight = 0;
    for (int64_t i = 0; i < rows->row_count; i++)
        arm_weight += rt_row_set_get_weight(rows, i) *
                      rt_bool_to_double(analysis->arm[rows->row_indices[i]] == arm);
    if (arm_weight == 0)
        return rt_set_error(
            analysis->summary.err, RTREE_INVALID_DATA,
            "no overlap: none of these %" PRId64
            " rows is in arm %s of the %s, so the effect is not identified; use a larger subset",
            rows->row_count, identify_arm(analysis, arm).text, get_assignment_name(analysis));
    *violations =
        find_overlap_violations(analysis, rows, analysis->propensity + arm, analysis->arm_count,
                                arm_weight / rt_row_set_sum_weights(rows), arm);
    int64_t column = arm > 0 ? arm - 1 : analysis->output % analysis->assignment.column_count;
    violations->is_error |=
        violations->row_count > 0 &&
        rt_analysis_compute_unsupported_share(analysis, rows, arm, column) > MAX_UNSUPPORTED_SHARE;
    return RTREE_OK;
}

[[nodiscard]] static rtree_status check_arms(rt_analysis *analysis, const rt_row_set *rows)
{
    overlap_violations sides[2] = {}; /* the control arm, and the worst treated arm */
    int64_t worst_arms[2] = {0, 1};
    for (int64_t arm = 0; arm < analysis->arm_count; arm++) {
        overlap_violations violations, *worst = &sides[arm > 0];
        RT_TRY(find_arm_violations(analysis, rows, arm, &violations));
        if (violations.is_error != worst->is_error ? violations.is_error
                                                   : violations.row_count > worst->row_count) {
            *worst = violations;
            worst_arms[arm > 0] = arm;
        }
    }
    /* The role "debiasing_weight" replaces the inverse propensities, so they need no check. */
    if (analysis->population == RT_POPULATION_OVERLAP ||
        (analysis->population == RT_POPULATION_ALL &&
         analysis->summary.data->roles[RT_ROLE_DEBIASING_WEIGHT].values))
        return RTREE_OK;
    /* The effect on the treated divides only by the control propensity, and conversely. */
    const rt_population exempt_populations[2] = {RT_POPULATION_CONTROL, RT_POPULATION_TREATED};
    const char *const alternative_populations[2] = {"\"control\" or \"overlap\"",
                                                    "\"treated\" or \"overlap\""};
    for (int side = 0; side < 2; side++) {
        if (analysis->population == exempt_populations[side] || sides[side].row_count == 0)
            continue;
        rtree_error quantity;
        rt_set_message(&quantity, "the propensity of %s arm %s", get_assignment_name(analysis),
                       identify_arm(analysis, worst_arms[side]).text);
        bool is_other_side_valid = !sides[!side].is_error && analysis->instrument.column_count == 0;
        RT_TRY(
            report_violations(analysis, rows, sides[side], quantity.message,
                              is_other_side_valid ? alternative_populations[side] : "\"overlap\""));
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status check_variation(rt_analysis *analysis, const rt_row_set *rows)
{
    const rt_residualized_role *assignment = &analysis->assignment;
    for (int64_t column = 0; column < assignment->column_count; column++) {
        int64_t stride = assignment->column_count;
        double mean = rt_row_set_compute_mean(rows, assignment->values + column, stride);
        double variation = 0, residual_variation = 0;
        for (int64_t i = 0; i < rows->row_count; i++) {
            int64_t index = rows->row_indices[i] * stride + column;
            variation += rt_square(assignment->values[index] - mean);
            residual_variation += rt_square(assignment->residual[index]);
        }
        if (variation == 0 || residual_variation < RT_RANK_TOLERANCE * variation)
            return rt_set_error(
                analysis->summary.err, RTREE_INVALID_DATA,
                "no overlap: column %s of the %s is %s in these %" PRId64
                " rows, so the effect is not identified",
                identify_column(analysis,
                                analysis->instrument.column_count > 0 ? RT_ROLE_INSTRUMENT
                                                                      : RT_ROLE_TREATMENT,
                                column)
                    .text,
                get_assignment_name(analysis),
                variation == 0 ? "constant" : "a function of the features", rows->row_count);
    }
    return RTREE_OK;
}

[[nodiscard]] static rtree_status check_instruments(rt_analysis *analysis, const rt_row_set *rows)
{
    for (int64_t column = 0; column < analysis->treatment.column_count; column++) {
        rt_regression fit;
        double f_statistic = 0;
        RT_TRY(rt_analysis_fit_first_stage(analysis, rows, column, &fit, &f_statistic));
        if (f_statistic < MIN_F_STATISTIC)
            return rt_set_error(
                analysis->summary.err, RTREE_INVALID_DATA,
                "the instrument is irrelevant for treatment %s: the first-stage F statistic is %g, "
                "but must be at least %g; to estimate the "
                "instrument's effect on the outcome, fit a causal forest with it as the treatment",
                identify_column(analysis, RT_ROLE_TREATMENT, column).text, f_statistic,
                MIN_F_STATISTIC);
        if (f_statistic < WEAK_F_STATISTIC)
            rt_summary_add_warning(&analysis->summary,
                                   "weak instrument: the first-stage F statistic is below %g",
                                   WEAK_F_STATISTIC);
    }
    return RTREE_OK;
}

rtree_status rt_analysis_reject_debiasing_weight(const rt_analysis *analysis)
{
    return rt_set_error(analysis->summary.err, RTREE_UNSUPPORTED,
                        "debiasing_weight requires population \"all\", got \"%s\"",
                        rt_population_get_name(analysis->population));
}

rtree_status rt_analysis_check_overlap(rt_analysis *analysis, const rt_row_set *rows)
{
    RT_TRY(analysis->arm_count ? check_arms(analysis, rows) : check_variation(analysis, rows));
    bool has_instrument = analysis->instrument.column_count > 0;
    if (has_instrument)
        RT_TRY(check_instruments(analysis, rows));
    if (!analysis->relative_strength || analysis->population != RT_POPULATION_ALL)
        return RTREE_OK;
    return report_violations(
        analysis, rows,
        find_overlap_violations(analysis, rows, analysis->relative_strength, 1, 1, -1),
        has_instrument ? "the instrument's effect on the treatment"
                       : "the treatment's variance given x",
        analysis->arm_count ? "\"compliers\" or \"overlap\"" : "\"overlap\"");
}
