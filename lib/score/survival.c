/* Right-censored times: log-rank splits, and weighted Kaplan-Meier and Nelson-Aalen curves. */
#include "score/survival.h"

#include "base/sort.h"
#include "math/elementary.h"
#include "score/scores.h"
#include "score/survival_model.h"

/* The maximum number of output times if the option `times` is not set. */
static constexpr int MAX_DEFAULT_TIMES = 100;
/* The default min_leaf, which counts events. */
static constexpr int DEFAULT_EVENTS_PER_LEAF = 6;

/* ---- Reading --------------------------------------------------------------------------------- */

[[nodiscard]] static rtree_status validate_times(const rtree_data *data, const double *weight,
                                                 const char *required_by, rtree_error *err)
{
    RT_TRY(rt_data_require(data, RT_ROLE_OUTCOME, required_by, err));
    RT_TRY(rt_data_require(data, RT_ROLE_EVENT, required_by, err));
    rt_role time = data->roles[RT_ROLE_OUTCOME];
    if (time.column_count != 1)
        return rt_set_error(err, RTREE_INVALID_DATA,
                            "outcome has %" PRId64 " columns, but %s takes one column of times",
                            time.column_count, required_by);
    for (int64_t row = 0; row < data->x.rows; row++)
        if (rt_get_weight(weight, row) > 0 && time.values[row] < 0)
            return rt_set_error(err, RTREE_INVALID_DATA,
                                "outcome in row %" PRId64 " is a negative time (%g)", row,
                                time.values[row]);
    return RTREE_OK;
}

rtree_status rt_survival_validate_roles(const rtree_data *data, const double *weight,
                                        const char *required_by, rtree_error *err)
{
    RT_TRY(validate_times(data, weight, required_by, err));
    for (int64_t row = 0; row < data->x.rows; row++)
        if (rt_get_weight(weight, row) > 0 && data->roles[RT_ROLE_EVENT].values[row] == 1)
            return RTREE_OK;
    return rt_set_error(err, RTREE_INVALID_DATA, "event is 0 in every row: all are censored");
}

/* Estimates P(C >= time) at each row's time by Kaplan-Meier. At tied times, events precede
 * censoring. Each factor is a ratio of remaining weights, so the sums run from the latest time. */
static void estimate_censoring_curve(const rt_score *score, double *values)
{
    double later_weight = 0;
    for (int64_t end = score->row_count, begin = end; end > 0; end = begin) {
        double time = rt_survival_get_time(score, score->sorted_rows[end - 1]),
               tied_weights[2] = {0, 0};
        for (; begin > 0 && rt_survival_get_time(score, score->sorted_rows[begin - 1]) == time;
             begin--) {
            int32_t row = score->sorted_rows[begin - 1];
            tied_weights[rt_survival_has_event(score, row)] += rt_get_weight(score->weight, row);
            values[(int64_t)row * RT_SURVIVAL_COLUMN_COUNT + RT_SURVIVAL_UNCENSORED_PROBABILITY] =
                1;
        }
        if (tied_weights[0] > 0)
            values[(int64_t)score->sorted_rows[end - 1] * RT_SURVIVAL_COLUMN_COUNT +
                   RT_SURVIVAL_UNCENSORED_PROBABILITY] =
                later_weight / (later_weight + tied_weights[0]);
        later_weight += tied_weights[0] + tied_weights[1];
    }
    double uncensored_probability = 1;
    for (int64_t i = 0; i < score->row_count; i++) {
        double *value = &values[(int64_t)score->sorted_rows[i] * RT_SURVIVAL_COLUMN_COUNT +
                                RT_SURVIVAL_UNCENSORED_PROBABILITY];
        double factor = *value;
        *value = uncensored_probability;
        uncensored_probability *= factor;
    }
}

/* Writes the distinct event times, evenly subsampled to at most MAX_DEFAULT_TIMES that include the
 * last. Returns their count. */
static int64_t select_default_times(const rt_score *score, double *times)
{
    int64_t time_count = 0;
    for (int64_t i = 0; i < score->row_count; i++) {
        int32_t row = score->sorted_rows[i];
        if (rt_survival_has_event(score, row) && rt_get_weight(score->weight, row) > 0 &&
            (time_count == 0 || rt_survival_get_time(score, row) > times[time_count - 1]))
            times[time_count++] = rt_survival_get_time(score, row);
    }
    int64_t selected_count = rt_min(time_count, MAX_DEFAULT_TIMES);
    for (int64_t k = 0; k < selected_count; k++)
        times[k] = times[(k + 1) * time_count / selected_count - 1];
    return selected_count;
}

[[nodiscard]] static rtree_status read_survival_rows(rt_score *score, const rtree_data *data,
                                                     rt_arena *arena, rtree_error *err)
{
    const double *time = data->roles[RT_ROLE_OUTCOME].values;
    double *values = RT_NEW(arena, double, score->row_count *RT_SURVIVAL_COLUMN_COUNT);
    score->sorted_rows = rt_argsort(time, 1, score->row_count, arena);
    if (!values || !score->sorted_rows)
        return rt_set_out_of_memory(err);
    for (int64_t row = 0; row < score->row_count; row++) {
        values[row * RT_SURVIVAL_COLUMN_COUNT + RT_SURVIVAL_TIME] = time[row];
        values[row * RT_SURVIVAL_COLUMN_COUNT + RT_SURVIVAL_EVENT] =
            data->roles[RT_ROLE_EVENT].values[row];
    }
    score->outcome_count = 1;
    score->column_count = RT_SURVIVAL_COLUMN_COUNT;
    score->values = values;
    estimate_censoring_curve(score, values);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status read_survival_data(rt_score *score, const rtree_data *data,
                                                     const rt_score_params *params, rt_arena *arena,
                                                     rtree_error *err)
{
    (void)params;
    RT_TRY(rt_survival_validate_roles(data, score->weight, "the survival score", err));
    RT_TRY(read_survival_rows(score, data, arena, err));
    double *times = RT_NEW(arena, double, score->row_count);
    if (!times)
        return rt_set_out_of_memory(err);
    score->constant_count = select_default_times(score, times);
    score->constants = times;
    return RTREE_OK;
}

static double get_uncensored_probability(const rt_score *score, int64_t row)
{
    return score->values[row * RT_SURVIVAL_COLUMN_COUNT + RT_SURVIVAL_UNCENSORED_PROBABILITY];
}

/* Returns P(C > time), which is stored in the first row with a later time. A boosted model has no
 * rows, and approximates it at its knots. */
static double find_uncensored_probability_after(const rt_score *score, double time)
{
    if (!score->sorted_rows)
        return rt_survival_get_knot_uncensored_probability(score, time);
    int64_t low = 0, high = score->row_count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (rt_survival_get_time(score, score->sorted_rows[middle]) > time)
            high = middle;
        else
            low = middle + 1;
    }
    return low < score->row_count ? get_uncensored_probability(score, score->sorted_rows[low]) : 0;
}

/* Returns the option `times` if it is set, and otherwise the default times of the fit. */
static const double *get_output_times(const rt_score *score, const rt_score_params *params,
                                      int64_t *time_count)
{
    *time_count = params->times.values ? params->times.count : score->constant_count;
    return params->times.values ? params->times.values : score->constants;
}

rtree_status rt_survival_get_times(const rt_score *score, const rtree_options *options,
                                   const double **times, int64_t *count, rtree_error *err)
{
    RT_REQUIRE(times);
    RT_REQUIRE(count);
    if (score->type != &rt_survival_score)
        return rt_set_error(err, RTREE_UNSUPPORTED,
                            "only the survival score has times, but this model has score=%s",
                            score->type->name);
    rt_score_params params = rt_parse_score_params(options);
    *times = get_output_times(score, &params, count);
    return RTREE_OK;
}

[[nodiscard]] static rtree_status configure_survival(rt_score *score, const rt_score_params *params,
                                                     rt_arena *arena, rtree_error *err)
{
    RT_TRY(rt_score_require_valid_shape(
        score->column_count == RT_SURVIVAL_COLUMN_COUNT && score->constant_count > 0 &&
            (score->link_constant_count > 0 ? rt_survival_has_valid_link_constants(score)
                                            : score->sorted_rows != nullptr),
        err));
    const double *times = get_output_times(score, params, &score->output_count);
    rt_survival_config *config = RT_NEW(arena, rt_survival_config, 1);
    double *uncensored_probability = RT_NEW(arena, double, score->output_count);
    const double *copy = RT_NEW_COPY(arena, double, times, score->output_count);
    const int32_t *order = rt_argsort(times, 1, score->output_count, arena);
    if (!config || !uncensored_probability || !copy || !order)
        return rt_set_out_of_memory(err);
    for (int64_t k = 0; k < score->output_count; k++)
        uncensored_probability[k] = find_uncensored_probability_after(score, times[k]);
    *config = (rt_survival_config){params->curve, copy, order, uncensored_probability};
    score->state = config;
    score->gradient_count = 1;
    score->arm_count = 1;
    score->has_hessian = true;
    score->default_min_leaf = DEFAULT_EVENTS_PER_LEAF;
    return RTREE_OK;
}

/* ---- Splitting ------------------------------------------------------------------------------- */

/* Let H be the node's Nelson-Aalen cumulative hazard. In a child, the sum of event - H(time) is the
 * observed minus the expected event count, O - E, and the sum of H(time) is E. The split gain is
 * then the log-rank statistic sum (O - E)^2 / E, which needs no pass over the times for each split.
 */
static bool compute_log_rank_gradients(const rt_score *score, const int32_t *row_indices,
                                       int64_t row_count, rt_gradients *gradients, double *scratch)
{
    /* Ties and events are unpredictable, so the loop multiplies by indicators instead of branching.
     */
    static const double indicators[] = {0, 1};
    const rt_score local_score = *score;
    double *hazard_increment = scratch, *gradient = gradients->gradient;
    double at_risk = 0, event_weight = 0, later_time = INFINITY, later_increment = 0;
    uint8_t *arm = gradients->arm;
    int64_t event_count = 0;
    for (int64_t i = row_count - 1; i >= 0; i--) {
        int32_t row = row_indices[i];
        double time = rt_survival_get_time(&local_score, row);
        double weight = rt_get_weight(local_score.weight, row);
        bool event = rt_survival_has_event(&local_score, row), is_new_time = time < later_time;
        /* The first tied row has the whole increment. */
        hazard_increment[i + 1] = later_increment * indicators[is_new_time];
        later_time = time;
        at_risk += weight;
        event_weight = event_weight * indicators[!is_new_time] + weight * indicators[event];
        later_increment = event_weight / at_risk;
        gradient[i] = indicators[event];
        arm[i] = (uint8_t)(RT_NO_ARM * !event);
        event_count += event;
    }
    hazard_increment[0] = later_increment;
    if (event_count < 2 * (int64_t)gradients->min_arm_rows[0])
        return false;
    double hazard = 0;
    for (int64_t i = 0; i < row_count; i++) {
        hazard += hazard_increment[i];
        gradients->gradient[i] -= hazard;
        gradients->hessian[i] = hazard;
    }
    return true;
}

/* ---- Curves ---------------------------------------------------------------------------------- */

/* The state of a scan of the neighbours in time order. `variance_sum` is the sum of dH / (weight at
 * risk), which is minus the influence on the hazard of a row still at risk. `area` and
 * `variance_area` integrate survival and survival * variance_sum from time 0. */
typedef struct curve_state {
    int64_t next_index;
    double time, survival, hazard, variance_sum, area, variance_area;
} curve_state;

/* After row i leaves the risk set, its influence is offset[i] + hazard_influence[i] * slope, where
 * slope is the derivative of the curve with respect to the cumulative hazard. */
typedef struct risk_set_arrays {
    double *at_risk, *hazard_influence, *offset;
} risk_set_arrays;

static void integrate_survival_to_time(curve_state *state, double time)
{
    state->area += state->survival * (time - state->time);
    state->variance_area += state->survival * state->variance_sum * (time - state->time);
    state->time = time;
}

/* Processes the rows tied at the next time. Skips influences if `hazard_influence` is nullptr. */
static void process_next_time(const rt_score *score, const rt_neighbours *neighbours,
                              rt_curve_kind kind, curve_state *state, const risk_set_arrays *arrays)
{
    int64_t begin = state->next_index, end = begin;
    double time = rt_survival_get_time(score, neighbours->row_indices[begin]);
    double event_weight = 0;
    double censored = 0;
    do {
        bool event = rt_survival_has_event(score, neighbours->row_indices[end]);
        event_weight += neighbours->alpha[end] * event;
        censored += neighbours->alpha[end] * !event;
        end++;
    } while (end < neighbours->row_count &&
             rt_survival_get_time(score, neighbours->row_indices[end]) == time);
    state->next_index = end;
    integrate_survival_to_time(state, time);
    double surviving = arrays->at_risk[end] + censored, at_risk = surviving + event_weight;
    double inverse = 1 / at_risk, hazard_increment = event_weight * inverse;
    state->survival *= event_weight > 0 ? surviving * inverse : 1;
    state->hazard += hazard_increment;
    if (!arrays->hazard_influence)
        return;
    if (kind == RT_CURVE_KAPLAN_MEIER || kind == RT_CURVE_RESTRICTED_MEAN)
        inverse = surviving > 0 ? 1 / surviving : 0;
    state->variance_sum += hazard_increment * inverse;
    for (int64_t i = begin; i < end; i++) {
        arrays->hazard_influence[i] =
            rt_survival_has_event(score, neighbours->row_indices[i]) * inverse -
            state->variance_sum;
        arrays->offset[i] = kind == RT_CURVE_RESTRICTED_MEAN
                                ? state->variance_area + arrays->hazard_influence[i] * state->area
                                : 0;
    }
}

static double get_curve_value(rt_curve_kind kind, const curve_state *state)
{
    return kind == RT_CURVE_KAPLAN_MEIER        ? state->survival
           : kind == RT_CURVE_NELSON_AALEN      ? rt_exp(-state->hazard)
           : kind == RT_CURVE_CUMULATIVE_HAZARD ? state->hazard
                                                : state->area;
}

static rtree_reason solve_survival_rows(const rt_score *score, const rt_neighbours *neighbours,
                                        double *theta, double *influence, double *scratch)
{
    const rt_survival_config *config = score->state;
    int64_t row_count = neighbours->row_count, output_count = score->output_count;
    risk_set_arrays arrays = {scratch, influence ? scratch + row_count + 1 : nullptr,
                              scratch + 2 * row_count + 1};
    arrays.at_risk[row_count] = 0;
    for (int64_t i = row_count - 1; i >= 0; i--)
        arrays.at_risk[i] = arrays.at_risk[i + 1] + neighbours->alpha[i];
    curve_state state = {.survival = 1};
    for (int64_t sorted_index = 0; sorted_index < output_count; sorted_index++) {
        int32_t k = config->order[sorted_index];
        while (state.next_index < row_count &&
               rt_survival_get_time(score, neighbours->row_indices[state.next_index]) <=
                   config->times[k])
            process_next_time(score, neighbours, config->kind, &state, &arrays);
        integrate_survival_to_time(&state, config->times[k]);
        theta[k] = get_curve_value(config->kind, &state);
        if (!influence)
            continue;
        double slope = config->kind == RT_CURVE_CUMULATIVE_HAZARD ? 1 : -theta[k];
        double at_risk_influence = config->kind == RT_CURVE_RESTRICTED_MEAN
                                       ? state.variance_area
                                       : -slope * state.variance_sum;
        for (int64_t i = 0; i < state.next_index; i++)
            influence[i * output_count + k] = arrays.offset[i] + arrays.hazard_influence[i] * slope;
        for (int64_t i = state.next_index; i < row_count; i++)
            influence[i * output_count + k] = at_risk_influence;
    }
    return RTREE_REASON_NONE;
}

static rt_domain get_survival_domain(const rt_score *score, int64_t output)
{
    const rt_survival_config *config = score->state;
    double time = config->times[output];
    /* Censoring leaves fewer rows at risk. After the last time, the curve keeps its last value. */
    double uncensored_probability = config->uncensored_probability[output];
    if (score->sorted_rows)
        uncensored_probability =
            fmax(uncensored_probability,
                 get_uncensored_probability(score, score->sorted_rows[score->row_count - 1]));
    double event_size = 1 / fmax(uncensored_probability, 1 / (double)score->row_count);
    if (config->kind == RT_CURVE_RESTRICTED_MEAN)
        return (rt_domain){RT_LINK_LOGIT, 0, time, time, false};
    if (config->kind == RT_CURVE_CUMULATIVE_HAZARD)
        return rt_make_positive_domain(event_size, true);
    return (rt_domain){RT_LINK_CLOGLOG, 0, 1, event_size, true};
}

static rt_joint_constraint get_survival_constraint(const rt_score *score)
{
    const rt_survival_config *config = score->state;
    return (rt_joint_constraint){.order = config->order,
                                 .is_decreasing = config->kind == RT_CURVE_KAPLAN_MEIER ||
                                                  config->kind == RT_CURVE_NELSON_AALEN};
}

/* ---- Losses ---------------------------------------------------------------------------------- */

/* The Brier score of `row` at output `k`, weighted for censoring (Graf and others 1999). For
 * restricted means it is the squared error of min(T, t), weighted likewise. */
static double compute_brier_score(const rt_score *score, int64_t row, int64_t k, double estimate)
{
    const rt_survival_config *config = score->state;
    double time = rt_survival_get_time(score, row);
    bool alive = time > config->times[k];
    if (!alive && !rt_survival_has_event(score, row))
        return 0;
    double error = config->kind == RT_CURVE_RESTRICTED_MEAN
                       ? fmin(time, config->times[k]) - estimate
                   : config->kind == RT_CURVE_CUMULATIVE_HAZARD ? alive - rt_exp(-estimate)
                                                                : alive - estimate;
    double uncensored_probability =
        alive ? config->uncensored_probability[k] : get_uncensored_probability(score, row);
    return uncensored_probability > 0 ? error * error / uncensored_probability : 0;
}

static double compute_survival_loss(const rt_score *score, int64_t row, const double *theta,
                                    double *scratch)
{
    (void)scratch;
    double loss_sum = 0;
    for (int64_t k = 0; k < score->output_count; k++)
        loss_sum += compute_brier_score(score, row, k, theta[k]);
    return loss_sum / (double)score->output_count;
}

/* Makes rows->score a survival score with the model's times and the test rows' censoring curve. */
[[nodiscard]] static rtree_status read_survival_test_rows(const rt_score *score, rt_test_rows *rows,
                                                          rt_arena *arena, rtree_error *err)
{
    const rt_survival_config *config = score->state;
    RT_TRY(validate_times(&rows->data, rows->score.weight, "the survival score", err));
    RT_TRY(read_survival_rows(&rows->score, &rows->data, arena, err));
    rows->score.constants = config->times;
    rows->score.constant_count = score->output_count;
    return configure_survival(&rows->score, &(rt_score_params){.curve = config->kind}, arena, err);
}

/* The trapezoidal mean of the Brier score between the first and the last time. */
static double compute_integrated_brier_score(const rt_score *score, const rt_test_rows *rows,
                                             int64_t row, const double *theta)
{
    const rt_survival_config *config = score->state;
    const int32_t *order = config->order;
    double duration = config->times[order[score->output_count - 1]] - config->times[order[0]];
    double previous = compute_brier_score(&rows->score, row, order[0], theta[order[0]]), mean = 0;
    if (duration == 0)
        return previous;
    for (int64_t k = 1; k < score->output_count; k++) {
        double current = compute_brier_score(&rows->score, row, order[k], theta[order[k]]);
        double step = config->times[order[k]] - config->times[order[k - 1]];
        mean += (previous + current) / 2 * (step / duration);
        previous = current;
    }
    return mean;
}

static int64_t get_survival_scratch_size(const rt_score *score, int64_t row_count,
                                         int64_t term_count)
{
    (void)score;
    (void)term_count;
    return 3 * row_count + 1;
}

static void append_time_name(const rt_score *score, int64_t output, rtree_buffer *name)
{
    rt_buffer_append_string(name, "time ");
    rt_buffer_append_double(name, ((const rt_survival_config *)score->state)->times[output], 15);
}

const rt_score_type rt_survival_score = {
    .name = "survival",
    .needs_sorted_rows = true,
    .objective = &rt_survival_objective,
    .read_data = read_survival_data,
    .configure = configure_survival,
    .compute_gradients = compute_log_rank_gradients,
    .solve_rows = solve_survival_rows,
    .compute_loss = compute_survival_loss,
    .read_test_rows = read_survival_test_rows,
    .compute_test_loss = compute_integrated_brier_score,
    .get_domain = get_survival_domain,
    .get_joint_constraint = get_survival_constraint,
    .get_scratch_size = get_survival_scratch_size,
    .append_output_name = append_time_name,
};
