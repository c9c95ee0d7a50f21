/* For a row followed until U, with G(s) = P(C > s | x, w) and Q(s) = E(y(T) | T > s, x, w):
 *
 *     Y* = V + sum over s < U of (V - Q(s)) (1 / G(s) - 1 / G(s-)),
 *
 * where V is y(T) if that is known and Q(U) if not (Cui and others 2023). One survival forest gives
 * G and then another gives Q. Between them a row stores only the total increase of 1 / G and a few
 * quantiles of its jump times, so that memory does not grow with the number of distinct times. */
#include "nuisance/censoring.h"

#include "base/sort.h"
#include "forest/query.h"
#include "nuisance/auxiliary.h"
#include "score/survival.h"
#include "train/train.h"

static constexpr int QUANTILE_COUNT = 32;
static constexpr int EVENTS_PER_LEAF = 5;
static constexpr int MIN_TREE_COUNT = 40; /* so that every row is out of some bag */
/* G is truncated at the first constant. The fit fails if the expected fraction of rows that survive
 * beyond that time exceeds the second. */
static constexpr double MIN_UNCENSORED_PROBABILITY = 0.02;
static constexpr double MAX_UNOBSERVED_FRACTION = 0.05;

typedef struct censoring_correction {
    rt_sample sample;
    double horizon;
    bool is_probability;
    /* By row. Times are truncated at the horizon, and a row that reaches it has no event and is not
     * censored. */
    double *time, *has_event, *is_censored;
    double *weight_increase; /* of 1 / G before the row's time */
    int32_t *quantile_rows;  /* rows x QUANTILE_COUNT: rows whose times are evenly spaced quantiles
                                of that increase */
    double *truncation_time; /* when G reaches its minimum, or infinity */
    double *unobserved_mass; /* the probability of surviving beyond truncation_time */
    double *outcome;
    struct weight_jump {
        double weight_increase; /* cumulative */
        int32_t row;
    } *jumps; /* workers x rows */
} censoring_correction;

/* The weights of the neighbours that share one time. */
typedef struct tied_weights {
    double time, total, has_event, is_censored;
} tied_weights;

/* Reads the neighbours tied with `*position`, and advances it past them by `step`, 1 or -1. */
static inline tied_weights read_tied_weights(const censoring_correction *correction,
                                             const rt_neighbours *near, int64_t *position,
                                             int64_t step)
{
    tied_weights result = {.time = correction->time[near->row_indices[*position]]};
    do {
        int32_t row = near->row_indices[*position];
        result.total += near->alpha[*position];
        result.has_event += near->alpha[*position] * correction->has_event[row];
        result.is_censored += near->alpha[*position] * correction->is_censored[row];
        *position += step;
    } while (*position >= 0 && *position < near->row_count &&
             correction->time[near->row_indices[*position]] == result.time);
    return result;
}

[[nodiscard]] static rtree_status estimate_censoring_weights(void *context, int worker,
                                                             const rt_neighbourhood *neighbourhood)
{
    const censoring_correction *correction = context;
    const rt_neighbours *near = &neighbourhood->near;
    struct weight_jump *jumps = correction->jumps + worker * correction->sample.row_count;
    int64_t row = neighbourhood->row, count = 0;
    double inverse_probability = 1, later_weight = 1;
    for (int64_t i = 0;
         i < near->row_count && correction->time[near->row_indices[i]] < correction->horizon;) {
        int32_t first = near->row_indices[i];
        tied_weights tie = read_tied_weights(correction, near, &i, 1);
        later_weight = i < near->row_count ? later_weight - tie.total : 0;
        inverse_probability *= later_weight > 0      ? 1 + tie.is_censored / later_weight
                               : tie.is_censored > 0 ? INFINITY
                                                     : 1;
        bool is_truncated = inverse_probability > 1 / MIN_UNCENSORED_PROBABILITY;
        jumps[count] = (struct weight_jump){
            (is_truncated ? 1 / MIN_UNCENSORED_PROBABILITY : inverse_probability) - 1, first};
        count += (tie.is_censored > 0) & (tie.time < correction->time[row]);
        if (is_truncated) {
            correction->truncation_time[row] = tie.time;
            break;
        }
    }
    correction->weight_increase[row] = count > 0 ? jumps[count - 1].weight_increase : 0;
    for (int64_t k = 0, j = 0; count > 0 && k < QUANTILE_COUNT; k++) {
        while (jumps[j].weight_increase <
               ((double)k + 0.5) / QUANTILE_COUNT * correction->weight_increase[row])
            j++;
        correction->quantile_rows[row * QUANTILE_COUNT + k] = jumps[j].row;
    }
    return RTREE_OK;
}

/* Q, computed backwards from the horizon: Q(t-) = hazard y(t) + (1 - hazard) Q(t). */
typedef struct conditional_mean {
    int64_t next;
    double at_risk, expected;
    double
        survival; /* the probability of surviving beyond truncation_time, once time 0 is reached */
} conditional_mean;

static void integrate_back_to_time(const censoring_correction *correction,
                                   const rt_neighbourhood *neighbourhood, double time,
                                   conditional_mean *state)
{
    while (state->next >= 0 &&
           correction->time[neighbourhood->near.row_indices[state->next]] > time) {
        tied_weights tie = read_tied_weights(correction, &neighbourhood->near, &state->next, -1);
        state->at_risk += tie.total;
        double hazard = tie.has_event / state->at_risk;
        state->expected += hazard * ((correction->is_probability ? 0 : tie.time) - state->expected);
        state->survival *=
            tie.time <= correction->truncation_time[neighbourhood->row] ? 1 - hazard : 1;
    }
}

static double get_observed_outcome(const censoring_correction *correction, int64_t row)
{
    return correction->is_probability ? 1 - correction->has_event[row] : correction->time[row];
}

[[nodiscard]] static rtree_status compute_pseudo_outcome(void *context, int worker,
                                                         const rt_neighbourhood *neighbourhood)
{
    (void)worker;
    const censoring_correction *correction = context;
    int64_t row = neighbourhood->row;
    conditional_mean state = {neighbourhood->near.row_count - 1, 0,
                              correction->is_probability ? 1 : correction->horizon, 1};
    double value = get_observed_outcome(correction, row), difference_sum = 0;
    if (correction->is_censored[row] != 0) {
        integrate_back_to_time(correction, neighbourhood, correction->time[row], &state);
        value = state.expected;
    }
    for (int64_t k = QUANTILE_COUNT - 1; correction->weight_increase[row] > 0 && k >= 0; k--) {
        integrate_back_to_time(
            correction, neighbourhood,
            correction->time[correction->quantile_rows[row * QUANTILE_COUNT + k]], &state);
        difference_sum += value - state.expected;
    }
    correction->outcome[row] =
        value + correction->weight_increase[row] * difference_sum / QUANTILE_COUNT;
    if (correction->truncation_time[row] < correction->horizon) {
        integrate_back_to_time(correction, neighbourhood, -1, &state);
        correction->unobserved_mass[row] = state.survival;
    }
    return RTREE_OK;
}

/* Fits a survival forest for the view's event, and visits each row's out-of-bag neighbours. */
[[nodiscard]] static rtree_status
visit_out_of_bag_neighbours(censoring_correction *correction, const rtree_data *view,
                            const rt_ranks *ranks, const rtree_options *fit_options,
                            const char *purpose, rt_neighbourhood_visitor visit, rtree_error *err)
{
    rtree_options options = rt_make_random_forest_nuisance_options(
        fit_options, purpose, rt_survival_score.name, EVENTS_PER_LEAF);
    rt_option_set_int(&options, RT_KEY_TREES,
                      rt_max(MIN_TREE_COUNT, rt_parse_forest_params(&options).estimator_count));
    rtree_forest *forest = nullptr;
    RT_TRY(rt_train_auxiliary_forest(view, ranks, &options, &forest, err));
    rt_arena arena = {};
    rt_query query = {
        .forest = forest, .x = &view->x, .out_of_bag = &correction->sample, .options = &options};
    rtree_status status = rt_query_plan(&query, true, 0, &arena, err);
    if (status == RTREE_OK) {
        correction->jumps =
            RT_NEW(&arena, struct weight_jump, query.worker_count * correction->sample.row_count);
        status = correction->jumps ? rt_query_visit_neighbourhoods(&query, visit, correction, err)
                                   : rt_set_out_of_memory(err);
    }
    rt_arena_free(&arena);
    rt_forest_free(forest);
    return status;
}

/* Makes a view with the treatments as further features, and `time` as the outcome. */
[[nodiscard]] static rtree_status append_treatment_features(const rtree_data *data,
                                                            const double *time, rt_arena *arena,
                                                            rtree_data *view, rtree_error *err)
{
    rt_role treatment = data->roles[RT_ROLE_TREATMENT];
    int64_t row_count = data->x.rows, feature_count = data->x.cols,
            width = feature_count + treatment.column_count;
    RT_TRY(rt_check_dense_copy(&data->x, row_count, "the censoring model", err));
    double *x = RT_NEW(arena, double, row_count *width);
    rt_feature_info *columns = RT_NEW_ZERO(arena, rt_feature_info, width);
    if (!x || !columns)
        return rt_set_out_of_memory(err);
    memcpy(columns, data->schema.features, (size_t)feature_count * sizeof *columns);
    for (int64_t row = 0; row < row_count; row++) {
        rt_matrix_copy_rows(&data->x, row, 1, x + row * width);
        memcpy(x + row * width + feature_count, treatment.values + row * treatment.column_count,
               (size_t)treatment.column_count * sizeof *x);
    }
    *view = rt_make_nuisance_data(data, (rt_role){time, 1});
    view->x = rt_matrix_wrap(x, row_count, width);
    view->schema = (rtree_schema){.feature_count = width, .features = columns};
    return RTREE_OK;
}

[[nodiscard]] static rtree_status check_follow_up(const censoring_correction *correction,
                                                  rt_arena *arena, rtree_error *err)
{
    const int32_t *order =
        rt_argsort(correction->truncation_time, 1, correction->sample.row_count, arena);
    if (!order)
        return rt_set_out_of_memory(err);
    double unobserved_mass = 0;
    for (int64_t i = 0; i < correction->sample.row_count; i++) {
        unobserved_mass += rt_get_weight(correction->sample.weight, order[i]) *
                           correction->unobserved_mass[order[i]];
        if (unobserved_mass > MAX_UNOBSERVED_FRACTION * (double)correction->sample.active_row_count)
            return rt_set_error(
                err, RTREE_INVALID_OPTION,
                "horizon (%g) is beyond the follow-up: too many rows outlive all of "
                "those like them that are still followed; choose one of at most %g",
                correction->horizon, correction->truncation_time[order[i]]);
    }
    return RTREE_OK;
}

/* Fills the truncated times and their indicators, and sums the weights of the events and the
 * censored rows. */
static void truncate_times(const rtree_data *data, const censoring_correction *correction,
                           double *event_weight, double *censored_weight)
{
    const double *time = data->roles[RT_ROLE_OUTCOME].values,
                 *event = data->roles[RT_ROLE_EVENT].values;
    for (int64_t row = 0; row < correction->sample.row_count; row++) {
        double weight = rt_get_weight(correction->sample.weight, row);
        correction->time[row] = fmin(time[row], correction->horizon);
        correction->has_event[row] = event[row] == 1 && time[row] <= correction->horizon;
        correction->is_censored[row] = event[row] == 0 && time[row] < correction->horizon;
        correction->truncation_time[row] = INFINITY;
        correction->outcome[row] = get_observed_outcome(correction, row);
        *event_weight += weight * correction->has_event[row];
        *censored_weight += weight * correction->is_censored[row];
    }
}

[[nodiscard]] static rtree_status correct_censoring(const rtree_data *data,
                                                    const rtree_options *options,
                                                    censoring_correction *correction,
                                                    rt_arena *arena, rtree_error *err)
{
    int64_t row_count = data->x.rows;
    RT_TRY(rt_sample_create(data, options, arena, &correction->sample, err));
    RT_TRY(rt_survival_validate_roles(data, correction->sample.weight, "the causal_survival score",
                                      err));
    double **arrays[] = {&correction->time,
                         &correction->has_event,
                         &correction->is_censored,
                         &correction->weight_increase,
                         &correction->truncation_time,
                         &correction->unobserved_mass};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        *arrays[i] = RT_NEW_ZERO(arena, double, row_count);
    correction->quantile_rows = RT_NEW(arena, int32_t, row_count *QUANTILE_COUNT);
    if (arena->failed)
        return rt_set_out_of_memory(err);
    double event_weight = 0, censored_weight = 0;
    truncate_times(data, correction, &event_weight, &censored_weight);
    if (event_weight == 0)
        return rt_set_error(err, RTREE_INVALID_OPTION, "no event happens by the horizon (%g)",
                            correction->horizon);
    if (censored_weight == 0)
        return RTREE_OK;
    rtree_data view;
    rt_ranks ranks;
    RT_TRY(append_treatment_features(data, correction->time, arena, &view, err));
    RT_TRY(rt_ranks_create(&view, options, arena, &ranks, err));
    view.roles[RT_ROLE_EVENT] = (rt_role){correction->is_censored, 1};
    RT_TRY(visit_out_of_bag_neighbours(correction, &view, &ranks, options, "censoring",
                                       estimate_censoring_weights, err));
    view.roles[RT_ROLE_EVENT] = (rt_role){correction->has_event, 1};
    RT_TRY(visit_out_of_bag_neighbours(correction, &view, &ranks, options, "survival",
                                       compute_pseudo_outcome, err));
    return check_follow_up(correction, arena, err);
}

rtree_status rt_compute_pseudo_outcomes(const rtree_data *data, const rtree_options *options,
                                        rt_arena *arena, rt_role *pseudo_outcome, rtree_error *err)
{
    rt_forest_params params = rt_parse_forest_params(options);
    censoring_correction correction = {.horizon = params.horizon,
                                       .is_probability = params.survival_estimand ==
                                                         RT_ESTIMAND_SURVIVAL_PROBABILITY};
    if (correction.horizon == 0)
        return rt_set_error(err, RTREE_INVALID_OPTION,
                            "the causal_survival score needs the option horizon, above 0");
    correction.outcome = RT_NEW(arena, double, data->x.rows);
    if (!correction.outcome)
        return rt_set_out_of_memory(err);
    *pseudo_outcome = (rt_role){correction.outcome, 1};
    rt_arena scratch = {};
    rtree_status status = correct_censoring(data, options, &correction, &scratch, err);
    rt_arena_free(&scratch);
    return status;
}
