/* Reads and validates the roles of the treatment scores. linear.h documents the layout. */
#include <math.h>

#include "math/linalg.h"
#include "score/linear.h"
#include "score/objective.h"

static constexpr int MAX_COLUMNS = RT_MAX_ARMS - 1;
/* The maximum of outcome_count * treatment_count. */
static constexpr int MAX_EFFECTS = 256;
/* The default min_leaf. */
static constexpr int ROWS_PER_ARM = 5;

[[nodiscard]] static rtree_status require_role_and_nuisance(const rt_score *score,
                                                            const rtree_data *data, rt_role_id role,
                                                            rt_role_id fit, rtree_error *err)
{
    RT_TRY(rt_score_require_role(score, data, role, MAX_COLUMNS, err));
    RT_TRY(rt_score_require_role(score, data, fit, MAX_COLUMNS, err));
    if (data->roles[fit].column_count != data->roles[role].column_count)
        return rt_set_error(
            err, RTREE_INVALID_DATA, "%s has %" PRId64 " columns, but must have %" PRId64,
            rt_role_get_name(fit), data->roles[fit].column_count, data->roles[role].column_count);
    return RTREE_OK;
}

/* Writes the standardised residuals `role` - `fit` to `values`, and their standard deviations to
 * `scales`. A constant residual has scale 0. */
static void standardize_residuals(const rt_score *score, rt_role role, rt_role fit, double *values,
                                  double *scales)
{
    for (int64_t j = 0; j < role.column_count; j++, values++) {
        for (int64_t row = 0; row < score->row_count; row++) {
            int64_t index = row * role.column_count + j;
            if (rt_get_weight(score->weight, row) > 0)
                values[row * score->column_count] = role.values[index] - fit.values[index];
        }
        rt_score_copy_shifted_column(score, (rt_role){values, score->column_count}, 0, values);
        double mean = rt_score_compute_mean(score, values);
        scales[j] = rt_score_compute_stddev(score, values);
        for (int64_t row = 0; scales[j] > 0 && row < score->row_count; row++)
            if (rt_get_weight(score->weight, row) > 0)
                values[row * score->column_count] =
                    (values[row * score->column_count] - mean) / scales[j];
    }
}

/* The minimum and maximum of each column, over the rows of positive weight. */
typedef struct column_ranges {
    double min[MAX_COLUMNS], max[MAX_COLUMNS];
} column_ranges;

static void find_ranges(const rt_score *score, rt_role role, column_ranges *range)
{
    for (int64_t j = 0; j < role.column_count; j++)
        range->min[j] = INFINITY, range->max[j] = -INFINITY;
    for (int64_t row = 0; row < score->row_count; row++)
        for (int64_t j = 0; j < role.column_count && rt_get_weight(score->weight, row) > 0; j++) {
            double value = role.values[row * role.column_count + j];
            range->min[j] = value < range->min[j] ? value : range->min[j];
            range->max[j] = value > range->max[j] ? value : range->max[j];
        }
}

/* Returns 0 if every column of `row` is at its minimum, 1 + j if only column j differs and is at
 * its maximum, and otherwise -1. */
static int64_t get_row_arm(rt_role role, const column_ranges *range, int64_t row)
{
    int64_t arm = 0;
    for (int64_t j = 0; j < role.column_count; j++) {
        double value = role.values[row * role.column_count + j];
        if (value != range->min[j] && (arm > 0 || value != range->max[j]))
            return -1;
        arm = value != range->min[j] ? j + 1 : arm;
    }
    return arm;
}

static bool are_indicators(const rt_score *score, rt_role role, const column_ranges *range)
{
    for (int64_t row = 0; row < score->row_count; row++)
        if (rt_get_weight(score->weight, row) > 0 && get_row_arm(role, range, row) < 0)
            return false;
    return true;
}

/* Returns an arm whose propensity in `row` is below arm_fractions[arm] / 20, or -1. */
static int64_t find_low_propensity_arm(rt_role fit, const column_ranges *range,
                                       const double *arm_fractions, int64_t row)
{
    double baseline = 1;
    for (int64_t j = 0; j < fit.column_count; j++) {
        double propensity = (fit.values[row * fit.column_count + j] - range->min[j]) /
                            (range->max[j] - range->min[j]);
        if (20 * propensity < arm_fractions[j + 1])
            return j + 1;
        baseline -= propensity;
    }
    return 20 * baseline < arm_fractions[0] ? 0 : -1;
}

/* Returns the weighted fraction of rows that have a low-propensity arm. Returns 0 if the observed
 * treatments contradict `fit`, as when the caller passes zeros to disable centring. */
static double compute_no_overlap_fraction(const rt_score *score, rt_role role, rt_role fit,
                                          const column_ranges *range)
{
    double arm_fractions[RT_MAX_ARMS] = {};
    double weight_sum = 0;
    double violating_weight = 0;
    double expected = 0;
    double observed = 0;
    for (int64_t row = 0; row < score->row_count; row++) {
        double weight = rt_get_weight(score->weight, row);
        arm_fractions[weight > 0 ? get_row_arm(role, range, row) : 0] += weight;
        weight_sum += weight;
    }
    for (int64_t arm = 0; arm <= role.column_count; arm++)
        arm_fractions[arm] /= weight_sum;
    for (int64_t row = 0; row < score->row_count; row++) {
        double weight = rt_get_weight(score->weight, row);
        int64_t arm = find_low_propensity_arm(fit, range, arm_fractions, row);
        if (arm < 0)
            continue;
        violating_weight += weight, expected += weight * arm_fractions[arm];
        observed += get_row_arm(role, range, row) == arm ? weight : 0;
    }
    return 4 * observed < expected ? violating_weight / weight_sum : 0;
}

static void set_overlap_warning(const rt_score *score, rtree_error *err)
{
    double fraction = score->constants[score->constant_count - 1];
    if (fraction >= 0.02)
        rt_set_message(
            err,
            "no overlap in %.0f%% of the rows: the %s's propensity is near 0 or 1 there, so "
            "their effects are extrapolated or NaN. Effects elsewhere, and averages over a "
            "subset with overlap, can still be estimated",
            100 * fraction, score->instrument_count > 0 ? "instrument" : "treatment");
}

[[nodiscard]] static rtree_status require_variation(const rt_score *score, const rtree_data *data,
                                                    rt_role_id role, column_ranges *range,
                                                    rtree_error *err)
{
    find_ranges(score, data->roles[role], range);
    for (int64_t j = 0; j < data->roles[role].column_count; j++)
        if (range->min[j] == range->max[j])
            return rt_set_error(
                err, RTREE_INVALID_DATA,
                "%s column %s is constant (%g), so there is no overlap and no "
                "effect to estimate; the mean score still estimates the outcome",
                rt_role_get_name(role),
                rt_format_identifier(rt_role_info_get_name(&data->schema.roles[role], j), j).text,
                range->min[j]);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status read_dimensions(rt_score *score, const rtree_data *data,
                                                  rt_role_id outcome, rtree_error *err)
{
    RT_TRY(require_role_and_nuisance(score, data, outcome, RT_ROLE_OUTCOME_FIT, err));
    RT_TRY(require_role_and_nuisance(score, data, RT_ROLE_TREATMENT, RT_ROLE_TREATMENT_FIT, err));
    score->outcome_count = data->roles[outcome].column_count;
    score->treatment_count = data->roles[RT_ROLE_TREATMENT].column_count;
    if (score->outcome_count * score->treatment_count > MAX_EFFECTS)
        return rt_set_error(err, RTREE_LIMIT_EXCEEDED,
                            "outcome columns x treatment columns is %" PRId64
                            ", but must be at most %d",
                            score->outcome_count * score->treatment_count, MAX_EFFECTS);
    if (score->type->centred_role_count < 3)
        return RTREE_OK;
    RT_TRY(require_role_and_nuisance(score, data, RT_ROLE_INSTRUMENT, RT_ROLE_INSTRUMENT_FIT, err));
    score->instrument_count = data->roles[RT_ROLE_INSTRUMENT].column_count;
    if (score->instrument_count < score->treatment_count)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "%" PRId64
                            " treatments need as many instruments, but there are %" PRId64,
                            score->treatment_count, score->instrument_count);
    return RTREE_OK;
}

static int64_t count_constants(const rt_score *score)
{
    return rt_linear_count_variables(score) + score->treatment_count * score->instrument_count + 1;
}

[[nodiscard]] static rtree_status configure_linear(rt_score *score, const rt_score_params *params,
                                                   rt_arena *arena, rtree_error *err)
{
    (void)params, (void)arena;
    int64_t variable_count = rt_linear_count_variables(score);
    int64_t instrument_count = rt_linear_count_instruments(score);
    score->output_count = score->gradient_count = score->outcome_count * score->treatment_count;
    RT_TRY(rt_score_require_valid_shape(
        score->output_count >= 1 && score->output_count <= MAX_EFFECTS &&
            instrument_count >= score->treatment_count && instrument_count <= MAX_COLUMNS &&
            (score->instrument_count > 0) == (score->type->centred_role_count == 3) &&
            score->constant_count == count_constants(score) &&
            score->column_count == variable_count + rt_linear_has_arms(score),
        err));
    score->moment_count = variable_count;
    for (int64_t l = 0; l < instrument_count; l++)
        score->moment_count += rt_linear_count_products(score, l);
    score->arm_count =
        rt_linear_has_arms(score) || instrument_count == 1 ? (int)instrument_count + 1 : 0;
    score->default_min_leaf =
        ROWS_PER_ARM * (score->arm_count > 0 ? 1 : score->treatment_count + 1);
    return RTREE_OK;
}

/* Returns the smallest first-stage F statistic of any treatment, conditional on the preceding
 * treatments. */
static double compute_first_stage_f(const rt_score *score, const rt_linear_fit *fit,
                                    double row_count)
{
    double r_squared =
        fit->covariance[score->outcome_count] * fit->covariance[score->outcome_count];
    for (int64_t k = 0; score->instrument_count > 1 && k < score->treatment_count; k++) {
        double pivot = fit->projected_factor[k * score->treatment_count + k];
        r_squared = k == 0 ? pivot * pivot : fmin(r_squared, pivot * pivot);
    }
    double instrument_count = (double)score->instrument_count;
    return r_squared >= 1 ? INFINITY
                          : (row_count - instrument_count - 1) / instrument_count * r_squared /
                                (1 - r_squared);
}

/* Writes the treatment_count x instrument_count first-stage coefficients. */
static void compute_first_stage(const rt_score *score, const rt_linear_fit *fit,
                                double *first_stage)
{
    int64_t instrument_count = score->instrument_count;
    int64_t variable_count = rt_linear_count_variables(score);
    for (int64_t k = 0; k < score->treatment_count; k++, first_stage += instrument_count) {
        for (int64_t l = 0; l < instrument_count; l++)
            first_stage[l] = fit->covariance[l * variable_count + score->outcome_count + k];
        if (instrument_count > 1)
            rt_cholesky_solve(fit->cholesky_factor, instrument_count, first_stage);
    }
}

/* Solves on all rows: an effect that is not identified there is not identified locally either. */
[[nodiscard]] static rtree_status check_identified(rt_score *score, double *first_stage,
                                                   const rt_score_params *params,
                                                   rt_arena *temporary_arena, rtree_error *err)
{
    RT_TRY(configure_linear(score, params, temporary_arena, err));
    int64_t row_count = 0;
    const int32_t *row_indices = rt_score_list_active_rows(score, temporary_arena, &row_count);
    double *scratch =
        RT_NEW(temporary_arena, double, rt_linear_get_scratch_size(score, row_count, 0));
    if (!row_indices || !scratch)
        return rt_set_out_of_memory(err);
    double *means = rt_take_scratch(&scratch, score->moment_count);
    rt_linear_fit fit;
    rt_linear_average_moments(score, row_indices, nullptr, row_count, means, scratch);
    rtree_reason reason = rt_linear_solve(score, means, &fit, &scratch);
    if (reason == RTREE_REASON_NO_OVERLAP)
        return rt_set_error(
            err, RTREE_INVALID_DATA,
            "there is no overlap: a treatment is determined by its fit or by the other "
            "treatments (indicators must leave out the baseline arm); the mean score "
            "still estimates the outcome");
    if (score->instrument_count == 0)
        return RTREE_OK;
    double f_statistic = reason ? 0 : compute_first_stage_f(score, &fit, (double)row_count);
    double min_f_statistic = params->min_first_stage;
    if (reason || (min_f_statistic > 0 && f_statistic < min_f_statistic))
        return rt_set_error(
            err, RTREE_INVALID_DATA,
            "the instrument is weak: its first-stage F is %.3g, and min_first_stage is "
            "%g; the causal score with the instrument as treatment still estimates the "
            "instrument's own effect",
            f_statistic, min_f_statistic);
    compute_first_stage(score, &fit, first_stage);
    return RTREE_OK;
}

static rt_role_id get_outcome_role(const rt_score *score)
{
    return score->type->is_censored ? RT_ROLE_PSEUDO_OUTCOME : RT_ROLE_OUTCOME;
}

[[nodiscard]] static rtree_status read_linear_data(rt_score *score, const rtree_data *data,
                                                   const rt_score_params *params, rt_arena *arena,
                                                   rtree_error *err)
{
    const rt_role *roles = data->roles;
    rt_role_id outcome = get_outcome_role(score);
    column_ranges range = {};
    RT_TRY(read_dimensions(score, data, outcome, err));
    RT_TRY(require_variation(score, data, RT_ROLE_TREATMENT, &range, err));
    if (score->instrument_count > 0)
        RT_TRY(require_variation(score, data, RT_ROLE_INSTRUMENT, &range, err));
    rt_role z = roles[score->instrument_count > 0 ? RT_ROLE_INSTRUMENT : RT_ROLE_TREATMENT];
    bool has_indicators = are_indicators(score, z, &range);
    int64_t variable_count = rt_linear_count_variables(score), offset = score->outcome_count;
    double *values = nullptr, *scales = nullptr;
    RT_TRY(rt_score_allocate_values(score, variable_count + has_indicators, count_constants(score),
                                    arena, &values, &scales, err));
    standardize_residuals(score, roles[outcome], roles[RT_ROLE_OUTCOME_FIT], values, scales);
    standardize_residuals(score, roles[RT_ROLE_TREATMENT], roles[RT_ROLE_TREATMENT_FIT],
                          values + offset, scales + offset);
    offset += score->treatment_count;
    if (score->instrument_count > 0)
        standardize_residuals(score, z, roles[RT_ROLE_INSTRUMENT_FIT], values + offset,
                              scales + offset);
    for (int64_t j = 0; j < variable_count; j++)
        scales[j] = scales[j] > 0 ? scales[j] : 1;
    for (int64_t row = 0; has_indicators && row < score->row_count; row++)
        values[row * score->column_count + variable_count] = (double)get_row_arm(z, &range, row);
    rt_role z_fit =
        roles[score->instrument_count > 0 ? RT_ROLE_INSTRUMENT_FIT : RT_ROLE_TREATMENT_FIT];
    if (has_indicators)
        scales[score->constant_count - 1] = compute_no_overlap_fraction(score, z, z_fit, &range);
    rt_arena temporary_arena = {};
    rtree_status status =
        check_identified(score, scales + variable_count, params, &temporary_arena, err);
    rt_arena_free(&temporary_arena);
    return status;
}

/* The R-loss (Nie and Wager 2021). Multiple outcomes are in standardised units. */
static double compute_r_loss(const rt_score *score, int64_t row, const double *theta,
                             double *scratch)
{
    (void)scratch;
    const double *value = score->values + row * score->column_count;
    double loss = 0;
    for (int64_t m = 0, output = 0; m < score->outcome_count; m++) {
        double residual = value[m];
        for (int64_t k = 0; k < score->treatment_count; k++, output++)
            residual -= value[score->outcome_count + k] * theta[output] /
                        rt_linear_get_output_scale(score, output);
        loss += residual * residual;
    }
    return score->outcome_count == 1 ? loss * score->constants[0] * score->constants[0] : loss;
}

/* The R-loss would favour the confounded slope. This loss has the derivative -2 g z (y - w theta),
 * where g is the first stage on all rows, so the true effect minimises its mean wherever the local
 * first stage has the sign of g. With multiple treatments, the local first stage must also be
 * proportional to g. */
static double compute_instrumental_loss(const rt_score *score, int64_t row, const double *theta,
                                        double *scratch)
{
    int64_t treatment_count = score->treatment_count,
            variable_count = rt_linear_count_variables(score);
    const double *value = score->values + row * score->column_count,
                 *w = value + score->outcome_count;
    const double *first_stage = score->constants + variable_count;
    double loss = 0;
    (void)scratch;
    for (int64_t m = 0, output = 0; m < score->outcome_count; m++) {
        double actual = 0, projected = 0;
        for (int64_t k = 0; k < treatment_count; k++, output++) {
            double effect = theta[output] / rt_linear_get_output_scale(score, output);
            actual += effect * w[k];
            projected += effect * rt_dot(first_stage + k * score->instrument_count,
                                         w + treatment_count, score->instrument_count);
        }
        loss += value[m] * value[m] + projected * (actual - 2 * value[m]);
    }
    return score->outcome_count == 1 ? loss * score->constants[0] * score->constants[0] : loss;
}

/* The instrumental loss needs the first stage of the test rows, so they are read as a score. */
[[nodiscard]] static rtree_status read_linear_test_rows(const rt_score *score, rt_test_rows *rows,
                                                        rt_arena *arena, rtree_error *err)
{
    RT_TRY(rt_test_rows_require_role(rows, RT_ROLE_OUTCOME, score->outcome_count, err));
    RT_TRY(rt_test_rows_require_role(rows, RT_ROLE_TREATMENT, score->treatment_count, err));
    if (score->instrument_count > 0)
        return read_linear_data(&rows->score, &rows->data, &(rt_score_params){}, arena, err);
    return read_dimensions(&rows->score, &rows->data, get_outcome_role(score), err);
}

/* The R-loss, averaged over the outcomes, or the instrumental loss. */
static double compute_linear_test_loss(const rt_score *score, const rt_test_rows *rows, int64_t row,
                                       const double *theta)
{
    if (score->instrument_count > 0)
        return compute_instrumental_loss(&rows->score, row, theta, nullptr);
    const rt_role *roles = rows->data.roles;
    const double *w = roles[RT_ROLE_TREATMENT].values + row * score->treatment_count;
    const double *w_hat = roles[RT_ROLE_TREATMENT_FIT].values + row * score->treatment_count;
    double loss = 0;
    for (int64_t i = row * score->outcome_count; i < (row + 1) * score->outcome_count; i++) {
        double residual =
            roles[get_outcome_role(score)].values[i] - roles[RT_ROLE_OUTCOME_FIT].values[i];
        for (int64_t k = 0; k < score->treatment_count; k++)
            residual -= (w[k] - w_hat[k]) * *theta++;
        loss += residual * residual;
    }
    return loss / (double)score->outcome_count;
}

/* Returns a copy of `role` without column 0, or nullptr if out of memory. */
static const double *drop_baseline_column(rt_role role, int64_t row_count, rt_arena *arena)
{
    int64_t column_count = role.column_count - 1;
    double *result = RT_NEW(arena, double, row_count *column_count);
    for (int64_t i = 0; result && i < row_count * column_count; i++)
        result[i] = role.values[i + i / column_count + 1];
    return result;
}

[[nodiscard]] static rtree_status expand_arms(rtree_data *view, rt_arena *arena, rtree_error *err)
{
    RT_TRY(rt_data_require(view, RT_ROLE_TREATMENT, "the multi_arm score", err));
    rt_role *treatment = &view->roles[RT_ROLE_TREATMENT];
    rt_role *fit = &view->roles[RT_ROLE_TREATMENT_FIT];
    const double *weight = view->roles[RT_ROLE_WEIGHT].values;
    int64_t row_count = view->x.rows, arm_count = 0, arm_row_counts[RT_MAX_ARMS] = {};
    if (treatment->column_count > 1)
        return RTREE_OK;
    RT_TRY(rt_score_count_codes(view, RT_ROLE_TREATMENT, weight, RT_MAX_ARMS, &arm_count, err));
    arm_count = rt_max(arm_count, 2);
    double *indicators = RT_NEW(arena, double, row_count *(arm_count - 1));
    if (fit->column_count == arm_count)
        *fit = (rt_role){drop_baseline_column(*fit, row_count, arena), arm_count - 1};
    if (arena->failed)
        return rt_set_out_of_memory(err);
    for (int64_t row = 0; row < row_count; row++) {
        for (int64_t arm = 1; arm < arm_count; arm++)
            indicators[row * (arm_count - 1) + arm - 1] = treatment->values[row] == (double)arm;
        if (rt_get_weight(weight, row) > 0)
            arm_row_counts[(int)treatment->values[row]]++;
    }
    for (int64_t arm = 0; arm < arm_count; arm++)
        if (arm_row_counts[arm] == 0)
            return rt_set_error(
                err, RTREE_INVALID_DATA,
                "no row is in arm %s, so there is no overlap; treatment must "
                "use each of the codes 0 to %" PRId64,
                rt_format_identifier(
                    rt_role_info_get_label(&view->schema.roles[RT_ROLE_TREATMENT], arm), arm)
                    .text,
                arm_count - 1);
    *treatment = (rt_role){indicators, arm_count - 1};
    return RTREE_OK;
}

#define LINEAR_SCORE_FIELDS                                                                   \
    .read_data = read_linear_data, .configure = configure_linear,                             \
    .read_test_rows = read_linear_test_rows, .compute_test_loss = compute_linear_test_loss,   \
    .compute_gradients = rt_linear_compute_gradients,                                         \
    .compute_row_moments = rt_linear_compute_row_moments,                                     \
    .solve_moments = rt_linear_solve_moments, .get_scratch_size = rt_linear_get_scratch_size, \
    .set_warning = set_overlap_warning, .objective = &rt_effect_objective
#define UNCONFOUNDED_SCORE_FIELDS                                              \
    LINEAR_SCORE_FIELDS, .centred_role_count = 2, .supports_polynomial = true, \
        .solve_rows = rt_linear_solve_rows, .compute_loss = compute_r_loss

const rt_score_type rt_causal_score = {.name = "causal", UNCONFOUNDED_SCORE_FIELDS};
const rt_score_type rt_multi_arm_score = {
    .name = "multi_arm", .expand_roles = expand_arms, UNCONFOUNDED_SCORE_FIELDS};
const rt_score_type rt_causal_survival_score = {
    .name = "causal_survival", .is_censored = true, UNCONFOUNDED_SCORE_FIELDS};
const rt_score_type rt_instrumental_score = {.name = "instrumental",
                                             .centred_role_count = 3,
                                             .compute_loss = compute_instrumental_loss,
                                             LINEAR_SCORE_FIELDS};
