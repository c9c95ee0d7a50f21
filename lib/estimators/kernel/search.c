/* Derivative-free minimisation of a loss over the logarithms of the bandwidths. */
#include "estimators/kernel/bandwidth.h"
#include "math/elementary.h"

static constexpr int MAX_HALVINGS = 60;
static constexpr int MAX_SWEEPS = 10;
static constexpr int MAX_SEPARATE_FEATURES = 32;
static constexpr int ALL_FEATURES = -1;

double rt_get_max_bandwidth(const rt_points *points, int64_t feature)
{
    double range =
        points->feature_info[feature].level_count > 0 ? 1 : rt_points_get_range(points, feature);
    return rt_clamp_bandwidth(1e4 * (range > 0 ? range : 1));
}

/* Ignores differences of rounding, so that the selected bandwidths are equivariant to scaling. */
static bool is_lower(double loss, double reference_loss)
{
    return loss < reference_loss - 1e-10 * fabs(reference_loss) ||
           (isinf(reference_loss) && loss < reference_loss);
}

typedef struct search_state {
    const rt_bandwidth_search *search;
    double *best, loss;
    bool at_lower_limit;
} search_state;

/* Copies state->best to `bandwidth`, with `feature`, or ALL_FEATURES, multiplied by exp(shift). */
static void shift_bandwidths(const search_state *state, int64_t feature, double shift,
                             double *bandwidth)
{
    const rt_points *points = state->search->points;
    for (int64_t j = 0; j < points->feature_count; j++) {
        double factor = feature == ALL_FEATURES || feature == j ? rt_exp(shift) : 1;
        bandwidth[j] =
            fmin(rt_clamp_bandwidth(state->best[j] * factor), rt_get_max_bandwidth(points, j));
    }
}

[[nodiscard]] static rtree_status evaluate_shift(search_state *state, int64_t feature, double shift,
                                                 double *loss)
{
    double bandwidth[RT_KERNEL_MAX_FEATURES];
    shift_bandwidths(state, feature, shift, bandwidth);
    return state->search->loss(state->search->context, bandwidth, loss, &state->at_lower_limit);
}

static bool move_if_lower(search_state *state, int64_t feature, double shift, double loss)
{
    if (!is_lower(loss, state->loss))
        return false;
    shift_bandwidths(state, feature, shift, state->best);
    state->loss = loss;
    return true;
}

rtree_status rt_scan_bandwidths(const rt_bandwidth_search *search, double *bandwidth)
{
    search_state state = {search, bandwidth, INFINITY, false};
    double best_shift = 0, previous_loss = NAN;
    for (int halvings = 0; halvings < MAX_HALVINGS && !state.at_lower_limit; halvings++) {
        double shift = -rt_log(2) * halvings, loss = 0;
        RT_TRY(evaluate_shift(&state, ALL_FEATURES, shift, &loss));
        if (is_lower(loss, state.loss)) {
            state.loss = loss;
            best_shift = shift;
        }
        /* With tied data the loss is constant once each window holds one distinct value. */
        if (halvings > 4 && !is_lower(loss, previous_loss) && !is_lower(previous_loss, loss))
            break;
        previous_loss = loss;
    }
    shift_bandwidths(&state, ALL_FEATURES, best_shift, bandwidth);
    return RTREE_OK;
}

/* Descends along `feature` with doubling steps. If neither direction lowers the loss, tries the
 * minimum of the parabola through the three points. Sets `took_full_step` after a move of `step`.
 */
[[nodiscard]] static rtree_status search_line(search_state *state, int64_t feature, double step,
                                              bool *took_full_step)
{
    double loss_above = 0, loss_below = INFINITY, loss = 0;
    RT_TRY(evaluate_shift(state, feature, step, &loss_above));
    if (!is_lower(loss_above, state->loss))
        RT_TRY(evaluate_shift(state, feature, -step, &loss_below));
    double shift = loss_below < loss_above ? -step : step;
    if (!move_if_lower(state, feature, shift, fmin(loss_above, loss_below))) {
        double curvature = loss_above + loss_below - 2 * state->loss;
        if (!(curvature > 0 && isfinite(curvature)) ||
            !is_lower(state->loss, fmax(loss_above, loss_below)))
            return RTREE_OK;
        shift = step * (loss_below - loss_above) / (2 * curvature);
        RT_TRY(evaluate_shift(state, feature, shift, &loss));
        move_if_lower(state, feature, shift, loss);
        return RTREE_OK;
    }
    *took_full_step = true;
    do {
        RT_TRY(evaluate_shift(state, feature, shift, &loss));
        shift *= 2;
    } while (move_if_lower(state, feature, shift / 2, loss));
    return RTREE_OK;
}

/* The loss is too flat for a line search beyond the range of `feature`, so this tries range / 3 and
 * the maximum bandwidth directly. */
[[nodiscard]] static rtree_status try_range_limits(search_state *state, int64_t feature,
                                                   bool *took_full_step)
{
    double max_bandwidth = rt_get_max_bandwidth(state->search->points, feature),
           range = max_bandwidth / 1e4;
    double current = state->best[feature], loss = 0;
    if (current > range) {
        RT_TRY(evaluate_shift(state, feature, rt_log(range / 3 / current), &loss));
        if (move_if_lower(state, feature, rt_log(range / 3 / current), loss)) {
            *took_full_step = true;
            return RTREE_OK;
        }
    }
    if (current > range / 8 && current < max_bandwidth / 2) {
        RT_TRY(evaluate_shift(state, feature, rt_log(max_bandwidth / current), &loss));
        *took_full_step |=
            move_if_lower(state, feature, rt_log(max_bandwidth / current), loss) && current < range;
    }
    return RTREE_OK;
}

rtree_status rt_refine_bandwidths(const rt_bandwidth_search *search, double *bandwidth)
{
    search_state state = {search, bandwidth, 0, false};
    int64_t feature_count = search->points->feature_count;
    RT_TRY(evaluate_shift(&state, ALL_FEATURES, 0, &state.loss));
    double step = feature_count == 1 ? 0.35 : 0.5;
    for (int sweep = 0; sweep < MAX_SWEEPS && step > search->tolerance; sweep++) {
        bool took_full_step = false;
        if (feature_count > MAX_SEPARATE_FEATURES)
            RT_TRY(search_line(&state, ALL_FEATURES, step, &took_full_step));
        for (int64_t j = 0; feature_count <= MAX_SEPARATE_FEATURES && j < feature_count; j++) {
            if (bandwidth[j] < rt_get_max_bandwidth(search->points, j) / 100)
                RT_TRY(search_line(&state, j, step, &took_full_step));
            RT_TRY(try_range_limits(&state, j, &took_full_step));
        }
        step *= took_full_step ? 0.75 : 0.35;
    }
    return RTREE_OK;
}
